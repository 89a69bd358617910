//! Lowers a tensor graph to a program. This crate is internal and its API may change in any release: depend on
//! `lanevm`.
//!
//! 1. `cut` chooses the nodes that are computed once, in loops of their own. The rest are computed where they are used.
//! 2. `stage` gives each chosen node its loops, and the steps that compute one element. Views become
//!    subscripts, a reshape may split a loop in two, and a concatenation cuts one into segments.
//! 3. `nest` lets stages share loops, from the outside in.
//! 4. `home` keeps each stage's values in a register, an output, or the smallest local that its readers allow.
//! 5. `emit` writes the program, folding adjacent loops into one where `merge` allows it.

#![forbid(unsafe_code)]

mod cut;
mod emit;
mod home;
mod merge;
mod nest;
mod place;
mod stage;

use home::Home;
use lanevm_graph::{Graph, NodeId};
use lanevm_isa::{Program, VerifyError};
use nest::Schedule;
use place::Subscripts;
use rustc_hash::FxHashMap;
use stage::{Stage, StageId, Stages};

/// The program that computes `graph`'s results.
///
/// Its arguments are the graph's inputs, then an `i64` for each named length that no input binds, then its results,
/// each in order and under its own name. A result that has the name of an input gets the suffix `_out`.
///
/// # Errors
/// If a name is empty or holds a control character, or a length cannot be had where the program needs it.
pub fn lower(graph: &Graph, name: &str) -> Result<Program, VerifyError> {
    let mut plan = Plan::new(graph, &[]);
    let oversized = plan.oversized_temporaries();
    if !oversized.is_empty() {
        plan = Plan::new(graph, &oversized);
    }
    emit::emit(&plan, name)
}

/// Everything that is decided before a statement is written.
struct Plan<'g> {
    graph: &'g Graph,
    /// Each comes after those that it reads.
    stages: Vec<Stage>,
    /// The stage from which a node is read.
    stage_of: FxHashMap<NodeId, StageId>,
    subscripts: Subscripts,
    schedule: Schedule,
    /// For each stage.
    homes: Vec<Home>,
}

impl<'g> Plan<'g> {
    fn new(graph: &'g Graph, recomputed: &[NodeId]) -> Plan<'g> {
        let Stages { list: stages, of_node: stage_of, subscripts } = stage::stages(graph, cut::cuts(graph, recomputed));
        let schedule = Schedule::new(&stages);
        let homes = home::homes(graph, &stages, &schedule);
        Plan { graph, stages, stage_of, subscripts, schedule, homes }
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
