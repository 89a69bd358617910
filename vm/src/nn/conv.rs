//! Convolution, and its transpose.

use super::input::{batched, like, like_if};
use super::window::Window;
use super::{Init, PerAxis, Weights};
use crate::error::{Result, fail};
use lanevm_graph::Tensor;
use lanevm_graph::nn::{conv, conv_transpose};
use std::sync::Arc;

/// Convolution along one axis.
pub type Conv1d = Conv<1>;
/// Convolution over height and width.
pub type Conv2d = Conv<2>;
/// Transposed convolution over height and width.
pub type ConvTranspose2d = ConvTranspose<2>;

/// Convolution over `N` axes, with `weight` of `[outputs, inputs / groups, kernel...]` and `bias` of `[outputs]`.
///
/// ```
/// use lanevm::nn::{Conv2d, Weights};
/// use lanevm::{DType, Tensor, dims};
///
/// let stem = Conv2d::builder(3, 64, 7).stride(2).padding(3).bias(false).build(&Weights::seeded(0))?;
/// let features = stem.forward(&Tensor::input("image", DType::F32, dims!["batch", 3, 224, 224]));
/// assert_eq!(features.shape().unwrap(), dims!["batch", 64, 112, 112]);
/// # Ok::<(), lanevm::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Conv<const N: usize> {
    label: Arc<str>,
    inputs: usize,
    groups: usize,
    window: Window<N>,
    weight: Tensor,
    bias: Option<Tensor>,
}

/// The options of a [`Conv`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ConvBuilder<const N: usize> {
    inputs: usize,
    outputs: usize,
    kernel: PerAxis<N>,
    stride: PerAxis<N>,
    padding: PerAxis<N>,
    dilation: PerAxis<N>,
    groups: usize,
    bias: bool,
}

impl<const N: usize> Conv<N> {
    /// Starts a layer from `inputs` channels to `outputs`.
    pub fn builder(inputs: usize, outputs: usize, kernel: impl Into<PerAxis<N>>) -> ConvBuilder<N> {
        let (kernel, stride, padding, dilation) = (kernel.into(), 1.into(), 0.into(), 1.into());
        ConvBuilder { inputs, outputs, kernel, stride, padding, dilation, groups: 1, bias: true }
    }

    /// From `[batch, inputs, ...]` to `[batch, outputs, ...]`. The batch axis may be left out.
    pub fn forward(&self, x: &Tensor) -> Tensor {
        batched(&self.label, x, N, Some(self.inputs), |x| {
            conv(x, &like(&self.weight, x), like_if(&self.bias, x).as_ref(), &self.window.axes(), self.groups)
        })
    }
}

impl<const N: usize> ConvBuilder<N> {
    options! {
        /// The step from one window to the next. The default is 1.
        stride: impl Into<PerAxis<N>>;
        /// The zeros added at both ends. The default is 0.
        padding: impl Into<PerAxis<N>>;
        /// The step from one element of a window to the next. The default is 1.
        dilation: impl Into<PerAxis<N>>;
        /// The sets of channels that are convolved apart: as many as channels for a depthwise layer. The default is 1.
        groups: usize;
        /// Whether there is a bias, as by default.
        bias: bool;
    }

    /// The layer, over `weight` and `bias` of this scope.
    ///
    /// # Errors
    /// As [`Weights::get`], or if a size is 0 or the groups do not divide the channels.
    pub fn build(&self, weights: &Weights) -> Result<Conv<N>> {
        self.build_as(weights, &format!("Conv{N}d"), [self.outputs, self.inputs])
    }

    /// `channels` are the lengths of the weight's first two axes if there is one group.
    fn build_as(&self, weights: &Weights, kind: &str, channels: [usize; 2]) -> Result<Conv<N>> {
        let ConvBuilder { inputs, outputs, kernel, stride, padding, dilation, groups, bias } = *self;
        let label = weights.label(kind);
        let window = Window { size: kernel, stride, padding, dilation, ceil: false }.check(&label)?;
        if groups == 0 || inputs % groups != 0 || outputs % groups != 0 {
            fail!(Argument, "{label}: {groups} groups do not divide {inputs} input and {outputs} output channels");
        }
        let shape = [&[channels[0], channels[1] / groups][..], &kernel.0].concat();
        let init = Init::for_sum_of(shape[1..].iter().copied().fold(1, usize::saturating_mul));
        let (weight, bias) = (weights.get("weight", shape, init)?, weights.get_if(bias, "bias", &[outputs], init)?);
        Ok(Conv { label, inputs, groups, window, weight, bias })
    }
}

/// Transposed convolution over `N` axes, with `weight` of `[inputs, outputs / groups, kernel...]` and `bias` of
/// `[outputs]`.
#[derive(Clone, Debug)]
pub struct ConvTranspose<const N: usize> {
    conv: Conv<N>,
    output_padding: PerAxis<N>,
}

/// The options of a [`ConvTranspose`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ConvTransposeBuilder<const N: usize> {
    conv: ConvBuilder<N>,
    output_padding: PerAxis<N>,
}

impl<const N: usize> ConvTranspose<N> {
    /// Starts a layer from `inputs` channels to `outputs`.
    pub fn builder(inputs: usize, outputs: usize, kernel: impl Into<PerAxis<N>>) -> ConvTransposeBuilder<N> {
        ConvTransposeBuilder { conv: Conv::builder(inputs, outputs, kernel), output_padding: 0.into() }
    }

    /// From `[batch, inputs, ...]` to `[batch, outputs, ...]`. The batch axis may be left out.
    pub fn forward(&self, x: &Tensor) -> Tensor {
        let Conv { label, inputs, groups, window, weight, bias } = &self.conv;
        batched(label, x, N, Some(*inputs), |x| {
            let (weight, bias) = (like(weight, x), like_if(bias, x));
            conv_transpose(x, &weight, bias.as_ref(), &window.axes(), &self.output_padding.0, *groups)
        })
    }
}

impl<const N: usize> ConvTransposeBuilder<N> {
    /// The step in the result from one input element's window to the next one's. The default is 1.
    pub fn stride(self, stride: impl Into<PerAxis<N>>) -> Self {
        Self { conv: self.conv.stride(stride), ..self }
    }

    /// The elements cut from both ends of the result. The default is 0.
    pub fn padding(self, padding: impl Into<PerAxis<N>>) -> Self {
        Self { conv: self.conv.padding(padding), ..self }
    }

    /// As [`ConvBuilder::dilation`].
    pub fn dilation(self, dilation: impl Into<PerAxis<N>>) -> Self {
        Self { conv: self.conv.dilation(dilation), ..self }
    }

    /// As [`ConvBuilder::groups`].
    pub fn groups(self, groups: usize) -> Self {
        Self { conv: self.conv.groups(groups), ..self }
    }

    /// Whether there is a bias, as by default.
    pub fn bias(self, bias: bool) -> Self {
        Self { conv: self.conv.bias(bias), ..self }
    }

    options! {
        /// The elements added at the far end of the result. The default is 0.
        output_padding: impl Into<PerAxis<N>>;
    }

    /// The layer, over `weight` and `bias` of this scope.
    ///
    /// # Errors
    /// As [`ConvBuilder::build`], or if the output padding is below neither the stride nor the dilation.
    pub fn build(&self, weights: &Weights) -> Result<ConvTranspose<N>> {
        let ConvTransposeBuilder { conv: options, output_padding } = self;
        let conv = options.build_as(weights, &format!("ConvTranspose{N}d"), [options.inputs, options.outputs])?;
        if (0..N).any(|axis| output_padding.0[axis] >= options.stride.0[axis].max(options.dilation.0[axis])) {
            let (label, padding) = (conv.label, output_padding.0);
            fail!(Argument, "{label}: the output padding {padding:?} must be below the stride or the dilation");
        }
        Ok(ConvTranspose { conv, output_padding: *output_padding })
    }
}
