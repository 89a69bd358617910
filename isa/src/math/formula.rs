//! The notation that recipes are written in: arithmetic on a [`Value`] records a step.

use super::{Recipe, Scaling, SlowPath, Step, StepId, StepKind};
use crate::{Op, Scalar, Type};
use smallvec::SmallVec;
use std::cell::RefCell;
use std::ops;

/// A math instruction as a Rust function, for either float type.
#[derive(Clone, Copy)]
pub enum Formula {
    Unary(fn(Value) -> Value),
    Binary(for<'a> fn(Value<'a>, Value<'a>) -> Value<'a>),
}

impl Formula {
    /// The steps that the function takes on sources of type `ty`.
    pub fn record(self, ty: Type) -> Recipe {
        let steps = RefCell::default();
        let source = |position| Value::push(&steps, ty, StepKind::Source(position));
        let result = match self {
            Formula::Unary(function) => function(source(0)),
            Formula::Binary(function) => function(source(0), source(1)),
        };
        assert_eq!(result.id + 1, steps.borrow().len(), "a recipe ends with its result");
        Recipe { steps: steps.take() }
    }
}

/// A list of constants for each float type.
pub struct Table {
    pub single: &'static [f64],
    pub double: &'static [f64],
}

/// A step of the recipe that is being recorded.
#[derive(Clone, Copy)]
pub struct Value<'a> {
    steps: &'a RefCell<Vec<Step>>,
    id: StepId,
    ty: Type,
}

/// A value, or a literal that takes its type from the value beside it: `f64` is rounded, `u64` gives the bits.
pub trait Operand<'a>: Copy {
    fn beside(self, other: Value<'a>) -> Value<'a>;
}

impl<'a> Operand<'a> for Value<'a> {
    fn beside(self, _: Value<'a>) -> Value<'a> {
        self
    }
}

impl<'a> Operand<'a> for f64 {
    fn beside(self, other: Value<'a>) -> Value<'a> {
        other.literal(Scalar::from_f64(other.ty, self))
    }
}

impl<'a> Operand<'a> for u64 {
    fn beside(self, other: Value<'a>) -> Value<'a> {
        other.literal(Scalar::from_bits(other.ty, self))
    }
}

macro_rules! methods {
    ($($name:ident $op:ident),*; $($binary_name:ident $binary_op:ident),*) => {
        $(pub fn $name(self) -> Self {
            self.compute(Op::$op, self.ty, &[self])
        })*
        $(pub fn $binary_name(self, other: impl Operand<'a>) -> Self {
            self.binary(Op::$binary_op, other)
        })*
    };
}

impl<'a> Value<'a> {
    fn push(steps: &'a RefCell<Vec<Step>>, ty: Type, kind: StepKind) -> Self {
        let mut list = steps.borrow_mut();
        let known = list.iter().position(|step| match (&step.kind, &kind) {
            (StepKind::Literal(a), StepKind::Literal(b)) => a == b,
            (StepKind::Compute(a, of_a), StepKind::Compute(b, of_b)) => (step.ty, a, of_a) == (ty, b, of_b),
            _ => false,
        });
        let id = known.unwrap_or_else(|| {
            list.push(Step { ty, kind, scaling: None });
            list.len() - 1
        });
        Value { steps, id, ty }
    }

    fn literal(self, value: Scalar) -> Self {
        Value::push(self.steps, value.ty(), StepKind::Literal(value))
    }

    fn compute(self, op: Op, target: Type, operands: &[Self]) -> Self {
        let types: SmallVec<[Type; 3]> = operands.iter().map(|operand| operand.ty).collect();
        let ty = op.result_type(&types, target).expect("recipes are well typed");
        Value::push(self.steps, ty, StepKind::Compute(op, operands.iter().map(|operand| operand.id).collect()))
    }

    fn binary(self, op: Op, other: impl Operand<'a>) -> Self {
        self.compute(op, self.ty, &[self, other.beside(self)])
    }

    methods!(abs Abs, sqrt Sqrt, round Round; eq Eq, ne Ne, lt Lt, gt Gt, ge Ge, copysign Copysign);

    pub fn ty(self) -> Type {
        self.ty
    }

    /// A literal of this value's type.
    pub fn constant(self, value: impl Operand<'a>) -> Self {
        value.beside(self)
    }

    /// `self * factor + addend`, rounded once.
    pub fn fma(self, factor: impl Operand<'a>, addend: impl Operand<'a>) -> Self {
        self.compute(Op::Fma, self.ty, &[self, factor.beside(self), addend.beside(self)])
    }

    /// This value where `condition` holds, and elsewhere `otherwise`.
    pub fn only_if(self, condition: Self, otherwise: impl Operand<'a>) -> Self {
        self.compute(Op::Sel, self.ty, &[condition, self, otherwise.beside(self)])
    }

    /// This value, except for `instead` where `condition` holds.
    pub fn unless(self, condition: Self, instead: impl Operand<'a>) -> Self {
        instead.beside(self).only_if(condition, self)
    }

    /// This value, except for `function(argument)` where `when` holds, which must be seldom.
    pub fn unless_rarely(self, when: Self, function: SlowPath, argument: Self) -> Self {
        let kind = StepKind::Rare { when: when.id, function, argument: argument.id, usual: self.id };
        Value::push(self.steps, self.ty, kind)
    }

    /// This value, which always equals `value * 2^(factor * exponent)`, rounded once.
    pub fn being_scaled(self, value: Self, exponent: Self, factor: u8) -> Self {
        self.steps.borrow_mut()[self.id].scaling = Some(Scaling { value: value.id, exponent: exponent.id, factor });
        self
    }

    /// A cap that lets NaN through, in the form that becomes one machine instruction.
    pub fn at_most(self, limit: f64) -> Self {
        self.unless(self.constant(limit).lt(self), limit)
    }

    /// The twin of [`at_most`](Self::at_most).
    pub fn at_least(self, limit: f64) -> Self {
        self.unless(self.constant(limit).gt(self), limit)
    }

    /// Keeps this value within `limit` of zero.
    pub fn within(self, limit: f64) -> Self {
        self.at_least(-limit).at_most(limit)
    }

    /// The polynomial with these coefficients, from the constant term up, at this value.
    pub fn horner(self, coefficients: impl DoubleEndedIterator<Item = f64>) -> Self {
        let terms = coefficients.rev().map(|coefficient| self.constant(coefficient));
        terms.reduce(|sum, term| sum.fma(self, term)).expect("the table has entries for this type")
    }

    /// The polynomial in `table` at this value.
    pub fn polynomial(self, table: &Table) -> Self {
        self.horner(self.entries(table).iter().copied())
    }

    /// `x + x^3 P(x^2)`, where `x` is this value and `P` the polynomial in `table`.
    pub fn odd_series(self, table: &Table) -> Self {
        self.odd_series_given(self * self, table)
    }

    /// [`odd_series`](Self::odd_series) where the square is at hand.
    pub fn odd_series_given(self, square: Self, table: &Table) -> Self {
        // The sum keeps the sign of -0 only if the product is -0 too. Adding 0 makes the cube +0.
        let cube = if self.entries(table)[0] < 0.0 { self.fma(square, 0.0) } else { self * square };
        cube.fma(square.polynomial(table), self)
    }

    pub fn convert(self, to: Type) -> Self {
        self.compute(Op::Cvt, to, &[self])
    }

    pub fn cast(self, to: Type) -> Self {
        self.compute(Op::Bitcast, to, &[self])
    }

    /// This float's bits, as an unsigned integer.
    pub fn bits(self) -> Self {
        self.cast(self.ty.unsigned())
    }

    /// The float with these bits.
    pub fn float(self) -> Self {
        self.cast(self.pick(Type::F32, Type::F64))
    }

    /// Whether the top bit is set.
    pub fn has_sign_bit(self) -> Self {
        self.cast(self.ty.signed()).lt(0)
    }

    /// The choice that goes with this value's width.
    pub fn pick<T>(self, single: T, double: T) -> T {
        if self.ty.bits() == 32 { single } else { double }
    }

    pub fn entries(self, table: &Table) -> &'static [f64] {
        self.pick(table.single, table.double)
    }

    /// The width of the fraction field of a float as wide as this value.
    pub fn fraction_bits(self) -> u64 {
        self.pick(23, 52)
    }

    /// The exponent field of 1 in a float as wide as this value.
    pub fn bias(self) -> f64 {
        self.pick(127.0, 1023.0)
    }

    /// The position of the sign bit.
    pub fn top_bit(self) -> u64 {
        self.pick(31, 63)
    }

    /// The bits of `value` as a float as wide as this value.
    pub fn bits_of(self, value: f64) -> u64 {
        self.pick((value as f32).to_bits().into(), value.to_bits())
    }

    /// The least float from which on neighbours are 1 apart.
    pub fn first_without_fraction(self) -> f64 {
        (1_u64 << self.fraction_bits()) as f64
    }

    /// The whole number `n` nearest to `self * factor`, and `n + offset` in the low bits of an integer.
    /// `|n|` must be under a quarter of [`first_without_fraction`](Self::first_without_fraction).
    pub fn nearest_whole(self, factor: f64, offset: f64) -> (Self, Self) {
        let shift = 1.5 * self.first_without_fraction() + offset;
        let shifted = if factor == 1.0 { self + shift } else { self.fma(factor, shift) };
        (shifted - shift, shifted.bits())
    }

    /// `self - n * scale * c`, where `table` holds the constant `c` in parts and `scale` is a power of two.
    pub fn minus_multiple(self, n: Self, scale: f64, table: &Table) -> Self {
        self.entries(table).iter().fold(self, |rest, part| n.fma(-scale * part, rest))
    }

    /// The float whose exponent field is the low bits of this integer: a power of two, or at the ends 0 and infinity.
    pub fn as_exponent(self) -> Self {
        (self << self.fraction_bits()).float()
    }

    /// The rounded product, and what rounding lost.
    pub fn exact_product(self, other: impl Operand<'a>) -> (Self, Self) {
        let product = self * other;
        (product, self.fma(other, -product))
    }

    /// The rounded sum, and what rounding lost. `self` must be zero or have an exponent no less than `other`'s.
    pub fn exact_sum(self, other: Self) -> (Self, Self) {
        let sum = self + other;
        (sum, self - sum + other)
    }
}

macro_rules! operators {
    ($($op:ident $method:ident),*; $($trait:ident $bit_method:ident $bit_op:ident),*) => {
        $(impl<'a> ops::$op<Value<'a>> for f64 {
            type Output = Value<'a>;

            fn $method(self, other: Value<'a>) -> Value<'a> {
                self.beside(other).binary(Op::$op, other)
            }
        })*
        operators!($($op $method $op,)* $($trait $bit_method $bit_op),*);
    };
    ($($trait:ident $method:ident $op:ident),*) => {
        $(impl<'a, T: Operand<'a>> ops::$trait<T> for Value<'a> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.binary(Op::$op, other)
            }
        })*
    };
}

operators! {
    Add add, Sub sub, Mul mul, Div div;
    BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor, Shl shl Shl, Shr shr Shr
}

impl ops::Neg for Value<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.compute(Op::Neg, self.ty, &[self])
    }
}
