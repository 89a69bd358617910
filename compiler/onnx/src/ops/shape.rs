//! Operators that read shapes, or lay the same elements out again.

use super::create::vector;
use super::{ANY, Call, Operator, along, axes, lengths, one, position, positions, ranked, several, shape_of};
use crate::error::{Result, ensure, error, fail};
use lanevm_graph::import::{self, at_most, equal, greater, lesser, product, quotient};
use lanevm_graph::{Dim, Pad, Subscript, Tensor, dims, nn};
use lanevm_isa::DType;

/// Exporters write a bound beyond this for a slice that runs to an end.
const UNBOUNDED: i128 = 1 << 62;

pub(super) const OPERATORS: &[Operator] = &[
    one("Shape", 1..=1, "start end", |c| {
        let rank = c.rank() as i64;
        let bound = |at: i64| if at < 0 { at + rank } else { at }.clamp(0, rank) as usize;
        Ok(vector(c.shape().get(bound(c.int("start", 0)?)..bound(c.int("end", rank)?)).unwrap_or_default()))
    }),
    one("Size", 1..=1, "", |c| Ok(Tensor::full(DType::I64, [0; 0], product(c.shape())))),
    one("Reshape", 2..=2, "allowzero", reshape),
    one("Flatten", 1..=1, "axis", |c| {
        Ok(flatten(&c[0], if c.int("axis", 1)? == c.rank() as i64 { c.rank() } else { c.axis(1)? }))
    }),
    one("Squeeze", 1..=2, "axes", |c| match c.fixed_list("axes", 1)?.filter(|listed| !listed.is_empty()) {
        Some(listed) => Ok(c[0].squeeze(axes(positions(&listed, c.rank())?))),
        None => {
            let unit = |dim: &Dim| equal(dim, 1).ok_or_else(|| error!(Unknown, "the length {dim} must be known"));
            c.shape().iter().try_for_each(|dim| unit(dim).map(drop)).map(|()| c[0].squeeze(..))
        }
    }),
    one("Unsqueeze", 1..=2, "axes", |c| {
        let listed = Call::required("axes", c.fixed_list("axes", 1)?)?;
        Ok(c[0].expand_dims(axes(positions(&listed, c.rank() + listed.len())?)))
    }),
    one("Transpose", 1..=1, "perm", |c| match c.ints("perm")? {
        Some(order) => Ok(c[0].transpose(axes(positions(&order, c.rank())?))),
        None => Ok(c[0].transpose(..)),
    }),
    one("Expand", 2..=2, "", |c| {
        let (own, given) = (c.shape(), c.dims(&c[1])?);
        let shape = import::common_shape(own, &given);
        let shape = shape.ok_or_else(|| error!(Shape, "{own:?} and {given:?} do not broadcast together"))?;
        let from_data =
            given.iter().rev().zip(shape.iter().rev()).filter(|(given, _)| given.as_ref().depends_on_data());
        Ok(from_data.fold(c[0].broadcast_to(&shape), |x, (given, common)| {
            let given = number(given);
            let suits = given.equal(1) | (given.equal(number(common)) & given.greater_equal(0));
            c.provided(&x, &suits, "the shapes do not broadcast together")
        }))
    }),
    one("Tile", 2..=2, "", |c| {
        let counts = c.dims(&c[1])?;
        ensure!(counts.len() == c.rank(), Shape, "{counts:?} are not repeats for the shape {:?}", c.shape());
        Ok(c[0].tile(counts))
    }),
    one("Concat", 1..=ANY, "axis", |c| {
        concatenate(&c.alike(0)?, c.axis(Call::required("axis", c.maybe_int("axis")?)?)?)
    }),
    several("Split", 1..=2, "axis split num_outputs", split),
    one("Slice", 1..=5, "starts ends axes", slice),
    one("Pad", 1..=4, "mode pads value", pad),
    one("CenterCropPad", 2..=2, "axes", center_crop_pad),
    one("Trilu", 1..=2, "upper", |c| {
        ranked(&c[0], 2)?;
        let [rows, columns] = [2, 1].map(|back| super::iota(&c.shape()[c.rank() - back]));
        let (beyond, offset) = (columns - rows.expand_dims(1), c.scalar(1)?.unwrap_or(0.into()));
        let kept = if c.flag("upper", true)? { beyond.greater_equal(offset) } else { beyond.less_equal(offset) };
        Ok(kept.select(&c[0], false))
    }),
    one("DepthToSpace", 1..=1, "blocksize mode", |c| {
        let ([n, depth, h, w], side) = (lengths(&c[0])?, c.count("blocksize", None)?);
        let depth = quotient(depth, side * side);
        let blocks = match c.word("mode", &["DCR", "CRD"])? {
            "DCR" => c[0].reshape(dims![n, side, side, &depth, h, w]).transpose([0, 3, 4, 1, 5, 2]),
            _ => c[0].reshape(dims![n, &depth, side, side, h, w]).transpose([0, 1, 4, 2, 5, 3]),
        };
        Ok(blocks.reshape(dims![n, depth, h * side, w * side]))
    }),
    one("SpaceToDepth", 1..=1, "blocksize", |c| {
        let ([n, depth, h, w], side) = (lengths(&c[0])?, c.count("blocksize", None)?);
        let (h, w) = (quotient(h, side), quotient(w, side));
        let blocks = c[0].reshape(dims![n, depth, &h, side, &w, side]).transpose([0, 3, 5, 1, 2, 4]);
        Ok(blocks.reshape(dims![n, depth * side * side, h, w]))
    }),
];

/// The matrix whose rows are the axes before `axis`, which is at most the rank.
pub(super) fn flatten(x: &Tensor, axis: usize) -> Tensor {
    x.shape().map_or(x.clone(), |shape| x.reshape([product(&shape[..axis]), product(&shape[axis..])]))
}

fn reshape(c: &Call) -> Result<Tensor> {
    let (mut shape, copies) = (c.dims(&c[1])?, !c.flag("allowzero", false)?);
    for (axis, dim) in shape.iter_mut().enumerate() {
        let own = c.shape().get(axis);
        if copies && own != Some(dim) && equal(dim, 0) == Some(true) {
            *dim =
                own.ok_or_else(|| error!(Shape, "the input has no axis {axis} whose length a 0 could copy"))?.clone();
        } else if equal(dim, -1) == Some(true) {
            *dim = (-1).into();
        }
    }
    if shape.iter().any(is_raw) {
        shape = resolved(c, shape, copies)?;
    }
    Ok(c[0].reshape(shape))
}

/// `length` as an `i64` of rank 0.
pub(super) fn number(length: &Dim) -> Tensor {
    Tensor::full(DType::I64, [0; 0], length)
}

/// Whether `dim` depends on data, and may be negative.
fn is_raw(dim: &Dim) -> bool {
    dim.as_ref().depends_on_data() && !dim.as_ref().is_never_negative()
}

/// The `shape` of a `Reshape`, with what a launch takes for each 0 and -1 that comes from data.
fn resolved(c: &Call, shape: Vec<Dim>, copies: bool) -> Result<Vec<Dim>> {
    let copied = |(axis, dim): (usize, &Dim)| match (number(dim), c.shape().get(axis)) {
        (given, _) if !(copies && is_raw(dim)) => given,
        (given, Some(own)) => given.equal(0).select(number(own), &given),
        (given, None) => {
            let message = format!("{}: the input has no axis {axis} whose length a 0 could copy", c.title());
            import::required(&given, &given.not_equal(0), &message)
        }
    };
    let given: Vec<Tensor> = shape.iter().enumerate().map(copied).collect();
    let rest = given.iter().fold(number(&1.into()), |rest, given| rest * given.abs());
    let left = number(&product(c.shape())).floor_divide(rest.maximum(1));
    let length = |(dim, given): (Dim, Tensor)| {
        let length = given.equal(-1).select(&left, &given);
        let length =
            import::required(&length, &length.greater_equal(0), &format!("{}: a length is negative", c.title()));
        if is_raw(&dim) { c.scope.facts.length(&length) } else { Ok(dim) }
    };
    shape.into_iter().zip(given).map(length).collect()
}

/// Exporters join empty tensors whose other lengths do not fit, as PyTorch lets them.
pub(super) fn concatenate(parts: &[&Tensor], axis: usize) -> Result<Tensor> {
    let empty = |part: &Tensor| part.shape().is_some_and(|shape| shape.get(axis).and_then(Dim::size) == Some(0));
    let filled: Vec<&Tensor> = parts.iter().copied().filter(|part| !empty(part)).collect();
    Ok(Tensor::concatenate(if filled.is_empty() { parts } else { &filled }.iter().copied(), axis as isize))
}

/// Parts of these `sizes` along `axis`, which they fill.
pub(super) fn parts(x: &Tensor, axis: usize, sizes: &[Dim]) -> Result<Vec<Tensor>> {
    let (length, total) = (&shape_of(x)?[axis], sizes.iter().fold(Dim::from(0), |total, size| total + size));
    let natural = sizes.iter().all(|size| at_most(0, size) != Some(false));
    ensure!(natural && equal(length, &total) != Some(false), Shape, "{sizes:?} do not add up to {length}");
    let x = import::provided(x, &Tensor::from(length - total).equal(0), "the parts of a split do not fill the axis");
    let part = |start: &mut Dim, size: &Dim| {
        let rest = along(&x, axis, std::mem::replace(start, &*start + size)..);
        Some(nn::leading(&rest, axis as isize, size))
    };
    Ok(sizes.iter().scan(Dim::from(0), part).collect())
}

fn split(c: &Call) -> Result<Vec<Tensor>> {
    let (axis, count) = (c.axis(0)?, c.outputs().max(1));
    let length = &c.shape()[axis];
    let sizes = c.list("split", 1)?.filter(|sizes| !sizes.is_empty()).unwrap_or_else(|| {
        let each = quotient(&(length + (count - 1)), count);
        let last = if c.since(18) { length - &each * (count - 1) } else { each.clone() };
        std::iter::repeat_n(each, count - 1).chain([last]).collect()
    });
    let declared = c.count("num_outputs", Some(sizes.len() as i64))?;
    ensure!(declared == count, Invalid, "it makes {declared} parts, but has {count} outputs");
    parts(&c[0], axis, &sizes)
}

fn slice(c: &Call) -> Result<Tensor> {
    let (starts, ends) = (Call::required("starts", c.list("starts", 1)?)?, Call::required("ends", c.list("ends", 2)?)?);
    let listed = c.fixed_list("axes", 3)?.unwrap_or_else(|| (0..starts.len() as i64).collect());
    let steps = c.input(4).map_or(Ok(vec![1; starts.len()]), |steps| c.integers(steps))?;
    let counts = [ends.len(), listed.len(), steps.len()];
    ensure!(counts == [starts.len(); 3], Shape, "its starts, ends, axes and steps differ in number");
    let mut subscripts = vec![Subscript::from(..); c.rank()];
    for (at, axis) in positions(&listed, c.rank())?.into_iter().enumerate() {
        let (length, step) = (&c.shape()[axis], steps[at]);
        let bound = |bound: &Dim| match bound.as_ref().as_constant() {
            Some(UNBOUNDED..) => length.clone(),
            Some(far) if far <= -UNBOUNDED => Dim::from(-1) - length,
            _ => bound.clone(),
        };
        // Unlike Python, ONNX moves a start that lies before the axis to its first element, even to go backward.
        let start = bound(&starts[at]);
        let start = match (step < 0).then(|| at_most(&start + length, -1)) {
            Some(Some(true)) => 0.into(),
            Some(None) if (&start + length).as_ref().depends_on_data() && start != (-1).into() => {
                c.dim(&number(&start).maximum(-number(length)))?
            }
            _ => start,
        };
        subscripts[axis] = Subscript::slice(Some(start), Some(bound(&ends[at])), step);
    }
    Ok(c[0].index(subscripts))
}

/// `x` with these widths added at the ends of each axis. A negative one takes elements away.
pub(super) fn resized(x: &Tensor, widths: &[[Dim; 2]], mode: Pad) -> Result<Tensor> {
    let mut kept = x.clone();
    for (axis, ([before, after], length)) in widths.iter().zip(shape_of(x)?).enumerate() {
        let [before, after] = [before, after].map(|width| lesser(width, 0));
        let count = length + &before + after;
        kept = nn::leading(&along(&kept, axis, Dim::from(0) - before..), axis as isize, &count);
    }
    let added = widths.iter().map(|pair| pair.each_ref().map(|width| greater(width, 0)));
    Ok(if widths.is_empty() { kept } else { kept.pad(added, mode) })
}

fn pad(c: &Call) -> Result<Tensor> {
    let given = Call::required("pads", c.list("pads", 1)?)?;
    let listed = c.input(3).map_or(Ok((0..c.rank() as i64).collect()), |listed| c.integers(listed))?;
    ensure!(given.len() == 2 * listed.len(), Shape, "{given:?} are not pads for {} axes", listed.len());
    let mut widths = vec![dims![0, 0]; c.rank()];
    for (at, axis) in positions(&listed, c.rank())?.into_iter().enumerate() {
        widths[axis] = dims![&given[at], &given[listed.len() + at]];
    }
    let mode = match c.word("mode", &["constant", "reflect", "edge", "wrap"])? {
        "constant" => Pad::Constant(c.scalar(2)?.unwrap_or(c.float("value", 0.0)?.into())),
        "reflect" => Pad::Reflect,
        "edge" => Pad::Edge,
        _ => Pad::Wrap,
    };
    resized(&c[0], &widths, mode)
}

fn center_crop_pad(c: &Call) -> Result<Tensor> {
    let (sizes, listed) = (c.dims(&c[1])?, c.ints("axes")?.unwrap_or_else(|| (0..c.rank() as i64).collect()));
    ensure!(sizes.len() == listed.len(), Shape, "{sizes:?} are not lengths for {} axes", listed.len());
    let mut widths = vec![dims![0, 0]; c.rank()];
    for (axis, size) in listed.into_iter().zip(sizes) {
        let axis = position(axis, c.rank())?;
        let growth = size - &c.shape()[axis];
        let Some(grows) = at_most(0, &growth) else { fail!(Unknown, "the length of axis {axis} must be known") };
        let before = quotient(&(&growth + usize::from(!grows)), 2);
        widths[axis] = dims![&before, growth - &before];
    }
    resized(&c[0], &widths, Pad::Constant(false.into()))
}
