//! `EXP`, `EXP2`, `EXPM1`, `SIGMOID` and `TANH`. Each splits `exp(x)` into a power of two and `exp(r)` for a small `r`.
//!
//! Sources are clamped to where the power's exponent field is exactly that of 0 or infinity, so that inputs such as
//! `-inf` get their result without a subnormal on the way.

use super::coefficients as table;
use super::formula::Value;
use std::f64::consts::{LN_2, LOG2_E};

/// `exp(x) = exp(r) * 2^n * 2^n`. Two equal factors reach every subnormal, in fewer steps than two unequal ones.
pub fn exp(x: Value) -> Value {
    let x = x.within(x.bias() * 2.0 * LN_2);
    let (n, exponent) = x.nearest_whole(LOG2_E / 2.0, x.bias());
    let (power, exp_r) = (exponent.as_exponent(), x.minus_multiple(n, 2.0, &table::LN_2).polynomial(&table::EXP_WIDE));
    (exp_r * power * power).being_scaled(exp_r, n, 2)
}

/// `2^x = 2^r * 2^n`, so that a whole `x` has `r = 0` and an exact result.
pub fn exp2(x: Value) -> Value {
    let x = x.within(2.0 * x.bias());
    let (n, exponents) = x.nearest_whole(1.0, 2.0 * x.bias());
    scale((x - n).polynomial(&table::EXP2), n, exponents)
}

/// `x * 2^n`, where the low bits of `exponents` hold `n` plus twice the bias.
pub fn scale<'a>(x: Value<'a>, n: Value<'a>, exponents: Value<'a>) -> Value<'a> {
    let half = exponents >> 1;
    (x * half.as_exponent() * (exponents - half).as_exponent()).being_scaled(x, n, 1)
}

/// `exp(x) - 1 = (2^n - 1 + 2^n r) + 2^n (exp(r) - 1 - r)`, worked out at half its size because `2^n` may overflow.
pub fn expm1(x: Value) -> Value {
    let clamped = x.at_least(-50.0).at_most(x.pick(89.0, 710.0));
    let (n, exponent) = clamped.nearest_whole(LOG2_E, x.bias() - 1.0);
    let half_power = exponent.as_exponent();
    let ln_2 = x.entries(&table::LN_2);
    let (r_high, r_low) = (n.fma(-ln_2[0], clamped), n * -ln_2[1]);
    let r = r_high + r_low;
    let tail = (r * r).fma(r.polynomial(&table::EXP_TAIL), r_low);
    let half = half_power.fma(tail, half_power.fma(r_high, half_power - 0.5));
    (half + half).unless(x.abs().lt(1e-20), x)
}

/// `sigmoid(x) = exp(r) / (exp(r) + 2^-n)`.
pub fn sigmoid(x: Value) -> Value {
    // Both terms are scaled down by 2^SHIFT, which keeps 2^-n finite for as long as the result is not 0.
    const SHIFT: i32 = 60;
    let x = x.at_least(-(x.bias() + 1.0 + f64::from(SHIFT)) * LN_2).at_most(40.0);
    let (minus_n, exponent) = x.nearest_whole(-LOG2_E, x.bias() - f64::from(SHIFT));
    let r = x.minus_multiple(minus_n, -1.0, &table::LN_2);
    let exp_r = r.horner(x.entries(&table::EXP).iter().map(|&term| libm::scalbn(term, -SHIFT)));
    exp_r / (exp_r + exponent.as_exponent())
}

/// The addition formula on `x = n log(2) / 2 + r`, where the first part's `tanh` is `(2^n - 1) / (2^n + 1)`.
pub fn tanh(x: Value) -> Value {
    let x = x.within(x.pick(10.0, 20.0));
    let (n, exponent) = x.nearest_whole(2.0 * LOG2_E, x.bias());
    // One part of log(2) is enough: the curve flattens faster than the error grows with n.
    let tanh_r = n.fma(-LN_2 / 2.0, x).odd_series(&table::TANH);
    let power = exponent.as_exponent();
    // Negation gives -0 for n = 0, which keeps the sign of a zero.
    let (below, above) = (-(1.0 - power), power + 1.0);
    above.fma(tanh_r, below) / below.fma(tanh_r, above)
}
