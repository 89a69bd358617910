//! Answers questions about lengths: by proof, or from example values, recording what was assumed.

use super::{Atom, Dim, Formula, Name, Term, Tuning};
use crate::expr::Expr;
use lanevm_isa::Op;
use rustc_hash::{FxHashMap, FxHashSet};
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

/// Every look-up of a kernel tests its preferences, so later ones are dropped.
const MAX_PREFERENCES: usize = 32;

/// Named dimensions whose present values are known, as when an expression comes with its arrays.
///
/// A question about them that has no proof is answered for those values, and the answer becomes a [`Guard`]. What was
/// built then holds for all values that pass the guards. Such a dimension prints as its value.
#[derive(Clone, Debug, Default)]
pub struct Examples(Arc<Mutex<Guards>>);

/// A guard's relation and its formula. That of a lower limit is without its offset.
type Key = (Op, Formula);

/// Each guard with its turn.
#[derive(Debug, Default)]
struct Guards {
    known: FxHashMap<Key, (usize, Guard)>,
    /// For each turn, its key and what that had before.
    history: Vec<(Key, Option<(usize, Guard)>)>,
    preferences: Vec<Guard>,
    tuning: Tuning,
}

#[derive(Clone, Debug)]
pub(super) struct Example {
    value: i128,
    guards: std::sync::Weak<Mutex<Guards>>,
}

/// A condition on named dimensions.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Guard {
    /// Is compared with 0.
    formula: Formula,
    /// `Eq`, `Ne` or `Ge`.
    relation: Op,
}

impl Examples {
    /// The dimension `name`, which is `value` at present.
    pub fn dim(&self, name: &str, value: usize) -> Dim {
        self.name(name, false, value as i128)
    }

    /// The value of the integer argument `name`, which is `value` at present and may be negative.
    pub fn parameter(&self, name: &str, value: i128) -> Dim {
        self.name(name, true, value)
    }

    fn name(&self, name: &str, signed: bool, value: i128) -> Dim {
        let example = Some(Example { value, guards: Arc::downgrade(&self.0) });
        Dim::from_atom(Atom::Name(Name { text: name.into(), signed, is_computed: false, broadcasts: false, example }))
    }

    /// What `attempt` gives. If it fails, what it has assumed is taken back.
    ///
    /// # Errors
    /// That of `attempt`.
    pub fn tentatively<T, E>(&self, attempt: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        let turn = self.0.lock().unwrap_or_else(PoisonError::into_inner).history.len();
        attempt().inspect_err(|_| {
            let Guards { known, history, .. } = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
            for (key, before) in history.drain(turn..).rev() {
                known.remove(&key);
                known.extend(before.map(|guard| (key, guard)));
            }
        })
    }

    /// Everything that has been assumed so far.
    pub fn guards(&self) -> Vec<Guard> {
        let mut all: Vec<_> = self.0.lock().unwrap_or_else(PoisonError::into_inner).known.values().cloned().collect();
        all.sort_unstable_by_key(|&(turn, _)| turn);
        all.into_iter().map(|(_, guard)| guard).collect()
    }

    /// What has been assumed for the sake of speed. What was built is right for values that fail these, but another
    /// reading would suit them better.
    pub fn preferences(&self) -> Vec<Guard> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).preferences.clone()
    }

    /// The preferences, and all that the products are tuned for, however little it matters.
    pub(crate) fn all_preferences(&self) -> Vec<Guard> {
        let Guards { preferences, tuning, .. } = &*self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut seen = FxHashSet::default();
        preferences
            .iter()
            .chain(tuning.guards())
            .filter(|guard| seen.insert(*guard))
            .take(MAX_PREFERENCES)
            .cloned()
            .collect()
    }

    /// What the products are tuned for. It is as the [preferences](Self::preferences) are, but tells how much each matters.
    pub fn tuning(&self) -> Tuning {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).tuning.clone()
    }
}

impl Guard {
    /// Whether it holds, given each name's value.
    pub fn holds(&self, value_of: impl Fn(&str) -> Option<i128>) -> bool {
        let value = self.formula.evaluate(&|name| value_of(name.as_str()));
        value.is_some_and(|value| match self.relation {
            Op::Eq => value == 0,
            Op::Ne => value != 0,
            _ => value >= 0,
        })
    }

    /// The dimension that it sets equal to another, or else to a number, if that is all it says.
    pub fn equated(&self) -> Option<(&str, Option<&str>)> {
        fn dimension(term: &Term) -> Option<&str> {
            if let [Atom::Name(name @ Name { signed: false, .. })] = &term.factors[..] {
                Some(name.as_str())
            } else {
                None
            }
        }
        match (self.relation, self.formula.terms()) {
            (Op::Eq, [one]) => Some((dimension(one)?, None)),
            (Op::Eq, [one, other]) if self.formula.offset() == 0 && one.scale == -other.scale => {
                Some((dimension(one)?, Some(dimension(other)?)))
            }
            _ => None,
        }
    }

    /// Whether it holds at a launch, as a `bool` of rank 0.
    pub(crate) fn condition(&self) -> Expr {
        Expr::length(&Dim(self.formula.clone())).binary(self.relation, 0.0)
    }

    fn record_preference(self) {
        if let Some(guards) = self.formula.peers() {
            let preferences = &mut guards.lock().unwrap_or_else(PoisonError::into_inner).preferences;
            if preferences.len() < MAX_PREFERENCES && !preferences.contains(&self) {
                preferences.push(self);
            }
        }
    }

    fn record(self) {
        if let Some(guards) = self.formula.peers() {
            let Guards { known, history, .. } = &mut *guards.lock().unwrap_or_else(PoisonError::into_inner);
            // Of two lower limits on one quantity, the higher says it all.
            let offset = self.formula.offset();
            let key =
                (self.relation, &self.formula - &Formula::constant(if self.relation == Op::Ge { offset } else { 0 }));
            if known.get(&key).is_none_or(|(_, other)| other.formula.offset() > offset) {
                let before = known.insert(key.clone(), (history.len(), self));
                history.push((key, before));
            }
        }
    }
}

impl fmt::Display for Guard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let symbol = match self.relation {
            Op::Eq => "==",
            Op::Ne => "!=",
            _ => ">=",
        };
        let offset = self.formula.offset();
        write!(f, "{} {symbol} {}", &self.formula - &Formula::constant(offset), offset.saturating_neg())
    }
}

impl Dim {
    /// Whether the two are equal, or `None` if only a launch can tell.
    pub(crate) fn equals(&self, other: impl Into<Dim>) -> Option<bool> {
        let gap = &self.0 - &other.into().0;
        let one = Formula::constant(1);
        if gap.as_constant() == Some(0) {
            return Some(true);
        } else if (&gap - &one).is_never_negative() || (&-&gap - &one).is_never_negative() {
            return Some(false);
        } else if gap.is_never_negative() && (-&gap).is_never_negative() {
            return Some(true);
        }
        let equal = gap.example()? == 0;
        Guard { formula: gap, relation: if equal { Op::Eq } else { Op::Ne } }.record();
        Some(equal)
    }

    /// Whether this is at most `other`, or `None` if only a launch can tell.
    pub(crate) fn at_most(&self, other: impl Into<Dim>) -> Option<bool> {
        self.compare(&other.into(), Guard::record)
    }

    /// The same where a wrong answer only costs time: it becomes a [preference](Examples::preferences).
    pub(crate) fn is_likely_at_most(&self, other: impl Into<Dim>) -> Option<bool> {
        self.compare(&other.into(), Guard::record_preference)
    }

    pub(super) fn compare(&self, other: &Dim, record: impl FnOnce(Guard)) -> Option<bool> {
        let room = &other.0 - &self.0;
        let excess = &-&room - &Formula::constant(1);
        if room.is_never_negative() {
            return Some(true);
        } else if excess.is_never_negative() {
            return Some(false);
        }
        let fits = room.example()? >= 0;
        record(Guard { formula: if fits { room } else { excess }, relation: Op::Ge });
        Some(fits)
    }
}

impl Formula {
    /// The guards of the examples that its names come from.
    fn peers(&self) -> Option<Arc<Mutex<Guards>>> {
        let mut guards = None;
        self.walk(&mut |atom| {
            if let Atom::Name(Name { example: Some(example), .. }) = atom {
                guards = example.guards.upgrade();
            }
        });
        guards
    }

    /// Notes that a product of this many multiplications is tuned for sizes that pass `guards`.
    pub(super) fn record_work(&self, guards: Vec<Guard>) {
        if let Some(peers) = self.peers() {
            peers.lock().unwrap_or_else(PoisonError::into_inner).tuning.add(guards, self);
        }
    }

    /// The value for the [`Examples`] that its names come from. Asking records nothing.
    pub fn example(&self) -> Option<i128> {
        self.evaluate(&|name| Some(name.example.as_ref()?.value))
    }
}
