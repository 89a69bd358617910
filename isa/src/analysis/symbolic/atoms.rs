//! Atoms: the integers that are not polynomials of others, each with what is known of it.

use super::interval::Interval;
use super::{AtomId, Poly};
use crate::{Op, Reg, Scalar, Type, meaning};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::cell::RefCell;
use std::ops::Index;

/// Enough instructions for the digits of a clamped position.
const DATA_DEPTH: u32 = 4;

/// The clamps in a bound that are looked through.
const CLAMP_DEPTH: u32 = 3;

/// Where an atom's value comes from.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum AtomKind {
    /// A register that is fixed at launch.
    Launch(Reg),
    /// An instruction on an integer type, over the wrapped values of these polynomials.
    Apply(Op, Type, Vec<Poly>),
    /// A loop's iteration number, from 0.
    Iteration,
    /// A value of this register that depends on data or control flow.
    Opaque(Reg),
    /// The value of another atom in a later iteration, of which only the bounds are known.
    Later,
}

/// `value` bounds `scale * atom`, where `scale` is positive.
#[derive(Clone, Debug)]
pub struct Bound {
    pub scale: i128,
    pub value: Poly,
}

impl From<Poly> for Bound {
    fn from(value: Poly) -> Bound {
        Bound { scale: 1, value }
    }
}

/// The symbolic bounds on one side of an atom.
#[derive(Clone, Debug)]
pub enum Bounds {
    /// Each one holds.
    Each(Vec<Bound>),
    /// At least one holds.
    Either(Vec<Bound>),
}

impl Bounds {
    pub const NONE: Bounds = Bounds::Each(Vec::new());

    pub fn list(&self) -> &[Bound] {
        let (Bounds::Each(list) | Bounds::Either(list)) = self;
        list
    }

    pub fn list_mut(&mut self) -> &mut Vec<Bound> {
        let (Bounds::Each(list) | Bounds::Either(list)) = self;
        list
    }
}

/// An integer that is no polynomial of others.
#[derive(Clone, Debug)]
pub struct Atom {
    /// Where its value comes from.
    pub kind: AtomKind,
    /// How many of the enclosing loops, from the outermost, it may change with.
    pub level: usize,
    /// Whether it can be computed before the program runs.
    pub at_launch: bool,
    /// Its constant bounds.
    pub range: Interval,
    pub(crate) lower: Bounds,
    pub(crate) upper: Bounds,
}

impl Atom {
    /// Whether a condition may name it, in a proof about a loop whose level is `horizon`.
    pub(super) fn is_symbol(&self, horizon: usize) -> bool {
        self.at_launch || self.level < horizon
    }

    /// A copy for a later iteration, in which the sources of its instruction have other values.
    pub(crate) fn without_definition(self) -> Atom {
        let is_clamped = matches!(self.kind, AtomKind::Apply(Op::Min | Op::Max, ..));
        if is_clamped { self } else { Atom { kind: AtomKind::Later, ..self } }
    }
}

/// The atoms of one program.
#[derive(Debug, Default)]
pub struct Atoms {
    table: Vec<Atom>,
    applied: FxHashMap<AtomKind, AtomId>,
    /// Ranges that the launch has checked for whole polynomials: those of sizes.
    checked: FxHashMap<Poly, Interval>,
    /// Whether any of those is not fixed at launch.
    has_computed_sizes: bool,
    /// Whether a polynomial of launch-time atoms was proved never negative. A model's layers ask about the same sizes.
    pub(super) certain: RefCell<FxHashMap<Poly, bool>>,
}

impl Index<AtomId> for Atoms {
    type Output = Atom;

    fn index(&self, id: AtomId) -> &Atom {
        &self.table[id.0 as usize]
    }
}

impl Atoms {
    pub(super) fn count(&self) -> usize {
        self.table.len()
    }

    pub(crate) fn push(&mut self, atom: Atom) -> AtomId {
        self.table.push(atom);
        AtomId(self.table.len() as u32 - 1)
    }

    /// A new atom of which only a range is known.
    pub(super) fn fresh(&mut self, kind: AtomKind, level: usize, range: Interval) -> Poly {
        let at_launch = matches!(kind, AtomKind::Launch(_));
        self.push(Atom { kind, level, at_launch, range, lower: Bounds::NONE, upper: Bounds::NONE }).into()
    }

    pub(super) fn note_checked(&mut self, poly: &Poly, range: Interval) {
        if !poly.is_unknown() && poly.as_constant().is_none() {
            self.has_computed_sizes |= !self.at_launch(poly);
            let known = self.checked.entry(poly.clone()).or_insert(range);
            *known = known.meet(range);
        }
    }

    /// Constant bounds on `poly`.
    pub fn range(&self, poly: &Poly) -> Interval {
        if poly.is_unknown() {
            return Interval::ANY;
        } else if let Some(value) = poly.as_constant() {
            return Interval::new(value, value);
        }
        let range = poly.terms().fold(Interval::new(0, 0), |sum, (atoms, factor)| {
            sum.plus(atoms.iter().fold(Interval::new(factor, factor), |product, &atom| product.times(self[atom].range)))
        });
        let checked = self.at_launch(poly) || self.has_computed_sizes;
        checked.then(|| self.checked.get(poly)).flatten().map_or(range, |&checked| range.meet(checked))
    }

    /// A constant that `poly` never exceeds. It tries the operands of the `MIN`s that `poly` adds and of the `MAX`es
    /// that it subtracts, so that `n - max(n-2, 0)` is at most 2; and the dividends of the quotients that it subtracts, so
    /// that `n - 6 * (n / 6)` is at most 5.
    pub fn greatest(&self, poly: &Poly) -> i128 {
        self.greatest_within(poly, CLAMP_DEPTH)
    }

    fn greatest_within(&self, poly: &Poly, depth: u32) -> i128 {
        let clamp = poly.atoms().filter(|_| depth > 0).find_map(|atom| {
            let AtomKind::Apply(op @ (Op::Min | Op::Max), Type::I64, operands) = &self[atom].kind else { return None };
            let (slope, rest) = poly.split(atom);
            slope.as_constant().filter(|&slope| (slope > 0) == (*op == Op::Min)).map(|slope| (slope, rest, operands))
        });
        let limits = clamp.iter().flat_map(|(slope, rest, operands)| {
            operands.iter().map(|operand| self.greatest_within(&rest.clone().plus_times(operand, *slope), depth - 1))
        });
        let remainder = poly.atoms().filter(|_| depth > 0).find_map(|atom| {
            let AtomKind::Apply(Op::Div, Type::I64, operands) = &self[atom].kind else { return None };
            let ((slope, rest), divisor) = (poly.split(atom), operands[1].as_constant().filter(|&by| by > 0)?);
            let times = slope.as_constant().filter(|slope| *slope < 0 && slope % divisor == 0)? / divisor;
            Some(self.greatest_within(&rest.plus_times(&(operands[0].clone() + (1 - divisor)), times), depth - 1))
        });
        limits.chain(remainder).fold(self.range(poly).hi, i128::min)
    }

    /// Whether `poly` can be computed before the program runs.
    pub fn at_launch(&self, poly: &Poly) -> bool {
        !poly.is_unknown() && poly.atoms().all(|atom| self[atom].at_launch)
    }

    /// `poly` if the launch fixes it, or else a limit that it fixes, from the operands of the `MIN`s that `poly` adds and
    /// of the `MAX`es that it subtracts: the length of all blocks but the last.
    pub fn launch_limit(&self, poly: &Poly) -> Option<Poly> {
        let Some(atom) = poly.atoms().find(|&atom| !self[atom].at_launch) else {
            return (!poly.is_unknown()).then(|| poly.clone());
        };
        let (slope, rest) = poly.split(atom);
        let limiting = if slope.as_constant()? > 0 { Op::Min } else { Op::Max };
        let AtomKind::Apply(op, _, operands) = &self[atom].kind else { return None };
        let fixed = operands.iter().find(|operand| self.at_launch(operand)).filter(|_| *op == limiting)?;
        self.launch_limit(&(slope * fixed + &rest))
    }

    /// Whether `poly` may depend on data, as far as a few instructions back can tell.
    pub fn is_from_data(&self, poly: &Poly) -> bool {
        self.has_data_within(poly, DATA_DEPTH)
    }

    fn has_data_within(&self, poly: &Poly, depth: u32) -> bool {
        poly.atoms().filter(|&atom| !self[atom].at_launch).any(|atom| match &self[atom].kind {
            AtomKind::Apply(_, _, sources) => {
                depth == 0 || sources.iter().any(|source| self.has_data_within(source, depth - 1))
            }
            kind => *kind != AtomKind::Iteration,
        })
    }

    /// Whether `poly`, or an operand of its clamps up to `depth` deep, names a value that is not fixed at launch, and whose
    /// level is below `horizon`.
    pub(crate) fn leads_to_symbol(&self, poly: &Poly, horizon: usize, depth: u32) -> bool {
        poly.atoms().filter(|&atom| !self[atom].at_launch).any(|atom| match &self[atom].kind {
            _ if self[atom].level < horizon => true,
            AtomKind::Apply(Op::Min | Op::Max, _, operands) if depth > 0 => {
                operands.iter().any(|operand| self.leads_to_symbol(operand, horizon, depth - 1))
            }
            _ => false,
        })
    }

    /// How many of the enclosing loops, from the outermost, `poly` may change with.
    pub fn level(&self, poly: &Poly) -> usize {
        poly.atoms().map(|atom| self[atom].level).max().unwrap_or(0)
    }

    /// The value of `op` on `ty`. No source is unknown, and for any `op` but `MOV` each is the value itself.
    pub(super) fn apply(&mut self, op: Op, ty: Type, sources: Vec<Poly>) -> Poly {
        if let Some(constants) = sources.iter().map(Poly::as_constant).collect::<Option<Vec<_>>>() {
            return i128::from(compute(op, ty, constants.into_iter().map(|value| value as i64))).into();
        }
        let kind = AtomKind::Apply(op, ty, sources.clone());
        if let Some(&known) = self.applied.get(&kind) {
            return known.into();
        }
        let ranges: Vec<Interval> = sources.iter().map(|source| self.range(source).meet(Interval::of(ty))).collect();
        let ordered = ty != Type::U64 || ranges.iter().all(|range| range.lo >= 0);
        // A proof tries bounds in order, and one that no loop changes ends it soonest.
        let both = || {
            let mut bounds: Vec<Bound> = sources.iter().cloned().map(Bound::from).collect();
            crate::sort::by_key(&mut bounds, |bound| (!self.at_launch(&bound.value), self.level(&bound.value) > 0));
            bounds
        };
        let (lower, upper) = match (op, sources.last().and_then(Poly::as_constant)) {
            (Op::Rem, None) if ranges[1].lo >= 0 => {
                (Bounds::NONE, Bounds::Either(vec![(sources[1].clone() + -1).into(), Poly::default().into()]))
            }
            // A counter reaches every remainder, or else stops below the divisor. Data need do neither.
            (Op::Rem, Some(divisor @ 1..)) if ranges[0].lo >= 0 && !self.is_from_data(&sources[0]) => {
                let upper = [Poly::from(divisor - 1), sources[0].clone()];
                (Bounds::Each(vec![Poly::default().into()]), Bounds::Each(upper.map(Bound::from).into()))
            }
            _ if !ordered => (Bounds::NONE, Bounds::NONE),
            (Op::Min, _) => (Bounds::Either(both()), Bounds::Each(both())),
            (Op::Max, _) => (Bounds::Each(both()), Bounds::Either(both())),
            (Op::Div, Some(scale @ 1..)) => {
                let bound = |slack| Bounds::Each(vec![Bound { scale, value: sources[0].clone() + slack }]);
                (bound(1 - scale), bound(0))
            }
            _ => (Bounds::NONE, Bounds::NONE),
        };
        let id = self.push(Atom {
            kind: kind.clone(),
            level: sources.iter().map(|source| self.level(source)).max().unwrap_or(0),
            at_launch: sources.iter().all(|source| self.at_launch(source)),
            range: Interval::of_result(op, ty, &ranges),
            lower,
            upper,
        });
        self.applied.insert(kind, id);
        id.into()
    }
}

/// `op` on `ty`, with sources and result widened to `i64`.
pub fn compute(op: Op, ty: Type, sources: impl Iterator<Item = i64>) -> i64 {
    let sources: smallvec::SmallVec<[Scalar; 3]> = sources.map(|value| Scalar::from_bits(ty, value as u64)).collect();
    meaning::evaluate(op, ty, &sources).to_i128() as i64
}
