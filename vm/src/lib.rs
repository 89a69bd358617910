//! LaneVM runs numeric kernels that a program only learns at run time, as vectorised, threaded native code.
//!
//! ```
//! use lanevm::{Program, Vm};
//!
//! let vm = Vm::new();
//! let saxpy = vm.load(&Program::parse(
//!     ".program saxpy
//!      .param a f32
//!      .in    x f32[n]
//!      .inout y f32[n]
//!      LOOP.PAR i, n
//!        LDG u, x[i]
//!        LDG v, y[i]
//!        FMA v, a, u, v
//!        STG y[i], v
//!      END",
//! )?)?;
//!
//! let (x, mut y) = ([1.0_f32, 2.0, 3.0], [10.0_f32; 3]);
//! saxpy.run((2.0_f32, &x, &mut y))?;
//! assert_eq!(y, [12.0, 14.0, 16.0]);
//! # Ok::<(), lanevm::Error>(())
//! ```
//!
//! A [`Vm`] turns a [`Program`] into a [`Kernel`], which runs on the host's own memory, given as [`Args`]. A kernel
//! gives the same bits on every [`Engine`] and thread count, and cannot touch memory outside its arguments.

#![cfg_attr(not(feature = "tensors"), allow(dead_code, reason = "the lower floors also serve the tensor compiler"))]

// Sizes are computed in 64 bits, and elements are taken from the low bytes of a word.
#[cfg(not(all(target_pointer_width = "64", target_endian = "little")))]
compile_error!("LaneVM needs a 64-bit little-endian target");

// The modules stand in floors, lowest first. Each imports only from below it, as `tests/floors.rs` checks.
mod cancel;
mod error;
mod float_mode;
mod system;

mod data;
mod limits;
mod outputs;
mod program;
mod signature;

mod disk;
mod runtime;

mod engine;

mod cache;
mod compiled;
#[cfg(feature = "tensors")]
mod specialisations;

mod kernel;
mod profile;
mod repeat;
mod report;
mod vm;

#[cfg(feature = "npy")]
pub mod files;
#[cfg(feature = "tensors")]
mod tensor;

#[cfg(feature = "onnx")]
pub mod onnx;

#[cfg(feature = "tensors")]
pub mod nn;
#[cfg(feature = "tensors")]
pub mod train;

#[cfg(doctest)]
mod manual;

pub use cache::CacheStats;
pub use cancel::CancelToken;
pub use data::{Arg, Args, Array, Element};
pub use engine::{Engine, Stage};
pub use error::{Error, ErrorKind, Result};
pub use half::{bf16, f16};
pub use kernel::Kernel;
#[cfg(feature = "tensors")]
pub use lanevm_graph::{Axes, Dim, Pad, Subscript, Tensor, dims, ix};
pub use lanevm_isa::DType;
pub use limits::{Limit, Limits};
pub use num_complex::{Complex, Complex32, Complex64};
pub use outputs::Outputs;
pub use profile::Timing;
pub use program::Program;
pub use report::Report;
pub use signature::{Parameter, Role};
#[cfg(feature = "tensors")]
#[doc(hidden)]
pub use tensor::trace;
#[cfg(feature = "tensors")]
pub use tensor::{Function, input_names};
pub use vm::{Vm, VmBuilder};
