//! The parsed text: statements whose names are not yet resolved and whose literals have no type.

use super::error::{Span, quote};
use crate::{Data, Op, RedOp, Scalar, SizeOp, Type};
use std::fmt;

/// One mention of a name.
#[derive(Clone, Copy)]
pub(super) struct Name<'a> {
    /// As written, without the backticks around it. Backticks inside are still doubled.
    pub key: &'a str,
    pub span: Span,
}

impl Name<'_> {
    pub fn text(self) -> String {
        self.key.replace("``", "`")
    }
}

impl fmt::Display for Name<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&quote(self.key))
    }
}

pub(super) enum Value<'a> {
    Name(Name<'a>),
    /// With its sign.
    Literal(String, Span),
}

impl Value<'_> {
    pub fn span(&self) -> Span {
        match self {
            Value::Name(name) => name.span,
            Value::Literal(_, span) => *span,
        }
    }
}

pub(super) enum SizeExpr<'a> {
    Literal(i64),
    Name(Name<'a>),
    Binary(SizeOp, Box<[SizeExpr<'a>; 2]>),
}

/// `scale * factor * name`.
pub(super) struct Product<'a> {
    pub scale: i64,
    pub factor: Option<Name<'a>>,
    pub name: Name<'a>,
}

/// A subscript or a bound.
#[derive(Default)]
pub(super) struct Sum<'a> {
    pub products: Vec<Product<'a>>,
    pub constant: i64,
}

pub(super) struct Element<'a> {
    pub buffer: Name<'a>,
    pub subscripts: Vec<Sum<'a>>,
    pub span: Span,
}

/// `NAME TYPE[SIZES]`.
pub(super) struct Shaped<'a> {
    pub name: Name<'a>,
    pub ty: Type,
    pub shape: Vec<SizeExpr<'a>>,
}

/// What follows the `=` of a `.const`.
pub(super) struct Elements {
    pub data: Data,
    /// The length of the lists at each depth. Empty unless lists are nested.
    pub nesting: Vec<usize>,
    pub span: Span,
}

pub(super) enum Storage<'a> {
    In,
    InOut,
    Out,
    Local,
    /// An `.out` or a `.local` whose sizes are `?`. Its shape holds zeros.
    Open {
        is_output: bool,
    },
    Const(Elements),
    View {
        of: Name<'a>,
        offset: SizeExpr<'a>,
    },
}

/// What may follow the sizes of an argument.
#[derive(Default)]
pub(super) struct Layout<'a> {
    pub strides: Option<Vec<SizeExpr<'a>>>,
    pub complex: bool,
}

pub(super) struct Compute<'a> {
    pub op: Op,
    pub suffix: Option<Type>,
    /// A conversion's second suffix.
    pub from: Option<Type>,
    pub dst: Name<'a>,
    pub sources: Vec<Value<'a>>,
}

pub(super) struct Call<'a> {
    pub results: Vec<Name<'a>>,
    pub function: Name<'a>,
    pub arguments: Vec<Value<'a>>,
}

pub(super) enum Action<'a> {
    Param {
        name: Name<'a>,
        ty: Type,
        default: Option<Scalar>,
    },
    Seed(Name<'a>),
    Size {
        name: Name<'a>,
        value: SizeExpr<'a>,
    },
    Buffer(Shaped<'a>, Storage<'a>, Layout<'a>),
    Compute(Compute<'a>),
    Load {
        suffix: Option<Type>,
        dst: Name<'a>,
        from: Element<'a>,
    },
    /// `STG`, or `RED` into an element if there is an operator.
    Store {
        op: Option<RedOp>,
        suffix: Option<Type>,
        to: Element<'a>,
        value: Value<'a>,
    },
    Reduce {
        op: RedOp,
        suffix: Option<Type>,
        target: Name<'a>,
        value: Value<'a>,
    },
    Trim {
        buffer: Name<'a>,
        len: Sum<'a>,
    },
    Loop {
        parallel: bool,
        index: Name<'a>,
        lo: Sum<'a>,
        hi: Sum<'a>,
        step: i64,
        step_factor: Option<Name<'a>>,
        body: Vec<Statement<'a>>,
    },
    If {
        condition: Value<'a>,
        then: Vec<Statement<'a>>,
        otherwise: Vec<Statement<'a>>,
    },
    While {
        condition: Value<'a>,
        body: Vec<Statement<'a>>,
    },
    /// `BREAK` if it `leaves` the outermost of its loops, or else `CONTINUE`.
    Jump {
        leaves: bool,
        condition: Value<'a>,
        loops: u8,
    },
    Subscript {
        dst: Name<'a>,
        sources: [Value<'a>; 2],
        what: String,
    },
    Assert(Value<'a>, String),
    Call(Call<'a>),
}

pub(super) struct Statement<'a> {
    pub line: u32,
    /// Not counting the blocks inside.
    pub span: Span,
    pub action: Action<'a>,
}

pub(super) enum Argument<'a> {
    Scalar(Name<'a>, Type),
    Buffer(Shaped<'a>),
}

impl<'a> Argument<'a> {
    pub fn name(&self) -> Name<'a> {
        let (Argument::Scalar(name, _) | Argument::Buffer(Shaped { name, .. })) = *self;
        name
    }
}

pub(super) struct Definition<'a> {
    pub line: u32,
    /// The `.func` line.
    pub span: Span,
    pub name: Name<'a>,
    pub arguments: Vec<Argument<'a>>,
    pub results: Vec<Name<'a>>,
    pub body: Vec<Statement<'a>>,
}

impl<'a> Definition<'a> {
    pub fn buffers(&self) -> impl Iterator<Item = &Shaped<'a>> {
        self.arguments.iter().filter_map(|argument| match argument {
            Argument::Buffer(shaped) => Some(shaped),
            Argument::Scalar(..) => None,
        })
    }
}

/// What stands at the top level.
pub(super) enum Item<'a> {
    Statement(Statement<'a>),
    Function(Definition<'a>),
}
