//! Operations that lay an array out again around or beside itself: pad, tile, repeat and roll.

use super::index::take;
use super::join::concatenate;
use super::lengths::{check_rank, natural, stretch, with_shape};
use crate::expr::Expr;
use crate::tensor::Value;
use crate::{Dim, GraphError, Shape, Tensor};
use lanevm_isa::{MAX_RANK, Op};

/// What [`Tensor::pad`] puts beyond an array's ends. The examples pad `1 2 3` by two on each side.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Pad {
    /// One value: `0 0 1 2 3 0 0` for `Pad::Constant(0.into())`.
    Constant(Tensor),
    /// `1 1 1 2 3 3 3`
    Edge,
    /// `3 2 1 2 3 2 1`
    Reflect,
    /// `2 1 1 2 3 3 2`
    Symmetric,
    /// `2 3 1 2 3 1 2`
    Wrap,
}

/// A border that is known to be no wider is gathered in one piece, which keeps the program short.
const NARROW_BORDER: usize = 8;

/// The parts of the border of `width` elements before `x` along `axis`, or else after it. What lies within one length
/// of the end is a view, and only the rest takes a gather.
fn border(x: &Expr, axis: usize, is_before: bool, width: &Dim, mode: &Pad) -> Result<Vec<Expr>, GraphError> {
    let (length, zero) = (&x.shape[axis], Dim::from(0));
    let (skipped, step) = match mode {
        _ if width.size() == Some(0) => return Ok(Vec::new()),
        _ if width.size().is_some_and(|width| width <= NARROW_BORDER) => (0, 0),
        Pad::Constant(_) => (0, 0),
        Pad::Edge => {
            let edge =
                not_empty(x, axis, width)?.narrow(axis, &if is_before { zero } else { length - 1 }, 1, &1.into());
            return Ok(vec![edge.broadcast_to(&x.shape.with(axis, width))]);
        }
        Pad::Reflect => (1, -1),
        Pad::Symmetric => (0, -1),
        Pad::Wrap => (0, 1),
    };
    let near = if step == 0 { zero.clone() } else { width.min((length - skipped).max(0)) };
    let far = width - &near;
    let first = match (is_before, step) {
        (true, 1) => length - &near,
        (true, _) => &near - 1 + skipped,
        (false, 1) => zero.clone(),
        (false, _) => length - 1 - skipped,
    };
    let start = if is_before { zero - width } else { length + &near };
    let mut parts = vec![gathered(x, axis, &start, &far, mode)?];
    parts.splice(0..0, (step != 0).then(|| x.narrow(axis, &first, step, &near)));
    if is_before {
        parts.reverse();
    }
    Ok(parts)
}

/// The `width` elements from `start` on along `axis`, which lie beyond an end of `x`.
fn gathered(x: &Expr, axis: usize, start: &Dim, width: &Dim, mode: &Pad) -> Result<Expr, GraphError> {
    let length = Expr::length(&x.shape[axis]);
    let index = Expr::iota(&[width.clone()].into_iter().collect(), 0) + Expr::length(start);
    let folded = |period: Expr, turn: f64| {
        let phase = index.binary(Op::Rem, &period);
        phase.binary(Op::Min, period - turn - &phase)
    };
    let inside = match mode {
        Pad::Constant(value) => {
            let value = value.value.as_ref().map_err(|error| GraphError::clone(error))?.convert(x.ty)?;
            return Ok(stretch(&value, &Shape::default())?.broadcast_to(&x.shape.with(axis, width)));
        }
        Pad::Edge => index.binary(Op::Max, 0.0).binary(Op::Min, &length - 1.0),
        Pad::Reflect => folded((&length - 1.0) * 2.0, 0.0),
        Pad::Symmetric => folded(&length * 2.0, 1.0),
        Pad::Wrap => index.binary(Op::Rem, length),
    };
    take(&not_empty(x, axis, width)?, axis, &inside)
}

/// `x`, provided that `axis` has an element for a border of `width` to repeat.
fn not_empty(x: &Expr, axis: usize, width: &Dim) -> Result<Expr, GraphError> {
    let empty = GraphError::shapes(format!("axis {axis} is empty, so only a constant can pad it"));
    x.provided_at_most(&width.min(1), &x.shape[axis], empty)
}

/// `x` with `axis` `count` times as long: each element repeated in place, or else the whole axis.
fn multiply(x: Expr, axis: usize, count: &Dim, in_place: bool) -> Result<Expr, GraphError> {
    let x = natural(x, count, "the number of repeats")?;
    with_shape(x.shape.with(axis, &(&x.shape[axis] * count)).iter(), |shape| {
        if count.is_one() {
            return Ok(x.clone());
        } else if x.shape.len() == MAX_RANK {
            let index = Expr::iota(&[shape[axis].clone()].into_iter().collect(), 0);
            let (op, by) = if in_place { (Op::Div, count) } else { (Op::Rem, &x.shape[axis]) };
            return take(&x, axis, &index.binary(op, Expr::length(by)));
        }
        let new = axis + usize::from(in_place);
        let once = x.insert_axes([new].into_iter().collect());
        Ok(once.broadcast_to(&once.shape.with(new, count)).reshape(shape.clone()))
    })
}

impl Tensor {
    /// With `[before, after]` more elements at the ends of each axis. A single pair of widths serves every axis.
    pub fn pad<D: Into<Dim>>(&self, widths: impl IntoIterator<Item = [D; 2]>, mode: Pad) -> Tensor {
        let widths: Vec<[Dim; 2]> = widths.into_iter().map(|pair| pair.map(Into::into)).collect();
        self.pad_each(&widths, &[[mode.clone(), mode]])
    }

    /// Each axis has a pair of widths and a pair of modes, or all share one.
    pub(crate) fn pad_each(&self, widths: &[[Dim; 2]], modes: &[[Pad; 2]]) -> Tensor {
        self.transform("pad", |x| {
            if let Some(pairs) = [widths.len(), modes.len()].into_iter().find(|&n| n != 1 && n != x.shape.len()) {
                return Err(GraphError::shapes(format!("{pairs} pairs do not suit the shape {}", x.shape)));
            }
            (0..x.shape.len()).try_fold(x, |x, axis| {
                let ([before, after], [first, last]) = (&widths[axis % widths.len()], &modes[axis % modes.len()]);
                let x = natural(natural(x, before, "a width")?, after, "a width")?;
                with_shape(x.shape.with(axis, &(before + &x.shape[axis] + after)).iter(), |_| {
                    let [before, after] =
                        [border(&x, axis, true, before, first)?, border(&x, axis, false, after, last)?];
                    concatenate(&[before, vec![x.clone()], after].concat(), axis)
                })
            })
        })
    }

    /// The whole array, `counts[i]` times along each of its last axes. Further counts add axes in front.
    pub fn tile(&self, counts: impl IntoIterator<Item: Into<Dim>>) -> Tensor {
        let counts: Vec<Dim> = counts.into_iter().map(Into::into).collect();
        self.transform("tile", |x| {
            check_rank(counts.len())?;
            let x = x.insert_axes((0..counts.len().saturating_sub(x.shape.len())).collect());
            (0..x.shape.len())
                .rev()
                .zip(counts.iter().rev())
                .try_fold(x, |x, (axis, count)| multiply(x, axis, count, false))
        })
    }

    /// Each element `count` times in a row along `axis`.
    pub fn repeat(&self, count: impl Into<Dim>, axis: isize) -> Tensor {
        self.transform("repeat", |x| multiply(x.clone(), x.shape.axis(axis)?, &count.into(), true))
    }

    /// With each element `shift` places further along `axis`. Those that leave at one end come back at the other.
    pub fn roll(&self, shift: impl Into<Dim>, axis: isize) -> Tensor {
        Tensor::derive("roll", [self], |[value]| {
            let (x, shift) = (value.array()?, shift.into());
            let axis = x.shape.axis(axis)?;
            let length = &x.shape[axis];
            let within = |shift: &Dim| Dim::from(0).at_most(shift) == Some(true) && shift.at_most(length) == Some(true);
            let shift = [shift.clone(), &shift + length].into_iter().find(within).unwrap_or_else(|| {
                let period = length.max(1);
                (&shift - shift.floor_div(&period) * &period).min(length)
            });
            with_shape([length - &shift], |stay| {
                concatenate(&[x.narrow(axis, &stay[0], 1, &shift), x.narrow(axis, &0.into(), 1, &stay[0])], axis)
            })
            .map(Value::Array)
        })
    }
}
