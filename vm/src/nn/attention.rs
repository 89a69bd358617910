//! Scaled dot-product attention, and the masks that say what it may see.

use lanevm_graph::nn::{Attending, Dropping};
use lanevm_graph::{Dim, Tensor};
use lanevm_isa::DType;

/// Which keys each query sees.
///
/// ```
/// use lanevm::nn::Mask;
/// use lanevm::{DType, Tensor};
///
/// let tokens = Tensor::input("tokens", DType::I64, ["batch", "length"]);
/// let mask = Mask::causal().key_padding(&tokens.equal(0));
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Mask {
    causal: bool,
    scores: Option<Tensor>,
}

impl Mask {
    /// Every query sees every key.
    pub fn none() -> Mask {
        Mask::default()
    }

    /// Each query sees the keys up to its own position. It needs no array, and the work for the others is skipped.
    pub fn causal() -> Mask {
        Mask { causal: true, scores: None }
    }

    /// This mask, narrowed by an array that broadcasts to `[batch, heads, queries, keys]`. Of `bool`, it is true where
    /// a query may see a key, as in PyTorch's `scaled_dot_product_attention`. Of floats, it is added to the scores.
    pub fn and(self, mask: &Tensor) -> Mask {
        let is_bool = |mask: &Tensor| mask.dtype() == Some(DType::Bool);
        let scores = match &self.scores {
            None => mask.clone(),
            Some(own) if is_bool(own) && is_bool(mask) => own & mask,
            Some(own) if is_bool(own) => own.select(mask, f64::NEG_INFINITY),
            Some(own) if is_bool(mask) => mask.select(own, f64::NEG_INFINITY),
            Some(own) => own + mask,
        };
        Mask { scores: Some(scores), ..self }
    }

    /// This mask, without the keys at which `padding`, of `[batch, keys]`, is true or not zero.
    pub fn key_padding(self, padding: &Tensor) -> Mask {
        self.and(&(!padding.astype(DType::Bool)).expand_dims([-3, -2]))
    }

    /// Attention under this mask, where the first query is at the position of key `first`.
    pub(super) fn attend(
        &self,
        [queries, keys, values]: [&Tensor; 3],
        first: Dim,
        scale: Option<f64>,
        dropout: Option<Dropping>,
    ) -> Tensor {
        let attending = Attending { mask: self.scores.as_ref(), causal: self.causal.then_some(first), scale, dropout };
        lanevm_graph::nn::attention(queries, keys, values, attending)
    }
}

/// `softmax(queries @ keys.mT * scale) @ values` over the keys that `mask` leaves, in memory that is linear in their
/// number.
///
/// `queries` are `[..., L, D]`, `keys` `[..., S, D]`, `values` `[..., S, E]`, and the result is `[..., L, E]`. The
/// default scale is `1 / sqrt(D)`.
///
/// ```
/// use lanevm::nn::{Mask, attention};
/// use lanevm::{DType, Tensor, Vm};
///
/// let (alike, values) = (Tensor::ones(DType::F64, [2, 4]), Tensor::array([2.0, 4.0]).reshape([2, 1]));
/// let means = attention(&alike, &alike, &values, &Mask::causal(), None);
/// assert_eq!(Vm::new().compile(&[means])?.run(())?["out"].as_slice::<f64>()?, [2.0, 3.0]);
/// # Ok::<(), lanevm::Error>(())
/// ```
#[doc(alias = "scaled_dot_product_attention")]
pub fn attention(queries: &Tensor, keys: &Tensor, values: &Tensor, mask: &Mask, scale: Option<f64>) -> Tensor {
    mask.attend([queries, keys, values], 0.into(), scale, None)
}
