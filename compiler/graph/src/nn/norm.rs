//! The normalising layers.

use super::{apply, require_floats, shaped};
use crate::expr::Expr;
use crate::grad::Pull;
use crate::{AxisSet, Dim, GraphError, Tensor};
use lanevm_isa::{Op, RedOp};

fn count(x: &Expr, axes: AxisSet) -> Dim {
    Dim::product(axes.iter().map(|axis| &x.shape[axis]))
}

fn mean(terms: &Expr, axes: AxisSet) -> Expr {
    terms.reduce(RedOp::Add, axes) / Expr::length(&count(terms, axes)).cast(terms.ty)
}

/// `x` with a mean square of 1 along `axes`, and if it is `centred` with a mean of 0; and its mean square before that.
fn standardise(x: &Expr, axes: AxisSet, centred: bool, eps: f64) -> [Expr; 2] {
    let spread = move |each: &Expr, x: &Expr| each.insert_axes(axes).broadcast(&x.shape);
    let centre = move |x: &Expr| if centred { x - spread(&mean(x, axes), x) } else { x.clone() };
    let deviation = centre(x);
    let variance = mean(&(&deviation * &deviation), axes);
    let scale = (&variance + eps).unary(Op::Rsqrt);
    // Both sums of this rule take one pass. Those of the spelling would take three.
    let rule = move |Pull { result: y, cotangent: g, operands, by }: Pull| {
        Ok((by == 0).then(|| (centre(g) - y * spread(&mean(&(g * y), axes), y)) * spread(&operands[1], y)))
    };
    [(deviation * spread(&scale, x)).with_rule(&[x, &scale], rule), variance]
}

/// `x * weight + bias`, where `lay` gives each of those that is there the shape of `x`.
fn affine(
    x: Expr,
    [weight, bias]: [Option<Expr>; 2],
    shape: &[Dim],
    lay: impl Fn(Expr) -> Expr,
) -> Result<Expr, GraphError> {
    let parameter = |given: Option<Expr>, what| given.map(|given| shaped(&given, what, shape).map(&lay)).transpose();
    Ok(match (parameter(weight, "weight")?, parameter(bias, "bias")?) {
        (Some(weight), Some(bias)) => x.fma(weight, bias),
        (Some(weight), None) => x * weight,
        (None, Some(bias)) => x + bias,
        (None, None) => x,
    })
}

fn normalise(x: Expr, axes: usize, centred: bool, eps: f64, parameters: [Option<Expr>; 2]) -> Result<Expr, GraphError> {
    require_floats(&x)?;
    let Some(first) = x.shape.len().checked_sub(axes) else {
        return Err(GraphError::shapes(format!("the shape {} does not have {axes} axes to normalise", x.shape)));
    };
    let [y, _] = standardise(&x, (first..x.shape.len()).collect(), centred, eps);
    affine(y, parameters, &x.shape[first..], |each| each.broadcast(&x.shape))
}

fn channels(x: &Expr) -> Result<&[Dim], GraphError> {
    require_floats(x)?;
    x.shape
        .get(1..2)
        .ok_or_else(|| GraphError::shapes(format!("needs a batch and channels, not the shape {}", x.shape)))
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
        let channels = channels(&x)?;
        let scale = x.literal(1.0) / (shaped(&variance, "variance", channels)? + eps).unary(Op::Sqrt);
        let scale = weight.map_or(Ok(scale.clone()), |weight| Ok(&scale * shaped(&weight, "weight", channels)?))?;
        let bias = bias.map_or(Ok(x.literal(0.0)), |bias| shaped(&bias, "bias", channels))?;
        let shift = bias - shaped(&mean, "mean", channels)? * &scale;
        let [scale, shift] = [scale, shift].map(|each| each.rearrange(x.shape.clone(), |_| 1));
        Ok(x.fma(scale, shift))
    })
}

/// Normalises each channel by its mean and variance in `x`. `running` are inputs that average those over the steps of
/// training, which gives the share `momentum` to each: see [`running_averages`](crate::grad::running_averages).
pub fn batch_norm_training(
    x: &Tensor,
    running: [&Tensor; 2],
    [weight, bias]: [Option<&Tensor>; 2],
    [eps, momentum]: [f64; 2],
) -> Tensor {
    apply("batch_norm", [x], [weight, bias], |[x], parameters| {
        let axes: AxisSet = (0..x.shape.len()).filter(|&axis| axis != 1).collect();
        let (channels, count) = (channels(&x)?, count(&x, axes));
        let lone = GraphError::shapes("training needs more than one value in each channel");
        let [y, variance] = standardise(&x.provided_at_most(&2.into(), &count, lone)?, axes, true, eps);
        let y = affine(y, parameters, channels, |each| each.rearrange(x.shape.clone(), |_| 1))?;
        let unbiased = variance * (Expr::length(&count).cast(x.ty) / Expr::length(&(count - 1)).cast(x.ty));
        running.into_iter().zip([mean(&x, axes), unbiased]).try_fold(y, |y, (average, sample)| {
            let average = average.value.as_ref().map_err(|error| GraphError::clone(error))?.array()?;
            Ok(y.averaging(&average, &shaped(&sample, "statistic", &average.shape)?, momentum))
        })
    })
}
