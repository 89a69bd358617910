//! The normalising layers.

use super::{apply, require_floats, shaped};
use crate::expr::Expr;
use crate::{AxisSet, Dim, GraphError, Tensor};
use lanevm_isa::{Op, RedOp};

fn normalise(
    x: Expr,
    axes: usize,
    centred: bool,
    eps: f64,
    [weight, bias]: [Option<Expr>; 2],
) -> Result<Expr, GraphError> {
    require_floats(&x)?;
    let Some(first) = x.shape.len().checked_sub(axes) else {
        return Err(GraphError::shapes(format!("the shape {} does not have {axes} axes to normalise", x.shape)));
    };
    let (shape, set): (_, AxisSet) = (x.shape.clone(), (first..x.shape.len()).collect());
    let mean = |terms: &Expr| terms.reduce(RedOp::Add, set) / Expr::length(&Dim::product(&shape[first..])).cast(x.ty);
    let spread = |each: Expr| each.insert_axes(set).broadcast(&shape);
    let x = if centred { &x - spread(mean(&x)) } else { x.clone() };
    let x = &x * spread((mean(&(&x * &x)) + eps).unary(Op::Rsqrt));
    let parameter = |given: Option<Expr>, what| given.map(|given| shaped(&given, what, &shape[first..])).transpose();
    Ok(match (parameter(weight, "weight")?, parameter(bias, "bias")?) {
        (Some(weight), Some(bias)) => x.fma(weight.broadcast(&shape), bias.broadcast(&shape)),
        (Some(weight), None) => x * weight.broadcast(&shape),
        (None, Some(bias)) => x + bias.broadcast(&shape),
        (None, None) => x,
    })
}

/// `(x - mean) / sqrt(variance + eps) * weight + bias`, over the last `axes` axes.
pub fn layer_norm(x: &Tensor, axes: usize, weight: Option<&Tensor>, bias: Option<&Tensor>, eps: f64) -> Tensor {
    apply("layer_norm", [x], [weight, bias], |[x], parameters| normalise(x, axes, true, eps, parameters))
}

/// `x / sqrt(mean(x * x) + eps) * weight`, over the last `axes` axes.
pub fn rms_norm(x: &Tensor, axes: usize, weight: Option<&Tensor>, eps: f64) -> Tensor {
    apply("rms_norm", [x], [weight], |[x], [weight]| normalise(x, axes, false, eps, [weight, None]))
}

/// Normalises each channel by a given `mean` and `variance`. It is one `FMA` for each element, by a scale and a shift
/// that are computed at compile time if the parameters are constants.
pub fn batch_norm(
    x: &Tensor,
    mean: &Tensor,
    variance: &Tensor,
    weight: Option<&Tensor>,
    bias: Option<&Tensor>,
    eps: f64,
) -> Tensor {
    apply("batch_norm", [x, mean, variance], [weight, bias], |[x, mean, variance], [weight, bias]| {
        require_floats(&x)?;
        let misfit = || GraphError::shapes(format!("needs a batch and channels, not the shape {}", x.shape));
        let channels = x.shape.get(1..2).ok_or_else(misfit)?;
        let scale = x.literal(1.0) / (shaped(&variance, "variance", channels)? + eps).unary(Op::Sqrt);
        let scale = weight.map_or(Ok(scale.clone()), |weight| Ok(&scale * shaped(&weight, "weight", channels)?))?;
        let bias = bias.map_or(Ok(x.literal(0.0)), |bias| shaped(&bias, "bias", channels))?;
        let shift = bias - shaped(&mean, "mean", channels)? * &scale;
        let [scale, shift] = [scale, shift].map(|each| each.rearrange(x.shape.clone(), |_| 1));
        Ok(x.fma(scale, shift))
    })
}
