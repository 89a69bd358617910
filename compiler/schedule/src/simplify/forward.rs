//! Writes sums out in the subscripts and bounds that use them, and replaces copies by their originals. Several steps
//! look at how a subscript is spelled: `x[i+1]` names the loop's index, and `ADD t, i, 1; x[t]` does not.
//!
//! Only registers that are written once take part. Such a register keeps its value wherever one that was computed from it
//! is in scope.

use super::count_uses;
use crate::edit::walk_mut;
use lanevm_isa::{Draft, Index, Op, Operand, Reg, StmtKind, Term, Type};
use rustc_hash::FxHashMap;

/// A longer sum is cheaper to compute once than in each subscript.
const MAX_TERMS: usize = 6;

pub(super) fn forward(code: &mut Draft) {
    let (uses, mut body) = (count_uses(code), std::mem::take(&mut code.body));
    let is_steady = |reg: Reg| uses[reg.0 as usize].writes <= 1;
    let (mut sums, mut copies) = (FxHashMap::<Reg, Index>::default(), FxHashMap::<Reg, Reg>::default());
    walk_mut(&mut body, &mut |stmt| {
        for operand in stmt.operands_mut() {
            if let Operand::Reg(reg) = operand {
                *reg = copies.get(reg).copied().unwrap_or(*reg);
            }
        }
        stmt.for_each_index(|index| {
            if let Some(expanded) = expand(index, &sums) {
                *index = expanded;
            }
        });
        let StmtKind::Compute { op, dst, ref sources } = stmt.kind else { return };
        if !is_steady(dst) || !stmt.reads().all(is_steady) {
            return;
        } else if let (Op::Mov, Operand::Reg(original)) = (op, sources[0]) {
            copies.insert(dst, original);
        }
        if code[dst].ty == Type::I64 && code.type_of(sources[0]) == Type::I64 {
            sums.extend(sum_of(op, sources, &sums).map(|sum| (dst, sum)));
        }
    });
    code.body = body;
}

fn value(reg: Reg, sums: &FxHashMap<Reg, Index>) -> Index {
    sums.get(&reg).cloned().unwrap_or_else(|| reg.into())
}

/// The result of an instruction on `i64`, if a subscript can spell it.
fn sum_of(op: Op, sources: &[Operand], sums: &FxHashMap<Reg, Index>) -> Option<Index> {
    let source = |position: usize| match sources[position] {
        Operand::Reg(reg) => value(reg, sums),
        Operand::Literal(literal) => (literal.bits() as i64).into(),
    };
    match op {
        Op::Mov => Some(source(0)),
        Op::Neg => plus_times(0.into(), &source(0), -1),
        Op::Add => plus_times(source(0), &source(1), 1),
        Op::Sub => plus_times(source(0), &source(1), -1),
        Op::Mul => times(&source(0), &source(1)),
        Op::Fma => plus_times(times(&source(0), &source(1))?, &source(2), 1),
        _ => None,
    }
}

fn expand(index: &Index, sums: &FxHashMap<Reg, Index>) -> Option<Index> {
    if !index.regs().any(|reg| sums.contains_key(&reg)) {
        return None;
    }
    index.terms.iter().try_fold(index.constant.into(), |sum, term| {
        let factor = term.factor.map_or(1.into(), |factor| value(factor, sums));
        plus_times(sum, &times(&factor, &value(term.reg, sums))?, term.scale)
    })
}

/// `sum + scale * other`, wrapping.
fn plus_times(mut sum: Index, other: &Index, scale: i64) -> Option<Index> {
    for term in &other.terms {
        let added = term.scale.wrapping_mul(scale);
        let is_alike = |own: &&mut Term| {
            (own.factor, own.reg) == (term.factor, term.reg)
                || (own.factor, Some(own.reg)) == (Some(term.reg), term.factor)
        };
        match sum.terms.iter_mut().find(is_alike) {
            Some(own) => own.scale = own.scale.wrapping_add(added),
            None => sum.terms.push(Term { scale: added, ..*term }),
        }
    }
    sum.terms.retain(|term| term.scale != 0);
    sum.constant = sum.constant.wrapping_add(other.constant.wrapping_mul(scale));
    (sum.terms.len() <= MAX_TERMS).then_some(sum)
}

/// The product, unless a term of it would have three registers.
fn times(a: &Index, b: &Index) -> Option<Index> {
    let mut product = plus_times(0.into(), b, a.constant)?;
    for own in &a.terms {
        let pairs = b.terms.iter().map(|other| {
            (own.factor.is_none() && other.factor.is_none()).then_some(Term { factor: Some(own.reg), ..*other })
        });
        let terms = pairs.chain([Some(Term { scale: b.constant, ..*own })]).collect::<Option<_>>()?;
        product = plus_times(product, &Index { terms, constant: 0 }, own.scale)?;
    }
    Some(product)
}
