//! Decides where each stage's values wait for their readers.

use crate::Plan;
use crate::emit::is_open;
use crate::nest::Schedule;
use crate::place::Place;
use crate::stage::{Kind, Purpose, Stage, StageId};
use lanevm_graph::{AxisSet, Graph};
use lanevm_isa::stop::{self, Stopped};

#[derive(Clone, Copy)]
pub(crate) enum Home {
    /// Every reader is inside all the loops along the node's axes.
    Register,
    /// The output of the stage `owner`: the stage itself, or a reader that overwrites each value after its last use.
    Output { result: usize, owner: StageId },
    /// A local inside the `depth` loops that every reader shares, which therefore lacks their axes.
    Local { depth: usize },
}

pub(crate) fn homes(graph: &Graph, stages: &[Stage], schedule: &Schedule) -> Result<Vec<Home>, Stopped> {
    let mut readers: Vec<Vec<(StageId, &Place)>> = vec![Vec::new(); stages.len()];
    for (reader, stage) in stages.iter().enumerate() {
        stage.reads.iter().for_each(|(source, place)| readers[*source].push((reader, place)));
    }
    let mut lent = vec![false; stages.len()];
    let mut home = |(id, stage): (StageId, &Stage)| {
        if let Purpose::Result(result) = stage.purpose {
            return Home::Output { result, owner: id };
        }
        let readers = &readers[id];
        let depth = readers
            .iter()
            .map(|&(reader, _)| schedule.shared_loops(id, reader))
            .fold(stage.kept.min(stage.loops.len()), usize::min);
        if (depth == stage.kept && stage.is_scalar()) || matches!(stage.kind, Kind::Recurrence | Kind::Call) {
            return Home::Register;
        }
        let last = readers.iter().map(|&(reader, _)| reader).reduce(|a, b| if schedule.precedes(a, b) { b } else { a });
        if let Some(owner) = last
            && let Purpose::Result(result) = stages[owner].purpose
            && let (own, other) = (&graph[stage.node], &graph[stages[owner].node])
            && (own.ty, &own.shape) == (other.ty, &other.shape)
            && !lent[owner]
            && (!matches!(stage.kind, Kind::Compress) || !(graph.opens_results || is_open(&[own.shape[0].as_ref()])))
            && result < graph.results.len()
            && readers.iter().all(|&(reader, place)| {
                (0..schedule.shared_loops(owner, reader)).all(|depth| stages[owner].follows(depth, place))
            })
            && matches!(stages[owner].kind, Kind::Plain | Kind::Scan(_))
            && readers.iter().all(|&(reader, place)| reader != owner || *place == stages[owner].places[0])
        {
            lent[owner] = true;
            return Home::Output { result, owner };
        }
        Home::Local { depth }
    };
    stages.iter().enumerate().map(|stage| stop::check().map(|()| home(stage))).collect()
}

impl Plan<'_> {
    /// Whether `reader` finds the values of `source` still in their register.
    pub(crate) fn in_register(&self, source: StageId, reader: StageId) -> bool {
        let stage = &self.stages[source];
        stage.is_scalar() && self.schedule.shared_loops(source, reader) >= stage.kept
    }

    /// The axes of the stage's node that its buffer has.
    pub(crate) fn stored_axes(&self, id: StageId) -> AxisSet {
        let stage = &self.stages[id];
        match self.homes[id] {
            Home::Register => AxisSet::default(),
            Home::Output { .. } => (0..self.graph[stage.node].shape.len()).collect(),
            Home::Local { depth } => {
                let shape = &self.graph[stage.node].shape;
                let shared = |axis: usize| stage.loops[..depth].iter().any(|outer| outer.axis == Some(axis));
                (0..shape.len()).filter(|&axis| shape[axis].size() != Some(1) && !shared(axis)).collect()
            }
        }
    }
}
