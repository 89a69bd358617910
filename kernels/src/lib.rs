//! Builders of loop nests that fusion cannot derive. This crate is internal and its API may change in any release:
//! depend on `lanevm`.
//!
//! Each takes and gives elements through registers, so the caller fuses its own work before and after.

#![forbid(unsafe_code)]

mod blocks;
mod code;
mod columns;
mod matmul;
mod scan;
mod search;
mod sort;

pub use blocks::{Length, Matrices, Table, digits};
pub use columns::{fold_columns, scan_columns};
pub use matmul::{Codes, Factors, Integers, Needed, Product, Right, Tiling, matmul, panel_width};
pub use scan::{Compressor, Scanner};
pub use search::{Extreme, Line, Part, Pass, Window, fold_until_decided};
pub use sort::{Intake, Lines, Order, Sort, Wanted};
