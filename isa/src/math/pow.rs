//! `POW` and `RSQRT`.
//!
//! `|x|^y = exp(y log |x|)` magnifies the logarithm's error by up to the greatest exponent, so it is worked out with
//! extra precision: enough that a result which the type can hold comes out exactly.

use super::coefficients as table;
use super::exp::scale;
use super::formula::Value;
use super::log::{Split, is_positive_and_finite, log_near_one};
use crate::Type;
use std::f64::consts::{LN_2, LOG2_E};

/// An even number so great that every base but 1 and -1 overflows or underflows, as it does for infinity.
const HUGE_EXPONENT: f64 = (1_u128 << 64) as f64;

pub fn rsqrt(x: Value) -> Value {
    1.0 / x.sqrt()
}

pub fn pow<'a>(x: Value<'a>, y: Value<'a>) -> Value<'a> {
    let y = y.within(HUGE_EXPONENT);
    let magnitude = x.pick::<fn(_, _) -> _>(single, double)(x.abs(), y);
    let half = y * 0.5;
    let odd = (half - half.round()).abs().eq(0.5);
    let negative_and_finite = (x + x).lt(x);
    magnitude
        .unless(odd, magnitude.copysign(x))
        .unless(negative_and_finite & y.round().ne(y), f64::NAN)
        .unless(x.eq(1.0) | y.eq(0.0), 1.0)
}

/// `usual`, or the logarithm of `x` if that is 0, infinity or NaN.
fn with_special_logarithms<'a>(usual: Value<'a>, x: Value<'a>) -> Value<'a> {
    usual.only_if(is_positive_and_finite(x), (x - 1.0) * f64::INFINITY)
}

/// `x^y` on `f32`, for `x` without a sign, by way of `f64`.
fn single<'a>(x: Value<'a>, y: Value<'a>) -> Value<'a> {
    let split = Split::new(x);
    let exponent = with_special_logarithms(split.exponent * split.unit, x).convert(Type::F64);
    let log2 = log_near_one(split.mantissa.convert(Type::F64), &table::POW_LOG).fma(LOG2_E, exponent);
    let product = (y.convert(Type::F64) * log2).within(1000.0);
    let (n, exponent) = product.nearest_whole(1.0, product.bias());
    ((product - n).polynomial(&table::POW_EXP2) * exponent.as_exponent()).convert(Type::F32)
}

/// `x^y` on `f64`, for `x` without a sign, by way of sums of two floats.
fn double<'a>(x: Value<'a>, y: Value<'a>) -> Value<'a> {
    let (log, log_low) = log_in_two_parts(x);
    let (product, lost) = y.exact_product(with_special_logarithms(log, x));
    let limit = 2.0 * x.bias() * LN_2;
    let product_low = y.fma(log_low, lost).only_if(product.abs().lt(limit), 0.0);
    let product = product.within(limit);

    let ln_2 = x.entries(&table::LN_2);
    let (n, exponents) = product.nearest_whole(LOG2_E, 2.0 * x.bias());
    let (r, r_low) = n.fma(-ln_2[0], product).exact_sum(n.fma(-ln_2[1], product_low));
    let (head, lost) = x.constant(1.0).exact_sum(r);
    scale(head + (r * r).fma(r.polynomial(&table::EXP_TAIL), r_low.fma(head, lost)), n, exponents)
}

/// `log(x) = e log(2) + 2 s + 2 s^3 / 3 + s^5 P(s^2)` to about 64 bits, where `s = (m - 1) / (m + 1)`.
fn log_in_two_parts(x: Value) -> (Value, Value) {
    let Split { exponent, mantissa, .. } = Split::new(x);
    let (ln_2, two_thirds) = (x.entries(&table::LN_2), x.entries(&table::TWO_THIRDS));

    let f = mantissa - 1.0;
    let (divisor, divisor_low) = x.constant(2.0).exact_sum(f);
    let reciprocal = 1.0 / divisor;
    let s = f * reciprocal;
    let s_low = (-s).fma(divisor_low, (-s).fma(divisor, f)) * reciprocal;

    let (square, square_low) = s.exact_product(s);
    let (cube, lost) = square.exact_product(s);
    let cube_low = square_low.fma(s, lost);
    let (cubic, lost) = cube.exact_product(two_thirds[0]);
    let cubic_low = cube.fma(two_thirds[1], cube_low.fma(two_thirds[0], lost));

    let (series, series_low) = (s + s).exact_sum(cubic);
    let (sum, sum_low) = (exponent * ln_2[0]).exact_sum(series);
    // The series' slope, 2 / (1 - s^2), carries the low part of s.
    let small = s_low.fma(square.horner([2.0; 3].into_iter()), cubic_low + series_low + sum_low);
    sum.exact_sum((cube * square).fma(square.polynomial(&table::POW_LOG_TAIL), exponent.fma(ln_2[1], small)))
}
