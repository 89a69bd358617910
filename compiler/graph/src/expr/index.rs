//! Builds the nodes that move elements to places known from data: gathers, scatters and masks.

use super::Expr;
use crate::{Affine, Count, Dim, Primitive, Shape};
use lanevm_isa::{Op, RedOp, Scalar, Type};

impl Expr {
    /// The `i64` index along `axis`, at each place of `shape`.
    pub fn iota(shape: &Shape, axis: usize) -> Expr {
        let line = Expr::new(Primitive::Iota, &[], Type::I64, [shape[axis].clone()].into_iter().collect());
        line.counting([&shape[axis]]).view(shape.clone(), [Affine::along(axis)])
    }

    /// These integers as `i64` subscripts of an axis of `length` elements. A negative one counts from the end. One that
    /// is out of range fails the launch, with an error that calls the axis `what`.
    pub fn subscript(&self, length: &Dim, what: &str) -> Expr {
        if matches!(&self.bare().primitive, Primitive::Bounded(_, bound) if bound == length) {
            return self.clone();
        }
        // A `u64` must not wrap to a negative index.
        let greatest = Expr::constant(Scalar::from_i64(self.ty, i64::MAX));
        let index = if self.ty == Type::U64 { self.binary(Op::Min, greatest) } else { self.clone() }.cast(Type::I64);
        if let Some((index, length)) = index.as_constant().map(Scalar::to_i128).zip(length.as_ref().as_constant())
            && (-length..length).contains(&index)
        {
            return Expr::length(&Dim::signed(index.rem_euclid(length)));
        }
        Expr::elementwise(Primitive::Bounded(what.into(), length.clone()), Type::I64, &[&index]).counting([length])
    }

    /// This node, of which computing an element fails with `message` unless `condition` holds there.
    pub fn required(&self, condition: &Expr, message: &str) -> Expr {
        Expr::elementwise(Primitive::Require(message.into()), self.ty, &[self, condition])
    }

    /// `self[indices[0][p], indices[1][p], ...]` at each place `p` of `shape`, to which the indices broadcast.
    ///
    /// There is one for each axis: a [`subscript`](Self::subscript), or an [`iota`](Self::iota), which costs nothing.
    pub fn gather(&self, shape: &Shape, indices: &[Expr]) -> Expr {
        debug_assert_eq!(indices.len(), self.shape.len());
        let indices: Vec<Expr> = indices.iter().map(|index| index.broadcast(shape)).collect();
        let sources: Vec<&Expr> = [self].into_iter().chain(&indices).collect();
        Expr::new(Primitive::Gather, &sources, self.ty, shape.clone()).counting(shape.iter())
    }

    /// The elements at `indices` along `axis`. Along the other axes, `indices` has this node's lengths.
    pub fn take_along(&self, axis: usize, indices: &Expr) -> Expr {
        let index = |own: usize| if own == axis { indices.clone() } else { Expr::iota(&indices.shape, own) };
        self.gather(&indices.shape, &(0..self.shape.len()).map(index).collect::<Vec<Expr>>())
    }

    /// A copy in which the elements that [`gather`](Self::gather) would read for the shape of `updates` are set to
    /// those, or folded with them by `op`, in row-major order.
    pub fn scatter(&self, op: Option<RedOp>, indices: &[Expr], updates: &Expr) -> Expr {
        debug_assert_eq!((indices.len(), updates.ty), (self.shape.len(), self.ty));
        let indices: Vec<Expr> = indices.iter().map(|index| index.broadcast(&updates.shape)).collect();
        let sources: Vec<&Expr> = [self, updates].into_iter().chain(&indices).collect();
        Expr::new(Primitive::Scatter(op), &sources, self.ty, self.shape.clone())
    }

    /// The number of elements of this `bool` vector that are true, as an `i64`.
    pub fn total(&self) -> Expr {
        self.cast(Type::I64).reduce(RedOp::Add, [0].into_iter().collect())
    }

    /// The elements of the vector `array` where this `bool`, which has its length, is true. `count` is their number, if
    /// that has a count already. To select rows, compress an [`iota`](Self::iota) and gather.
    pub fn compress(&self, array: &Expr, count: Option<&Dim>) -> Expr {
        let counted = || Count::of(&self.total()).of_mask(self).dim();
        let shape: Shape = [count.cloned().unwrap_or_else(counted)].into_iter().collect();
        Expr::new(Primitive::Compress, &[array, self], array.ty, shape.clone()).counting(shape.iter())
    }

    /// This node, along with the nodes that give `dims` their values, where those depend on data.
    pub fn counting<'a>(self, dims: impl IntoIterator<Item = &'a Dim>) -> Expr {
        let mut counts: Vec<&Count> = dims.into_iter().flat_map(|dim| dim.as_ref().counts()).collect();
        counts.sort_unstable();
        counts.dedup();
        counts.into_iter().fold(self, |node, count| node.check(count.node(), "count"))
    }
}
