//! Size expressions: the extents of buffers, evaluated exactly at launch.

use crate::{Op, Reg};
use serde::{Deserialize, Serialize};

/// An operator in a [`Size`]. The discriminant is its code in the binary form.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum SizeOp {
    Add,
    Sub,
    Mul,
    /// Rounds down.
    Div,
    Min,
    Max,
}

impl SizeOp {
    /// Every operator, by code.
    pub const ALL: [SizeOp; 6] = [SizeOp::Add, SizeOp::Sub, SizeOp::Mul, SizeOp::Div, SizeOp::Min, SizeOp::Max];

    /// The instruction that computes the same, but wraps.
    pub const fn instruction(self) -> Op {
        [Op::Add, Op::Sub, Op::Mul, Op::Div, Op::Min, Op::Max][self as usize]
    }
}

/// An expression over literals, dimensions, named sizes and integer parameters.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Size {
    /// A number.
    Literal(i64),
    /// A dimension, a named size or an integer parameter; or, [on its own](crate::Buffer::shape), any `i64` register.
    Reg(Reg),
    /// An operator and its two sides.
    Binary(SizeOp, Box<[Size; 2]>),
}

/// Why a [`Size`] has no value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SizeFault {
    /// A step does not fit `i64`.
    #[error("overflows")]
    Overflow,
    /// A divisor is zero.
    #[error("divides by zero")]
    ZeroDivisor,
}

impl Size {
    /// `left op right`.
    pub fn binary(op: SizeOp, left: Size, right: Size) -> Size {
        Size::Binary(op, Box::new([left, right]))
    }

    /// The value, given the exact value of each register.
    ///
    /// # Errors
    /// If a step overflows or divides by zero.
    #[inline]
    pub fn evaluate(&self, value_of: &impl Fn(Reg) -> i128) -> Result<i64, SizeFault> {
        let exact = match self {
            Size::Literal(value) => return Ok(*value),
            Size::Reg(reg) => value_of(*reg),
            Size::Binary(op, sides) => {
                let (a, b) = (i128::from(sides[0].evaluate(value_of)?), i128::from(sides[1].evaluate(value_of)?));
                match op {
                    SizeOp::Add => a + b,
                    SizeOp::Sub => a - b,
                    SizeOp::Mul => a * b,
                    SizeOp::Div if b == 0 => return Err(SizeFault::ZeroDivisor),
                    SizeOp::Div => (a * b.signum()).div_euclid(b.abs()),
                    SizeOp::Min => a.min(b),
                    SizeOp::Max => a.max(b),
                }
            }
        };
        i64::try_from(exact).map_err(|_| SizeFault::Overflow)
    }

    /// The value, if it names no register and has no fault.
    pub fn constant(&self) -> Option<i64> {
        self.evaluate(&|_| i128::MAX).ok()
    }

    /// Calls `visit` on each register named, left to right.
    pub fn for_each_reg(&self, visit: &mut impl FnMut(Reg)) {
        match self {
            Size::Literal(_) => {}
            Size::Reg(reg) => visit(*reg),
            Size::Binary(_, sides) => sides.iter().for_each(|side| side.for_each_reg(visit)),
        }
    }

    /// Replaces each register named.
    pub fn map_regs(&mut self, map: &mut impl FnMut(Reg) -> Reg) {
        match self {
            Size::Literal(_) => {}
            Size::Reg(reg) => *reg = map(*reg),
            Size::Binary(_, sides) => sides.iter_mut().for_each(|side| side.map_regs(map)),
        }
    }
}

impl From<i64> for Size {
    fn from(value: i64) -> Size {
        Size::Literal(value)
    }
}

impl From<Reg> for Size {
    fn from(reg: Reg) -> Size {
        Size::Reg(reg)
    }
}
