//! Well-known networks, built from the layers of [`lanevm::nn`] and nothing else. This crate is internal and its API
//! may change in any release: it serves the examples and the benchmarks, and as a pattern to copy.
//!
//! A model takes its [`Weights`](lanevm::nn::Weights) and its input, and describes its result. It fails if a weight is
//! missing or wrongly shaped. With seeded weights, activations keep an ordinary size through all layers.

#![forbid(unsafe_code)]

mod bert;
mod convolution;
mod efficientnet;
mod generative;
mod gpt2;
mod recurrent;
mod resnet;
mod small;
mod transformer;
mod vgg;

pub use bert::Bert;
pub use efficientnet::efficientnet_b0;
pub use generative::{dcgan_discriminator, dcgan_generator, vae};
pub use gpt2::Gpt2;
pub use recurrent::{gru_classifier, lstm_classifier};
pub use resnet::ResNet;
pub use small::{mlp, small_cnn};
pub use transformer::small_transformer;
pub use vgg::vgg16;
