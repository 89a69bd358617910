//! What an importer of models needs beyond the public methods of [`Tensor`] and [`Dim`].

mod evaluate;

pub use evaluate::{Known, Leave, evaluate, pin};

use crate::expr::Expr;
use crate::{AxisSet, Dim, GraphError, Guard, Primitive, Shape, Tensor};
use lanevm_isa::{DType, Data, Op, RedOp, Scalar, Type};
use std::cell::Cell;

/// A constant below this many bytes gains nothing from being [`stored`].
const LEAST_STORED_BYTES: usize = 16;

/// The error that `x` carries.
pub fn error(x: &Tensor) -> Option<&GraphError> {
    x.value.as_ref().err().map(|error| &**error)
}

/// Whether the lengths are equal, or `None` if only a launch can tell.
pub fn equal(a: &Dim, b: impl Into<Dim>) -> Option<bool> {
    a.equals(b)
}

/// Whether `a` is at most `b`, or `None` if only a launch can tell.
pub fn at_most(a: impl Into<Dim>, b: impl Into<Dim>) -> Option<bool> {
    a.into().at_most(b)
}

/// The same where a wrong answer only costs time. Sizes that would give the other answer are compiled for again.
pub fn is_likely_at_most(a: &Dim, b: impl Into<Dim>) -> Option<bool> {
    a.is_likely_at_most(b)
}

/// The quotient, rounded down. The divisor is positive.
pub fn quotient(dividend: &Dim, divisor: impl Into<Dim>) -> Dim {
    dividend.floor_div(divisor)
}

/// The greater length.
pub fn greater(a: &Dim, b: impl Into<Dim>) -> Dim {
    a.max(b)
}

/// The lesser length.
pub fn lesser(a: &Dim, b: impl Into<Dim>) -> Dim {
    a.min(b)
}

/// The product of the lengths.
pub fn product(dims: &[Dim]) -> Dim {
    Dim::product(dims)
}

/// The shape that both broadcast to.
pub fn common_shape(a: &[Dim], b: &[Dim]) -> Option<Vec<Dim>> {
    let [a, b] = [a, b].map(|dims| dims.iter().cloned().collect::<Shape>());
    a.broadcast(&b).map(|shape| shape.to_vec())
}

/// The array of `values` in row-major order. They have the type `dtype`, and fill `shape`.
pub fn table(dtype: DType, shape: &[Dim], values: &[Scalar]) -> Tensor {
    Tensor::combine("constant", [], |[]| Ok(Expr::array(dtype.into(), shape.iter().cloned().collect(), values)))
}

/// `x`, with all its elements written out in the program if it is one number repeated and fits in `room` bytes.
pub fn stored(x: &Tensor, room: &Cell<usize>) -> Tensor {
    x.transform("constant", |x| {
        let mut source = &x;
        while matches!(source.primitive, Primitive::View(_) | Primitive::Reshape) {
            source = &source.sources[0];
        }
        let bytes = x.shape.iter().try_fold(x.ty.bytes(), |bytes, dim| bytes.checked_mul(dim.size()?));
        let bytes = bytes.filter(|bytes| (LEAST_STORED_BYTES..=room.get()).contains(bytes));
        let Some((value, bytes)) = source.as_constant().zip(bytes) else { return Ok(x) };
        room.set(room.get() - bytes);
        Ok(Expr::new(Primitive::Array(Data::repeated(value, bytes)), &[], x.ty, x.shape.clone()))
    })
}

/// `x`, provided that `condition` holds everywhere. Otherwise it is the error `message`, now or at launch.
pub fn provided(x: &Tensor, condition: &Tensor, message: &str) -> Tensor {
    Tensor::combine("check", [x, condition], |[x, holds]| {
        x.checked(&holds.cast(Type::Bool), GraphError::shapes(message))
    })
}

/// The integers `x` as subscripts of an axis of `length`, which an error calls `what`. A negative one counts from the end.
pub fn bounded(x: &Tensor, length: &Dim, what: &str) -> Tensor {
    x.transform("index", |x| Ok(x.subscript(length, what)))
}

/// `x`, of which computing an element fails with `message` unless `condition`, which has its shape, holds there.
pub fn required(x: &Tensor, condition: &Tensor, message: &str) -> Tensor {
    Tensor::combine("check", [x, condition], |[x, holds]| Ok(x.required(&holds.cast(Type::Bool), message)))
}

/// Whether `guard` holds at a launch.
pub fn holds(guard: &Guard) -> Tensor {
    Tensor::combine("check", [], |[]| Ok(guard.condition()))
}

/// `x`, in a graph that has the inputs and the checks of `other`.
pub fn keeping(x: &Tensor, other: &Tensor) -> Tensor {
    Tensor::combine("result", [x, other], |[x, other]| Ok(x.keeping(&other)))
}

/// The bits of `x` as another type of the same width.
pub fn bitcast(x: &Tensor, dtype: DType) -> Tensor {
    x.transform("bitcast", |x| match Type::from(dtype) {
        ty if ty.bytes() != x.ty.bytes() => Err(GraphError::types(format!("{} and {ty} differ in width", x.ty))),
        ty if ty == x.ty || ty == Type::Bool || x.ty == Type::Bool => Ok(x.cast(ty)),
        ty => Ok(x.bitcast(ty)),
    })
}

/// The least or greatest along `axes`, which are in range and stay with length 1. Of no elements, the identity of `op`.
pub fn extreme(x: &Tensor, op: RedOp, axes: &[usize]) -> Tensor {
    x.transform("reduce", |x| {
        let axes: AxisSet = axes.iter().copied().collect();
        let wide = if x.ty == Type::Bool { x.cast(Type::I8) } else { x.widen() };
        let folded = wide.reduce(op, axes).insert_axes(axes);
        Ok(if x.ty == Type::Bool { folded.binary(Op::Gt, 0.0) } else { folded.cast(x.ty) })
    })
}

/// As [`Tensor::argmax`] along `axis`, which is in range and stays with length 1. An empty axis is no error.
pub fn position_of_greatest(x: &Tensor, axis: usize) -> Tensor {
    x.transform("argmax", |x| Ok(x.position_of(RedOp::Max, axis).insert_axes([axis].into_iter().collect())))
}

/// `x` under `shape`, which has its rank. Lengths that may differ are compared at launch.
pub fn fit(x: &Tensor, shape: &[Dim]) -> Tensor {
    x.transform("fit", |x| Ok(x.fit(&shape.iter().cloned().collect())))
}

/// As [`Tensor::scatter`], but `op` folds each value into its element.
pub fn scatter(x: &Tensor, op: Option<RedOp>, subscripts: Vec<Tensor>, values: &Tensor) -> Tensor {
    x.scatter_by("scatter", op, subscripts, values)
}

/// As [`Tensor::topk`], or the `k` least elements in rising order.
pub fn extremes(x: &Tensor, k: &Dim, axis: isize, greatest: bool) -> [Tensor; 2] {
    x.extremes(k, axis, greatest)
}

/// A seed for [`Tensor::uniform`] and its like that is independent of those for other numbers. Both are integers.
pub fn split_key(seed: &Tensor, number: &Tensor) -> Tensor {
    let words = [seed, number].map(|x| x.astype(DType::U64));
    Tensor::combine("seed", words.each_ref(), |[seed, number]| Ok(crate::ops::split_key(&seed, &number)))
}

/// The integers that `x` was converted from, if it has one element and that is all it is.
pub fn uncast(x: &Tensor) -> Option<Tensor> {
    let x = x.value.as_ref().ok()?.array().ok().filter(|x| x.shape.iter().all(Dim::is_one))?;
    let source = x.sources.first().filter(|source| x.primitive == Primitive::Map(Op::Cvt) && source.ty.is_integer())?;
    Some(Tensor::combine("cast", [], |[]| Ok(source.clone())))
}

/// The elements of `x` in row-major order, if it is a table or one number.
pub fn data(x: &Tensor) -> Option<Data> {
    let x = x.value.as_ref().ok()?.array().ok()?;
    let mut source = &x;
    while source.primitive == Primitive::Reshape || (source.is_only_reshaped() && !source.shape.is_empty()) {
        source = &source.sources[0];
    }
    match &source.primitive {
        Primitive::Array(data) => Some(data.clone()),
        Primitive::Constant(value) => Some(Data::from_bytes(&value.bits().to_le_bytes()[..x.ty.bytes()])),
        _ => None,
    }
}

/// `x * factor + addend`, rounded once. They are floats of one type.
pub fn fma(x: &Tensor, factor: &Tensor, addend: &Tensor) -> Tensor {
    Tensor::combine("fma", [x, factor, addend], |[x, factor, addend]| {
        let shape = [&factor, &addend].iter().try_fold(x.shape.clone(), |all, own| all.broadcast(&own.shape));
        let shape = shape.ok_or_else(|| GraphError::shapes("the shapes do not broadcast together"))?;
        Ok(x.broadcast(&shape).fma(factor.cast(x.ty).broadcast(&shape), addend.cast(x.ty).broadcast(&shape)))
    })
}
