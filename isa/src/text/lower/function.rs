//! Functions: each is tried once where it is defined.
//!
//! A trial lowers the body over stand-in arguments and does not expand the calls in it, so it takes linear time. It
//! finds the body's mistakes and what a caller must know: the result types, what is written, and how large it grows.

use super::{Entity, Lowerer};
use crate::text::error::{Outcome, Span};
use crate::text::syntax::{Argument, Definition, Name, Shaped, SizeExpr};
use crate::{Buf, BufferKind, Op, Operand, Reg, RegisterKind, Scalar, Size};
use crate::{Stmt, StmtKind, Type};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

/// A long statement counts once more for each stretch of this many bytes, since it takes more memory.
const BYTES_PER_STATEMENT: usize = 64;

/// How large a function is once all its calls are inlined.
#[derive(Clone, Copy, Default)]
pub(super) struct Extent {
    pub statements: u64,
    pub blocks: usize,
    pub calls: usize,
}

/// What a function does to one of its arguments.
#[derive(Clone, Copy, Default)]
pub(super) struct Use {
    pub written: bool,
    pub trimmed: bool,
    /// A scalar that stands in a size.
    pub sizes: bool,
}

pub(super) struct Function<'a> {
    pub definition: Definition<'a>,
    pub uses: Vec<Use>,
    pub results: Vec<Type>,
    pub extent: Extent,
}

/// What is learnt about the function being defined.
#[derive(Default)]
pub(super) struct Trial {
    pub name: String,
    pub extent: Extent,
    open_loops: isize,
    stand_ins: HashSet<Buf>,
    assigned: HashSet<Reg>,
    in_sizes: HashSet<Reg>,
    written: HashSet<Buf>,
    trimmed: HashSet<Buf>,
}

impl Trial {
    fn use_of(&self, argument: Entity) -> Use {
        match argument {
            Entity::Reg(reg) => {
                Use { written: self.assigned.contains(&reg), sizes: self.in_sizes.contains(&reg), trimmed: false }
            }
            Entity::Buf(buf) => {
                Use { written: self.written.contains(&buf), trimmed: self.trimmed.contains(&buf), sizes: false }
            }
            Entity::Function(_) => Use::default(),
        }
    }
}

#[derive(Default)]
pub(super) struct Functions<'a> {
    pub defined: Vec<Rc<Function<'a>>>,
    pub trial: Option<Trial>,
    /// The stand-in sizes and the bodies of all trials, for the verifier.
    trial_sizes: Vec<Reg>,
    trial_body: Vec<Stmt>,
    pub inlined: u64,
    /// The registers made for sizes of buffer arguments, shared between calls.
    pub by_axis: HashMap<(Buf, usize), Reg>,
    pub by_size: HashMap<Size, Reg>,
    /// The sizes of buffer arguments that have been checked, with their values if those are known.
    pub known_axes: HashMap<(Buf, usize), Option<i64>>,
    /// For each scalar argument that may stand in a size, the launch value that takes its place there.
    pub size_arguments: HashMap<Reg, Reg>,
}

impl Functions<'_> {
    pub fn into_trials(self) -> (Vec<Reg>, Vec<Stmt>) {
        (self.trial_sizes, self.trial_body)
    }

    pub fn count(&mut self, statement: Span, open_blocks: usize) {
        if let Some(Trial { extent, .. }) = &mut self.trial {
            let weight = 1 + (statement.end - statement.start) / BYTES_PER_STATEMENT;
            extent.statements = extent.statements.saturating_add(weight as u64);
            extent.blocks = extent.blocks.max(open_blocks);
        }
    }

    pub fn count_loops(&mut self, change: isize) {
        if let Some(trial) = &mut self.trial {
            trial.open_loops += change;
        }
    }

    pub fn check_jump(&self, mnemonic: &str, loops: u8, statement: Span) -> Outcome {
        if self.trial.as_ref().is_some_and(|trial| trial.open_loops < loops.into()) {
            let fault = statement.fault(format!("{mnemonic} names a loop outside this function"));
            return Err(
                fault.help(format!("a function cannot leave its caller's loop: return a bool and {mnemonic} there"))
            );
        }
        Ok(())
    }

    pub fn note_assigned(&mut self, reg: Reg) {
        if let Some(trial) = &mut self.trial {
            trial.assigned.insert(reg);
        }
    }

    pub fn note_written(&mut self, root: Buf) {
        if let Some(trial) = &mut self.trial {
            trial.written.insert(root);
        }
    }

    pub fn is_size_argument(&self, reg: Reg) -> bool {
        self.size_arguments.contains_key(&reg)
    }

    /// The register to name in a size in place of `reg`.
    pub fn use_as_size(&mut self, reg: Reg) -> Reg {
        if let Some(trial) = &mut self.trial {
            trial.in_sizes.insert(reg);
        }
        self.size_arguments.get(&reg).copied().unwrap_or(reg)
    }

    /// Whether `buf` stands in for an argument, so that only a call can tell if it may be trimmed.
    pub fn defer_trim(&mut self, buf: Buf) -> bool {
        let trial = self.trial.as_mut().filter(|trial| trial.stand_ins.contains(&buf));
        trial.map(|trial| trial.trimmed.insert(buf)).is_some()
    }
}

/// The most statements that a call adds around the body: to copy arguments and results, and to check sizes.
fn call_overhead(definition: &Definition) -> u64 {
    fn nodes(size: &SizeExpr) -> usize {
        if let SizeExpr::Binary(_, sides) = size { 1 + nodes(&sides[0]) + nodes(&sides[1]) } else { 1 }
    }
    let checks: usize = definition.buffers().flat_map(|shaped| &shaped.shape).map(|size| nodes(size) + 2).sum();
    (definition.arguments.len() + 2 * definition.results.len() + checks) as u64
}

impl<'a> Lowerer<'a> {
    pub(super) fn define(&mut self, definition: Definition<'a>) -> Outcome {
        self.scope.check_new(definition.name)?;
        self.line = definition.line;
        let extent = Extent { statements: call_overhead(&definition), ..Extent::default() };
        self.functions.trial = Some(Trial { name: definition.name.key.to_owned(), extent, ..Trial::default() });
        self.functions.count(definition.span, 0);
        std::mem::swap(&mut self.draft.body, &mut self.functions.trial_body);
        self.scope.enter_function();
        let arguments = self.stand_ins(&definition)?;
        definition.body.iter().try_for_each(|statement| self.statement(statement))?;
        let results = self.results(&definition)?.into_iter().map(|reg| self.draft[reg].ty).collect();
        self.scope.leave_function();
        std::mem::swap(&mut self.draft.body, &mut self.functions.trial_body);
        let trial = self.functions.trial.take().unwrap_or_default();
        let uses: Vec<Use> = arguments.into_iter().map(|argument| trial.use_of(argument)).collect();
        if let Some(position) = uses.iter().position(|usage| usage.written && usage.sizes) {
            let name = definition.arguments[position].name();
            return Err(name.span.fault(format!("{name} stands in a size, so the function cannot also write it")));
        }
        self.scope.declare_global(definition.name, Entity::Function(self.functions.defined.len()))?;
        let function = Function { definition, uses, results, extent: trial.extent };
        self.functions.defined.push(Rc::new(function));
        Ok(())
    }

    /// Declares a register or a buffer for each argument, and a size of unknown value for each new name in a shape.
    fn stand_ins(&mut self, definition: &Definition<'a>) -> Outcome<Vec<Entity>> {
        let mut arguments = Vec::new();
        for argument in &definition.arguments {
            let (name, entity) = match *argument {
                Argument::Scalar(name, ty) => {
                    let (reg, size) = (self.copy(name, Scalar::from_bits(ty, 0).into()), self.unknown_size(name));
                    self.functions.size_arguments.insert(reg, size);
                    (name, Entity::Reg(reg))
                }
                Argument::Buffer(Shaped { name, ty, ref shape }) => {
                    let shape = vec![Size::Literal(0); shape.len()];
                    let buf = self.draft.add_buffer(name.text(), ty, shape, BufferKind::Local);
                    self.emit(StmtKind::Declare(buf));
                    self.functions.trial.iter_mut().for_each(|trial| trial.stand_ins.extend([buf]));
                    (name, Entity::Buf(buf))
                }
            };
            self.scope.declare(name, entity)?;
            arguments.push(entity);
        }
        for size in definition.buffers().flat_map(|shaped| &shaped.shape) {
            if let Some(name) = self.unbound(size) {
                let reg = self.unknown_size(name);
                self.scope.declare(name, Entity::Reg(reg))?;
            }
        }
        for size in definition.buffers().flat_map(|shaped| &shaped.shape) {
            self.size(size, &|_, _| Ok(()))?;
        }
        Ok(arguments)
    }

    fn unknown_size(&mut self, name: Name) -> Reg {
        let reg = self.draft.add_register(name.text(), Type::I64, RegisterKind::Size(Size::Literal(0)));
        self.functions.trial_sizes.push(reg);
        reg
    }

    /// The name that a size in an argument's shape binds, if it binds one.
    pub(super) fn unbound(&self, size: &SizeExpr<'a>) -> Option<Name<'a>> {
        match *size {
            SizeExpr::Name(name) if self.scope.own(name).is_none() => Some(name),
            _ => None,
        }
    }

    pub(super) fn results(&self, definition: &Definition<'a>) -> Outcome<Vec<Reg>> {
        let help = "a result is a register that the function writes outside any inner block";
        definition.results.iter().map(|&name| self.scope.register(name).map_err(|fault| fault.help(help))).collect()
    }

    pub(super) fn temporary(&mut self, name: String, ty: Type, op: Op, sources: &[Operand]) -> Reg {
        let dst = self.draft.add_register(name, ty, RegisterKind::Variable);
        self.emit(StmtKind::Compute { op, dst, sources: sources.into() });
        dst
    }

    pub(super) fn copy(&mut self, name: Name, value: Operand) -> Reg {
        self.temporary(name.text(), self.draft.type_of(value), Op::Mov, &[value])
    }
}
