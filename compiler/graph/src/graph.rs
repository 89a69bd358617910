//! The flat form of a set of results: each distinct node once, after its sources.

use crate::expr::Expr;
use crate::{GraphError, Node, Primitive, Tensor};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Index;
use std::sync::Arc;

/// A node's position in [`Graph::nodes`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub u32);

impl NodeId {
    /// The position, for tables that have a row for each node.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Everything that some results depend on, with common subexpressions merged.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    /// Sources come before their users. None is a [`Primitive::Check`].
    pub nodes: Vec<Node<NodeId>>,
    /// The inputs' names and nodes, in order of creation.
    pub inputs: Vec<(Arc<str>, NodeId)>,
    /// The results' names and nodes, in the order given.
    pub results: Vec<(Arc<str>, NodeId)>,
    /// Conditions of rank 0 that must hold, each with the message for when it does not.
    pub checks: Vec<(Arc<str>, NodeId)>,
}

impl Graph {
    /// Flattens `results`, in time linear in the number of nodes.
    ///
    /// # Errors
    /// The first error that a result carries, or a name with two meanings.
    pub fn new(results: &[Tensor]) -> Result<Graph, GraphError> {
        if results.is_empty() {
            return Err(GraphError::spelling("there is no result to compute"));
        }
        // The roots stay alive to the end, so no address is used twice.
        let roots = results.iter().map(root).collect::<Result<Vec<Expr>, GraphError>>()?;
        let mut flattener = Flattener::default();
        let mut names = FxHashSet::default();
        for (position, (result, root)) in results.iter().zip(&roots).enumerate() {
            let unnamed = || if results.len() == 1 { "out".into() } else { format!("out{position}").into() };
            let name: Arc<str> = result.name.clone().unwrap_or_else(unnamed);
            if !names.insert(name.clone()) {
                return Err(GraphError::spelling(format!("two results are named `{name}`")));
            }
            let id = flattener.flatten(root)?;
            flattener.graph.results.push((name, id));
        }
        let Flattener { mut graph, inputs, .. } = flattener;
        let mut inputs: Vec<_> = inputs.into_iter().collect();
        inputs.sort_unstable_by_key(|&(_, (serial, _))| serial);
        graph.inputs = inputs.into_iter().map(|(name, (_, id))| (name, id)).collect();
        Ok(graph)
    }
}

impl Index<NodeId> for Graph {
    type Output = Node<NodeId>;

    fn index(&self, id: NodeId) -> &Node<NodeId> {
        &self.nodes[id.index()]
    }
}

fn root(result: &Tensor) -> Result<Expr, GraphError> {
    result.value.as_ref().map_err(|error| GraphError::clone(error))?.array()
}

#[derive(Default)]
struct Flattener {
    graph: Graph,
    by_address: FxHashMap<usize, NodeId>,
    by_value: FxHashMap<Node<NodeId>, NodeId>,
    /// The earliest serial number under each name, and the node.
    inputs: FxHashMap<Arc<str>, (u64, NodeId)>,
    checked: FxHashSet<NodeId>,
}

impl Flattener {
    fn flatten(&mut self, root: &Expr) -> Result<NodeId, GraphError> {
        let mut path = vec![root];
        while let Some(&expr) = path.last() {
            if let Some(source) = expr.sources.iter().find(|source| !self.by_address.contains_key(&source.address())) {
                path.push(source);
                continue;
            }
            let sources = expr.sources.iter().map(|source| self.by_address[&source.address()]).collect();
            let node = Node { primitive: expr.primitive.clone(), sources, ty: expr.ty, shape: expr.shape.clone() };
            let id = self.add(node)?;
            self.by_address.insert(expr.address(), id);
            path.pop();
        }
        Ok(self.by_address[&root.address()])
    }

    fn add(&mut self, node: Node<NodeId>) -> Result<NodeId, GraphError> {
        let next = NodeId(self.graph.nodes.len() as u32);
        let id = match &node.primitive {
            Primitive::Check(message) => {
                if self.checked.insert(node.sources[1]) {
                    self.graph.checks.push((message.clone(), node.sources[1]));
                }
                node.sources[0]
            }
            Primitive::Input { name, serial, .. } => {
                let (earliest, id) = self.inputs.entry(name.clone()).or_insert((*serial, next));
                *earliest = *serial.min(earliest);
                let first = self.graph.nodes.get(id.index()).unwrap_or(&node);
                if (first.ty, &first.shape) != (node.ty, &node.shape) {
                    let (a, b) = (format!("{}{}", first.ty, first.shape), format!("{}{}", node.ty, node.shape));
                    return Err(GraphError::spelling(format!(
                        "two inputs are named `{name}`: one is {a}, the other {b}"
                    )));
                }
                *id
            }
            _ => *self.by_value.entry(node.clone()).or_insert(next),
        };
        if id == next {
            self.graph.nodes.push(node);
        }
        Ok(id)
    }
}
