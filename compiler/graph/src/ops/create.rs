//! Arrays that are made from a shape and a few numbers.

use super::lengths::{formula, stretch, with_shape};
use super::{broadcast, known};
use crate::expr::Expr;
use crate::long::is_modest;
use crate::promote::{common_type, is_real};
use crate::tensor::{Value, real};
use crate::{Counts, Dim, GraphError, Shape, Tensor};
use lanevm_isa::{DType, Op, Scalar, Type};

/// The row's index plus `offset`, compared by `op` with the column's, over the last two axes of `shape`.
pub(super) fn against_diagonal(shape: &Shape, op: Op, offset: &Dim) -> Expr {
    let beyond = Expr::iota(shape, shape.len() - 1) - Expr::iota(shape, shape.len() - 2);
    Expr::length(offset).binary(op, beyond)
}

fn count_by_integers([start, stop, step]: [Dim; 3]) -> Result<Expr, GraphError> {
    let (span, stride) = match (Dim::from(1).at_most(&step), step.at_most(-1)) {
        (Some(true), _) => (&stop - &start, step.clone()),
        (_, Some(true)) => (&start - &stop, Dim::from(0) - &step),
        _ if step.depends_on_data() => return count_by_any_step([start, stop, step]),
        _ => return Err(GraphError::shapes("the step may not be 0")),
    };
    if [&start, &step].iter().any(|dim| dim.as_ref().as_constant().is_some_and(|value| i64::try_from(value).is_err())) {
        return Err(GraphError::types("the start and the step must fit i64"));
    }
    let count = (span + &stride - 1).floor_div(&stride).max(0);
    with_shape([&count], |shape| {
        let first = Expr::length(&start);
        let counted = Expr::iota(shape, 0) * Expr::length(&step) + &first;
        if is_modest(&stop) || start.size() == Some(0) {
            return Ok(counted);
        }
        // The end is computed as a size, which fails if it does not fit. So the elements before it do not wrap.
        let (end, order) = if step == stride { (&stop - 1, Op::Le) } else { (&stop + 1, Op::Ge) };
        let in_order = first.binary(order, Expr::length(&end)) | Expr::length(&count).binary(Op::Eq, 0.0);
        counted.checked(&in_order, GraphError::types("integer overflow: the end does not fit i64"))
    })
}

/// For a step whose sign only a launch can tell.
fn count_by_any_step([start, stop, step]: [Dim; 3]) -> Result<Expr, GraphError> {
    let (span, stride) = (Expr::length(&(stop - &start)), Expr::length(&step));
    let stride = stride.required(&stride.binary(Op::Ne, 0.0), "arange: the step may not be 0");
    let is_inexact = span.binary(Op::Rem, &stride).binary(Op::Ne, 0.0);
    let count = (span / &stride + is_inexact.cast(Type::I64)).binary(Op::Max, 0.0);
    let count = Dim::derived(&[&step], &count, None);
    with_shape([count], |shape| Ok(Expr::iota(shape, 0) * stride + Expr::length(&start)))
}

fn count_by_floats([start, stop, step]: [f64; 3], ty: Type) -> Result<Expr, GraphError> {
    let count = ((stop - start) / step).ceil();
    if step == 0.0 || !count.is_finite() {
        return Err(GraphError::shapes(format!("the steps of {step} from {start} to {stop} cannot be counted")));
    }
    let first_two = [start, start + step].map(|value| Expr::constant(Scalar::from_f64(ty, value)));
    progression(first_two, &Dim::signed(count.max(0.0) as i128))
}

/// As in NumPy, the first two elements are rounded to their type, and the rest go on by their difference.
fn progression([first, second]: [Expr; 2], count: &Dim) -> Result<Expr, GraphError> {
    with_shape([count], |shape| {
        let index = Expr::iota(shape, 0);
        let start = first.widen();
        let later = (index.cast(start.ty) * (second.widen() - &start) + &start).cast(first.ty);
        Ok(index.binary(Op::Eq, 0.0).select(&first, index.binary(Op::Eq, 1.0).select(&second, later)))
    })
}

impl Tensor {
    /// An array of zeros.
    pub fn zeros(dtype: DType, shape: impl IntoIterator<Item: Into<Dim>>) -> Tensor {
        Tensor::filled("zeros", dtype, shape, false.into())
    }

    /// An array of ones.
    pub fn ones(dtype: DType, shape: impl IntoIterator<Item: Into<Dim>>) -> Tensor {
        Tensor::filled("ones", dtype, shape, true.into())
    }

    /// `value`, converted to `dtype` and broadcast to `shape`.
    pub fn full(dtype: DType, shape: impl IntoIterator<Item: Into<Dim>>, value: impl Into<Tensor>) -> Tensor {
        Tensor::filled("full", dtype, shape, value.into())
    }

    fn filled(name: &str, dtype: DType, shape: impl IntoIterator<Item: Into<Dim>>, value: Tensor) -> Tensor {
        Tensor::derive(name, [&value], |[value]| {
            with_shape(shape, |shape| stretch(&value.convert(real(dtype)?)?, shape)).map(Value::Array)
        })
    }

    /// `value`, in the type and shape of this tensor.
    #[doc(alias = "zeros_like", alias = "ones_like")]
    pub fn full_like(&self, value: impl Into<Tensor>) -> Tensor {
        Tensor::derive("full_like", [self, &value.into()], |[like, value]| {
            let like = like.array()?;
            Ok(Value::Array(stretch(&value.convert(like.ty)?, &like.shape)?.keeping(&like)))
        })
    }

    /// `start`, `start + step` and so on, short of `stop`: `i64` for integers and [`Dim`]s, `f64` if any is a float.
    ///
    /// The three are numbers, and not arrays, since they decide the result's length.
    pub fn arange(start: impl Into<Tensor>, stop: impl Into<Tensor>, step: impl Into<Tensor>) -> Tensor {
        Tensor::arange_of([&start.into(), &stop.into(), &step.into()], None)
    }

    pub(crate) fn arange_of(numbers: [&Tensor; 3], dtype: Option<DType>) -> Tensor {
        let ty = dtype.map(Type::from);
        Tensor::derive("arange", numbers, |values| {
            let counted = match (values.map(|value| formula(value, &mut |_| None)), numbers.map(known)) {
                _ if ty == Some(Type::Bool) => return Err(GraphError::types("cannot count in bool")),
                ([Some(start), Some(stop), Some(step)], _) => count_by_integers([start, stop, step])?,
                (_, [Some(start), Some(stop), Some(step)]) => {
                    count_by_floats([start, stop, step], ty.unwrap_or(Type::F64))?
                }
                _ => return Err(GraphError::types("the start, stop and step must be known before the launch")),
            };
            Ok(Value::Array(counted.cast(ty.unwrap_or(counted.ty))))
        })
    }

    /// The same for floats of rank 0 that only a launch knows.
    pub(crate) fn arange_by_data([start, stop, step]: [&Tensor; 3], dtype: Option<DType>, counts: &Counts) -> Tensor {
        let ty = dtype.map_or(Type::F64, Type::from);
        let steps = ((stop - start) / step).astype(DType::F64).ceil().transform("arange", |steps| {
            if !steps.shape.is_empty() {
                return Err(GraphError::shapes("the start, stop and step must be numbers"));
            }
            let is_finite = steps.unary(Op::Abs).binary(Op::Lt, f64::INFINITY);
            let steps = steps.required(&is_finite, "arange: the steps cannot be counted");
            Ok(steps.binary(Op::Max, 0.0).cast(Type::I64))
        });
        let count = counts.length(&steps).unwrap_or(0.into());
        Tensor::combine("arange", [start, &(start + step), &steps], |[first, second, _]| match ty {
            Type::Bool => Err(GraphError::types("cannot count in bool")),
            _ => progression([first.cast(ty), second.cast(ty)], &count),
        })
    }

    /// `count` evenly spaced floats from `start` to `stop`, both included, along a new first axis.
    pub fn linspace(start: impl Into<Tensor>, stop: impl Into<Tensor>, count: impl Into<Dim>) -> Tensor {
        Tensor::linspace_of(&start.into(), &stop.into(), &count.into(), true)
    }

    pub(crate) fn linspace_of(start: &Tensor, stop: &Tensor, count: &Dim, endpoint: bool) -> Tensor {
        Tensor::derive("linspace", [start, stop], |values @ [start, stop]| {
            let ty = Some(common_type(&values)).filter(|&ty| is_real(ty)).unwrap_or(Type::F64);
            let [start, stop] = broadcast([start.convert(ty)?.widen(), stop.convert(ty)?.widen()])?;
            let span = &stop - &start;
            let spaced = with_shape([count].into_iter().chain(span.shape.iter()), |shape| {
                let (index, gaps) = (Expr::iota(shape, 0), Expr::length(&(count - usize::from(endpoint))));
                let gaps = gaps.binary(Op::Max, 1.0);
                let step = &span / gaps.cast(span.ty);
                let points = index.cast(span.ty) * step.broadcast(shape) + start.broadcast(shape);
                Ok(index.binary(Op::Eq, gaps).select(&stop.broadcast(shape), points))
            });
            Ok(Value::Array(spaced?.cast(ty)))
        })
    }

    /// A matrix of zeros with ones on the diagonal that lies `offset` above the main one.
    pub fn eye(dtype: DType, rows: impl Into<Dim>, columns: impl Into<Dim>, offset: isize) -> Tensor {
        Tensor::eye_of(dtype, [&rows.into(), &columns.into()], &offset.into())
    }

    pub(crate) fn eye_of(dtype: DType, shape: [&Dim; 2], offset: &Dim) -> Tensor {
        Tensor::combine("eye", [], |[]| {
            with_shape(shape, |shape| Ok(against_diagonal(shape, Op::Eq, offset).cast(real(dtype)?)))
        })
    }
}
