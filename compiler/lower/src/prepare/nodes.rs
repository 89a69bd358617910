//! The nodes of a graph that is being rebuilt.

use super::constants;
use lanevm_graph::{Affine, Graph, Node, NodeId, Primitive, Shape};
use rustc_hash::FxHashMap;

#[derive(Default)]
pub(super) struct Nodes {
    pub graph: Graph,
    known: FxHashMap<Node<NodeId>, NodeId>,
    /// The bytes of constants that may still be computed.
    allowance: usize,
}

/// The subscripts of a view that changes nothing.
pub(super) fn identity(shape: &Shape) -> Vec<Affine> {
    (0..shape.len())
        .map(|axis| if shape[axis].size() == Some(1) { Affine::at(0) } else { Affine::along(axis) })
        .collect()
}

impl Nodes {
    /// No nodes yet. Constants are computed, up to `allowance` bytes in all.
    pub fn folding(allowance: usize) -> Nodes {
        Nodes { allowance, ..Nodes::default() }
    }

    /// Adds `node`, even if an equal one is there.
    pub fn push(&mut self, node: Node<NodeId>) -> NodeId {
        self.graph.nodes.push(node);
        NodeId(self.graph.nodes.len() as u32 - 1)
    }

    /// Adds `node`, or its value if that is a constant worth computing now, unless an equal one is there.
    pub fn add(&mut self, node: Node<NodeId>) -> NodeId {
        if let Some(&known) = self.known.get(&node) {
            return known;
        }
        let folded = constants::fold(&self.graph, &node, &mut self.allowance);
        let id = self.push(folded.unwrap_or_else(|| node.clone()));
        *self.known.entry(node).or_insert(id)
    }

    /// A view of `source`, which is one of its own source if it is a view.
    pub fn view(&mut self, source: NodeId, shape: Shape, outer: &[Affine]) -> NodeId {
        let (source, inner) = match &self.graph[source] {
            Node { primitive: Primitive::View(inner), sources, .. } => (sources[0], inner.to_vec()),
            node => (source, identity(&node.shape)),
        };
        let subscripts: Vec<Affine> = inner.iter().map(|inner| inner.compose(outer, &shape)).collect();
        if shape == self.graph[source].shape && subscripts == identity(&shape) {
            return source;
        }
        let ty = self.graph[source].ty;
        self.add(Node { primitive: Primitive::View(subscripts.into()), sources: [source][..].into(), ty, shape })
    }
}
