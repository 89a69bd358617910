//! The hyperbolic sine and cosine, by the addition formulas on `|x| = n log(2) + r`, which need no division.

use super::coefficients as table;
use super::formula::Value;
use std::f64::consts::LOG2_E;

pub fn sinh(x: Value) -> Value {
    of_size(x, true).copysign(x)
}

pub fn cosh(x: Value) -> Value {
    of_size(x, false)
}

/// `(f(r) - first terms) / r^first` in `r^2`, from the Taylor series of `cosh` if `first` is 2, or of `sinh` if it is 3.
fn series(square: Value, first: u32) -> Value {
    let factorial = |n: u32| (1..=n).map(f64::from).product::<f64>();
    square.horner((0..square.pick(3, 6)).map(|term| 1.0 / factorial(first + 2 * term)))
}

fn of_size(x: Value, is_sine: bool) -> Value {
    let a = x.abs().at_most(x.pick(90.0, 711.0));
    let (n, exponent) = a.nearest_whole(LOG2_E, x.bias() - 1.0);
    let r = a.minus_multiple(n, 1.0, &table::LN_2);

    // 2^(n - 1) may overflow before the result does. So what `n` has beyond half the greatest exponent is applied last.
    let most = 1.5 * x.first_without_fraction() + x.bias() - 1.0 + (x.bias() + 1.0) / 2.0;
    let capped = exponent.float().at_most(most).bits();
    let rising = capped.as_exponent();
    let falling = (capped.constant(2 * x.bits_of(0.5)) - rising.bits()).float();
    let beyond = (((exponent - capped) << x.fraction_bits()) + x.bits_of(1.0)).float();

    let (sum, difference) = (rising + falling, rising - falling);
    let (value, slope) = if is_sine { (difference, sum) } else { (sum, difference) };
    let (linear, square) = (slope * r, r * r);
    let curvature = linear.fma(series(square, 3), value * series(square, 2));
    (value + square.fma(curvature, linear)) * beyond
}
