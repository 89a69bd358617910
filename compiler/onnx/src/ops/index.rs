//! Operators that read or write elements at positions that come from a tensor.

use super::{Call, Operator, along, iota, lengths, one, oriented, position, ranked, shape_of};
use crate::error::{Result, ensure};
use lanevm_graph::import::{self, Leave};
use lanevm_graph::{Dim, Subscript, Tensor, ix, nn};
use lanevm_isa::{DType, RedOp, Type};

pub(super) const OPERATORS: &[Operator] = &[
    one("Gather", 2..=2, "axis", gather),
    one("GatherElements", 2..=2, "axis", |c| Ok(c[0].index(by_element(c)?))),
    one("GatherND", 2..=2, "batch_dims", |c| Ok(c[0].index(by_tuple(c, c.int("batch_dims", 0)?)?))),
    one("Scatter", 3..=3, "axis", |c| scatter(c, by_element(c)?)),
    one("ScatterElements", 3..=3, "axis reduction", |c| scatter(c, by_element(c)?)),
    one("ScatterND", 3..=3, "reduction", |c| scatter(c, by_tuple(c, 0)?)),
    one("TensorScatter", 2..=3, "axis mode", tensor_scatter),
    one("NonZero", 1..=1, "", |c| {
        let mask = c[0].astype(DType::Bool);
        let (found, rank) = (true_places(c, &mask.ravel())?, c.rank());
        let index = |axis: usize| found.floor_divide(import::product(&c.shape()[axis + 1..])) % &c.shape()[axis];
        Ok(if rank == 0 { found.index(ix![None]).index([..0]) } else { Tensor::stack((0..rank).map(index), 0) })
    }),
    one("Compress", 2..=2, "axis", |c| match c.maybe_int("axis")? {
        Some(axis) => Ok(c[0].take(true_places(c, &c[1])?, position(axis, c.rank())? as isize)),
        None => Ok(c[0].ravel().take(true_places(c, &c[1])?, 0)),
    }),
    one("ReverseSequence", 2..=2, "batch_axis time_axis", |c| {
        let found = super::positions(&[c.int("batch_axis", 1)?, c.int("time_axis", 0)?], c.rank())?;
        Ok(reversed(&c[0], found[1], &oriented(&c[1], found[0], c.rank())))
    }),
];

/// The positions at which the vector `mask` is true. Their number is compiled in.
pub(super) fn true_places(c: &Call, mask: &Tensor) -> Result<Tensor> {
    let ([length], mask) = (lengths(mask)?, mask.astype(DType::Bool));
    Ok(nn::leading(&iota(length).index([&mask]), 0, &c.scope.facts.count(&mask)?.into()))
}

/// `x` with the first `counts` elements along `axis` in reverse order. The counts broadcast against it.
pub(super) fn reversed(x: &Tensor, axis: usize, counts: &Tensor) -> Tensor {
    let Some(shape) = x.shape() else { return x.clone() };
    let step = oriented(&iota(&shape[axis]), axis, shape.len());
    x.take_along_axis(step.less(counts).select(counts - 1 - &step, &step), axis as isize)
}

fn indices<'a>(c: &'a Call) -> Result<&'a Tensor> {
    ensure!(c[1].dtype().is_some_and(|dtype| Type::from(dtype).is_integer()), Type, "{:?} are no indices", c[1]);
    Ok(&c[1])
}

/// One known index makes a view, which costs nothing.
fn gather(c: &Call) -> Result<Tensor> {
    let (axis, indices) = (c.axis(0)?, indices(c)?);
    let known = shape_of(indices)?.is_empty().then(|| import::evaluate(indices, Leave::None)).flatten();
    Ok(match known.and_then(|known| known[0].length()).filter(|index| index.as_ref().as_constant().is_some()) {
        Some(index) => along(&c[0], axis, index),
        None => c[0].take(indices, axis as isize),
    })
}

/// For each axis of the data, its subscripts when the indices have one for each element.
fn by_element(c: &Call) -> Result<Vec<Tensor>> {
    let (axis, indices) = (c.axis(0)?, indices(c)?);
    let shape = shape_of(indices)?;
    ensure!(shape.len() == c.rank(), Shape, "the data {:?} and the indices {shape:?} differ in rank", c.shape());
    let subscript = |own| if own == axis { indices.clone() } else { oriented(&iota(&shape[own]), own, shape.len()) };
    Ok((0..shape.len()).map(subscript).collect())
}

/// The subscripts of the first axes of the data, when the indices have tuples of them along their last axis.
fn by_tuple(c: &Call, batch_axes: i64) -> Result<Vec<Tensor>> {
    let shape = ranked(indices(c)?, 1)?;
    let (last, batch_axes) = (shape.len() - 1, position(batch_axes.max(0), shape.len())?);
    let width = c.size(&shape[last])?;
    ensure!(batch_axes + width <= c.rank(), Shape, "the indices {shape:?} do not suit the data {:?}", c.shape());
    let batch = (0..batch_axes).map(|axis| oriented(&iota(&shape[axis]), axis, last));
    Ok(batch.chain((0..width).map(|part| along(&c[1], last, part))).collect())
}

fn scatter(c: &Call, subscripts: Vec<Tensor>) -> Result<Tensor> {
    let op = match c.word("reduction", &["none", "add", "mul", "max", "min"])? {
        "none" => None,
        "add" => Some(RedOp::Add),
        "mul" => Some(RedOp::Mul),
        "max" => Some(RedOp::Max),
        _ => Some(RedOp::Min),
    };
    Ok(import::scatter(&c[0], op, subscripts, &c[2]))
}

fn tensor_scatter(c: &Call) -> Result<Tensor> {
    let (axis, shape) = (c.axis(-2)?, ranked(&c[1], c.rank())?);
    ensure!(axis > 0, Shape, "the axis may not be that of the batch");
    let Some(starts) = c.input(2) else {
        return Ok(nn::overwrite(&c[0], axis as isize, &Dim::from(0), &c[1], "the update is longer than the cache"));
    };
    let place = |own: usize| oriented(&iota(&shape[own]), own, axis + 1);
    let written = oriented(starts, 0, axis + 1) + place(axis);
    let written =
        if c.word("mode", &["linear", "circular"])? == "linear" { written } else { written % &c.shape()[axis] };
    Ok(c[0].scatter((0..axis).map(place).chain([written]).map(Subscript::from), &c[1]))
}
