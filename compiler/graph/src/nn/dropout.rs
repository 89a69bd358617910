//! Dropout, as a function of a seed.

use super::{apply, require_floats};
use crate::expr::Expr;
use crate::ops::keeps;
use crate::{GraphError, Tensor};

/// Which elements become zero.
#[derive(Clone, Debug)]
pub struct Dropping {
    /// For each element.
    pub probability: f64,
    /// An integer of rank 0.
    pub seed: Tensor,
}

impl Dropping {
    /// `x` with some elements dropped, and the others scaled to keep its mean.
    pub(super) fn apply(&self, x: &Expr) -> Result<Expr, GraphError> {
        let seed = self.seed.value.as_ref().map_err(|error| GraphError::clone(error))?.array()?;
        let scale = if self.probability < 1.0 { 1.0 / (1.0 - self.probability) } else { 0.0 };
        Ok(keeps(&x.shape, &seed, self.probability).select(&(x * scale), 0.0))
    }
}

/// PyTorch's `dropout` in training.
pub fn dropout(x: &Tensor, dropping: &Dropping) -> Tensor {
    apply("dropout", [x], [], |[x], []| require_floats(&x).and_then(|()| dropping.apply(&x)))
}
