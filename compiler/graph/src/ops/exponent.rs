//! Takes the binary exponent out of a float, and adds to it.

use super::{broadcast, elementwise};
use crate::expr::Expr;
use crate::promote::{Rule, is_real, least_float};
use crate::tensor::Value;
use crate::{GraphError, Tensor};
use lanevm_isa::{Op, Scalar, Type};

/// The width of the fraction field of `f32` or `f64`, and the exponent field of 1.
fn fields(ty: Type) -> (f64, f64) {
    if ty == Type::F32 { (23.0, 127.0) } else { (52.0, 1023.0) }
}

/// `2^exponent` as a `ty`, for an `i32` that makes it a normal number.
fn power_of_two(exponent: &Expr, ty: Type) -> Expr {
    let (width, bias) = fields(ty);
    (exponent + bias).cast(ty.signed()).binary(Op::Shl, width).bitcast(ty)
}

fn within(x: &Expr, limit: f64) -> Expr {
    x.binary(Op::Max, -limit).binary(Op::Min, limit)
}

/// `x * 2^exponent`, in three factors. Only the last product can round.
fn scaled(x: &Expr, exponent: &Expr) -> Expr {
    let reach = fields(x.ty).1 - 1.0;
    let wide = exponent.cast(if exponent.ty.bits() < 32 || exponent.ty == Type::I32 { Type::I32 } else { Type::I64 });
    let exponent = within(&wide, 3.0 * reach).cast(Type::I32);
    let half = (&exponent - within(&exponent, reach)).binary(Op::Shr, 1.0);
    let factor = power_of_two(&half, x.ty).frozen();
    x * &factor * &factor * power_of_two(&(exponent - &half - &half), x.ty).frozen()
}

/// The mantissa and the `i32` exponent. Zero, infinity and NaN stay as they are, with the exponent 0.
fn split(x: &Expr) -> [Expr; 2] {
    let ((width, bias), a) = (fields(x.ty), x.unary(Op::Abs));
    let is_subnormal = a.binary(Op::Lt, 2_f64.powi(1 - bias as i32));
    let bits = (x * is_subnormal.select(&x.literal(2_f64.powi(width as i32)), 1.0)).bitcast(x.ty.unsigned());
    let field = &bits & Expr::constant(Scalar::from_bits(bits.ty, Scalar::from_f64(x.ty, f64::INFINITY).bits()));
    let mantissa = (bits.binary(Op::Xor, &field) | x.literal(0.5).bitcast(bits.ty)).bitcast(x.ty);
    let field = field.binary(Op::Shr, width).bitcast(x.ty.signed());
    let exponent = &field - is_subnormal.select(&field.literal(bias - 1.0 + width), bias - 1.0);
    let is_plain = (&a + &a).binary(Op::Gt, &a);
    let exponent = is_plain.select(&exponent, 0.0).cast(Type::I32);
    [is_plain.select(&mantissa, x).like(&scaled(x, &exponent.unary(Op::Neg))), exponent]
}

impl Tensor {
    /// A mantissa whose size is from 1/2 to below 1, and the `i32` exponent of 2 that goes with it.
    pub(crate) fn frexp(&self) -> [Tensor; 2] {
        [0, 1].map(|part| elementwise("frexp", Rule::Float, [self], |[x]| split(&x)[part].clone()))
    }

    /// This times 2 to the power of an integer.
    pub(crate) fn ldexp(&self, exponent: &Tensor) -> Tensor {
        Tensor::derive("ldexp", [self, exponent], |[x, exponent]| {
            if is_real(exponent.ty()) || (exponent.ty() == Type::U64 && !exponent.is_weak()) {
                return Err(GraphError::types("the exponent must be an integer that `int64` can hold"));
            } else if x.is_weak() && !is_real(x.ty()) {
                return Err(GraphError::types("NumPy's type for a Python integer here may be float16; write a float"));
            }
            let ty = least_float(x.ty());
            let exponent = if exponent.is_weak() { exponent.convert(Type::I32)? } else { exponent.array()? };
            let [x, exponent] = broadcast([x.convert(ty)?.widen(), exponent])?;
            Ok(Value::Array(scaled(&x, &exponent).cast(ty)))
        })
    }
}
