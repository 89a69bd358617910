//! What the kernels that work on matrices block by block have in common.

use crate::code::{Code, Source};
use lanevm_isa::{Builder, Index, Op, Operand, Reg, RegisterKind, Size, SizeOp, Type};

/// Where a kernel's elements come from, and where they go. Each position is an `i64`.
pub trait Matrices {
    /// An element of a product's left operand. The row and the term are given as their [`digits`].
    fn left(&mut self, b: &mut Builder, row: &[Reg], term: &[Reg]) -> Operand;
    /// An element of a product's right operand, or of the matrix that is folded.
    fn right(&mut self, b: &mut Builder, term: Reg, column: Reg) -> Operand;
    /// An element of a right operand that is [packed](crate::Right::Packed), in the type that it is stored in. The
    /// subscripts are its panel, its row of that, and its position in the row.
    fn packed(&mut self, b: &mut Builder, table: Table, subscripts: [Index; 3]) -> Reg;
    /// Takes an element of the result, once.
    fn result(&mut self, b: &mut Builder, row: Reg, column: Reg, value: Reg);
}

/// A part of a packed operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Table {
    /// A row for each term, or for each group of terms that a lane loads at once.
    Elements,
    /// Of [integers](crate::Integers): one row, with the `i32` sum of each column's elements.
    ColumnSums,
    /// Of [codes](crate::Codes): a row for each block.
    Scales,
    /// Likewise.
    ZeroPoints,
}

/// A size that is ready to use. Code that a fixed one rules out is not written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Length {
    Fixed(i64),
    /// A launch fixes or computes it.
    Launch(Reg),
}

impl Length {
    /// The value of `size`, which has `name` if only a launch knows it. One that depends on data is computed here.
    pub fn of(b: &mut Builder, name: &str, size: Size) -> Length {
        match (size.constant(), size) {
            (Some(value), _) => Length::Fixed(value),
            (None, Size::Reg(reg)) => Length::Launch(reg),
            (None, size) if is_fixed_at_launch(b, &size) => Length::Launch(b.shared_size(name, size)),
            (None, Size::Binary(op, sides)) => {
                let sides = sides.map(|side| Length::of(b, name, side).operand(Type::I64));
                let op = match op {
                    SizeOp::Add => Op::Add,
                    SizeOp::Sub => Op::Sub,
                    SizeOp::Mul => Op::Mul,
                    SizeOp::Div => Op::Div,
                    SizeOp::Min => Op::Min,
                    SizeOp::Max => Op::Max,
                };
                Length::Launch(b.compute(name, op, &sides))
            }
            (None, Size::Literal(value)) => Length::Fixed(value),
        }
    }

    pub(crate) fn product(b: &mut Builder, name: &str, factors: &[Length]) -> Length {
        let product = factors.iter().copied().map(Size::from).reduce(|all, next| size(SizeOp::Mul, all, next));
        Length::of(b, name, product.unwrap_or(1.into()))
    }

    /// Whether it passes `test` at some launch.
    pub(crate) fn may(self, test: impl FnOnce(i64) -> bool) -> bool {
        if let Length::Fixed(value) = self { test(value) } else { true }
    }

    /// A number of which it is a multiple at every launch.
    pub(crate) fn unit(self, b: &Builder) -> i64 {
        fn of(b: &Builder, size: &Size) -> i64 {
            match size {
                Size::Literal(value) => *value,
                Size::Reg(reg) if let RegisterKind::Size(named) = &b.draft()[*reg].kind => of(b, named),
                Size::Binary(SizeOp::Mul, sides) => of(b, &sides[0]).checked_mul(of(b, &sides[1])).unwrap_or(1),
                _ => 1,
            }
        }
        of(b, &self.into())
    }

    pub(crate) fn register(self, b: &mut Builder) -> Reg {
        if let Length::Launch(reg) = self { reg } else { b.variable("length", Type::I64, self) }
    }

    /// One less.
    pub(crate) fn last(self, b: &mut Builder) -> Reg {
        let length = self.register(b);
        b.binary("last", Op::Sub, length, 1)
    }

    /// A loop with this many iterations, or just its body if that is one.
    pub(crate) fn repeat(self, b: &mut Builder, name: &str, fill: impl FnOnce(&mut Builder, Reg)) {
        self.repeat_as(b, name, false, fill);
    }

    /// The same, as a `LOOP.PAR` if `parallel`.
    pub(crate) fn repeat_as(self, b: &mut Builder, name: &str, parallel: bool, fill: impl FnOnce(&mut Builder, Reg)) {
        if self == Length::Fixed(1) {
            let only = b.variable(name, Type::I64, 0);
            return fill(b, only);
        }
        b.for_each(name, parallel, 0, self, 1, fill);
    }
}

impl From<Length> for Size {
    fn from(length: Length) -> Size {
        match length {
            Length::Fixed(value) => value.into(),
            Length::Launch(reg) => reg.into(),
        }
    }
}

impl From<Length> for Index {
    fn from(length: Length) -> Index {
        match length {
            Length::Fixed(value) => value.into(),
            Length::Launch(reg) => reg.into(),
        }
    }
}

impl Source for Length {
    fn operand(self, ty: Type) -> Operand {
        match self {
            Length::Fixed(value) => value.operand(ty),
            Length::Launch(reg) => reg.into(),
        }
    }
}

pub(crate) fn is_fixed_at_launch(b: &Builder, size: &Size) -> bool {
    let mut is_fixed = true;
    size.for_each_reg(&mut |reg| is_fixed &= b.draft()[reg].is_launch_value());
    is_fixed
}

/// `size` as a buffer may have it: one that depends on data must be a single register.
pub(crate) fn extent(b: &mut Builder, size: Size) -> Size {
    if is_fixed_at_launch(b, &size) { size } else { Length::of(b, "size", size).into() }
}

/// The subscripts along axes of these `lengths` of the element at the row-major `position`.
pub fn digits(b: &mut Builder, mut position: Reg, lengths: &[Length]) -> Vec<Reg> {
    let mut digits = vec![position; lengths.len()];
    for (axis, &length) in lengths.iter().enumerate().skip(1).rev() {
        digits[axis] = b.binary("digit", Op::Rem, position, length);
        position = b.binary("rest", Op::Div, position, length);
    }
    if let [first, _, ..] = *lengths {
        // These change nothing, but show the range.
        let last = first.last(b);
        digits[0] = b.binary("digit", Op::Min, position, last);
        b.update(digits[0], Op::Max, 0);
    }
    digits
}

pub(crate) fn size(op: SizeOp, left: impl Into<Size>, right: impl Into<Size>) -> Size {
    let size = Size::binary(op, left.into(), right.into());
    size.constant().map_or(size, Size::Literal)
}

/// The quotient, rounded up.
pub(crate) fn ceiling(dividend: impl Into<Size>, divisor: impl Into<Size> + Clone) -> Size {
    size(SizeOp::Div, size(SizeOp::Add, dividend, size(SizeOp::Sub, divisor.clone(), 1)), divisor)
}

/// Some positions along an axis.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    pub start: Reg,
    pub count: Reg,
}

impl Span {
    /// The block `number` of those of `length` that cover `total`.
    pub fn block(b: &mut Builder, number: Reg, length: Length, total: Length) -> Span {
        if matches!((length, total), (Length::Fixed(length), Length::Fixed(total)) if length > 0 && total > 0 && total % length == 0)
        {
            return Span { start: b.binary("start", Op::Mul, number, length), count: length.register(b) };
        }
        Span::within(b, number, length, total)
    }

    /// What lies below `total` of the block `number` of those of `length`. Its count may be negative.
    pub fn within(b: &mut Builder, number: Reg, length: Length, total: Length) -> Span {
        let (start, total) = (b.binary("start", Op::Mul, number, length), total.register(b));
        let left = b.binary("left", Op::Sub, total, start);
        Span { start, count: b.binary("count", Op::Min, left, length) }
    }

    /// A loop over it. `fill` gets the position within it, and that along the whole axis.
    pub fn each(self, b: &mut Builder, parallel: bool, fill: impl FnOnce(&mut Builder, Reg, Reg)) {
        b.for_each("at", parallel, 0, self.count, 1, |b, at| {
            let position = b.binary("position", Op::Add, self.start, at);
            fill(b, at, position);
        });
    }
}
