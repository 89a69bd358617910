//! Shows that blocked loops store all of a buffer, by adding up the boxes that each statement is sure to store.
//!
//! The argument is about elements that exist. A subscript whose polynomial has such a value is that value, so nothing
//! here depends on whether others wrap or fail.

use super::coverage::Uses;
use super::symbolic::{AtomId, AtomKind, Condition, Poly, Symbols};
use crate::{Buf, Loop, Op, Stmt, StmtKind};

/// The most regions that are kept, and the most attempts to piece them together.
const MAX_REGIONS: usize = 8;
const ATTEMPTS: u32 = 128;

/// The most bounds on one side of an interval.
const MAX_BOUNDS: usize = 8;

/// The subscripts that are at least each of `starts`, and below each of `ends`.
#[derive(Clone)]
struct Interval {
    starts: Vec<Poly>,
    ends: Vec<Poly>,
}

/// Elements that have been stored, if each of `guards` is positive.
#[derive(Clone)]
struct Region {
    axes: Vec<Interval>,
    guards: Vec<Poly>,
}

fn same(a: &[Poly], b: &[Poly]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.same(b))
}

impl Region {
    /// Takes in `next`, if that starts where this ends along one axis and is otherwise the same, as the rows of a tile are.
    fn extend_by(&mut self, next: &Region) -> bool {
        let differs = |(own, other): &(&mut Interval, &Interval)| {
            !same(&own.starts, &other.starts) || !same(&own.ends, &other.ends)
        };
        let mut differing = self.axes.iter_mut().zip(&next.axes).filter(differs);
        let (Some((own, other)), None) = (differing.next(), differing.next()) else { return false };
        let follows = own.ends.len() == 1 && same(&own.ends, &other.starts) && same(&self.guards, &next.guards);
        if follows {
            own.ends.clone_from(&other.ends);
        }
        follows
    }
}

struct Regions<'a> {
    uses: &'a Uses<'a>,
    symbols: &'a Symbols,
    root: Buf,
    buf: Buf,
}

/// Whether `block` stores every element of `root`, under the name `buf`.
pub(super) fn fills(uses: &Uses, symbols: &Symbols, [root, buf]: [Buf; 2], block: &[Stmt]) -> bool {
    let regions = Regions { uses, symbols, root, buf };
    let mut found = regions.block(block);
    found.retain(|region| region.guards.iter().all(|guard| regions.at_least(guard, &1.into())));
    let origin = vec![Poly::default(); symbols.shapes[buf.0 as usize].len()];
    regions.cover(&found.iter().collect::<Vec<_>>(), &origin, &mut { ATTEMPTS })
}

impl Regions<'_> {
    fn block(&self, block: &[Stmt]) -> Vec<Region> {
        let regions = self.uses.accessing(self.root, block).flat_map(|stmt| match &stmt.kind {
            StmtKind::Store { to, .. } if to.buf == self.buf => {
                let point = |at: &Poly| Interval { starts: vec![at.clone()], ends: vec![at.clone() + 1] };
                vec![Region { axes: self.symbols.subscripts[&stmt.id].iter().map(point).collect(), guards: Vec::new() }]
            }
            StmtKind::Loop(looped) if !self.uses.breaking.contains(&stmt.id) => {
                self.block(&looped.body).into_iter().filter_map(|region| self.swept(stmt, looped, region)).collect()
            }
            _ => Vec::new(),
        });
        let mut joined: Vec<Region> = Vec::new();
        for region in regions {
            if !joined.last_mut().is_some_and(|last| last.extend_by(&region)) {
                if joined.len() == MAX_REGIONS {
                    break;
                }
                joined.push(region);
            }
        }
        joined
    }

    /// What a loop stores, each of whose iterations stores `region`.
    fn swept(&self, stmt: &Stmt, looped: &Loop, mut region: Region) -> Option<Region> {
        let (facts, atoms) = (&self.symbols.loops[&stmt.id], &self.symbols.atoms);
        let (iteration, step) = (facts.iteration, i128::from(looped.step));
        for Interval { starts, ends } in &mut region.axes {
            (*starts, *ends) = (self.unfolded(starts, Op::Max, iteration)?, self.unfolded(ends, Op::Min, iteration)?);
        }
        region.guards = self.unfolded(&region.guards, Op::Min, iteration)?;
        let moves = |poly: &Poly| atoms.level(poly) >= atoms[iteration].level;
        let mut moving = region.axes.iter_mut().filter(|axis| axis.starts.iter().chain(&axis.ends).any(moves));
        let Some(Interval { starts, ends }) = moving.next() else {
            // Any one iteration will do. The last is the one in which a blocked sum is finished.
            let last = if step == 1 { facts.span.clone() + -1 } else { Poly::default() };
            for guard in &mut region.guards {
                let (slope, rest) = guard.split(iteration);
                *guard = Some(slope * &last + &rest).filter(|guard| !moves(guard))?;
            }
            region.guards.push(facts.span.clone());
            return Some(region);
        };
        let start = starts.swap_remove(starts.iter().position(moves)?);
        let (slope, first) = start.split(iteration);
        let next = start + &slope;
        let is_even = !moves(&slope) && !moves(&first) && self.at_least(&slope, &Poly::default());
        let has_no_gap = ends.iter().all(|end| !moves(end) || self.at_least(end, &next));
        if !is_even || !has_no_gap || moving.next().is_some() || starts.iter().chain(&region.guards).any(moves) {
            return None;
        }
        let per_unit = if step == 1 {
            slope
        } else {
            slope.as_constant().filter(|slope| slope % step == 0).map(|slope| slope / step)?.into()
        };
        ends.retain(|end| !moves(end));
        ends.push(per_unit * &facts.span + &first);
        starts.push(first);
        Some(region)
    }

    /// Bounds of which each of `bounds` is the least or the greatest, as `op` says, and in which no such `op` changes
    /// with `iteration`.
    fn unfolded(&self, bounds: &[Poly], op: Op, iteration: AtomId) -> Option<Vec<Poly>> {
        let (atoms, mut pending, mut done) = (&self.symbols.atoms, bounds.to_vec(), Vec::new());
        while let Some(bound) = pending.pop() {
            let choice = bound.atoms().filter(|&atom| atoms[atom].level >= atoms[iteration].level).find_map(|atom| {
                let AtomKind::Apply(own, crate::Type::I64, choices) = &atoms[atom].kind else { return None };
                let (slope, rest) = bound.split(atom);
                (*own == op && slope.as_constant()? > 0).then_some((choices, slope, rest))
            });
            match choice {
                _ if bound.is_unknown() || pending.len() + done.len() > MAX_BOUNDS => return None,
                Some((choices, slope, rest)) => {
                    pending.extend(choices.iter().map(|choice| slope.clone() * choice + &rest))
                }
                None => done.push(bound),
            }
        }
        Some(done)
    }

    /// Whether `a >= b` at every launch. It also knows that a whole number of blocks covers what they were counted from.
    fn at_least(&self, a: &Poly, b: &Poly) -> bool {
        let atoms = &self.symbols.atoms;
        let (gap, holds) = (a.clone() - b, |poly: &Poly| atoms.not_negative(poly) == Condition::True);
        let by_quotient = |atom: AtomId| {
            let AtomKind::Apply(Op::Div, crate::Type::I64, sides) = &atoms[atom].kind else { return None };
            let ((slope, rest), [dividend, divisor]) = (gap.split(atom), &sides[..]) else { return None };
            let times = slope.terms().next()?.1 / divisor.terms().next()?.1;
            let is_multiple = times > 0 && slope.same(&(divisor.clone() * times)) && holds(&(divisor.clone() + -1));
            Some(is_multiple && holds(&((dividend.clone() - divisor + 1) * times + &rest)))
        };
        gap.atoms().any(|atom| by_quotient(atom) == Some(true)) || holds(&gap)
    }

    /// Whether `regions` hold every element whose subscripts are at least `from`.
    fn cover(&self, regions: &[&Region], from: &[Poly], attempts: &mut u32) -> bool {
        let sizes = &self.symbols.shapes[self.buf.0 as usize];
        (0..regions.len()).any(|chosen| {
            let Some(left) = attempts.checked_sub(1) else { return false };
            *attempts = left;
            let (axes, others) = (&regions[chosen].axes, [&regions[..chosen], &regions[chosen + 1..]].concat());
            let begins =
                axes.iter().zip(from).all(|(axis, from)| axis.starts.iter().all(|start| self.at_least(from, start)));
            let mut ends = axes.iter().enumerate().flat_map(|(axis, own)| own.ends.iter().map(move |end| (axis, end)));
            begins
                && ends.all(|(axis, end)| {
                    let mut beyond = from.to_vec();
                    beyond[axis] = end.clone();
                    self.at_least(end, &sizes[axis]) || self.cover(&others, &beyond, attempts)
                })
        })
    }
}
