//! LaneVM as a C library. This crate's API is `include/lanevm.h`, which is generated from it; from Rust, use `lanevm`.
//!
//! # Safety
//! Every function checks that its pointers are aligned and not null. Its caller promises the rest: that each points to
//! as much live memory as its type and count say, that strings end, that memory given for writing is writable, that
//! nothing else writes an argument or reads a written one during the call, and that no handle is used once it is freed.

#![allow(non_camel_case_types, reason = "types have their names in C")]
#![allow(clippy::missing_safety_doc, reason = "all functions share the contract above")]

mod arg;
mod cancel;
mod function;
mod kernel;
mod model;
mod outputs;
mod pointer;
mod signature;
mod source;
mod status;
mod vm;

pub use arg::*;
pub use cancel::*;
pub use function::*;
pub use kernel::*;
pub use model::*;
pub use outputs::*;
pub use signature::*;
pub use status::*;
pub use vm::*;
