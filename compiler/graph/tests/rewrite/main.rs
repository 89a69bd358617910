//! The rewrite engine: its two matchers agree, its rules are right, and whole graphs come out simpler.

mod allocations;
mod evaluate;
mod generate;
mod graphs;
mod matchers;
mod rules;
