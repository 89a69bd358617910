//! Rules that hold for real numbers, but change the rounding, a zero's sign, or an infinity or NaN of floats.

use super::FLOATS;
use super::structure::is_number;
use crate::rewrite::pattern::*;
use crate::rewrite::{Match, Rule};
use crate::{Primitive, rules};
use lanevm_isa::{RedOp, Type};

/// Whether `folded` is a normal number of the result's type, so that making it a constant costs only a rounding.
fn is_ordinary(folded: f64, m: &Match) -> bool {
    if m.result_type() == Type::F32 { (folded as f32).is_normal() } else { folded.is_normal() }
}

/// Whether the array `x` is divided by one number that is only known at launch.
fn divides_by_argument(m: &Match) -> bool {
    let divisor = &m.terms[m[y]];
    !is_number(m) && divisor.shape.is_empty() && !matches!(divisor.primitive, Primitive::Constant(_))
}

/// Whether the view `v` has more long axes than `y`, whose elements it then repeats.
fn repeats(m: &Match) -> bool {
    let long_axes = |name| m.terms[m[name]].shape.iter().filter(|dim| dim.size() != Some(1)).count();
    long_axes(v) > long_axes(y)
}

pub fn rules() -> Vec<Rule> {
    rules! {
        x + 0 => x, FLOATS;
        0 - x => -x, FLOATS;
        x * 0 => 0, FLOATS;
        x - x => 0, FLOATS;
        x / x => 1, FLOATS;
        (x + y) - y => x, FLOATS;
        (x - y) + y => x, FLOATS;
        (x * y) / y => x, FLOATS;
        (x / y) * y => x, FLOATS;
        ((x * y) * z) / (y * z) => x, FLOATS;

        // The first of these is exact, but is of use only to the others.
        x + x => x * 2, FLOATS;
        x * a + x => x * (a + 1), FLOATS;
        x * a + x * b => x * (a + b), FLOATS;
        (x + a) + b => x + (a + b), FLOATS;
        (x * a) * b => x * (a * b), FLOATS, if |m| is_ordinary(m.value(a).to_f64() * m.value(b).to_f64(), m);
        r.is(reduce(RedOp::Add, x * y)) => x * r.over(y), FLOATS, if is_number;

        // A divisor that many elements share is inverted once.
        x / a => x * (1 / a), FLOATS, if |m| is_ordinary(1.0 / m.value(a).to_f64(), m);
        x / y => x * (1 / y), FLOATS, if divides_by_argument;
        x / v.is(view(y)) => x * v.over(1 / y), FLOATS, if repeats;

        x * y + z => fma(x, y, z), FLOATS;
        x * y - a => fma(x, y, -a), FLOATS;
        z - x * a => fma(x, -a, z), FLOATS;

        sqrt(x * x) => abs(x), FLOATS;
        u.is(sqrt(x)) * u => x, FLOATS;
        log(exp(x)) => x, FLOATS;
        exp(log(x)) => x, FLOATS;
        exp(x) * exp(y) => exp(x + y), FLOATS;
        pow(x, 2) => x * x, FLOATS;
    }
}
