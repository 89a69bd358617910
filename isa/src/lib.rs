//! The LaneVM instruction set. This crate is internal and its API may change in any release: depend on `lanevm`.
//!
//! A [`Draft`] is any tree of statements, made by the [`Builder`], the assembler or the decoder. A [`Program`] is a
//! draft that has passed the verifier; only programs can be analysed, compiled or run.

#![forbid(unsafe_code)]

pub mod analysis;
pub mod binary;
mod builder;
mod canonical;
mod data;
mod dtype;
pub mod math;
pub mod meaning;
mod op;
mod program;
mod scalar;
mod size;
pub mod sort;
mod statement;
pub mod stop;
pub mod stored;
pub mod text;
mod types;
mod verify;

pub use builder::Builder;
pub use data::{Block, Data, Original};
pub use dtype::DType;
pub use op::{Form, Op, OpInfo, RedOp, Types};
pub use program::{Buf, Buffer, BufferKind, Decl, Draft, Program, Reg, Register, RegisterKind};
pub use scalar::Scalar;
pub use size::{Size, SizeFault, SizeOp};
pub use statement::{Access, Index, Loop, Operand, Stmt, StmtId, StmtKind, Target, Term, walk};
pub use types::Type;
pub use verify::{DEFAULT_STATEMENTS, MAX_NESTING, MAX_RANK, VerifyError, too_large};
