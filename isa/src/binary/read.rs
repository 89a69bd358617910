//! Reads the payload of the binary form into a draft, trusting nothing in it.
//!
//! Memory is taken only for items that have been read, and each takes at least a byte, so a false count costs nothing.

use super::{DecodeError, PARALLEL, STEP_FACTOR, buffer_tag, register_tag, size_tag, statement_tag};
use crate::{Access, Buf, Buffer, BufferKind, Data, Decl, Draft, Index, Loop, MAX_NESTING, Op, Operand, RedOp, Reg};
use crate::{Register, RegisterKind, Scalar, Size, SizeOp, Stmt, StmtKind, Target, Term, Type};

type Read<T> = Result<T, DecodeError>;

/// The payload is `bytes[start..]`.
pub(super) fn payload(bytes: &[u8], start: usize, most: usize) -> Read<Draft> {
    let mut reader = Reader { bytes, position: start, field: start, statements: 0, most };
    reader.flags("program flags", 0)?;
    let draft = Draft {
        name: reader.text()?,
        source: None,
        registers: reader.table(Reader::register)?,
        buffers: reader.table(Reader::buffer)?,
        decls: reader.table(|reader| {
            let (number, is_buffer) = reader.marked()?;
            Ok(if is_buffer { Decl::Buf(Buf(number)) } else { Decl::Reg(Reg(number)) })
        })?,
        body: reader.block(0)?,
    };
    reader.field = reader.position;
    if reader.position < bytes.len() {
        return Err(reader.malformed("bytes follow the last statement"));
    }
    Ok(draft)
}

struct Reader<'a> {
    bytes: &'a [u8],
    position: usize,
    /// Where the field last read starts, for errors.
    field: usize,
    statements: usize,
    /// The limit on statements, which bounds the tables too.
    most: usize,
}

impl<'a> Reader<'a> {
    fn malformed(&self, reason: impl Into<String>) -> DecodeError {
        DecodeError::Malformed { offset: self.field, reason: reason.into() }
    }

    fn unknown(&self, what: &str, code: impl Into<u64>) -> DecodeError {
        self.malformed(format!("unknown {what} {:#x}; a newer LaneVM may have written it", code.into()))
    }

    fn take(&mut self, length: usize) -> Read<&'a [u8]> {
        self.field = self.position;
        let taken =
            self.bytes[self.position..].get(..length).ok_or_else(|| self.malformed("the payload ends early"))?;
        self.position += length;
        Ok(taken)
    }

    fn byte(&mut self) -> Read<u8> {
        Ok(self.take(1)?[0])
    }

    fn unsigned(&mut self) -> Read<u64> {
        let (start, mut value) = (self.position, 0);
        for shift in (0..u64::BITS).step_by(7) {
            let byte = self.byte()?;
            self.field = start;
            value |= u128::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return self.narrow(value);
            }
        }
        Err(self.malformed("a number is longer than 10 bytes"))
    }

    fn narrow<T: TryFrom<u128>>(&self, value: impl Into<u128>) -> Read<T> {
        T::try_from(value.into()).map_err(|_| self.malformed("a number is too large"))
    }

    fn signed(&mut self) -> Read<i64> {
        self.unsigned().map(|value| (value >> 1) as i64 ^ -((value & 1) as i64))
    }

    /// The number of a register or a buffer.
    fn number(&mut self) -> Read<u32> {
        self.unsigned().and_then(|value| self.narrow(value))
    }

    /// A number, and the bit stored below it.
    fn marked(&mut self) -> Read<(u32, bool)> {
        let value = self.unsigned()?;
        Ok((self.narrow(value >> 1)?, value & 1 == 1))
    }

    fn flags(&mut self, what: &str, known: u64) -> Read<u64> {
        let flags = self.unsigned()?;
        if flags & !known == 0 { Ok(flags) } else { Err(self.unknown(what, flags & !known)) }
    }

    fn count(&mut self) -> Read<usize> {
        let (count, left) = (self.unsigned()?, self.bytes.len() - self.position);
        let fitting = usize::try_from(count).ok().filter(|&count| count <= left);
        fitting.ok_or_else(|| self.malformed(format!("a count is {count}, but only {left} byte(s) remain")))
    }

    fn bytes(&mut self) -> Read<&'a [u8]> {
        self.count().and_then(|length| self.take(length))
    }

    fn text(&mut self) -> Read<String> {
        str::from_utf8(self.bytes()?).map(str::to_owned).map_err(|_| self.malformed("a string is not UTF-8"))
    }

    fn list<T, List: FromIterator<T>>(&mut self, read: impl Fn(&mut Self) -> Read<T>) -> Read<List> {
        (0..self.count()?).map(|_| read(self)).collect()
    }

    fn table<T>(&mut self, read: impl Fn(&mut Self) -> Read<T>) -> Read<Vec<T>> {
        let most = self.most;
        (0..self.count()?).map(|row| if row < most { read(self) } else { Err(DecodeError::TooLarge(most)) }).collect()
    }

    fn type_with_code(&self, code: u32) -> Read<Type> {
        Type::ALL.get(code as usize).copied().ok_or_else(|| self.unknown("type", code))
    }

    fn ty(&mut self) -> Read<Type> {
        self.byte().and_then(|code| self.type_with_code(code.into()))
    }

    fn scalar(&mut self, ty: Type) -> Read<Scalar> {
        let Some((least, greatest)) = ty.limits() else {
            let bits = self.take(ty.bytes())?.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
            return Ok(Scalar::from_bits(ty, bits));
        };
        let value = if ty.is_signed() { i128::from(self.signed()?) } else { self.unsigned()?.into() };
        if !(least..=greatest).contains(&value) {
            return Err(self.malformed(format!("the literal {value} does not fit {ty}")));
        }
        Ok(Scalar::from_bits(ty, value as u64))
    }

    fn size(&mut self, depth: usize) -> Read<Size> {
        if depth > MAX_NESTING {
            return Err(self.malformed(format!("a size expression nests more than {MAX_NESTING} deep")));
        }
        Ok(match self.byte()? {
            size_tag::LITERAL => Size::Literal(self.signed()?),
            size_tag::REGISTER => Size::Reg(Reg(self.number()?)),
            tag => {
                let op = SizeOp::ALL.get(usize::from(tag - size_tag::FIRST_OPERATOR));
                let op = *op.ok_or_else(|| self.unknown("kind of size", tag))?;
                Size::binary(op, self.size(depth + 1)?, self.size(depth + 1)?)
            }
        })
    }

    fn register(&mut self) -> Read<Register> {
        let (name, ty) = (self.text()?, self.ty()?);
        let kind = match self.byte()? {
            register_tag::PARAM => RegisterKind::Param(None),
            register_tag::PARAM_WITH_DEFAULT => RegisterKind::Param(Some(self.scalar(ty)?)),
            register_tag::DIMENSION => RegisterKind::Dimension,
            register_tag::STRIDE => RegisterKind::Stride,
            register_tag::SEED => RegisterKind::Seed,
            register_tag::SIZE => RegisterKind::Size(self.size(0)?),
            register_tag::INDEX => RegisterKind::Index,
            register_tag::VARIABLE => RegisterKind::Variable,
            tag => return Err(self.unknown("kind of register", tag)),
        };
        Ok(Register { name, ty, kind })
    }

    fn buffer(&mut self) -> Read<Buffer> {
        let (name, ty, shape) = (self.text()?, self.ty()?, self.list(|reader| reader.size(0))?);
        let tag = self.byte()?;
        let kind = match tag & !(buffer_tag::STRIDED | buffer_tag::COMPLEX) {
            buffer_tag::IN => BufferKind::In,
            buffer_tag::INOUT => BufferKind::InOut,
            buffer_tag::OUT => BufferKind::Out,
            buffer_tag::LOCAL => BufferKind::Local,
            buffer_tag::CONST => BufferKind::Const(Data::from_bytes(self.bytes()?)),
            buffer_tag::VIEW => BufferKind::View { of: Buf(self.number()?), offset: self.size(0)? },
            buffer_tag::OPEN_OUT => BufferKind::OpenOut,
            buffer_tag::OPEN_LOCAL => BufferKind::OpenLocal,
            _ => return Err(self.unknown("kind of buffer", tag)),
        };
        let strides = (tag & buffer_tag::STRIDED != 0).then(|| self.list(|reader| reader.size(0))).transpose()?;
        Ok(Buffer { name, ty, shape, kind, strides, complex: tag & buffer_tag::COMPLEX != 0 })
    }

    fn operand(&mut self) -> Read<Operand> {
        Ok(match self.marked()? {
            (number, false) => Operand::Reg(Reg(number)),
            (code, true) => Operand::Literal(self.scalar(self.type_with_code(code)?)?),
        })
    }

    fn index(&mut self) -> Read<Index> {
        let terms = self.list(|reader| {
            let (scale, factor) = (reader.signed()?, reader.number()?.checked_sub(1).map(Reg));
            Ok(Term { scale, factor, reg: Reg(reader.number()?) })
        })?;
        Ok(Index { terms, constant: self.signed()? })
    }

    fn access(&mut self) -> Read<Access> {
        Ok(Access { buf: Buf(self.number()?), subscripts: self.list(Reader::index)? })
    }

    fn reduction(&mut self) -> Read<RedOp> {
        let code = self.byte()?;
        RedOp::ALL.into_iter().find(|op| op.op().info().code == code).ok_or_else(|| self.unknown("reduction", code))
    }

    fn block(&mut self, depth: usize) -> Read<Vec<Stmt>> {
        if depth > MAX_NESTING {
            return Err(self.malformed(format!("blocks nest more than {MAX_NESTING} deep")));
        }
        self.list(|reader| reader.statement(depth).map(Stmt::new))
    }

    fn statement(&mut self, depth: usize) -> Read<StmtKind> {
        crate::stop::check().map_err(|stopped| self.malformed(stopped))?;
        self.statements += 1;
        if self.statements > self.most {
            return Err(DecodeError::TooLarge(self.most));
        }
        Ok(match self.byte()? {
            statement_tag::COMPUTE => {
                let code = self.byte()?;
                let op = Op::from_code(code).ok_or_else(|| self.unknown("instruction", code))?;
                let dst = Reg(self.number()?);
                let sources = (0..op.info().form.arity()).map(|_| self.operand()).collect::<Read<_>>()?;
                StmtKind::Compute { op, dst, sources }
            }
            statement_tag::LOAD => StmtKind::Load { dst: Reg(self.number()?), from: self.access()? },
            statement_tag::STORE => StmtKind::Store { to: self.access()?, value: self.operand()? },
            statement_tag::REDUCE_REGISTER => {
                let (op, target) = (self.reduction()?, Target::Reg(Reg(self.number()?)));
                StmtKind::Reduce { op, target, value: self.operand()? }
            }
            statement_tag::REDUCE_ELEMENT => {
                let (op, target) = (self.reduction()?, Target::Element(self.access()?));
                StmtKind::Reduce { op, target, value: self.operand()? }
            }
            statement_tag::TRIM => StmtKind::Trim { buf: Buf(self.number()?), len: self.index()? },
            statement_tag::LOOP => {
                let flags = self.flags("loop flags", PARALLEL | STEP_FACTOR)?;
                StmtKind::Loop(Loop {
                    parallel: flags & PARALLEL != 0,
                    index: Reg(self.number()?),
                    lo: self.index()?,
                    hi: self.index()?,
                    step: self.signed()?,
                    step_factor: (flags & STEP_FACTOR != 0).then(|| self.number().map(Reg)).transpose()?,
                    body: self.block(depth + 1)?,
                })
            }
            statement_tag::WHILE => StmtKind::While { condition: self.operand()?, body: self.block(depth + 1)? },
            statement_tag::IF => {
                let condition = self.operand()?;
                StmtKind::If { condition, then: self.block(depth + 1)?, otherwise: self.block(depth + 1)? }
            }
            statement_tag::BREAK => StmtKind::Break { condition: self.operand()?, loops: 1 },
            statement_tag::BREAK_SEVERAL => match (self.operand()?, self.byte()?) {
                (condition, loops @ 2..) => StmtKind::Break { condition, loops },
                (_, loops) => return Err(self.malformed(format!("a BREAK of several loops names {loops}"))),
            },
            statement_tag::CONTINUE => StmtKind::Continue { condition: self.operand()?, loops: self.byte()? },
            statement_tag::INDEX => {
                let dst = Reg(self.number()?);
                StmtKind::Subscript { dst, sources: [self.operand()?, self.operand()?], what: self.text()? }
            }
            statement_tag::ASSERT => StmtKind::Assert { condition: self.operand()?, message: self.text()? },
            statement_tag::DECLARE => StmtKind::Declare(Buf(self.number()?)),
            tag => return Err(self.unknown("kind of statement", tag)),
        })
    }
}
