//! `LOG`, `LOG2`, `LOG10` and `LOG1P`. Each splits its argument into `2^e * m` with `m` near 1.

use super::coefficients as table;
use super::formula::{Table, Value};
use crate::Type;
use std::f64::consts::{FRAC_1_SQRT_2, LN_2};

/// A positive float as `2^(exponent * unit) * mantissa`. Of 0 and infinity, the exponent has the right sign.
pub struct Split<'a> {
    pub exponent: Value<'a>,
    /// A power of two, left for the caller to fold into a constant.
    pub unit: f64,
    pub mantissa: Value<'a>,
}

impl<'a> Split<'a> {
    /// Splits `x`, which may be subnormal, with the mantissa between `sqrt(1 / 2)` and `sqrt(2)`.
    pub fn new(x: Value<'a>) -> Self {
        // A subnormal gets the bits that it would have if the exponent field could go below zero. Adding 0
        // takes the sign off -0.
        let width = x.fraction_bits();
        let extended = x.fma(x.first_without_fraction(), 0.0).bits() - (width << width);
        let subnormal = x.lt(x.pick(f32::MIN_POSITIVE.into(), f64::MIN_POSITIVE));
        Split::of_bits(x.bits().unless(subnormal, extended), FRAC_1_SQRT_2)
    }

    /// Splits the float with these bits, with the mantissa from `least` to twice that.
    fn of_bits(bits: Value<'a>, least: f64) -> Self {
        let width = bits.fraction_bits();
        let field = (bits - bits.bits_of(least)) & (u64::MAX << width);
        let mantissa = (bits - field).float();
        if bits.ty() == Type::U32 {
            let exponent = field.cast(Type::I32).convert(Type::F32);
            return Split { exponent, unit: 1.0 / bits.first_without_fraction(), mantissa };
        }
        // Converting an i64 is slow, so the signed 12 bits are put at the end of a float, with their top bit flipped.
        let zero = bits.first_without_fraction() + 2048.0;
        Split { exponent: ((field >> width) ^ zero.to_bits()).float() - zero, unit: 1.0, mantissa }
    }

    /// `exponent * unit * factor + rest`, or the logarithm's special value if `x` is not positive and finite.
    fn finish(&self, x: Value<'a>, factor: f64, rest: Value<'a>) -> Value<'a> {
        let special = x.constant(f64::INFINITY).only_if(x.ge(0.0), f64::NAN);
        self.exponent.fma(special.unless(is_positive_and_finite(x), factor * self.unit), rest)
    }
}

pub fn is_positive_and_finite(x: Value) -> Value {
    (x + x).gt(x)
}

/// Two factors whose product is `log(1 + f) - f`. It is small beside `f`, so their errors count for little.
fn curvature<'a>(f: Value<'a>, minus_two_minus_f: Value<'a>, table: &Table) -> (Value<'a>, Value<'a>) {
    // With s = f / (2 + f), log(1 + f) = 2 s + s^3 P(s^2), and 2 s = f - s f.
    let minus_s = f / minus_two_minus_f;
    let square = minus_s * minus_s;
    (minus_s, square.fma(square.horner(f.entries(table).iter().map(|term| -term)), f))
}

/// `log(m)` for the mantissa of a [`Split`].
pub fn log_near_one<'a>(m: Value<'a>, table: &Table) -> Value<'a> {
    let f = m - 1.0;
    let (a, b) = curvature(f, -1.0 - m, table);
    a.fma(b, f)
}

/// `log(m)` times the constant that `factor` holds in two parts.
fn scaled_log_near_one<'a>(m: Value<'a>, factor: &Table) -> Value<'a> {
    let (f, factor) = (m - 1.0, m.entries(factor));
    let (a, b) = curvature(f, -1.0 - m, &table::LOG);
    f.fma(factor[0], (a * factor[0]).fma(b, f * factor[1]))
}

pub fn log(x: Value) -> Value {
    let split = Split::new(x);
    split.finish(x, LN_2, log_near_one(split.mantissa, &table::LOG))
}

pub fn log2(x: Value) -> Value {
    let split = Split::new(x);
    split.finish(x, 1.0, scaled_log_near_one(split.mantissa, &table::LOG2_E))
}

/// `log10(2)` comes in two parts so that powers of ten give whole numbers.
pub fn log10(x: Value) -> Value {
    let (split, log10_2) = (Split::new(x), x.entries(&table::LOG10_2));
    let rest = split.exponent.fma(log10_2[1] * split.unit, scaled_log_near_one(split.mantissa, &table::LOG10_E));
    split.finish(x, log10_2[0], rest)
}

/// The rounded `1 + x` only chooses `e`. Then `f = x 2^-e - (1 - 2^-e)` loses nothing of a small `x`.
pub fn log1p(x: Value) -> Value {
    let sum = x + 1.0;
    let bits = sum.at_least(x.pick(f32::EPSILON.into(), f64::EPSILON) / 2.0).bits();
    let split = Split::of_bits(bits, 0.75);
    let minus_e = split.mantissa.bits() - bits;
    // 2^-e itself is subnormal for the greatest e.
    let four_times_power = (minus_e + x.bits_of(4.0)).float();
    let f = (x.bits() + minus_e).float() - four_times_power.fma(-0.25, 1.0);
    let (a, b) = curvature(f, -2.0 - f, &table::LOG1P);
    split.finish(sum, LN_2, a.fma(b, f).only_if(sum.gt(0.0), 0.0)).unless(x.eq(0.0), x)
}
