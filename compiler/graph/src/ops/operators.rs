//! Python's operators: NumPy's functions on arrays, and Python's own arithmetic where every operand is weak.

use super::{arithmetic, compare, elementwise};
use crate::Tensor;
use crate::expr::Expr;
use crate::long::Long;
use crate::promote::Rule;
use crate::tensor::Value;
use lanevm_isa::{DType, Op, Scalar, Type};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Binary {
    Add,
    Subtract,
    Multiply,
    Matmul,
    Divide,
    FloorDivide,
    Remainder,
    Power,
    LeftShift,
    RightShift,
    And,
    Or,
    Xor,
    Compare(Op),
}

impl Binary {
    fn name(self) -> &'static str {
        match self {
            Binary::Add => "add",
            Binary::Subtract => "subtract",
            Binary::Multiply => "multiply",
            Binary::Matmul => "matmul",
            Binary::Divide => "divide",
            Binary::FloorDivide => "floor_divide",
            Binary::Remainder => "remainder",
            Binary::Power => "power",
            Binary::LeftShift => "left_shift",
            Binary::RightShift => "right_shift",
            Binary::And => "bitwise_and",
            Binary::Or => "bitwise_or",
            Binary::Xor => "bitwise_xor",
            Binary::Compare(Op::Eq) => "equal",
            Binary::Compare(Op::Ne) => "not_equal",
            Binary::Compare(Op::Lt) => "less",
            Binary::Compare(Op::Le) => "less_equal",
            Binary::Compare(Op::Gt) => "greater",
            Binary::Compare(_) => "greater_equal",
        }
    }

    /// NumPy's function, whose result is never weak.
    pub fn function(self, a: &Tensor, b: &Tensor) -> Tensor {
        let (rule, op) = match self {
            Binary::Add => (Rule::Common, Op::Add),
            Binary::Subtract => (Rule::NotBool("use `^` or logical_xor"), Op::Sub),
            Binary::Multiply => (Rule::Common, Op::Mul),
            Binary::Divide => (Rule::Quotient, Op::Div),
            Binary::Remainder => (Rule::Number, Op::Rem),
            Binary::LeftShift => (Rule::Integer, Op::Shl),
            Binary::RightShift => (Rule::Integer, Op::Shr),
            Binary::And => (Rule::Bits, Op::And),
            Binary::Or => (Rule::Bits, Op::Or),
            Binary::Xor => (Rule::Bits, Op::Xor),
            Binary::FloorDivide => return elementwise(self.name(), Rule::Number, [a, b], arithmetic::floor_divide),
            Binary::Matmul => return a.matmul(b),
            Binary::Power => return Tensor::derive(self.name(), [a, b], arithmetic::power),
            Binary::Compare(op) => return Tensor::derive(self.name(), [a, b], |values| compare::compare(op, values)),
        };
        elementwise(self.name(), rule, [a, b], |[a, b]| arithmetic::apply(op, &a, &b))
    }

    /// Python's operator, whose result is weak if both operands are.
    pub fn operator(self, a: &Tensor, b: &Tensor) -> Tensor {
        // NumPy's `**` calls `square` here, which gives `bool` another type than `power` does.
        if self == Binary::Power && !is_weak(a) && matches!(b.value, Ok(Value::Integer(2))) {
            return a.square();
        }
        if !is_weak(a) || !is_weak(b) {
            return self.function(a, b);
        }
        if matches!(self, Binary::And | Binary::Or | Binary::Xor) && [a, b].map(Tensor::dtype) == [Some(DType::Bool); 2]
        {
            return weaken(&self.function(a, b));
        }
        let (a, b) = (as_number(a), as_number(b));
        let exact = match (self, &a.value, &b.value) {
            (Binary::Power, _, Ok(Value::Integer(..0))) => {
                return self.operator(&a, &Binary::Add.operator(&b, &0.0.into()));
            }
            (_, Ok(Value::Integer(a)), Ok(Value::Integer(b))) if let Some(result) = self.on_literals(*a, *b) => {
                return result;
            }
            (_, Ok(a), Ok(b)) if let Some((a, b)) = Long::of(a).zip(Long::of(b)) => a.operate(self, &b).transpose(),
            (Binary::Power, ..) if let Some((a, b)) = known(&a).zip(known(&b)) => return a.powf(b).into(),
            _ => None,
        };
        exact.map_or_else(|| weaken(&self.function(&a, &b)), |result| Tensor::derive(self.name(), [], |[]| result))
    }

    /// Python's result, if it is an integer of 128 bits at most, or a truth.
    fn on_literals(self, a: i128, b: i128) -> Option<Tensor> {
        let floor = || a.checked_div(b).map(|quotient| quotient - i128::from(a % b != 0 && (a < 0) != (b < 0)));
        let power = |base: i128| match base {
            -1..=1 if b > 0 => Some(base.pow(2 - (b % 2) as u32)),
            _ => base.checked_pow(b.try_into().ok()?),
        };
        let result = match self {
            Binary::LeftShift | Binary::RightShift if b < 0 => return None,
            Binary::Divide | Binary::Matmul => return None,
            Binary::Compare(op) => return Some(compare::holds(op, a.cmp(&b)).into()),
            Binary::Add => a.checked_add(b),
            Binary::Subtract => a.checked_sub(b),
            Binary::Multiply => a.checked_mul(b),
            Binary::FloorDivide => floor(),
            Binary::Remainder => floor().map(|quotient| a.wrapping_sub(quotient.wrapping_mul(b))),
            Binary::Power => power(a),
            Binary::LeftShift => power(2).and_then(|factor| a.checked_mul(factor)),
            Binary::RightShift => Some(a >> b.min(127)),
            Binary::And => Some(a & b),
            Binary::Or => Some(a | b),
            Binary::Xor => Some(a ^ b),
        };
        result.map(Tensor::from)
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Unary {
    Negative,
    Positive,
    Invert,
}

impl Unary {
    /// NumPy's function, whose result is never weak.
    pub fn function(self, x: &Tensor) -> Tensor {
        let advice = Rule::NotBool("use `~` or logical_not to invert it");
        match self {
            Unary::Negative => elementwise("negative", advice, [x], |[x]| x.unary(Op::Neg)),
            Unary::Positive => elementwise("positive", advice, [x], |[x]| x),
            Unary::Invert => elementwise("invert", Rule::Bits, [x], |[x]| x.unary(Op::Not)),
        }
    }

    /// Python's operator, whose result is weak if the operand is.
    pub fn operator(self, x: &Tensor) -> Tensor {
        if !is_weak(x) {
            return self.function(x);
        }
        let x = as_number(x);
        match (self, &x.value) {
            (Unary::Positive, _) => x,
            (Unary::Negative, Ok(value)) if value.ty().is_integer() => Binary::Subtract.operator(&0.into(), &x),
            (Unary::Invert, Ok(value)) if value.ty().is_integer() => Binary::Subtract.operator(&(-1).into(), &x),
            _ => weaken(&self.function(&x)),
        }
    }
}

fn is_weak(x: &Tensor) -> bool {
    x.value.as_ref().is_ok_and(Value::is_weak)
}

/// The value of a weak number that is known now.
pub(crate) fn known(x: &Tensor) -> Option<f64> {
    match x.value.as_ref().ok()? {
        Value::Integer(value) => Some(*value as f64),
        Value::Weak(expr) => expr.as_constant().map(Scalar::to_f64),
        Value::Long(long) => long.convert(Type::F64).ok()?.as_constant().map(Scalar::to_f64),
        Value::Array(_) => None,
    }
}

fn weak(expr: Expr) -> Value {
    match expr.as_constant() {
        Some(value) if expr.ty.is_integer() => Value::Integer(value.to_i128()),
        _ => Value::Weak(expr),
    }
}

/// The same number, as one of Python's own.
pub(crate) fn weaken(x: &Tensor) -> Tensor {
    Tensor::derive("number", [x], |[value]| value.array().map(weak))
}

/// In Python's arithmetic a `bool` is an `int`.
fn as_number(x: &Tensor) -> Tensor {
    Tensor::derive("number", [x], |[value]| match value {
        Value::Weak(expr) if expr.ty == Type::Bool => Ok(weak(expr.cast(Type::I64))),
        _ => Ok(value.clone()),
    })
}

macro_rules! binary_operators {
    ($($trait:ident $method:ident $op:ident,)*) => {$(
        binary_operators!(@left $trait $method $op: Tensor, &Tensor);
        binary_operators!(@right $trait $method $op: f64, i64, bool);
    )*};
    (@left $trait:ident $method:ident $op:ident: $($left:ty),*) => {$(
        impl<T: Into<Tensor>> std::ops::$trait<T> for $left {
            type Output = Tensor;

            fn $method(self, other: T) -> Tensor {
                Binary::$op.operator(&self, &other.into())
            }
        }
    )*};
    (@right $trait:ident $method:ident $op:ident: $($number:ty),*) => {$(
        impl std::ops::$trait<&Tensor> for $number {
            type Output = Tensor;

            fn $method(self, other: &Tensor) -> Tensor {
                Binary::$op.operator(&self.into(), other)
            }
        }

        impl std::ops::$trait<Tensor> for $number {
            type Output = Tensor;

            fn $method(self, other: Tensor) -> Tensor {
                Binary::$op.operator(&self.into(), &other)
            }
        }
    )*};
}

binary_operators! {
    Add add Add,
    Sub sub Subtract,
    Mul mul Multiply,
    Div div Divide,
    Rem rem Remainder,
    Shl shl LeftShift,
    Shr shr RightShift,
    BitAnd bitand And,
    BitOr bitor Or,
    BitXor bitxor Xor,
}

macro_rules! unary_operators {
    ($($trait:ident $method:ident $op:ident $operand:ty,)*) => {$(
        impl std::ops::$trait for $operand {
            type Output = Tensor;

            fn $method(self) -> Tensor {
                Unary::$op.operator(&self)
            }
        }
    )*};
}

unary_operators! {
    Neg neg Negative Tensor,
    Neg neg Negative &Tensor,
    Not not Invert Tensor,
    Not not Invert &Tensor,
}
