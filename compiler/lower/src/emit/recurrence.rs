//! Writes a loop that carries states, around the plan of its step.
//!
//! A state whose shape changes lies in an open buffer. Such a buffer has one view at a time, so the step stands in a block
//! of its own, and leaves the state's next value, or its new part, in a second buffer. That is copied after the block.

use super::Emitter;
use super::signature::{Input, Signature};
use super::sizes::{in_register, number};
use crate::Plan;
use crate::prepare::{Change, Loop};
use crate::stage::StageId;
use lanevm_graph::{Formula, Node, NodeId, Primitive};
use lanevm_isa::{Buf, BufferKind, Builder, Op, Reg, Size, StmtKind};

/// A state whose shape changes.
struct Resized {
    buf: Buf,
    change: Change,
    /// Its number of elements.
    held: Reg,
}

fn open_buffer(b: &mut Builder, name: &str, node: &Node<NodeId>) -> Buf {
    b.buffer(name, node.ty, vec![Size::Literal(0); node.shape.len()], BufferKind::OpenLocal)
}

fn view(b: &mut Builder, of: Buf, shape: Vec<Size>) -> Buf {
    let (name, ty) = (format!("{}_sized", b.draft()[of].name), b.draft()[of].ty);
    b.buffer(&name, ty, shape, BufferKind::View { of, offset: Size::Literal(0) })
}

fn volume(node: &Node<NodeId>) -> Formula {
    Formula::product(node.shape.iter().map(AsRef::as_ref))
}

impl Resized {
    /// Takes the first `count` elements of `next`, which is what a step has given.
    fn take(&self, b: &mut Builder, next: Buf, count: Size) {
        let start =
            b.compute("start", Op::Mov, &[if self.change == Change::Append { self.held.into() } else { number(0) }]);
        let added = match count {
            Size::Reg(reg) => reg,
            _ => in_register(b, number(count.constant().expect("a count is a register or a number"))),
        };
        let total = b.compute("total", Op::Add, &[start.into(), added.into()]);
        b.assign(self.held, Op::Mov, &[total.into()]);
        let (from, to) = (view(b, next, vec![count]), view(b, self.buf, vec![total.into()]));
        b.for_each("i", true, 0, added, 1, |b, index| {
            let (value, at) = (b.load("v", from, [index]), b.compute("at", Op::Add, &[start.into(), index.into()]));
            b.store(to, [at], value);
        });
    }
}

impl Emitter<'_> {
    /// `buf`, which holds the input or outcome `id`. For an open one, a view that has the node's shape.
    pub(super) fn sized(&mut self, b: &mut Builder, id: NodeId, buf: Buf) -> Buf {
        if !b.draft()[buf].kind.is_open() {
            return buf;
        }
        *self.sized.entry(id).or_insert_with(|| {
            let shape = self.plan.graph[id].shape.iter().map(|length| self.sizes.extent(b, length.as_ref())).collect();
            let (declaration, view) = b.block(|b| view(b, buf, shape));
            self.sizes.hoisted.extend(declaration);
            view
        })
    }

    /// Where the loop of the stage `reader` finds its source `id`.
    pub(super) fn captured(&mut self, b: &mut Builder, id: NodeId, reader: StageId) -> Input {
        let Some(&stage) = self.plan.stage_of.get(&id) else {
            return match self.signature.inputs[&id] {
                Input::Buffer(buf, axes) => Input::Buffer(self.sized(b, id, buf), axes),
                value => value,
            };
        };
        match self.storage(stage).filter(|_| !self.plan.in_register(stage, reader)) {
            Some(storage) => Input::Buffer(storage.buf, storage.axes),
            None => Input::Value(in_register(b, self.values[stage][0])),
        }
    }

    /// Writes `plan`, and then each formula of `wanted` to its register. If it has views of open buffers, it gets a block.
    fn inner(
        &mut self,
        b: &mut Builder,
        plan: &Plan,
        inputs: Vec<Input>,
        outputs: Vec<Buf>,
        wanted: &[(Formula, Reg)],
    ) {
        let inputs = plan.graph.inputs.iter().map(|input| input.1).zip(inputs).collect();
        let outside = (self.sizes.computed.clone(), self.sizes.limits.clone(), std::mem::take(&mut self.sizes.hoisted));
        let mut inner = Emitter::new(plan, Signature { inputs, outputs }, std::mem::take(&mut self.sizes));
        let mut write = |b: &mut Builder| {
            inner.block(b, &plan.schedule.body);
            for (formula, reg) in wanted {
                let value = inner.sizes.operand(b, formula);
                b.draft_mut().body.append(&mut inner.sizes.hoisted);
                b.assign(*reg, Op::Mov, &[value]);
            }
        };
        if plan.graph.opens_results {
            b.for_each("once", false, 0, 1, 1, |b, _| write(b))
        } else {
            write(b)
        }
        self.sizes = inner.sizes;
        (self.sizes.computed, self.sizes.limits, self.sizes.hoisted) = outside;
    }

    /// One step. `plain` are the outcomes that it updates in place.
    fn advance(&mut self, b: &mut Builder, plan: &Plan, inputs: Vec<Input>, plain: &[Buf], resized: &[Resized]) {
        let (mut outputs, mut wanted, mut waiting) = (Vec::new(), Vec::new(), Vec::new());
        for (state, &(_, id)) in resized.iter().zip(&plan.graph.results) {
            let node = &plan.graph[id];
            if state.change == Change::Overwrite {
                outputs.push(state.buf);
                continue;
            }
            let (next, count) = if node.shape.iter().any(|length| length.as_ref().depends_on_data()) {
                let count = b.compute("count", Op::Mov, &[number(0)]);
                wanted.push((volume(node), count));
                (open_buffer(b, "next", node), count.into())
            } else {
                let (shape, all) = (self.sizes.extents(b, node.shape.iter().map(AsRef::as_ref)), volume(node));
                let count = all
                    .as_constant()
                    .map_or_else(|| self.sizes.register(b, &all).into(), |all| Size::Literal(all as i64));
                (b.buffer("next", node.ty, shape, BufferKind::Local), count)
            };
            outputs.push(next);
            waiting.push((state, next, count));
        }
        self.inner(b, plan, inputs, [&outputs, plain].concat(), &wanted);
        waiting.into_iter().for_each(|(state, next, count)| state.take(b, next, count));
    }

    pub(super) fn recurrence(&mut self, b: &mut Builder, id: StageId) {
        let (plan, node) = (self.plan, self.plan.stages[id].node);
        let Primitive::Recurrence { serial, count, states, stops, .. } = &plan.graph[node].primitive else {
            unreachable!("the stage is a recurrence's")
        };
        let (Loop { start, step, changes }, [start_plan, step_plan]) = &plan.loops[serial];
        let sources: Vec<Input> = plan.graph[node].sources.iter().map(|&source| self.captured(b, source, id)).collect();
        let plain = step_plan.graph.updates.iter().map(|&(input, _)| {
            let node = &step_plan.graph[input];
            let shape = self.sizes.extents(b, node.shape.iter().map(AsRef::as_ref));
            b.buffer("state", node.ty, shape, BufferKind::Local)
        });
        let (plain, mut wanted): (Vec<Buf>, _) = (plain.collect(), Vec::new());
        let first = &start_plan.graph.results[*states as usize - changes.len()..];
        let resized = first.iter().zip(changes).map(|(&(_, id), &change)| {
            let (node, held) = (&start_plan.graph[id], b.compute("held", Op::Mov, &[number(0)]));
            wanted.extend((change == Change::Append).then(|| (volume(node), held)));
            Resized { buf: open_buffer(b, "state", node), change, held }
        });
        let resized: Vec<Resized> = resized.collect();
        let outcomes: Vec<Buf> = plain.iter().copied().chain(resized.iter().map(|state| state.buf)).collect();
        let inputs = start.captured.iter().map(|&at| sources[at]).collect();
        self.inner(b, start_plan, inputs, outcomes[..*states as usize].to_vec(), &wanted);
        let (count, carried) = (self.sizes.index(b, count.as_ref()), outcomes.iter().map(|&buf| Input::whole(b, buf)));
        let carried: Vec<Input> = carried.collect();
        b.for_each("step", false, 0, count, 1, |b, number| {
            if *stops {
                let proceeds = b.load("proceeds", outcomes[0], [0; 0]);
                let done = b.compute("done", Op::Not, &[proceeds.into()]);
                b.push(StmtKind::Break { condition: done.into(), loops: 1 });
            }
            let inputs = step.captured.iter().map(|&at| sources[at]).chain([Input::Value(number)]).chain(carried);
            self.advance(b, step_plan, inputs.collect(), &plain, &resized);
        });
        self.outcomes.insert(node, outcomes);
    }
}
