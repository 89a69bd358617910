//! Finds the loop inside which each node of a graph is computed.

use crate::stage::lengths;
use lanevm_graph::{Dim, Graph, NodeId, Primitive};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// The node that gives each count its value, by serial number.
pub(super) struct Counters(FxHashMap<u64, NodeId>);

impl Counters {
    fn new(graph: &Graph) -> Counters {
        let counter = |(node, id): (&lanevm_graph::Node<NodeId>, u32)| match node.primitive {
            Primitive::Count(serial) => Some((serial, NodeId(id))),
            _ => None,
        };
        Counters(graph.nodes.iter().zip(0..).filter_map(counter).collect())
    }

    /// Those before the node `id` whose counts are among its lengths.
    pub fn needed_by(&self, graph: &Graph, id: NodeId) -> impl Iterator<Item = NodeId> {
        let all = lengths(graph, id).take_while(|_| !self.0.is_empty()).flat_map(|dim| self.of(dim));
        all.filter(move |&counter| counter < id)
    }

    fn of(&self, length: &Dim) -> impl Iterator<Item = NodeId> {
        length.as_ref().counts().into_iter().filter_map(|count| self.0.get(&count.serial).copied())
    }
}

/// For each node, the serial numbers of the loops whose steps it changes with, in rising order. A loop changes with
/// whatever its checks do.
fn open_loops(graph: &Graph, counters: &Counters) -> Vec<SmallVec<[u64; 2]>> {
    let mut is_check = vec![false; graph.nodes.len()];
    graph.checks.iter().for_each(|check| is_check[check.1.index()] = true);
    let mut around_checks: FxHashMap<u64, Vec<u64>> = FxHashMap::default();
    let mut all: Vec<SmallVec<[u64; 2]>> = Vec::with_capacity(graph.nodes.len());
    for (position, node) in graph.nodes.iter().enumerate() {
        let needed = node.sources.iter().copied().chain(counters.needed_by(graph, NodeId(position as u32)));
        let mut open: SmallVec<[u64; 2]> = needed.flat_map(|source| all[source.index()].clone()).collect();
        match node.primitive {
            Primitive::Carried { serial, .. } => open.push(serial),
            Primitive::Recurrence { serial, .. } => {
                open.extend(around_checks.remove(&serial).unwrap_or_default());
                open.retain(|own| *own != serial);
            }
            _ => {}
        }
        open.sort_unstable();
        open.dedup();
        if let (true, [outer @ .., innermost]) = (is_check[position], &open[..]) {
            around_checks.entry(*innermost).or_default().extend(outer);
        }
        all.push(open);
    }
    all
}

/// Where the nodes and the checks of a graph belong.
pub(super) struct Nesting {
    pub counters: Counters,
    /// See [`enclosing_loops`].
    pub loops: Vec<Option<u64>>,
    /// By serial number, the checks that a loop makes in each step and no loop inside it does, as positions among the graph's.
    pub checks: FxHashMap<u64, Vec<usize>>,
}

impl Nesting {
    pub fn new(graph: &Graph) -> Nesting {
        let (counters, mut checks) = (Counters::new(graph), FxHashMap::<u64, Vec<usize>>::default());
        let open = open_loops(graph, &counters);
        for (position, check) in graph.checks.iter().enumerate() {
            open[check.1.index()].last().inspect(|&&serial| checks.entry(serial).or_default().push(position));
        }
        Nesting { loops: enclosing_loops(graph, &counters, &open), counters, checks }
    }
}

/// For each node, the serial number of an outermost loop that computes it, if one does. That is so if the node changes
/// with the steps of that loop or of one inside. A node that only branches need is computed by each of them.
fn enclosing_loops(graph: &Graph, counters: &Counters, open: &[SmallVec<[u64; 2]>]) -> Vec<Option<u64>> {
    // For each node that has a user so far: an outermost branch that holds one, if all are in branches.
    let mut users: Vec<Option<Option<u64>>> = vec![None; graph.nodes.len()];
    let roots = graph.inputs.iter().chain(&graph.checks).map(|root| root.1).chain(graph.stored());
    roots.for_each(|id| users[id.index()] = Some(None));
    // For each loop so far: the outermost that is or holds it, and whether that is a branch.
    let mut outermost: FxHashMap<u64, (u64, bool)> = FxHashMap::default();
    let mut enclosing = vec![None; graph.nodes.len()];
    for (position, node) in graph.nodes.iter().enumerate().rev() {
        let around = match open[position].last() {
            Some(serial) => Some(outermost.get(serial).copied().unwrap_or((*serial, false))),
            None => users[position].flatten().map(|branch| (branch, true)),
        };
        enclosing[position] = around.map(|(serial, _)| serial);
        let (mut first_values, mut inside) = (node.sources.len(), around);
        if let Primitive::Recurrence { serial, states, .. } = node.primitive {
            let own = around.unwrap_or((serial, node.primitive.as_branch().is_some()));
            outermost.insert(serial, own);
            (first_values, inside) = (states as usize, Some(own));
        }
        let (before, after) = node.sources.split_at(first_values);
        // A loop waits only for its own count. The lengths of its next states may be counted inside it.
        let counted: SmallVec<[NodeId; 2]> = match &node.primitive {
            Primitive::Recurrence { count, .. } => counters.of(count).collect(),
            _ => counters.needed_by(graph, NodeId(position as u32)).collect(),
        };
        let before = before.iter().copied().chain(counted);
        for (source, place) in before.map(|id| (id, around)).chain(after.iter().map(|&id| (id, inside))) {
            let branch = place.and_then(|(serial, is_branch)| is_branch.then_some(serial));
            let known = &mut users[source.index()];
            *known = Some(branch.filter(|_| known.is_none_or(|known| known.is_some())));
        }
    }
    enclosing
}
