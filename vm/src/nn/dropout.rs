//! Dropout.

use super::Weights;
use crate::error::{Result, fail};
use lanevm_graph::Tensor;
use lanevm_graph::nn::{Dropping, dropout};

/// Sets elements to zero at random, and scales the others to keep the mean, if it is built from
/// [trainable](Weights::trainable) weights. Otherwise it costs no copy and no instruction.
#[derive(Clone, Debug)]
pub struct Dropout {
    probability: f64,
    /// Where seeds come from, if anything is dropped.
    weights: Option<Weights>,
}

impl Dropout {
    /// A layer that drops each element with this probability in training.
    ///
    /// # Errors
    /// If the probability is not between 0 and 1.
    pub fn new(weights: &Weights, probability: f64) -> Result<Dropout> {
        if !(0.0..=1.0).contains(&probability) {
            fail!(Argument, "{}: the probability {probability} is not between 0 and 1", weights.label("Dropout"));
        }
        Ok(Dropout { probability, weights: (weights.is_trainable() && probability > 0.0).then(|| weights.clone()) })
    }

    /// Each call drops other elements, and so does each step of training. In inference this is `x` itself.
    pub fn forward(&self, x: &Tensor) -> Tensor {
        self.draw().map_or_else(|| x.clone(), |dropping| dropout(x, &dropping))
    }

    pub(super) fn draw(&self) -> Option<Dropping> {
        self.weights.as_ref().map(|weights| Dropping { probability: self.probability, seed: weights.random_seed() })
    }
}
