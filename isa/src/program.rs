//! A program's declarations, and the proof that it has been verified.

use crate::{Data, Operand, Scalar, Size, Stmt, StmtKind, Type, VerifyError, canonical, verify, walk};
use std::ops::{Deref, Index};

/// A register: its position in [`Draft::registers`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reg(pub u32);

/// A buffer: its position in [`Draft::buffers`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Buf(pub u32);

/// What gives a register its value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum RegisterKind {
    /// `.param`, with its default.
    Param(Option<Scalar>),
    /// Bound by the first `.in` or `.inout` buffer in which it stands alone as a size.
    Dimension,
    /// `.size`: a name for an expression, computed at launch. It may be negative.
    Size(Size),
    /// The index of a loop.
    Index,
    /// Written by instructions. The first write, in text order, declares it.
    Variable,
}

/// A named, typed register.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Register {
    pub name: String,
    pub ty: Type,
    pub kind: RegisterKind,
}

impl Register {
    /// Whether the value is fixed at launch.
    pub fn is_launch_value(&self) -> bool {
        !matches!(self.kind, RegisterKind::Index | RegisterKind::Variable)
    }
}

/// Where a buffer's memory comes from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum BufferKind {
    /// `.in`
    In,
    /// `.inout`
    InOut,
    /// `.out`
    Out,
    /// `.local`
    Local,
    /// `.const`
    Const(Data),
    /// `.view`
    View {
        /// The buffer viewed, which may be a view itself.
        of: Buf,
        /// Elements from its start.
        offset: Size,
    },
}

/// A named, typed, row-major buffer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Buffer {
    pub name: String,
    pub ty: Type,
    pub shape: Vec<Size>,
    pub kind: BufferKind,
}

/// A declaration at the head of a program: `.param` or `.size`; `.in`, `.inout`, `.out` or `.const`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Decl {
    Reg(Reg),
    Buf(Buf),
}

/// A program that has not been verified.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Draft {
    /// The name after `.program`.
    pub name: String,
    /// Every register. Those that nothing declares are dropped on verification.
    pub registers: Vec<Register>,
    /// Every buffer. Those that nothing declares are dropped on verification.
    pub buffers: Vec<Buffer>,
    /// The head, in order. Arguments are passed in this order.
    pub decls: Vec<Decl>,
    /// The statements. Functions have been inlined.
    pub body: Vec<Stmt>,
}

impl Draft {
    /// Adds a register to the table, without declaring it.
    pub fn add_register(&mut self, name: impl Into<String>, ty: Type, kind: RegisterKind) -> Reg {
        self.registers.push(Register { name: name.into(), ty, kind });
        Reg(self.registers.len() as u32 - 1)
    }

    /// Adds a buffer to the table, without declaring it.
    pub fn add_buffer(&mut self, name: impl Into<String>, ty: Type, shape: Vec<Size>, kind: BufferKind) -> Buf {
        self.buffers.push(Buffer { name: name.into(), ty, shape, kind });
        Buf(self.buffers.len() as u32 - 1)
    }

    /// The type of a source.
    pub fn type_of(&self, operand: Operand) -> Type {
        match operand {
            Operand::Reg(reg) => self[reg].ty,
            Operand::Literal(value) => value.ty(),
        }
    }

    /// The buffer that owns the memory of `buf`: itself, unless it is a view.
    pub fn root(&self, mut buf: Buf) -> Buf {
        while let BufferKind::View { of, .. } = self[buf].kind {
            buf = of;
        }
        buf
    }

    /// Checks every static rule of the instruction set.
    ///
    /// # Errors
    /// The first rule that the draft breaks.
    pub fn verify(&self) -> Result<(), VerifyError> {
        verify::verify(self)
    }

    /// What a limit on statements counts: those of the head and the body, or the registers if they are more.
    pub fn size(&self) -> usize {
        let mut count = self.decls.len();
        walk(&self.body, &mut |_| count += 1);
        count.max(self.registers.len())
    }

    /// The number of instructions, not counting declarations, `ELSE` and `END`.
    pub fn instruction_count(&self) -> usize {
        let mut count = 0;
        walk(&self.body, &mut |stmt| count += usize::from(!matches!(stmt.kind, StmtKind::Declare(_))));
        count
    }
}

impl Index<Reg> for Draft {
    type Output = Register;

    #[inline]
    fn index(&self, reg: Reg) -> &Register {
        &self.registers[reg.0 as usize]
    }
}

impl Index<Buf> for Draft {
    type Output = Buffer;

    #[inline]
    fn index(&self, buf: Buf) -> &Buffer {
        &self.buffers[buf.0 as usize]
    }
}

/// A verified program in canonical form.
///
/// Registers, buffers and statements are numbered in the order in which the printed text declares them, and no name
/// hides another. So a register declared inside a block has a higher number than any that is visible before the block.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Program(Draft);

impl Program {
    /// Verifies `draft`, then renumbers it. Names outside the signature get a suffix where they would clash.
    ///
    /// # Errors
    /// The first rule of the instruction set that the draft breaks.
    pub fn new(draft: Draft) -> Result<Program, VerifyError> {
        draft.verify()?;
        Ok(Program(canonical::canonicalise(draft)?))
    }

    /// Gives up the proof, in order to edit.
    pub fn into_draft(self) -> Draft {
        self.0
    }
}

impl Deref for Program {
    type Target = Draft;

    #[inline]
    fn deref(&self) -> &Draft {
        &self.0
    }
}
