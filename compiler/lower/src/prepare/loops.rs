//! Takes the body of each [`Primitive::Recurrence`] out of a graph, into graphs of its own.
//!
//! A step updates its states in place, and scatters each output into one more state that has room for all steps.
//! The next value of a state whose shape changes is a result of the step.

use super::enclosing::Nesting;
use super::nodes::Nodes;
use crate::budget::Budget;
use lanevm_graph::{Affine, Graph, Node, NodeId, Primitive, Shape};
use lanevm_isa::{Op, Type, VerifyError};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::collections::BTreeSet;
use std::sync::Arc;

/// A graph in which each recurrence has only the sources that its loop takes from outside.
pub(crate) struct Unnested {
    pub graph: Graph,
    /// By serial number.
    pub loops: FxHashMap<u64, Loop>,
}

/// A graph whose inputs are a recurrence's, or are carried by it.
pub(crate) struct Part {
    pub inner: Unnested,
    /// For each of the first inputs, the recurrence's source that it is.
    pub captured: Vec<usize>,
}

pub(crate) struct Loop {
    /// Its results are the states' first values.
    pub start: Part,
    /// Its last inputs are the step's number and then the outcomes. It has a result for each resized state, and updates the
    /// other outcomes.
    pub step: Part,
    /// For each resized state.
    pub changes: Vec<Change>,
}

/// What the result of a step is to a state whose shape changes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Change {
    /// Its next value, for which the step does not read the present one.
    Overwrite,
    /// Its next value, which has to wait until the step has read the present one.
    Replace,
    /// The elements that follow the present ones in its next value.
    Append,
}

/// The node that `next` has after the elements of the loop's state at `position`, if that is all it is.
fn appended(graph: &Graph, next: NodeId, serial: u64, position: usize) -> Option<NodeId> {
    let Node { primitive: Primitive::Concatenate(axis), sources, shape, .. } = &graph[next] else { return None };
    let &[state, part] = &sources[..] else { return None };
    let is_state = graph[state].primitive == Primitive::Carried { serial, state: Some(position as u32) };
    (is_state && shape[..usize::from(*axis)].iter().all(|length| length.size() == Some(1))).then_some(part)
}

/// `None` if `graph` has no loop.
pub(crate) fn unnest(graph: &Graph, budget: &Budget) -> Result<Option<Unnested>, VerifyError> {
    let has_loop = graph.nodes.iter().any(|node| matches!(node.primitive, Primitive::Recurrence { .. }));
    has_loop.then(|| split(graph.clone(), budget)).transpose()
}

fn split(mut graph: Graph, budget: &Budget) -> Result<Unnested, VerifyError> {
    budget.spend(graph.nodes.len());
    budget.check()?;
    let (nesting, mut loops) = (Nesting::new(&graph), FxHashMap::default());
    let open = &nesting.loops;
    for (position, around) in open.iter().enumerate() {
        let node = &graph.nodes[position];
        let Primitive::Recurrence { serial, ref count, states, resized, .. } = node.primitive else { continue };
        if around.is_some() {
            continue;
        }
        let (first, rest) = node.sources.split_at(states as usize);
        let (next, outputs) = rest.split_at(first.len());
        let mut captured = Vec::new();

        let mut start = Extractor::new(&graph, &nesting, &mut captured, None, first.iter().copied());
        let results = first.iter().map(|&id| ("first".into(), start.copy(id, &[]))).collect();
        (start.nodes.graph.results, start.nodes.graph.opens_results) = (results, resized > 0);
        let start = start.finish(budget)?;

        let plain = first.len() - resized as usize;
        let parts: Vec<Option<NodeId>> =
            (plain..first.len()).map(|at| appended(&graph, next[at], serial, at)).collect();
        let results: Vec<NodeId> =
            parts.iter().zip(&next[plain..]).map(|(part, &whole)| part.unwrap_or(whole)).collect();
        let roots = next[..plain].iter().chain(&results).chain(outputs).copied();
        let mut step = Extractor::new(&graph, &nesting, &mut captured, Some(serial), roots);
        let mut carried = vec![step.input(Type::I64, Shape::default())];
        let read = step.states_read(serial);
        for (position, id) in first.iter().enumerate() {
            let like = &graph[*read.get(&position).unwrap_or(id)];
            carried.push(step.input(like.ty, like.shape.clone()));
        }
        let mut updates: Vec<_> =
            carried[1..=plain].iter().zip(next).map(|(&state, &id)| (state, step.copy(id, &carried))).collect();
        for &id in outputs {
            let all = step.input(graph[id].ty, [count].into_iter().chain(&*graph[id].shape).cloned().collect());
            let output = step.copy(id, &carried);
            updates.push((all, step.placed(all, carried[0], output)));
        }
        let checks = std::mem::take(&mut step.checks).into_iter().map(|position| &graph.checks[position]);
        step.nodes.graph.checks = checks.map(|(message, id)| (message.clone(), step.copy(*id, &carried))).collect();
        step.nodes.graph.updates = updates;
        step.nodes.graph.results = results.iter().map(|&id| ("next".into(), step.copy(id, &carried))).collect();
        step.nodes.graph.opens_results = resized > 0;
        let change = |(position, part): (usize, Option<NodeId>)| match part {
            Some(_) => Change::Append,
            None if read.contains_key(&position) => Change::Replace,
            None => Change::Overwrite,
        };
        let changes = (plain..).zip(parts).map(change).collect();
        loops.insert(serial, Loop { start, step: step.finish(budget)?, changes });
        graph.nodes[position].sources = captured.into();
    }
    graph.checks.retain(|(_, id)| open[id.index()].is_none());
    Ok(Unnested { graph: graph.without_dead_nodes().debug_verified("taking loops apart"), loops })
}

/// Copies some nodes of a graph into a new one.
struct Extractor<'a> {
    graph: &'a Graph,
    /// The loop whose carried nodes become inputs.
    serial: Option<u64>,
    /// The nodes that are to be copied and have not been, last first.
    wanted: Vec<NodeId>,
    /// The checks of that loop and of those that are copied, as positions among the graph's.
    checks: BTreeSet<usize>,
    copies: FxHashMap<NodeId, NodeId>,
    nodes: Nodes,
    captured: Vec<usize>,
}

impl<'a> Extractor<'a> {
    /// Finds what `roots` need, and makes an input of each part that is computed outside. Those are added to `captured`.
    fn new(
        graph: &'a Graph,
        Nesting { counters, loops: open, checks: checks_by_loop }: &Nesting,
        captured: &mut Vec<NodeId>,
        serial: Option<u64>,
        roots: impl Iterator<Item = NodeId>,
    ) -> Extractor<'a> {
        // Whatever only moves or widens elements stays inside, where a product can pack a constant that is behind it.
        let is_inside = |id: NodeId| match graph[id].primitive {
            Primitive::View(_) | Primitive::Reshape => true,
            Primitive::Map(Op::Cvt) if graph[graph[id].sources[0]].ty.is_half() => true,
            Primitive::Input { .. } => false,
            // It is read where its loop runs, even if only a branch needs it.
            Primitive::Outcome(_) => open[graph[id].sources[0].index()].is_some(),
            _ => graph[id].sources.is_empty() || open[id.index()].is_some(),
        };
        let checks_of =
            |serial: Option<u64>| serial.and_then(|serial| checks_by_loop.get(&serial)).into_iter().flatten();
        let (checks, (wanted, copies, nodes)) = (checks_of(serial).copied().collect(), Default::default());
        let mut this = Extractor { graph, serial, wanted, checks, copies, nodes, captured: Vec::new() };
        let mut pending: BTreeSet<NodeId> = roots.chain(checks_of(serial).map(|&at| graph.checks[at].1)).collect();
        while let Some(id) = pending.pop_last() {
            if is_inside(id) {
                this.wanted.push(id);
                pending.extend(&graph[id].sources);
                // Each branch that needs a loop has a copy of it, with its checks.
                if let Primitive::Recurrence { serial, .. } = graph[id].primitive {
                    this.checks.extend(checks_of(Some(serial)));
                    pending.extend(checks_of(Some(serial)).map(|&at| graph.checks[at].1));
                }
                // The loop has to wait for a count that is made outside it.
                pending.extend(counters.needed_by(graph, id));
                continue;
            }
            let input = this.input(graph[id].ty, graph[id].shape.clone());
            if let (Some(layout), Primitive::Input { name, .. }) =
                (graph.layout(id), &this.nodes.graph[input].primitive)
            {
                this.nodes.graph.layouts.insert(name.clone(), layout.clone());
            }
            this.copies.insert(id, input);
            this.captured.push(captured.len());
            captured.push(id);
        }
        this
    }

    /// The node of each state of the loop `serial` that is to be copied, by the state's position.
    fn states_read(&self, serial: u64) -> FxHashMap<usize, NodeId> {
        let state = |&id: &NodeId| match self.graph[id].primitive {
            Primitive::Carried { serial: own, state: Some(position) } if own == serial => Some((position as usize, id)),
            _ => None,
        };
        self.wanted.iter().filter_map(state).collect()
    }

    fn input(&mut self, ty: Type, shape: Shape) -> NodeId {
        let serial = self.nodes.graph.inputs.len() as u64;
        let name: Arc<str> = format!("carried{serial}").into();
        let primitive = Primitive::Input { name: name.clone(), serial, by_value: false };
        let id = self.nodes.push(Node { primitive, sources: SmallVec::new(), ty, shape });
        self.nodes.graph.inputs.push((name, id));
        id
    }

    /// The copy of `id`. `carried` has the inputs for the step's number and for the states.
    fn copy(&mut self, id: NodeId, carried: &[NodeId]) -> NodeId {
        while let Some(old) = self.wanted.pop() {
            let node = &self.graph[old];
            let new = match node.primitive {
                Primitive::Carried { serial, state } if Some(serial) == self.serial => {
                    carried[state.map_or(0, |state| state as usize + 1)]
                }
                _ => self
                    .nodes
                    .push(Node { sources: node.sources.iter().map(|id| self.copies[id]).collect(), ..node.clone() }),
            };
            self.copies.insert(old, new);
        }
        self.copies[&id]
    }

    /// `all` with `output` at `step` along its first axis.
    fn placed(&mut self, all: NodeId, step: NodeId, output: NodeId) -> NodeId {
        let (shape, mut sources) = (self.nodes.graph[output].shape.clone(), vec![all, output, step]);
        for axis in 0..shape.len() {
            let line = [shape[axis].clone()].into_iter().collect();
            let iota = self.nodes.add(Node {
                primitive: Primitive::Iota,
                sources: SmallVec::new(),
                ty: Type::I64,
                shape: line,
            });
            sources.push(self.nodes.view(iota, shape.clone(), &[Affine::along(axis)]));
        }
        self.nodes.push(Node {
            primitive: Primitive::Scatter(None),
            sources: sources.into(),
            ..self.nodes.graph[all].clone()
        })
    }

    fn finish(self, budget: &Budget) -> Result<Part, VerifyError> {
        Ok(Part { inner: split(self.nodes.graph, budget)?, captured: self.captured })
    }
}
