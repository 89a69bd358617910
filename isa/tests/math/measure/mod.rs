//! Measures the error of the math instructions, for the tests and for the `math_accuracy` example.

mod block;
mod reference;
mod samples;

pub use block::run;
pub use samples::samples;

use lanevm_isa::{Op, Type};
use reference::{Precise, libm_value};
use std::fmt;

/// The sources of one instruction, as `f64` whatever their type. A unary instruction ignores the second.
pub type Input = [f64; 2];

pub fn math_ops() -> impl Iterator<Item = Op> {
    Op::ALL.iter().copied().filter(|op| op.is_math())
}

/// The error that the instruction set allows, in ULP.
pub fn bound(op: Op) -> f64 {
    if matches!(op, Op::Exp | Op::Exp2 | Op::Expm1 | Op::Log | Op::Log2 | Op::Log10 | Op::Log1p) { 2.0 } else { 4.0 }
}

/// `value` rounded to the float type `ty`.
pub fn round_to(ty: Type, value: f64) -> f64 {
    if ty == Type::F32 { f64::from(value as f32) } else { value }
}

/// The greatest error among some inputs, and where it was.
#[derive(Clone, Copy, Default)]
pub struct Worst {
    pub ulps: f64,
    pub input: Input,
    pub result: f64,
}

impl Worst {
    pub fn max(self, other: Worst) -> Worst {
        if other.ulps > self.ulps { other } else { self }
    }
}

impl fmt::Display for Worst {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.3} ULP at {:?}, which gives {:?}", self.ulps, self.input, self.result)
    }
}

/// The error of `op` on `inputs`. It is infinite for a wrong sign, NaN or infinity, and for a value outside the
/// function's range.
pub fn worst_error(op: Op, ty: Type, inputs: &[Input]) -> Worst {
    let mut precise = (ty == Type::F64).then(Precise::new);
    let limit = if matches!(op, Op::Sin | Op::Cos | Op::Tanh | Op::Sigmoid | Op::Erf) { 1.0 } else { f64::INFINITY };
    let judged = inputs.iter().zip(run(op, ty, inputs)).map(|(&input, result)| {
        let near = libm_value(op, input);
        let ulps = if near.is_nan() || result.is_nan() {
            if near.is_nan() == result.is_nan() { 0.0 } else { f64::INFINITY }
        } else if near.is_sign_negative() != result.is_sign_negative() || result.abs() > limit {
            f64::INFINITY
        } else if round_to(ty, near).is_infinite() || result.is_infinite() {
            if round_to(ty, near) == result { 0.0 } else { f64::INFINITY }
        } else if let Some(precise) = &mut precise {
            precise.ulps(op, input, result, near)
        } else {
            let binade = f64::from_bits(near.to_bits() & f64::INFINITY.to_bits()).max(f32::MIN_POSITIVE.into());
            (result - near).abs() / (binade * f64::from(f32::EPSILON))
        };
        Worst { ulps, input, result }
    });
    judged.fold(Worst::default(), Worst::max)
}
