//! Integer values as polynomials over [atoms](atoms), and proofs about them.
//!
//! A register's value equals its polynomial modulo 2^64. Proofs are over the true integers, so a polynomial shown to
//! lie within a type's range is the value itself.

mod atoms;
mod condition;
mod interval;
mod poly;
mod prove;
mod trace;

pub(super) use atoms::{AtomKind, Atoms};
use atoms::{Bound, Bounds};
pub(super) use condition::{Condition, Tape};
pub(super) use poly::{AtomId, Poly};
pub(super) use trace::Symbols;
