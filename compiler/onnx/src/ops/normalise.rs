//! The normalising layers.

use super::reduce::kept;
use super::{Call, Operator, along, axes, one, oriented, positions, ranked, several, shape_of, typed_as};
use crate::error::{Result, ensure};
use lanevm_graph::{Pad, Tensor, dims, import, nn};
use lanevm_isa::DType;

/// Above any real window of `LRN`. Each channel in it is a term of a sum that is written out.
const MAX_NEIGHBOURS: usize = 256;

pub(super) const OPERATORS: &[Operator] = &[
    several("BatchNormalization", 5..=5, "epsilon momentum spatial training_mode", batch),
    several("LayerNormalization", 2..=3, "axis epsilon stash_type", layer),
    one("RMSNormalization", 2..=2, "axis epsilon stash_type", root_mean_square),
    // ONNX Runtime's older name for it, which is not in the standard.
    several("SimplifiedLayerNormalization", 2..=2, "axis epsilon stash_type", |c| {
        let along = kept(&(c.axis(-1)?..c.rank()).collect::<Vec<_>>());
        Ok(vec![root_mean_square(c)?, (c[0].square().mean(along) + epsilon(c)?).rsqrt()])
    }),
    one("InstanceNormalization", 3..=3, "epsilon", |c| {
        let normal = nn::layer_norm(&c[0], ranked(&c[0], 3)?.len() - 2, None, None, epsilon(c)?);
        Ok(typed_as(&by_channel(c, &normal)?, &c[0]))
    }),
    one("GroupNormalization", 3..=3, "epsilon num_groups stash_type", group),
    one("LpNormalization", 1..=1, "axis p", |c| {
        let norm = c[0].norm(kept(&[c.axis(-1)?]), c.count("p", Some(2))? as f64);
        Ok(typed_as(&norm.equal(0).select(0, &c[0] / &norm), &c[0]))
    }),
    one("MeanVarianceNormalization", 1..=1, "axes", |c| {
        let (x, along) = (&c[0], kept(&positions(&c.ints("axes")?.unwrap_or(vec![0, 2, 3]), c.rank())?));
        Ok(typed_as(&((x - x.mean(along.clone())) / (x.std(along, 0) + 1e-9)), &c[0]))
    }),
    one("LRN", 1..=1, "alpha beta bias size", local_response),
];

fn epsilon(c: &Call) -> Result<f64> {
    c.float("epsilon", 1e-5)
}

fn root_mean_square(c: &Call) -> Result<Tensor> {
    let normal = nn::rms_norm(&c[0], c.rank() - c.axis(-1)?, None, epsilon(c)?);
    Ok(typed_as(&(normal * c[1].broadcast_to(c.shape())), &c[1]))
}

/// `x` scaled by the second input and shifted by the third, which run along its second axis.
fn by_channel(c: &Call, x: &Tensor) -> Result<Tensor> {
    let rank = shape_of(x)?.len();
    Ok(x * oriented(&c[1], 1, rank) + oriented(&c[2], 1, rank))
}

fn batch(c: &Call) -> Result<Vec<Tensor>> {
    // Without `spatial`, each element of a sample has statistics of its own.
    let x = if c.flag("spatial", true)? && c.rank() != 1 {
        c[0].clone()
    } else {
        super::shape::flatten(&c[0], c.rank().min(1))
    };
    let [weight, bias, mean, variance] = [1, 2, 3, 4].map(|input| typed_as(&c.stored(&c[input]).ravel(), &x));
    let normalised = |mean: &Tensor, variance: &Tensor| -> Result<Tensor> {
        let y = nn::batch_norm(&x, mean, variance, Some(&weight), Some(&bias), epsilon(c)?);
        Ok(typed_as(&y, &c[0]).reshape(c.shape()))
    };
    if !c.flag("training_mode", false)? {
        return Ok(vec![normalised(&mean, &variance)?]);
    }
    let (others, momentum) = (axes((0..shape_of(&x)?.len()).filter(|&axis| axis != 1)), c.float("momentum", 0.9)?);
    let (own_mean, own_variance) = (x.mean(others.clone()), x.var(others, 0));
    let running = |old: &Tensor, new: &Tensor| typed_as(&(old * momentum + new * (1.0 - momentum)), &c[3]);
    Ok(vec![normalised(&own_mean, &own_variance)?, running(&mean, &own_mean), running(&variance, &own_variance)])
}

fn layer(c: &Call) -> Result<Vec<Tensor>> {
    let (axis, x, epsilon) = (c.axis(-1)?, &c[0], epsilon(c)?);
    let (line, count) = (&c.shape()[axis..], c.rank() - axis);
    let y = if [c.input(1), c.input(2)].iter().flatten().all(|parameter| parameter.shape() == Some(line)) {
        nn::layer_norm(x, count, c.input(1), c.input(2), epsilon)
    } else {
        let scaled = nn::layer_norm(x, count, None, None, epsilon) * c[1].broadcast_to(c.shape());
        c.input(2).map_or(scaled.clone(), |bias| scaled + bias.broadcast_to(c.shape()))
    };
    let (along, stash) = (kept(&(axis..c.rank()).collect::<Vec<_>>()), c.dtype("stash_type")?.unwrap_or(DType::F32));
    let statistics = [x.mean(along.clone()), (x.var(along, 0) + epsilon).rsqrt()].map(|own| own.astype(stash));
    Ok([typed_as(&y, &c[0])].into_iter().chain(statistics).collect())
}

/// Opset 18 has a scale and a bias for each group, and 21 for each channel.
fn group(c: &Call) -> Result<Tensor> {
    let (shape, groups) = (ranked(&c[0], 2)?, c.count("num_groups", None)?);
    let each = import::quotient(&shape[1], groups) * import::product(&shape[2..]);
    let normal = nn::layer_norm(&c[0].reshape(dims![&shape[0], groups, each]), 1, None, None, epsilon(c)?);
    let y = if c.since(21) { by_channel(c, &normal.reshape(shape))? } else { by_channel(c, &normal)?.reshape(shape) };
    Ok(typed_as(&y, &c[0]))
}

fn local_response(c: &Call) -> Result<Tensor> {
    let (channels, size, x) = (&ranked(&c[0], 2)?[1], c.count("size", None)?, &c[0]);
    ensure!(size <= MAX_NEIGHBOURS, Unsupported, "a size above {MAX_NEIGHBOURS} is not supported");
    let widths = (0..c.rank()).map(|axis| if axis == 1 { [(size - 1) / 2, size / 2] } else { [0, 0] });
    let padded = x.pad(widths, Pad::Constant(0.into()));
    let square = |offset: usize| along(&padded, 1, offset.into()..channels + offset).square();
    let total = (1..size).fold(square(0), |total, offset| total + square(offset));
    let base = total * (c.float("alpha", 1e-4)? / size as f64) + c.float("bias", 1.0)?;
    // Nearly every model has this exponent, and two roots cost a fraction of a power.
    let y = match c.float("beta", 0.75)? {
        0.75 => x / (&base * base.sqrt()).sqrt(),
        beta => x * base.pow(-beta),
    };
    Ok(typed_as(&y, &c[0]))
}
