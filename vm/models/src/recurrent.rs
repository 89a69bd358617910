//! Text classifiers around two recurrent layers.

use lanevm::nn::{Embedding, Gru, Linear, Lstm, Weights};
use lanevm::{Result, Tensor, ix};

const VOCABULARY: usize = 1000;
const WIDTH: usize = 128;
const HIDDEN: usize = 256;
const LAYERS: usize = 2;
const CLASSES: usize = 10;

/// From tokens below 1,000, of `[batch, length]`, to logits of `[batch, 10]`, through an LSTM of 256 units.
pub fn lstm_classifier(weights: &Weights, tokens: &Tensor) -> Result<Tensor> {
    let lstm = Lstm::builder(WIDTH, HIDDEN).layers(LAYERS).batch_first(true).build(&weights.scope("rnn"))?;
    classify(weights, tokens, |x| lstm.forward(x, None).0)
}

/// As [`lstm_classifier`], through a GRU.
pub fn gru_classifier(weights: &Weights, tokens: &Tensor) -> Result<Tensor> {
    let gru = Gru::builder(WIDTH, HIDDEN).layers(LAYERS).batch_first(true).build(&weights.scope("rnn"))?;
    classify(weights, tokens, |x| gru.forward(x, None).0)
}

fn classify(weights: &Weights, tokens: &Tensor, recur: impl FnOnce(&Tensor) -> Tensor) -> Result<Tensor> {
    let outputs = recur(&Embedding::new(&weights.scope("embedding"), VOCABULARY, WIDTH)?.forward(tokens));
    Ok(Linear::new(&weights.scope("head"), HIDDEN, CLASSES)?.forward(&outputs.index(ix![.., -1])))
}
