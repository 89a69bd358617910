//! Finds nested loops of a reduction that can run as one loop over views.
//!
//! The back end joins contiguous loops by itself, but not those of a reduction, since that changes the order of a sum.

use crate::Plan;
use crate::home::Home;
use crate::nest::Group;
use crate::stage::{Place, StageId, Subscript};
use lanevm_graph::{AxisSet, NodeId, Primitive};

impl Plan<'_> {
    /// The loop `outer`, which is at `depth`, and the loops inside that join it.
    pub(crate) fn merged_loops<'a>(&self, outer: &'a Group, depth: usize) -> Vec<&'a Group> {
        let mut chain = vec![outer];
        let reduces = |&id: &StageId| self.stages[id].fold.is_some() && self.stages[id].kept <= depth;
        while let [inner @ Group { length: Some(_), .. }] = &chain[chain.len() - 1].body[..]
            && outer.stages.iter().any(reduces)
            && outer.stages.iter().all(|&id| self.allows_merge(id, depth, depth + chain.len()))
        {
            chain.push(inner);
        }
        chain
    }

    /// Whether the loop at `inner` may join those from `outer` on, as far as the stage `id` goes.
    fn allows_merge(&self, id: StageId, outer: usize, inner: usize) -> bool {
        let stage = &self.stages[id];
        let contiguous = |node: NodeId, axes: AxisSet, place: &Place| {
            let long = axes.iter().filter(|&axis| self.graph[node].shape[axis].size() != Some(1));
            let position = |depth: usize| long.clone().position(|axis| place[axis] == Subscript::Loop(depth as u8));
            position(inner - 1).map(|position| position + 1) == position(inner)
        };
        // A buffer that an enclosing loop writes must keep one name there, or its lanes would seem to conflict.
        let stored = |writer: StageId, place: &Place| {
            let axes = self.stored_axes(writer);
            let (declared, last_writer) = match self.homes[writer] {
                Home::Register => return true,
                Home::Output { owner, .. } => (0, owner),
                Home::Local { depth } => (depth, writer),
            };
            let viewed = axes.iter().any(|axis| place[axis] == Subscript::Loop(inner as u8));
            let shared = [writer, last_writer].iter().any(|&other| self.schedule.shared_loops(other, id) > 0);
            contiguous(self.stages[writer].node, axes, place) && !(viewed && shared && declared < outer)
        };
        stage.kept != inner
            && stage.elements.iter().all(|element| stored(id, &element.place))
            && stage.steps().all(|step| match (step.read, &self.graph[step.node]) {
                (Some(source), _) => self.in_register(source, id) || stored(source, &step.place),
                (None, node) if matches!(node.primitive, Primitive::Input { .. }) => {
                    contiguous(step.node, (0..node.shape.len()).collect(), &step.place)
                }
                _ => true,
            })
    }
}
