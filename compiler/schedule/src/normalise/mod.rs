//! Brings a program into the normal form, which is all that the analyses, the steps and the engines know: each loop is a
//! `LOOP` with a positive literal step, and the only jump is a `BREAK` of one loop.

mod counting;
mod jumps;
mod skips;

use crate::edit::{Editor, expand};
use crate::registers::any;
use lanevm_isa::{Draft, Stmt, StmtKind};

/// Returns whether anything has changed. New statements have the number of the statement that they stand for.
pub(crate) fn normalise(code: &mut Draft) -> bool {
    let is_abnormal = |stmt: &Stmt| match &stmt.kind {
        StmtKind::Loop(looped) => !counting::is_normal(looped),
        StmtKind::Break { loops, .. } => *loops > 1,
        kind => matches!(kind, StmtKind::While { .. } | StmtKind::Continue { .. }),
    };
    if !any(&code.body, is_abnormal) {
        return false;
    }
    let mut body = std::mem::take(&mut code.body);
    let mut editor = Editor::new(code);
    expand(&mut body, &mut |stmt, out| counting::count_up(&mut editor, stmt, out));
    code.body = jumps::lower(editor, body);
    true
}
