//! The cost model's choice of steps: which are tried, on which loops, and in what order.

use crate::context::{Context, Site};
use crate::cost::{PER_CYCLE, code_cost, recurrence_cycles};
use crate::dot::is_dot_loop;
use crate::registers::{any, has_loops, reduction};
use crate::scheduler::Scheduler;
use crate::step::Change;
use crate::steps;
use lanevm_isa::analysis::{Launch, Touch, breaks, outer_writes};
use lanevm_isa::{Buf, Op, Reg, Stmt, StmtKind, walk};
use rustc_hash::FxHashSet;

/// Each round analyses the whole program again, so one of more statements gets only the steps that every nest needs.
pub(crate) const MAX_RESTRUCTURED: usize = 2000;

/// The most loops and accesses in a program that compiles in a few milliseconds, and so can be compiled for each of
/// several sizes.
pub(crate) const MAX_SPECIALISED: usize = 160;

/// The most rounds of one kind: the depth of nest that they get through.
const MAX_ROUNDS: usize = 4;

/// A loop shorter than this holds no tile, and gives too little to share.
const MIN_TILE_TRIPS: f32 = 16.0;

/// From this length a loop repays a second pass, a block of its own, or a panel.
const LONG_TRIPS: f32 = 64.0;

/// Past this cost, a vector loop is bound by its arithmetic, and sharing loads gains nothing.
const MAX_JAMMED_COST: f32 = 16.0;

/// The most code that the copies of a scalar loop may make.
const MAX_JAMMED_CODE: f32 = 100.0;

/// A row that lags by less waits for the stores of the row before it.
const SKEW: u8 = 4;

/// Two loops that cost more than this are not bound by memory.
const MAX_FUSED_COST: f32 = 40.0;

/// The least work that repays passing its results through memory.
const MIN_DISTRIBUTED_COST: f32 = 6.0;

/// A body that costs more is not copied for the borders.
const MAX_PEELED_COST: f32 = 200.0;

/// The most channels that an emitter stores together.
pub(crate) const MAX_CHANNELS: u64 = 4;

type Choose = for<'a> fn(&mut Context<'a>, Site<'a>) -> Vec<Change>;

fn when(wanted: bool, change: Change) -> Vec<Change> {
    Vec::from_iter(wanted.then_some(change))
}

impl Scheduler {
    /// Takes the steps that the cost model finds worthwhile.
    pub fn optimise(&mut self) {
        if !cfg!(feature = "restructure") {
            self.round(&|_| true, &mut parallelise);
            self.round(&|_| true, &mut collapse);
            return self.analyse();
        }
        // Assembly and lowered graphs that use none of these are as simple as their authors could make them.
        let is_fits =
            |stmt: &Stmt| matches!(stmt.kind, StmtKind::Compute { op: Op::FitsAdd | Op::FitsSub | Op::FitsMul, .. });
        let has_checks = |this: &Self| any(&this.code.body, |stmt| is_index(stmt) || is_fits(stmt));
        let is_raw = self.is_normalised || self.code.source.is_some() || has_checks(self);
        if is_raw {
            self.tidy();
            self.simplify();
        }
        let (mut statements, mut planned, mut locals) = (0, 0, FxHashSet::default());
        walk(&self.code.body, &mut |stmt| {
            statements += 1;
            planned += usize::from(stmt.as_loop().is_some() || stmt.access().is_some());
            locals.extend(if let StmtKind::Declare(buf) = stmt.kind { Some(buf) } else { None });
        });
        let is_free = |stmt: &Stmt| locals.is_empty() || !is_blocked_by_hand(stmt, &locals);
        let is_whole = self.set_aside.is_empty();
        let restructures = is_whole && statements <= MAX_RESTRUCTURED && self.launch != Launch::Any;
        let for_machine = restructures && self.target.native;
        let pass = |this: &mut Self, wanted: bool, rounds: usize, mut choose: Choose| {
            wanted && (0..rounds).take_while(|_| this.round(&is_free, &mut choose)).count() > 0
        };

        let is_specialised = matches!(self.launch, Launch::Like(_))
            && is_whole
            && planned <= MAX_SPECIALISED
            && self.round(&|_| true, &mut specialise);
        let induction: Choose = |cx, site| when(steps::has_inductions(cx.code, site), Change::Induction);
        let has_decided_test = is_specialised && any(&self.code.body, compares_literals);
        if (pass(self, restructures, MAX_ROUNDS, induction) || is_specialised) && (is_raw || has_decided_test) {
            self.simplify();
        }
        // The checks that are left keep loops in their order, so these steps come before those that look for independence.
        if pass(self, restructures && has_checks(self), 1, peel_indices) {
            self.simplify();
        }
        if pass(self, restructures && is_raw, 1, pretest) {
            self.tidy();
        }
        if pass(self, restructures && is_raw, MAX_ROUNDS, reverse) {
            self.tidy();
        }
        pass(self, restructures, MAX_ROUNDS, extremum);
        pass(self, restructures, 1, arg_reduce);
        pass(self, restructures, 2, interchange_for_locality);
        pass(self, restructures, 2, keep);
        // Each lane or thread would need its own copy of a local.
        let may_grow = is_whole && self.launch != Launch::Any && self.code.registers.len() <= MAX_RESTRUCTURED;
        let parallelise: Choose = if may_grow { parallelise } else { parallelise_without_locals };
        pass(self, true, 1, parallelise);
        if pass(self, restructures, 1, version) {
            pass(self, true, 1, parallelise);
        }
        self.round(&|_| true, &mut collapse);
        // A loop that has been given tables can no longer be merged with the one around it, so those come last.
        if self.target.lanes > 1 && self.launch != Launch::Any {
            self.round(&|_| true, &mut collapse_with_tables);
        }
        self.round(&|_| true, &mut interchange_for_transposing);
        pass(self, for_machine, 1, interchange_for_summing);
        pass(self, restructures, 1, peel);
        pass(self, for_machine, MAX_ROUNDS, fuse);
        pass(self, for_machine, 1, distribute);
        pass(self, for_machine, 1, carry);
        pass(self, for_machine, 2, tile);
        pass(self, for_machine, 1, jam);
        self.analyse();
    }
}

/// Whether `stmt` is a `LOOP.PAR` that works in `locals` of its own, through more `LOOP.PAR`s. Its author has already cut
/// it for the caches and the registers, and has marked the loops that are to get lanes.
fn is_blocked_by_hand(stmt: &Stmt, locals: &FxHashSet<Buf>) -> bool {
    let is_parallel = |stmt: &Stmt| stmt.as_loop().is_some_and(|looped| looped.parallel);
    let works_in_local = |block: &[Stmt]| {
        let declares = |stmt: &Stmt| matches!(stmt.kind, StmtKind::Declare(buf) if locals.contains(&buf));
        block.iter().position(declares).is_some_and(|start| any(&block[start..], is_parallel))
    };
    is_parallel(stmt) && any(std::slice::from_ref(stmt), |inner| inner.blocks().any(works_in_local))
}

impl<'a> Context<'a> {
    fn length(&self, site: Site) -> f32 {
        self.typical_trips(site.id(), site.looped)
    }

    fn has_lanes(&mut self, site: Site) -> bool {
        self.choose_lanes(site.top);
        self.facts.lanes.contains_key(&site.id())
    }

    /// Whether the loop gets the lanes, or one around it does.
    fn is_in_lanes(&mut self, site: Site) -> bool {
        self.has_lanes(site) || self.symbols().loops_around(site.id()).any(|id| self.facts.lanes.contains_key(&id))
    }

    /// Whether the loads of an innermost loop would fill vectors without gathering.
    fn loads_in_order(&self, site: Site) -> bool {
        let mut loads = site.accesses().into_iter().filter(|touch| !touch.writes);
        loads.all(|load| self.stride(load, site.id()).is_some_and(|stride| stride.abs() <= MAX_CHANNELS.into()))
    }
}

/// The loop that ends the body of `site`, if it has none inside it.
fn innermost_of(site: Site) -> Option<Site> {
    site.last_inner().map(|found| found.0).filter(|inner| !has_loops(inner.body()))
}

fn specialise<'a>(cx: &mut Context<'a>, site: Site<'a>) -> Vec<Change> {
    let Launch::Like(values) = cx.launch else { return Vec::new() };
    let is_inner = site.looped.parallel || site.inner_loops().all(|inner| !has_loops(inner.body()));
    let is_short = |&(reg, _): &(Reg, _)| matches!(values.get(reg.0 as usize), Some(1..=steps::MAX_SHORT));
    when(is_inner && steps::short_sizes(cx, site).iter().any(is_short), Change::Specialise)
}

/// Whether `stmt` tests a size that has become a constant.
fn compares_literals(stmt: &Stmt) -> bool {
    matches!(stmt.kind, StmtKind::Compute { op: Op::Gt | Op::Ge | Op::Lt | Op::Le, .. })
        && stmt.reads().next().is_none()
}

fn is_index(stmt: &Stmt) -> bool {
    matches!(stmt.kind, StmtKind::Subscript { .. })
}

fn peel_indices<'a>(cx: &mut Context<'a>, site: Site<'a>) -> Vec<Change> {
    if any(site.body(), is_index) { peel(cx, site) } else { Vec::new() }
}

/// The test doubles the code, so a nest gets it only if no check is then left, and otherwise its innermost loops do.
fn pretest<'a>(cx: &mut Context<'a>, site: Site<'a>) -> Vec<Change> {
    let can_fail = |stmt: &Stmt| is_index(stmt) || matches!(stmt.kind, StmtKind::Assert { .. });
    if cx.length(site) < MIN_TILE_TRIPS || !any(site.body(), can_fail) {
        return Vec::new();
    }
    let is_long = |stmt: &Stmt| site.inner(stmt).is_some_and(|inner| cx.length(inner) >= MIN_TILE_TRIPS);
    let checks = steps::checks(cx, site);
    // A check that runs once for each run of a long loop costs nothing.
    let is_only_outside = !any(site.body(), |stmt| is_long(stmt) && stmt.blocks().any(|body| any(body, can_fail)));
    let wanted = !checks.is_empty()
        && (checks.others == 0 || !any(site.body(), is_long))
        && code_cost(cx.code, site.body()) <= MAX_PEELED_COST
        && !(any(site.body(), is_long) && is_only_outside);
    when(wanted, Change::Pretest)
}

fn reverse<'a>(cx: &mut Context<'a>, site: Site<'a>) -> Vec<Change> {
    when(steps::descends(site) && site.looped.step == 1 && cx.independence(site.stmt).is_ok(), Change::Reverse)
}

/// Floats cost more instructions that way, which only a loop that then runs in parallel repays.
fn extremum<'a>(cx: &mut Context<'a>, site: Site<'a>) -> Vec<Change> {
    let found: Vec<Reg> = steps::extrema(cx.code, site).iter().map(|own| own.best).collect();
    if found.iter().all(|&best| cx.code[best].ty.is_integer()) {
        return when(!found.is_empty(), Change::Extremum);
    }
    let is_free = |reg: &Reg| {
        found.contains(reg) || reduction(site.body(), *reg).is_some_and(|op| !op.is_ordered(cx.code[*reg].ty))
    };
    let wanted = cx.target.lanes > 1
        && cx.length(site) >= LONG_TRIPS
        && (has_loops(site.body()) || cx.loads_in_order(site))
        && !breaks(site.body())
        && outer_writes(site.stmt).iter().all(is_free)
        && cx.independence(site.stmt).is_ok();
    when(wanted, Change::Extremum)
}

fn arg_reduce<'a>(cx: &mut Context<'a>, site: Site<'a>) -> Vec<Change> {
    let is_long = cx.target.lanes > 1 && cx.length(site) >= LONG_TRIPS;
    when(is_long && steps::is_arg_reduction(cx.code, site) && cx.loads_in_order(site), Change::ArgReduce)
}

/// Brings the loop along which memory is contiguous inside, or the one along which a sum runs.
fn interchange_for_locality<'a>(cx: &mut Context<'a>, site: Site<'a>) -> Vec<Change> {
    let Some(inner) = innermost_of(site).filter(|inner| outer_writes(inner.stmt).is_empty()) else { return Vec::new() };
    let accesses = inner.accesses();
    let strides: Vec<_> = accesses.iter().map(|&touch| [site, inner].map(|own| cx.stride(touch, own.id()))).collect();
    let is_far = |stride: Option<i128>| stride.is_none_or(|stride| stride.abs() > MAX_CHANNELS.into());
    let each = || accesses.iter().zip(&strides);
    let walks_across = cx.length(site) >= MIN_TILE_TRIPS
        && each().any(|(touch, [_, own])| touch.writes && is_far(*own))
        && each().all(|(touch, &[outer, own])| {
            matches!(outer, Some(0 | 1))
                && if touch.writes { own != Some(0) } else { own != Some(1) || outer == Some(1) }
        });

    // With the sum inside, its total stays in a register. That pays unless the other operand then comes from further away.
    let sums = each().any(|(touch, strides)| touch.writes && *strides == [Some(0), Some(1)]);
    let around = cx.symbols().loops_around(site.id()).next();
    let stays_near = |(&load, &[outer, own]): (&Touch, &[Option<i128>; 2])| {
        !is_far(outer) || own == Some(0) || around.is_some_and(|id| cx.stride(load, id) == Some(0))
    };
    let accumulates = sums
        && cx.target.native
        && cx.length(site) >= 3.0
        && each().filter(|(touch, _)| !touch.writes).all(stays_near)
        && cx.independence(inner.stmt).is_ok();
    when(walks_across || accumulates, Change::Interchange)
}

/// Puts the loop along which a transposing nest stores outside, where it gets the lanes. Each lane then reads along a
/// row of its own, and a few iterations of the inner loop load a whole tile.
fn interchange_for_transposing<'a>(cx: &mut Context<'a>, site: Site<'a>) -> Vec<Change> {
    let [only] = site.body() else { return Vec::new() };
    let Some(inner) = site.inner(only).filter(|inner| inner.looped.parallel && site.looped.parallel) else {
        return Vec::new();
    };
    let moves_data =
        |stmt: &Stmt| matches!(stmt.kind, StmtKind::Compute { .. } | StmtKind::Load { .. } | StmtKind::Store { .. });
    let along = |touch: &Touch, [own, other]: [Site; 2]| {
        let names = |subscript: &lanevm_isa::Index, site: Site| subscript.as_reg() == Some(site.looped.index);
        let subscripts = &touch.access.subscripts;
        let contiguous = match &cx.code[touch.access.buf].strides {
            Some(strides) => {
                subscripts.iter().zip(strides).find(|axis| axis.1.constant() == Some(1)).map(|axis| axis.0)
            }
            None => subscripts.last(),
        };
        contiguous.is_some_and(|last| names(last, own)) && subscripts.iter().any(|each| names(each, other))
    };
    let is_long = |site: Site| cx.symbols().atoms.at_launch(cx.span(site.id())) && cx.length(site) >= MIN_TILE_TRIPS;
    let (stores, loads): (Vec<Touch>, Vec<Touch>) = inner.accesses().into_iter().partition(|touch| touch.writes);
    let transposes = inner.body().iter().all(moves_data)
        && loads.iter().any(|load| along(load, [site, inner]))
        && !stores.is_empty()
        && stores.iter().all(|store| along(store, [inner, site]))
        && is_long(site)
        && is_long(inner);
    when(transposes && *cx.launch != Launch::Any, Change::Interchange)
}

/// Puts the short rows of a block outside, where they get the lanes. The lanes of a sum are then added up once a block.
fn interchange_for_summing<'a>(cx: &mut Context<'a>, site: Site<'a>) -> Vec<Change> {
    let is_short_row = |inner: Site| {
        (f32::from(MAX_CHANNELS as u8)..LONG_TRIPS).contains(&cx.length(inner))
            && inner.looped.parallel
            && cx.loads_in_order(inner)
    };
    let wanted = site.looped.parallel && cx.sums_narrow_data(site.stmt) && innermost_of(site).is_some_and(is_short_row);
    when(wanted && !cx.loads_in_order(site), Change::Interchange)
}

fn keep<'a>(cx: &mut Context<'a>, site: Site<'a>) -> Vec<Change> {
    when(cx.length(site) > 1.0 && steps::has_kept_element(cx, site), Change::KeepInRegister)
}

fn parallelise<'a>(cx: &mut Context<'a>, site: Site<'a>) -> Vec<Change> {
    when(!site.looped.parallel && cx.length(site) > 1.0 && !serves_dot_loop(cx, site), Change::Parallelise)
}

fn parallelise_without_locals<'a>(cx: &mut Context<'a>, site: Site<'a>) -> Vec<Change> {
    let declares = || any(site.body(), |stmt| matches!(stmt.kind, StmtKind::Declare(_)));
    if site.looped.parallel || declares() { Vec::new() } else { parallelise(cx, site) }
}

/// Whether `site` is a dot loop or the loop around one, and a loop further out suits the lanes: it walks along the groups,
/// and each of its iterations has sums of its own.
fn serves_dot_loop<'a>(cx: &Context<'a>, site: Site<'a>) -> bool {
    let dot = innermost_of(site).unwrap_or(site);
    let trips = cx.trips(dot.id(), dot.looped).0;
    if !cx.target.native || !is_dot_loop(cx.code, dot.looped, trips) {
        return false;
    }
    let suits = |outer: &Stmt| {
        cx.symbols().loops_around(site.id()).any(|id| id == outer.id)
            && outer_writes(outer).is_empty()
            && dot.accesses().into_iter().any(|load| cx.stride(load, outer.id) == trips.map(i128::from))
    };
    any(std::slice::from_ref(site.top), suits)
}

fn version<'a>(cx: &mut Context<'a>, site: Site<'a>) -> Vec<Change> {
    let wanted = cx.length(site) >= MIN_TILE_TRIPS && steps::is_independent_at_entry(cx, site);
    when(wanted, Change::Version)
}

fn collapse<'a>(cx: &mut Context<'a>, site: Site<'a>) -> Vec<Change> {
    when(steps::is_collapsible(cx, site) == Some(false), Change::Collapse)
}

fn collapse_with_tables<'a>(cx: &mut Context<'a>, site: Site<'a>) -> Vec<Change> {
    when(cx.length(site) >= 2.0 * LONG_TRIPS && steps::is_collapsible(cx, site) == Some(true), Change::Collapse)
}

/// Peels the loop that moves from one result to the next. Any loops inside it are short, or only gather terms.
fn peel<'a>(cx: &mut Context<'a>, site: Site<'a>) -> Vec<Change> {
    let makes_results = |stmt: &Stmt| {
        site.inner(stmt)
            .is_some_and(|inner| cx.length(inner) >= MIN_TILE_TRIPS && inner.accesses().iter().any(|own| own.writes))
    };
    let wanted = cx.length(site) >= 2.0 * MIN_TILE_TRIPS
        && code_cost(cx.code, site.body()) <= MAX_PEELED_COST
        && !any(site.body(), makes_results)
        && !steps::interior(cx, site).is_whole_loop();
    when(wanted && (site.looped.parallel || !cx.is_in_lanes(site)), Change::Peel)
}

fn fuse<'a>(cx: &mut Context<'a>, site: Site<'a>) -> Vec<Change> {
    let Some(next) = site.next.and_then(|next| site.inner(next)) else { return Vec::new() };
    let is_pass = |own: Site| own.looped.parallel && !has_loops(own.body()) && cx.loads_in_order(own);
    let shares = |own: &Touch| next.accesses().iter().any(|other| cx.root(own.access) == cx.root(other.access));
    let wanted = site.top.id == site.id()
        && cx.span(site.id()).same(cx.span(next.id()))
        && cx.length(site) >= LONG_TRIPS
        && is_pass(site)
        && is_pass(next)
        && code_cost(cx.code, site.body()) + code_cost(cx.code, next.body()) <= MAX_FUSED_COST
        && site.accesses().iter().any(shares);
    when(wanted, Change::Fuse)
}

/// A loop that waits on its recurrence has time to spare for the rest, and gains nothing.
fn distribute<'a>(cx: &mut Context<'a>, site: Site<'a>) -> Vec<Change> {
    if cx.target.lanes == 1 || cx.length(site) < LONG_TRIPS || cx.is_parallel(site.stmt) || cx.is_in_lanes(site) {
        return Vec::new();
    }
    let is_scalar = !any(site.body(), |stmt| cx.facts.lanes.contains_key(&stmt.id));
    let least =
        MIN_DISTRIBUTED_COST.max(recurrence_cycles(cx.code, site.stmt) * PER_CYCLE - code_cost(cx.code, site.body()));
    when(is_scalar && steps::parallel_share(cx, site) >= least, Change::Distribute)
}

fn carry<'a>(cx: &mut Context<'a>, site: Site<'a>) -> Vec<Change> {
    when(
        cx.length(site) > 2.0 && !has_loops(site.body()) && steps::has_carried_element(cx, site),
        Change::CarryInRegister,
    )
}

fn tile<'a>(cx: &mut Context<'a>, site: Site<'a>) -> Vec<Change> {
    let loads = steps::panel_loads(cx, site);
    let Some((columns, before)) = site.last_inner().filter(|_| !loads.is_empty()) else { return Vec::new() };
    let is_long = cx.length(site) >= LONG_TRIPS && loads.iter().all(|(terms, _)| cx.length(*terms) >= MIN_TILE_TRIPS);
    // An operand that moves by only a few elements from term to term is as near as a panel would be.
    let is_spread = |(terms, load): &(Site, &Stmt)| {
        Touch::of(load)
            .is_some_and(|load| [*terms, columns].iter().any(|own| cx.stride(load, own.id()).is_none_or(|by| by > 64)))
    };
    if !is_long || !loads.iter().all(|load| is_spread(load) && jam_factor(cx, load.0) > 1) || !cx.has_lanes(columns) {
        return Vec::new();
    }
    let is_pure = |stmt: &Stmt| matches!(stmt.kind, StmtKind::Compute { .. } | StmtKind::Load { .. });
    vec![before.iter().rposition(|stmt| !is_pure(stmt)).map_or(Change::Tile, |last| Change::Split(last + 1))]
}

fn jam<'a>(cx: &mut Context<'a>, site: Site<'a>) -> Vec<Change> {
    if !has_loops(site.body()) {
        return when(stores_channels(cx, site), Change::Unroll);
    }
    // A few rows that may be fewer still, such as those that a tile leaves over, do not repay two copies of the nest.
    let least = if cx.trips(site.id(), site.looped).0.is_some() { 4.0 } else { 8.0 };
    if cx.length(site) < least || cx.is_in_lanes(site) {
        return Vec::new();
    }
    let inner: Vec<Site> = site.inner_loops().collect();
    if let Some(&shared) = inner.iter().find(|&&inner| cx.has_lanes(inner) && shares_vectors(cx, site, inner)) {
        let factor = jam_factor(cx, shared.inner_loops().last().unwrap_or(shared));
        return when(factor > 1, Change::UnrollAndJam { factor, skew: 0 });
    }
    let [inner] = inner[..] else { return Vec::new() };
    let cost = code_cost(cx.code, inner.body()).max(1.0);
    let idle = recurrence_cycles(cx.code, inner.stmt) * PER_CYCLE / cost;
    let factor = (1.5 * idle).round().min(MAX_JAMMED_CODE / cost).min(4.0) as u8;
    if idle < 1.5 || factor < 2 || has_loops(inner.body()) || cx.length(inner) < LONG_TRIPS {
        return Vec::new();
    }
    vec![Change::UnrollAndJam { factor, skew: if cx.independence(site.stmt).is_ok() { 0 } else { SKEW } }]
}

/// The copies of the innermost loop `site` whose running sums fit the registers. Each sum gets two registers, and half of
/// them all are left for the operands. With fewer than two copies, the loop is a register tile already.
fn jam_factor(cx: &Context, site: Site) -> u8 {
    (cx.target.registers / 4 / outer_writes(site.stmt).len().max(1)) as u8
}

/// Whether a short loop under lanes reads and writes the channels of a pixel in turn.
fn stores_channels<'a>(cx: &mut Context<'a>, site: Site<'a>) -> bool {
    let updates = |touch: &Touch| !touch.writes && cx.is_written(touch.access, site.body());
    cx.trips(site.id(), site.looped).0.is_some_and(|trips| (2..=MAX_CHANNELS).contains(&trips))
        && site.accesses().iter().any(updates)
        && cx.is_parallel(site.stmt)
        && cx.is_in_lanes(site)
        && !cx.has_lanes(site)
}

/// Whether the iterations of `site` load the same vectors in the lane loop `inner`, and that loop is bound by its loads.
fn shares_vectors<'a>(cx: &mut Context<'a>, site: Site<'a>, inner: Site<'a>) -> bool {
    let is_shared = |touch: &Touch| cx.stride(*touch, site.id()) == Some(0) && cx.stride(*touch, inner.id()) != Some(0);
    let hottest = inner.inner_loops().last().unwrap_or(inner);
    let sums = hottest.accesses().iter().any(|touch| is_shared(touch) && touch.writes)
        || !outer_writes(hottest.stmt).is_empty();
    sums && !has_loops(hottest.body())
        && hottest.accesses().iter().any(is_shared)
        && code_cost(cx.code, hottest.body()) <= MAX_JAMMED_COST
        && cx.length(hottest) >= MIN_TILE_TRIPS
        && !any(inner.body(), |stmt| matches!(stmt.kind, StmtKind::If { .. } | StmtKind::Break { .. }))
}
