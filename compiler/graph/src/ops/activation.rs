//! The activation functions of neural networks.

use super::functions;
use super::math::spell;
use crate::expr::Expr;
use crate::grad::Pull;
use crate::promote::{Rule, least_float};
use crate::tensor::Value;
use crate::{Axes, AxisSet, Tensor};
use lanevm_isa::math;
use lanevm_isa::{Op, RedOp, Type};
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, SQRT_2};

/// The weight of the cubic term in the definition of GELU's tanh form.
const GELU_CUBIC: f64 = 0.044715;

/// `(1 + tanh(u)) / 2` is `sigmoid(2 * u)`, which does not cancel where `u` is negative.
fn gelu_tanh(x: &Expr) -> Expr {
    let scale = FRAC_2_SQRT_PI * SQRT_2;
    x * ((x * x).fma(scale * GELU_CUBIC, scale) * x).unary(Op::Sigmoid)
}

fn normal_density(x: &Expr) -> Expr {
    (x * x * -0.5).unary(Op::Exp) * (FRAC_2_SQRT_PI * FRAC_1_SQRT_2 / 2.0)
}

/// The probability that a standard normal number is below `x`.
fn normal_cdf(x: &Expr) -> Expr {
    if x.ty != Type::F32 {
        return (x * -FRAC_1_SQRT_2).unary(Op::Erfc) * 0.5;
    }
    spell(math::normal_cdf(), x).with_slope(x, |x, _| normal_density(x))
}

fn gelu(x: &Expr) -> Expr {
    (x * normal_cdf(x)).with_slope(x, |x, _| x.fma(normal_density(x), normal_cdf(x)))
}

/// Its gradient reads only its result, so a backward pass needs no more than the next layer does.
fn relu(x: &Expr) -> Expr {
    x.binary(Op::Max, 0.0).with_rule(&[x], |Pull { result, cotangent, .. }| {
        Ok(Some(result.binary(Op::Le, 0.0).select(&result.literal(0.0), cotangent)))
    })
}

/// At 0 its gradient is the slope, as in PyTorch.
fn leaky_relu(x: &Expr, slope: &Expr) -> Expr {
    let [value, twin] = [Op::Lt, Op::Le].map(|below| x.binary(below, 0.0).select(&(x * slope), x));
    value.like(&twin)
}

pub(crate) fn softplus(x: &Expr) -> Expr {
    let value = x.binary(Op::Max, 0.0) + x.unary(Op::Abs).unary(Op::Neg).unary(Op::Exp).unary(Op::Log1p);
    value.with_slope(x, |x, _| x.unary(Op::Sigmoid))
}

/// The exponential that is not chosen must not overflow, or its slope would turn a cotangent of 0 into NaN.
fn elu(x: &Expr, alpha: &Expr) -> Expr {
    let positive = x.binary(Op::Gt, 0.0);
    let value = |inner: &Expr| positive.select(x, inner.unary(Op::Expm1) * alpha);
    value(x).like(&value(&positive.select(&x.literal(0.0), x)))
}

/// The softmax of `x` along `axes`, or its logarithm.
pub(crate) fn softmax(x: &Expr, axes: AxisSet, logarithm: bool) -> Expr {
    let spread = move |reduced: Expr, like: &Expr| reduced.insert_axes(axes).broadcast(&like.shape);
    let shifted = x - spread(x.reduce(RedOp::Max, axes), x);
    let exp = shifted.unary(Op::Exp);
    let total = exp.reduce(RedOp::Add, axes);
    let value =
        if logarithm { shifted - spread(total.unary(Op::Log), x) } else { exp * spread(x.literal(1.0) / total, x) };
    value.with_rule(&[x], move |Pull { result: y, cotangent: g, .. }| {
        let sum = |terms: &Expr| spread(terms.reduce(RedOp::Add, axes), y);
        Ok(Some(if logarithm { g - y.unary(Op::Exp) * sum(g) } else { y * (g - sum(&(g * y))) }))
    })
}

functions! {
    /// `maximum(x, 0)`, in the type of `x`.
    relu(x): Rule::Common => if x.ty == Type::Bool { x } else { relu(&x) };
    /// `x`, or `slope * x` where `x` is negative.
    leaky_relu(x, slope): Rule::Float => leaky_relu(&x, &slope);
    /// `x`, or `alpha * (exp(x) - 1)` where `x` is not positive.
    elu(x, alpha): Rule::Float => elu(&x, &alpha);
    /// `log(1 + exp(x))`, without overflow.
    softplus(x): Rule::Float => softplus(&x);
    /// `1 / (1 + exp(-x))`.
    sigmoid(x): Rule::Float => x.unary(Op::Sigmoid);
    /// `x * sigmoid(x)`.
    silu(x): Rule::Float => &x * x.unary(Op::Sigmoid);
    /// `x * (1 + erf(x / sqrt(2))) / 2`.
    gelu(x): Rule::Float => gelu(&x);
    /// The approximation of [`gelu`](Self::gelu) by `tanh`.
    gelu_tanh(x): Rule::Float => gelu_tanh(&x);
}

impl Tensor {
    /// `exp(x) / sum(exp(x))` along `axes`, without overflow.
    pub fn softmax(&self, axes: impl Into<Axes>) -> Tensor {
        self.normalise("softmax", axes.into(), false)
    }

    /// The logarithm of [`softmax`](Self::softmax), which stays finite where that is 0.
    pub fn log_softmax(&self, axes: impl Into<Axes>) -> Tensor {
        self.normalise("log_softmax", axes.into(), true)
    }

    fn normalise(&self, name: &str, axes: Axes, logarithm: bool) -> Tensor {
        Tensor::derive(name, [self], |[value]| {
            let ty = least_float(value.ty());
            let x = value.convert(ty)?.widen();
            Ok(Value::Array(softmax(&x, axes.resolve(&x.shape)?, logarithm).cast(ty)))
        })
    }
}
