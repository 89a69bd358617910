//! `lanevm._native`, which the Python package beside it wraps. Only that package's names are API.

mod errors;
mod interrupt;
mod jit;
mod machine;
mod operand;
mod recent;
mod results;
mod runner;
mod threads;

#[pyo3::pymodule(gil_used = true)]
mod _native {
    #[pymodule_export]
    use crate::jit::{Dispatcher, Entry, Handle, Outline, Read, Tracer};
    #[pymodule_export]
    use crate::machine::{Machine, compilations, input_names, limits};
    #[pymodule_export]
    use crate::runner::Runner;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_init]
    fn init() {
        crate::threads::watch_forks();
    }
}
