//! The builder: what Python's values and operations mean, written as a [`Routine`].
//!
//! Arithmetic on numbers becomes statements at once. An operation on arrays only describes its result, and all that are
//! described become one graph when an element is needed, when an array is written, or when control flow starts. A register
//! is written once, unless it is a slot, in which a variable's values meet after a branch or at the head of a loop.
//!
//! Nothing here knows the syntax tree.

mod arithmetic;
mod array;
mod control;
mod drift;
mod form;
mod gradient;
mod join;
mod layout;
mod lengths;
mod merged;
mod number;
mod pending;
mod reshape;
mod results;
mod returns;
mod scalar;
mod signature;
mod store;
mod subscript;

pub(super) use array::Array;
pub(super) use control::{Arm, Outer};
pub(super) use form::is_same;
pub(super) use join::{Binding, Choice, Edge, Mark, Values};
pub(super) use merged::Whole;
pub(super) use number::Number;
pub use returns::{Home, Returned};
pub(super) use subscript::Selection;

use super::fault::{Fault, Outcome};
use super::object::{Item, Object};
use crate::expr::Expr;
use crate::routine::{REGISTER_MARK, Routine, Step};
use crate::{Counts, Dim, Effort, GraphError};
use array::Storage;
use lanevm_isa::{Buf, Form, Op, Operand, Reg, RegisterKind, Scalar, Stmt, StmtKind, Type, meaning};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use std::cell::Cell;
use std::ops::Range;
use std::rc::{Rc, Weak};

pub(super) const TRUE: Operand = Operand::Literal(Scalar::from_bits(Type::Bool, 1));
pub(super) const FALSE: Operand = Operand::Literal(Scalar::from_bits(Type::Bool, 0));

/// The name of a register or a buffer that no variable has held.
const UNNAMED: &str = "t";

/// The block that runs first. It tests what was assumed of the arguments.
const GUARDS: usize = 1;

/// The block that runs next. It computes the constants of the file.
const PROLOGUE: usize = 2;

#[derive(Default)]
pub(super) struct Builder {
    routine: Routine,
    /// The place in the source, and the line, of what is being built.
    pub span: Range<usize>,
    pub line: u32,
    cursor: Cursor,
    inputs: FxHashMap<Buf, Expr>,
    counts: Counts,
    /// The nodes of pending arrays whose checks have been written, by address.
    examined: FxHashMap<usize, Expr>,
    /// The least and the greatest value of some integer registers.
    ranges: FxHashMap<Reg, [Option<Dim>; 2]>,
    /// The copies that NumPy might have made views.
    doubtful: Vec<Weak<Storage>>,
    storages: u32,
    slots: FxHashSet<Reg>,
    /// The locals that are declared outside every loop that may repeat.
    declared_once: FxHashSet<Buf>,
    drift: drift::Drift,
    /// Whether Python's numbers keep their own types where they meet NumPy's narrower ones.
    pub keeps_types: bool,
    /// Whether no two numbers of different types share a register, and what finds out that they must not.
    pub splits_types: bool,
    pub merged: merged::Merged,
    /// Whether only the low 64 bits of the Python `int`s that are being computed matter.
    pub wraps: bool,
    /// The tests for overflow that have been left out for that reason.
    pub waived: Vec<Operand>,
    /// The message of the latest failure that is certain where it stands.
    pub failure: String,
    /// The gradients that are being taken. Their arrays must all stay pending.
    pub gradients: usize,
    /// Whether some array [may be permuted](Storage::may_be_permuted).
    has_permuted: bool,
    /// The locals that graphs fill only because something still held them, and whether each has been read since.
    spills: Vec<(Buf, Rc<Cell<bool>>)>,
    /// What each register that an instruction writes is computed from.
    operands: FxHashMap<Reg, (Op, SmallVec<[Operand; 3]>)>,
}

/// Where statements go, and what is known there.
#[derive(Default)]
struct Cursor {
    block: usize,
    /// The loops around it, and those of them that may run more than once.
    loops: usize,
    repeats: usize,
    /// The arrays that are described, but not yet computed.
    pending: Vec<Weak<Storage>>,
    /// Whether computing one of them can fail.
    may_fail: bool,
    /// Formulas, and the names that their values have here.
    named: Vec<(Dim, Dim)>,
    /// The latest subscripts that have been checked in this block, each with its axis's length and its position.
    located: Vec<[Dim; 3]>,
}

pub(super) fn integer(value: i64) -> Operand {
    Scalar::from_bits(Type::I64, value as u64).into()
}

impl Builder {
    pub fn new() -> Builder {
        let blocks = vec![vec![Step::Inline(GUARDS), Step::Inline(PROLOGUE)], Vec::new(), Vec::new()];
        Builder { routine: Routine { blocks, ..Routine::default() }, ..Builder::default() }
    }

    /// Whether the function must be built again, by a builder that [`keeps_types`](Self::keeps_types).
    pub fn drifts(&self) -> bool {
        self.drift.builds_up()
    }

    /// Whether no statement and no graph has been written.
    pub fn is_empty(&self) -> bool {
        self.routine.blocks[0].len() == 2 && self.routine.blocks[PROLOGUE].is_empty()
    }

    /// The number of registers so far.
    pub fn registers(&self) -> usize {
        self.routine.draft.registers.len()
    }

    /// Tells apart the branches and iterations that statements go to. It is 0 outside them all.
    pub fn region(&self) -> usize {
        self.cursor.block
    }

    pub fn item(&self, object: Object) -> Item {
        Item { object, span: self.span.clone() }
    }

    /// The error for what LaneVM does not do.
    pub fn refuse(&self, message: impl Into<String>) -> Fault {
        Fault::new(self.span.clone(), message)
    }

    pub fn fault(&self, error: GraphError) -> Fault {
        Fault::of(self.span.clone(), error)
    }

    /// An error that Python would raise on getting here.
    pub fn raise(&self, message: impl Into<String>) -> Fault {
        self.fault(GraphError::types(message))
    }

    fn step(&mut self, step: Step) {
        Effort::add_nodes(1);
        self.routine.blocks[self.cursor.block].push(step);
    }

    fn statement(&self, kind: StmtKind) -> Stmt {
        Stmt { line: self.line, ..Stmt::new(kind) }
    }

    fn push(&mut self, kind: StmtKind) {
        self.step(Step::Statement(self.statement(kind)));
    }

    fn register(&mut self, ty: Type) -> Reg {
        self.routine.draft.add_register(UNNAMED, ty, RegisterKind::Variable)
    }

    fn type_of(&self, operand: Operand) -> Type {
        self.routine.draft.type_of(operand)
    }

    fn assign(&mut self, dst: Reg, value: Operand) {
        self.push(StmtKind::Compute { op: Op::Mov, dst, sources: [value][..].into() });
    }

    /// Any instruction but a conversion. Nothing is written if the result is known.
    pub fn compute(&mut self, op: Op, sources: &[Operand]) -> Operand {
        match (op, sources) {
            (Op::And, &[TRUE, kept] | &[kept, TRUE] | &[kept @ FALSE, _] | &[_, kept @ FALSE])
            | (Op::Or, &[FALSE, kept] | &[kept, FALSE] | &[kept @ TRUE, _] | &[_, kept @ TRUE])
            | (Op::Sel, &[TRUE, kept, _] | &[FALSE, _, kept]) => kept,
            (Op::And | Op::Or | Op::Sel, &[.., a, b]) if a == b => a,
            (Op::Not, &[Operand::Reg(reg)]) if let Some((op, sources)) = self.opposite(reg) => {
                self.compute(op, &sources)
            }
            (Op::Mov, &[kept]) => kept,
            (Op::Mul, &[one, kept] | &[kept, one]) if one == integer(1) => kept,
            (Op::Add, &[zero, kept] | &[kept, zero]) if zero == integer(0) => kept,
            _ if op.info().form == Form::Compare => self.typed(op, Type::Bool, sources),
            _ => self.typed(op, self.type_of(sources[sources.len() - 1]), sources),
        }
    }

    /// One instruction that gives the negation of the `bool` in `reg`, from what that was computed from.
    fn opposite(&self, reg: Reg) -> Option<(Op, SmallVec<[Operand; 3]>)> {
        let (op, sources) = self.operands.get(&reg).filter(|_| self.routine.draft[reg].ty == Type::Bool)?;
        let is_total = !self.type_of(sources[0]).is_float();
        let pairs =
            [(Op::Not, Op::Mov, true), (Op::Eq, Op::Ne, true), (Op::Lt, Op::Ge, is_total), (Op::Gt, Op::Le, is_total)];
        let (one, other, _) = pairs
            .into_iter()
            .find(|&(one, other, holds)| holds && (*op == one || (*op == other && other != Op::Mov)))?;
        Some((if *op == one { other } else { one }, sources.clone()))
    }

    fn convert(&mut self, value: Operand, ty: Type) -> Operand {
        if self.type_of(value) == ty { value } else { self.typed(Op::Cvt, ty, &[value]) }
    }

    fn typed(&mut self, op: Op, ty: Type, sources: &[Operand]) -> Operand {
        let literal = |source: &Operand| if let Operand::Literal(value) = *source { Some(value) } else { None };
        if let Some(values) = sources.iter().map(literal).collect::<Option<SmallVec<[Scalar; 3]>>>() {
            return meaning::evaluate(op, ty, &values).into();
        }
        let dst = self.register(ty);
        self.operands.insert(dst, (op, sources.into()));
        self.push(StmtKind::Compute { op, dst, sources: sources.into() });
        dst.into()
    }

    /// Fails the launch with `message` unless `condition` holds.
    pub fn require(&mut self, condition: Operand, message: &str) -> Outcome {
        if condition != TRUE {
            self.push(StmtKind::Assert { condition, message: message.into() });
        }
        if condition != FALSE {
            return Ok(());
        }
        self.failure = message.into();
        Err(Fault::end())
    }

    /// `message`, with the names of variables for the registers in its formulas.
    pub fn spelt(&self, message: &str) -> String {
        let mut parts = message.split(REGISTER_MARK);
        let first = parts.next().unwrap_or_default().to_owned();
        let spelt = parts.fold(first, |text, part| {
            let (digits, rest) = part.split_at(part.find(|c: char| !c.is_ascii_digit()).unwrap_or(part.len()));
            match digits.parse().ok().and_then(|number: usize| self.routine.draft.registers.get(number)) {
                Some(register) if register.name == UNNAMED => format!("{text}a computed length{rest}"),
                Some(register) => format!("{text}{}{rest}", register.name),
                None => format!("{text}{REGISTER_MARK}{part}"),
            }
        });
        spelt.replace("a computed length and a computed length", "their computed lengths")
    }

    /// Gives `name` to the register or the buffer of `item`, if that has none yet.
    pub fn christen(&mut self, item: &Item, name: &str) {
        match &item.object {
            Object::Number(number) => {
                if let Operand::Reg(reg) = number.value
                    && self.routine.draft[reg].name == UNNAMED
                    && !self.routine.draft[reg].is_launch_value()
                {
                    self.routine.draft.registers[reg.0 as usize].name = name.into();
                }
            }
            Object::Array(array) if array.window.is_none() && array.storage.name.get().is_none() => {
                _ = array.storage.name.set(name.into());
                if let Some(buf) = array.storage.buffer() {
                    self.routine.draft.buffers[buf.0 as usize].name = name.into();
                }
            }
            Object::Complex(parts) => parts.iter().for_each(|part| self.christen(part, name)),
            _ => {}
        }
    }
}
