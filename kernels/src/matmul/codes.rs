//! A right operand of quantised weights. Each is `(code - zero point) * scale`, rounded once to an `f32`.
//!
//! A lane of a panel holds a column's codes in *words* of 32 bits, the first term in the lowest bits. A *block* of terms
//! shares its scale and its zero point.

use super::copy::Copier;
use crate::blocks::{Length, Matrices, Span, Table, size};
use crate::code::Code;
use lanevm_isa::{Buf, BufferKind, Builder, Index, Op, Operand, Reg, Scalar, SizeOp, Type};

/// The codes in this many low bits of a word lie within the fraction of an `f32`.
const HALF_WORD: i64 = 16;

/// How the weights are stored. The number of terms is a multiple of the block.
#[derive(Clone, Copy, Debug)]
pub struct Codes {
    /// In a code: 2, 4 or 8.
    pub bits: i64,
    /// The terms in a block, which are whole words.
    pub block: i64,
    /// The zero point of all blocks, unless they have a table.
    pub zero_point: Option<i64>,
    /// Whether each block of a row of the left operand is rounded to bytes.
    pub rounds_left: bool,
}

/// The codes of one word, with what turns them into weights.
pub(super) struct Word {
    bits: i64,
    halves: [Reg; 2],
    scale: Reg,
    /// An `f32`.
    zero_point: Operand,
    is_whole: bool,
}

impl Codes {
    pub(super) fn per_word(self) -> i64 {
        32 / self.bits
    }

    /// The lengths of the axes along so many `terms`: the words, and the codes in each.
    pub(super) fn words(self, b: &mut Builder, terms: Length) -> [Length; 2] {
        [Length::of(b, "words", size(SizeOp::Div, terms, self.per_word())), Length::Fixed(self.per_word())]
    }

    pub(super) fn word(self, b: &mut Builder, [panel, word, lane]: [Reg; 3], matrices: &mut dyn Matrices) -> Word {
        let block = b.binary("block", Op::Div, word, self.block / self.per_word());
        let low = matrices.packed(b, Table::Elements, [panel, word, lane].map(Index::from));
        let halves = [low, b.binary("high", Op::Shr, low, HALF_WORD)];
        let mut of_block = |b: &mut Builder, table| matrices.packed(b, table, [panel, block, lane].map(Index::from));
        let scale = of_block(b, Table::Scales);
        let (zero_point, is_whole) = match self.zero_point {
            Some(number) => (Scalar::from_i64(Type::F32, number).into(), true),
            None => {
                let stored = of_block(b, Table::ZeroPoints);
                (b.cast(Type::F32, stored).into(), b.draft()[stored].ty.is_integer())
            }
        };
        Word { bits: self.bits, halves, scale: b.cast(Type::F32, scale), zero_point, is_whole }
    }

    /// The stretch's weights in these panels, as `[panel, word, position, lane]`.
    pub(super) fn panels(self, b: &mut Builder, copier: &Copier, panels: Span, matrices: &mut dyn Matrices) -> Buf {
        let (across, terms, width) = (copier.split.across, copier.terms, copier.product.tiling.width);
        let shape = [across.each, terms.runs.each, terms.run.each, Length::Fixed(width)].map(Into::into).into();
        let (weights, last) = (b.buffer("panels", Type::F32, shape, BufferKind::Local), across.total.last(b));
        across.each.repeat(b, "own", |b, own| {
            let panel = b.binary("panel", Op::Add, panels.start, own);
            b.update(panel, Op::Min, last);
            terms.runs.each.repeat(b, "run", |b, run| {
                let number = b.binary("word", Op::Add, copier.stretch.runs.window, run);
                b.for_each("lane", true, 0, width, 1, |b, lane| {
                    let word = self.word(b, [panel, number, lane], matrices);
                    for position in 0..self.per_word() {
                        let weight = word.decode(b, position);
                        b.store(weights, [own.into(), run.into(), Index::from(position), lane.into()], weight);
                    }
                });
            });
        });
        weights
    }
}

impl Word {
    /// The weight at `position`. Its code stays where it is, under an exponent that makes the lowest of its bits worth 1.
    pub fn decode(&self, b: &mut Builder, position: i64) -> Reg {
        let (half, shift) =
            (self.halves[(position * self.bits / HALF_WORD) as usize], position * self.bits % HALF_WORD);
        let base = 2_f32.powi(f32::MANTISSA_DIGITS as i32 - 1 - shift as i32);
        let code = b.binary("code", Op::And, half, ((1 << self.bits) - 1) << shift);
        let raised = b.binary("raised", Op::Or, code, i64::from(base.to_bits()));
        let raised = b.convert("raised", Op::Bitcast, Type::F32, raised);
        let base = Operand::from(Scalar::from_f64(Type::F32, base.into()));
        let centred = if self.is_whole {
            let offset = b.compute("offset", Op::Add, &[self.zero_point, base]);
            b.binary("centred", Op::Sub, raised, offset)
        } else {
            let code = b.binary("code", Op::Sub, raised, base);
            b.binary("centred", Op::Sub, code, self.zero_point)
        };
        b.binary("weight", Op::Mul, centred, self.scale)
    }
}
