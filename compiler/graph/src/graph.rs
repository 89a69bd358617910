//! The flat form of a set of results: each distinct node once, after its sources.

use crate::error::check_stop;
use crate::expr::Expr;
use crate::flatten::Flattener;
use crate::rewrite::{Terms, rules};
use crate::verify::debug_verify;
use crate::{GraphError, Labels, Layout, Node, Primitive, Tensor};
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

/// The inputs and everything that some results depend on, simplified, with common subexpressions merged.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    /// Sources come before their users. None is a check, an update, a mark or a history.
    pub nodes: Vec<Node<NodeId>>,
    /// The inputs' names and nodes, in order of creation.
    pub inputs: Vec<(Arc<str>, NodeId)>,
    /// The results' names and nodes, in the order given.
    pub results: Vec<(Arc<str>, NodeId)>,
    /// The inputs that are updated in place, each with its new value.
    pub updates: Vec<(NodeId, NodeId)>,
    /// Conditions of rank 0 that must hold, each with the message for when it does not.
    pub checks: Vec<(Arc<str>, NodeId)>,
    /// For each node, the [label](Labels) of what it is part of. Empty if there are none.
    pub labels: Vec<Option<Arc<str>>>,
    /// The layout of each input that is not row-major, by its name.
    pub layouts: FxHashMap<Arc<str>, Layout>,
    /// Whether every named length is a parameter, as in a graph that becomes part of a larger program. Otherwise an
    /// input binds each that it can.
    pub takes_lengths: bool,
    /// The name of the input, a `u64` passed by value, that a launch draws at random unless it is given. It is the
    /// program's last argument.
    pub seed: Option<Arc<str>>,
    /// Whether a result may go to an open buffer whatever its lengths, and so has no room to spare.
    pub opens_results: bool,
}

impl Graph {
    /// Flattens `results` and simplifies them by the exact rules, in time linear in the number of nodes.
    ///
    /// # Errors
    /// The first error that a result carries, or a name with two meanings.
    pub fn new(results: &[Tensor]) -> Result<Graph, GraphError> {
        Graph::through(Terms::new(&rules::EXACT), results)
    }

    /// Flattens `results` by adding their nodes to `terms`, whose rules simplify them.
    ///
    /// # Errors
    /// As for [`new`](Self::new).
    pub fn through(terms: Terms, results: &[Tensor]) -> Result<Graph, GraphError> {
        Graph::labelled(terms, results, &Labels::default())
    }

    /// The same, with labels on the nodes.
    ///
    /// # Errors
    /// As for [`new`](Self::new).
    pub fn labelled(terms: Terms, results: &[Tensor], labels: &Labels) -> Result<Graph, GraphError> {
        if results.is_empty() {
            return Err(GraphError::spelling("there is no result to compute"));
        }
        // The roots stay alive to the end, so no address is used twice.
        let roots = results.iter().map(root).collect::<Result<Vec<Expr>, GraphError>>()?;
        debug_verify(&roots, "parsing or importing");
        let mut flattener = Flattener::new(terms);
        let (mut names, mut named) = (FxHashSet::default(), Vec::with_capacity(results.len()));
        let (updating, plain): (Vec<_>, Vec<_>) =
            results.iter().zip(&roots).partition(|(_, root)| root.primitive == Primitive::Update);
        for (position, (result, root)) in plain.iter().enumerate() {
            let unnamed = || if plain.len() == 1 { "out".into() } else { format!("out{position}").into() };
            let name: Arc<str> = result.name.clone().unwrap_or_else(unnamed);
            if !names.insert(name.clone()) {
                return Err(GraphError::spelling(format!("two results are named `{name}`")));
            }
            named.push((name, flattener.flatten(root)?));
        }
        let (mut updated, mut updates) = (FxHashSet::default(), Vec::new());
        for (_, root) in updating {
            let (value, input) = (flattener.flatten(root)?, flattener.flatten(&root.sources[1])?);
            if let (false, Primitive::Input { name, .. }) = (updated.insert(input), &root.sources[1].primitive) {
                return Err(GraphError::spelling(format!("two results update `{name}`")));
            }
            updates.push((input, value));
        }
        let Flattener { terms, inputs, checks, by_address, .. } = flattener;
        let mut inputs: Vec<_> = inputs.into_iter().collect();
        inputs.sort_unstable_by_key(|&(_, (serial, _))| serial);
        let inputs = inputs.into_iter().map(|(name, (_, id))| (name, id)).collect();
        let nodes = terms.into_nodes();
        check_stop()?;
        let labels = labels.spread(&nodes, &by_address);
        check_stop()?;
        let graph = Graph { nodes, inputs, results: named, updates, checks, labels, ..Graph::default() };
        Ok(graph.without_dead_nodes().without_histories().debug_verified("rewriting"))
    }

    /// With each history as one more output of its loop, so that the loop runs once for all.
    fn without_histories(mut self) -> Graph {
        for position in 0..self.nodes.len() {
            let (Primitive::History, &[whole, kept]) =
                (&self.nodes[position].primitive, &self.nodes[position].sources[..])
            else {
                continue;
            };
            let Node { primitive: Primitive::Recurrence { states, .. }, sources, .. } = &mut self.nodes[whole.index()]
            else {
                unreachable!("a history is a recurrence's")
            };
            let outcome = Primitive::Outcome(sources.len() as u32 - *states);
            sources.push(kept);
            self.nodes[position] =
                Node { primitive: outcome, sources: [whole][..].into(), ..self.nodes[position].clone() };
        }
        self
    }

    /// Without what no result, update or check needs. Inputs stay even if nothing reads them, since they are arguments and bind lengths.
    pub fn without_dead_nodes(mut self) -> Graph {
        let mut live = vec![false; self.nodes.len()];
        self.roots_mut().for_each(|id| live[id.index()] = true);
        for (position, node) in self.nodes.iter().enumerate().rev() {
            if live[position] {
                node.sources.iter().for_each(|source| live[source.index()] = true);
            }
        }
        let positions =
            live.iter().scan(0, |kept, &live| Some(NodeId(std::mem::replace(kept, *kept + u32::from(live)))));
        let positions: Vec<NodeId> = positions.collect();
        let mut kept = live.iter();
        self.labels.retain(|_| kept.next() == Some(&true));
        let mut live = live.into_iter();
        self.nodes.retain(|_| live.next() == Some(true));
        self.nodes.iter_mut().flat_map(|node| &mut node.sources).for_each(|id| *id = positions[id.index()]);
        self.roots_mut().for_each(|id| *id = positions[id.index()]);
        self
    }

    /// The layout of the node, if it is an input that has one.
    pub fn layout(&self, id: NodeId) -> Option<&Layout> {
        match &self[id].primitive {
            Primitive::Input { name, by_value: false, .. } => self.layouts.get(name),
            _ => None,
        }
    }

    /// The results, and then the new values of the updated inputs.
    pub fn stored(&self) -> impl Iterator<Item = NodeId> {
        self.results.iter().map(|result| result.1).chain(self.updates.iter().map(|update| update.1))
    }

    /// Every mention of a node outside [`nodes`](Self::nodes).
    pub fn roots_mut(&mut self) -> impl Iterator<Item = &mut NodeId> {
        let named = self.inputs.iter_mut().chain(&mut self.results).chain(&mut self.checks).map(|(_, id)| id);
        named.chain(self.updates.iter_mut().flat_map(|(input, value)| [input, value]))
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
