//! Cuts a long piece into shorter ones, by moving its entries into buckets of equal width, in a stable way.
//!
//! Floats are mostly spread evenly by value, and not by their bits, of which the exponent wastes many. So their buckets
//! are equally wide by value, until that leaves most of them in one bucket.

use super::Order;
use super::entries::{Entries, bit_length, from_end, scratch, take};
use super::pieces::{Pieces, RUN};
use crate::code::Code;
use lanevm_isa::{Buf, Builder, Index, Op, Operand, RedOp, Reg, Scalar, Type};

/// A bucket gets 2^3 keys or somewhat fewer. So it may be many times as full as the mean, and still fit a run.
const BUCKET_BITS: i64 = 3;

/// A piece of under 2^17 keys stays in the second-level cache, and is cut into runs at once.
const CACHED_BITS: i64 = 17;

/// A longer piece is first cut into parts of 2^11 keys, but into 2^8 to 2^11 of them: each needs a cache line and a page.
const PART_BITS: i64 = 11;
const FEWEST_PARTS_BITS: i64 = 8;
const MOST_PARTS_BITS: i64 = 11;

/// The extreme keys of a piece.
#[derive(Clone, Copy)]
struct Extremes {
    least: Reg,
    greatest: Reg,
}

/// A copy of a piece, with the number of each entry's bucket.
#[derive(Clone, Copy)]
struct Labelled {
    entries: Entries,
    labels: Buf,
}

impl Order {
    /// Takes on the next piece, which has `size` entries and has left the stack. Either it is sorted, or its parts go
    /// on the stack.
    pub(super) fn cut(self, b: &mut Builder, all: Entries, size: Reg, pieces: Pieces) {
        let (start, size) = (b.variable("offset", Type::I64, pieces.start), b.variable("size", Type::I64, size));
        let piece = all.view(b, start.into(), &[size.into()]);
        let first = b.load("first", piece.keys, [0]);
        let [least, most] = ["least", "greatest"].map(|name| b.variable(name, self.key_type(), first));
        let [falls, holds] = ["falls", "holds"].map(|name| b.variable(name, self.key_type(), 0));
        b.for_each("at", true, 1, size, 1, |b, at| {
            let key = b.load("key", piece.keys, [at]);
            let before = b.load("before", piece.keys, [Index { constant: -1, ..at.into() }]);
            b.reduce(RedOp::Min, least, key);
            b.reduce(RedOp::Max, most, key);
            // Equal values may change places, but equal keys that have positions may not.
            for (found, op) in [(falls, Op::Lt), (holds, if self.positions { Op::Ge } else { Op::Gt })] {
                let test = b.binary("t", op, key, before);
                let flag = b.cast(self.key_type(), test);
                b.reduce(RedOp::Or, found, flag);
            }
        });
        let is_done = b.variable("is_done", Type::Bool, 1);
        let [falls, holds] = [falls, holds].map(|found| b.cast(Type::Bool, found));
        b.only_if(falls, |b| {
            b.branch(
                holds,
                |b| {
                    let is_exact = self.distribute(b, piece, size, Extremes { least, greatest: most }, pieces);
                    b.set(is_done, is_exact);
                },
                |b| reverse(b, piece, size),
            );
        });
        b.only_if(is_done, |b| b.update(pieces.start, Op::Add, size));
    }

    /// Gives whether each key had a bucket of its own. If not, the parts are on the stack.
    fn distribute(self, b: &mut Builder, piece: Entries, size: Reg, extremes: Extremes, pieces: Pieces) -> Reg {
        let span = b.binary("span", Op::Sub, extremes.greatest, extremes.least);
        let span_bits = bit_length(b, "span_bits", span);
        let bits = bucket_bits(b, size, span_bits);
        let (shift, buckets) = (b.binary("shift", Op::Sub, span_bits, bits), b.variable("buckets", Type::I64, 1));
        b.update(buckets, Op::Shl, bits);
        let is_exact = b.binary("is_exact", Op::Eq, shift, 0);

        let copy = Labelled { entries: piece.spare(b, size.into()), labels: scratch(b, "labels", Type::U16, size) };
        let by_bits = |b: &mut Builder| {
            let unsigned = self.key_type().unsigned();
            let shift = b.cast(unsigned, shift);
            copy.fill(b, piece, size, |b, key| {
                let above = b.binary("above", Op::Sub, key, extremes.least);
                let above = b.cast(unsigned, above);
                b.binary("label", Op::Shr, above, shift)
            });
        };
        let by_value = if self.is_real() {
            let [low, high] = [extremes.least, extremes.greatest].map(|key| self.as_float(b, key));
            let (ty, last) = (b.draft()[low].ty, b.binary("last", Op::Sub, buckets, 1));
            let (scale, width) = (b.cast(ty, last), b.binary("width", Op::Sub, high, low));
            b.update(scale, Op::Div, width);
            let doubled = b.binary("doubled", Op::Add, scale, scale);
            // This holds if the scale is finite and positive, so not if an element is infinite or NaN.
            let by_value = b.binary("by_value", Op::Gt, doubled, scale);
            let is_even = b.binary("is_even", Op::Ge, pieces.start, pieces.uneven_until);
            b.update(by_value, Op::And, is_even);
            let is_coarse = b.binary("is_coarse", Op::Gt, shift, 0);
            b.update(by_value, Op::And, is_coarse);
            let by_floats = |b: &mut Builder| {
                // A sum with this has its whole part in its low bits.
                let shifter =
                    Operand::from(Scalar::from_f64(ty, (1_u64 << if ty == Type::F32 { 23 } else { 52 }) as f64));
                copy.fill(b, piece, size, |b, key| {
                    let value = self.as_float(b, key);
                    let above = b.binary("above", Op::Sub, value, low);
                    let shifted = b.compute("shifted", Op::Fma, &[above.into(), scale.into(), shifter]);
                    b.convert("label", Op::Bitcast, ty.unsigned(), shifted)
                });
            };
            b.branch(by_value, by_floats, by_bits);
            Some(by_value)
        } else {
            by_bits(b);
            None
        };

        let counts = scratch(b, "counts", Type::U32, buckets);
        b.for_each("at", false, 0, size, 1, |b, at| {
            let label = b.load("label", copy.labels, [at]);
            take(b, counts, label);
        });
        let fullest = push_parts(b, counts, [buckets, size], is_exact, pieces);
        if let Some(by_value) = by_value {
            let (fullest, half) = (b.cast(Type::I64, fullest), b.binary("half", Op::Shr, size, 1));
            let (is_uneven, end) =
                (b.binary("is_uneven", Op::Gt, fullest, half), b.binary("t", Op::Add, pieces.start, size));
            b.update(is_uneven, Op::And, by_value);
            b.only_if(is_uneven, |b| b.set(pieces.uneven_until, end));
        }
        b.for_each("at", false, 0, size, 1, |b, at| {
            let (entry, label) = (copy.entries.load(b, [at]), b.load("label", copy.labels, [at]));
            let place = take(b, counts, label);
            piece.store(b, [place], entry);
        });
        is_exact
    }
}

/// Turns the size of each bucket into its start. Unless the cut `is_exact`, pushes the parts, from the last: each
/// is as many buckets as fit a run, or one that is longer. Gives the size of the fullest bucket.
fn push_parts(b: &mut Builder, counts: Buf, [buckets, size]: [Reg; 2], is_exact: Reg, pieces: Pieces) -> Reg {
    let Pieces { start, ends, depth, .. } = pieces;
    let (offset, longest) = (b.cast(Type::U32, start), b.variable("longest", Type::U32, RUN));
    b.only_if(is_exact, |b| b.set(longest, -1));
    let [edge, part_end] = ["edge", "part_end"].map(|name| b.convert(name, Op::Cvt, Type::U32, size));
    let (top, fullest) = (b.binary("top", Op::Add, depth, 1), b.variable("fullest", Type::U32, 0));
    b.for_each("bucket", false, 0, buckets, 1, |b, bucket| {
        let (own, end) = (b.load("own", counts, [from_end(buckets, bucket)]), b.variable("end", Type::U32, edge));
        b.update(edge, Op::Sub, own);
        b.store(counts, [from_end(buckets, bucket)], edge);
        b.update(fullest, Op::Max, own);
        let joined = b.binary("joined", Op::Sub, part_end, edge);
        let is_full = b.binary("is_full", Op::Gt, joined, longest);
        b.only_if(is_full, |b| {
            let (position, has_any) = (b.binary("t", Op::Add, offset, end), b.binary("t", Op::Lt, end, part_end));
            b.store(ends, [top], position);
            let advance = b.cast(Type::I64, has_any);
            b.update(top, Op::Add, advance);
            b.set(part_end, end);
        });
    });
    b.branch(is_exact, |_| {}, |b| b.set(depth, top));
    fullest
}

impl Labelled {
    /// Copies `piece`. `label` gives the bucket of a key, in the low 16 bits of an integer.
    fn fill(self, b: &mut Builder, piece: Entries, size: Reg, label: impl FnOnce(&mut Builder, Reg) -> Reg) {
        b.for_each("at", true, 0, size, 1, |b, at| {
            let entry = piece.load(b, [at]);
            let label = label(b, entry.key);
            let label = b.cast(Type::U16, label);
            b.store(self.labels, [at], label);
            self.entries.store(b, [at], entry);
        });
    }
}

/// The bits that number the buckets for `size` keys, which differ in `span_bits` bits.
fn bucket_bits(b: &mut Builder, size: Reg, span_bits: Reg) -> Reg {
    let size_bits = bit_length(b, "size_bits", size);
    let (fine, coarse) =
        (b.binary("fine", Op::Sub, size_bits, BUCKET_BITS), b.binary("coarse", Op::Sub, size_bits, PART_BITS));
    b.update(coarse, Op::Max, FEWEST_PARTS_BITS);
    b.update(coarse, Op::Min, MOST_PARTS_BITS);
    let is_cached = b.binary("is_cached", Op::Le, size_bits, CACHED_BITS);
    let usual = b.select("usual", is_cached, fine, coarse);
    // A bucket for each key finishes the sort, which is worth several times as many buckets.
    let most = b.binary("most", Op::Add, usual, BUCKET_BITS);
    b.update(most, Op::Min, i64::from(u16::BITS));
    let is_exact = b.binary("is_exact", Op::Le, span_bits, most);
    b.select("bits", is_exact, span_bits, usual)
}

fn reverse(b: &mut Builder, piece: Entries, size: Reg) {
    let half = b.binary("half", Op::Div, size, 2);
    b.for_each("at", false, 0, half, 1, |b, at| {
        let (early, late) = (piece.load(b, [at]), piece.load(b, [from_end(size, at)]));
        piece.store(b, [at], late);
        piece.store(b, [from_end(size, at)], early);
    });
}
