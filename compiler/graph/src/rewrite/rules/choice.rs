//! Exact rules for comparisons, selection, minima and maxima. `lt` and `le` also match `>` and `>=`.

use super::{ANY, BOOL, FLOATS, INTEGERS, SIGNED};
use crate::rewrite::pattern::*;
use crate::rewrite::{Match, Rule};
use crate::rules;

fn compares_no_floats(m: &Match) -> bool {
    !m.ty(x).is_float()
}

pub fn rules() -> Vec<Rule> {
    rules! {
        // A NaN is neither equal to itself, nor below or above anything.
        eq(x, x) => 1, INTEGERS | BOOL;
        ne(x, x) => 0, INTEGERS | BOOL;
        le(x, x) => 1, INTEGERS | BOOL;
        lt(x, x) => 0, ANY;
        !eq(x, y) => ne(x, y), ANY;
        !ne(x, y) => eq(x, y), ANY;
        !lt(x, y) => le(y, x), ANY, if compares_no_floats;
        !le(x, y) => lt(y, x), ANY, if compares_no_floats;
        eq(p, 1) => p, BOOL;
        eq(p, 0) => !p, BOOL;
        ne(p, 0) => p, BOOL;
        ne(p, 1) => !p, BOOL;
        eq(x - y, 0) => eq(x, y), INTEGERS;
        ne(x - y, 0) => ne(x, y), INTEGERS;
        lt(-x, -y) => lt(y, x), FLOATS;
        le(-x, -y) => le(y, x), FLOATS;

        select(1, x, y) => x, ANY;
        select(0, x, y) => y, ANY;
        select(p, x, x) => x, ANY;
        select(!p, x, y) => select(p, y, x), ANY;
        select(p, select(p, x, y), z) => select(p, x, z), ANY;
        select(p, x, select(p, y, z)) => select(p, x, z), ANY;
        select(p, 1, 0) => cast(p), INTEGERS | BOOL;
        select(p, q, 0) => p & q, BOOL;
        select(p, 1, q) => p | q, BOOL;
        // On floats these would treat NaN and -0 otherwise.
        select(eq(x, y), x, y) => y, INTEGERS;
        select(ne(x, y), x, y) => x, INTEGERS;
        select(lt(x, y), x, y) => min(x, y), INTEGERS;
        select(le(x, y), x, y) => min(x, y), INTEGERS;
        select(lt(x, y), y, x) => max(x, y), INTEGERS;
        select(le(x, y), y, x) => max(x, y), INTEGERS;

        min(x, x) => x, ANY;
        max(x, x) => x, ANY;
        min(x, f64::INFINITY) => x, FLOATS;
        max(x, f64::NEG_INFINITY) => x, FLOATS;
        min(x, u.is(min(x, y))) => u, ANY;
        max(x, u.is(max(x, y))) => u, ANY;
        min(min(x, a), b) => min(x, min(a, b)), ANY;
        max(max(x, a), b) => max(x, max(a, b)), ANY;
        min(x, max(x, y)) => x, INTEGERS;
        max(x, min(x, y)) => x, INTEGERS;
        max(x, -x) => abs(x), SIGNED | FLOATS;
        max(u.is(abs(x)), 0) => u, FLOATS;
    }
}
