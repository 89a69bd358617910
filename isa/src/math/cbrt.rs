//! The cube root, by way of its reciprocal, which Newton's method refines without a division.

use super::formula::Value;

pub fn cbrt(x: Value) -> Value {
    // The error of the last step would be subnormal for a tiny source, so that is scaled up.
    let (a, shift) = (x.abs(), x.pick(24, 54));
    let is_tiny = a.lt(libm::scalbn(x.pick(f32::MIN_POSITIVE.into(), f64::MIN_POSITIVE), 2 * shift));
    let scaled = x.unless(is_tiny, x * libm::scalbn(1.0, 3 * shift));

    // A float's bits are nearly its logarithm, so -1/3 of them give a reciprocal root to within 4%. The upper half will do.
    let half = x.pick(16, 32);
    let third = (scaled.abs().bits() >> half) * ((1_u64 << half) / 3);
    let guess = (third.constant(x.pick(0x54a2_1000_u64, 0x553e_e900_0000_0000)) - third).float();

    // With e = 1 - a r^3, the reciprocal root is r (1 - e)^(-1/3).
    let series: &[&[f64]] = &[&[1.0 / 3.0, 2.0 / 9.0, 14.0 / 81.0], &[1.0 / 3.0]];
    let r = series[..x.pick(1, 2)].iter().fold(guess, |r, terms| {
        let e = (-(scaled.abs() * r)).fma(r * r, 1.0);
        (r * e).fma(e.horner(terms.iter().copied()), r)
    });
    let square = r * r;
    let rough = scaled * square;
    let root = (-(rough * rough)).fma(rough, scaled).fma(square * (1.0 / 3.0), rough);
    root.unless(is_tiny, root * libm::scalbn(1.0, -shift)).only_if((a + a).gt(a), x)
}
