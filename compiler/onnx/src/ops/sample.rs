//! Operators that read an image at places between its elements.

use super::resize::cubic_weight;
use super::window::{explicit, kernel_sizes, span};
use super::{Call, Operator, along, axes, iota, lengths, one, oriented, ranked, shape_of, typed_as};
use crate::error::{Result, ensure};
use lanevm_graph::import::{product, quotient};
use lanevm_graph::{Dim, Subscript, Tensor, dims};
use lanevm_isa::DType;

/// The most spatial axes of a grid. Each multiplies the neighbours of a sample.
const MAX_SPATIAL: usize = 3;

pub(super) const OPERATORS: &[Operator] = &[
    one("GridSample", 2..=2, "align_corners mode padding_mode", grid_sample),
    one("AffineGrid", 2..=2, "align_corners", affine_grid),
    one("DeformConv", 3..=5, "dilations group kernel_shape offset_group pads strides", deformed),
];

/// The whole positions along one axis that a sample is made of, each with its weight.
pub(super) type Taps = Vec<(Tensor, Tensor)>;

pub(super) fn linear_taps(place: &Tensor) -> Taps {
    let below = place.floor();
    vec![(below.clone(), 1.0 - (place - &below)), (&below + 1.0, place - below)]
}

/// For each choice of a tap along every last axis of `x`, the element there times the weights. `leading` subscripts
/// the other axes. An element outside is 0.
pub(super) fn weighted(x: &Tensor, leading: &[Tensor], taps: &[Taps]) -> Result<Vec<Tensor>> {
    let mut choices = vec![(leading.to_vec(), Tensor::from(true), Tensor::from(true))];
    for (taps, length) in taps.iter().zip(&ranked(x, leading.len())?[leading.len()..]) {
        let extend = |(subscripts, inside, weight): &(Vec<Tensor>, Tensor, Tensor), (place, own): &(Tensor, Tensor)| {
            let index = place.astype(DType::I64).clip(0, length - 1);
            ([&subscripts[..], &[index]].concat(), inside & place.greater_equal(0) & place.less(length), weight * own)
        };
        choices = choices.iter().flat_map(|choice| taps.iter().map(move |tap| extend(choice, tap))).collect();
    }
    let term = |(subscripts, inside, weight): (Vec<Tensor>, Tensor, Tensor)| {
        inside.select(x.index(subscripts.into_iter().map(Subscript::from)) * weight, 0)
    };
    Ok(choices.into_iter().map(term).collect())
}

pub(super) fn total(terms: Vec<Tensor>) -> Tensor {
    terms.into_iter().reduce(|a, b| a + b).unwrap_or(0.into())
}

/// `place` mirrored at `low` and at `high` until it lies between them.
fn reflected(place: &Tensor, low: f64, high: Tensor) -> Tensor {
    let range = typed_as(&(high - low), place);
    let phase = (place - low).abs() % (&range * 2.0);
    range.greater(0).select(phase.minimum(&range * 2.0 - &phase), 0) + low
}

fn grid_sample(c: &Call) -> Result<Tensor> {
    let (shape, grid, corners) = (ranked(&c[0], 3)?, &c[1], c.flag("align_corners", false)?);
    let (rank, count) = (shape.len(), shape.len() - 2);
    let suits = shape_of(grid)?.len() == rank && c.size(&shape_of(grid)?[rank - 1])? == count && count <= MAX_SPATIAL;
    ensure!(suits, Shape, "{grid:?} is no grid for the shape {shape:?}");
    let mode = c.word("mode", &["linear", "bilinear", "nearest", "cubic", "bicubic"])?;
    let padding = c.word("padding_mode", &["zeros", "border", "reflection"])?;
    let taps = |axis: usize| {
        let (unit, length) = (along(grid, rank - 1, count - 1 - axis).expand_dims(1) + 1.0, &shape[2 + axis]);
        let place = if corners { unit / 2.0 * (length - 1) } else { (unit * length - 1.0) / 2.0 };
        let margin = if corners { 0.0 } else { 0.5 };
        let confined = |place: &Tensor| match padding {
            "zeros" => place.clone(),
            "border" => place.clip(0, length - 1),
            _ => reflected(place, -margin, Tensor::from(length - 1) + margin).clip(0, length - 1),
        };
        let cubic = |offset: i32| {
            let tap = place.floor() + offset;
            (confined(&tap), cubic_weight(&(&tap - &place).abs(), -0.75))
        };
        match mode {
            "nearest" => vec![(confined(&place).rint(), true.into())],
            "linear" | "bilinear" => linear_taps(&confined(&place)),
            _ => (-1..3).map(cubic).collect(),
        }
    };
    let planes = [0, 1].map(|axis| oriented(&iota(&shape[axis]), axis, rank));
    Ok(typed_as(&total(weighted(&c[0], &planes, &(0..count).map(taps).collect::<Vec<Taps>>())?), &c[0]))
}

fn affine_grid(c: &Call) -> Result<Tensor> {
    let (size, theta, corners) = (c.dims(&c[1])?, &c[0], c.flag("align_corners", false)?);
    ensure!(matches!(size.len(), 4 | 5), Shape, "{size:?} is not the size of a batch of images or volumes");
    let count = size.len() - 2;
    let theta = theta.reshape(dims![&size[0], count, count + 1]);
    let column = |at: usize| along(&theta, 2, at).expand_dims(axes(1..=count));
    let term = |axis: usize| {
        let (length, x) = (&size[2 + axis], typed_as(&iota(&size[2 + axis]), &theta) * 2.0);
        let unit = if corners { x / lanevm_graph::import::greater(&(length - 1), 1) } else { (x + 1.0) / length } - 1.0;
        oriented(&unit, 1 + axis, count + 2) * column(count - 1 - axis)
    };
    Ok(typed_as(&(total((0..count).map(term).collect()) + column(count)), &c[0]))
}

/// Samples each tap of each window, and then multiplies by the weights.
fn deformed(c: &Call) -> Result<Tensor> {
    let ([batch, channels, ..], [outputs, ..]) = (lengths::<4>(&c[0])?, lengths::<4>(&c[1])?);
    let window = explicit(c, &kernel_sizes(c, &c[1])?)?;
    let (groups, shifts) = (c.count("group", Some(1))?, c.count("offset_group", Some(1))?);
    let count = |axis: usize| {
        let own = &window[axis];
        quotient(&(&c.shape()[2 + axis] + &own.padding[0] + &own.padding[1] - span(own)), own.stride) + 1
    };
    let (counts, taps) = ([count(0), count(1)], window[0].size * window[1].size);
    let offsets = c[2].reshape(dims![batch, shifts, 1, taps, 2, &counts[0], &counts[1]]);
    let place = |axis: usize| {
        let (own, tap) = (&window[axis], iota(taps));
        let tap = if axis == 0 { tap.floor_divide(window[1].size) } else { tap % own.size };
        let regular = oriented(&tap, 0, 3) * own.dilation + oriented(&iota(&counts[axis]), 1 + axis, 3) * own.stride;
        linear_taps(&(typed_as(&(regular - &own.padding[0]), &offsets) + along(&offsets, 4, axis)))
    };
    let planes =
        [oriented(&iota(batch), 0, 6), iota(channels).reshape(dims![shifts, quotient(channels, shifts), 1, 1, 1])];
    let mut samples = total(weighted(&c[0], &planes, &[place(0), place(1)])?);
    if let Some(mask) = c.input(4) {
        samples = samples * mask.reshape(dims![batch, shifts, 1, taps, &counts[0], &counts[1]]);
    }
    let terms: Dim = quotient(channels, groups) * taps;
    let filters = c[1].reshape(dims![groups, quotient(outputs, groups), &terms]);
    let y = filters.matmul(samples.reshape(dims![batch, groups, terms, product(&counts)]));
    let y = y.reshape([batch, outputs, &counts[0], &counts[1]]);
    Ok(typed_as(&c.input(3).map_or(y.clone(), |bias| y + oriented(bias, 1, 4)), &c[0]))
}
