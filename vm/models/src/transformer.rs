//! A small transformer, and the parts that the large ones share.

use lanevm::nn::{Embedding, Init, Linear, Mask, TransformerBlock, Weights};
use lanevm::{Dim, Result, Tensor, dims};

const VOCABULARY: usize = 1000;
const POSITIONS: usize = 512;
const WIDTH: usize = 128;

/// Uniform, which is quicker to draw than BERT's and GPT-2's normal weights, with their deviation of 0.02.
pub const SMALL: Init = Init::Uniform(-0.0346, 0.0346);

/// An encoder of 2 layers, 4 heads and width 128, from tokens below 1,000, of `[batch, length]`, to logits of
/// `[batch, length, 1000]`.
pub fn small_transformer(weights: &Weights, tokens: &Tensor) -> Result<Tensor> {
    let words = Embedding::new(&weights.scope("words"), VOCABULARY, WIDTH)?;
    let places = Embedding::new(&weights.scope("positions"), POSITIONS, WIDTH)?;
    let mut x = words.forward(tokens) + places.forward(&positions(tokens, 0.into()));
    let block = TransformerBlock::builder(WIDTH, 4)
        .feedforward(4 * WIDTH)
        .dropout(0.0)
        .activation(Tensor::gelu)
        .batch_first(true);
    for layer in 0..2 {
        x = block.build(&weights.scope("layers").scope(layer))?.forward(&x, &Mask::none());
    }
    Ok(Linear::new(&weights.scope("head"), WIDTH, VOCABULARY)?.forward(&x))
}

/// The position of each token along the last axis, counted from `first`.
pub fn positions(tokens: &Tensor, first: Dim) -> Tensor {
    let length = tokens.shape().and_then(<[Dim]>::last);
    length.map_or_else(|| tokens.clone(), |length| Tensor::arange(0, length, 1) + first)
}

/// An embedding whose seeded values are [`SMALL`].
pub fn embedding(weights: &Weights, count: usize, width: usize) -> Result<Embedding> {
    let _ = weights.get("weight", [count, width], SMALL)?;
    Embedding::new(weights, count, width)
}

/// From `[batch, length, width]` to `[batch, heads, length, width / heads]`.
pub fn split_heads(x: &Tensor, heads: usize) -> Tensor {
    let Some([batch, length, _]) = x.shape() else { return x.clone() };
    x.reshape(dims![batch, length, heads, -1]).swapaxes(1, 2)
}

/// The inverse of [`split_heads`].
pub fn join_heads(x: &Tensor) -> Tensor {
    let Some([batch, heads, length, depth]) = x.shape() else { return x.clone() };
    x.swapaxes(1, 2).reshape(dims![batch, length, heads * depth])
}
