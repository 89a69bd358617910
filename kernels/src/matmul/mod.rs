//! A product of two matrices, blocked for the caches and the registers. A convolution is one whose left operand is a
//! view of windows, with several axes along its rows and along its terms.
//!
//! Each task owns a block of the result. For each [stretch](terms) of the sum, some panels of the right matrix stay in
//! the second-level cache while one strip of the left after another, read where it lies, sweeps along them in register
//! tiles. A panel is a tile's columns, term after term. Those of a constant are made at compile time.
//!
//! Products of [`integers`], and of floats with [`codes`] that stand for quantised weights, have the same tasks and strips.

mod codes;
mod copy;
mod integers;
mod rounded;
mod split;
mod symmetric;
mod terms;
mod tiles;
mod vector;

pub use codes::Codes;
pub use integers::Integers;

use crate::blocks::{Length, Matrices, ceiling, is_fixed_at_launch, size};
use lanevm_isa::analysis::MAX_EXTENT;
use lanevm_isa::{Builder, Reg, Size, SizeOp, Type};
use lanevm_target::{LINE_BYTES, Target};
use terms::Terms;
use tiles::Rows;

/// The columns of a panel, for a product of this type. A tile's row is one cache line, or two registers of 512 bits unless
/// the result is so `narrow` that one holds all its columns. Either shape runs anywhere.
pub fn panel_width(target: &Target, ty: Type, narrow: bool) -> usize {
    let line = LINE_BYTES / ty.bytes();
    if target.avx512 && !narrow { 2 * line } else { line }
}

/// How a product's right operand is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Right {
    /// Its rows are contiguous.
    Rows,
    /// The same, and tiles read it where it lies. The last has lanes for its own columns only, so it takes masked loads.
    InPlace,
    /// Its columns are contiguous.
    Columns,
    /// It is in panels already, with zeros after its last column.
    Packed,
}

/// The choices in a product's loops. None changes a bit of the result.
#[derive(Clone, Copy, Debug)]
pub struct Tiling {
    /// Whether the left operand is copied in blocks. It then has one axis each way, and contiguous columns.
    pub copies_left: bool,
    /// How the right operand is read.
    pub right: Right,
    /// The [columns of a panel](panel_width).
    pub width: i64,
    /// Whether there are registers for tiles of seven rows.
    pub has_spare_registers: bool,
    /// Whether a product of one row gets loops of its own.
    pub streams_one_row: bool,
    /// Whether tiles hand over their results from the registers. That takes masked stores, and a copy for each row of the code that
    /// takes a result.
    pub stores_tiles: bool,
    /// Whether one operand is the other's transpose, so that the result below the diagonal is a copy.
    pub symmetric: bool,
}

/// The columns of each row that have to be right. The others get any value.
#[derive(Clone, Copy, Debug)]
pub enum Needed {
    /// Every one.
    All,
    /// Those from the row's number on. The others may get none at all.
    Upper,
    /// Those up to the row's number plus this.
    UpTo(Reg),
}

/// What is multiplied.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Factors {
    /// Both have the product's type.
    Floats,
    Integers(Integers),
    Codes(Codes),
}

/// What a product's loops depend on.
#[derive(Clone, Debug)]
pub struct Product {
    /// Of the sums: `f32` or `f64`, or `i32` for integers.
    pub ty: Type,
    /// The kind of its operands.
    pub factors: Factors,
    /// The axes along the left operand's rows.
    pub rows: Vec<Length>,
    /// Those along its terms, of which there is one at least. The last is best contiguous.
    pub terms: Vec<Length>,
    /// Of the result.
    pub columns: Length,
    /// How its loops are arranged.
    pub tiling: Tiling,
    /// The part of the result that is used.
    pub needed: Needed,
}

impl Product {
    fn copies_right(&self) -> bool {
        matches!(self.tiling.right, Right::Rows | Right::Columns) || self.decoded().is_some()
    }

    /// The codes of the right operand, if they are turned into floats.
    fn decoded(&self) -> Option<Codes> {
        if let Factors::Codes(codes) = self.factors { Some(codes).filter(|codes| !codes.rounds_left) } else { None }
    }

    /// Whether tiles multiply integers. The left operand is then copied, a strip at a time, and a sum has one stretch.
    fn has_integer_tiles(&self) -> bool {
        !matches!(self.factors, Factors::Floats) && self.decoded().is_none()
    }

    /// The size of a column of a panel with so many `terms`, in elements of the product's type.
    fn depth(&self, terms: Size) -> Size {
        match self.factors {
            Factors::Integers(integers) => ceiling(terms, 4 / integers.stored()[1].bytes() as i64),
            Factors::Codes(codes) if codes.rounds_left => ceiling(terms, codes.per_word()),
            _ => terms,
        }
    }

    /// The panels that have so many bytes in each term.
    fn panels_in(&self, bytes: i64) -> i64 {
        bytes / (self.tiling.width * self.ty.bytes() as i64)
    }
}

/// Writes the product. Its bits depend on the axes along the terms, and on nothing else here.
pub fn matmul(b: &mut Builder, product: &Product, matrices: &mut dyn Matrices) {
    use SizeOp::{Max, Min, Mul, Sub};
    if product.tiling.symmetric {
        return symmetric::write(b, product, matrices);
    }
    let words = product.decoded().map(|codes| codes.words(b, product.terms[0]));
    let terms = match &words {
        Some(words) => Terms::new(b, words).flattened(),
        None if product.has_integer_tiles() => Terms::whole(b, &product.terms),
        None => Terms::new(b, &product.terms),
    };
    let rows = Length::product(b, "rows", &product.rows);
    // One row would use a fraction of a tile, and copy a panel to read it once. Columns need that copy anyway.
    let streams = product.tiling.streams_one_row && product.tiling.right != Right::Columns;
    let but_one = || size(Min, rows, size(Mul, 2, size(Max, 0, size(Sub, rows, 1))));
    let tiled = if streams { Length::of(b, "tiled_rows", but_one()) } else { rows };
    // The minimum changes nothing, but shows that no position overflows where a launch cannot test that.
    let tiled = if is_fixed_at_launch(b, &tiled.into()) {
        tiled
    } else {
        Length::of(b, "tiled_rows", size(Min, tiled, MAX_EXTENT))
    };
    if tiled.may(|rows| rows > 0) {
        tiles::write(b, product, Rows::Several(tiled), &terms, matrices);
    }
    if !streams || !rows.may(|rows| rows == 1) {
        return;
    }
    if product.has_integer_tiles() {
        let single = Length::of(b, "single_rows", size(Sub, rows, tiled));
        tiles::write(b, product, Rows::Single(single), &terms, matrices);
    } else {
        vector::write(b, product, [tiled, rows], &terms, matrices);
    }
}
