//! Carries cotangents from some nodes back to others.

use super::loops::Body;
use super::mark::Pull;
use super::{Mark, folds, indexed, maps, views, walk};
use crate::error::check_stop;
use crate::expr::Expr;
use crate::ops::product_cotangent;
use crate::promote::is_real;
use crate::{Dim, GraphError, Primitive};
use lanevm_isa::RedOp;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// The positions of the sources that `node` changes with, if they hold floats.
fn differentiable(node: &Expr) -> std::ops::Range<usize> {
    match node.primitive {
        Primitive::Map(_) | Primitive::Concatenate(_) | Primitive::Product(_) | Primitive::Scatter(_) => {
            0..node.sources.len()
        }
        Primitive::Mark(Mark::Like | Mark::Rule(_)) => 1..node.sources.len(),
        _ => 0..node.sources.len().min(1),
    }
}

/// The part that `g`, the cotangent of `node`, has in that of the source at `position`.
fn pull(node: &Expr, position: usize, g: &Expr) -> Result<Option<Expr>, GraphError> {
    let source = &node.sources[position];
    Ok(Some(match &node.primitive {
        Primitive::Map(op) => return Ok(maps::pull(*op, node, position, g)),
        Primitive::Mark(Mark::Rule(rule)) => {
            return rule.0(Pull { result: node, cotangent: g, operands: &node.sources[1..], by: position - 1 });
        }
        Primitive::Mark(_) | Primitive::Check(_) | Primitive::Require(_) | Primitive::Dense | Primitive::Update => {
            g.clone()
        }
        Primitive::View(subscripts) => views::pull(subscripts, &source.shape, g),
        Primitive::Reshape => g.reshape(source.shape.clone()),
        Primitive::Product(_) => product_cotangent(node, position, g)?,
        Primitive::Reduce(op, axes) => folds::reduction(*op, *axes, node, g)?,
        Primitive::Scan(op, axis) => folds::scan(*op, usize::from(*axis), node, g)?,
        Primitive::Sort(sorting) => indexed::sort(*sorting, node, g),
        Primitive::Gather => indexed::scattered(&source.shape, &node.sources[1..], g),
        Primitive::Scatter(op) => indexed::scatter(*op, node, position, g),
        Primitive::Compress => indexed::compress(node, g),
        Primitive::Call(_) => unreachable!("only models hold calls, and they have no gradients"),
        Primitive::Input { .. }
        | Primitive::Constant(_)
        | Primitive::Array(_)
        | Primitive::Weights(_)
        | Primitive::Length(_)
        | Primitive::Iota
        | Primitive::IntegerPower
        | Primitive::Bounded(..)
        | Primitive::Position(..)
        | Primitive::Count(_)
        | Primitive::Carried { .. }
        | Primitive::Recurrence { .. }
        | Primitive::Outcome(_)
        | Primitive::History
        | Primitive::Concatenate(_) => unreachable!("these have no source of floats, or pull all at once"),
    }))
}

/// The parts of `g`, the cotangent of a concatenation along `axis`, that belong to the sources at `positions`.
fn pull_parts(node: &Expr, axis: usize, positions: &[usize], g: &Expr) -> Vec<Option<Expr>> {
    let mut starts = vec![Dim::from(0)];
    node.sources.iter().for_each(|part| starts.push(&starts[starts.len() - 1] + &part.shape[axis]));
    positions.iter().map(|&at| Some(g.narrow(axis, &starts[at], 1, &node.sources[at].shape[axis]))).collect()
}

/// The sum of two cotangents. What was scattered over zeros is scattered over the other, which costs only its elements.
fn sum(a: &Expr, b: &Expr) -> Expr {
    let is_zero = |x: &Expr| x.as_constant().is_some_and(|value| value.bits() == 0);
    match (&b.primitive, &b.sources[..]) {
        (Primitive::Scatter(op @ Some(RedOp::Add)), [base, updates, indices @ ..])
            if matches!(base.primitive, Primitive::View(_)) && is_zero(&base.sources[0]) =>
        {
            a.scatter(*op, indices, updates)
        }
        _ => a + b,
    }
}

/// A node, and the sweep's state at it.
struct Visit {
    node: Expr,
    /// The visits that it changes with and that lead to a variable, each with its position among the sources.
    edges: Vec<(usize, usize)>,
    body: Option<Body>,
    /// The longest way to a variable.
    depth: u32,
    /// The visits that have yet to add to the cotangent.
    waiting: u32,
    cotangent: Option<Expr>,
    /// For a loop: its outcomes, with their cotangents.
    arrived: Vec<(Expr, Expr)>,
}

/// The nodes on the ways from `roots` to a variable, and the position of each by its address.
fn visits(
    roots: &[Expr],
    is_variable: impl Fn(&Expr) -> bool,
    is_end: &dyn Fn(&Expr) -> bool,
) -> (Vec<Visit>, FxHashMap<usize, usize>) {
    let mut found = FxHashMap::default();
    let order = walk::in_order(roots, |node| {
        let is_loop = matches!(node.primitive, Primitive::Recurrence { .. });
        let body = is_loop.then(|| Body::new(node));
        let mut sources: Vec<(usize, Expr)> = match (&body, &node.primitive) {
            _ if is_end(node) || check_stop().is_err() => Vec::new(),
            (Some(body), _) => body.operands.iter().cloned().enumerate().collect(),
            (_, Primitive::Outcome(_) | Primitive::History) => vec![(0, node.sources[0].bare().clone())],
            _ => differentiable(node).map(|position| (position, node.sources[position].clone())).collect(),
        };
        sources.retain(|(_, source)| is_real(source.ty) || matches!(source.primitive, Primitive::Recurrence { .. }));
        let next = sources.iter().map(|source| source.1.clone()).collect();
        found.insert(node.address(), (sources, body));
        next
    });
    let (mut visits, mut places) = (Vec::<Visit>::new(), FxHashMap::default());
    for node in order.into_iter().take_while(|_| check_stop().is_ok()) {
        let (sources, body) = found.remove(&node.address()).unwrap_or_default();
        let edge = |(position, source): &(usize, Expr)| Some((*position, *places.get(&source.address())?));
        let edges: Vec<(usize, usize)> = sources.iter().filter_map(edge).collect();
        if edges.is_empty() && !is_variable(&node) {
            continue;
        }
        edges.iter().for_each(|edge| visits[edge.1].waiting += 1);
        let depth = edges.iter().map(|edge| visits[edge.1].depth + 1).max().unwrap_or(0);
        places.insert(node.address(), visits.len());
        visits.push(Visit { node, edges, body, depth, waiting: 0, cotangent: None, arrived: Vec::new() });
    }
    (visits, places)
}

impl Visit {
    fn add(&mut self, part: Expr) {
        // A number that served every element gets all their parts.
        let axes = 0..part.shape.len() * usize::from(self.node.shape.is_empty());
        let part = if axes.is_empty() { part } else { part.reduce(RedOp::Add, axes.collect()) };
        debug_assert_eq!((part.ty, &part.shape), (self.node.widen().ty, &self.node.shape));
        self.cotangent = Some(self.cotangent.as_ref().map_or_else(|| part.clone(), |own| sum(own, &part)));
    }
}

/// The cotangents of the variables, given those of `seeds`, each with its slot and in the order in which they are ready.
/// `slot` tells the variables, and nodes with one slot count as one. Nothing is carried past a node that `is_end`.
pub(super) fn sweep(
    seeds: &[(Expr, Expr)],
    slot: &dyn Fn(&Expr) -> Option<usize>,
    is_end: &dyn Fn(&Expr) -> bool,
) -> Result<Vec<(usize, Expr)>, GraphError> {
    let roots: Vec<Expr> = seeds.iter().map(|seed| seed.0.clone()).collect();
    let (mut visits, places) = visits(&roots, |node| slot(node).is_some(), is_end);
    for (root, seed) in seeds {
        places.get(&root.address()).inspect(|&&at| visits[at].add(seed.clone()));
    }
    // The nearest to a variable goes first, so a layer's weights are done before the sweep goes on to the layer below.
    let turn = |visit: &Visit, at: usize| (visit.waiting == 0).then_some((Reverse(visit.depth), at));
    let mut ready: BinaryHeap<_> = visits.iter().enumerate().filter_map(|(at, visit)| turn(visit, at)).collect();
    // Every cotangent so far, in a chain that makes a graph take them in this order.
    let mut timeline: Option<Expr> = None;
    let mut found: FxHashMap<usize, (usize, Expr)> = FxHashMap::default();
    for time in 0.. {
        check_stop()?;
        let Some((_, at)) = ready.pop() else { break };
        let visit = &mut visits[at];
        let (node, edges, cotangent) = (visit.node.clone(), std::mem::take(&mut visit.edges), visit.cotangent.take());
        if let Some(g) = &cotangent {
            let timed = timeline.map_or_else(|| g.clone(), |earlier| g.marked(Mark::After, &[&earlier]));
            if let Some(slot) = slot(&node) {
                let total = found.get(&slot).map_or_else(|| timed.clone(), |earlier| &earlier.1 + &timed);
                found.insert(slot, (time, total));
            }
            timeline = Some(timed);
        }
        let positions: Vec<usize> = edges.iter().map(|edge| edge.0).collect();
        let parts = match (&visit.body, cotangent, &node.primitive) {
            (Some(body), ..) => body.pull(&node, &visit.arrived, &positions)?,
            (_, Some(g), Primitive::Outcome(_) | Primitive::History) => {
                edges.iter().for_each(|edge| visits[edge.1].arrived.push((node.clone(), g.clone())));
                Vec::new()
            }
            (_, Some(g), &Primitive::Concatenate(axis)) => pull_parts(&node, axis.into(), &positions, &g),
            (_, Some(g), _) => positions.iter().map(|&position| pull(&node, position, &g)).collect::<Result<_, _>>()?,
            (_, None, _) => Vec::new(),
        };
        for ((_, source), part) in edges.into_iter().zip(parts.into_iter().chain(std::iter::repeat(None))) {
            part.into_iter().for_each(|part| visits[source].add(part));
            visits[source].waiting -= 1;
            ready.extend(turn(&visits[source], source));
        }
    }
    let mut found: Vec<_> = found.into_iter().collect();
    found.sort_unstable_by_key(|(_, (time, _))| *time);
    Ok(found.into_iter().map(|(slot, (_, total))| (slot, total)).collect())
}
