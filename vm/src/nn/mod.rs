//! Layers of neural networks, with PyTorch's conventions, defaults and parameter names.
//!
//! A layer takes its parameters from a scope of [`Weights`], and its `forward` describes a [`Tensor`](crate::Tensor).
//! A whole model compiles to one kernel, in which the weights are constants. Layers that are built from
//! [trainable](Weights::trainable) weights are in training mode, for [`train`](crate::train).
//!
//! ```
//! use lanevm::nn::{Linear, Weights};
//! use lanevm::{Arg, DType, Tensor, Vm, dims};
//!
//! let weights = Weights::seeded(7);
//! let hidden = Linear::new(&weights.scope("hidden"), 4, 16)?;
//! let head = Linear::builder(16, 3).bias(false).build(&weights.scope("head"))?;
//! assert_eq!(weights.names(), ["head.weight", "hidden.bias", "hidden.weight"]);
//!
//! let x = Tensor::input("x", DType::F32, dims!["batch", 4]);
//! let model = Vm::new().compile(&[head.forward(&hidden.forward(&x).relu())])?;
//! assert_eq!(model.run([Arg::shaped(&[0.5_f32; 8], [2, 4])])?["out"].shape(), [2, 3]);
//! # Ok::<(), lanevm::Error>(())
//! ```
//!
//! A constructor fails if a weight is missing or has another shape, or if its options have no meaning. An input that
//! does not fit gives a tensor that carries the error, and compiling reports it.

/// Writes a builder's methods, each of which sets the field of its name.
macro_rules! options {
    ($($(#[$doc:meta])* $name:ident: $ty:ty;)*) => {$(
        $(#[$doc])*
        #[allow(clippy::useless_conversion, reason = "only some options convert")]
        pub fn $name(mut self, $name: $ty) -> Self {
            self.$name = $name.into();
            self
        }
    )*};
}

pub(crate) use options;

mod attention;
mod cache;
#[cfg(feature = "safetensors")]
pub(crate) mod checkpoint;
mod conv;
mod dropout;
mod init;
mod input;
mod linear;
mod multihead;
mod norm;
mod pool;
mod recurrent;
mod store;
mod transformer;
mod weights;
mod window;

pub use attention::{Mask, attention};
pub use cache::KvCache;
pub use conv::{Conv, Conv1d, Conv2d, ConvBuilder, ConvTranspose, ConvTranspose2d, ConvTransposeBuilder};
pub use dropout::Dropout;
pub use init::Init;
pub(crate) use init::split_mix;
pub use lanevm_graph::nn::{
    Reduction, binary_cross_entropy, binary_cross_entropy_with_logits, cross_entropy, mse_loss,
};
pub use linear::{Embedding, Linear, LinearBuilder};
pub use multihead::{MultiheadAttention, MultiheadAttentionBuilder};
pub use norm::{BatchNorm, BatchNormBuilder, LayerNorm, LayerNormBuilder, RmsNorm, RmsNormBuilder};
pub use pool::{
    AdaptiveAvgPool, AdaptiveAvgPool2d, AdaptiveMaxPool, AdaptiveMaxPool2d, AvgPool, AvgPool1d, AvgPool2d,
    AvgPoolBuilder, MaxPool, MaxPool1d, MaxPool2d, MaxPoolBuilder,
};
pub use recurrent::{Gru, Lstm, RecurrentBuilder};
pub(crate) use store::{SEED, STATE, Values, Weight};
pub use transformer::{TransformerBlock, TransformerBlockBuilder};
pub use weights::Weights;
pub use window::PerAxis;
