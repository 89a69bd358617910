//! The first values of seeded weights.

use crate::data::Array;
use crate::error::Result;
use crate::float_mode;
use lanevm_isa::DType;
use std::f32::consts::TAU;

/// How seeded [`Weights`](super::Weights) fill a weight that they do not hold yet.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Init {
    /// This value everywhere.
    Constant(f32),
    /// Uniform between two bounds.
    Uniform(f32, f32),
    /// Normal, with this mean and standard deviation.
    Normal(f32, f32),
}

impl Init {
    /// PyTorch's default, where each result sums `terms` products.
    pub(super) fn for_sum_of(terms: usize) -> Init {
        let bound = (terms.max(1) as f32).sqrt().recip();
        Init::Uniform(-bound, bound)
    }

    /// An `f32` array whose bits depend on the arguments alone.
    pub(super) fn array(self, seed: u64, name: &str, shape: &[usize]) -> Result<Array> {
        let _mode = float_mode::Standard::enter();
        let mut array = Array::zeros(DType::F32, shape)?;
        let values = array.as_mut_slice::<f32>()?;
        let key = key(seed, name);
        match self {
            Init::Constant(value) => values.fill(value),
            Init::Uniform(low, high) => fill(values, key, |units| units.map(|unit| low + (high - low) * unit)),
            // The Box-Muller transform.
            Init::Normal(mean, deviation) => fill(values, key, |[first, second]| {
                let radius = deviation * (-2.0 * libm::logf(1.0 - first)).sqrt();
                <[f32; 2]>::from(libm::sincosf(TAU * second)).map(|part| mean + radius * part)
            }),
        }
        Ok(array)
    }
}

/// A random number for each seed and name.
pub(super) fn key(seed: u64, name: &str) -> u64 {
    name.bytes().fold(split_mix(seed, 0), |key, byte| split_mix(key, byte.into()))
}

/// Fills `values` in pairs, each made by `shape` from two numbers in `[0, 1)`.
fn fill(values: &mut [f32], key: u64, shape: impl Fn([f32; 2]) -> [f32; 2]) {
    for (pair, position) in values.chunks_mut(2).zip(0..) {
        let bits = split_mix(key, position);
        let units = [bits as u32, (bits >> 32) as u32].map(|half| (half >> 8) as f32 / (1 << 24) as f32);
        pair.iter_mut().zip(shape(units)).for_each(|(slot, value)| *slot = value);
    }
}

/// The number at `position` in the SplitMix64 sequence that starts from `state`.
pub(crate) fn split_mix(state: u64, position: u64) -> u64 {
    let z = state.wrapping_add(position.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}
