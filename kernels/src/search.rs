//! Searches along a line of elements: a fold of `bool`s that stops once it is decided, and the position of an extreme.
//!
//! Short lines keep plain loops, so that a plan that knows their length can give the lanes to the loop around them.

use crate::blocks::{Length, Span, ceiling, extent, size};
use crate::code::{Code, Source};
use lanevm_isa::{BufferKind, Builder, Index, Op, RedOp, Reg, SizeOp, StmtKind, Type};

/// The first stretch of a fold that may stop. It settles most masks.
const FIRST_STRETCH: i64 = 64;

/// Stretches grow eightfold up to this length, at which starting one costs little beside its work.
const STRETCH: i64 = 4096;

/// Stretches that may grow further are the elements so far over this. It bounds the work that is done in vain.
const GROWTH_DIVISOR: i64 = 4;

/// The least and the most elements in a block whose extreme is noted. A block is searched twice, so there are about
/// [`BLOCKS`] of them, and a position within one fits 16 bits.
const BLOCK: [i64; 2] = [512, 8192];
const BLOCKS: i64 = 16;

/// A line of these lengths has too few blocks to repay them, so each lane follows its own extreme through it. Elements of
/// under 4 bytes do not, since their positions would take more room than they do.
const FOLLOWED: [i64; 2] = [128, 4096];

/// The bytes of the elements that are followed side by side: four of the widest vectors.
const FOLLOWED_BYTES: i64 = 256;

/// Writes a step of the [`Pass`] for each element of a [`Part`] of a line.
pub type Line<'a> = dyn FnMut(&mut Builder, Part, Pass) + 'a;

/// Some elements of a line.
#[derive(Clone, Copy)]
pub enum Part {
    /// A loop over this window, or over all.
    Loop(Option<Window>),
    /// The element at this position, of a line that [lanes may follow](Extreme::may_follow).
    One(Reg),
}

/// The positions from `start` up to `end`, which lie within the line.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Window {
    pub start: Reg,
    pub end: Reg,
}

impl Window {
    fn of(b: &mut Builder, span: Span) -> Window {
        Window { start: span.start, end: b.binary("end", Op::Add, span.start, span.count) }
    }
}

/// What a loop over a line does with each element.
#[derive(Clone, Copy)]
pub struct Pass(Task);

#[derive(Clone, Copy)]
enum Task {
    Fold(RedOp, Reg),
    /// Keeps in `least` the least distance from `origin` of an element that equals `top` or is NaN.
    Locate {
        top: Reg,
        least: Reg,
        origin: Option<Reg>,
    },
    /// Folds into `best`, and sets `at` to `start` if the element is better. A NaN leaves `at` as it is.
    Follow {
        op: RedOp,
        best: Reg,
        at: Reg,
        start: Reg,
    },
    /// Keeps the best element so far, and its position.
    Track {
        op: RedOp,
        best: Reg,
        at: Reg,
    },
}

impl Pass {
    /// Whether its loop may be a `LOOP.PAR`.
    pub fn is_parallel(self) -> bool {
        !matches!(self.0, Task::Track { .. })
    }

    /// Takes an element. `position` gives its place in the line.
    pub fn step(self, b: &mut Builder, value: Reg, position: impl FnOnce(&mut Builder) -> Reg) {
        let is_float = b.draft()[value].ty.is_float();
        match self.0 {
            Task::Fold(op, total) => b.reduce(op, total, value),
            Task::Locate { top, least, origin } => {
                let (ty, position, hit) = (b.draft()[least].ty, position(b), b.binary("hit", Op::Eq, value, top));
                if is_float {
                    let is_nan = b.binary("is_nan", Op::Ne, value, value);
                    b.update(hit, Op::Or, is_nan);
                }
                let distance = origin.map_or(position, |origin| b.binary("distance", Op::Sub, position, origin));
                let sources = [hit.into(), b.cast(ty, distance).into(), RedOp::Min.identity(ty).into()];
                let candidate = b.compute("candidate", Op::Sel, &sources);
                b.reduce(RedOp::Min, least, candidate);
            }
            Task::Follow { op, best, at, start } => {
                let is_better = b.binary("is_better", if op == RedOp::Min { Op::Lt } else { Op::Gt }, value, best);
                b.assign(at, Op::Sel, &[is_better.into(), start.into(), at.into()]);
                b.update(best, op.op(), value);
            }
            Task::Track { op, best, at } => {
                let value = b.cast(b.draft()[best].ty, value);
                let stays = b.binary("stays", if op == RedOp::Min { Op::Ge } else { Op::Le }, value, best);
                if is_float {
                    let is_nan = b.binary("is_nan", Op::Ne, best, best);
                    b.update(stays, Op::Or, is_nan);
                }
                for (kept, new) in [(best, value), (at, position(b))] {
                    b.assign(kept, Op::Sel, &[stays.into(), kept.into(), new.into()]);
                }
            }
        }
    }
}

/// Writes `long` for a `length` above `limit`, and `short` for any other. Both get `shared`.
fn by_length<S: ?Sized>(
    b: &mut Builder,
    (length, limit): (Length, i64),
    shared: &mut S,
    long: impl FnOnce(&mut Builder, &mut S),
    short: impl FnOnce(&mut Builder, &mut S),
) {
    match length {
        Length::Fixed(length) if length > limit => long(b, shared),
        Length::Fixed(_) => short(b, shared),
        Length::Launch(length) => {
            let condition = b.binary("is_long", Op::Gt, length, limit).into();
            let (then, otherwise) = (b.block(|b| long(b, shared)).0, b.block(|b| short(b, shared)).0);
            b.push(StmtKind::If { condition, then, otherwise });
        }
    }
}

/// Writes a loop over stretches of a line, which ends after the one for which `fill` gives true. If they `grow` beyond
/// [`STRETCH`], threads can share them.
fn until(b: &mut Builder, length: Length, grow: bool, fill: impl FnOnce(&mut Builder, Window) -> Reg) {
    let most = Length::of(b, "stretches", size(SizeOp::Add, size(SizeOp::Div, length, STRETCH), 3));
    let (reached, whole) = (b.variable("reached", Type::I64, 0), length.register(b));
    b.for_each("stretch", false, 0, most, 1, |b, _| {
        // The first two change nothing, but show the range.
        let start = b.binary("start", Op::Max, reached, 0);
        b.update(start, Op::Min, whole);
        let (count, limit) = (b.binary("count", Op::Mul, start, 7), b.variable("limit", Type::I64, STRETCH));
        if grow {
            let share = b.binary("share", Op::Div, start, GROWTH_DIVISOR);
            b.update(limit, Op::Max, share);
        }
        let left = b.binary("left", Op::Sub, whole, start);
        b.update(count, Op::Add, FIRST_STRETCH);
        b.update(count, Op::Min, limit);
        b.update(count, Op::Min, left);
        // This changes nothing, but lets a launch see that it is short.
        b.update(count, Op::Min, whole);
        let window = Window::of(b, Span { start, count });
        let done = fill(b, window);
        b.set(reached, window.end);
        let is_last = b.binary("is_last", Op::Ge, window.end, whole);
        b.break_if(Op::Or, done, is_last);
    });
}

/// Writes the loops of `AND`s and `OR`s of `bool`s into `folds`, which end soon after all of those are decided. `fill`
/// writes a `LOOP.PAR` over a window of the line, or over all of it.
pub fn fold_until_decided(
    b: &mut Builder,
    length: Length,
    folds: &[(RedOp, Reg)],
    fill: &mut dyn FnMut(&mut Builder, Option<Window>),
) {
    let stretch = |b: &mut Builder, fill: &mut dyn FnMut(&mut Builder, Option<Window>), window| {
        fill(b, Some(window));
        let decided = b.variable("decided", Type::Bool, 1);
        for &(op, total) in folds {
            let own = b.binary("changed", Op::Eq, total, i64::from(op == RedOp::Or));
            b.update(decided, Op::And, own);
        }
        decided
    };
    by_length(
        b,
        (length, 4 * FIRST_STRETCH),
        fill,
        |b, fill| until(b, length, true, |b, window| stretch(b, fill, window)),
        |b, fill| fill(b, None),
    );
}

/// A search for the first least or greatest element of a line that is not empty, or for its first NaN.
#[derive(Clone, Copy)]
pub struct Extreme {
    /// `MIN` or `MAX`; for `bool`, which has the first true element found, `MAX`.
    pub op: RedOp,
    /// That of the elements.
    pub ty: Type,
    /// That of the loop which a [`Window`] narrows.
    pub length: Length,
    /// Whether that loop's index is the element's position. If not, it has other loops inside it.
    pub is_flat: bool,
    /// Whether lanes may follow their own extremes, for which the line must be flat and compute all its elements alike.
    pub may_follow: bool,
}

impl Extreme {
    /// Writes one pass in order, for a line that lies across memory: the lanes go to its neighbours. Gives the position.
    pub fn in_order(self, b: &mut Builder, line: &mut Line) -> Reg {
        let start = self.op.identity(if self.ty == Type::Bool { Type::U8 } else { self.ty });
        let (best, at) = (b.compute("best", Op::Mov, &[start.into()]), b.variable("found", Type::I64, 0));
        line(b, Part::Loop(None), Pass(Task::Track { op: self.op, best, at }));
        at
    }

    /// Writes folds that find the extreme and its block, and then its position in that block, which it gives.
    pub fn in_lanes(self, b: &mut Builder, line: &mut Line) -> Reg {
        let found = b.variable("found", Type::I64, 0);
        let follows = self.may_follow && self.ty.bytes() >= 4;
        let limit = match self.ty {
            Type::Bool => FIRST_STRETCH,
            _ if follows => FOLLOWED[0],
            _ => 2 * self.least_block(),
        };
        let long = |b: &mut Builder, line: &mut Line| match self.ty {
            Type::Bool => until(b, self.length, false, |b, window| {
                let any = self.fold(b, line, Some(window));
                b.only_if(any, |b| self.locate(b, line, Some(window), any, found));
                any
            }),
            _ if follows => by_length(
                b,
                (self.length, FOLLOWED[1]),
                line,
                |b, line| self.by_blocks(b, line, found),
                |b, line| self.follow(b, line, found),
            ),
            _ => self.by_blocks(b, line, found),
        };
        by_length(b, (self.length, limit), line, long, |b, line| {
            let top = self.fold(b, line, None);
            self.locate(b, line, None, top, found);
        });
        found
    }

    fn follow(self, b: &mut Builder, line: &mut Line, found: Reg) {
        let (Extreme { op, ty, length, .. }, most) = (self, FOLLOWED_BYTES / self.ty.bytes() as i64);
        let narrow = if ty.bytes() == 4 { Type::I32 } else { Type::I64 };
        // This is `most`, but shows the range.
        let lanes = Length::of(b, "lanes", size(SizeOp::Min, length, most));
        let rounds = Length::of(b, "rounds", ceiling(length, most));
        let last = Length::of(b, "last", size(SizeOp::Sub, length, lanes));
        let [tops, places] = [("tops", ty), ("places", narrow)]
            .map(|(name, ty)| b.buffer(name, ty, vec![lanes.into()], BufferKind::Local));
        b.for_each("lane", true, 0, lanes, 1, |b, lane| {
            let (best, at) = (b.compute("best", Op::Mov, &[op.identity(ty).into()]), b.variable("at", narrow, 0));
            b.for_each("round", false, 0, rounds, 1, |b, round| {
                // The last round overlaps the one before.
                let start = b.binary("start", Op::Mul, round, most);
                b.update(start, Op::Min, last);
                let (position, start) = (b.binary("position", Op::Add, start, lane), b.cast(narrow, start));
                line(b, Part::One(position), Pass(Task::Follow { op, best, at, start }));
            });
            let offset = b.cast(narrow, lane);
            b.update(at, Op::Add, offset);
            b.store(tops, [lane], best);
            b.store(places, [lane], at);
        });
        let mut of_lanes = |b: &mut Builder, _, pass: Pass| {
            b.for_each("lane", true, 0, lanes, 1, |b, lane| {
                let top = b.load("top", tops, [lane]);
                pass.step(b, top, |b| b.load("place", places, [lane]));
            });
        };
        let top = self.fold(b, &mut of_lanes, None);
        self.locate(b, &mut of_lanes, None, top, found);
        if ty.is_float() {
            let is_nan = b.binary("is_nan", Op::Ne, top, top);
            b.only_if(is_nan, |b| self.locate(b, line, None, top, found));
        }
    }

    /// The iterations of the smallest block. One is enough if it holds a loop.
    fn least_block(self) -> i64 {
        if self.is_flat { BLOCK[0] } else { 1 }
    }

    fn by_blocks(self, b: &mut Builder, line: &mut Line, found: Reg) {
        let least = self.least_block();
        let share = size(SizeOp::Mul, size(SizeOp::Div, self.length, BLOCKS * least), least);
        let block = Length::of(b, "block", size(SizeOp::Min, size(SizeOp::Max, share, least), BLOCK[1]));
        let blocks = Length::of(b, "blocks", ceiling(self.length, block));
        let window = |b: &mut Builder, number| {
            let span = Span::within(b, number, block, self.length);
            Some(Window::of(b, span))
        };
        let room = extent(b, blocks.into());
        let tops = b.buffer("tops", self.ty, vec![room], BufferKind::Local);
        b.for_each("block", true, 0, blocks, 1, |b, number| {
            let window = window(b, number);
            let top = self.fold(b, line, window);
            b.store(tops, [number], top);
        });
        let mut of_blocks = |b: &mut Builder, _, pass: Pass| {
            b.for_each("block", true, 0, blocks, 1, |b, number| {
                let top = b.load("top", tops, [Index::from(number)]);
                pass.step(b, top, |_| number);
            });
        };
        let (top, best) = (self.fold(b, &mut of_blocks, None), b.variable("best", Type::I64, 0));
        Extreme { is_flat: false, ..self }.locate(b, &mut of_blocks, None, top, best);
        // These change nothing, but show the range.
        b.assign(best, Op::Min, &[best.into(), blocks.operand(Type::I64)]);
        b.update(best, Op::Max, 0);
        let window = window(b, best);
        self.locate(b, line, window, top, found);
    }

    fn fold(self, b: &mut Builder, line: &mut Line, window: Option<Window>) -> Reg {
        let op = if self.ty == Type::Bool { RedOp::Or } else { self.op };
        let top = b.compute("top", Op::Mov, &[op.identity(self.ty).into()]);
        line(b, Part::Loop(window), Pass(Task::Fold(op, top)));
        top
    }

    /// Sets `found` to the position of the first `top` in `window`, or in a line that is no longer than one.
    fn locate(self, b: &mut Builder, line: &mut Line, window: Option<Window>, top: Reg, found: Reg) {
        // Distances that are no wider than the elements fill as many lanes.
        let ty = match self.ty.bytes() {
            1 | 2 if self.is_flat => Type::I16,
            4 if self.is_flat => Type::I32,
            _ => Type::I64,
        };
        let origin = window.filter(|_| ty != Type::I64).map(|window| window.start);
        let least = b.compute("least", Op::Mov, &[RedOp::Min.identity(ty).into()]);
        line(b, Part::Loop(window), Pass(Task::Locate { top, least, origin }));
        let distance = b.cast(Type::I64, least);
        let position = origin.map_or(distance, |origin| b.binary("position", Op::Add, origin, distance));
        b.set(found, position);
    }
}
