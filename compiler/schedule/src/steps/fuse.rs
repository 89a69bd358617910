//! Joins two passes over the same elements, so that the second finds them in a register or in the nearest cache.

use super::{Rewrite, rewrite};
use crate::context::{Context, Legal, Site, require};
use crate::edit::Renaming;
use crate::registers::{any, has_loops, mentions};
use crate::step::Refusal;
use lanevm_isa::StmtKind;
use lanevm_isa::analysis::{Touch, outer_writes};

pub(super) fn fuse<'a>(cx: &mut Context<'a>, site: Site<'a>) -> Legal<Rewrite> {
    let next = site.next.and_then(|next| site.inner(next)).ok_or(Refusal::Form("no loop follows it"))?;
    let [own, other] = [site, next].map(|each| &cx.symbols().loops[&each.id()]);
    let (iterations, are_alike) =
        ([own.iteration, other.iteration], own.lo.same(&other.lo) && own.span.same(&other.span));
    require(are_alike && site.looped.step == next.looped.step, "the next loop has other bounds")?;
    for (each, other) in [(site, next), (next, site)] {
        require(each.looped.parallel && !has_loops(each.body()), "both must be innermost LOOP.PARs")?;
        crate::context::declares_nothing(each.body())?;
        let is_used = |&reg: &_| any(std::slice::from_ref(other.stmt), |stmt| mentions(stmt, reg));
        if let Some(reg) = outer_writes(each.stmt).into_iter().find(is_used) {
            return Err(Refusal::Carries(cx.code[reg].name.clone()));
        }
        cx.independent(each)?;
        require(
            cx.independence(each.stmt).as_ref().is_ok_and(|own| own.shared.is_empty()),
            "iterations share a buffer",
        )?;
        cx.cannot_fail(each.body())?;
    }
    // Each loop is independent, so an element that both touch in the same iteration is touched in no other.
    let symbols = cx.symbols();
    let is_same = |first: Touch, second: Touch| {
        let mut axes = symbols.subscripts[&first.id].iter().zip(&symbols.subscripts[&second.id]);
        let rename = |atom| if atom == iterations[1] { iterations[0] } else { atom };
        first.access.buf == second.access.buf && axes.all(|(a, b)| a.same(&b.rename(rename)))
    };
    for first in site.accesses() {
        let meets = |second: &Touch| (first.writes || second.writes) && cx.root(first.access) == cx.root(second.access);
        if let Some(second) = next.accesses().into_iter().filter(meets).find(|&second| !is_same(first, second)) {
            let line =
                |id, site: Site| crate::registers::first(site.body(), |stmt| stmt.id == id).map_or(0, |own| own.line);
            let lines = [line(first.id, site), line(second.id, next)];
            return Err(if first.writes {
                Refusal::Conflict(lines[0], lines[1])
            } else {
                Refusal::Conflict(lines[1], lines[0])
            });
        }
    }
    let (id, second) = (next.id(), next.looped.clone());
    rewrite(move |editor, mut looped| {
        editor.collapsed.push((editor.id, id));
        looped
            .body
            .extend(editor.copy(&mut Renaming::from(second.index).with(second.index, looped.index), &second.body));
        vec![editor.stmt(StmtKind::Loop(looped))]
    })
}
