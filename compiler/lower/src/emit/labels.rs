//! Finds the labels of what each top-level nest computes.

use super::Emitter;
use crate::stage::StageId;
use lanevm_graph::{NodeId, Primitive};
use lanevm_isa::Builder;
use rustc_hash::FxHashSet;
use std::collections::BTreeSet;

impl Emitter<'_> {
    /// Gives the loops from the statement `start` on the labels of `stages`, and of all that is fused into those.
    pub(super) fn label(&mut self, b: &Builder, start: usize, stages: &[StageId]) {
        let (plan, body) = (self.plan, &b.draft().body);
        if plan.graph.labels.is_empty() {
            return;
        }
        let mut pending: BTreeSet<NodeId> = stages.iter().map(|&id| plan.stages[id].node).collect();
        let (mut labels, mut seen) = (Vec::new(), FxHashSet::default());
        while let Some(id) = pending.pop_last().filter(|_| plan.budget.spend(1)) {
            let node = &plan.graph[id];
            let moves = node.sources.is_empty() || matches!(node.primitive, Primitive::View(_) | Primitive::Reshape);
            let label = plan.graph.labels[id.index()].as_ref().filter(|_| !moves || plan.stage_of.contains_key(&id));
            labels.extend(label.filter(|&label| seen.insert(label)).cloned());
            pending.extend(node.sources.iter().filter(|source| !plan.stage_of.contains_key(source)));
        }
        labels.reverse();
        let loops = (start..body.len()).filter(|&position| body[position].as_loop().is_some());
        self.nests.extend(loops.map(|position| (position, labels.clone())));
    }
}
