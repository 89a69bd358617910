//! The loops over lanes in LaneVM's interpreter. This crate is internal and its API may change in any release: depend on `lanevm`.
//!
//! They are a crate of their own so that a build that is optimised for size can still vectorise them. For that, no loop
//! that must be vectorised may be generic or inlined in the public API.

mod kernels;
mod mask;
mod slices;

pub use kernels::{Blend, Kernel, Source, blend};
pub use mask::{GROUP, MAX_LANES, Mask};
pub use slices::{FoldRows, Summand, are_below, ramp};
