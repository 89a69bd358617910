//! The product of one row and a matrix, which is bound by memory: the matrix is read once, where it lies.

use super::split::evenly;
use super::terms::{Cut, Stretch, Term, Terms};
use super::{Product, Right, panel_width};
use crate::blocks::{Length, Matrices, Span, ceiling, digits, size};
use crate::code::Code;
use lanevm_isa::{Buf, BufferKind, Builder, Index, Op, Reg, SizeOp};

/// Panels that are read side by side: their eight registers keep both `FMA` units busy.
const PANELS: i64 = 4;

/// Rows of a matrix that are read side by side. Prefetchers follow about this many streams.
const ROWS: i64 = 8;

/// The widest block of such a matrix, in panels, whose sums stay in the first-level cache; and the narrowest that is
/// cut in two for the threads.
const WIDEST: i64 = 128;
const NARROWEST: i64 = 16;

struct Block<'a> {
    product: &'a Product,
    terms: &'a Terms<'a>,
    matrices: &'a mut dyn Matrices,
    row: Vec<Reg>,
    sums: Buf,
}

/// Writes the rows `from..to` of the product, which are one or none.
pub(super) fn write(
    b: &mut Builder,
    product: &Product,
    [from, to]: [Length; 2],
    terms: &Terms,
    matrices: &mut dyn Matrices,
) {
    use SizeOp::{Div, Max, Min, Mul};
    let (width, packed) = (panel_width(product.ty) as i64, product.right == Right::Packed);
    let panels = Length::of(b, "panels", ceiling(product.columns, width));
    let across = match packed {
        true => {
            Cut { total: panels, each: Length::Fixed(PANELS), count: Length::of(b, "blocks", ceiling(panels, PANELS)) }
        }
        false => evenly(b, panels, size(Max, ceiling(panels, WIDEST), size(Min, 2, size(Div, panels, NARROWEST / 2)))),
    };
    let breadth = Length::of(b, "breadth", size(Mul, across.each, width));
    b.for_each("row", true, from, to, 1, |b, row| {
        b.for_each("across", true, 0, across.count, 1, |b, number| {
            let sums = b.buffer("sums", product.ty, vec![breadth.into()], BufferKind::Local);
            let columns = Span::block(b, number, breadth, product.columns);
            let mut block = Block { product, terms, matrices, row: digits(b, row, &product.rows), sums };
            terms.each_stretch(b, |b, stretch| match packed {
                true => block.add_panels(b, stretch, number, panels),
                false => block.add_rows(b, stretch, columns, breadth),
            });
            columns.each(b, true, |b, own, column| {
                let sum = b.load("sum", sums, [own]);
                matrices.result(b, row, column, sum);
            });
        });
    });
}

impl Block<'_> {
    fn add(&self, b: &mut Builder, place: Index, total: Reg) {
        let sum = b.load("sum", self.sums, [place.clone()]);
        b.update(sum, Op::Add, total);
        b.store(self.sums, [place], sum);
    }

    /// The block `number` repeats the last of `all` panels, if it reaches past it.
    fn add_panels(&mut self, b: &mut Builder, stretch: &Stretch, number: Reg, all: Length) {
        let (terms, width) = (self.terms, panel_width(self.product.ty) as i64);
        let (first, last) = (b.binary("first", Op::Mul, number, PANELS), all.last(b));
        let panel = |offset: i64| {
            let panel = b.binary("panel", Op::Add, first, offset);
            b.update(panel, Op::Min, last);
            panel
        };
        let panels: Vec<Reg> = (0..PANELS).map(panel).collect();
        b.for_each("lane", true, 0, width, 1, |b, lane| {
            let totals: Vec<Reg> = panels.iter().map(|_| b.variable("total", self.product.ty, 0)).collect();
            terms.each_run(b, stretch, |b, run| {
                terms.each_term(b, run, stretch.run.span, |b, Term { digits, flat, .. }| {
                    let left = self.matrices.left(b, &self.row, digits);
                    for (&panel, &total) in panels.iter().zip(&totals) {
                        let right = self.matrices.packed(b, panel, flat, lane);
                        b.assign(total, Op::Fma, &[left, right, total.into()]);
                    }
                });
            });
            (0..)
                .zip(totals)
                .for_each(|(own, total)| self.add(b, Index { constant: own * width, ..lane.into() }, total));
        });
    }

    fn add_rows(&mut self, b: &mut Builder, stretch: &Stretch, columns: Span, breadth: Length) {
        let (terms, piece) = (self.terms, stretch.run.span);
        let totals = b.buffer("totals", self.product.ty, vec![breadth.into()], BufferKind::Local);
        terms.each_run(b, stretch, |b, run| {
            b.for_each("done", false, 0, piece.count, ROWS, |b, done| {
                let count = b.binary("count", Op::Sub, piece.count, done);
                b.update(count, Op::Min, ROWS);
                let rows = Span { start: b.binary("start", Op::Add, piece.start, done), count };
                columns.each(b, true, |b, own, column| {
                    let total = b.load("total", totals, [own]);
                    terms.each_term(b, run, rows, |b, Term { digits, flat, .. }| {
                        let factors = [self.matrices.left(b, &self.row, digits), self.matrices.right(b, flat, column)];
                        b.assign(total, Op::Fma, &[factors[0], factors[1], total.into()]);
                    });
                    b.store(totals, [own], total);
                });
            });
        });
        columns.each(b, true, |b, own, _| {
            let total = b.load("total", totals, [own]);
            self.add(b, own.into(), total);
        });
    }
}
