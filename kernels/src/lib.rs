//! Builders of loop nests that fusion cannot derive. This crate is internal and its API may change in any release:
//! depend on `lanevm`.
//!
//! Each takes and gives elements through registers, so the caller fuses its own work before and after.

#![forbid(unsafe_code)]

mod code;
mod matmul;
mod scan;
mod sort;

pub use matmul::{Matrices, matmul};
pub use scan::{Compressor, Scanner};
pub use sort::{Order, Sorter};
