//! ONNX models, through the public API.

mod conformance;
mod control;
mod files;
mod idioms;
mod notation;
mod published;
mod sizes;
