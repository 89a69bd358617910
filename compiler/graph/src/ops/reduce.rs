//! Reductions along axes.

use crate::expr::Expr;
use crate::promote::is_real;
use crate::tensor::Value;
use crate::{Axes, AxisSet, GraphError, Tensor};
use lanevm_isa::{Op, RedOp, Scalar, Type};

/// The number of elements that fold into each result, as an `i64`.
fn count(x: &Expr, axes: AxisSet) -> Expr {
    let lengths = axes.iter().filter(|&axis| !x.shape[axis].is_one()).map(|axis| Expr::length(&x.shape[axis]));
    lengths.reduce(|a, b| a * b).unwrap_or_else(|| Expr::constant(Scalar::from_i64(Type::I64, 1)))
}

/// Small integers and `bool` accumulate in 64 bits.
fn accumulate(op: RedOp, x: &Expr, axes: AxisSet) -> Expr {
    let ty = match x.ty {
        ty if is_real(ty) => ty,
        ty if ty.is_unsigned() => Type::U64,
        _ => Type::I64,
    };
    x.cast(ty).widen().reduce(op, axes).cast(ty)
}

fn extreme(op: RedOp, x: &Expr, axes: AxisSet) -> Result<Expr, GraphError> {
    let (on_bool, word) = if op == RedOp::Min { (RedOp::And, "minimum") } else { (RedOp::Or, "maximum") };
    let result = x.widen().reduce(if x.ty == Type::Bool { on_bool } else { op }, axes).cast(x.ty);
    axes.iter().try_fold(result, |result, axis| {
        let filled = Expr::length(&x.shape[axis]).binary(Op::Gt, 0.0);
        result.checked(&filled, GraphError::shapes(format!("axis {axis} is empty, so it has no {word}")))
    })
}

/// Computes `statistic` in `f32` or `f64`. Its result has the type of `x` if that is a float, else `f64`.
fn in_floats(x: &Expr, statistic: impl FnOnce(&Expr) -> Expr) -> Expr {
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
    fn reduction(
        &self,
        name: &str,
        axes: Axes,
        body: impl FnOnce(&Expr, AxisSet) -> Result<Expr, GraphError>,
    ) -> Tensor {
        Tensor::derive(name, [self], |[value]| {
            let x = value.array()?;
            let set = axes.resolve(&x.shape)?;
            let result = body(&x, set)?;
            Ok(Value::Array(if axes.keep { result.insert_axes(set) } else { result }))
        })
    }

    /// The sum, about as accurate as a pairwise one along any axis. Integers and `bool` give 64-bit integers.
    pub fn sum(&self, axes: impl Into<Axes>) -> Tensor {
        self.reduction("sum", axes.into(), |x, axes| Ok(accumulate(RedOp::Add, x, axes)))
    }

    /// The product. Integers and `bool` give 64-bit integers.
    pub fn prod(&self, axes: impl Into<Axes>) -> Tensor {
        self.reduction("prod", axes.into(), |x, axes| Ok(accumulate(RedOp::Mul, x, axes)))
    }

    /// The least element; NaN if any is. An empty axis is an error.
    pub fn min(&self, axes: impl Into<Axes>) -> Tensor {
        self.reduction("min", axes.into(), |x, axes| extreme(RedOp::Min, x, axes))
    }

    /// The greatest element; NaN if any is. An empty axis is an error.
    pub fn max(&self, axes: impl Into<Axes>) -> Tensor {
        self.reduction("max", axes.into(), |x, axes| extreme(RedOp::Max, x, axes))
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

    /// The variance: the sum of squared deviations from the mean, over the count less `ddof`.
    pub fn var(&self, axes: impl Into<Axes>, ddof: impl Into<f64>) -> Tensor {
        self.reduction("var", axes.into(), |x, axes| Ok(in_floats(x, |x| variance(x, axes, ddof.into()))))
    }

    /// The standard deviation: the square root of [`var`](Self::var).
    pub fn std(&self, axes: impl Into<Axes>, ddof: impl Into<f64>) -> Tensor {
        let deviation = |x: &Expr, axes| Ok(in_floats(x, |x| variance(x, axes, ddof.into()).unary(Op::Sqrt)));
        self.reduction("std", axes.into(), deviation)
    }
}
