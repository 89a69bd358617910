//! Division, powers, signs, rounding, bounds and casts.

use super::{Binary, broadcast, compute, elementwise, functions};
use crate::expr::Expr;
use crate::promote::Rule;
use crate::tensor::{Value, real};
use crate::{GraphError, Primitive, Tensor};
use lanevm_isa::{DType, Op, Scalar, Type};

/// The largest whole exponent of an `f32` that is multiplied out in `f64`, where the roundings do not show.
const WIDE_PRODUCT_LIMIT: f64 = 64.0;

pub(crate) const NEGATIVE_POWER: &str =
    "an integer cannot be raised to a negative integer power; make the base or the exponent a float";

/// An instruction, or what stands for it on `bool`.
pub(super) fn apply(op: Op, a: &Expr, b: &Expr) -> Expr {
    match (op, a.ty) {
        (Op::Add | Op::Max, Type::Bool) => a | b,
        (Op::Mul | Op::Min, Type::Bool) => a & b,
        _ => a.binary(op, b),
    }
}

/// The remainder that has the sign of `a`.
fn truncated_remainder(a: &Expr, b: &Expr) -> Expr {
    if a.ty.is_float() {
        let value = a.unary(Op::Abs).binary(Op::Rem, b.unary(Op::Abs)).binary(Op::Copysign, a);
        return value.like(&(a - b * ((a - &value) / b).unary(Op::Round)));
    }
    let floored = a.binary(Op::Rem, b);
    let crossed = floored.binary(Op::Ne, 0.0) & a.binary(Op::Xor, b).binary(Op::Lt, 0.0);
    crossed.select(&(&floored - b), &floored)
}

/// The floor of the exact quotient. Flooring a rounded quotient would make `1 // 0.1` 10, and not 9.
pub(super) fn floor_divide([a, b]: [Expr; 2]) -> Expr {
    let quotient = &a / &b;
    if !a.ty.is_float() {
        return quotient;
    }
    let remainder = truncated_remainder(&a, &b);
    let crossed = remainder.binary(Op::Ne, 0.0) & remainder.binary(Op::Lt, 0.0).binary(Op::Xor, b.binary(Op::Lt, 0.0));
    let nearly_whole = (&a - remainder) / &b - crossed.cast(a.ty);
    let below = nearly_whole.unary(Op::Floor);
    let whole = &below + (nearly_whole - &below).binary(Op::Gt, 0.5).cast(a.ty);
    b.binary(Op::Eq, 0.0).select(&quotient, whole.binary(Op::Copysign, &quotient)).frozen()
}

/// `base` multiplied by itself, by squaring. `exponent` is at least 1.
fn product(base: &Expr, exponent: u64) -> Expr {
    (0..exponent.ilog2()).rev().fold(base.clone(), |power, bit| {
        let squared = &power * &power;
        if (exponent >> bit) & 1 == 1 { squared * base } else { squared }
    })
}

/// A cheap form of `base ** exponent` that is no less accurate than `POW` promises.
fn constant_float_power(base: &Expr, exponent: f64) -> Option<Expr> {
    let inverse = |x: &Expr| x.literal(1.0) / x;
    Some(match exponent {
        0.5 => base.unary(Op::Sqrt),
        1.0 | 2.0 | 3.0 | 4.0 => product(base, exponent as u64),
        // Inverting last would lose results that are subnormal.
        -1.0 | -2.0 => product(&inverse(base), -exponent as u64),
        _ if base.ty == Type::F32
            && exponent.fract() == 0.0
            && (1.0..=WIDE_PRODUCT_LIMIT).contains(&exponent.abs()) =>
        {
            let wide = product(&base.cast(Type::F64), exponent.abs() as u64);
            if exponent < 0.0 { inverse(&wide) } else { wide }.cast(Type::F32)
        }
        _ => return None,
    })
}

pub(super) fn float_power(base: &Expr, exponent: &Expr) -> Expr {
    let cheap = exponent.as_constant().and_then(|exponent| constant_float_power(base, exponent.to_f64()));
    cheap.unwrap_or_else(|| base.binary(Op::Pow, exponent))
}

pub(super) fn power(values: [&Value; 2]) -> Result<Value, GraphError> {
    compute(values, Rule::Number.apply(&values)?, |[base, exponent]| {
        if base.ty.is_float() {
            return Ok(float_power(&base, &exponent));
        }
        if let Some(exponent @ 1..) = exponent.as_constant().map(Scalar::to_i128) {
            return Ok(product(&base, exponent as u64));
        }
        let power = Expr::elementwise(Primitive::IntegerPower, base.ty, &[&base, &exponent]);
        if base.ty.is_unsigned() {
            return Ok(power);
        }
        power.checked(&exponent.binary(Op::Ge, 0.0), GraphError::types(NEGATIVE_POWER))
    })
}

fn sign(x: &Expr) -> Expr {
    if x.ty.is_integer() {
        let capped = x.binary(Op::Min, 1.0);
        return if x.ty.is_signed() { capped.binary(Op::Max, -1.0) } else { capped };
    }
    let unit = x.binary(Op::Gt, 0.0).cast(x.ty) - x.binary(Op::Lt, 0.0).cast(x.ty);
    x.binary(Op::Eq, x).select(&unit, x)
}

fn reciprocal(x: &Expr) -> Expr {
    if x.ty.is_float() {
        return x.literal(1.0) / x;
    }
    let unit = x.unary(Op::Abs).binary(Op::Eq, 1.0);
    unit.select(x, 0.0)
}

/// Integers are whole already.
fn to_whole(x: Expr, op: Op) -> Expr {
    if x.ty.is_float() { x.unary(op) } else { x }
}

/// The lesser or greater, passing over a NaN.
fn ignoring_nan(op: Op, a: &Expr, b: &Expr) -> Expr {
    if !a.ty.is_float() {
        return apply(op, a, b);
    }
    a.binary(Op::Eq, a).select(a, b).binary(op, b.binary(Op::Eq, b).select(b, a))
}

/// Floats of one sign are in the order of their bits.
fn next_after(from: &Expr, toward: &Expr) -> Expr {
    let (x, y) = (from.widen(), toward.widen());
    let bits = from.bitcast(from.ty.signed());
    let outward = x.binary(Op::Lt, &y).binary(Op::Xor, x.binary(Op::Lt, 0.0));
    let least =
        y.binary(Op::Lt, 0.0).select(&Expr::constant(Scalar::from_bits(bits.ty, 1 << (bits.ty.bits() - 1) | 1)), 1.0);
    let next = x.binary(Op::Eq, 0.0).select(&least, outward.select(&(&bits + 1.0), &bits - 1.0));
    let unmoved = x.binary(Op::Eq, &x).select(toward, from);
    (x.binary(Op::Lt, &y) | x.binary(Op::Gt, &y)).select(&next.bitcast(from.ty), unmoved).like(from)
}

functions! {
    /// The magnitude.
    abs(x): Rule::Common => if x.ty == Type::Bool { x } else { x.unary(Op::Abs) };
    /// -1, 0 or 1; NaN stays NaN.
    sign(x): Rule::NotBool("cast it to an integer") => sign(&x);
    /// `x * x`.
    square(x): Rule::Number => &x * &x;
    /// `1 / x`, in the type of `x`: integers round toward zero.
    reciprocal(x): Rule::Number => reciprocal(&x);
    /// Rounded down.
    floor(x): Rule::Common => to_whole(x, Op::Floor);
    /// Rounded up.
    ceil(x): Rule::Common => to_whole(x, Op::Ceil);
    /// Rounded toward zero.
    trunc(x): Rule::Common => to_whole(x, Op::Trunc);
    /// Rounded to the nearest whole number, ties to even, as a float.
    rint(x): Rule::Float => x.unary(Op::Round);
    /// The lesser of each pair; NaN if either is.
    minimum(x, other): Rule::Common => apply(Op::Min, &x, &other);
    /// The greater of each pair; NaN if either is.
    maximum(x, other): Rule::Common => apply(Op::Max, &x, &other);
    /// The lesser of each pair; NaN only if both are.
    fmin(x, other): Rule::Common => ignoring_nan(Op::Min, &x, &other);
    /// The greater of each pair; NaN only if both are.
    fmax(x, other): Rule::Common => ignoring_nan(Op::Max, &x, &other);
    /// The remainder that has the sign of `self`. That of `%` has the sign of the divisor.
    fmod(x, divisor): Rule::Number => truncated_remainder(&x, &divisor);
    /// The magnitude of `self` with the sign of `sign`.
    copysign(x, sign): Rule::Float => x.binary(Op::Copysign, sign);
}

impl Tensor {
    /// Python's `**`. Powers of integer arrays wrap; a negative integer exponent of an integer is an error.
    pub fn pow(&self, exponent: impl Into<Tensor>) -> Tensor {
        Binary::Power.operator(self, &exponent.into())
    }

    /// Python's `//`. The operator `/` is true division, which makes floats of integers.
    pub fn floor_divide(&self, divisor: impl Into<Tensor>) -> Tensor {
        Binary::FloorDivide.operator(self, &divisor.into())
    }

    /// The next float after each element, in the direction of `toward`.
    pub fn nextafter(&self, toward: impl Into<Tensor>) -> Tensor {
        Tensor::derive("nextafter", [self, &toward.into()], |values @ [from, toward]| {
            let ty = Rule::Float.apply(&values)?;
            let [from, toward] = broadcast([from.convert(ty)?, toward.convert(ty)?])?;
            Ok(Value::Array(next_after(&from, &toward)))
        })
    }

    /// 0 below zero, 1 above it, and `at_zero` there.
    pub(crate) fn heaviside(&self, at_zero: &Tensor) -> Tensor {
        let step = |[x, at_zero]: [Expr; 2]| x.binary(Op::Eq, 0.0).select(&at_zero, sign(&x).binary(Op::Max, 0.0));
        elementwise("heaviside", Rule::Float, [self, at_zero], step)
    }

    /// Rounded to `decimals` places, which may be negative; ties go to even.
    pub fn round(&self, decimals: i32) -> Tensor {
        let scale: f64 = format!("1e{}", decimals.unsigned_abs()).parse().unwrap_or(f64::INFINITY);
        let x = self.strong();
        match (x.dtype(), decimals) {
            (Some(dtype), 0..) if Type::from(dtype).is_integer() => x,
            // Through `i64`, so that a small integer that is rounded out of its range wraps.
            (Some(dtype), ..0) if Type::from(dtype).is_integer() => {
                let wide = if dtype == DType::U64 { dtype } else { DType::I64 };
                ((x / scale).rint() * scale).astype(wide).astype(dtype)
            }
            (_, ..0) => (x / scale).rint() * scale,
            (_, 0) => x.rint(),
            _ => (x * scale).rint() / scale,
        }
    }

    /// `minimum(maximum(self, low), high)`.
    pub fn clip(&self, low: impl Into<Tensor>, high: impl Into<Tensor>) -> Tensor {
        self.clip_between(Some(low.into()), Some(high.into()))
    }

    pub(crate) fn clip_between(&self, low: Option<Tensor>, high: Option<Tensor>) -> Tensor {
        let x = self.strong();
        let limits = x.dtype().map(Type::from).filter(|ty| ty.is_integer()).and_then(Type::limits);
        // A weak bound beyond the type's range on its own side limits nothing, and is no error.
        let loosen = |bound: Tensor, op: Op| match (&bound.value, limits) {
            (Ok(Value::Integer(value)), Some((least, _))) if op == Op::Max => least.max(*value).into(),
            (Ok(Value::Integer(value)), Some((_, greatest))) => greatest.min(*value).into(),
            (Ok(value), Some((least, greatest)))
                if value.is_weak()
                    && value.ty().is_integer()
                    && let Ok(number) = value.array() =>
            {
                let (own_least, own_greatest) = number.ty.limits().unwrap_or_default();
                let limit = if op == Op::Max { least } else { greatest }.clamp(own_least, own_greatest);
                let limit = Expr::constant(Scalar::from_bits(number.ty, limit as u64));
                Tensor { value: Ok(Value::Weak(number.binary(op, limit))), name: None }
            }
            _ => bound,
        };
        let one_side = |bound: Tensor, op| elementwise("clip", Rule::Common, [&x, &bound], |[x, b]| apply(op, &x, &b));
        match (low.map(|low| loosen(low, Op::Max)), high.map(|high| loosen(high, Op::Min))) {
            (Some(low), Some(high)) => elementwise("clip", Rule::Common, [&x, &low, &high], |[x, low, high]| {
                apply(Op::Min, &apply(Op::Max, &x, &low), &high)
            }),
            (Some(low), None) => one_side(low, Op::Max),
            (None, Some(high)) => one_side(high, Op::Min),
            (None, None) => x,
        }
    }

    /// Converted to `dtype`. Integers wrap; a float becomes an integer by truncation, saturating, with NaN as 0.
    pub fn astype(&self, dtype: DType) -> Tensor {
        Tensor::derive("astype", [self], |[value]| value.convert(real(dtype)?).map(Value::Array))
    }

    /// The magnitude as a float.
    pub(crate) fn fabs(&self) -> Tensor {
        elementwise("fabs", Rule::Float, [self], |[x]| x.unary(Op::Abs))
    }
}
