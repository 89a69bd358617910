//! Reductions along axes.

use crate::expr::Expr;
use crate::promote::is_real;
use crate::{Axes, AxisSet, GraphError, Tensor};
use lanevm_isa::{Op, RedOp, Scalar, Type};

/// The number of elements that fold into each result, as an `i64`.
fn count(x: &Expr, axes: AxisSet) -> Expr {
    let lengths = axes.iter().filter(|&axis| !x.shape[axis].is_one()).map(|axis| Expr::length(&x.shape[axis]));
    lengths.reduce(|a, b| a * b).unwrap_or_else(|| Expr::constant(Scalar::from_i64(Type::I64, 1)))
}

/// `fold` of `x`, in which small integers and `bool` accumulate in 64 bits, and half floats in `f32`.
pub(super) fn accumulate(x: &Expr, fold: impl FnOnce(Expr) -> Expr) -> Expr {
    let ty = match x.ty {
        ty if is_real(ty) => ty,
        ty if ty.is_unsigned() => Type::U64,
        _ => Type::I64,
    };
    fold(x.cast(ty).widen()).cast(ty)
}

/// `result`, provided that `axes` of `x` have an element that could be the least or greatest.
pub(super) fn unless_empty(result: Expr, op: RedOp, x: &Expr, axes: AxisSet) -> Result<Expr, GraphError> {
    let word = if op == RedOp::Min { "minimum" } else { "maximum" };
    axes.iter().try_fold(result, |result, axis| {
        let error = GraphError::shapes(format!("axis {axis} is empty, so it has no {word}"));
        result.provided_at_most(&1.into(), &x.shape[axis], error)
    })
}

/// `MIN` or `MAX`, as the type `ty` spells it.
pub(super) fn ordering(op: RedOp, ty: Type) -> RedOp {
    match (op, ty) {
        (RedOp::Min, Type::Bool) => RedOp::And,
        (RedOp::Max, Type::Bool) => RedOp::Or,
        _ => op,
    }
}

/// For an empty axis, the identity of `op`.
fn extreme(op: RedOp, x: &Expr, axes: AxisSet) -> Expr {
    x.widen().reduce(ordering(op, x.ty), axes).cast(x.ty)
}

/// Computes `statistic` in `f32` or `f64`. Its result has the type of `x` if that is a float, else `f64`.
pub(super) fn in_floats(x: &Expr, statistic: impl FnOnce(&Expr) -> Expr) -> Expr {
    let ty = if is_real(x.ty) { x.ty } else { Type::F64 };
    statistic(&x.cast(ty).widen()).cast(ty)
}

fn mean(x: &Expr, axes: AxisSet) -> Expr {
    x.reduce(RedOp::Add, axes) / count(x, axes).cast(x.ty)
}

/// Two passes, so that a large mean costs no accuracy.
fn variance(x: &Expr, axes: AxisSet, ddof: f64) -> Expr {
    let deviation = x - mean(x, axes).insert_axes(axes).broadcast(&x.shape);
    let count = count(x, axes);
    let freedom = if ddof == 0.0 { count } else { (count.cast(Type::F64) - ddof).binary(Op::Max, 0.0) };
    (&deviation * &deviation).reduce(RedOp::Add, axes) / freedom.cast(x.ty)
}

impl Tensor {
    pub(super) fn reduction(
        &self,
        name: &str,
        axes: Axes,
        body: impl FnOnce(&Expr, AxisSet) -> Result<Expr, GraphError>,
    ) -> Tensor {
        self.transform(name, |x| {
            let set = axes.resolve(&x.shape)?;
            let result = body(&x, set)?;
            Ok(if axes.keep { result.insert_axes(set) } else { result })
        })
    }

    /// The sum, about as accurate as a pairwise one along any axis. Integers and `bool` give 64-bit integers.
    pub fn sum(&self, axes: impl Into<Axes>) -> Tensor {
        self.reduction("sum", axes.into(), |x, axes| Ok(accumulate(x, |x| x.reduce(RedOp::Add, axes))))
    }

    /// The product. Integers and `bool` give 64-bit integers.
    pub fn prod(&self, axes: impl Into<Axes>) -> Tensor {
        self.reduction("prod", axes.into(), |x, axes| Ok(accumulate(x, |x| x.reduce(RedOp::Mul, axes))))
    }

    /// The least element; NaN if any is. An empty axis is an error.
    pub fn min(&self, axes: impl Into<Axes>) -> Tensor {
        self.extreme_from(false, axes.into(), None)
    }

    /// The greatest element; NaN if any is. An empty axis is an error.
    pub fn max(&self, axes: impl Into<Axes>) -> Tensor {
        self.extreme_from(true, axes.into(), None)
    }

    /// The least or greatest of the elements and of `initial`, with which an axis may be empty.
    pub(crate) fn extreme_from(&self, greatest: bool, axes: Axes, initial: Option<&Tensor>) -> Tensor {
        let (name, op) = if greatest { ("max", RedOp::Max) } else { ("min", RedOp::Min) };
        let Some(initial) = initial else {
            return self.reduction(name, axes, |x, axes| unless_empty(extreme(op, x, axes), op, x, axes));
        };
        let found = self.reduction(name, axes, |x, axes| Ok(extreme(op, x, axes)));
        if greatest { found.maximum(found.full_like(initial)) } else { found.minimum(found.full_like(initial)) }
    }

    /// Whether any element is nonzero.
    pub fn any(&self, axes: impl Into<Axes>) -> Tensor {
        self.reduction("any", axes.into(), |x, axes| Ok(x.cast(Type::Bool).reduce(RedOp::Or, axes)))
    }

    /// Whether every element is nonzero.
    pub fn all(&self, axes: impl Into<Axes>) -> Tensor {
        self.reduction("all", axes.into(), |x, axes| Ok(x.cast(Type::Bool).reduce(RedOp::And, axes)))
    }

    /// The average. Integers and `bool` give `f64`.
    pub fn mean(&self, axes: impl Into<Axes>) -> Tensor {
        self.reduction("mean", axes.into(), |x, axes| Ok(in_floats(x, |x| mean(x, axes))))
    }

    /// The average of the elements that are not NaN.
    pub(crate) fn nanmean(&self, axes: Axes) -> Tensor {
        let average = |x: &Expr, axes| {
            let counts = x.binary(Op::Eq, x);
            counts.select(x, 0.0).reduce(RedOp::Add, axes) / counts.cast(Type::I64).reduce(RedOp::Add, axes).cast(x.ty)
        };
        self.reduction("nanmean", axes, |x, axes| Ok(in_floats(x, |x| average(x, axes))))
    }

    /// The variance: the sum of squared deviations from the mean, over the count less `ddof`.
    pub fn var(&self, axes: impl Into<Axes>, ddof: impl Into<f64>) -> Tensor {
        self.reduction("var", axes.into(), |x, axes| Ok(in_floats(x, |x| variance(x, axes, ddof.into()))))
    }

    /// The standard deviation: the square root of [`var`](Self::var).
    pub fn std(&self, axes: impl Into<Axes>, ddof: impl Into<f64>) -> Tensor {
        let deviation = |x: &Expr, axes| Ok(in_floats(x, |x| super::norm::root(&variance(x, axes, ddof.into()))));
        self.reduction("std", axes.into(), deviation)
    }
}
