//! The product of a matrix and its own transpose. Both factors of each term only change places across the diagonal, so the
//! sums there have the same bits, and only those on one side are computed.

use super::{Needed, Product, Tiling, matmul};
use crate::blocks::{Matrices, Table, extent, size};
use lanevm_isa::{Buf, BufferKind, Builder, Index, Operand, Reg, SizeOp};
use lanevm_target::LINE_BYTES;

/// The same operands, with the result going to a buffer.
struct Buffered<'a> {
    operands: &'a mut dyn Matrices,
    sums: Buf,
}

impl Matrices for Buffered<'_> {
    fn left(&mut self, b: &mut Builder, row: &[Reg], term: &[Reg]) -> Operand {
        self.operands.left(b, row, term)
    }

    fn right(&mut self, b: &mut Builder, term: Reg, column: Reg) -> Operand {
        self.operands.right(b, term, column)
    }

    fn packed(&mut self, b: &mut Builder, table: Table, subscripts: [Index; 3]) -> Reg {
        self.operands.packed(b, table, subscripts)
    }

    fn result(&mut self, b: &mut Builder, row: Reg, column: Reg, value: Reg) {
        b.store(self.sums, [row, column], value);
    }
}

pub(super) fn write(b: &mut Builder, product: &Product, matrices: &mut dyn Matrices) {
    let side = product.columns;
    // With an odd number of cache lines in each row, a column spreads over all the sets of a cache.
    let line = (LINE_BYTES / product.ty.bytes()) as i64;
    let pairs = size(SizeOp::Div, size(SizeOp::Add, side, line - 1), 2 * line);
    let padded = extent(b, size(SizeOp::Add, size(SizeOp::Mul, pairs, 2 * line), line));
    let sums = b.buffer("upper", product.ty, vec![side.into(), padded], BufferKind::Local);
    let upper =
        Product { tiling: Tiling { symmetric: false, ..product.tiling }, needed: Needed::Upper, ..product.clone() };
    matmul(b, &upper, &mut Buffered { operands: matrices, sums });
    b.for_each("row", true, 0, side, 1, |b, row| {
        b.for_each("column", true, 0, row, 1, |b, column| {
            let sum = b.load("sum", sums, [column, row]);
            matrices.result(b, row, column, sum);
        });
        b.for_each("column", true, row, side, 1, |b, column| {
            let sum = b.load("sum", sums, [row, column]);
            matrices.result(b, row, column, sum);
        });
    });
}
