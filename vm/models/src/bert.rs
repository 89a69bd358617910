//! BERT.

use crate::transformer::{embedding, join_heads, positions, split_heads};
use lanevm::nn::{LayerNorm, Linear, Mask, Weights, attention};
use lanevm::{Result, Tensor};

/// The sizes of a BERT encoder, which has the names of Hugging Face's `BertModel`.
#[derive(Clone, Copy, Debug)]
pub struct Bert {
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

impl Bert {
    /// BERT-base, uncased.
    pub const BASE: Bert = Bert { vocabulary: 30_522, positions: 512, width: 768, heads: 12, layers: 12 };

    /// From tokens and their segments, 0 or 1, both of `[batch, length]`, to states of `[batch, length, width]`.
    pub fn forward(&self, weights: &Weights, tokens: &Tensor, segments: &Tensor, mask: &Mask) -> Result<Tensor> {
        let tables = weights.scope("embeddings");
        let table = |name, count| embedding(&tables.scope(name), count, self.width);
        let x = table("word_embeddings", self.vocabulary)?.forward(tokens)
            + table("token_type_embeddings", 2)?.forward(segments)
            + table("position_embeddings", self.positions)?.forward(&positions(tokens, 0.into()));
        let x = self.norm(&tables)?.forward(&x);
        (0..self.layers).try_fold(x, |x, layer| self.block(&weights.scope("encoder.layer").scope(layer), &x, mask))
    }

    fn block(&self, weights: &Weights, x: &Tensor, mask: &Mask) -> Result<Tensor> {
        let width = self.width;
        let project = |name| -> Result<Tensor> {
            let layer = Linear::new(&weights.scope("attention.self").scope(name), width, width)?;
            Ok(split_heads(&layer.forward(x), self.heads))
        };
        let attended = join_heads(&attention(&project("query")?, &project("key")?, &project("value")?, mask, None));
        let x = self.add(&weights.scope("attention.output"), x, &attended, width)?;
        let hidden = Linear::new(&weights.scope("intermediate.dense"), width, 4 * width)?.forward(&x).gelu();
        self.add(&weights.scope("output"), &x, &hidden, 4 * width)
    }

    /// The norm of `x` plus a projection of `branch`, which has so many `features`.
    fn add(&self, weights: &Weights, x: &Tensor, branch: &Tensor, features: usize) -> Result<Tensor> {
        let projected = Linear::new(&weights.scope("dense"), features, self.width)?.forward(branch);
        Ok(self.norm(weights)?.forward(&(projected + x)))
    }

    fn norm(&self, weights: &Weights) -> Result<LayerNorm> {
        LayerNorm::builder([self.width]).eps(1e-12).build(&weights.scope("LayerNorm"))
    }
}
