//! The arguments of a routine, and what it assumes of them.

use super::number::Number;
use super::{Builder, Cursor, GUARDS};
use crate::expr::Expr;
use crate::parse::Given;
use crate::parse::context::Context;
use crate::parse::fault::Outcome;
use crate::parse::object::{Item, Object};
use crate::parse::specialise::Form;
use crate::routine::{Routine, Source};
use crate::{Atom, Layout, Primitive, Tensor};
use lanevm_isa::{BufferKind, Decl, Operand, Reg, RegisterKind, Size, Type};
use rustc_hash::FxHashSet;

/// The product of two integers of this size still fits 64 bits.
const MODERATE: i64 = i32::MAX as i64;

impl Builder {
    /// Declares the argument `given`, for which `input` stands in graphs.
    pub fn declare_argument(&mut self, given: &Given, input: &Tensor) {
        let (Given { name, dtype, layout, .. }, shape) = (given, input.shape().unwrap_or_default());
        let draft = &mut self.routine.draft;
        if let Form::Number(_) = given.form {
            if crate::ops::known(input).is_none() {
                let reg = draft.add_register(*name, (*dtype).into(), RegisterKind::Param(None));
                draft.decls.push(Decl::Reg(reg));
                self.routine.sources.insert((*name).into(), Source::Register(reg));
            }
            return;
        }
        for atom in shape.iter().filter_map(|dim| dim.as_ref().as_atom()) {
            if let (Atom::Name(own), None) = (atom, self.register_of(atom)) {
                let reg = self.routine.draft.add_register(own.as_str(), Type::I64, RegisterKind::Dimension);
                self.routine.sources.insert(own.as_str().into(), Source::Register(reg));
            }
        }
        let sizes = shape.iter().map(|dim| self.fixed_size(dim.as_ref())).collect();
        let layout = layout.clone().map(|Layout { mut order, is_unit }| {
            order.extend(dtype.is_complex().then_some(order.len() as u8));
            Layout { order, is_unit: is_unit || dtype.is_complex() }
        });
        let draft = &mut self.routine.draft;
        let strides = layout.as_ref().map(|Layout { order, is_unit }| {
            let stride = |axis: u8| match *is_unit && order.last() == Some(&axis) {
                true => Size::Literal(1),
                false => draft.add_register(format!("{name}_stride{axis}"), Type::I64, RegisterKind::Stride).into(),
            };
            (0..order.len() as u8).map(stride).collect()
        });
        let buf = draft.add_buffer(*name, (*dtype).into(), sizes, BufferKind::In);
        (draft.buffers[buf.0 as usize].strides, draft.buffers[buf.0 as usize].complex) = (strides, dtype.is_complex());
        draft.decls.push(Decl::Buf(buf));
        self.routine.layouts.extend(layout.map(|layout| ((*name).into(), layout)));
        self.routine.sources.insert((*name).into(), Source::Buffer(buf));
    }

    /// The value that a function has for an argument that has been declared.
    pub fn argument(&mut self, name: &str, input: &Tensor, context: &Context) -> Outcome<Item> {
        if input.value.as_ref().is_ok_and(|value| value.is_weak() && value.ty() == Type::U64) {
            // Registers hold Python's integers as `i64`, so a larger one is compiled in.
            context.want(input);
        }
        let item = self.borrow(input.clone())?;
        self.christen(&item, name);
        Ok(match (&item.object, context.formula(input)) {
            (Object::Number(number), dim @ Some(_)) if number.ty == Type::I64 => {
                self.value(Number { dim, ..Number::clone(number) })
            }
            _ => item,
        })
    }

    /// The argument `item`. If that is an `int` of a moderate size, the routine assumes so, and need not test each sum of it.
    pub fn moderate(&self, item: Item) -> Item {
        match &item.object {
            Object::Number(number) if let (Some(dim), super::TRUE) = (&number.dim, number.is_python) => {
                let is_moderate = dim.at_most(MODERATE) == Some(true) && (dim + MODERATE).at_most(-1) == Some(false);
                if is_moderate { self.value(Number { reach: MODERATE as f64, ..Number::clone(number) }) } else { item }
            }
            _ => item,
        }
    }

    /// Asks for the arguments behind each register whose value was needed, so that they are compiled in next time.
    pub fn trace_wanted(&self, context: &Context) {
        let register =
            |name: &String| if let Source::Register(reg) = self.routine.source(name)? { Some(reg) } else { None };
        let mut wanted = context.wanted.borrow_mut();
        let (mut pending, mut seen): (Vec<Reg>, _) =
            (wanted.iter().filter_map(register).collect(), FxHashSet::default());
        while let Some(reg) = pending.pop() {
            let sources = self.operands.get(&reg).into_iter().flat_map(|own| &own.1);
            pending.extend(
                sources
                    .filter_map(|own| if let Operand::Reg(reg) = *own { Some(reg) } else { None })
                    .filter(|&reg| seen.insert(reg)),
            );
            wanted.extend(self.routine.draft[reg].is_launch_value().then(|| self.routine.draft[reg].name.clone()));
        }
    }

    /// The latest register that `item` is computed from, among loops' indices and the variables that ways join in. It is
    /// `Err` if an element of an array has a part in it.
    pub fn latest_variable(&self, item: &Item) -> Result<Option<usize>, ()> {
        let Object::Number(number) = &item.object else { return Err(()) };
        let (mut pending, mut seen, mut latest) = (vec![number.value], FxHashSet::default(), None);
        while let Some(operand) = pending.pop() {
            match operand {
                Operand::Reg(reg) if seen.insert(reg) && !self.routine.draft[reg].is_launch_value() => {
                    match self.operands.get(&reg) {
                        Some((_, sources)) => pending.extend(sources),
                        None if self.slots.contains(&reg) || self.routine.draft[reg].kind == RegisterKind::Index => {
                            latest = latest.max(Some(reg.0 as usize));
                        }
                        None => return Err(()),
                    }
                }
                _ => {}
            }
        }
        Ok(latest)
    }

    /// Leaves out the arguments that `is_used` does not take.
    pub fn keep_arguments(&mut self, is_used: impl Fn(&str) -> bool) {
        let mut decls = std::mem::take(&mut self.routine.draft.decls);
        decls.retain(|decl| match *decl {
            Decl::Reg(reg) => is_used(&self.routine.draft[reg].name),
            Decl::Buf(buf) => self.routine.draft[buf].kind != BufferKind::In || is_used(&self.routine.draft[buf].name),
        });
        self.routine.draft.decls = decls;
    }

    /// The routine `name`, which first tests `conditions`. Each has words for what it assumes of a `noun`'s arguments.
    pub fn finish(mut self, name: &str, noun: &str, conditions: &[(Expr, String)]) -> Outcome<Routine> {
        self.cursor = Cursor { block: GUARDS, ..Cursor::default() };
        for (condition, assumed) in conditions.iter().filter(|own| !matches!(own.0.primitive, Primitive::Constant(_))) {
            let holds = self.scalar(condition)?;
            self.require(holds, &format!("the {noun} was compiled for {assumed}; compile it again for these"))?;
        }
        self.drop_unread();
        self.routine.draft.name = name.into();
        Ok(self.routine)
    }
}
