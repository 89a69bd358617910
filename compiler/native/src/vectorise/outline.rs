//! Cuts a program into functions: one for each threaded loop, and one for each run of other top-level statements.

use super::{Piece, Vectoriser};
use crate::Step;
use crate::ir::Features;
use lanevm_isa::analysis::Plan;
use lanevm_isa::{Reg, Stmt, StmtId, StmtKind, walk};
use rustc_hash::FxHashMap;

/// A program as IR functions.
pub struct Outline {
    pub steps: Vec<Step<Piece>>,
    /// Every threaded loop, at top level or not.
    pub loops: Vec<(StmtId, Piece)>,
}

pub fn outline(plan: &Plan, features: Features) -> Outline {
    let body = &plan.code.body;
    let is_threaded = |stmt: &Stmt| plan.find_loop(stmt.id).is_some_and(|looped| looped.threading.is_some());
    let (mut loops, mut last_mention) = (Vec::new(), FxHashMap::default());
    for (position, top) in body.iter().enumerate() {
        top.walk(&mut |stmt| {
            last_mention.extend(stmt.reads().chain(stmt.written()).map(|reg| (reg, position)));
            loops.extend(is_threaded(stmt).then(|| (stmt.id, threaded_loop(plan, features, stmt))));
        });
    }
    let alone = |stmt: &Stmt| is_threaded(stmt) || matches!(stmt.kind, StmtKind::Declare(_));
    let (mut steps, mut end) = (Vec::new(), 0);
    for run in body.chunk_by(|a, b| !alone(a) && !alone(b)) {
        end += run.len();
        steps.extend(match run[0].kind {
            StmtKind::Declare(buf) => plan.layout(buf).clear.then_some(Step::Clear(buf)),
            _ if is_threaded(&run[0]) => Some(Step::Threaded(end - 1)),
            _ => Some(Step::Serial(serial(plan, features, run, |reg| last_mention[&reg] >= end))),
        });
    }
    Outline { steps, loops }
}

fn threaded_loop(plan: &Plan, features: Features, stmt: &Stmt) -> Piece {
    let mut vectoriser = Vectoriser::new(plan, features, std::slice::from_ref(stmt));
    let inner = plan.of_loop(stmt.id).threading.iter().flat_map(|threading| &threading.inner);
    vectoriser.levels = [stmt.id].into_iter().chain(inner.map(|level| level.0)).collect();
    vectoriser.threaded = true;
    vectoriser.statement(stmt);
    vectoriser.finish(stmt)
}

fn serial(plan: &Plan, features: Features, run: &[Stmt], needed_later: impl Fn(Reg) -> bool) -> Piece {
    let mut vectoriser = Vectoriser::new(plan, features, run);
    vectoriser.block(run);
    let mut written = Vec::new();
    walk(run, &mut |stmt| written.extend(stmt.written().filter(|&reg| needed_later(reg))));
    written.sort_unstable();
    written.dedup();
    written.into_iter().for_each(|reg| vectoriser.publish(reg));
    vectoriser.finish(&run[0])
}
