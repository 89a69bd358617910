//! Conditions over the values that are known at launch, and the tape that computes those values.

use super::atoms::compute;
use super::{AtomId, AtomKind, Atoms, Poly};
use crate::Reg;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// What must hold for a claim to be true. Unless it is meant for the entry of a loop, the launch can test it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Condition {
    /// It always holds.
    True,
    /// No proof was found.
    False,
    /// The polynomial is 0 or more.
    NotNegative(Poly),
    /// One of these holds.
    Any(Vec<Condition>),
    /// Each of these holds.
    All(Vec<Condition>),
}

impl Condition {
    /// Stops at the first part that is true.
    pub fn any(parts: impl IntoIterator<Item = Condition>) -> Condition {
        Condition::join(parts, Condition::True, Condition::False, Condition::Any)
    }

    /// Stops at the first part that is false.
    pub fn all(parts: impl IntoIterator<Item = Condition>) -> Condition {
        Condition::join(parts, Condition::False, Condition::True, Condition::All)
    }

    fn join(
        parts: impl IntoIterator<Item = Condition>,
        decisive: Condition,
        neutral: Condition,
        wrap: fn(Vec<Condition>) -> Condition,
    ) -> Condition {
        let mut kept = Vec::new();
        for part in parts {
            if part == decisive {
                return decisive;
            } else if part != neutral && !kept.contains(&part) {
                kept.push(part);
            }
        }
        if kept.len() > 1 { wrap(kept) } else { kept.pop().unwrap_or(neutral) }
    }

    /// False, unless it is true at every launch.
    pub fn certain(self) -> Condition {
        if self == Condition::True { self } else { Condition::False }
    }

    /// What is left to test where each of `facts` is known to hold.
    pub(crate) fn given(self, facts: &[Condition], atoms: &Atoms) -> Condition {
        match self {
            _ if facts.iter().any(|fact| fact.implies(&self, atoms)) => Condition::True,
            Condition::Any(parts) => Condition::any(parts.into_iter().map(|part| part.given(facts, atoms))),
            Condition::All(parts) => Condition::all(parts.into_iter().map(|part| part.given(facts, atoms))),
            _ => self,
        }
    }

    fn implies(&self, goal: &Condition, atoms: &Atoms) -> bool {
        match (self, goal) {
            (Condition::Any(cases), _) => cases.iter().all(|case| case.implies(goal, atoms)),
            (Condition::All(parts), _) if parts.iter().any(|part| part.implies(goal, atoms)) => true,
            (_, Condition::All(parts)) => parts.iter().all(|part| self.implies(part, atoms)),
            (_, Condition::Any(parts)) => parts.iter().any(|part| self.implies(part, atoms)),
            // The goal is a multiple of the fact, plus something that is not negative.
            (Condition::NotNegative(fact), Condition::NotNegative(goal)) => fact.terms().any(|(term, own)| {
                let times = goal.terms().find(|other| other.0 == term).map_or(0, |other| other.1 / own);
                times > 0 && atoms.range(&goal.clone().plus_times(fact, -times)).lo >= 0
            }),
            _ => false,
        }
    }

    /// The number of polynomials in it.
    pub fn comparisons(&self) -> usize {
        match self {
            Condition::True | Condition::False => 0,
            Condition::NotNegative(_) => 1,
            Condition::Any(parts) | Condition::All(parts) => parts.iter().map(Condition::comparisons).sum(),
        }
    }

    /// Whether one of its comparisons takes away this number or more, or such a multiple of some value.
    pub(super) fn subtracts(&self, least: i128) -> bool {
        match self {
            Condition::True | Condition::False => false,
            Condition::NotNegative(poly) => poly.terms().any(|(_, scale)| scale <= -least),
            Condition::Any(parts) | Condition::All(parts) => parts.iter().any(|part| part.subtracts(least)),
        }
    }

    /// Whether it holds for these values, by atom.
    pub fn holds(&self, values: &[i64]) -> bool {
        match self {
            Condition::True => true,
            Condition::False => false,
            Condition::NotNegative(poly) => poly.evaluate(values).is_some_and(|value| value >= 0),
            Condition::Any(parts) => parts.iter().any(|part| part.holds(values)),
            Condition::All(parts) => parts.iter().all(|part| part.holds(values)),
        }
    }

    /// Appends the atoms that it names.
    pub fn collect_atoms(&self, atoms: &mut Vec<AtomId>) {
        match self {
            Condition::True | Condition::False => {}
            Condition::NotNegative(poly) => atoms.extend(poly.atoms()),
            Condition::Any(parts) | Condition::All(parts) => parts.iter().for_each(|part| part.collect_atoms(atoms)),
        }
    }
}

/// The steps that compute some launch-time atoms from the registers.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tape(Vec<(AtomId, AtomKind)>);

impl Tape {
    /// The tape for `wanted` and all that they are made of.
    pub fn new(atoms: &Atoms, mut wanted: Vec<AtomId>) -> Tape {
        let mut steps = BTreeMap::new();
        while let Some(id) = wanted.pop() {
            if steps.insert(id, atoms[id].kind.clone()).is_none()
                && let AtomKind::Apply(_, _, sources) = &atoms[id].kind
            {
                wanted.extend(sources.iter().flat_map(Poly::atoms));
            }
        }
        Tape(steps.into_iter().collect())
    }

    /// The length of the slice that [`run`](Self::run) fills.
    pub fn values(&self) -> usize {
        self.0.last().map_or(0, |(id, _)| id.0 as usize + 1)
    }

    /// Computes the atoms into `values`, from the registers' values.
    #[inline]
    pub fn run(&self, value_of: impl Fn(Reg) -> i64, values: &mut [i64]) {
        for (id, kind) in &self.0 {
            values[id.0 as usize] = match kind {
                AtomKind::Launch(reg) => value_of(*reg),
                AtomKind::Apply(op, ty, sources) => {
                    compute(*op, *ty, sources.iter().map(|source| source.evaluate_wrapping(values)))
                }
                _ => unreachable!("a tape holds launch-time atoms only"),
            };
        }
    }
}
