//! The data that kernels work on: owned arrays, and arguments that borrow the host's memory.

mod arg;
mod array;
mod block;
mod cast;
mod display;
mod element;
#[cfg(feature = "ndarray")]
mod ndarray;
mod parse;
mod spare;
pub(crate) mod strided;

pub(crate) use arg::Source;
pub use arg::{Arg, Args};
pub use array::Array;
pub(crate) use array::element_count;
pub(crate) use block::Block;
pub use element::Element;
#[cfg(feature = "npy")]
pub(crate) use parse::MAX_AXES;
