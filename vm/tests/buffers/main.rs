//! What engines and launches do for `INDEX`, `FITS`, dynamic buffers, strided arguments and complex numbers.

mod complex;
mod dynamic;
mod indices;
mod strides;

use lanevm::{Engine, Error, Kernel, Limits, Program, Vm};

/// A VM for each engine that this machine has, with one thread and with several.
fn vms_within(limits: Limits) -> Vec<Vm> {
    let engines = [Engine::Interpreter, Engine::Cranelift, Engine::Wide].into_iter();
    let each =
        engines.flat_map(|engine| [1, 3].map(|threads| Vm::builder().engine(engine).threads(threads).limits(limits)));
    each.filter_map(|builder| builder.build().ok()).collect()
}

fn kernels_within(limits: Limits, source: &str) -> Vec<Kernel> {
    let program = Program::parse(source).unwrap_or_else(|error| panic!("{error}"));
    vms_within(limits).iter().map(|vm| vm.load(&program).unwrap()).collect()
}

fn kernels(source: &str) -> Vec<Kernel> {
    kernels_within(Limits::new(), source)
}

fn message<T: std::fmt::Debug>(outcome: Result<T, Error>) -> String {
    outcome.unwrap_err().to_string()
}
