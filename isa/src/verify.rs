//! The verifier: every static rule of the instruction set, checked on any draft without trusting its numbering.

use crate::stop::{self, Stopped};
use crate::{Access, Buf, Buffer, BufferKind, Decl, Draft, Loop, Operand, RedOp, Reg, Register, RegisterKind};
use crate::{Size, Stmt, StmtKind, Target, Type};
use std::collections::{HashMap, HashSet};

/// The most dimensions that a buffer has.
pub const MAX_RANK: usize = 8;

/// The deepest nesting of blocks, of a size expression, and of views. It bounds the stack that every pass needs.
pub const MAX_NESTING: usize = 64;

/// The [size](Draft::size) of the largest program that is read, unless the host sets another.
pub const DEFAULT_STATEMENTS: usize = 1_000_000;

/// The message for a program whose size is above `most`.
pub fn too_large(most: usize) -> String {
    format!("the program takes more than {most} statements, the limit on statements")
}

/// A rule that a draft breaks.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct VerifyError {
    /// The line of the statement at fault, or 0 for a declaration in the head or a statement without a line.
    pub line: u32,
    /// The rule, with the names involved.
    pub message: String,
}

impl From<Stopped> for VerifyError {
    fn from(stopped: Stopped) -> VerifyError {
        VerifyError { line: 0, message: stopped.to_string() }
    }
}

type Checked<T = ()> = Result<T, String>;

macro_rules! require {
    ($condition:expr, $($message:tt)*) => {
        if !$condition {
            return Err(format!($($message)*));
        }
    };
}

pub(crate) fn verify(draft: &Draft) -> Result<(), VerifyError> {
    let mut verifier = Verifier {
        draft,
        regs: vec![Life::Unborn; draft.registers.len()],
        bufs: vec![Life::Unborn; draft.buffers.len()],
        declared: Vec::new(),
        sized: HashMap::new(),
        open_views: HashMap::new(),
        loops: Vec::new(),
        depth: 0,
        line: 0,
    };
    let result = verifier.head().and_then(|()| verifier.block(&draft.body));
    result.map_err(|message| VerifyError { line: verifier.line, message })
}

#[derive(Clone, Copy, PartialEq)]
enum Life {
    Unborn,
    /// In scope, and declared inside this many loops.
    Alive(usize),
    Ended,
}

/// An open loop, and what its body has done so far to registers from outside it.
struct OpenLoop {
    parallel: bool,
    /// `None` for a read.
    uses: HashMap<Reg, Option<RedOp>>,
}

struct Verifier<'a> {
    draft: &'a Draft,
    regs: Vec<Life>,
    bufs: Vec<Life>,
    declared: Vec<Decl>,
    /// For each computed size, the outermost buffer in scope that has it.
    sized: HashMap<Reg, Buf>,
    /// The latest view of each open buffer.
    open_views: HashMap<Buf, Buf>,
    loops: Vec<OpenLoop>,
    depth: usize,
    line: u32,
}

fn check_name(name: &str) -> Checked {
    require!(!name.is_empty(), "a name is empty");
    require!(!name.contains(char::is_control), "the name {name:?} holds a control character");
    Ok(())
}

impl<'a> Verifier<'a> {
    fn head(&mut self) -> Checked {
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
        let Register { name, ty, kind } = self.register(reg)?;
        match kind {
            RegisterKind::Param(default) => {
                require!(default.is_none_or(|value| value.ty() == *ty), "the default of `{name}` is not {ty}");
            }
            RegisterKind::Size(size) => self.size(size, 0)?,
            _ => return Err(format!("`{name}` is neither a parameter nor a size")),
        }
        self.declare_register(reg)?;
        Ok(matches!(kind, RegisterKind::Param(_)).then_some(name))
    }

    fn register(&self, reg: Reg) -> Checked<&'a Register> {
        self.draft.registers.get(reg.0 as usize).ok_or_else(|| format!("register {} does not exist", reg.0))
    }

    fn declare_register(&mut self, reg: Reg) -> Checked {
        let Register { name, ty, kind } = self.register(reg)?;
        check_name(name)?;
        require!(self.regs[reg.0 as usize] == Life::Unborn, "`{name}` is declared twice, or used outside its block");
        let typed = matches!(kind, RegisterKind::Param(_) | RegisterKind::Variable);
        require!(typed || *ty == Type::I64, "`{name}` must be i64");
        self.regs[reg.0 as usize] = Life::Alive(self.loops.len());
        self.declared.push(Decl::Reg(reg));
        Ok(())
    }

    fn declare_buffer(&mut self, buf: Buf) -> Checked {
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
        if let Some(strides) = &buffer.strides {
            require!(is_input, "`{name}` cannot have strides, since it is neither .in nor .inout");
            require!(strides.len() == buffer.shape.len(), "`{name}` needs one stride for each of its sizes");
        }
        if buffer.complex {
            let has_parts = buffer.shape.last() == Some(&Size::Literal(if buffer.kind.is_open() { 0 } else { 2 }));
            let suits = buffer.kind.is_argument() && buffer.ty.is_float() && has_parts;
            require!(suits, "`{name}` is complex, so it must be an argument of f32 or f64 whose last size is 2");
            require!(
                !buffer.kind.is_open() || buffer.host_rank() > 0,
                "`{name}` is one complex number, so its size is 2, not `?`"
            );
            let step = buffer.strides.as_ref().and_then(|strides| strides.last());
            require!(
                step.is_none_or(|step| *step == Size::Literal(1)),
                "`{name}` is complex, so its last stride must be 1"
            );
        }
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
        let shared = self.loops[loops..].iter().any(|inner| inner.parallel);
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

    fn buffer_type(&self, buf: Buf) -> Checked<Type> {
        let alive = matches!(self.bufs.get(buf.0 as usize), Some(Life::Alive(_)));
        require!(alive, "buffer {} is used where it is not declared", buf.0);
        Ok(self.draft[buf].ty)
    }

    fn read(&mut self, reg: Reg) -> Checked<Type> {
        self.touch(reg, None)
    }

    /// Records a read of `reg`, or a `RED` into it, with each `.PAR` loop that lies between it and its declaration.
    fn touch(&mut self, reg: Reg, reduction: Option<RedOp>) -> Checked<Type> {
        let Register { name, ty, .. } = self.register(reg)?;
        let Life::Alive(loops) = self.regs[reg.0 as usize] else {
            return Err(format!("`{name}` is used before it is written, or outside its block"));
        };
        // The outermost such loop holds the others, so its record covers theirs.
        if let Some(open) = self.loops[loops..].iter_mut().find(|open| open.parallel) {
            match (*open.uses.entry(reg).or_insert(reduction), reduction) {
                (first, second) if first == second => {}
                (Some(_), Some(_)) => return Err(format!("a LOOP.PAR reduces into `{name}` with two operators")),
                _ => return Err(format!("a LOOP.PAR that reduces into `{name}` cannot also read it")),
            }
        }
        Ok(*ty)
    }

    fn writable(&self, reg: Reg) -> Checked<&'a Register> {
        let register = self.register(reg)?;
        require!(register.kind == RegisterKind::Variable, "`{}` is read-only", register.name);
        if let Some(&buf) = self.sized.get(&reg) {
            let (size, buffer) = (&register.name, &self.draft[buf].name);
            return Err(format!(
                "`{size}` is a size of `{buffer}`, so it cannot change until that block ends; copy it first"
            ));
        }
        Ok(register)
    }

    fn write(&mut self, reg: Reg, result: Type) -> Checked {
        let Register { name, ty, .. } = self.writable(reg)?;
        require!(*ty == result, "`{name}` is {ty}, but the result is {result}");
        let Life::Alive(loops) = self.regs[reg.0 as usize] else {
            return self.declare_register(reg);
        };
        let shared = self.loops[loops..].iter().any(|open| open.parallel);
        require!(!shared, "`{name}` is from outside this LOOP.PAR, so only RED can change it");
        Ok(())
    }

    fn expect(&self, operand: Operand, ty: Type, role: &str) -> Checked {
        let found = self.draft.type_of(operand);
        require!(found == ty, "{role} must be {ty}, not {found}");
        Ok(())
    }

    fn access(&self, access: &Access, writes: bool) -> Checked<Type> {
        let ty = self.buffer_type(access.buf)?;
        let buffer = &self.draft[access.buf];
        let (name, rank, given) = (&buffer.name, buffer.shape.len(), access.subscripts.len());
        require!(!buffer.kind.is_open(), "the sizes of `{name}` are `?`, so use a view of it that has sizes");
        require!(rank == given, "`{name}` has rank {rank}, but {given} subscript(s) are given");
        let read_only = matches!(self.draft[self.draft.root(access.buf)].kind, BufferKind::In | BufferKind::Const(_));
        require!(!(writes && read_only), "`{name}` is read-only");
        Ok(ty)
    }

    fn block(&mut self, block: &[Stmt]) -> Checked {
        require!(self.depth <= MAX_NESTING, "blocks nest more than {MAX_NESTING} deep");
        self.depth += 1;
        let outer = self.declared.len();
        block.iter().try_for_each(|stmt| self.statement(stmt))?;
        self.end_scope(outer);
        self.depth -= 1;
        Ok(())
    }

    fn end_scope(&mut self, outer: usize) {
        for decl in self.declared.drain(outer..) {
            match decl {
                Decl::Reg(reg) => self.regs[reg.0 as usize] = Life::Ended,
                Decl::Buf(buf) => {
                    self.bufs[buf.0 as usize] = Life::Ended;
                    for size in self.draft.computed_sizes(buf) {
                        if self.sized.get(&size) == Some(&buf) {
                            self.sized.remove(&size);
                        }
                    }
                }
            }
        }
    }

    fn statement(&mut self, stmt: &Stmt) -> Checked {
        stop::check()?;
        self.line = stmt.line;
        stmt.named_reads().try_for_each(|reg| self.read(reg).map(drop))?;
        for reg in
            stmt.indices().flat_map(|index| index.regs()).chain(stmt.as_loop().and_then(|inner| inner.step_factor))
        {
            let Register { name, ty, .. } = &self.draft[reg];
            require!(ty.is_integer(), "subscripts and bounds take integers, but `{name}` is {ty}");
        }
        match &stmt.kind {
            StmtKind::Compute { op, dst, sources } => {
                let types: Vec<Type> = sources.iter().map(|&source| self.draft.type_of(source)).collect();
                let result = op.result_type(&types, self.register(*dst)?.ty)?;
                self.write(*dst, result)
            }
            StmtKind::Load { dst, from } => self.write(*dst, self.access(from, false)?),
            StmtKind::Store { to, value } => self.expect(*value, self.access(to, true)?, "the value stored"),
            StmtKind::Reduce { op, target, value } => {
                let ty = match target {
                    Target::Reg(reg) => self.writable(*reg).and_then(|_| self.touch(*reg, Some(*op)))?,
                    Target::Element(access) => self.access(access, true)?,
                };
                let types = [ty, self.draft.type_of(*value)];
                op.op().result_type(&types, ty).map(drop).map_err(|message| format!("RED.{message}"))
            }
            StmtKind::Trim { buf, .. } => {
                self.buffer_type(*buf)?;
                let buffer = &self.draft[*buf];
                let allowed = buffer.kind == BufferKind::Out && buffer.host_rank() > 0;
                require!(allowed, "TRIM takes an .out buffer of rank 1 or more, which `{}` is not", buffer.name);
                Ok(())
            }
            StmtKind::Loop(inner) => self.looped(inner),
            StmtKind::If { condition, then, otherwise } => {
                self.expect(*condition, Type::Bool, "the condition of IF")?;
                self.block(then)?;
                self.block(otherwise)
            }
            StmtKind::While { condition, body } => {
                self.expect(*condition, Type::Bool, "the condition of WHILE")?;
                self.loops.push(OpenLoop { parallel: false, uses: HashMap::new() });
                self.block(body)?;
                self.loops.pop();
                Ok(())
            }
            StmtKind::Break { condition, loops } => self.jump("BREAK", *condition, *loops, 0),
            StmtKind::Continue { condition, loops } => self.jump("CONTINUE", *condition, *loops, 1),
            StmtKind::Subscript { dst, sources, .. } => {
                sources.iter().try_for_each(|&source| self.expect(source, Type::I64, "each source of INDEX"))?;
                self.write(*dst, Type::I64)
            }
            StmtKind::Assert { condition, .. } => self.expect(*condition, Type::Bool, "the condition of ASSERT"),
            StmtKind::Declare(buf) => {
                self.declare_buffer(*buf)?;
                let buffer = &self.draft[*buf];
                require!(buffer.kind.is_scoped(), "`{}` must be declared in the head of the program", buffer.name);
                Ok(())
            }
        }
    }

    /// A `BREAK` or a `CONTINUE` that names this many `loops`, and stays in the outermost `kept` of them.
    fn jump(&self, mnemonic: &str, condition: Operand, loops: u8, kept: usize) -> Checked {
        require!(!self.loops.is_empty(), "{mnemonic} is outside any loop");
        let open = self.loops.len();
        require!((1..=open).contains(&loops.into()), "{mnemonic} names {loops} loop(s), but is inside {open}");
        let left = &self.loops[open - usize::from(loops) + kept..];
        require!(!left.iter().any(|open| open.parallel), "{mnemonic} cannot leave a LOOP.PAR");
        self.expect(condition, Type::Bool, &format!("the condition of {mnemonic}"))
    }

    fn looped(&mut self, inner: &Loop) -> Checked {
        require!(inner.step != 0, "the step of a loop cannot be 0");
        let index = self.register(inner.index)?;
        require!(index.kind == RegisterKind::Index, "`{}` is not a loop index", index.name);
        let outer = self.declared.len();
        self.loops.push(OpenLoop { parallel: inner.parallel, uses: HashMap::new() });
        self.declare_register(inner.index)?;
        self.block(&inner.body)?;
        self.end_scope(outer);
        self.loops.pop();
        Ok(())
    }
}
