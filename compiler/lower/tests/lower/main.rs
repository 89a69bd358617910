//! The shape of lowered programs. Their results are tested in `lanevm`, which can run them.

mod cases;
mod ranges;
mod refusals;
mod scale;
mod snapshots;

use lanevm_graph::{Graph, Tensor};
use lanevm_isa::Program;

fn lower(results: &[Tensor]) -> Program {
    lanevm_lower::lower(&Graph::new(results).unwrap(), "kernel").unwrap()
}
