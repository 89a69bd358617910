//! Layers that are one matrix: products with it, and rows of it.

use super::input::{ANY_RANK, check, like};
use super::{Init, Weights};
use crate::error::Result;
use lanevm_graph::{Cause, Tensor, refusal};
use lanevm_isa::DType;
use std::sync::Arc;

/// `x @ weight.T + bias`, with `weight` of `[outputs, inputs]` and `bias` of `[outputs]`.
#[derive(Clone, Debug)]
pub struct Linear {
    label: Arc<str>,
    inputs: usize,
    weight: Tensor,
    bias: Option<Tensor>,
}

/// The options of a [`Linear`].
#[derive(Clone, Debug)]
#[must_use]
pub struct LinearBuilder {
    inputs: usize,
    outputs: usize,
    bias: bool,
}

impl Linear {
    /// A layer with a bias.
    ///
    /// # Errors
    /// As [`Weights::get`].
    pub fn new(weights: &Weights, inputs: usize, outputs: usize) -> Result<Linear> {
        Linear::builder(inputs, outputs).build(weights)
    }

    /// Starts a layer with other options.
    pub fn builder(inputs: usize, outputs: usize) -> LinearBuilder {
        LinearBuilder { inputs, outputs, bias: true }
    }

    /// From `[..., inputs]` to `[..., outputs]`.
    pub fn forward(&self, x: &Tensor) -> Tensor {
        match check(&self.label, x, ANY_RANK, Some((-1, self.inputs))) {
            Ok(_) => affine(x, &self.weight, self.bias.as_ref()),
            Err(error) => error,
        }
    }
}

impl LinearBuilder {
    options! {
        /// Whether there is a bias, as by default.
        bias: bool;
    }

    /// The layer, over `weight` and `bias` of this scope.
    ///
    /// # Errors
    /// As [`Weights::get`].
    pub fn build(&self, weights: &Weights) -> Result<Linear> {
        let init = Init::for_sum_of(self.inputs);
        Ok(Linear {
            label: weights.label("Linear"),
            inputs: self.inputs,
            weight: weights.get("weight", [self.outputs, self.inputs], init)?,
            bias: weights.get_if(self.bias, "bias", &[self.outputs], init)?,
        })
    }
}

/// `x @ weight.T + bias`, in the type of `x`.
pub(super) fn affine(x: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Tensor {
    let product = x.matmul(like(weight, x).transpose(..));
    bias.map_or_else(|| product.clone(), |bias| &product + like(bias, x))
}

/// A table of vectors, `weight` of `[count, width]`.
///
/// ```
/// use lanevm::nn::{Embedding, Weights};
/// use lanevm::{Array, DType, Tensor, Vm};
///
/// let table = Array::from_vec(vec![0.0_f32, 0.5, 1.0, 1.5], [2, 2])?;
/// let words = Embedding::new(&Weights::from_iter([("weight", table)]), 2, 2)?;
/// let kernel = Vm::new().compile(&[words.forward(&Tensor::input("tokens", DType::I64, ["n"]))])?;
/// assert_eq!(kernel.run((&[1_i64, 0],))?["out"].as_slice::<f32>()?, [1.0, 1.5, 0.0, 0.5]);
/// # Ok::<(), lanevm::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Embedding {
    label: Arc<str>,
    count: usize,
    weight: Tensor,
}

impl Embedding {
    /// The layer, over `weight` of this scope.
    ///
    /// # Errors
    /// As [`Weights::get`].
    pub fn new(weights: &Weights, count: usize, width: usize) -> Result<Embedding> {
        let weight = weights.get("weight", [count, width], Init::Normal(0.0, 1.0))?;
        Ok(Embedding { label: weights.label("Embedding"), count, weight })
    }

    /// From integers of any shape to `[..., width]`: in `f64` if the table is, and otherwise in `f32`. An index that is
    /// negative or too large fails the launch.
    pub fn forward(&self, indices: &Tensor) -> Tensor {
        if let Some(dtype) = indices.dtype().filter(|&dtype| dtype == DType::Bool || dtype.is_float()) {
            return refusal(&self.label, Cause::Type, format!("the input holds {dtype}, but integers are needed"));
        }
        // `take` would count a negative index from the end, and so turn a marker such as -1 or -100 into a word.
        let indices = indices.astype(DType::I64);
        let rows = self.weight.take(indices.less(0).select(&indices - self.count, &indices), 0);
        if self.weight.dtype() == Some(DType::F64) { rows } else { rows.astype(DType::F32) }
    }

    /// The table, for a model whose last layer shares it.
    pub fn weight(&self) -> &Tensor {
        &self.weight
    }
}
