//! A stable sort of one row, in linear time.
//!
//! Elements become signed integer keys. If only the first few are wanted, `select` drops most of the others. Then `rank`
//! sorts a short row, and `radix` a long one.

mod key;
mod radix;
mod rank;
mod select;

use crate::blocks::extent;
use crate::code::{Code, plus};
use lanevm_isa::{Buf, BufferKind, Builder, Index, Op, Operand, Reg, Size, SizeOp, StmtKind, Type};

/// What is sorted, and how. NaN is above all numbers.
#[derive(Clone, Copy)]
pub struct Order {
    /// The elements' type, which is not a half float.
    pub ty: Type,
    /// Whether the greatest comes first.
    pub descending: bool,
    /// Whether the result is the elements' `i64` positions, for which -0 equals +0, and not their values.
    pub positions: bool,
}

/// The scratch of one sort. [`put`](Self::put) each element, [`run`](Self::run), then [`get`](Self::get) the results.
pub struct Sorter {
    order: Order,
    capacity: Size,
    /// Two halves, each of `length` keys, between which the row moves.
    keys: Buf,
    /// Where each key came from, laid out alike.
    origins: Option<Buf>,
    length: Reg,
    /// The start of the half that holds the row.
    from: Reg,
}

/// A key, and where it came from.
#[derive(Clone, Copy)]
struct Entry {
    key: Reg,
    origin: Option<Reg>,
}

impl Sorter {
    /// Declares scratch for a row of `length` elements, an `i64` that is at most `capacity`.
    pub fn begin(b: &mut Builder, order: Order, capacity: Size, length: Operand) -> Sorter {
        let length = b.compute("length", Op::Mov, &[length]);
        let countable = b.binary("countable", Op::Le, length, i64::from(u32::MAX));
        let message = format!("an axis of more than {} elements cannot be sorted", u32::MAX);
        b.push(StmtKind::Assert { condition: countable.into(), message });
        let halves = extent(b, Size::binary(SizeOp::Mul, 2.into(), capacity.clone()));
        let keys = scratch(b, "keys", order.key_type(), halves.clone());
        let origins = order.positions.then(|| scratch(b, "origins", Type::U32, halves));
        Sorter { order, capacity, keys, origins, length, from: b.variable("from", Type::I64, 0) }
    }

    /// Gives the element at the `i64` position `at`. Elements may come in any order, or side by side.
    pub fn put(&self, b: &mut Builder, at: Reg, value: Operand) {
        let key = self.order.encode(b, value);
        let origin = self.origins.map(|_| b.cast(Type::U32, at));
        self.store(b, at, Entry { key, origin });
    }

    /// Sorts the row, or at least its `wanted` first elements.
    pub fn run(&self, b: &mut Builder, wanted: Option<Operand>) {
        let count = wanted.map_or(self.length, |wanted| self.select(b, wanted));
        let short = b.binary("short", Op::Le, count, self.longest_ranked());
        b.branch(short, |b| self.rank(b, count), |b| self.radix(b, count));
    }

    /// The value or the position that belongs at `at`.
    pub fn get(&self, b: &mut Builder, at: Reg) -> Reg {
        let found = b.load("found", self.origins.unwrap_or(self.keys), [plus(self.from, at)]);
        if self.order.positions { b.cast(Type::I64, found) } else { self.order.decode(b, found) }
    }

    fn load(&self, b: &mut Builder, at: impl Into<Index>) -> Entry {
        let at = at.into();
        Entry {
            key: b.load("key", self.keys, [at.clone()]),
            origin: self.origins.map(|buf| b.load("origin", buf, [at])),
        }
    }

    fn store(&self, b: &mut Builder, at: impl Into<Index>, entry: Entry) {
        let at = at.into();
        b.store(self.keys, [at.clone()], entry.key);
        if let Some((origins, origin)) = self.origins.zip(entry.origin) {
            b.store(origins, [at], origin);
        }
    }
}

/// A local of rank 1, which starts as zeros.
fn scratch(b: &mut Builder, name: &str, ty: Type, size: Size) -> Buf {
    b.buffer(name, ty, vec![size], BufferKind::Local)
}

/// Counts one more at `at`, and gives the count before.
fn take(b: &mut Builder, counts: Buf, at: Reg) -> Reg {
    let before = b.load("before", counts, [at]);
    let after = b.binary("after", Op::Add, before, 1);
    b.store(counts, [at], after);
    before
}
