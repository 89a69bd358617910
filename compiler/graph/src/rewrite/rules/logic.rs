//! Exact rules for bitwise and logical operations. The literal -1 is all ones, or `true`.

use super::ANY;
use crate::rewrite::Rule;
use crate::rewrite::pattern::*;
use crate::rules;

pub fn rules() -> Vec<Rule> {
    rules! {
        x & 0 => 0, ANY;
        x & -1 => x, ANY;
        x & x => x, ANY;
        x & !x => 0, ANY;
        x | 0 => x, ANY;
        x | -1 => -1, ANY;
        x | x => x, ANY;
        x | !x => -1, ANY;
        x ^ 0 => x, ANY;
        x ^ -1 => !x, ANY;
        x ^ x => 0, ANY;
        !!x => x, ANY;
        x << 0 => x, ANY;
        x >> 0 => x, ANY;

        x & (x | y) => x, ANY;
        x | (x & y) => x, ANY;
        x & u.is(x & y) => u, ANY;
        x | u.is(x | y) => u, ANY;
        (x ^ y) ^ y => x, ANY;
        (x & a) & b => x & (a & b), ANY;
        (x | a) | b => x | (a | b), ANY;
        (x ^ a) ^ b => x ^ (a ^ b), ANY;
        (x & y) | (x & z) => x & (y | z), ANY;
        (x | y) & (x | z) => x | (y & z), ANY;
        !x & !y => !(x | y), ANY;
        !x | !y => !(x & y), ANY;
    }
}
