//! EfficientNet-B0.

use crate::convolution::{ConvNorm, classify};
use lanevm::nn::{Conv2d, Weights};
use lanevm::{Axes, Result, Tensor};

/// For each stage: the expansion, the kernel, the first block's stride, the output channels, and the blocks.
const STAGES: [[usize; 5]; 7] = [
    [1, 3, 1, 16, 1],
    [6, 3, 2, 24, 2],
    [6, 5, 2, 40, 2],
    [6, 3, 2, 80, 3],
    [6, 5, 1, 112, 3],
    [6, 5, 2, 192, 4],
    [6, 3, 1, 320, 1],
];

/// The seeded weight of the last norm of a block without a shortcut. It makes up for the gate, which halves its input.
const PROJECTION_GAIN: f32 = 1.5;

/// The same for a block with one.
const BRANCH_GAIN: f32 = 0.5;

/// EfficientNet-B0 with timm's names, from images of `[batch, 3, height, width]` to logits of `[batch, 1000]`.
pub fn efficientnet_b0(weights: &Weights, images: &Tensor) -> Result<Tensor> {
    let mut inputs = 32;
    let mut x = ConvNorm::new(3, inputs, 3, 2).forward(weights, ["conv_stem", "bn1"], images)?.silu();
    for (stage, [expansion, kernel, stride, outputs, blocks]) in STAGES.into_iter().enumerate() {
        for block in 0..blocks {
            let (w, wide) = (&weights.scope(format_args!("blocks.{stage}.{block}")), inputs * expansion);
            let (y, depthwise_norm, projection) = match expansion {
                1 => (x.clone(), "bn1", ["conv_pw", "bn2"]),
                _ => (
                    ConvNorm::new(inputs, wide, 1, 1).forward(w, ["conv_pw", "bn1"], &x)?.silu(),
                    "bn2",
                    ["conv_pwl", "bn3"],
                ),
            };
            let depthwise =
                ConvNorm { groups: wide, ..ConvNorm::new(wide, wide, kernel, if block == 0 { stride } else { 1 }) };
            let y = depthwise.forward(w, ["conv_dw", depthwise_norm], &y)?.silu();
            let y = squeeze_and_excite(&w.scope("se"), &y, wide, inputs / 4)?;
            let gain = if block == 0 { PROJECTION_GAIN } else { BRANCH_GAIN };
            let y = ConvNorm { gain, ..ConvNorm::new(wide, outputs, 1, 1) }.forward(w, projection, &y)?;
            (x, inputs) = (if block == 0 { y } else { y + x }, outputs);
        }
    }
    let x = ConvNorm::new(inputs, 1280, 1, 1).forward(weights, ["conv_head", "bn2"], &x)?.silu();
    classify(&weights.scope("classifier"), 1280, &x)
}

/// Gates each channel by a function of the means of all.
fn squeeze_and_excite(weights: &Weights, x: &Tensor, channels: usize, narrow: usize) -> Result<Tensor> {
    let reduce = Conv2d::builder(channels, narrow, 1).build(&weights.scope("conv_reduce"))?;
    let expand = Conv2d::builder(narrow, channels, 1).build(&weights.scope("conv_expand"))?;
    Ok(x * expand.forward(&reduce.forward(&x.mean(Axes::keep([2, 3]))).silu()).sigmoid())
}
