//! Works through the entries from left to right, in pieces. No key of a piece belongs in another, so each is sorted by
//! itself: a short one waits for a lane of the network, and a long one is cut into shorter ones.

use super::entries::{Entries, scratch};
use super::network::Block;
use super::{Order, Sort, Wanted};
use crate::blocks::Length;
use crate::code::{Code, plus};
use lanevm_isa::{Buf, Builder, Index, Op, Reg, Type};

/// A piece of a long line is cut until it has at most so many keys.
pub(super) const RUN: i64 = 64;

/// The most cuts that lead to one piece. Each halves the number of keys, which is under 2^32, or takes 3 bits off their
/// span; at most one does neither.
const MAX_CUTS: i64 = 64;

/// The pieces that are still to be sorted.
#[derive(Clone, Copy)]
pub(super) struct Pieces {
    /// Where the next one starts.
    pub start: Reg,
    /// A stack of their ends, with that of the next one on top.
    pub ends: Buf,
    /// The height of the stack.
    pub depth: Reg,
    /// Before this position, floats are known to be too unevenly spread to be cut by value.
    pub uneven_until: Reg,
}

/// The pieces that wait for the network.
#[derive(Clone, Copy)]
struct Runs {
    order: Order,
    /// For each, a whole [`RUN`] of entries that includes it. The others are lesser or greater, and keep their side.
    windows: Entries,
    starts: Buf,
    sizes: Buf,
    count: Reg,
}

impl Sort {
    /// Sorts the first `count` of `all`, which are more than a run. If they are none, sorts the lines in `block` instead.
    pub(super) fn sort_pieces(self, b: &mut Builder, all: Entries, count: Reg, block: Option<Block>) {
        let block = block.unwrap_or_else(|| {
            let rows = b.variable("rows", Type::I64, RUN);
            Block::begin(b, self.order, rows)
        });
        let (is_long, depth) = (b.cast(Type::Bool, count), b.binary("depth", Op::Min, count, 1));
        // Two neighbours that come from one cut are together longer than a run.
        let (room, spare) = (b.binary("room", Op::Div, count, RUN / 2), b.binary("spare", Op::Mul, depth, MAX_CUTS));
        b.update(room, Op::Add, spare);
        let pieces @ Pieces { start, ends, .. } = Pieces {
            start: b.variable("start", Type::I64, 0),
            ends: scratch(b, "ends", Type::U32, room),
            depth,
            uneven_until: b.variable("uneven_until", Type::I64, 0),
        };
        let runs = Runs::begin(b, self.order, is_long);
        b.only_if(is_long, |b| {
            let end = b.cast(Type::U32, count);
            b.store(ends, [0], end);
        });
        // Neither loop gets to its end: a piece either is cut in two or more, or is finished.
        b.for_each("batch", false, 0, Index { constant: 1, ..count.into() }, 1, |b, _| {
            b.for_each("piece", false, 0, plus(count, count), 1, |b, _| {
                b.break_if(Op::Eq, depth, 0);
                b.update(depth, Op::Sub, 1);
                let end = b.load("end", ends, [depth]);
                let end = b.cast(Type::I64, end);
                let mut size = b.binary("size", Op::Sub, end, start);
                if let Some(is_wanted) = self.is_wanted(b, start, end) {
                    size = b.select("size", is_wanted, size, 0);
                }
                let needs_cutting = b.binary("needs_cutting", Op::Gt, size, RUN);
                let take_whole = |b: &mut Builder| {
                    let has_several = b.binary("has_several", Op::Gt, size, 1);
                    b.only_if(has_several, |b| runs.add(b, all, count, [start, size]));
                    b.set(start, end);
                };
                b.branch(needs_cutting, |b| self.order.cut(b, all, size, pieces), take_whole);
                b.break_if(Op::Eq, runs.count, self.order.network_lanes());
            });
            let is_done = b.binary("is_done", Op::Eq, runs.count, 0);
            b.update(is_done, Op::And, is_long);
            b.break_if(Op::Ne, is_done, 0);
            b.only_if(is_long, |b| runs.turn_into(b, block));
            block.sort(b);
            b.break_if(Op::Eq, is_long, 0);
            runs.put_back(b, all, count, block);
        });
    }

    /// Whether the piece `start..end` of a line has a wanted element, unless all are wanted.
    fn is_wanted(self, b: &mut Builder, start: Reg, end: Reg) -> Option<Reg> {
        match self.wanted {
            Wanted::All => None,
            Wanted::First(count) => Some(b.binary("is_wanted", Op::Lt, start, count)),
            Wanted::Middle(_) => {
                let (length, last) = (self.length.register(b), self.length.last(b));
                let [lower, upper] = [last, length].map(|doubled| b.binary("median", Op::Shr, doubled, 1));
                let is_wanted = b.binary("is_wanted", Op::Le, start, upper);
                let (reaches, is_last) = (b.binary("reaches", Op::Gt, end, lower), b.binary("t", Op::Eq, end, length));
                b.update(is_wanted, Op::And, reaches);
                b.update(is_wanted, Op::Or, is_last);
                Some(is_wanted)
            }
        }
    }
}

impl Runs {
    fn begin(b: &mut Builder, order: Order, is_used: Reg) -> Runs {
        let lanes = b.select("lanes", is_used, order.network_lanes(), 0);
        let windows = order.declare_packed(b, &[lanes.into(), RUN.into()]);
        let [starts, sizes] = ["starts", "sizes"].map(|name| scratch(b, name, Type::U32, order.network_lanes()));
        Runs { order, windows, starts, sizes, count: b.variable("runs", Type::I64, 0) }
    }

    /// Where the window of a piece begins, which must end by `total`.
    fn window_start(b: &mut Builder, start: Reg, total: Reg) -> Reg {
        let last = b.binary("last", Op::Sub, total, RUN);
        b.binary("window", Op::Min, start, last)
    }

    fn add(self, b: &mut Builder, all: Entries, total: Reg, [start, size]: [Reg; 2]) {
        for (buf, value) in [(self.starts, start), (self.sizes, size)] {
            let value = b.cast(Type::U32, value);
            b.store(buf, [self.count], value);
        }
        let (from, to) = (Runs::window_start(b, start, total), b.binary("row", Op::Mul, self.count, RUN));
        let [from, to] = [(all, from), (self.windows, to)].map(|(of, at)| of.view(b, at.into(), &[RUN.into()]));
        b.for_each("at", true, 0, RUN, 1, |b, at| {
            let entry = from.load(b, [at]);
            let entry = self.order.pack(b, entry);
            to.store(b, [at], entry);
        });
        b.update(self.count, Op::Add, 1);
    }

    /// Makes each window a column of `block`.
    fn turn_into(self, b: &mut Builder, block: Block) {
        let lanes = self.order.network_lanes();
        let (rows, columns) =
            (self.windows.view(b, 0.into(), &[lanes.into(), RUN.into()]), block.first_rows(b, Length::Fixed(RUN)));
        b.for_each("lane", true, 0, lanes, 1, |b, lane| {
            b.for_each("at", false, 0, RUN, 1, |b, at| {
                let entry = rows.load(b, [lane, at]);
                columns.store(b, [at, lane], entry);
            });
        });
    }

    /// Stores what will be read of each sorted piece: its origins, or else its keys.
    fn put_back(self, b: &mut Builder, all: Entries, total: Reg, block: Block) {
        let lanes = self.order.network_lanes();
        // This changes nothing, but shows the range.
        let count = b.binary("runs", Op::Min, self.count, lanes);
        b.for_each("lane", false, 0, count, 1, |b, lane| {
            let [start, size] = [self.starts, self.sizes].map(|buf| {
                let value = b.load("t", buf, [lane]);
                b.cast(Type::I64, value)
            });
            let window = Runs::window_start(b, start, total);
            let skipped = b.binary("skipped", Op::Sub, start, window);
            let skipped = b.binary("skipped", Op::Mul, skipped, lanes);
            let from = block.entries.view(b, skipped.into(), &[size.into(), lanes.into()]);
            let to = all.view(b, start.into(), &[size.into()]);
            let [from, to] = [from, to].map(|entries| entries.origins.unwrap_or(entries.keys));
            b.for_each("at", true, 0, size, 1, |b, at| {
                let found = b.load("found", from, [at, lane]);
                let found = b.cast(b.draft()[to].ty, found);
                b.store(to, [at], found);
            });
        });
        b.set(self.count, 0);
    }
}
