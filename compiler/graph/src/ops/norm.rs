//! Norms, and the logarithm of a sum of exponentials.

use super::reduce::{in_floats, unless_empty};
use crate::expr::Expr;
use crate::promote::least_float;
use crate::{Axes, AxisSet, GraphError, Tensor};
use lanevm_isa::{Op, RedOp};

/// The square root of a sum of squares. Its gradient at 0 is 0, as that of `abs` is.
pub(super) fn root(squares: &Expr) -> Expr {
    squares.unary(Op::Sqrt).with_slope(squares, |_, y| {
        let is_zero = y.binary(Op::Eq, 0.0);
        is_zero.select(&y.literal(0.0), y.literal(0.5) / is_zero.select(&y.literal(1.0), y))
    })
}

/// The `p`-norm of floats.
fn norm(x: &Expr, p: f64, axes: AxisSet) -> Expr {
    let (size, total) = (x.unary(Op::Abs), |terms: Expr| terms.reduce(RedOp::Add, axes));
    match p {
        0.0 => total(x.binary(Op::Ne, 0.0).cast(x.ty)),
        1.0 => total(size),
        2.0 => root(&total(x * x)),
        f64::INFINITY => size.reduce(RedOp::Max, axes).binary(Op::Max, 0.0),
        f64::NEG_INFINITY => size.reduce(RedOp::Min, axes),
        _ => total(super::arithmetic::float_power(&size, &size.literal(p))).binary(Op::Pow, 1.0 / p),
    }
}

impl Tensor {
    /// The `p`-norm of the elements along `axes`: `sum(abs(x) ** p) ** (1 / p)`. Integers and `bool` give `f64`.
    ///
    /// A `p` of 0 counts the elements that are not zero, and the infinities give the greatest and least magnitude.
    #[doc(alias = "vector_norm")]
    pub fn norm(&self, axes: impl Into<Axes>, p: impl Into<f64>) -> Tensor {
        let p = p.into();
        self.reduction("norm", axes.into(), |x, axes| {
            let result = in_floats(x, |x| norm(x, p, axes));
            if p == f64::NEG_INFINITY { unless_empty(result, RedOp::Min, x, axes) } else { Ok(result) }
        })
    }

    /// The greatest sum of magnitudes along `summed` over the axis `other`, or for a negative `p` the least.
    pub(crate) fn operator_norm(&self, summed: isize, other: isize, p: f64, keep: bool) -> Tensor {
        self.reduction("norm", Axes { keep, ..Axes::from([summed, other]) }, |x, both| {
            let [summed, other]: [AxisSet; 2] =
                [x.shape.axis(summed)?, x.shape.axis(other)?].map(|axis| [axis].into_iter().collect());
            let result = in_floats(x, |x| norm(&norm(x, 1.0, summed).insert_axes(summed), p * f64::INFINITY, both));
            if p < 0.0 { unless_empty(result, RedOp::Min, x, other) } else { Ok::<_, GraphError>(result) }
        })
    }

    /// `log(sum(exp(x)))`, without overflow. That of no elements is `-inf`.
    pub fn logsumexp(&self, axes: impl Into<Axes>) -> Tensor {
        self.reduction("logsumexp", axes.into(), |x, axes| {
            let ty = least_float(x.ty);
            let x = x.cast(ty).widen();
            let peak = x.reduce(RedOp::Max, axes);
            let shift = peak.unary(Op::Abs).binary(Op::Lt, f64::INFINITY).select(&peak, 0.0).frozen();
            let terms = (&x - shift.insert_axes(axes).broadcast(&x.shape)).unary(Op::Exp);
            Ok((terms.reduce(RedOp::Add, axes).unary(Op::Log) + shift).cast(ty))
        })
    }
}
