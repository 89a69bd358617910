//! Runs several iterations of a loop side by side. They then share loads, and hide each other's latency.
//!
//! Unroll-and-jam copies the body once for each, and joins the copies of its inner loops. Where a row needs the results
//! of the row before, as in dynamic programming, a skew lets each row lag a little behind that one.

use super::keep::{is_same_element, redirect};
use super::{Rewrite, rewrite};
use crate::context::{Context, Legal, Site, require};
use crate::edit::{Editor, Renaming, expr, expr_of, plus, span};
use crate::registers::has_loops;
use crate::step::Refusal;
use lanevm_isa::analysis::{Touch, breaks, touches};
use lanevm_isa::{Access, Loop, SizeOp, Stmt, StmtId, StmtKind, Type};

/// The longest loop that is replaced by its iterations.
const MAX_UNROLLED: u64 = 8;

/// Whether `inner` runs over the same indices in each iteration of `site`.
fn has_same_bounds(cx: &Context, site: Site, inner: Site) -> bool {
    let facts = &cx.symbols().loops[&inner.id()];
    [&facts.lo, &facts.span].iter().all(|bound| cx.symbols().is_invariant(bound, site.id())) && !breaks(inner.body())
}

/// The loops in `within` whose copies can be joined, and with `deep` those in them too.
fn joinable(cx: &Context, site: Site, within: Site, deep: bool, found: &mut Vec<StmtId>) {
    for inner in within.inner_loops().filter(|&inner| has_same_bounds(cx, site, inner)) {
        found.push(inner.id());
        if deep {
            joinable(cx, site, inner, deep, found);
        }
    }
}

/// Cuts a body into the joined loops and the runs of statements between them.
fn segments<'a>(body: &'a [Stmt], joined: &'a [StmtId]) -> impl Iterator<Item = &'a [Stmt]> {
    body.chunk_by(|a, b| !joined.contains(&a.id) && !joined.contains(&b.id))
}

/// Tests each pair of accesses whose order changes: a later iteration runs a segment before an earlier one runs the next
/// segment, and starts a joined loop once the earlier one is `skew` iterations into it.
fn keeps_dependences(cx: &mut Context, site: Site, joined: &[StmtId], skew: i64) -> Legal {
    let mut end = 0;
    for segment in segments(site.body(), joined) {
        end += segment.len();
        cx.ordered(site, [&site.body()[end..], segment], None)?;
        if let Some(inner) = segment[0].as_loop().filter(|_| joined.contains(&segment[0].id)) {
            cx.ordered(site, [&inner.body; 2], Some((segment[0].id, i128::from(skew) + 1)))?;
        }
    }
    Ok(())
}

/// An element that every copy of a joined loop's body updates, so that one load and one store serve them all.
struct Shared {
    within: StmtId,
    access: Access,
    ids: Vec<StmtId>,
}

fn shared_elements(cx: &Context, site: Site, inner: Site) -> Vec<Shared> {
    let roots = touches(cx.code, inner.body()).into_values().filter(|all| {
        let is_top_level = |touch: &Touch| inner.body().iter().any(|stmt| stmt.id == touch.id);
        let mut regs = all[0].access.subscripts.iter().flat_map(|subscript| subscript.regs());
        (!all[0].writes || all[0].reduction.is_some())
            && all.iter().any(|touch| touch.writes)
            && all.iter().all(|touch| is_top_level(touch) && is_same_element(cx, all[0], *touch))
            && regs.all(|reg| reg == inner.looped.index || site.is_fixed(reg))
            && cx.code[all[0].access.buf].ty != Type::Bool
    });
    let shared = |all: Vec<Touch>| Shared {
        within: inner.id(),
        access: all[0].access.clone(),
        ids: all.iter().map(|touch| touch.id).collect(),
    };
    roots.map(shared).collect()
}

pub(super) fn jam<'a>(cx: &mut Context<'a>, site: Site<'a>, factor: i64) -> Legal<Rewrite> {
    let (is_independent, mut joined) = (cx.independence(site.stmt).is_ok(), Vec::new());
    joinable(cx, site, site, is_independent, &mut joined);
    require(!joined.is_empty(), "no loop in it has the same bounds in every iteration")?;
    cx.can_reorder(site)?;
    if is_independent {
        cx.independent(site)?
    } else {
        keeps_dependences(cx, site, &joined, 0)?
    }
    let innermost = site.inner_loops().filter(|inner| joined.contains(&inner.id()) && !has_loops(inner.body()));
    let shared: Vec<Shared> = innermost.flat_map(|inner| shared_elements(cx, site, inner)).collect();
    rewrite(move |editor, looped| {
        in_groups(editor, looped, factor, |editor, body, copies, out| {
            join(editor, body, (&joined, &shared), copies, out)
        })
    })
}

/// A loop over whole groups of `factor` iterations, whose body `fill` makes from one renaming for each, and a loop for
/// the iterations that are left.
fn in_groups(
    editor: &mut Editor,
    looped: Loop,
    factor: i64,
    fill: impl FnOnce(&mut Editor, &[Stmt], &mut [Renaming], &mut Vec<Stmt>),
) -> Vec<Stmt> {
    use SizeOp::{Add, Div, Max, Mul};
    let (mut out, mut body, number) = (Vec::new(), Vec::new(), editor.index("group"));
    let trips = expr(Div, expr(Add, span(&looped), looped.step - 1), looped.step);
    let groups = editor.bound(&mut out, "groups", expr(Div, trips.clone(), factor));
    let start = |number| expr(Add, expr_of(&looped.lo), expr(Mul, factor * looped.step, number));
    let first = editor.index_as(&mut body, looped.index, start(number.into()));
    let copies = (0..factor).map(|copy| {
        let index = editor.index_as(&mut body, looped.index, expr(Add, first, copy * looped.step));
        editor.renaming().with(looped.index, index)
    });
    let mut copies: Vec<Renaming> = copies.collect();
    fill(editor, &looped.body, &mut copies, &mut body);
    out.push(editor.looped(looped.parallel, number, [0.into(), groups.clone()], body));
    if trips.constant().is_none_or(|trips| trips % factor != 0) {
        let lo = editor.bound(&mut out, "rest", start(expr(Max, expr_of(&groups), 0)));
        out.push(editor.stmt(StmtKind::Loop(Loop { lo, ..looped })));
    }
    out
}

fn join(editor: &mut Editor, body: &[Stmt], how: (&[StmtId], &[Shared]), copies: &mut [Renaming], out: &mut Vec<Stmt>) {
    for segment in segments(body, how.0) {
        let Some(inner) = segment[0].as_loop().filter(|_| how.0.contains(&segment[0].id)) else {
            copies.iter_mut().for_each(|renaming| out.extend(editor.copy(renaming, segment)));
            continue;
        };
        let (index, mut body) = (editor.index(&editor.code[inner.index].name.clone()), Vec::new());
        copies.iter_mut().for_each(|renaming| renaming.insert(inner.index, index));
        join(editor, &inner.body, how, copies, &mut body);
        for Shared { access, ids, .. } in how.1.iter().filter(|shared| shared.within == segment[0].id) {
            let (reg, mut subscripts) = (editor.element_of(access.buf), access.subscripts.clone());
            subscripts.iter_mut().for_each(|own| own.map_regs(&mut |reg| editor.renamed(&mut copies[0], reg)));
            redirect(&mut body, ids, reg, false);
            body.insert(0, Stmt { id: ids[0], ..editor.load(reg, access.buf, subscripts.clone()) });
            body.push(Stmt { id: ids[ids.len() - 1], ..editor.store(access.buf, subscripts, reg) });
        }
        let [lo, hi] = bounds(editor, &mut copies[0], inner);
        out.push(Stmt {
            kind: StmtKind::Loop(Loop { index, lo, hi, body, ..*inner }),
            sizes: Box::default(),
            ..segment[0]
        });
    }
}

fn bounds(editor: &mut Editor, renaming: &mut Renaming, looped: &Loop) -> [lanevm_isa::Index; 2] {
    [&looped.lo, &looped.hi].map(|bound| {
        let mut bound = bound.clone();
        bound.map_regs(&mut |reg| editor.renamed(renaming, reg));
        bound
    })
}

pub(super) fn skew<'a>(cx: &mut Context<'a>, site: Site<'a>, factor: i64, skew: i64) -> Legal<Rewrite> {
    let [inner] = site.inner_loops().collect::<Vec<_>>()[..] else {
        return Err(Refusal::Form("it has no single inner loop"));
    };
    require(
        has_same_bounds(cx, site, inner) && inner.looped.step == 1,
        "the inner loop's bounds depend on the outer loop",
    )?;
    cx.can_reorder(site)?;
    cx.has_plain_bounds(inner)?;
    cx.has_no_ordered_fold(inner.stmt)?;
    let (lag, joined) = (skew * (factor - 1), [inner.id()]);
    let is_long = cx.symbols().atoms.not_negative(&(cx.span(inner.id()).clone() + -i128::from(lag)));
    require(cx.assume(is_long), "the inner loop may be shorter than the skew")?;
    keeps_dependences(cx, site, &joined, skew)?;
    rewrite(move |editor, looped| {
        in_groups(editor, looped, factor, |editor, body, copies, out| {
            for segment in segments(body, &joined) {
                match segment[0].as_loop().filter(|_| segment[0].id == joined[0]) {
                    Some(inner) => out.extend(wavefront(editor, inner, copies, skew).into_iter().map(|own| Stmt {
                        kind: own.kind,
                        sizes: Box::default(),
                        ..segment[0]
                    })),
                    None => copies.iter_mut().for_each(|renaming| out.extend(editor.copy(renaming, segment))),
                }
            }
        })
    })
}

/// Each row's head start, the loop in which all rows run, and the ends of the rows that are behind.
fn wavefront(editor: &mut Editor, inner: &Loop, rows: &mut [Renaming], skew: i64) -> Vec<Stmt> {
    let (lag, [lo, hi]) = (skew * (rows.len() as i64 - 1), bounds(editor, &mut rows[0], inner));
    let (index, mut out, mut body, mut ends) = (editor.index("front"), Vec::new(), Vec::new(), Vec::new());
    for (behind, row) in (0..).step_by(skew as usize).zip(rows.iter()) {
        out.extend((behind < lag).then(|| editor.copy_loop(row, inner, [lo.clone(), plus(&lo, lag - behind)])));
        ends.extend((behind > 0).then(|| editor.copy_loop(row, inner, [plus(&hi, -behind), hi.clone()])));
        let own = editor.index_as(&mut body, inner.index, expr(SizeOp::Add, index, lag - behind));
        body.extend(editor.copy(&mut row.clone().with(inner.index, own), &inner.body));
    }
    out.push(editor.looped(false, index, [lo, plus(&hi, -lag)], body));
    out.append(&mut ends);
    out
}

/// All loads then come before all stores, so that an emitter can join the stores to a pixel's channels.
pub(super) fn unroll<'a>(cx: &mut Context<'a>, site: Site<'a>) -> Legal<Rewrite> {
    let trips = cx.trips(site.id(), site.looped).0.filter(|trips| (1..=MAX_UNROLLED).contains(trips));
    let trips = trips.ok_or(Refusal::Form("it is not a short loop of constant length"))? as i64;
    cx.can_reorder(site)?;
    cx.independent(site)?;
    rewrite(move |editor, looped| {
        let mut out = Vec::new();
        let copies = (0..trips).map(|copy| {
            let index =
                editor.index_as(&mut out, looped.index, expr(SizeOp::Add, expr_of(&looped.lo), copy * looped.step));
            editor.renaming().with(looped.index, index)
        });
        let mut copies: Vec<Renaming> = copies.collect();
        let first_store = looped.body.iter().position(|stmt| Touch::of(stmt).is_some_and(|touch| touch.writes));
        let (front, back) = looped.body.split_at(first_store.unwrap_or(0));
        for segment in [front].into_iter().chain(back.chunks(1)) {
            copies.iter_mut().for_each(|renaming| out.extend(editor.copy(renaming, segment)));
        }
        out
    })
}
