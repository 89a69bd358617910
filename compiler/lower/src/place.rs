//! Where an element is: subscripts as linear forms over loop indices and computed integers.

use indexmap::IndexSet;
use lanevm_graph::{Formula, NodeId};
use lanevm_isa::{MAX_RANK, Op};
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

/// A [`Linear`] form, by its number in [`Subscripts`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Subscript(u32);

impl Subscript {
    pub const ZERO: Subscript = Subscript(MAX_RANK as u32);

    /// No subscript: the axis counts as part of the one before, whose subscript runs over both.
    pub const JOINED: Subscript = Subscript(u32::MAX);

    /// The index of the loop at `depth`. Stages that share a loop agree on its depth.
    pub fn index(depth: usize) -> Subscript {
        Subscript(depth as u32)
    }

    /// The depth of the loop, if this is its index.
    pub fn as_index(self) -> Option<usize> {
        Some(self.0 as usize).filter(|&depth| depth < MAX_RANK)
    }
}

/// One element of a node: a subscript for each axis. It is zero on axes of length 1, and past the last.
pub(crate) type Place = [Subscript; MAX_RANK];

pub(crate) const ORIGIN: Place = [Subscript::ZERO; MAX_RANK];

/// Whether the axis after `axis` counts as part of it.
pub(crate) fn joins_next(place: &Place, axis: usize) -> bool {
    place.get(axis + 1) == Some(&Subscript::JOINED)
}

/// Something that one iteration computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Value {
    Element(NodeId, Place),
    /// `DIV` or `REM` of a subscript by one that is a length.
    Divided(Op, Subscript, Subscript),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Variable {
    /// The index of the loop at this depth.
    Index(usize),
    /// An `i64`.
    Value(Value),
}

/// `offset` plus a multiple of each variable.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Linear {
    pub offset: Formula,
    /// Sorted, with no multiple that is 0.
    pub terms: SmallVec<[(Variable, Formula); 1]>,
}

impl Linear {
    /// This plus `factor` times `other`.
    pub fn plus(mut self, other: &Linear, factor: &Formula) -> Linear {
        self.offset = &self.offset + &(&other.offset * factor);
        for (variable, multiple) in &other.terms {
            match self.terms.binary_search_by_key(variable, |term| term.0) {
                Ok(at) => self.terms[at].1 = &self.terms[at].1 + &(multiple * factor),
                Err(at) => self.terms.insert(at, (*variable, multiple * factor)),
            }
        }
        self.terms.retain(|term| term.1.as_constant() != Some(0));
        self
    }
}

impl From<Formula> for Linear {
    fn from(offset: Formula) -> Linear {
        Linear { offset, terms: SmallVec::new() }
    }
}

impl From<Variable> for Linear {
    fn from(variable: Variable) -> Linear {
        Linear { offset: Formula::default(), terms: [(variable, 1.into())].into() }
    }
}

/// Numbers the linear forms, so that places are quick to copy and compare.
pub(crate) struct Subscripts(IndexSet<Linear, FxBuildHasher>);

impl Subscripts {
    pub fn new() -> Subscripts {
        Subscripts((0..MAX_RANK).map(|depth| Variable::Index(depth).into()).chain([Linear::default()]).collect())
    }

    pub fn intern(&mut self, linear: impl Into<Linear>) -> Subscript {
        Subscript(self.0.insert_full(linear.into()).0 as u32)
    }

    /// The variables of `subscript`, which may be [`Subscript::JOINED`].
    pub fn variables(&self, subscript: Subscript) -> impl Iterator<Item = Variable> {
        self.0.get_index(subscript.0 as usize).into_iter().flat_map(|linear| &linear.terms).map(|term| term.0)
    }
}

impl std::ops::Index<Subscript> for Subscripts {
    type Output = Linear;

    fn index(&self, subscript: Subscript) -> &Linear {
        &self.0[subscript.0 as usize]
    }
}
