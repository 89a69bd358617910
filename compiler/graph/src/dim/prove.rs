//! Bounds formulas: proves that one is never negative, and finds its limits.

use super::{Atom, Formula, Term};

/// The most formulas that one proof looks at. Each maximum in a formula multiplies its cases.
const PROOF_STEPS: u32 = 64;

impl Formula {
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
            Atom::Count(count) => count.bound.as_ref().is_some_and(|bound| with(&rest, bound)),
            Atom::Quotient(dividend, divisor) if divisor.as_constant().is_some() => {
                // An integer that is above -1 is at least 0.
                let slack = divisor - &Formula::constant(1);
                let limit = if term.scale > 0 { dividend - &slack } else { dividend.clone() };
                with(&(&(&rest * divisor) + &slack), &limit)
            }
            _ => false,
        }
    }

    /// A limit from above that depends on no data, if there is one that is worth setting memory aside for. That of a
    /// product of counts is not: it is seldom approached.
    pub fn capacity(&self) -> Option<Formula> {
        self.limit(true)
    }

    /// A limit from above, or else from below.
    fn limit(&self, above: bool) -> Option<Formula> {
        if !self.depends_on_data() {
            return Some(self.clone());
        }
        let limit = |atom: &Atom, above: bool| match atom {
            _ if !atom.depends_on_data() => Some(atom.clone().into()),
            Atom::Count(count) if above => count.bound.clone(),
            Atom::Count(count) => (!count.signed).then(Formula::default),
            Atom::Quotient(dividend, divisor) if !divisor.depends_on_data() => {
                Some(dividend.limit(above)?.floor_div(divisor))
            }
            Atom::Quotient(dividend, _) if dividend.is_never_negative() => {
                if above {
                    dividend.limit(true)
                } else {
                    Some(Formula::default())
                }
            }
            Atom::Max(choices) => {
                let limits: Vec<Formula> = choices.iter().filter_map(|choice| choice.limit(above)).collect();
                let suffice = !above || limits.len() == choices.len();
                limits.into_iter().reduce(|a, b| a.greatest(&b)).filter(|_| suffice)
            }
            _ => None,
        };
        self.terms().iter().try_fold(Formula::constant(self.offset()), |sum, term| {
            let (counted, others): (Vec<&Atom>, Vec<&Atom>) =
                term.factors.iter().partition(|own| own.depends_on_data());
            if counted.len() > 1 || !(counted.is_empty() || others.into_iter().all(Atom::is_natural)) {
                return None;
            }
            let factors = term.factors.iter().map(|atom| limit(atom, above == (term.scale > 0)));
            let product = Formula::product(&factors.collect::<Option<Vec<Formula>>>()?);
            Some(&sum + &(&product * &Formula::constant(term.scale)))
        })
    }
}

impl Atom {
    /// Whether its form shows that it is at least 0.
    fn is_natural(&self) -> bool {
        match self {
            Atom::Name(name) => !name.signed,
            Atom::Count(count) => !count.signed,
            Atom::Quotient(dividend, _) => dividend.prove(&mut 1),
            Atom::Max(choices) => choices.iter().any(|choice| choice.prove(&mut 1)),
            Atom::Excessive => false,
        }
    }
}
