//! How the VM calls a compiled function.
//!
//! A function takes one pointer, its *context*. Port `n` is the word `n + 1` words below that pointer, and is filled by
//! the caller. From the pointer up is the function's scratch memory, which starts with a [`FaultRecord`]. A function
//! names no register, buffer or statement itself, so loops of one structure share their code. Nor does it hold an
//! address, apart from those that are linked into it, so another process can run it.

use lanevm_isa::math::{self, StepKind};
use lanevm_isa::{Buf, Op, Reg, StmtId, Type, meaning};
use serde::{Deserialize, Serialize};

/// From one reduction's partial result to the next, at [`Port::Partials`].
pub const PARTIAL_BYTES: usize = lanevm_isa::analysis::FOLD_SLOTS * 8;

/// A word that a function needs from its caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Port {
    /// The bits of a register.
    Value(Reg),
    /// The address of the word that holds a register's bits between functions.
    Word(Reg),
    /// The address of a root buffer, for this worker.
    Base(Buf),
    /// The first iteration to run at this level of a threaded nest.
    Start(u8),
    /// The iteration to stop before at this level.
    End(u8),
    /// Where a threaded loop leaves its partial results.
    Partials,
    /// The address of one of the two bytes that are nonzero when the function should stop.
    StopFlag(u8),
    /// The fewest iterations of this threaded loop that are worth handing to the [`Port::Launcher`].
    LeastSplit(StmtId),
    /// The address of a [`Launcher`].
    Launcher,
    /// The launcher's first argument.
    LauncherData,
    /// The launcher's second argument, which stands for this threaded loop.
    Nested(StmtId),
    /// The address of the [`Region`] of a dynamic root buffer, for this worker.
    Region(Buf),
    /// The address of a [`Sizer`].
    Sizer,
    /// The sizer's first argument.
    SizerData,
    /// The sizer's second argument, which stands for this declaration of a dynamic buffer.
    Declaration(StmtId, Buf),
    /// The [address](SlowPath::address) of a function for the rare cases of an instruction.
    SlowPath(SlowPath),
}

/// A function on `f64` that native code calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum SlowPath {
    /// That of `REM`.
    Remainder,
    /// That of the step at this position, in the recipe of an instruction on a type.
    Step(Op, Type, u32),
}

impl SlowPath {
    /// Where it is in this process.
    pub fn address(self) -> u64 {
        extern "C" fn remainder(a: f64, b: f64) -> f64 {
            meaning::float_remainder(a, b)
        }
        let SlowPath::Step(op, ty, position) = self else { return remainder as *const () as u64 };
        match math::recipe(op, ty).steps()[position as usize].kind {
            StepKind::Rare { function, .. } => function as *const () as u64,
            _ => unreachable!("only a rare step has a slow path"),
        }
    }
}

/// The memory of a root buffer that gets its sizes while the program runs.
#[repr(C)]
pub struct Region {
    /// Aligned to 64 bytes. Only a [`Sizer`] changes it.
    pub base: *mut u8,
    /// The buffer's number of elements, which a declaration sets.
    pub len: usize,
    /// The bytes that a `.local` may take without a call of the [`Sizer`]: a multiple of 64.
    pub granted: usize,
}

/// Gives a dynamic buffer its sizes where a function cannot do so itself, given [`Port::SizerData`] and
/// [`Port::Declaration`]. The words are the sizes, and for a view then its offset and the elements of what it views.
/// Returns 0 unless the declaration fails.
pub type Sizer = unsafe extern "C" fn(data: u64, declaration: u64, words: *const i64) -> u64;

/// Runs a threaded loop that stands inside a function, given [`Port::LauncherData`], [`Port::Nested`] and the number of
/// iterations. The registers that the loop uses are in their words, before and after. Returns 0 unless the loop fails.
pub type Launcher = unsafe extern "C" fn(data: u64, nested: u64, trips: u64) -> u64;

/// What a function returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Status {
    /// It ran to its end.
    Done,
    /// It saw a stop flag.
    Interrupted,
    /// It met the fault in its [`FaultRecord`].
    Fault,
    /// The launcher or the sizer failed.
    CallFailed,
}

/// The first fault that a function has met.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct FaultRecord {
    /// A position in [`Unit::sites`](crate::Unit::sites).
    pub site: u64,
    /// The subscript or length that is out of range.
    pub value: i64,
    /// The size that it was held against.
    pub size: i64,
    /// The set of lanes below the one at fault, which still run since they may fail first.
    pub alive: u64,
}
