//! Decides which loops get the vector lanes, and which are spread over threads.

use super::cost::{UNKNOWN_TRIPS, statement_cost};
use super::symbolic::Symbols;
use super::{AccessPlan, Lanes, LoopPlan, Machine, Pattern, Threading, Trips, Work};
use crate::{Buf, Draft, Loop, Stmt, StmtId, StmtKind, walk};
use rustc_hash::{FxHashMap, FxHashSet};

/// A block that runs under a mask forms the mask, tests it, and blends what it has changed.
const MASKING_COST: f64 = 4.0;

/// What a loop is taken to run for when its bounds are fixed at launch.
const LAUNCH_TRIPS: f32 = 256.0;

/// A constant loop shorter than this fills no vector.
const MIN_LANE_TRIPS: u64 = 4;

/// A constant loop shorter than this shares out badly, so an inner loop is threaded if there is one.
const MIN_THREAD_TRIPS: u64 = 8;

/// Threads share a lane loop in pieces of no fewer iterations.
const MIN_SHARED_LANES: u64 = 16;

/// Less work than this is never shared, so the loops inside it need no functions of their own.
const MIN_SHARED_WORK: f32 = 8192.0;

/// The cost of starting and finishing one run of a lane loop, in instructions.
const LANE_SETUP: f32 = 4.0;

/// Where each lane reads along a row of its own, a load costs this share of a scattered one: rows come as whole tiles.
const TILED_SHARE: f32 = 0.5;

/// A loop whose bounds differ between lanes runs for its longest lane, which is taken to be this many times the mean.
const RAGGED_STRETCH: f32 = 2.0;

/// Each lane has its own locals. Beyond this size they would leave the cache that they were sized for.
const LANE_LOCAL_ELEMENTS: i128 = 512;

/// The most loops of a perfect nest that are split among threads together.
pub const MAX_SPLIT_LEVELS: usize = 3;

pub(super) struct Scheduler<'a> {
    pub code: &'a Draft,
    pub symbols: &'a Symbols,
    pub machine: &'a Machine,
    pub loops: &'a mut FxHashMap<StmtId, LoopPlan>,
    pub accesses: &'a mut FxHashMap<StmtId, AccessPlan>,
}

impl Scheduler<'_> {
    /// Gives the work of the whole program.
    pub fn run(&mut self, inward: bool) -> Work {
        self.choose_lanes(&self.code.body);
        self.keep_outermost_lanes(&self.code.body);
        self.choose_threads(&self.code.body, inward);
        let mut work = Work::default();
        self.add_work(&self.code.body, 1.0, &mut work);
        work
    }

    fn typical_trips(&self, id: StmtId) -> f32 {
        let at_launch = self.symbols.atoms.at_launch(&self.symbols.loops[&id].span);
        let unknown = if at_launch { LAUNCH_TRIPS } else { UNKNOWN_TRIPS };
        let plan = &self.loops[&id];
        (plan.most_trips as f32).min(if plan.trips.is_some() { f32::MAX } else { unknown })
    }

    /// Whether `block` declares a local of more than [`LANE_LOCAL_ELEMENTS`], or of a size that only a launch knows, and
    /// works on it in lanes of its own.
    fn is_blocked(&self, block: &[Stmt]) -> bool {
        let elements = |buf: Buf| self.symbols.len(buf).as_constant().unwrap_or(i128::MAX);
        let (mut has_large_local, mut has_lanes) = (false, false);
        walk(block, &mut |stmt| {
            has_large_local |= matches!(stmt.kind, StmtKind::Declare(buf) if elements(buf) > LANE_LOCAL_ELEMENTS);
            has_lanes |= self.loops.get(&stmt.id).is_some_and(|plan| plan.lanes.is_some());
        });
        has_large_local && has_lanes
    }

    /// Gives the lanes to each loop that is cheaper with them than with the best choice inside it, and returns the
    /// cost of the block. Costs are `f64` because the product of 64 nested loops overflows `f32`.
    fn choose_lanes(&mut self, block: &[Stmt]) -> f64 {
        let mut total = 0.0;
        for stmt in block {
            let mut inside: f64 = stmt.blocks().map(|inner| self.choose_lanes(inner)).sum();
            if let Some(looped) = stmt.as_loop() {
                let (trips, plan) = (self.typical_trips(stmt.id), &self.loops[&stmt.id]);
                inside = f64::from(trips) * (inside + 1.0);
                if plan.is_independent()
                    && self.machine.lanes > 1
                    && plan.most_trips >= MIN_LANE_TRIPS
                    && !self.is_blocked(&looped.body)
                {
                    let lanes = Lanes::analyse(self.code, self.symbols, stmt.id, looped);
                    let rounds = (trips / self.machine.lanes as f32).ceil();
                    let cost = f64::from(rounds) * (self.lane_cost(&looped.body, &lanes) + 1.0) + f64::from(LANE_SETUP);
                    if cost < inside {
                        inside = cost;
                        self.loops.entry(stmt.id).and_modify(|plan| plan.lanes = Some(lanes));
                    }
                }
            }
            total += inside + f64::from(statement_cost(self.code, stmt));
        }
        total
    }

    /// The cost of one round of lanes through `block`.
    fn lane_cost(&self, block: &[Stmt], lanes: &Lanes) -> f64 {
        let costs = block.iter().map(|stmt| {
            let own = statement_cost(self.code, stmt);
            let scattered = stmt.access().is_some_and(|access| {
                let pattern = lanes.pattern(self.code, self.symbols, stmt.id, access);
                matches!(pattern, Pattern::Strided | Pattern::Gathered)
            });
            let tiled = matches!(stmt.kind, StmtKind::Load { .. }) && self.accesses[&stmt.id].sequential;
            let own = if scattered && tiled { own * TILED_SHARE } else { own };
            let repeats = if stmt.as_loop().is_some() { self.typical_trips(stmt.id) } else { 1.0 };
            let repeats = if lanes.is_ragged(stmt.id) { repeats * RAGGED_STRETCH } else { repeats };
            let control = if lanes.is_divergent(stmt.id) { MASKING_COST } else { 1.0 };
            let inside: f64 = stmt.blocks().map(|inner| self.lane_cost(inner, lanes) + control).sum();
            f64::from(if scattered { own * self.machine.scatter_cost } else { own }) + f64::from(repeats) * inside
        });
        costs.sum()
    }

    fn keep_outermost_lanes(&mut self, block: &[Stmt]) {
        for stmt in block {
            let Some(LoopPlan { lanes: Some(lanes), shared, .. }) = self.loops.get(&stmt.id).cloned() else {
                stmt.blocks().for_each(|inner| self.keep_outermost_lanes(inner));
                continue;
            };
            stmt.walk(&mut |inner| {
                if let (Some(access), Some(plan)) = (inner.access(), self.accesses.get_mut(&inner.id)) {
                    plan.pattern = lanes.pattern(self.code, self.symbols, inner.id, access);
                    plan.shared = shared.iter().any(|&(root, _)| root == self.code.root(access.buf));
                } else if inner.id != stmt.id {
                    self.loops.entry(inner.id).and_modify(|plan| plan.lanes = None);
                }
            });
        }
    }

    fn can_thread(&self, id: StmtId) -> bool {
        self.loops.get(&id).is_some_and(LoopPlan::is_independent)
    }

    /// With `inward`, the outermost loops that can yield their threads to loops inside them do.
    fn choose_threads(&mut self, block: &[Stmt], inward: bool) {
        for stmt in block {
            let has_lanes = self.loops.get(&stmt.id).is_some_and(|plan| plan.lanes.is_some());
            let mut inward_inside = inward;
            if let Some(looped) = stmt.as_loop().filter(|_| self.can_thread(stmt.id)) {
                let inner = self.split_levels(stmt.id, looped);
                let work = self.work(stmt.id, looped, 1.0);
                let is_light = work.fixed().is_some_and(|work| work < MIN_SHARED_WORK);
                let has_rival = self.has_long_loop(looped) && !has_lanes && inner.is_empty() && !is_light;
                let yields = Some(self.trips(stmt.id, looped)).filter(|trips| has_rival && trips.span.is_some());
                match (has_rival && self.is_short(stmt.id) && !self.is_task(looped), inward && yields.is_some()) {
                    (true, _) => {}
                    (false, true) => inward_inside = false,
                    (false, false) => {
                        let threading = Threading { inner, work, yields };
                        self.loops.entry(stmt.id).and_modify(|plan| plan.threading = Some(threading));
                        continue;
                    }
                }
            }
            if !has_lanes {
                stmt.blocks().for_each(|inner| self.choose_threads(inner, inward_inside));
            }
        }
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
        match looped.body.last().and_then(Stmt::as_loop) {
            _ if looped.body.iter().any(|stmt| matches!(stmt.kind, StmtKind::Declare(_))) => true,
            inner => inner.is_some_and(|inner| inner.parallel && self.is_task(inner)),
        }
    }

    /// The loops perfectly nested in this one, such that any box of iterations can run alone.
    fn split_levels(&self, mut id: StmtId, mut looped: &Loop) -> Vec<(StmtId, Trips)> {
        let mut written = FxHashSet::default();
        walk(&looped.body, &mut |stmt| match (&stmt.kind, stmt.access()) {
            (StmtKind::Load { .. }, _) | (_, None) => {}
            (_, Some(access)) => drop(written.insert(self.code.root(access.buf))),
        });
        let repeatable = |stmt: &Stmt| match &stmt.kind {
            StmtKind::Load { from, .. } => !written.contains(&self.code.root(from.buf)),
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
            && let trips @ Trips { span: Some(_), .. } = self.trips(last.id, inner)
        {
            levels.push((last.id, trips));
            (id, looped) = (last.id, inner);
        }
        levels
    }

    fn trips(&self, id: StmtId, looped: &Loop) -> Trips {
        let span = Some(&self.symbols.loops[&id].span).filter(|span| self.symbols.atoms.at_launch(span));
        Trips { span: span.cloned(), step: looped.step as u64 }
    }

    fn work(&self, id: StmtId, looped: &Loop, share: f32) -> Work {
        let share = if self.loops[&id].lanes.is_some() { self.machine.lane_share } else { share };
        let mut work = Work { own: share, loops: Vec::new() };
        self.add_work(&looped.body, share, &mut work);
        work
    }

    fn add_work(&self, block: &[Stmt], share: f32, work: &mut Work) {
        for stmt in block {
            let pattern = self.accesses.get(&stmt.id).map(|plan| plan.pattern);
            let scattered = matches!(pattern, Some(Pattern::Strided | Pattern::Gathered));
            work.own +=
                statement_cost(self.code, stmt) * share * if scattered { self.machine.scatter_cost } else { 1.0 };
            match stmt.as_loop() {
                Some(looped) => {
                    let span = self.symbols.atoms.launch_limit(&self.symbols.loops[&stmt.id].span);
                    work.loops.push((Trips { span, step: looped.step as u64 }, self.work(stmt.id, looped, share)));
                }
                None => stmt.blocks().for_each(|inner| self.add_work(inner, share, work)),
            }
        }
    }
}
