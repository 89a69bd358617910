//! Bounds how many times fusion writes a node's steps, which keeps a program's size linear in that of its graph.
//!
//! `cut` weighs the time of a launch. By that measure it is free to repeat a view, to read `x[0]` beside `x[:, 0]`, or
//! to repeat a value in each part of a concatenation. Each of those still makes another copy of the steps behind it.

use crate::cut::keeps_places;
use lanevm_graph::{Graph, Node, NodeId, Primitive};

/// A node of at most this many steps is copied for any number of users, as a stencil needs.
const FEW_STEPS: u32 = 32;

/// The most steps that the further copies of a longer node may have together.
const MAX_COPIED_STEPS: u32 = 256;

/// Whether the node needs its sources' elements at other places than its own.
fn changes_places(graph: &Graph, node: &Node<NodeId>) -> bool {
    match &node.primitive {
        Primitive::View(view) => {
            let lengths = graph[node.sources[0]].shape.iter();
            !keeps_places(node)
                || view.iter().zip(lengths).any(|(at, own)| at.steps.is_empty() && own.size() != Some(1))
        }
        primitive => !primitive.is_elementwise(),
    }
}

/// For each node, a bound on the copies that its nearest shared users need. The `required` nodes are stages.
pub(crate) fn copies(graph: &Graph, required: &[bool]) -> Vec<u32> {
    // A copy is told by the user that chooses its place, and by which of that user's sources leads to it.
    let mut latest: Vec<Option<(usize, usize)>> = vec![None; graph.nodes.len()];
    let mut copies = vec![0_u32; graph.nodes.len()];
    for (position, node) in graph.nodes.iter().enumerate().rev() {
        let chooses = required[position] || copies[position] > 1 || changes_places(graph, node);
        let passes_on = matches!(node.primitive, Primitive::View(_)) && !required[position];
        let count = if passes_on { copies[position].max(1) } else { 1 };
        for (at, source) in node.sources.iter().map(|source| source.index()).enumerate() {
            let part = if matches!(node.primitive, Primitive::Concatenate(_)) { at } else { 0 };
            let copy = latest[position].filter(|_| !chooses).or(Some((position, part)));
            if std::mem::replace(&mut latest[source], copy) != copy {
                copies[source] = copies[source].saturating_add(count);
            }
        }
    }
    copies
}

/// Whether so many `copies` of a node of so many `steps` would make the program too long.
pub(crate) fn are_too_many(copies: u32, steps: u32) -> bool {
    steps > FEW_STEPS && copies.saturating_sub(1).saturating_mul(steps) > MAX_COPIED_STEPS
}
