//! Tensors, expressions and one-off operations, run on every engine.

mod api;
mod blocked;
mod cases;
mod compiling;
mod fusion;
mod loops;
mod numbers;
mod one_off;
mod operations;
mod random;
mod sizes;

use lanevm::{Engine, Vm};

/// A VM for each engine of this build.
fn vms() -> Vec<Vm> {
    let engines = [Some(Engine::Interpreter), cfg!(feature = "jit").then_some(Engine::Auto)];
    engines.into_iter().flatten().map(|engine| Vm::builder().engine(engine).threads(2).build().unwrap()).collect()
}
