//! LaneVM's native code generator. This crate is internal and its API may change in any release: depend on `lanevm`.
//!
//! A plan goes through `vectorise` into the vector `ir`, then through the `cranelift` emitter into the `jit`'s memory.

mod abi;
mod cranelift;
mod ir;
mod jit;
mod perf_map;
mod vectorise;

pub use abi::{FaultRecord, Launcher, PARTIAL_BYTES, PRIVATE_LANES, Port, Status};
pub use cranelift::Target;
pub use jit::Code;

use lanevm_isa::analysis::{Machine, Plan};
use lanevm_isa::{Buf, StmtId};
use std::sync::Arc;
use vectorise::{Outline, Piece};

/// Scratch is addressed by 32-bit displacements, and every worker has its own. Only thousands of reductions need more.
const MAX_SCRATCH_BYTES: usize = 1 << 28;

/// Why a plan has no native code.
#[derive(Clone, Debug, thiserror::Error)]
pub enum CompileError {
    /// The CPU is not supported.
    #[error("Cranelift cannot compile for this machine: {0}")]
    Target(String),
    /// Executable memory was refused.
    #[error("the system refuses executable memory: {0}")]
    Memory(String),
    /// A function needs too much stack or scratch.
    #[error("the program keeps too many values live at once for native code")]
    TooLarge,
    /// Cranelift refused a function.
    #[error("Cranelift cannot compile the program: {0}")]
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
}

/// Compiles plans for one target. Functions of equal structure are compiled once, for as long as any plan uses them.
pub struct Compiler {
    target: Target,
    vectors: bool,
    functions: jit::Functions,
}

impl Compiler {
    /// A compiler that uses vectors of at most `max_vector_bits`.
    pub fn new(target: Target, max_vector_bits: u32) -> Compiler {
        let vectors = max_vector_bits as usize >= 8 * target.registers().bytes;
        Compiler { target, vectors, functions: jit::Functions::default() }
    }

    /// What plans for this compiler are to be made for.
    pub fn machine(&self) -> Machine {
        let lanes = if self.vectors { self.target.registers().bytes / size_of::<f32>() } else { 1 };
        Machine { lanes: lanes as u32, scatter_cost: 1.5 * lanes as f32, lane_share: 1.0 / lanes as f32 }
    }

    /// Compiles `plan` into executable memory.
    ///
    /// # Errors
    /// If a function is too large, or the system refuses the memory.
    pub fn compile(&self, plan: &Plan) -> Result<Executable, CompileError> {
        let Outline { steps, loops } = vectorise::outline(plan, self.target.registers());
        let unit = |Piece { function, ports, sites, scratch_bytes, line }| {
            if scratch_bytes > MAX_SCRATCH_BYTES {
                return Err(CompileError::TooLarge);
            }
            let code = self.functions.get(&self.target, function, || format!("lanevm:{}:{line}", plan.code.name))?;
            Ok(Unit { code, ports, sites, scratch_bytes })
        };
        let steps = steps.into_iter().map(|step| match step {
            Step::Serial(piece) => unit(piece).map(Step::Serial),
            Step::Threaded(position) => Ok(Step::Threaded(position)),
            Step::Clear(buf) => Ok(Step::Clear(buf)),
        });
        Ok(Executable {
            steps: steps.collect::<Result<_, _>>()?,
            loops: loops.into_iter().map(|(id, piece)| Ok((id, unit(piece)?))).collect::<Result<_, _>>()?,
        })
    }

    /// Every function of `plan` as text: in Cranelift's form, or compiled to `machine_code`.
    ///
    /// # Errors
    /// If a function cannot be compiled.
    pub fn listing(&self, plan: &Plan, machine_code: bool) -> Result<String, CompileError> {
        let Outline { steps, loops } = vectorise::outline(plan, self.target.registers());
        let serial = steps.iter().filter_map(|step| if let Step::Serial(piece) = step { Some(piece) } else { None });
        let serial = serial.map(|piece| ("the statements from", piece));
        let threaded = loops.iter().map(|(_, piece)| ("the threaded loop at", piece));
        let mut text = String::new();
        for (title, piece) in serial.chain(threaded) {
            let mut context = self.target.translate(&piece.function);
            let mut body = context.func.display().to_string();
            if machine_code {
                context.set_disasm(true);
                self.target.compile(&mut context)?;
                body = context.compiled_code().and_then(|code| code.vcode.clone()).unwrap_or_default();
            }
            text += &format!("; {title} line {}\n{body}\n", piece.line);
        }
        Ok(text)
    }
}
