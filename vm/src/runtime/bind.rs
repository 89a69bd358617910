//! Checks a launch's arguments against the signature, and computes every size. Nothing here writes to a buffer.

use super::binding::{Binding, Place, Words};
use super::staging::Staged;
use crate::data::strided::Strided;
use crate::data::{Arg, Source, element_count};
use crate::error::{Result, fail};
use crate::program::Program;
use crate::signature::{Parameter, Role};
use lanevm_isa::analysis::MAX_EXTENT;
use lanevm_isa::{Buf, BufferKind, Decl, Draft, MAX_RANK, Reg, RegisterKind, Scalar, Size, text};
use lanevm_schedule::Plan;
use std::hash::{BuildHasher, RandomState};
use std::ptr::null_mut;
use std::time::Instant;

/// Fills the binding's registers, and the place of each buffer that has memory already. The others get a null base.
#[inline]
pub(super) fn bind(program: &Program, args: &[Arg], binding: &mut Binding) -> Result<()> {
    let code = program.code();
    binding.fit(code);
    assign_slots(program, args, binding)?;
    let Binding { words, places, staged, slots, .. } = binding;
    staged.clear();
    let mut binder = Binder { code, words, places, staged, bound: 0 };
    let mut given = program.signature().iter().zip(&*slots).peekable();
    let mut buffers = 0;
    for &decl in &code.decls {
        let entry = given.next_if(|(parameter, _)| parameter.decl == decl);
        let entry = entry.map(|(parameter, slot)| (parameter, slot.map(|slot| &args[slot as usize])));
        buffers += u32::from(matches!(decl, Decl::Buf(_)));
        match (decl, entry) {
            (Decl::Reg(reg), Some((parameter, arg))) => binder.param(program, reg, parameter, arg)?,
            (Decl::Reg(reg), None) => binder.named_size(reg)?,
            (Decl::Buf(buf), Some((parameter, Some(arg)))) => binder.argument(buf, parameter, arg)?,
            (Decl::Buf(_), Some((parameter, None))) if parameter.role() != Role::Out => missing(program, parameter)?,
            (Decl::Buf(buf), _) => binder.own_buffer(buf)?,
        }
    }
    (buffers..code.buffers.len() as u32).try_for_each(|buf| binder.own_buffer(Buf(buf)))?;
    binding.bound = [binder.bound, code.buffers.len() as u32];
    Ok(())
}

/// Computes the sizes and measures the buffers that a plan adds to the program. If that fails, another plan must run.
#[inline]
pub(super) fn extend(plan: &Plan, binding: &mut Binding) -> Result<()> {
    let (code, [registers, buffers]) = (&plan.code, binding.bound);
    binding.fit(code);
    let Binding { words, places, staged, .. } = binding;
    let mut binder = Binder { code, words, places, staged, bound: registers };
    (registers..code.registers.len() as u32).try_for_each(|reg| binder.named_size(Reg(reg)))?;
    (buffers..code.buffers.len() as u32).try_for_each(|buf| binder.own_buffer(Buf(buf)))
}

#[inline]
fn assign_slots(program: &Program, args: &[Arg], binding: &mut Binding) -> Result<()> {
    let (signature, name) = (program.signature(), program.name());
    binding.slots.clear();
    binding.slots.resize(signature.len(), None);
    for (position, arg) in args.iter().enumerate() {
        let slot = match arg.name {
            None if position > 0 && args[position - 1].name.is_some() => {
                fail!(Argument, "argument {} of `{name}` has no name, but follows one that has", position + 1)
            }
            None if position >= signature.len() => {
                fail!(Argument, "`{name}` takes at most {} arguments, but {} are given", signature.len(), args.len())
            }
            None => position,
            // Names mostly come in order, so the search starts where this one would then be.
            Some(wanted) => match (position..signature.len())
                .chain(0..position.min(signature.len()))
                .find(|&slot| signature[slot].name() == wanted)
            {
                Some(slot) => slot,
                None => fail!(Argument, "`{name}` has no argument named `{wanted}`; it has {}", names(program)),
            },
        };
        if binding.slots[slot].replace(position as u32).is_some() {
            fail!(Argument, "the argument `{}` is given twice", signature[slot].name());
        }
    }
    Ok(())
}

fn names(program: &Program) -> String {
    let names: Vec<String> = program.signature().iter().map(|parameter| format!("`{}`", parameter.name())).collect();
    if names.is_empty() { "none".into() } else { names.join(", ") }
}

#[cold]
fn missing(program: &Program, parameter: &Parameter) -> Result<()> {
    fail!(Argument, "missing argument `{}`: `{}` declares `{parameter}`", parameter.name(), program.name())
}

/// Each `RandomState` has other keys, but the children of a `fork` inherit the same ones.
#[cold]
fn fresh_seed() -> u64 {
    RandomState::new().hash_one((std::process::id(), Instant::now()))
}

struct Binder<'a> {
    code: &'a Draft,
    words: &'a Words,
    places: &'a mut [Place],
    staged: &'a mut Vec<Staged>,
    /// Registers are numbered as they are declared, so those below this have their values.
    bound: u32,
}

impl Binder<'_> {
    #[inline]
    fn set(&mut self, reg: Reg, bits: u64) {
        self.words.set(reg, bits);
        self.bound = reg.0 + 1;
    }

    #[inline]
    fn evaluate(&self, size: &Size, owner: &str) -> Result<i64> {
        match size.evaluate(&|reg| self.words.integer(self.code, reg)) {
            Ok(value) => Ok(value),
            Err(fault) => fail!(Shape, "the size {} of `{owner}` {fault}", self.explain(size)),
        }
    }

    /// `size` as it is spelled, with the values of the names in it.
    #[cold]
    fn explain(&self, size: &Size) -> String {
        format!("`{}`{}", text::print_size(self.code, size), self.values_in(std::slice::from_ref(size)))
    }

    fn values_in(&self, sizes: &[Size]) -> String {
        let mut values = Vec::new();
        for size in sizes {
            size.for_each_reg(&mut |reg| {
                let mut value = format!("{} = {}", self.code[reg].name, self.words.integer(self.code, reg));
                let binder = self.code.buffers.iter().find(|buffer| buffer.shape.contains(&Size::Reg(reg)));
                if let (RegisterKind::Dimension, Some(buffer)) = (&self.code[reg].kind, binder) {
                    value += &format!(" from `{}`", buffer.name);
                }
                if reg.0 < self.bound && !values.contains(&value) {
                    values.push(value);
                }
            });
        }
        if values.is_empty() { String::new() } else { format!(" (with {})", values.join(", ")) }
    }

    fn named_size(&mut self, reg: Reg) -> Result<()> {
        if let RegisterKind::Size(size) = &self.code[reg].kind {
            self.set(reg, self.evaluate(size, &self.code[reg].name)? as u64);
        }
        Ok(())
    }

    #[inline]
    fn param(&mut self, program: &Program, reg: Reg, parameter: &Parameter, arg: Option<&Arg>) -> Result<()> {
        let (name, ty) = (parameter.name(), self.code[reg].ty);
        let value = match (arg, &self.code[reg].kind) {
            (None, RegisterKind::Param(Some(default))) => *default,
            (None, RegisterKind::Seed) => Scalar::from_bits(ty, fresh_seed()),
            (None, _) => return missing(program, parameter),
            (Some(arg), _) if !arg.shape().is_empty() || arg.len != 1 => {
                fail!(Shape, "`{name}` is a scalar, but the argument has the shape {:?}", arg.shape())
            }
            (Some(arg), _) if arg.dtype.is_complex() => {
                fail!(Type, "`{name}` must be {ty}, but the argument is {}", arg.dtype)
            }
            (Some(arg), _) => arg.scalar(),
        };
        if value.ty() == ty {
            self.set(reg, value.bits());
        } else if !(ty.is_integer() && value.ty().is_integer()) {
            fail!(Type, "`{name}` must be {ty}, but the argument is {}", value.ty());
        } else if value.convert(ty).to_i128() == value.to_i128() {
            self.set(reg, value.convert(ty).bits());
        } else {
            fail!(Type, "`{name}` is {ty}, which cannot hold {}", value.to_i128());
        }
        Ok(())
    }

    /// Computes the declared shape of `buf` into `shape`, and returns its number of elements.
    #[inline]
    fn measure(&self, buf: Buf, shape: &mut [usize; MAX_RANK]) -> Result<usize> {
        let buffer = &self.code[buf];
        let (mut len, mut nonzero) = (1_usize, 1_u64);
        for (size, extent) in buffer.shape.iter().zip(shape.iter_mut()) {
            let value = self.evaluate(size, &buffer.name)?;
            if value < 0 {
                fail!(Shape, "the size {} of `{}` is negative: {value}", self.explain(size), buffer.name);
            }
            (*extent, len) = (value as usize, len.wrapping_mul(value as usize));
            nonzero = nonzero.saturating_mul(value.max(1) as u64);
        }
        if nonzero > MAX_EXTENT as u64 {
            let (name, shape) = (&buffer.name, &shape[..buffer.shape.len()]);
            fail!(Memory, "`{name}` has the shape {shape:?}, which is beyond any memory limit");
        }
        Ok(len)
    }

    #[inline]
    fn argument(&mut self, buf: Buf, parameter: &Parameter, arg: &Arg) -> Result<()> {
        let (buffer, given) = (&self.code[buf], arg.shape());
        let (name, rank) = (&buffer.name, buffer.host_rank());
        if arg.dtype != buffer.dtype() {
            fail!(Type, "`{name}` must be {}, but the argument is {}", buffer.dtype(), arg.dtype);
        } else if parameter.role() != Role::In && !matches!(arg.source, Source::Exclusive(_)) {
            fail!(Argument, "the program writes to `{name}`, but the argument is read-only");
        } else if !arg.is_flat() && element_count(given) != Some(arg.len) {
            fail!(Shape, "the argument `{name}` has {} elements, which do not fill the shape {given:?}", arg.len);
        }
        let any_shape = arg.is_flat() && (rank == 0 || parameter.role() == Role::Out);
        if given.len() != rank && !any_shape {
            fail!(Shape, "the argument `{name}` has the shape {given:?}, but `{parameter}` has rank {rank}");
        }
        let parts = arg.len.saturating_mul(1 + usize::from(buffer.complex));
        self.places[buf.0 as usize] = Place { base: arg.as_ptr().cast_mut(), worker_stride: 0, len: parts };
        if buffer.kind.is_open() {
            return self.lay_out(buf, parameter, arg, given);
        }
        for (size, &extent) in buffer.shape.iter().zip(given) {
            if let &Size::Reg(reg) = size
                && reg.0 >= self.bound
            {
                self.set(reg, (extent as u64).min(i64::MAX as u64));
            }
        }
        let mut shape = [0; MAX_RANK];
        let len = self.measure(buf, &mut shape)?;
        if len != parts || !(any_shape || shape.iter().zip(given).all(|(a, b)| a == b)) {
            let (wanted, values) = (&shape[..rank], self.values_in(&buffer.shape));
            fail!(Shape, "the argument `{name}` has the shape {given:?}, but `{parameter}` needs {wanted:?}{values}");
        }
        if buffer.strides.is_none() && arg.strides().is_none() {
            Ok(())
        } else {
            self.lay_out(buf, parameter, arg, &shape[..rank])
        }
    }

    /// Gives the strides of `buf` their values. An argument of this `shape` whose own do not suit is staged.
    #[inline(never)]
    fn lay_out(&mut self, buf: Buf, parameter: &Parameter, arg: &Arg, shape: &[usize]) -> Result<()> {
        let (buffer, bound) = (&self.code[buf], self.bound);
        let name = &buffer.name;
        let mut own = Strided::dense(shape, None);
        match arg.strides() {
            Some(given @ Strided { shape, strides }) if parameter.role() != Role::In && given.may_overlap() => {
                let (shape, strides) = (&shape[..], &strides[..]);
                fail!(
                    Argument,
                    "the program writes to `{name}`, but the argument's elements may overlap: its shape is {shape:?} and its strides are {strides:?}"
                );
            }
            Some(given) if buffer.strides.is_some() && given.shape == own.shape => own = given.clone(),
            Some(given) => {
                self.staged.push(Staged::new(buf, buffer, given.clone(), Strided::dense(&given.shape, None)))
            }
            None => {}
        }
        let Some(declared) = &buffer.strides else { return Ok(()) };
        let parts = 1 + i64::from(buffer.complex);
        if self.take_strides(name, declared, parts, &own)? {
            return Ok(());
        }
        self.bound = bound;
        let unit = (0..shape.len()).rev().find(|&axis| shape[axis] > 1 && declared[axis].constant() == Some(parts));
        let dense = Strided::dense(shape, unit);
        if !self.take_strides(name, declared, parts, &dense)? {
            let (strides, values) = (&own.strides[..], self.values_in(declared));
            fail!(Shape, "the argument `{name}` has the strides {strides:?}, which do not suit `{parameter}`{values}");
        }
        self.staged.push(Staged::new(buf, buffer, own, dense));
        Ok(())
    }

    /// Binds the new names among the `declared` strides, and says whether all are those of `array`, whose elements have this
    /// many `parts`. A stride that no step is taken by may be anything.
    fn take_strides(&mut self, name: &str, declared: &[Size], parts: i64, array: &Strided) -> Result<bool> {
        let mut agree = true;
        for ((size, &stride), &length) in declared.iter().zip(&array.strides).zip(&array.shape) {
            let stride = (stride as i64).wrapping_mul(parts);
            match *size {
                Size::Reg(reg) if reg.0 >= self.bound => self.set(reg, stride as u64),
                _ => agree &= self.evaluate(size, name)? == stride || length == 1 || array.shape.contains(&0),
            }
        }
        Ok(agree)
    }

    /// A buffer that its statement measures. The launch only has to compute those of its sizes that are expressions.
    fn dynamic_buffer(&mut self, buf: Buf) -> Result<()> {
        let buffer = &self.code[buf];
        let offset = if let BufferKind::View { offset, .. } = &buffer.kind { Some(offset) } else { None };
        let is_computed = |size: &&Size| matches!(**size, Size::Reg(reg) if !self.code[reg].is_launch_value());
        for size in buffer.shape.iter().chain(offset).filter(|size| !is_computed(size)) {
            self.evaluate(size, &buffer.name)?;
        }
        self.places[buf.0 as usize] = Place { base: null_mut(), worker_stride: 0, len: 0 };
        Ok(())
    }

    /// Measures a buffer that the caller did not supply.
    fn own_buffer(&mut self, buf: Buf) -> Result<()> {
        if self.code.is_dynamic(buf) {
            return self.dynamic_buffer(buf);
        }
        let (buffer, len) = (&self.code[buf], self.measure(buf, &mut [0; MAX_RANK])?);
        let mut base = null_mut();
        match &buffer.kind {
            BufferKind::Const(data) => base = data.bytes().as_ptr().cast_mut(),
            BufferKind::View { of, offset } => {
                let (start, room) = (self.evaluate(offset, &buffer.name)?, self.places[of.0 as usize].len);
                if usize::try_from(start).map_or(true, |start| start.saturating_add(len) > room) {
                    let (name, of) = (&buffer.name, &self.code[*of].name);
                    fail!(Shape, "the view `{name}` takes {len} elements from offset {start}, but `{of}` has {room}");
                }
            }
            _ => {}
        }
        self.places[buf.0 as usize] = Place { base, worker_stride: 0, len };
        Ok(())
    }
}
