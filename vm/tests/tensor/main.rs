//! Tensors, expressions, functions and one-off operations, run on every engine.

mod api;
mod blocked;
mod cases;
mod compiling;
mod counts;
mod functions;
mod fusion;
mod integer_products;
mod layouts;
mod loops;
mod numbers;
mod one_off;
mod operations;
mod random;
mod searches;
mod sizes;
mod sorting;

use lanevm::{Array, DType, Engine, Vm};

/// A VM for each engine of this build.
fn vms() -> Vec<Vm> {
    let engines = [Some(Engine::Interpreter), cfg!(feature = "jit").then_some(Engine::Auto)];
    engines.into_iter().flatten().map(|engine| Vm::builder().engine(engine).threads(2).build().unwrap()).collect()
}

/// The type, the shape and the elements, for comparing. Zeros of either sign are equal.
fn content(array: &Array) -> (DType, Vec<usize>, Vec<f64>) {
    (array.dtype(), array.shape().to_vec(), array.cast(DType::F64).unwrap().as_slice().unwrap().to_vec())
}
