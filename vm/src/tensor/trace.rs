//! Compiles a function that its host runs on stand-ins. This is how Python's `jit` works, and it is not API.

use super::lower_routine;
use super::source::{bounds, given};
use crate::data::Arg;
use crate::error::Result;
use crate::float_mode;
use crate::program::Program;
use crate::specialisations::Use;
use crate::vm::Vm;
pub use lanevm_graph::Cause;
use lanevm_graph::Given;
pub use lanevm_graph::trace::*;
use smallvec::SmallVec;

/// Declares `arg`, which has a name, as the next argument.
pub fn declare(tracer: &mut Tracer, arg: &Arg) -> Result<Value, Stop> {
    tracer.argument(&given(arg))
}

/// The arguments that a traced function's program serves.
pub struct Served {
    kinds: Use,
    /// Whether it depends on the value of a float.
    pub fixes_a_float: bool,
}

impl Served {
    /// Whether it serves `args`, which are all that were declared, with their names.
    pub fn contains(&self, args: &[Arg]) -> bool {
        self.kinds.serves(None, &args.iter().map(given).collect::<SmallVec<[Given; 8]>>())
    }
}

impl Vm {
    /// Traces the function `name` of `host`.
    #[doc(hidden)]
    pub fn trace(&self, name: &str, host: &dyn Host) -> Result<Trace, Stop> {
        let _mode = float_mode::Standard::enter();
        trace(name, host, bounds(self.limits()))
    }

    /// The program of a trace that has declared `args`.
    #[doc(hidden)]
    pub fn lower_trace(
        &self,
        routine: lanevm_graph::routine::Routine,
        assumptions: lanevm_graph::Assumptions,
        args: &[Arg],
    ) -> Result<(Program, Served)> {
        let (_mode, given) = (float_mode::Standard::enter(), Vec::from_iter(args.iter().map(given)));
        let program = self.stoppable(|| lower_routine(routine, self.lowering()))?;
        let fixes_a_float = assumptions.fixes_a_float(&given);
        Ok((program, Served { kinds: Use::new(None, Default::default(), &given, assumptions), fixes_a_float }))
    }
}
