//! Proves that a polynomial is not negative, by replacing its latest atom with a bound until none is left.

use super::{AtomId, AtomKind, Atoms, Bound, Bounds, Condition, Poly};
use crate::Op;

/// Steps for one proof. Real subscripts take about two for each enclosing loop.
const FUEL: u32 = 96;

/// Further steps, in all and for one attempt, to show that a test at launch is needless. The sizes of a blocked kernel
/// have long definitions, which must not use up the steps that find the test.
const SPARE_FUEL: [u32; 2] = [64, 24];

impl Atoms {
    /// A launch-time condition under which `poly >= 0` wherever all its atoms are defined.
    pub fn not_negative(&self, poly: &Poly) -> Condition {
        self.not_negative_within(poly, 0)
    }

    /// The same, but the condition may also name the atoms whose level is below `horizon`.
    pub(super) fn not_negative_within(&self, poly: &Poly, horizon: usize) -> Condition {
        Prover { atoms: self, horizon, fuel: FUEL, spare: Some(SPARE_FUEL[0]) }.prove(poly)
    }

    /// A launch-time condition under which `lo <= poly <= hi`.
    pub fn between(&self, poly: &Poly, lo: i128, hi: &Poly) -> Condition {
        let range = self.range(poly);
        if range.lo >= lo && hi.as_constant().is_some_and(|hi| range.hi <= hi) {
            return Condition::True;
        }
        Condition::all([poly.clone() + -lo, hi.clone() - poly].iter().map(|slack| self.not_negative(slack)))
    }

    /// A launch-time condition under which `poly` does not wrap in `i64`.
    pub fn fits(&self, poly: &Poly) -> Condition {
        self.between(poly, i64::MIN.into(), &i128::from(i64::MAX).into())
    }
}

struct Prover<'a> {
    atoms: &'a Atoms,
    horizon: usize,
    fuel: u32,
    /// `None` in an attempt that runs on it.
    spare: Option<u32>,
}

impl Prover<'_> {
    fn prove(&mut self, poly: &Poly) -> Condition {
        let range = self.atoms.range(poly);
        // A claim that no values satisfy still holds where a clamped loop has no iteration.
        let is_clamped = |atom| {
            matches!(self.atoms[atom].kind, AtomKind::Apply(Op::Min | Op::Max, ..)) && !self.atoms[atom].at_launch
        };
        if range.lo >= 0 {
            return Condition::True;
        } else if (range.hi < 0 && !poly.atoms().any(is_clamped)) || poly.is_unknown() {
            return Condition::False;
        } else if self.fuel == 0 {
            return if self.atoms.at_launch(poly) { Condition::NotNegative(poly.clone()) } else { Condition::False };
        }
        self.fuel -= 1;
        if let Some(atom) = poly.atoms().filter(|&atom| !self.atoms[atom].is_symbol(self.horizon)).max() {
            return self.eliminate(poly, atom);
        } else if !self.atoms.at_launch(poly) {
            let is_certain = self.atoms.not_negative(poly) == Condition::True;
            return if is_certain { Condition::True } else { Condition::NotNegative(poly.clone()) };
        }
        // The launch can test this exactly, but a proof for every launch is better still.
        let derived = poly.atoms().filter(|&atom| matches!(self.atoms[atom].kind, AtomKind::Apply(..))).max();
        let is_certain = derived.is_some_and(|atom| {
            let Some(spare) = self.spare else { return self.eliminate(poly, atom) == Condition::True };
            if let Some(&known) = self.atoms.certain.borrow().get(poly) {
                return known;
            }
            let lent = spare.min(SPARE_FUEL[1]);
            let mut attempt = Prover { atoms: self.atoms, horizon: 0, fuel: lent, spare: None };
            let is_proved = attempt.eliminate(poly, atom) == Condition::True;
            self.spare = Some(spare - (lent - attempt.fuel));
            if is_proved || attempt.fuel > 0 || lent == SPARE_FUEL[1] {
                self.atoms.certain.borrow_mut().insert(poly.clone(), is_proved);
            }
            is_proved
        });
        if is_certain { Condition::True } else { Condition::NotNegative(poly.clone()) }
    }

    fn eliminate(&mut self, poly: &Poly, atom: AtomId) -> Condition {
        let (slope, rest) = poly.split(atom);
        if slope.atoms().any(|other| other == atom) {
            return Condition::False;
        }
        Condition::any([true, false].into_iter().map(|rising| {
            let range = self.atoms.range(&slope);
            // A slope that can only be zero or of the other sign is left to the other case.
            if (rising && range.hi <= 0 && range.lo < 0) || (!rising && range.lo >= 0) {
                return Condition::False;
            }
            let is_known = if rising { range.lo >= 0 } else { range.hi <= 0 };
            match if is_known { Condition::True } else { self.prove(&(slope.clone() * if rising { 1 } else { -1 })) } {
                Condition::False => Condition::False,
                sign => Condition::all([sign, self.at_extreme(&slope, &rest, atom, rising)]),
            }
        }))
    }

    /// Proves `slope * atom + rest >= 0` at the end of the atom's range where it is least.
    fn at_extreme(&mut self, slope: &Poly, rest: &Poly, atom: AtomId, rising: bool) -> Condition {
        let atom = &self.atoms[atom];
        let (bounds, constant) = if rising { (&atom.lower, atom.range.lo) } else { (&atom.upper, atom.range.hi) };
        // An integer is not negative if `scale` times it is above `-scale`.
        let mut at = |Bound { scale, value }: &Bound| {
            self.prove(&((slope.clone() * value).plus_times(rest, *scale) + (scale - 1)))
        };
        let symbolic = match bounds {
            Bounds::Each(list) => Condition::any(list.iter().map(&mut at)),
            Bounds::Either(list) => Condition::all(list.iter().map(&mut at)),
        };
        if symbolic == Condition::True {
            return symbolic;
        }
        // Data seldom reaches the end of its range, so a launch-time test built on that end would fail needlessly.
        Condition::any([symbolic, at(&Poly::from(constant).into()).certain()])
    }
}
