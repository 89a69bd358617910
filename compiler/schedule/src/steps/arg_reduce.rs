//! Turns a search for the best value, and for whatever goes with it, into two reductions: one finds the value, and the
//! other the iteration that has it. The loop's own body then runs for that one iteration.
//!
//! ```text
//! LOOP k, n                        LOOP.PAR k, n:  RED.MAX top, x[k]
//!   IF x[k] > best             =>  LOOP.PAR k, n:  RED.MIN first, (x[k] == top ? k : most)
//!     best = x[k]; where = k       LOOP k, first, first+1:  the body
//! ```

use super::{Rewrite, rewrite};
use crate::context::{Context, Legal, Site, require};
use crate::edit::{Editor, expr, expr_of};
use crate::registers::{any, mentions};
use crate::step::Refusal;
use lanevm_isa::analysis::outer_writes;
use lanevm_isa::{Draft, Loop, Op, Operand, RedOp, Reg, Scalar, SizeOp, Stmt, StmtKind, Target, Type};

struct Search {
    /// The position of the comparison in the body. The statements before it compute `value`.
    position: usize,
    value: Reg,
    op: RedOp,
    /// Whether a tie goes to the later iteration.
    last_wins: bool,
}

fn search(code: &Draft, site: Site) -> Option<Search> {
    let carried = outer_writes(site.stmt);
    let is_carried = |stmt: &Stmt| carried.iter().any(|&reg| mentions(stmt, reg));
    let is_pure =
        |stmt: &Stmt| matches!(stmt.kind, StmtKind::Compute { .. } | StmtKind::Load { .. } | StmtKind::If { .. });
    if site.looped.parallel || carried.is_empty() || any(site.body(), |stmt| !is_pure(stmt)) {
        return None;
    }
    let position = site.body().iter().position(|stmt| any(std::slice::from_ref(stmt), is_carried))?;
    let StmtKind::Compute { op, dst: better, sources } = &site.body()[position].kind else { return None };
    let &[Operand::Reg(a), Operand::Reg(b)] = &sources[..] else { return None };
    let (value, best) = if carried.contains(&a) { (b, a) } else { (a, b) };
    let (is_greater, last_wins) = match op {
        Op::Gt | Op::Ge => (value == a, *op == Op::Ge),
        Op::Lt | Op::Le => (value == b, *op == Op::Le),
        _ => return None,
    };
    let (op, ty) = (if is_greater { RedOp::Max } else { RedOp::Min }, code[best].ty);

    // Each later write to a carried register must happen just when `better` holds, and owe nothing to earlier ones.
    let (mut writes_best, rest) = (0, &site.body()[position + 1..]);
    let mut takes = |dst: Reg, source: Option<Operand>| {
        writes_best += usize::from(dst == best);
        dst != best || source == Some(value.into())
    };
    let is_fresh = |source: &Operand| !matches!(source, Operand::Reg(reg) if carried.contains(reg));
    let follows = rest.iter().all(|stmt| match &stmt.kind {
        StmtKind::If { condition, then, otherwise } if *condition == (*better).into() && otherwise.is_empty() => {
            then.iter().all(|own| {
                let moved = matches!(own.kind, StmtKind::Compute { op: Op::Mov, .. }).then(|| own.operands()[0]);
                own.reads().all(|reg| !carried.contains(&reg)) && own.written().is_some_and(|dst| takes(dst, moved))
            })
        }
        StmtKind::Compute { op: Op::Sel, dst, sources } if carried.contains(dst) => {
            [sources[0], sources[2]] == [*better, *dst].map(Operand::Reg)
                && is_fresh(&sources[1])
                && takes(*dst, Some(sources[1]))
        }
        StmtKind::Compute { op: own, dst, sources } if *dst == best && *own == op.op() && ty.is_integer() => {
            [best, value].iter().all(|&reg| sources.contains(&reg.into())) && takes(best, Some(value.into()))
        }
        _ => !any(std::slice::from_ref(stmt), is_carried),
    });
    let is_steady = !any(rest, |stmt| stmt.written().is_some_and(|reg| reg == value || reg == *better));
    let is_search =
        carried.contains(&best) && ![value, *better].iter().any(|reg| carried.contains(reg)) && ty != Type::Bool;
    (follows && is_steady && is_search && writes_best == 1).then_some(Search { position, value, op, last_wins })
}

pub(crate) fn is_arg_reduction(code: &Draft, site: Site) -> bool {
    search(code, site).is_some()
}

pub(super) fn arg_reduce(cx: &mut Context, site: Site) -> Legal<Rewrite> {
    let found =
        search(cx.code, site).ok_or(Refusal::Form("it does more than keep the best value and what goes with it"))?;
    require(site.looped.step == 1, "it does not count by 1")?;
    cx.has_plain_bounds(site)?;
    let span = cx.span(site.id()).clone();
    require(cx.assume_between(&span, i64::MIN.into(), i32::MAX.into()), "it may have 2^31 iterations")?;
    cx.cannot_fail(site.body())?;
    rewrite(move |editor, looped| {
        use SizeOp::{Add, Max, Min, Sub};
        let (mut out, ty, last_wins) = (Vec::new(), editor.code[found.value].ty, found.last_wins);
        let worst = Operand::from(found.op.identity(ty));
        let top = pass(editor, &mut out, &looped, &found, (found.op, ty), |editor, body, _, value| {
            if !ty.is_float() {
                return value;
            }
            // A NaN is never better.
            let counts = editor.compute(body, "counts", Op::Eq, &[value.into(), value.into()]);
            editor.compute(body, "candidate", Op::Sel, &[counts.into(), value.into(), worst])
        });
        let [lo, hi] = [&looped.lo, &looped.hi].map(expr_of);
        let last = expr(Sub, hi.clone(), 1);
        let distance =
            pass(editor, &mut out, &looped, &found, (RedOp::Min, Type::I32), |editor, body, index, value| {
                let distance = if last_wins { expr(Sub, last.clone(), index) } else { expr(Sub, index, lo.clone()) };
                let distance = editor.operand(body, "distance", distance);
                let (distance, never) =
                    (editor.convert(body, distance, Type::I32), Scalar::from_i64(Type::I32, i32::MAX.into()));
                let is_top = editor.compute(body, "is_top", Op::Eq, &[value.into(), top.into()]);
                editor.compute(body, "candidate", Op::Sel, &[is_top.into(), distance, never.into()])
            });
        let winner = if last_wins { expr(Sub, last, distance) } else { expr(Add, lo.clone(), distance) };
        let winner = editor.index_as(&mut out, looped.index, winner);
        let [lo, hi] =
            [expr(Max, winner, lo), expr(Min, expr(Add, winner, 1), hi)].map(|own| editor.bound(&mut out, "end", own));
        out.push(editor.stmt(StmtKind::Loop(Loop { lo, hi, ..looped })));
        out
    })
}

/// Appends a reduction, over the loop's iterations, of what `term` makes of the index and the value.
fn pass(
    editor: &mut Editor,
    out: &mut Vec<Stmt>,
    looped: &Loop,
    search: &Search,
    (op, ty): (RedOp, Type),
    term: impl FnOnce(&mut Editor, &mut Vec<Stmt>, Reg, Reg) -> Reg,
) -> Reg {
    let total = editor.compute(out, "top", Op::Mov, &[op.identity(ty).into()]);
    let index = editor.index(&editor.code[looped.index].name.clone());
    let mut renaming = editor.renaming().with(looped.index, index);
    let mut body = editor.copy(&mut renaming, &looped.body[..search.position]);
    let value = editor.renamed(&mut renaming, search.value);
    let value = term(editor, &mut body, index, value).into();
    body.push(editor.stmt(StmtKind::Reduce { op, target: Target::Reg(total), value }));
    out.push(editor.looped(true, index, [looped.lo.clone(), looped.hi.clone()], body));
    total
}
