//! Changes to a graph that come before its stages are chosen. None changes a value.

mod constants;
mod enclosing;
mod layout;
mod loops;
mod masks;
mod nodes;

pub(crate) use loops::{Change, Loop, unnest};

use crate::budget::Budget;
use lanevm_graph::{Graph, Primitive};
use lanevm_isa::VerifyError;
use std::borrow::Cow;

/// `graph` with light work moved before masks, its layouts chosen and its small constants computed.
pub(crate) fn prepare<'g>(graph: &'g Graph, budget: &Budget) -> Result<Cow<'g, Graph>, VerifyError> {
    let graph = masks::sink(graph).map_or(Cow::Borrowed(graph), Cow::Owned);
    let is_turned = graph.layouts.values().any(|layout| !layout.order.is_sorted());
    if !is_turned && !graph.nodes.iter().any(|node| matches!(node.primitive, Primitive::Dense | Primitive::Array(_))) {
        return Ok(graph);
    }
    Ok(Cow::Owned(layout::arrange(&graph, budget)?.without_dead_nodes().debug_verified("choosing layouts")))
}
