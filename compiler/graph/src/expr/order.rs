//! Builds the nodes that depend on the order along an axis: scans, sorts and the positions of extremes.

use super::Expr;
use crate::{AxisSet, Dim, Primitive, Sorting};
use lanevm_isa::{Op, RedOp, Type};

impl Expr {
    /// The running fold along `axis`. The type has arithmetic.
    pub fn scan(&self, op: RedOp, axis: usize) -> Expr {
        if self.shape[axis].is_one() {
            return self.clone();
        }
        Expr::new(Primitive::Scan(op, axis as u8), &[self], self.ty, self.shape.clone())
    }

    /// The first `count` elements of the order along `sorting.axis`, which has at least as many. Any type will do.
    pub fn sort(&self, sorting: Sorting, count: &Dim) -> Expr {
        let axis = usize::from(sorting.axis);
        let shape = self.shape.with(axis, count);
        if self.shape[axis].is_one() {
            let all = if sorting.positions { Expr::iota(&self.shape, axis) } else { self.clone() };
            return all.narrow(axis, &Dim::from(0), 1, count);
        }
        let source = self.widen();
        let ty = if sorting.positions { Type::I64 } else { source.ty };
        let sorted = Expr::new(Primitive::Sort(sorting), &[&source], ty, shape).counting([count]);
        if sorting.positions { sorted } else { sorted.cast(self.ty) }
    }

    /// The `i64` position along `axis` of the first least or greatest element, for `op` `Min` or `Max`; or of the first
    /// NaN. The axis leaves the shape, and is not empty. Any type will do.
    pub fn position_of(&self, op: RedOp, axis: usize) -> Expr {
        let axes: AxisSet = [axis].into_iter().collect();
        let x = if self.ty == Type::Bool { self.cast(Type::U8) } else { self.widen() };
        let hit = x.binary(Op::Eq, x.reduce(op, axes).insert_axes(axes).broadcast(&x.shape));
        let hit = if x.ty.is_float() { hit | x.binary(Op::Ne, &x) } else { hit };
        // Positions that are no wider than the elements fill as many lanes.
        let narrow = x.ty.bits() <= 32 && x.shape[axis].at_most(Dim::signed(i32::MAX)) == Some(true);
        let ty = if narrow { Type::I32 } else { Type::I64 };
        let none = Expr::constant(RedOp::Min.identity(ty));
        hit.select(&Expr::iota(&x.shape, axis).cast(ty), none).reduce(RedOp::Min, axes).cast(Type::I64)
    }
}
