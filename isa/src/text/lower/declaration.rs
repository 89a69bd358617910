//! Lowers declarations, and the size expressions in them.

use super::{Entity, Lowerer};
use crate::text::error::Outcome;
use crate::text::syntax::{Elements, Layout, Name, Shaped, SizeExpr, Storage};
use crate::{Buf, Buffer, BufferKind, Decl, MAX_NESTING, Operand, Reg, RegisterKind, Size, StmtKind, Type};

impl<'a> Lowerer<'a> {
    pub(super) fn param(&mut self, name: Name<'a>, ty: Type, kind: RegisterKind) -> Outcome {
        let reg = self.draft.add_register(name.text(), ty, kind);
        self.draft.decls.push(Decl::Reg(reg));
        self.scope.declare_global(name, Entity::Reg(reg))
    }

    pub(super) fn named_size(&mut self, name: Name<'a>, value: &SizeExpr<'a>) -> Outcome {
        let value = self.launch_size(value)?;
        let reg = self.size_register(name.text(), value);
        self.scope.declare_global(name, Entity::Reg(reg))
    }

    pub(super) fn size_register(&mut self, name: String, value: Size) -> Reg {
        let known = self.known(&value);
        let reg = self.draft.add_register(name, Type::I64, RegisterKind::Size(value));
        self.draft.decls.push(Decl::Reg(reg));
        self.known_sizes.extend(known.map(|value| (reg, value)));
        reg
    }

    /// The value of `size`, if it is the same at every launch.
    pub(super) fn known(&self, size: &Size) -> Option<i64> {
        size.evaluate(&|reg| self.known_sizes.get(&reg).map_or(i128::MAX, |&value| value.into())).ok()
    }

    /// Resolves an expression over integer registers, each of which `check` must accept.
    pub(super) fn size(&self, size: &SizeExpr<'a>, check: &impl Fn(Name, Reg) -> Outcome) -> Outcome<Size> {
        Ok(match size {
            SizeExpr::Literal(value) => Size::Literal(*value),
            SizeExpr::Name(name) => {
                let help = "a name becomes a dimension by standing alone as a size of an `.in` or `.inout` buffer";
                let reg = self.scope.register(*name).map_err(|fault| fault.help(help))?;
                if !self.draft[reg].ty.is_integer() {
                    return Err(name.span.fault(format!("sizes take integers, but {name} is {}", self.draft[reg].ty)));
                }
                check(*name, reg)?;
                Size::Reg(reg)
            }
            SizeExpr::Binary(op, sides) => {
                Size::binary(*op, self.size(&sides[0], check)?, self.size(&sides[1], check)?)
            }
        })
    }

    /// Whether `reg` has, in a size, a value that is known at launch.
    pub(super) fn is_fixed(&self, reg: Reg) -> bool {
        self.functions.is_size_argument(reg) || self.draft[reg].is_launch_value()
    }

    fn launch_size(&mut self, size: &SizeExpr<'a>) -> Outcome<Size> {
        let mut size = self.size(size, &|name, reg| {
            if self.is_fixed(reg) {
                return Ok(());
            }
            let what = if self.draft[reg].kind == RegisterKind::Index { "loop index" } else { "variable" };
            let fault = name.span.fault(format!("this size is fixed at launch, so it cannot use the {what} {name}"));
            Err(fault.help("for a result whose sizes are computed, write `.out y f32[?]` and `.view t f32[k] = y`"))
        })?;
        size.map_regs(&mut |reg| self.functions.use_as_size(reg));
        Ok(size)
    }

    /// A size or an offset in the body. One that is not known at launch is computed here, into a register.
    fn scoped_size(&mut self, size: &SizeExpr<'a>) -> Outcome<Size> {
        let (mut size, mut is_fixed) = (self.size(size, &|_, _| Ok(()))?, true);
        size.for_each_reg(&mut |reg| is_fixed &= self.is_fixed(reg));
        size.map_regs(&mut |reg| self.functions.use_as_size(reg));
        Ok(match (!is_fixed).then(|| self.evaluate(&size)) {
            Some(Operand::Reg(reg)) => reg.into(),
            _ => size,
        })
    }

    /// The sizes or strides of a buffer. In an input, a new name that stands alone becomes a register of the kind `binds`.
    fn sizes(&mut self, sizes: &[SizeExpr<'a>], storage: &Storage<'a>, binds: RegisterKind) -> Outcome<Vec<Size>> {
        let resolve = |size: &SizeExpr<'a>| match (size, storage) {
            (&SizeExpr::Name(name), Storage::In | Storage::InOut) if self.scope.find(name).is_none() => {
                let reg = self.draft.add_register(name.text(), Type::I64, binds.clone());
                self.scope.declare_global(name, Entity::Reg(reg)).map(|()| reg.into())
            }
            (_, Storage::Local | Storage::View { .. }) => self.scoped_size(size),
            _ => self.launch_size(size),
        };
        sizes.iter().map(resolve).collect()
    }

    pub(super) fn buffer(&mut self, shaped: &Shaped<'a>, storage: &Storage<'a>, layout: &Layout<'a>) -> Outcome {
        let &Shaped { name, ty, .. } = shaped;
        let shape = self.sizes(&shaped.shape, storage, RegisterKind::Dimension)?;
        let strides = layout.strides.as_ref().map(|all| self.sizes(all, storage, RegisterKind::Stride)).transpose()?;
        let kind = match storage {
            Storage::In => BufferKind::In,
            Storage::InOut => BufferKind::InOut,
            Storage::Out => BufferKind::Out,
            Storage::Open { is_output: true } => BufferKind::OpenOut,
            Storage::Open { .. } => BufferKind::OpenLocal,
            Storage::Local => BufferKind::Local,
            Storage::View { of, offset } => {
                BufferKind::View { of: self.viewed(*of)?, offset: self.scoped_size(offset)? }
            }
            Storage::Const(elements) => return self.constant(name, ty, shape, elements),
        };
        let buf = Buf(self.draft.buffers.len() as u32);
        if kind.is_scoped() {
            self.emit(StmtKind::Declare(buf));
        } else {
            self.draft.decls.push(Decl::Buf(buf));
        }
        self.draft.buffers.push(Buffer { name: name.text(), ty, shape, kind, strides, complex: layout.complex });
        // The verifier knows no line for a declaration in the head.
        crate::verify::check_layout(&self.draft[buf]).map_err(|message| name.span.fault(message))?;
        self.scope.declare(name, Entity::Buf(buf))
    }

    /// The depth is checked before the verifier runs, so that finding a view's root takes bounded time.
    fn viewed(&self, name: Name<'a>) -> Outcome<Buf> {
        let buf = self.scope.buffer(name)?;
        let chain = std::iter::successors(Some(buf), |&inner| match self.draft[inner].kind {
            BufferKind::View { of, .. } => Some(of),
            _ => None,
        });
        if chain.count() > MAX_NESTING {
            return Err(name.span.fault(format!("views nest more than {MAX_NESTING} deep")));
        }
        Ok(buf)
    }

    fn constant(&mut self, name: Name<'a>, ty: Type, mut shape: Vec<Size>, elements: &Elements) -> Outcome {
        let mut lengths = Vec::new();
        for size in &mut shape {
            let unfit = || name.span.fault(format!("the sizes of {name} must be constant and not negative"));
            let value = self.known(size).filter(|&value| value >= 0).ok_or_else(unfit)?;
            if size.constant().is_none() {
                *size = Size::Literal(value);
            }
            lengths.push(value as usize);
        }
        let Elements { data, nesting, span } = elements;
        let bytes = lengths.iter().try_fold(ty.bytes(), |bytes, &length| bytes.checked_mul(length));
        let bytes = bytes.ok_or_else(|| name.span.fault(format!("the sizes of {name} overflow")))?;
        let (wanted, given) = (bytes / ty.bytes(), data.bytes().len() / ty.bytes());
        if wanted != given {
            return Err(span.fault(format!("{name} has {wanted} element(s), but {given} are given")));
        }
        if given > 0 && !nesting.is_empty() && *nesting != lengths {
            return Err(span.fault(format!("{name} has shape {lengths:?}, but these lists have shape {nesting:?}")));
        }
        let buf = *self.constants.entry(name.span.start).or_insert_with(|| {
            let buf = self.draft.add_buffer(name.text(), ty, shape, BufferKind::Const(data.clone()));
            self.draft.decls.push(Decl::Buf(buf));
            buf
        });
        if self.open_blocks == 0 && !self.scope.in_function() {
            self.scope.declare_global(name, Entity::Buf(buf))
        } else {
            self.scope.declare(name, Entity::Buf(buf))
        }
    }
}
