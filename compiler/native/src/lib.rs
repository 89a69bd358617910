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
mod vectorise;
mod wide;

pub use abi::{FaultRecord, Launcher, PARTIAL_BYTES, PRIVATE_LANES, Port, Status};
pub use cranelift::Target;
pub use jit::Code;

use emitter::Emitter;
use lanevm_isa::analysis::{Machine, Plan};
use lanevm_isa::{Buf, StmtId};
use std::sync::Arc;
use vectorise::{Outline, Part, Piece};

/// Scratch is addressed by 32-bit displacements, and every worker has its own. Only thousands of reductions need more.
const MAX_SCRATCH_BYTES: usize = 1 << 28;

/// A kernel runs on its host's stack, which may be small. Only thousands of values that are live at once come near this.
const MAX_FRAME_BYTES: u32 = 128 << 10;

/// A lane that is loaded or stored by itself costs the access, and a move into or out of the vector.
const SCATTER_COST: f32 = 1.5;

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
    /// An emitter refused a function.
    #[error("the program cannot be compiled: {0}")]
    Codegen(String),
}

/// One of the things that a launch does in turn.
pub enum Step<Function = Unit> {
    /// Calls a function once.
    Serial(Function),
    /// Runs the threaded loop at this position among the top-level statements.
    Threaded(usize),
    /// Zeroes a top-level `.local`.
    Clear(Buf),
}

/// How the main part of a lane loop runs.
#[derive(Clone, Copy, Debug)]
pub struct Width {
    /// The bits of a register that its widest data fills.
    pub bits: u32,
    /// The iterations that run at once, in one or more registers.
    pub lanes: u32,
    /// Whether the registers could hold more. The loop then has too few iterations, or locals that limit its lanes.
    pub narrow: bool,
}

/// A function, and what ties it to one place in a program.
pub struct Unit {
    /// The machine code, which other units may share.
    pub code: Arc<Code>,
    /// What goes below the context pointer.
    pub ports: Vec<Port>,
    /// The statement and axis of each check.
    pub sites: Vec<(StmtId, u8)>,
    /// The bytes needed from the context pointer up.
    pub scratch_bytes: usize,
}

/// A compiled plan.
pub struct Executable {
    /// What a launch does.
    pub steps: Vec<Step>,
    /// The function of every threaded loop, in the order of their statements. It runs one chunk.
    pub loops: Vec<(StmtId, Unit)>,
    /// The width of every lane loop.
    pub widths: Vec<(StmtId, Width)>,
}

/// Compiles plans for one target. Functions of equal structure are compiled once, for as long as any plan uses them.
pub struct Compiler {
    emitter: Emitter,
    vectors: bool,
    functions: jit::Functions,
}

impl Compiler {
    /// A compiler that goes through Cranelift. Below 128 for `max_vector_bits`, its code is scalar.
    pub fn cranelift(target: Target, max_vector_bits: u32) -> Compiler {
        Compiler::new(Emitter::Cranelift(target), max_vector_bits)
    }

    /// A compiler for this machine that uses 256-bit vectors, and 512-bit ones if the CPU has them and
    /// `max_vector_bits` allows. Below 256 for that, its code is scalar.
    ///
    /// # Errors
    /// If this machine lacks AVX2 or an extension that comes with it.
    pub fn wide(max_vector_bits: u32) -> Result<Compiler, CompileError> {
        wide::detect()?;
        let zmm = max_vector_bits >= 512 && wide::has_zmm();
        Ok(Compiler::new(Emitter::Wide { target: Target::host()?, zmm }, max_vector_bits))
    }

    fn new(emitter: Emitter, max_vector_bits: u32) -> Compiler {
        let vectors = max_vector_bits as usize >= 8 * emitter.features().register_bytes;
        Compiler { emitter, vectors, functions: jit::Functions::default() }
    }

    /// Whether its arithmetic may use 512-bit vectors.
    pub fn has_512_bits(&self) -> bool {
        self.emitter.features().double_registers
    }

    /// What plans for this compiler are to be made for.
    pub fn machine(&self) -> Machine {
        let lanes = if self.vectors { self.emitter.features().register_bytes / size_of::<f32>() } else { 1 };
        Machine { lanes: lanes as u32, scatter_cost: SCATTER_COST * lanes as f32, lane_share: 1.0 / lanes as f32 }
    }

    /// Compiles `plan` into executable memory, on up to `threads` threads.
    ///
    /// # Errors
    /// If a function is too large, or the system refuses the memory.
    pub fn compile(&self, plan: &Plan, threads: usize) -> Result<Executable, CompileError> {
        let Outline { steps, loops, parts } = vectorise::outline(plan);
        let compiled = share::map(parts, threads, |part| {
            let Piece { function, ports, sites, scratch_bytes, line, widths } =
                part.vectorise(plan, self.emitter.features())?;
            if scratch_bytes > MAX_SCRATCH_BYTES {
                return Err(CompileError::TooLarge);
            }
            let code = self.functions.get(&self.emitter, function, || format!("lanevm:{}:{line}", plan.code.name))?;
            Ok((Unit { code, ports, sites, scratch_bytes }, widths))
        });
        let (units, widths): (Vec<Unit>, Vec<_>) = compiled.into_iter().collect::<Result<_, _>>()?;
        let mut units = units.into_iter();
        let steps = steps.into_iter().filter_map(|step| match step {
            Step::Serial(()) => units.next().map(Step::Serial),
            Step::Threaded(position) => Some(Step::Threaded(position)),
            Step::Clear(buf) => Some(Step::Clear(buf)),
        });
        Ok(Executable {
            steps: steps.collect(),
            loops: loops.into_iter().zip(units).collect(),
            widths: widths.concat(),
        })
    }

    /// Every function of `plan` as text: as `machine_code`, or else in Cranelift's form.
    ///
    /// # Errors
    /// If a function cannot be compiled.
    pub fn listing(&self, plan: &Plan, machine_code: bool) -> Result<String, CompileError> {
        let features = if machine_code { self.emitter.features() } else { self.emitter.target().features() };
        let mut text = String::new();
        for part in vectorise::outline(plan).parts {
            let title =
                if matches!(part, Part::Serial { .. }) { "the statements from" } else { "the threaded loop at" };
            let piece = part.vectorise(plan, features)?;
            let body = self.emitter.listing(&piece.function, machine_code)?;
            text += &format!("; {title} line {}\n{body}\n", piece.line);
        }
        Ok(text)
    }
}
