//! The engines.

mod backend;
mod interpreter;
#[cfg(feature = "jit")]
mod native;

pub(crate) use backend::Backend;
#[cfg(feature = "jit")]
pub(crate) use native::LoneCall;

use crate::runtime::{Frame, Needs, Observer, Stop};
use lanevm_isa::Decl;
use lanevm_schedule::Plan;
use std::fmt;
use std::time::Instant;

/// What runs a program. Every engine gives the same bits and the same errors.
///
/// ```
/// use lanevm::{Engine, Vm};
///
/// let bits = |engine| Vm::builder().engine(engine).build()?.eval("exp(arange(9))", ())?.into_single();
/// assert_eq!(bits(Engine::Auto)?.as_bytes(), bits(Engine::Interpreter)?.as_bytes());
/// # Ok::<(), lanevm::Error>(())
/// ```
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
    /// Native code with 256-bit vectors, and 512-bit ones for heavy arithmetic where there is AVX-512. It needs the `jit`
    /// feature and an x86-64 CPU with AVX2, FMA, F16C and BMI2, and does not run on Windows.
    Wide,
}

/// The name that the command line uses.
impl fmt::Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["auto", "interpreter", "cranelift", "wide"][*self as usize])
    }
}

/// A stage of compilation, for [`Kernel::listing`](crate::Kernel::listing).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Stage {
    /// LaneVM assembly.
    Asm,
    /// Cranelift's intermediate form, as the `cranelift` engine would use it.
    Clif,
    /// Machine instructions.
    Native,
    /// Assembly again, once the loop optimiser has rewritten it. It gives the same results at a launch that passes the
    /// optimiser's tests.
    Scheduled,
    /// The vector IR, from which both native engines make their code.
    Vector,
    /// The simplified tensor graph, if the VM [keeps graphs](crate::VmBuilder::keep_graphs).
    Graph,
}

/// Only native code has such calls.
#[cfg(not(feature = "jit"))]
pub(crate) enum LoneCall {}

#[cfg(not(feature = "jit"))]
impl LoneCall {
    pub unsafe fn run<const N: usize>(&self, _: *mut u8, _: [u64; N], _: &std::sync::atomic::AtomicBool) -> bool {
        match *self {}
    }
}

/// A plan, as one engine runs it.
pub(crate) enum Code {
    Interpreted(interpreter::Code),
    #[cfg(feature = "jit")]
    Native(Engine, native::Code),
}

impl Code {
    /// Roughly the memory that it holds, as the code of `plan`.
    pub fn bytes(&self, plan: &Plan) -> usize {
        match self {
            Code::Interpreted(_) => plan.code.size() * interpreter::STATEMENT_BYTES,
            #[cfg(feature = "jit")]
            Code::Native(_, code) => code.bytes(),
        }
    }

    pub fn engine(&self) -> Engine {
        match self {
            Code::Interpreted(_) => Engine::Interpreter,
            #[cfg(feature = "jit")]
            Code::Native(engine, _) => *engine,
        }
    }

    #[inline]
    pub fn needs(&self) -> Needs {
        match self {
            Code::Interpreted(code) => code.needs(),
            #[cfg(feature = "jit")]
            Code::Native(_, code) => code.needs(),
        }
    }

    /// Gets ready for launches like this one, and gives their [`Frame::direct_calls`]. As for [`run`](Self::run).
    pub unsafe fn prepare(&self, #[cfg_attr(not(feature = "jit"), allow(unused))] frame: &Frame) -> Option<u8> {
        match self {
            Code::Interpreted(_) => None,
            #[cfg(feature = "jit")]
            // SAFETY: the caller's promise is passed on.
            Code::Native(_, code) => unsafe { code.prepare(frame) },
        }
    }

    /// These direct `calls`, if they are a [`LoneCall`]. `arguments` has what each argument stands for.
    #[cfg_attr(not(feature = "jit"), allow(unused))]
    pub fn lone_call(&self, calls: u8, arguments: impl Iterator<Item = Option<Decl>>) -> Option<LoneCall> {
        match self {
            Code::Interpreted(_) => None,
            #[cfg(feature = "jit")]
            Code::Native(_, code) => code.lone_call(calls, arguments),
        }
    }

    /// As [`run`](Self::run), for a frame that has these [`Frame::direct_calls`].
    #[inline(always)]
    #[cfg_attr(not(feature = "jit"), allow(unused))]
    pub unsafe fn run_direct(&self, frame: &Frame, calls: u8) -> Result<(), Stop> {
        match self {
            Code::Interpreted(_) => unreachable!("the interpreter has no direct calls"),
            #[cfg(feature = "jit")]
            // SAFETY: the caller's promise is passed on.
            Code::Native(_, code) => unsafe { code.run_direct(frame, calls) },
        }
    }

    /// As [`run`](Self::run), and `observer` hears of each part. The interpreter has only one.
    pub unsafe fn run_timed(&self, frame: &Frame, observer: &mut Observer) -> Result<(), Stop> {
        match self {
            Code::Interpreted(code) => {
                let lines = Vec::from_iter(frame.plan.code.body.iter().map(|stmt| stmt.line));
                let start = Instant::now();
                // SAFETY: the caller's promise is passed on.
                unsafe { code.run(frame) }.map(|()| observer(&lines, start.elapsed()))
            }
            #[cfg(feature = "jit")]
            // SAFETY: as above.
            Code::Native(_, code) => unsafe { code.run_timed(frame, observer) },
        }
    }

    /// The frame must have been made for this code's plan and [needs](Self::needs).
    #[inline(always)]
    pub unsafe fn run(&self, frame: &Frame) -> Result<(), Stop> {
        match self {
            // SAFETY: the caller's promise is passed on.
            Code::Interpreted(code) => unsafe { code.run(frame) },
            #[cfg(feature = "jit")]
            // SAFETY: as above.
            Code::Native(_, code) => unsafe { code.run(frame) },
        }
    }
}
