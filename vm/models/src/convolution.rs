//! The parts that the image classifiers share.

use lanevm::nn::{BatchNorm, Conv2d, Init, Linear, Weights};
use lanevm::{Result, Tensor};

/// ImageNet's.
pub const CLASSES: usize = 1000;

/// He's initialisation, which keeps the size of activations through a ReLU, for sums of so many products.
pub fn he(terms: usize) -> Init {
    let bound = (6.0 / terms as f32).sqrt();
    Init::Uniform(-bound, bound)
}

/// A convolution without a bias, padded to keep the size at a stride of 1, and then a batch norm.
#[derive(Clone, Copy)]
pub struct ConvNorm {
    pub inputs: usize,
    pub outputs: usize,
    pub kernel: usize,
    pub stride: usize,
    pub groups: usize,
    /// The norm's seeded weight. No training has fitted its statistics, so this is what keeps a deep network in range.
    pub gain: f32,
}

impl ConvNorm {
    pub fn new(inputs: usize, outputs: usize, kernel: usize, stride: usize) -> ConvNorm {
        ConvNorm { inputs, outputs, kernel, stride, groups: 1, gain: 1.0 }
    }

    /// Applies the layers of the scopes `conv` and `norm`.
    pub fn forward(self, weights: &Weights, [conv, norm]: [&str; 2], x: &Tensor) -> Result<Tensor> {
        let ConvNorm { inputs, outputs, kernel, stride, groups, gain } = self;
        let (conv, norm) = (weights.scope(conv), weights.scope(norm));
        let _ =
            conv.get("weight", [outputs, inputs / groups, kernel, kernel], he(inputs / groups * kernel * kernel))?;
        let _ = norm.get("weight", [outputs], Init::Constant(gain))?;
        let options = Conv2d::builder(inputs, outputs, kernel).stride(stride).padding(kernel / 2).groups(groups);
        Ok(BatchNorm::new(&norm, outputs)?.forward(&options.bias(false).build(&conv)?.forward(x)))
    }
}

/// The logits of the classes, from the mean of each channel.
pub fn classify(weights: &Weights, channels: usize, features: &Tensor) -> Result<Tensor> {
    Ok(Linear::new(weights, channels, CLASSES)?.forward(&features.mean([2, 3])))
}
