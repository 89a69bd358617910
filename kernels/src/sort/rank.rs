//! Sorts a short row by counting the keys that go before each. That is quadratic, but has no branch and fills vectors.

use super::Sorter;
use crate::code::{Code, plus};
use lanevm_isa::{Builder, Op, Reg, Type};

/// Up to this many bytes of keys, ranking was quicker than a radix sort on AVX2.
const RANKED_BYTES: i64 = 384;

impl Sorter {
    pub(super) fn longest_ranked(self) -> i64 {
        RANKED_BYTES / self.order.key_type().bytes() as i64
    }

    /// Sorts the first `count` entries into the second half.
    pub(super) fn rank(self, b: &mut Builder, count: Reg) {
        let ty = self.order.key_type();
        let ranks = self.counters(b, "ranks", self.longest_ranked());
        let count = b.binary("few", Op::Min, count, self.longest_ranked());
        b.for_each("own", true, 0, count, 1, |b, own| {
            let (key, own_number, rank) = (b.load("key", self.keys, [own]), b.cast(ty, own), b.variable("rank", ty, 0));
            b.for_each("other", false, 0, count, 1, |b, other| {
                let (rival, other_number) = (b.load("rival", self.keys, [other]), b.cast(ty, other));
                let (below, above) = (b.binary("below", Op::Lt, rival, key), b.binary("above", Op::Gt, rival, key));
                let (earlier, not_above) =
                    (b.binary("earlier", Op::Lt, other_number, own_number), b.compute("t", Op::Not, &[above.into()]));
                let wins_tie = b.binary("wins_tie", Op::And, earlier, not_above);
                let before = b.binary("before", Op::Or, below, wins_tie);
                let step = b.cast(ty, before);
                b.update(rank, Op::Add, step);
            });
            let rank = b.cast(Type::U32, rank);
            b.store(ranks, [own], rank);
        });
        b.for_each("own", false, 0, count, 1, |b, own| {
            let (entry, rank) = (self.load(b, own), b.load("rank", ranks, [own]));
            self.store(b, plus(self.length, rank), entry);
        });
        b.set(self.from, self.length);
    }
}
