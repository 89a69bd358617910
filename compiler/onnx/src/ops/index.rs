//! Operators that read or write elements at positions that come from a tensor.

use super::{Call, Operator, along, dtype_of, iota, lengths, one, oriented, position, ranked, shape_of};
use crate::error::{Result, ensure, fail};
use lanevm_graph::import::{self, Known, Leave};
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
        Some(axis) => compress(c, &c[0], position(axis, c.rank())?),
        None => compress(c, &c[0].ravel(), 0),
    }),
    one("ReverseSequence", 2..=2, "batch_axis time_axis", |c| {
        let found = super::positions(&[c.int("batch_axis", 1)?, c.int("time_axis", 0)?], c.rank())?;
        let fit = c[1].greater_equal(0) & c[1].less_equal(&c.shape()[found[1]]);
        let counts = c.provided(&c[1], &fit, "a sequence's length is out of range");
        Ok(reversed(&c[0], found[1], &oriented(&counts, found[0], c.rank())))
    }),
];

/// The positions at which the vector `mask` is true.
pub(super) fn true_places(c: &Call, mask: &Tensor) -> Result<Tensor> {
    let ([length], mask) = (lengths(mask)?, mask.astype(DType::Bool));
    // A small constant mask, as in exported shape arithmetic, has positions that are constants too.
    let is_true = |(known, at): (&Known, i64)| matches!(known, Known::Number(truth) if truth.bits() != 0).then_some(at);
    Ok(match import::evaluate(&mask, Leave::None) {
        Some(known) => Tensor::array(known.iter().zip(0..).filter_map(is_true)).astype(DType::I64),
        None => iota(length).index([c.scope.facts.counts.subscript(mask)]),
    })
}

/// `x` with the first `counts` elements along `axis` in reverse order. The counts broadcast against it.
pub(super) fn reversed(x: &Tensor, axis: usize, counts: &Tensor) -> Tensor {
    let Some(shape) = x.shape() else { return x.clone() };
    let step = oriented(&iota(&shape[axis]), axis, shape.len());
    x.take_along_axis(step.less(counts).select(counts - 1 - &step, &step), axis as isize)
}

fn compress(c: &Call, x: &Tensor, axis: usize) -> Result<Tensor> {
    Ok(x.take(within(c, &true_places(c, &c[1])?, x, axis)?, axis as isize))
}

/// `indices`, provided that each is a position along `axis` of `data`. The error names the node, the index and the size.
pub(super) fn within(c: &Call, indices: &Tensor, data: &Tensor, axis: usize) -> Result<Tensor> {
    ensure!(Type::from(dtype_of(indices)?).is_integer(), Type, "{indices:?} are no indices");
    let length = &ranked(data, axis + 1)?[axis];
    Ok(if are_known_within(indices, 0.into(), length)? {
        indices.clone()
    } else {
        let message = format!("{}: an index is negative, and so out of range", c.title());
        import::bounded(&import::required(indices, &indices.greater_equal(0), &message), length, &c.title())
    })
}

/// The same for indices into the first input, of which a negative one counts from the end.
fn from_either_end(c: &Call, indices: &Tensor, axis: usize) -> Result<Tensor> {
    let length = &c.shape()[axis];
    let are_within = are_known_within(indices, Dim::from(0) - length, length)?;
    Ok(if are_within { indices.clone() } else { import::bounded(indices, length, &c.title()) })
}

/// Whether `indices` are constants from `least` to below `length`. It is an error if one is known not to be.
fn are_known_within(indices: &Tensor, least: Dim, length: &Dim) -> Result<bool> {
    let number =
        |known: &Known| if let Known::Number(number) = known { number.to_i128().try_into().ok() } else { None };
    let known =
        import::evaluate(indices, Leave::None).and_then(|all| all.iter().map(number).collect::<Option<Vec<i64>>>());
    let Some(known) = known else { return Ok(false) };
    for &index in known.iter().min().into_iter().chain(known.iter().max()) {
        match if index < 0 { import::at_most(&least, index) } else { import::at_most(index, length - 1) } {
            Some(true) => {}
            Some(false) => fail!(Shape, "index {index} is out of range for an axis of size {length}"),
            None => return Ok(false),
        }
    }
    Ok(true)
}

fn indices<'a>(c: &'a Call) -> Result<&'a Tensor> {
    ensure!(c[1].dtype().is_some_and(|dtype| Type::from(dtype).is_integer()), Type, "{:?} are no indices", c[1]);
    Ok(&c[1])
}

/// One known index makes a view, which costs nothing.
fn gather(c: &Call) -> Result<Tensor> {
    let (axis, indices) = (c.axis(0)?, indices(c)?);
    let known = shape_of(indices)?.is_empty().then(|| import::evaluate(indices, Leave::None)).flatten();
    let checked = from_either_end(c, indices, axis)?;
    let known = known.and_then(|known| known[0].length()).filter(|index| index.as_ref().as_constant().is_some());
    let take = |x: &Tensor| match &known {
        // The condition always holds. It makes a launch test an index that only the launch can tell to be in range.
        Some(index) => along(&import::provided(x, &checked.equal(&checked), ""), axis, index),
        None => x.take(&checked, axis as isize),
    };
    Ok(super::quantised::gathered(c, take).unwrap_or_else(|| take(&c[0])))
}

/// For each axis of the data, its subscripts when the indices have one for each element.
fn by_element(c: &Call) -> Result<Vec<Tensor>> {
    let (axis, indices) = (c.axis(0)?, indices(c)?);
    let shape = shape_of(indices)?;
    ensure!(shape.len() == c.rank(), Shape, "the data {:?} and the indices {shape:?} differ in rank", c.shape());
    let subscript = |own: usize| match import::at_most(&shape[own], &c.shape()[own]) {
        Some(true) => Ok(oriented(&iota(&shape[own]), own, shape.len())),
        _ => Ok(oriented(&within(c, &iota(&shape[own]), &c[0], own)?, own, shape.len())),
    };
    (0..shape.len()).map(|own| if own == axis { from_either_end(c, indices, axis) } else { subscript(own) }).collect()
}

/// The subscripts of the first axes of the data, when the indices have tuples of them along their last axis.
fn by_tuple(c: &Call, batch_axes: i64) -> Result<Vec<Tensor>> {
    let shape = ranked(indices(c)?, 1)?;
    let (last, batch_axes) = (shape.len() - 1, position(batch_axes.max(0), shape.len())?);
    let width = c.size(&shape[last])?;
    ensure!(batch_axes + width <= c.rank(), Shape, "the indices {shape:?} do not suit the data {:?}", c.shape());
    let batch = (0..batch_axes).map(|axis| Ok(oriented(&iota(&shape[axis]), axis, last)));
    batch.chain((0..width).map(|part| from_either_end(c, &along(&c[1], last, part), batch_axes + part))).collect()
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
    let written = if c.word("mode", &["linear", "circular"])? == "linear" {
        within(c, &written, &c[0], axis)?
    } else {
        written % &c.shape()[axis]
    };
    Ok(c[0].scatter((0..axis).map(place).chain([written]).map(Subscript::from), &c[1]))
}
