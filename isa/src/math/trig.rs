//! `SIN`, `COS`, `TAN`, `ASIN`, `ACOS` and `ATAN2`.

use super::SlowPath;
use super::coefficients as table;
use super::formula::Value;
use crate::Type;
use std::f64::consts::{FRAC_1_PI, FRAC_2_PI, FRAC_PI_2, PI};

/// The greatest angle that is reduced inline. Rounding `1 / pi` takes the reduced angle past its range by an amount
/// that grows with this, and the polynomials are fitted to cover it.
fn greatest_angle(x: Value) -> f64 {
    x.pick(1_u64 << 20, 1 << 45) as f64
}

/// The slow path for the type of `x`. The function on `f32` reduces angles up to 2^28 ten times as quickly.
macro_rules! slow_path {
    ($x:expr, $single:path, $double:path) => {{
        extern "C" fn single(x: f64) -> f64 {
            $single(x as f32).into()
        }
        extern "C" fn double(x: f64) -> f64 {
            $double(x)
        }
        $x.pick::<SlowPath>(single, double)
    }};
}

/// `sin(r + n pi)`, where the low bits of `turns` hold `n`.
fn sin_after_half_turns<'a>(r: Value<'a>, turns: Value<'a>) -> Value<'a> {
    // Rounding must not take a sine past 1. On f32 the fitting script sees to that, by trying the floats near the peak.
    let sine = r * (r * r).polynomial(&table::SIN);
    let sine = if r.ty() == Type::F32 { sine } else { sine.within(1.0) };
    (sine.bits() ^ (turns << r.top_bit())).float()
}

pub fn sin(x: Value) -> Value {
    let (n, turns) = x.nearest_whole(FRAC_1_PI, 0.0);
    let usual = sin_after_half_turns(x.minus_multiple(n, 1.0, &table::PI), turns);
    usual.unless_rarely(x.abs().gt(greatest_angle(x)), slow_path!(x, libm::sinf, libm::sin), x)
}

/// `cos(x) = sin(r + n pi)`, where `n = floor(|x| / pi)` and `r = (n + 1 / 2) pi - |x|`.
pub fn cos(x: Value) -> Value {
    let negative = (x.bits() | (1 << x.top_bit())).float();
    let zero = x.first_without_fraction();
    let shifted = negative.fma(-FRAC_1_PI, zero - 0.5).at_least(zero);
    let r = negative.minus_multiple(shifted - (zero - 0.5), -1.0, &table::PI);
    sin_after_half_turns(r, shifted.bits()).unless_rarely(
        negative.lt(-greatest_angle(x)),
        slow_path!(x, libm::cosf, libm::cos),
        x,
    )
}

/// `tan(r + n pi / 2)` is `tan(r)` for an even `n`, and `-1 / tan(r)` for an odd one.
pub fn tan(x: Value) -> Value {
    let (n, quarters) = x.nearest_whole(FRAC_2_PI, 0.0);
    let tan_r = x.minus_multiple(n, 0.5, &table::PI).odd_series(&table::TAN);
    let usual = tan_r.unless((quarters << x.top_bit()).has_sign_bit(), -1.0 / tan_r);
    usual.unless_rarely(x.abs().gt(greatest_angle(x)), slow_path!(x, libm::tanf, libm::tan), x)
}

/// Whether `|x| > 1 / 2`; and `acos(|x|) / 2 = asin(sqrt((1 - |x|) / 2))` if so, and otherwise `asin(|x|)`.
fn folded_asin(x: Value) -> (Value, Value) {
    let folded = x.abs().gt(0.5);
    let square = (x * x).unless(folded, x.abs().fma(-0.5, 0.5));
    (folded, x.abs().unless(folded, square.sqrt()).odd_series_given(square, &table::ASIN))
}

pub fn asin(x: Value) -> Value {
    let (folded, angle) = folded_asin(x);
    angle.unless(folded, angle.fma(-2.0, FRAC_PI_2)).copysign(x)
}

pub fn acos(x: Value) -> Value {
    let (folded, angle) = folded_asin(x);
    let angle = angle.copysign(x);
    (FRAC_PI_2 - angle).unless(folded, angle.fma(2.0, x.constant(PI).only_if(x.lt(0.0), 0.0)))
}

/// Mirrors the point into the first octant, and its angle back.
pub fn atan2<'a>(y: Value<'a>, x: Value<'a>) -> Value<'a> {
    let (width, height) = (x.abs(), y.abs());
    let steep = height.gt(width);
    let slope = width.only_if(steep, height) / height.only_if(steep, width);
    // Two zeros or two infinities have an angle, but no quotient.
    let slope = slope.unless(width.eq(height), x.constant(1.0).only_if(width.gt(0.0), 0.0));
    let angle = slope.odd_series(&table::ATAN);
    let angle = angle.unless(steep, FRAC_PI_2 - angle);
    angle.unless(x.has_sign_bit(), PI - angle).copysign(y)
}
