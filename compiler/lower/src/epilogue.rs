//! Finds the work on a product's result that is done as each tile is stored: a bias, an activation, a residual.

use crate::cut::keeps_places;
use lanevm_graph::{Graph, NodeId, Primitive};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;

/// The most nodes after a product that are looked at.
const MAX_NODES: usize = 64;

/// Each node through which alone a product is used, and that is computed element by element from it; with the product.
/// Of several such, it is the last.
pub(crate) fn epilogues(graph: &Graph, roots: &[bool]) -> FxHashMap<NodeId, NodeId> {
    let ids = (0..graph.nodes.len() as u32).map(NodeId);
    let products: Vec<NodeId> =
        ids.clone().filter(|&id| matches!(graph[id].primitive, Primitive::Product(_))).collect();
    let (mut found, mut users) =
        (FxHashMap::default(), vec![Vec::new(); if products.is_empty() { 0 } else { roots.len() }]);
    for id in ids.filter(|_| !products.is_empty()) {
        graph[id].sources.iter().for_each(|source| users[source.index()].push(id));
    }
    // Of two products that meet, the later takes what follows, since the other's result is ready by then.
    let mut taken = vec![false; users.len()];
    for &product in products.iter().rev() {
        let (mut pending, mut passed, mut kept) = (BTreeSet::from([product]), Vec::new(), 0);
        while let Some(id) = pending.pop_first().filter(|_| passed.len() < MAX_NODES) {
            let node = &graph[id];
            let in_place = match node.primitive {
                Primitive::View(_) => keeps_places(node) && volume(graph, id) == volume(graph, product),
                _ => id == product || node.primitive == Primitive::Reshape || node.primitive.is_elementwise(),
            };
            if !in_place || taken[id.index()] {
                break;
            }
            passed.push(id);
            if pending.is_empty() && (node.primitive.is_elementwise() || roots[id.index()]) {
                kept = passed.len();
            }
            if roots[id.index()] {
                break;
            }
            pending.extend(&users[id.index()]);
        }
        passed[..kept].iter().for_each(|id| taken[id.index()] = true);
        found.extend((kept > 1).then(|| (passed[kept - 1], product)));
    }
    found
}

fn volume(graph: &Graph, id: NodeId) -> lanevm_graph::Formula {
    lanevm_graph::Formula::product(graph[id].shape.iter().map(AsRef::as_ref))
}
