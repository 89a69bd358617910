//! A product of two matrices, blocked for the caches and the registers.
//!
//! Each task owns a block of the result. For each stretch of the sum, it copies a panel of the right matrix, which stays
//! in the second-level cache, and then one strip of the left at a time, which stays in the first. A register tile sweeps
//! along the strip. The copies are padded, so the tile needs no mask, and it is the same whatever the operands' layout.
//!
//! Each stretch is summed in order by `FMA`, and the stretches are added in order. No size of block changes that.

use crate::blocks::{Matrices, Span, ceiling, size};
use crate::code::{Code, plus};
use lanevm_isa::{Buf, BufferKind, Builder, Index, Op, Reg, Size, SizeOp, Type};

/// Six rows of two 256-bit registers leave AVX2 four registers for the operands.
const TILE_ROWS: i64 = 6;
const TILE_BYTES: i64 = 64;

/// The terms in a stretch. It decides the roundings, so it is the same on every machine.
const DEPTH: i64 = 256;

/// With the widest panel, of 256 KB, and this many rows, the copies take about 2% of the time.
const MOST_PANEL_BYTES: i64 = 1024;
const MOST_ROWS: i64 = 264;

/// Blocks are made smaller, down to these sizes, until there are [`ENOUGH_TASKS`] for the threads.
const LEAST_COLUMNS: i64 = 64;
const LEAST_ROWS: i64 = 96;
const ENOUGH_TASKS: i64 = 8;

/// The operands, as [`Matrices::element`] numbers them.
const LEFT: usize = 0;
const RIGHT: usize = 1;

/// Writes the product of `rows` by `terms` and `terms` by `columns` elements of the float type `ty`.
///
/// `transposed` says of each operand whether its columns are contiguous, which decides only how it is copied.
pub fn matmul(
    b: &mut Builder,
    ty: Type,
    [rows, terms, columns]: [Reg; 3],
    transposed: [bool; 2],
    matrices: &mut dyn Matrices,
) {
    use SizeOp::{Add, Div, Max, Min, Mul, Sub};
    let width = TILE_BYTES / ty.bytes() as i64;
    // An even number of blocks shares out evenly.
    let pairs = size(Mul, 2, ceiling(columns, 2 * MOST_PANEL_BYTES / ty.bytes() as i64));
    let across = b.size("blocks_across", size(Max, 1, size(Min, size(Div, columns, LEAST_COLUMNS), pairs)));
    let for_threads = size(Min, size(Div, rows, LEAST_ROWS), size(Div, ENOUGH_TASKS, across));
    let down = b.size("blocks_down", size(Max, size(Max, 1, for_threads), ceiling(rows, MOST_ROWS)));
    let block_rows = b.size("block_rows", size(Mul, TILE_ROWS, ceiling(ceiling(rows, TILE_ROWS), down)));
    let block_columns = b.size("block_columns", size(Mul, width, ceiling(ceiling(columns, width), across)));
    // An empty sum still takes one stretch, to deliver its zeros.
    let stretches = b.size("stretches", size(Max, 1, ceiling(terms, DEPTH)));
    let carried = b.size("carried", size(Min, 1, size(Sub, stretches, 1)));
    // One tile more also keeps the rows out of each other's cache sets.
    let (padded, depth) = (size(Add, block_columns, width), b.size("depth", size(Min, terms, DEPTH)));
    let strip =
        if transposed[0] { [depth.into(), size(Add, block_rows, TILE_ROWS)] } else { [TILE_ROWS.into(), DEPTH.into()] };

    b.for_each("down", true, 0, down, 1, |b, down| {
        b.for_each("across", true, 0, across, 1, |b, across| {
            let mut local = |name, shape: [Size; 2]| b.buffer(name, ty, shape.into(), BufferKind::Local);
            let mut task = Task {
                ty,
                width,
                carried,
                transposed,
                panel: local("panel", [depth.into(), padded.clone()]),
                strip: local("strip", strip),
                sums: local("sums", [size(Add, size(Mul, carried, block_rows), TILE_ROWS), padded]),
                rows: Span::block(b, down, block_rows, rows),
                columns: Span::block(b, across, block_columns, columns),
                matrices,
            };
            b.for_each("stretch", false, 0, stretches, 1, |b, stretch| {
                let (terms, next) = (Span::block(b, stretch, depth, terms), b.binary("next", Op::Add, stretch, 1));
                let is_last = b.binary("is_last", Op::Eq, next, stretches);
                task.stretch(b, terms, is_last);
            });
        });
    });
}

struct Task<'a> {
    ty: Type,
    /// The columns of a tile.
    width: i64,
    /// 1 if there are several stretches. If it is 0, no sum outlives its strip, and all strips share one place in `sums`.
    carried: Reg,
    transposed: [bool; 2],
    panel: Buf,
    /// A strip of a transposed operand would use a fraction of each cache line, so this then has all, term by term.
    strip: Buf,
    sums: Buf,
    rows: Span,
    columns: Span,
    matrices: &'a mut dyn Matrices,
}

impl Task<'_> {
    fn stretch(&mut self, b: &mut Builder, terms: Span, is_last: Reg) {
        let (columns, panel, strip) = (self.columns, self.panel, self.strip);
        let mut copy_right = |b: &mut Builder, [p, term, j, column]: [Reg; 4]| {
            let value = self.matrices.element(b, RIGHT, term, column);
            b.store(panel, [p, j], value);
        };
        if self.transposed[1] {
            // Each lane reads along a row of its own, which the back end loads as transposed tiles.
            columns
                .each(b, true, |b, j, column| terms.each(b, false, |b, p, term| copy_right(b, [p, term, j, column])));
        } else {
            terms
                .each(b, false, |b, p, term| columns.each(b, true, |b, j, column| copy_right(b, [p, term, j, column])));
        }
        if self.transposed[0] {
            terms.each(b, false, |b, p, term| {
                self.rows.each(b, true, |b, r, row| {
                    let value = self.matrices.element(b, LEFT, row, term);
                    b.store(strip, [p, r], value);
                });
            });
        }
        let is_first = b.binary("is_first", Op::Eq, terms.start, 0);
        b.for_each("top", false, 0, self.rows.count, TILE_ROWS, |b, top| {
            let rows = self.rows.part(b, top, TILE_ROWS);
            if !self.transposed[0] {
                rows.each(b, false, |b, r, row| {
                    terms.each(b, true, |b, p, term| {
                        let value = self.matrices.element(b, LEFT, row, term);
                        b.store(strip, [r, p], value);
                    });
                });
            }
            let home = b.binary("home", Op::Mul, top, self.carried);
            b.for_each("edge", false, 0, self.columns.count, self.width, |b, edge| {
                b.for_each("lane", true, 0, self.width, 1, |b, lane| {
                    self.tile(b, [top, home], &plus(edge, lane), terms.count, is_first);
                });
            });
            b.only_if(is_last, |b| {
                rows.each(b, false, |b, r, row| {
                    columns.each(b, true, |b, j, column| {
                        let value = b.load("sum", self.sums, [plus(home, r), j.into()]);
                        self.matrices.result(b, row, column, value);
                    });
                });
            });
        });
    }

    /// One column of a tile. Past the block's edges it works on stale values, whose sums nothing reads.
    fn tile(&self, b: &mut Builder, [top, home]: [Reg; 2], column: &Index, depth: Reg, is_first: Reg) {
        let totals: Vec<Reg> = (0..TILE_ROWS).map(|_| b.variable("total", self.ty, 0)).collect();
        b.for_each("term", false, 0, depth, 1, |b, term| {
            let right = b.load("right", self.panel, [term.into(), column.clone()]);
            for (row, &total) in (0..).zip(&totals) {
                let place = match self.transposed[0] {
                    true => [term.into(), Index { constant: row, ..top.into() }],
                    false => [Index::from(row), term.into()],
                };
                let left = b.load("left", self.strip, place);
                b.assign(total, Op::Fma, &[left.into(), right.into(), total.into()]);
            }
        });
        for (row, &total) in (0..).zip(&totals) {
            let place = [Index { constant: row, ..home.into() }, column.clone()];
            let before = b.load("before", self.sums, place.clone());
            let after = b.binary("after", Op::Add, before, total);
            let sum = b.compute("sum", Op::Sel, &[is_first.into(), total.into(), after.into()]);
            b.store(self.sums, place, sum);
        }
    }
}
