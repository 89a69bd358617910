//! The pages of the manual whose Rust examples run as doctests.

#[doc = include_str!("../../docs/tutorial.md")]
struct Tutorial;

#[doc = include_str!("../../docs/tensors.md")]
struct Tensors;

#[doc = include_str!("../../docs/nn.md")]
struct Nn;

#[cfg(feature = "onnx")]
#[doc = include_str!("../../docs/onnx.md")]
struct Onnx;

#[doc = include_str!("../../README.md")]
struct Readme;
