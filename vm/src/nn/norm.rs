//! Normalisation.

use super::input::{ANY_RANK, check, like, like_if};
use super::{Init, Weights};
use crate::error::{Result, fail};
use lanevm_graph::Tensor;
use lanevm_graph::nn::{batch_norm, batch_norm_training, layer_norm, rms_norm};
use lanevm_isa::DType;
use std::sync::Arc;

const ONES: Init = Init::Constant(1.0);
const ZEROS: Init = Init::Constant(0.0);
pub(super) const DEFAULT_EPS: f64 = 1e-5;

/// PyTorch's `BatchNorm1d` and `BatchNorm2d`, with `running_mean`, `running_var`, `weight` and `bias` of `[channels]`.
///
/// In inference they are folded into one scale and one shift when the model is compiled. If they are
/// [trainable](Weights::trainable), the layer uses the batch's own statistics, and each step adds those to the running ones.
#[derive(Clone, Debug)]
pub struct BatchNorm {
    label: Arc<str>,
    channels: usize,
    mean: Tensor,
    variance: Tensor,
    weight: Option<Tensor>,
    bias: Option<Tensor>,
    eps: f64,
    /// In training.
    momentum: Option<f64>,
}

/// The options of a [`BatchNorm`].
#[derive(Clone, Debug)]
#[must_use]
pub struct BatchNormBuilder {
    channels: usize,
    eps: f64,
    momentum: f64,
    affine: bool,
}

impl BatchNorm {
    /// A layer with the default options.
    ///
    /// # Errors
    /// As [`Weights::get`].
    pub fn new(weights: &Weights, channels: usize) -> Result<BatchNorm> {
        BatchNorm::builder(channels).build(weights)
    }

    /// Starts a layer with other options.
    pub fn builder(channels: usize) -> BatchNormBuilder {
        BatchNormBuilder { channels, eps: DEFAULT_EPS, momentum: 0.1, affine: true }
    }

    /// Normalises `[batch, channels, ...]`.
    pub fn forward(&self, x: &Tensor) -> Tensor {
        if let Err(error) = check(&self.label, x, 2..=usize::MAX, Some((1, self.channels))) {
            return error;
        }
        let (weight, bias) = (like_if(&self.weight, x), like_if(&self.bias, x));
        let (weight, bias) = (weight.as_ref(), bias.as_ref());
        match self.momentum {
            Some(momentum) => {
                batch_norm_training(x, [&self.mean, &self.variance], [weight, bias], [self.eps, momentum])
            }
            None => batch_norm(x, &like(&self.mean, x), &like(&self.variance, x), weight, bias, self.eps),
        }
    }
}

impl BatchNormBuilder {
    options! {
        /// What is added to the variance. The default is 1e-5.
        eps: f64;
        /// The share of each batch in the running statistics. The default is 0.1.
        momentum: f64;
        /// Whether there are a weight and a bias, as by default.
        affine: bool;
    }

    /// The layer, over the weights of this scope.
    ///
    /// # Errors
    /// As [`Weights::get`], or if `eps` is negative, or the momentum is not between 0 and 1.
    pub fn build(&self, weights: &Weights) -> Result<BatchNorm> {
        let (label, shape) = (weights.label("BatchNorm"), [self.channels]);
        if !(0.0..=1.0).contains(&self.momentum) {
            fail!(Argument, "{label}: the momentum {} is not between 0 and 1", self.momentum);
        }
        Ok(BatchNorm {
            momentum: weights.is_trainable().then_some(self.momentum),
            eps: check_eps(&label, self.eps)?,
            label,
            channels: self.channels,
            weight: weights.get_if(self.affine, "weight", &shape, ONES)?,
            bias: weights.get_if(self.affine, "bias", &shape, ZEROS)?,
            mean: weights.get("running_mean", shape, ZEROS)?,
            variance: weights.get("running_var", shape, ONES)?,
        })
    }
}

/// Gives the last axes a mean of 0 and a variance of 1, then applies `weight` and `bias`, which have their shape.
///
/// ```
/// use lanevm::nn::{LayerNorm, Weights};
/// use lanevm::{Tensor, Vm};
///
/// let norm = LayerNorm::builder([2]).eps(0.0).build(&Weights::seeded(0))?;
/// let kernel = Vm::new().compile(&[norm.forward(&Tensor::array([10.0, 14.0]))])?;
/// assert_eq!(kernel.run(())?["out"].as_slice::<f64>()?, [-1.0, 1.0]);
/// # Ok::<(), lanevm::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct LayerNorm {
    label: Arc<str>,
    shape: Vec<usize>,
    weight: Option<Tensor>,
    bias: Option<Tensor>,
    eps: f64,
}

/// The options of a [`LayerNorm`].
#[derive(Clone, Debug)]
#[must_use]
pub struct LayerNormBuilder {
    shape: Vec<usize>,
    eps: f64,
    affine: bool,
    bias: bool,
}

impl LayerNorm {
    /// A layer over one axis of this length, with the default options.
    ///
    /// # Errors
    /// As [`Weights::get`].
    pub fn new(weights: &Weights, width: usize) -> Result<LayerNorm> {
        LayerNorm::builder([width]).build(weights)
    }

    /// Starts a layer over the last axes, which have this shape.
    pub fn builder(shape: impl AsRef<[usize]>) -> LayerNormBuilder {
        LayerNormBuilder { shape: shape.as_ref().to_vec(), eps: DEFAULT_EPS, affine: true, bias: true }
    }

    /// Normalises `[..., shape...]`.
    pub fn forward(&self, x: &Tensor) -> Tensor {
        let (weight, bias) = (like_if(&self.weight, x), like_if(&self.bias, x));
        misfit(&self.label, x, &self.shape)
            .unwrap_or_else(|| layer_norm(x, self.shape.len(), weight.as_ref(), bias.as_ref(), self.eps))
    }
}

impl LayerNormBuilder {
    options! {
        /// What is added to the variance. The default is 1e-5.
        eps: f64;
        /// Whether there are any weights, as by default.
        affine: bool;
        /// Whether a bias is among them, as by default.
        bias: bool;
    }

    /// The layer, over `weight` and `bias` of this scope.
    ///
    /// # Errors
    /// As [`Weights::get`], or if `eps` is negative.
    pub fn build(&self, weights: &Weights) -> Result<LayerNorm> {
        let label = weights.label("LayerNorm");
        Ok(LayerNorm {
            eps: check_eps(&label, self.eps)?,
            label,
            shape: self.shape.clone(),
            weight: weights.get_if(self.affine, "weight", &self.shape, ONES)?,
            bias: weights.get_if(self.affine && self.bias, "bias", &self.shape, ZEROS)?,
        })
    }
}

/// Divides the last axes by their root mean square, then multiplies by `weight`, which has their shape.
#[derive(Clone, Debug)]
#[doc(alias = "RMSNorm")]
pub struct RmsNorm {
    label: Arc<str>,
    shape: Vec<usize>,
    weight: Option<Tensor>,
    eps: Option<f64>,
}

/// The options of an [`RmsNorm`].
#[derive(Clone, Debug)]
#[must_use]
pub struct RmsNormBuilder {
    shape: Vec<usize>,
    eps: Option<f64>,
    affine: bool,
}

impl RmsNorm {
    /// A layer over one axis of this length, with the default options.
    ///
    /// # Errors
    /// As [`Weights::get`].
    pub fn new(weights: &Weights, width: usize) -> Result<RmsNorm> {
        RmsNorm::builder([width]).build(weights)
    }

    /// Starts a layer over the last axes, which have this shape.
    pub fn builder(shape: impl AsRef<[usize]>) -> RmsNormBuilder {
        RmsNormBuilder { shape: shape.as_ref().to_vec(), eps: None, affine: true }
    }

    /// Normalises `[..., shape...]`.
    pub fn forward(&self, x: &Tensor) -> Tensor {
        let eps = self.eps.unwrap_or(if x.dtype() == Some(DType::F64) { f64::EPSILON } else { f32::EPSILON.into() });
        misfit(&self.label, x, &self.shape)
            .unwrap_or_else(|| rms_norm(x, self.shape.len(), like_if(&self.weight, x).as_ref(), eps))
    }
}

impl RmsNormBuilder {
    options! {
        /// What is added to the mean square. The default is the epsilon of `f32`, or of `f64` for such an input.
        eps: f64;
        /// Whether there is a weight, as by default.
        affine: bool;
    }

    /// The layer, over `weight` of this scope.
    ///
    /// # Errors
    /// As [`Weights::get`], or if `eps` is negative.
    pub fn build(&self, weights: &Weights) -> Result<RmsNorm> {
        let label = weights.label("RmsNorm");
        Ok(RmsNorm {
            eps: self.eps.map(|eps| check_eps(&label, eps)).transpose()?,
            label,
            shape: self.shape.clone(),
            weight: weights.get_if(self.affine, "weight", &self.shape, ONES)?,
        })
    }
}

fn check_eps(layer: &str, eps: f64) -> Result<f64> {
    if !(0.0..f64::INFINITY).contains(&eps) {
        fail!(Argument, "{layer}: eps is {eps}, but it must be finite and not negative");
    }
    Ok(eps)
}

/// The error, unless `x` holds floats and its shape ends with `last`.
fn misfit(layer: &str, x: &Tensor, last: &[usize]) -> Option<Tensor> {
    let axes = (-(last.len() as isize)..0).zip(last.iter().copied());
    check(layer, x, ANY_RANK, None).err().or_else(|| {
        axes.into_iter().find_map(|features| check(layer, x, last.len()..=usize::MAX, Some(features)).err())
    })
}
