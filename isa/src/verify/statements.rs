//! The rules of statements: the types of their operands, and where a jump may go.

use super::{Checked, OpenLoop, Verifier, require};
use crate::{Access, BufferKind, Loop, Operand, Reg, RegisterKind, Stmt, StmtKind, Target, Type, stop};
use smallvec::SmallVec;

impl Verifier<'_> {
    fn expect(&self, operand: Operand, ty: Type, role: &str) -> Checked {
        let found = self.draft.type_of(operand);
        require!(found == ty, "{role} must be {ty}, not {found}");
        Ok(())
    }

    fn read_integer(&mut self, reg: Reg) -> Checked {
        let ty = self.read(reg)?;
        require!(ty.is_integer(), "subscripts and bounds take integers, but `{}` is {ty}", self.draft[reg].name);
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

    pub(super) fn statement(&mut self, stmt: &Stmt) -> Checked {
        stop::check()?;
        self.line = stmt.line;
        for operand in stmt.operands() {
            if let Operand::Reg(reg) = *operand {
                self.read(reg)?;
            }
        }
        stmt.indices().try_for_each(|index| index.regs().try_for_each(|reg| self.read_integer(reg)))?;
        stmt.as_loop().and_then(|inner| inner.step_factor).map_or(Ok(()), |reg| self.read_integer(reg))?;
        match &stmt.kind {
            StmtKind::Compute { op, dst, sources } => {
                let types: SmallVec<[Type; 3]> = sources.iter().map(|&source| self.draft.type_of(source)).collect();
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
                self.loops.push(OpenLoop { parallel: None });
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
        require!(!left.iter().any(|open| open.parallel.is_some()), "{mnemonic} cannot leave a LOOP.PAR");
        self.expect(condition, Type::Bool, &format!("the condition of {mnemonic}"))
    }

    fn looped(&mut self, inner: &Loop) -> Checked {
        require!(inner.step != 0, "the step of a loop cannot be 0");
        let index = self.register(inner.index)?;
        require!(index.kind == RegisterKind::Index, "`{}` is not a loop index", index.name);
        let outer = self.declared.len();
        self.loops.push(OpenLoop { parallel: inner.parallel.then_some(inner.index) });
        self.declare_register(inner.index)?;
        self.block(&inner.body)?;
        self.end_scope(outer);
        self.loops.pop();
        Ok(())
    }
}
