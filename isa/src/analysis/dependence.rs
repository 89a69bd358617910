//! Dependence analysis: whether two iterations of a `LOOP.PAR` can touch one element, with at least one writing it.

use super::symbolic::{AtomId, Atoms, Condition, Poly, Symbols};
use crate::{Access, Buf, Draft, RedOp, Stmt, StmtId, StmtKind};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;

/// Pairs of accesses to one buffer beyond this are not examined, so that analysis stays quick.
const MAX_PAIRS: usize = 16_384;

/// Why a `LOOP.PAR` runs in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Conflict {
    /// A store, a `RED` or a `TRIM`.
    pub write: StmtId,
    /// What another iteration may do to the same element. It may be `write` again.
    pub other: StmtId,
}

/// What lets a loop's iterations run in any order.
pub(super) struct Independence {
    /// Buffers that iterations share through integer `RED`s alone, each with its operator.
    pub shared: Vec<(Buf, RedOp)>,
    /// Whether it rests on a test at launch.
    pub assumed: bool,
}

struct Touch<'a> {
    id: StmtId,
    access: &'a Access,
    writes: bool,
    reduction: Option<RedOp>,
}

pub(super) fn analyse(code: &Draft, stmt: &Stmt, symbols: &mut Symbols) -> Result<Independence, Conflict> {
    let mut touches = BTreeMap::<Buf, Vec<Touch>>::new();
    let (mut private, mut trim) = (FxHashSet::default(), None);
    stmt.walk(&mut |inner| match (&inner.kind, inner.access()) {
        (StmtKind::Declare(buf), _) => drop(private.insert(*buf)),
        (StmtKind::Trim { .. }, _) => trim = trim.or(Some(inner.id)),
        (kind, Some(access)) if !private.contains(&code.root(access.buf)) => {
            let reduction = if let StmtKind::Reduce { op, .. } = kind { Some(*op) } else { None };
            let writes = !matches!(kind, StmtKind::Load { .. });
            touches.entry(code.root(access.buf)).or_default().push(Touch { id: inner.id, access, writes, reduction });
        }
        _ => {}
    });
    if let Some(id) = trim {
        return Err(Conflict { write: id, other: id });
    }
    let iteration = symbols.loops[&stmt.id].iteration;
    let mut pairs = Pairs {
        code,
        symbols,
        iteration,
        later: FxHashMap::default(),
        following: FxHashSet::default(),
        known: FxHashMap::default(),
    };
    let (mut shared, mut conditions) = (Vec::new(), Vec::new());
    for (root, touches) in touches {
        let first = touches[0].reduction;
        let commuting = first.filter(|_| !code[root].ty.is_float() && touches.iter().all(|t| t.reduction == first));
        match pairs.all_apart(touches) {
            Ok(found) => conditions.extend(found),
            Err(conflict) => shared.push((root, commuting.ok_or(conflict)?)),
        }
    }
    let assumed = !conditions.is_empty();
    for condition in conditions {
        symbols.assume(condition);
    }
    Ok(Independence { shared, assumed })
}

struct Pairs<'a> {
    code: &'a Draft,
    symbols: &'a mut Symbols,
    iteration: AtomId,
    /// For each atom that changes with the loop, its value in some later iteration.
    later: FxHashMap<AtomId, AtomId>,
    /// Those of them whose bounds lead back to the loop's own counter.
    following: FxHashSet<AtomId>,
    /// When two subscripts differ. The stores of a register tile ask the same of one axis many times.
    known: FxHashMap<[Poly; 2], Condition>,
}

impl Pairs<'_> {
    /// The conditions, other than true ones, under which no two of `touches` conflict.
    fn all_apart(&mut self, mut touches: Vec<Touch>) -> Result<Vec<Condition>, Conflict> {
        let mut seen = FxHashSet::default();
        touches
            .retain(|touch| seen.insert((touch.access.buf, touch.writes, self.symbols.subscripts[&touch.id].clone())));
        let writes: Vec<&Touch> = touches.iter().filter(|touch| touch.writes).collect();
        let mut conditions = Vec::new();
        for write in &writes {
            for other in touches.iter().filter(|other| !other.writes || other.id >= write.id) {
                let conflict = Conflict { write: write.id, other: other.id };
                if writes.len() * touches.len() > MAX_PAIRS {
                    return Err(conflict);
                }
                let orders = [(*write, other), (other, *write)];
                for (early, late) in &orders[..if write.id == other.id { 1 } else { 2 }] {
                    let apart = self.apart(early, late);
                    if apart == Condition::True {
                        continue;
                    } else if self.symbols.assumptions.is_none() || !self.symbols.is_likely(self.code, &apart) {
                        return Err(conflict);
                    }
                    conditions.push(apart);
                }
            }
        }
        Ok(conditions)
    }

    /// When `early`, in any iteration, and `late`, in any later one, touch different elements.
    fn apart(&mut self, early: &Touch, late: &Touch) -> Condition {
        let subscripts = |touch: &Touch| self.symbols.subscripts[&touch.id].clone();
        let (first, second) = (subscripts(early), subscripts(late));
        let alike = self.symbols.alike_axes(early.access.buf, late.access.buf);
        let mut axes: Vec<[Poly; 2]> =
            first.iter().zip(&second).take(alike).map(|(a, b)| [a.clone(), self.in_later_iteration(b)]).collect();
        // A proof that fails takes longest, so the likely axes come first.
        axes.sort_by_key(|[a, _]| !a.atoms().any(|atom| self.following.contains(&atom)));
        let by_subscript = Condition::any(axes.into_iter().map(|pair| {
            if let Some(known) = self.known.get(&pair) {
                return known.clone();
            }
            let differ = self.unless_wrapped(self.differ(&(pair[1].clone() - &pair[0])), &pair);
            self.known.insert(pair, differ.clone());
            differ
        }));
        if early.access.buf == late.access.buf || by_subscript == Condition::True {
            return by_subscript;
        }
        let late_position = self.in_later_iteration(&self.symbols.position(late.id, late.access));
        let differ = self.differ(&(late_position - &self.symbols.position(early.id, early.access)));
        self.unless_wrapped(differ, &[first, second].concat())
    }

    /// Values that differ as integers may still be equal once wrapped.
    fn unless_wrapped(&self, differ: Condition, values: &[Poly]) -> Condition {
        Condition::all([differ].into_iter().chain(values.iter().map(|value| self.symbols.atoms.fits(value))))
    }

    /// When `difference` is not zero.
    fn differ(&self, difference: &Poly) -> Condition {
        let atoms = &self.symbols.atoms;
        let signs = [difference.clone(), difference.clone() * -1];
        let by_sign = signs.iter().map(|signed| atoms.not_negative(&(signed.clone() + -1)));
        // `stride * q + r` is not zero where `0 < r < stride`: the case of interleaved and of transposed layouts.
        let by_remainder =
            std::iter::once_with(|| strides(atoms, difference)).flatten().flat_map(|(stride, factor)| {
                let last = stride.iter().fold(Poly::from(factor), |product, &atom| product * &atom.into()) + -1;
                signs.iter().map(move |signed| {
                    let rest = signed.filter(|term, scale| scale % factor != 0 || !holds_all(term, &stride));
                    let rest =
                        rest.as_constant().filter(|_| stride.is_empty()).map_or(rest, |r| r.rem_euclid(factor).into());
                    atoms.between(&rest, 1, &last)
                })
            });
        Condition::any(by_sign.chain(by_remainder))
    }

    fn in_later_iteration(&mut self, poly: &Poly) -> Poly {
        let atoms = &mut self.symbols.atoms;
        let level = atoms[self.iteration].level;
        // Copies are made in the order of their originals, so that each is bounded by earlier atoms only.
        let (mut pending, mut missing): (Vec<AtomId>, _) = (poly.atoms().collect(), BTreeMap::new());
        while let Some(id) = pending.pop() {
            if atoms[id].level >= level && !self.later.contains_key(&id) && !missing.contains_key(&id) {
                let mut copy = atoms[id].clone();
                for bounds in [&mut copy.lower, &mut copy.upper] {
                    pending.extend(bounds.list_mut().iter().flat_map(|bound| bound.value.atoms()));
                }
                missing.insert(id, copy);
            }
        }
        for (id, mut copy) in missing {
            for bound in copy.lower.list_mut().iter_mut().chain(copy.upper.list_mut()) {
                if bound.value.atoms().any(|atom| self.following.contains(&atom)) {
                    self.following.insert(id);
                }
                bound.value = bound.value.rename(|atom| self.later.get(&atom).copied().unwrap_or(atom));
            }
            if id == self.iteration {
                self.following.insert(id);
                *copy.lower.list_mut() = vec![(Poly::from(id) + 1).into()];
            }
            self.later.insert(id, atoms.push(copy));
        }
        poly.rename(|atom| self.later.get(&atom).copied().unwrap_or(atom))
    }
}

/// The launch-time part of each term that has both such a part and a changing one: its atoms and its coefficient.
fn strides(atoms: &Atoms, poly: &Poly) -> Vec<(Vec<AtomId>, i128)> {
    let mut found = Vec::new();
    for (term, scale) in poly.terms() {
        let fixed: Vec<AtomId> = term.iter().copied().filter(|&atom| atoms[atom].at_launch).collect();
        let stride = (fixed, scale.abs());
        if stride.0.len() < term.len() && stride != (Vec::new(), 1) && !found.contains(&stride) {
            found.push(stride);
        }
    }
    found
}

/// Whether the product `term` is a multiple of the product `part`.
fn holds_all(term: &[AtomId], part: &[AtomId]) -> bool {
    let count = |atoms: &[AtomId], atom| atoms.iter().filter(|&other| other == atom).count();
    part.iter().all(|atom| count(term, atom) >= count(part, atom))
}
