//! The activation functions of neural networks.

use super::functions;
use crate::expr::Expr;
use crate::promote::{Rule, least_float};
use crate::tensor::Value;
use crate::{Axes, AxisSet, Tensor};
use lanevm_isa::math::{self, Step, StepKind};
use lanevm_isa::{Op, RedOp, Type};
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, SQRT_2};

/// The weight of the cubic term in the definition of GELU's tanh form.
const GELU_CUBIC: f64 = 0.044715;

/// `(1 + tanh(u)) / 2` is `sigmoid(2 * u)`, which does not cancel where `u` is negative.
fn gelu_tanh(x: &Expr) -> Expr {
    let scale = FRAC_2_SQRT_PI * SQRT_2;
    x * ((x * x).fma(scale * GELU_CUBIC, scale) * x).unary(Op::Sigmoid)
}

fn gelu(x: &Expr) -> Expr {
    if x.ty != Type::F32 {
        return x * 0.5 * (x * -FRAC_1_SQRT_2).unary(Op::Erfc);
    }
    let mut values: Vec<Expr> = Vec::new();
    for Step { ty, kind } in math::normal_cdf().steps() {
        values.push(match kind {
            StepKind::Source(_) => x.clone(),
            StepKind::Literal(value) => Expr::constant(*value),
            StepKind::Compute(op, steps) => {
                Expr::map(*op, *ty, &steps.iter().map(|&step| &values[step]).collect::<Vec<_>>())
            }
            StepKind::Rare { .. } => unreachable!("this recipe has no slow path"),
        });
    }
    x * &values[values.len() - 1]
}

functions! {
    /// `maximum(x, 0)`, in the type of `x`.
    relu(x): Rule::Common => if x.ty == Type::Bool { x } else { x.binary(Op::Max, 0.0) };
    /// `x`, or `slope * x` where `x` is negative.
    leaky_relu(x, slope): Rule::Float => x.binary(Op::Lt, 0.0).select(&(&x * slope), &x);
    /// `x`, or `alpha * (exp(x) - 1)` where `x` is not positive.
    elu(x, alpha): Rule::Float => x.binary(Op::Gt, 0.0).select(&x, x.unary(Op::Expm1) * alpha);
    /// `log(1 + exp(x))`, without overflow.
    softplus(x): Rule::Float => x.binary(Op::Max, 0.0) + x.unary(Op::Abs).unary(Op::Neg).unary(Op::Exp).unary(Op::Log1p);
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
        self.normalise("softmax", axes.into(), |_, exp, total, spread| exp * spread(total.literal(1.0) / total))
    }

    /// The logarithm of [`softmax`](Self::softmax), which stays finite where that is 0.
    pub fn log_softmax(&self, axes: impl Into<Axes>) -> Tensor {
        self.normalise("log_softmax", axes.into(), |shifted, _, total, spread| shifted - spread(total.unary(Op::Log)))
    }

    /// `finish` gets `x - max(x)`, its exponential, the sum of that, and a way to broadcast what is shaped as the sum.
    fn normalise(
        &self,
        name: &str,
        axes: Axes,
        finish: impl FnOnce(Expr, Expr, Expr, &dyn Fn(Expr) -> Expr) -> Expr,
    ) -> Tensor {
        Tensor::derive(name, [self], |[value]| {
            let ty = least_float(value.ty());
            let x = value.convert(ty)?.widen();
            let axes: AxisSet = axes.resolve(&x.shape)?;
            let spread = |reduced: Expr| reduced.insert_axes(axes).broadcast(&x.shape);
            let shifted = &x - spread(x.reduce(RedOp::Max, axes));
            let exp = shifted.unary(Op::Exp);
            let total = exp.reduce(RedOp::Add, axes);
            Ok(Value::Array(finish(shifted, exp, total, &spread).cast(ty)))
        })
    }
}
