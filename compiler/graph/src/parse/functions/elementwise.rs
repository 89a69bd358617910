//! Element-wise functions, activations and casts.

use super::Function::{Cast, One, Operator, Two};
use super::{Table, table};
use crate::ops::{Binary, Unary};
use crate::{Axes, Tensor};
use lanevm_isa::{DType, Op, Scalar, Type};
use std::rc::Rc;

pub(super) const PLAIN: Table = &[
    ("add", Operator(Binary::Add)),
    ("subtract", Operator(Binary::Subtract)),
    ("multiply", Operator(Binary::Multiply)),
    ("divide true_divide", Operator(Binary::Divide)),
    ("floor_divide", Operator(Binary::FloorDivide)),
    ("remainder mod", Operator(Binary::Remainder)),
    ("power pow", Operator(Binary::Power)),
    ("left_shift bitwise_left_shift", Operator(Binary::LeftShift)),
    ("right_shift bitwise_right_shift", Operator(Binary::RightShift)),
    ("bitwise_and", Operator(Binary::And)),
    ("bitwise_or", Operator(Binary::Or)),
    ("bitwise_xor", Operator(Binary::Xor)),
    ("equal", Operator(Binary::Compare(Op::Eq))),
    ("not_equal", Operator(Binary::Compare(Op::Ne))),
    ("less", Operator(Binary::Compare(Op::Lt))),
    ("less_equal", Operator(Binary::Compare(Op::Le))),
    ("greater", Operator(Binary::Compare(Op::Gt))),
    ("greater_equal", Operator(Binary::Compare(Op::Ge))),
    ("negative", One(|x| Unary::Negative.function(x))),
    ("positive", One(|x| Unary::Positive.function(x))),
    ("invert bitwise_not bitwise_invert", One(|x| Unary::Invert.function(x))),
    ("abs absolute", One(Tensor::abs)),
    ("fabs", One(Tensor::fabs)),
    ("sign", One(Tensor::sign)),
    ("square", One(Tensor::square)),
    ("reciprocal", One(Tensor::reciprocal)),
    ("floor", One(Tensor::floor)),
    ("ceil", One(Tensor::ceil)),
    ("trunc fix", One(Tensor::trunc)),
    ("rint", One(Tensor::rint)),
    ("minimum", Two(Tensor::minimum)),
    ("maximum", Two(Tensor::maximum)),
    ("fmin", Two(Tensor::fmin)),
    ("fmax", Two(Tensor::fmax)),
    ("fmod", Two(Tensor::fmod)),
    ("copysign", Two(Tensor::copysign)),
    ("ldexp", Two(|x, exponent| x.ldexp(&exponent))),
    ("nextafter", Two(Tensor::nextafter)),
    ("heaviside", Two(|x, at_zero| x.heaviside(&at_zero))),
    ("real conj conjugate copy ascontiguousarray", One(Tensor::clone)),
    ("imag", One(|x| x.full_like(false))),
    ("isposinf", One(|x| x.equal(f64::INFINITY))),
    ("isneginf", One(|x| x.equal(f64::NEG_INFINITY))),
    ("isnan", One(Tensor::isnan)),
    ("isinf", One(Tensor::isinf)),
    ("isfinite", One(Tensor::isfinite)),
    ("signbit", One(Tensor::signbit)),
    ("logical_not", One(Tensor::logical_not)),
    ("logical_and", Two(Tensor::logical_and)),
    ("logical_or", Two(Tensor::logical_or)),
    ("logical_xor", Two(Tensor::logical_xor)),
    ("sqrt", One(Tensor::sqrt)),
    ("cbrt", One(Tensor::cbrt)),
    ("rsqrt", One(Tensor::rsqrt)),
    ("hypot", Two(Tensor::hypot)),
    ("exp", One(Tensor::exp)),
    ("exp2", One(Tensor::exp2)),
    ("expm1", One(Tensor::expm1)),
    ("log", One(Tensor::log)),
    ("log2", One(Tensor::log2)),
    ("log10", One(Tensor::log10)),
    ("log1p", One(Tensor::log1p)),
    ("logaddexp", Two(Tensor::logaddexp)),
    ("sin", One(Tensor::sin)),
    ("cos", One(Tensor::cos)),
    ("tan", One(Tensor::tan)),
    ("arcsin asin", One(Tensor::asin)),
    ("arccos acos", One(Tensor::acos)),
    ("arctan atan", One(Tensor::atan)),
    ("arctan2 atan2", Two(Tensor::atan2)),
    ("degrees rad2deg", One(Tensor::degrees)),
    ("radians deg2rad", One(Tensor::radians)),
    ("sinh", One(Tensor::sinh)),
    ("cosh", One(Tensor::cosh)),
    ("tanh", One(Tensor::tanh)),
    ("arcsinh asinh", One(Tensor::asinh)),
    ("arccosh acosh", One(Tensor::acosh)),
    ("arctanh atanh", One(Tensor::atanh)),
    ("erf", One(Tensor::erf)),
    ("erfc", One(Tensor::erfc)),
    ("relu", One(Tensor::relu)),
    ("sigmoid", One(Tensor::sigmoid)),
    ("softplus", One(Tensor::softplus)),
    ("silu", One(Tensor::silu)),
    ("bool bool_", Cast(DType::Bool)),
    ("int8", Cast(DType::I8)),
    ("int16 short", Cast(DType::I16)),
    ("int32 intc", Cast(DType::I32)),
    ("int64 int int_ intp longlong", Cast(DType::I64)),
    ("uint8 ubyte", Cast(DType::U8)),
    ("uint16 ushort", Cast(DType::U16)),
    ("uint32 uintc", Cast(DType::U32)),
    ("uint64 uint uintp ulonglong", Cast(DType::U64)),
    ("float16", Cast(DType::F16)),
    ("bfloat16", Cast(DType::BF16)),
    ("float32 single", Cast(DType::F32)),
    ("float64 float double", Cast(DType::F64)),
];

table! {
    OTHERS, call;
    "round around"(a|x: Tensor, decimals: Option<i32> = None) => a.round(decimals.unwrap_or(0));
    "clip"(a|x: Tensor, min|a_min: Option<Tensor> = None, max|a_max: Option<Tensor> = None) => a.clip_between(min, max);
    "frexp"(x: Tensor) => x.frexp().to_vec();
    "astype"(x: Tensor, dtype: DType) => x.astype(dtype);
    "nan_to_num"(x: Tensor; nan: Tensor = 0.0.into(), posinf: Option<Tensor> = None, neginf: Option<Tensor> = None) =>
        nan_to_num(x.strong(), nan, posinf, neginf);
    "isclose allclose"(
        a: Tensor, b: Tensor, rtol: Tensor = 1e-5.into(), atol: Tensor = 1e-8.into(), equal_nan: bool = false
    ) => {
        let b = b * 1.0;
        let close = ((&a - &b).abs().less_equal(atol + rtol * b.abs()) & b.isfinite()) | a.equal(&b);
        let close = if equal_nan { close | (a.isnan() & b.isnan()) } else { close };
        if call.name == "allclose" { close.all(..) } else { close }
    };
    "leaky_relu"(x: Tensor, negative_slope: Tensor = 0.01.into()) => x.strong().leaky_relu(negative_slope);
    "elu"(x: Tensor, alpha: Tensor = 1.0.into()) => x.strong().elu(alpha);
    "gelu"(x: Tensor, approximate: Option<Rc<str>> = None) => {
        let by_tanh = call.choose(approximate.as_deref().unwrap_or("none"), [("none", false), ("tanh", true)])?;
        if by_tanh { x.gelu_tanh() } else { x.gelu() }
    };
    "softmax"(x: Tensor, axis: Axes = Axes::from(-1)) => x.softmax(axis);
    "log_softmax"(x: Tensor, axis: Axes = Axes::from(-1)) => x.log_softmax(axis);
}

fn nan_to_num(x: Tensor, nan: Tensor, above: Option<Tensor>, below: Option<Tensor>) -> Tensor {
    let Some(dtype) = x.dtype().filter(|&dtype| Type::from(dtype).limits().is_none()) else { return x };
    // The greatest finite float lies just below infinity, in its bits too.
    let greatest = Scalar::from_bits(dtype.into(), Scalar::from_f64(dtype.into(), f64::INFINITY).bits() - 1).to_f64();
    let bounded = [(above, 1.0), (below, -1.0)].into_iter().fold(x.clone(), |rest, (given, sign)| {
        x.equal(sign * f64::INFINITY).select(given.unwrap_or((sign * greatest).into()).astype(dtype), rest)
    });
    x.isnan().select(nan.astype(dtype), bounded)
}
