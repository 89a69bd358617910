//! What each step does when it runs. Every function here makes one from operands that are already resolved.

pub(super) mod compute;
pub(super) mod control;
pub(super) mod declare;
pub(super) mod fold;
pub(super) mod memory;
pub(super) mod wrap;

use super::worker::{Block, Input, Word, Worker};
use lanevm_elements::Mask;

/// An `i64` for each lane.
#[derive(Clone, Copy)]
pub(super) enum Integers {
    /// `base + lane * stride`, wrapping.
    Linear {
        base: Word,
        stride: Word,
    },
    Block(Block),
}

/// The active lanes in which the `bool` operand `condition` is `wanted`.
#[inline]
fn lanes_where(worker: &Worker, condition: Input, wanted: bool) -> Mask {
    let mut lanes = worker.active;
    match condition {
        Input::Word(word) if (worker.get(word) != 0) == wanted => {}
        Input::Word(_) => lanes = Mask::first(0),
        // SAFETY: a block is valid over the active groups.
        Input::Block(block) => unsafe { lanes.keep_where(worker.lanes(block), wanted) },
    }
    lanes
}
