//! The product of one row and a matrix, which is bound by memory: the matrix is read once, where it lies.

use super::split::evenly;
use super::terms::{Term, Terms};
use super::{Product, Right};
use crate::blocks::{Length, Matrices, Span, Table, ceiling, size};
use crate::code::Code;
use lanevm_isa::SizeOp::{Div, Max, Min, Mul, Sub};
use lanevm_isa::{Buf, BufferKind, Builder, Index, Op, Reg};

/// Panels that are read side by side: their eight registers keep both `FMA` units busy.
const PANELS: i64 = 4;

/// The same where each element takes several instructions to decode.
const DECODED_PANELS: i64 = 2;

/// Rows of a matrix that are read side by side. Prefetchers follow about this many streams.
const ROWS: i64 = 8;

/// The widest block of such a matrix, in bytes, whose sums stay in the first-level cache; and the narrowest that
/// threads get, if they cannot take a stretch each.
const WIDEST: i64 = 16 << 10;
const NARROWEST: i64 = 1 << 10;

struct Vector<'a> {
    product: &'a Product,
    terms: &'a Terms<'a>,
    matrices: &'a mut dyn Matrices,
    /// From 0 to 1, or else empty.
    rows: [Length; 2],
    panels: Length,
}

/// Writes the `rows` of the product, which are the first or none.
pub(super) fn write(b: &mut Builder, product: &Product, rows: [Length; 2], terms: &Terms, matrices: &mut dyn Matrices) {
    let panels = Length::of(b, "panels", ceiling(product.columns, product.tiling.width));
    let mut vector = Vector { product, terms, matrices, rows, panels };
    if product.tiling.right == Right::Packed { vector.by_panels(b) } else { vector.by_rows(b) }
}

impl Vector<'_> {
    fn origin(&self, b: &mut Builder) -> Vec<Reg> {
        vec![Length::Fixed(0).register(b); self.product.rows.len()]
    }

    /// A block repeats the last panel, if it reaches past it.
    fn by_panels(&mut self, b: &mut Builder) {
        let (&Product { ty, columns, .. }, terms) = (self.product, self.terms);
        let together = if self.product.decoded().is_some() { DECODED_PANELS } else { PANELS };
        let (width, blocks) = (self.product.tiling.width, Length::of(b, "blocks", ceiling(self.panels, together)));
        b.for_each("row", true, self.rows[0], self.rows[1], 1, |b, row| {
            b.for_each("across", true, 0, blocks, 1, |b, block| {
                let sums = b.buffer("sums", ty, vec![(together * width).into()], BufferKind::Local);
                let (first, last, origin) =
                    (b.binary("first", Op::Mul, block, together), self.panels.last(b), self.origin(b));
                let panel = |offset: i64| {
                    let panel = b.binary("panel", Op::Add, first, offset);
                    b.binary("panel", Op::Min, panel, last)
                };
                let panels: Vec<Reg> = (0..together).map(panel).collect();
                terms.each_stretch(b, |b, stretch| {
                    b.for_each("lane", true, 0, width, 1, |b, lane| {
                        let totals: Vec<Reg> = panels.iter().map(|_| b.variable("total", ty, 0)).collect();
                        terms.each_run(b, stretch, |b, run| {
                            self.add_run(b, (run, stretch.run.span), &origin, &panels, lane, &totals);
                        });
                        for (panel, total) in (0..).zip(totals) {
                            let place = [Index { constant: panel * width, ..lane.into() }];
                            let before = b.load("before", sums, place.clone());
                            b.update(total, Op::Add, before);
                            b.store(sums, place, total);
                        }
                    });
                });
                Span::block(b, block, Length::Fixed(together * width), columns).each(b, true, |b, own, column| {
                    let sum = b.load("sum", sums, [own]);
                    self.matrices.result(b, row, column, sum);
                });
            });
        });
    }

    /// Adds to each of `totals` the terms of one run, from a lane of its panel.
    fn add_run(
        &mut self,
        b: &mut Builder,
        (run, span): (Reg, Span),
        row: &[Reg],
        panels: &[Reg],
        lane: Reg,
        totals: &[Reg],
    ) {
        let Some(codes) = self.product.decoded() else {
            return self.terms.each_term(b, run, span, |b, Term { digits, flat, .. }| {
                let left = self.matrices.left(b, row, digits);
                for (&panel, &total) in panels.iter().zip(totals) {
                    let stored = self.matrices.packed(b, Table::Elements, [panel, flat, lane].map(Index::from));
                    let right = b.cast(self.product.ty, stored);
                    b.assign(total, Op::Fma, &[left, right.into(), total.into()]);
                }
            });
        };
        let words: Vec<_> = panels.iter().map(|&panel| codes.word(b, [panel, run, lane], self.matrices)).collect();
        let first = b.binary("first", Op::Mul, run, codes.per_word());
        for position in 0..codes.per_word() {
            let term = b.binary("term", Op::Add, first, position);
            let left = self.matrices.left(b, row, &[term]);
            for (word, &total) in words.iter().zip(totals) {
                let right = word.decode(b, position);
                b.assign(total, Op::Fma, &[left, right.into(), total.into()]);
            }
        }
    }

    /// Each stretch goes into a row of totals, so that threads can take one each.
    fn by_rows(&mut self, b: &mut Builder) {
        let (&Product { ty, columns, .. }, terms, panels) = (self.product, self.terms, self.panels);
        let stretches = Length::of(b, "stretches", size(Mul, size(Sub, self.rows[1], self.rows[0]), terms.stretches));
        let for_threads =
            size(Min, size(Sub, 3, terms.stretches), size(Div, panels, self.product.panels_in(NARROWEST)));
        let widest = self.product.panels_in(WIDEST);
        let across = evenly(b, panels, size(Max, ceiling(panels, widest), for_threads), widest);
        let breadth = Length::of(b, "breadth", size(Mul, across.each, self.product.tiling.width));
        let padded = Length::of(b, "padded", size(Mul, panels, self.product.tiling.width));
        let totals = b.buffer("totals", ty, vec![stretches.into(), padded.into()], BufferKind::Local);
        b.for_each("stretch", true, 0, stretches, 1, |b, number| {
            b.for_each("across", true, 0, across.count, 1, |b, block| {
                let (stretch, columns) = (terms.stretch(b, number), Span::block(b, block, breadth, columns));
                let Span { start, count } = stretch.run.span;
                terms.each_run(b, &stretch, |b, run| {
                    let (groups, rest) =
                        (b.binary("groups", Op::Div, count, ROWS), b.binary("rest", Op::Rem, count, ROWS));
                    // This changes nothing, but lets a launch tell that it is short.
                    let most = Length::of(b, "most_groups", size(Div, terms.run.each, ROWS));
                    b.update(groups, Op::Min, most);
                    b.for_each("group", false, 0, groups, 1, |b, group| {
                        let done = b.binary("done", Op::Mul, group, ROWS);
                        let rows = Span {
                            start: b.binary("start", Op::Add, start, done),
                            count: Length::Fixed(ROWS).register(b),
                        };
                        self.add_rows(b, totals, [number, run], [rows, columns]);
                    });
                    if ![terms.run.each, terms.run.total].iter().any(|length| length.may(|length| length % ROWS != 0)) {
                        return;
                    }
                    let done = b.binary("done", Op::Sub, count, rest);
                    b.update(done, Op::Max, 0);
                    let (start, count) =
                        (b.binary("start", Op::Add, start, done), b.binary("count", Op::Sub, count, done));
                    b.update(count, Op::Min, ROWS - 1);
                    self.add_rows(b, totals, [number, run], [Span { start, count }, columns]);
                });
            });
        });
        b.for_each("row", true, self.rows[0], self.rows[1], 1, |b, row| {
            b.for_each("column", true, 0, columns, 1, |b, column| {
                let sum = b.variable("sum", ty, 0);
                b.for_each("stretch", false, 0, stretches, 1, |b, stretch| {
                    let total = b.load("total", totals, [stretch, column]);
                    b.update(sum, Op::Add, total);
                });
                self.matrices.result(b, row, column, sum);
            });
        });
    }

    fn add_rows(&mut self, b: &mut Builder, totals: Buf, [stretch, run]: [Reg; 2], [rows, columns]: [Span; 2]) {
        let (terms, origin) = (self.terms, self.origin(b));
        columns.each(b, true, |b, _, column| {
            let total = b.load("total", totals, [stretch, column]);
            terms.each_term(b, run, rows, |b, Term { digits, flat, .. }| {
                let factors = [self.matrices.left(b, &origin, digits), self.matrices.right(b, flat, column)];
                b.assign(total, Op::Fma, &[factors[0], factors[1], total.into()]);
            });
            b.store(totals, [stretch, column], total);
        });
    }
}
