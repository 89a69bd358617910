//! Drops most of the entries that cannot be among the first k.
//!
//! Cut the row in k stretches. The greatest of their minima has at least k keys at or below it, and in a shuffled row
//! only about k ln k. A row that is nearly in order keeps most of its entries, and is then sorted in full.

use super::Sorter;
use crate::code::{Code, plus};
use lanevm_isa::{Builder, Index, Op, Operand, RedOp, Reg, Type};

/// With shorter stretches, too many entries stay for the two passes to pay.
const MIN_STRETCH: i64 = 8;

/// The entries that one vector test passes over.
const BLOCK: i64 = 64;

impl Sorter {
    /// Moves the entries that stay to the front, in their order, and gives their number.
    pub(super) fn select(&self, b: &mut Builder, wanted: Operand) -> Reg {
        let (count, wanted) = (b.variable("count", Type::I64, self.length), b.compute("wanted", Op::Mov, &[wanted]));
        let stretch = b.binary("stretch", Op::Div, self.length, wanted);
        let worthwhile = b.binary("worthwhile", Op::Ge, stretch, MIN_STRETCH);
        b.only_if(worthwhile, |b| {
            let limit = b.variable("limit", self.order.key_type(), !self.order.greatest_key());
            b.for_each("part", false, 0, wanted, 1, |b, part| {
                let start = b.binary("start", Op::Mul, part, stretch);
                let least = self.least(b, start, plus(start, stretch));
                b.update(limit, Op::Max, least);
            });
            b.set(count, 0);
            b.for_each("start", false, 0, self.length, BLOCK, |b, start| {
                let end = b.binary("end", Op::Add, start, BLOCK);
                b.update(end, Op::Min, self.length);
                let least = self.least(b, start, end.into());
                let any = b.binary("any", Op::Le, least, limit);
                b.only_if(any, |b| {
                    b.for_each("at", false, start, end, 1, |b, at| {
                        let entry = self.load(b, at);
                        self.store(b, count, entry);
                        let stays = b.binary("stays", Op::Le, entry.key, limit);
                        let advance = b.cast(Type::I64, stays);
                        b.update(count, Op::Add, advance);
                    });
                });
            });
        });
        count
    }

    fn least(&self, b: &mut Builder, start: Reg, end: Index) -> Reg {
        let least = b.variable("least", self.order.key_type(), self.order.greatest_key());
        b.for_each("at", true, start, end, 1, |b, at| {
            let key = b.load("key", self.keys, [at]);
            b.reduce(RedOp::Min, least, key);
        });
        least
    }
}
