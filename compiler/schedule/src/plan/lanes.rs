//! Decides which loop of a nest gets the vector lanes, by estimated cost.

use super::Planner;
use crate::context::Context;
use crate::cost::{code_cost, statement_cost};
use crate::policy::MAX_CHANNELS;
use crate::registers::any;
use lanevm_isa::analysis::{Lanes, Pattern, Touch};
use lanevm_isa::{Buf, Stmt, StmtId, StmtKind, walk};

/// A block that runs under a mask forms the mask, tests it, and blends what it has changed.
const MASKING_COST: f64 = 4.0;

/// A constant loop shorter than this fills no vector.
const MIN_LANE_TRIPS: u64 = 4;

/// The cost of starting and finishing one run of a lane loop, in instructions.
const LANE_SETUP: f32 = 4.0;

/// A sum of narrow data costs this share of the instructions, and this much to add its lanes up at the end.
const NARROW_SUM: (f32, f32) = (0.3, 10.0);

/// Where each lane reads along a row of its own, a load costs this share of a scattered one: rows come as whole tiles.
/// So does an access to the channels of neighbouring pixels, which are shuffled.
const TILED_SHARE: f32 = 0.5;

/// The cost of an access whose subscripts leave their vector one by one, over that of another scattered one.
const EXTRACTED_SHARE: f32 = 2.0;

/// A short loop that costs more than this has arithmetic enough to repay a gather.
const MAX_SHORT_GATHER_COST: f32 = 8.0;

/// A loop whose bounds differ between lanes runs for its longest lane, which is taken to be this many times the mean.
const RAGGED_STRETCH: f32 = 2.0;

/// Each lane has its own locals. From this size they would leave the cache that they were sized for.
const LANE_LOCAL_ELEMENTS: i128 = 512;

impl Context<'_> {
    /// Settles [the lanes](crate::context::Facts::lanes) within the top-level statement `top`.
    pub fn choose_lanes(&mut self, top: &Stmt) {
        if self.target.lanes > 1 && self.facts.chosen.insert(top.id) {
            self.cheapest(std::slice::from_ref(top));
        }
    }

    /// Whether `block` declares a local that is large, or of a size that only a launch knows, and works on it in lanes of
    /// its own.
    fn is_blocked(&self, block: &[Stmt]) -> bool {
        let elements = |buf: Buf| self.symbols().len(buf).as_constant().unwrap_or(i128::MAX);
        let (mut has_large_local, mut has_lanes) = (false, false);
        walk(block, &mut |stmt| {
            has_large_local |= matches!(stmt.kind, StmtKind::Declare(buf) if elements(buf) > LANE_LOCAL_ELEMENTS);
            has_lanes |= self.facts.lanes.contains_key(&stmt.id);
        });
        has_large_local && has_lanes
    }

    /// Gives the lanes to each loop that is cheaper with them than with the best choice inside it, and returns the
    /// cost of the block. Costs are `f64` because the product of 64 nested loops overflows `f32`.
    fn cheapest(&mut self, block: &[Stmt]) -> f64 {
        let mut total = 0.0;
        for stmt in block {
            let mut inside: f64 = stmt.blocks().map(|inner| self.cheapest(inner)).sum();
            if let Some(looped) = stmt.as_loop() {
                let trips = self.typical_trips(stmt.id, looped);
                inside = f64::from(trips) * (inside + 1.0);
                if self.trips(stmt.id, looped).1 >= MIN_LANE_TRIPS
                    && self.is_parallel(stmt)
                    && !self.is_blocked(&looped.body)
                    // Each lane would need a buffer of another size.
                    && !any(&looped.body, |inner| self.code.declares_dynamic(inner))
                {
                    let lanes = Lanes::analyse(self.code, self.symbols(), stmt.id, looped);
                    let rounds = (trips / self.target.lanes as f32).ceil();
                    let (share, setup) = if self.sums_narrow_data(stmt) { NARROW_SUM } else { (1.0, LANE_SETUP) };
                    let cost = f64::from(rounds * share) * (self.lane_cost(&looped.body, stmt.id, &lanes) + 1.0)
                        + f64::from(setup);
                    if cost < inside && !self.is_short_gather(stmt, &lanes) {
                        inside = cost;
                        walk(&looped.body, &mut |inner| drop(self.facts.lanes.remove(&inner.id)));
                        self.facts.lanes.insert(stmt.id, lanes);
                    }
                }
            }
            total += inside + f64::from(statement_cost(self.code, stmt));
        }
        total
    }

    /// Whether the loop `stmt` moves fewer than two vectors of gathered elements, which unrolled scalar code does sooner.
    fn is_short_gather(&self, stmt: &Stmt, lanes: &Lanes) -> bool {
        let Some(looped) = stmt.as_loop().filter(|_| self.target.native) else { return false };
        let is_gathered =
            |own: Touch| lanes.pattern(self.code, self.symbols(), own.id, own.access) == Pattern::Gathered;
        self.trips(stmt.id, looped).0.is_some_and(|trips| trips < 2 * u64::from(self.target.lanes))
            && code_cost(self.code, &looped.body) <= MAX_SHORT_GATHER_COST
            && looped.body.iter().filter_map(Touch::of).any(is_gathered)
    }

    /// Whether each lane's subscript has to be taken out of a vector: no CPU here scatters, or gathers narrow elements.
    fn goes_by_single_lanes(&self, touch: Touch, lanes: &Lanes) -> bool {
        self.target.native
            && (touch.writes || self.code[touch.access.buf].ty.bytes() < 4)
            && lanes.pattern(self.code, self.symbols(), touch.id, touch.access) == Pattern::Gathered
    }

    /// The cost of one round of the lanes of the loop `id` through `block`.
    fn lane_cost(&self, block: &[Stmt], id: StmtId, lanes: &Lanes) -> f64 {
        let costs = block.iter().map(|stmt| {
            let scattered = Touch::of(stmt).filter(|touch| {
                matches!(
                    lanes.pattern(self.code, self.symbols(), stmt.id, touch.access),
                    Pattern::Strided | Pattern::Gathered
                )
            });
            let is_near = |touch| self.stride(touch, id).is_some_and(|stride| stride.abs() <= MAX_CHANNELS.into());
            let share = match scattered {
                Some(touch) if self.target.native && is_near(touch) => TILED_SHARE * self.target.scatter_cost,
                Some(touch) if !touch.writes && self.is_sequential(touch) => TILED_SHARE * self.target.scatter_cost,
                Some(touch) if self.goes_by_single_lanes(touch, lanes) => EXTRACTED_SHARE * self.target.scatter_cost,
                Some(_) => self.target.scatter_cost,
                None => 1.0,
            };
            let repeats = stmt.as_loop().map_or(1.0, |looped| self.typical_trips(stmt.id, looped));
            let repeats = if lanes.is_ragged(stmt.id) { repeats * RAGGED_STRETCH } else { repeats };
            let control = if lanes.is_divergent(stmt.id) { MASKING_COST } else { 1.0 };
            let inside: f64 = stmt.blocks().map(|inner| self.lane_cost(inner, id, lanes) + control).sum();
            f64::from(statement_cost(self.code, stmt) * share) + f64::from(repeats) * inside
        });
        costs.sum()
    }
}

impl Planner<'_> {
    pub(super) fn place_lanes(&mut self) {
        let code = self.cx.code;
        code.body.iter().for_each(|top| self.cx.choose_lanes(top));
        walk(&code.body, &mut |stmt| {
            let Some(lanes) = self.cx.facts.lanes.remove(&stmt.id) else { return };
            stmt.walk(&mut |inner| {
                let (Some(touch), Some(plan)) = (Touch::of(inner), self.accesses.get_mut(&inner.id)) else { return };
                let root = code.root(touch.access.buf);
                plan.pattern = lanes.pattern(code, self.cx.symbols(), inner.id, touch.access);
                plan.shared = self.loops[&stmt.id].shared.iter().any(|shared| shared.0 == root);
                plan.transposed = self.cx.target.transposed_loads
                    && plan.pattern == Pattern::Strided
                    && code[root].ty.bytes() >= 4
                    && self.cx.is_sequential(touch)
                    && !self.cx.is_written(touch.access, std::slice::from_ref(stmt));
            });
            self.loops.entry(stmt.id).and_modify(|plan| plan.lanes = Some(lanes));
        });
    }
}
