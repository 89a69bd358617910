//! Puts a verified draft in canonical form, so that equal programs print and encode alike however they were made.

use crate::stop::{self, Stopped};
use crate::{Buf, Buffer, BufferKind, Decl, Draft, Loop, Reg, Register, RegisterKind, Stmt, StmtId, StmtKind};
use rustc_hash::{FxHashMap, FxHashSet};
use std::fmt::Write;

pub(crate) fn canonicalise(draft: Draft) -> Result<Draft, Stopped> {
    let Draft { name, source, registers, buffers, decls, mut body } = draft;
    let mut pass = Renumber {
        regs: vec![None; registers.len()],
        bufs: vec![None; buffers.len()],
        new: Draft {
            name,
            source,
            registers: Vec::with_capacity(registers.len()),
            buffers: Vec::with_capacity(buffers.len()),
            ..Draft::default()
        },
        old_registers: registers,
        old_buffers: buffers,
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
    pass.new.registers.shrink_to_fit();
    Ok(Draft { body, ..pass.new })
}

/// A name as the number of a stem and the suffix that follows it, which is 1 if there is none.
type Split = (u32, u32);

/// The names in scope.
#[derive(Default)]
struct Names {
    visible: FxHashSet<Split>,
    stack: Vec<Split>,
    stems: FxHashMap<Box<str>, u32>,
    /// The last suffix tried for each stem, which keeps renaming linear.
    suffixes: Vec<u32>,
}

impl Names {
    fn stem(&mut self, text: &str) -> u32 {
        self.stems.get(text).copied().unwrap_or_else(|| {
            self.suffixes.push(1);
            *self.stems.entry(text.into()).or_insert(self.suffixes.len() as u32 - 1)
        })
    }

    /// Only a suffix that [`claim`](Self::claim) might have written is split off.
    fn split(&mut self, name: &str) -> Split {
        let (rest, digits) = name.split_at(name.trim_end_matches(|c: char| c.is_ascii_digit()).len());
        match (rest.strip_suffix('_'), digits.parse()) {
            (Some(stem), Ok(suffix @ 2..)) if !digits.starts_with('0') => (self.stem(stem), suffix),
            _ => (self.stem(name), 1),
        }
    }

    /// Brings `name` into scope, with a suffix if it would hide another.
    fn claim(&mut self, name: &mut String) {
        let mut own = self.split(name);
        if !self.visible.insert(own) {
            let stem = if own.1 == 1 { own.0 } else { self.stem(name) };
            let suffix = &mut self.suffixes[stem as usize];
            *suffix += 1;
            while !self.visible.insert((stem, *suffix)) {
                *suffix += 1;
            }
            own = (stem, *suffix);
            _ = write!(name, "_{suffix}");
        }
        self.stack.push(own);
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
            let name = name.map(|name| self.names.split(name));
            self.names.visible.extend(name);
        }
    }

    /// The new number of `old`. In a verified draft the first mention of a register is its declaration.
    fn reg(&mut self, old: Reg) -> Reg {
        self.regs[old.0 as usize].unwrap_or_else(|| self.declare_register(old))
    }

    fn declare_register(&mut self, old: Reg) -> Reg {
        let register = &mut self.old_registers[old.0 as usize];
        let (is_argument, ty, mut name) = (register.is_argument(), register.ty, std::mem::take(&mut register.name));
        let mut kind = std::mem::replace(&mut register.kind, RegisterKind::Variable);
        if let RegisterKind::Size(size) = &mut kind {
            size.map_regs(&mut |reg| self.reg(reg));
        }
        if !is_argument {
            self.names.claim(&mut name);
        }
        *self.regs[old.0 as usize].insert(self.new.add_register(name, ty, kind))
    }

    fn buf(&mut self, old: Buf) -> Buf {
        self.bufs[old.0 as usize].unwrap_or_else(|| self.declare_buffer(old))
    }

    fn declare_buffer(&mut self, old: Buf) -> Buf {
        let Buffer { mut name, ty, mut shape, mut kind, mut strides, complex } =
            self.old_buffers[old.0 as usize].clone();
        if !kind.is_argument() {
            self.names.claim(&mut name);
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
            let named = match &mut stmt.kind {
                StmtKind::Declare(buf) | StmtKind::Trim { buf, .. } => Some(buf),
                _ => stmt.access_mut().map(|access| &mut access.buf),
            };
            let named = named.map(|buf| {
                *buf = self.buf(*buf);
                *buf
            });
            stmt.map_names(&mut |reg| self.reg(reg), &mut |buf| buf);
            if let Some(buf) = named.filter(|&buf| self.new[buf].kind.is_scoped()) {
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
