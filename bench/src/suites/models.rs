//! The `models` category: forward passes of whole networks.

use super::nn::size;
use crate::Suite;
use crate::network::Network;
use lanevm::nn::{Mask, Weights};
use lanevm::{Result, Tensor, ix};
use lanevm_models::*;

/// The tokens that a decoder has already seen.
const PAST: usize = 64;

pub fn suites() -> Vec<Suite> {
    vec![
        Suite::new("models", "text").cases(text()),
        Suite::new("models", "vision").cases(vision()),
        Suite::new("models", "generative").cases(generative()),
    ]
}

fn on_floats(kernel: &'static str, shape: &[usize], model: fn(&Weights, &Tensor) -> Result<Tensor>) -> Network {
    Network::new(kernel, &size(shape), move |weights, x| model(weights, &x[0])).floats("x", shape)
}

/// Every model's vocabulary has at least 1,000 tokens.
fn on_tokens(kernel: &'static str, shape: [usize; 2], model: fn(&Weights, &Tensor) -> Result<Tensor>) -> Network {
    Network::new(kernel, &size(&shape), move |weights, x| model(weights, &x[0])).indices("x", &shape, 1000)
}

fn text() -> Vec<Network> {
    let decode = |kernel, model: Gpt2| {
        let step = Network::decoder(kernel, &format!("after{PAST}"), PAST, move |w, x, cache| {
            model.logits(w, &model.forward(w, &x[0], Some(cache))?)
        });
        step.indices("x", &[1, 1], model.vocabulary).on_request()
    };
    let bert = Network::new("bert_base", "1x128", |w, x| Bert::BASE.forward(w, &x[0], &x[1], &Mask::none()));
    let prompt = |w: &Weights, x: &Tensor| Gpt2::SMALL.logits(w, &Gpt2::SMALL.forward(w, x, None)?.index(ix![.., -1]));
    vec![
        on_tokens("small_transformer", [1, 32], small_transformer),
        on_tokens("small_transformer", [4, 128], small_transformer),
        on_tokens("lstm_classifier", [8, 64], lstm_classifier),
        on_tokens("gru_classifier", [8, 64], gru_classifier),
        bert.indices("x", &[1, 128], Bert::BASE.vocabulary).indices("segments", &[1, 128], 2).on_request(),
        on_tokens("gpt2_prompt", [1, 128], prompt).on_request(),
        decode("gpt2_decode", Gpt2::SMALL),
        decode("distilgpt2_decode", Gpt2::DISTILLED),
    ]
}

fn vision() -> Vec<Network> {
    let image = &[1, 3, 224, 224];
    vec![
        on_floats("resnet18", image, |w, x| ResNet::DEPTH_18.forward(w, x)),
        on_floats("resnet50", image, |w, x| ResNet::DEPTH_50.forward(w, x)).on_request(),
        on_floats("resnet152", image, |w, x| ResNet::DEPTH_152.forward(w, x)).on_request(),
        on_floats("vgg16", image, vgg16).on_request(),
        on_floats("efficientnet_b0", image, efficientnet_b0).on_request(),
    ]
}

fn generative() -> Vec<Network> {
    let decoded = Network::new("vae", "64x784", |w, x| vae(w, &x[0], &x[1]).map(|[decoded, ..]| decoded));
    vec![
        on_floats("dcgan_generator", &[4, 100, 1, 1], dcgan_generator),
        on_floats("dcgan_discriminator", &[4, 3, 64, 64], dcgan_discriminator),
        decoded.floats("x", &[64, 784]).floats("noise", &[64, 20]),
    ]
}
