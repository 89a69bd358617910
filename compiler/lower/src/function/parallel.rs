//! Makes each `prange` a `LOOP.PAR` whose sums are `RED`s, or else a plain `LOOP` if it carries anything else.

use lanevm_isa::{BufferKind, Draft, Op, Operand, RedOp, Reg, RegisterKind, Stmt, StmtKind, Target, Type, walk};
use rustc_hash::{FxHashMap, FxHashSet};

/// The operator and the operand with which `stmt` folds into its register, and whether it subtracts that operand.
fn fold(stmt: &Stmt) -> Option<(RedOp, Operand, bool)> {
    let (op, own, sources) = match &stmt.kind {
        StmtKind::Reduce { op, value, .. } => return Some((*op, *value, false)),
        StmtKind::Compute { op, dst, sources } => (*op, Operand::Reg(*dst), &sources[..]),
        _ => return None,
    };
    match (op, sources) {
        (Op::Mov, &[value @ Operand::Literal(truth)]) if truth.ty() == Type::Bool => {
            Some((if truth.bits() == 0 { RedOp::And } else { RedOp::Or }, value, false))
        }
        (Op::Sub, &[first, value]) if first == own && value != own => Some((RedOp::Add, value, true)),
        (_, &[a, b]) if (a == own) != (b == own) => {
            Some((RedOp::ALL.into_iter().find(|fold| fold.op() == op)?, if a == own { b } else { a }, false))
        }
        _ => None,
    }
}

/// Whether `block`, which is inside `depth` of the loop's own loops, jumps out of the loop.
fn leaves(block: &[Stmt], depth: u8) -> bool {
    block.iter().any(|stmt| match stmt.kind {
        StmtKind::Break { loops, .. } => loops > depth,
        StmtKind::Continue { loops, .. } => loops > depth + 1,
        _ => stmt.blocks().any(|inner| leaves(inner, depth + u8::from(!matches!(stmt.kind, StmtKind::If { .. })))),
    })
}

/// Whether all that `body` does to the `outer` registers that it writes is to fold into each with one operator.
fn only_folds(draft: &Draft, body: &[Stmt], outer: &FxHashSet<Reg>) -> bool {
    let (mut folds, mut read, mut declared, mut suits) =
        (FxHashMap::default(), FxHashSet::default(), FxHashSet::default(), true);
    walk(body, &mut |stmt| {
        let written = stmt.written().filter(|reg| outer.contains(reg));
        read.extend(super::tidy::reads(draft, stmt).filter(|&reg| Some(reg) != written));
        if let Some(reg) = written {
            suits &= fold(stmt).is_some_and(|(op, ..)| *folds.entry(reg).or_insert(op) == op);
        } else if let StmtKind::Declare(buf) = stmt.kind {
            declared.insert(buf);
            suits &= !matches!(draft[buf].kind, BufferKind::View { of, .. } if draft[of].kind.is_open() && !declared.contains(&of));
        }
    });
    suits && !leaves(body, 0) && !folds.keys().any(|reg| read.contains(reg))
}

fn reduce(draft: &mut Draft, block: &mut Vec<Stmt>, outer: &FxHashSet<Reg>) {
    for mut stmt in std::mem::take(block) {
        stmt.blocks_mut().for_each(|inner| reduce(draft, inner, outer));
        if let Some((reg, (op, mut value, subtracts))) =
            stmt.written().filter(|reg| outer.contains(reg)).zip(fold(&stmt))
        {
            if subtracts {
                let dst = draft.add_register("negative", draft[reg].ty, RegisterKind::Variable);
                block.push(Stmt {
                    line: stmt.line,
                    ..Stmt::new(StmtKind::Compute { op: Op::Neg, dst, sources: [value][..].into() })
                });
                value = dst.into();
            }
            stmt.kind = StmtKind::Reduce { op, target: Target::Reg(reg), value };
        }
        block.push(stmt);
    }
}

/// `declared` has the registers that have been written before `block`.
fn settle_block(draft: &mut Draft, block: &mut [Stmt], declared: &mut FxHashSet<Reg>) {
    for stmt in block {
        let mut outer = FxHashSet::default();
        if stmt.as_loop().is_some_and(|inner| inner.parallel) {
            stmt.walk(&mut |inner| outer.extend(inner.written().filter(|reg| declared.contains(reg))));
        }
        declared.extend(stmt.written());
        stmt.blocks_mut().for_each(|inner| settle_block(draft, inner, declared));
        if let StmtKind::Loop(inner) = &mut stmt.kind {
            inner.parallel = inner.parallel && only_folds(draft, &inner.body, &outer);
            if inner.parallel && !outer.is_empty() {
                reduce(draft, &mut inner.body, &outer);
            }
        }
    }
}

pub(super) fn settle(draft: &mut Draft) {
    let mut body = std::mem::take(&mut draft.body);
    settle_block(draft, &mut body, &mut FxHashSet::default());
    draft.body = body;
}
