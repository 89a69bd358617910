//! Bounds on a function's size, which keep the time and the memory of compiling in step with the program.

use super::{Exit, Function};

/// The most values and arguments of jumps. Emitting one takes up to about 800 bytes.
pub const MAX_VALUES: usize = 600_000;

/// The most pairs of a value and a block that it lives through. Register allocation takes time for each.
const MAX_CROSSINGS: usize = 4_000_000;

impl Function {
    /// Whether so many values live across so many blocks that allocating registers would take seconds.
    pub fn is_too_tangled(&self) -> bool {
        if self.values.len().saturating_mul(self.order.len()) <= MAX_CROSSINGS {
            return false;
        }
        // By value: the positions of the block that defines it, and of the last that uses it.
        let mut lives = vec![None; self.values.len()];
        for (position, block) in self.order.iter().map(|&id| self.block(id)).enumerate() {
            block.params.iter().chain(&block.body).for_each(|value| lives[value.0 as usize] = Some([position; 2]));
            let condition = if let Exit::Branch(condition, _) = block.exit { Some(condition) } else { None };
            let passed = block.exit.edges().iter().flat_map(|edge| edge.args.iter().copied()).chain(condition);
            for used in block.body.iter().flat_map(|&value| self.inst(value).operands()).chain(passed) {
                lives[used.0 as usize].iter_mut().for_each(|life| life[1] = position);
            }
        }
        lives.into_iter().flatten().map(|[first, last]| last - first).sum::<usize>() > MAX_CROSSINGS
    }
}
