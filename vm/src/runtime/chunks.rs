//! Cuts a threaded loop into chunks. Numbered in order, chunks follow the order of the iterations.

use lanevm_isa::analysis::{FOLD_BLOCK, FOLD_SLOTS};
use lanevm_schedule::MAX_SPLIT_LEVELS;

/// A loop of fewer whole granules than this cannot be shared evenly in them.
const FEW_GRANULES: u64 = 4;

/// The most chunks of a loop that reduces, each of which needs room for its partial results.
pub(super) const MAX_CHUNKS: usize = 512;

/// The iterations, counted from 0, that one call of a threaded loop's body runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Chunk {
    /// `[start, end]`, end excluded, of the loop and of each in its [`inner`](lanevm_schedule::Threading::inner)
    /// list. The first is never empty; the others are whole unless those before them hold one iteration.
    ///
    /// If the loop has a float sum or product, the first range either starts a [block](FOLD_BLOCK) and is a subtree of
    /// the fold, or lies within one group of [slots](FOLD_SLOTS). For a lane loop it starts at a multiple of 16.
    pub ranges: [[u64; 2]; MAX_SPLIT_LEVELS],
}

/// One level of a nest.
#[derive(Clone, Copy, Debug)]
pub(super) struct Level {
    pub trips: u64,
    /// Pieces are multiples of this, a power of two.
    pub granule: u64,
}

#[derive(Debug)]
pub(super) struct Split {
    whole: Chunk,
    /// The level that is cut into pieces. Those before it go one iteration to a chunk.
    level: usize,
    pub piece: u64,
    pieces: u64,
    pub count: u64,
}

impl Split {
    /// About `wanted` chunks, which is at most [`MAX_CHUNKS`]. `ordered` says that the first level folds floats.
    pub fn new(levels: &[Level], wanted: u64, ordered: bool) -> Split {
        let (mut level, mut outer) = (0, 1);
        while levels.get(level + 1).is_some_and(|next| next.trips > 0) && levels[level].trips < wanted.div_ceil(outer) {
            outer *= levels[level].trips;
            level += 1;
        }
        let Level { trips, granule } = levels[level];
        let even = trips.div_ceil(wanted.div_ceil(outer));
        let slots = FOLD_SLOTS as u64;
        let piece = if !ordered {
            // Short loops with heavy iterations gain more from sharing than they lose to short vectors.
            let granule = if trips / granule < FEW_GRANULES { granule.min(slots) } else { granule };
            even.checked_next_multiple_of(granule)
        } else if trips <= slots * MAX_CHUNKS as u64 && even < FOLD_BLOCK / 2 {
            Some(even.max(granule).min(slots).next_power_of_two())
        } else {
            even.max(FOLD_BLOCK).checked_next_power_of_two()
        };
        let piece = piece.unwrap_or(u64::MAX);
        let pieces = trips.div_ceil(piece);
        let ranges = std::array::from_fn(|level| [0, levels.get(level).map_or(0, |level| level.trips)]);
        Split { whole: Chunk { ranges }, level, piece, pieces, count: outer * pieces }
    }

    pub fn chunk(&self, number: u64) -> Chunk {
        let mut chunk = self.whole;
        let [start, end] = &mut chunk.ranges[self.level];
        *start = number % self.pieces * self.piece;
        *end = start.saturating_add(self.piece).min(*end);
        let mut outer = number / self.pieces;
        for range in chunk.ranges[..self.level].iter_mut().rev() {
            let trips = range[1];
            *range = [outer % trips, outer % trips + 1];
            outer /= trips;
        }
        chunk
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_hold_every_iteration_once_and_in_order() {
        for trips in [[1, 1, 1000], [3, 50, 7], [2, 1, 3], [100, 2, 2], [1, 5, 64]] {
            for wanted in [1, 2, 7, 16, 512] {
                let split = Split::new(&trips.map(|trips| Level { trips, granule: 1 }), wanted, false);
                let mut next = 0;
                for [a, b, c] in (0..split.count).map(|number| split.chunk(number).ranges) {
                    for (i, j) in (a[0]..a[1]).flat_map(|i| (b[0]..b[1]).map(move |j| (i, j))) {
                        assert_eq!((i * trips[1] + j) * trips[2] + c[0], next);
                        next += c[1] - c[0];
                    }
                }
                assert_eq!(next, trips.iter().product::<u64>());
            }
        }
    }

    #[test]
    fn ordered_chunks_are_subtrees_or_lie_within_the_slots() {
        for trips in [1, 17, 511, 513, 8192, 8193, 1 << 20, u64::MAX] {
            for (wanted, granule) in [(2, 1), (16, 64), (512, 1), (512, 64)] {
                let split = Split::new(&[Level { trips, granule }], wanted, true);
                assert!(split.piece.is_power_of_two() && (split.piece <= 16 || split.piece >= 512), "{split:?}");
                assert!(split.count <= MAX_CHUNKS as u64 && split.piece >= granule.min(16), "{split:?}");
            }
        }
    }
}
