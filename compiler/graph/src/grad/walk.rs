//! Walks over nodes without recursion, and copies those that depend on some of them.

use super::Mark;
use crate::expr::Expr;
use crate::nn::Looping;
use crate::{GraphError, Primitive, Tensor};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;

/// The source that a graph takes in at `position`, when it takes in `node`.
pub(crate) fn flattened(node: &Expr, position: usize) -> Option<&Expr> {
    match node.primitive {
        Primitive::Mark(Mark::After) => node.sources.iter().rev().nth(position),
        Primitive::Mark(_) => node.sources[..1].get(position),
        // A count comes before the nodes that have it as a length.
        Primitive::Check(_) if matches!(node.sources[1].primitive, Primitive::Count(_)) => {
            node.sources.iter().rev().nth(position)
        }
        _ => node.sources.get(position),
    }
}

/// Each node that `next` leads to from `roots`, once, after those that it leads to.
pub(super) fn in_order(roots: &[Expr], mut next: impl FnMut(&Expr) -> Vec<Expr>) -> Vec<Expr> {
    let (mut order, mut seen) = (Vec::new(), FxHashSet::default());
    let mut pending: Vec<(Expr, bool)> = roots.iter().rev().map(|root| (root.clone(), false)).collect();
    while let Some((node, opened)) = pending.pop() {
        if opened {
            order.push(node);
        } else if seen.insert(node.address()) {
            let sources = next(&node);
            pending.push((node, true));
            pending.extend(sources.into_iter().rev().map(|source| (source, false)));
        }
    }
    order
}

/// The nodes of the graph of `results`.
pub(super) fn computed(results: &[Tensor]) -> Vec<Expr> {
    let roots: Vec<Expr> = results.iter().filter_map(|result| result.value.as_ref().ok()?.array().ok()).collect();
    in_order(&roots, |node| (0..).map_while(|position| flattened(node, position)).cloned().collect())
}

/// The nodes between some *entries* and some roots.
pub(super) struct Region {
    /// Sources first.
    pub nodes: Vec<Expr>,
    members: FxHashSet<usize>,
    /// The serial numbers of the loops among them.
    pub loops: BTreeSet<u64>,
}

/// The copy of each node of a [`Region`], by its address.
pub(super) struct Copies(FxHashMap<usize, Expr>);

impl Copies {
    /// A node outside the region is its own copy.
    pub fn of(&self, node: &Expr) -> Expr {
        self.0.get(&node.address()).unwrap_or(node).clone()
    }
}

impl Region {
    pub fn new(roots: &[Expr], is_entry: impl Fn(&Expr) -> bool) -> Region {
        let all = in_order(roots, |node| if is_entry(node) { Vec::new() } else { node.sources.to_vec() });
        let (mut members, mut loops, mut known) = (FxHashSet::default(), BTreeSet::new(), None);
        // What a loop carries has no source, but belongs wherever the loop does.
        while known.replace(loops.len()) != Some(loops.len()) {
            for node in &all {
                let is_member = match node.primitive {
                    _ if is_entry(node) => true,
                    Primitive::Carried { serial, .. } => loops.contains(&serial),
                    // Shapes name a count, so it stays the one that they name.
                    Primitive::Count(_) => false,
                    _ => node.sources.iter().any(|source| members.contains(&source.address())),
                };
                if is_member && members.insert(node.address()) {
                    loops.extend(if let Primitive::Recurrence { serial, .. } = node.primitive {
                        Some(serial)
                    } else {
                        None
                    });
                }
            }
        }
        Region { nodes: all.into_iter().filter(|node| members.contains(&node.address())).collect(), members, loops }
    }

    pub fn contains(&self, node: &Expr) -> bool {
        self.members.contains(&node.address())
    }

    /// Copies the nodes, and makes new loops of the loops. `replace` gives what stands for an entry, and `finish` what
    /// stands for any other node, from it and its plain copy.
    pub fn copy(
        &self,
        mut replace: impl FnMut(&Expr) -> Result<Option<Expr>, GraphError>,
        finish: impl Fn(&Expr, Expr) -> Result<Expr, GraphError>,
    ) -> Result<Copies, GraphError> {
        let renamed: FxHashMap<u64, u64> = self.loops.iter().map(|&old| (old, Looping::new().serial)).collect();
        let mut copies = Copies(FxHashMap::default());
        for node in &self.nodes {
            crate::error::check_stop()?;
            let copy = match replace(node)? {
                Some(replacement) => replacement,
                None => {
                    let mut primitive = node.primitive.clone();
                    if let Primitive::Carried { serial, .. } | Primitive::Recurrence { serial, .. } = &mut primitive {
                        *serial = renamed[serial];
                    }
                    let sources: Vec<Expr> = node.sources.iter().map(|source| copies.of(source)).collect();
                    let sources: Vec<&Expr> = sources.iter().collect();
                    finish(node, Expr::new(primitive, &sources, node.ty, node.shape.clone()))?
                }
            };
            copies.0.insert(node.address(), copy);
        }
        Ok(copies)
    }
}
