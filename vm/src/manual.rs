//! The pages of the manual whose Rust examples run as doctests.

#[doc = include_str!("../../docs/tutorial.md")]
struct Tutorial;

#[doc = include_str!("../../docs/tensors.md")]
struct Tensors;

#[doc = include_str!("../../docs/nn.md")]
struct Nn;

#[doc = include_str!("../../docs/training.md")]
struct Training;

#[cfg(feature = "onnx")]
#[doc = include_str!("../../docs/onnx.md")]
struct Onnx;

#[cfg(feature = "ndarray")]
#[doc = include_str!("../../docs/rust.md")]
struct Rust;

#[doc = include_str!("../../README.md")]
struct Readme;
