//! Where a window stands as it slides along spatial axes, and the padding that keeps it inside the array.

use crate::expr::Expr;
use crate::ops::check_rank;
use crate::{Affine, Dim, GraphError, Primitive};

/// Above any real size, stride or dilation, and small enough that their products fit a subscript.
const MAX_STEP: usize = 1 << 30;

/// The fewest positions along the last axis that fill the lanes as well as the channels would.
const LEAST_PLANAR_WIDTH: usize = 14;

/// How far back an array is followed to an input.
const MAX_PLANAR_STEPS: usize = 16;

/// How a window moves along one axis.
#[derive(Clone, Debug)]
pub struct Sliding {
    /// The elements that it has.
    pub size: usize,
    /// From one position to the next.
    pub stride: usize,
    /// From one of its elements to the next.
    pub dilation: usize,
    /// The elements that are added before and after the axis. A negative number takes some away.
    pub padding: [Dim; 2],
    /// Whether a last window may reach past the padding, if it starts before that.
    pub ceil: bool,
}

impl Sliding {
    /// From its first element to its last, both included.
    pub(super) fn span(&self) -> usize {
        self.dilation * (self.size - 1) + 1
    }

    /// The number of positions along an axis of `length`.
    pub(super) fn positions(&self, length: &Dim) -> Dim {
        let room = length + &self.padding[0] + &self.padding[1] - self.span();
        if !self.ceil {
            return room.floor_div(self.stride) + 1;
        }
        (room + (self.stride - 1)).floor_div(self.stride).min((length + &self.padding[0] - 1).floor_div(self.stride))
            + 1
    }

    /// The padding after an axis of `length`, with what the last window reaches past it.
    fn reach(&self, length: &Dim) -> Dim {
        let end = (self.positions(length) - 1) * self.stride + self.span() - length - &self.padding[0];
        if self.ceil { end.max(&self.padding[1]) } else { self.padding[1].clone() }
    }
}

/// Checks that `x` is a batch with channels and an axis for each of `axes`, and that those make sense.
pub(super) fn check(x: &Expr, axes: &[Sliding]) -> Result<(), GraphError> {
    check_rank(2 + 2 * axes.len())?;
    if axes.is_empty() || x.shape.len() != 2 + axes.len() {
        let (count, shape) = (axes.len().max(1), &x.shape);
        return Err(GraphError::shapes(format!(
            "needs a batch, channels and {count} more axes, not the shape {shape}"
        )));
    }
    let numbers =
        axes.iter().flat_map(|axis| [("size", axis.size), ("stride", axis.stride), ("dilation", axis.dilation)]);
    match numbers.into_iter().find(|(_, number)| !(1..=MAX_STEP).contains(number)) {
        Some((what, number)) => {
            Err(GraphError::shapes(format!("a window's {what} must be from 1 to {MAX_STEP}, not {number}")))
        }
        None => Ok(()),
    }
}

/// `x` with `fill` added at the ends of `axis`. A negative width takes elements away, and no more than there are.
fn resized(x: &Expr, axis: usize, [before, after]: [&Dim; 2], fill: &Expr) -> Expr {
    let border = |width: Dim| (width.size() != Some(0)).then(|| fill.broadcast_to(&x.shape.with(axis, &width)));
    let parts: Vec<Expr> =
        [border(before.max(0)), Some(x.clone()), border(after.max(0))].into_iter().flatten().collect();
    let whole = Expr::concatenate(&parts, axis).expect("the borders have the array's other lengths");
    whole.narrow(axis, &(before.max(0) - before), 1, &(before + &x.shape[axis] + after))
}

/// Whether `x`, whose axes are in PyTorch's order, is likely to lie in memory so, with rows that fill the lanes. It is if it
/// comes from an input element by element.
pub(super) fn is_planar(x: &Expr, axes: &[Sliding]) -> bool {
    fn source(node: &Expr) -> Option<&Expr> {
        let keeps_order =
            node.primitive.is_elementwise() || matches!(node.primitive, Primitive::Mark(_) | Primitive::Check(_));
        node.sources.iter().find(|source| keeps_order && !source.shape.is_empty())
    }
    let origin = std::iter::successors(Some(x), |&node| source(node)).take(MAX_PLANAR_STEPS).last().unwrap_or(x);
    let width = axes[axes.len() - 1].positions(&x.shape[x.shape.len() - 1]);
    matches!(origin.primitive, Primitive::Input { .. })
        && width.is_likely_at_most(LEAST_PLANAR_WIDTH - 1) == Some(false)
}

/// Every window of `x`, as its axes before `first`, then the positions, then the windows' own axes.
pub(super) fn slide(x: &Expr, first: usize, axes: &[Sliding], fill: &Expr) -> Result<Expr, GraphError> {
    let (x, counts) = padded(x, first, axes, fill)?;
    let sizes = axes.iter().map(|axis| axis.size.into());
    let shape = x.shape[..first].iter().cloned().chain(counts).chain(sizes).collect();
    let spatial = (first..)
        .zip(axes)
        .map(|(own, axis)| Affine::at(0).plus(own, axis.stride as i64).plus(own + axes.len(), axis.dilation as i64));
    Ok(x.view(shape, (0..first).map(Affine::along).chain(spatial)))
}

/// `x`, whose spatial axes start at `first`, padded for every window; and the number of positions along each of those.
pub(super) fn padded(x: &Expr, first: usize, axes: &[Sliding], fill: &Expr) -> Result<(Expr, Vec<Dim>), GraphError> {
    let (mut whole, mut counts) = (x.clone(), Vec::new());
    for (axis, sliding) in (first..).zip(axes) {
        let (length, count) = (&x.shape[axis], sliding.positions(&x.shape[axis]));
        let known = length.as_ref().example().map_or(String::new(), |_| format!(", of length {length},"));
        let message = format!("spatial axis {}{known} is too short for a window of {}", axis - first, sliding.span());
        if Dim::from(1).at_most(&count) == Some(false) {
            return Err(GraphError::shapes(message));
        }
        let message = format!("a spatial axis is too short for a window of {}", sliding.span());
        whole = whole.provided_at_most(&1.into(), &count, GraphError::shapes(message))?;
        whole = resized(&whole, axis, [&sliding.padding[0], &sliding.reach(length)], fill);
        counts.push(count);
    }
    Ok((whole, counts))
}
