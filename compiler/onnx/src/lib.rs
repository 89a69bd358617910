//! ONNX models as tensors. This crate is internal and its API may change in any release: depend on `lanevm`.
//!
//! A [`Model`] is a file that has been decoded, and whose operators are all supported. Reading it, for all sizes or for
//! actual arguments, spells each node in the operations of `lanevm_graph`. `docs/onnx.md` is the reference.

#![forbid(unsafe_code)]

mod error;
mod file;
mod model;
mod ops;
mod read;
mod survey;

pub use error::{Cause, Error};
pub use file::Room;
pub use file::proto;
pub use model::{Extent, Model, Port};
pub use ops::reference;
pub use read::{Assumptions, Given, Reading, SMALL_INPUT};
