//! What a program takes and gives.

use crate::data::Array;
use lanevm_isa::{BufferKind, DType, Decl, Draft, Register, RegisterKind, Scalar, text};
use std::fmt;

/// How a [`Parameter`] is declared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Role {
    /// `.param`: a scalar.
    Param,
    /// `.in`: a buffer that is only read.
    In,
    /// `.inout`: a buffer that is updated in place.
    InOut,
    /// `.out`: a result, which the caller may supply or leave to be allocated.
    Out,
}

impl Role {
    /// The directive without its dot, such as `inout`.
    pub fn name(self) -> &'static str {
        ["param", "in", "inout", "out"][self as usize]
    }
}

/// One entry of a [program's signature](crate::Program::signature). `Display` gives its declaration.
///
/// ```
/// use lanevm::{DType, Program, Role};
///
/// let program = Program::parse(".program p\n.param gain f32 = 2\n.inout x f32[n, 3]")?;
/// let [gain, x] = program.signature() else { unreachable!() };
/// assert_eq!(gain.default().unwrap().as_slice::<f32>()?, [2.0]);
/// assert_eq!((x.name(), x.role(), x.dtype()), ("x", Role::InOut, DType::F32));
/// assert_eq!(x.shape(), ["n", "3"]);
/// # Ok::<(), lanevm::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Parameter {
    name: String,
    role: Role,
    dtype: DType,
    shape: Vec<String>,
    /// The declaration from its type on.
    spelling: String,
    default: Option<Scalar>,
    is_random: bool,
    pub(crate) decl: Decl,
    pub(crate) label: String,
}

impl Parameter {
    /// The name by which an argument is bound to it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What a result is called in [`Outputs`](crate::Outputs). That is its [name](Self::name), but for a result such as
    /// that of `x = 2 * x`, which as an argument is `x_out`.
    pub fn result_name(&self) -> &str {
        &self.label
    }

    /// How it is declared.
    #[inline]
    pub fn role(&self) -> Role {
        self.role
    }

    /// The element type. For a buffer that is declared `complex`, it is a complex one, and the shape lacks the last size.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Each size as the program spells it, such as `3`, `n` or `h-2`, or `?` for one that only the launch
    /// finds. Empty for a scalar.
    pub fn shape(&self) -> &[String] {
        &self.shape
    }

    /// The default of a `.param`, as an array of rank 0.
    pub fn default(&self) -> Option<Array> {
        self.default.map(Array::from_scalar)
    }

    /// Whether it is declared `= random`, so that a launch which is not given it draws a value of its own.
    pub fn is_random(&self) -> bool {
        self.is_random
    }
}

impl fmt::Display for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, ".{} {} {}", self.role.name(), self.name, self.spelling)
    }
}

/// All that [`Outputs`](crate::Outputs) keep of a program, so that they do not keep its weights.
#[derive(Debug)]
pub(crate) struct Interface {
    pub name: String,
    pub signature: Vec<Parameter>,
}

/// The declarations that take arguments, in order.
pub(crate) fn declarations(code: &Draft) -> impl Iterator<Item = Decl> {
    code.decls.iter().copied().filter(|&decl| match decl {
        Decl::Reg(reg) => code[reg].is_argument(),
        Decl::Buf(buf) => code[buf].kind.is_argument(),
    })
}

pub(crate) fn of(code: &Draft) -> Vec<Parameter> {
    let parameter = |decl: Decl| {
        let is_random = matches!(decl, Decl::Reg(reg) if code[reg].kind == RegisterKind::Seed);
        let (name, role, dtype, shape, spelling, default) = match decl {
            Decl::Reg(reg) => {
                let Register { name, ty, kind } = &code[reg];
                let default = if let RegisterKind::Param(default) = *kind { default } else { None };
                let value = if is_random { Some("random".into()) } else { default.map(text::print_literal) };
                let spelling = value.map_or(ty.to_string(), |value| format!("{ty} = {value}"));
                (name, Role::Param, (*ty).into(), Vec::new(), spelling, default)
            }
            Decl::Buf(buf) => {
                let buffer = &code[buf];
                let role = match buffer.kind {
                    BufferKind::In => Role::In,
                    BufferKind::InOut => Role::InOut,
                    _ => Role::Out,
                };
                let spell = |size| if buffer.kind.is_open() { "?".into() } else { text::print_size(code, size) };
                let mut shape: Vec<String> = buffer.shape.iter().map(spell).collect();
                let mut spelling = format!("{}[{}]", buffer.ty, shape.join(", "));
                if let Some(strides) = &buffer.strides {
                    spelling += &format!(" strides({})", strides.iter().map(spell).collect::<Vec<_>>().join(", "));
                }
                spelling += if buffer.complex { " complex" } else { "" };
                shape.truncate(buffer.host_rank());
                (&buffer.name, role, buffer.dtype(), shape, spelling, None)
            }
        };
        Parameter { name: name.clone(), role, dtype, shape, spelling, default, is_random, decl, label: name.clone() }
    };
    declarations(code).map(parameter).collect()
}
