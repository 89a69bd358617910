//! Chooses the nodes that become stages, and so are computed once.

use crate::budget::Budget;
use crate::copies::{are_too_many, copies};
use crate::epilogue::epilogues;
use lanevm_graph::{Graph, Node, NodeId, Primitive};
use lanevm_isa::Op;
use rustc_hash::FxHashMap;

/// The most work, in additions, that several stages each repeat. Sharing may cost a store and a load for each
/// element, out of cache; this admits `(x - mean) / deviation` and no math instruction.
const SHARED_LIMIT: u32 = 12;

/// The most work that is repeated for each element that a value is broadcast to: a load, a cast and a scaling.
const BROADCAST_LIMIT: u32 = 4;

/// The most work that is repeated to avoid a temporary of a broadcast's size. With no limit, a long chain of such
/// values would take quadratic time.
const EXPANDED_LIMIT: u32 = 1024;

/// The most steps that such a value may take, since views cost nothing.
const EXPANDED_STEPS: u32 = 4 * EXPANDED_LIMIT;

/// Rows that are pieced together from repeats are stored once they are copied this often, and then move whole.
const MANY_COPIES: usize = 8;

const LOAD_COST: u32 = 1;
const GATHER_COST: u32 = 2;
const SUBSCRIPT_COST: u32 = 5;
const SEAM_COST: u32 = 1;
const INTEGER_POWER_COST: u32 = 40;

/// What is decided for each node.
#[derive(Clone)]
pub(crate) struct Cuts {
    pub is_stage: Vec<bool>,
    /// The work for one element, from the inputs and the stages before it.
    pub costs: Vec<u32>,
    /// The stages that are best computed with a product, each with that.
    pub epilogues: FxHashMap<NodeId, NodeId>,
}

/// Which stages would compute a node, were it not one itself. A node that moves elements counts as a stage here, since
/// what is behind two of those is computed at two places.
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

/// Whether `user` reads each element of its source at `position` for more than one of its own.
fn repeats(graph: &Graph, user: &Node<NodeId>, position: usize) -> bool {
    let source = &graph[user.sources[position]];
    match &user.primitive {
        Primitive::View(view) => long_axes(user) > view.iter().filter(|subscript| !subscript.steps.is_empty()).count(),
        Primitive::Reshape | Primitive::Concatenate(_) | Primitive::Outcome(_) | Primitive::Call(_) => false,
        Primitive::Product(_) => {
            position == 1 && graph[user.sources[0]].shape[source.shape.len() - 2].size() != Some(1)
        }
        Primitive::Scatter(_) => position > 0 && long_axes(&graph[user.sources[1]]) > long_axes(source),
        _ => long_axes(user) > long_axes(source),
    }
}

/// The source of `user`, if that is a view which copies it many times, and its rows are made of repeats, as in a `tile`.
fn tiled_rows(graph: &Graph, user: &Node<NodeId>) -> Option<NodeId> {
    let Primitive::View(view) = &user.primitive else { return None };
    let rows = &graph[user.sources[0]];
    let pieces = &graph[*rows.sources.first().filter(|_| rows.primitive == Primitive::Reshape)?];
    let is_followed = |axis: usize| view.iter().flat_map(|at| &at.steps).any(|step| usize::from(step.0) == axis);
    let mut repeated = user.shape.iter().enumerate().rev().skip(1).filter(|&(axis, _)| !is_followed(axis));
    let is_pieced = matches!(pieces.primitive, Primitive::View(_))
        && repeats(graph, pieces, 0)
        && pieces.shape.last() != rows.shape.last();
    (is_pieced && repeated.any(|(_, copies)| copies.size().is_none_or(|copies| copies >= MANY_COPIES)))
        .then_some(user.sources[0])
}

/// Whether the node only adds or drops axes, so that its users find each element where its source's users do.
pub(crate) fn keeps_places(node: &Node<NodeId>) -> bool {
    let Primitive::View(view) = &node.primitive else { return false };
    let axes = view.iter().flat_map(|subscript| &subscript.steps);
    view.iter().all(|subscript| subscript.start.size() == Some(0) && subscript.steps.len() <= 1)
        && axes.clone().all(|step| step.1 == 1)
        && axes.is_sorted_by(|a, b| a.0 < b.0)
}

/// The node whose elements `id` has, through views and reshapes.
fn behind_moves(graph: &Graph, mut id: NodeId, budget: &Budget) -> NodeId {
    while matches!(graph[id].primitive, Primitive::View(_) | Primitive::Reshape) && budget.spend(1) {
        id = graph[id].sources[0];
    }
    id
}

/// Whether a user can compute the node's elements one by one, as it needs them.
fn is_fusible(node: &Node<NodeId>) -> bool {
    node.primitive.is_elementwise() || moves_elements(node) || matches!(node.primitive, Primitive::Outcome(_))
}

fn moves_elements(node: &Node<NodeId>) -> bool {
    matches!(node.primitive, Primitive::View(_) | Primitive::Reshape | Primitive::Concatenate(_) | Primitive::Gather)
}

/// Whether the node is a stage whatever it costs.
fn needs_stage(node: &Node<NodeId>) -> bool {
    (!node.sources.is_empty() && !is_fusible(node)) || matches!(node.primitive, Primitive::Recurrence { .. })
}

/// For each node, whether it has more axes than any array that it is computed from.
pub(crate) fn expanded(graph: &Graph) -> Vec<bool> {
    let mut expanded: Vec<bool> = Vec::with_capacity(graph.nodes.len());
    for node in &graph.nodes {
        let grown = |at: usize| expanded[node.sources[at].index()] || repeats(graph, node, at);
        expanded.push(is_fusible(node) && (0..node.sources.len()).all(grown));
    }
    expanded
}

/// What `of` gives for the sources of one element, together: for one part of a concatenation, else for each source once.
fn over_sources(node: &Node<NodeId>, of: impl Fn(&NodeId) -> u32) -> u32 {
    match node.primitive {
        Primitive::Concatenate(_) | Primitive::Recurrence { .. } | Primitive::Call(_) => {
            node.sources.iter().map(of).max().unwrap_or(0)
        }
        _ => {
            let distinct = node.sources.iter().enumerate().filter(|&(at, source)| !node.sources[..at].contains(source));
            distinct.fold(0, |sum, (_, source)| sum.saturating_add(of(source)))
        }
    }
}

/// Chooses the stages. The nodes `recomputed` are not among them, if that can be afforded.
pub(crate) fn cuts(graph: &Graph, recomputed: &[NodeId], budget: &Budget) -> Cuts {
    let count = graph.nodes.len();
    let (mut users, mut broadcast) = (vec![Users::None; count], vec![false; count]);
    let (mut required, mut lenient) = (vec![false; count], vec![false; count]);
    let taken_by_loops =
        graph.nodes.iter().filter(|node| matches!(node.primitive, Primitive::Recurrence { .. } | Primitive::Call(_)));
    let taken_by_loops = taken_by_loops.flat_map(|node| node.sources.iter().copied());
    graph.stored().chain(taken_by_loops).for_each(|id| required[id.index()] = true);
    graph
        .stored()
        .chain(graph.checks.iter().map(|check| check.1))
        .for_each(|id| users[id.index()] = Users::One(id.index()));
    // A tile loads each element of a left operand many times over, so that is in memory, where it was computed.
    for product in graph.nodes.iter().filter(|node| matches!(node.primitive, Primitive::Product(_))) {
        let mut source = behind_moves(graph, product.sources[0], budget);
        // Integers are copied anyway, and may change their sign on the way.
        if let &Node { primitive: Primitive::Map(Op::Cvt), ref sources, ty, .. } = &graph[source]
            && ty.is_integer()
            && graph[sources[0]].ty.bytes() == ty.bytes()
        {
            source = behind_moves(graph, sources[0], budget);
        }
        required[source.index()] |= !graph[source].sources.is_empty();
    }
    graph.nodes.iter().filter_map(|node| tiled_rows(graph, node)).for_each(|id| required[id.index()] = true);
    let epilogues = epilogues(graph, &required);
    epilogues.keys().for_each(|id| required[id.index()] = true);
    recomputed.iter().for_each(|id| lenient[id.index()] = true);
    let expanded = expanded(graph);

    // From the results back, take every node that would be computed more than once for a stage.
    for (position, node) in graph.nodes.iter().enumerate().rev().take_while(|_| budget.spend(0)) {
        let is_view = matches!(node.primitive, Primitive::View(_));
        required[position] |= needs_stage(node);
        let candidate = !is_view && (required[position] || broadcast[position] || users[position] == Users::Many);
        let moved = moves_elements(node) && !keeps_places(node) && users[position] != Users::Many;
        let user = if candidate || moved { Users::One(position) } else { users[position] };
        for (at, &source) in node.sources.iter().enumerate() {
            // A gather reads its array at another place than its indices, which may come from that array.
            let elsewhere = at == 0 && node.primitive == Primitive::Gather;
            users[source.index()].add(if elsewhere { Users::One(count + position) } else { user });
            // A search makes two passes over a short line.
            if matches!(node.primitive, Primitive::Position(..)) {
                users[source.index()] = Users::Many;
            }
            broadcast[source.index()] |= repeats(graph, node, at) || (is_view && broadcast[position]);
            lenient[source.index()] |= lenient[position] && expanded[source.index()];
        }
    }

    let (copies, mut steps, mut is_table) = (copies(graph, &required), vec![0_u32; count], vec![false; count]);
    // From the inputs on, keep those that cost too much to repeat.
    let mut cuts = Cuts { is_stage: vec![false; count], costs: vec![0; count], epilogues };
    for (position, node) in graph.nodes.iter().enumerate().take_while(|_| budget.spend(0)) {
        let of = |source: &NodeId| if cuts.is_stage[source.index()] { LOAD_COST } else { cuts.costs[source.index()] };
        let own = match node.primitive {
            Primitive::Map(op) => lanevm_target::cost(op),
            Primitive::IntegerPower => INTEGER_POWER_COST,
            Primitive::Input { .. } | Primitive::Array(_) => LOAD_COST,
            Primitive::Gather => GATHER_COST,
            Primitive::Bounded(..) => SUBSCRIPT_COST,
            Primitive::Reshape | Primitive::Concatenate(_) | Primitive::Require(_) => SEAM_COST,
            _ => 0,
        };
        let cost = over_sources(node, of).saturating_add(own);
        let own_steps = over_sources(node, |source| steps[source.index()]).saturating_add(1);
        let widens = node.primitive == Primitive::Map(Op::Cvt) && graph[node.sources[0]].ty.is_half();
        is_table[position] = match node.primitive {
            Primitive::View(_) | Primitive::Reshape => is_table[node.sources[0].index()],
            _ => matches!(node.primitive, Primitive::Array(_)) || (widens && is_table[node.sources[0].index()]),
        };
        // A product packs a table at compile time.
        let is_repeated = lenient[position] || is_table[position];
        let too_long = are_too_many(copies[position], own_steps) && (!is_repeated || own_steps > EXPANDED_STEPS);
        let limit = match (broadcast[position], users[position]) {
            _ if is_repeated => EXPANDED_LIMIT,
            (true, _) if long_axes(node) == 0 => 0,
            (true, _) => BROADCAST_LIMIT,
            (_, Users::Many) => SHARED_LIMIT,
            _ => u32::MAX,
        };
        let is_view = matches!(node.primitive, Primitive::View(_));
        let optional = is_fusible(node) && (!is_view || cuts.epilogues.contains_key(&NodeId(position as u32)));
        cuts.is_stage[position] = needs_stage(node) || too_long || (optional && (required[position] || cost > limit));
        cuts.costs[position] = cost;
        steps[position] = if cuts.is_stage[position] { 1 } else { own_steps };
    }
    cuts
}
