//! Writes the payload of the binary form. `read` mirrors it, function for function.

use super::{PARALLEL, STEP_FACTOR, buffer_tag, register_tag, size_tag, statement_tag};
use crate::{Access, Buffer, BufferKind, Decl, Draft, Index, Loop, Operand, Register, RegisterKind, Scalar, Size};
use crate::{Stmt, StmtKind, Target};

pub(super) fn payload(draft: &Draft, bytes: &mut Vec<u8>) {
    let mut writer = Writer(bytes);
    // No program flag is defined.
    writer.unsigned(0_u64);
    writer.bytes(draft.name.as_bytes());
    writer.list(&draft.registers, Writer::register);
    writer.list(&draft.buffers, Writer::buffer);
    writer.list(&draft.decls, |writer, decl| match *decl {
        Decl::Reg(reg) => writer.unsigned(u64::from(reg.0) << 1),
        Decl::Buf(buf) => writer.unsigned(u64::from(buf.0) << 1 | 1),
    });
    writer.list(&draft.body, Writer::statement);
}

struct Writer<'a>(&'a mut Vec<u8>);

impl Writer<'_> {
    fn byte(&mut self, byte: u8) {
        self.0.push(byte);
    }

    fn unsigned(&mut self, value: impl Into<u64>) {
        let mut value = value.into();
        while value >= 0x80 {
            self.byte(value as u8 | 0x80);
            value >>= 7;
        }
        self.byte(value as u8);
    }

    fn signed(&mut self, value: i64) {
        self.unsigned(((value << 1) ^ (value >> 63)) as u64);
    }

    fn bytes(&mut self, bytes: &[u8]) {
        self.unsigned(bytes.len() as u64);
        self.0.extend_from_slice(bytes);
    }

    fn list<T>(&mut self, items: &[T], write: impl Fn(&mut Self, &T)) {
        self.unsigned(items.len() as u64);
        items.iter().for_each(|item| write(self, item));
    }

    fn scalar(&mut self, value: Scalar) {
        match value.ty() {
            ty if ty.is_signed() => self.signed(value.to_i128() as i64),
            ty if ty.limits().is_some() => self.unsigned(value.bits()),
            ty => self.0.extend_from_slice(&value.bits().to_le_bytes()[..ty.bytes()]),
        }
    }

    fn size(&mut self, size: &Size) {
        match size {
            Size::Literal(value) => {
                self.byte(size_tag::LITERAL);
                self.signed(*value);
            }
            Size::Reg(reg) => {
                self.byte(size_tag::REGISTER);
                self.unsigned(reg.0);
            }
            Size::Binary(op, sides) => {
                self.byte(size_tag::FIRST_OPERATOR + *op as u8);
                sides.iter().for_each(|side| self.size(side));
            }
        }
    }

    fn register(&mut self, register: &Register) {
        self.bytes(register.name.as_bytes());
        self.byte(register.ty as u8);
        match &register.kind {
            RegisterKind::Param(None) => self.byte(register_tag::PARAM),
            RegisterKind::Param(Some(default)) => {
                self.byte(register_tag::PARAM_WITH_DEFAULT);
                self.scalar(*default);
            }
            RegisterKind::Dimension => self.byte(register_tag::DIMENSION),
            RegisterKind::Stride => self.byte(register_tag::STRIDE),
            RegisterKind::Seed => self.byte(register_tag::SEED),
            RegisterKind::Size(size) => {
                self.byte(register_tag::SIZE);
                self.size(size);
            }
            RegisterKind::Index => self.byte(register_tag::INDEX),
            RegisterKind::Variable => self.byte(register_tag::VARIABLE),
        }
    }

    fn buffer(&mut self, buffer: &Buffer) {
        self.bytes(buffer.name.as_bytes());
        self.byte(buffer.ty as u8);
        self.list(&buffer.shape, Writer::size);
        let tag = self.0.len();
        match &buffer.kind {
            BufferKind::In => self.byte(buffer_tag::IN),
            BufferKind::InOut => self.byte(buffer_tag::INOUT),
            BufferKind::Out => self.byte(buffer_tag::OUT),
            BufferKind::Local => self.byte(buffer_tag::LOCAL),
            BufferKind::Const(data) => {
                self.byte(buffer_tag::CONST);
                self.bytes(data.bytes());
            }
            BufferKind::View { of, offset } => {
                self.byte(buffer_tag::VIEW);
                self.unsigned(of.0);
                self.size(offset);
            }
            BufferKind::OpenOut => self.byte(buffer_tag::OPEN_OUT),
            BufferKind::OpenLocal => self.byte(buffer_tag::OPEN_LOCAL),
        }
        if let Some(strides) = &buffer.strides {
            self.0[tag] |= buffer_tag::STRIDED;
            self.list(strides, Writer::size);
        }
        if buffer.complex {
            self.0[tag] |= buffer_tag::COMPLEX;
        }
    }

    fn operand(&mut self, operand: &Operand) {
        match *operand {
            Operand::Reg(reg) => self.unsigned(u64::from(reg.0) << 1),
            Operand::Literal(value) => {
                self.unsigned((value.ty() as u64) << 1 | 1);
                self.scalar(value);
            }
        }
    }

    fn index(&mut self, index: &Index) {
        self.list(&index.terms, |writer, term| {
            writer.signed(term.scale);
            writer.unsigned(term.factor.map_or(0, |factor| u64::from(factor.0) + 1));
            writer.unsigned(term.reg.0);
        });
        self.signed(index.constant);
    }

    fn access(&mut self, access: &Access) {
        self.unsigned(access.buf.0);
        self.list(&access.subscripts, Writer::index);
    }

    fn statement(&mut self, stmt: &Stmt) {
        match &stmt.kind {
            StmtKind::Compute { op, dst, sources } => {
                self.0.extend([statement_tag::COMPUTE, op.info().code]);
                self.unsigned(dst.0);
                sources.iter().for_each(|source| self.operand(source));
            }
            StmtKind::Load { dst, from } => {
                self.byte(statement_tag::LOAD);
                self.unsigned(dst.0);
                self.access(from);
            }
            StmtKind::Store { to, value } => {
                self.byte(statement_tag::STORE);
                self.access(to);
                self.operand(value);
            }
            StmtKind::Reduce { op, target: Target::Reg(reg), value } => {
                self.0.extend([statement_tag::REDUCE_REGISTER, op.op().info().code]);
                self.unsigned(reg.0);
                self.operand(value);
            }
            StmtKind::Reduce { op, target: Target::Element(access), value } => {
                self.0.extend([statement_tag::REDUCE_ELEMENT, op.op().info().code]);
                self.access(access);
                self.operand(value);
            }
            StmtKind::Trim { buf, len } => {
                self.byte(statement_tag::TRIM);
                self.unsigned(buf.0);
                self.index(len);
            }
            StmtKind::Loop(Loop { parallel, index, lo, hi, step, step_factor, body }) => {
                self.byte(statement_tag::LOOP);
                self.unsigned(if *parallel { PARALLEL } else { 0 } | step_factor.map_or(0, |_| STEP_FACTOR));
                self.unsigned(index.0);
                self.index(lo);
                self.index(hi);
                self.signed(*step);
                step_factor.iter().for_each(|factor| self.unsigned(factor.0));
                self.list(body, Writer::statement);
            }
            StmtKind::If { condition, then, otherwise } => {
                self.byte(statement_tag::IF);
                self.operand(condition);
                self.list(then, Writer::statement);
                self.list(otherwise, Writer::statement);
            }
            StmtKind::While { condition, body } => {
                self.byte(statement_tag::WHILE);
                self.operand(condition);
                self.list(body, Writer::statement);
            }
            StmtKind::Break { condition, loops: 1 } => {
                self.byte(statement_tag::BREAK);
                self.operand(condition);
            }
            StmtKind::Break { condition, loops } | StmtKind::Continue { condition, loops } => {
                let leaves = matches!(stmt.kind, StmtKind::Break { .. });
                self.byte(if leaves { statement_tag::BREAK_SEVERAL } else { statement_tag::CONTINUE });
                self.operand(condition);
                self.byte(*loops);
            }
            StmtKind::Subscript { dst, sources, what } => {
                self.byte(statement_tag::INDEX);
                self.unsigned(dst.0);
                sources.iter().for_each(|source| self.operand(source));
                self.bytes(what.as_bytes());
            }
            StmtKind::Assert { condition, message } => {
                self.byte(statement_tag::ASSERT);
                self.operand(condition);
                self.bytes(message.as_bytes());
            }
            StmtKind::Declare(buf) => {
                self.byte(statement_tag::DECLARE);
                self.unsigned(buf.0);
            }
        }
    }
}
