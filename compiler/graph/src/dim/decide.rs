//! Answers questions about lengths: by proof, or from example values, recording what was assumed.

use super::{Atom, Dim, Formula, Name, Term};
use crate::expr::Expr;
use lanevm_isa::Op;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

/// The most formulas that one proof looks at. Each maximum in a formula multiplies its cases.
const PROOF_STEPS: u32 = 64;

/// Named dimensions whose present values are known, as when an expression comes with its arrays.
///
/// A question about them that has no proof is answered for those values, and the answer becomes a [`Guard`]. What was
/// built then holds for all values that pass the guards. Such a dimension prints as its value.
#[derive(Clone, Debug, Default)]
pub struct Examples(Arc<Mutex<Vec<Guard>>>);

#[derive(Clone, Debug)]
pub(super) struct Example {
    value: i128,
    guards: std::sync::Weak<Mutex<Vec<Guard>>>,
}

/// A condition on named dimensions.
#[derive(Clone, Debug, PartialEq, Eq)]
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
        Dim::from_atom(Atom::Name(Name { text: name.into(), signed, example }))
    }

    /// Everything that has been assumed so far.
    pub fn guards(&self) -> Vec<Guard> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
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

    fn record(self) {
        let mut guards = None;
        self.formula.walk(&mut |atom| {
            if let Atom::Name(Name { example: Some(example), .. }) = atom {
                guards = example.guards.upgrade();
            }
        });
        if let Some(guards) = guards {
            let mut guards = guards.lock().unwrap_or_else(PoisonError::into_inner);
            // Of two lower limits on one quantity, the higher says it all.
            let gap = |known: &Guard| (&known.formula - &self.formula).as_constant();
            let limits = |known: &Guard| known.relation == Op::Ge && self.relation == Op::Ge;
            guards.retain(|known| !(limits(known) && gap(known).is_some_and(|gap| gap > 0)));
            if !guards.iter().any(|known| *known == self || (limits(known) && gap(known).is_some())) {
                guards.push(self);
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
        let room = &other.into().0 - &self.0;
        let excess = &-&room - &Formula::constant(1);
        if room.is_never_negative() {
            return Some(true);
        } else if excess.is_never_negative() {
            return Some(false);
        }
        let fits = room.example()? >= 0;
        Guard { formula: if fits { room } else { excess }, relation: Op::Ge }.record();
        Some(fits)
    }
}

impl Formula {
    /// The value for the [`Examples`] that its names come from. Asking records nothing.
    pub fn example(&self) -> Option<i128> {
        self.evaluate(&|name| Some(name.example.as_ref()?.value))
    }

    /// Whether it is proved to be at least 0, for all lengths.
    pub fn is_never_negative(&self) -> bool {
        self.prove(&mut { PROOF_STEPS })
    }

    fn prove(&self, steps: &mut u32) -> bool {
        let Some(left) = steps.checked_sub(1) else { return false };
        *steps = left;
        if self.offset() >= 0
            && self.terms().iter().all(|term| term.scale > 0 && term.factors.iter().all(Atom::is_natural))
        {
            return true;
        }
        // Replace one atom by its limits. Its cofactors are not negative, so the scale says which limit is safe.
        let inner = |term: &Term| term.factors.iter().position(|atom| atom.operands().next().is_some());
        let counted =
            |term: &Term| term.factors.iter().position(|atom| matches!(atom, Atom::Count(_)) && term.scale < 0);
        let found = self.terms().iter().rev().find_map(|term| Some((term, inner(term).or_else(|| counted(term))?)));
        let Some((term, position)) = found else { return false };
        let mut others = term.clone();
        let atom = others.factors.remove(position);
        if !others.factors.iter().all(Atom::is_natural) {
            return false;
        }
        let (rest, weight) = (self - &Formula::collect([Some(term.clone())]), Formula::collect([Some(others)]));
        let mut with = |rest: &Formula, value: &Formula| (rest + &(&weight * value)).prove(steps);
        match &atom {
            Atom::Max(choices) if term.scale > 0 => choices.iter().any(|choice| with(&rest, choice)),
            Atom::Max(choices) => choices.iter().all(|choice| with(&rest, choice)),
            Atom::Count(count) => with(&rest, &count.bound),
            Atom::Quotient(dividend, divisor) if divisor.as_constant().is_some() => {
                // An integer that is above -1 is at least 0.
                let slack = divisor - &Formula::constant(1);
                let limit = if term.scale > 0 { dividend - &slack } else { dividend.clone() };
                with(&(&(&rest * divisor) + &slack), &limit)
            }
            _ => false,
        }
    }

    /// A limit from above, or else from below, that depends on no data.
    pub fn limit(&self, above: bool) -> Formula {
        if self.counts().is_empty() {
            return self.clone();
        }
        let limit = |atom: &Atom, above: bool| match atom {
            Atom::Count(count) if above => count.bound.clone(),
            Atom::Count(_) => Formula::default(),
            Atom::Quotient(dividend, divisor) if !divisor.counts().is_empty() => {
                dividend.limit(above).floor_div(&divisor.limit(!above).greatest(&Formula::constant(1)))
            }
            Atom::Quotient(dividend, divisor) => dividend.limit(above).floor_div(divisor),
            Atom::Max(choices) => {
                choices.iter().map(|choice| choice.limit(above)).reduce(|a, b| a.greatest(&b)).unwrap_or_default()
            }
            _ => atom.clone().into(),
        };
        self.terms().iter().fold(Formula::constant(self.offset()), |sum, term| {
            let factors: Vec<Formula> =
                term.factors.iter().map(|atom| limit(atom, above == (term.scale > 0))).collect();
            &sum + &(&Formula::product(&factors) * &Formula::constant(term.scale))
        })
    }
}

impl Atom {
    /// Whether its form shows that it is at least 0.
    fn is_natural(&self) -> bool {
        match self {
            Atom::Name(name) => !name.signed,
            Atom::Count(_) => true,
            Atom::Quotient(dividend, _) => dividend.prove(&mut 1),
            Atom::Max(choices) => choices.iter().any(|choice| choice.prove(&mut 1)),
            Atom::Excessive => false,
        }
    }
}
