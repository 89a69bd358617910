//! A DCGAN's two networks and a variational autoencoder, with the sizes and names of PyTorch's examples.

use crate::convolution::he;
use lanevm::nn::{BatchNorm, Conv2d, ConvTranspose2d, Linear, Weights};
use lanevm::{Result, Tensor};

/// From noise of `[batch, 100, 1, 1]` to images of `[batch, 3, 64, 64]`.
pub fn dcgan_generator(weights: &Weights, noise: &Tensor) -> Result<Tensor> {
    let (main, channels, mut x) = (weights.scope("main"), [100, 512, 256, 128, 64, 3], noise.clone());
    for layer in 0..5 {
        let (scope, inputs, outputs) = (main.scope(3 * layer), channels[layer], channels[layer + 1]);
        let (stride, padding) = if layer == 0 { (1, 0) } else { (2, 1) };
        let _ = scope.get("weight", [inputs, outputs, 4, 4], he(inputs * stride * stride))?;
        x = ConvTranspose2d::builder(inputs, outputs, 4)
            .stride(stride)
            .padding(padding)
            .bias(false)
            .build(&scope)?
            .forward(&x);
        x = if layer == 4 { x.tanh() } else { BatchNorm::new(&main.scope(3 * layer + 1), outputs)?.forward(&x).relu() };
    }
    Ok(x)
}

/// From images of `[batch, 3, 64, 64]` to the probability that each is real, `[batch]`.
pub fn dcgan_discriminator(weights: &Weights, images: &Tensor) -> Result<Tensor> {
    let (main, channels, mut x) = (weights.scope("main"), [3, 64, 128, 256, 512, 1], images.clone());
    for (layer, position) in [0, 2, 5, 8, 11].into_iter().enumerate() {
        let (scope, inputs, outputs) = (main.scope(position), channels[layer], channels[layer + 1]);
        let (stride, padding) = if layer == 4 { (1, 0) } else { (2, 1) };
        let _ = scope.get("weight", [outputs, inputs, 4, 4], he(inputs * 16))?;
        x = Conv2d::builder(inputs, outputs, 4).stride(stride).padding(padding).bias(false).build(&scope)?.forward(&x);
        x = match layer {
            0 => x.leaky_relu(0.2),
            4 => x.sigmoid(),
            _ => BatchNorm::new(&main.scope(position + 1), outputs)?.forward(&x).leaky_relu(0.2),
        };
    }
    Ok(x.ravel())
}

/// From images of `[batch, 784]` and standard normal noise of `[batch, 20]` to the reconstructions, and the mean and
/// the logarithm of the variance of each code.
pub fn vae(weights: &Weights, images: &Tensor, noise: &Tensor) -> Result<[Tensor; 3]> {
    let layer = |name, inputs, outputs| Linear::new(&weights.scope(name), inputs, outputs);
    let hidden = layer("fc1", 784, 400)?.forward(images).relu();
    let (mean, log_variance) = (layer("fc21", 400, 20)?.forward(&hidden), layer("fc22", 400, 20)?.forward(&hidden));
    let code = &mean + noise * (&log_variance * 0.5).exp();
    let decoded = layer("fc4", 400, 784)?.forward(&layer("fc3", 20, 400)?.forward(&code).relu()).sigmoid();
    Ok([decoded, mean, log_variance])
}
