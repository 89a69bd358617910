//! Steps that fold the iterations of a `LOOP.PAR`, in the order that `RED` specifies.
//!
//! Finished blocks of iterations wait on a stack, like the bits of a binary counter: two subtrees of equal size merge
//! at once, and the rest merge from the top down at the end. That is the tree which splits at the largest power of two.

use super::compute::Operation;
use crate::engine::interpreter::worker::{Block, Input, Step, Word, Worker};
use crate::runtime::PARTIAL_BYTES;
use lanevm_elements::{FoldRows, GROUP, Kernel, Source, Summand, with_width};
use lanevm_isa::analysis::{FOLD_BLOCK, FOLD_HALVES, FOLD_SLOTS};
use lanevm_isa::meaning::Element;
use lanevm_isa::{RedOp, Type};
use std::ops::{Add, Mul, Range};

/// The bytes of a stack for a loop of at most `trips` iterations.
pub fn stack_bytes(ty: Type, trips: u64) -> usize {
    ((trips / FOLD_BLOCK + 1).ilog2() as usize + 1) * FOLD_SLOTS * ty.bytes()
}

/// The level of the stack that takes the iteration after `count` others.
#[inline]
fn top(count: u64) -> usize {
    (count / FOLD_BLOCK).count_ones() as usize
}

/// The levels that merge into the one below, in order, when a block ends with `count` iterations done.
#[inline]
fn carries(count: u64) -> impl Iterator<Item = usize> {
    (top(count)..=top(count - 1)).rev()
}

/// Where the result of a [`SharedFold`] goes.
#[derive(Clone, Copy)]
pub enum Total {
    Word(Word),
    /// To the runtime, as the chunk's partial result for the reduction at this position.
    Partial(usize),
}

/// A float sum or product with one result: that of the lane loop, or of a loop whose iterations give scalars.
#[derive(Clone, Copy)]
pub struct SharedFold {
    pub op: RedOp,
    pub ty: Type,
    /// The offset of its stack.
    pub stack: usize,
    /// Holds the number of iterations so far.
    pub count: Word,
    pub total: Total,
}

/// The steps of a fold: before the loop, at the end of its body, and after it.
pub struct FoldSteps {
    pub begin: Step,
    pub push: Step,
    pub finish: Step,
}

impl SharedFold {
    /// `values` is one iteration's value, or a block with one for each lane.
    pub fn steps(self, values: Input) -> FoldSteps {
        match (self.op, self.ty) {
            (RedOp::Add, Type::F32) => self.typed_steps(values, f32::add, f32::add_rows),
            (RedOp::Add, _) => self.typed_steps(values, f64::add, f64::add_rows),
            (_, Type::F32) => self.typed_steps(values, f32::mul, f32::multiply_rows),
            _ => self.typed_steps(values, f64::mul, f64::multiply_rows),
        }
    }

    fn typed_steps<T: Element, F>(self, values: Input, op: F, rows: FoldRows<T>) -> FoldSteps
    where
        F: Fn(T, T) -> T + Copy + Send + Sync + 'static,
    {
        let fold = TypedFold { fold: self, op, rows, identity: T::from_word(self.op.identity(self.ty).bits()) };
        let push = match values {
            Input::Word(word) => Step::plain(move |worker| fold.push_one(worker, T::from_word(worker.get(word)))),
            Input::Block(block) => Step::plain(move |worker| {
                // SAFETY: at the end of the lane loop's body, the active lanes are those from 0 to the window's end.
                let values = unsafe { std::slice::from_raw_parts(worker.lanes(block), worker.active.window().end) };
                values.chunks(FOLD_BLOCK as usize).for_each(|values| fold.push_many(worker, values));
            }),
        };
        let begin = Step::plain(move |worker| fold.begin(worker));
        FoldSteps { begin, push, finish: Step::plain(move |worker| fold.finish(worker)) }
    }
}

type Slots<T> = [T; FOLD_SLOTS];

#[derive(Clone, Copy)]
struct TypedFold<T, F> {
    fold: SharedFold,
    op: F,
    rows: FoldRows<T>,
    identity: T,
}

impl<T: Element, F: Fn(T, T) -> T> TypedFold<T, F> {
    #[inline(always)]
    fn level<'w>(&self, worker: &'w mut Worker, level: usize) -> &'w mut Slots<T> {
        // SAFETY: the stack has the levels that the loop's trips can reach, and the worker is borrowed meanwhile.
        unsafe { &mut *worker.fold_state::<Slots<T>>(self.fold.stack).add(level) }
    }

    #[inline(always)]
    fn fold_in(&self, slots: &mut [T], values: &[T]) {
        slots.iter_mut().zip(values).for_each(|(slot, &value)| *slot = (self.op)(*slot, value));
    }

    fn merge_down(&self, worker: &mut Worker, level: usize) {
        let upper = *self.level(worker, level);
        self.fold_in(self.level(worker, level - 1), &upper);
    }

    fn begin(&self, worker: &mut Worker) {
        let first = if let Total::Partial(_) = self.fold.total { worker.share().chunk.ranges[0][0] } else { 0 };
        worker.set(self.fold.count, first % FOLD_SLOTS as u64);
        *self.level(worker, 0) = [self.identity; _];
    }

    #[inline(always)]
    fn advance(&self, worker: &mut Worker, count: u64) {
        worker.set(self.fold.count, count);
        if count.is_multiple_of(FOLD_BLOCK) {
            carries(count).for_each(|level| self.merge_down(worker, level));
            *self.level(worker, top(count)) = [self.identity; _];
        }
    }

    fn push_one(&self, worker: &mut Worker, value: T) {
        let count = worker.get(self.fold.count);
        let slot = &mut self.level(worker, top(count))[count as usize % FOLD_SLOTS];
        *slot = (self.op)(*slot, value);
        self.advance(worker, count + 1);
    }

    /// `values` start at slot 0, and lie within one block.
    fn push_many(&self, worker: &mut Worker, values: &[T]) {
        let count = worker.get(self.fold.count);
        let level = self.level(worker, top(count));
        let (rows, rest) = values.as_chunks();
        (self.rows)(level, rows);
        self.fold_in(level, rest);
        self.advance(worker, count + values.len() as u64);
    }

    fn finish(&self, worker: &mut Worker) {
        (1..=top(worker.get(self.fold.count))).rev().for_each(|level| self.merge_down(worker, level));
        let mut slots = *self.level(worker, 0);
        match self.fold.total {
            // SAFETY: the runtime gives each reduction room for its slots.
            Total::Partial(position) => unsafe { partial::<Slots<T>>(worker, position).write(slots) },
            Total::Word(word) => {
                for half in FOLD_HALVES {
                    let (lower, upper) = slots.split_at_mut(half);
                    self.fold_in(lower, upper);
                }
                worker.set(word, slots[0].to_word());
            }
        }
    }
}

fn partial<T>(worker: &Worker, position: usize) -> *mut T {
    worker.share().partials.wrapping_add(position * PARTIAL_BYTES).cast()
}

/// Gives the runtime a chunk's result for a reduction that may fold in any order.
pub fn write_partial(position: usize, value: Word) -> Step {
    // SAFETY: the runtime gives each reduction room for more than a word.
    Step::plain(move |worker| unsafe { partial::<u64>(worker, position).write(worker.get(value)) })
}

/// Folds the active lanes of `block`, a power of two of them from lane 0, in any order. It overwrites them.
pub fn across_lanes(op: RedOp, ty: Type, block: Block, total: Word) -> Step {
    let kernel = Kernel::new(op.op(), ty, ty);
    with_width!(ty, T => Step::plain(move |worker| {
        let (lanes, mut half) = (worker.room::<T>(block), worker.active.window().end / 2);
        // SAFETY: a block has room for at least two groups, and what lands beyond `half` lanes is never used.
        unsafe {
            while half > 0 {
                let (lower, upper) = (Source::lanes(lanes.cast()), Source::lanes(lanes.add(half).cast()));
                kernel.groups(lanes.cast(), &[lower, upper, upper], 0..half.div_ceil(GROUP));
                half /= 2;
            }
            worker.set(total, lanes.read().to_word());
        }
    }))
}

/// A float sum or product of a loop inside the lane loop, with a result for each lane. Each slot is a row of lanes.
///
/// A lane that has run its trips adds nothing more, which is the same as folding in the identity.
#[derive(Clone, Copy)]
pub struct LaneFold {
    pub op: RedOp,
    pub ty: Type,
    /// The offset of its stack, in bytes for each lane.
    pub stack: usize,
    /// Holds the number of iterations so far.
    pub count: Word,
    /// Hold the ends of the range of groups that entered the loop.
    pub groups: [Word; 2],
    /// Whether lanes may have different numbers of trips.
    pub ragged: bool,
    pub total: Block,
}

impl LaneFold {
    pub fn steps(self, values: Input) -> FoldSteps {
        let (combine, copy) = (Kernel::new(self.op.op(), self.ty, self.ty), Kernel::copy(self.ty));
        let (add, identity) = (Operation::new(combine, self.ty, self.ragged), self.op.identity(self.ty).bits());
        let begin = Step::plain(move |worker| {
            let groups = worker.active.groups();
            worker.set(self.groups[0], groups.start as u64);
            worker.set(self.groups[1], groups.end as u64);
            worker.set(self.count, 0);
        });
        let push = Step::plain(move |worker| {
            let count = worker.get(self.count);
            let (row, values) = (self.row(worker, top(count), count as usize % FOLD_SLOTS), worker.source(values));
            // SAFETY: a row has room for every lane, and a block is valid over the active groups.
            unsafe {
                if count % FOLD_BLOCK < FOLD_SLOTS as u64 {
                    copy.groups(row, &[Source::word(&identity); 3], self.entered(worker));
                }
                add.apply(worker, row, &[Source::lanes(row), values, values]);
            }
            worker.set(self.count, count + 1);
            if (count + 1).is_multiple_of(FOLD_BLOCK) {
                carries(count + 1).for_each(|level| self.merge_down(worker, combine, level, FOLD_SLOTS));
            }
        });
        // Slots that got no iteration are left out instead of being filled, so that a short loop is cheap.
        let finish = Step::plain(move |worker| {
            let count = worker.get(self.count);
            let filled = |iterations: u64| iterations.min(FOLD_SLOTS as u64) as usize;
            for level in (1..=top(count)).rev() {
                let slots = if level == top(count) { filled(count % FOLD_BLOCK) } else { FOLD_SLOTS };
                self.merge_down(worker, combine, level, slots);
            }
            for half in FOLD_HALVES {
                (half..filled(count).min(2 * half))
                    .for_each(|slot| self.merge(worker, combine, [0, slot - half], [0, slot]));
            }
            let result = if count == 0 { Source::word(&identity) } else { Source::lanes(self.row(worker, 0, 0)) };
            // SAFETY: a row and a block have room for every lane.
            unsafe { copy.groups(worker.room(self.total), &[result; 3], worker.active.groups()) };
        });
        FoldSteps { begin, push, finish }
    }

    fn entered(&self, worker: &Worker) -> Range<usize> {
        worker.get(self.groups[0]) as usize..worker.get(self.groups[1]) as usize
    }

    fn row(&self, worker: &Worker, level: usize, slot: usize) -> *mut u8 {
        worker.lane_state(self.stack + (level * FOLD_SLOTS + slot) * self.ty.bytes())
    }

    /// Folds one row into another, each given as `[level, slot]`.
    fn merge(&self, worker: &Worker, combine: Kernel, into: [usize; 2], from: [usize; 2]) {
        let (into, from) = (self.row(worker, into[0], into[1]), Source::lanes(self.row(worker, from[0], from[1])));
        // SAFETY: the stack has the levels that the loop's trips can reach, and a row has room for every lane.
        unsafe { combine.groups(into, &[Source::lanes(into), from, from], self.entered(worker)) };
    }

    fn merge_down(&self, worker: &Worker, combine: Kernel, level: usize, slots: usize) {
        (0..slots).for_each(|slot| self.merge(worker, combine, [level - 1, slot], [level, slot]));
    }
}
