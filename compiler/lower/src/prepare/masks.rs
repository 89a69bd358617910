//! Moves light work on masked elements in front of the mask, so that the elements need no temporary.
//!
//! `x[m] + y[m]` becomes `(x + y)[m]`, and `x[m].max()` becomes `where(m, x, -inf).max()`. A float sum stays as it is, since
//! its order follows the positions of its terms.

use super::nodes::Nodes;
use lanevm_graph::{Graph, Node, NodeId, Primitive};
use lanevm_isa::Op;

/// The costliest instruction that is moved, in additions. It then runs for elements that the mask drops, too.
const MAX_COST: u32 = 4;

/// `graph` with that work moved, if it has a mask. In a loop, the work could draw a mask inside that was made once.
pub(super) fn sink(graph: &Graph) -> Option<Graph> {
    let has = |test: fn(&Primitive) -> bool| graph.nodes.iter().any(|node| test(&node.primitive));
    if !has(|own| *own == Primitive::Compress) || has(|own| matches!(own, Primitive::Recurrence { .. })) {
        return None;
    }
    let mut moved = Graph { nodes: Vec::new(), labels: Vec::new(), ..graph.clone() };
    // A root counts as shared.
    let (mut user, mut is_shared) = (vec![None; graph.nodes.len()], vec![false; graph.nodes.len()]);
    moved.roots_mut().for_each(|id| is_shared[id.index()] = true);
    for (position, node) in graph.nodes.iter().enumerate() {
        for source in node.sources.iter().map(|source| source.index()) {
            is_shared[source] |= user[source].replace(position).is_some_and(|other| other != position);
        }
    }
    let (mut nodes, mut new) = (Nodes::default(), Vec::<NodeId>::with_capacity(graph.nodes.len()));
    for (position, old) in graph.nodes.iter().enumerate() {
        let node = Node { sources: old.sources.iter().map(|source| new[source.index()]).collect(), ..old.clone() };
        let owns_arrays =
            old.sources.iter().all(|&source| graph[source].shape.is_empty() || !is_shared[source.index()]);
        let node = owns_arrays.then(|| before_mask(&mut nodes, &node)).flatten().unwrap_or(node);
        new.push(nodes.push(node));
        graph.labels.get(position).inspect(|&label| moved.labels.resize(nodes.graph.nodes.len(), label.clone()));
    }
    moved.roots_mut().for_each(|id| *id = new[id.index()]);
    Some(Graph { nodes: nodes.graph.nodes, ..moved }.without_dead_nodes().debug_verified("moving masks"))
}

/// A node with the value of `node`, whose work comes before the mask that all its arrays have passed.
fn before_mask(nodes: &mut Nodes, node: &Node<NodeId>) -> Option<Node<NodeId>> {
    let mut mask = None;
    let mut unmasked = |&source: &NodeId| match &nodes.graph[source] {
        own if own.shape.is_empty() => Some(source),
        Node { primitive: Primitive::Compress, sources, .. } => {
            (*mask.get_or_insert(sources[1]) == sources[1]).then_some(sources[0])
        }
        _ => None,
    };
    let sources: Vec<NodeId> = node.sources.iter().map(&mut unmasked).collect::<Option<_>>()?;
    let mask = mask?;
    let shape = nodes.graph[mask].shape.clone();
    let map =
        |op, sources: &[NodeId]| Node { primitive: Primitive::Map(op), sources: sources.into(), ty: node.ty, shape };
    match node.primitive {
        Primitive::Map(op) if lanevm_target::cost(op) <= MAX_COST => {
            let sources = [nodes.push(map(op, &sources)), mask][..].into();
            Some(Node { primitive: Primitive::Compress, sources, ..node.clone() })
        }
        Primitive::Reduce(op, _) if !op.is_ordered(node.ty) => {
            let primitive = Primitive::Constant(op.identity(node.ty));
            let identity =
                nodes.push(Node { primitive, sources: [][..].into(), ty: node.ty, shape: Default::default() });
            Some(Node { sources: [nodes.push(map(Op::Sel, &[mask, sources[0], identity]))][..].into(), ..node.clone() })
        }
        _ => None,
    }
}
