//! Decides the stages of a graph, their loops and their homes.

use crate::home::{self, Home};
use crate::nest::Schedule;
use crate::place::Subscripts;
use crate::prepare::Loop;
use crate::stage::{self, Panels, Stage, StageId, Stages};
use crate::cut;
use lanevm_target::Target;
use lanevm_graph::{Graph, NodeId};
use rustc_hash::FxHashMap;

/// Everything that is decided before a statement is written.
pub(crate) struct Plan<'g> {
    pub graph: &'g Graph,
    /// Each comes after those that it reads.
    pub stages: Vec<Stage>,
    /// The stage from which a node is read.
    pub stage_of: FxHashMap<NodeId, StageId>,
    pub subscripts: Subscripts,
    pub schedule: Schedule,
    /// For each stage.
    pub homes: Vec<Home>,
    /// By serial number: each loop, with the plans of its start and of its step.
    pub loops: FxHashMap<u64, (&'g Loop, [Plan<'g>; 2])>,
}

impl<'g> Plan<'g> {
    pub fn new(graph: &'g Graph, loops: &'g FxHashMap<u64, Loop>, target: &Target) -> Plan<'g> {
        let mut panels = Panels { target: *target, packed: FxHashMap::default() };
        let mut plan = Plan::recomputing(graph, &[], &mut panels);
        let oversized = plan.oversized_temporaries();
        if !oversized.is_empty() {
            plan = Plan::recomputing(graph, &oversized, &mut panels);
        }
        for (&serial, own) in loops {
            let parts = [&own.start, &own.step].map(|part| Plan::new(&part.inner.graph, &part.inner.loops, target));
            plan.loops.insert(serial, (own, parts));
        }
        plan
    }

    fn recomputing(graph: &'g Graph, recomputed: &[NodeId], panels: &mut Panels) -> Plan<'g> {
        let Stages { list: stages, of_node: stage_of, subscripts } =
            stage::stages(graph, &cut::cuts(graph, recomputed), panels);
        let schedule = Schedule::new(&stages);
        let homes = home::homes(graph, &stages, &schedule);
        Plan { graph, stages, stage_of, subscripts, schedule, homes, loops: FxHashMap::default() }
    }

    /// The nodes that owe their size to broadcasting, and would fill a local of more than a row.
    fn oversized_temporaries(&self) -> Vec<NodeId> {
        let expanded = cut::expanded(self.graph);
        let oversized = self.stages.iter().zip(&self.homes).filter(|(stage, home)| {
            matches!(home, Home::Local { depth } if stage.kept > depth + 1) && expanded[stage.node.index()]
        });
        oversized.map(|(stage, _)| stage.node).collect()
    }
}
