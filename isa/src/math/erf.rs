//! `ERF` and `ERFC`.

use super::coefficients as table;
use super::formula::Value;
use std::f64::consts::{FRAC_PI_4, LN_2, LOG2_E};

/// `erf(x) = u / sqrt(pi / 4 + u^2)`. As `u` grows its error ceases to matter, so one polynomial serves every
/// `x`, and the result settles on exactly 1.
pub fn erf(x: Value) -> Value {
    let u = x.within(x.pick(4.0, 6.0)).odd_series(&table::ERF_STRETCHED);
    u / u.fma(u, FRAC_PI_4).sqrt()
}

pub fn erfc(x: Value) -> Value {
    let tail = upper_tail(x.abs());
    tail.unless(x.lt(0.0), 2.0 - tail)
}

/// `erfc(a) = 2^n exp(r) (1 + p) / (1 + 2 a)` for `a >= 0`, where `-a^2 = n log(2) + r` and `p` is below 0.3.
/// Factors near 1 are held as their distance from 1, which rounds more finely.
fn upper_tail(a: Value) -> Value {
    // 2^n is built this many binades too high, to reach the subnormals. At the cap it is exactly 0.
    const SHIFT: i32 = 64;
    let offset = a.bias() + f64::from(SHIFT);
    let a = a.at_most(libm::sqrt(offset * LN_2));

    let ln_2 = a.entries(&table::LN_2);
    let (n, exponent) = (a * a).nearest_whole(-LOG2_E, offset);
    let r = n.fma(-ln_2[1], (-a).fma(a, n * -ln_2[0]));
    let expm1_r = (r * r).fma(r.polynomial(&table::EXP_TAIL), r);

    let reciprocal = 1.0 / a.fma(2.0, 1.0);
    let shortfall = (a * -2.0).fma(reciprocal, 1.0) - reciprocal;
    let t = a / (a + 3.0);
    let p = t.fma((t - 0.5).polynomial(&table::ERFC), shortfall);

    reciprocal.fma(p.fma(expm1_r, expm1_r) + p, reciprocal) * exponent.as_exponent() * libm::scalbn(1.0, -SHIFT)
}

/// The chance that a standard normal number is below `x`, in `f32`: a third cheaper than `ERFC`, since it rounds `x^2`
/// as the scaling of that one's source would anyway, and is 0 where that is subnormal.
pub fn normal_cdf(x: Value) -> Value {
    let a = x.abs().at_most(libm::sqrt(2.0 * x.bias() * LN_2));
    let (t, square) = (1.0 / (a + 3.5), a * a);
    let (n, exponent) = square.nearest_whole(-LOG2_E / 2.0, x.bias());
    let power = square.fma(-LOG2_E / 2.0, -n).polynomial(&table::EXP2) * exponent.as_exponent();
    let tail = t.polynomial(&table::NORMAL_TAIL) * t * power;
    (1.0 - tail).unless(x.lt(0.0), tail)
}
