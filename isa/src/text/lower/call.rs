//! Calls: checks the arguments, then lowers the function's body in place.

use super::function::{Extent, Function, Trial, Use};
use super::{Entity, Lowerer};
use crate::text::error::{Outcome, Span};
use crate::text::syntax::{Argument, Call, Definition, Name, Shaped, Value};
use crate::{Buf, BufferKind, MAX_NESTING, Op, Operand, Reg, Scalar, Size, StmtKind, Type, too_large};
use std::rc::Rc;

/// An argument of a call, looked up in the caller's scope.
#[derive(Clone, Copy)]
enum Passed<'a> {
    Scalar(Operand),
    Buffer(Buf, Name<'a>),
}

impl<'a> Lowerer<'a> {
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
                let operand = self.typed(self.source(value)?, ty, reason)?;
                if usage.sizes && !self.pass_as_size(operand) {
                    return Err(value.span().fault(format!("{function} uses {name} in a size, so it must fit i64")));
                }
                return Ok(Passed::Scalar(operand));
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

    /// Records that `value` will stand in a size, and says whether it can.
    fn pass_as_size(&mut self, value: Operand) -> bool {
        match value {
            Operand::Literal(value) => i64::try_from(value.to_i128()).is_ok(),
            Operand::Reg(reg) => {
                self.functions.use_as_size(reg);
                true
            }
        }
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
            // A short text can ask for exponentially many.
            if self.functions.inlined > self.most_statements as u64 {
                let fault = call.fault(format!("once calls are inlined, {}", too_large(self.most_statements)));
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
            let name = argument.name();
            let entity = match *passed {
                // A buffer keeps its sizes from changing, and the caller's register must stay free to.
                Passed::Scalar(Operand::Reg(reg)) if usage.sizes && !self.is_fixed(reg) => {
                    Entity::Reg(self.copy(name, reg.into()))
                }
                // Nothing changes the caller's register during the call, so it is as good as a copy.
                Passed::Scalar(Operand::Reg(reg)) if !usage.written => Entity::Reg(reg),
                Passed::Scalar(Operand::Literal(value)) if usage.sizes => {
                    let size = self.shared_size(name.text(), Size::Literal(value.to_i128() as i64));
                    let reg = self.copy(name, value.into());
                    self.functions.size_arguments.insert(reg, size);
                    Entity::Reg(reg)
                }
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
        for (shaped, (buf, name)) in definition.buffers().zip(passed) {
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
            let known = self.functions.known_axes.get(&(buf, axis)).copied().unwrap_or_else(|| self.known(given));
            self.functions.known_axes.insert((buf, axis), known);
            match (known, self.known(&wanted)) {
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
        let reg = self.shared_size(name, self.draft[buf].shape[axis].clone());
        self.functions.by_axis.insert((buf, axis), reg);
        reg
    }

    fn shared_size(&mut self, name: String, size: Size) -> Reg {
        let reg = match (&size, self.functions.by_size.get(&size)) {
            (&Size::Reg(reg), _) if self.draft[reg].ty == Type::I64 => reg,
            (_, Some(&reg)) => reg,
            _ => self.size_register(name, size.clone()),
        };
        self.functions.by_size.insert(size, reg);
        reg
    }

    /// Computes a size by instructions, since it may use any integer register.
    pub(super) fn evaluate(&mut self, size: &Size) -> Operand {
        let (op, sources) = match size {
            Size::Literal(value) => return Scalar::from_i64(Type::I64, *value).into(),
            Size::Reg(reg) if self.draft[*reg].ty == Type::I64 => return (*reg).into(),
            Size::Reg(reg) => (Op::Cvt, vec![(*reg).into()]),
            Size::Binary(op, sides) => (op.instruction(), sides.iter().map(|side| self.evaluate(side)).collect()),
        };
        self.temporary("size".into(), Type::I64, op, &sources).into()
    }
}
