//! Sorts short runs of entries side by side, each in a column of a block, by Batcher's bitonic network.
//!
//! A comparison is then a `MIN` and a `MAX` of two rows. Eight rows are held in registers at a time, which does three
//! levels of the network in one pass over the block.

use super::Order;
use super::entries::{Entries, Entry, bit_length, from_end};
use super::key::greatest;
use crate::blocks::Length;
use crate::code::Code;
use lanevm_isa::{Builder, Index, Op, RedOp, Reg, Size, Type};
use lanevm_target::LINE_BYTES;

/// Pairs of rows, of which the first takes the lesser entry.
type Comparisons = &'static [[usize; 2]];

/// The rows that are held in registers.
const ROWS: i64 = 8;

/// Sorts each half of the rows.
const SORT_HALVES: Comparisons = &[[0, 1], [2, 3], [4, 5], [6, 7], [0, 2], [1, 3], [4, 6], [5, 7], [1, 2], [5, 6]];

/// Merges two sorted halves.
const MERGE_HALVES: Comparisons = &[[0, 4], [1, 5], [2, 6], [3, 7], [2, 4], [3, 5], [1, 2], [3, 4], [5, 6]];

/// Sorts a bitonic sequence.
const SORT_BITONIC: Comparisons =
    &[[0, 4], [1, 5], [2, 6], [3, 7], [0, 2], [1, 3], [4, 6], [5, 7], [0, 1], [2, 3], [4, 5], [6, 7]];

/// The most lanes that a loop runs at once.
const MAX_LANES: usize = 32;

impl Order {
    /// In the network, a key with a position has 64 bits. A narrower key shares them with its origin.
    fn lane_type(self) -> Type {
        if self.positions { Type::I64 } else { self.key_type() }
    }

    fn packs_origins(self) -> bool {
        self.positions && self.key_type() != Type::I64
    }

    /// The columns of the block.
    pub(super) fn network_lanes(self) -> i64 {
        (LINE_BYTES / self.lane_type().bytes()).min(MAX_LANES) as i64
    }

    pub(super) fn pack(self, b: &mut Builder, entry: Entry) -> Entry {
        match entry.origin.map(|origin| b.cast(Type::I64, origin)) {
            Some(origin) if self.packs_origins() => {
                let key = b.cast(Type::I64, entry.key);
                let high = b.binary("high", Op::Shl, key, 32);
                Entry { key: b.binary("packed", Op::Or, high, origin), origin: None }
            }
            origin => Entry { origin, ..entry },
        }
    }

    /// Locals for entries that have been through [`pack`](Self::pack).
    pub(super) fn declare_packed(self, b: &mut Builder, shape: &[Size]) -> Entries {
        Entries::declare(b, [self.lane_type(); 2], self.positions && !self.packs_origins(), shape)
    }
}

/// A column for each run. Below the run, it has the greatest entry.
#[derive(Clone, Copy)]
pub(super) struct Block {
    pub entries: Entries,
    lanes: i64,
    /// The rows that runs reach. There are more, up to a power of two.
    used: Reg,
}

impl Block {
    pub fn begin(b: &mut Builder, order: Order, used: Reg) -> Block {
        let (ty, lanes, last) = (order.lane_type(), order.network_lanes(), b.binary("last", Op::Sub, used, 1));
        b.update(last, Op::Max, ROWS - 1);
        let (bits, one) = (bit_length(b, "bits", last), b.variable("one", Type::I64, 1));
        let room = b.binary("room", Op::Shl, one, bits);
        let (entries, filler) =
            (order.declare_packed(b, &[room.into(), lanes.into()]), b.variable("filler", ty, greatest(ty)));
        b.for_each("row", false, 0, room, 1, |b, row| {
            b.for_each("lane", true, 0, lanes, 1, |b, lane| {
                entries.store(b, [row, lane], Entry { key: filler, origin: Some(filler) });
            });
        });
        Block { entries, lanes, used }
    }

    pub fn first_rows(self, b: &mut Builder, count: Length) -> Entries {
        self.entries.view(b, 0.into(), &[count.into(), self.lanes.into()])
    }

    pub fn sort(self, b: &mut Builder) {
        let is_mixed = self.is_mixed(b);
        b.only_if(is_mixed, |b| self.run_network(b));
    }

    /// Whether any column is out of order. Shuffled keys show that in the first rows. Equal keys are in order already.
    fn is_mixed(self, b: &mut Builder) -> Reg {
        let (keys, ty) = (self.first_rows(b, Length::Launch(self.used)).keys, self.entries.key_type(b));
        let falls = b.variable("falls", ty, 0);
        b.for_each("row", false, 1, self.used, 1, |b, row| {
            b.for_each("lane", true, 0, self.lanes, 1, |b, lane| {
                let key = b.load("key", keys, [row, lane]);
                let before = b.load("before", keys, [Index { constant: -1, ..row.into() }, lane.into()]);
                let is_less = b.binary("t", Op::Lt, key, before);
                let flag = b.cast(ty, is_less);
                b.reduce(RedOp::Or, falls, flag);
            });
            b.break_if(Op::Ne, falls, 0);
        });
        b.cast(Type::Bool, falls)
    }

    fn run_network(self, b: &mut Builder) {
        let one = b.variable("one", Type::I64, 1);
        self.pass(b, self.used, one, false, &[SORT_HALVES, MERGE_HALVES]);
        // So many rows are in order together, and each stage merges two such stretches.
        let sorted = b.variable("sorted", Type::I64, ROWS);
        b.for_each("stage", false, 0, i64::from(u32::BITS), 1, |b, _| {
            b.break_if(Op::Ge, sorted, self.used);
            let stride = b.binary("stride", Op::Div, sorted, ROWS / 2);
            // A last stretch that has no partner is left alone.
            let (last, pair) = (b.binary("last", Op::Sub, self.used, 1), b.binary("pair", Op::Mul, sorted, 2));
            let rows = b.binary("rows", Op::Add, last, sorted);
            let whole_pairs = b.compute("whole_pairs", Op::Neg, &[pair.into()]);
            b.update(rows, Op::And, whole_pairs);
            b.update(rows, Op::Min, self.used);
            self.pass(b, rows, stride, true, &[MERGE_HALVES]);
            b.for_each("level", false, 0, i64::from(u32::BITS), 1, |b, _| {
                b.break_if(Op::Le, stride, 1);
                // The last pass may repeat levels, which changes nothing.
                b.update(stride, Op::Div, ROWS);
                b.update(stride, Op::Max, 1);
                self.pass(b, rows, stride, false, &[SORT_BITONIC]);
            });
            b.set(sorted, pair);
        });
    }

    /// Compares within each eight of the first `rows` that lie `stride` apart. If `mirrors`, the later four count their
    /// offset from the other end, which turns two sorted stretches into two bitonic ones.
    fn pass(self, b: &mut Builder, rows: Reg, stride: Reg, mirrors: bool, steps: &[Comparisons]) {
        let (stride, last) = (b.variable("stride", Type::I64, stride), b.binary("last", Op::Sub, rows, 1));
        let bits = bit_length(b, "bits", stride);
        b.update(bits, Op::Add, i64::from(ROWS.ilog2()) - 1);
        b.update(last, Op::Shr, bits);
        let stretches = b.binary("stretches", Op::Add, last, 1);
        let shape: [Size; 4] = [stretches.into(), ROWS.into(), stride.into(), self.lanes.into()];
        let view = self.entries.view(b, 0.into(), &shape);
        b.for_each("stretch", false, 0, stretches, 1, |b, stretch| {
            b.for_each("offset", false, 0, stride, 1, |b, offset| {
                b.for_each("lane", true, 0, self.lanes, 1, |b, lane| {
                    let place = |row: i64| -> [Index; 4] {
                        let offset = if mirrors && row >= ROWS / 2 { from_end(stride, offset) } else { offset.into() };
                        [stretch.into(), row.into(), offset, lane.into()]
                    };
                    let mut held: Vec<Entry> = (0..ROWS).map(|row| view.load(b, place(row))).collect();
                    for &[low, high] in steps.iter().copied().flatten() {
                        [held[low], held[high]] = in_order(b, held[low], held[high]);
                    }
                    (0..ROWS).zip(held).for_each(|(row, entry)| view.store(b, place(row), entry));
                });
            });
        });
    }
}

/// The lesser entry and the greater. Of equal keys, the lesser has the earlier origin.
fn in_order(b: &mut Builder, first: Entry, second: Entry) -> [Entry; 2] {
    let keys = [Op::Min, Op::Max].map(|op| b.binary("key", op, first.key, second.key));
    let Some((own, other)) = first.origin.zip(second.origin) else {
        return keys.map(|key| Entry { key, origin: None });
    };
    let [swaps, ties] = [Op::Gt, Op::Eq].map(|op| b.binary("t", op, first.key, second.key));
    let is_later = b.binary("is_later", Op::Gt, own, other);
    let by_origin = b.binary("by_origin", Op::And, ties, is_later);
    let swaps = b.binary("swaps", Op::Or, swaps, by_origin);
    let origins = [b.select("origin", swaps, other, own), b.select("origin", swaps, own, other)];
    [0, 1].map(|side| Entry { key: keys[side], origin: Some(origins[side]) })
}
