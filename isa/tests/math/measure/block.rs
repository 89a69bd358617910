//! Runs a recipe one step at a time over many inputs, which is far quicker than one input at a time.

use super::Input;
use lanevm_isa::math::{self, Step, StepKind};
use lanevm_isa::meaning::{self, Element, Visitor};
use lanevm_isa::{Op, Type};

const LANES: usize = 256;

/// One step's value in each lane, as bits.
type Column = [u64; LANES];

/// The results of the math instruction `op`.
pub fn run(op: Op, ty: Type, inputs: &[Input]) -> Vec<f64> {
    let single = ty == Type::F32;
    let pack = |value: f64| if single { (value as f32).to_word() } else { value.to_word() };
    let unpack = |word: u64| if single { f32::from_word(word).into() } else { f64::from_word(word) };

    let steps = math::recipe(op, ty).steps();
    let mut columns = vec![[0; LANES]; steps.len()];
    let mut results = Vec::with_capacity(inputs.len());
    for block in inputs.chunks(LANES) {
        for (id, Step { ty: step_type, kind, .. }) in steps.iter().enumerate() {
            let (earlier, [column, ..]) = columns.split_at_mut(id) else { unreachable!() };
            match *kind {
                StepKind::Source(position) => {
                    column.iter_mut().zip(block).for_each(|(word, input)| *word = pack(input[position]));
                }
                StepKind::Literal(value) if results.is_empty() => column.fill(value.bits()),
                StepKind::Literal(_) => {}
                StepKind::Compute(op, ref operands) => {
                    let last = operands.len() - 1;
                    let sources = [0, 1, 2].map(|position| &earlier[operands[position.min(last)]]);
                    meaning::visit(op, steps[operands[last]].ty, *step_type, Apply { sources, column });
                }
                StepKind::Rare { when, function, argument, usual } => {
                    *column = earlier[usual];
                    for lane in (0..LANES).filter(|&lane| earlier[when][lane] != 0) {
                        column[lane] = pack(function(unpack(earlier[argument][lane])));
                    }
                }
            }
        }
        results.extend(columns[steps.len() - 1][..block.len()].iter().map(|&word| unpack(word)));
    }
    results
}

struct Apply<'a> {
    sources: [&'a Column; 3],
    column: &'a mut Column,
}

impl Apply<'_> {
    fn each<R: Element>(self, f: impl Fn(u64, u64, u64) -> R) {
        let [a, b, c] = self.sources;
        for lane in 0..LANES {
            self.column[lane] = f(a[lane], b[lane], c[lane]).to_word();
        }
    }
}

impl Visitor for Apply<'_> {
    type Output = ();

    fn unary<A: Element, R: Element>(self, f: impl Fn(A) -> R) {
        self.each(|a, _, _| f(A::from_word(a)));
    }

    fn binary<A: Element, R: Element>(self, f: impl Fn(A, A) -> R) {
        self.each(|a, b, _| f(A::from_word(a), A::from_word(b)));
    }

    fn ternary<P: Element, A: Element>(self, f: impl Fn(P, A, A) -> A) {
        self.each(|a, b, c| f(P::from_word(a), A::from_word(b), A::from_word(c)));
    }
}
