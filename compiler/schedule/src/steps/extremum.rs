//! Turns a running maximum or minimum that is written with a comparison, as Python's `max` is, into reductions.
//!
//! For integers that is `MAX`. For floats the comparison ignores a NaN and keeps the first of two zeros, so the loop folds
//! the other values, and notes which zero came first.
//!
//! ```text
//! LOOP i, n                    LOOP i, n
//!   SET.GT p, v, m       =>      RED.MAX top, (v unless it is NaN)
//!   SEL m, p, v, m               RED.MIN zero, (2*i + the sign of v, if v is 0)
//! END                          END; give a top of 0 that sign; SET.GT p, top, m; SEL m, p, top, m
//! ```

use super::{Rewrite, rewrite};
use crate::context::{Context, Legal, Site, require};
use crate::edit::{Editor, expand};
use crate::registers::mentions;
use lanevm_isa::{Draft, Op, Operand, RedOp, Reg, Scalar, Stmt, StmtId, StmtKind, Target, Type, walk};

/// The most registers that one loop has turned.
const MAX_EXTREMA: usize = 8;

/// A comparison, and the statement after it that keeps the better value.
pub(crate) struct Extremum {
    pub best: Reg,
    value: Reg,
    op: RedOp,
    ids: [StmtId; 2],
}

fn recognise(code: &Draft, site: Site, compare: &Stmt, keep: &Stmt) -> Option<Extremum> {
    let StmtKind::Compute { op: op @ (Op::Gt | Op::Ge | Op::Lt | Op::Le), dst: better, sources } = &compare.kind else {
        return None;
    };
    let (best, value) = match &keep.kind {
        StmtKind::Compute { op: Op::Sel, dst, sources }
            if [sources[0], sources[2]] == [*better, *dst].map(Operand::Reg) =>
        {
            (*dst, sources[1])
        }
        StmtKind::If { condition, then, otherwise } if *condition == (*better).into() && otherwise.is_empty() => {
            let [Stmt { kind: StmtKind::Compute { op: Op::Mov, dst, sources }, .. }] = &then[..] else { return None };
            (*dst, sources[0])
        }
        _ => return None,
    };
    let (Operand::Reg(value), ty) = (value, code[best].ty) else { return None };
    let is_first = sources[..] == [value, best].map(Operand::Reg);
    let suits = (is_first || sources[..] == [best, value].map(Operand::Reg))
        && (ty.is_integer() || (ty.is_float() && matches!(op, Op::Gt | Op::Lt) && site.looped.step == 1))
        && value != best
        && best < site.stmt.first_new
        && *better > site.looped.index;
    let is_private = |reg: Reg| {
        let mut count = 0;
        walk(site.body(), &mut |stmt| count += usize::from(mentions(stmt, reg)));
        count == 2
    };
    let op = if matches!(op, Op::Gt | Op::Ge) == is_first { RedOp::Max } else { RedOp::Min };
    (suits && is_private(best) && is_private(*better)).then_some(Extremum {
        best,
        value,
        op,
        ids: [compare.id, keep.id],
    })
}

/// Those that an iteration of the loop updates at most once, and uses in no other way.
pub(crate) fn extrema(code: &Draft, site: Site) -> Vec<Extremum> {
    let (mut blocks, mut found) = (vec![site.body()], Vec::new());
    while let Some(block) = blocks.pop() {
        let pairs = block.windows(2).filter_map(|pair| recognise(code, site, &pair[0], &pair[1]));
        found.extend(pairs.take(MAX_EXTREMA - found.len()));
        blocks.extend(block.iter().filter(|stmt| stmt.as_loop().is_none()).flat_map(Stmt::blocks));
    }
    found
}

pub(super) fn extremum(cx: &mut Context, site: Site) -> Legal<Rewrite> {
    let found = extrema(cx.code, site);
    require(!found.is_empty(), "it keeps no best value by a comparison")?;
    let span = cx.span(site.id()).clone();
    let has_narrow = found.iter().any(|own| cx.code[own.best].ty == Type::F32);
    let is_short = has_narrow && cx.assume_between(&span, i64::MIN.into(), (i32::MAX / 2).into());
    rewrite(move |editor, mut looped| {
        let (mut out, mut after) = (Vec::new(), Vec::new());
        let lo = editor.evaluate(&mut out, "first", &looped.lo);
        let lo = editor.compute(&mut out, "first", Op::Mov, &[lo]);
        for own in found {
            let (mut update, ty) = (Vec::new(), editor.code[own.best].ty);
            if ty.is_integer() {
                update.push(editor.assign(own.best, own.op.op(), &[own.best.into(), own.value.into()]));
            } else {
                let number = editor.compute(&mut update, "number", Op::Sub, &[looped.index.into(), lo.into()]);
                let number = editor.convert(
                    &mut update,
                    number.into(),
                    if is_short && ty == Type::F32 { Type::I32 } else { Type::I64 },
                );
                fold_floats(editor, [&mut out, &mut update, &mut after], &own, number);
            }
            expand(&mut looped.body, &mut |stmt, body| match own.ids.iter().position(|&id| id == stmt.id) {
                Some(_) => body.append(&mut update),
                None => body.push(stmt),
            });
        }
        out.push(editor.stmt(StmtKind::Loop(looped)));
        out.append(&mut after);
        out
    })
}

/// Appends the statements that stand before the loop, in the iteration `number`, and after the loop.
fn fold_floats(editor: &mut Editor, [before, update, after]: [&mut Vec<Stmt>; 3], own: &Extremum, number: Operand) {
    let (ty, key) = (editor.code[own.best].ty, editor.code.type_of(number));
    let word = if ty == Type::F32 { Type::U32 } else { Type::U64 };
    let literal = |ty: Type, value: i64| Operand::from(Scalar::from_i64(ty, value));
    let (worst, never, value) = (own.op.identity(ty).into(), RedOp::Min.identity(key).into(), own.value.into());
    let (is_better, sign_place) =
        (if own.op == RedOp::Max { Op::Gt } else { Op::Lt }, literal(word, i64::from(ty.bits()) - 1));
    let top = editor.compute(before, "top", Op::Mov, &[worst]);
    let first_zero = editor.compute(before, "first_zero", Op::Mov, &[never]);

    let counts = editor.compute(update, "counts", is_better, &[value, worst]);
    let candidate = editor.compute(update, "candidate", Op::Sel, &[counts.into(), value, worst]);
    update.push(editor.stmt(StmtKind::Reduce { op: own.op, target: Target::Reg(top), value: candidate.into() }));
    let bits = editor.variable("bits", word);
    update.push(editor.assign(bits, Op::Bitcast, &[value]));
    let sign = editor.compute(update, "sign", Op::Shr, &[bits.into(), sign_place]);
    let sign = editor.convert(update, sign.into(), key);
    let twice = editor.compute(update, "place", Op::Add, &[number, number]);
    let place = editor.compute(update, "place", Op::Or, &[twice.into(), sign]);
    let is_zero = editor.compute(update, "is_zero", Op::Eq, &[value, literal(ty, 0)]);
    let place = editor.compute(update, "place", Op::Sel, &[is_zero.into(), place.into(), never]);
    update.push(editor.stmt(StmtKind::Reduce { op: RedOp::Min, target: Target::Reg(first_zero), value: place.into() }));

    let sign = editor.convert(after, first_zero.into(), word);
    let (bits, zero) = (editor.compute(after, "bits", Op::Shl, &[sign, sign_place]), editor.variable("zero", ty));
    after.push(editor.assign(zero, Op::Bitcast, &[bits.into()]));
    let is_zero = editor.compute(after, "is_zero", Op::Eq, &[top.into(), literal(ty, 0)]);
    let found = editor.compute(after, "top", Op::Sel, &[is_zero.into(), zero.into(), top.into()]);
    let better = editor.compute(after, "better", is_better, &[found.into(), own.best.into()]);
    after.push(editor.assign(own.best, Op::Sel, &[better.into(), found.into(), own.best.into()]));
}
