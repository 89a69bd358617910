//! How large an input a host accepts.

use crate::error::{Error, ErrorKind, Result, fail};
use crate::signature;
use crate::system;
use lanevm_isa::{Decl, Draft, MAX_NESTING, MAX_RANK, Stmt};
use std::fmt;
use std::str::FromStr;

/// The most that the parser of expressions allows, which a build may lack.
const MAX_EXPRESSION_DEPTH: usize = 200;
#[cfg(feature = "tensors")]
const _: () = assert!(MAX_EXPRESSION_DEPTH == lanevm_graph::Bounds::WIDEST.depth);

/// One of the [`Limits`]. `Display` and `FromStr` use the name that messages call it by, such as `expression-depth`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Limit {
    /// The depth of blocks in assembly or bytecode, once calls are inlined. The default, and the most, is 64.
    Nesting,
    /// The statements of a program once calls are inlined, and the nodes that an expression, a graph or a model becomes. The
    /// default is 1,000,000.
    Statements,
    /// The depth of brackets, calls, signs and powers in an expression. The default, and the most, is 200.
    ExpressionDepth,
    /// The axes of a program's arguments and results. The default, and the most, is 8.
    Rank,
    /// The bytes that one launch may take for its `.local` buffers and the outputs that it allocates. The default is half
    /// of the memory that the machine, or the process's control group, has.
    Memory,
    /// The bytes that a file may ask for: an array as its header describes it, a table's or a program's text, or a model
    /// with its external data. The default is all of the memory, or three quarters of what `ulimit -v` allows.
    FileSize,
}

impl Limit {
    /// Every limit of this release.
    pub const ALL: &[Limit] =
        &[Limit::Nesting, Limit::Statements, Limit::ExpressionDepth, Limit::Rank, Limit::Memory, Limit::FileSize];

    /// Its name, and the most that it can be. The depths bound the stack that the compiler needs, and the rank is part
    /// of the instruction set.
    const fn row(self) -> (&'static str, usize) {
        match self {
            Limit::Nesting => ("nesting", MAX_NESTING),
            Limit::Statements => ("statements", i32::MAX as usize),
            Limit::ExpressionDepth => ("expression-depth", MAX_EXPRESSION_DEPTH),
            Limit::Rank => ("rank", MAX_RANK),
            Limit::Memory => ("memory", usize::MAX),
            Limit::FileSize => ("file-size", usize::MAX),
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.row().0)
    }
}

impl FromStr for Limit {
    type Err = Error;

    fn from_str(name: &str) -> Result<Limit> {
        Limit::ALL.iter().copied().find(|limit| limit.row().0 == name).ok_or_else(|| {
            let names: Vec<&str> = Limit::ALL.iter().map(|limit| limit.row().0).collect();
            Error::new(ErrorKind::Argument, format!("there is no limit named `{name}`; there are {}", names.join(", ")))
        })
    }
}

/// A value for each [`Limit`]. The defaults lie far above real use, and no later release lowers one.
///
/// A VM [takes them](crate::VmBuilder::limits) for what it compiles and launches. What is read without a VM takes them
/// directly.
///
/// ```
/// use lanevm::{Limit, Limits, Program, Vm};
///
/// let limits = Limits::new().with(Limit::Statements, 3).with(Limit::ExpressionDepth, 4);
/// let long = ".program p\n".to_owned() + &"MOV.f32 x, 1\n".repeat(4);
/// assert!(Program::parse(&long).is_ok());
/// assert!(Program::parse_within("long.lasm", &long, &limits).is_err());
///
/// let error = Vm::builder().limits(limits).build()?.eval("((((((1))))))", ()).unwrap_err();
/// assert!(error.to_string().contains("limit on expression-depth"));
/// # Ok::<(), lanevm::Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Limits([usize; Limit::ALL.len()]);

impl Limits {
    /// The defaults.
    pub fn new() -> Limits {
        Limits(std::array::from_fn(|position| match Limit::ALL[position] {
            Limit::Statements => lanevm_isa::DEFAULT_STATEMENTS,
            // Beyond half, touching fresh pages may get the host killed.
            Limit::Memory => system::memory() / 2,
            // Code, stacks and the allocator need their part of the address space.
            Limit::FileSize => system::memory().min(system::address_space() / 4 * 3),
            other => other.row().1,
        }))
    }

    /// The same, but for `limit`. A value above the most that it can be counts as that.
    #[must_use]
    pub fn with(mut self, limit: Limit, value: usize) -> Limits {
        self.0[limit as usize] = value.min(limit.row().1);
        self
    }

    /// The value of `limit`.
    #[inline]
    pub fn get(&self, limit: Limit) -> usize {
        self.0[limit as usize]
    }

    /// Holds a program that a user has written against the limits.
    pub(crate) fn check_written(&self, code: &Draft) -> Result<()> {
        let most = self.get(Limit::Nesting);
        if let Some(line) = too_deep(&code.body, most) {
            let message = format!("line {line}: blocks nest more than {most} deep, the limit on nesting");
            return Err(Error::new(ErrorKind::Program, message).at_line(line));
        }
        self.check_lowered(code)
    }

    /// The same for a program that the compiler has written, whose nesting is not the user's choice.
    pub(crate) fn check_lowered(&self, code: &Draft) -> Result<()> {
        self.check_count(code.size())?;
        let most = self.get(Limit::Rank);
        for decl in signature::declarations(code) {
            if let Decl::Buf(buf) = decl
                && code[buf].host_rank() > most
            {
                let (name, rank) = (&code[buf].name, code[buf].host_rank());
                fail!(Shape, "`{name}` has rank {rank}, above {most}, the limit on rank");
            }
        }
        Ok(())
    }

    pub(crate) fn check_count(&self, statements: usize) -> Result<()> {
        let most = self.get(Limit::Statements);
        if statements > most {
            fail!(Program, "{}", lanevm_isa::too_large(most));
        }
        Ok(())
    }
}

/// The line of the first statement that opens a block more than `room` deep.
fn too_deep(block: &[Stmt], room: usize) -> Option<u32> {
    let inside = |stmt: &Stmt, inner| room.checked_sub(1).map_or(Some(stmt.line), |room| too_deep(inner, room));
    block.iter().find_map(|stmt| stmt.blocks().find_map(|inner| inside(stmt, inner)))
}

impl Default for Limits {
    fn default() -> Limits {
        Limits::new()
    }
}

impl fmt::Debug for Limits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(Limit::ALL.iter().zip(self.0)).finish()
    }
}
