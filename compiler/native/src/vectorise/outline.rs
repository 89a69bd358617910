//! Cuts a program into functions: one for each threaded loop, and one for each run of other top-level statements.

use super::{Piece, Vectoriser};
use crate::Step;
use lanevm_isa::{Reg, Stmt, StmtId, StmtKind, walk};
use lanevm_schedule::Plan;
use lanevm_target::Target;
use rustc_hash::FxHashMap;

/// The statements of one function.
pub enum Part<'a> {
    /// With the registers that it writes for later ones.
    Serial {
        run: &'a [Stmt],
        published: Vec<Reg>,
    },
    Threaded(&'a Stmt),
}

/// A program as functions.
pub struct Outline<'a> {
    pub steps: Vec<Step<()>>,
    /// Every threaded loop, at top level or not.
    pub loops: Vec<StmtId>,
    /// Those of the serial steps, and then those of the loops.
    pub parts: Vec<Part<'a>>,
}

pub fn outline(plan: &Plan) -> Outline<'_> {
    let body = &plan.code.body;
    let is_threaded = |stmt: &Stmt| plan.find_loop(stmt.id).is_some_and(|looped| looped.threading.is_some());
    let (mut loops, mut last_mention) = (Vec::new(), FxHashMap::default());
    for (position, top) in body.iter().enumerate() {
        top.walk(&mut |stmt| {
            last_mention.extend(stmt.reads().chain(stmt.written()).map(|reg| (reg, position)));
            loops.extend(is_threaded(stmt).then_some(stmt));
        });
    }
    let alone =
        |stmt: &Stmt| is_threaded(stmt) || matches!(stmt.kind, StmtKind::Declare(buf) if !plan.layout(buf).dynamic);
    let (mut steps, mut parts, mut end) = (Vec::new(), Vec::new(), 0);
    for run in body.chunk_by(|a, b| !alone(a) && !alone(b)) {
        end += run.len();
        steps.extend(match run[0].kind {
            StmtKind::Declare(buf) if alone(&run[0]) => plan.layout(buf).clear.then_some(Step::Clear(buf)),
            _ if is_threaded(&run[0]) => Some(Step::Threaded(end - 1)),
            _ => {
                let mut published = Vec::new();
                walk(run, &mut |stmt| published.extend(stmt.written().filter(|reg| last_mention[reg] >= end)));
                published.sort_unstable();
                published.dedup();
                parts.push(Part::Serial { run, published });
                Some(Step::Serial(()))
            }
        });
    }
    parts.extend(loops.iter().map(|&stmt| Part::Threaded(stmt)));
    Outline { steps, loops: loops.iter().map(|stmt| stmt.id).collect(), parts }
}

impl Part<'_> {
    pub fn vectorise(self, plan: &Plan, target: Target) -> Result<Piece, crate::CompileError> {
        match self {
            Part::Serial { run, published } => {
                let mut vectoriser = Vectoriser::new(plan, target, run);
                vectoriser.block(run);
                published.into_iter().for_each(|reg| vectoriser.publish(reg));
                vectoriser.finish(&run[0])
            }
            Part::Threaded(stmt) => {
                let mut vectoriser = Vectoriser::new(plan, target, std::slice::from_ref(stmt));
                let inner = plan.of_loop(stmt.id).threading.iter().flat_map(|threading| &threading.inner);
                vectoriser.nest.levels = [stmt.id].into_iter().chain(inner.map(|level| level.0)).collect();
                vectoriser.nest.threaded = true;
                vectoriser.statement(stmt);
                vectoriser.finish(stmt)
            }
        }
    }
}
