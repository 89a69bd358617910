//! Lowers instructions: gives each literal its type, and each new destination its register.

use super::{Entity, Lowerer};
use crate::text::error::{Outcome, Span};
use crate::text::literal::{natural_type, parse_literal};
use crate::text::syntax::{Compute, Element, Name, Sum, Value};
use crate::{Access, Buf, BufferKind, Form, Index, Op, Operand, RedOp, Reg, RegisterKind};
use crate::{StmtKind, Target, Term, Type};
use smallvec::SmallVec;

/// A source whose name has been looked up.
#[derive(Clone, Copy)]
pub(super) enum Source<'v> {
    Reg(Reg, Name<'v>),
    Literal(&'v str, Span),
}

/// The type of a literal that is converted to `to` and has no type suffix of its own.
fn assumed_source(op: Op, text: &str, to: Type) -> Type {
    let natural = natural_type(text).unwrap_or(Type::F64);
    match (op, to.bytes()) {
        _ if natural == Type::Bool => natural,
        (Op::Cvt, _) => natural,
        (_, 2) if to.is_integer() => Type::F16,
        (_, 4) if to.is_integer() => Type::F32,
        (_, 8) if to.is_integer() => Type::F64,
        _ if natural == Type::F64 => to,
        _ if text.starts_with('-') => to.signed(),
        _ => to.unsigned(),
    }
}

fn check_suffix(suffix: Option<Type>, name: Name, ty: Type) -> Outcome {
    match suffix {
        Some(suffix) if suffix != ty => Err(name.span.fault(format!("{name} is {ty}, but the suffix says {suffix}"))),
        _ => Ok(()),
    }
}

impl<'a> Lowerer<'a> {
    /// A word such as `NaN` or `True` is a literal unless something has that name.
    pub(super) fn source<'v>(&self, value: &'v Value) -> Outcome<Source<'v>> {
        match value {
            Value::Literal(text, span) => Ok(Source::Literal(text, *span)),
            Value::Name(name) => {
                let plain = name.span.end - name.span.start == name.key.len();
                if plain && self.scope.find(*name).is_none() && natural_type(name.key).is_some() {
                    return Ok(Source::Literal(name.key, name.span));
                }
                Ok(Source::Reg(self.scope.register(*name)?, *name))
            }
        }
    }

    /// `source` as a value of type `ty`. `reason` completes "`x` is f64, but ...".
    pub(super) fn typed(&self, source: Source, ty: Type, reason: impl FnOnce() -> String) -> Outcome<Operand> {
        match source {
            Source::Literal(text, span) => parse_literal(text, ty).map(Operand::Literal).map_err(|why| span.fault(why)),
            Source::Reg(reg, _) if self.draft[reg].ty == ty => Ok(Operand::Reg(reg)),
            Source::Reg(reg, name) => {
                let fault = name.span.fault(format!("{name} is {}, but {}", self.draft[reg].ty, reason()));
                Err(fault.help(match ty {
                    Type::Bool => "make a bool by comparing, as in `SET.NE p, x, 0`".into(),
                    _ => format!("nothing converts implicitly: use `CVT.{ty}`"),
                }))
            }
        }
    }

    pub(super) fn condition(&self, value: &Value) -> Outcome<Operand> {
        self.typed(self.source(value)?, Type::Bool, || "a condition must be bool".into())
    }

    /// The register that a write to `name` changes, if the write does not declare it.
    fn existing(&mut self, name: Name) -> Outcome<Option<Reg>> {
        if self.scope.own(name).is_none() {
            return Ok(None);
        }
        let reg = self.scope.register(name)?;
        self.check_variable(name, reg).map(|()| Some(reg))
    }

    fn check_variable(&mut self, name: Name, reg: Reg) -> Outcome {
        let what = match self.draft[reg].kind {
            RegisterKind::Variable => {
                self.functions.note_assigned(reg);
                return Ok(());
            }
            RegisterKind::Param(_) | RegisterKind::Seed => "parameter",
            RegisterKind::Dimension => "dimension",
            RegisterKind::Stride => "stride",
            RegisterKind::Size(_) => "size",
            RegisterKind::Index => "loop index",
        };
        Err(name.span.fault(format!("the {what} {name} is read-only")).help("write to a register with a new name"))
    }

    pub(super) fn destination(&mut self, name: Name<'a>, ty: Type) -> Outcome<Reg> {
        let Some(reg) = self.existing(name)? else {
            let reg = self.draft.add_register(name.text(), ty, RegisterKind::Variable);
            return self.scope.declare(name, Entity::Reg(reg)).map(|()| reg);
        };
        if self.draft[reg].ty != ty {
            let fault = name.span.fault(format!("{name} is {}, but the result is {ty}", self.draft[reg].ty));
            return Err(fault.help("the first write fixes a register's type, so give this result a new name"));
        }
        Ok(reg)
    }

    pub(super) fn compute(&mut self, compute: &Compute<'a>, span: Span) -> Outcome<StmtKind> {
        let &Compute { op, suffix, from, dst, .. } = compute;
        let (mnemonic, form) = (op.info().mnemonic, op.info().form);
        let untyped = || {
            let fault = span.fault(format!("nothing gives this {mnemonic} a type"));
            fault.help(format!(
                "add a suffix, as in `{mnemonic}.{}`",
                if op.info().types.contains(Type::F32) { "f32" } else { "i32" }
            ))
        };
        let (conditions, data) = compute.sources.split_at(usize::from(form == Form::Select));
        let mut sources: SmallVec<_> = conditions.iter().map(|value| self.condition(value)).collect::<Outcome<_>>()?;
        let data: SmallVec<[Source; 3]> = data.iter().map(|value| self.source(value)).collect::<Outcome<_>>()?;
        let existing = self.existing(dst)?.map(|reg| self.draft[reg].ty);
        let leader = data.iter().find_map(|source| match *source {
            Source::Reg(reg, name) => Some((self.draft[reg].ty, name)),
            Source::Literal(..) => None,
        });
        let (stated, to) = match form {
            Form::Convert => (from, Some(suffix.or(existing).ok_or_else(untyped)?)),
            _ => (suffix, None),
        };
        let ty = match (stated, leader, to, data[0]) {
            (Some(ty), ..) | (_, Some((ty, _)), ..) => ty,
            (_, _, Some(to), Source::Literal(text, _)) => assumed_source(op, text, to),
            _ => {
                let is_truth = |source: &Source| matches!(source, Source::Literal(text, _) if natural_type(text) == Some(Type::Bool));
                let truth = data.iter().any(is_truth).then_some(Type::Bool);
                existing.filter(|_| form != Form::Compare).or(truth).ok_or_else(untyped)?
            }
        };
        for source in data {
            sources.push(self.typed(source, ty, || match (stated, leader) {
                (None, Some((_, name))) => format!("{name} is {ty}"),
                _ => format!("the suffix says {ty}"),
            })?);
        }
        let types: SmallVec<[Type; 3]> = sources.iter().map(|&source| self.draft.type_of(source)).collect();
        let result = op.result_type(&types, to.unwrap_or(ty)).map_err(|message| span.fault(message))?;
        Ok(StmtKind::Compute { op, dst: self.destination(dst, result)?, sources })
    }

    pub(super) fn index(&self, sum: &Sum) -> Outcome<Index> {
        let integer = |name: Name| {
            let reg = self.scope.register(name)?;
            match self.draft[reg].ty {
                ty if ty.is_integer() => Ok(reg),
                ty => Err(name.span.fault(format!("subscripts and bounds take integers, but {name} is {ty}"))),
            }
        };
        let terms = sum.products.iter().map(|product| {
            let factor = product.factor.map(integer).transpose()?;
            Ok(Term { scale: product.scale, factor, reg: integer(product.name)? })
        });
        Ok(Index { terms: terms.collect::<Outcome<_>>()?, constant: sum.constant })
    }

    fn access(&self, suffix: Option<Type>, element: &Element) -> Outcome<Access> {
        let (name, buf) = (element.buffer, self.scope.buffer(element.buffer)?);
        let (rank, given) = (self.draft[buf].shape.len(), element.subscripts.len());
        if rank != given {
            return Err(element.span.fault(format!("{name} has rank {rank}, but {given} subscript(s) are given")));
        }
        check_suffix(suffix, name, self.draft[buf].ty)?;
        Ok(Access { buf, subscripts: element.subscripts.iter().map(|sum| self.index(sum)).collect::<Outcome<_>>()? })
    }

    /// Records a write to `buf`, and says whether it is allowed.
    pub(super) fn may_write(&mut self, buf: Buf) -> bool {
        let root = self.draft.root(buf);
        self.functions.note_written(root);
        !matches!(self.draft[root].kind, BufferKind::In | BufferKind::Const(_))
    }

    pub(super) fn load(&mut self, suffix: Option<Type>, dst: Name<'a>, from: &Element) -> Outcome<StmtKind> {
        let from = self.access(suffix, from)?;
        Ok(StmtKind::Load { dst: self.destination(dst, self.draft[from.buf].ty)?, from })
    }

    pub(super) fn store(
        &mut self,
        op: Option<RedOp>,
        suffix: Option<Type>,
        to: &Element,
        value: &Value,
    ) -> Outcome<StmtKind> {
        let (name, to) = (to.buffer, self.access(suffix, to)?);
        if !self.may_write(to.buf) {
            let fault = name.span.fault(format!("{name} is read-only"));
            return Err(fault.help("only `.inout`, `.out` and `.local` buffers, and views of them, can be written"));
        }
        let ty = self.draft[to.buf].ty;
        let value = self.typed(self.source(value)?, ty, || format!("{name} holds {ty}"))?;
        Ok(match op {
            Some(op) => StmtKind::Reduce { op, target: Target::Element(to), value },
            None => StmtKind::Store { to, value },
        })
    }

    pub(super) fn reduce(&mut self, op: RedOp, suffix: Option<Type>, name: Name, value: &Value) -> Outcome<StmtKind> {
        let help = "RED folds into a register that already has a value: start it with MOV";
        let reg = self.scope.register(name).map_err(|fault| fault.help(help))?;
        self.check_variable(name, reg)?;
        let ty = self.draft[reg].ty;
        check_suffix(suffix, name, ty)?;
        let value = self.typed(self.source(value)?, ty, || format!("{name} is {ty}"))?;
        Ok(StmtKind::Reduce { op, target: Target::Reg(reg), value })
    }
}
