//! A product of two matrices, blocked for the caches and the registers. A convolution is one whose left operand is a
//! view of windows, with several axes along its rows and along its terms.
//!
//! Each task owns a block of the result. For each [stretch](terms) of the sum, some panels of the right matrix stay in
//! the second-level cache while one strip of the left after another, read where it lies, sweeps along them in register
//! tiles. A panel is a tile's columns, term after term. Those of a constant are made at compile time.

mod copy;
mod split;
mod terms;
mod tiles;
mod vector;

use crate::blocks::{Length, Matrices, size};
use lanevm_isa::{Builder, SizeOp, Type};
use lanevm_target::{LINE_BYTES, Target};
use terms::Terms;

/// The columns of a panel, for a product of this type that has so many `columns`, if that is known. A tile's row is one
/// cache line, or two registers of 512 bits unless one holds all the columns. Either shape runs anywhere.
pub fn panel_width(target: &Target, ty: Type, columns: Option<usize>) -> usize {
    let line = LINE_BYTES / ty.bytes();
    if target.avx512 && columns.is_none_or(|columns| columns > line) { 2 * line } else { line }
}

/// How a product's right operand is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Right {
    /// Its rows are contiguous.
    Rows,
    /// Its columns are contiguous.
    Columns,
    /// It is in panels already, with zeros after its last column.
    Packed,
}

/// What a product's loops depend on.
#[derive(Clone, Debug)]
pub struct Product {
    /// `f32` or `f64`.
    pub ty: Type,
    /// The axes along the left operand's rows.
    pub rows: Vec<Length>,
    /// Those along its terms, of which there is one at least. The last is best contiguous.
    pub terms: Vec<Length>,
    /// Of the result.
    pub columns: Length,
    /// Whether the left operand's columns are contiguous. It then has one axis each way, and is copied in blocks.
    pub transposed: bool,
    /// How the right operand is read.
    pub right: Right,
    /// The [columns of a panel](panel_width).
    pub width: i64,
}

impl Product {
    /// The panels that have so many bytes in each term.
    fn panels_in(&self, bytes: i64) -> i64 {
        bytes / (self.width * self.ty.bytes() as i64)
    }
}

/// Writes the product. Its bits depend on the axes along the terms, and on nothing else here.
pub fn matmul(b: &mut Builder, product: &Product, matrices: &mut dyn Matrices) {
    use SizeOp::{Max, Min, Mul, Sub};
    let (rows, terms) = (Length::product(b, "rows", &product.rows), Terms::new(b, &product.terms));
    // One row would use a fraction of a tile, and copy a panel to read it once. Columns need that copy anyway.
    let tiled = match product.right {
        Right::Columns => rows,
        _ => Length::of(b, "tiled_rows", size(Min, rows, size(Mul, 2, size(Max, 0, size(Sub, rows, 1))))),
    };
    if tiled.may(|rows| rows > 0) {
        tiles::write(b, product, tiled, &terms, matrices);
    }
    if product.right != Right::Columns && rows.may(|rows| rows == 1) {
        vector::write(b, product, [tiled, rows], &terms, matrices);
    }
}
