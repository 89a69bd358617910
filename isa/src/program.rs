//! A program's declarations, and the proof that it has been verified.

use crate::{Data, Operand, Scalar, Size, Stmt, StmtKind, Type, VerifyError, canonical, verify, walk};
use serde::{Deserialize, Serialize};
use std::ops::{Deref, Index};

/// Up to this size, an element at a known position of a table may become a literal.
const MAX_INSPECTED_BYTES: usize = 4 << 10;

/// Up to this size, a table of `i32` is also looked through, since products are quicker if all of it fits 16 bits.
const MAX_INSPECTED_I32_BYTES: usize = 128 << 10;

/// A register: its position in [`Draft::registers`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Reg(pub u32);

/// A buffer: its position in [`Draft::buffers`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Buf(pub u32);

/// What gives a register its value.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum RegisterKind {
    /// `.param`, with its default.
    Param(Option<Scalar>),
    /// `.param NAME u64 = random`: a parameter that each launch draws afresh, unless it is given.
    Seed,
    /// Bound by the first `.in` or `.inout` buffer in which it stands alone as a size.
    Dimension,
    /// Bound by the first `.in` or `.inout` buffer in which it stands alone as a stride. It may be negative or 0.
    Stride,
    /// `.size`: a name for an expression, computed at launch. It may be negative.
    Size(Size),
    /// The index of a loop.
    Index,
    /// Written by instructions. The first write, in text order, declares it.
    Variable,
}

/// A named, typed register.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Register {
    pub name: String,
    pub ty: Type,
    pub kind: RegisterKind,
}

impl Register {
    /// Whether a host may pass it.
    pub fn is_argument(&self) -> bool {
        matches!(self.kind, RegisterKind::Param(_) | RegisterKind::Seed)
    }

    /// Whether the value is fixed at launch.
    pub fn is_launch_value(&self) -> bool {
        !matches!(self.kind, RegisterKind::Index | RegisterKind::Variable)
    }
}

/// Where a buffer's memory comes from.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum BufferKind {
    /// `.in`
    In,
    /// `.inout`
    InOut,
    /// `.out`
    Out,
    /// An [open](Self::is_open) `.out`. After the launch it has the sizes of its last view, or else no elements.
    OpenOut,
    /// `.local`
    Local,
    /// An [open](Self::is_open) `.local`.
    OpenLocal,
    /// `.const`
    Const(#[serde(skip, default = "crate::stored::no_data")] Data),
    /// `.view`
    View {
        /// The buffer viewed, which may be a view itself.
        of: Buf,
        /// Elements from its start.
        offset: Size,
    },
}

impl BufferKind {
    /// Whether the host passes or receives the buffer.
    pub fn is_argument(&self) -> bool {
        matches!(self, BufferKind::In | BufferKind::InOut | BufferKind::Out | BufferKind::OpenOut)
    }

    /// Whether a statement declares the buffer, for the rest of its block.
    pub fn is_scoped(&self) -> bool {
        matches!(self, BufferKind::Local | BufferKind::OpenLocal | BufferKind::View { .. })
    }

    /// Whether its sizes are written `?`. Its shape then holds zeros, and it starts with no elements.
    ///
    /// It is accessed only through a view, of which one may be in scope at a time. Declaring that view gives it the
    /// view's number of elements. Those that it had keep their row-major positions, and new ones are 0.
    pub fn is_open(&self) -> bool {
        matches!(self, BufferKind::OpenOut | BufferKind::OpenLocal)
    }
}

/// A named, typed buffer.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Buffer {
    pub name: String,
    pub ty: Type,
    /// A size of a [scoped](BufferKind::is_scoped) buffer, or a view's offset, may be one `i64` register that is not fixed at
    /// launch. No statement writes that register while the buffer is in scope.
    pub shape: Vec<Size>,
    pub kind: BufferKind,
    /// Of an `.in` or `.inout` buffer that is not row-major: the elements from one subscript to the next, for each axis.
    pub strides: Option<Vec<Size>>,
    /// Whether hosts see an argument as complex numbers. Its last axis then holds the real and the imaginary part.
    pub complex: bool,
}

impl Buffer {
    /// The bytes of a small constant table of integers. No stage after lowering may read a constant in any other way:
    /// the cache on disk shares code between programs that differ only in their other constants, such as weights.
    pub fn inspectable(&self) -> Option<&[u8]> {
        let BufferKind::Const(data) = &self.kind else { return None };
        let most = if self.ty == Type::I32 { MAX_INSPECTED_I32_BYTES } else { MAX_INSPECTED_BYTES };
        (self.ty.is_integer() && data.size() <= most).then(|| data.bytes())
    }

    /// Its sizes, then a view's offset, then any strides.
    pub fn sizes_mut(&mut self) -> impl Iterator<Item = &mut Size> {
        let offset = if let BufferKind::View { offset, .. } = &mut self.kind { Some(offset) } else { None };
        self.shape.iter_mut().chain(offset).chain(self.strides.iter_mut().flatten())
    }
}

/// A declaration at the head of a program: `.param` or `.size`; `.in`, `.inout`, `.out` or `.const`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Decl {
    Reg(Reg),
    Buf(Buf),
}

/// A program that has not been verified.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Draft {
    /// The name after `.program`.
    pub name: String,
    /// The file whose lines the statements have, if that is not assembly.
    pub source: Option<String>,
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
        self.buffers.push(Buffer { name: name.into(), ty, shape, kind, strides: None, complex: false });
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

    /// The registers that are not fixed at launch among the sizes and offsets of `buf` and of the buffers that it views.
    pub fn computed_sizes(&self, buf: Buf) -> impl Iterator<Item = Reg> + '_ {
        let viewed =
            |buffer: &&Buffer| if let BufferKind::View { of, .. } = buffer.kind { Some(&self[of]) } else { None };
        let sizes = std::iter::successors(Some(&self[buf]), viewed).flat_map(|buffer| {
            let offset = if let BufferKind::View { offset, .. } = &buffer.kind { Some(offset) } else { None };
            buffer.shape.iter().chain(offset)
        });
        sizes.filter_map(|size| match *size {
            Size::Reg(reg) if !self[reg].is_launch_value() => Some(reg),
            _ => None,
        })
    }

    /// Whether `buf` gets its size only when the program reaches a declaration, which may then fail: it has
    /// [computed sizes](Self::computed_sizes), or its memory is that of an [open](BufferKind::is_open) buffer.
    pub fn is_dynamic(&self, buf: Buf) -> bool {
        self[self.root(buf)].kind.is_open() || self.computed_sizes(buf).next().is_some()
    }

    /// Whether `stmt` declares a [dynamic](Self::is_dynamic) buffer.
    pub fn declares_dynamic(&self, stmt: &Stmt) -> bool {
        matches!(stmt.kind, StmtKind::Declare(buf) if self.is_dynamic(buf))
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
