//! Convolution, pooling and their inverses.

use super::index::within;
use super::reduce::kept;
use super::{Call, Operator, along, axes, dtype_of, iota, one, oriented, ranked, several, shape_of, typed_as};
use crate::error::{Result, ensure};
use lanevm_graph::import::{self, equal, greater, product, quotient};
use lanevm_graph::nn::{self, Sliding};
use lanevm_graph::{Dim, Pad, Tensor, dims};
use lanevm_isa::RedOp;

pub(super) const CONVOLVING: &str = "auto_pad dilations group kernel_shape pads strides";
const AUTO_PADS: &[&str] = &["NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"];

pub(super) const OPERATORS: &[Operator] = &[
    one("Conv", 2..=3, CONVOLVING, |c| {
        super::quantised::convolution(c)?.map_or_else(|| convolve(c, &c[0], &c.stored(&c[1]), c.input(2)), Ok)
    }),
    one(
        "ConvTranspose",
        2..=3,
        "auto_pad dilations group kernel_shape output_padding output_shape pads strides",
        transposed,
    ),
    several("CausalConvWithState", 2..=4, "activation", causal),
    several("MaxPool", 1..=1, "auto_pad ceil_mode dilations kernel_shape pads storage_order strides", max_pool),
    one("AveragePool", 1..=1, "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides", |c| {
        Ok(nn::average_pool(&c[0], &pooling(c)?, c.flag("count_include_pad", false)?))
    }),
    one("LpPool", 1..=1, "auto_pad ceil_mode dilations kernel_shape p pads strides", |c| {
        let windows = nn::windows(&c[0], &pooling(c)?, 0);
        Ok(windows.norm(axes(c.rank()..2 * c.rank() - 2), c.count("p", Some(2))? as f64))
    }),
    one("GlobalAveragePool", 1..=1, "", |c| Ok(c[0].mean(kept(&spatial(c)?)))),
    one("GlobalMaxPool", 1..=1, "", |c| Ok(import::extreme(&c[0], RedOp::Max, &spatial(c)?))),
    one("GlobalLpPool", 1..=1, "p", |c| Ok(c[0].norm(kept(&spatial(c)?), c.count("p", Some(2))? as f64))),
    one("MaxUnpool", 2..=3, "kernel_shape pads strides", max_unpool),
    one("Col2Im", 3..=3, "dilations pads strides", columns_to_image),
];

fn spatial(c: &Call) -> Result<Vec<usize>> {
    Ok((2..ranked(&c[0], 2)?.len()).collect())
}

pub(super) fn span(axis: &Sliding) -> usize {
    axis.dilation * (axis.size - 1) + 1
}

/// Shares `total` between the two ends of an axis.
fn halves(total: Dim, more_at_end: bool) -> [Dim; 2] {
    let half = quotient(&total, 2);
    if more_at_end { dims![&half, total - &half] } else { dims![total - &half, half] }
}

/// How windows of these `sizes` move, by the attributes other than `auto_pad`.
pub(super) fn explicit(c: &Call, sizes: &[usize]) -> Result<Vec<Sliding>> {
    let count = sizes.len();
    ensure!(!sizes.contains(&0), Shape, "the window {sizes:?} is empty");
    let (strides, dilations) = (c.counts("strides", count, 1)?, c.counts("dilations", count, 1)?);
    let (pads, ceil) = (c.counts("pads", 2 * count, 0)?, c.flag("ceil_mode", false)?);
    let axis = |at: usize| {
        let padding = dims![pads[at], pads[count + at]];
        Sliding { size: sizes[at], stride: strides[at], dilation: dilations[at], padding, ceil }
    };
    Ok((0..count).map(axis).collect())
}

fn sliding(c: &Call, x: &Tensor, sizes: &[usize]) -> Result<Vec<Sliding>> {
    let (mut all, mode) = (explicit(c, sizes)?, c.word("auto_pad", AUTO_PADS)?);
    for (axis, length) in all.iter_mut().zip(&ranked(x, 2)?[2..]).filter(|_| !matches!(mode, "NOTSET" | "")) {
        let covered = quotient(&(length - 1), axis.stride) * axis.stride + span(axis);
        let total = if mode == "VALID" { 0.into() } else { greater(&(covered - length), 0) };
        axis.padding = halves(total, mode == "SAME_UPPER");
        axis.ceil &= mode == "VALID";
    }
    Ok(all)
}

fn declared_sizes(c: &Call) -> Result<Vec<usize>> {
    Call::required("kernel_shape", c.ints("kernel_shape")?)?;
    c.counts("kernel_shape", ranked(&c[0], 3)?.len() - 2, 1)
}

fn pooling(c: &Call) -> Result<Vec<Sliding>> {
    sliding(c, &c[0], &declared_sizes(c)?)
}

pub(super) fn kernel_sizes(c: &Call, weight: &Tensor) -> Result<Vec<usize>> {
    let own = &ranked(weight, 3)?[2..];
    let Some(_) = c.ints("kernel_shape")? else { return own.iter().map(|dim| c.size(dim)).collect() };
    let declared = c.counts("kernel_shape", own.len(), 1)?;
    let agree = own.iter().zip(&declared).all(|(own, size)| equal(own, size) != Some(false));
    ensure!(agree, Shape, "`kernel_shape` is {declared:?}, but the weight has {own:?}");
    Ok(declared)
}

pub(super) fn convolve(c: &Call, x: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
    let (axes, bias) = (sliding(c, x, &kernel_sizes(c, weight)?)?, bias.map(|bias| c.stored(bias)));
    Ok(nn::conv(x, weight, bias.as_ref(), &axes, c.count("group", Some(1))?))
}

fn transposed(c: &Call) -> Result<Tensor> {
    let (mut all, mode) = (explicit(c, &kernel_sizes(c, &c[1])?)?, c.word("auto_pad", AUTO_PADS)?);
    let (count, wanted) = (all.len(), c.ints("output_shape")?.filter(|shape| !shape.is_empty()));
    ensure!(wanted.as_ref().is_none_or(|shape| shape.len() >= count), Shape, "`output_shape` has too few lengths");
    let mut more = c.counts("output_padding", count, 0)?;
    for (at, (axis, length)) in all.iter_mut().zip(&ranked(&c[0], 2)?[2..]).enumerate() {
        let full = (length - 1) * axis.stride + span(axis) + more[at];
        let target = match (&wanted, mode) {
            (Some(shape), _) => Dim::from(shape[shape.len() - count + at]),
            (None, "SAME_UPPER" | "SAME_LOWER") => length * axis.stride,
            (None, "VALID") => full.clone(),
            _ => continue,
        };
        // A result that is longer than the windows reach goes on with zeros.
        let excess = full - target;
        more[at] += c.size(&greater(&(Dim::from(0) - &excess), 0))?;
        axis.padding = halves(greater(&excess, 0), mode == "SAME_UPPER");
    }
    Ok(nn::conv_transpose(&c[0], &c.stored(&c[1]), c.input(2), &all, &more, c.count("group", Some(1))?))
}

fn causal(c: &Call) -> Result<Vec<Tensor>> {
    let ([_, channels, length], window) = (super::lengths(&c[0])?, explicit(c, &kernel_sizes(c, &c[1])?)?);
    let whole = match c.input(3) {
        Some(past) => Tensor::concatenate([past, &c[0]], 2),
        None => c[0].pad([[0, 0], [0, 0], [window[0].size - 1, 0]], Pad::Constant(0.into())),
    };
    let y = nn::conv(&whole, &c[1], c.input(2), &window, c.size(channels)?);
    let y = if c.word("activation", &["none", "silu", "swish"])? == "none" { y } else { y.silu() };
    Ok(vec![typed_as(&y, &c[0]), along(&whole, 2, length..)])
}

fn max_pool(c: &Call) -> Result<Vec<Tensor>> {
    let (all, shape) = (pooling(c)?, c.shape());
    let peaks = nn::max_pool(&c[0], &all);
    if !c.wants(1) {
        return Ok(vec![peaks]);
    }
    let mut places = iota(product(shape)).reshape(shape);
    if c.flag("storage_order", false)? {
        let order: Vec<usize> = [0, 1].into_iter().chain((2..shape.len()).rev()).collect();
        places = places.reshape(order.iter().map(|&axis| &shape[axis])).transpose(axes(order));
    }
    let taps = Dim::from(all.iter().fold(1_usize, |taps, axis| taps.saturating_mul(axis.size)));
    let flat: Vec<Dim> = shape_of(&peaks)?.iter().cloned().chain([taps]).collect();
    let (values, places) = (nn::windows(&c[0], &all, 0).reshape(&flat), nn::windows(&places, &all, -1).reshape(&flat));
    let is_peak = (values.equal(peaks.expand_dims(-1)) | values.isnan()) & places.greater_equal(0);
    Ok(vec![peaks, places.take_along_axis(is_peak.argmax(kept(&[shape.len()])), -1).squeeze(-1)])
}

fn max_unpool(c: &Call) -> Result<Tensor> {
    let length =
        |(axis, length): (&Sliding, &Dim)| (length - 1) * axis.stride + axis.size - &axis.padding[0] - &axis.padding[1];
    let all = explicit(c, &declared_sizes(c)?)?;
    let shape: Vec<Dim> = c.shape()[..2].iter().cloned().chain(all.iter().zip(&c.shape()[2..]).map(length)).collect();
    if let Some(given) = c.input(2).map(|given| c.dims(given)).transpose()? {
        let same = given.len() == shape.len() && given.iter().zip(&shape).all(|(a, b)| equal(a, b) == Some(true));
        ensure!(same, Unsupported, "an output shape other than {shape:?} is not supported: runtimes disagree on it");
    }
    let zeros = Tensor::zeros(dtype_of(&c[0])?, [product(&shape)]);
    Ok(zeros.scatter([within(c, &c[1].ravel(), &zeros, 0)?], c[0].ravel()).reshape(shape))
}

/// Adds each element to its place in a padded image, and then takes the padding off.
fn columns_to_image(c: &Call) -> Result<Tensor> {
    let ([batch, depth, _], image) = (super::lengths(&c[0])?, c.dims(&c[1])?);
    let sizes = c.dims(&c[2])?.iter().map(|size| c.size(size)).collect::<Result<Vec<usize>>>()?;
    let (all, count) = (explicit(c, &sizes)?, sizes.len());
    ensure!(
        count == image.len() && count + 2 <= lanevm_isa::MAX_RANK,
        Shape,
        "the block {sizes:?} does not suit the image {image:?}"
    );
    let (mut taps, mut blocks, mut padded) = (Tensor::from(0).ravel(), Tensor::from(0).ravel(), Vec::new());
    for (axis, length) in all.iter().zip(&image) {
        let length = length + &axis.padding[0] + &axis.padding[1];
        let refined = |places: Tensor, count: Dim, step| (places.expand_dims(1) * &length + iota(count) * step).ravel();
        taps = refined(taps, axis.size.into(), axis.dilation);
        blocks = refined(blocks, quotient(&(&length - span(axis)), axis.stride) + 1, axis.stride);
        padded.push(length);
    }
    let places = oriented(&taps, 0, 2) + blocks;
    let planes = [batch.clone(), quotient(depth, &shape_of(&taps)?[0])];
    let columns = c[0].reshape(planes.iter().chain(shape_of(&places)?));
    let zeros = Tensor::zeros(dtype_of(&c[0])?, planes.iter().chain([&product(&padded)]));
    let whole = zeros.scatter_add(lanevm_graph::ix![.., .., &places], columns).reshape(planes.iter().chain(&padded));
    let crop = |x: Tensor, at: usize| along(&x, 2 + at, all[at].padding[0].clone()..&all[at].padding[0] + &image[at]);
    Ok((0..count).fold(whole, crop))
}
