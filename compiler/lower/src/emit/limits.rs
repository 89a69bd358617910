//! Finds constant limits for the lengths that depend on data.
//!
//! A launch can test what a kernel assumes of its own sizes, but not what it assumes of those from data. So such a length is
//! tested against its limits where it is computed, and then clamped to them. That changes nothing, but lets the schedule
//! prove that subscripts are in range, that tasks are independent, and that buffers need no clearing.

use crate::Plan;
use crate::stage::Kind;
use lanevm_graph::{Atom, Formula, NodeId, Primitive};
use lanevm_isa::Op;
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// The most that data may contribute to a side of a product. Two such numbers multiply without overflow.
const MOST: i64 = 1 << 31;

/// The same for a number that is in two sides of one product, which at this limit has 2^48 elements.
const MOST_SQUARED: i64 = 1 << 24;

#[derive(Clone, Default)]
pub(super) struct Limit {
    /// With the message of the check that it comes from.
    pub least: Option<(i64, Arc<str>)>,
    pub most: Option<i64>,
}

#[derive(Clone, Default)]
pub(super) struct Limits(FxHashMap<Atom, Limit>);

/// The atoms from data that `length` is never much below.
fn rising<'a>(length: &'a Formula, found: &mut Vec<&'a Atom>) {
    if length.terms().iter().any(|term| term.scale < 0) {
        return;
    }
    let is_single = |choice: &Formula| choice.terms().len() <= 1 && choice.terms().iter().all(|term| term.scale > 0);
    for atom in length.atoms().filter(|atom| atom.depends_on_data()) {
        match atom {
            Atom::Quotient(dividend, divisor) if divisor.as_constant().is_some() => rising(dividend, found),
            Atom::Max(choices) if choices.iter().all(is_single) => choices.iter().for_each(|own| rising(own, found)),
            Atom::Count(count) if count.bound.is_some() => {}
            _ => found.push(atom),
        }
    }
}

/// An atom from data and its least value, if `length` is at least `least` only where that holds.
fn floor(length: &Formula, least: i128) -> Option<(&Atom, i128)> {
    let [term] = length.terms() else { return None };
    let [atom] = &term.factors[..] else { return None };
    let least = (term.scale > 0).then(|| -(length.offset() - least).div_euclid(term.scale))?;
    let inner = match atom {
        Atom::Quotient(dividend, divisor) => {
            divisor.as_constant().and_then(|by| floor(dividend, least.checked_mul(by)?))
        }
        Atom::Max(choices) => {
            let mut reaching = choices.iter().filter(|choice| choice.as_constant().is_none_or(|value| value >= least));
            reaching.next().filter(|_| reaching.next().is_none()).and_then(|only| floor(only, least))
        }
        _ => None,
    };
    inner.or(atom.depends_on_data().then_some((atom, least)))
}

impl Limits {
    pub fn of(&self, atom: &Atom) -> Option<&Limit> {
        self.0.get(atom)
    }

    /// Adds those that hold wherever `plan` runs.
    pub fn add(&mut self, plan: &Plan) {
        plan.graph.checks.iter().for_each(|(message, id)| _ = self.add_check(plan, *id, message));
        self.add_kernels(plan);
    }

    fn add_check(&mut self, plan: &Plan, id: NodeId, message: &Arc<str>) -> Option<()> {
        let (Primitive::Map(Op::Le), &[low, high]) = (&plan.graph[id].primitive, &plan.graph[id].sources[..]) else {
            return None;
        };
        let (Primitive::Constant(low), Primitive::Length(length)) =
            (&plan.graph[low].primitive, &plan.graph[high].primitive)
        else {
            return None;
        };
        let (atom, least) = floor(length.as_ref(), low.to_i128())?;
        let (least, known) = (i64::try_from(least).ok()?, &mut self.0.entry(atom.clone()).or_default().least);
        if known.as_ref().is_none_or(|known| known.0 < least) {
            *known = Some((least, message.clone()));
        }
        Some(())
    }

    fn add_kernels(&mut self, plan: &Plan) {
        for stage in &plan.stages {
            let Kind::Blocked(blocked) = &stage.kind else { continue };
            let sides = blocked.lengths.each_ref().map(|length| {
                let mut atoms = Vec::new();
                rising(length.as_ref(), &mut atoms);
                atoms
            });
            for &atom in sides.iter().flatten() {
                let is_squared = sides.iter().filter(|side| side.contains(&atom)).count() > 1;
                let (own, known) =
                    (if is_squared { MOST_SQUARED } else { MOST }, &mut self.0.entry(atom.clone()).or_default().most);
                *known = Some(known.map_or(own, |known| known.min(own)));
            }
        }
        plan.loops.values().flat_map(|own| &own.1).for_each(|inner| self.add_kernels(inner));
    }
}
