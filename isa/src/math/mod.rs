//! The math instructions, each defined once as a [`Recipe`] of basic ones.

mod cbrt;
#[rustfmt::skip]
mod coefficients;
mod erf;
mod exp;
mod formula;
mod hyperbolic;
mod log;
mod pow;
mod recipe;
mod trig;

pub use recipe::{Recipe, Scaling, SlowPath, Step, StepId, StepKind};

use crate::{Op, Type};
use formula::Formula::{self, Binary, Unary};
use std::sync::OnceLock;

const FORMULAS: [(Op, Formula); 19] = [
    (Op::Exp, Unary(exp::exp)),
    (Op::Exp2, Unary(exp::exp2)),
    (Op::Expm1, Unary(exp::expm1)),
    (Op::Log, Unary(log::log)),
    (Op::Log2, Unary(log::log2)),
    (Op::Log10, Unary(log::log10)),
    (Op::Log1p, Unary(log::log1p)),
    (Op::Pow, Binary(pow::pow)),
    (Op::Rsqrt, Unary(pow::rsqrt)),
    (Op::Sin, Unary(trig::sin)),
    (Op::Cos, Unary(trig::cos)),
    (Op::Tan, Unary(trig::tan)),
    (Op::Asin, Unary(trig::asin)),
    (Op::Acos, Unary(trig::acos)),
    (Op::Atan2, Binary(trig::atan2)),
    (Op::Tanh, Unary(exp::tanh)),
    (Op::Sigmoid, Unary(exp::sigmoid)),
    (Op::Erf, Unary(erf::erf)),
    (Op::Erfc, Unary(erf::erfc)),
];

/// The recipe of the math instruction `op` on `f32` or `f64`.
///
/// # Panics
/// If there is none.
pub fn recipe(op: Op, ty: Type) -> &'static Recipe {
    static RECIPES: [[OnceLock<Recipe>; 2]; FORMULAS.len()] = [const { [const { OnceLock::new() }; 2] }; _];
    match FORMULAS.iter().position(|&(listed, _)| listed == op) {
        Some(row) if ty.is_float() => {
            RECIPES[row][usize::from(ty == Type::F64)].get_or_init(|| FORMULAS[row].1.record(ty))
        }
        _ => panic!("{op:?} on {ty} has no recipe"),
    }
}

/// The recipe of the normal distribution function on `f32`, which is no instruction: GELU is spelled with its steps.
pub fn normal_cdf() -> &'static Recipe {
    static RECIPE: OnceLock<Recipe> = OnceLock::new();
    RECIPE.get_or_init(|| Unary(erf::normal_cdf).record(Type::F32))
}

/// A function that is no instruction either, but has a recipe on both floats.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Spelled {
    Cbrt,
    Sinh,
    Cosh,
}

impl Spelled {
    /// Its recipe on `f32`, or else on `f64`.
    pub fn recipe(self, ty: Type) -> &'static Recipe {
        const FORMULAS: [Formula; 3] = [Unary(cbrt::cbrt), Unary(hyperbolic::sinh), Unary(hyperbolic::cosh)];
        static RECIPES: [[OnceLock<Recipe>; 2]; FORMULAS.len()] = [const { [const { OnceLock::new() }; 2] }; _];
        let (column, ty) = if ty == Type::F32 { (0, ty) } else { (1, Type::F64) };
        RECIPES[self as usize][column].get_or_init(|| FORMULAS[self as usize].record(ty))
    }
}
