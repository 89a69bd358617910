//! Proves that two subscripts differ.

use super::{AtomId, AtomKind, Atoms, Condition, Interval, Poly};
use crate::{Op, Type};

impl Atoms {
    /// A condition under which the two values differ once wrapped to 64 bits. It names only launch-time atoms, and those
    /// whose level is below `horizon`.
    pub(crate) fn differ(&self, [a, b]: &[Poly; 2], horizon: usize) -> Condition {
        let difference = b.clone() - a;
        let not_zero = self.not_zero(&difference, horizon);
        if not_zero == Condition::False || self.range(&difference).within(Interval::new(1 - (1 << 64), (1 << 64) - 1)) {
            return not_zero;
        }
        Condition::all([not_zero, self.fits(a), self.fits(b)])
    }

    fn not_zero(&self, difference: &Poly, horizon: usize) -> Condition {
        if self.has_remainder(difference) {
            return Condition::True;
        }
        let signs = [difference.clone(), difference.clone() * -1];
        let by_sign = signs.iter().map(|signed| self.not_negative_within(&(signed.clone() + -1), horizon));
        // `stride * q + r` is not zero where `0 < r < stride`: the case of interleaved and of transposed layouts.
        let strides = std::iter::once_with(|| self.strides(difference, horizon)).flatten();
        let by_remainder = strides.flat_map(|(stride, factor)| {
            let last = stride.iter().fold(Poly::from(factor), |product, &atom| product * &atom.into()) + -1;
            signs.iter().map(move |signed| {
                let rest = signed.filter(|term, scale| scale % factor != 0 || !holds_all(term, &stride));
                let rest =
                    rest.as_constant().filter(|_| stride.is_empty()).map_or(rest, |r| r.rem_euclid(factor).into());
                let slacks = [rest.clone() + -1, last.clone() - &rest];
                Condition::all(slacks.iter().map(|slack| self.not_negative_within(slack, horizon)))
            })
        });
        Condition::any(by_sign.chain(by_remainder))
    }

    /// The modulus of an atom that is a remainder, and the value that it is congruent to.
    fn congruence(&self, atom: AtomId) -> Option<(i128, &Poly)> {
        let AtomKind::Apply(op, ty, sources) = &self[atom].kind else { return None };
        match (op, sources.last()?.as_constant()?) {
            (Op::Rem, divisor @ 2..) if *ty != Type::U64 => Some((divisor, &sources[0])),
            (Op::And, mask @ 1..) if (mask + 1).count_ones() == 1 => Some((mask + 1, &sources[0])),
            _ => None,
        }
    }

    /// Whether `difference` always leaves a remainder by the modulus of its atoms, as `(t + 1) % 2 - t % 2` does.
    fn has_remainder(&self, difference: &Poly) -> bool {
        let Some((modulus, _)) = difference.atoms().find_map(|atom| self.congruence(atom)) else { return false };
        let mut reduced = difference.clone();
        for atom in difference.atoms() {
            if let Some((_, value)) = self.congruence(atom).filter(|own| own.0 % modulus == 0) {
                let (slope, rest) = reduced.split(atom);
                reduced = slope * value + &rest;
            }
        }
        reduced.filter(|_, scale| scale % modulus != 0).as_constant().is_some_and(|rest| rest != 0)
    }

    /// The fixed part of each term that has both such a part and a changing one: its atoms and its coefficient.
    fn strides(&self, poly: &Poly, horizon: usize) -> Vec<(Vec<AtomId>, i128)> {
        let mut found = Vec::new();
        for (term, scale) in poly.terms() {
            let fixed: Vec<AtomId> = term.iter().copied().filter(|&atom| self[atom].is_symbol(horizon)).collect();
            let stride = (fixed, scale.abs());
            if stride.0.len() < term.len() && stride != (Vec::new(), 1) && !found.contains(&stride) {
                found.push(stride);
            }
        }
        found
    }
}

/// Whether the product `term` is a multiple of the product `part`.
fn holds_all(term: &[AtomId], part: &[AtomId]) -> bool {
    let count = |atoms: &[AtomId], atom| atoms.iter().filter(|&other| other == atom).count();
    part.iter().all(|atom| count(term, atom) >= count(part, atom))
}
