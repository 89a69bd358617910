//! Dependence analysis: whether two iterations of a loop can touch one element, with at least one writing it.

use super::symbolic::{AtomId, Condition, Poly, Symbols};
use crate::{Access, Buf, BufferKind, Draft, RedOp, Stmt, StmtId, StmtKind, walk};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Pairs of accesses to one buffer beyond this are not examined, so that analysis stays quick.
const MAX_PAIRS: usize = 16_384;

/// The clamps in a subscript that are looked through, for a value that a loop does not change.
const CLAMP_DEPTH: u32 = 1;

/// Why a loop's iterations must run in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Conflict {
    /// A store, a `RED`, a `TRIM`, or the view that gives an open buffer its size.
    pub write: StmtId,
    /// What another iteration may do to the same element. It may be `write` again.
    pub other: StmtId,
}

/// What lets a loop's iterations run in any order.
#[derive(Clone, Debug, Default)]
pub struct Independence {
    /// Buffers that iterations share through integer `RED`s alone, each with its operator.
    pub shared: Vec<(Buf, RedOp)>,
    /// What must be tested before the loop runs.
    pub conditions: Vec<Condition>,
}

/// A load, a store or a `RED` into a buffer.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Touch<'a> {
    pub id: StmtId,
    pub access: &'a Access,
    pub writes: bool,
    pub reduction: Option<RedOp>,
}

impl<'a> Touch<'a> {
    /// The access that `stmt` itself makes.
    pub fn of(stmt: &'a Stmt) -> Option<Touch<'a>> {
        let reduction = if let StmtKind::Reduce { op, .. } = stmt.kind { Some(op) } else { None };
        let writes = !matches!(stmt.kind, StmtKind::Load { .. });
        stmt.access().map(|access| Touch { id: stmt.id, access, writes, reduction })
    }
}

/// The accesses in `block` by root buffer, without those to the locals that it declares.
pub fn touches<'a>(code: &Draft, block: &'a [Stmt]) -> BTreeMap<Buf, Vec<Touch<'a>>> {
    let (mut found, mut private) = (BTreeMap::<Buf, Vec<Touch>>::new(), FxHashSet::default());
    walk(block, &mut |stmt| {
        private.extend(if let StmtKind::Declare(buf) = stmt.kind { Some(buf) } else { None });
        if let Some(touch) = Touch::of(stmt).filter(|touch| !private.contains(&code.root(touch.access.buf))) {
            found.entry(code.root(touch.access.buf)).or_default().push(touch);
        }
    });
    found
}

/// A statement in `stmt` that changes the size of a buffer from outside it: a `TRIM`, or a view of an open buffer.
pub fn resizing(code: &Draft, stmt: &Stmt) -> Option<StmtId> {
    let (mut found, mut own) = (None, Vec::new());
    stmt.walk(&mut |inner| {
        let resizes = match inner.kind {
            StmtKind::Declare(buf) => match code[buf].kind {
                BufferKind::View { of, .. } => code[of].kind.is_open() && !own.contains(&of),
                ref kind => {
                    own.extend(kind.is_open().then_some(buf));
                    false
                }
            },
            ref kind => matches!(kind, StmtKind::Trim { .. }),
        };
        found = found.or(resizes.then_some(inner.id));
    });
    found
}

/// Compares what any iteration of one loop touches with what any later iteration does.
pub struct Dependence<'a> {
    code: &'a Draft,
    symbols: &'a mut Symbols,
    id: StmtId,
    iteration: AtomId,
    /// The counter of an inner loop, and the least by which it is lower in the later iteration.
    behind: Option<(AtomId, i128)>,
    /// Whether a condition may name any value that the loop does not change, and not only those of the launch.
    at_entry: bool,
    /// For each atom that changes with the loop, its value in some later iteration.
    later: FxHashMap<AtomId, AtomId>,
    /// Those of them whose bounds lead back to the loop's own counter.
    following: FxHashSet<AtomId>,
    /// When two subscripts differ, by the horizon of the proof. The stores of a register tile ask the same of one axis many
    /// times, and so do those to several arrays.
    known: FxHashMap<([Poly; 2], usize), Condition>,
}

impl<'a> Dependence<'a> {
    /// The analysis of the loop `id`.
    pub fn new(code: &'a Draft, symbols: &'a mut Symbols, id: StmtId) -> Dependence<'a> {
        let iteration = symbols.loops[&id].iteration;
        let (later, following, known) = Default::default();
        Dependence { code, symbols, id, iteration, behind: None, at_entry: false, later, following, known }
    }

    /// Looks only at later iterations in which the loop `inner`, whose bounds are the same in both, is at least
    /// `distance` iterations behind. Those are the ones that an interchange or a skew moves to the front.
    pub fn behind(self, inner: StmtId, distance: i128) -> Dependence<'a> {
        Dependence { behind: Some((self.symbols.loops[&inner].iteration, distance)), ..self }
    }

    /// Accepts conditions that can be tested only where the loop is entered.
    pub fn at_entry(self) -> Dependence<'a> {
        Dependence { at_entry: true, ..self }
    }

    /// What it takes for the iterations of `stmt`, which is this loop, to touch different elements.
    ///
    /// # Errors
    /// A pair of accesses that may conflict.
    pub fn independence(&mut self, stmt: &Stmt) -> Result<Independence, Conflict> {
        if let Some(id) = resizing(self.code, stmt) {
            return Err(Conflict { write: id, other: id });
        }
        let mut found = Independence::default();
        for (root, touches) in touches(self.code, std::slice::from_ref(stmt)) {
            let first = touches[0].reduction;
            let commutes = !self.code[root].ty.is_float() && touches.iter().all(|touch| touch.reduction == first);
            match self.all_apart(&touches, &touches) {
                Ok(conditions) => found.conditions.extend(conditions),
                Err(conflict) => found.shared.push((root, first.filter(|_| commutes).ok_or(conflict)?)),
            }
        }
        Ok(found)
    }

    /// The conditions, other than true ones, under which nothing in `early` conflicts with anything that `late` does in a
    /// later iteration. All are accesses to one root.
    ///
    /// # Errors
    /// A pair that may conflict.
    pub fn all_apart(&mut self, early: &[Touch], late: &[Touch]) -> Result<Vec<Condition>, Conflict> {
        if !early.iter().chain(late).any(|touch| touch.writes) {
            return Ok(Vec::new());
        }
        let [early, late] = [early, late].map(|touches| self.distinct(touches));
        let mut pairs = Vec::new();
        for (writes, others, is_early) in [(&early, &late, true), (&late, &early, false)] {
            let writes = writes.iter().filter(|touch| touch.writes);
            let each = writes.flat_map(|write| others.iter().map(move |other| (*write, *other, is_early)));
            pairs.extend(each.filter(|(_, other, _)| is_early || !other.writes).take(2 * MAX_PAIRS + 1));
        }
        crate::sort::by_key(&mut pairs, |(write, other, _)| match other.writes {
            true => (write.id.min(other.id), write.id.max(other.id)),
            false => (write.id, other.id),
        });
        let mut conditions = Vec::new();
        for &(write, other, is_early) in &pairs {
            let conflict = match other.writes && other.id < write.id {
                true => Conflict { write: other.id, other: write.id },
                false => Conflict { write: write.id, other: other.id },
            };
            if pairs.len() > 2 * MAX_PAIRS {
                return Err(conflict);
            }
            let (first, second) = if is_early { (write, other) } else { (other, write) };
            match self.apart(first, second) {
                Condition::True => {}
                Condition::False => return Err(conflict),
                apart => conditions.push(apart),
            }
        }
        Ok(conditions)
    }

    fn distinct<'t>(&self, touches: &[Touch<'t>]) -> Vec<Touch<'t>> {
        let mut seen = FxHashSet::default();
        // What is known of two accesses depends on the loops around them.
        let key = |touch: &Touch| {
            (touch.access.buf, touch.writes, self.symbols.context(touch.id).within, &self.symbols.subscripts[&touch.id])
        };
        touches.iter().copied().filter(|touch| seen.insert(key(touch))).collect()
    }

    /// When `early`, in any iteration, and `late`, in any later one, touch different elements. A test at launch is
    /// given only if it is likely to pass.
    pub fn apart(&mut self, early: Touch, late: Touch) -> Condition {
        self.compare(early, late, true)
    }

    /// When the two touch different elements in any one iteration, and so in any two if one of them does not move.
    pub fn apart_at_once(&mut self, first: Touch, second: Touch) -> Condition {
        self.compare(first, second, false)
    }

    fn compare(&mut self, early: Touch, late: Touch, is_later: bool) -> Condition {
        let shift = |this: &mut Self, poly: &Poly| if is_later { this.in_later_iteration(poly) } else { poly.clone() };
        let subscripts = |touch: Touch| self.symbols.subscripts[&touch.id].clone();
        let (first, second) = (subscripts(early), subscripts(late));
        // A view that the loop declares may lie elsewhere in each iteration, so that only positions tell.
        let bufs = [early.access.buf, late.access.buf];
        let moves = bufs.iter().any(|&buf| self.symbols.layout_level(buf) >= self.symbols.atoms[self.iteration].level);
        let alike = if moves { 0 } else { self.symbols.alike_axes(bufs[0], bufs[1]) };
        let mut axes: Vec<[Poly; 2]> =
            first.iter().zip(&second).take(alike).map(|(a, b)| [a.clone(), shift(self, b)]).collect();
        // A proof that fails takes longest, so the likely axes come first.
        crate::sort::by_key(&mut axes, |[a, _]| !a.atoms().any(|atom| self.following.contains(&atom)));
        let mut at_launch = Condition::any(axes.iter().map(|pair| self.differ(pair, 0)));
        if (moves || bufs[0] != bufs[1]) && at_launch != Condition::True {
            let late_position = self.symbols.position(late.id, late.access);
            let positions = [self.symbols.position(early.id, early.access), shift(self, &late_position)];
            at_launch = self.differ(&positions, 0);
            axes.push(positions);
        }
        if at_launch == Condition::True {
            return at_launch;
        }
        let at_entry = self.apart_at_entry(&axes, [early.id, late.id]);
        if at_entry == Condition::True {
            at_entry
        } else if self.symbols.is_likely(self.code, &at_launch) {
            at_launch
        } else if self.at_entry {
            at_entry
        } else {
            Condition::False
        }
    }

    fn differ(&mut self, pair: &[Poly; 2], horizon: usize) -> Condition {
        let known = self.known.entry((pair.clone(), horizon));
        known.or_insert_with(|| self.symbols.atoms.differ(pair, horizon)).clone()
    }

    /// When some pair of subscripts differs, with each value that the loop does not change kept as a symbol.
    fn apart_at_entry(&mut self, axes: &[[Poly; 2]], accesses: [StmtId; 2]) -> Condition {
        let atoms = &self.symbols.atoms;
        let horizon = atoms[self.iteration].level;
        let has_symbol = |[a, b]: &&[Poly; 2]| atoms.leads_to_symbol(&(b.clone() - a), horizon, CLAMP_DEPTH);
        let axes: Vec<_> = axes.iter().filter(has_symbol).collect();
        let differ = Condition::any(axes.into_iter().map(|pair| self.differ(pair, horizon)));
        let (symbols, atoms) = (&*self.symbols, &self.symbols.atoms);
        if matches!(differ, Condition::True | Condition::False) {
            return differ;
        }
        // Both accesses run, so each loop around them has an iteration.
        let spans = accesses.into_iter().flat_map(|id| symbols.loops_around(id)).map(|id| &symbols.loops[&id].span);
        let running = spans.filter(|span| symbols.is_invariant(span, self.id));
        let running = running.map(|span| Condition::NotNegative(span.clone() + -1));
        differ.given(&running.chain(symbols.guards(self.id).cloned()).collect::<Vec<_>>(), atoms)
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
            } else if let Some((_, distance)) = self.behind.filter(|behind| behind.0 == id) {
                copy.upper.list_mut().insert(0, (Poly::from(id) + -distance).into());
            }
            self.later.insert(id, atoms.push(copy.without_definition()));
        }
        poly.rename(|atom| self.later.get(&atom).copied().unwrap_or(atom))
    }
}
