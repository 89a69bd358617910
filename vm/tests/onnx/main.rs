//! ONNX models, through the public API.

mod conformance;
mod published;
