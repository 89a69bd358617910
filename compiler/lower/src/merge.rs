//! Finds nested loops of a reduction that can run as one loop over views.
//!
//! The back end joins contiguous loops by itself, but not those of a reduction, since that changes the order of a sum.

use crate::Plan;
use crate::home::Home;
use crate::nest::Group;
use crate::place::{Place, Subscript, Value, Variable, joins_next};
use crate::stage::{Kind, StageId};
use lanevm_graph::{AxisSet, NodeId, Primitive};

impl Plan<'_> {
    /// The loop `outer`, which is at `depth`, and the loops inside that join it.
    pub(crate) fn merged_loops<'a>(&self, outer: &'a Group, depth: usize) -> Vec<&'a Group> {
        let mut chain = vec![outer];
        let reduces = |&id: &StageId| self.stages[id].fold().is_some() && self.stages[id].kept <= depth;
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
        let moves = |subscript: Subscript| {
            self.subscripts
                .variables(subscript)
                .any(|variable| matches!(variable, Variable::Index(depth) if (inner - 1..=inner).contains(&depth)))
        };
        let contiguous = |node: NodeId, axes: AxisSet, place: &Place, has_strides: bool| {
            let shape = &self.graph[node].shape;
            let long: Vec<usize> = axes.iter().filter(|&axis| shape[axis].size() != Some(1)).collect();
            let pair = long.windows(2).any(|pair| {
                [place[pair[0]], place[pair[1]]] == [inner - 1, inner].map(Subscript::index)
                    && *shape[pair[1]].as_ref() == stage.loops[inner].length
                    && !joins_next(place, pair[1])
            });
            long.iter().filter(|&&axis| moves(place[axis])).count() == if pair && !has_strides { 2 } else { 0 }
        };
        // A buffer that an enclosing loop writes must keep one name there, or its lanes would seem to conflict.
        let stored = |writer: StageId, place: &Place| {
            let axes = self.stored_axes(writer);
            let (declared, last_writer) = match self.homes[writer] {
                Home::Register => return true,
                Home::Output { owner, .. } => (0, owner),
                Home::Local { depth } => (depth, writer),
            };
            let viewed = axes.iter().any(|axis| place[axis] == Subscript::index(inner));
            let shared = [writer, last_writer].iter().any(|&other| self.schedule.shared_loops(other, id) > 0);
            let has_strides = self.stages[writer].purpose.layout(self.graph).is_some();
            contiguous(self.stages[writer].node, axes, place, has_strides) && !(viewed && shared && declared < outer)
        };
        stage.kept != inner
            && matches!(stage.kind, Kind::Plain | Kind::Fold(_))
            && stage.places.iter().all(|place| stored(id, place))
            && stage.steps().all(|step| match &step.value {
                Value::Divided(_, dividend, _) => !moves(*dividend),
                Value::Element(node, place) if step.read => {
                    self.in_register(self.stage_of[node], id) || stored(self.stage_of[node], place)
                }
                Value::Element(node, place) => match self.graph[*node].primitive {
                    Primitive::Input { .. } | Primitive::Array(_) | Primitive::Iota | Primitive::Outcome(_) => {
                        contiguous(
                            *node,
                            (0..self.graph[*node].shape.len()).collect(),
                            place,
                            self.graph.layout(*node).is_some(),
                        )
                    }
                    _ => true,
                },
            })
    }
}
