//! What layers ask of their inputs, and how weights adapt to them.

use lanevm_graph::{Cause, Dim, Tensor, refusal};
use std::ops::RangeInclusive;

pub(super) const ANY_RANK: RangeInclusive<usize> = 1..=usize::MAX;

/// `weight` in the type of `x`.
pub(super) fn like(weight: &Tensor, x: &Tensor) -> Tensor {
    x.dtype().map_or_else(|| x.clone(), |dtype| weight.astype(dtype))
}

pub(super) fn like_if(weight: &Option<Tensor>, x: &Tensor) -> Option<Tensor> {
    weight.as_ref().map(|weight| like(weight, x))
}

/// The shape of `x`, if it holds floats, has one of `ranks`, and has so many `features` along an axis. Otherwise, a
/// tensor that carries the error.
pub(super) fn check<'a>(
    layer: &str,
    x: &'a Tensor,
    ranks: RangeInclusive<usize>,
    features: Option<(isize, usize)>,
) -> Result<&'a [Dim], Tensor> {
    let (Some(dtype), Some(shape)) = (x.dtype(), x.shape()) else { return Err(x.clone()) };
    let misfit = |need: String| Err(refusal(layer, Cause::Shape, format!("the input has the shape {shape:?}, {need}")));
    if !dtype.is_float() {
        return Err(refusal(layer, Cause::Type, format!("the input holds {dtype}, but floats are needed")));
    } else if shape.len() < *ranks.start() {
        return misfit(format!("but it needs at least {} axes", ranks.start()));
    } else if shape.len() > *ranks.end() {
        return misfit(format!("but it may have at most {} axes", ranks.end()));
    }
    if let Some((axis, length)) = features {
        let axis = axis.rem_euclid(shape.len() as isize) as usize;
        if shape[axis].size() != Some(length) {
            return misfit(format!("but axis {axis} must have the length {length}"));
        }
    }
    Ok(shape)
}

/// `body` of an input with a batch, channels and `axes` more. An input without a batch gives a result without one.
pub(super) fn batched(
    layer: &str,
    x: &Tensor,
    axes: usize,
    channels: Option<usize>,
    body: impl FnOnce(&Tensor) -> Tensor,
) -> Tensor {
    match check(layer, x, axes + 1..=axes + 2, channels.map(|channels| (-1 - axes as isize, channels))) {
        Ok(shape) if shape.len() == axes + 1 => body(&x.expand_dims(0)).squeeze(0),
        Ok(_) => body(x),
        Err(error) => error,
    }
}
