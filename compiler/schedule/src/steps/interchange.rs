//! Exchanges a loop with the one that ends its body. What stands before the inner loop moves into it.

use super::{Rewrite, rewrite};
use crate::context::{Context, Legal, Site, require};
use crate::registers::any;
use crate::step::Refusal;
use lanevm_isa::{Loop, Stmt, StmtKind};

/// Tests that the iterations of the nest may run in the order of the inner loop, and that the statements before that may
/// run again for each of its iterations. Gives the inner loop.
pub(super) fn permutable<'a>(cx: &mut Context<'a>, site: Site<'a>) -> Legal<Site<'a>> {
    let (inner, before) = site.last_inner().ok_or(Refusal::Form("its body does not end with a loop"))?;
    let is_repeatable = |stmt: &Stmt| {
        let is_pure = match &stmt.kind {
            StmtKind::Load { from, .. } => !cx.is_written(from, site.body()),
            kind => matches!(kind, StmtKind::Compute { .. }),
        };
        is_pure && stmt.written().is_some_and(|reg| reg >= site.stmt.first_new && inner.is_fixed(reg))
    };
    require(before.iter().all(is_repeatable), "the statements before the inner loop cannot be repeated")?;
    require(inner.stmt.reads().all(|reg| site.is_fixed(reg)), "the inner loop's bounds depend on the outer loop")?;
    require(!any(inner.body(), |stmt| matches!(stmt.kind, StmtKind::Break { .. })), "the loop has a BREAK")?;
    cx.can_reorder(site)?;
    if cx.independence(site.stmt).is_ok() {
        cx.independent(site)?;
    } else {
        cx.ordered(site, [inner.body(); 2], Some((inner.id(), 1)))?;
    }
    Ok(inner)
}

pub(super) fn interchange<'a>(cx: &mut Context<'a>, site: Site<'a>) -> Legal<Rewrite> {
    permutable(cx, site)?;
    rewrite(|editor, mut outer| {
        let Some(Stmt { id, first_new, line, kind: StmtKind::Loop(mut inner), .. }) = outer.body.pop() else {
            unreachable!("it was found")
        };
        outer.body.append(&mut inner.body);
        let body = vec![editor.stmt(StmtKind::Loop(outer))];
        vec![Stmt { id, first_new, line, ..Stmt::new(StmtKind::Loop(Loop { body, ..inner })) }]
    })
}
