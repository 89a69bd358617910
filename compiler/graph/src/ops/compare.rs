//! Comparisons, tests, logic and selection.

use super::{Binary, broadcast, compute, functions};
use crate::expr::Expr;
use crate::promote::{Rule, common_type, is_real};
use crate::tensor::Value;
use crate::{GraphError, Tensor};
use lanevm_isa::{Op, Scalar, Type};
use std::cmp::Ordering;

/// Whether the comparison `op` is true of operands in this order.
pub(super) fn holds(op: Op, order: Ordering) -> bool {
    match op {
        Op::Eq => order.is_eq(),
        Op::Ne => order.is_ne(),
        Op::Lt => order.is_lt(),
        Op::Le => order.is_le(),
        Op::Gt => order.is_gt(),
        _ => order.is_ge(),
    }
}

/// `truth` in the shape of `x`, which holds no NaN. It still depends on `x`, which may be what binds that shape.
fn everywhere(truth: bool, x: &Expr) -> Expr {
    x.binary(if truth { Op::Eq } else { Op::Ne }, x)
}

/// Compares the exact values of integers of any two types.
fn compare_integers(op: Op, a: &Expr, b: &Expr) -> Expr {
    let (signed, order) = match (a.ty, b.ty) {
        (ty, Type::U64) if ty.is_signed() => (a, Ordering::Less),
        (Type::U64, ty) if ty.is_signed() => (b, Ordering::Greater),
        _ => {
            let ty = common_type(&[&Value::Array(a.clone()), &Value::Array(b.clone())]);
            return a.cast(ty).binary(op, b.cast(ty));
        }
    };
    let unsigned = a.cast(Type::U64).binary(op, b.cast(Type::U64));
    if holds(op, order) { unsigned | signed.binary(Op::Lt, 0.0) } else { unsigned & signed.binary(Op::Ge, 0.0) }
}

pub(crate) fn equal_integers(a: &Expr, b: &Expr) -> Expr {
    compare_integers(Op::Eq, a, b)
}

pub(super) fn compare(op: Op, values: [&Value; 2]) -> Result<Value, GraphError> {
    let ty = common_type(&values);
    if values.iter().any(|value| is_real(value.ty())) {
        return compute(values, ty, |[a, b]| Ok(a.binary(op, b)));
    }
    let beyond = |number: &Value, other: &Value| match number {
        Value::Integer(value) if number.convert(other.ty()).is_err() => Some(value.cmp(&0)),
        _ => None,
    };
    let result = match values {
        [Value::Integer(a), Value::Integer(b)] => {
            Expr::constant(Scalar::from_bits(Type::Bool, holds(op, a.cmp(b)).into()))
        }
        [a, b] if let Some(order) = beyond(a, b) => everywhere(holds(op, order), &b.array()?),
        [a, b] if let Some(order) = beyond(b, a) => everywhere(holds(op, order.reverse()), &a.array()?),
        [Value::Long(long), Value::Array(array)] => long.against(array, |long, array| long.binary(op, array))?,
        [Value::Array(array), Value::Long(long)] => long.against(array, |long, array| array.binary(op, long))?,
        [a, b] => {
            let own = |value: &Value, other: &Value| match value {
                Value::Integer(_) if other.ty().is_integer() => value.convert(other.ty()),
                _ => value.array(),
            };
            let [a, b] = broadcast([own(a, b)?, own(b, a)?])?;
            compare_integers(op, &a, &b)
        }
    };
    Ok(Value::Array(result))
}

fn magnitude_against_infinity(op: Op, x: &Expr) -> Expr {
    if x.ty.is_float() { x.unary(Op::Abs).binary(op, f64::INFINITY) } else { everywhere(op == Op::Lt, x) }
}

functions! {
    /// Whether each element is NaN.
    isnan(x): Rule::Common => x.binary(Op::Ne, &x);
    /// Whether each element is infinite.
    isinf(x): Rule::Common => magnitude_against_infinity(Op::Eq, &x);
    /// Whether each element is neither infinite nor NaN.
    isfinite(x): Rule::Common => magnitude_against_infinity(Op::Lt, &x);
    /// Whether each element's sign bit is set, as it is for -0.
    signbit(x): Rule::Float => x.bitcast(x.ty.signed()).binary(Op::Lt, 0.0);
    /// Whether each element is zero.
    logical_not(x): Rule::Truth => x.unary(Op::Not);
    /// Whether both are nonzero.
    logical_and(x, other): Rule::Truth => x & other;
    /// Whether either is nonzero.
    logical_or(x, other): Rule::Truth => x | other;
    /// Whether exactly one is nonzero.
    logical_xor(x, other): Rule::Truth => x.binary(Op::Xor, other);
}

macro_rules! comparisons {
    ($($name:ident $op:ident $symbol:literal,)*) => {
        impl Tensor {$(
            #[doc = concat!("`self ", $symbol, " other` for each element. Integers of any two types compare exactly.")]
            pub fn $name(&self, other: impl Into<Tensor>) -> Tensor {
                Binary::Compare(Op::$op).function(self, &other.into())
            }
        )*}
    };
}

comparisons! {
    equal Eq "==",
    not_equal Ne "!=",
    less Lt "<",
    less_equal Le "<=",
    greater Gt ">",
    greater_equal Ge ">=",
}

impl Tensor {
    /// NumPy's `where`: `then` where `self` is nonzero, else `otherwise`.
    #[doc(alias = "where")]
    pub fn select(&self, then: impl Into<Tensor>, otherwise: impl Into<Tensor>) -> Tensor {
        Tensor::derive("where", [self, &then.into(), &otherwise.into()], |[condition, then, otherwise]| {
            let ty = common_type(&[then, otherwise]);
            let [condition, then, otherwise] =
                broadcast([condition.convert(Type::Bool)?, then.convert(ty)?, otherwise.convert(ty)?])?;
            Ok(Value::Array(condition.select(&then, otherwise)))
        })
    }
}
