//! The axes that a reduction folds.

use crate::{AxisSet, GraphError, Shape};
use smallvec::SmallVec;
use std::ops::RangeFull;

/// Which axes to reduce: one (`-1`), several (`[0, 1]`) or all (`..`). Negative axes count from the end.
///
/// The axes leave the result, unless they are wrapped in [`Axes::keep`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Axes {
    /// `None` for all.
    listed: Option<SmallVec<[isize; 4]>>,
    pub(crate) keep: bool,
}

impl Axes {
    /// The same axes, left in the result with length 1, as by NumPy's `keepdims=True`.
    pub fn keep(axes: impl Into<Axes>) -> Axes {
        Axes { keep: true, ..axes.into() }
    }

    pub(crate) fn resolve(&self, shape: &Shape) -> Result<AxisSet, GraphError> {
        let Some(listed) = &self.listed else {
            return Ok((0..shape.len()).collect());
        };
        listed.iter().try_fold(AxisSet::default(), |set, &axis| {
            let position = if axis < 0 { shape.len().checked_add_signed(axis) } else { Some(axis.unsigned_abs()) };
            match position.filter(|&position| position < shape.len()) {
                None => Err(GraphError::shapes(format!("axis {axis} is out of range for shape {shape}"))),
                Some(position) if set.contains(position) => {
                    Err(GraphError::shapes(format!("axis {position} is given twice")))
                }
                Some(position) => Ok(set.iter().chain([position]).collect()),
            }
        })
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
