//! Drops most of the entries that cannot be among the first k.
//!
//! Cut the line in k stretches. The greatest of their minima has at least k keys at or below it, and in a shuffled line
//! only about k ln k. A line that is nearly in order keeps most of its entries.

use super::entries::Entries;
use super::key::greatest;
use crate::blocks::Length;
use crate::code::{Code, plus};
use lanevm_isa::{Builder, Index, Op, RedOp, Reg, Type};

/// With shorter stretches, too many entries stay for the two passes to pay.
const MIN_STRETCH: i64 = 8;

/// The entries that one vector test passes over.
const BLOCK: i64 = 64;

/// Of the first `count` entries, moves those that stay to the front, in their order. `count` becomes their number.
pub(super) fn keep_least(b: &mut Builder, entries: Entries, count: Reg, wanted: Length) {
    let (length, wanted) = (b.variable("length", Type::I64, count), wanted.register(b));
    let stretch = b.binary("stretch", Op::Div, length, wanted);
    let worthwhile = b.binary("worthwhile", Op::Ge, stretch, MIN_STRETCH);
    b.only_if(worthwhile, |b| {
        let ty = entries.key_type(b);
        let limit = b.variable("limit", ty, !greatest(ty));
        b.for_each("part", false, 0, wanted, 1, |b, part| {
            let start = b.binary("start", Op::Mul, part, stretch);
            let least = least(b, entries, start, plus(start, stretch));
            b.update(limit, Op::Max, least);
        });
        b.set(count, 0);
        b.for_each("start", false, 0, length, BLOCK, |b, start| {
            let end = b.binary("end", Op::Add, start, BLOCK);
            b.update(end, Op::Min, length);
            let least = least(b, entries, start, end.into());
            let any = b.binary("any", Op::Le, least, limit);
            b.only_if(any, |b| {
                b.for_each("at", false, start, end, 1, |b, at| {
                    let entry = entries.load(b, [at]);
                    entries.store(b, [count], entry);
                    let stays = b.binary("stays", Op::Le, entry.key, limit);
                    let advance = b.cast(Type::I64, stays);
                    b.update(count, Op::Add, advance);
                });
            });
        });
    });
}

fn least(b: &mut Builder, entries: Entries, start: Reg, end: Index) -> Reg {
    let ty = entries.key_type(b);
    let least = b.variable("least", ty, greatest(ty));
    b.for_each("at", true, start, end, 1, |b, at| {
        let key = b.load("key", entries.keys, [at]);
        b.reduce(RedOp::Min, least, key);
    });
    least
}
