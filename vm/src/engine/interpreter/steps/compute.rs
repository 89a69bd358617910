//! Steps that compute values.

use super::lanes_where;
use crate::engine::interpreter::worker::{Block, Input, Step, Word, Worker};
use lanevm_elements::{Blend, GROUP, Kernel, Source, blend, with_width};
use lanevm_isa::Type;
use lanevm_isa::math::SlowPath;
use lanevm_isa::meaning::Element;

/// An instruction over lanes, and whether inactive lanes of its destination must keep their values.
#[derive(Clone, Copy)]
pub struct Operation {
    kernel: Kernel,
    blend: Option<Blend>,
}

impl Operation {
    pub fn new(kernel: Kernel, result: Type, masked: bool) -> Operation {
        Operation { kernel, blend: masked.then(|| blend(result)) }
    }

    /// `to` and `sources` must be valid over the active groups.
    #[inline(always)]
    pub(super) unsafe fn apply(&self, worker: &mut Worker, to: *mut u8, sources: &[Source; 3]) {
        // SAFETY: the caller vouches for all but the spare block, which has room for any type.
        unsafe {
            match self.blend {
                Some(blend) if !worker.active.fills_groups() => {
                    let spare = worker.room(Block::SPARE);
                    self.kernel.groups(spare, sources, worker.active.groups());
                    blend(to, spare, &worker.active);
                }
                _ => self.kernel.groups(to, sources, worker.active.groups()),
            }
        }
    }
}

pub fn lanes(operation: Operation, to: Block, [a, b, c]: [Input; 3]) -> Step {
    Step::plain(move |worker| {
        let sources = [worker.source(a), worker.source(b), worker.source(c)];
        let to = worker.room(to);
        // SAFETY: blocks are valid over the active groups.
        unsafe { operation.apply(worker, to, &sources) };
    })
}

/// Writes out `base + lane * stride`.
pub fn ramp(to: Block, base: Word, stride: Word) -> Step {
    Step::plain(move |worker| {
        let (stride, groups) = (worker.get(stride), worker.active.groups());
        let first = worker.get(base).wrapping_add(stride.wrapping_mul((groups.start * GROUP) as u64));
        let start = worker.room::<u64>(to).wrapping_add(groups.start * GROUP);
        // SAFETY: a block has room for a word in each lane.
        let lanes = unsafe { std::slice::from_raw_parts_mut(start.cast(), groups.len() * GROUP) };
        lanevm_elements::ramp(lanes, first, stride);
    })
}

/// A recipe's slow path as a function of words.
fn on_words(ty: Type, function: SlowPath) -> impl Fn(u64) -> u64 {
    move |word| match ty {
        Type::F32 => (function(f32::from_word(word).into()) as f32).to_word(),
        _ => function(f64::from_word(word)).to_word(),
    }
}

/// `function(argument)` if `when` is true, else `usual`.
pub fn rare_scalar(ty: Type, function: SlowPath, to: Word, [when, argument, usual]: [Word; 3]) -> Step {
    let function = on_words(ty, function);
    Step::plain(move |worker| {
        worker.set(to, if worker.get(when) != 0 { function(worker.get(argument)) } else { worker.get(usual) });
    })
}

/// Replaces the lanes of `to` in which `when` is true with `function(argument)`.
pub fn rare_lanes(ty: Type, function: SlowPath, to: Block, when: Input, argument: Block) -> Step {
    let function = on_words(ty, function);
    with_width!(ty, T => Step::plain(move |worker| {
        let (argument, to) = (worker.lanes::<T>(argument), worker.room::<T>(to));
        lanes_where(worker, when, true).for_each(|lane| {
            // SAFETY: blocks are valid in the active lanes.
            unsafe { *to.add(lane) = T::from_word(function(argument.wrapping_add(lane).read().to_word())) };
        });
    }))
}
