//! Puts a view's cotangent back where its elements came from.
//!
//! Sums, pads and reshapes do that for broadcasts, slices and windows, and fuse with what reads them. Only what is left
//! is scattered, one element after another.

use super::indexed::scattered;
use crate::expr::Expr;
use crate::{Affine, AxisSet, Dim, Shape};
use lanevm_isa::{MAX_RANK, RedOp};

/// The most windows that may overlap at one element of an axis. Each adds a term to a sum.
const MAX_OVERLAP: usize = 8;

/// The longest step whose gaps are filled with zeros.
const MAX_STEP: u64 = 1 << 16;

/// `g` from `start` on along an axis of `length`, between zeros. What does not fit is cut off.
fn shifted(g: &Expr, axis: usize, start: &Dim, length: &Dim) -> Expr {
    // An empty view may start anywhere.
    let before = start.max(0).min(length);
    let after = (length - &before - &g.shape[axis]).max(0);
    let zeros =
        |width: Dim| (width.size() != Some(0)).then(|| g.literal(0.0).broadcast_to(&g.shape.with(axis, &width)));
    let parts: Vec<Expr> = [zeros(before), Some(g.clone()), zeros(after)].into_iter().flatten().collect();
    Expr::concatenate(&parts, axis).expect("the zeros have the other lengths").narrow(axis, &0.into(), 1, length)
}

/// `g` with the elements along `axis` at `start`, `start + step` and so on, in an axis of `length`.
fn stepped(g: &Expr, axis: usize, start: &Dim, step: i64, length: &Dim) -> Option<Expr> {
    let count = &g.shape[axis];
    match step {
        1 => Some(shifted(g, axis, start, length)),
        _ if step.unsigned_abs() > MAX_STEP => None,
        ..=-1 => stepped(&g.narrow(axis, &(count - 1), -1, count), axis, &(start + (count - 1) * step), -step, length),
        _ if g.shape.len() == MAX_RANK => None,
        _ => windowed(&g.insert_axes([axis + 1].into_iter().collect()), axis, start, [step, 1], length),
    }
}

/// The same for windows along `axis`, whose elements are along the next. `steps` are those of both axes.
fn windowed(g: &Expr, axis: usize, start: &Dim, steps: [i64; 2], length: &Dim) -> Option<Expr> {
    let [Some(stride), Some(dilation)] =
        steps.map(|step| (1..=MAX_STEP as i64).contains(&step).then_some(step as usize))
    else {
        return None;
    };
    let span = g.shape[axis + 1].size()?.checked_sub(1)?.checked_mul(dilation)? + 1;
    let layers = Some(span.div_ceil(stride)).filter(|&layers| layers <= MAX_OVERLAP)?;
    let whole = stepped(g, axis + 1, &0.into(), steps[1], &(layers * stride).into())?;
    let merged = g.shape[..axis].iter().cloned().chain([&g.shape[axis] * stride]).chain(g.shape[axis + 2..].to_vec());
    let merged: Shape = merged.collect();
    // One stride of each window overlaps with no other.
    let layer = |layer: usize| {
        let part = whole.narrow(axis + 1, &(layer * stride).into(), 1, &stride.into());
        shifted(&part.reshape(merged.clone()), axis, &(start + layer * stride), length)
    };
    (0..layers).map(layer).reduce(|sum, layer| sum + layer)
}

/// `g` has only the axes that `subscripts` follow, and `own` gives the position there of each axis of the view.
fn placed(subscripts: &[Affine], source: &Shape, g: &Expr, own: impl Fn(usize) -> usize) -> Option<Expr> {
    // The axes of each subscript side by side, or one of length 1 for a subscript that has none.
    let mut order: Vec<Option<usize>> = Vec::new();
    for Affine { steps, .. } in subscripts {
        order.extend(steps.iter().map(|step| Some(own(step.0.into()))).chain(steps.is_empty().then_some(None)));
    }
    if order.len() > MAX_RANK || order.iter().flatten().count() != g.shape.len() {
        return None;
    }
    let shape = order.iter().map(|axis| axis.map_or(1.into(), |axis| g.shape[axis].clone())).collect();
    let g = g.rearrange(shape, |axis| order.iter().position(|&own| own == Some(axis)).unwrap_or_default());
    subscripts.iter().zip(source.iter()).enumerate().try_fold(g, |g, (axis, (Affine { start, steps }, length))| {
        match steps[..] {
            [] => stepped(&g, axis, start, 1, length),
            [(_, step)] => stepped(&g, axis, start, step, length),
            [(_, stride), (_, dilation)] => windowed(&g, axis, start, [stride, dilation], length),
            _ => None,
        }
    })
}

/// The cotangent of a source of the shape `source`, from `g`, that of its view under `subscripts`.
pub(super) fn pull(subscripts: &[Affine], source: &Shape, g: &Expr) -> Expr {
    let followed: AxisSet = subscripts.iter().flat_map(|own| &own.steps).map(|step| usize::from(step.0)).collect();
    let repeated: AxisSet = (0..g.shape.len()).filter(|&axis| !followed.contains(axis)).collect();
    let own = |axis: usize| followed.iter().filter(|&other| other < axis).count();
    let g = match repeated.iter().all(|axis| g.shape[axis].is_one()) {
        true => g.rearrange(followed.iter().map(|axis| g.shape[axis].clone()).collect(), own),
        false => g.reduce(RedOp::Add, repeated),
    };
    placed(subscripts, source, &g, own).unwrap_or_else(|| {
        let term = |&(axis, step): &(u8, i64)| Expr::iota(&g.shape, own(axis.into())) * Expr::length(&step.into());
        let index = |own: &Affine| own.steps.iter().map(term).fold(Expr::length(&own.start), |sum, term| sum + term);
        scattered(source, &subscripts.iter().map(index).collect::<Vec<Expr>>(), &g)
    })
}
