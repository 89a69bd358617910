//! What the kernels that work on matrices block by block have in common.

use crate::code::{Code, Source};
use lanevm_isa::{Builder, Op, Operand, Reg, Size, SizeOp};

/// Where a kernel's elements come from, and where they go. Each position is an `i64`.
pub trait Matrices {
    /// An element of the operand that has this number.
    fn element(&mut self, b: &mut Builder, operand: usize, row: Reg, column: Reg) -> Operand;
    /// Takes an element of the result, once.
    fn result(&mut self, b: &mut Builder, row: Reg, column: Reg, value: Reg);
}

pub(crate) fn size(op: SizeOp, left: impl Into<Size>, right: impl Into<Size>) -> Size {
    Size::binary(op, left.into(), right.into())
}

/// The quotient, rounded up.
pub(crate) fn ceiling(dividend: impl Into<Size>, divisor: impl Into<Size> + Clone) -> Size {
    size(SizeOp::Div, size(SizeOp::Sub, size(SizeOp::Add, dividend, divisor.clone()), 1), divisor)
}

/// Some positions along an axis.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    pub start: Reg,
    pub count: Reg,
}

impl Span {
    /// The block `number` of those of `length` that cover `total`.
    pub fn block(b: &mut Builder, number: Reg, length: impl Source + Copy, total: Reg) -> Span {
        let start = b.binary("start", Op::Mul, number, length);
        let left = b.binary("left", Op::Sub, total, start);
        Span { start, count: b.binary("count", Op::Min, left, length) }
    }

    /// Up to `length` of its positions, from `offset` on.
    pub fn part(self, b: &mut Builder, offset: Reg, length: i64) -> Span {
        let left = b.binary("left", Op::Sub, self.count, offset);
        Span { start: b.binary("start", Op::Add, self.start, offset), count: b.binary("count", Op::Min, left, length) }
    }

    /// A loop over it. `fill` gets the position within it, and that along the whole axis.
    pub fn each(self, b: &mut Builder, parallel: bool, fill: impl FnOnce(&mut Builder, Reg, Reg)) {
        b.for_each("at", parallel, 0, self.count, 1, |b, at| {
            let position = b.binary("position", Op::Add, self.start, at);
            fill(b, at, position);
        });
    }
}
