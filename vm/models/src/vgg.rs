//! VGG-16.

use crate::convolution::{CLASSES, he};
use lanevm::nn::{AdaptiveAvgPool2d, Conv2d, Dropout, Linear, MaxPool2d, Weights};
use lanevm::{Result, Tensor, dims};

/// The channels and the convolutions of each stage.
const STAGES: [(usize, usize); 5] = [(64, 2), (128, 2), (256, 3), (512, 3), (512, 3)];

/// VGG-16 with torchvision's names, from images of `[batch, 3, height, width]` to logits of `[batch, 1000]`.
pub fn vgg16(weights: &Weights, images: &Tensor) -> Result<Tensor> {
    // Activations and pools count among the numbered scopes.
    let (features, mut position) = (weights.scope("features"), 0);
    let (mut x, mut inputs) = (images.clone(), 3);
    for (outputs, convolutions) in STAGES {
        for _ in 0..convolutions {
            let scope = features.scope(position);
            let _ = scope.get("weight", [outputs, inputs, 3, 3], he(inputs * 9))?;
            x = Conv2d::builder(inputs, outputs, 3).padding(1).build(&scope)?.forward(&x).relu();
            (inputs, position) = (outputs, position + 2);
        }
        x = MaxPool2d::builder(2).build(&features.scope(position))?.forward(&x);
        position += 1;
    }
    let (classifier, flat) = (weights.scope("classifier"), inputs * 7 * 7);
    x = AdaptiveAvgPool2d::new(&weights.scope("avgpool"), 7)?.forward(&x).reshape(dims![-1, flat]);
    for (position, inputs) in [(0, flat), (3, 4096)] {
        let hidden = Linear::new(&classifier.scope(position), inputs, 4096)?.forward(&x).relu();
        x = Dropout::new(&classifier.scope(position + 2), 0.5)?.forward(&hidden);
    }
    Ok(Linear::new(&classifier.scope(6), 4096, CLASSES)?.forward(&x))
}
