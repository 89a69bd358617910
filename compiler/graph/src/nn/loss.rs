//! The losses of training, with PyTorch's conventions.

use super::{apply, require_floats, shaped};
use crate::expr::Expr;
use crate::grad::Pull;
use crate::ops::{softmax, softplus};
use crate::promote::is_real;
use crate::{AxisSet, Dim, GraphError, Primitive, Tensor};
use lanevm_isa::{Op, RedOp, Type};

/// The class that PyTorch passes over, as at a padded position.
const IGNORED: f64 = -100.0;

/// PyTorch's bounds on the logarithm of a probability, and on the denominator of its derivative.
const LEAST_LOGARITHM: f64 = -100.0;
const LEAST_SPREAD: f64 = 1e-12;

/// What becomes of the losses of the single elements or samples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reduction {
    /// Their mean, as by default in PyTorch.
    #[default]
    Mean,
    /// Their sum.
    Sum,
    /// They are the result.
    None,
}

impl Reduction {
    /// `count` is the number of losses that a mean is over, unless that is all.
    fn of(self, losses: Expr, count: Option<Expr>) -> Expr {
        let total = losses.reduce(RedOp::Add, (0..losses.shape.len()).collect());
        match self {
            Reduction::Mean => {
                total / count.unwrap_or_else(|| Expr::length(&Dim::product(losses.shape.iter()))).cast(losses.ty)
            }
            Reduction::Sum => total,
            Reduction::None => losses,
        }
    }
}

/// A loss for each element. The shapes must be equal: one that broadcasts is nearly always a mistake.
fn pointwise(name: &str, operands: [&Tensor; 2], reduction: Reduction, loss: fn(Expr, Expr) -> Expr) -> Tensor {
    apply(name, operands, [], |[x, target], []| {
        require_floats(&x)?;
        Ok(reduction.of(loss(x.clone(), shaped(&target, "target", &x.shape)?), None))
    })
}

/// The squared difference between `input` and `target`, which have one shape.
pub fn mse_loss(input: &Tensor, target: &Tensor, reduction: Reduction) -> Tensor {
    pointwise("mse_loss", [input, target], reduction, |x, target| {
        let difference = x - target;
        &difference * &difference
    })
}

/// `-(target * log(input) + (1 - target) * log(1 - input))`, with no logarithm below -100. A probability in `input` that
/// is not between 0 and 1 fails the launch.
pub fn binary_cross_entropy(input: &Tensor, target: &Tensor, reduction: Reduction) -> Tensor {
    pointwise("binary_cross_entropy", [input, target], reduction, |p, target| {
        let message = "binary_cross_entropy: a probability is not between 0 and 1";
        let is_probability = p.binary(Op::Ge, 0.0) & p.binary(Op::Le, 1.0);
        let p = Expr::elementwise(Primitive::Require(message.into()), p.ty, &[&p, &is_probability]);
        let [hit, miss] =
            [p.unary(Op::Log), p.unary(Op::Neg).unary(Op::Log1p)].map(|x| x.binary(Op::Max, LEAST_LOGARITHM));
        let (loss, odds) = ((&target - 1.0) * &miss - &target * &hit, miss - hit);
        loss.with_rule(&[&p, &target, &odds], |Pull { cotangent: g, operands, by, .. }| {
            let (p, target) = (&operands[0], &operands[1]);
            Ok(match by {
                0 => Some(g * (p - target) / ((p.literal(1.0) - p) * p).binary(Op::Max, LEAST_SPREAD)),
                1 => Some(g * &operands[2]),
                _ => None,
            })
        })
    })
}

/// The [`binary_cross_entropy`] of `sigmoid(logits)`, which stays exact where that rounds to 0 or 1.
pub fn binary_cross_entropy_with_logits(logits: &Tensor, target: &Tensor, reduction: Reduction) -> Tensor {
    pointwise("binary_cross_entropy_with_logits", [logits, target], reduction, |x, target| {
        &target * softplus(&x.unary(Op::Neg)) + (x.literal(1.0) - &target) * softplus(&x)
    })
}

/// The loss of each sample, for the `i64` classes `target`, which are in range or ignored.
fn of_classes(x: &Expr, axis: usize, target: &Expr) -> Expr {
    let classes: AxisSet = [axis].into_iter().collect();
    let spread = move |each: &Expr, x: &Expr| each.insert_axes(classes).broadcast(&x.shape);
    let counts = |target: &Expr| target.binary(Op::Ne, IGNORED);
    let index = |own: usize| match own.cmp(&axis) {
        std::cmp::Ordering::Equal => target.binary(Op::Max, 0.0),
        order => Expr::iota(&target.shape, own - usize::from(order.is_gt())),
    };
    let chosen = softmax(x, classes, true).gather(&target.shape, &(0..x.shape.len()).map(index).collect::<Vec<Expr>>());
    let losses = counts(target).select(&chosen.unary(Op::Neg), 0.0);
    losses.with_rule(&[x, target], move |Pull { cotangent, operands, .. }| {
        let (x, target) = (&operands[0], &operands[1]);
        // Classes that are no wider than the logits fill as many lanes.
        let narrow = x.shape[axis].size().is_some_and(|size| i32::try_from(size).is_ok());
        let ty = if narrow { x.ty.signed() } else { Type::I64 };
        let is_target = Expr::iota(&x.shape, axis).cast(ty).binary(Op::Eq, spread(&target.cast(ty), x));
        let excess = softmax(x, classes, false) - is_target.select(&x.literal(1.0), 0.0);
        Ok(Some(excess * spread(&counts(target).select(cotangent, 0.0), x)))
    })
}

/// The cross-entropy of `softmax(logits)`, which are `[batch, classes, ...]` or `[classes]`.
///
/// A `target` of integers has the class of each sample, and so lacks the classes' axis. Samples of class -100 do not
/// count, and any other class that is out of range fails the launch. A `target` of floats has the shape of `logits`, and
/// a probability for each class.
pub fn cross_entropy(logits: &Tensor, target: &Tensor, reduction: Reduction) -> Tensor {
    Tensor::combine("cross_entropy", [logits, target], |[logits, target]| {
        require_floats(&logits)?;
        let x = logits.widen();
        let axis = x.shape.len().min(2).checked_sub(1).ok_or_else(|| GraphError::shapes("needs an axis of classes"))?;
        let classes: AxisSet = [axis].into_iter().collect();
        if is_real(target.ty) {
            let terms = shaped(&target, "target", &x.shape)?.cast(x.ty) * softmax(&x, classes, true);
            return Ok(reduction.of(terms.reduce(RedOp::Add, classes).unary(Op::Neg), None).cast(logits.ty));
        } else if target.ty == Type::Bool {
            return Err(GraphError::types("the target must hold classes or probabilities, not bool"));
        }
        let x = x.provided_at_most(&1.into(), &x.shape[axis], GraphError::shapes("there is no class"))?;
        let class = shaped(&target, "target", &[&x.shape[..axis], &x.shape[axis + 1..]].concat())?.cast(Type::I64);
        let ignored = class.binary(Op::Eq, IGNORED);
        let known = class.bitcast(Type::U64).binary(Op::Lt, Expr::length(&x.shape[axis]).bitcast(Type::U64));
        let valid = if target.ty.is_signed() { known | &ignored } else { known };
        let message = "cross_entropy: a target is neither one of the classes nor -100";
        let class = Expr::elementwise(Primitive::Require(message.into()), Type::I64, &[&class, &valid]);
        let count = class.binary(Op::Ne, IGNORED).cast(Type::I64).reduce(RedOp::Add, (0..class.shape.len()).collect());
        Ok(reduction.of(of_classes(&x, axis, &class), Some(count)).cast(logits.ty))
    })
}
