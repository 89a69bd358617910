//! Operators that make a tensor from attributes, shapes and a few numbers.

use super::half::widened;
use super::{Call, Operator, dtype_of, iota, is_real, lengths, one, oriented, position, typed_as};
use crate::error::{Result, ensure, fail};
use crate::file::proto::Kind;
use lanevm_graph::{Dim, Tensor, import};
use lanevm_isa::{DType, Scalar, Type};

pub(super) const OPERATORS: &[Operator] = &[
    one("Constant", 0..=0, "value value_float value_floats value_int value_ints", constant),
    one("ConstantOfShape", 1..=1, "value", |c| {
        let value = stored(c)?.map_or(Tensor::zeros(DType::F32, [0; 0]), |value| value.reshape([0; 0]));
        Ok(value.broadcast_to(c.dims(&c[0])?))
    }),
    one("EyeLike", 1..=1, "dtype k", |c| {
        let [rows, columns] = lengths(&c[0])?;
        Ok(Tensor::eye(c.dtype("dtype")?.unwrap_or(dtype_of(&c[0])?), rows, columns, c.int("k", 0)? as isize))
    }),
    one("Range", 3..=3, "stash_type", range),
    one("OneHot", 3..=3, "axis", one_hot),
];

/// The vector of `values`, as `i64`.
pub(super) fn vector(values: &[Dim]) -> Tensor {
    Tensor::array(values).astype(DType::I64)
}

fn stored(c: &Call) -> Result<Option<Tensor>> {
    c.attribute("value", Kind::Tensor)?
        .and_then(|found| found.tensor.as_ref())
        .map(|stored| stored.tensor())
        .transpose()
}

fn constant(c: &Call) -> Result<Tensor> {
    let list = |dtype, values: Vec<Scalar>| import::table(dtype, &[values.len().into()], &values);
    Ok(if let Some(tensor) = stored(c)? {
        tensor
    } else if let Some(value) = c.maybe_float("value_float")? {
        Tensor::full(DType::F32, [0; 0], value)
    } else if let Some(value) = c.maybe_int("value_int")? {
        Tensor::full(DType::I64, [0; 0], value)
    } else if let Some(values) = c.floats("value_floats")? {
        list(DType::F32, values.into_iter().map(|value| Scalar::from_f64(Type::F32, value)).collect())
    } else if let Some(values) = c.ints("value_ints")? {
        list(DType::I64, values.into_iter().map(|value| Scalar::from_i64(Type::I64, value)).collect())
    } else {
        fail!(Invalid, "it has no value")
    })
}

fn range(c: &Call) -> Result<Tensor> {
    let dtype = dtype_of(c.alike(0)?[0])?;
    if !is_real(dtype) {
        return Ok(Tensor::arange(c.dim(&c[0])?, c.dim(&c[1])?, step(c)?).astype(dtype));
    }
    let [start, limit, step] = [0, 1, 2].map(|input| widened(&c[input]).reshape([0; 0]));
    let known = |x: &Tensor| c.scope.facts.constants(x).ok().map(|known| known[0].to_f64());
    let (first, stride) = (known(&start), known(&step));
    ensure!(stride != Some(0.0), Shape, "the step may not be 0");
    // Exporters count positions in floats, up to a length that they have cast.
    let count = match (first, stride, import::uncast(&c[1])) {
        (Some(first), Some(1.0), Some(length)) if first.fract() == 0.0 => c.dim(&length)? - first as i64,
        (Some(first), Some(stride), _) if let Some(limit) = known(&limit) => {
            (((limit - first) / stride).ceil() as i64).into()
        }
        _ => {
            let [start, limit, step] = [&start, &limit, &step].map(|x| x.astype(DType::F64));
            let steps = ((limit - start) / step).ceil();
            let steps =
                import::required(&steps, &steps.isfinite(), &format!("{}: the steps cannot be counted", c.title()));
            c.scope.facts.length(&steps.maximum(0).astype(DType::I64))?
        }
    };
    Ok((typed_as(&iota(count), &step) * &step + start).astype(dtype))
}

/// The step of a `Range` of integers. One that is a formula over the sizes of inputs is compiled in.
fn step(c: &Call) -> Result<Dim> {
    let step = c.dim(&c[2])?;
    if step.as_ref().depends_on_data() { Ok(step) } else { c.scope.facts.pinned(&step).map(Dim::from) }
}

fn one_hot(c: &Call) -> Result<Tensor> {
    let (depth, rank) = (c.dim(&c[1].astype(DType::I64))?, c.rank() + 1);
    let axis = position(c.int("axis", -1)?, rank)?;
    let indices = c[0].astype(DType::I64).expand_dims(axis as isize);
    let indices = if c.since(11) { indices.less(0).select(&indices + &depth, &indices) } else { indices };
    Ok(indices.equal(oriented(&iota(depth), axis, rank)).select(c[2].index([1]), c[2].index([0])))
}
