//! Scalar replacement: keeps an element in a register, for a whole loop or from one iteration to the next.

use super::{Rewrite, rewrite};
use crate::context::{Context, Legal, Site, require};
use crate::edit::{Editor, expand, expr, expr_of, walk_mut};
use crate::registers::{any, first, slice};
use crate::step::Refusal;
use lanevm_isa::analysis::{Conflict, Touch, touches};
use lanevm_isa::{Access, Op, RedOp, Reg, Scalar, SizeOp, Stmt, StmtId, StmtKind, Target, Type};

/// The most elements that one loop keeps.
const MAX_KEPT: usize = 12;

pub(super) fn is_same_element(cx: &Context, a: Touch, b: Touch) -> bool {
    let [first, second] = [a, b].map(|touch| &cx.symbols().subscripts[&touch.id]);
    a.access.buf == b.access.buf && first.iter().zip(second).all(|(a, b)| a.same(b))
}

/// Makes the statements `ids`, which touch one element, touch `reg` instead. With `folds`, a `RED` stays one.
pub(super) fn redirect(block: &mut [Stmt], ids: &[StmtId], reg: Reg, folds: bool) {
    walk_mut(block, &mut |stmt| {
        let compute = |op, dst, sources: &[_]| StmtKind::Compute { op, dst, sources: sources.into() };
        stmt.kind = match stmt.kind {
            _ if !ids.contains(&stmt.id) => return,
            StmtKind::Load { dst, .. } => compute(Op::Mov, dst, &[reg.into()]),
            StmtKind::Store { value, .. } => compute(Op::Mov, reg, &[value]),
            StmtKind::Reduce { op, value, .. } if folds => StmtKind::Reduce { op, target: Target::Reg(reg), value },
            StmtKind::Reduce { op, value, .. } => compute(op.op(), reg, &[reg.into(), value]),
            _ => return,
        };
    });
}

/// The accesses to each element that the loop reads and then writes, at subscripts that it does not change.
fn updated_elements<'a>(cx: &Context<'a>, site: Site<'a>) -> Vec<Vec<Touch<'a>>> {
    let mut elements: Vec<Vec<Touch>> = Vec::new();
    for touch in site.accesses() {
        let is_fixed = || touch.access.subscripts.iter().flat_map(|own| own.regs()).all(|reg| site.is_fixed(reg));
        let is_own = || site.declares(cx.code, touch.access.buf);
        if let Some(element) = elements.iter_mut().find(|element| is_same_element(cx, element[0], touch)) {
            element.push(touch);
        } else if elements.len() < 4 * MAX_KEPT && is_fixed() && !is_own() {
            elements.push(vec![touch]);
        }
    }
    // A `bool` that is loaded and stored again may change its byte.
    elements.retain(|element| {
        let is_read_first = !element[0].writes || element[0].reduction.is_some();
        is_read_first && element.iter().any(|touch| touch.writes) && cx.code[element[0].access.buf].ty != Type::Bool
    });
    elements.truncate(MAX_KEPT);
    elements
}

pub(crate) fn has_kept_element<'a>(cx: &Context<'a>, site: Site<'a>) -> bool {
    !updated_elements(cx, site).is_empty()
}

struct Kept {
    /// The first statement that touches it, and the last that writes it.
    ends: [Stmt; 2],
    ids: Vec<StmtId>,
    /// The operator, if it only takes integer `RED`s. The register then holds their total, so that the loops around
    /// this one still share the buffer through `RED`s alone.
    folded: Option<RedOp>,
}

fn kept<'a>(cx: &mut Context<'a>, site: Site<'a>, element: &[Touch<'a>]) -> Legal<Kept> {
    let ids: Vec<StmtId> = element.iter().map(|touch| touch.id).collect();
    let last_write = element.iter().rfind(|touch| touch.writes).unwrap_or(&element[0]).id;
    let ends = [ids[0], last_write].map(|id| first(site.body(), |stmt| stmt.id == id).cloned());
    let [Some(read), Some(written)] = ends else { unreachable!("the accesses were found in the loop") };
    cx.in_range_at(site.id(), &read)?;
    let root = cx.root(element[0].access);
    for &other in touches(cx.code, site.body())[&root].iter().filter(|other| !ids.contains(&other.id)) {
        let apart = cx.dependence(site.id()).apart_at_once(element[0], other);
        if !cx.assume(apart) {
            return Err(site.conflict(Conflict { write: last_write, other: other.id }));
        }
    }
    let is_integer = cx.code[root].ty.is_integer();
    let folded = element[0].reduction.filter(|&op| is_integer && element.iter().all(|own| own.reduction == Some(op)));
    if folded.is_none() {
        let mut outcome = Ok(());
        site.stmt.walk(&mut |stmt| {
            if outcome.is_ok() && any(std::slice::from_ref(stmt), |own| ids.contains(&own.id)) {
                outcome = cx.has_no_ordered_fold(stmt);
            }
        });
        outcome?;
    }
    Ok(Kept { ends: [read, written], ids, folded })
}

pub(super) fn keep<'a>(cx: &mut Context<'a>, site: Site<'a>) -> Legal<Rewrite> {
    let (mut found, mut refusal) = (Vec::new(), Refusal::Form("it updates no element in every iteration"));
    for element in updated_elements(cx, site) {
        let before = cx.conditions.len();
        match kept(cx, site, &element) {
            Ok(kept) => found.push(kept),
            Err(reason) => (refusal, _) = (reason, cx.conditions.drain(before..)),
        }
    }
    if found.is_empty() {
        return Err(refusal);
    }
    rewrite(move |editor, looped| {
        let (mut before, mut after) = (Vec::new(), Vec::new());
        let mut whole = vec![editor.stmt(StmtKind::Loop(looped))];
        for Kept { ends: [read, written], ids, folded } in found {
            let access = read.access().cloned().expect("it touches the element");
            let ty = editor.code[access.buf].ty;
            let reg = editor.element_of(access.buf);
            let (load, store) = match folded {
                Some(op) => (
                    editor.assign(reg, Op::Mov, &[op.identity(ty).into()]).kind,
                    StmtKind::Reduce { op, target: Target::Element(access), value: reg.into() },
                ),
                None => {
                    keep_in_order(&mut whole, &ids);
                    (
                        StmtKind::Load { dst: reg, from: access.clone() },
                        StmtKind::Store { to: access, value: reg.into() },
                    )
                }
            };
            redirect(&mut whole, &ids, reg, folded.is_some());
            before.push(Stmt { kind: load, ..read });
            after.push(Stmt { kind: store, ..written });
        }
        [before, whole, after].concat()
    })
}

/// Makes plain loops of those around the statements `ids`.
fn keep_in_order(block: &mut [Stmt], ids: &[StmtId]) {
    walk_mut(block, &mut |stmt| {
        if let StmtKind::Loop(looped) = &mut stmt.kind {
            looped.parallel &= !any(&looped.body, |own| own.access().is_some() && ids.contains(&own.id));
        }
    });
}

/// The positions in the body of each load of what a later statement wrote in the iteration before, and of that statement.
fn carried_elements(cx: &Context, site: Site) -> Vec<[usize; 2]> {
    let (symbols, touch) = (cx.symbols(), |position: usize| Touch::of(&site.body()[position]));
    let follows = |load: Touch, store: Touch| {
        let mut axes = symbols.subscripts[&load.id].iter().zip(&symbols.subscripts[&store.id]);
        load.access.buf == store.access.buf
            && !is_same_element(cx, load, store)
            && axes.all(|(own, stored)| symbols.slope(own, site.id()).is_some_and(|slope| (slope + own).same(stored)))
    };
    let positions = 0..site.body().len();
    let stores: Vec<(usize, Touch)> =
        positions.filter_map(|at| Some((at, touch(at).filter(|own| own.writes)?))).collect();
    let pairs = stores.into_iter().take(MAX_KEPT).filter_map(|(end, store)| {
        let start = (0..end).find(|&at| touch(at).is_some_and(|load| !load.writes && follows(load, store)))?;
        (!site.declares(cx.code, store.access.buf)).then_some([start, end])
    });
    pairs.collect()
}

pub(crate) fn has_carried_element(cx: &Context, site: Site) -> bool {
    !carried_elements(cx, site).is_empty()
}

pub(super) fn carry<'a>(cx: &mut Context<'a>, site: Site<'a>) -> Legal<Rewrite> {
    let pairs = carried_elements(cx, site);
    require(!pairs.is_empty(), "no iteration loads what the one before stored")?;
    cx.has_no_ordered_fold(site.stmt)?;
    cx.has_plain_bounds(site)?;
    let mut carried = Vec::new();
    for [start, end] in pairs {
        let (load, store) = (&site.body()[start], &site.body()[end]);
        let own = Touch::of(load).expect("it is a load");
        cx.in_range_at(load.id, load)?;
        let others = touches(cx.code, site.body()).remove(&cx.root(own.access)).unwrap_or_default();
        for other in others.into_iter().filter(|other| other.writes && other.id != store.id) {
            let mut dependence = cx.dependence(site.id());
            let conditions = [dependence.apart(other, own), dependence.apart_at_once(other, own)];
            if !conditions.into_iter().all(|apart| cx.assume(apart)) {
                return Err(site.conflict(Conflict { write: other.id, other: load.id }));
            }
        }
        let steps = slice(site.stmt, start, load.reads()).ok_or(Refusal::Form("the subscript depends on data"))?;
        carried.push((steps.into_iter().cloned().collect::<Vec<Stmt>>(), load.clone(), store.id));
    }
    let always_runs = cx.assume(cx.symbols().atoms.not_negative(&(cx.span(site.id()).clone() + -1)));
    rewrite(move |editor, mut looped| {
        let mut out = Vec::new();
        for (mut steps, load, store) in carried {
            let from = load.access().cloned().expect("it is a load");
            let ty = editor.code[from.buf].ty;
            let reg = editor.element_of(from.buf);
            out.push(editor.assign(reg, Op::Mov, &[Scalar::from_bits(ty, 0).into()]));
            steps.push(Stmt { kind: StmtKind::Load { dst: reg, from }, ..load });
            let mut renaming = editor.renaming().with(reg, reg);
            if always_runs {
                renaming.insert(looped.index, editor.index_as(&mut out, looped.index, expr_of(&looped.lo)));
                out.extend(editor.copy(&mut renaming, &steps));
            } else {
                let end = expr(SizeOp::Min, expr(SizeOp::Add, expr_of(&looped.lo), 1), expr_of(&looped.hi));
                let (end, index) = (editor.bound(&mut out, "second", end), editor.index("first"));
                let body = editor.copy(&mut renaming.with(looped.index, index), &steps);
                out.push(editor.looped(false, index, [looped.lo.clone(), end], body));
            }
            redirect(&mut looped.body, &[load.id], reg, false);
            expand(&mut looped.body, &mut |stmt, body| match stmt.id == store && stmt.access().is_some() {
                true => store_through(editor, stmt, reg, body),
                false => body.push(stmt),
            });
        }
        looped.parallel = false;
        out.push(editor.stmt(StmtKind::Loop(looped)));
        out
    })
}

/// Appends `stmt`, a store or a `RED`, in a form that leaves the element's new value in `reg`.
fn store_through(editor: &Editor, stmt: Stmt, reg: Reg, out: &mut Vec<Stmt>) {
    let (to, value): (Access, _) = (stmt.access().cloned().expect("it writes an element"), stmt.operands()[0]);
    if let StmtKind::Reduce { op, .. } = stmt.kind {
        out.push(Stmt { kind: StmtKind::Load { dst: reg, from: to.clone() }, sizes: stmt.sizes.clone(), ..stmt });
        out.push(editor.assign(reg, op.op(), &[reg.into(), value]));
    } else {
        out.push(editor.assign(reg, Op::Mov, &[value]));
    }
    out.push(Stmt { kind: StmtKind::Store { to, value: reg.into() }, ..stmt });
}
