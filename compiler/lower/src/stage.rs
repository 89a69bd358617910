//! A stage: the loops over one node's elements, and the steps that compute each from inputs and earlier stages.

use lanevm_graph::{AxisSet, Dim, Graph, NodeId, Primitive};
use lanevm_isa::{MAX_RANK, RedOp};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// The most accumulators that one reduction keeps, in place of a loop over its last axes.
const MAX_ACCUMULATORS: usize = 8;

/// A position in the list of stages.
pub(crate) type StageId = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Subscript {
    At(u8),
    /// The index of the loop at this depth. Stages that share a loop agree on its depth.
    Loop(u8),
}

/// One element of a node: a subscript for each axis. It is `At(0)` on axes of length 1, and past the last.
pub(crate) type Place = [Subscript; MAX_RANK];

const ORIGIN: Place = [Subscript::At(0); MAX_RANK];

/// One element of a node that is not a view.
pub(crate) struct Step {
    pub node: NodeId,
    pub place: Place,
    /// The stage to read it from, if it is not computed here.
    pub read: Option<StageId>,
    /// Earlier steps.
    pub sources: SmallVec<[usize; 3]>,
}

/// The work of one iteration for one element of the stage's node. The last step gives it, or a term of its reduction.
pub(crate) struct Element {
    pub place: Place,
    pub steps: Vec<Step>,
}

/// How a loop walks memory. Loops that walk it in different ways are better left apart.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Walk {
    /// It holds no loop, or goes the way of its readers.
    Any,
    /// Its inner loops are the contiguous ones.
    Rows,
    /// It is contiguous, and its inner loops are not.
    Columns,
}

pub(crate) struct StageLoop {
    pub length: Dim,
    /// The axis of the stage's node that it runs along, unless it is reduced.
    pub axis: Option<usize>,
    pub walk: Walk,
}

/// What is done with a stage's values, besides being read by other stages.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Temporary,
    /// A position in the graph's results.
    Result(usize),
    /// A position in the graph's checks.
    Check(usize),
}

pub(crate) struct Stage {
    pub node: NodeId,
    pub purpose: Purpose,
    pub fold: Option<RedOp>,
    /// From the outside in: `kept` loops along the node's axes, then the reduced ones. Each set is in memory order,
    /// unless another order lets a temporary share its readers' loops.
    pub loops: Vec<StageLoop>,
    pub kept: usize,
    /// The axes of the node that have no loop, but an element for each subscript.
    pub unrolled: AxisSet,
    pub elements: Vec<Element>,
}

impl Stage {
    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.elements.iter().flat_map(|element| &element.steps)
    }

    /// The elements of other stages that this one reads.
    pub fn reads(&self) -> impl Iterator<Item = (StageId, &Place)> {
        self.steps().filter_map(|step| Some((step.read?, &step.place)))
    }

    /// Whether the loop at `depth` runs along an axis of the node, and `place` has that loop's index there.
    pub fn follows(&self, depth: usize, place: &Place) -> bool {
        let axis = self.loops.get(depth).and_then(|own| own.axis);
        axis.is_some_and(|axis| place[axis] == Subscript::Loop(depth as u8))
    }
}

/// A stage for each node that `cuts` marks, for each result that is not among those, and for each check.
pub(crate) fn stages(graph: &Graph, cuts: &[bool]) -> Vec<Stage> {
    let mut wanted: Vec<(NodeId, Purpose)> = Vec::new();
    let mut stage_of = vec![None; cuts.len()];
    for position in (0..cuts.len()).filter(|&position| cuts[position]) {
        stage_of[position] = Some(wanted.len());
        wanted.push((NodeId(position as u32), Purpose::Temporary));
    }
    for (result, &(_, node)) in graph.results.iter().enumerate() {
        match stage_of[node.index()].filter(|&stage| wanted[stage].1 == Purpose::Temporary) {
            Some(stage) => wanted[stage].1 = Purpose::Result(result),
            None => wanted.push((node, Purpose::Result(result))),
        }
    }
    wanted.extend(graph.checks.iter().enumerate().map(|(check, &(_, node))| (node, Purpose::Check(check))));

    // Readers come first, so that a temporary can take its order of loops from them.
    let mut read_at: Vec<Vec<Place>> = vec![Vec::new(); wanted.len()];
    let mut stages = Vec::with_capacity(wanted.len());
    for (id, (node, purpose)) in wanted.into_iter().enumerate().rev() {
        let agreed = read_at[id].first().filter(|&first| read_at[id].iter().all(|place| place == first));
        let stage = Stager { graph, stage_of: &stage_of, id }.stage(node, purpose, agreed);
        stage.reads().for_each(|(source, place)| read_at[source].push(*place));
        stages.push(stage);
    }
    stages.reverse();
    stages
}

struct Stager<'a> {
    graph: &'a Graph,
    stage_of: &'a [Option<StageId>],
    id: StageId,
}

/// The number of elements along `axes`, if it is fixed and small.
fn few_elements(shape: &[Dim], mut axes: impl Iterator<Item = usize>) -> Option<usize> {
    let count = axes.try_fold(1_usize, |count, axis| count.checked_mul(shape[axis].size()?));
    count.filter(|count| (1..=MAX_ACCUMULATORS).contains(count))
}

impl Stager<'_> {
    /// `read_at` is the place at which every reader reads the node, if they agree.
    fn stage(&self, node: NodeId, purpose: Purpose, read_at: Option<&Place>) -> Stage {
        // The loops run over the axes of `term`: the node itself, or what it reduces.
        let (fold, reduced, term) = match self.graph[node].primitive {
            Primitive::Reduce(op, axes) if self.stage_of[node.index()] == Some(self.id) => {
                (Some(op), axes, self.graph[node].sources[0])
            }
            _ => (None, AxisSet::default(), node),
        };
        let shape = &self.graph[term].shape;
        let own_axis = |axis: usize| axis - reduced.iter().filter(|&other| other < axis).count();
        let long = (0..shape.len()).filter(|&axis| shape[axis].size() != Some(1));

        // A short loop outside a long reduction would make a strided pass for each of its trips, on few threads.
        let tail = reduced.iter().next_back().map_or(shape.len(), |last| last + 1)..shape.len();
        let (unrolled, count) = match few_elements(shape, tail.clone()) {
            Some(count) if few_elements(shape, reduced.iter()).is_none() => (tail, count),
            _ => (0..0, 1),
        };
        let mut order: Vec<usize> =
            long.clone().filter(|axis| !reduced.contains(*axis) && !unrolled.contains(axis)).collect();
        let kept = order.len();
        if let Some(place) = read_at.filter(|_| purpose == Purpose::Temporary) {
            let along = |depth| order.iter().copied().find(|&axis| place[own_axis(axis)] == Subscript::Loop(depth));
            order = (0..kept as u8).map(along).collect::<Option<_>>().unwrap_or(order);
        }
        let reordered = !order.is_sorted();
        order.extend(reduced.iter());

        let mut place = ORIGIN;
        let contiguous = long.clone().next_back();
        let mut loops = Vec::new();
        for (depth, &axis) in order.iter().enumerate() {
            place[axis] = Subscript::Loop(depth as u8);
            let outer = if Some(axis) == contiguous { Walk::Columns } else { Walk::Rows };
            let walk = if depth + 1 == order.len() || (reordered && depth < kept) { Walk::Any } else { outer };
            loops.push(StageLoop { length: shape[axis].clone(), axis: (depth < kept).then(|| own_axis(axis)), walk });
        }
        let element = |mut number: usize| {
            for axis in unrolled.clone().rev() {
                let length = shape[axis].size().unwrap_or(1);
                place[axis] = Subscript::At((number % length) as u8);
                number /= length;
            }
            let mut own = ORIGIN;
            (0..shape.len()).filter(|&axis| !reduced.contains(axis)).for_each(|axis| own[own_axis(axis)] = place[axis]);
            Element { place: own, steps: self.steps(term, place) }
        };
        let elements = (0..count).map(element).collect();
        let unrolled = long.filter(|axis| unrolled.contains(axis)).map(own_axis).collect();
        Stage { node, purpose, fold, loops, kept, unrolled, elements }
    }

    /// The element that `node` shows at `place`, looking through views.
    fn resolve(&self, mut node: NodeId, mut place: Place) -> (NodeId, Place) {
        while let Primitive::View(axes) = &self.graph[node].primitive {
            let outer = std::mem::replace(&mut place, ORIGIN);
            for (subscript, axis) in place.iter_mut().zip(axes.iter()) {
                *subscript = axis.steps.first().map_or(Subscript::At(0), |&(axis, _)| outer[usize::from(axis)]);
            }
            node = self.graph[node].sources[0];
        }
        (node, if self.graph[node].shape.is_empty() { ORIGIN } else { place })
    }

    /// The steps that give one element of `root`, each after its sources.
    fn steps(&self, root: NodeId, place: Place) -> Vec<Step> {
        let (mut steps, mut done) = (Vec::new(), FxHashMap::default());
        let mut path = vec![self.resolve(root, place)];
        while let Some(&(node, place)) = path.last() {
            let read = self.stage_of[node.index()].filter(|&stage| stage != self.id);
            let sources = if read.is_some() { &[][..] } else { &self.graph[node].sources };
            let found = sources.iter().map(|&source| {
                let element = self.resolve(source, place);
                done.get(&element).copied().ok_or(element)
            });
            match found.collect() {
                Err(missing) => path.push(missing),
                Ok(sources) => {
                    done.insert((node, place), steps.len());
                    steps.push(Step { node, place, read, sources });
                    path.pop();
                }
            }
        }
        steps
    }
}
