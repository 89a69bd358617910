//! The derivatives of what moves elements to places that are known from data.

use super::folds::reaches;
use crate::expr::Expr;
use crate::{Dim, Primitive, Shape, Sorting};
use lanevm_isa::{Op, RedOp, Type};

/// An array of `shape` that has the sum of the elements of `g` that `indices` send to each place.
pub(super) fn scattered(shape: &Shape, indices: &[Expr], g: &Expr) -> Expr {
    g.literal(0.0).broadcast_to(shape).scatter(Some(RedOp::Add), indices, g)
}

/// The same, where elements move only along `axis`.
pub(super) fn scattered_along(shape: &Shape, axis: usize, positions: &Expr, g: &Expr) -> Expr {
    let index = |own: usize| if own == axis { positions.clone() } else { Expr::iota(&g.shape, own) };
    scattered(shape, &(0..shape.len()).map(index).collect::<Vec<Expr>>(), g)
}

pub(super) fn sort(sorting: Sorting, y: &Expr, g: &Expr) -> Expr {
    let (x, axis) = (&y.sources[0], usize::from(sorting.axis));
    scattered_along(&x.shape, axis, &x.sort(Sorting { positions: true, ..sorting }, &y.shape[axis]), g)
}

pub(super) fn compress(y: &Expr, g: &Expr) -> Expr {
    let (shape, mask) = (&y.sources[0].shape, &y.sources[1]);
    scattered(shape, &[Expr::new(Primitive::Compress, &[&Expr::iota(shape, 0), mask], Type::I64, y.shape.clone())], g)
}

/// The cotangent of a scatter's array, at `position` 0, or of its updates.
pub(super) fn scatter(op: Option<RedOp>, y: &Expr, position: usize, g: &Expr) -> Expr {
    let (x, updates, indices) = (&y.sources[position], &y.sources[1], &y.sources[2..]);
    // What an array has at the place of each element of `x`.
    let met = |all: &Expr| if position == 0 { all.clone() } else { all.gather(&updates.shape, indices) };
    // For each place, the fold of something about its own element and about each of its updates.
    let folded = |op, about: &dyn Fn(&Expr, &Expr) -> Expr| {
        about(&y.sources[0], y).scatter(Some(op), indices, &about(updates, &y.gather(&updates.shape, indices)))
    };
    match op {
        Some(RedOp::Add) => met(g),
        None if position == 0 => g.scatter(None, indices, &g.literal(0.0).broadcast_to(&updates.shape)),
        None => {
            let line = [Dim::product(updates.shape.iter())].into_iter().collect();
            let turn = Expr::iota(&line, 0).reshape(updates.shape.clone());
            let last = turn.literal(0.0).broadcast_to(&y.shape).scatter(None, indices, &turn);
            met(&last).binary(Op::Eq, turn).select(&met(g), 0.0)
        }
        // The product of the others is that of the nonzero ones, times their zero if they have just one.
        Some(RedOp::Mul) => {
            let is_zero = |x: &Expr| x.binary(Op::Eq, 0.0);
            let nonzero = |x: &Expr, _: &Expr| is_zero(x).select(&x.literal(1.0), x);
            let count = |x: &Expr, _: &Expr| is_zero(x).cast(Type::I64);
            let zero = |x: &Expr, _: &Expr| is_zero(x).select(x, 0.0);
            let zeros = met(&folded(RedOp::Add, &count)) - count(x, x);
            let single = zeros.binary(Op::Eq, 1.0).select(&(met(&folded(RedOp::Add, &zero)) - zero(x, x)), 0.0);
            let others = met(&folded(RedOp::Mul, &nonzero)) / nonzero(x, x);
            met(g) * others * zeros.binary(Op::Eq, 0.0).select(&x.literal(1.0), single)
        }
        Some(_) => {
            let ties = folded(RedOp::Add, &|x, extreme| reaches(x, extreme).cast(x.ty));
            reaches(x, &met(y)).select(&met(&(g / ties)), 0.0)
        }
    }
}
