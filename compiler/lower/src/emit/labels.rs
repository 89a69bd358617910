//! Finds the labels of what each top-level nest computes.

use crate::Plan;
use crate::nest::Group;
use lanevm_graph::{NodeId, Primitive};
use std::collections::BTreeSet;
use std::sync::Arc;

/// The labels of the nodes that `group` computes, fused ones included, each once and in the graph's order.
pub(super) fn of(plan: &Plan<'_>, group: &Group) -> Vec<Arc<str>> {
    let (graph, mut labels) = (plan.graph, Vec::new());
    if graph.labels.is_empty() {
        return labels;
    }
    let mut pending: BTreeSet<NodeId> = group.stages.iter().map(|&id| plan.stages[id].node).collect();
    while let Some(id) = pending.pop_last() {
        let node = &graph[id];
        let computes = !node.sources.is_empty() && !matches!(node.primitive, Primitive::View(_) | Primitive::Reshape);
        let label = graph.labels[id.index()].as_ref().filter(|label| !labels.contains(*label));
        labels.extend(label.filter(|_| computes || plan.stage_of.contains_key(&id)).cloned());
        pending.extend(node.sources.iter().filter(|source| !plan.stage_of.contains_key(source)));
    }
    labels.reverse();
    labels
}
