//! Puts a verified draft in canonical form, so that equal programs print and encode alike however they were made.

use crate::stop::{self, Stopped};
use crate::{Buf, Buffer, BufferKind, Decl, Draft, Loop, Reg, Register, RegisterKind, Stmt, StmtId, StmtKind};
use std::collections::{HashMap, HashSet};

pub(crate) fn canonicalise(draft: Draft) -> Result<Draft, Stopped> {
    let Draft { name, source, registers, buffers, decls, mut body } = draft;
    let mut pass = Renumber {
        regs: vec![None; registers.len()],
        bufs: vec![None; buffers.len()],
        old_registers: registers,
        old_buffers: buffers,
        new: Draft { name, source, ..Draft::default() },
        names: Names::default(),
        statements: 0,
        // The printed form has `.program`, a line for each declaration, and a blank line.
        line: decls.len() as u32 + 2,
    };
    pass.reserve_signature(&decls);
    for decl in decls {
        stop::check()?;
        let decl = match decl {
            Decl::Reg(reg) => Decl::Reg(pass.reg(reg)),
            Decl::Buf(buf) => Decl::Buf(pass.buf(buf)),
        };
        pass.new.decls.push(decl);
    }
    pass.block(&mut body)?;
    Ok(Draft { body, ..pass.new })
}

/// The names in scope.
#[derive(Default)]
struct Names {
    visible: HashSet<String>,
    stack: Vec<String>,
    /// The last suffix tried for each stem, which keeps renaming linear.
    suffixes: HashMap<String, u32>,
}

impl Names {
    fn claim(&mut self, stem: &str) -> String {
        let mut name = stem.to_owned();
        while self.visible.contains(&name) {
            let suffix = self.suffixes.entry(stem.to_owned()).or_insert(1);
            *suffix += 1;
            name = format!("{stem}_{suffix}");
        }
        self.visible.insert(name.clone());
        self.stack.push(name.clone());
        name
    }

    fn release(&mut self, keep: usize) -> Result<(), Stopped> {
        self.stack.drain(keep..).try_for_each(|name| stop::check().map(|()| _ = self.visible.remove(&name)))
    }
}

struct Renumber {
    old_registers: Vec<Register>,
    old_buffers: Vec<Buffer>,
    regs: Vec<Option<Reg>>,
    bufs: Vec<Option<Buf>>,
    new: Draft,
    names: Names,
    statements: u32,
    line: u32,
}

impl Renumber {
    /// Arguments are bound by name, so theirs never change.
    fn reserve_signature(&mut self, decls: &[Decl]) {
        for decl in decls {
            let name = match *decl {
                Decl::Reg(reg) => Some(&self.old_registers[reg.0 as usize])
                    .filter(|register| register.is_argument())
                    .map(|register| &register.name),
                Decl::Buf(buf) => Some(&self.old_buffers[buf.0 as usize])
                    .filter(|buffer| buffer.kind.is_argument())
                    .map(|buffer| &buffer.name),
            };
            self.names.visible.extend(name.cloned());
        }
    }

    /// The new number of `old`. In a verified draft the first mention of a register is its declaration.
    fn reg(&mut self, old: Reg) -> Reg {
        if let Some(new) = self.regs[old.0 as usize] {
            return new;
        }
        let Register { mut name, ty, mut kind } = self.old_registers[old.0 as usize].clone();
        if let RegisterKind::Size(size) = &mut kind {
            size.map_regs(&mut |reg| self.reg(reg));
        }
        if !self.old_registers[old.0 as usize].is_argument() {
            name = self.names.claim(&name);
        }
        *self.regs[old.0 as usize].insert(self.new.add_register(name, ty, kind))
    }

    fn buf(&mut self, old: Buf) -> Buf {
        if let Some(new) = self.bufs[old.0 as usize] {
            return new;
        }
        let Buffer { mut name, ty, mut shape, mut kind, mut strides, complex } =
            self.old_buffers[old.0 as usize].clone();
        if !kind.is_argument() {
            name = self.names.claim(&name);
        }
        shape.iter_mut().chain(strides.iter_mut().flatten()).for_each(|size| size.map_regs(&mut |reg| self.reg(reg)));
        if let BufferKind::View { of, offset } = &mut kind {
            *of = self.buf(*of);
            offset.map_regs(&mut |reg| self.reg(reg));
        }
        self.new.buffers.push(Buffer { name, ty, shape, kind, strides, complex });
        *self.bufs[old.0 as usize].insert(Buf(self.new.buffers.len() as u32 - 1))
    }

    fn block(&mut self, block: &mut [Stmt]) -> Result<(), Stopped> {
        let outer = self.names.stack.len();
        for stmt in block {
            stop::check()?;
            stmt.id = StmtId(self.statements);
            stmt.first_new = Reg(self.new.registers.len() as u32);
            self.statements += 1;
            self.line += 1;
            if stmt.line == 0 {
                stmt.line = self.line;
            }
            let before = self.names.stack.len();
            stmt.sizes = Box::default();
            stmt.map_names(&mut |reg| reg, &mut |buf| self.buf(buf));
            stmt.map_names(&mut |reg| self.reg(reg), &mut |buf| buf);
            let declared = if let StmtKind::Declare(buf) = stmt.kind { Some(buf) } else { None };
            if let Some(buf) = declared.or(stmt.access().map(|access| access.buf)) {
                stmt.sizes = self.new.computed_sizes(buf).collect();
            }
            match &mut stmt.kind {
                StmtKind::Loop(Loop { body, .. }) | StmtKind::While { body, .. } => {
                    self.block(body)?;
                    self.names.release(before)?;
                    self.line += 1;
                }
                StmtKind::If { then, otherwise, .. } => {
                    self.block(then)?;
                    self.line += u32::from(!otherwise.is_empty());
                    self.block(otherwise)?;
                    self.line += 1;
                }
                _ => {}
            }
        }
        self.names.release(outer)
    }
}
