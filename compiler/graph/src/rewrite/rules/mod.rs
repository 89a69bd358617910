//! The rules, by family, and the two sets that are made of them.

mod arithmetic;
mod casts;
mod choice;
mod fast_math;
mod indices;
mod logic;
mod structure;

use super::{Compiled, Rule, TypeSet};
use lanevm_isa::Type::{self, *};
use std::sync::LazyLock;

/// `bool` alone.
pub const BOOL: TypeSet = TypeSet::of(&[Bool]);
/// The signed integers.
pub const SIGNED: TypeSet = TypeSet::of(&[I8, I16, I32, I64]);
/// The signed and unsigned integers.
pub const INTEGERS: TypeSet = TypeSet::of(&[I8, I16, I32, I64, U8, U16, U32, U64]);
/// The floats that have arithmetic.
pub const FLOATS: TypeSet = TypeSet::of(&[F32, F64]);
/// Every type. A rule applies only where its instructions do.
pub const ANY: TypeSet = TypeSet::of(&Type::ALL);

/// The rules that keep every bit, but for a NaN's sign and payload.
pub fn exact() -> Vec<Rule> {
    let families = [arithmetic::rules, logic::rules, choice::rules, casts::rules, indices::rules, structure::rules];
    families.iter().flat_map(|family| family()).collect()
}

/// The exact rules, and then those that hold for real numbers and not for floats.
pub fn fast_math() -> Vec<Rule> {
    exact().into_iter().chain(fast_math::rules()).collect()
}

/// [`exact`], compiled on first use.
pub static EXACT: LazyLock<Compiled> = LazyLock::new(|| Compiled::new(exact()));

/// [`fast_math`], compiled on first use.
pub static FAST_MATH: LazyLock<Compiled> = LazyLock::new(|| Compiled::new(fast_math()));
