//! Moves each pass of a comparison to other pages of memory.
//!
//! Which physical pages hold the arrays changes a cache-sized kernel's time by up to a tenth. The allocator hands a new
//! pass the pages of the last, so one process would keep its luck through every repeat, and pass for a regression.

use std::collections::VecDeque;

/// Small enough to come from the allocator's heap, where the freed arrays lie.
const BLOCK_BYTES: usize = 64 << 10;

/// More than a second-level cache each time, and a dozen times that in all.
const BLOCKS_TAKEN: usize = 48;
const BLOCKS_KEPT: usize = 12 * BLOCKS_TAKEN;

#[derive(Default)]
pub struct Ballast(VecDeque<Vec<u8>>);

impl Ballast {
    /// Occupies the memory that was freed last.
    pub fn shift(&mut self) {
        self.0.extend(std::iter::repeat_with(|| vec![1; BLOCK_BYTES]).take(BLOCKS_TAKEN));
        self.0.drain(..self.0.len().saturating_sub(BLOCKS_KEPT));
    }
}
