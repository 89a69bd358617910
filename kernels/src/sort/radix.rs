//! Sorts a long row digit by digit, from the least significant.
//!
//! The first attempt sorts by the leading bits alone, which tell nearly all keys apart, and inserts the few that are
//! left out of order. If there prove to be many, a second attempt sorts by every bit.

use super::{Sorter, scratch, take};
use crate::code::{Code, plus};
use lanevm_isa::{Buf, Builder, Index, Op, RedOp, Reg, Scalar, Type};

/// The widest digit. Its counters fit the first-level cache, and a line for each bucket fits the second.
const DIGIT_BITS: i64 = 11;

/// The moves for each element after which insertion gives up.
const MOVES_PER_ELEMENT: i64 = 4;

/// The digit of a pass: `(key - least) >> shift`, modulo `buckets`.
#[derive(Clone, Copy)]
struct Digit {
    least: Reg,
    shift: Reg,
    buckets: Reg,
    /// Each key's digit, found in a loop that fills vectors.
    digits: Buf,
    /// For each bucket, its size and then its next free place.
    counts: Buf,
}

/// The number of bits up to the highest that is set, as an `i64`.
fn bit_length(b: &mut Builder, name: &str, value: Reg) -> Reg {
    let (bits, zeros) = (b.draft()[value].ty.bits(), b.compute("zeros", Op::Clz, &[value.into()]));
    let (length, zeros) = (b.variable(name, Type::I64, i64::from(bits)), b.cast(Type::I64, zeros));
    b.update(length, Op::Sub, zeros);
    length
}

fn divide_up(b: &mut Builder, name: &str, dividend: Reg, divisor: Reg) -> Reg {
    let quotient = b.binary(name, Op::Add, dividend, divisor);
    b.update(quotient, Op::Sub, 1);
    b.update(quotient, Op::Div, divisor);
    quotient
}

impl Sorter {
    /// The bits, beyond those that count the keys, that the first attempt sorts by. Most of an exponent is wasted.
    fn spare_bits(&self) -> i64 {
        match self.order.ty {
            Type::F64 => 12,
            Type::F32 => 9,
            _ => 3,
        }
    }

    /// Sorts the first `count` entries, of which there are several.
    pub(super) fn radix(&self, b: &mut Builder, count: Reg) {
        let ty = self.order.key_type();
        let least = b.variable("least", ty, self.order.greatest_key());
        let greatest = b.variable("greatest", ty, !self.order.greatest_key());
        b.for_each("at", true, 0, count, 1, |b, at| {
            let key = b.load("key", self.keys, [at]);
            b.reduce(RedOp::Min, least, key);
            b.reduce(RedOp::Max, greatest, key);
        });
        let span = b.binary("span", Op::Sub, greatest, least);
        let (bits, count_bits) = (bit_length(b, "bits", span), bit_length(b, "count_bits", count));
        // More buckets than keys would cost more to add up than they save.
        let widest = b.binary("widest", Op::Sub, count_bits, 1);
        b.update(widest, Op::Min, DIGIT_BITS);
        let used = b.binary("used", Op::Add, count_bits, self.spare_bits());
        b.update(used, Op::Min, bits);
        let digits = scratch(b, "digits", Type::U16, self.capacity.clone());
        let counts = scratch(b, "counts", Type::U32, (1 << DIGIT_BITS).into());
        b.for_each("attempt", false, 0, 2, 1, |b, _| {
            let passes = divide_up(b, "passes", used, widest);
            let width = divide_up(b, "width", used, passes);
            let covered = b.binary("covered", Op::Mul, passes, width);
            let skipped = b.binary("skipped", Op::Sub, bits, covered);
            b.update(skipped, Op::Max, 0);
            let buckets = b.variable("buckets", Type::I64, 1);
            b.update(buckets, Op::Shl, width);
            b.update(buckets, Op::Min, 1 << DIGIT_BITS);
            let shift = b.variable("shift", Type::I64, skipped);
            b.for_each("pass", false, 0, passes, 1, |b, _| {
                self.pass(b, count, Digit { least, shift, buckets, digits, counts });
                b.update(shift, Op::Add, width);
            });
            b.break_if(Op::Eq, skipped, 0);
            let moves_left = self.insert(b, count);
            b.break_if(Op::Ge, moves_left, 0);
            b.set(used, bits);
        });
    }

    /// Moves the row to the other half, in the order of one digit.
    fn pass(&self, b: &mut Builder, count: Reg, digit: Digit) {
        let Digit { least, shift, buckets, digits, counts } = digit;
        let unsigned = self.order.key_type().unsigned();
        let last = b.binary("last", Op::Sub, buckets, 1);
        let [shift, mask] = [shift, last].map(|part| b.cast(unsigned, part));
        b.for_each("at", true, 0, count, 1, |b, at| {
            let key = b.load("key", self.keys, [plus(self.from, at)]);
            let above = b.binary("above", Op::Sub, key, least);
            let digit = b.convert("digit", Op::Cvt, unsigned, above);
            b.update(digit, Op::Shr, shift);
            b.update(digit, Op::And, mask);
            let digit = b.cast(Type::U16, digit);
            b.store(digits, [at], digit);
        });
        let bucket = |b: &mut Builder, at: Reg| {
            let digit = b.load("digit", digits, [at]);
            // This changes nothing, but shows the range.
            b.binary("bucket", Op::And, digit, (1 << DIGIT_BITS) - 1)
        };
        b.for_each("bucket", true, 0, buckets, 1, |b, bucket| {
            b.store(counts, [bucket], Scalar::from_i64(Type::U32, 0))
        });
        b.for_each("at", false, 0, count, 1, |b, at| {
            let bucket = bucket(b, at);
            take(b, counts, bucket);
        });
        let total = b.variable("total", Type::U32, 0);
        b.for_each("bucket", false, 0, buckets, 1, |b, bucket| {
            let own = b.load("own", counts, [bucket]);
            b.store(counts, [bucket], total);
            b.update(total, Op::Add, own);
        });
        let to = b.binary("to", Op::Sub, self.length, self.from);
        b.for_each("at", false, 0, count, 1, |b, at| {
            let (entry, bucket) = (self.load(b, plus(self.from, at)), bucket(b, at));
            let slot = take(b, counts, bucket);
            self.store(b, plus(to, slot), entry);
        });
        b.set(self.from, to);
    }

    /// An insertion sort with a budget. Gives what is left of it, which is negative if it gave up.
    fn insert(&self, b: &mut Builder, count: Reg) -> Reg {
        let moves_left = b.binary("moves_left", Op::Mul, count, MOVES_PER_ELEMENT);
        let highest = b.load("highest", self.keys, [self.from]);
        b.for_each("at", false, 1, count, 1, |b, at| {
            let key = b.load("key", self.keys, [plus(self.from, at)]);
            let misplaced = b.binary("misplaced", Op::Lt, key, highest);
            b.update(highest, Op::Max, key);
            b.only_if(misplaced, |b| {
                let hole = b.binary("hole", Op::Add, self.from, at);
                let entry = self.load(b, hole);
                b.for_each("moved", false, 0, at, 1, |b, _| {
                    let before = self.load(b, Index { constant: -1, ..hole.into() });
                    b.break_if(Op::Le, before.key, key);
                    self.store(b, hole, before);
                    b.update(hole, Op::Sub, 1);
                    b.update(moves_left, Op::Sub, 1);
                });
                self.store(b, hole, entry);
                b.break_if(Op::Lt, moves_left, 0);
            });
        });
        moves_left
    }
}
