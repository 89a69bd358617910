//! The built-in benchmarks.

mod core;
mod hardware;
mod hosts;
mod jit;
mod judged;
mod library;
pub(crate) mod loops;
mod models;
mod nn;
mod numpy;
mod onnx;
mod operations;
mod processes;
mod rewrite;
mod scaling;
mod training;
mod vm;
mod workloads;

use crate::Suite;
use lanevm::Engine;

/// Every engine but `auto`, slowest first.
pub(crate) const ENGINES: &[Engine] = &[Engine::Interpreter, Engine::Cranelift, Engine::Wide];

/// The built-in suites, which `lanevm-bench` runs.
pub fn suites() -> Vec<Suite> {
    [
        core::suites(),
        operations::suites(),
        loops::suites(),
        library::suites(),
        numpy::suites(),
        vm::suites(),
        hosts::suites(),
        jit::suites(),
        scaling::suites(),
        rewrite::suites(),
        nn::suites(),
        models::suites(),
        onnx::suites(),
        processes::suites(),
        training::suites(),
        hardware::suites(),
    ]
    .into_iter()
    .flatten()
    .collect()
}
