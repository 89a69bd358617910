//! Tests before a loop that some of the checks in it will pass, and runs a copy without them if so. That serves where the
//! bounds, the sizes or the indices depend on data, so that no launch can test them.
//!
//! ```text
//! LOOP k, first, end               IF 0 <= first and end-1 < n
//!   INDEX j, k, n, "x"       =>      LOOP k, first, end:  LDG v, x[k]
//!   LDG v, x[j]                    ELSE the loop as it was
//! ```
//!
//! The loop as it was seldom runs, so no further step is spent on it.

mod ranges;
mod values;

pub(crate) use values::checks;

use super::{Rewrite, rewrite};
use crate::context::{Context, Legal, Site, declares_nothing, require};
use crate::edit::expand;
use lanevm_isa::{Draft, Op, Operand, Stmt, StmtKind};
use rustc_hash::FxHashMap;
use values::Check;

/// The name of the register that has a test's outcome. No source can spell it.
const OUTCOME: &str = "test passes";

/// Whether `stmt` is the `IF` of such a test.
pub(crate) fn is_pretest(code: &Draft, stmt: &Stmt) -> bool {
    matches!(stmt.kind, StmtKind::If { condition: Operand::Reg(reg), .. } if code[reg].name == OUTCOME)
}

pub(super) fn pretest(cx: &mut Context, site: Site) -> Legal<Rewrite> {
    let found = checks(cx, site);
    require(!found.is_empty(), "it has no check that can be made before it")?;
    declares_nothing(site.body())?;
    rewrite(move |editor, mut looped| {
        let mut test = ranges::Test::new(editor, &found.values);
        // For each check, the result of an `INDEX` that does not move.
        let results = found.tested.iter().map(|&(id, check)| match check {
            Check::Assert(condition) => {
                test.require_true(condition);
                (id, None)
            }
            Check::Index { result, size } => (id, test.require_inside(result, size)),
        });
        let results: FxHashMap<_, _> = results.collect();
        let (mut out, condition) = test.finish();
        let condition = editor.compute(&mut out, OUTCOME, Op::And, &[condition; 2]).into();
        let otherwise = vec![editor.copy_loop(&editor.renaming(), &looped, [looped.lo.clone(), looped.hi.clone()])];
        expand(&mut looped.body, &mut |stmt, body| match (results.get(&stmt.id), stmt.written()) {
            (Some(result), Some(dst)) => {
                body.push(Stmt { id: stmt.id, ..editor.assign(dst, Op::Mov, &[result.unwrap_or(stmt.operands()[0])]) })
            }
            (Some(_), None) => {}
            (None, _) => body.push(stmt),
        });
        let then = vec![editor.stmt(StmtKind::Loop(looped))];
        out.push(editor.stmt(StmtKind::If { condition, then, otherwise }));
        out
    })
}
