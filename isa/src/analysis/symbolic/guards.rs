//! Proofs that may use what the program has tested on its way to a statement.
//!
//! They hold only for the iterations that reach the statement. So they can decide an instruction, but cannot spare an
//! access its check: under a mask, the other lanes compute its subscripts too.

use super::{Condition, Poly, Symbols};
use crate::StmtId;
use crate::analysis::MAX_EXTENT;

/// Only so many of the nearest guards are used, which keeps a long run of `ASSERT`s quick.
const MAX_GUARDS: usize = 16;

/// Whether `poly >= 0` only keeps some value from the limits of an extent or of its type. That says nothing about a subscript
/// or a bound, and the attempts to show otherwise would take most of the time of a model whose sizes come from data.
fn is_about_overflow(poly: &Poly) -> bool {
    poly.terms().next().is_some_and(|(atoms, value)| atoms.is_empty() && value >= i128::from(MAX_EXTENT / 2))
}

impl Symbols {
    /// What holds of integers at `stmt`, by the `IF`s around it and the `ASSERT`s, `BREAK`s and declarations before it.
    pub(crate) fn guards(&self, stmt: StmtId) -> impl Iterator<Item = &Condition> {
        let guard = |position: Option<u32>| position.map(|position| &self.guards[position as usize]);
        let chain = std::iter::successors(guard(self.context(stmt).guard), move |inner| guard(inner.1));
        chain.take(MAX_GUARDS).map(|guard| &guard.0)
    }

    /// Whether some guard of `stmt` tests a part of `value` that changes while the program runs.
    pub fn is_guarded(&self, stmt: StmtId, value: &Poly) -> bool {
        let mut tested = Vec::new();
        self.guards(stmt).for_each(|guard| guard.collect_atoms(&mut tested));
        value.atoms().any(|atom| !self.atoms[atom].at_launch && tested.contains(&atom))
    }

    /// A launch-time condition under which `poly >= 0` whenever `stmt` runs.
    pub fn not_negative_at(&self, stmt: StmtId, poly: &Poly) -> Condition {
        let by_guards = self.guards(stmt).map(|guard| self.follows(guard, poly));
        Condition::any(std::iter::once(self.atoms.not_negative(poly)).chain(by_guards))
    }

    /// A launch-time condition under which `lo <= poly <= hi` whenever `stmt` runs.
    pub fn between_at(&self, stmt: StmtId, poly: &Poly, lo: i128, hi: i128) -> Condition {
        let range = self.atoms.range(poly);
        let above = (range.lo < lo).then(|| poly.clone() + -lo);
        let below = (range.hi > hi).then(|| poly.clone() * -1 + hi);
        Condition::all(above.iter().chain(&below).map(|slack| self.not_negative_at(stmt, slack)))
    }

    /// A launch-time condition under which `claim` is false whenever `stmt` runs.
    pub fn refute_at(&self, stmt: StmtId, claim: &Condition) -> Condition {
        let each = |part| self.refute_at(stmt, part);
        match claim {
            Condition::True => Condition::False,
            Condition::False => Condition::True,
            Condition::NotNegative(poly) => self.not_negative_at(stmt, &(poly.clone() * -1 + -1)),
            Condition::Any(parts) => Condition::all(parts.iter().map(each)),
            Condition::All(parts) => Condition::any(parts.iter().map(each)),
        }
    }

    /// A launch-time condition under which `guard` implies that `poly >= 0`.
    fn follows(&self, guard: &Condition, poly: &Poly) -> Condition {
        match guard {
            Condition::NotNegative(fact) if is_about_overflow(fact) && !is_about_overflow(poly) => Condition::False,
            Condition::NotNegative(fact) if fact.atoms().any(|atom| self.is_related(atom, poly)) => {
                self.atoms.not_negative(&(poly.clone() - fact))
            }
            Condition::All(parts) => Condition::any(parts.iter().map(|part| self.follows(part, poly))),
            Condition::Any(cases) => Condition::all(cases.iter().map(|case| match case {
                Condition::NotNegative(fact) if self.is_negative(fact) => Condition::True,
                _ => self.follows(case, poly),
            })),
            _ => Condition::False,
        }
    }

    fn is_negative(&self, poly: &Poly) -> bool {
        self.atoms.not_negative(&(poly.clone() * -1 + -1)) == Condition::True
    }

    /// Whether `poly` names `atom`, or the counter of a loop whose length does.
    fn is_related(&self, atom: super::AtomId, poly: &Poly) -> bool {
        let bounds = |own| self.atoms[own].upper.list().iter().flat_map(|bound| bound.value.atoms());
        poly.atoms().any(|own| own == atom || (!self.atoms[atom].at_launch && bounds(own).any(|other| other == atom)))
    }
}
