//! The loop that gets the lanes: a main loop of whole, unmasked vectors, then a tail.

use super::caches::Ahead;
use super::fold::Fold;
use super::lane_state::Vector;
use super::lines::Start;
use super::loops::Run;
use super::value::{Val, Var};
use super::{Vectoriser, prepend};
use crate::ir::{Inst, Scope, Ty, Value, Values};
use lanevm_isa::analysis::{FOLD_BLOCK, FOLD_SLOTS, Lanes};
use lanevm_isa::{Op, RedOp, Reg, StmtKind, Type};
use lanevm_schedule::Shape;

pub(super) fn vector<'a>(
    shape: &Shape,
    analysis: &'a Lanes,
    lanes: u8,
    overhang: bool,
    can_fail: bool,
) -> Option<Vector<'a>> {
    let mask = Ty { elem: Type::Bool, lanes, width: shape.width }.mask();
    Some(Vector { analysis, mask, overhang, can_fail: can_fail && lanes > 1 })
}

impl<'a> Vectoriser<'a> {
    pub(super) fn shape(&self, run: Run) -> Shape {
        self.plan.of_loop(run.stmt.id).shape.expect("a native plan has a shape for each lane loop")
    }

    pub(super) fn can_fail(&self, run: Run) -> bool {
        let mut found = false;
        run.stmt.walk(&mut |stmt| {
            found |= matches!(stmt.kind, StmtKind::Assert { .. } | StmtKind::Subscript { .. })
                || (stmt.access().is_some() && self.checked(stmt.id) != 0);
        });
        found
    }

    /// Runs iterations `from..to`. With `folds`, they lie in one block, whose slots this leaves in the top entries.
    pub(super) fn lane_loop(&mut self, run: Run<'a>, analysis: &'a Lanes, from: Value, to: Value, folds: &[Fold]) {
        let (shape, can_fail) = (self.shape(run), self.can_fail(run));
        let vector = |lanes, overhang| vector(&shape, analysis, lanes, overhang, can_fail);
        if can_fail {
            self.revive_lanes();
        }
        let mut done = from;
        self.stage(run, folds, vector(shape.lanes, false), |this, carried| {
            done = this.main_loop(run, &shape, [from, to], folds, 1, carried);
        });
        let whole = self.b.as_word(from).zip(self.b.as_word(to)).map(|(from, to)| to.wrapping_sub(from) as u64);
        let stride = u64::from(shape.lanes * shape.copies);
        if whole.is_some_and(|trips| trips % stride == 0 || (shape.repeatable && trips > stride)) {
            return;
        }
        if shape.tail_lanes == 1 {
            self.lanes.vector = vector(1, false);
            self.one_by_one(run, done, to, folds);
            self.lanes.vector = None;
        } else {
            let (any, reduced) = (self.b.below(done, to), self.unordered(run, folds));
            let changed: Vec<Var> = reduced.iter().map(|&(reg, _)| Var::Reg(reg)).collect();
            self.only_if(any, &changed, |this| {
                this.stage(run, folds, vector(shape.tail_lanes, true), |this, carried| {
                    this.masked_tail(run, [done, to], folds, carried);
                });
            });
        }
    }

    /// Runs the two whole blocks from `from` side by side, and leaves their merged slots in the top entries.
    pub(super) fn two_blocks(&mut self, run: Run<'a>, analysis: &'a Lanes, from: Value, folds: &[Fold]) {
        let (shape, to) = (self.shape(run), self.b.with(Op::Add, from, FOLD_BLOCK as i64));
        self.stage(run, folds, vector(&shape, analysis, shape.lanes, false, false), |this, carried| {
            this.main_loop(run, &shape, [from, to], folds, 2, carried);
        });
    }

    /// The loop's reductions that need no order.
    fn unordered(&self, run: Run, folds: &[Fold]) -> Vec<(Reg, RedOp)> {
        let all = self.plan.of_loop(run.stmt.id).reductions.iter().copied();
        all.filter(|(reg, _)| folds.iter().all(|fold| fold.reg != *reg)).collect()
    }

    /// Emits a loop with these lanes. Each lane folds the reductions that need no order into a value of its own.
    pub(super) fn stage(
        &mut self,
        run: Run<'a>,
        folds: &[Fold],
        vector: Option<Vector<'a>>,
        emit: impl FnOnce(&mut Self, Vec<Var>),
    ) {
        let unordered = self.unordered(run, folds);
        let before: Vec<Value> = unordered.iter().map(|&(reg, _)| self.read(Var::Reg(reg))).collect();
        self.lanes.vector = vector;
        self.b.use_registers(
            self.shape(run).register_bytes,
            self.nest.enclosing.len() + usize::from(self.shape(run).depth),
        );
        let maxima = unordered
            .iter()
            .filter(|&&(reg, op)| op == RedOp::Max && self.code[reg].ty.is_float() && !self.b.target.avx512);
        self.lanes.negated = maxima.map(|reduction| reduction.0).collect();
        let sums_neighbours = self.shape(run).sums_neighbours && vector.is_some_and(|vector| !vector.overhang);
        let sums = unordered
            .iter()
            .filter(|&&(reg, op)| sums_neighbours && op == RedOp::Add && self.code[reg].ty.bytes() >= 4);
        self.lanes.summed = sums.map(|reduction| reduction.0).collect();
        let lane_op = |this: &Self, reg, op| if this.lanes.negated.contains(&reg) { RedOp::Min } else { op };
        for &(reg, op) in &unordered {
            let identity = self.identity(lane_op(self, reg, op), self.carried_type(reg));
            self.write(Var::Reg(reg), identity);
        }
        emit(self, unordered.iter().map(|&(reg, _)| Var::Reg(reg)).collect());
        for (&(reg, op), before) in unordered.iter().zip(before) {
            let lanes = self.read(Var::Reg(reg));
            let total = self.b.fold_lanes(lane_op(self, reg, op).op(), lanes);
            let total = if self.lanes.negated.contains(&reg) { self.b.compute(Op::Neg, &[total]) } else { total };
            let result = self.b.compute(op.op(), &[before, total]);
            self.write(Var::Reg(reg), result);
        }
        self.lanes.negated.clear();
        self.lanes.summed.clear();
        self.lanes.vector = None;
    }

    /// The iteration numbers of the lanes, from `first`.
    pub(super) fn lane_numbers(&mut self, first: Value) -> Val {
        Val::Linear { base: first, stride: self.b.word(1) }
    }

    /// Returns the first iteration that is left for the tail. The iterations are those of the first of `blocks`.
    fn main_loop(
        &mut self,
        run: Run<'a>,
        shape: &Shape,
        [from, to]: [Value; 2],
        folds: &[Fold],
        blocks: u8,
        mut carried: Vec<Var>,
    ) -> Value {
        let stride = i64::from(shape.copies * shape.lanes);
        // The slots of a fold stay in registers, as groups of as many as a value has lanes.
        let group = shape.lanes.min(FOLD_SLOTS as u8);
        let per_block = FOLD_SLOTS as u8 / group;
        let groups = |count| folds.iter().flat_map(move |fold| (0..count).map(move |number| (fold, number)));
        for (fold, number) in groups(blocks * per_block) {
            let identity = self.identity(fold.op, fold.slot.with_lanes(group));
            self.write(Var::Slots(fold.reg, number), identity);
            carried.push(Var::Slots(fold.reg, number));
        }
        let (count, fewer) = (self.b.sub(to, from), self.b.word(stride - 1));
        let enough = self.b.below(fewer, count);
        // After its variables, a loop that may repeat iterations may carry the distance to its next pass.
        let plain = Start { needed: enough, second: None };
        let Start { needed, second } = self.aligned_start(run, shape, plain, [from, to]).unwrap_or(plain);
        let (initial, skipped) = (prepend(from, &self.gather(&carried)), self.b.select(enough, to, from));
        let skipped = prepend(if second.is_some() { skipped } else { from }, &initial[1..]);
        let guard = self.b.begin_if(needed, Scope::Branch, &skipped);
        let (limit, last) = (self.b.sub(to, fewer), self.b.with(Op::Sub, to, stride));
        let once = self.plan.of_loop(run.stmt.id).most_trips <= stride as u64 && second.is_none();
        let distance = second.map(|second| self.b.sub(second, from));
        let open = self.b.begin_passes(once, &initial.iter().copied().chain(distance).collect::<Values>());
        self.scatter(&carried, &open.carried[1..initial.len()]);
        let offsets = (0..shape.copies).map(|copy| copy * shape.lanes);
        for (block, offset) in (0..blocks).flat_map(|block| offsets.clone().map(move |offset| (block, offset))) {
            let first = self.b.with(Op::Add, open.carried[0], i64::from(block) * FOLD_BLOCK as i64 + i64::from(offset));
            let (numbers, outer) = (self.lane_numbers(first), self.traffic.prefetching);
            if blocks > 1 && outer.is_none() {
                self.traffic.prefetching = Some(self.next_pair([from, open.carried[0]], block, stride));
            } else if self.plan.straight_cost(&run.looped.body).is_none() {
                self.traffic.prefetching = Some(Ahead::Vector { depth: self.nest.enclosing.len() });
            }
            self.folded_iteration(run, numbers, folds, |this, fold, value| {
                let var = Var::Slots(fold.reg, block * per_block + offset % FOLD_SLOTS as u8 / group);
                let mut pieces = vec![value];
                while this.b.ty(pieces[0]).lanes > group {
                    pieces = pieces.into_iter().flat_map(|piece| this.b.halves(piece)).collect();
                }
                let before = this.read(var);
                let slots =
                    pieces.into_iter().fold(before, |slots, piece| this.b.compute(fold.op.op(), &[slots, piece]));
                this.write(var, slots);
            });
            self.traffic.prefetching = outer;
            self.stop_if_a_lane_failed();
        }
        let distance = open.carried.get(initial.len()).copied().unwrap_or_else(|| self.b.word(stride));
        let next = self.b.add(open.carried[0], distance);
        // A loop that folds is polled between its blocks.
        if folds.is_empty() || self.plan.straight_cost(&run.looped.body).is_none() {
            self.poll(run, next, stride as u64);
        }
        let mut values = prepend(next, &self.gather(&carried));
        let whole = second.map(|_| self.b.word_here(stride));
        values.extend(whole);
        let again = self.b.below(next, limit);
        let results = if shape.repeatable {
            self.b.continue_if(&open, again, &values);
            let some_left = self.b.ne(next, to);
            let at_end = prepend(last, &values[1..initial.len()]).into_iter().chain(whole);
            let results = self.b.end_loop(open, some_left, &at_end.collect::<Values>());
            prepend(to, &results[1..initial.len()])
        } else {
            self.b.end_loop(open, again, &values)
        };
        self.poll_after(run, [from, to]);
        let results = self.b.end_if(guard, &results);
        self.scatter(&carried, &results[1..]);
        for (fold, number) in groups(per_block) {
            let each: Values =
                (0..blocks).map(|block| self.read(Var::Slots(fold.reg, block * per_block + number))).collect();
            let slots = each[1..].iter().fold(each[0], |left, &right| self.b.compute(fold.op.op(), &[left, right]));
            self.b.store(fold.at(usize::from(number) * self.b.ty(slots).bytes()), slots);
        }
        results[0]
    }

    /// The mask of the first `count` lanes. That is fewer than the main loop takes at once, so it fits any lane.
    pub(super) fn first_lanes(&mut self, count: Value) -> Value {
        let mask = self.vector_type(Type::Bool);
        let counts = Ty::new(width_type(mask), mask.lanes);
        let narrow = self.b.convert(count, counts.elem);
        let (numbers, limits) = (self.b.pure(Inst::Ramp(1), counts), self.b.splat(narrow, counts));
        self.b.lt(numbers, limits)
    }

    /// Runs iterations `from..to`, of which there is one at least.
    fn masked_tail(&mut self, run: Run<'a>, [from, to]: [Value; 2], folds: &[Fold], carried: Vec<Var>) {
        let mask = self.vector_type(Type::Bool);
        let initial = prepend(from, &self.gather(&carried));
        let open = self.b.begin_passes(self.plan.of_loop(run.stmt.id).most_trips <= mask.lanes.into(), &initial);
        let first = open.carried[0];
        self.scatter(&carried, &open.carried[1..]);
        let left = self.b.sub(to, first);
        let running = self.first_lanes(left);
        (self.lanes.mask, self.lanes.tail) = (Some(running), Some([running, left]));
        let numbers = self.lane_numbers(first);
        self.folded_iteration(run, numbers, folds, |this, fold, value| this.fold_into_slot(fold, first, value));
        self.stop_if_a_lane_failed();
        (self.lanes.mask, self.lanes.tail) = (None, None);
        let changed = self.gather(&carried).into_iter().zip(&open.carried[1..]);
        let kept: Vec<Value> = changed.map(|(now, &before)| self.b.select(running, now, before)).collect();
        let (next, again) =
            (self.b.with(Op::Add, first, mask.lanes.into()), self.b.with(Op::Gt, left, mask.lanes.into()));
        let last = self.b.end_loop(open, again, &prepend(next, &kept));
        self.scatter(&carried, &last[1..]);
    }
}

/// The signed integer that is as wide as a lane of `mask`.
pub(super) fn width_type(mask: Ty) -> Type {
    [Type::I8, Type::I16, Type::I32, Type::I64][mask.width.ilog2() as usize]
}
