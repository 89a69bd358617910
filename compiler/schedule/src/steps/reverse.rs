//! Runs an independent loop backwards, so that one which walks down its arrays fills vectors in the order of memory.
//!
//! ```text
//! LOOP k, lo, hi           LOOP r, -hi, -lo
//!   LDG v, x[-1-k]    =>     k = -1-r; LDG v, x[-1-k]
//! ```

use super::{Rewrite, rewrite};
use crate::context::{Context, Legal, Site, require};
use crate::edit::{integer, subtracted_from};
use lanevm_isa::{Loop, Op, Stmt, StmtKind, walk};

/// Whether the loop's index is subtracted in some subscript, and added in none.
pub(crate) fn descends(site: Site) -> bool {
    let (mut subtracts, mut adds) = (false, false);
    walk(site.body(), &mut |stmt: &Stmt| {
        let terms = stmt.access().into_iter().flat_map(|access| &access.subscripts).flat_map(|own| &own.terms);
        for term in terms.filter(|term| term.reg == site.looped.index || term.factor == Some(site.looped.index)) {
            *if term.scale < 0 { &mut subtracts } else { &mut adds } = true;
        }
    });
    subtracts && !adds
}

pub(super) fn reverse<'a>(cx: &mut Context<'a>, site: Site<'a>) -> Legal<Rewrite> {
    require(site.looped.step == 1, "it does not count by 1")?;
    cx.can_reorder(site)?;
    cx.independent(site)?;
    rewrite(|editor, mut looped| {
        let index = editor.index("reversed");
        editor.demote(looped.index);
        looped.body.insert(0, editor.assign(looped.index, Op::Sub, &[integer(-1), index.into()]));
        let [lo, hi] = [&looped.hi, &looped.lo].map(|bound| subtracted_from(0, bound));
        vec![editor.stmt(StmtKind::Loop(Loop { index, lo, hi, ..looped }))]
    })
}
