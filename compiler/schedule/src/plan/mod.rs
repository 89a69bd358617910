//! The [`Plan`]: how each loop and access of the scheduled program runs. Engines read these decisions, and make none.

mod bounds;
mod checks;
mod compaction;
mod lanes;
mod launch;
mod shape;
mod slots;
mod storage;
mod threads;
mod unroll;
mod work;

pub use bounds::Formula;
pub use checks::EntryTest;
pub use compaction::{Compaction, Cursor};
pub(crate) use launch::LaunchTest;
pub use shape::{PRIVATE_LANES, Shape};
pub(crate) use storage::covered;
pub use storage::{Extent, Home, Layout, Slots};
pub use threads::{MAX_SPLIT_LEVELS, Threading, Threads};
pub use unroll::Unroll;
pub use work::{Trips, Work};

use crate::context::{Context, Facts, Site};
use crate::numbering::with_views_declared;
use crate::registers::has_loops;
use crate::repeats::{self, Repeat};
use crate::scheduler::Scheduler;
use crate::step::Decision;
use crate::steps;
use lanevm_isa::analysis::{Conflict, Lanes, Launch, Pattern};
use lanevm_isa::{Buf, Draft, Op, Program, RedOp, Reg, Stmt, StmtId, StmtKind, VerifyError, walk};
use lanevm_target::Target;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

/// How a load, a store or a `RED` into a buffer runs.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct AccessPlan {
    /// Bit `n` is set if subscript `n` must be checked where it is used.
    ///
    /// Any other subscript is in range whenever the enclosing loops' indices are within their bounds, whatever the data
    /// and whatever `IF` or `BREAK` would have skipped the access.
    pub checked: u8,
    /// Whether some subscript is covered by a test at launch.
    pub assumed: bool,
    /// How its lanes lie. This is an estimate: it steers choices, and no engine's result may depend on it.
    pub pattern: Pattern,
    /// Whether it is a load in which each lane reads along a row of its own, so that a few iterations read a tile.
    /// The lane loop does not write that buffer.
    pub transposed: bool,
    /// Whether this is an integer `RED` in which several lanes may hit one element.
    pub shared: bool,
}

/// How a loop runs.
#[derive(Clone, Serialize, Deserialize)]
pub struct LoopPlan {
    /// Whether it is a `LOOP.PAR`.
    pub parallel: bool,
    /// The number of iterations, if that is constant.
    pub trips: Option<u64>,
    /// A number that it never exceeds.
    pub most_trips: u64,
    /// Whether its length depends on data, or varies wildly. Native code then has a quick way through a few iterations.
    pub is_irregular: bool,
    /// For a `LOOP.PAR`, the registers from outside that it reduces into.
    pub reductions: Vec<(Reg, RedOp)>,
    /// Why a `LOOP.PAR` runs in order, if it must.
    pub conflict: Option<Conflict>,
    /// Whether the absence of a conflict rests on a test at launch.
    pub assumed: bool,
    /// The root buffers that iterations share through integer `RED`s alone, each with its operator. If the loop is
    /// threaded, each worker but the first needs a copy of them.
    pub shared: Vec<(Buf, RedOp)>,
    /// Set if this loop gets the vector lanes. No loop inside it does.
    pub lanes: Option<Lanes>,
    /// How those lanes fill the registers, in native code.
    pub shape: Option<Shape>,
    /// Set if this loop runs in order, but native code appends its values a vector at a time.
    pub compaction: Option<Compaction>,
    /// Set if this loop is spread over threads. It is not inside a lane loop or another threaded loop.
    pub threading: Option<Threading>,
    /// How native code repeats its body.
    pub unroll: Unroll,
    /// The checks that native code can replace by one test before the loop.
    pub entry_test: Option<EntryTest>,
}

impl LoopPlan {
    /// Whether iterations may run in any order.
    pub fn is_independent(&self) -> bool {
        self.parallel && self.conflict.is_none()
    }
}

/// A program made ready for an engine.
#[derive(Serialize, Deserialize)]
pub struct Plan {
    /// The scheduled program. Its buffers and launch-time registers keep the source's numbers, and new ones follow them.
    /// `Declare` stands for each [dynamic](Layout::dynamic) buffer, and for any other `.local` just before its first use.
    pub code: Draft,
    /// The loops of that which run again, in order. Only a plan for native code has any.
    pub repeats: Vec<Repeat>,
    /// By buffer.
    pub layouts: Vec<Layout>,
    /// The memory that locals share.
    pub slots: Slots,
    /// The steps that the cost model asked for, in order.
    pub decisions: Vec<Decision>,
    /// Each pair of the source's loops that have become one, as `(kept, merged)`, innermost pairs first.
    pub collapsed: Vec<(StmtId, StmtId)>,
    /// The work of the whole program.
    pub work: Work,
    /// The loops that can yield their threads to loops inside them: the iterations of each, and the work of one.
    pub yielding: Vec<(Trips, Work)>,
    /// Whether there are such loops, and they have yielded.
    pub has_inner_threads: bool,
    origins: Vec<StmtId>,
    loops: FxHashMap<StmtId, LoopPlan>,
    accesses: FxHashMap<StmtId, AccessPlan>,
    /// The `IF`s that scalar code runs without a branch.
    predicated: FxHashSet<StmtId>,
    /// See [`clamps`](Self::clamps).
    clamping: FxHashSet<StmtId>,
    /// See [`has_short_axis`](Self::has_short_axis).
    short_axes: FxHashSet<StmtId>,
    /// The last computes the values for [`Work`] and [`Trips`].
    tests: Vec<LaunchTest>,
    /// The sizes for whose small values another plan would be better.
    sensitive: Vec<Reg>,
}

impl Plan {
    /// The plan that the cost model chooses for such launches. Unless it is for any launch, it may rest on
    /// [tests](Self::holds).
    pub fn new(program: &Program, target: &Target, launch: Launch, threads: Threads) -> Plan {
        if cfg!(feature = "restructure")
            && target.native
            && let Some(mut scheduler) = Scheduler::without_repeats(program, target, &launch)
        {
            scheduler.optimise();
            if let Some(repeats) = scheduler.repeats() {
                return scheduler.finish_with(repeats, threads);
            }
        }
        let mut scheduler = Scheduler::new(program, target, launch);
        scheduler.optimise();
        scheduler.finish(threads)
    }

    /// The plan for a typical launch.
    pub fn general(program: &Program, target: &Target) -> Plan {
        Plan::new(program, target, Launch::Typical, Threads::Outer)
    }

    /// The plan that is right for every launch. It keeps the source's order and its need for memory, and checks what it cannot prove.
    pub fn checked(program: &Program, target: &Target) -> Plan {
        Plan::new(program, target, Launch::Any, Threads::Outer)
    }

    /// The scheduled program. It gives the source's results at a launch for which the plan [holds](Self::holds).
    ///
    /// # Errors
    /// If it nests too deep, since steps add loops.
    pub fn program(&self) -> Result<Program, VerifyError> {
        Program::new(with_views_declared(repeats::written_out(&self.code, &self.repeats)))
    }

    /// The statement of the source that a statement of [`code`](Self::code), or of a repeat, comes from.
    pub fn origin(&self, id: StmtId) -> StmtId {
        let (id, distance) = repeats::resolve(&self.repeats, id);
        StmtId(self.origins.get(id.0 as usize).unwrap_or(&id).0 + distance)
    }

    /// The plan of the loop `id`, if that is a loop of [`code`](Self::code).
    pub fn find_loop(&self, id: StmtId) -> Option<&LoopPlan> {
        self.loops.get(&id)
    }

    /// The statement of [`code`](Self::code) that `id` stands for: itself, unless it is a statement of a repeat.
    pub fn repeated(&self, id: StmtId) -> StmtId {
        repeats::resolve(&self.repeats, id).0
    }

    /// The plan of a loop of [`code`](Self::code).
    pub fn of_loop(&self, id: StmtId) -> &LoopPlan {
        &self.loops[&id]
    }

    /// The plan of a statement that has an [access](Stmt::access).
    pub fn of_access(&self, id: StmtId) -> AccessPlan {
        self.accesses[&id]
    }

    /// Whether scalar code runs both sides of this `IF`, and selects their results.
    pub fn is_predicated(&self, id: StmtId) -> bool {
        self.predicated.contains(&id)
    }

    /// Whether native code must give 0 to the lanes that fail this `INDEX`, since later accesses rest on its range.
    pub fn clamps(&self, id: StmtId) -> bool {
        self.clamping.contains(&id)
    }

    /// Whether the size in this `INDEX` fits an `i32`, so that an index of 32 bits need not be widened.
    pub fn has_short_axis(&self, id: StmtId) -> bool {
        self.short_axes.contains(&id)
    }

    /// The layout of a buffer.
    pub fn layout(&self, buf: Buf) -> &Layout {
        &self.layouts[buf.0 as usize]
    }
}

/// A plan in the making.
struct Planner<'a> {
    cx: Context<'a>,
    loops: FxHashMap<StmtId, LoopPlan>,
    accesses: FxHashMap<StmtId, AccessPlan>,
    yielding: Vec<(Trips, Work)>,
}

impl Scheduler {
    /// The plan of the program as it stands.
    pub fn finish(self, threads: Threads) -> Plan {
        self.finish_with(Vec::new(), threads)
    }

    fn finish_with(self, mut repeats: Vec<Repeat>, threads: Threads) -> Plan {
        let Scheduler {
            mut code,
            target,
            launch,
            facts,
            mut origins,
            set_aside,
            source_buffers,
            covered,
            mut tests,
            decisions,
            collapsed,
            ..
        } = self;
        let mut facts = facts.unwrap_or_else(|| Facts::new(&code, &launch));
        let cx = Context { code: &code, target: &target, launch: &launch, facts: &mut facts, conditions: Vec::new() };
        let mut planner =
            Planner { cx, loops: FxHashMap::default(), accesses: FxHashMap::default(), yielding: Vec::new() };
        planner.check_ranges();
        walk(&code.body, &mut |stmt| planner.plan_loop(stmt));
        planner.place_lanes();
        let (has_inner_threads, work) = (planner.place_threads(&threads), planner.whole_work(&repeats));
        let sensitive = if repeats.is_empty() { planner.sensitive_sizes() } else { Vec::new() };
        let (mut clamping, mut short_axes) = Default::default();
        if target.native {
            clamping = planner.check_unwrapped_lanes();
            short_axes = planner.assume_short_axes();
            planner.test_at_entries();
            planner.place_compactions(&code.body);
        }
        let Planner { loops, accesses, yielding, .. } = planner;

        let written =
            storage::Written { covered: covered.unwrap_or_default(), first_added: Buf(source_buffers as u32) };
        let (layouts, slots) =
            set_aside.with_outlines((&mut code, &mut origins), (&mut facts.symbols, &mut repeats), |code, symbols| {
                storage::plan(code, symbols, &loops, &written)
            });
        let mut wanted = Vec::new();
        for threading in loops.values().filter_map(|plan| plan.threading.as_ref()) {
            threading.work.collect_atoms(&mut wanted);
        }
        for (trips, work) in &yielding {
            trips.collect_atoms(&mut wanted);
            work.collect_atoms(&mut wanted);
        }
        work.collect_atoms(&mut wanted);
        tests.push(LaunchTest::new(&mut facts.symbols, wanted));
        let predicated = FxHashSet::default();
        let mut plan = Plan {
            code,
            repeats,
            layouts,
            slots,
            decisions,
            collapsed,
            work,
            yielding,
            has_inner_threads,
            origins,
            loops,
            accesses,
            predicated,
            clamping,
            short_axes,
            tests,
            sensitive,
        };
        if target.native {
            plan.unroll();
            plan.shape_lanes(&target);
        }
        plan
    }
}

/// The running sums of two small tiles.
const MIN_TILED_SUMS: usize = 8;

/// Whether `top` is a grid of tasks with locals and register tiles of their own. Those suit any sizes, and take long to
/// compile. Only a whole stack of such products, with its further loop, would gain from constant sizes.
fn is_tiled_product(top: &Stmt) -> bool {
    let mut sums = 0;
    top.walk(&mut |stmt| {
        sums += usize::from(
            matches!(&stmt.kind, StmtKind::Compute { op: Op::Fma, dst, sources } if sources[2] == (*dst).into()),
        );
    });
    let mut tasks = top.blocks().flatten().flat_map(Stmt::blocks).flatten();
    sums >= MIN_TILED_SUMS && tasks.any(|stmt| matches!(stmt.kind, StmtKind::Declare(_)))
}

impl Planner<'_> {
    fn plan_loop(&mut self, stmt: &Stmt) {
        let Some(looped) = stmt.as_loop() else { return };
        let (trips, most_trips) = self.cx.trips(stmt.id, looped);
        let mut plan = LoopPlan {
            parallel: looped.parallel,
            trips,
            most_trips,
            is_irregular: self.cx.is_irregular(stmt.id),
            reductions: Vec::new(),
            conflict: None,
            assumed: false,
            shared: Vec::new(),
            lanes: None,
            shape: None,
            compaction: None,
            threading: None,
            unroll: Unroll::No,
            entry_test: None,
        };
        if looped.parallel {
            stmt.walk(&mut |inner| match inner.kind {
                StmtKind::Reduce { op, target: lanevm_isa::Target::Reg(reg), .. } if reg < looped.index => {
                    plan.reductions.push((reg, op))
                }
                _ => {}
            });
            lanevm_isa::sort::by_key(&mut plan.reductions, |reduction| reduction.0);
            plan.reductions.dedup();
            match self.cx.independence(stmt).clone() {
                Ok(found) => {
                    (plan.shared, plan.assumed) = (found.shared, !found.conditions.is_empty());
                    self.cx.facts.symbols.assumptions.extend(found.conditions);
                }
                Err(conflict) => plan.conflict = Some(conflict),
            }
        }
        self.loops.insert(stmt.id, plan);
    }

    /// The sizes that decide the length or a stride of an innermost loop or a lane loop, in a program that is quick to
    /// compile again.
    fn sensitive_sizes(&self) -> Vec<Reg> {
        let (code, mut found) = (self.cx.code, Vec::new());
        if self.loops.len() + self.accesses.len() > crate::policy::MAX_SPECIALISED {
            return found;
        }
        let mut note = |stmt: &Stmt| {
            if let Some(looped) =
                stmt.as_loop().filter(|own| self.loops[&stmt.id].lanes.is_some() || !has_loops(&own.body))
            {
                let sizes = steps::short_sizes(&self.cx, Site { stmt, looped, next: None, top: stmt });
                found.extend(sizes.into_iter().map(|size| size.0));
            }
        };
        code.body.iter().filter(|top| !is_tiled_product(top)).for_each(|top| top.walk(&mut note));
        lanevm_isa::sort::ascending(&mut found);
        found.dedup();
        found
    }
}
