//! The math instructions, each defined once as a [`Recipe`] of basic ones.

mod recipe;

pub use recipe::{Recipe, SlowPath, Step, StepId, StepKind};

use crate::{Op, Type};

/// The recipe of the math instruction `op` on `f32` or `f64`.
///
/// # Panics
/// If there is none.
pub fn recipe(op: Op, ty: Type) -> &'static Recipe {
    panic!("{op:?} on {ty} has no recipe")
}
