//! Operations that depend on the order along an axis: running totals, differences, sorts and ranks.

use super::lengths::natural;
use super::reduce::{accumulate, in_floats, ordering, unless_empty};
use super::reshape::{merge_last, pick};
use crate::expr::Expr;
use crate::{Axes, AxisSet, Dim, GraphError, Sorting, Tensor};
use lanevm_isa::{Op, RedOp, Type};

fn position(op: RedOp, x: &Expr, axes: AxisSet) -> Result<Expr, GraphError> {
    let found = match axes.iter().collect::<Vec<usize>>()[..] {
        [axis] => x.position_of(op, axis),
        _ => merge_last(x, axes).map(|lines| lines.position_of(op, lines.shape.len() - 1))?,
    };
    unless_empty(found, op, x, axes)
}

/// The median along the last axis of `lines`.
fn median(lines: &Expr) -> Expr {
    let axis = lines.shape.len() - 1;
    let length = &lines.shape[axis];
    let is_filled = Dim::from(1).at_most(length) == Some(true);
    let step = if is_filled { Dim::from(1) } else { length.min(1) };
    let sorting = Sorting { axis: axis as u8, descending: false, positions: false, middle: true };
    in_floats(&lines.sort(sorting, &(&step * 3)), |middle| {
        // NaN sorts last. One more of it is the median of an empty line, and lies beyond the elements of any other.
        let filler = middle.literal(f64::NAN).broadcast_to(&lines.shape.with(axis, &1.into()));
        let filled = (!is_filled).then(|| Expr::concatenate(&[middle.clone(), filler], axis)).flatten();
        let [low, high, greatest] = [0, 1, 2].map(|at| pick(filled.as_ref().unwrap_or(middle), axis, &(&step * at)));
        let odd = (Expr::length(length) & 1.0).binary(Op::Eq, 1.0);
        greatest.binary(Op::Eq, &greatest).select(&odd.select(&low, (&low + high) / 2.0), &greatest)
    })
}

impl Tensor {
    /// The running sum along `axis`, added in order. Integers and `bool` give 64-bit integers.
    pub fn cumsum(&self, axis: isize) -> Tensor {
        self.transform("cumsum", |x| x.shape.axis(axis).map(|axis| accumulate(&x, |x| x.scan(RedOp::Add, axis))))
    }

    /// The running product along `axis`. Integers and `bool` give 64-bit integers.
    pub fn cumprod(&self, axis: isize) -> Tensor {
        self.transform("cumprod", |x| x.shape.axis(axis).map(|axis| accumulate(&x, |x| x.scan(RedOp::Mul, axis))))
    }

    /// The least or greatest element so far along `axis`; NaN from the first NaN on.
    pub(crate) fn running_extreme(&self, name: &str, op: RedOp, axis: isize) -> Tensor {
        self.transform(name, |x| Ok(x.widen().scan(ordering(op, x.ty), x.shape.axis(axis)?).cast(x.ty)))
    }

    /// Each element along `axis` less the one before it. For `bool`, whether the two differ.
    pub fn diff(&self, axis: isize) -> Tensor {
        self.transform("diff", |x| {
            let axis = x.shape.axis(axis)?;
            let length = (&x.shape[axis] - 1).max(0);
            let [earlier, later] = [0, 1].map(|start| x.narrow(axis, &start.into(), 1, &length).widen());
            Ok(later.binary(if x.ty == Type::Bool { Op::Xor } else { Op::Sub }, earlier).cast(x.ty))
        })
    }

    /// The `i64` position of the first least element, or of the first NaN. Several axes count in row-major order.
    pub fn argmin(&self, axes: impl Into<Axes>) -> Tensor {
        self.reduction("argmin", axes.into(), |x, axes| position(RedOp::Min, x, axes))
    }

    /// The `i64` position of the first greatest element, or of the first NaN. Several axes count in row-major order.
    pub fn argmax(&self, axes: impl Into<Axes>) -> Tensor {
        self.reduction("argmax", axes.into(), |x, axes| position(RedOp::Max, x, axes))
    }

    /// In rising order along `axis`, with -0 before +0 and NaN last.
    pub fn sort(&self, axis: isize) -> Tensor {
        self.ordered("sort", axis, None, false, false)
    }

    /// The `i64` positions that put each line along `axis` in rising order. Equal elements keep their order.
    pub fn argsort(&self, axis: isize) -> Tensor {
        self.ordered("argsort", axis, None, false, true)
    }

    /// The `k` greatest elements along `axis` in falling order, and their `i64` positions.
    ///
    /// NaN is above all numbers, and of equal elements the first comes first.
    pub fn topk(&self, k: impl Into<Dim>, axis: isize) -> [Tensor; 2] {
        self.extremes(&k.into(), axis, true)
    }

    pub(crate) fn extremes(&self, k: &Dim, axis: isize, greatest: bool) -> [Tensor; 2] {
        let positions = self.ordered("topk", axis, Some(k), greatest, true);
        let values = Tensor::combine("topk", [self, &positions], |[x, at]| Ok(x.take_along(x.shape.axis(axis)?, &at)));
        [values, positions]
    }

    /// The first `count` of each line in order, or all.
    pub(crate) fn ordered(
        &self,
        name: &str,
        axis: isize,
        count: Option<&Dim>,
        descending: bool,
        positions: bool,
    ) -> Tensor {
        self.transform(name, |x| {
            let axis = x.shape.axis(axis)?;
            let (length, count) = (&x.shape[axis], count.unwrap_or(&x.shape[axis]));
            if count.at_most(length) == Some(false) {
                return Err(GraphError::shapes(format!(
                    "axis {axis} of shape {} has fewer than {count} elements",
                    x.shape
                )));
            }
            let error = GraphError::shapes(format!("{name}: axis {axis} has fewer than k elements"));
            let x = natural(x.provided_at_most(count, length, error)?, count, "k")?;
            Ok(x.sort(Sorting { axis: axis as u8, descending, positions, middle: false }, count))
        })
    }

    /// The middle element in order, or the mean of the middle two; NaN if any is. Integers and `bool` give `f64`.
    pub fn median(&self, axes: impl Into<Axes>) -> Tensor {
        self.reduction("median", axes.into(), |x, axes| Ok(median(&merge_last(x, axes)?)))
    }
}
