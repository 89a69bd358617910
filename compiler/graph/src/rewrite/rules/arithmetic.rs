//! Exact rules for sums, products, signs, rounding and powers.

use super::{ANY, FLOATS, INTEGERS, SIGNED};
use crate::rewrite::pattern::*;
use crate::rewrite::{Match, Rule};
use crate::rules;
use lanevm_isa::{Op, Type};

const ROUNDINGS: [Op; 4] = [Op::Floor, Op::Ceil, Op::Round, Op::Trunc];

/// Whether `a` is a power of two whose inverse is a normal number too.
fn has_exact_inverse(m: &Match) -> bool {
    let value = m.value(a).to_f64().abs();
    let least = if m.ty(a) == Type::F32 { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE };
    value.to_bits().trailing_zeros() >= f64::MANTISSA_DIGITS - 1 && (least..=1.0 / least).contains(&value)
}

pub fn rules() -> Vec<Rule> {
    let mut rules = rules! {
        // `-0.0 + 0.0` is `0.0`, so the identity of a float sum is `-0.0`.
        x + 0 => x, INTEGERS;
        x + -0.0 => x, FLOATS;
        x - 0 => x, ANY;
        0 - x => -x, INTEGERS;
        Pattern::from(-0.0) - x => -x, FLOATS;
        x * 1 => x, ANY;
        x * -1 => -x, ANY;
        x / 1 => x, ANY;
        x / -1 => -x, SIGNED | FLOATS;
        x / a => x * (1 / a), FLOATS, if has_exact_inverse;
        fma(x, 1, y) => x + y, ANY;
        fma(x, y, -0.0) => x * y, ANY;

        -(-x) => x, ANY;
        x + -y => x - y, ANY;
        x - -y => x + y, ANY;
        -x * -y => x * y, ANY;
        -x * a => x * -a, ANY;
        -x / -y => x / y, FLOATS;
        -x / a => x / -a, FLOATS;
        abs(-x) => abs(x), SIGNED | FLOATS;
        abs(u.is(abs(x))) => u, ANY;
        u.is(abs(x)) * u => x * x, ANY;
        copysign(x, x) => x, ANY;
        copysign(-x, y) => copysign(x, y), ANY;
        copysign(abs(x), y) => copysign(x, y), ANY;
        copysign(x, abs(y)) => abs(x), ANY;

        // Wrapping integers are a ring.
        x * 0 => 0, INTEGERS;
        x - x => 0, INTEGERS;
        -(x - y) => y - x, INTEGERS;
        (x + y) - y => x, INTEGERS;
        (x - y) + y => x, INTEGERS;
        x - (x + y) => -y, INTEGERS;
        x - (x - y) => y, INTEGERS;
        (x + a) + b => x + (a + b), INTEGERS;
        (x + a) - b => x + (a - b), INTEGERS;
        (x - a) + b => x + (b - a), INTEGERS;
        (x - a) - b => x - (a + b), INTEGERS;
        (a - x) + b => (a + b) - x, INTEGERS;
        (x * a) * b => x * (a * b), INTEGERS;
        x * a + x * b => x * (a + b), INTEGERS;

        // `POW` has last bits of its own, so only its special cases are exact.
        pow(x, 0) => 1, ANY;
        pow(1, x) => 1, ANY;
        integer_power(x, 0) => 1, ANY;
        integer_power(x, 1) => x, ANY;
        integer_power(x, 2) => x * x, ANY;
    };
    for outer in ROUNDINGS {
        rules.extend(rules! { map(outer, [u.is(cast(x))]) => u, ANY, if |m| m.ty(x).limits().is_some(); });
        for inner in ROUNDINGS {
            rules.extend(rules! { map(outer, [u.is(map(inner, [x]))]) => u, ANY; });
        }
    }
    rules
}
