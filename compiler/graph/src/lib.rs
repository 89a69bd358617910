//! Symbolic tensors. This crate is internal and its API may change in any release: depend on `lanevm`.
//!
//! A [`Tensor`] follows NumPy's rules for types and shapes, and spells each operation in a few [`Primitive`]s that
//! have no such rules. [`parse`] makes tensors from text. A [`Graph`] is the flat form that later stages read,
//! simplified by the rules of [`rewrite`]. It can be printed and [verified](Graph::verify).
//!
//! `lanevm` re-exports [`Tensor`], [`Dim`], [`Axes`], [`Subscript`], [`Pad`] and the macros, so all that is public in
//! those is kept for good.

#![forbid(unsafe_code)]

mod axes;
mod counts;
mod dim;
mod effort;
mod error;
mod expr;
mod flatten;
pub mod grad;
mod graph;
pub mod import;
mod labels;
mod layout;
mod long;
pub mod nn;
mod node;
mod ops;
mod parse;
mod print;
mod promote;
pub mod rewrite;
pub mod routine;
mod shape;
mod subscript;
mod tensor;
mod verify;

pub use axes::Axes;
pub use counts::Counts;
pub use dim::{Atom, Count, Dim, Examples, Formula, Guard, Name, Term, Tuning};
pub use effort::Effort;
pub use error::{Cause, GraphError, place};
pub use graph::{Graph, NodeId};
pub use labels::Labels;
pub use layout::Layout;
pub use node::{Affine, AxisSet, Hints, Node, Primitive, Sorting};
pub use ops::Pad;
pub use parse::{
    Assumptions, Bounds, Callee, Form, Given, SHORT_AXIS, Translation, input_names, parameters, parse, specialise,
    specialise_function, trace,
};
pub use shape::Shape;
pub use subscript::Subscript;
pub use tensor::{Tensor, refusal, weak_input};
