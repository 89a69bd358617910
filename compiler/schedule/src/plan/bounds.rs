//! The bounds of the loops inside a threaded one, in terms of the registers as they stand where that loop is entered.

use lanevm_isa::{Draft, Index, Loop, Op, Operand, Reg, Scalar, Stmt, StmtKind, Type, meaning};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

/// The most statements that are followed back from one bound.
const MAX_FOLLOWED: u32 = 16;

/// An `i64` that is computed as the instructions would.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Formula {
    /// A number.
    Literal(i64),
    /// An integer register, widened.
    Reg(Reg),
    /// An instruction and its two sources.
    Apply(Op, Box<[Formula; 2]>),
}

impl Formula {
    pub(super) fn evaluate(&self, value_of: &dyn Fn(Reg) -> i64) -> i64 {
        match self {
            Formula::Literal(value) => *value,
            Formula::Reg(reg) => value_of(*reg),
            Formula::Apply(op, sides) => {
                let sides = sides.each_ref().map(|side| Scalar::from_i64(Type::I64, side.evaluate(value_of)));
                meaning::evaluate(*op, Type::I64, &sides).bits() as i64
            }
        }
    }

    fn apply(op: Op, a: Formula, b: Formula) -> Formula {
        match (op, a) {
            (Op::Add, Formula::Literal(0)) | (Op::Mul, Formula::Literal(1)) => b,
            (_, a) => Formula::Apply(op, Box::new([a, b])),
        }
    }
}

/// What gives each register of a threaded loop its value.
pub(super) struct Entry<'a> {
    code: &'a Draft,
    first_new: Reg,
    /// `None` for a register that several statements write.
    writers: FxHashMap<Reg, Option<&'a Stmt>>,
}

impl<'a> Entry<'a> {
    pub fn new(code: &'a Draft, threaded: &'a Stmt) -> Entry<'a> {
        let mut writers = FxHashMap::default();
        threaded.walk(&mut |stmt| {
            if let Some(reg) = stmt.written().or(stmt.as_loop().map(|looped| looped.index)) {
                writers.entry(reg).and_modify(|writer| *writer = None).or_insert(Some(stmt));
            }
        });
        Entry { code, first_new: threaded.first_new, writers }
    }

    /// The bounds of `looped`, if they are the same in every iteration. Unless they must be `exact`, the middle of an outer
    /// loop stands for its index.
    pub fn bounds(&self, looped: &Loop, exact: bool) -> Option<Box<[Formula; 2]>> {
        self.both(looped, exact, &mut { MAX_FOLLOWED }).map(Box::new)
    }

    fn both(&self, looped: &Loop, exact: bool, budget: &mut u32) -> Option<[Formula; 2]> {
        Some([self.index(&looped.lo, exact, budget)?, self.index(&looped.hi, exact, budget)?])
    }

    fn index(&self, index: &Index, exact: bool, budget: &mut u32) -> Option<Formula> {
        index.terms.iter().try_fold(Formula::Literal(index.constant), |sum, term| {
            *budget = budget.checked_sub(1)?;
            let product =
                term.factor.into_iter().chain([term.reg]).try_fold(Formula::Literal(term.scale), |own, reg| {
                    Some(Formula::apply(Op::Mul, own, self.operand(reg.into(), exact, budget)?))
                });
            Some(Formula::apply(Op::Add, sum, product?))
        })
    }

    fn operand(&self, operand: Operand, exact: bool, budget: &mut u32) -> Option<Formula> {
        let reg = match operand {
            Operand::Literal(value) => return Some(Formula::Literal(value.to_i128() as i64)),
            Operand::Reg(reg) => reg,
        };
        let Some(&writer) = self.writers.get(&reg) else { return Some(Formula::Reg(reg)) };
        *budget = budget.checked_sub(1)?;
        match &writer.filter(|_| reg >= self.first_new && self.code[reg].ty == Type::I64)?.kind {
            StmtKind::Compute { op: Op::Mov, sources, .. } => self.operand(sources[0], exact, budget),
            StmtKind::Compute {
                op: op @ (Op::Add | Op::Sub | Op::Mul | Op::Div | Op::Min | Op::Max), sources, ..
            } => {
                let (a, b) = (self.operand(sources[0], exact, budget)?, self.operand(sources[1], exact, budget)?);
                Some(Formula::apply(*op, a, b))
            }
            StmtKind::Loop(outer) if !exact => {
                let [lo, hi] = self.both(outer, exact, budget)?;
                Some(Formula::apply(Op::Shr, Formula::apply(Op::Add, lo, hi), Formula::Literal(1)))
            }
            _ => None,
        }
    }
}
