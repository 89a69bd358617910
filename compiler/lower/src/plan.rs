//! Decides the stages of a graph, their loops and their homes.

use crate::budget::Budget;
use crate::cut;
use crate::home::{self, Home};
use crate::nest::Schedule;
use crate::place::Subscripts;
use crate::prepare::Loop;
use crate::stage::{self, Panels, Stage, StageId, Stages};
use crate::table::Packer;
use lanevm_graph::{Graph, NodeId, Primitive};
use lanevm_isa::{Program, VerifyError};
use lanevm_target::Target;
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// Everything that is decided before a statement is written.
pub(crate) struct Plan<'g> {
    pub graph: &'g Graph,
    pub budget: &'g Budget,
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
    /// The program of each call.
    pub callees: FxHashMap<NodeId, Rc<Program>>,
}

/// Makes the tables stay that are gathered from. One that a product reads too, as it does tied embeddings, would else be
/// given up for its panels, only to be made again from them.
fn keep_gathered_tables(graph: &Graph) {
    for gather in graph.nodes.iter().filter(|node| node.primitive == Primitive::Gather) {
        if let Primitive::Array(data) = &graph[gather.sources[0]].primitive {
            data.bytes();
        }
    }
}

impl<'g> Plan<'g> {
    pub fn new(
        graph: &'g Graph,
        loops: &'g FxHashMap<u64, Loop>,
        target: &Target,
        budget: &'g Budget,
    ) -> Result<Plan<'g>, VerifyError> {
        let (packed, packed_from) = Default::default();
        let mut panels = Panels { target: *target, packed, packed_from, packer: Packer::new(budget.threads) };
        keep_gathered_tables(graph);
        let mut plan = Plan::recomputing(graph, &[], &mut panels, budget)?;
        let oversized = plan.oversized_temporaries();
        if !oversized.is_empty() {
            plan = Plan::recomputing(graph, &oversized, &mut panels, budget)?;
        }
        drop(panels);
        for (&serial, own) in loops {
            let [start, step] =
                [&own.start, &own.step].map(|part| Plan::new(&part.inner.graph, &part.inner.loops, target, budget));
            plan.loops.insert(serial, (own, [start?, step?]));
        }
        plan.callees = crate::function::lower_calls(graph, target)?;
        Ok(plan)
    }

    fn recomputing(
        graph: &'g Graph,
        recomputed: &[NodeId],
        panels: &mut Panels,
        budget: &'g Budget,
    ) -> Result<Plan<'g>, VerifyError> {
        let cuts = cut::cuts(graph, recomputed, budget);
        budget.check()?;
        let Stages { list: stages, of_node: stage_of, subscripts } = stage::stages(graph, &cuts, panels, budget)?;
        let schedule = Schedule::new(&stages)?;
        let homes = home::homes(graph, &stages, &schedule)?;
        let (loops, callees) = Default::default();
        Ok(Plan { graph, budget, stages, stage_of, subscripts, schedule, homes, loops, callees })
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
