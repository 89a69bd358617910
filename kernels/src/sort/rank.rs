//! Sorts one short line by counting the keys that go before each. That is quadratic, but has no branch and fills vectors.

use super::entries::{Entries, scratch, take};
use crate::code::{Code, plus};
use lanevm_isa::{Builder, Op, Reg, Type};

/// Up to this many keys, ranking is quicker than a network whose lanes are mostly idle. A rank fits any key's type.
pub(super) const LONGEST: i64 = 96;

/// Sorts the first `count` entries, which are at most [`LONGEST`].
pub(super) fn sort(b: &mut Builder, entries: Entries, count: Reg) {
    let ty = entries.key_type(b);
    let room = b.draft()[entries.keys].shape[0].constant().map_or(LONGEST, |room| room.min(LONGEST));
    let count = b.binary("few", Op::Min, count, room);
    let (ranks, spare) = (scratch(b, "ranks", Type::U8, room), entries.spare(b, room.into()));
    b.for_each("own", true, 0, count, 1, |b, own| {
        let (entry, rank) = (entries.load(b, [own]), b.variable("rank", ty, 0));
        b.for_each("other", false, 0, count, 1, |b, other| {
            let rival = b.load("rival", entries.keys, [other]);
            let below = b.binary("below", Op::Lt, rival, entry.key);
            let step = b.cast(ty, below);
            b.update(rank, Op::Add, step);
        });
        let rank = b.cast(Type::U8, rank);
        b.store(ranks, [own], rank);
        spare.store(b, [own], entry);
    });
    // Equal keys have one rank, and take the places from it on.
    let taken = scratch(b, "taken", Type::U8, room);
    b.for_each("own", false, 0, count, 1, |b, own| {
        let (entry, rank) = (spare.load(b, [own]), b.load("rank", ranks, [own]));
        let tied = take(b, taken, rank);
        entries.store(b, [plus(rank, tied)], entry);
    });
}
