//! Copies a block of an operand into the order in which tiles read it. Every place of a copy is written.

use super::split::{SHORT, Split, rest};
use super::terms::{Stretch, Terms};
use super::{Product, Right, Tiling};
use crate::blocks::{Length, Matrices, Span, size};
use crate::code::Code;
use lanevm_isa::{Buf, BufferKind, Builder, Op, Reg, Scalar, SizeOp};

/// The fewest columns that the back end loads as a transposed tile.
const TURNED: i64 = 4;

pub(super) struct Copier<'a> {
    pub product: &'a Product,
    pub split: &'a Split,
    pub terms: &'a Terms<'a>,
    pub stretch: &'a Stretch,
}

impl Copier<'_> {
    /// Loops over the stretch's window. `fill` gets the place in it, and the position among all terms.
    fn each_term(&self, b: &mut Builder, fill: impl FnOnce(&mut Builder, [Reg; 2], Reg)) {
        self.terms.runs.each.repeat(b, "run", |b, own| {
            let run = b.binary("whole_run", Op::Add, self.stretch.runs.window, own);
            let first = self.terms.first_of(b, run);
            let start = first
                .map_or(self.stretch.run.window, |first| b.binary("start", Op::Add, first, self.stretch.run.window));
            let count = self.terms.run.each.register(b);
            Span { start, count }.each(b, false, |b, at, term| fill(b, [own, at], term));
        });
    }

    /// The right operand's panels from `first` on, as `[panel, run, term, lane]`, with zeros past its last column.
    pub fn panels(&self, b: &mut Builder, first: Reg, matrices: &mut dyn Matrices) -> Buf {
        let (Product { ty, columns, tiling: Tiling { right, .. }, .. }, each) = (self.product, self.split.across.each);
        let width = Length::Fixed(self.product.tiling.width);
        let shape = [each, self.terms.runs.each, self.terms.run.each, width].map(Into::into).into();
        let panels = b.buffer("panels", *ty, shape, BufferKind::Local);
        let full = self.split.full;
        let regular = matches!((*columns, full, each), (Length::Fixed(n), Length::Fixed(full), Length::Fixed(each))
            if n % self.product.tiling.width == 0 && full % each == 0);
        let (whole, full) = (each.register(b), full.register(b));
        let whole = if regular {
            whole
        } else {
            let left = b.binary("left", Op::Sub, full, first);
            b.update(left, Op::Max, 0);
            b.binary("whole", Op::Min, left, whole)
        };
        let edge_of = |b: &mut Builder, panel: Reg| {
            let among_all = b.binary("among_all", Op::Add, first, panel);
            b.binary("edge", Op::Mul, among_all, width)
        };
        let mut copy = |b: &mut Builder, [panel, lane]: [Reg; 2], [run, at]: [Reg; 2], term: Reg| {
            let edge = edge_of(b, panel);
            let column = b.binary("column", Op::Add, edge, lane);
            let value = matrices.right(b, term, column);
            b.store(panels, [panel, run, at, lane], value);
        };
        let lanes =
            |b: &mut Builder, fill: &mut dyn FnMut(&mut Builder, Reg)| b.for_each("lane", true, 0, width, 1, fill);
        let any_full = self.split.full.may(|full| full > 0);
        if any_full && *right == Right::Columns {
            // Each lane reads along a row of its own, which the back end loads as transposed tiles.
            b.for_each("panel", false, 0, whole, 1, |b, panel| {
                lanes(b, &mut |b, lane| self.each_term(b, |b, at, term| copy(b, [panel, lane], at, term)));
            });
        } else if any_full {
            self.each_term(b, |b, at, term| {
                b.for_each("panel", false, 0, whole, 1, |b, panel| {
                    lanes(b, &mut |b, lane| copy(b, [panel, lane], at, term))
                });
            });
        }
        if regular {
            return panels;
        }
        b.for_each("panel", false, whole, each, 1, |b, panel| {
            self.each_term(b, |b, [run, at], _| {
                lanes(b, &mut |b, lane| b.store(panels, [panel, run, at, lane], Scalar::from_bits(*ty, 0)));
            });
        });
        self.last_columns(b, panels, first, matrices);
        panels
    }

    /// Copies the columns after the last full panel, if they are among those from the panel `first` on.
    fn last_columns(&self, b: &mut Builder, panels: Buf, first: Reg, matrices: &mut dyn Matrices) {
        let (Split { across, full, .. }, width) = (*self.split, self.product.tiling.width);
        let [from, to] = rest(b, first, across.each, 1, [full, across.total]);
        b.for_each("among_all", false, from, to, 1, |b, among_all| {
            let (panel, start) =
                (b.binary("panel", Op::Sub, among_all, first), b.binary("edge", Op::Mul, among_all, width));
            let columns = self.product.columns.register(b);
            let count = b.binary("count", Op::Sub, columns, start);
            b.update(count, Op::Min, width - 1);
            let mut copy = |b: &mut Builder, [run, at]: [Reg; 2], term: Reg, [lane, column]: [Reg; 2]| {
                let value = matrices.right(b, term, column);
                b.store(panels, [panel, run, at, lane], value);
            };
            let columns = Span { start, count };
            match self.product.tiling.right {
                Right::Columns => {
                    let groups = b.binary("groups", Op::Div, count, TURNED);
                    b.for_each("group", false, 0, groups, 1, |b, group| {
                        let before = b.binary("before", Op::Mul, group, TURNED);
                        b.for_each("own", true, 0, TURNED, 1, |b, own| {
                            let lane = b.binary("lane", Op::Add, before, own);
                            let column = b.binary("column", Op::Add, start, lane);
                            self.each_term(b, |b, at, term| copy(b, at, term, [lane, column]));
                        });
                    });
                    let done = b.binary("done", Op::Mul, groups, TURNED);
                    b.update(done, Op::Max, 0);
                    b.for_each("lane", false, done, count, 1, |b, lane| {
                        let column = b.binary("column", Op::Add, start, lane);
                        self.each_term(b, |b, at, term| copy(b, at, term, [lane, column]));
                    });
                }
                _ => self.each_term(b, |b, at, term| {
                    columns.each(b, true, |b, lane, column| copy(b, at, term, [lane, column]))
                }),
            }
        });
    }

    /// The rows `rows` of a transposed left operand, as `[term, row]`. Read in place, a strip would use a fraction of
    /// each cache line, and its lines would crowd a few sets.
    pub fn strips(&self, b: &mut Builder, rows: Span, matrices: &mut dyn Matrices) -> Buf {
        let padded = Length::of(
            b,
            "padded",
            size(SizeOp::Add, size(SizeOp::Mul, self.split.height, self.split.down.each), SHORT),
        );
        let strips =
            b.buffer("strips", self.product.ty, vec![self.terms.run.each.into(), padded.into()], BufferKind::Local);
        self.each_term(b, |b, [_, at], term| {
            rows.each(b, true, |b, own, row| {
                let value = matrices.left(b, &[row], &[term]);
                b.store(strips, [at, own], value);
            });
            b.for_each("spare", false, rows.count, padded, 1, |b, own| {
                b.store(strips, [at, own], Scalar::from_bits(self.product.ty, 0));
            });
        });
        strips
    }
}
