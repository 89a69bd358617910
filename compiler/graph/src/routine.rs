//! A function as statements outside and graphs inside: what the builder gives, and what is lowered to a program.

use crate::{Layout, Tensor};
use lanevm_isa::{Buf, Draft, Index, Reg, Stmt};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// What stands before a register's number in the name of the input, or of the length, that has its value.
pub(crate) const REGISTER_MARK: char = '#';

/// A program whose array operations are still graphs.
#[derive(Default)]
pub struct Routine {
    /// The head, with all registers and buffers. Its body is empty.
    pub draft: Draft,
    /// The first is the body. Those that it does not lead to are of no use.
    pub blocks: Vec<Vec<Step>>,
    /// The layouts of those inputs of the graphs that are not row-major.
    pub layouts: FxHashMap<Arc<str>, Layout>,
    /// The name of each `.out` buffer as a result.
    pub labels: Vec<String>,
    pub(crate) sources: FxHashMap<Arc<str>, Source>,
}

/// One entry of a block.
pub enum Step {
    /// A statement without blocks.
    Statement(Stmt),
    /// A loop or an `IF`, and the blocks that go into it. A `LOOP.PAR` is only a wish: it may carry values as any loop does.
    Nest(Stmt, Vec<usize>),
    /// The steps of this block, with no scope of their own.
    Inline(usize),
    /// Declares a register that gets its value where control flow joins, for this line.
    Slot(Reg, u32),
    /// Computes tensors together, for this line. No result sees what another stores.
    Graph(u32, Vec<(Tensor, Destination)>),
}

/// Where a result of a graph goes.
#[derive(Clone, Copy)]
pub enum Destination {
    /// Into this new register.
    Register(Reg),
    /// Into this buffer, which holds zeros.
    Buffer(Buf),
    /// Its lengths depend on data. This view of its elements is declared after the graph, and is told what it views.
    View(Buf),
    /// It is an update, and names its input.
    Input,
}

/// What an input of a graph, or a named length, stands for.
#[derive(Clone)]
#[allow(missing_docs)]
pub enum Source {
    Register(Reg),
    Buffer(Buf),
    /// Some elements of a buffer, with a subscript for each of the buffer's axes.
    Window(Buf, Vec<WindowAxis>),
}

/// A subscript into a buffer: `start`, plus a multiple of some of the window's own subscripts.
#[derive(Clone)]
pub struct WindowAxis {
    /// The subscript at the window's first element.
    pub start: Index,
    /// An axis of the window, and its step: a number, times a register if there is one.
    pub steps: Vec<(usize, i64, Option<Reg>)>,
}

impl Routine {
    /// What `name` stands for in the graphs.
    pub fn source(&self, name: &str) -> Option<Source> {
        let register = || Some(Source::Register(Reg(name.strip_prefix(REGISTER_MARK)?.parse().ok()?)));
        self.sources.get(name).cloned().or_else(register)
    }
}
