//! Pooling: the greatest or the mean of each window, channel by channel.

use super::input::batched;
use super::window::Window;
use super::{PerAxis, Weights};
use crate::error::{Result, fail};
use lanevm_graph::Tensor;
use lanevm_graph::nn::{adaptive_average_pool, adaptive_max_pool, average_pool, max_pool};
use std::sync::Arc;

/// Max pooling along one axis.
pub type MaxPool1d = MaxPool<1>;
/// Max pooling over height and width.
pub type MaxPool2d = MaxPool<2>;
/// Average pooling along one axis.
pub type AvgPool1d = AvgPool<1>;
/// Average pooling over height and width.
pub type AvgPool2d = AvgPool<2>;
/// Max pooling to a given height and width.
pub type AdaptiveMaxPool2d = AdaptiveMaxPool<2>;
/// Average pooling to a given height and width.
pub type AdaptiveAvgPool2d = AdaptiveAvgPool<2>;

/// The greatest element of each window over `N` axes.
///
/// ```
/// use lanevm::nn::{MaxPool1d, Weights};
/// use lanevm::{Tensor, Vm};
///
/// let pool = MaxPool1d::builder(2).ceil_mode(true).build(&Weights::seeded(0))?;
/// let peaks = pool.forward(&Tensor::array([1.0, 3.0, 2.0]).reshape([1, 3]));
/// assert_eq!(Vm::new().compile(&[peaks])?.run(())?["out"].as_slice::<f64>()?, [3.0, 2.0]);
/// # Ok::<(), lanevm::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct MaxPool<const N: usize> {
    label: Arc<str>,
    window: Window<N>,
}

/// The options of a [`MaxPool`].
#[derive(Clone, Debug)]
#[must_use]
pub struct MaxPoolBuilder<const N: usize> {
    kernel: PerAxis<N>,
    stride: PerAxis<N>,
    padding: PerAxis<N>,
    dilation: PerAxis<N>,
    ceil_mode: bool,
}

impl<const N: usize> MaxPool<N> {
    /// Starts a layer with windows of this size.
    pub fn builder(kernel: impl Into<PerAxis<N>>) -> MaxPoolBuilder<N> {
        let kernel = kernel.into();
        MaxPoolBuilder { kernel, stride: kernel, padding: 0.into(), dilation: 1.into(), ceil_mode: false }
    }

    /// Pools `[batch, channels, ...]`. The batch axis may be left out.
    pub fn forward(&self, x: &Tensor) -> Tensor {
        batched(&self.label, x, N, None, |x| max_pool(x, &self.window.axes()))
    }
}

impl<const N: usize> MaxPoolBuilder<N> {
    options! {
        /// The step from one window to the next. The default is the window's size.
        stride: impl Into<PerAxis<N>>;
        /// How far windows reach past both ends. The default is 0.
        padding: impl Into<PerAxis<N>>;
        /// The step from one element of a window to the next. The default is 1.
        dilation: impl Into<PerAxis<N>>;
        /// Whether a last window that is only partly filled counts. By default it does not.
        ceil_mode: bool;
    }

    /// The layer, which takes only its name from the scope.
    ///
    /// # Errors
    /// If a size is 0, or the padding is more than half a window.
    pub fn build(&self, weights: &Weights) -> Result<MaxPool<N>> {
        let MaxPoolBuilder { kernel, stride, padding, dilation, ceil_mode } = *self;
        let label = weights.label(&format!("MaxPool{N}d"));
        Ok(MaxPool {
            window: check(Window { size: kernel, stride, padding, dilation, ceil: ceil_mode }, &label)?,
            label,
        })
    }
}

/// The mean of each window over `N` axes.
#[derive(Clone, Debug)]
pub struct AvgPool<const N: usize> {
    label: Arc<str>,
    window: Window<N>,
    count_include_pad: bool,
}

/// The options of an [`AvgPool`].
#[derive(Clone, Debug)]
#[must_use]
pub struct AvgPoolBuilder<const N: usize> {
    kernel: PerAxis<N>,
    stride: PerAxis<N>,
    padding: PerAxis<N>,
    ceil_mode: bool,
    count_include_pad: bool,
}

impl<const N: usize> AvgPool<N> {
    /// Starts a layer with windows of this size.
    pub fn builder(kernel: impl Into<PerAxis<N>>) -> AvgPoolBuilder<N> {
        let kernel = kernel.into();
        AvgPoolBuilder { kernel, stride: kernel, padding: 0.into(), ceil_mode: false, count_include_pad: true }
    }

    /// Pools `[batch, channels, ...]`. The batch axis may be left out.
    pub fn forward(&self, x: &Tensor) -> Tensor {
        batched(&self.label, x, N, None, |x| average_pool(x, &self.window.axes(), self.count_include_pad))
    }
}

impl<const N: usize> AvgPoolBuilder<N> {
    options! {
        /// The step from one window to the next. The default is the window's size.
        stride: impl Into<PerAxis<N>>;
        /// The zeros added at both ends. The default is 0.
        padding: impl Into<PerAxis<N>>;
        /// Whether a last window that is only partly filled counts. By default it does not.
        ceil_mode: bool;
        /// Whether the padding counts towards the divisor, as by default.
        count_include_pad: bool;
    }

    /// The layer, which takes only its name from the scope.
    ///
    /// # Errors
    /// If a size is 0, or the padding is more than half a window.
    pub fn build(&self, weights: &Weights) -> Result<AvgPool<N>> {
        let AvgPoolBuilder { kernel, stride, padding, ceil_mode, count_include_pad } = *self;
        let label = weights.label(&format!("AvgPool{N}d"));
        let window = check(Window { size: kernel, stride, padding, dilation: 1.into(), ceil: ceil_mode }, &label)?;
        Ok(AvgPool { label, window, count_include_pad })
    }
}

fn check<const N: usize>(window: Window<N>, layer: &str) -> Result<Window<N>> {
    let (size, padding) = (window.size.0, window.padding.0);
    if (0..N).any(|axis| padding[axis] > size[axis] / 2) {
        fail!(Argument, "{layer}: the padding {padding:?} is more than half of the kernel size {size:?}");
    }
    window.check(layer)
}

macro_rules! adaptive {
    ($($(#[$doc:meta])* $layer:ident => $function:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug)]
        pub struct $layer<const N: usize> {
            label: Arc<str>,
            size: PerAxis<N>,
        }

        impl<const N: usize> $layer<N> {
            /// A layer whose result has this size. It takes only its name from the scope.
            ///
            /// # Errors
            /// If a size is 0.
            pub fn new(weights: &Weights, size: impl Into<PerAxis<N>>) -> Result<Self> {
                let (label, size) = (weights.label(&format!("{}{N}d", stringify!($layer))), size.into());
                if size.0.contains(&0) {
                    fail!(Argument, "{label}: the size {:?} must be positive", size.0);
                }
                Ok(Self { label, size })
            }

            /// Pools `[batch, channels, ...]`. The batch axis may be left out.
            pub fn forward(&self, x: &Tensor) -> Tensor {
                batched(&self.label, x, N, None, |x| $function(x, &self.size.0))
            }
        }
    )*};
}

adaptive! {
    /// The greatest element of each of a given number of windows, which cover `N` axes of any length.
    AdaptiveMaxPool => adaptive_max_pool;
    /// The mean of each of a given number of windows, which cover `N` axes of any length.
    AdaptiveAvgPool => adaptive_average_pool;
}
