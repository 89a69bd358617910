//! Builds the nodes that move elements to places known from data: gathers, scatters and masks.

use super::Expr;
use crate::{Affine, Atom, Count, Dim, Primitive, Shape};
use lanevm_isa::{Op, RedOp, Type};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

impl Expr {
    /// The `i64` index along `axis`, at each place of `shape`.
    pub fn iota(shape: &Shape, axis: usize) -> Expr {
        let line = Expr::new(Primitive::Iota, &[], Type::I64, [shape[axis].clone()].into_iter().collect());
        line.counting([&shape[axis]]).view(shape.clone(), [Affine::along(axis)])
    }

    /// These integers as `i64` subscripts of an axis of `length` elements. A negative one counts from the end, and one
    /// that is out of range fails the launch with `message`.
    pub fn subscript(&self, length: &Dim, message: &str) -> Expr {
        if matches!(&self.primitive, Primitive::Bounded(_, bound) if bound == length) {
            return self.clone();
        }
        let (index, length) = (self.cast(Type::I64), Expr::length(length));
        let index =
            if self.ty.is_signed() { index.binary(Op::Lt, 0.0).select(&(&index + &length), &index) } else { index };
        let inside = index.bitcast(Type::U64).binary(Op::Lt, length.bitcast(Type::U64));
        match inside.as_constant() {
            Some(holds) if holds.bits() != 0 => index,
            _ => Expr::elementwise(Primitive::Require(message.into()), Type::I64, &[&index, &inside]),
        }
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

    /// For each of `arrays`, its elements where this `bool` is true. All have rank 1 and one length, and so do the
    /// results, whose length depends on data. To select rows, compress an [`iota`](Self::iota) and gather.
    pub fn compress<const N: usize>(&self, arrays: [&Expr; N]) -> [Expr; N] {
        static COUNTED: AtomicU64 = AtomicU64::new(0);
        let serial = COUNTED.fetch_add(1, Ordering::Relaxed);
        let total = self.cast(Type::I64).reduce(RedOp::Add, [0].into_iter().collect());
        let node = Expr::new(Primitive::Count(serial), &[&total], Type::Bool, Shape::default());
        let bound = self.shape[0].as_ref().limit(true);
        let length = Dim::from_atom(Atom::Count(Count { serial, bound, node: Arc::downgrade(&node.0) }));
        let shape: Shape = [length].into_iter().collect();
        let compress = |array: &Expr| Expr::new(Primitive::Compress, &[array, self], array.ty, shape.clone());
        arrays.map(|array| compress(array).counting(shape.iter()))
    }

    /// This node, along with the nodes that give `dims` their values, where those depend on data.
    pub(super) fn counting<'a>(self, dims: impl IntoIterator<Item = &'a Dim>) -> Expr {
        let counts = dims.into_iter().flat_map(|dim| dim.as_ref().counts());
        counts.filter_map(|count| count.node.upgrade()).fold(self, |node, count| node.check(&Expr(count), "count"))
    }
}
