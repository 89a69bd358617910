//! Polynomials with integer coefficients.

use serde::{Deserialize, Serialize};
use smallvec::{SmallVec, smallvec};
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

/// A sum of terms. Past the limits it becomes *unknown*, which spreads as NaN does and proves nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Poly {
    /// Sorted by monomial, with no zero coefficient.
    #[serde(with = "crate::stored::small_pairs")]
    terms: Vec<(Monomial, i128)>,
    unknown: bool,
}

impl Poly {
    const UNKNOWN: Poly = Poly { terms: Vec::new(), unknown: true };

    fn from_terms(mut terms: Vec<(Monomial, i128)>) -> Poly {
        if terms.iter().any(|(atoms, factor)| atoms.len() > MAX_DEGREE || factor.unsigned_abs() > MAX_COEFFICIENT) {
            return Poly::UNKNOWN;
        }
        crate::sort::by(&mut terms, |a, b| a.0.cmp(&b.0));
        terms.dedup_by(|next, kept| {
            let same = next.0 == kept.0;
            kept.1 += if same { next.1 } else { 0 };
            same
        });
        terms.retain(|term| term.1 != 0);
        if terms.len() > MAX_TERMS { Poly::UNKNOWN } else { Poly { terms, unknown: false } }
    }

    /// `self + scale * other`, in place.
    pub fn plus_times(mut self, other: &Poly, scale: i128) -> Poly {
        if self.unknown || other.unknown {
            return Poly::UNKNOWN;
        }
        let mut terms = other.terms();
        let within = terms.all(|(atoms, factor)| self.add_term(atoms, factor.saturating_mul(scale)));
        if within && self.terms.len() <= MAX_TERMS { self } else { Poly::UNKNOWN }
    }

    /// Gives whether the coefficients stay within the limit.
    fn add_term(&mut self, atoms: &[AtomId], factor: i128) -> bool {
        let sum = match self.terms.binary_search_by(|term| term.0[..].cmp(atoms)) {
            Ok(at) if self.terms[at].1.saturating_add(factor) == 0 => self.terms.remove(at).1 + factor,
            Ok(at) => {
                self.terms[at].1 = self.terms[at].1.saturating_add(factor);
                self.terms[at].1
            }
            Err(_) if factor == 0 => 0,
            Err(at) => {
                self.terms.insert(at, (Monomial::from_slice(atoms), factor));
                factor
            }
        };
        sum.unsigned_abs() <= MAX_COEFFICIENT
    }

    /// Whether it has passed the limits.
    pub fn is_unknown(&self) -> bool {
        self.unknown
    }

    /// Each product of atoms, with its coefficient.
    pub fn terms(&self) -> impl Iterator<Item = (&[AtomId], i128)> {
        self.terms.iter().map(|(atoms, factor)| (&atoms[..], *factor))
    }

    /// The atoms named, with repeats.
    pub fn atoms(&self) -> impl Iterator<Item = AtomId> + '_ {
        self.terms.iter().flat_map(|term| term.0.iter().copied())
    }

    /// The value, if it names no atom.
    pub fn as_constant(&self) -> Option<i128> {
        match &self.terms[..] {
            [] => (!self.unknown).then_some(0),
            [(atoms, value)] if atoms.is_empty() => Some(*value),
            _ => None,
        }
    }

    /// Whether the two are known to be equal.
    pub fn same(&self, other: &Poly) -> bool {
        !self.unknown && self == other
    }

    /// The terms that `keep` accepts.
    pub fn filter(&self, keep: impl Fn(&[AtomId], i128) -> bool) -> Poly {
        let terms = self.terms.iter().filter(|(atoms, factor)| keep(atoms, *factor)).cloned().collect();
        Poly { terms, unknown: self.unknown }
    }

    /// `(slope, rest)` with `self = slope * atom + rest`. The slope names `atom` again if the degree is above 1.
    pub fn split(&self, atom: AtomId) -> (Poly, Poly) {
        let divided = self.terms.iter().filter_map(|(atoms, factor)| {
            let mut others = atoms.clone();
            others.remove(atoms.iter().position(|&other| other == atom)?);
            Some((others, *factor))
        });
        (Poly::from_terms(divided.collect()), self.filter(|atoms, _| !atoms.contains(&atom)))
    }

    /// The same with each atom replaced.
    pub fn rename(&self, mut rename: impl FnMut(AtomId) -> AtomId) -> Poly {
        if self.unknown {
            return Poly::UNKNOWN;
        }
        let renamed = self.terms.iter().map(|(atoms, factor)| {
            let mut atoms: Monomial = atoms.iter().map(|&atom| rename(atom)).collect();
            crate::sort::ascending(&mut atoms);
            (atoms, *factor)
        });
        Poly::from_terms(renamed.collect())
    }

    /// The exact value, unless it overflows `i128`. `values` is indexed by atom.
    pub fn evaluate(&self, values: &[i64]) -> Option<i128> {
        self.terms().try_fold(if self.unknown { None } else { Some(0_i128) }?, |sum, (atoms, factor)| {
            let product = |product: i128, atom: &AtomId| product.checked_mul(values[atom.0 as usize].into());
            sum.checked_add(atoms.iter().try_fold(factor, product)?)
        })
    }

    /// The value modulo 2^64.
    pub fn evaluate_wrapping(&self, values: &[i64]) -> i64 {
        self.terms().fold(0, |sum: i64, (atoms, factor)| {
            let product = |product: i64, atom: &AtomId| product.wrapping_mul(values[atom.0 as usize]);
            sum.wrapping_add(atoms.iter().fold(factor as i64, product))
        })
    }
}

impl From<i128> for Poly {
    fn from(value: i128) -> Poly {
        Poly::from_terms(vec![(Monomial::new(), value)])
    }
}

impl From<AtomId> for Poly {
    fn from(atom: AtomId) -> Poly {
        Poly { terms: vec![(smallvec![atom], 1)], unknown: false }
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
        let mut terms = Vec::with_capacity(self.terms.len() * other.terms.len());
        for (left, a) in self.terms() {
            for (right, b) in other.terms() {
                let mut atoms: Monomial = left.iter().chain(right).copied().collect();
                crate::sort::ascending(&mut atoms);
                terms.push((atoms, a.saturating_mul(b)));
            }
        }
        Poly::from_terms(terms)
    }
}

impl Add<i128> for Poly {
    type Output = Poly;

    fn add(mut self, value: i128) -> Poly {
        if !self.unknown && self.add_term(&[], value) && self.terms.len() <= MAX_TERMS { self } else { Poly::UNKNOWN }
    }
}

impl Mul<i128> for Poly {
    type Output = Poly;

    fn mul(mut self, value: i128) -> Poly {
        if value == 1 || self.unknown {
            return self;
        }
        self.terms.retain_mut(|term| {
            term.1 = term.1.saturating_mul(value);
            term.1 != 0
        });
        if self.terms.iter().all(|term| term.1.unsigned_abs() <= MAX_COEFFICIENT) { self } else { Poly::UNKNOWN }
    }
}
