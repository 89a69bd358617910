//! Multi-head attention.

use super::input::{check, like};
use super::linear::affine;
use super::{Dropout, Init, KvCache, Linear, Mask, Weights};
use crate::error::{Result, fail};
use lanevm_graph::{Dim, Tensor, ix};
use std::sync::Arc;

/// Attention with several heads, between projections: `in_proj_weight` of `[3 * width, width]`, `in_proj_bias`,
/// `out_proj.weight` and `out_proj.bias`.
///
/// Inputs and results are `[length, batch, width]`, or `[batch, length, width]` with
/// [`batch_first`](MultiheadAttentionBuilder::batch_first), or `[length, width]`.
#[derive(Clone, Debug)]
pub struct MultiheadAttention {
    label: Arc<str>,
    options: MultiheadAttentionBuilder,
    weight: Tensor,
    bias: Option<Tensor>,
    output: Linear,
    dropout: Dropout,
}

/// The options of a [`MultiheadAttention`].
#[derive(Clone, Debug)]
#[must_use]
pub struct MultiheadAttentionBuilder {
    width: usize,
    heads: usize,
    dropout: f64,
    bias: bool,
    batch_first: bool,
}

impl MultiheadAttention {
    /// Starts a layer whose `heads` share `width` between them.
    pub fn builder(width: usize, heads: usize) -> MultiheadAttentionBuilder {
        MultiheadAttentionBuilder { width, heads, dropout: 0.0, bias: true, batch_first: false }
    }

    /// Self-attention: the queries, keys and values all come from `x`.
    pub fn forward(&self, x: &Tensor, mask: &Mask) -> Tensor {
        self.attend_to_itself(x, |heads| mask.attend(heads, 0.into(), None, self.dropout.draw()))
    }

    /// Self-attention of new positions, which follow those in `cache` and join them.
    pub fn forward_cached(&self, x: &Tensor, mask: &Mask, cache: &mut KvCache) -> Tensor {
        self.attend_to_itself(x, |[queries, keys, values]| cache.attention(queries, keys, values, mask, None))
    }

    /// Attention of one sequence to another, which gives the keys and the values.
    pub fn forward_cross(&self, queries: &Tensor, keys: &Tensor, values: &Tensor, mask: &Mask) -> Tensor {
        let width = self.options.width;
        let [q, k, v] = [(queries, 0), (keys, width), (values, 2 * width)].map(|(x, start)| {
            let part = |whole: &Tensor| like(whole, x).index(ix![start..start + width]);
            self.split_heads(&affine(&self.batch_first(x), &part(&self.weight), self.bias.as_ref().map(part).as_ref()))
        });
        self.finish(&mask.attend([&q, &k, &v], 0.into(), None, self.dropout.draw()), queries)
    }

    fn attend_to_itself(&self, x: &Tensor, attend: impl FnOnce([&Tensor; 3]) -> Tensor) -> Tensor {
        let projected = affine(&self.batch_first(x), &self.weight, self.bias.as_ref());
        self.finish(&attend(projected.split(-1).map(|part| self.split_heads(&part)).each_ref()), x)
    }

    /// An input as `[batch, length, width]`.
    fn batch_first(&self, x: &Tensor) -> Tensor {
        match check(&self.label, x, 2..=3, Some((-1, self.options.width))) {
            Ok([_, _]) => x.expand_dims(0),
            Ok(_) if self.options.batch_first => x.clone(),
            Ok(_) => x.swapaxes(0, 1),
            Err(error) => error,
        }
    }

    /// From `[batch, length, width]` to `[batch, heads, length, width / heads]`.
    fn split_heads(&self, x: &Tensor) -> Tensor {
        let Some([batch, length, _]) = x.shape() else { return x.clone() };
        let MultiheadAttentionBuilder { width, heads, .. } = self.options;
        x.reshape([batch.clone(), length.clone(), heads.into(), (width / heads).into()]).swapaxes(1, 2)
    }

    /// Joins the heads, projects them, and lays the result out as `input` is.
    fn finish(&self, heads: &Tensor, input: &Tensor) -> Tensor {
        let Some([batch, _, length, _]) = heads.shape() else { return heads.clone() };
        let y = self.output.forward(&heads.swapaxes(1, 2).reshape([batch, length, &Dim::from(self.options.width)]));
        match input.shape() {
            Some([_, _]) => y.squeeze(0),
            _ if self.options.batch_first => y,
            _ => y.swapaxes(0, 1),
        }
    }
}

impl MultiheadAttentionBuilder {
    options! {
        /// The probability with which training drops each attention weight. The default is 0.
        dropout: f64;
        /// Whether the projections have biases, as by default.
        bias: bool;
        /// Whether the batch is the first axis. By default it is the second.
        batch_first: bool;
    }

    /// The layer, over the weights of this scope.
    ///
    /// # Errors
    /// As [`Weights::get`], or if the heads do not divide the width.
    pub fn build(&self, weights: &Weights) -> Result<MultiheadAttention> {
        let (label, &MultiheadAttentionBuilder { width, heads, bias, .. }) =
            (weights.label("MultiheadAttention"), self);
        if width == 0 || heads == 0 || width % heads != 0 {
            fail!(Argument, "{label}: {heads} heads do not divide the width {width}");
        }
        // Glorot's bound, for a matrix whose sides add up to four widths.
        let (rows, bound) = (width.saturating_mul(3), (1.5 / width as f32).sqrt());
        let weight = weights.get("in_proj_weight", [rows, width], Init::Uniform(-bound, bound))?;
        let output = weights.scope("out_proj");
        // Asked for ahead of `Linear`, whose own bias would not start at zero.
        output.get_if(bias, "bias", &[width], Init::Constant(0.0))?;
        Ok(MultiheadAttention {
            label,
            options: self.clone(),
            weight,
            bias: weights.get_if(bias, "in_proj_bias", &[rows], Init::Constant(0.0))?,
            output: Linear::builder(width, width).bias(bias).build(&output)?,
            dropout: Dropout::new(weights, self.dropout)?,
        })
    }
}
