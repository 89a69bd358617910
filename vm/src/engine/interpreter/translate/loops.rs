//! Translates loops: threaded ones, the one that has the lanes, and all others, each with its reductions.

use super::value::{Arena, Lease, Pool, Uniform, Value};
use super::{Binding, LaneScope, Translator};
use crate::engine::interpreter::PRIVATE_LANES;
use crate::engine::interpreter::steps::compute::{self, Operation};
use crate::engine::interpreter::steps::control::{self, Counter, Iterations, LaneLoop, Threaded};
use crate::engine::interpreter::steps::fold::{self, LaneFold, SharedFold, Total};
use crate::engine::interpreter::worker::{Block, Input, Step};
use crate::runtime::ThreadedLoop;
use lanevm_elements::{GROUP, Kernel, MAX_LANES};
use lanevm_isa::analysis::{Lanes, outer_writes};
use lanevm_isa::{Loop, Op, RedOp, Reg, Stmt, StmtId, StmtKind, Type};
use lanevm_schedule::LoopPlan;
use rustc_hash::FxHashSet;
use std::rc::Rc;

/// Blocks shrink until they fit in this. Most hold 4-byte or 1-byte lanes, so about half of it is touched.
const CACHED_BYTES: usize = 64 << 10;

/// Below this many lanes, dispatch costs more than a miss of the first cache. It is also the width of a loop with a
/// divergent one inside, where all lanes of a block wait for the slowest.
const NARROW_LANES: usize = 256;

/// Blocks shrink further to stay within this much memory.
const MAX_LANE_BYTES: usize = 4 << 20;

/// Folding across lanes reads beyond the first group.
const MIN_LANES: usize = 2 * GROUP;

/// A register that a loop folds in the specified order. In the body it stands for one iteration's value.
struct Fold {
    reg: Reg,
    op: RedOp,
    /// Its position among the loop's reductions.
    position: usize,
    outer: Option<Binding>,
    /// The offset of its stack.
    stack: usize,
    /// The block of its result, if each lane has its own.
    per_lane: Option<Rc<Lease>>,
}

/// What is left to do for a reduction once its loop has run.
struct Ending {
    reg: Reg,
    op: RedOp,
    outer: Option<Binding>,
    finish: Option<Step>,
    /// `None` where the runtime takes the result.
    total: Option<Value>,
}

impl<'p> Translator<'p> {
    pub(super) fn any_loop(&mut self, stmt: &Stmt, looped: &Loop, dying: &[Reg]) {
        match ThreadedLoop::new(self.plan, stmt.id) {
            Some(threaded) => self.threaded_loop(stmt, looped, threaded),
            None => self.local_loop(stmt, looped, dying),
        }
    }

    fn threaded_loop(&mut self, stmt: &Stmt, looped: &Loop, threaded: ThreadedLoop) {
        let (code, plan) = (&self.plan.code, self.plan.of_loop(stmt.id));
        let mut inside = Translator::new(self.plan);
        let inner_levels = plan.threading.iter().flat_map(|threading| &threading.inner).map(|level| level.0);
        inside.levels = [stmt.id].into_iter().chain(inner_levels).collect();
        inside.local_loop(stmt, looped, &[]);
        for (position, &(reg, op)) in plan.reductions.iter().enumerate() {
            if !op.is_ordered(code[reg].ty) {
                let value = inside.read(reg).uniform().word;
                inside.emit(fold::write_partial(position, value));
            }
        }
        let (routine, bytes) = inside.finish();
        self.threaded_bytes = self.threaded_bytes.max(bytes);

        let reduced = || plan.reductions.iter().map(|reduction| reduction.0);
        let mut used: Vec<Reg> = reduced().collect();
        let is_given = |&reg: &Reg| reg < stmt.first_new && !code[reg].is_launch_value();
        stmt.walk(&mut |inner| used.extend(inner.reads().filter(is_given)));
        lanevm_isa::sort::ascending(&mut used);
        used.dedup();
        let given = used.into_iter().map(|reg| (reg, self.read(reg).uniform().word)).collect();
        let lo = self.index(&looped.lo);
        let trips = self.trips(stmt.id, looped, lo).uniform().word;
        let results: Vec<_> = reduced().map(|reg| (reg, self.new_uniform())).collect();
        let taken = results.iter().map(|&(reg, result)| (reg, result.word)).collect();
        self.emit(Threaded { threaded, routine, trips, given, taken }.into_step());
        for (reg, result) in results {
            self.assign(reg, Op::Mov, code[reg].ty, &[Value::Uniform(result)]);
        }
    }

    /// [`Loop::trips`], as a `u64`.
    fn trips(&mut self, id: StmtId, looped: &Loop, lo: Value) -> Value {
        if let Some(trips) = self.plan.of_loop(id).trips {
            return self.constant(trips);
        }
        let hi = self.index(&looped.hi);
        let end = self.integer(Op::Max, hi, lo.clone());
        let span = self.integer(Op::Sub, end, lo);
        if looped.step == 1 {
            return span;
        }
        let [one, step] = [1, looped.step as u64].map(|bits| self.constant(bits));
        let mut unsigned = |op, a: &Value, b: &Value| self.compute(op, Type::U64, Type::U64, &[a.clone(), b.clone()]);
        let any = unsigned(Op::Min, &span, &one);
        let rest = unsigned(Op::Sub, &span, &any);
        let more = unsigned(Op::Div, &rest, &step);
        unsigned(Op::Add, &more, &any)
    }

    /// A loop that runs on this worker, whole or as a chunk.
    fn local_loop(&mut self, stmt: &Stmt, looped: &Loop, dying: &[Reg]) {
        let (code, plan) = (&self.plan.code, self.plan.of_loop(stmt.id));
        let lo = self.index(&looped.lo);
        let lo = self.snapshot(Type::I64, lo);
        let level = self.levels.iter().position(|&id| id == stmt.id);
        let (iterations, ragged) = match level {
            Some(level) => (Iterations::Level(level), None),
            None => match self.trips(stmt.id, looped, lo.clone()) {
                Value::Uniform(trips) => (Iterations::Count(trips.word), None),
                trips => {
                    let trips = self.snapshot(Type::U64, trips);
                    (Iterations::Count(self.constant(u64::MAX).uniform().word), Some(self.spread(Type::U64, &trips)))
                }
            },
        };
        if level == Some(0) {
            for &(reg, op) in &plan.reductions {
                self.bind_identity(reg, op);
            }
        }
        let first = lo.as_uniform().unwrap_or_else(|| self.constant(0).uniform()).word;
        let counter = Counter { index: self.new_word(), first, step: looped.step as u64, iterations };

        let stacks = (self.folds.used, self.scope.as_ref().map(|scope| scope.folds.used));
        let ordered = plan.reductions.iter().enumerate().filter(|&(_, &(reg, op))| op.is_ordered(code[reg].ty));
        let folds = ordered.map(|(position, &(reg, op))| self.open_fold(plan, reg, op, position)).collect();
        let endings = match &plan.lanes {
            Some(lanes) => self.lane_loop(stmt, looped, lanes, counter, folds),
            None => self.serial_loop(stmt, looped, (lo, ragged), counter, folds, dying),
        };
        self.folds.used = stacks.0;
        if let Some(used) = stacks.1 {
            self.scope().folds.used = used;
        }
        for Ending { reg, op, outer, finish, total } in endings {
            self.bindings.remove(&reg);
            self.bindings.extend(outer.map(|outer| (reg, outer)));
            finish.into_iter().for_each(|step| self.emit(step));
            total.into_iter().for_each(|total| self.accumulate(reg, op.op(), total));
        }
    }

    fn bind_identity(&mut self, reg: Reg, op: RedOp) {
        let identity = self.constant(op.identity(self.plan.code[reg].ty).bits());
        self.bind(reg, identity);
    }

    fn open_fold(&mut self, plan: &LoopPlan, reg: Reg, op: RedOp, position: usize) -> Fold {
        let bytes = fold::stack_bytes(self.plan.code[reg].ty, plan.trips.unwrap_or(u64::MAX));
        let per_lane = self.is_varying(reg).then(|| self.new_block());
        let stack = if per_lane.is_some() { self.scope().folds.take(bytes) } else { self.folds.take(bytes) };
        let outer = self.bindings.remove(&reg);
        self.bind_identity(reg, op);
        Fold { reg, op, position, outer, stack, per_lane }
    }

    /// Ends the body of the loop `id` by folding in its values, and puts the start of each fold before the loop.
    fn close_folds(&mut self, id: StmtId, folds: Vec<Fold>, ragged: bool) -> Vec<Ending> {
        let has_lanes = self.plan.of_loop(id).lanes.is_some();
        let endings = folds.into_iter().map(|Fold { reg, op, position, outer, stack, per_lane }| {
            let (ty, count, mut value) = (self.plan.code[reg].ty, self.new_word(), self.read(reg));
            if has_lanes || per_lane.is_some() && value.as_uniform().is_none() {
                value = Value::Varying(self.spread(ty, &value));
            }
            let (values, _) = self.input(&value);
            let (steps, total) = if let Some(total) = per_lane {
                let groups = [self.new_word(), self.new_word()];
                let fold = LaneFold { op, ty, stack, count, groups, ragged, total: total.block };
                (fold.steps(values), Some(Value::Varying(total)))
            } else if self.levels.first() == Some(&id) {
                (SharedFold { op, ty, stack, count, total: Total::Partial(position) }.steps(values), None)
            } else {
                let mut total = self.new_uniform();
                total.depth = Some(self.depth() - 1);
                let fold = SharedFold { op, ty, stack, count, total: Total::Word(total.word) };
                (fold.steps(values), Some(Value::Uniform(total)))
            };
            self.emit_at(self.depth() - 1, steps.begin);
            self.emit(steps.push);
            Ending { reg, op, outer, finish: Some(steps.finish), total }
        });
        endings.collect()
    }

    /// Opens the list of a loop's body, and returns the counter's index as a value of that list.
    fn open_body(&mut self, counter: Counter) -> Uniform {
        self.open.push(Vec::new());
        Uniform { word: counter.index, depth: Some(self.depth()), known: None }
    }

    /// A loop whose iterations run one after another. `ragged` has each lane's trips, if they may differ.
    fn serial_loop(
        &mut self,
        stmt: &Stmt,
        looped: &Loop,
        (lo, ragged): (Value, Option<Rc<Lease>>),
        counter: Counter,
        folds: Vec<Fold>,
        dying: &[Reg],
    ) -> Vec<Ending> {
        let mut written = outer_writes(stmt);
        written.retain(|reg| folds.binary_search_by_key(reg, |fold| fold.reg).is_err());
        let pinned = self.pin(written);
        let divergent = self.lanes().is_some_and(|lanes| lanes.is_divergent(stmt.id));
        let outer_divergent = std::mem::replace(&mut self.in_divergent_loop, divergent);
        self.divergence += usize::from(divergent);
        // A lane that has left the loop has no more use for these.
        for &reg in pinned.iter().filter(|reg| dying.binary_search(reg).is_ok()) {
            self.bindings.entry(reg).and_modify(|binding| binding.pinned_at = Some(self.divergence));
        }

        let mut index = Value::Uniform(self.open_body(counter));
        if lo.as_uniform().is_none() {
            index = self.integer(Op::Add, lo.clone(), index);
        }
        self.bind(looped.index, index);
        self.statements(&looped.body);
        self.bindings.remove(&looped.index);
        let endings = self.close_folds(stmt.id, folds, ragged.is_some());
        let body = self.close();

        self.divergence -= usize::from(divergent);
        self.in_divergent_loop = outer_divergent;
        if divergent {
            self.scope().diverges = true;
            self.emit(control::divergent_loop(counter, ragged.map(|trips| trips.block), body));
        } else {
            assert!(ragged.is_none(), "the plan calls a loop divergent if its trips differ between lanes");
            self.emit(control::uniform_loop(counter, body));
        }
        self.unpin(pinned);
        endings
    }

    fn lane_loop(
        &mut self,
        stmt: &Stmt,
        looped: &Loop,
        lanes: &'p Lanes,
        counter: Counter,
        folds: Vec<Fold>,
    ) -> Vec<Ending> {
        let (code, plan) = (&self.plan.code, self.plan.of_loop(stmt.id));
        let (mut written, mut has_locals) = (FxHashSet::default(), false);
        stmt.walk(&mut |inner| match inner.kind {
            StmtKind::Declare(buf) => has_locals |= written.insert(buf),
            StmtKind::Load { .. } => {}
            _ => written.extend(inner.access().map(|access| code.root(access.buf))),
        });
        self.scope = Some(LaneScope { lanes, written, pool: Pool::new(), folds: Arena::default(), diverges: false });

        // Where the order is free, each lane folds into a copy of its own, and the copies meet after the loop.
        let (mut before, mut after, mut endings) = (Vec::new(), Vec::new(), Vec::new());
        for &(reg, op) in plan.reductions.iter().filter(|&&(reg, op)| !op.is_ordered(code[reg].ty)) {
            let (ty, copies, total) = (code[reg].ty, self.new_block(), self.new_uniform());
            let identity = Input::Word(self.constant(op.identity(ty).bits()).uniform().word);
            before.push(compute::lanes(Operation::new(Kernel::copy(ty), ty, false), copies.block, [identity; 3]));
            after.push(fold::across_lanes(op, ty, copies.block, total.word));
            let binding = Binding { value: Value::Varying(copies), pinned_at: Some(self.divergence) };
            let outer = self.bindings.insert(reg, binding);
            endings.push(Ending { reg, op, outer, finish: None, total: Some(Value::Uniform(total)) });
        }

        // The last block may leave lanes inactive.
        self.divergence += 1;
        let index = Value::Linear { base: self.open_body(counter), stride: self.constant(counter.step).uniform() };
        self.bind(looped.index, index);
        self.statements(&looped.body);
        endings.extend(self.close_folds(stmt.id, folds, false));
        let body = self.close();
        self.divergence -= 1;

        let scope = self.scope.take().expect("lane loops do not nest");
        let width = if has_locals { PRIVATE_LANES } else { scope.width(plan.trips) };
        self.lane_bytes = self.lane_bytes.max(scope.bytes(width));
        self.emit(LaneLoop { counter, width, block_count: scope.pool.count(), before, after, body }.into_step());
        endings
    }
}

impl LaneScope<'_> {
    fn bytes(&self, width: usize) -> usize {
        self.pool.count() * Block::bytes(width) + self.folds.peak * width
    }

    /// The lanes in a block, for a loop that has no locals.
    fn width(&self, trips: Option<u64>) -> usize {
        let too_wide = |width: usize| {
            let spills = self.pool.count() * width * size_of::<u64>() > CACHED_BYTES;
            width > NARROW_LANES && (spills || self.diverges || self.folds.peak > 0)
                || self.bytes(width) > MAX_LANE_BYTES
                || trips.is_some_and(|trips| trips <= width as u64 / 2)
        };
        let mut width = MAX_LANES;
        while width > MIN_LANES && too_wide(width) {
            width /= 2;
        }
        width
    }
}
