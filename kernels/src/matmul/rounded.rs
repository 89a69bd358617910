//! The tiles of a product of [codes](super::codes) whose left operand is rounded to bytes.
//!
//! Each block of a row gets the scale that makes its greatest magnitude 127. A block's products are summed as integers,
//! and the blocks are then scaled and added in order.

use super::{Codes, Product};
use crate::blocks::{Length, Matrices, Span, Table, digits, size};
use crate::code::{Code, plus, times};
use lanevm_isa::{Buf, BufferKind, Builder, Index, Op, Operand, RedOp, Reg, Scalar, SizeOp, Type};

/// The bytes in a word of codes.
const GROUP: i64 = 4;

/// One strip of the left operand.
#[derive(Clone, Copy)]
pub(super) struct Copies {
    codes: Codes,
    blocks: Length,
    /// `[row, part, term / parts]`. A byte of codes has one term from each *part*.
    bytes: Buf,
    /// `[row, block]`.
    scales: Buf,
    /// `[row, block]`: the negative of the bytes' sum, times the zero point if there is only one.
    offsets: Buf,
}

impl Copies {
    pub fn new(b: &mut Builder, codes: Codes, terms: Length, height: i64) -> Copies {
        let parts = 8 / codes.bits;
        let [blocks, each] = [codes.block, parts].map(|by| Length::of(b, "count", size(SizeOp::Div, terms, by)));
        let bytes = b.buffer("bytes", Type::I8, vec![height.into(), parts.into(), each.into()], BufferKind::Local);
        let [scales, offsets] = [("scales", Type::F32), ("offsets", Type::I32)]
            .map(|(name, ty)| b.buffer(name, ty, vec![height.into(), blocks.into()], BufferKind::Local));
        Copies { codes, blocks, bytes, scales, offsets }
    }

    fn parts(self) -> i64 {
        8 / self.codes.bits
    }

    pub fn round_strip(self, b: &mut Builder, product: &Product, rows: Span, matrices: &mut dyn Matrices) {
        let (length, greatest) = (self.codes.block, Operand::from(Scalar::from_f64(Type::F32, 127.0)));
        rows.each(b, false, |b, own, row| {
            let row = digits(b, row, &product.rows);
            // As integers, magnitudes have the same order, and NaN is the greatest.
            b.for_each("block", false, 0, self.blocks, 1, |b, block| {
                let (most, first) = (b.variable("most", Type::I32, 0), b.binary("first", Op::Mul, block, length));
                b.for_each("at", true, 0, length, 1, |b, at| {
                    let term = b.binary("term", Op::Add, first, at);
                    let value = matrices.left(b, &row, &[term]);
                    let bits = b.convert("bits", Op::Bitcast, Type::I32, value);
                    let magnitude = b.binary("magnitude", Op::And, bits, i64::from(i32::MAX));
                    b.reduce(RedOp::Max, most, magnitude);
                });
                let most = b.convert("most", Op::Bitcast, Type::F32, most);
                let scale = b.binary("scale", Op::Div, most, greatest);
                b.store(self.scales, [own, block], scale);
            });
            b.for_each("block", false, 0, self.blocks, 1, |b, block| {
                let (scale, sum) = (b.load("scale", self.scales, [own, block]), b.variable("sum", Type::I32, 0));
                let first = b.binary("first", Op::Mul, block, length / self.parts());
                b.for_each("at", true, 0, length / self.parts(), 1, |b, at| {
                    let position = b.binary("position", Op::Add, first, at);
                    let start = b.binary("start", Op::Mul, position, self.parts());
                    for part in 0..self.parts() {
                        let term = b.binary("term", Op::Add, start, part);
                        let value = matrices.left(b, &row, &[term]);
                        let scaled = b.compute("scaled", Op::Div, &[value, scale.into()]);
                        let whole = b.compute("whole", Op::Round, &[scaled.into()]);
                        let byte = b.cast(Type::I8, whole);
                        b.store(self.bytes, [own.into(), Index::from(part), position.into()], byte);
                        let wide = b.cast(Type::I32, byte);
                        b.reduce(RedOp::Add, sum, wide);
                    }
                });
                let offset = b.binary("offset", Op::Mul, sum, -self.codes.zero_point.unwrap_or(1));
                b.store(self.offsets, [own, block], offset);
            });
        });
    }

    /// One column of a tile.
    pub fn multiply(
        self,
        b: &mut Builder,
        height: i64,
        panel: Reg,
        lane: Reg,
        matrices: &mut dyn Matrices,
    ) -> Vec<Reg> {
        let totals: Vec<Reg> = (0..height).map(|_| b.variable("total", Type::F32, 0)).collect();
        let words = self.codes.block / self.codes.per_word();
        b.for_each("block", false, 0, self.blocks, 1, |b, block| {
            let (of_block, of_row) = (|| [panel, block, lane].map(Index::from), |row| [Index::from(row), block.into()]);
            let zero_point = self.codes.zero_point.is_none().then(|| matrices.packed(b, Table::ZeroPoints, of_block()));
            let zero_point = zero_point.map(|stored| b.cast(Type::I32, stored));
            let start = |row: i64| {
                let offset = b.load("sum", self.offsets, of_row(row));
                zero_point.map_or(offset, |zero_point| b.binary("sum", Op::Mul, offset, zero_point))
            };
            let (sums, first): (Vec<Reg>, _) =
                ((0..height).map(start).collect(), b.binary("first", Op::Mul, block, words));
            b.for_each("own", false, 0, words, 1, |b, own| {
                let word = b.binary("word", Op::Add, first, own);
                self.add_word(b, &sums, [panel, word, lane], matrices);
            });
            let stored = matrices.packed(b, Table::Scales, of_block());
            let of_column = b.cast(Type::F32, stored);
            for ((row, sum), &total) in (0..).zip(sums).zip(&totals) {
                let (own, sum) = (b.load("scale", self.scales, of_row(row)), b.cast(Type::F32, sum));
                let scale = b.binary("scale", Op::Mul, of_column, own);
                b.assign(total, Op::Fma, &[sum.into(), scale.into(), total.into()]);
            }
        });
        totals
    }

    fn add_word(self, b: &mut Builder, sums: &[Reg], [panel, word, lane]: [Reg; 3], matrices: &mut dyn Matrices) {
        b.for_each("k", false, 0, GROUP, 1, |b, k| {
            let byte = matrices.packed(b, Table::Elements, [panel.into(), word.into(), plus(times(GROUP, lane), k)]);
            for part in 0..self.parts() {
                let mut code = if part > 0 { b.binary("code", Op::Shr, byte, part * self.codes.bits) } else { byte };
                if part + 1 < self.parts() {
                    code = b.binary("code", Op::And, code, (1 << self.codes.bits) - 1);
                }
                let code = b.cast(Type::I32, code);
                for (row, &sum) in (0..).zip(sums) {
                    let place = [Index::from(row), Index::from(part), plus(times(GROUP, word), k)];
                    let left = b.load("left", self.bytes, place);
                    let left = b.cast(Type::I32, left);
                    b.assign(sum, Op::Fma, &[code.into(), left.into(), sum.into()]);
                }
            }
        });
    }
}
