//! Exact rules for views and reductions.

use super::{ANY, INTEGERS};
use crate::rewrite::pattern::*;
use crate::rewrite::{Match, Rule};
use crate::rules;
use lanevm_isa::RedOp;

/// Whether `x` has rank 0.
pub(super) fn is_number(m: &Match) -> bool {
    m.terms[m[x]].shape.is_empty()
}

pub fn rules() -> Vec<Rule> {
    rules! {
        // A replacement of rank 0 is repeated to fill the shape.
        view(view(x)) => x, ANY, if is_number;
        reshape(view(x)) => x, ANY, if is_number;
        reduce(RedOp::And, view(-1)) => -1, ANY;
        reduce(RedOp::Or, view(0)) => 0, ANY;
        reduce(RedOp::Add, view(0)) => 0, ANY;
        r.is(reduce(RedOp::Add, x * y)) => x * r.over(y), INTEGERS, if is_number;
    }
}
