//! Sorts a short row by counting the keys that go before each. That is quadratic, but has no branch and fills vectors.

use super::{Sorter, scratch, take};
use crate::code::{Code, plus};
use lanevm_isa::{Builder, Op, Reg, Type};

/// Up to this many bytes of keys, ranking was quicker than a radix sort on AVX2. A rank fits a byte.
const RANKED_BYTES: i64 = 768;

impl Sorter {
    pub(super) fn longest_ranked(&self) -> i64 {
        RANKED_BYTES / self.order.key_type().bytes() as i64
    }

    /// Sorts the first `count` entries into the second half.
    pub(super) fn rank(&self, b: &mut Builder, count: Reg) {
        let (ty, most) = (self.order.key_type(), self.longest_ranked());
        let ranks = scratch(b, "ranks", Type::U8, most.into());
        let count = b.binary("few", Op::Min, count, most);
        b.for_each("own", true, 0, count, 1, |b, own| {
            let (key, rank) = (b.load("key", self.keys, [own]), b.variable("rank", ty, 0));
            b.for_each("other", false, 0, count, 1, |b, other| {
                let rival = b.load("rival", self.keys, [other]);
                let below = b.binary("below", Op::Lt, rival, key);
                let step = b.cast(ty, below);
                b.update(rank, Op::Add, step);
            });
            let rank = b.cast(Type::U8, rank);
            b.store(ranks, [own], rank);
        });
        // Equal keys have one rank, and take the places from it on.
        let taken = scratch(b, "taken", Type::U8, (i64::from(u8::MAX) + 1).into());
        b.for_each("own", false, 0, count, 1, |b, own| {
            let (entry, rank) = (self.load(b, own), b.load("rank", ranks, [own]));
            let tied = take(b, taken, rank);
            self.store(b, plus(plus(self.length, rank), tied), entry);
        });
        b.set(self.from, self.length);
    }
}
