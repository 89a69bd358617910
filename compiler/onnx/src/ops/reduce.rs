//! Reductions, running totals, ranks and softmax.

use super::elementwise::divide;
use super::index::true_places;
use super::shape::flatten;
use super::{Call, Operator, along, axes, dtype_of, iota, is_real, one, oriented, position, positions};
use super::{several, shape_of, typed_as};
use crate::error::Result;
use lanevm_graph::{Axes, Pad, Tensor, import, ix};
use lanevm_isa::{DType, RedOp};

const REDUCING: &str = "axes keepdims noop_with_empty_axes";
const SEEKING: &str = "axis keepdims select_last_index";

pub(super) const OPERATORS: &[Operator] = &[
    one("ReduceSum", 1..=2, REDUCING, |c| reduce(c, |x, along| x.sum(kept(along)))),
    one("ReduceProd", 1..=2, REDUCING, |c| reduce(c, |x, along| x.prod(kept(along)))),
    one("ReduceMin", 1..=2, REDUCING, |c| reduce(c, |x, along| import::extreme(x, RedOp::Min, along))),
    one("ReduceMax", 1..=2, REDUCING, |c| reduce(c, |x, along| import::extreme(x, RedOp::Max, along))),
    one("ReduceMean", 1..=2, REDUCING, |c| reduce(c, mean)),
    one("ReduceL1", 1..=2, REDUCING, |c| reduce(c, |x, along| x.abs().sum(kept(along)))),
    one("ReduceL2", 1..=2, REDUCING, |c| reduce(c, |x, along| x.square().sum(kept(along)).sqrt())),
    one("ReduceSumSquare", 1..=2, REDUCING, |c| reduce(c, |x, along| x.square().sum(kept(along)))),
    one("ReduceLogSum", 1..=2, REDUCING, |c| reduce(c, |x, along| x.sum(kept(along)).log())),
    one("ReduceLogSumExp", 1..=2, REDUCING, |c| reduce(c, |x, along| x.logsumexp(kept(along)))),
    one("ArgMin", 1..=1, SEEKING, |c| seek(c, |x, along| x.argmin(along))),
    one("ArgMax", 1..=1, SEEKING, |c| seek(c, |x, along| x.argmax(along))),
    one("CumSum", 2..=2, "exclusive reverse", |c| running(c, 0, Tensor::cumsum)),
    one("CumProd", 2..=2, "exclusive reverse", |c| running(c, 1, Tensor::cumprod)),
    several("TopK", 1..=2, "axis k largest sorted", |c| {
        let k = c.input(1).map_or_else(|| Ok(Call::required("k", c.maybe_int("k")?)?.into()), |k| c.dim(k))?;
        Ok(import::extremes(&c[0], &k, c.axis(-1)? as isize, c.flag("largest", true)?).into())
    }),
    several("Unique", 1..=1, "axis sorted", unique),
    one("Softmax", 1..=1, "axis", |c| by_line(c, |x, axis| Ok(x.softmax(axis as isize)))),
    one("LogSoftmax", 1..=1, "axis", |c| by_line(c, |x, axis| Ok(x.log_softmax(axis as isize)))),
    one("Hardmax", 1..=1, "axis", |c| {
        by_line(c, |x, axis| {
            let shape = shape_of(x)?;
            Ok(typed_as(&x.argmax(kept(&[axis])).equal(oriented(&iota(&shape[axis]), axis, shape.len())), x))
        })
    }),
];

pub(super) fn kept(along: &[usize]) -> Axes {
    Axes::keep(axes(along.iter().copied()))
}

/// `fold` keeps the axes that it is given.
fn reduce(c: &Call, fold: fn(&Tensor, &[usize]) -> Tensor) -> Result<Tensor> {
    let mut along = positions(&c.fixed_list("axes", 1)?.unwrap_or_default(), c.rank())?;
    if along.is_empty() && !c.flag("noop_with_empty_axes", false)? {
        along = (0..c.rank()).collect();
    }
    let folded = typed_as(&fold(&c[0], &along), &c[0]);
    Ok(if c.flag("keepdims", true)? { folded } else { folded.squeeze(axes(along)) })
}

fn mean(x: &Tensor, along: &[usize]) -> Tensor {
    let Some(shape) = x.shape().filter(|_| x.dtype().is_some_and(|dtype| !is_real(dtype))) else {
        return x.mean(kept(along));
    };
    let (total, count) = (x.sum(kept(along)), along.iter().map(|&axis| shape[axis].clone()).collect::<Vec<_>>());
    divide(&total, &typed_as(&import::product(&count).into(), &total))
}

fn seek(c: &Call, find: fn(&Tensor, Axes) -> Tensor) -> Result<Tensor> {
    let axis = c.axis(0)?;
    let along = if c.flag("keepdims", true)? { kept(&[axis]) } else { axes([axis]) };
    Ok(match c.flag("select_last_index", false)? {
        true => Tensor::from(&c.shape()[axis] - 1) - find(&c[0].flip(axis as isize), along),
        false => find(&c[0], along),
    })
}

fn running(c: &Call, identity: i64, total: fn(&Tensor, isize) -> Tensor) -> Result<Tensor> {
    let (axis, backward) = (position(c.integer(&c[1])?, c.rank())?, c.flag("reverse", false)?);
    let turned = |x: &Tensor| if backward { x.flip(axis as isize) } else { x.clone() };
    let mut x = turned(&c[0]);
    if c.flag("exclusive", false)? {
        let widths = (0..c.rank()).map(|own| [usize::from(own == axis), 0]);
        x = along(&x.pad(widths, Pad::Constant(identity.into())), axis, ..&c.shape()[axis]);
    }
    Ok(typed_as(&turned(&total(&x, axis as isize)), &c[0]))
}

/// Before opset 13, a line is made of all the axes from `axis` on.
fn by_line(c: &Call, function: fn(&Tensor, usize) -> Result<Tensor>) -> Result<Tensor> {
    match c.axis(if c.since(13) { -1 } else { 1 })? {
        axis if c.since(13) || axis + 1 == c.rank() => function(&c[0], axis),
        axis => Ok(function(&flatten(&c[0], axis), 1)?.reshape(c.shape())),
    }
}

/// The most elements of the slices that `Unique` compares. Each takes a sort.
const MAX_KEYS: usize = 64;

fn unique(c: &Call) -> Result<Vec<Tensor>> {
    let (x, axis) = match c.maybe_int("axis")? {
        Some(axis) => (c[0].clone(), position(axis, c.rank())? as isize),
        None => (c[0].ravel(), 0),
    };
    let rows = flatten(&x.moveaxis(axis, 0), 1);
    let [count, keys] = super::lengths(&rows)?;
    let keys = c.size(keys)?;
    crate::error::ensure!(keys <= MAX_KEYS, Unsupported, "slices of more than {MAX_KEYS} elements are not supported");
    // Stable sorts from the last key to the first leave equal rows together, the earliest of them first.
    let order = (0..keys).rev().fold(iota(count), |order, key| order.take(rows.index(ix![&order, key]).argsort(0), 0));
    let sorted = rows.take(&order, 0);
    let opens = iota(count).equal(0) | sorted.not_equal(sorted.take((iota(count) - 1).maximum(0), 0)).any(1);
    let starts = true_places(c, &opens)?;
    let mut firsts = order.take(&starts, 0);
    let mut groups = Tensor::zeros(DType::I64, [count]).scatter([&order], opens.cumsum(0) - 1);
    if !c.flag("sorted", true)? {
        groups = firsts.argsort(0).argsort(0).take(groups, 0);
        firsts = firsts.sort(0);
    }
    let counts = Tensor::zeros(dtype_of(&groups)?, shape_of(&starts)?).scatter_add([&groups], 1);
    Ok(vec![x.take(&firsts, axis), firsts, groups, counts])
}
