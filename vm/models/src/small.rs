//! Classifiers of small grey images, which train in minutes.

use lanevm::nn::{Conv2d, Dropout, Linear, MaxPool2d, Weights};
use lanevm::{Result, Tensor};

/// From pixels of `[batch, 784]` to logits of `[batch, 10]`, through layers of 512 and 256.
pub fn mlp(weights: &Weights, pixels: &Tensor) -> Result<Tensor> {
    let x = Linear::new(&weights.scope("fc1"), 784, 512)?.forward(pixels).relu();
    let x = Linear::new(&weights.scope("fc2"), 512, 256)?.forward(&x).relu();
    Ok(Linear::new(&weights.scope("fc3"), 256, 10)?.forward(&x))
}

/// From images of `[batch, 1, 28, 28]` to logits of `[batch, 10]`: two pooled convolutions, and a layer of 128, after
/// which training drops elements with the probability `dropout`.
pub fn small_cnn(weights: &Weights, images: &Tensor, dropout: f64) -> Result<Tensor> {
    let (pool, mut x) = (MaxPool2d::builder(2).build(weights)?, images.clone());
    for (name, inputs, outputs) in [("conv1", 1, 32), ("conv2", 32, 64)] {
        x = pool
            .forward(&Conv2d::builder(inputs, outputs, 3).padding(1).build(&weights.scope(name))?.forward(&x).relu());
    }
    let x = Linear::new(&weights.scope("fc1"), 64 * 7 * 7, 128)?.forward(&x.reshape([-1, 64 * 7 * 7])).relu();
    Ok(Linear::new(&weights.scope("fc2"), 128, 10)?.forward(&Dropout::new(weights, dropout)?.forward(&x)))
}
