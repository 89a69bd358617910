//! Polynomials with integer coefficients.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use std::ops::{Add, Mul, Sub};

/// An unknown integer: its position in the table of atoms. An atom is defined in terms of earlier ones only.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AtomId(pub u32);

/// A product of atoms, sorted.
type Monomial = SmallVec<[AtomId; 4]>;

/// Limits that keep every operation quick. A rank-8 address fits well within them.
const MAX_TERMS: usize = 48;
const MAX_DEGREE: usize = 10;
const MAX_COEFFICIENT: u128 = 1 << 96;

#[derive(Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Term {
    #[serde(with = "crate::stored::small")]
    atoms: Monomial,
    factor: i128,
}

impl Clone for Term {
    /// A derived clone would copy the atoms one by one.
    #[inline]
    fn clone(&self) -> Term {
        Term { atoms: Monomial::from_slice(&self.atoms), factor: self.factor }
    }
}

/// A sum of terms. Past the limits it becomes *unknown*, which spreads as NaN does and proves nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Poly {
    /// Kept apart, since most polynomials are only this, and then need no allocation.
    constant: i128,
    /// Sorted by their atoms, of which each has some. No factor is zero.
    terms: Vec<Term>,
    unknown: bool,
}

fn is_modest(coefficient: i128) -> bool {
    coefficient.unsigned_abs() <= MAX_COEFFICIENT
}

impl Poly {
    const UNKNOWN: Poly = Poly { constant: 0, terms: Vec::new(), unknown: true };

    fn from_terms(constant: i128, mut terms: Vec<Term>) -> Poly {
        if terms.iter().any(|term| term.atoms.len() > MAX_DEGREE || !is_modest(term.factor)) {
            return Poly::UNKNOWN;
        }
        crate::sort::by(&mut terms, |a, b| a.atoms[..].cmp(&b.atoms));
        terms.dedup_by(|next, kept| {
            let same = next.atoms == kept.atoms;
            kept.factor += if same { next.factor } else { 0 };
            same
        });
        terms.retain(|term| term.factor != 0);
        Poly { constant, terms, unknown: false }.within_limits()
    }

    #[inline]
    fn within_limits(self) -> Poly {
        if is_modest(self.constant) && self.terms.len() <= MAX_TERMS { self } else { Poly::UNKNOWN }
    }

    /// `self + scale * other`, in place.
    pub fn plus_times(mut self, other: &Poly, scale: i128) -> Poly {
        if self.unknown || other.unknown {
            return Poly::UNKNOWN;
        }
        self.constant = self.constant.saturating_add(times(other.constant, scale));
        self.terms.reserve_exact(other.terms.len());
        let within = other.terms.iter().all(|term| self.add_term(&term.atoms, times(term.factor, scale)));
        if within { self.within_limits() } else { Poly::UNKNOWN }
    }

    /// Gives whether the coefficients stay within the limit.
    #[inline]
    fn add_term(&mut self, atoms: &[AtomId], factor: i128) -> bool {
        let sum = match self.terms.binary_search_by(|term| term.atoms[..].cmp(atoms)) {
            Ok(at) if self.terms[at].factor.saturating_add(factor) == 0 => self.terms.remove(at).factor + factor,
            Ok(at) => {
                self.terms[at].factor = self.terms[at].factor.saturating_add(factor);
                self.terms[at].factor
            }
            Err(_) if factor == 0 => 0,
            Err(at) => {
                self.terms.insert(at, Term { atoms: Monomial::from_slice(atoms), factor });
                factor
            }
        };
        is_modest(sum)
    }

    /// Whether it has passed the limits.
    #[inline]
    pub fn is_unknown(&self) -> bool {
        self.unknown
    }

    /// Each product of atoms, with its coefficient. A constant term has no atoms, and comes first.
    #[inline]
    pub fn terms(&self) -> impl Iterator<Item = (&[AtomId], i128)> {
        let constant = (self.constant != 0).then_some((&[][..], self.constant));
        constant.into_iter().chain(self.terms.iter().map(|term| (&term.atoms[..], term.factor)))
    }

    /// The atoms named, with repeats.
    #[inline]
    pub fn atoms(&self) -> impl Iterator<Item = AtomId> + '_ {
        self.terms.iter().flat_map(|term| term.atoms.iter().copied())
    }

    /// The value, if it names no atom.
    #[inline]
    pub fn as_constant(&self) -> Option<i128> {
        (self.terms.is_empty() && !self.unknown).then_some(self.constant)
    }

    /// Whether the two are known to be equal.
    pub fn same(&self, other: &Poly) -> bool {
        !self.unknown && self == other
    }

    /// The terms that `keep` accepts.
    pub fn filter(&self, keep: impl Fn(&[AtomId], i128) -> bool) -> Poly {
        let constant = if self.constant != 0 && keep(&[], self.constant) { self.constant } else { 0 };
        let terms = self.terms.iter().filter(|term| keep(&term.atoms, term.factor)).cloned().collect();
        Poly { constant, terms, unknown: self.unknown }
    }

    /// `(slope, rest)` with `self = slope * atom + rest`. The slope names `atom` again if the degree is above 1.
    pub fn split(&self, atom: AtomId) -> (Poly, Poly) {
        let (mut slope, mut rest) = (Poly::default(), Poly { terms: Vec::new(), ..*self });
        for term in &self.terms {
            match term.atoms.iter().position(|&other| other == atom) {
                None => rest.terms.push(term.clone()),
                Some(_) if term.atoms.len() == 1 => slope.constant = term.factor,
                Some(at) => {
                    let mut others = Monomial::from_slice(&term.atoms);
                    others.remove(at);
                    slope.add_term(&others, term.factor);
                }
            }
        }
        (slope, rest)
    }

    /// The same with each atom replaced.
    pub fn rename(&self, mut rename: impl FnMut(AtomId) -> AtomId) -> Poly {
        if self.terms.is_empty() {
            return self.clone();
        }
        let mut terms = self.terms.clone();
        for term in &mut terms {
            term.atoms.iter_mut().for_each(|atom| *atom = rename(*atom));
            crate::sort::ascending(&mut term.atoms);
        }
        Poly::from_terms(self.constant, terms)
    }

    /// The exact value, unless it overflows `i128`. `values` is indexed by atom.
    pub fn evaluate(&self, values: &[i64]) -> Option<i128> {
        self.terms.iter().try_fold(Some(self.constant).filter(|_| !self.unknown)?, |sum, term| {
            let product = |product: i128, atom: &AtomId| product.checked_mul(values[atom.0 as usize].into());
            sum.checked_add(term.atoms.iter().try_fold(term.factor, product)?)
        })
    }

    /// The value modulo 2^64.
    pub fn evaluate_wrapping(&self, values: &[i64]) -> i64 {
        self.terms.iter().fold(self.constant as i64, |sum, term| {
            let product = |product: i64, atom: &AtomId| product.wrapping_mul(values[atom.0 as usize]);
            sum.wrapping_add(term.atoms.iter().fold(term.factor as i64, product))
        })
    }
}

/// `a * b`, saturating. Factors nearly always fit 64 bits, and their product then needs no test.
#[inline]
pub(super) fn times(a: i128, b: i128) -> i128 {
    match (i64::try_from(a), i64::try_from(b)) {
        (Ok(a), Ok(b)) => i128::from(a) * i128::from(b),
        _ => a.saturating_mul(b),
    }
}

impl From<i128> for Poly {
    #[inline]
    fn from(constant: i128) -> Poly {
        Poly { constant, terms: Vec::new(), unknown: false }.within_limits()
    }
}

impl From<AtomId> for Poly {
    fn from(atom: AtomId) -> Poly {
        Poly { constant: 0, terms: vec![Term { atoms: Monomial::from_slice(&[atom]), factor: 1 }], unknown: false }
    }
}

impl Add<&Poly> for Poly {
    type Output = Poly;

    fn add(self, other: &Poly) -> Poly {
        self.plus_times(other, 1)
    }
}

impl Sub<&Poly> for Poly {
    type Output = Poly;

    fn sub(self, other: &Poly) -> Poly {
        self.plus_times(other, -1)
    }
}

impl Mul<&Poly> for Poly {
    type Output = Poly;

    fn mul(self, other: &Poly) -> Poly {
        if self.unknown || other.unknown {
            return Poly::UNKNOWN;
        } else if let Some(value) = other.as_constant() {
            return self * value;
        } else if let Some(value) = self.as_constant() {
            return other.clone() * value;
        }
        let mut terms = Vec::with_capacity((self.terms.len() + 1) * (other.terms.len() + 1) - 1);
        for (left, a) in self.terms() {
            for (right, b) in other.terms().filter(|right| left.len() + right.0.len() > 0) {
                let mut atoms = Monomial::from_slice(left);
                atoms.extend_from_slice(right);
                crate::sort::ascending(&mut atoms);
                terms.push(Term { atoms, factor: times(a, b) });
            }
        }
        Poly::from_terms(times(self.constant, other.constant), terms)
    }
}

impl Add<i128> for Poly {
    type Output = Poly;

    #[inline]
    fn add(mut self, value: i128) -> Poly {
        self.constant = self.constant.saturating_add(value);
        if self.unknown { Poly::UNKNOWN } else { self.within_limits() }
    }
}

impl Mul<i128> for Poly {
    type Output = Poly;

    fn mul(mut self, value: i128) -> Poly {
        if value == 1 || self.unknown {
            return self;
        } else if value == 0 {
            return Poly::default();
        }
        self.constant = times(self.constant, value);
        self.terms.iter_mut().for_each(|term| term.factor = times(term.factor, value));
        if self.terms.iter().all(|term| is_modest(term.factor)) { self.within_limits() } else { Poly::UNKNOWN }
    }
}
