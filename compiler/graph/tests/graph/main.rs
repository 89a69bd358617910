//! Types, shapes and errors of tensors and expressions. Values are tested in `lanevm`, which can compute them.

mod expressions;
mod forms;
mod tensors;
