//! Reductions into registers, in the order that `RED` specifies for float sums and products.
//!
//! Each such register has a stack in scratch memory. An entry is a block's slots, or a whole subtree's; the top one is
//! being filled. Finishing block `n` merges as many entries as `n` has trailing ones, as a binary counter carries.

use super::Vectoriser;
use super::loops::Run;
use super::value::{Val, Var};
use crate::ir::{Address, Prim, Scope, Ty, Value, Values};
use crate::{PARTIAL_BYTES, Port};
use lanevm_isa::analysis::{FOLD_BLOCK, FOLD_SLOTS};
use lanevm_isa::{Op, RedOp, Reg, Type};

const SLOTS: i64 = FOLD_SLOTS as i64;

/// More data than this comes from memory, which delivers one stream a fifth faster than two.
const MAX_PAIRED_BYTES: i64 = 12 << 20;

/// A float sum or product that a loop is folding.
#[derive(Clone, Copy)]
pub(super) struct Fold {
    pub reg: Reg,
    pub op: RedOp,
    /// The type of one slot: a vector if each lane of an enclosing loop has its own.
    pub slot: Ty,
    /// The top entry.
    pub top: Address,
}

impl Fold {
    /// How an entry is handled: as this many values of this type.
    fn pieces(&self) -> (i32, Ty) {
        if self.slot.lanes == 1 { (1, self.slot.with_lanes(FOLD_SLOTS as u8)) } else { (FOLD_SLOTS as i32, self.slot) }
    }

    fn entry_bytes(&self) -> usize {
        FOLD_SLOTS * self.slot.bytes()
    }

    /// The place `bytes` on from the start of the top entry.
    pub fn at(&self, bytes: usize) -> Address {
        Address { displacement: self.top.displacement + bytes as i32, ..self.top }
    }
}

impl<'a> Vectoriser<'a> {
    pub(super) fn identity(&mut self, op: RedOp, ty: Ty) -> Value {
        self.b.constant(ty, op.identity(ty.elem).bits())
    }

    fn ordered_reductions(&self, run: Run) -> Vec<Fold> {
        let reductions = self.plan.of_loop(run.stmt.id).reductions.iter();
        let ordered = reductions.filter(|(reg, op)| op.is_ordered(self.code[*reg].ty));
        let top = Address::at(self.b.context(), 0);
        ordered.map(|&(reg, op)| Fold { reg, op, slot: self.carried_type(reg), top }).collect()
    }

    /// Emits one iteration, in which each of `folds` starts from its identity, and hands `sink` what each ends with.
    pub(super) fn folded_iteration(
        &mut self,
        run: Run<'a>,
        iteration: Val,
        folds: &[Fold],
        mut sink: impl FnMut(&mut Self, &Fold, Value),
    ) {
        for fold in folds {
            let identity = self.identity(fold.op, fold.slot.with_lanes(1));
            self.set(fold.reg, Val::Uniform(identity));
        }
        self.set_index(run, iteration);
        self.block(&run.looped.body);
        for fold in folds {
            let value = self.read(Var::Reg(fold.reg));
            sink(self, fold, value);
        }
    }

    /// Folds `value` into the slot of `iteration`. In a lane loop its lanes are that slot and the next ones.
    pub(super) fn fold_into_slot(&mut self, fold: &Fold, iteration: Value, value: Value) {
        let ty = self.b.ty(value);
        let identity = self.identity(fold.op, ty);
        let value = self.lanes.mask.filter(|_| ty.lanes > 1).map_or(value, |mask| self.b.select(mask, value, identity));
        let slot = self.b.with(Op::And, iteration, SLOTS - 1);
        let place = Address { index: Some((slot, fold.slot.bytes().ilog2() as u8)), ..fold.top };
        let before = self.b.load(place, ty);
        let after = self.b.compute(fold.op.op(), &[before, value]);
        self.b.store(place, after);
    }

    /// Folds `slots` by halves, and then into the register, whose value before the loop was `before`.
    fn conclude(&mut self, fold: &Fold, before: Val, mut slots: Vec<Value>) {
        while slots.len() > 1 {
            let upper = slots.split_off(slots.len() / 2);
            slots.iter_mut().zip(upper).for_each(|(slot, other)| *slot = self.b.compute(fold.op.op(), &[*slot, other]));
        }
        let total = if fold.slot.lanes == 1 { self.b.fold_lanes(fold.op.op(), slots[0]) } else { slots[0] };
        let result = self.apply(fold.op.op(), fold.slot.elem, &[before, self.classify(total)]);
        self.set(fold.reg, result);
    }

    /// Emits the body of a short constant loop once for each iteration.
    pub(super) fn unroll(&mut self, run: Run<'a>, trips: u64) {
        let folds = self.ordered_reductions(run);
        let before: Vec<Val> = folds.iter().map(|fold| self.get(fold.reg)).collect();
        let mut values = Vec::new();
        for number in 0..trips {
            let iteration = self.literal(number as i64);
            self.folded_iteration(run, iteration, &folds, |_, _, value| values.push(value));
        }
        for (position, (fold, before)) in folds.iter().zip(before).enumerate() {
            let mut slots: Vec<Value> = values.iter().skip(position).step_by(folds.len()).copied().collect();
            slots.resize(FOLD_SLOTS, self.identity(fold.op, fold.slot));
            self.conclude(fold, before, slots);
        }
    }

    /// Runs iterations `from..to` with their reductions. A threaded loop's function leaves those as partial results.
    pub(super) fn whole_loop(&mut self, run: Run<'a>, from: Value, to: Value) {
        let folds = self.ordered_reductions(run);
        let Some(analysis) = self.short_fold_lanes(run, &folds) else { return self.any_length(run, from, to) };
        let short = |this: &mut Self| {
            let before: Vec<Val> = folds.iter().map(|fold| this.get(fold.reg)).collect();
            let slots = this.short_fold(run, analysis, [from, to], &folds);
            for ((fold, before), slots) in folds.iter().zip(before).zip(slots) {
                this.conclude(fold, before, vec![slots]);
            }
        };
        if self.plan.of_loop(run.stmt.id).most_trips <= FOLD_BLOCK {
            return short(self);
        }
        let (count, longer) = (self.b.sub(to, from), self.b.word(FOLD_BLOCK as i64 + 1));
        let (is_short, vars) =
            (self.b.below(count, longer), Vec::from_iter(folds.iter().map(|fold| Var::Reg(fold.reg))));
        self.either(is_short, Scope::Branch, &vars, short, |this| this.any_length(run, from, to));
    }

    fn any_length(&mut self, run: Run<'a>, from: Value, to: Value) {
        let plan = self.plan.of_loop(run.stmt.id);
        let outlined = self.nest.levels.first() == Some(&run.stmt.id);
        for &(reg, op) in plan.reductions.iter().filter(|_| outlined) {
            let identity = self.identity(op, Ty::scalar(self.code[reg].ty));
            self.set(reg, Val::Uniform(identity));
        }
        let mut folds = self.ordered_reductions(run);
        let before: Vec<Val> = folds.iter().map(|fold| self.get(fold.reg)).collect();
        let blocks = plan.trips.unwrap_or(u64::MAX).div_ceil(FOLD_BLOCK);
        let entries = blocks.max(1).ilog2() as usize + 2;
        let sizes: Vec<usize> = folds.iter().map(|fold| entries * fold.entry_bytes()).collect();
        self.with_scratch(&sizes, |this, stacks| {
            folds.iter_mut().zip(stacks).for_each(|(fold, stack)| fold.top = stack);
            if folds.is_empty() || blocks <= 1 {
                this.one_block(run, from, to, &folds);
            } else {
                this.block_by_block(run, from, to, &folds);
            }
            for (fold, before) in folds.iter().zip(before) {
                let (count, ty) = fold.pieces();
                let slots =
                    (0..count as usize).map(|piece| this.b.load(fold.at(piece * ty.bytes()), ty)).collect::<Vec<_>>();
                if outlined {
                    this.write(Var::Slots(fold.reg, 0), slots[0])
                } else {
                    this.conclude(fold, before, slots)
                }
            }
        });
        for (position, &(reg, op)) in plan.reductions.iter().enumerate().filter(|_| outlined) {
            let ty = self.code[reg].ty;
            let result = self.read(if op.is_ordered(ty) { Var::Slots(reg, 0) } else { Var::Reg(reg) });
            let result = if ty == Type::Bool { self.b.convert(result, Type::U8) } else { result };
            let partials = self.port(Port::Partials, Ty::WORD);
            self.b.store(Address::at(partials, (position * PARTIAL_BYTES) as i32), result);
        }
    }

    /// Runs iterations that lie within one block, and leaves its slots in the top entries.
    fn one_block(&mut self, run: Run<'a>, from: Value, to: Value, folds: &[Fold]) {
        if let Some(analysis) = &self.plan.of_loop(run.stmt.id).lanes {
            return self.lane_loop(run, analysis, from, to, folds);
        } else if let Some(compaction) = &self.plan.of_loop(run.stmt.id).compaction {
            let done = self.compact(run, compaction, [from, to]);
            return self.one_by_one(run, done, to, folds);
        }
        for fold in folds {
            let (count, ty) = fold.pieces();
            let identity = self.identity(fold.op, ty);
            (0..count as usize).for_each(|piece| self.b.store(fold.at(piece * ty.bytes()), identity));
        }
        self.one_by_one(run, from, to, folds);
    }

    /// `folds`, with their top entries this many up from the bottom.
    fn at_height(&mut self, folds: &[Fold], height: Value) -> Vec<Fold> {
        let raised = folds.iter().map(|fold| {
            let offset = self.b.with(Op::Mul, height, fold.entry_bytes() as i64);
            Fold { top: Address { base: self.b.add(fold.top.base, offset), ..fold.top }, ..*fold }
        });
        raised.collect()
    }

    /// Whether to run two blocks side by side, with `left` iterations to go.
    fn has_pair(&mut self, left: Value) -> Value {
        let touched = self.touched_bytes();
        let cached = self.b.with(Op::Le, touched, MAX_PAIRED_BYTES);
        let [least, never] = [2 * FOLD_BLOCK as i64 - 1, -1].map(|bound| self.b.word(bound));
        let least = self.b.select(cached, least, never);
        self.b.below(least, left)
    }

    /// Runs any number of blocks, and leaves their tree's slots in the bottom entries.
    fn block_by_block(&mut self, run: Run<'a>, from: Value, to: Value, folds: &[Fold]) {
        let others = lanevm_isa::analysis::outer_writes(run.stmt).into_iter();
        let vars: Vec<Var> = others.filter(|&reg| folds.iter().all(|fold| fold.reg != reg)).map(Var::Reg).collect();
        let zero = self.b.word(0);
        let initial: Values = [from, zero, zero].into_iter().chain(self.gather(&vars)).collect();
        let open = self.b.begin_loop(&initial);
        let [start, number, height] = [0, 1, 2].map(|position| open.carried[position]);
        self.scatter(&vars, &open.carried[3..]);

        let lanes = self.plan.of_loop(run.stmt.id).lanes.as_ref();
        let pairing = lanes.filter(|_| self.shape(run).pairs_blocks && !self.can_fail(run));
        let left = self.b.sub(to, start);
        let paired = if pairing.is_some() { self.has_pair(left) } else { self.b.constant(Ty::scalar(Type::Bool), 0) };
        let (one, doublings) = (self.b.word(1), self.b.convert(paired, Type::I64));
        let count = self.b.add(one, doublings);
        let whole = self.b.with(Op::Mul, count, FOLD_BLOCK as i64);
        let (mut more, full_end) = (self.b.below(whole, left), self.b.add(start, whole));
        let end = self.b.select(more, full_end, to);
        let raised = self.at_height(folds, height);
        match pairing {
            Some(analysis) => self.either(
                paired,
                Scope::Branch,
                &vars,
                |this| this.two_blocks(run, analysis, start, &raised),
                |this| this.one_block(run, start, end, &raised),
            ),
            None => self.one_block(run, start, end, &raised),
        }
        if self.lanes.mask.is_some() && self.lanes.vector.is_some_and(|vector| vector.can_fail) {
            let abandoned = self.only_failed_lanes_left(run, end);
            let wanted = self.b.not(abandoned);
            more = self.b.and(more, wanted);
        }

        let next = self.b.add(number, count);
        if lanes.is_some() {
            self.poll(run, end, 2 * FOLD_BLOCK);
        }
        let carries = self.b.prim(Prim::TrailingZeros, Ty::WORD, &[next]);
        let carries = self.b.sub(carries, doublings);
        let kept = self.b.sub(height, carries);
        let bottom = self.b.select(more, kept, zero);
        let any = self.b.ne(height, bottom);
        self.only_if(any, &[], |this| {
            let merging = this.b.begin_loop(&[height]);
            let below = this.b.with(Op::Sub, merging.carried[0], 1);
            this.at_height(folds, below).iter().for_each(|fold| this.merge_into(fold));
            let again = this.b.ne(below, bottom);
            this.b.end_loop(merging, again, &[below]);
        });
        let raised = self.b.with(Op::Add, bottom, 1);
        let values: Values = [end, next, raised].into_iter().chain(self.gather(&vars)).collect();
        let last = self.b.end_loop(open, more, &values);
        self.scatter(&vars, &last[3..]);
    }

    /// Folds the entry above the top one into it.
    fn merge_into(&mut self, fold: &Fold) {
        let (count, ty) = fold.pieces();
        for offset in (0..count as usize).map(|piece| piece * ty.bytes()) {
            let sides = [offset, offset + fold.entry_bytes()].map(|bytes| self.b.load(fold.at(bytes), ty));
            let merged = self.b.compute(fold.op.op(), &sides);
            self.b.store(fold.at(offset), merged);
        }
    }
}
