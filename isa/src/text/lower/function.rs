//! Functions: each is tried once where it is defined, then lowered afresh at each call.
//!
//! A trial lowers the body over stand-in arguments and does not expand the calls in it, so it takes linear time. It
//! finds the body's mistakes and what a caller must know: the result types, what is written, and how large it grows.

use super::{Entity, Lowerer};
use crate::text::error::{Outcome, Span};
use crate::text::syntax::{Argument, Call, Definition, Name, Shaped, SizeExpr, Value};
use crate::{Buf, BufferKind, MAX_NESTING, Op, Operand, Reg, RegisterKind, Scalar, Size, SizeOp};
use crate::{Stmt, StmtKind, Type};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

/// The most statements that calls may add to a program. It keeps the assembler within about a gigabyte.
const MAX_INLINED: u64 = 2_000_000;

/// A long statement counts once more for each stretch of this many bytes, since it takes more memory.
const BYTES_PER_STATEMENT: usize = 64;

/// How large a function is once all its calls are inlined.
#[derive(Clone, Copy, Default)]
struct Extent {
    statements: u64,
    blocks: usize,
    calls: usize,
}

/// What a function does to one of its arguments.
#[derive(Clone, Copy)]
struct Use {
    written: bool,
    trimmed: bool,
}

struct Function<'a> {
    definition: Definition<'a>,
    uses: Vec<Use>,
    results: Vec<Type>,
    extent: Extent,
}

/// What is learnt about the function being defined.
#[derive(Default)]
struct Trial {
    name: String,
    extent: Extent,
    open_loops: isize,
    stand_ins: HashSet<Buf>,
    assigned: HashSet<Reg>,
    written: HashSet<Buf>,
    trimmed: HashSet<Buf>,
}

#[derive(Default)]
pub(super) struct Functions<'a> {
    defined: Vec<Rc<Function<'a>>>,
    trial: Option<Trial>,
    /// The stand-in sizes and the bodies of all trials, for the verifier.
    trial_sizes: Vec<Reg>,
    trial_body: Vec<Stmt>,
    inlined: u64,
    /// The registers made for sizes of buffer arguments, shared between calls.
    by_axis: HashMap<(Buf, usize), Reg>,
    by_size: HashMap<Size, Reg>,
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

    pub fn check_break(&self, statement: Span) -> Outcome {
        if self.trial.as_ref().is_some_and(|trial| trial.open_loops == 0) {
            let fault = statement.fault("BREAK is outside any loop of this function");
            return Err(fault.help("a function cannot leave its caller's loop: return a bool and BREAK there"));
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

    /// Whether `buf` stands in for an argument, so that only a call can tell if it may be trimmed.
    pub fn defer_trim(&mut self, buf: Buf) -> bool {
        let trial = self.trial.as_mut().filter(|trial| trial.stand_ins.contains(&buf));
        trial.map(|trial| trial.trimmed.insert(buf)).is_some()
    }
}

/// An argument of a call, looked up in the caller's scope.
#[derive(Clone, Copy)]
enum Passed<'a> {
    Scalar(Operand),
    Buffer(Buf, Name<'a>),
}

fn buffers<'d, 'a>(definition: &'d Definition<'a>) -> impl Iterator<Item = &'d Shaped<'a>> {
    definition.arguments.iter().filter_map(|argument| match argument {
        Argument::Buffer(shaped) => Some(shaped),
        Argument::Scalar(..) => None,
    })
}

impl<'a> Lowerer<'a> {
    pub(super) fn define(&mut self, definition: Definition<'a>) -> Outcome {
        self.scope.check_new(definition.name)?;
        self.line = definition.line;
        self.functions.trial = Some(Trial { name: definition.name.key.to_owned(), ..Trial::default() });
        self.functions.count(definition.span, 0);
        std::mem::swap(&mut self.draft.body, &mut self.functions.trial_body);
        self.scope.enter_function();
        let arguments = self.stand_ins(&definition)?;
        definition.body.iter().try_for_each(|statement| self.statement(statement))?;
        let results = self.results(&definition)?.into_iter().map(|reg| self.draft[reg].ty).collect();
        self.scope.leave_function();
        std::mem::swap(&mut self.draft.body, &mut self.functions.trial_body);
        let trial = self.functions.trial.take().unwrap_or_default();
        let uses = arguments.into_iter().map(|argument| match argument {
            Entity::Buf(buf) => Use { written: trial.written.contains(&buf), trimmed: trial.trimmed.contains(&buf) },
            _ => Use { written: matches!(argument, Entity::Reg(reg) if trial.assigned.contains(&reg)), trimmed: false },
        });
        self.scope.declare_global(definition.name, Entity::Function(self.functions.defined.len()))?;
        let function = Function { definition, uses: uses.collect(), results, extent: trial.extent };
        self.functions.defined.push(Rc::new(function));
        Ok(())
    }

    /// Declares a register or a buffer for each argument, and a size of unknown value for each new name in a shape.
    fn stand_ins(&mut self, definition: &Definition<'a>) -> Outcome<Vec<Entity>> {
        let mut arguments = Vec::new();
        for argument in &definition.arguments {
            let (name, entity) = match *argument {
                Argument::Scalar(name, ty) => (name, Entity::Reg(self.copy(name, Scalar::from_bits(ty, 0).into()))),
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
        for size in buffers(definition).flat_map(|shaped| &shaped.shape) {
            if let Some(name) = self.unbound(size) {
                let reg = self.draft.add_register(name.text(), Type::I64, RegisterKind::Size(Size::Literal(0)));
                self.functions.trial_sizes.push(reg);
                self.scope.declare(name, Entity::Reg(reg))?;
            }
        }
        for size in buffers(definition).flat_map(|shaped| &shaped.shape) {
            self.size(size, &|_, _| Ok(()))?;
        }
        Ok(arguments)
    }

    /// The name that a size in an argument's shape binds, if it binds one.
    fn unbound(&self, size: &SizeExpr<'a>) -> Option<Name<'a>> {
        match *size {
            SizeExpr::Name(name) if self.scope.own(name).is_none() => Some(name),
            _ => None,
        }
    }

    fn results(&self, definition: &Definition<'a>) -> Outcome<Vec<Reg>> {
        let help = "a result is a register that the function writes outside any inner block";
        definition.results.iter().map(|&name| self.scope.register(name).map_err(|fault| fault.help(help))).collect()
    }

    fn temporary(&mut self, name: String, ty: Type, op: Op, sources: &[Operand]) -> Reg {
        let dst = self.draft.add_register(name, ty, RegisterKind::Variable);
        self.emit(StmtKind::Compute { op, dst, sources: sources.into() });
        dst
    }

    fn copy(&mut self, name: Name, value: Operand) -> Reg {
        self.temporary(name.text(), self.draft.type_of(value), Op::Mov, &[value])
    }

    pub(super) fn call(&mut self, call: &Call<'a>, span: Span) -> Outcome {
        let name = call.function;
        if self.functions.trial.as_ref().is_some_and(|trial| trial.name == name.key) {
            return Err(name.span.fault(format!("{name} calls itself")).help("calls are inlined, so use a loop"));
        }
        let function = Rc::clone(&self.functions.defined[self.scope.function(name)?]);
        let counts = [
            ("takes", "argument", function.uses.len(), call.arguments.len()),
            ("gives", "result", function.results.len(), call.results.len()),
        ];
        if let Some((verb, noun, wanted, given)) = counts.into_iter().find(|count| count.2 != count.3) {
            return Err(span.fault(format!("{name} {verb} {wanted} {noun}(s), but this call has {given}")));
        }
        let passed = (call.arguments.iter().zip(&function.definition.arguments).zip(&function.uses))
            .map(|((value, argument), usage)| self.pass(name, value, argument, *usage))
            .collect::<Outcome<Vec<_>>>()?;
        self.make_room(function.extent, span)?;
        let values = if self.functions.trial.is_some() {
            function.results.iter().map(|&ty| Scalar::from_bits(ty, 0).into()).collect()
        } else {
            self.inline(&function, &passed)?
        };
        for (&result, value) in call.results.iter().zip(values) {
            let dst = self.destination(result, self.draft.type_of(value))?;
            self.emit(StmtKind::Compute { op: Op::Mov, dst, sources: [value][..].into() });
        }
        Ok(())
    }

    fn pass(&mut self, function: Name, value: &Value<'a>, argument: &Argument, usage: Use) -> Outcome<Passed<'a>> {
        let (formal, ty, rank) = match *argument {
            Argument::Buffer(Shaped { name, ty, ref shape }) => (name, ty, shape.len()),
            Argument::Scalar(name, ty) => {
                let reason = || format!("{function} takes {ty} for {name}");
                return self.typed(self.source(value)?, ty, reason).map(Passed::Scalar);
            }
        };
        let refuse = |message: String| Err(value.span().fault(message));
        let &Value::Name(name) = value else {
            return refuse(format!("{function} takes a buffer for {formal}, not a literal"));
        };
        let buf = self.scope.buffer(name)?;
        let (given_ty, given_rank) = (self.draft[buf].ty, self.draft[buf].shape.len());
        if given_ty != ty {
            return refuse(format!("{name} holds {given_ty}, but {function} takes a buffer of {ty} for {formal}"));
        }
        if given_rank != rank {
            return refuse(format!("{name} has rank {given_rank}, but {function} takes rank {rank} for {formal}"));
        }
        if usage.written && !self.may_write(buf) {
            return refuse(format!("{name} is read-only, but {function} writes to it as {formal}"));
        }
        if usage.trimmed && !self.functions.defer_trim(buf) && self.draft[buf].kind != BufferKind::Out {
            return refuse(format!("{name} is not an `.out` buffer, but {function} trims it as {formal}"));
        }
        Ok(Passed::Buffer(buf, name))
    }

    /// Refuses a call that would grow too large or too deep, before any of it is expanded.
    fn make_room(&mut self, callee: Extent, call: Span) -> Outcome {
        let (blocks, calls) = (self.open_blocks + callee.blocks, callee.calls + 1);
        if blocks > MAX_NESTING {
            return Err(call.fault(format!("once this call is inlined, blocks nest more than {MAX_NESTING} deep")));
        }
        if calls > MAX_NESTING {
            return Err(call.fault(format!("calls nest more than {MAX_NESTING} deep")));
        }
        if let Some(Trial { extent, .. }) = &mut self.functions.trial {
            let statements = extent.statements.saturating_add(callee.statements);
            *extent = Extent { statements, blocks: extent.blocks.max(blocks), calls: extent.calls.max(calls) };
        } else if !self.scope.in_function() {
            self.functions.inlined = self.functions.inlined.saturating_add(callee.statements);
            if self.functions.inlined > MAX_INLINED {
                let fault = call.fault(format!("inlining calls makes more than {MAX_INLINED} statements"));
                return Err(fault.help("each CALL copies the function's body: call it from a loop instead"));
            }
        }
        Ok(())
    }

    /// Emits the function's body, and gives its results.
    fn inline(&mut self, function: &Function<'a>, passed: &[Passed<'a>]) -> Outcome<Vec<Operand>> {
        let Function { definition, uses, .. } = function;
        let (line, first_own) = (self.line, Reg(self.draft.registers.len() as u32));
        self.scope.enter_function();
        for ((argument, passed), usage) in definition.arguments.iter().zip(passed).zip(uses) {
            let (Argument::Scalar(name, _) | Argument::Buffer(Shaped { name, .. })) = *argument;
            let entity = match *passed {
                // Nothing changes the caller's register during the call, so it is as good as a copy.
                Passed::Scalar(Operand::Reg(reg)) if !usage.written => Entity::Reg(reg),
                Passed::Scalar(value) => Entity::Reg(self.copy(name, value)),
                Passed::Buffer(buf, _) => Entity::Buf(buf),
            };
            self.scope.declare(name, entity)?;
        }
        self.bind_shapes(definition, passed)?;
        let body = definition.body.iter().try_for_each(|statement| self.statement(statement));
        body.map_err(|fault| fault.help(format!("this is inlined by the call on line {line}")))?;
        let results = self.results(definition)?;
        self.scope.leave_function();
        self.line = line;
        // A result that is still the caller's register is saved, since writing another result may overwrite it.
        let several = results.len() > 1;
        let save =
            |(reg, name): (Reg, &Name)| if several && reg < first_own { self.copy(*name, reg.into()) } else { reg };
        Ok(results.into_iter().zip(&definition.results).map(save).map(Operand::Reg).collect())
    }

    /// Binds each new name in the arguments' shapes, then checks every other size.
    fn bind_shapes(&mut self, definition: &Definition<'a>, passed: &[Passed<'a>]) -> Outcome {
        let passed = passed.iter().filter_map(|passed| match *passed {
            Passed::Buffer(buf, name) => Some((buf, name)),
            Passed::Scalar(_) => None,
        });
        let mut checks = Vec::new();
        for (shaped, (buf, name)) in buffers(definition).zip(passed) {
            for (axis, size) in shaped.shape.iter().enumerate() {
                match self.unbound(size) {
                    Some(bound) => {
                        let reg = self.axis_register(bound.text(), buf, axis);
                        self.scope.declare(bound, Entity::Reg(reg))?;
                    }
                    None => checks.push((shaped.name, size, buf, name, axis)),
                }
            }
        }
        for (formal, size, buf, name, axis) in checks {
            let (wanted, function) = (self.size(size, &|_, _| Ok(()))?, definition.name);
            let given = &self.draft[buf].shape[axis];
            match (self.known(given), self.known(&wanted)) {
                (Some(given), Some(wanted)) if given != wanted => {
                    let message =
                        format!("axis {axis} of {name} has size {given}, but {function} needs {wanted} for {formal}");
                    return Err(name.span.fault(message));
                }
                (Some(_), Some(_)) => continue,
                _ if *given == wanted => continue,
                _ => {}
            }
            let given = self.axis_register(format!("{}_size", formal.text()), buf, axis);
            if wanted != Size::Reg(given) {
                let sources = [given.into(), self.evaluate(&wanted)];
                let condition = self.temporary("fits".into(), Type::Bool, Op::Eq, &sources).into();
                let message =
                    format!("axis {axis} of {name} does not have the size that {function} needs for {formal}");
                self.emit(StmtKind::Assert { condition, message });
            }
        }
        Ok(())
    }

    /// A read-only `i64` register that holds one size of `buf`. It gets `name` if it is new.
    fn axis_register(&mut self, name: String, buf: Buf, axis: usize) -> Reg {
        if let Some(&reg) = self.functions.by_axis.get(&(buf, axis)) {
            return reg;
        }
        let size = self.draft[buf].shape[axis].clone();
        let reg = match (&size, self.functions.by_size.get(&size)) {
            (&Size::Reg(reg), _) if self.draft[reg].ty == Type::I64 => reg,
            (_, Some(&reg)) => reg,
            _ => self.size_register(name, size.clone()),
        };
        self.functions.by_size.insert(size, reg);
        self.functions.by_axis.insert((buf, axis), reg);
        reg
    }

    /// Computes a size by instructions, since one in an argument's shape may use a scalar argument.
    fn evaluate(&mut self, size: &Size) -> Operand {
        let (op, sources) = match size {
            Size::Literal(value) => return Scalar::from_i64(Type::I64, *value).into(),
            Size::Reg(reg) if self.draft[*reg].ty == Type::I64 => return (*reg).into(),
            Size::Reg(reg) => (Op::Cvt, vec![(*reg).into()]),
            Size::Binary(op, sides) => {
                let op = match op {
                    SizeOp::Add => Op::Add,
                    SizeOp::Sub => Op::Sub,
                    SizeOp::Mul => Op::Mul,
                    SizeOp::Div => Op::Div,
                    SizeOp::Min => Op::Min,
                    SizeOp::Max => Op::Max,
                };
                (op, sides.iter().map(|side| self.evaluate(side)).collect())
            }
        };
        self.temporary("wanted".into(), Type::I64, op, &sources).into()
    }
}
