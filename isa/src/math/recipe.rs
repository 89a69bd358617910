//! A recipe: a math instruction spelled out as straight-line basic instructions, which every engine runs alike.

use crate::{Op, Scalar, Type, meaning};
use smallvec::SmallVec;

/// The position of a step in its recipe, which names the step's value.
pub type StepId = usize;

/// A function for the cases that a recipe's basic instructions do not cover. Native code calls it directly.
pub type SlowPath = extern "C" fn(f64) -> f64;

/// How a step gets its value.
#[derive(Clone, Debug)]
pub enum StepKind {
    /// The math instruction's source at this position.
    Source(usize),
    /// A constant.
    Literal(Scalar),
    /// A basic instruction on earlier steps.
    Compute(Op, SmallVec<[StepId; 3]>),
    /// `usual`, except where `when` is true: there, `function(argument)`, computed in `f64` and rounded to the step's
    /// type. Engines skip the call unless some lane needs it.
    #[allow(missing_docs)]
    Rare { when: StepId, function: SlowPath, argument: StepId, usual: StepId },
}

/// One value of a recipe.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Step {
    pub ty: Type,
    pub kind: StepKind,
    /// A shorter way to the same bits, for a machine that scales by a power of two in one instruction.
    pub scaling: Option<Scaling>,
}

/// `value * 2^(factor * exponent)`, rounded once.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Scaling {
    pub value: StepId,
    /// A whole float.
    pub exponent: StepId,
    pub factor: u8,
}

/// The steps of a math instruction on one type. The last is the result.
#[derive(Clone, Debug)]
pub struct Recipe {
    pub(super) steps: Vec<Step>,
}

impl Recipe {
    /// The steps, each after those that it uses.
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// The steps that take a vector instruction. A `BITCAST` takes none, and a clamp's compare and `SEL` share one.
    pub fn instruction_count(&self) -> usize {
        let is_comparison_of = |step: usize, sides: &[usize]| matches!(&self.steps[step].kind, StepKind::Compute(Op::Lt | Op::Gt, pair) if pair[..] == *sides);
        let counts = |step: &&Step| match &step.kind {
            StepKind::Source(_) | StepKind::Literal(_) | StepKind::Compute(Op::Bitcast, _) => false,
            StepKind::Compute(Op::Sel, operands) => !is_comparison_of(operands[0], &operands[1..]),
            StepKind::Compute(..) | StepKind::Rare { .. } => true,
        };
        self.steps.iter().filter(counts).count()
    }

    /// Runs the recipe on one set of sources.
    pub fn evaluate(&self, sources: &[Scalar]) -> Scalar {
        let mut values = SmallVec::<[Scalar; 256]>::new();
        for Step { ty, kind, .. } in &self.steps {
            values.push(match *kind {
                StepKind::Source(position) => sources[position],
                StepKind::Literal(value) => value,
                StepKind::Compute(op, ref operands) => {
                    let operands: SmallVec<[Scalar; 3]> = operands.iter().map(|&step| values[step]).collect();
                    meaning::evaluate(op, *ty, &operands)
                }
                StepKind::Rare { when, function, argument, .. } if values[when].bits() != 0 => {
                    Scalar::from_f64(*ty, function(values[argument].to_f64()))
                }
                StepKind::Rare { usual, .. } => values[usual],
            });
        }
        values[values.len() - 1]
    }
}
