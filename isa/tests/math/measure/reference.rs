//! The true values of the math instructions, by means that share nothing with the recipes.

use super::Input;
use astro_float_num::{BigFloat, Consts, RoundingMode};
use lanevm_isa::Op;

/// The value in `f64`, which is precise enough to judge `f32`, and settles the special values of both types.
pub fn libm_value(op: Op, [a, b]: Input) -> f64 {
    match op {
        Op::Exp => libm::exp(a),
        Op::Exp2 => libm::exp2(a),
        Op::Expm1 => libm::expm1(a),
        Op::Log => libm::log(a),
        Op::Log2 => libm::log2(a),
        Op::Log10 => libm::log10(a),
        Op::Log1p => libm::log1p(a),
        Op::Pow => libm::pow(a, b),
        Op::Rsqrt => 1.0 / a.sqrt(),
        Op::Sin => libm::sin(a),
        Op::Cos => libm::cos(a),
        Op::Tan => libm::tan(a),
        Op::Asin => libm::asin(a),
        Op::Acos => libm::acos(a),
        Op::Atan2 => libm::atan2(a, b),
        Op::Tanh => libm::tanh(a),
        Op::Sigmoid if a < -40.0 => libm::exp(a),
        Op::Sigmoid => 1.0 / (1.0 + libm::exp(-a)),
        Op::Erf => libm::erf(a),
        Op::Erfc => libm::erfc(a),
        _ => panic!("{op:?} has no reference"),
    }
}

const BITS: usize = 128;
const MODE: RoundingMode = RoundingMode::None;

/// Multiple-precision arithmetic, to judge `f64`.
pub struct Precise(Consts);

fn big(value: f64) -> BigFloat {
    let (fraction, exponent) = libm::frexp(value);
    let mut value = BigFloat::from_f64(fraction, BITS);
    value.set_exponent(exponent);
    value
}

impl Precise {
    pub fn new() -> Precise {
        Precise(Consts::new().expect("the constants fit in memory"))
    }

    /// The error of the finite `result`, where `near` is the [`libm_value`].
    pub fn ulps(&mut self, op: Op, input: Input, result: f64, near: f64) -> f64 {
        let truth = self.value(op, input, near).unwrap_or_else(|| big(near));
        assert!(!truth.is_nan(), "no reference for {op:?} of {input:?}");
        let error = big(result).sub(&truth, BITS, MODE);
        let binade = if truth.is_zero() { f64::MIN_EXP } else { truth.exponent().unwrap().max(f64::MIN_EXP) };
        let top = error.mantissa_digits().unwrap().last().map_or(0.0, |&word| word as f64);
        libm::scalbn(top, error.exponent().unwrap() - 64 - (binade - 53))
    }

    /// The true value, or `None` where `near` is as good: at special values, and where the curve is flat or straight
    /// to far beyond the last place.
    fn value(&mut self, op: Op, [x, y]: Input, near: f64) -> Option<BigFloat> {
        let flat = match op {
            Op::Expm1 | Op::Tanh | Op::Sigmoid | Op::Erf | Op::Erfc => x.abs() > 800.0,
            Op::Pow | Op::Atan2 => y == 0.0 || !y.is_finite() || (op == Op::Pow && x.abs() == 1.0),
            _ => false,
        };
        if flat || x == 0.0 || !x.is_finite() || near == 0.0 || (near == x && x.abs() < 1e-19) {
            return None;
        }
        let (a, b, one, consts) = (big(x), big(y), big(1.0), &mut self.0);
        Some(match op {
            Op::Exp => a.exp(BITS, MODE, consts),
            Op::Exp2 => a.mul(&consts.ln_2(BITS, MODE), BITS, MODE).exp(BITS, MODE, consts),
            Op::Expm1 => a.exp(192, MODE, consts).sub(&one, BITS, MODE),
            Op::Log => a.ln(BITS, MODE, consts),
            Op::Log2 => a.ln(BITS, MODE, consts).div(&consts.ln_2(BITS, MODE), BITS, MODE),
            Op::Log10 => a.ln(BITS, MODE, consts).div(&consts.ln_10(BITS, MODE), BITS, MODE),
            Op::Log1p => a.add(&one, 192, MODE).ln(BITS, MODE, consts),
            Op::Pow => {
                let magnitude = a.abs().ln(BITS, MODE, consts).mul(&b, BITS, MODE).exp(BITS, MODE, consts);
                if near < 0.0 { magnitude.neg() } else { magnitude }
            }
            Op::Rsqrt => a.sqrt(BITS, MODE).reciprocal(BITS, MODE),
            Op::Sin => a.sin(BITS, MODE, consts),
            Op::Cos => a.cos(BITS, MODE, consts),
            Op::Tan => a.tan(BITS, MODE, consts),
            Op::Asin => a.asin(BITS, MODE, consts),
            Op::Acos => a.acos(BITS, MODE, consts),
            Op::Atan2 => {
                let half_turns = big(if y < 0.0 { x.signum() } else { 0.0 });
                let angle = a.div(&b, BITS, MODE).atan(BITS, MODE, consts);
                angle.add(&half_turns.mul(&consts.pi(BITS, MODE), BITS, MODE), BITS, MODE)
            }
            Op::Tanh => a.tanh(BITS, MODE, consts),
            Op::Sigmoid => a.neg().exp(BITS, MODE, consts).add(&one, BITS, MODE).reciprocal(BITS, MODE),
            Op::Erf => self.erf(x),
            Op::Erfc if x < 4.0 => one.sub(&self.erf(x), BITS, MODE),
            Op::Erfc => self.far_erfc(x),
            _ => panic!("{op:?} has no reference"),
        })
    }

    /// `exp(-x^2) / sqrt(pi)`
    fn bell(&mut self, x: f64) -> BigFloat {
        let root_pi = self.0.pi(BITS, MODE).sqrt(BITS, MODE);
        big(x).mul(&big(-x), BITS, MODE).exp(BITS, MODE, &mut self.0).div(&root_pi, BITS, MODE)
    }

    /// Near zero, the bell times the sum of `2 x (2 x^2)^k / (2 k + 1)!!`.
    fn erf(&mut self, x: f64) -> BigFloat {
        if x.abs() >= 4.0 {
            return big(1.0).sub(&self.far_erfc(x.abs()), BITS, MODE).mul(&big(x.signum()), BITS, MODE);
        }
        let ratio = big(x).mul(&big(2.0 * x), BITS, MODE);
        let sum = (1..30 + (20.0 * x.abs()) as u32).rev().fold(big(1.0), |sum, k| {
            sum.mul(&ratio, BITS, MODE).div(&big((2 * k + 1).into()), BITS, MODE).add(&big(1.0), BITS, MODE)
        });
        sum.mul(&big(2.0 * x), BITS, MODE).mul(&self.bell(x), BITS, MODE)
    }

    /// Laplace's continued fraction, for `x >= 4`.
    fn far_erfc(&mut self, x: f64) -> BigFloat {
        let level = |below: BigFloat, k: u32| big(f64::from(k) / 2.0).div(&below, BITS, MODE).add(&big(x), BITS, MODE);
        self.bell(x).div(&(1..60).rev().fold(big(x), level), BITS, MODE)
    }
}
