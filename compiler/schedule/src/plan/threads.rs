//! Decides which loops are spread over threads, and estimates their work.

use super::bounds::Entry;
use super::{LoopPlan, Planner, Trips, Work};
use crate::cost::statement_cost;
use crate::repeats::Repeat;
use lanevm_isa::analysis::{Pattern, Tape};
use lanevm_isa::{Loop, Reg, Stmt, StmtId, StmtKind, walk};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

/// A constant loop shorter than this shares out badly, so an inner loop is threaded if there is one.
const MIN_THREAD_TRIPS: u64 = 8;

/// Threads share a lane loop in pieces of no fewer iterations.
const MIN_SHARED_LANES: u64 = 16;

/// Less work than this is never shared, so the loops inside it need no functions of their own.
const MIN_SHARED_WORK: f32 = 8192.0;

/// What a size is taken to be if it is not known to be 1.
const LARGE_SIZE: i64 = 256;

/// The most loops of a perfect nest that are split among threads together.
pub const MAX_SPLIT_LEVELS: usize = 3;

/// Which loops of a nest get the threads.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Threads {
    /// The outermost that can use them.
    Outer,
    /// The loops inside those that [yield](super::Plan::yielding), for a launch at which these have too few iterations.
    Inner,
    /// The inner loops, if each loop that yields has one iteration when these registers are 1. Otherwise the outer ones.
    InnerIfSingle(Vec<Reg>),
}

/// How a threaded loop is shared out.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Threading {
    /// The loops perfectly nested in it, outermost first, whose iterations may be shared out too.
    pub inner: Vec<(StmtId, Trips)>,
    /// The work of one iteration.
    pub work: Work,
}

impl Planner<'_> {
    /// Gives whether the loops that can yield their threads have done so.
    pub(super) fn place_threads(&mut self, threads: &Threads) -> bool {
        self.choose_threads(&self.cx.code.body, false);
        let is_inner = !self.yielding.is_empty()
            && match threads {
                Threads::InnerIfSingle(single) => self.have_one_iteration(single),
                _ => *threads == Threads::Inner,
            };
        if is_inner {
            let yielding = std::mem::take(&mut self.yielding);
            self.loops.values_mut().for_each(|plan| plan.threading = None);
            self.choose_threads(&self.cx.code.body, true);
            self.yielding = yielding;
        }
        is_inner
    }

    /// Whether the loops that can yield have, when the registers in `single` are 1 and all others are large.
    fn have_one_iteration(&self, single: &[Reg]) -> bool {
        let mut wanted = Vec::new();
        self.yielding.iter().for_each(|(trips, _)| trips.collect_atoms(&mut wanted));
        let tape = Tape::new(&self.cx.symbols().atoms, wanted);
        let mut values = vec![0; tape.values()];
        tape.run(|reg| if single.contains(&reg) { 1 } else { LARGE_SIZE }, &mut values);
        self.yielding.iter().all(|(trips, _)| trips.evaluate(&values) == Some(1))
    }

    pub(super) fn whole_work(&self, repeats: &[Repeat]) -> Work {
        let mut work = Work::default();
        self.add_work(&self.cx.code.body, 1.0, None, &mut work);
        for repeat in repeats {
            self.add_work(&self.cx.code.body[repeat.of..=repeat.of], 1.0, None, &mut work);
        }
        work
    }

    /// Helpers cannot copy a strided buffer, since the memory between its elements is not the launch's.
    fn can_thread(&self, id: StmtId) -> bool {
        let can_copy = |plan: &LoopPlan| plan.shared.iter().all(|shared| self.cx.code[shared.0].strides.is_none());
        self.loops.get(&id).is_some_and(|plan| plan.is_independent() && can_copy(plan))
    }

    /// With `may_yield`, the outermost loops that can yield their threads to loops inside them do.
    fn choose_threads(&mut self, block: &[Stmt], may_yield: bool) {
        for stmt in block {
            if self.is_optional_task(stmt) {
                continue;
            }
            let has_lanes = self.loops.get(&stmt.id).is_some_and(|plan| plan.lanes.is_some());
            let mut yields_inside = may_yield;
            if let Some(looped) = stmt.as_loop().filter(|_| self.can_thread(stmt.id)) {
                let entry = Entry::new(self.cx.code, stmt);
                let inner = self.split_levels(stmt.id, looped, &entry);
                let work = self.work(stmt.id, looped, 1.0, Some(&entry));
                let is_light = work.fixed().is_some_and(|work| work < MIN_SHARED_WORK);
                let has_rival = self.has_long_loop(looped) && !has_lanes && inner.is_empty() && !is_light;
                let yields = Some(self.trips(stmt.id, looped, None)).filter(|trips| has_rival && trips.span.is_some());
                match (has_rival && self.is_short(stmt.id) && !self.is_task(looped), may_yield && yields.is_some()) {
                    (true, _) => {}
                    (false, true) => yields_inside = false,
                    (false, false) => {
                        self.yielding.extend(yields.map(|trips| (trips, work.clone())));
                        let threading = Threading { inner, work };
                        self.loops.entry(stmt.id).and_modify(|plan| plan.threading = Some(threading));
                        continue;
                    }
                }
            }
            if !has_lanes {
                stmt.blocks().for_each(|inner| self.choose_threads(inner, yields_inside));
            }
        }
    }

    /// Whether `stmt` is a task that runs once or not at all. Its author means it for one thread.
    fn is_optional_task(&self, stmt: &Stmt) -> bool {
        let is_optional = |plan: &LoopPlan| plan.trips.is_none() && plan.most_trips <= 1;
        stmt.as_loop().is_some_and(|own| own.parallel && is_optional(&self.loops[&stmt.id]) && self.is_task(own))
    }

    fn is_short(&self, id: StmtId) -> bool {
        self.loops[&id].trips.is_some_and(|trips| trips < MIN_THREAD_TRIPS)
    }

    /// Whether a loop inside this one could be shared out well.
    fn has_long_loop(&self, looped: &Loop) -> bool {
        let mut found = false;
        walk(&looped.body, &mut |stmt| {
            let is_one_vector = |plan: &LoopPlan| plan.lanes.is_some() && plan.most_trips <= MIN_SHARED_LANES;
            found |= self.can_thread(stmt.id) && !self.is_short(stmt.id) && !is_one_vector(&self.loops[&stmt.id]);
        });
        found
    }

    /// Whether each iteration works in locals of its own. However few they are, that is how the work was meant to be cut.
    fn is_task(&self, looped: &Loop) -> bool {
        let is_local = |stmt: &Stmt| matches!(stmt.kind, StmtKind::Declare(buf) if self.cx.code.root(buf) == buf);
        match looped.body.last().and_then(Stmt::as_loop) {
            _ if looped.body.iter().any(is_local) => true,
            inner => inner.is_some_and(|inner| inner.parallel && self.is_task(inner)),
        }
    }

    /// The loops perfectly nested in this one, such that any box of iterations can run alone.
    fn split_levels(&self, mut id: StmtId, mut looped: &Loop, entry: &Entry) -> Vec<(StmtId, Trips)> {
        let mut written = FxHashSet::default();
        walk(&looped.body, &mut |stmt| match (&stmt.kind, stmt.access()) {
            (StmtKind::Load { .. }, _) | (_, None) => {}
            (_, Some(access)) => drop(written.insert(self.cx.code.root(access.buf))),
        });
        let repeatable = |stmt: &Stmt| match &stmt.kind {
            StmtKind::Load { from, .. } => !written.contains(&self.cx.code.root(from.buf)),
            kind => matches!(kind, StmtKind::Compute { .. }),
        };
        // Workers have copies of only those buffers that the outermost loop shares.
        let copied = &self.loops[&id].shared;
        let mut levels = Vec::new();
        while let Some((last, before)) = looped.body.split_last()
            && let Some(inner) = last.as_loop()
            && levels.len() + 1 < MAX_SPLIT_LEVELS
            && self.loops[&id].lanes.is_none()
            && [id, last.id].iter().all(|id| self.loops[id].reductions.is_empty())
            && self.can_thread(last.id)
            && self.loops[&last.id].shared.iter().all(|buffer| copied.contains(buffer))
            && (!self.is_short(last.id) || self.is_task(inner))
            && before.iter().all(repeatable)
            && let trips = self.trips(last.id, inner, Some(entry))
            && (trips.span.is_some() || trips.bounds.is_some())
        {
            levels.push((last.id, trips));
            (id, looped) = (last.id, inner);
        }
        levels
    }

    fn trips(&self, id: StmtId, looped: &Loop, entry: Option<&Entry>) -> Trips {
        let span = Some(&self.cx.symbols().loops[&id].span).filter(|span| self.cx.symbols().atoms.at_launch(span));
        let bounds = entry.filter(|_| span.is_none()).and_then(|entry| entry.bounds(looped, true));
        Trips { span: span.cloned(), step: looped.step as u64, bounds }
    }

    fn work(&self, id: StmtId, looped: &Loop, share: f32, entry: Option<&Entry>) -> Work {
        let share = if self.loops[&id].lanes.is_some() { self.cx.target.lane_share } else { share };
        let mut work = Work { own: share, loops: Vec::new() };
        self.add_work(&looped.body, share, entry, &mut work);
        work
    }

    fn add_work(&self, block: &[Stmt], share: f32, entry: Option<&Entry>, work: &mut Work) {
        for stmt in block {
            let pattern = self.accesses.get(&stmt.id).map(|plan| plan.pattern);
            let scattered = matches!(pattern, Some(Pattern::Strided | Pattern::Gathered));
            work.own +=
                statement_cost(self.cx.code, stmt) * share * if scattered { self.cx.target.scatter_cost } else { 1.0 };
            match stmt.as_loop() {
                Some(looped) => {
                    let span = self.cx.symbols().atoms.launch_limit(&self.cx.symbols().loops[&stmt.id].span);
                    let bounds = entry.filter(|_| span.is_none()).and_then(|entry| entry.bounds(looped, false));
                    let trips = Trips { span, step: looped.step as u64, bounds };
                    work.loops.push((trips, self.work(stmt.id, looped, share, entry)));
                }
                None => stmt.blocks().for_each(|inner| self.add_work(inner, share, entry, work)),
            }
        }
    }
}
