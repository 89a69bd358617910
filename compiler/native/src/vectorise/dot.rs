//! [Dot loops](lanevm_schedule::Unroll::Dot). A lane's *group* of two or four elements is loaded at once.

use super::Vectoriser;
use super::loops::Run;
use super::value::Val;
use crate::ir::{Address, Spread, Ty, Value};
use lanevm_isa::{Op, Operand, Reg, Stmt, StmtKind, Target, Type};
use rustc_hash::FxHashMap;

/// With fewer lanes a vector of groups fills no register, and with more it has too many elements for an IR value.
const LANES: std::ops::RangeInclusive<u8> = 4..=32;

/// Where the groups of a load start.
#[derive(Clone, Copy)]
struct Groups {
    address: Address,
    /// Whether all lanes have the same group. Otherwise each follows the one before.
    uniform: bool,
    steady: bool,
}

/// The register that `stmt` adds to, if it is one from outside `run`.
fn sum_of(run: Run, stmt: &Stmt) -> Option<Reg> {
    match stmt.kind {
        StmtKind::Reduce { target: Target::Reg(sum), .. } => Some(sum),
        _ => stmt.written().filter(|&dst| dst < run.looped.index),
    }
}

impl<'a> Vectoriser<'a> {
    pub(super) fn dot_loop(&mut self, run: Run<'a>, group: u8) {
        let Some(loads) = self.groups(run, group) else { return self.unroll(run, group.into()) };
        if self.b.target.integer_idioms {
            return self.add_products(run, group, |this, dst| {
                let (ty, own) = (Ty::new(this.code[dst].ty, group * this.lanes.count()), loads[&dst]);
                if !own.uniform {
                    return this.load_from(own, ty);
                }
                let word = this.load_words(own, ty.elem, group);
                let words = this.spread(Val::Uniform(word));
                this.b.regroup(words, ty)
            });
        }
        // Without such instructions, shifts take each element out of its lane.
        let mut words = FxHashMap::default();
        for position in 0..group {
            self.add_products(run, 1, |this, dst| {
                let (elem, own) = (this.code[dst].ty, loads[&dst]);
                let word = *words.entry(dst).or_insert_with(|| this.load_words(own, elem, group));
                let word = this.b.convert(word, if elem.is_signed() { Type::I32 } else { Type::U32 });
                let (bits, end) = (i64::from(elem.bits()), i64::from(position + 1));
                let raised = this.b.with(Op::Shl, word, 32 - bits * end);
                let element = this.b.with(Op::Shr, raised, 32 - bits);
                let element = this.b.bitcast(element, Type::I32);
                this.spread(this.classify(element))
            });
        }
    }

    /// The groups of each load, by its destination. `None` if the loop has to run as any other.
    fn groups(&mut self, run: Run<'a>, group: u8) -> Option<FxHashMap<Reg, Groups>> {
        let vector = self.lanes.vector.filter(|vector| !vector.overhang && LANES.contains(&vector.mask.lanes))?;
        let mut sums = run.looped.body.iter().filter_map(|stmt| sum_of(run, stmt));
        sums.all(|sum| vector.analysis.is_varying(sum) && !self.lanes.summed.contains(&sum)).then_some(())?;
        self.set(run.looped.index, run.lo);
        let mut found = FxHashMap::default();
        for stmt in &run.looped.body {
            let StmtKind::Load { dst, from } = &stmt.kind else { continue };
            (self.checked(stmt.id) == 0).then_some(())?;
            let subscripts: Vec<Val> = from.subscripts.iter().map(|subscript| self.index(subscript)).collect();
            let (place, bytes) = (self.place(from.buf, &subscripts), self.code[*dst].ty.bytes() * usize::from(group));
            let follows = |stride| self.b.as_word(stride) == Some(bytes as i64);
            (place.uniform || matches!(place.address.spread, Spread::Strided(stride) if follows(stride)))
                .then_some(())?;
            let address = Address { spread: Spread::Contiguous, ..place.address };
            found.insert(*dst, Groups { address, uniform: place.uniform, steady: self.is_steady(stmt.id, from) });
        }
        Some(found)
    }

    /// Each group as one unsigned integer.
    fn load_words(&mut self, groups: Groups, elem: Type, group: u8) -> Value {
        let word = if elem.bytes() * usize::from(group) == 4 { Type::U32 } else { Type::U16 };
        self.load_from(groups, Ty::new(word, if groups.uniform { 1 } else { self.lanes.count() }))
    }

    fn load_from(&mut self, groups: Groups, ty: Ty) -> Value {
        if groups.steady { self.b.steady_load(groups.address, ty) } else { self.b.load(groups.address, ty) }
    }

    /// Runs the body once, on vectors that have `group` elements for each lane. `load` gives those of a register.
    fn add_products(&mut self, run: Run<'a>, group: u8, mut load: impl FnMut(&mut Self, Reg) -> Value) {
        let (mut values, mut products) = (FxHashMap::<Reg, Value>::default(), FxHashMap::default());
        for stmt in &run.looped.body {
            let (op, operands) = match &stmt.kind {
                StmtKind::Compute { op, sources, .. } => (*op, &sources[..]),
                StmtKind::Reduce { value, .. } => (Op::Add, std::slice::from_ref(value)),
                _ => (Op::Mov, &[][..]),
            };
            let value = |this: &mut Self, operand: Operand| match operand {
                Operand::Reg(reg) => values[&reg],
                Operand::Literal(number) => {
                    let ty = Ty::new(if group == 1 { Type::I32 } else { Type::I8 }, group * this.lanes.count());
                    this.b.constant(ty, number.to_i128() as u64)
                }
            };
            let product = |operand: &Operand| if let Operand::Reg(reg) = operand { products.get(reg) } else { None };
            let factors = match op {
                Op::Mul | Op::Fma => Some([operands[0], operands[1]].map(|operand| value(self, operand))),
                _ => operands.iter().find_map(product).copied(),
            };
            match (sum_of(run, stmt), stmt.written(), factors) {
                (Some(sum), _, Some(factors)) => {
                    let before = self.get(sum);
                    let before = self.spread(before);
                    let after = self.b.add_group_products(before, factors);
                    self.set(sum, Val::Varying(after));
                }
                (_, Some(dst), Some(factors)) => drop(products.insert(dst, factors)),
                (_, Some(dst), None) => {
                    let result = match *operands {
                        [] => load(self, dst),
                        [source, Operand::Literal(number)] => {
                            let source = value(self, source);
                            self.b.with(op, source, number.to_i128() as i64)
                        }
                        _ => value(self, operands[0]),
                    };
                    values.insert(dst, result);
                }
                _ => unreachable!("a dot loop has no other statement"),
            }
        }
    }
}
