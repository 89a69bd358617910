//! Seeded inputs for the math instructions, dense where each is hardest.

use super::{Input, round_to};
use fastrand::Rng;
use lanevm_isa::{Op, Type};
use std::f64::consts::{FRAC_PI_4, LN_2, SQRT_2};

/// `count` inputs of type `ty` for `op`.
pub fn samples(op: Op, ty: Type, seed: u64, count: usize) -> Vec<Input> {
    let mut sampler = Sampler { rng: Rng::with_seed(seed), ty };
    (0..count).map(|_| sampler.input(op).map(|value| round_to(ty, value))).collect()
}

struct Sampler {
    rng: Rng,
    ty: Type,
}

impl Sampler {
    fn input(&mut self, op: Op) -> Input {
        match (op, self.rng.u8(..8)) {
            (_, 0) => [self.any(), self.any()],
            (_, 1) => [self.spread(-60.0, 10.0), self.spread(-10.0, 10.0)],
            (_, 2 | 3) => [self.between(-2.0, 2.0), self.between(-2.0, 2.0)],
            (Op::Pow, _) => self.hard_power(),
            (Op::Atan2, _) => {
                let x = self.any();
                [x * self.spread(-2.0, 2.0), x]
            }
            _ => [self.hard_spot(op), 0.0],
        }
    }

    fn hard_spot(&mut self, op: Op) -> f64 {
        let (least, greatest) = self.exponents();
        let unit = if op == Op::Exp2 { 1.0 } else { LN_2 };
        let spot = match (op, self.rng.u8(..3)) {
            (Op::Exp | Op::Exp2 | Op::Expm1 | Op::Sigmoid, 0) => unit * self.one_of([least - 1.0, least, greatest]),
            (Op::Exp | Op::Exp2 | Op::Expm1 | Op::Sigmoid, 1) => {
                unit * (2.0 * self.between(least, greatest)).round() / 2.0
            }
            (Op::Exp | Op::Exp2 | Op::Expm1 | Op::Sigmoid, _) => unit * self.spread(0.0, 7.0).round() / 2.0,
            (Op::Tanh, _) => LN_2 * self.spread(0.0, 7.0).round() / 4.0,
            (Op::Log1p, 0) => 1.5 * libm::exp2(self.spread(-1.0, 6.0).round()) - 1.0,
            (Op::Log1p, _) => self.one_of([-1.0, -0.25, 0.5]),
            (Op::Log | Op::Log2 | Op::Log10 | Op::Rsqrt, 0) => libm::exp2(self.between(least, greatest).round()),
            (Op::Log | Op::Log2 | Op::Log10 | Op::Rsqrt, _) => self.one_of([SQRT_2 / 2.0, 1.0, SQRT_2]),
            (Op::Sin | Op::Cos | Op::Tan, 0) => FRAC_PI_4 * self.spread(0.0, 50.0).round(),
            (Op::Sin | Op::Cos | Op::Tan, _) => FRAC_PI_4 * self.spread(0.0, 22.0).round(),
            (Op::Asin | Op::Acos, _) => self.one_of([-1.0, -0.5, 0.5, 1.0]),
            (Op::Erfc, 0) => self.between(0.0, (-least * LN_2).sqrt()),
            _ => self.between(-7.0, 7.0),
        };
        self.near(spot)
    }

    /// A power that is in range, or just outside it, however close to 1 the base is.
    fn hard_power(&mut self) -> Input {
        let (least, greatest) = self.exponents();
        let spots = [1.0, SQRT_2, SQRT_2 / 2.0, self.any().abs()];
        let spot = self.one_of(spots);
        let x = round_to(self.ty, self.near(spot));
        let y = self.between(least - 2.0, greatest + 2.0) / libm::log2(x);
        if self.rng.bool() { [x, y] } else { [-x, y.round()] }
    }

    /// The binary logarithms of the least positive float and of the overflow threshold.
    fn exponents(&self) -> (f64, f64) {
        if self.ty == Type::F32 { (-149.0, 128.0) } else { (-1074.0, 1024.0) }
    }

    fn any(&mut self) -> f64 {
        if self.ty == Type::F32 { f32::from_bits(self.rng.u32(..)).into() } else { f64::from_bits(self.rng.u64(..)) }
    }

    fn one_of<const N: usize>(&mut self, choices: [f64; N]) -> f64 {
        choices[self.rng.usize(..N)]
    }

    fn between(&mut self, low: f64, high: f64) -> f64 {
        // The second draw fills the low bits, which are otherwise zero near 0.
        (low + (high - low) * self.rng.f64()) * (1.0 + 1e-9 * self.rng.f64())
    }

    /// A number of either sign whose binary logarithm is spread evenly.
    fn spread(&mut self, low: f64, high: f64) -> f64 {
        libm::exp2(self.between(low, high)) * self.one_of([-1.0, 1.0])
    }

    /// A number anywhere from no distance to an eighth of `spot` away from it.
    fn near(&mut self, spot: f64) -> f64 {
        spot + spot * self.spread(if self.ty == Type::F32 { -27.0 } else { -56.0 }, -3.0)
    }
}
