//! The engines, and the choice between them.

mod interpreter;

use crate::Result;
use crate::compiled::Variant;
use crate::error::fail;
use crate::runtime::{Frame, Needs, Stop};
use lanevm_isa::analysis::{Machine, Plan};
use std::fmt;

/// What runs a program. Every engine gives the same bits and the same errors.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Engine {
    /// The fastest that this build and machine have.
    #[default]
    Auto,
    /// Runs each instruction over a block of lanes. It needs no executable memory.
    Interpreter,
    /// Native code with 128-bit vectors. It needs the `jit` feature.
    Cranelift,
}

/// The name that the command line uses.
impl fmt::Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["auto", "interpreter", "cranelift"][*self as usize])
    }
}

/// A stage of compilation, for [`Kernel::listing`](crate::Kernel::listing).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Stage {
    /// LaneVM assembly.
    Asm,
    /// Cranelift's intermediate form.
    Clif,
    /// Machine instructions.
    Native,
}

/// A VM's means of compiling.
pub(crate) struct Backend {}

impl Backend {
    pub fn auto(_max_vector_bits: u32) -> Backend {
        Backend {}
    }

    pub fn new(engine: Engine, max_vector_bits: u32) -> Result<Backend> {
        if engine == Engine::Cranelift {
            fail!(Unsupported, "this build has no cranelift engine: it was made without the `jit` feature");
        }
        Ok(Backend::auto(max_vector_bits))
    }

    pub fn compile(&self, plan: impl Fn(&Machine) -> Plan) -> Result<Variant> {
        let plan = plan(&interpreter::MACHINE);
        let code = Code::Interpreted(interpreter::Code::new(&plan));
        Ok(Variant::new(plan, code))
    }
}

/// A plan, as one engine runs it.
pub(crate) enum Code {
    Interpreted(interpreter::Code),
}

impl Code {
    pub fn engine(&self) -> Engine {
        match self {
            Code::Interpreted(_) => Engine::Interpreter,
        }
    }

    #[inline]
    pub fn needs(&self) -> Needs {
        match self {
            Code::Interpreted(code) => code.needs(),
        }
    }

    /// The frame must have been made for this code's plan and [needs](Self::needs).
    #[inline]
    pub unsafe fn run(&self, frame: &Frame) -> Result<(), Stop> {
        match self {
            // SAFETY: the caller's promise is passed on.
            Code::Interpreted(code) => unsafe { code.run(frame) },
        }
    }

    pub fn listing(&self, _backend: &Backend, _plan: &Plan, _stage: Stage) -> Result<String> {
        fail!(Unsupported, "the interpreter makes no native code; only the assembly can be listed")
    }
}
