//! Dropout.

use super::Weights;
use crate::error::fail;
use crate::{Result, Tensor};

/// PyTorch's `Dropout` in evaluation mode, where it costs no copy and no instruction.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Dropout {}

impl Dropout {
    /// A layer that would drop each element with this probability in training.
    ///
    /// # Errors
    /// If the probability is not between 0 and 1.
    pub fn new(weights: &Weights, probability: f64) -> Result<Dropout> {
        if !(0.0..=1.0).contains(&probability) {
            fail!(Argument, "{}: the probability {probability} is not between 0 and 1", weights.label("Dropout"));
        }
        Ok(Dropout {})
    }

    /// `x` itself.
    pub fn forward(&self, x: &Tensor) -> Tensor {
        x.clone()
    }
}
