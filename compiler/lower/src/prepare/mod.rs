//! Changes to a graph that come before its stages are chosen. None changes a value.

mod constants;
mod layout;
mod loops;
mod nodes;

pub(crate) use loops::{Loop, unnest};

use lanevm_graph::{Graph, Primitive};
use std::borrow::Cow;

/// `graph` with its layouts chosen and its small constants computed.
pub(crate) fn prepare(graph: &Graph) -> Cow<'_, Graph> {
    if !graph.nodes.iter().any(|node| matches!(node.primitive, Primitive::Dense | Primitive::Array(_))) {
        return Cow::Borrowed(graph);
    }
    Cow::Owned(layout::arrange(graph).without_dead_nodes())
}
