//! Exact rules for the arithmetic of subscripts, most of which rest on the ranges of integers.

use super::{ANY, INTEGERS};
use crate::rewrite::pattern::*;
use crate::rewrite::{Match, Range, Rule};
use crate::rules;

fn always_below(m: &Match, low: Variable, high: Variable) -> bool {
    m.range(low).greatest < m.range(high).least
}

fn never_above(m: &Match, low: Variable, high: Variable) -> bool {
    m.range(low).greatest <= m.range(high).least
}

/// Whether `part` is its own remainder by `divisor`.
fn is_remainder(m: &Match, part: Variable, divisor: Variable) -> bool {
    m.range(part).least >= 0 && always_below(m, part, divisor)
}

/// Whether `a` is positive, and `u` has its true value: a node that may wrap has its type's full range, and so has a
/// sum with it.
fn is_scaled_without_wrapping(m: &Match) -> bool {
    m.range(a).least > 0 && m.range(u) != Range::full(m.ty(u))
}

/// Whether `a` and `b` are positive, and their type holds their product.
fn divisors_combine(m: &Match) -> bool {
    let (first, second) = (m.range(a).least, m.range(b).least);
    first > 0 && second > 0 && first.saturating_mul(second) <= Range::full(m.ty(a)).greatest
}

/// Whether `a` is a run of low bits that holds every value of `x`.
fn masks_nothing(m: &Match) -> bool {
    let mask = m.range(a).least;
    mask & (mask + 1) == 0 && m.range(x).within(Range::new(0, mask))
}

pub fn rules() -> Vec<Rule> {
    rules! {
        lt(x, y) => 1, INTEGERS, if |m| always_below(m, x, y);
        lt(x, y) => 0, INTEGERS, if |m| never_above(m, y, x);
        le(x, y) => 1, INTEGERS, if |m| never_above(m, x, y);
        le(x, y) => 0, INTEGERS, if |m| always_below(m, y, x);
        eq(x, y) => 0, INTEGERS, if |m| always_below(m, x, y);
        ne(x, y) => 1, INTEGERS, if |m| always_below(m, x, y);
        min(x, y) => x, INTEGERS, if |m| never_above(m, x, y);
        max(x, y) => y, INTEGERS, if |m| never_above(m, x, y);
        abs(x) => x, INTEGERS, if |m| m.range(x).least >= 0;
        x & a => x, INTEGERS, if masks_nothing;
        require(x, 1) => x, ANY;
        require(x, view(1)) => x, ANY;

        // A zero divisor gives 0.
        x % 1 => 0, INTEGERS;
        x % y => x, INTEGERS, if |m| is_remainder(m, x, y);
        x / y => 0, INTEGERS, if |m| is_remainder(m, x, y);
        u.is(x % y) % y => u, INTEGERS;
        (x / a) * a + x % a => x, INTEGERS, if |m| m.value(a).bits() != 0;
        (x / a) / b => x / (a * b), INTEGERS, if divisors_combine;
        u.is(x * a) / a => x, INTEGERS, if is_scaled_without_wrapping;
        u.is(x * a) % a => 0, INTEGERS, if is_scaled_without_wrapping;
        u.is(x * a + y) / a => x + y / a, INTEGERS, if is_scaled_without_wrapping;
        u.is(x * a + y) % a => y % a, INTEGERS, if is_scaled_without_wrapping;
    }
}
