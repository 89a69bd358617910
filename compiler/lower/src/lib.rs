//! Lowers a tensor graph to a program. This crate is internal and its API may change in any release: depend on
//! `lanevm`.
//!
//! 1. `prepare` moves masks, chooses layouts, computes small constants, and takes the bodies of loops out into graphs of their own.
//! 2. `cut` chooses the nodes that are computed once, in loops of their own. The rest are computed where they are used,
//!    or as the `epilogue` of a product, unless that would take too many `copies` of them.
//! 3. `stage` gives each chosen node its loops, and the steps that compute one element. Views become
//!    subscripts, a reshape may split a loop in two, and a concatenation cuts one into segments.
//! 4. `nest` lets stages share loops, from the outside in.
//! 5. `home` keeps each stage's values in a register, an output, or the smallest local that its readers allow.
//! 6. `emit` writes the program, folding adjacent loops into one where `merge` allows it.
//!
//! All of them spend from one `budget`. `function` does this for each graph of a Python function, and joins the programs.

#![forbid(unsafe_code)]

mod budget;
mod copies;
mod cut;
mod emit;
mod epilogue;
mod function;
mod home;
mod merge;
mod nest;
mod place;
mod plan;
mod prepare;
mod stage;
mod table;

pub use function::lower_routine;

use budget::Budget;
use lanevm_graph::Graph;
use lanevm_isa::{DEFAULT_STATEMENTS, Program, VerifyError};
use lanevm_target::Target;
use plan::Plan;
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// The program that computes `graph`'s results.
///
/// Its arguments are the graph's inputs, then an `i64` for each named length that no input binds, then its results,
/// each in order and under its own name. A result that has the name of an input gets the suffix `_out`. An
/// input that is updated is `.inout`. One that has a [layout](Graph::layouts) has strides, and is never viewed.
///
/// A result whose lengths depend on data is open, and gets its sizes from one view outside all loops. But if only its first
/// length does, through masks, and has a [capacity](lanevm_graph::Formula::capacity), it has that size and ends with a `TRIM`.
///
/// # Errors
/// If a name is empty or holds a control character, or a length cannot be had where the program needs it; or if the work
/// passes the default limit on statements, or is [stopped](lanevm_isa::stop).
pub fn lower(graph: &Graph, name: &str) -> Result<Program, VerifyError> {
    lower_labelled(graph, name, &Target::AVX2, DEFAULT_STATEMENTS, 1).map(|(program, _)| program)
}

/// The line of each top-level statement that computes labelled nodes, in rising order, with their labels.
pub type NestLabels = Vec<(u32, Vec<Arc<str>>)>;

/// As [`lower`] for this `target` and this limit on `statements`, along with where the graph's labels went. Up to so many
/// `threads` pack large constants.
///
/// # Errors
/// As for [`lower`].
pub fn lower_labelled(
    graph: &Graph,
    name: &str,
    target: &Target,
    statements: usize,
    threads: usize,
) -> Result<(Program, NestLabels), VerifyError> {
    lower_within(graph, name, target, &Budget::new(statements).with_threads(threads))
}

fn lower_within(
    graph: &Graph,
    name: &str,
    target: &Target,
    budget: &Budget,
) -> Result<(Program, NestLabels), VerifyError> {
    let (prepared, no_loops) = (prepare::prepare(graph, budget)?, FxHashMap::default());
    let unnested = prepare::unnest(&prepared, budget)?;
    let (graph, loops) = unnested.as_ref().map_or((&*prepared, &no_loops), |own| (&own.graph, &own.loops));
    emit::emit(Plan::new(graph, loops, target, budget)?, name)
}
