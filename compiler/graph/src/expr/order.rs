//! Builds the nodes that depend on the order along an axis: scans, sorts and the positions of extremes.

use super::Expr;
use crate::{Dim, Primitive, Sorting};
use lanevm_isa::{Op, RedOp, Type};

impl Expr {
    /// The running fold along `axis`. The type has arithmetic.
    pub fn scan(&self, op: RedOp, axis: usize) -> Expr {
        if self.shape[axis].is_one() {
            return self.clone();
        }
        Expr::new(Primitive::Scan(op, axis as u8), &[self], self.ty, self.shape.clone())
    }

    /// The `count` elements of the order that `sorting` asks for. Any type will do.
    pub fn sort(&self, sorting: Sorting, count: &Dim) -> Expr {
        let axis = usize::from(sorting.axis);
        let shape = self.shape.with(axis, count);
        if self.shape[axis].is_one() {
            let all = if sorting.positions { Expr::iota(&self.shape, axis) } else { self.clone() };
            return if sorting.middle { all.broadcast_to(&shape) } else { all.narrow(axis, &Dim::from(0), 1, count) };
        }
        let ty = if sorting.positions { Type::I64 } else { self.ty };
        Expr::new(Primitive::Sort(sorting), &[self], ty, shape).counting([count])
    }

    /// The `i64` position along `axis` of the first least or greatest element, for `op` `Min` or `Max`; or of the first
    /// NaN. The axis leaves the shape, and is not empty. Any type will do.
    pub fn position_of(&self, op: RedOp, axis: usize) -> Expr {
        let shape = self.shape.iter().enumerate().filter(|kept| kept.0 != axis).map(|kept| kept.1.clone()).collect();
        if self.shape[axis].is_one() {
            return Expr::iota(&self.shape, axis).reshape(shape).keeping(self);
        }
        let (op, source) = match (op, self.ty) {
            (RedOp::Min, Type::Bool) => (RedOp::Max, self.binary(Op::Xor, self.literal(1.0))),
            _ => (op, self.widen()),
        };
        Expr::new(Primitive::Position(op, axis as u8), &[&source], Type::I64, shape)
    }
}
