//! The order of a product's sums: each *stretch* of terms in order by `FMA`, and then the stretches in order.
//!
//! A *run* is the terms along the last axis. A stretch is a piece of a long run, or a group of short ones. Stretches
//! are as equal as they can be.

use crate::blocks::{Length, Span, ceiling, digits, size};
use crate::code::Code;
use lanevm_isa::{Builder, Op, Reg, SizeOp};

/// The most terms in a stretch: a 3x3 window of 64 channels. A strip then takes under half of the first-level cache.
/// It decides the roundings, so it is the same on every machine.
pub(super) const LONGEST: i64 = 576;

/// An axis that is cut into `count` blocks of `each`, of which the last may be shorter.
#[derive(Clone, Copy)]
pub(super) struct Cut {
    pub total: Length,
    pub each: Length,
    pub count: Length,
}

impl Cut {
    /// An empty axis still has one block, to deliver its zeros.
    fn new(b: &mut Builder, total: Length, longest: Length) -> Cut {
        let count = Length::of(b, "blocks", size(SizeOp::Max, 1, ceiling(total, longest)));
        // The minimum changes nothing, but shows that a loop over a block is short.
        Cut { total, count, each: Length::of(b, "block", size(SizeOp::Min, ceiling(total, count), longest)) }
    }

    fn block(self, b: &mut Builder, number: Reg) -> Piece {
        if self.count == Length::Fixed(1) {
            return Piece { span: Span { start: number, count: self.total.register(b) }, window: number };
        }
        let (span, total) = (Span::block(b, number, self.each, self.total), self.total.register(b));
        let last = b.binary("last", Op::Sub, total, self.each);
        Piece { span, window: b.binary("window", Op::Min, span.start, last) }
    }
}

/// One block of a [`Cut`].
#[derive(Clone, Copy)]
pub(super) struct Piece {
    pub span: Span,
    /// The start of a whole block that holds it. Copies take all of that, so that they leave no place unwritten.
    pub window: Reg,
}

pub(super) struct Terms<'a> {
    /// The axes before the last.
    outer: &'a [Length],
    /// Groups of runs.
    pub runs: Cut,
    /// Pieces of a run.
    pub run: Cut,
    pub stretches: Length,
    /// Whether the left operand has one axis for all the terms.
    is_flat: bool,
}

pub(super) struct Stretch {
    pub number: Reg,
    pub runs: Piece,
    pub run: Piece,
}

/// One term of a stretch.
pub(super) struct Term<'a> {
    /// The run, and the position in it.
    pub place: [Reg; 2],
    /// Its subscripts along the axes.
    pub digits: &'a [Reg],
    /// Its position among all.
    pub flat: Reg,
}

impl Terms<'_> {
    pub fn new<'a>(b: &mut Builder, axes: &'a [Length]) -> Terms<'a> {
        let (&last, outer) = axes.split_last().expect("a product has an axis of terms");
        let (run, runs) = (Cut::new(b, last, Length::Fixed(LONGEST)), Length::product(b, "runs", outer));
        let runs = match runs {
            Length::Fixed(1) => Cut { total: runs, each: runs, count: runs },
            _ => {
                let together = size(SizeOp::Max, 1, size(SizeOp::Div, LONGEST, size(SizeOp::Max, 1, run.each)));
                let together = Length::of(b, "together", together);
                Cut::new(b, runs, together)
            }
        };
        let stretches = Length::product(b, "stretches", &[runs.count, run.count]);
        Terms { outer, runs, run, stretches, is_flat: false }
    }

    /// All terms in one stretch.
    pub fn whole<'a>(b: &mut Builder, axes: &'a [Length]) -> Terms<'a> {
        let (&last, outer) = axes.split_last().expect("a product has an axis of terms");
        let [runs, run] =
            [Length::product(b, "runs", outer), last].map(|total| Cut { total, each: total, count: Length::Fixed(1) });
        Terms { outer, runs, run, stretches: Length::Fixed(1), is_flat: false }
    }

    /// The same, for a left operand that has one axis for all the terms.
    pub fn flattened(self) -> Self {
        Terms { is_flat: true, ..self }
    }

    /// The number of terms.
    pub fn count(&self, b: &mut Builder) -> Length {
        Length::product(b, "terms", &[self.runs.total, self.run.total])
    }

    pub fn each_stretch(&self, b: &mut Builder, fill: impl FnOnce(&mut Builder, &Stretch)) {
        self.runs.count.repeat(b, "group", |b, group| {
            let runs = self.runs.block(b, group);
            self.run.count.repeat(b, "piece", |b, piece| {
                let (run, before) = (self.run.block(b, piece), b.binary("before", Op::Mul, group, self.run.count));
                let number = b.binary("stretch", Op::Add, before, piece);
                fill(b, &Stretch { number, runs, run });
            });
        });
    }

    /// The stretch `number`, of those that [`each_stretch`](Self::each_stretch) gives in order.
    pub fn stretch(&self, b: &mut Builder, number: Reg) -> Stretch {
        let blocks = digits(b, number, &[self.runs.count, self.run.count]);
        Stretch { number, runs: self.runs.block(b, blocks[0]), run: self.run.block(b, blocks[1]) }
    }

    /// A loop over the runs of `stretch`.
    pub fn each_run(&self, b: &mut Builder, stretch: &Stretch, fill: impl FnOnce(&mut Builder, Reg)) {
        match self.runs.each {
            Length::Fixed(1) => fill(b, stretch.runs.span.start),
            _ => stretch.runs.span.each(b, false, |b, _, run| fill(b, run)),
        }
    }

    /// A loop over the positions `span` of the run `run`.
    pub fn each_term(&self, b: &mut Builder, run: Reg, span: Span, fill: impl FnOnce(&mut Builder, Term)) {
        self.terms_of(b, run, span, false, fill);
    }

    /// The same, as a `LOOP.PAR` if `parallel`.
    pub fn terms_of(
        &self,
        b: &mut Builder,
        run: Reg,
        span: Span,
        parallel: bool,
        fill: impl FnOnce(&mut Builder, Term),
    ) {
        let (mut digits, first) = (digits(b, run, self.outer), self.first_of(b, run));
        span.each(b, parallel, |b, _, position| {
            digits.push(position);
            let flat = first.map_or(position, |first| b.binary("term", Op::Add, first, position));
            let digits = if self.is_flat { std::slice::from_ref(&flat) } else { &digits };
            fill(b, Term { place: [run, position], digits, flat });
        });
    }

    /// The position among all of the first term of `run`, unless there is only one run.
    pub fn first_of(&self, b: &mut Builder, run: Reg) -> Option<Reg> {
        (!self.outer.is_empty()).then(|| b.binary("first", Op::Mul, run, self.run.total))
    }
}
