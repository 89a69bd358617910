//! Writes a loop that carries states, around the plan of its step.

use super::Emitter;
use super::signature::{Input, Signature};
use super::sizes::in_register;
use crate::Plan;
use crate::prepare::Loop;
use crate::stage::StageId;
use lanevm_graph::{NodeId, Primitive};
use lanevm_isa::{Buf, BufferKind, Builder, Op, StmtKind};

impl Emitter<'_> {
    /// Where the loop of the stage `reader` finds its source `id`.
    fn captured(&self, b: &mut Builder, id: NodeId, reader: StageId) -> Input {
        let Some(&stage) = self.plan.stage_of.get(&id) else { return self.signature.inputs[&id] };
        match self.storage(stage).filter(|_| !self.plan.in_register(stage, reader)) {
            Some(storage) => Input::Buffer(storage.buf, storage.axes),
            None => Input::Value(in_register(b, self.values[stage][0])),
        }
    }

    /// Writes `plan` in the present block.
    fn inner(&mut self, b: &mut Builder, plan: &Plan, inputs: impl Iterator<Item = Input>, outputs: &[Buf]) {
        let inputs = plan.graph.inputs.iter().map(|input| input.1).zip(inputs).collect();
        let outside = (self.sizes.computed.clone(), std::mem::take(&mut self.sizes.hoisted));
        let mut inner =
            Emitter::new(plan, Signature { inputs, outputs: outputs.to_vec() }, std::mem::take(&mut self.sizes));
        inner.block(b, &plan.schedule.body);
        self.sizes = inner.sizes;
        (self.sizes.computed, self.sizes.hoisted) = outside;
    }

    pub(super) fn recurrence(&mut self, b: &mut Builder, id: StageId) {
        let (plan, node) = (self.plan, self.plan.stages[id].node);
        let Primitive::Recurrence { serial, count, states, stops } = &plan.graph[node].primitive else {
            unreachable!("the stage is a recurrence's")
        };
        let (Loop { start, step }, [start_plan, step_plan]) = &plan.loops[serial];
        let sources: Vec<Input> = plan.graph[node].sources.iter().map(|&source| self.captured(b, source, id)).collect();
        let outcomes = step_plan.graph.updates.iter().map(|&(input, _)| {
            let node = &step_plan.graph[input];
            let shape = self.sizes.extents(b, node.shape.iter().map(AsRef::as_ref));
            b.buffer("state", node.ty, shape, BufferKind::Local)
        });
        let outcomes: Vec<Buf> = outcomes.collect();
        self.inner(b, start_plan, start.captured.iter().map(|&at| sources[at]), &outcomes[..*states as usize]);
        let (count, carried) = (self.sizes.index(b, count.as_ref()), outcomes.iter().map(|&buf| Input::whole(b, buf)));
        let carried: Vec<Input> = carried.collect();
        b.for_each("step", false, 0, count, 1, |b, number| {
            if *stops {
                let proceeds = b.load("proceeds", outcomes[0], [0; 0]);
                let done = b.compute("done", Op::Not, &[proceeds.into()]);
                b.push(StmtKind::Break { condition: done.into(), loops: 1 });
            }
            let inputs = step.captured.iter().map(|&at| sources[at]).chain([Input::Value(number)]).chain(carried);
            self.inner(b, step_plan, inputs, &outcomes);
        });
        self.outcomes.insert(node, outcomes);
    }
}
