//! The derivatives of reductions and scans. None divides by an element, which may be 0.

use super::indexed::scattered_along;
use super::loops::at_step;
use crate::expr::Expr;
use crate::nn::Looping;
use crate::ops::merge_last;
use crate::{AxisSet, GraphError};
use lanevm_isa::{Op, RedOp};

fn flipped(x: &Expr, axis: usize) -> Expr {
    x.narrow(axis, &(&x.shape[axis] - 1), -1, &x.shape[axis])
}

/// `x` one place further along `axis`, after a 1.
fn delayed(x: &Expr, axis: usize) -> Expr {
    let one = x.literal(1.0).broadcast_to(&x.shape.with(axis, &1.into()));
    let longer = Expr::concatenate(&[one, x.clone()], axis).expect("the ones have the other lengths");
    longer.narrow(axis, &0.into(), 1, &x.shape[axis])
}

/// Whether `x` is the `extreme` of some elements that it is among.
pub(super) fn reaches(x: &Expr, extreme: &Expr) -> Expr {
    x.binary(Op::Eq, extreme) | x.binary(Op::Ne, x)
}

fn inverse(order: &[usize]) -> Vec<usize> {
    (0..order.len()).filter_map(|axis| order.iter().position(|&own| own == axis)).collect()
}

pub(super) fn reduction(op: RedOp, axes: AxisSet, y: &Expr, g: &Expr) -> Result<Expr, GraphError> {
    let x = &y.sources[0];
    let spread = |each: &Expr| each.insert_axes(axes).broadcast_to(&x.shape);
    Ok(match op {
        RedOp::Add => spread(g),
        RedOp::Mul => {
            let lines = merge_last(x, axes)?;
            let last = lines.shape.len() - 1;
            let before = |x: &Expr| delayed(x, last).scan(RedOp::Mul, last);
            let others = before(&lines) * flipped(&before(&flipped(&lines, last)), last);
            let order: Vec<usize> =
                (0..x.shape.len()).filter(|&axis| !axes.contains(axis)).chain(axes.iter()).collect();
            spread(g) * others.reshape(x.permute(&order).shape.clone()).permute(&inverse(&order))
        }
        _ => {
            let hit = reaches(x, &spread(y));
            hit.select(&spread(&(g / hit.cast(x.ty).reduce(RedOp::Add, axes))), 0.0)
        }
    })
}

pub(super) fn scan(op: RedOp, axis: usize, y: &Expr, g: &Expr) -> Result<Expr, GraphError> {
    let x = &y.sources[0];
    Ok(match op {
        RedOp::Add => flipped(&flipped(g, axis).scan(op, axis), axis),
        // From the end, each element's weight is its own cotangent, plus the next one's weight times that element.
        RedOp::Mul => {
            let order: Vec<usize> = [axis].into_iter().chain((0..x.shape.len()).filter(|&own| own != axis)).collect();
            let (looping, shape) = (Looping::new(), x.permute(&order).shape[1..].iter().cloned().collect());
            let [own, element] = [g, x].map(|all| at_step(&flipped(all, axis).permute(&order), &looping.step()));
            let first = x.literal(0.0).broadcast_to(&shape);
            let weight = own + looping.state(0, &first);
            let weights = looping.close(&x.shape[axis], [&[first], &[&weight * element], &[weight]])?.remove(1);
            delayed(y, axis) * flipped(&weights.permute(&inverse(&order)), axis)
        }
        _ => {
            let latest = reaches(x, y).select(&Expr::iota(&x.shape, axis), 0.0).scan(RedOp::Max, axis);
            scattered_along(&x.shape, axis, &latest, g)
        }
    })
}
