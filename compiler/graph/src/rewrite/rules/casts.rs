//! Exact rules for conversions.

use super::{ANY, FLOATS};
use crate::rewrite::pattern::*;
use crate::rewrite::{Match, Range, Rule};
use crate::rules;
use lanevm_isa::{Op, Type};

/// Whether the type `to` has every value that the node `name` can have.
fn fits(m: &Match, name: Variable, to: Type) -> bool {
    let whole_numbers = |digits: u32| Range::new(-1 << digits, 1 << digits);
    match (m.ty(name), to) {
        (Type::F16 | Type::BF16, Type::F32 | Type::F64) | (Type::F32, Type::F64) => true,
        (_, Type::BF16) => m.range(name).within(whole_numbers(8)),
        (_, Type::F16) => m.range(name).within(whole_numbers(11)),
        (_, Type::F32) => m.range(name).within(whole_numbers(f32::MANTISSA_DIGITS)),
        (_, Type::F64) => m.range(name).within(whole_numbers(f64::MANTISSA_DIGITS)),
        _ => m.range(name).within(Range::full(to)),
    }
}

/// Whether converting `x` by way of `u` is converting it directly.
fn detour_changes_nothing(m: &Match) -> bool {
    let (from, through, to) = (m.ty(x), m.ty(u), m.result_type());
    let only_wraps = from.is_integer() && through.is_integer() && to.is_integer() && to.bits() <= through.bits();
    // An integer that is too large wraps, but as a float it saturates.
    let saturates = from.limits().is_some() && through.limits().is_none() && to.is_integer() && !fits(m, x, to);
    only_wraps || (fits(m, x, through) && !saturates)
}

/// Whether `x` and `y` can be compared without the conversion that made `u`.
fn order_is_kept(m: &Match) -> bool {
    m.ty(x) == m.ty(y) && !m.ty(x).is_half() && fits(m, x, m.ty(u)) && fits(m, y, m.ty(u))
}

/// `f64` has over twice the digits of `f32`, so one basic operation rounds to the same `f32` through it.
fn is_single_through_double(m: &Match) -> bool {
    [m.ty(x), m.ty(y), m.result_type()] == [Type::F32; 3]
}

pub fn rules() -> Vec<Rule> {
    let mut rules = rules! {
        cast(x) => x, ANY, if |m| m.ty(x) == m.result_type();
        cast(u.is(cast(x))) => cast(x), ANY, if detour_changes_nothing;
        bitcast(x) => x, ANY, if |m| m.ty(x) == m.result_type();
        bitcast(bitcast(x)) => bitcast(x), ANY;
        ne(cast(p), 0) => p, ANY, if |m| m.ty(p) == Type::Bool;
        eq(cast(p), 0) => !p, ANY, if |m| m.ty(p) == Type::Bool;
    };
    for op in [Op::Eq, Op::Ne, Op::Lt, Op::Le] {
        rules.extend(rules! { map(op, [u.is(cast(x)), cast(y)]) => map(op, [x, y]), ANY, if order_is_kept; });
    }
    for op in [Op::Add, Op::Sub, Op::Mul, Op::Div] {
        rules.extend(
            rules! { cast(map(op, [cast(x), cast(y)])) => map(op, [x, y]), FLOATS, if is_single_through_double; },
        );
    }
    rules
}
