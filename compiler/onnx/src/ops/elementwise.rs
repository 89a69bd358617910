//! Operators that treat each element by itself.

use super::half::{is_half, unrounded};
use super::{ANY, Call, Operator, dtype_of, is_real, one, typed_as, values};
use crate::error::Result;
use crate::read::Value;
use lanevm_graph::Tensor;
use lanevm_graph::import::{self, Known, Leave};
use lanevm_isa::{DType, Scalar, Type};

pub(super) const ARITHMETIC: &[Operator] =
    &[
        one("Add", 2..=2, "", |c| pair(c, |a, b| a + b)),
        one("Sub", 2..=2, "", |c| pair(c, |a, b| a - b)),
        one("Mul", 2..=2, "", |c| pair(c, |a, b| a * b)),
        one("Div", 2..=2, "", |c| pair(c, divide)),
        one("Mod", 2..=2, "fmod", |c| {
            if c.flag("fmod", false)? { pair(c, |a, b| a.fmod(b)) } else { pair(c, |a, b| a % b) }
        }),
        one("Pow", 2..=2, "", power),
        one("Neg", 1..=1, "", |c| Ok(-&c[0])),
        one("Abs", 1..=1, "", |c| Ok(c[0].abs())),
        one("Sign", 1..=1, "", |c| Ok(c[0].sign())),
        one("Reciprocal", 1..=1, "", |c| Ok(c[0].reciprocal())),
        one("Floor", 1..=1, "", |c| Ok(c[0].floor())),
        one("Ceil", 1..=1, "", |c| Ok(c[0].ceil())),
        one("Round", 1..=1, "", |c| Ok(c[0].rint())),
        one("Min", 1..=ANY, "", |c| pair(c, |a, b| a.minimum(b))),
        one("Max", 1..=ANY, "", |c| pair(c, |a, b| a.maximum(b))),
        one("Sum", 1..=ANY, "", |c| pair(c, |a, b| a + b)),
        one("Mean", 1..=ANY, "", |c| Ok(pair(c, |a, b| a + b)? / c.inputs.len())),
        values("Clip", 1..=3, "min max", clip),
    ];

pub(super) const MATH: &[Operator] = &[
    one("Sqrt", 1..=1, "", |c| real(c, Tensor::sqrt)),
    one("Exp", 1..=1, "", |c| real(c, Tensor::exp)),
    one("Log", 1..=1, "", |c| real(c, Tensor::log)),
    one("Erf", 1..=1, "", |c| real(c, Tensor::erf)),
    one("Sin", 1..=1, "", |c| real(c, Tensor::sin)),
    one("Cos", 1..=1, "", |c| real(c, Tensor::cos)),
    one("Tan", 1..=1, "", |c| real(c, Tensor::tan)),
    one("Asin", 1..=1, "", |c| real(c, Tensor::asin)),
    one("Acos", 1..=1, "", |c| real(c, Tensor::acos)),
    one("Atan", 1..=1, "", |c| real(c, Tensor::atan)),
    one("Sinh", 1..=1, "", |c| real(c, Tensor::sinh)),
    one("Cosh", 1..=1, "", |c| real(c, Tensor::cosh)),
    one("Tanh", 1..=1, "", |c| real(c, Tensor::tanh)),
    one("Asinh", 1..=1, "", |c| real(c, Tensor::asinh)),
    one("Acosh", 1..=1, "", |c| real(c, Tensor::acosh)),
    one("Atanh", 1..=1, "", |c| real(c, Tensor::atanh)),
];

pub(super) const LOGIC: &[Operator] = &[
    one("Equal", 2..=2, "", |c| pair(c, |a, b| a.equal(b))),
    one("Less", 2..=2, "", |c| pair(c, |a, b| a.less(b))),
    one("LessOrEqual", 2..=2, "", |c| pair(c, |a, b| a.less_equal(b))),
    one("Greater", 2..=2, "", |c| pair(c, |a, b| a.greater(b))),
    one("GreaterOrEqual", 2..=2, "", |c| pair(c, |a, b| a.greater_equal(b))),
    one("IsNaN", 1..=1, "", |c| Ok(c[0].isnan())),
    one("IsInf", 1..=1, "detect_negative detect_positive", |c| {
        let sought = c[0].less(0).select(c.flag("detect_negative", true)?, c.flag("detect_positive", true)?);
        Ok(c[0].isinf() & sought)
    }),
    one("Not", 1..=1, "", |c| Ok(c[0].logical_not())),
    one("And", 2..=2, "", |c| pair(c, |a, b| a.logical_and(b))),
    one("Or", 2..=2, "", |c| pair(c, |a, b| a.logical_or(b))),
    one("Xor", 2..=2, "", |c| pair(c, |a, b| a.logical_xor(b))),
    one("BitwiseNot", 1..=1, "", |c| Ok(!&c[0])),
    one("BitwiseAnd", 2..=2, "", |c| pair(c, |a, b| a & b)),
    one("BitwiseOr", 2..=2, "", |c| pair(c, |a, b| a | b)),
    one("BitwiseXor", 2..=2, "", |c| pair(c, |a, b| a ^ b)),
    one("BitShift", 2..=2, "direction", |c| match c.word("direction", &["LEFT", "RIGHT"])? {
        "LEFT" => pair(c, |a, b| a << b),
        _ => pair(c, |a, b| a >> b),
    }),
    one("Where", 3..=3, "", |c| c.alike(1).map(|choices| c[0].select(choices[0], choices[1]))),
    // `saturate` and `round_mode` concern only the 8-bit floats.
    values("Cast", 1..=1, "to saturate round_mode", |c| cast(c, Call::required("to", c.dtype("to")?)?)),
    values("CastLike", 2..=2, "saturate round_mode", |c| cast(c, dtype_of(c.needed(1)?)?)),
    one("BitCast", 1..=1, "to", |c| Ok(import::bitcast(&c[0], Call::required("to", c.dtype("to")?)?))),
];

pub(super) const ACTIVATIONS: &[Operator] = &[
    one("Relu", 1..=1, "", |c| Ok(c[0].relu())),
    one("Sigmoid", 1..=1, "", |c| real(c, Tensor::sigmoid)),
    one("Softplus", 1..=1, "", |c| real(c, Tensor::softplus)),
    one("Softsign", 1..=1, "", |c| real(c, |x| x / (x.abs() + 1.0))),
    one("Mish", 1..=1, "", |c| real(c, |x| x * x.softplus().tanh())),
    one("HardSwish", 1..=1, "", |c| real(c, |x| x * hard_sigmoid(x, 1.0 / 6.0, 0.5))),
    one("PRelu", 2..=2, "", |c| pair(c, |x, slope| x.less(0).select(x * slope, x))),
    one("LeakyRelu", 1..=1, "alpha", |c| tuned(c, [("alpha", 0.01)], |x, [alpha]| x.leaky_relu(alpha))),
    one("Elu", 1..=1, "alpha", |c| tuned(c, [("alpha", 1.0)], |x, [alpha]| x.elu(alpha))),
    one("Swish", 1..=1, "alpha", |c| tuned(c, [("alpha", 1.0)], |x, [alpha]| x * (x * alpha).sigmoid())),
    one("ThresholdedRelu", 1..=1, "alpha", |c| tuned(c, [("alpha", 1.0)], |x, [alpha]| x.greater(alpha).select(x, 0))),
    one("Celu", 1..=1, "alpha", |c| {
        tuned(c, [("alpha", 1.0)], |x, [alpha]| x.relu() + ((x / alpha).expm1() * alpha).minimum(0.0))
    }),
    one("Selu", 1..=1, "alpha gamma", |c| {
        tuned(c, [("alpha", 1.673_263_2), ("gamma", 1.050_701)], |x, [alpha, gamma]| x.elu(alpha) * gamma)
    }),
    one("HardSigmoid", 1..=1, "alpha beta", |c| {
        tuned(c, [("alpha", 0.2), ("beta", 0.5)], |x, [alpha, beta]| hard_sigmoid(x, alpha, beta))
    }),
    one("Shrink", 1..=1, "bias lambd", |c| {
        tuned(c, [("bias", 0.0), ("lambd", 0.5)], |x, [bias, limit]| {
            x.less(-limit).select(x + bias, x.greater(limit).select(x - bias, 0))
        })
    }),
    one("Gelu", 1..=1, "approximate", |c| match c.word("approximate", &["none", "tanh"])? {
        "none" => real(c, Tensor::gelu),
        _ => real(c, Tensor::gelu_tanh),
    }),
];

/// The inputs, folded from the left.
fn pair(c: &Call, combine: fn(&Tensor, &Tensor) -> Tensor) -> Result<Tensor> {
    Ok(c.alike(0)?[1..].iter().fold(c[0].clone(), |all, next| combine(&all, next)))
}

/// A function of real numbers, in the type of the input.
fn real(c: &Call, function: impl FnOnce(&Tensor) -> Tensor) -> Result<Tensor> {
    let x = if is_real(dtype_of(&c[0])?) { c[0].clone() } else { c[0].astype(DType::F64) };
    Ok(typed_as(&function(&x), &c[0]))
}

/// The same, given these attributes or their defaults.
fn tuned<const N: usize>(
    c: &Call,
    named: [(&str, f32); N],
    function: fn(&Tensor, [f64; N]) -> Tensor,
) -> Result<Tensor> {
    let mut numbers = [0.0; N];
    for (number, (name, default)) in numbers.iter_mut().zip(named) {
        *number = c.float(name, default)?;
    }
    real(c, |x| function(x, numbers))
}

pub(super) fn hard_sigmoid(x: &Tensor, alpha: f64, beta: f64) -> Tensor {
    (x * alpha + beta).clip(0.0, 1.0)
}

/// Integers round toward zero. The signs are tested first, since for lengths they are known.
pub(super) fn divide(a: &Tensor, b: &Tensor) -> Tensor {
    if a.dtype().is_none_or(is_real) {
        return a / b;
    }
    let floored_below = (a.less(0) ^ b.less(0)) & (a % b).not_equal(0);
    a.floor_divide(b) + typed_as(&floored_below, a)
}

fn is_one_half(x: &Tensor) -> bool {
    x.shape().is_some_and(|shape| import::product(shape).size() == Some(1))
        && matches!(import::evaluate(x, Leave::None).as_deref(), Some([Known::Number(number)]) if number.to_f64() == 0.5)
}

fn power(c: &Call) -> Result<Tensor> {
    let (base, exponent) = (&c[0], &c[1]);
    let result = match (is_real(dtype_of(base)?), is_real(dtype_of(exponent)?)) {
        // A power of one half becomes a square root, which differs at one place.
        (true, _) if is_one_half(exponent) => {
            base.equal(f64::NEG_INFINITY).select(f64::INFINITY, base.pow(typed_as(exponent, base)))
        }
        (true, _) => base.pow(typed_as(exponent, base)),
        (false, true) => base.astype(DType::F64).pow(exponent),
        // The inverse of an integer rounds toward zero.
        (false, false) => exponent.less(0).select(base.reciprocal(), base).pow(typed_as(&exponent.abs(), base)),
    };
    Ok(typed_as(&result, base))
}

/// A cast to half floats rounds, unless its input has that type already.
fn cast(c: &Call, dtype: DType) -> Result<Vec<Value>> {
    let changes = dtype_of(c.needed(0)?)? != dtype;
    Ok(vec![unrounded(&c.inputs[0]).filter(|_| changes).map_or(c.inputs[0].clone(), |x| x.astype(dtype).into())])
}

/// The greatest finite number of a float type.
fn greatest_finite(dtype: DType) -> Option<f64> {
    let below = |infinity: Scalar| Scalar::from_bits(infinity.ty(), infinity.bits() - 1).to_f64();
    is_real(dtype).then(|| below(Scalar::from_f64(Type::from(dtype), f64::INFINITY)))
}

/// A bound that is left out is the end of the type's finite range, so an infinity never passes.
fn clip(c: &Call) -> Result<Vec<Value>> {
    let x = c.needed(0)?;
    let bound = |position: usize, name: &str, default: f32| -> Result<Option<Tensor>> {
        let given = c.inputs.get(position).and_then(unrounded).map(|given| given.reshape([0; 0]));
        Ok(if c.since(11) { given } else { Some(c.float(name, default)?.into()) })
    };
    let given = [bound(1, "min", f32::MIN)?, bound(2, "max", f32::MAX)?];
    let clipped = |x: &Tensor, end: Option<f64>| {
        let [least, greatest] = [(&given[0], -1.0), (&given[1], 1.0)]
            .map(|(given, sign)| given.clone().or(end.map(|end| (sign * end).into())).map(|bound| typed_as(&bound, x)));
        let x = least.map_or(x.clone(), |least| x.maximum(least));
        greatest.map_or(x.clone(), |greatest| x.minimum(greatest))
    };
    let rounded = clipped(x, greatest_finite(dtype_of(x)?));
    Ok(vec![match unrounded(&c.inputs[0]).filter(|_| is_half(x)) {
        // Between nodes, a finite number may lie beyond the range of its type.
        Some(wide) => Value::Half { wide: wide.isinf().select(&rounded, clipped(&wide, None)), rounded },
        None => rounded.into(),
    }])
}
