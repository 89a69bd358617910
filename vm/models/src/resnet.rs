//! Residual networks.

use crate::convolution::{ConvNorm, classify};
use lanevm::nn::{MaxPool2d, Weights};
use lanevm::{Result, Tensor};

/// The seeded weight of each branch's last norm. At 1, every block would double the variance.
const BRANCH_GAIN: f32 = 0.2;

/// A ResNet for ImageNet, with the names of timm and torchvision.
#[derive(Clone, Copy, Debug)]
pub struct ResNet {
    /// The blocks of each stage.
    pub blocks: [usize; 4],
    /// Whether a block narrows to a quarter of its channels, in three convolutions.
    pub bottleneck: bool,
}

impl ResNet {
    /// ResNet-18.
    pub const DEPTH_18: ResNet = ResNet { blocks: [2, 2, 2, 2], bottleneck: false };
    /// ResNet-50.
    pub const DEPTH_50: ResNet = ResNet { blocks: [3, 4, 6, 3], bottleneck: true };
    /// ResNet-152.
    pub const DEPTH_152: ResNet = ResNet { blocks: [3, 8, 36, 3], bottleneck: true };

    /// From normalised images of `[batch, 3, height, width]` to logits of `[batch, 1000]`.
    pub fn forward(&self, weights: &Weights, images: &Tensor) -> Result<Tensor> {
        let mut channels = 64;
        let x = ConvNorm::new(3, channels, 7, 2).forward(weights, ["conv1", "bn1"], images)?.relu();
        let mut x = MaxPool2d::builder(3).stride(2).padding(1).build(&weights.scope("maxpool"))?.forward(&x);
        for (stage, &blocks) in self.blocks.iter().enumerate() {
            let width = 64 << stage;
            for block in 0..blocks {
                let stride = if stage > 0 && block == 0 { 2 } else { 1 };
                let scope = weights.scope(format_args!("layer{}.{block}", stage + 1));
                (x, channels) = self.block(&scope, &x, [channels, width], stride)?;
            }
        }
        classify(&weights.scope("fc"), channels, &x)
    }

    /// The block's result, and its channels.
    fn block(&self, w: &Weights, x: &Tensor, [inputs, width]: [usize; 2], stride: usize) -> Result<(Tensor, usize)> {
        let last =
            |inputs, outputs, kernel| ConvNorm { gain: BRANCH_GAIN, ..ConvNorm::new(inputs, outputs, kernel, 1) };
        let (branch, outputs) = if self.bottleneck {
            let y = ConvNorm::new(inputs, width, 1, 1).forward(w, ["conv1", "bn1"], x)?.relu();
            let y = ConvNorm::new(width, width, 3, stride).forward(w, ["conv2", "bn2"], &y)?.relu();
            (last(width, 4 * width, 1).forward(w, ["conv3", "bn3"], &y)?, 4 * width)
        } else {
            let y = ConvNorm::new(inputs, width, 3, stride).forward(w, ["conv1", "bn1"], x)?.relu();
            (last(width, width, 3).forward(w, ["conv2", "bn2"], &y)?, width)
        };
        let shortcut = if stride == 1 && inputs == outputs {
            x.clone()
        } else {
            ConvNorm::new(inputs, outputs, 1, stride).forward(&w.scope("downsample"), ["0", "1"], x)?
        };
        Ok(((branch + shortcut).relu(), outputs))
    }
}
