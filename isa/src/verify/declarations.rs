//! The rules of declarations: parameters, sizes and buffers.

use super::{Checked, Life, MAX_NESTING, MAX_RANK, Verifier, check_name, require};
use crate::{Buf, Buffer, BufferKind, Decl, Reg, Register, RegisterKind, Size, Type, stop};
use std::collections::HashSet;

impl<'a> Verifier<'a> {
    pub(super) fn head(&mut self) -> Checked {
        check_name(&self.draft.name)?;
        let mut arguments = HashSet::new();
        for &decl in &self.draft.decls {
            stop::check()?;
            let argument = match decl {
                Decl::Reg(reg) => self.head_register(reg)?,
                Decl::Buf(buf) => {
                    self.declare_buffer(buf)?;
                    let buffer = &self.draft[buf];
                    match buffer.kind {
                        ref kind if kind.is_argument() => Some(buffer.name.as_str()),
                        BufferKind::Const(_) => None,
                        _ => return Err(format!("`{}` must be declared in the body", buffer.name)),
                    }
                }
            };
            if let Some(name) = argument {
                require!(arguments.insert(name), "two arguments are named `{name}`");
            }
        }
        Ok(())
    }

    /// Gives the register's name if it is an argument.
    fn head_register(&mut self, reg: Reg) -> Checked<Option<&'a str>> {
        let register @ Register { name, ty, kind } = self.register(reg)?;
        match kind {
            RegisterKind::Seed => require!(*ty == Type::U64, "only a u64 can be random, but `{name}` is {ty}"),
            RegisterKind::Param(default) => {
                require!(default.is_none_or(|value| value.ty() == *ty), "the default of `{name}` is not {ty}");
            }
            RegisterKind::Size(size) => self.size(size, 0)?,
            _ => return Err(format!("`{name}` is neither a parameter nor a size")),
        }
        self.declare_register(reg)?;
        Ok(register.is_argument().then_some(name))
    }

    pub(super) fn declare_buffer(&mut self, buf: Buf) -> Checked {
        let buffer =
            self.draft.buffers.get(buf.0 as usize).ok_or_else(|| format!("buffer {} does not exist", buf.0))?;
        let name = &buffer.name;
        check_name(name)?;
        require!(self.bufs[buf.0 as usize] == Life::Unborn, "`{name}` is declared twice");
        require!(buffer.shape.len() <= MAX_RANK, "`{name}` has rank {}; the most is {MAX_RANK}", buffer.shape.len());
        let is_input = matches!(buffer.kind, BufferKind::In | BufferKind::InOut);
        let lists = [
            (&buffer.shape[..], RegisterKind::Dimension),
            (buffer.strides.as_deref().unwrap_or(&[]), RegisterKind::Stride),
        ];
        for (sizes, binds) in lists {
            for size in sizes {
                if let (Size::Reg(reg), true) = (size, is_input)
                    && self.register(*reg)?.kind == binds
                    && self.regs[reg.0 as usize] == Life::Unborn
                {
                    self.declare_register(*reg)?;
                }
                self.size_of(buf, size)?;
            }
        }
        check_layout(buffer)?;
        match &buffer.kind {
            BufferKind::Const(data) => {
                let bytes = buffer.shape.iter().try_fold(buffer.ty.bytes(), |bytes, size| {
                    bytes.checked_mul(usize::try_from(size.constant()?).ok()?)
                });
                let bytes = bytes.ok_or_else(|| format!("the sizes of `{name}` must be constant and not negative"))?;
                let (wanted, given) = (bytes / buffer.ty.bytes(), data.bytes().len() / buffer.ty.bytes());
                require!(bytes == data.bytes().len(), "`{name}` has {wanted} elements, but {given} are given");
                let canonical = buffer.ty != Type::Bool || data.bytes().iter().all(|&byte| byte <= 1);
                require!(canonical, "the elements of `{name}` must be 0 or 1");
            }
            BufferKind::View { of, offset } => {
                let ty = self.buffer_type(*of)?;
                require!(ty == buffer.ty, "the view `{name}` is {}, but `{}` is {ty}", buffer.ty, self.draft[*of].name);
                let chain = std::iter::successors(Some(*of), |&inner| match self.draft[inner].kind {
                    BufferKind::View { of, .. } => Some(of),
                    _ => None,
                });
                require!(chain.count() <= MAX_NESTING, "`{name}` is a view more than {MAX_NESTING} views deep");
                let viewed = &self.draft[*of];
                require!(viewed.strides.is_none(), "`{}` has strides, so it cannot be viewed", viewed.name);
                self.size_of(buf, offset)?;
                if viewed.kind.is_open() {
                    self.resize(*of, buf, offset)?;
                }
            }
            kind if kind.is_open() => {
                let is_open = !buffer.shape.is_empty() && buffer.shape.iter().all(|size| *size == Size::Literal(0));
                require!(is_open, "every size of `{name}` must be `?`");
            }
            _ => {}
        }
        self.bufs[buf.0 as usize] = Life::Alive(self.loops.len());
        self.declared.push(Decl::Buf(buf));
        Ok(())
    }

    /// The declaration of `view`, which gives the buffer `open` its size.
    fn resize(&mut self, open: Buf, view: Buf, offset: &Size) -> Checked {
        let (Buffer { name, shape, kind, complex, .. }, own) = (&self.draft[open], &self.draft[view]);
        require!(*offset == Size::Literal(0), "the sizes of `{name}` are `?`, so a view of it takes no offset");
        if *kind == BufferKind::OpenOut {
            require!(own.shape.len() == shape.len(), "`{}` must have the rank of `{name}`", own.name);
            let has_parts = !complex || own.shape.last() == Some(&Size::Literal(2));
            require!(has_parts, "`{name}` is complex, so the last size of `{}` must be 2", own.name);
        }
        let Life::Alive(loops) = self.bufs[open.0 as usize] else { return Ok(()) };
        let shared = self.loops[loops..].iter().any(|inner| inner.parallel.is_some());
        require!(!shared, "`{name}` is from outside this LOOP.PAR, so it cannot be given a size here");
        let earlier = self.open_views.insert(open, view).filter(|earlier| self.bufs[earlier.0 as usize] != Life::Ended);
        earlier.map_or(Ok(()), |earlier| {
            Err(format!("`{name}` can have one view at a time, and `{}` is still in scope", self.draft[earlier].name))
        })
    }

    /// A size or the offset of `buf`, which may be computed while the program runs if a statement declares `buf`.
    fn size_of(&mut self, buf: Buf, size: &Size) -> Checked {
        match *size {
            Size::Reg(reg) if self.draft[buf].kind.is_scoped() && !self.register(reg)?.is_launch_value() => {
                require!(self.read(reg)? == Type::I64, "the size `{}` must be i64", self.draft[reg].name);
                self.sized.entry(reg).or_insert(buf);
                Ok(())
            }
            _ => self.size(size, 0),
        }
    }

    fn size(&mut self, size: &Size, depth: usize) -> Checked {
        require!(depth <= MAX_NESTING, "a size expression nests more than {MAX_NESTING} deep");
        match size {
            Size::Literal(_) => Ok(()),
            Size::Reg(reg) => {
                let ty = self.read(*reg)?;
                let register = &self.draft[*reg];
                require!(
                    register.is_launch_value() && ty.is_integer(),
                    "this size is fixed at launch, so it cannot use `{}`: only dimensions and integer parameters",
                    register.name
                );
                Ok(())
            }
            Size::Binary(_, sides) => sides.iter().try_for_each(|side| self.size(side, depth + 1)),
        }
    }
}

/// The rules of `strides` and `complex`.
pub(crate) fn check_layout(buffer: &Buffer) -> Checked {
    let (name, is_input) = (&buffer.name, matches!(buffer.kind, BufferKind::In | BufferKind::InOut));
    if let Some(strides) = &buffer.strides {
        require!(is_input, "`{name}` cannot have strides, since it is neither .in nor .inout");
        require!(strides.len() == buffer.shape.len(), "`{name}` needs one stride for each of its sizes");
    }
    if buffer.complex {
        let has_parts = buffer.shape.last() == Some(&Size::Literal(if buffer.kind.is_open() { 0 } else { 2 }));
        let suits = buffer.kind.is_argument() && buffer.ty.is_float() && has_parts;
        require!(suits, "`{name}` is complex, so it must be an argument of f32 or f64 whose last size is 2");
        let is_array = !buffer.kind.is_open() || buffer.host_rank() > 0;
        require!(is_array, "`{name}` is one complex number, so its size is 2, not `?`");
        let step = buffer.strides.as_ref().and_then(|strides| strides.last());
        require!(
            step.is_none_or(|step| *step == Size::Literal(1)),
            "`{name}` is complex, so its last stride must be 1"
        );
    }
    Ok(())
}
