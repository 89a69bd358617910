//! Carries the order in which a [`Primitive::Dense`] or an input with strides stores its axes on to what is computed from it.
//!
//! A convolution's result is a view of an array with its channels last. Arithmetic, padding and pooling of that view
//! become the same on the array, so the next convolution finds it as it needs it, and only the graph's ends transpose.

use super::constants;
use super::nodes::Nodes;
use crate::budget::Budget;
use lanevm_graph::{Affine, AxisSet, Graph, Node, NodeId, Primitive, Shape};
use lanevm_isa::VerifyError;
use smallvec::SmallVec;

/// For each axis as it is stored, the node's own axis.
type Order = SmallVec<[usize; 8]>;

#[derive(Clone)]
struct Stored {
    id: NodeId,
    /// `None` if nothing asks for an order. The axes are then the node's own.
    order: Option<Order>,
}

fn permuted(shape: &Shape, order: &[usize]) -> Shape {
    order.iter().map(|&axis| shape[axis].clone()).collect()
}

fn position(order: &[usize], axis: usize) -> usize {
    order.iter().position(|&own| own == axis).expect("an order has every axis")
}

/// The order of the axes that are left when `axes` are folded.
fn without(order: &[usize], axes: AxisSet) -> Order {
    let kept = order.iter().filter(|&&axis| !axes.contains(axis));
    kept.map(|&axis| axis - axes.iter().filter(|&other| other < axis).count()).collect()
}

struct Arranger<'a> {
    graph: &'a Graph,
    nodes: Nodes,
    /// For each node so far.
    stored: Vec<Stored>,
    /// See [`orders_that_count`].
    order_counts: Vec<bool>,
}

/// For each node, whether anything but views and element-wise work lies between it and the results. A float sum there would
/// follow the order in which the node is stored.
fn orders_that_count(graph: &Graph) -> Vec<bool> {
    let mut counts = vec![false; graph.nodes.len()];
    for (position, node) in graph.nodes.iter().enumerate().rev() {
        let is_plain = node.primitive.is_elementwise() || matches!(node.primitive, Primitive::View(_));
        if counts[position] || !is_plain {
            node.sources.iter().for_each(|source| counts[source.index()] = true);
        }
    }
    counts
}

pub(super) fn arrange(graph: &Graph, budget: &Budget) -> Result<Graph, VerifyError> {
    let nodes = Nodes::folding(constants::allowance(graph));
    let mut arranger = Arranger { graph, nodes, stored: Vec::new(), order_counts: orders_that_count(graph) };
    let mut labels = Vec::new();
    for (position, node) in graph.nodes.iter().enumerate() {
        budget.check()?;
        let stored = match graph.layout(NodeId(position as u32)).filter(|layout| !layout.order.is_sorted()) {
            Some(layout) => arranger.input(node, layout.order.iter().map(|&axis| axis.into()).collect()),
            None => arranger.node(node),
        };
        arranger.stored.push(stored);
        graph.labels.get(position).inspect(|&label| labels.resize(arranger.nodes.graph.nodes.len(), label.clone()));
    }
    let Graph { inputs, results, updates, checks, .. } = graph;
    let (inputs, results, updates, checks) = (inputs.clone(), results.clone(), updates.clone(), checks.clone());
    let (layouts, takes_lengths, seed) = (graph.layouts.clone(), graph.takes_lengths, graph.seed.clone());
    let mut arranged = Graph { inputs, results, updates, checks, layouts, takes_lengths, seed, ..Graph::default() };
    arranged.roots_mut().for_each(|id| *id = arranger.ordered(*id, None));
    graph.labels.first().inspect(|_| labels.resize(arranger.nodes.graph.nodes.len(), None));
    Ok(Graph { nodes: arranger.nodes.graph.nodes, labels, ..arranged })
}

impl Arranger<'_> {
    fn order_of(&self, id: NodeId) -> Order {
        self.stored[id.index()].order.clone().unwrap_or_else(|| (0..self.graph[id].shape.len()).collect())
    }

    /// The node `id` with its axes in the order `wanted`, or else in its own.
    fn ordered(&mut self, id: NodeId, wanted: Option<&Order>) -> NodeId {
        let (shape, present, stored) = (&self.graph[id].shape, self.order_of(id), self.stored[id.index()].id);
        let wanted =
            wanted.filter(|order| order.len() == shape.len()).cloned().unwrap_or_else(|| (0..shape.len()).collect());
        if wanted == present {
            return stored;
        }
        let subscripts: Vec<Affine> = present.iter().map(|&axis| Affine::along(position(&wanted, axis))).collect();
        self.nodes.view(stored, permuted(shape, &wanted), &subscripts)
    }

    /// An input whose axes lie in memory in this `order`.
    fn input(&mut self, node: &Node<NodeId>, order: Order) -> Stored {
        let subscripts: Vec<Affine> = (0..order.len()).map(|axis| Affine::along(position(&order, axis))).collect();
        let input = self.nodes.add(node.clone());
        Stored { id: self.nodes.view(input, permuted(&node.shape, &order), &subscripts), order: Some(order) }
    }

    fn node(&mut self, node: &Node<NodeId>) -> Stored {
        let asked = |source: &NodeId| self.stored[source.index()].order.clone().filter(|order| !order.is_empty());
        // Most operands of an addition agree. Where they do not, the first decides.
        let order = node.sources.iter().find_map(asked);
        let (primitive, own) = match (&node.primitive, &order) {
            (Primitive::View(subscripts), _) => return self.view(node, subscripts),
            (Primitive::Dense, _) => return self.dense(node),
            (primitive, Some(order)) if primitive.is_elementwise() => (primitive.clone(), order.clone()),
            (Primitive::Concatenate(axis), Some(order)) => {
                (Primitive::Concatenate(position(order, usize::from(*axis)) as u8), order.clone())
            }
            (Primitive::Reduce(op, axes), Some(order)) => {
                let folded: AxisSet = axes.iter().map(|axis| position(order, axis)).collect();
                (Primitive::Reduce(*op, folded), without(order, *axes))
            }
            (&Primitive::Position(op, axis), Some(order)) => {
                let axis = usize::from(axis);
                (Primitive::Position(op, position(order, axis) as u8), without(order, [axis].into_iter().collect()))
            }
            _ => {
                let sources = node.sources.iter().map(|&source| self.ordered(source, None)).collect();
                return Stored { id: self.nodes.add(Node { sources, ..node.clone() }), order: None };
            }
        };
        let sources = node.sources.iter().map(|&source| self.ordered(source, order.as_ref())).collect();
        let id = self.nodes.add(Node { primitive, sources, ty: node.ty, shape: permuted(&node.shape, &own) });
        Stored { id, order: Some(own) }
    }

    /// A view's axes follow those of its source. One that repeats its source asks for no order.
    fn view(&mut self, node: &Node<NodeId>, subscripts: &[Affine]) -> Stored {
        let (source, rank) = (node.sources[0], node.shape.len());
        let subscripts: Vec<&Affine> = self.order_of(source).iter().map(|&axis| &subscripts[axis]).collect();
        let (mut keys, mut repeats) = (Vec::<usize>::new(), false);
        for axis in 0..rank {
            let followed = subscripts.iter().rposition(|own| own.steps.iter().any(|step| usize::from(step.0) == axis));
            repeats |= followed.is_none() && node.shape[axis].size() != Some(1);
            keys.push(followed.or(keys.last().copied()).unwrap_or(0));
        }
        let asks = self.stored[source.index()].order.is_some() && !repeats;
        let mut order: Order = (0..rank).collect();
        order.sort_by_key(|&axis| asks.then_some(keys[axis]));
        let (shape, renamed): (_, Vec<Affine>) =
            (permuted(&node.shape, &order), (0..rank).map(|axis| Affine::along(position(&order, axis))).collect());
        let subscripts: Vec<Affine> = subscripts.iter().map(|own| own.compose(&renamed, &shape)).collect();
        Stored { id: self.nodes.view(self.stored[source.index()].id, shape, &subscripts), order: asks.then_some(order) }
    }

    fn dense(&mut self, node: &Node<NodeId>) -> Stored {
        let mut id = self.ordered(node.sources[0], None);
        let source = &self.nodes.graph[id];
        if matches!(&source.primitive, Primitive::View(view) if !is_in_order(view)) {
            // An image that would only be turned back is left as it lies. This node's position is the next.
            if node.shape.len() > 2 && !self.order_counts[self.stored.len()] {
                return self.stored[node.sources[0].index()].clone();
            }
            id = self.nodes.add(Node { sources: [id][..].into(), ..node.clone() });
        }
        Stored { id, order: Some((0..node.shape.len()).collect()) }
    }
}

/// Whether a view walks its source's axes in their order, and the last one element at a time.
fn is_in_order(view: &[Affine]) -> bool {
    let steps = view.iter().flat_map(|subscript| &subscript.steps);
    steps.clone().is_sorted_by(|a, b| a.0 < b.0) && steps.last().is_none_or(|step| step.1 == 1)
}
