//! Tiles a product for the caches. The columns are cut into strips, each of which is finished before the next begins, and
//! the strip of an operand that every row reads is first copied into a contiguous panel.
//!
//! ```text
//! LOOP i                       LOOP.PAR strip, 0, n, width
//!   LOOP j                       panel[k, j - strip] = b[k, j]  for each k, and each j of the strip
//!     LOOP k            =>       LOOP i
//!       LDG v, b[k, j]             LOOP j in the strip
//!                                    LOOP k:  LDG v, panel[k, j - strip]
//! ```

use super::interchange::permutable;
use super::{Rewrite, rewrite};
use crate::context::{Context, Legal, Site, require};
use crate::edit::{Editor, expr, expr_of, minus, span, walk_mut};
use lanevm_isa::analysis::Touch;
use lanevm_isa::{Access, Index, Loop, Reg, SizeOp, Stmt, StmtKind};

/// A panel's row. With a thousand rows it takes half of a second-level cache.
const ROW_BYTES: usize = 256;

/// The most rows in a panel, which the launch tests. That bounds the memory that the step adds.
const MAX_ROWS: i128 = 8192;

const MAX_PANELS: usize = 2;

/// The loads that depend on the inner loop of `site` and on a loop in that, but not on `site`, each with that third loop.
pub(crate) fn panel_loads<'a>(cx: &Context, site: Site<'a>) -> Vec<(Site<'a>, &'a Stmt)> {
    let Some((columns, _)) = site.last_inner() else { return Vec::new() };
    let is_plain =
        |terms: &Site| terms.looped.step == 1 && terms.stmt.reads().all(|reg| cx.code[reg].is_launch_value());
    let loads =
        columns.inner_loops().filter(is_plain).flat_map(|terms| terms.body().iter().map(move |stmt| (terms, stmt)));
    let shared = loads.filter(|(terms, stmt)| {
        let indices = [columns.looped.index, terms.looped.index];
        matches!(&stmt.kind, StmtKind::Load { from, .. } if !cx.is_written(from, site.body()))
            && indices.iter().all(|&index| stmt.reads().any(|reg| reg == index))
            && stmt.reads().all(|reg| indices.contains(&reg) || site.is_fixed(reg))
            && !lanevm_isa::analysis::breaks(terms.body())
    });
    shared.take(MAX_PANELS).collect()
}

struct Panel {
    load: Stmt,
    /// The loop along its rows, without a body.
    terms: Loop,
    /// Whether the operand is contiguous along that loop, and so is transposed on the way.
    transposes: bool,
}

pub(super) fn tile<'a>(cx: &mut Context<'a>, site: Site<'a>) -> Legal<Rewrite> {
    let loads = panel_loads(cx, site);
    require(!loads.is_empty(), "its iterations share no operand")?;
    let columns = permutable(cx, site)?;
    require(columns.looped.step == 1, "the inner loop does not count by 1")?;
    cx.has_plain_bounds(columns)?;
    // The copies run even if this loop does not.
    let runs = cx.symbols().atoms.not_negative(&(cx.span(site.id()).clone() + -1));
    require(cx.assume(runs), "it may have no iteration")?;
    let (mut panels, mut widest) = (Vec::new(), 1);
    for (terms, load) in loads {
        let rows = cx.span(terms.id()).clone();
        require(cx.assume_between(&rows, 0, MAX_ROWS), "a panel would be too large")?;
        let touch = Touch::of(load).expect("it is a load");
        widest = widest.max(cx.code[touch.access.buf].ty.bytes());
        let terms =
            Loop { body: Vec::new(), lo: terms.looped.lo.clone(), hi: terms.looped.hi.clone(), ..*terms.looped };
        panels.push(Panel { load: load.clone(), terms, transposes: cx.is_sequential(touch) });
    }
    let width = (ROW_BYTES / widest) as i64;
    rewrite(move |editor, mut rows| {
        let Some(Stmt { id, first_new, line, kind: StmtKind::Loop(mut columns), .. }) = rows.body.pop() else {
            unreachable!("it was found")
        };
        let (strip, within, mut body) = (editor.index("strip"), editor.index("within"), Vec::new());
        let count = expr(SizeOp::Min, expr(SizeOp::Sub, expr_of(&columns.hi), strip), width);
        let count = editor.bound(&mut body, "count", count);
        for panel in panels {
            let own = pack(editor, &mut body, &panel, [columns.index, strip], &count, width);
            let subscripts = vec![minus(panel.terms.index, &panel.terms.lo), within.into()];
            walk_mut(&mut columns.body, &mut |stmt| {
                if let Some(access) = (stmt.id == panel.load.id).then(|| stmt.access_mut()).flatten() {
                    *access = Access { buf: own, subscripts: subscripts.clone() };
                }
            });
        }
        let mut each = Vec::new();
        let column = editor.index_as(&mut each, columns.index, expr(SizeOp::Add, strip, within));
        let mut rename = |reg| if reg == columns.index { column } else { reg };
        walk_mut(&mut columns.body, &mut |stmt| stmt.map_names(&mut rename, &mut |buf| buf));
        each.append(&mut columns.body);
        rows.body.push(Stmt { id, line, ..editor.looped(columns.parallel, within, [0.into(), count], each) });
        let parallel = columns.parallel && rows.parallel;
        body.push(editor.stmt(StmtKind::Loop(rows)));
        vec![Stmt {
            sizes: Box::default(),
            id,
            first_new,
            line,
            kind: StmtKind::Loop(Loop { parallel, index: strip, step: width, body, ..columns }),
        }]
    })
}

/// Appends a panel, and the loops that copy `count` columns from `strip` on into it.
fn pack(
    editor: &mut Editor,
    out: &mut Vec<Stmt>,
    panel: &Panel,
    [column, strip]: [Reg; 2],
    count: &Index,
    width: i64,
) -> lanevm_isa::Buf {
    let Panel { load, terms, transposes } = panel;
    let from = load.access().expect("it is a load");
    let (ty, rows) = (editor.code[from.buf].ty, editor.size("rows", span(terms)));
    let (buf, value) = (editor.local(out, "panel", ty, vec![rows, width.into()]), editor.variable("value", ty));
    let (row, within, mut body) = (editor.index("row"), editor.index("within"), Vec::new());
    let own = editor.index_as(&mut body, column, expr(SizeOp::Add, strip, within));
    let mut renaming = editor.renaming().with(column, own).with(terms.index, row).with(value, value);
    body.extend(editor.copy(
        &mut renaming,
        &[Stmt { kind: StmtKind::Load { dst: value, from: from.clone() }, sizes: load.sizes.clone(), ..*load }],
    ));
    body.push(editor.store(buf, vec![minus(row, &terms.lo), within.into()], value));
    let mut levels = [(within, [0.into(), count.clone()]), (row, [terms.lo.clone(), terms.hi.clone()])];
    levels.rotate_left(usize::from(*transposes));
    out.extend(levels.into_iter().fold(body, |body, (index, bounds)| vec![editor.looped(true, index, bounds, body)]));
    buf
}
