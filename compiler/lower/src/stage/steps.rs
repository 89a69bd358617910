//! Finds the steps that compute one element, through every node that is not a stage.

use super::reshape::{run_of, share};
use super::{Revision, Stager, Step};
use crate::place::{Linear, ORIGIN, Place, Subscript, Value, Variable};
use lanevm_graph::{Formula, NodeId, Primitive};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

type Sources = SmallVec<[Value; 3]>;

impl Stager<'_> {
    /// The element of `node` at `place`, or its only one. An array with strides takes a subscript for each axis.
    pub(super) fn element(&mut self, node: NodeId, mut place: Place) -> Result<Value, Revision> {
        let shape = &self.graph[node].shape;
        if self.layouts.contains_key(&node) {
            self.separate_all(shape, &mut place)?;
        }
        Ok(Value::Element(node, if shape.is_empty() { ORIGIN } else { place }))
    }

    pub(super) fn elements(&mut self, nodes: &[NodeId], place: Place) -> Result<Sources, Revision> {
        nodes.iter().map(|&node| self.element(node, place)).collect()
    }

    /// The steps that give `wanted`, each after its sources, and which of them those are.
    pub(super) fn steps(&mut self, wanted: &[Value]) -> Result<(Vec<Step>, SmallVec<[usize; 1]>), Revision> {
        let (mut steps, mut done) = (Vec::new(), FxHashMap::<Value, usize>::default());
        // A value comes up twice: to find its sources, and when they are done.
        let mut pending: Vec<(Value, Option<(bool, Sources)>)> =
            wanted.iter().rev().map(|&value| (value, None)).collect();
        while let Some((value, found)) = pending.pop() {
            if !self.budget.spend(usize::from(found.is_some())) {
                // The stage is thrown away. As a read, each value needs no other step.
                let read = |&value: &Value| Step { value, read: true, sources: SmallVec::new() };
                return Ok((wanted.iter().map(read).collect(), (0..wanted.len()).collect()));
            }
            match found {
                Some((read, sources)) => {
                    steps.push(Step { value, read, sources: sources.iter().map(|source| done[source]).collect() });
                    done.insert(value, steps.len() - 1);
                }
                None if done.contains_key(&value) => {}
                None => {
                    let computed = self.sources(value)?;
                    let (read, sources) = (computed.is_none(), computed.unwrap_or_else(|| self.in_subscripts(value)));
                    pending.push((value, Some((read, sources.clone()))));
                    pending.extend(sources.into_iter().rev().map(|source| (source, None)));
                }
            }
        }
        Ok((steps, wanted.iter().map(|value| done[value]).collect()))
    }

    /// The values that the subscripts of `value` name.
    fn in_subscripts(&self, value: Value) -> Sources {
        let subscripts = match &value {
            Value::Element(_, place) => &place[..],
            Value::Divided(_, dividend, _) => std::slice::from_ref(dividend),
        };
        let variables = subscripts.iter().flat_map(|&subscript| self.subscripts.variables(subscript));
        variables
            .filter_map(|variable| if let Variable::Value(value) = variable { Some(value) } else { None })
            .collect()
    }

    /// What `value` is computed from, or `None` if it is read from a stage. A node that only moves elements is its last
    /// source.
    fn sources(&mut self, value: Value) -> Result<Option<Sources>, Revision> {
        let Value::Element(id, mut place) = value else { return Ok(Some(self.in_subscripts(value))) };
        if self.cuts.is_stage[id.index()] && self.own != Some(id) {
            return Ok(None);
        }
        let graph = self.graph;
        let node = &graph[id];
        let Some(&first) = node.sources.first() else { return Ok(Some(self.in_subscripts(value))) };
        let (source, moved) = match &node.primitive {
            Primitive::View(view) => (first, self.viewed(&node.shape, &graph[first].shape, view, place)?),
            Primitive::Reshape => (first, self.reshaped(&node.shape, &graph[first].shape, &place)),
            Primitive::Concatenate(axis) => {
                let axis = usize::from(*axis);
                if !self.joins || place[axis] == Subscript::JOINED {
                    self.isolate(&node.shape, axis, &mut place)?;
                }
                let run = run_of(&place, node.shape.len(), axis);
                let Some((part, subscript)) = self.part(id, run.clone(), place[axis])? else { return Ok(None) };
                share(&graph[part].shape, run, subscript, &mut place);
                (part, place)
            }
            Primitive::Outcome(_) => {
                return Ok(Some(
                    [Value::Element(first, ORIGIN)].into_iter().chain(self.in_subscripts(value)).collect(),
                ));
            }
            Primitive::Gather => {
                let whole = self.whole_rows(id, &place);
                let indices = &node.sources[1..=whole.map_or(node.sources.len() - 1, |(axis, _)| axis)];
                // Any other index that is an iota follows one axis, which it cannot do among joined ones.
                for &index in indices {
                    if let Some(axis) = self.iota_axis(index) {
                        self.isolate(&node.shape, axis, &mut place)?;
                    }
                }
                let mut sources = self.elements(indices, place)?;
                let (shape, mut from) = (&graph[first].shape, self.indexed(first, &sources));
                if let Some((axis, subscript)) = whole {
                    share(shape, axis..shape.len(), subscript, &mut from);
                }
                sources.push(self.element(first, from)?);
                return Ok(Some(sources));
            }
            _ => return self.elements(&node.sources, place).map(Some),
        };
        Ok(Some(smallvec![self.element(source, moved)?]))
    }

    /// If the last axes of the gather `id` are joined at `place` and are its array's last: the first of those in the array,
    /// and their subscript.
    fn whole_rows(&self, id: NodeId, place: &Place) -> Option<(usize, Subscript)> {
        let (node, array) = (&self.graph[id], &self.graph[self.graph[id].sources[0]]);
        let run = run_of(place, node.shape.len(), node.shape.len().checked_sub(1)?);
        let first = array.shape.len().checked_sub(run.len()).filter(|_| self.joins && run.len() > 1)?;
        let is_kept = |(own, theirs): (usize, usize)| {
            self.iota_axis(node.sources[1 + theirs]) == Some(own) && node.shape[own] == array.shape[theirs]
        };
        run.clone().zip(first..).all(is_kept).then_some((first, place[run.start]))
    }

    /// The axis along which `node` counts from 0, if that is all it does.
    fn iota_axis(&self, node: NodeId) -> Option<usize> {
        let node = &self.graph[node];
        match &node.primitive {
            Primitive::Iota => Some(0),
            Primitive::View(view) if self.graph[node.sources[0]].primitive == Primitive::Iota => {
                match view[0].steps[..] {
                    [(axis, 1)] if view[0].start.size() == Some(0) => Some(axis.into()),
                    _ => None,
                }
            }
            _ => None,
        }
    }

    /// The place in `array` whose subscripts are `indices`.
    pub(super) fn indexed(&mut self, array: NodeId, indices: &[Value]) -> Place {
        let mut place = ORIGIN;
        for (axis, &index) in
            indices.iter().enumerate().filter(|&(axis, _)| self.graph[array].shape[axis].size() != Some(1))
        {
            let Value::Element(node, at) = index else { continue };
            let linear = match (self.iota_axis(node), &self.graph[node].primitive) {
                (Some(along), _) => self.subscripts[at[along]].clone(),
                (_, Primitive::Constant(value)) => Formula::constant(value.to_i128()).into(),
                _ => Linear::from(Variable::Value(index)),
            };
            place[axis] = self.subscripts.intern(linear);
        }
        place
    }
}
