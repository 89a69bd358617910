//! The rewrite engine, through which every graph is simplified. `docs/rewriting.md` describes it.
//!
//! A [`Rule`] pairs a [`Pattern`] with its replacement. A list of rules becomes a [`Compiled`] matcher, which [`Terms`]
//! applies to each node as it is added. [`Interpreted`] reads the same list directly, and is the other's oracle.

mod compiled;
mod interpreted;
pub mod pattern;
mod range;
mod rule;
pub mod rules;
mod terms;

pub use compiled::Compiled;
pub use interpreted::Interpreted;
pub use pattern::Pattern;
pub use range::Range;
pub use rule::{Match, Right, Rule, TypeSet};
pub use terms::Terms;

use crate::NodeId;

/// One application of a rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Firing {
    /// The rule's position in its list.
    pub rule: u32,
    /// What replaces the node. It has the node's shape, or rank 0.
    pub result: NodeId,
}

/// Finds the rule that applies to a node.
pub trait Matcher {
    /// Applies the first rule that matches `root` and accepts it.
    ///
    /// A rule is tried on the sources as they stand before it is tried with two exchanged. Of several such choices,
    /// the outermost and leftmost changes last.
    fn rewrite(&self, terms: &mut Terms, root: NodeId) -> Option<Firing>;
}
