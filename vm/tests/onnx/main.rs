//! ONNX models, through the public API.

mod conformance;
mod control;
mod files;
mod hostile;
mod idioms;
mod inputs;
mod notation;
mod published;
mod sizes;
mod values;
