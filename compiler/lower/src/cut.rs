//! Chooses the nodes that become stages, and so are computed once.

use lanevm_graph::{Graph, Node, NodeId, Primitive};

/// The most work, in additions, that several stages each repeat. Sharing may cost a store and a load for each
/// element, out of cache; this admits `(x - mean) / deviation` and no math instruction.
const SHARED_LIMIT: u32 = 12;

/// The most work that is repeated for each element that a value is broadcast to: a load, a cast and a scaling.
const BROADCAST_LIMIT: u32 = 4;

/// The most work that is repeated to avoid a temporary of a broadcast's size. With no limit, a long chain of such
/// values would take quadratic time.
const EXPANDED_LIMIT: u32 = 1024;

const LOAD_COST: u32 = 1;
const INTEGER_POWER_COST: u32 = 40;

/// Which stages would compute a node, were it not one itself.
#[derive(Clone, Copy, PartialEq)]
enum Users {
    None,
    One(usize),
    Many,
}

impl Users {
    fn add(&mut self, other: Users) {
        *self = if *self == Users::None || *self == other { other } else { Users::Many };
    }
}

fn long_axes(node: &Node<NodeId>) -> usize {
    node.shape.iter().filter(|dim| dim.size() != Some(1)).count()
}

/// Whether `user` reads each element of `source` for more than one of its own.
fn repeats(user: &Node<NodeId>, source: &Node<NodeId>) -> bool {
    long_axes(user) > long_axes(source)
}

fn is_elementwise(node: &Node<NodeId>) -> bool {
    matches!(node.primitive, Primitive::Map(_) | Primitive::IntegerPower)
}

/// For each node, whether it has more axes than any array that it is computed from.
pub(crate) fn expanded(graph: &Graph) -> Vec<bool> {
    let mut expanded: Vec<bool> = Vec::with_capacity(graph.nodes.len());
    for node in &graph.nodes {
        let derived = is_elementwise(node) || matches!(node.primitive, Primitive::View(_));
        let grown = |&source: &NodeId| expanded[source.index()] || repeats(node, &graph[source]);
        expanded.push(derived && node.sources.iter().all(grown));
    }
    expanded
}

/// For each node, whether it is a stage. The nodes `recomputed` are not, if that can be afforded.
pub(crate) fn cuts(graph: &Graph, recomputed: &[NodeId]) -> Vec<bool> {
    let count = graph.nodes.len();
    let (mut users, mut broadcast) = (vec![Users::None; count], vec![false; count]);
    let (mut required, mut lenient) = (vec![false; count], vec![false; count]);
    graph.results.iter().for_each(|(_, id)| required[id.index()] = true);
    graph.results.iter().chain(&graph.checks).for_each(|(_, id)| users[id.index()] = Users::One(id.index()));
    recomputed.iter().for_each(|id| lenient[id.index()] = true);
    let expanded = expanded(graph);

    // From the results back, take every node that would be computed more than once for a stage.
    for (position, node) in graph.nodes.iter().enumerate().rev() {
        let is_view = matches!(node.primitive, Primitive::View(_));
        required[position] |= matches!(node.primitive, Primitive::Reduce(..));
        let candidate = !is_view && (required[position] || broadcast[position] || users[position] == Users::Many);
        let user = if candidate { Users::One(position) } else { users[position] };
        for &source in &node.sources {
            users[source.index()].add(user);
            broadcast[source.index()] |= repeats(node, &graph[source]) || (is_view && broadcast[position]);
            lenient[source.index()] |= lenient[position] && expanded[source.index()];
        }
    }

    // From the inputs on, keep those that cost too much to repeat.
    let (mut costs, mut cuts) = (vec![0_u32; count], vec![false; count]);
    for (position, node) in graph.nodes.iter().enumerate() {
        let own = match node.primitive {
            Primitive::Map(op) => op.info().cost,
            Primitive::IntegerPower => INTEGER_POWER_COST,
            Primitive::Input { .. } => LOAD_COST,
            _ => 0,
        };
        let distinct = node.sources.iter().enumerate().filter(|&(at, source)| !node.sources[..at].contains(source));
        let cost = distinct.fold(own, |cost, (_, source)| cost.saturating_add(costs[source.index()]));
        let limit = match (broadcast[position], users[position]) {
            _ if lenient[position] => EXPANDED_LIMIT,
            (true, _) if long_axes(node) == 0 => 0,
            (true, _) => BROADCAST_LIMIT,
            (_, Users::Many) => SHARED_LIMIT,
            _ => u32::MAX,
        };
        cuts[position] = match node.primitive {
            Primitive::Reduce(..) => true,
            _ => is_elementwise(node) && (required[position] || cost > limit),
        };
        costs[position] = if cuts[position] { LOAD_COST } else { cost };
    }
    cuts
}
