//! The derivative of a loop, which is a loop over its steps from the last to the first.
//!
//! The forward loop keeps each step's states and products, and the backward one computes the rest again. It carries the
//! states' cotangents, and a sum for each tensor that the steps take from outside.

use super::sweep::sweep;
use super::walk::Region;
use crate::expr::Expr;
use crate::nn::Looping;
use crate::ops::check_rank;
use crate::promote::is_real;
use crate::{Dim, GraphError, Primitive, Shape};
use rustc_hash::{FxHashMap, FxHashSet};

/// The part of `all` at `step` along its first axis.
pub(super) fn at_step(all: &Expr, step: &Expr) -> Expr {
    let shape: Shape = all.shape[1..].iter().cloned().collect();
    let indices: Vec<Expr> =
        [step.clone()].into_iter().chain((0..shape.len()).map(|own| Expr::iota(&shape, own))).collect();
    all.gather(&shape, &indices)
}

pub(super) struct Body {
    serial: u64,
    count: Dim,
    states: usize,
    /// What changes from step to step.
    region: Region,
    /// The states' first values, and then what the steps take from outside.
    pub operands: Vec<Expr>,
}

fn zeros(like: &Expr) -> Expr {
    like.widen().literal(0.0).broadcast_to(&like.shape)
}

impl Body {
    pub fn new(whole: &Expr) -> Body {
        let Primitive::Recurrence { serial, count, states, resized: 0, stops: false } = whole.primitive.clone() else {
            unreachable!("only a recurrence has a body")
        };
        let (first, roots) = whole.sources.split_at(states as usize);
        let is_carried =
            |node: &Expr| matches!(node.primitive, Primitive::Carried { serial: own, .. } if own == serial);
        let (region, mut seen) = (Region::new(roots, is_carried), FxHashSet::default());
        let read = region.nodes.iter().flat_map(|node| &node.sources).chain(roots);
        let outside = read.filter(|node| is_real(node.ty) && !region.contains(node) && seen.insert(node.address()));
        let operands = first.iter().chain(outside).cloned().collect();
        Body { serial, count, states: states as usize, region, operands }
    }

    /// The cotangents of the operands at `positions`, from those of the outcomes that have `arrived`.
    pub fn pull(
        &self,
        whole: &Expr,
        arrived: &[(Expr, Expr)],
        positions: &[usize],
    ) -> Result<Vec<Option<Expr>>, GraphError> {
        if arrived.is_empty() {
            return Ok(Vec::new());
        }
        let looping = Looping::new();
        let time = Expr::length(&(&self.count - 1)) - looping.step();
        let kept = |node: &Expr| {
            check_rank(node.shape.len() + 1)?;
            let shape = [&self.count].into_iter().chain(node.shape.iter()).cloned().collect();
            Ok(at_step(&Expr::new(Primitive::History, &[whole, node], node.ty, shape), &time))
        };
        // By address, the nodes at which a step's sweep ends, each with the position of its operand.
        let mut ends: FxHashMap<usize, usize> =
            self.operands.iter().map(Expr::address).zip(0..).skip(self.states).collect();
        let carried = |node: &Expr| match node.primitive {
            Primitive::Carried { serial, state: Some(state) } if serial == self.serial => {
                kept(node).inspect(|then| _ = ends.insert(then.address(), state as usize)).map(Some)
            }
            Primitive::Carried { serial, .. } if serial == self.serial => Ok(Some(time.clone())),
            _ => Ok(None),
        };
        // The product of an inner loop has more than one value in a step.
        let keeps = |node: &Expr| matches!(node.primitive, Primitive::Product(_)) && self.region.loops.is_empty();
        let finish =
            |node: &Expr, copy: Expr| Ok(if keeps(node) { kept(node)?.like(&copy).keeping(&copy) } else { copy });
        let copies = self.region.copy(carried, finish)?;

        let is_wanted =
            |at: usize| if at < self.states { is_real(self.operands[at].ty) } else { positions.contains(&at) };
        let mut first: Vec<Expr> = self.operands.iter().map(zeros).collect();
        let present: Vec<Expr> = (0..).zip(&first).map(|(at, like)| looping.state(at, like)).collect();
        // The sums come first, so that a step scatters into them in place.
        let seed = |at: usize| {
            let node =
                if at < self.states { copies.of(&whole.sources[self.states + at]) } else { self.operands[at].clone() };
            (node, present[at].clone())
        };
        let mut seeds: Vec<(Expr, Expr)> = (0..first.len()).rev().filter(|&at| is_wanted(at)).map(seed).collect();
        for (outcome, g) in arrived {
            match outcome.primitive {
                Primitive::Outcome(at) if (at as usize) < self.states => first[at as usize] = &first[at as usize] + g,
                Primitive::Outcome(at) => {
                    seeds.push((copies.of(&whole.sources[self.states + at as usize]), at_step(g, &time)));
                }
                _ => seeds.push((copies.of(&outcome.sources[1]), at_step(g, &time))),
            }
        }
        let slot = |node: &Expr| ends.get(&node.address()).copied().filter(|&at| is_wanted(at));
        let mut next: Vec<Expr> = self.operands.iter().map(zeros).collect();
        for (at, cotangent) in sweep(&seeds, &slot, &|node| ends.contains_key(&node.address()))? {
            next[at] = cotangent;
        }
        // What nobody wants keeps its number, but no elements.
        for at in (0..first.len()).filter(|&at| !is_wanted(at)) {
            [first[at], next[at]] = [time.literal(0.0), time.literal(0.0)];
        }
        let last = looping.close(&self.count, [&first, &next, &[]])?;
        Ok(positions.iter().map(|&at| Some(last[at].clone())).collect())
    }
}
