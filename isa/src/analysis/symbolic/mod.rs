//! Integer values as polynomials over [atoms](Atom), and proofs about them.
//!
//! A register's value equals its polynomial modulo 2^64. Proofs are over the true integers, so a polynomial shown to
//! lie within a type's range is the value itself.

mod atoms;
mod condition;
mod differ;
mod guards;
mod interval;
mod poly;
mod prove;
mod symbols;
mod trace;
mod truth;

pub use atoms::{Atom, AtomKind, Atoms};
use atoms::{Bound, Bounds};
pub use condition::{Condition, Tape};
pub use interval::Interval;
pub use poly::{AtomId, Poly};
pub use symbols::{Launch, LoopSymbols, Symbols};
