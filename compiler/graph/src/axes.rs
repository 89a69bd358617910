//! The axes that an operation works along.

use crate::{AxisSet, GraphError, Shape};
use smallvec::SmallVec;
use std::ops::RangeFull;

/// Which axes to work along: one (`-1`), several (`[0, 1]`) or all (`..`). Negative axes count from the end.
///
/// A reduction's axes leave the result, unless they are wrapped in [`Axes::keep`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Axes {
    /// `None` for all.
    pub(crate) listed: Option<SmallVec<[isize; 4]>>,
    pub(crate) keep: bool,
}

impl Axes {
    /// The same axes, left in the result with length 1, as by NumPy's `keepdims=True`.
    pub fn keep(axes: impl Into<Axes>) -> Axes {
        Axes { keep: true, ..axes.into() }
    }

    pub(crate) fn resolve(&self, shape: &Shape) -> Result<AxisSet, GraphError> {
        Ok(self.positions(shape, 0)?.into_iter().collect())
    }

    /// The axes in the order given, once `added` axes have joined `shape`.
    pub(crate) fn positions(&self, shape: &Shape, added: usize) -> Result<Vec<usize>, GraphError> {
        let rank = shape.len() + added;
        let Some(listed) = &self.listed else {
            return Ok((0..rank).collect());
        };
        let mut positions = Vec::new();
        for &axis in listed {
            let position = if axis < 0 { rank.checked_add_signed(axis) } else { Some(axis.unsigned_abs()) };
            match position.filter(|&position| position < rank) {
                None => return Err(GraphError::shapes(format!("axis {axis} is out of range for shape {shape}"))),
                Some(position) if positions.contains(&position) => {
                    return Err(GraphError::shapes(format!("axis {position} is given twice")));
                }
                Some(position) => positions.push(position),
            }
        }
        Ok(positions)
    }

    /// The axes as they were given, or `None` for all.
    pub(crate) fn listed(&self) -> Option<&[isize]> {
        self.listed.as_deref()
    }
}

impl Shape {
    /// The position of `axis`, which counts from the end if it is negative.
    pub(crate) fn axis(&self, axis: isize) -> Result<usize, GraphError> {
        Ok(Axes::from(axis).positions(self, 0)?[0])
    }
}

impl From<RangeFull> for Axes {
    fn from(_: RangeFull) -> Axes {
        Axes { listed: None, keep: false }
    }
}

impl From<&[isize]> for Axes {
    fn from(axes: &[isize]) -> Axes {
        Axes { listed: Some(axes.into()), keep: false }
    }
}

impl<const N: usize> From<[isize; N]> for Axes {
    fn from(axes: [isize; N]) -> Axes {
        Axes::from(&axes[..])
    }
}

impl From<isize> for Axes {
    fn from(axis: isize) -> Axes {
        Axes::from([axis])
    }
}
