//! Merges a `LOOP.PAR` with the one directly inside it, where together they walk memory in a straight line. The order of
//! the iterations stays as it is.
//!
//! If the inner loop is short, as over the columns of an `[n, 3]` array, it may also load by its own index alone. Such
//! values are written out over and over in a table, and the merged loop runs one table's length at a time.

use super::{Rewrite, rewrite};
use crate::context::{Context, Legal, Site, require};
use crate::edit::{Editor, expr, walk_mut};
use crate::registers::{any, has_loops, ordered_fold};
use crate::step::Refusal;
use lanevm_isa::{Access, Buf, BufferKind, Index, Loop, Reg, Size, SizeOp, Stmt, StmtId, StmtKind, Term, walk};
use rustc_hash::FxHashMap;

/// The longest inner loop that gets tables.
const MAX_PERIOD: u64 = 15;

/// The rows in a table: a whole number of the widest vectors, and enough to repay starting a loop.
const ROWS: i64 = 64;

fn pair_axis(access: &Access, outer: Reg, inner: Reg) -> Option<usize> {
    access.subscripts.windows(2).position(|pair| pair[0].as_reg() == Some(outer) && pair[1].as_reg() == Some(inner))
}

/// The uses of the two indices.
struct Uses<'a> {
    inner: Site<'a>,
    /// The accesses that have them as neighbouring subscripts.
    merged: Vec<&'a Stmt>,
    /// The loads that have only the inner one.
    periodic: Vec<&'a Stmt>,
}

fn uses<'a>(cx: &Context, site: Site<'a>) -> Option<Uses<'a>> {
    let (inner, _) = site.last_inner().filter(|(inner, before)| before.is_empty() && inner.looped.parallel)?;
    let (outer, own, symbols) = (site.looped.index, inner.looped.index, cx.symbols());
    let (mut merged, mut periodic, mut possible) = (Vec::new(), Vec::new(), site.looped.parallel);
    walk(inner.body(), &mut |stmt| {
        let count = stmt.reads().filter(|&reg| reg == outer || reg == own).count();
        match stmt.access().map(|access| (access, pair_axis(access, outer, own))) {
            _ if count == 0 || !possible => {}
            Some((access, Some(axis))) if count == 2 => {
                let sizes = &symbols.shapes[access.buf.0 as usize][axis..];
                // The view that merges the axes is laid out at launch, over row-major memory.
                possible &= cx.code[access.buf].strides.is_none() && !cx.code.is_dynamic(access.buf);
                possible &=
                    [site, inner].iter().zip(sizes).all(|(site, size)| symbols.spans(site.id(), site.looped, size));
                merged.push(stmt);
            }
            Some((access, None)) if matches!(stmt.kind, StmtKind::Load { .. }) => {
                possible &= cx.trips(inner.id(), inner.looped).0.is_some_and(|trips| (2..=MAX_PERIOD).contains(&trips))
                    && stmt.reads().all(|reg| reg == own || site.is_fixed(reg))
                    && !cx.is_written(access, site.body())
                    && !has_loops(inner.body())
                    && !any(inner.body(), |stmt| matches!(stmt.kind, StmtKind::Declare(_)));
                periodic.push(stmt);
            }
            _ => possible = false,
        }
    });
    (possible && !merged.is_empty()).then_some(Uses { inner, merged, periodic })
}

/// Whether the nest has the form for it, and whether it needs tables.
pub(crate) fn is_collapsible(cx: &Context, site: Site) -> Option<bool> {
    uses(cx, site).map(|uses| !uses.periodic.is_empty())
}

pub(super) fn collapse<'a>(cx: &mut Context<'a>, site: Site<'a>) -> Legal<Rewrite> {
    let Uses { inner, merged, periodic } =
        uses(cx, site).ok_or(Refusal::Form("the nest does not walk memory in a line"))?;
    if let Some(reg) = ordered_fold(cx.code, site.stmt) {
        return Err(Refusal::Reorders(cx.code[reg].name.clone()));
    }
    // An error would name an axis that the merged view lacks.
    merged.iter().try_for_each(|stmt| cx.in_range_at(stmt.id, stmt))?;
    for load in &periodic {
        let (symbols, access) = (cx.symbols(), load.access().expect("it is a load"));
        let sizes = symbols.subscripts[&load.id].iter().zip(&symbols.shapes[access.buf.0 as usize]);
        let inside: Vec<_> = sizes.map(|(own, size)| symbols.atoms.between(own, 0, &(size.clone() + -1))).collect();
        require(inside.into_iter().all(|inside| cx.assume(inside)), "a load by the inner index may fail")?;
    }
    let period = cx.trips(inner.id(), inner.looped).0.unwrap_or(0) as i64;
    let periodic: Vec<StmtId> = periodic.iter().map(|load| load.id).collect();
    rewrite(move |editor, mut outer| {
        let Some(Stmt { id, kind: StmtKind::Loop(mut inner), .. }) = outer.body.pop() else {
            unreachable!("it was found")
        };
        editor.collapsed.push((editor.id, id));
        let mut out = Vec::new();
        if periodic.is_empty() {
            let length = merge(editor, &mut inner, outer.index, outer.index.into());
            let hi = editor.bound(&mut out, "collapsed", length);
            out.push(editor.looped(true, outer.index, [0.into(), hi], inner.body));
            return out;
        }
        let (start, within) = (editor.index("start"), editor.index("within"));
        walk_mut(&mut inner.body, &mut |stmt| {
            if periodic.contains(&stmt.id) {
                let table = tabulate(editor, &mut out, stmt, inner.index, period);
                *stmt.access_mut().expect("it is a load") = Access { buf: table, subscripts: vec![within.into()] };
            }
        });
        let position =
            Index { terms: [start, within].map(|reg| Term { scale: 1, factor: None, reg })[..].into(), constant: 0 };
        let (length, mut body) = (merge(editor, &mut inner, outer.index, position), Vec::new());
        let count = expr(SizeOp::Min, expr(SizeOp::Sub, length.clone(), start), period * ROWS);
        let (count, hi) = (editor.bound(&mut body, "count", count), editor.bound(&mut out, "collapsed", length));
        body.push(editor.looped(true, within, [0.into(), count], inner.body));
        out.push(editor.stmt(StmtKind::Loop(Loop {
            step_factor: None,
            parallel: true,
            index: start,
            lo: 0.into(),
            hi,
            step: period * ROWS,
            body,
        })));
        out
    })
}

/// Gives the accesses by both indices the one subscript `position`, in views that merge the two axes. Returns its range.
fn merge(editor: &mut Editor, inner: &mut Loop, outer: Reg, position: Index) -> Size {
    let (mut views, mut length) = (FxHashMap::<(Buf, usize), Buf>::default(), None);
    walk_mut(&mut inner.body, &mut |stmt| {
        let Some(access) = stmt.access_mut() else { return };
        let Some(axis) = pair_axis(access, outer, inner.index) else { return };
        let of = access.buf;
        access.subscripts.splice(axis..axis + 2, [position.clone()]);
        access.buf = *views.entry((of, axis)).or_insert_with(|| {
            let (name, ty, mut shape) =
                (editor.code[of].name.clone(), editor.code[of].ty, editor.code[of].shape.clone());
            let merged = length.get_or_insert_with(|| {
                let product = expr(SizeOp::Mul, shape[axis].clone(), shape[axis + 1].clone());
                editor.size("collapsed", product)
            });
            shape.splice(axis..axis + 2, [merged.clone()]);
            editor.code.add_buffer(name, ty, shape, BufferKind::View { of, offset: 0.into() })
        });
    });
    length.expect("some access has both indices")
}

/// Appends a table of what `load` gives as `index` counts up to `period`, again and again.
fn tabulate(editor: &mut Editor, out: &mut Vec<Stmt>, load: &Stmt, index: Reg, period: i64) -> Buf {
    let (column, row, from) = (editor.index("column"), editor.index("row"), load.access().expect("it is a load"));
    let ty = editor.code[from.buf].ty;
    let (table, value) = (editor.local(out, "table", ty, vec![(period * ROWS).into()]), editor.variable("value", ty));
    let own = Stmt { kind: StmtKind::Load { dst: value, from: from.clone() }, sizes: load.sizes.clone(), ..*load };
    let mut body = editor.copy(&mut editor.renaming().with(index, column).with(value, value), &[own]);
    let terms = [(period, row), (1, column)].map(|(scale, reg)| Term { scale, factor: None, reg });
    body.push(editor.store(table, vec![Index { terms: terms[..].into(), constant: 0 }], value));
    let columns = editor.looped(false, column, [0.into(), period.into()], body);
    out.push(editor.looped(false, row, [0.into(), ROWS.into()], vec![columns]));
    table
}
