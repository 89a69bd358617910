//! A stable sort of each line of a matrix.
//!
//! Elements become signed integer keys. `network` sorts short runs of keys side by side, each in a vector lane. A run is
//! a short line, or one of the `pieces` that `distribute` cuts a long line into. A short line that has no others beside
//! it is sorted by `rank`. If only the first few elements are wanted, `select` first drops most of the others.

mod distribute;
mod entries;
mod key;
mod network;
mod pieces;
mod rank;
mod select;

use crate::blocks::{Length, Span, ceiling, size};
use crate::code::Code;
use entries::{Entries, Entry};
use lanevm_isa::{Builder, Op, Operand, Reg, Size, SizeOp, StmtKind, Type};
use network::Block;

/// Lines up to this long are sorted side by side. The network's keys then fit the first-level cache.
const LONGEST_GROUPED: i64 = 512;

/// The same, if only the first elements are wanted. In a longer line, selecting them costs less.
const LONGEST_UNSELECTED: i64 = 128;

/// What is sorted, and how. NaN is above all numbers.
#[derive(Clone, Copy)]
pub struct Order {
    /// The elements' type.
    pub ty: Type,
    /// Whether the greatest comes first.
    pub descending: bool,
    /// Whether the result is the elements' `i64` positions, for which -0 equals +0, and not their values.
    pub positions: bool,
}

/// Which elements of the order make up a line of the result.
#[derive(Clone, Copy)]
pub enum Wanted {
    /// Every one.
    All,
    /// So many from the start.
    First(Length),
    /// The lower median, the upper median and the last, of which so many exist: three, or none.
    Middle(Length),
}

/// Where a sort's elements come from, and where its results go. Each position is an `i64`.
pub trait Lines {
    /// Gives each element of a line to `intake`. They may come in any order, or side by side.
    fn elements(&mut self, b: &mut Builder, line: Reg, intake: &Intake);
    /// Takes an element of the result, once.
    fn result(&mut self, b: &mut Builder, line: Reg, at: Reg, value: Reg);
}

/// Takes the elements of one line.
pub struct Intake {
    order: Order,
    entries: Entries,
    /// The line's row of `entries`, or its column if they are the network's.
    line: Reg,
    is_column: bool,
}

impl Intake {
    /// Takes the element at the position `at`.
    pub fn put(&self, b: &mut Builder, at: Reg, value: Operand) {
        let key = self.order.encode(b, value);
        let entry = Entry { key, origin: self.order.positions.then(|| b.cast(Type::U32, at)) };
        if self.is_column {
            let packed = self.order.pack(b, entry);
            self.entries.store(b, [at, self.line], packed);
        } else {
            self.entries.store(b, [self.line, at], entry);
        }
    }
}

/// A sort of lines that have `length` elements.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Sort {
    pub order: Order,
    pub wanted: Wanted,
    pub length: Length,
}

/// The lines that one task sorts: several short ones, or one alone.
#[derive(Clone, Copy)]
struct Group {
    first: Reg,
    /// The lines that are sorted alone: 1 or 0.
    alone: Length,
    /// The lines that are sorted side by side, unless there never are any.
    together: Option<Reg>,
}

impl Sort {
    /// Sorts `count` lines.
    pub fn write(self, b: &mut Builder, count: Length, lines: &mut impl Lines) {
        let length = self.length.register(b);
        let countable = b.binary("countable", Op::Le, length, i64::from(u32::MAX));
        let message = format!("an axis of more than {} elements cannot be sorted", u32::MAX);
        b.push(StmtKind::Assert { condition: countable.into(), message });
        let lone = |first| Group { first, alone: Length::Fixed(1), together: None };
        if count == Length::Fixed(1) {
            return count.repeat(b, "line", |b, line| self.group(b, lone(line), lines));
        }
        let per_group = Length::of(b, "per_group", self.group_size(count));
        if per_group == Length::Fixed(1) {
            return b.for_each("line", true, 0, count, 1, |b, line| self.group(b, lone(line), lines));
        }
        let groups = Length::of(b, "groups", ceiling(count, per_group));
        let alone = size(SizeOp::Max, size(SizeOp::Sub, 2, per_group), 0);
        let alone = Length::of(b, "alone", alone);
        b.for_each("group", true, 0, groups, 1, |b, group| {
            let Span { start, count } = Span::within(b, group, per_group, count);
            let alone = if alone == Length::Fixed(0) {
                alone
            } else {
                Length::Launch(b.binary("alone", Op::Min, count, alone))
            };
            let together = b.binary("together", Op::Min, count, self.order.network_lanes());
            self.group(b, Group { first: start, alone, together: Some(together) }, lines);
        });
    }

    /// The lines in a group: one for each lane of the network, or one in all if they are long or would leave most idle.
    fn group_size(self, count: Length) -> Size {
        let lanes = self.order.network_lanes();
        let longest = if let Wanted::First(_) = self.wanted { LONGEST_UNSELECTED } else { LONGEST_GROUPED };
        let is_short = size(SizeOp::Div, longest, size(SizeOp::Max, self.length, 1));
        let suits = match is_short.constant() {
            Some(0) => is_short,
            _ => size(SizeOp::Min, size(SizeOp::Min, is_short, size(SizeOp::Div, count, lanes / 4)), 1),
        };
        size(SizeOp::Max, size(SizeOp::Mul, suits, lanes), 1)
    }

    fn group(self, b: &mut Builder, Group { first, alone, together }: Group, lines: &mut impl Lines) {
        let (order, length, lone_count) = (self.order, self.length.register(b), alone.register(b));
        let is_grouped = b.binary("is_grouped", Op::Eq, lone_count, 0);
        let long = alone.may(|count| count > 0).then(|| {
            let shape = [alone.into(), self.length.into()];
            let entries = Entries::declare(b, [order.key_type(), Type::U32], order.positions, &shape);
            alone.repeat(b, "line", |b, line| {
                let number = b.binary("number", Op::Add, first, line);
                lines.elements(b, number, &Intake { order, entries, line, is_column: false });
            });
            entries
        });
        let block = together.map(|together| {
            let rows = b.select("rows", is_grouped, length, pieces::RUN);
            let block = Block::begin(b, order, rows);
            b.only_if(is_grouped, |b| {
                let entries = block.first_rows(b, self.length);
                b.for_each("line", true, 0, together, 1, |b, line| {
                    let number = b.binary("number", Op::Add, first, line);
                    lines.elements(b, number, &Intake { order, entries, line, is_column: true });
                });
            });
            block
        });
        self.run(b, long.map(|entries| (entries, alone)), block);
        let count = if let Wanted::First(count) | Wanted::Middle(count) = self.wanted { count } else { self.length };
        let mut give = |b: &mut Builder, entries: Entries, place: [Reg; 2], [line, at]: [Reg; 2]| {
            let (number, value) = (b.binary("number", Op::Add, first, line), order.result(b, entries, place));
            lines.result(b, number, at, value);
        };
        if let Some(entries) = long {
            alone.repeat(b, "line", |b, line| {
                b.for_each("at", true, 0, count, 1, |b, at| {
                    let rank = self.rank_of(b, at);
                    give(b, entries, [line, rank], [line, at]);
                });
            });
        }
        if let Some((block, together)) = block.zip(together) {
            b.only_if(is_grouped, |b| {
                let entries =
                    block.first_rows(b, if let Wanted::Middle(_) = self.wanted { self.length } else { count });
                b.for_each("at", true, 0, count, 1, |b, at| {
                    let rank = self.rank_of(b, at);
                    b.for_each("line", true, 0, together, 1, |b, line| give(b, entries, [rank, line], [line, at]));
                });
            });
        }
    }

    /// Brings the wanted elements to their places: in `long`, if it has a line and not none, and otherwise in `block`.
    fn run(self, b: &mut Builder, long: Option<(Entries, Length)>, block: Option<Block>) {
        let Some((entries, alone)) = long else { return block.into_iter().for_each(|block| block.sort(b)) };
        let total =
            if alone == Length::Fixed(1) { self.length } else { Length::product(b, "total", &[alone, self.length]) };
        let (all, count) = (entries.view(b, 0.into(), &[total.into()]), b.variable("count", Type::I64, total));
        if block.is_none() && !total.may(|total| total > rank::LONGEST) {
            return rank::sort(b, all, count);
        }
        if let Wanted::First(wanted) = self.wanted {
            select::keep_least(b, all, count, wanted);
        }
        let (is_few, is_alone) = (b.binary("is_few", Op::Le, count, rank::LONGEST), alone.register(b));
        let is_alone = b.cast(Type::Bool, is_alone);
        b.update(is_few, Op::And, is_alone);
        b.only_if(is_few, |b| rank::sort(b, all, count));
        // As a task, this stays on one thread. Its loops are too short to share.
        let is_many = b.compute("is_many", Op::Not, &[is_few.into()]);
        let tasks = b.cast(Type::I64, is_many);
        b.for_each("task", true, 0, tasks, 1, |b, _| self.sort_pieces(b, all, count, block));
    }

    /// The place in the order of the result's element `at`.
    fn rank_of(self, b: &mut Builder, at: Reg) -> Reg {
        let Wanted::Middle(_) = self.wanted else { return at };
        let last = self.length.last(b);
        let doubled = b.binary("doubled", Op::Add, last, at);
        let (median, is_last) = (b.binary("median", Op::Shr, doubled, 1), b.binary("is_last", Op::Eq, at, 2));
        b.select("rank", is_last, last, median)
    }
}

impl Order {
    /// The position or the value of a sorted entry, which may be packed.
    fn result(self, b: &mut Builder, entries: Entries, place: [Reg; 2]) -> Reg {
        let found = b.load("found", entries.origins.unwrap_or(entries.keys), place);
        if !self.positions {
            return self.decode(b, found);
        }
        let origin = b.cast(Type::U32, found);
        b.cast(Type::I64, origin)
    }
}
