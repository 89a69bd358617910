//! How an array that is not row-major lies in memory, and how a result may.

use crate::{Affine, Graph, Node, NodeId, Primitive};
use lanevm_isa::MAX_RANK;
use smallvec::SmallVec;

/// What a program assumes about an array's strides, whose values are bound at launch.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    /// The axes, from that of the widest stride to that of the narrowest.
    pub order: SmallVec<[u8; MAX_RANK]>,
    /// Whether the narrowest stride is 1.
    pub is_unit: bool,
}

type Order = SmallVec<[u8; MAX_RANK]>;

impl Graph {
    /// If the one result is element-wise work on operands whose axes all lie in the same order, and that is not row-major,
    /// this transposes the result to that order too. It returns the order, from the widest stride to the narrowest.
    pub fn keep_order(&mut self) -> Option<Order> {
        let &[(_, result)] = &self.results[..] else { return None };
        // For each node: the order that it asks for. One that repeats its elements asks for none.
        let mut orders: Vec<Option<Order>> = Vec::new();
        for (position, node) in self.nodes[..=result.index()].iter().enumerate() {
            let row_major: Order = (0..node.shape.len() as u8).collect();
            let mut asked = node.sources.iter().map(|source| orders[source.index()].as_ref());
            let order = match &node.primitive {
                _ if row_major.is_empty() => None,
                Primitive::View(subscripts) => asked.next().flatten().and_then(|order| viewed(node, subscripts, order)),
                primitive if primitive.is_elementwise() => {
                    asked.flatten().cloned().reduce(|one, other| if one == other { one } else { row_major.clone() })
                }
                _ => Some(self.layout(NodeId(position as u32)).map_or(row_major, |layout| layout.order.clone())),
            };
            orders.push(order);
        }
        // A mere view is most likely there to be copied into row-major order.
        let order = orders.pop()?.filter(|order| !order.is_sorted() && self[result].primitive.is_elementwise())?;
        let place = |axis| order.iter().position(|&own| usize::from(own) == axis).map(Affine::along);
        let primitive = Primitive::View((0..order.len()).map(place).collect::<Option<_>>()?);
        let shape = order.iter().map(|&axis| self[result].shape[usize::from(axis)].clone()).collect();
        self.nodes.push(Node { primitive, sources: [result][..].into(), ty: self[result].ty, shape });
        self.results[0].1 = NodeId(self.nodes.len() as u32 - 1);
        Some(order)
    }
}

/// The order of a view's axes, if those of its source lie in `order`.
fn viewed(view: &Node<NodeId>, subscripts: &[Affine], order: &Order) -> Option<Order> {
    let mut keys: SmallVec<[usize; MAX_RANK]> = SmallVec::new();
    for (axis, size) in view.shape.iter().enumerate() {
        let follows = |&own: &u8| subscripts[usize::from(own)].steps.iter().any(|step| usize::from(step.0) == axis);
        let followed = order.iter().rposition(follows);
        keys.push(followed.or((size.size() == Some(1)).then(|| keys.last().copied().unwrap_or(0)))?);
    }
    let mut sorted: Order = (0..keys.len() as u8).collect();
    sorted.sort_by_key(|&axis| keys[usize::from(axis)]);
    Some(sorted)
}
