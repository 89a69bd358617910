//! The names that an expression knows: functions, types and constants.

use super::arguments::{Argument, Arguments, Fault, Item, Object, suggestion};
use crate::ops::{Binary, Unary};
use crate::{Axes, Tensor};
use lanevm_isa::{DType, Op};
use std::f64::consts;
use std::ops::Range;

/// How a function takes its arguments, and what it does with them.
#[derive(Clone, Copy)]
pub(super) enum Function {
    One(fn(&Tensor) -> Tensor),
    Two(fn(&Tensor, Tensor) -> Tensor),
    Operator(Binary),
    Cast(DType),
    /// A reduction that takes `axis` and `keepdims`.
    Fold(fn(&Tensor, Axes) -> Tensor),
    /// One that takes `dtype` too.
    Total(fn(&Tensor, Axes) -> Tensor),
    /// One that takes `dtype` and `ddof` too.
    Spread(fn(&Tensor, Axes, f64) -> Tensor),
    /// A function along `axis`, the last by default.
    Along(fn(&Tensor, Axes) -> Tensor),
    /// Any other, with its signature as [`Arguments::bind`] reads it.
    Other(&'static str, fn(&Arguments<'_>) -> Result<Tensor, Fault>),
}

use Function::*;

/// Each function under its names, which spaces part.
const FUNCTIONS: &[(&str, Function)] = &[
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
    ("round around", Other("a|x decimals?", round)),
    ("minimum", Two(Tensor::minimum)),
    ("maximum", Two(Tensor::maximum)),
    ("fmin", Two(Tensor::fmin)),
    ("fmax", Two(Tensor::fmax)),
    ("fmod", Two(Tensor::fmod)),
    ("copysign", Two(Tensor::copysign)),
    ("clip", Other("a|x min|a_min? max|a_max?", clip)),
    ("where", Other("condition x y", |call| Ok(call.tensor(0)?.select(call.tensor(1)?, call.tensor(2)?)))),
    ("astype", Other("x dtype", |call| Ok(call.tensor(0)?.astype(dtype(call.required(1))?)))),
    ("isnan", One(Tensor::isnan)),
    ("isinf", One(Tensor::isinf)),
    ("isfinite", One(Tensor::isfinite)),
    ("signbit", One(Tensor::signbit)),
    ("logical_not", One(Tensor::logical_not)),
    ("logical_and", Two(Tensor::logical_and)),
    ("logical_or", Two(Tensor::logical_or)),
    ("logical_xor", Two(Tensor::logical_xor)),
    ("sqrt", One(Tensor::sqrt)),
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
    ("silu", One(Tensor::silu)),
    ("gelu", Other("x approximate?", gelu)),
    ("softmax", Along(Tensor::softmax)),
    ("log_softmax", Along(Tensor::log_softmax)),
    ("sum", Total(Tensor::sum)),
    ("prod", Total(Tensor::prod)),
    ("mean", Total(Tensor::mean)),
    ("var", Spread(Tensor::var)),
    ("std", Spread(Tensor::std)),
    ("min amin", Fold(Tensor::min)),
    ("max amax", Fold(Tensor::max)),
    ("any", Fold(Tensor::any)),
    ("all", Fold(Tensor::all)),
    ("bool bool_", Cast(DType::Bool)),
    ("int8", Cast(DType::I8)),
    ("int16", Cast(DType::I16)),
    ("int32", Cast(DType::I32)),
    ("int64 int", Cast(DType::I64)),
    ("uint8", Cast(DType::U8)),
    ("uint16", Cast(DType::U16)),
    ("uint32", Cast(DType::U32)),
    ("uint64", Cast(DType::U64)),
    ("float16", Cast(DType::F16)),
    ("bfloat16", Cast(DType::BF16)),
    ("float32", Cast(DType::F32)),
    ("float64 float", Cast(DType::F64)),
];

const CONSTANTS: [(&str, f64); 4] = [("pi", consts::PI), ("e", consts::E), ("inf", f64::INFINITY), ("nan", f64::NAN)];

/// Well-known functions that must not be taken for misspellings.
const UNSUPPORTED: &str = "matmul dot einsum outer transpose reshape ravel flatten squeeze expand_dims broadcast_to \
    concatenate stack split pad tile flip roll tril triu take cumsum cumprod sort argsort argmin argmax median \
    logsumexp norm zeros ones full arange linspace eye array grad";

fn names() -> impl Iterator<Item = &'static str> {
    FUNCTIONS.iter().flat_map(|(names, _)| names.split(' '))
}

fn lookup(name: &str) -> Option<Function> {
    FUNCTIONS.iter().find(|(names, _)| names.split(' ').any(|known| known == name)).map(|&(_, function)| function)
}

pub(super) fn find(name: &str) -> Result<Function, String> {
    lookup(name).ok_or_else(|| {
        if UNSUPPORTED.split(' ').any(|known| known == name) {
            format!("the function `{name}` is not supported")
        } else {
            format!("unknown function `{name}`{}", suggestion(name, names()))
        }
    })
}

/// The meaning of a name that is not called, and is none of `variables`.
pub(super) fn constant<'a>(name: &str, variables: impl Iterator<Item = &'a str>) -> Result<Object<'a>, String> {
    match (CONSTANTS.iter().find(|&&(known, _)| known == name), lookup(name)) {
        (Some(&(_, value)), _) => Ok(Object::Tensor(value.into())),
        (_, Some(Cast(dtype))) => Ok(Object::Type(dtype)),
        (_, Some(_)) => Err(format!("`{name}` is a function; write {name}(...)")),
        _ => {
            let known = variables.chain(["pi", "inf", "nan", "True", "False", "None"]);
            Err(format!("unknown name `{name}`{}", suggestion(name, known)))
        }
    }
}

impl Function {
    pub fn call(self, name: &str, span: Range<usize>, arguments: Vec<Argument<'_>>) -> Result<Tensor, Fault> {
        let signature = match self {
            One(_) | Cast(_) => "x",
            Two(_) | Operator(_) => "x1 x2",
            Fold(_) => "a|x axis? * keepdims",
            Total(_) => "a|x axis? dtype? * keepdims",
            Spread(_) => "a|x axis? dtype? * keepdims ddof|correction",
            Along(_) => "x axis?",
            Other(signature, _) => signature,
        };
        let call = Arguments::bind(name, span.clone(), signature, arguments)?;
        let x = call.tensor(0)?;
        let result = match self {
            One(function) => function(&x.strong()),
            Two(function) => function(&x, call.tensor(1)?),
            Operator(op) => op.function(&x, &call.tensor(1)?),
            Cast(dtype) => x.astype(dtype),
            Fold(function) => {
                let advise = |fault: Fault| match (name, call.given(1).map(|item| &item.object)) {
                    ("min" | "max", Some(Object::Tensor(_))) if call.required(1).axes().is_err() => {
                        Fault::new(fault.span, format!("{}; to compare pairs, use {name}imum", fault.error))
                    }
                    _ => fault,
                };
                function(&x, reduced_axes(&call, 2).map_err(advise)?)
            }
            Total(function) => in_dtype(&call, &x, function)?,
            Spread(function) => {
                let ddof = call.given(4).map_or(Ok(0.0), |item| item.number("a number written out"))?;
                in_dtype(&call, &x, |x, axes| function(x, axes, ddof))?
            }
            Along(function) => function(&x, call.written(1).map_or(Ok(Axes::from(-1)), Item::axes)?),
            Other(_, function) => function(&call)?,
        };
        Fault::check(result, span)
    }
}

fn reduced_axes(call: &Arguments<'_>, keepdims: usize) -> Result<Axes, Fault> {
    let axes = call.written(1).map_or(Ok(Axes::from(..)), Item::axes)?;
    let keep = call.given(keepdims).map_or(Ok(0.0), |item| item.number("True or False"))?;
    Ok(if keep == 0.0 { axes } else { Axes::keep(axes) })
}

/// A reduction of `x`, computed in the call's `dtype` if it gives one.
fn in_dtype(call: &Arguments<'_>, x: &Tensor, reduce: impl FnOnce(&Tensor, Axes) -> Tensor) -> Result<Tensor, Fault> {
    let axes = reduced_axes(call, 3)?;
    Ok(match call.given(2).map(dtype).transpose()? {
        Some(dtype) => reduce(&x.astype(dtype), axes).astype(dtype),
        None => reduce(x, axes),
    })
}

fn dtype(item: &Item<'_>) -> Result<DType, Fault> {
    match item.object {
        Object::Type(dtype) => Ok(dtype),
        Object::Text(name) if let Some(Cast(dtype)) = lookup(name) => Ok(dtype),
        _ => Err(item.expected("a type, such as float32")),
    }
}

fn round(call: &Arguments<'_>) -> Result<Tensor, Fault> {
    Ok(call.tensor(0)?.round(call.given(1).map_or(Ok(0), |item| item.integer("a whole number written out"))?))
}

fn clip(call: &Arguments<'_>) -> Result<Tensor, Fault> {
    let bound = |slot| call.given(slot).map(Item::tensor).transpose();
    Ok(call.tensor(0)?.clip_between(bound(1)?, bound(2)?))
}

fn gelu(call: &Arguments<'_>) -> Result<Tensor, Fault> {
    match call.given(1) {
        None | Some(Item { object: Object::Text("none"), .. }) => Ok(call.tensor(0)?.gelu()),
        Some(Item { object: Object::Text("tanh"), .. }) => Ok(call.tensor(0)?.gelu_tanh()),
        Some(other) => Err(other.expected(r#""none" or "tanh""#)),
    }
}
