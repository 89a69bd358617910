//! LaneVM's native code generator. This crate is internal and its API may change in any release: depend on `lanevm`.
//!
//! A plan goes through `vectorise` into the vector `ir`, then through the `cranelift` or the `wide` emitter into the `jit`'s memory.

#![deny(unsafe_code)]

mod abi;
mod cranelift;
mod emitter;
mod ir;
#[allow(unsafe_code)]
mod jit;
mod perf_map;
mod share;
mod spelling;
mod vectorise;
mod wide;

pub use abi::{FaultRecord, Launcher, PARTIAL_BYTES, Port, Region, Sizer, SlowPath, Status};
pub use cranelift::Cpu;
pub use jit::{Code, Stored};

use emitter::{Emitter, Scratch};
use lanevm_isa::{Buf, StmtId};
use lanevm_schedule::{Plan, Repeat};
use lanevm_target::Target;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use vectorise::{Call, Outline, Part, Piece};

/// Scratch is addressed by 32-bit displacements, and every worker has its own. Only thousands of reductions need more.
const MAX_SCRATCH_BYTES: usize = 1 << 28;

/// A kernel runs on its host's stack, which may be small. Only thousands of values that are live at once come near this.
const MAX_FRAME_BYTES: u32 = 128 << 10;

/// Why a plan has no native code.
#[derive(Clone, Debug, thiserror::Error)]
pub enum CompileError {
    /// The CPU is not supported.
    #[error("this machine is not supported: {0}")]
    Target(String),
    /// Executable memory was refused.
    #[error("the system refuses executable memory: {0}")]
    Memory(String),
    /// A function is too long, or needs too much stack or scratch.
    #[error(
        "the program has a loop that is too large for native code, or too many values live at once; `auto` interprets it"
    )]
    TooLarge,
    /// The host has cancelled the compilation.
    #[error("compiling was cancelled")]
    Stopped,
    /// An emitter refused a function.
    #[error("the program cannot be compiled: {0}")]
    Codegen(String),
}

/// What a listing shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// The vector IR.
    Vector,
    /// Cranelift's IR.
    Clif,
    /// Machine instructions.
    Machine,
}

/// One of the things that a launch does in turn.
#[derive(Clone, Serialize, Deserialize)]
pub enum Step<Function = Unit> {
    /// Calls a function once.
    Serial(Function),
    /// Runs a threaded loop.
    Threaded {
        /// Its position among the top-level statements.
        top: usize,
        /// Its number, which in a repeat is not that of the statement.
        id: StmtId,
    },
    /// Zeroes a top-level `.local` whose sizes the launch knows.
    Clear(Buf),
}

/// A function, and what ties it to one place in a program.
#[derive(Clone, Serialize, Deserialize)]
pub struct Unit<C = Arc<Code>> {
    /// The machine code, which other units may share.
    pub code: C,
    /// What goes below the context pointer.
    pub ports: Vec<Port>,
    /// The statement and axis of each check.
    pub sites: Vec<(StmtId, u8)>,
    /// The bytes needed from the context pointer up.
    pub scratch_bytes: usize,
    /// The line at which it starts, for profilers.
    pub line: u32,
}

impl Unit {
    /// The same function in the place of `repeat`.
    fn moved_to(mut self, repeat: &Repeat) -> Unit {
        for port in &mut self.ports {
            match port {
                Port::Base(buf) | Port::Region(buf) => *buf = repeat.buffer(*buf),
                Port::LeastSplit(id) | Port::Nested(id) => *id = repeat.statement(*id),
                Port::Declaration(..) => unreachable!("a repeat declares no dynamic buffer"),
                _ => {}
            }
        }
        self.sites.iter_mut().for_each(|site| site.0 = repeat.statement(site.0));
        self
    }
}

/// A compiled plan.
#[derive(Clone, Serialize, Deserialize)]
pub struct Executable<C = Arc<Code>> {
    /// What a launch does.
    pub steps: Vec<Step<Unit<C>>>,
    /// For each step that does more than clear memory, the lines of its top-level statements.
    pub lines: Vec<Vec<u32>>,
    /// The function of every threaded loop, in the order of their statements. It runs one chunk.
    pub loops: Vec<(StmtId, Unit<C>)>,
}

/// Compiles plans for one target. Functions of equal structure are compiled once, for as long as any plan uses them.
pub struct Compiler {
    emitter: Emitter,
    target: Target,
    functions: jit::Functions,
}

impl Compiler {
    /// A compiler that goes through Cranelift. Below 128 for `max_vector_bits`, its code is scalar.
    pub fn cranelift(cpu: Cpu, max_vector_bits: u32) -> Compiler {
        Compiler {
            target: cpu.target().within_bits(max_vector_bits),
            emitter: Emitter::Cranelift(cpu),
            functions: Default::default(),
        }
    }

    /// A compiler for this machine that uses 256-bit vectors, and 512-bit ones if the CPU has them and
    /// `max_vector_bits` allows. Below 256 for that, its code is scalar.
    ///
    /// # Errors
    /// If this machine lacks AVX2 or an extension that comes with it.
    pub fn wide(max_vector_bits: u32) -> Result<Compiler, CompileError> {
        Compiler::wide_for(wide::detect()?.within_bits(max_vector_bits))
    }

    /// The same for any x86-64 `target`. Unless this machine has its features, the code is only to be looked at.
    ///
    /// # Errors
    /// If Cranelift, which loads the code, does not know this machine.
    pub fn wide_for(target: Target) -> Result<Compiler, CompileError> {
        let emitter = Emitter::Wide { cpu: Cpu::host()?, target };
        Ok(Compiler { emitter, target, functions: Default::default() })
    }

    /// What plans for this compiler are to be made for.
    pub fn target(&self) -> &Target {
        &self.target
    }

    /// All that decides its code for a plan, apart from the build: the emitter, the target and the CPU's features.
    pub fn identity(&self) -> String {
        match &self.emitter {
            Emitter::Cranelift(cpu) => {
                let features: Vec<String> = cpu.isa.isa_flags().iter().map(ToString::to_string).collect();
                format!("cranelift {} {features:?} {:?}", cpu.isa.triple(), self.target)
            }
            Emitter::Wide { .. } => format!("wide {:?}", self.target),
        }
    }

    /// Compiles `plan` into executable memory, on up to `threads` threads.
    ///
    /// # Errors
    /// If a function is too large, or the system refuses the memory.
    pub fn compile(&self, plan: &Plan, threads: usize) -> Result<Executable, CompileError> {
        let Outline { steps, lines, loops, parts } = vectorise::outline(plan);
        let watch = lanevm_isa::stop::Watch::current();
        let compile = |part: &Part, repeat: Option<&Repeat>, scratch: &mut Scratch| {
            let Piece { function, ports, sites, scratch_bytes, premises, line } =
                watch.run(|| part.vectorise(plan, repeat, self.target)).map_err(|_| CompileError::Stopped)??;
            if scratch_bytes > MAX_SCRATCH_BYTES {
                return Err(CompileError::TooLarge);
            }
            let code = self
                .functions
                .get((&self.emitter, scratch), &function, || format!("lanevm:{}:{line}", plan.code.name))?;
            Ok((Unit { code, ports, sites, scratch_bytes, line }, premises))
        };
        let compiled = share::map(parts.iter().collect(), threads, |part, scratch| compile(part, None, scratch));
        let compiled: Vec<_> = compiled.into_iter().collect::<Result<_, _>>()?;
        let unit = |Call { part, repeat }: Call| {
            let (unit, premises) = &compiled[part];
            match repeat {
                None => Ok(unit.clone()),
                Some(own) if premises.iter().all(|premise| premise.holds_for(&plan.code, own)) => {
                    Ok(unit.clone().moved_to(own))
                }
                Some(own) => compile(&parts[part], repeat, &mut Scratch::default()).map(|(unit, _)| unit.moved_to(own)),
            }
        };
        let steps = steps.into_iter().map(|step| match step {
            Step::Serial(call) => unit(call).map(Step::Serial),
            Step::Threaded { top, id } => Ok(Step::Threaded { top, id }),
            Step::Clear(buf) => Ok(Step::Clear(buf)),
        });
        let loops = loops.into_iter().map(|(id, call)| Ok((id, unit(call)?)));
        Ok(Executable { steps: steps.collect::<Result<_, _>>()?, lines, loops: loops.collect::<Result<_, _>>()? })
    }

    /// The machine instructions of each function of `plan`.
    ///
    /// # Errors
    /// If a function cannot be compiled.
    pub fn machine_code(&self, plan: &Plan) -> Result<Vec<Vec<u8>>, CompileError> {
        let code = |part: Part| {
            let mut object =
                self.emitter.compile(&part.vectorise(plan, None, self.target)?.function, &mut Scratch::default())?;
            Ok(object.bytes.split_off(object.entry))
        };
        vectorise::outline(plan).parts.into_iter().map(code).collect()
    }

    /// Every function of `plan` as text.
    ///
    /// # Errors
    /// If a function cannot be compiled.
    pub fn listing(&self, plan: &Plan, form: Form) -> Result<String, CompileError> {
        let target = if form == Form::Clif { self.emitter.cpu().target() } else { self.target };
        let mut text = String::new();
        for part in vectorise::outline(plan).parts {
            let title =
                if matches!(part, Part::Serial { .. }) { "the statements from" } else { "the threaded loop at" };
            let piece = part.vectorise(plan, None, target)?;
            let body = match form {
                Form::Vector => piece.function.to_string(),
                _ => self.emitter.listing(&piece.function, form == Form::Machine)?,
            };
            text += &format!("; {title} line {}\n{body}\n", piece.line);
        }
        Ok(text)
    }
}
