//! GPT-2.

use crate::transformer::{SMALL, embedding, join_heads, positions, split_heads};
use lanevm::nn::{Embedding, Init, KvCache, LayerNorm, Mask, Weights, attention};
use lanevm::{DType, Result, Tensor};

/// The sizes of a GPT-2, which has the names of Hugging Face's `GPT2Model`.
#[derive(Clone, Copy, Debug)]
pub struct Gpt2 {
    /// The number of different tokens.
    pub vocabulary: usize,
    /// The longest sequence.
    pub positions: usize,
    /// The features of each position.
    pub width: usize,
    /// The heads of each attention layer.
    pub heads: usize,
    /// The number of blocks.
    pub layers: usize,
}

impl Gpt2 {
    /// The GPT-2 of 124 million weights.
    pub const SMALL: Gpt2 = Gpt2 { vocabulary: 50_257, positions: 1024, width: 768, heads: 12, layers: 12 };
    /// DistilGPT2.
    pub const DISTILLED: Gpt2 = Gpt2 { layers: 6, ..Gpt2::SMALL };

    /// From tokens of `[batch, length]` to states of `[batch, length, width]`. With a cache, the tokens follow those
    /// that it holds.
    pub fn forward(&self, weights: &Weights, tokens: &Tensor, mut cache: Option<&mut KvCache>) -> Result<Tensor> {
        let (width, mask) = (self.width, &Mask::causal());
        let places = positions(tokens, cache.as_deref().map_or(0.into(), KvCache::past));
        let mut x = self.words(weights)?.forward(tokens)
            + embedding(&weights.scope("wpe"), self.positions, width)?.forward(&places);
        for layer in 0..self.layers {
            let w = weights.scope("h").scope(layer);
            let normed = LayerNorm::new(&w.scope("ln_1"), width)?.forward(&x);
            let all = project(&w.scope("attn.c_attn"), &normed, [width, 3 * width])?;
            let [queries, keys, values] = &all.split(-1).map(|part| split_heads(&part, self.heads));
            let attended = match &mut cache {
                Some(cache) => cache.attention(queries, keys, values, mask, None),
                None => attention(queries, keys, values, mask, None),
            };
            x = project(&w.scope("attn.c_proj"), &join_heads(&attended), [width, width])? + x;
            let normed = LayerNorm::new(&w.scope("ln_2"), width)?.forward(&x);
            let hidden = project(&w.scope("mlp.c_fc"), &normed, [width, 4 * width])?.gelu_tanh();
            x = project(&w.scope("mlp.c_proj"), &hidden, [4 * width, width])? + x;
        }
        Ok(LayerNorm::new(&weights.scope("ln_f"), width)?.forward(&x))
    }

    /// From states of `[..., width]` to the logits of the next token, `[..., vocabulary]`.
    pub fn logits(&self, weights: &Weights, states: &Tensor) -> Result<Tensor> {
        Ok(states.matmul(self.words(weights)?.weight().astype(DType::F32).transpose(..)))
    }

    fn words(&self, weights: &Weights) -> Result<Embedding> {
        embedding(&weights.scope("wte"), self.vocabulary, self.width)
    }
}

/// A linear layer whose weight is `[inputs, outputs]`, the transpose of `Linear`'s.
fn project(weights: &Weights, x: &Tensor, shape: [usize; 2]) -> Result<Tensor> {
    let (weight, bias) = (weights.get("weight", shape, SMALL)?, weights.get("bias", [shape[1]], Init::Constant(0.0))?);
    Ok(x.matmul(weight.astype(DType::F32)) + bias.astype(DType::F32))
}
