//! Copies the program of one graph into its routine, with the routine's registers and buffers for its arguments.

use super::{Assembler, IN_RANGE, declaration};
use lanevm_graph::routine::{Destination, Source, WindowAxis};
use lanevm_isa::{
    Access, Buf, Buffer, BufferKind, Decl, Draft, Index, Op, Operand, Program, Reg, RegisterKind, Scalar,
};
use lanevm_isa::{Size, Stmt, StmtKind, Term, Type};

struct Inliner<'a, 'r> {
    whole: &'a mut Assembler<'r>,
    /// The graph's program, without its body.
    part: Draft,
    regs: Vec<Option<Reg>>,
    bufs: Vec<Option<Source>>,
    line: u32,
}

/// Appends the statements of `part`, whose results go to `destinations`.
pub(super) fn inline(
    whole: &mut Assembler,
    part: Program,
    destinations: Vec<Destination>,
    line: u32,
    out: &mut Vec<Stmt>,
) {
    let mut part = part.into_draft();
    let (body, regs, bufs) =
        (std::mem::take(&mut part.body), vec![None; part.registers.len()], vec![None; part.buffers.len()]);
    let (mut inliner, mut destinations, mut results) =
        (Inliner { whole, part, regs, bufs, line }, destinations.into_iter(), Vec::new());
    for decl in inliner.part.decls.clone() {
        match decl {
            Decl::Reg(reg) => inliner.regs[reg.0 as usize] = Some(inliner.launch_value(reg, out)),
            Decl::Buf(buf) if matches!(inliner.part[buf].kind, BufferKind::Out | BufferKind::OpenOut) => {
                let destination = destinations.next().expect("each result has a destination");
                inliner.begin_result(buf, destination, &body, out);
                results.push((buf, destination));
            }
            Decl::Buf(buf) if inliner.part[buf].kind.is_argument() => {
                inliner.bufs[buf.0 as usize] = inliner.whole.routine.source(&inliner.part[buf].name);
            }
            Decl::Buf(buf) => {
                let constant = inliner.copy(buf, inliner.part[buf].kind.clone(), out);
                inliner.whole.draft.decls.push(Decl::Buf(constant));
            }
        }
    }
    inliner.block(body, out);
    // The registers come first, since some are the sizes of views.
    results.sort_by_key(|result| !matches!(result.1, Destination::Register(_)));
    results.into_iter().for_each(|(buf, destination)| inliner.end_result(buf, destination, out));
}

/// `size`, if its registers are fixed at launch. Otherwise a new register, whose statements go to `push`.
pub(crate) fn computed_size(draft: &mut Draft, size: Size, push: &mut impl FnMut(&mut Draft, StmtKind)) -> Size {
    let mut is_fixed = true;
    size.for_each_reg(&mut |reg| is_fixed &= draft[reg].is_launch_value());
    if is_fixed { size } else { evaluate(draft, &size, push).into() }
}

/// A new register with the value of `size`.
fn evaluate(draft: &mut Draft, size: &Size, push: &mut impl FnMut(&mut Draft, StmtKind)) -> Reg {
    let operand = |size: &Size| match *size {
        Size::Literal(value) => Operand::from(Scalar::from_i64(Type::I64, value)),
        Size::Reg(reg) if draft[reg].ty == Type::I64 => reg.into(),
        _ => evaluate(draft, size, push).into(),
    };
    let (op, sources) = match size {
        Size::Literal(value) => (Op::Mov, vec![Scalar::from_i64(Type::I64, *value).into()]),
        Size::Binary(op, sides) => (op.instruction(), sides.iter().map(operand).collect()),
        &Size::Reg(reg) => (if draft[reg].ty == Type::I64 { Op::Mov } else { Op::Cvt }, vec![reg.into()]),
    };
    let dst = draft.add_register("size", Type::I64, RegisterKind::Variable);
    push(draft, StmtKind::Compute { op, dst, sources: sources[..].into() });
    dst
}

/// Whether `buf` is only loaded and stored, and that outside every `LOOP.PAR`, so that a register can stand for it.
fn suits_register(part: &Draft, buf: Buf, block: &[Stmt], is_parallel: bool) -> bool {
    block.iter().all(|stmt| {
        let is_plain = !is_parallel && !matches!(stmt.kind, StmtKind::Reduce { .. });
        let is_viewed = matches!(stmt.kind, StmtKind::Declare(view) if part.root(view) == buf);
        let is_parallel = is_parallel || stmt.as_loop().is_some_and(|inner| inner.parallel);
        (is_plain || stmt.access().is_none_or(|access| access.buf != buf))
            && !is_viewed
            && stmt.blocks().all(|inner| suits_register(part, buf, inner, is_parallel))
    })
}

impl Inliner<'_, '_> {
    fn statement(&self, kind: StmtKind) -> Stmt {
        Stmt { id: IN_RANGE, line: self.line, ..Stmt::new(kind) }
    }

    fn compute(&mut self, op: Op, sources: &[Operand], out: &mut Vec<Stmt>) -> Reg {
        let dst = self.whole.draft.add_register("size", Type::I64, RegisterKind::Variable);
        out.push(self.statement(StmtKind::Compute { op, dst, sources: sources.into() }));
        dst
    }

    fn reg(&mut self, old: Reg) -> Reg {
        let (register, draft) = (&self.part[old], &mut self.whole.draft);
        *self.regs[old.0 as usize]
            .get_or_insert_with(|| draft.add_register(&*register.name, register.ty, register.kind.clone()))
    }

    /// The register that has the value of a parameter or a named size.
    fn launch_value(&mut self, old: Reg, out: &mut Vec<Stmt>) -> Reg {
        let size = match (self.part[old].kind.clone(), self.whole.routine.source(&self.part[old].name)) {
            (RegisterKind::Size(size), _) => self.size(size, out),
            (_, Some(Source::Register(reg))) if self.whole.draft[reg].ty == self.part[old].ty => return reg,
            (_, Some(Source::Register(narrow))) => narrow.into(),
            _ => unreachable!("the routine has every name that its graphs use"),
        };
        let Assembler { draft, sizes, .. } = &mut *self.whole;
        match size {
            Size::Reg(reg) if draft[reg].ty == Type::I64 => reg,
            size => *sizes.entry(size).or_insert_with_key(|size| {
                let reg = draft.add_register("size", Type::I64, RegisterKind::Size(size.clone()));
                draft.decls.push(Decl::Reg(reg));
                reg
            }),
        }
    }

    /// `size` over the routine's registers, if those are fixed at launch. Otherwise a new register that has its value.
    fn size(&mut self, mut size: Size, out: &mut Vec<Stmt>) -> Size {
        size.map_regs(&mut |reg| self.reg(reg));
        let line = self.line;
        computed_size(&mut self.whole.draft, size, &mut |_, kind| {
            out.push(Stmt { id: IN_RANGE, line, ..Stmt::new(kind) })
        })
    }

    /// A buffer of the routine that is like `old`, but of this kind.
    fn copy(&mut self, old: Buf, kind: BufferKind, out: &mut Vec<Stmt>) -> Buf {
        let Buffer { name, ty, shape, .. } = self.part[old].clone();
        let shape = shape.into_iter().map(|size| self.size(size, out)).collect();
        let new = self.whole.draft.add_buffer(name.split([' ', '@']).next().unwrap_or("temp"), ty, shape, kind);
        self.bufs[old.0 as usize] = Some(Source::Buffer(new));
        new
    }

    fn declare(&mut self, old: Buf, kind: BufferKind, out: &mut Vec<Stmt>) {
        let new = self.copy(old, kind, out);
        out.push(self.statement(StmtKind::Declare(new)));
    }

    fn buffer(&self, old: Buf) -> Buf {
        let Some(Source::Buffer(new)) = self.bufs[old.0 as usize] else {
            unreachable!("only a whole buffer is viewed")
        };
        new
    }

    fn begin_result(&mut self, old: Buf, destination: Destination, body: &[Stmt], out: &mut Vec<Stmt>) {
        match destination {
            Destination::Buffer(new) => {
                self.bufs[old.0 as usize] = Some(Source::Buffer(new));
                self.whole.tables.extend(super::tables::copied(&self.part, body, old).map(|data| (new, data)));
            }
            Destination::Register(reg) if suits_register(&self.part, old, body, false) => {
                out.push(declaration(&self.whole.draft, reg, self.line));
                self.bufs[old.0 as usize] = Some(Source::Register(reg));
            }
            _ => self.declare(
                old,
                if self.part[old].kind.is_open() { BufferKind::OpenLocal } else { BufferKind::Local },
                out,
            ),
        }
    }

    fn end_result(&mut self, old: Buf, destination: Destination, out: &mut Vec<Stmt>) {
        match (destination, &self.bufs[old.0 as usize]) {
            (Destination::Register(dst), &Some(Source::Buffer(buf))) => {
                out.push(self.statement(StmtKind::Load { dst, from: Access { buf, subscripts: Vec::new() } }));
            }
            (Destination::View(view), _) => {
                let sizes = |own: &Buf| {
                    self.part[old].kind.is_open()
                        && matches!(self.part[*own].kind, BufferKind::View { of, .. } if of == old)
                };
                let of = self.buffer((0..self.part.buffers.len() as u32).map(Buf).find(sizes).unwrap_or(old));
                self.whole.draft.buffers[view.0 as usize].kind = BufferKind::View { of, offset: 0.into() };
                out.push(self.statement(StmtKind::Declare(view)));
            }
            _ => {}
        }
    }

    fn block(&mut self, block: Vec<Stmt>, out: &mut Vec<Stmt>) {
        for Stmt { kind, .. } in block {
            let mut stmt = self.statement(kind);
            stmt.map_names(&mut |reg| self.reg(reg), &mut |buf| buf);
            for inner in stmt.blocks_mut() {
                self.block(std::mem::take(inner), inner);
            }
            let home = stmt.access().and_then(|access| self.bufs[access.buf.0 as usize].clone());
            let moved = |dst: Reg, value: Operand| StmtKind::Compute { op: Op::Mov, dst, sources: [value][..].into() };
            match (&stmt.kind, home) {
                (StmtKind::Trim { .. }, _) => continue,
                (&StmtKind::Declare(old), _) => {
                    let kind = match self.part[old].kind.clone() {
                        BufferKind::View { of, offset } => {
                            BufferKind::View { of: self.buffer(of), offset: self.size(offset, out) }
                        }
                        kind => kind,
                    };
                    self.declare(old, kind, out);
                    continue;
                }
                (&StmtKind::Load { dst, .. }, Some(Source::Register(reg))) => stmt.kind = moved(dst, reg.into()),
                (&StmtKind::Store { value, .. }, Some(Source::Register(reg))) => stmt.kind = moved(reg, value),
                (_, Some(Source::Buffer(buf))) => stmt.access_mut().into_iter().for_each(|access| access.buf = buf),
                (_, Some(Source::Window(buf, axes))) => {
                    let access = stmt.access_mut().expect("it has a buffer");
                    *access = Access {
                        buf,
                        subscripts: axes.iter().map(|axis| self.subscript(axis, &access.subscripts, out)).collect(),
                    };
                }
                _ => {}
            }
            out.push(stmt);
        }
    }

    /// The subscript along one axis of a buffer, for these `subscripts` of a window on it.
    fn subscript(&mut self, axis: &WindowAxis, subscripts: &[Index], out: &mut Vec<Stmt>) -> Index {
        let mut index = axis.start.clone();
        for &(own, step, step_factor) in &axis.steps {
            let constant = subscripts[own].constant.wrapping_mul(step);
            match step_factor {
                Some(reg) => index.terms.extend((constant != 0).then_some(Term { scale: constant, factor: None, reg })),
                None => index.constant = index.constant.wrapping_add(constant),
            }
            for &Term { scale, factor, reg } in &subscripts[own].terms {
                let factor = match factor.zip(step_factor) {
                    Some((one, other)) => Some(self.compute(Op::Mul, &[one.into(), other.into()], out)),
                    None => factor.or(step_factor),
                };
                index.terms.push(Term { scale: scale.wrapping_mul(step), factor, reg });
            }
        }
        index
    }
}
