//! Integer formulas in a canonical form: polynomials over names, quotients and maxima.

use super::Count;
use super::decide::Example;
use crate::Effort;
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::{Add, Mul, Neg, Sub};
use std::sync::Arc;

/// The most atoms in a formula, inner ones included, and their deepest nesting. They bound every walk over one.
const MAX_WEIGHT: usize = 2048;
const MAX_DEPTH: usize = 24;

/// The atoms that count as one part of a node's [`Effort`]. An ordinary formula has fewer, and counts as nothing.
const ATOMS_PER_PART: usize = 16;

/// An integer that depends on lengths. Equal formulas have equal values; the converse holds for polynomials.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Formula {
    /// By degree, then by factors. `None` in place of an empty list.
    terms: Option<Arc<[Term]>>,
    constant: i128,
}

/// A nonzero multiple of a product.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs)]
pub struct Term {
    /// Sorted.
    pub factors: Vec<Atom>,
    pub scale: i128,
}

/// What polynomial arithmetic cannot take apart.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Atom {
    /// A dimension of an input, or an integer that is passed by value.
    Name(Name),
    /// A length that depends on data.
    Count(Count),
    /// Rounds down. The divisor is positive.
    Quotient(Formula, Formula),
    /// The greatest of two or more, which are sorted. A minimum is the negative of one.
    Max(Vec<Formula>),
    /// A formula that overflowed or grew too large. It absorbs all arithmetic, and cannot be lowered.
    Excessive,
}

/// A dimension's name.
#[derive(Clone, Debug)]
pub struct Name {
    pub(super) text: Arc<str>,
    /// Whether it may be negative, as an integer argument may.
    pub(super) signed: bool,
    /// Whether a statement computes it, so that nobody could have declared it equal to another.
    pub(super) is_computed: bool,
    /// Whether an axis of this length broadcasts if a launch finds it to be 1.
    pub(super) broadcasts: bool,
    pub(super) example: Option<Example>,
}

impl Name {
    /// The name as it was given.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Whether it names an integer argument, and not a dimension.
    pub fn is_parameter(&self) -> bool {
        self.signed
    }
}

macro_rules! compared_by {
    ($ty:ident: $($key:ident),*) => {
        impl PartialEq for $ty {
            fn eq(&self, other: &$ty) -> bool {
                self.cmp(other).is_eq()
            }
        }

        impl Eq for $ty {}

        impl PartialOrd for $ty {
            fn partial_cmp(&self, other: &$ty) -> Option<Ordering> {
                Some(self.cmp(other))
            }
        }

        impl Ord for $ty {
            fn cmp(&self, other: &$ty) -> Ordering {
                ($(&self.$key,)*).cmp(&($(&other.$key,)*))
            }
        }

        impl Hash for $ty {
            fn hash<H: Hasher>(&self, state: &mut H) {
                ($(&self.$key,)*).hash(state);
            }
        }
    };
}

compared_by!(Name: text, signed);
compared_by!(Count: serial);

impl Term {
    /// If this is a positive multiple of the least of some formulas: the multiple and those.
    pub fn as_minimum(&self) -> Option<(i128, Vec<Formula>)> {
        match &self.factors[..] {
            [Atom::Max(choices)] if self.scale < 0 && choices.iter().all(|choice| choice.as_constant() != Some(0)) => {
                Some((self.scale.checked_neg()?, choices.iter().map(Neg::neg).collect()))
            }
            _ => None,
        }
    }
}

impl Atom {
    /// Whether it is or has a [`Count`].
    pub fn depends_on_data(&self) -> bool {
        matches!(self, Atom::Count(_)) || self.operands().any(Formula::depends_on_data)
    }

    /// The formulas directly inside.
    pub fn operands(&self) -> impl Iterator<Item = &Formula> {
        let (pair, list) = match self {
            Atom::Quotient(dividend, divisor) => (Some([dividend, divisor]), &[][..]),
            Atom::Max(choices) => (None, &choices[..]),
            _ => (None, &[][..]),
        };
        pair.into_iter().flatten().chain(list)
    }
}

impl From<Atom> for Formula {
    fn from(atom: Atom) -> Formula {
        Formula::collect([Some(Term { factors: vec![atom], scale: 1 })])
    }
}

impl From<i64> for Formula {
    fn from(value: i64) -> Formula {
        Formula::constant(value.into())
    }
}

impl Formula {
    /// A number.
    #[inline]
    pub fn constant(value: i128) -> Formula {
        Formula { terms: None, constant: value }
    }

    /// The value, if it is a number.
    #[inline]
    pub fn as_constant(&self) -> Option<i128> {
        self.terms.is_none().then_some(self.constant)
    }

    /// The atom, if it is one and nothing more.
    pub fn as_atom(&self) -> Option<&Atom> {
        match self.terms() {
            [Term { factors, scale: 1 }] if self.constant == 0 && factors.len() == 1 => factors.first(),
            _ => None,
        }
    }

    /// The terms that have factors.
    pub fn terms(&self) -> &[Term] {
        self.terms.as_deref().unwrap_or_default()
    }

    /// The term that has no factor.
    pub fn offset(&self) -> i128 {
        self.constant
    }

    /// The factors of all terms.
    pub fn atoms(&self) -> impl Iterator<Item = &Atom> {
        self.terms().iter().flat_map(|term| &term.factors)
    }

    /// Calls `visit` on each atom, inner ones included.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Atom)) {
        for atom in self.atoms() {
            visit(atom);
            atom.operands().for_each(|inner| inner.walk(visit));
        }
    }

    /// The lengths in it that depend on data.
    pub fn counts(&self) -> Vec<&Count> {
        let mut counts = Vec::new();
        self.walk(&mut |atom| counts.extend(if let Atom::Count(count) = atom { Some(count) } else { None }));
        counts
    }

    /// Whether it has a [`Count`].
    pub fn depends_on_data(&self) -> bool {
        self.atoms().any(Atom::depends_on_data)
    }

    /// The product of `factors`.
    pub fn product<'a>(factors: impl IntoIterator<Item = &'a Formula>) -> Formula {
        factors.into_iter().fold(Formula::constant(1), |product, factor| &product * factor)
    }

    /// The value, given that of each name. `None` if one has none, or it depends on data, or overflows.
    pub fn evaluate(&self, value_of: &impl Fn(&Name) -> Option<i128>) -> Option<i128> {
        let value = |atom: &Atom| match atom {
            Atom::Name(name) => value_of(name),
            Atom::Quotient(dividend, divisor) => {
                dividend.evaluate(value_of)?.checked_div_euclid(divisor.evaluate(value_of)?)
            }
            Atom::Max(choices) => {
                choices.iter().try_fold(i128::MIN, |most, one| Some(most.max(one.evaluate(value_of)?)))
            }
            Atom::Count(_) | Atom::Excessive => None,
        };
        self.terms().iter().try_fold(self.constant, |sum, term| {
            sum.checked_add(
                term.factors.iter().try_fold(term.scale, |product, atom| product.checked_mul(value(atom)?))?,
            )
        })
    }

    /// The quotient, if `divisor` divides this as a polynomial.
    pub fn exact_div(&self, divisor: &Formula) -> Option<Formula> {
        if let (Some(own), Some(by)) = (self.as_constant(), divisor.as_constant()) {
            return (own.checked_rem(by)? == 0).then(|| Formula::constant(own / by));
        }
        let leading = divisor.all_terms().last()?;
        let (mut rest, mut quotient) = (self.clone(), Formula::default());
        while let Some(Term { mut factors, scale }) = rest.all_terms().last() {
            for factor in &leading.factors {
                factors.remove(factors.iter().position(|own| own == factor)?);
            }
            if scale.checked_rem(leading.scale)? != 0 || rest.is_excessive() || quotient.is_excessive() {
                return None;
            }
            let part = Formula::collect([Some(Term { factors, scale: scale / leading.scale })]);
            (rest, quotient) = (&rest - &(&part * divisor), &quotient + &part);
        }
        Some(quotient)
    }

    /// The quotient, rounded down. The divisor is positive.
    pub fn floor_div(&self, divisor: &Formula) -> Formula {
        let Some(by) = divisor.as_constant().filter(|&by| by > 0) else {
            return self.exact_div(divisor).unwrap_or_else(|| Atom::Quotient(self.clone(), divisor.clone()).into());
        };
        if let Some(own) = self.as_constant() {
            return Formula::constant(own.div_euclid(by));
        }
        let map = |part: fn(i128, i128) -> i128| {
            Formula::collect(self.all_terms().map(|term| Some(Term { scale: part(term.scale, by), ..term })))
        };
        let (whole, rest) = (map(i128::div_euclid), map(i128::rem_euclid));
        if rest.terms.is_none() {
            return whole;
        }
        let offset = Formula::constant(rest.constant);
        let fraction = match (&rest - &offset).as_atom() {
            Some(Atom::Quotient(inner, first)) => (inner + &(&offset * first)).floor_div(&(first * divisor)),
            _ => Atom::Quotient(rest, divisor.clone()).into(),
        };
        &whole + &fraction
    }

    /// The greater of the two.
    pub fn greatest(&self, other: &Formula) -> Formula {
        if let (Some(a), Some(b)) = (self.as_constant(), other.as_constant()) {
            return Formula::constant(a.max(b));
        }
        let mut kept: Vec<Formula> = Vec::new();
        for choice in [self, other].into_iter().flat_map(Formula::choices) {
            if !kept.iter().any(|known| (known - &choice).is_never_negative()) {
                kept.retain(|known| !(&choice - known).is_never_negative());
                kept.push(choice);
            }
        }
        kept.sort();
        if let [only] = &kept[..] { only.clone() } else { Atom::Max(kept).into() }
    }

    /// The lesser of the two.
    pub fn least(&self, other: &Formula) -> Formula {
        -&(-self).greatest(&-other)
    }

    /// Formulas of which this is the greatest.
    fn choices(&self) -> Vec<Formula> {
        let mut maxima = self.terms().iter().filter_map(|term| match &term.factors[..] {
            [atom @ Atom::Max(choices)] if term.scale == 1 => Some((atom, choices)),
            _ => None,
        });
        let (Some((atom, choices)), None) = (maxima.next(), maxima.next()) else { return vec![self.clone()] };
        let rest = self - &atom.clone().into();
        choices.iter().map(|choice| choice + &rest).collect()
    }

    /// Whether it overflowed or grew too large.
    pub fn is_excessive(&self) -> bool {
        self.as_atom() == Some(&Atom::Excessive)
    }

    /// Whether it is valid, and arithmetic on it counts as no [`Effort`].
    fn is_short(&self) -> bool {
        self.terms.is_none() || (self.measure().0 < ATOMS_PER_PART && !self.is_excessive())
    }

    /// A short formula times `factor`, unless that overflows. The terms keep their order.
    fn scaled(&self, factor: i128) -> Option<Formula> {
        let fits = |term: &Term| term.scale.checked_mul(factor).is_some();
        (self.is_short() && self.terms().iter().all(fits)).then_some(())?;
        let terms = self.terms().iter().map(|term| Term { factors: term.factors.clone(), scale: term.scale * factor });
        let constant = self.constant.checked_mul(factor)?;
        Some(Formula { terms: (factor != 0 && self.terms.is_some()).then(|| terms.collect()), constant })
    }

    fn all_terms(&self) -> impl Iterator<Item = Term> {
        let constant = (self.constant != 0).then(|| Term { factors: Vec::new(), scale: self.constant });
        constant.into_iter().chain(self.terms().iter().cloned())
    }

    /// The number of atoms and the depth of their nesting.
    fn measure(&self) -> (usize, usize) {
        let inner = self.atoms().flat_map(Atom::operands).map(Formula::measure);
        inner.fold((self.atoms().count(), 0), |(weight, depth), inner| (weight + inner.0, depth.max(inner.1 + 1)))
    }

    /// The sum of `terms`, of which `None` is one that overflowed.
    pub(super) fn collect(terms: impl IntoIterator<Item = Option<Term>>) -> Formula {
        let sum = || {
            let mut terms: Vec<Term> = terms.into_iter().collect::<Option<_>>()?;
            terms.sort_by(|a, b| (a.factors.len(), &a.factors).cmp(&(b.factors.len(), &b.factors)));
            let (mut merged, mut constant) = (Vec::<Term>::with_capacity(terms.len()), 0_i128);
            for term in terms {
                let spoilt = |atom: &Atom| *atom == Atom::Excessive || atom.operands().any(Formula::is_excessive);
                match merged.last_mut() {
                    _ if term.factors.iter().any(spoilt) => return None,
                    _ if term.factors.is_empty() => constant = constant.checked_add(term.scale)?,
                    Some(last) if last.factors == term.factors => last.scale = last.scale.checked_add(term.scale)?,
                    _ => merged.push(term),
                }
            }
            merged.retain(|term| term.scale != 0);
            let sum = Formula { terms: (!merged.is_empty()).then(|| merged.into()), constant };
            let (weight, depth) = sum.measure();
            Effort::add_parts(weight / ATOMS_PER_PART);
            (weight <= MAX_WEIGHT && depth <= MAX_DEPTH).then_some(sum)
        };
        let excessive =
            || Formula { terms: Some([Term { factors: vec![Atom::Excessive], scale: 1 }].into()), constant: 0 };
        sum().unwrap_or_else(excessive)
    }
}

impl Add for &Formula {
    type Output = Formula;

    fn add(self, other: &Formula) -> Formula {
        match self.constant.checked_add(other.constant) {
            Some(constant) if other.terms.is_none() && !self.is_excessive() => Formula { constant, ..self.clone() },
            Some(constant) if self.terms.is_none() && !other.is_excessive() => Formula { constant, ..other.clone() },
            _ => Formula::collect(self.all_terms().chain(other.all_terms()).map(Some)),
        }
    }
}

impl Mul for &Formula {
    type Output = Formula;

    fn mul(self, other: &Formula) -> Formula {
        match (self.as_constant(), other.as_constant()) {
            (Some(1), _) => other.clone(),
            (_, Some(1)) => self.clone(),
            (Some(a), Some(b)) => a.checked_mul(b).map_or_else(|| Atom::Excessive.into(), Formula::constant),
            (Some(factor), _) if let Some(product) = other.scaled(factor) => product,
            (_, Some(factor)) if let Some(product) = self.scaled(factor) => product,
            _ if self.terms().len() * other.terms().len() > MAX_WEIGHT => Atom::Excessive.into(),
            _ => Formula::collect(self.all_terms().flat_map(|a| {
                other.all_terms().map(move |b| {
                    let mut factors = [&a.factors[..], &b.factors[..]].concat();
                    factors.sort();
                    Some(Term { factors, scale: a.scale.checked_mul(b.scale)? })
                })
            })),
        }
    }
}

impl Neg for &Formula {
    type Output = Formula;

    fn neg(self) -> Formula {
        self * &Formula::constant(-1)
    }
}

impl Sub for &Formula {
    type Output = Formula;

    fn sub(self, other: &Formula) -> Formula {
        match self.constant.checked_sub(other.constant) {
            Some(constant) if self.terms == other.terms && self.is_short() => Formula::constant(constant),
            _ => self.add(&-other),
        }
    }
}

impl Formula {
    /// As it is written, where `name` gives the name of each count.
    pub(crate) fn text(&self, name: &dyn Fn(&Count) -> String) -> String {
        let call = |function: &str, operands: &mut dyn Iterator<Item = &Formula>| {
            format!("{function}({})", operands.map(|operand| operand.text(name)).collect::<Vec<String>>().join(", "))
        };
        let factor = |atom: &Atom| match atom {
            Atom::Name(own) => own.as_str().into(),
            Atom::Count(count) => name(count),
            Atom::Quotient(..) => call("div", &mut atom.operands()),
            Atom::Max(_) => call("max", &mut atom.operands()),
            Atom::Excessive => "overflow".into(),
        };
        let mut terms: Vec<Term> = self.all_terms().collect();
        terms.sort_by_key(|term| (term.scale < 0, term.factors.is_empty()));
        let written = terms.iter().enumerate().map(|(position, term)| {
            let (scale, factors): (i128, Vec<String>) = match term.as_minimum() {
                Some((scale, choices)) => (scale, vec![call("min", &mut choices.iter())]),
                None => (term.scale, term.factors.iter().map(factor).collect()),
            };
            let number = (scale.unsigned_abs() != 1 || factors.is_empty()).then(|| scale.unsigned_abs().to_string());
            let parts: Vec<String> = number.into_iter().chain(factors).collect();
            let sign = if scale < 0 { "-" } else { ["+", ""][usize::from(position == 0)] };
            format!("{sign}{}", parts.join("*"))
        });
        if terms.is_empty() { "0".into() } else { written.collect() }
    }
}

impl fmt::Display for Formula {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text(&|_| "count".into()))
    }
}
