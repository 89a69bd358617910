//! The transformer block.

use super::norm::DEFAULT_EPS;
use super::{Dropout, KvCache, LayerNorm, Linear, Mask, MultiheadAttention, Weights};
use crate::error::Result;
use lanevm_graph::Tensor;

/// Self-attention and a feed-forward network, each with a residual connection and a norm. It is PyTorch's
/// `TransformerEncoderLayer`, with the scopes `self_attn`, `linear1`, `linear2`, `norm1` and `norm2`.
///
/// ```
/// use lanevm::nn::{Mask, TransformerBlock, Weights};
/// use lanevm::{DType, Tensor, dims};
///
/// let options = TransformerBlock::builder(64, 4).feedforward(256).activation(Tensor::gelu).batch_first(true);
/// let weights = Weights::seeded(0);
/// let mut x = Tensor::input("x", DType::F32, dims!["batch", "length", 64]);
/// for layer in 0..2 {
///     x = options.build(&weights.scope("layers").scope(layer))?.forward(&x, &Mask::causal());
/// }
/// assert_eq!(x.shape().unwrap(), dims!["batch", "length", 64]);
/// # Ok::<(), lanevm::Error>(())
/// ```
#[derive(Clone, Debug)]
#[doc(alias = "TransformerEncoderLayer")]
pub struct TransformerBlock {
    attention: MultiheadAttention,
    widen: Linear,
    narrow: Linear,
    norms: [LayerNorm; 2],
    dropout: Dropout,
    activation: fn(&Tensor) -> Tensor,
    norm_first: bool,
}

/// The options of a [`TransformerBlock`].
#[derive(Clone, Debug)]
#[must_use]
pub struct TransformerBlockBuilder {
    width: usize,
    heads: usize,
    feedforward: usize,
    dropout: f64,
    activation: fn(&Tensor) -> Tensor,
    eps: f64,
    norm_first: bool,
    batch_first: bool,
    bias: bool,
}

impl TransformerBlock {
    /// Starts a block whose `heads` share `width` between them.
    pub fn builder(width: usize, heads: usize) -> TransformerBlockBuilder {
        TransformerBlockBuilder {
            width,
            heads,
            feedforward: 2048,
            dropout: 0.1,
            activation: Tensor::relu,
            eps: DEFAULT_EPS,
            norm_first: false,
            batch_first: false,
            bias: true,
        }
    }

    /// Transforms `x`, which is laid out as for [`MultiheadAttention`].
    pub fn forward(&self, x: &Tensor, mask: &Mask) -> Tensor {
        self.around(x, |x| self.attention.forward(x, mask))
    }

    /// Transforms new positions, which follow those in `cache` and join them.
    pub fn forward_cached(&self, x: &Tensor, mask: &Mask, cache: &mut KvCache) -> Tensor {
        self.around(x, |x| self.attention.forward_cached(x, mask, cache))
    }

    fn around(&self, x: &Tensor, attend: impl FnOnce(&Tensor) -> Tensor) -> Tensor {
        let x = self.residual(x, &self.norms[0], attend);
        self.residual(&x, &self.norms[1], |x| {
            self.narrow.forward(&self.dropout.forward(&(self.activation)(&self.widen.forward(x))))
        })
    }

    fn residual(&self, x: &Tensor, norm: &LayerNorm, branch: impl FnOnce(&Tensor) -> Tensor) -> Tensor {
        let branch = |x: &Tensor| self.dropout.forward(&branch(x));
        if self.norm_first { x + branch(&norm.forward(x)) } else { norm.forward(&(x + branch(x))) }
    }
}

impl TransformerBlockBuilder {
    options! {
        /// The width inside the feed-forward network. The default is 2048.
        feedforward: usize;
        /// The probability with which training drops an attention weight, or an element inside the feed-forward network
        /// or at the end of a branch. The default is 0.1.
        dropout: f64;
        /// The function inside the feed-forward network. The default is [`Tensor::relu`].
        activation: fn(&Tensor) -> Tensor;
        /// What the norms add to the variance. The default is 1e-5.
        eps: f64;
        /// Whether each norm comes before its branch. By default it comes after the residual sum.
        norm_first: bool;
        /// Whether the batch is the first axis. By default it is the second.
        batch_first: bool;
        /// Whether the projections and the norms have biases, as by default.
        bias: bool;
    }

    /// The block, over the weights of this scope.
    ///
    /// # Errors
    /// As [`Weights::get`], or if the heads do not divide the width.
    pub fn build(&self, weights: &Weights) -> Result<TransformerBlock> {
        let TransformerBlockBuilder {
            width,
            heads,
            feedforward,
            dropout,
            activation,
            eps,
            norm_first,
            batch_first,
            bias,
        } = *self;
        let attention = MultiheadAttention::builder(width, heads).dropout(dropout).bias(bias).batch_first(batch_first);
        let norm = LayerNorm::builder([width]).eps(eps).bias(bias);
        Ok(TransformerBlock {
            attention: attention.build(&weights.scope("self_attn"))?,
            widen: Linear::builder(width, feedforward).bias(bias).build(&weights.scope("linear1"))?,
            narrow: Linear::builder(feedforward, width).bias(bias).build(&weights.scope("linear2"))?,
            norms: [norm.build(&weights.scope("norm1"))?, norm.build(&weights.scope("norm2"))?],
            dropout: Dropout::new(weights, dropout)?,
            activation,
            norm_first,
        })
    }
}
