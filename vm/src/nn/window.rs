//! The windows that convolution and pooling slide over their input.

use crate::error::{Result, fail};
use lanevm_graph::nn::Sliding;

/// A number for each of `N` spatial axes, made from an array or from one number for all: `3` or `[3, 1]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PerAxis<const N: usize>(pub(super) [usize; N]);

impl<const N: usize> From<usize> for PerAxis<N> {
    fn from(number: usize) -> PerAxis<N> {
        PerAxis([number; N])
    }
}

impl<const N: usize> From<[usize; N]> for PerAxis<N> {
    fn from(numbers: [usize; N]) -> PerAxis<N> {
        PerAxis(numbers)
    }
}

#[derive(Clone, Debug)]
pub(super) struct Window<const N: usize> {
    pub size: PerAxis<N>,
    pub stride: PerAxis<N>,
    pub padding: PerAxis<N>,
    pub dilation: PerAxis<N>,
    pub ceil: bool,
}

impl<const N: usize> Window<N> {
    pub fn check(self, layer: &str) -> Result<Window<N>> {
        for (what, PerAxis(numbers)) in
            [("kernel size", self.size), ("stride", self.stride), ("dilation", self.dilation)]
        {
            if numbers.contains(&0) {
                fail!(Argument, "{layer}: the {what} {numbers:?} must be positive");
            }
        }
        Ok(self)
    }

    pub fn axes(&self) -> [Sliding; N] {
        std::array::from_fn(|axis| Sliding {
            size: self.size.0[axis],
            stride: self.stride.0[axis],
            dilation: self.dilation.0[axis],
            padding: [self.padding.0[axis].into(), self.padding.0[axis].into()],
            ceil: self.ceil,
        })
    }
}
