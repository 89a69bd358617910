//! Bounds a register that is only ever added to, such as a count of matches, by how often its additions can run.

use lanevm_isa::analysis::{Condition, Poly, Symbols};
use lanevm_isa::{Draft, Op, Operand, Reg, Stmt, StmtKind, Type, walk};
use rustc_hash::FxHashMap;

/// The most statements that may write such a register.
const MAX_WRITES: usize = 8;

/// What each of them may contribute. All together, and one more term, then fit `i64`.
const SHARE: i128 = 1 << 59;

/// The statements that write each `i64` register.
pub(super) struct Counters<'a>(FxHashMap<Reg, Vec<&'a Stmt>>);

impl<'a> Counters<'a> {
    pub fn new(code: &'a Draft) -> Counters<'a> {
        let mut writes = FxHashMap::<Reg, Vec<&Stmt>>::default();
        walk(&code.body, &mut |stmt| {
            if let Some(reg) = stmt.written().filter(|&reg| code[reg].ty == Type::I64) {
                writes.entry(reg).or_default().push(stmt);
            }
        });
        Counters(writes)
    }

    /// A launch-time condition under which neither the sum nor the difference of two `i64` sources wraps, one of which is
    /// such a register.
    pub fn fits(&self, symbols: &Symbols, [a, b]: [Operand; 2]) -> Condition {
        Condition::any([[a, b], [b, a]].into_iter().map(|[counter, term]| {
            match (counter, self.magnitude(symbols, term)) {
                (Operand::Reg(counter), Some(_)) => self.is_bounded(symbols, counter).unwrap_or(Condition::False),
                _ => Condition::False,
            }
        }))
    }

    /// The greatest magnitude of `source` wherever it is read, if that is within a share.
    fn magnitude(&self, symbols: &Symbols, source: Operand) -> Option<i128> {
        let most = match source {
            Operand::Literal(value) => value.to_i128().abs(),
            Operand::Reg(reg) if self.0.get(&reg).is_none_or(|writes| writes.len() == 1) => {
                let range = symbols.atoms.range(symbols.value(reg)?);
                range.hi.max(-range.lo)
            }
            Operand::Reg(_) => return None,
        };
        (most <= SHARE).then_some(most)
    }

    fn is_bounded(&self, symbols: &Symbols, counter: Reg) -> Option<Condition> {
        let writes = self.0.get(&counter).filter(|writes| writes.len() <= MAX_WRITES)?;
        let conditions = writes.iter().map(|write| {
            let StmtKind::Compute { op, sources, .. } = &write.kind else { return None };
            let term = match (op, &sources[..]) {
                (Op::Mov, &[start]) => return self.magnitude(symbols, start).map(|_| Condition::True),
                (Op::Add | Op::Sub, &[own, term]) | (Op::Add, &[term, own]) if own == counter.into() => term,
                _ => return None,
            };
            // The loops outside the register's scope start it afresh.
            let loops = symbols.loops_around(write.id).take_while(|&id| id > writes[0].id);
            let total =
                loops.fold(Poly::from(self.magnitude(symbols, term)?), |total, id| total * &symbols.loops[&id].span);
            Some(symbols.atoms.not_negative(&(total * -1 + SHARE)))
        });
        conditions.collect::<Option<Vec<_>>>().map(Condition::all)
    }
}
