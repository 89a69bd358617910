//! Patterns, and the names and operators that spell them.

#![allow(non_upper_case_globals)]

use crate::Primitive;
use lanevm_isa::{Op, RedOp, Scalar, Type};

/// What a pattern can tell a node by: its primitive, without axes, subscripts or values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Kind {
    Map(Op),
    Reduce(RedOp),
    Constant,
    IntegerPower,
    Require,
    View,
    Reshape,
    /// Only a variable matches it.
    Other,
}

impl Kind {
    pub(super) const COUNT: usize = Kind::Other.code() as usize + 1;

    pub(super) fn of(primitive: &Primitive) -> Kind {
        match *primitive {
            Primitive::Map(op) => Kind::Map(op),
            Primitive::Reduce(op, _) => Kind::Reduce(op),
            Primitive::Constant(_) => Kind::Constant,
            Primitive::IntegerPower => Kind::IntegerPower,
            Primitive::Require(_) => Kind::Require,
            Primitive::View(_) => Kind::View,
            Primitive::Reshape => Kind::Reshape,
            _ => Kind::Other,
        }
    }

    /// A number of its own, below [`COUNT`](Self::COUNT).
    #[inline]
    pub(super) const fn code(self) -> u8 {
        const MAPS: u8 = Op::ALL.len() as u8;
        const REST: u8 = MAPS + RedOp::ALL.len() as u8;
        match self {
            Kind::Map(op) => op as u8,
            Kind::Reduce(op) => MAPS + op as u8,
            Kind::Constant => REST,
            Kind::IntegerPower => REST + 1,
            Kind::Require => REST + 2,
            Kind::View => REST + 3,
            Kind::Reshape => REST + 4,
            Kind::Other => REST + 5,
        }
    }

    /// The kind that gives the same value with the first two sources exchanged: `x < y` is `y > x`.
    #[inline]
    pub fn mirrored(self) -> Option<Kind> {
        use Op::*;
        Some(Kind::Map(match self {
            Kind::Map(op @ (Add | Mul | Min | Max | Fma | And | Or | Xor | Mulhi | Eq | Ne)) => op,
            Kind::Map(Lt) => Gt,
            Kind::Map(Le) => Ge,
            Kind::Map(Gt) => Lt,
            Kind::Map(Ge) => Le,
            _ => return None,
        }))
    }
}

/// A name for a node. Where it is repeated, the node must be too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Variable(u8);

macro_rules! variables {
    ($doc:literal: $($name:ident $index:literal)*) => {
        $(#[doc = $doc] pub const $name: Variable = Variable($index);)*
    };
}

variables!("Matches any node.": x 0 y 1 z 2 p 3 q 4 r 5 u 6 v 7);
variables!("Matches any constant.": a 8 b 9 c 10 d 11);

impl Variable {
    pub(super) const COUNT: usize = 12;

    /// A number of its own.
    #[inline]
    pub fn index(self) -> usize {
        self.0.into()
    }

    /// Whether it matches constants only.
    #[inline]
    pub fn is_constant(self) -> bool {
        self.0 >= a.0
    }

    /// On the left: names the node that `pattern` matches.
    pub fn is(self, pattern: Pattern) -> Pattern {
        Pattern::Named(self, Box::new(pattern))
    }

    /// On the right: the view or reduction of this name, over another source.
    pub fn over(self, source: impl Into<Pattern>) -> Pattern {
        Pattern::Named(self, Box::new(source.into()))
    }
}

/// A tree of nodes, to be found or to be built.
#[derive(Clone, Debug, PartialEq)]
pub enum Pattern {
    /// A variable alone.
    Variable(Variable),
    /// The constant that [`literal`] gives for its type.
    Literal(f64),
    /// A node of this kind, and its sources.
    Node(Kind, Vec<Pattern>),
    /// See [`Variable::is`] and [`Variable::over`].
    Named(Variable, Box<Pattern>),
}

/// `value` in the type `ty`. An integer type has only whole numbers, which wrap: -1 is all ones, or `true`.
#[inline]
pub fn literal(value: f64, ty: Type) -> Option<Scalar> {
    match ty {
        Type::F64 => Some(Scalar::from_bits(ty, value.to_bits())),
        Type::F32 => Some(Scalar::from_bits(ty, (value as f32).to_bits().into())),
        Type::F16 | Type::BF16 => Some(Scalar::from_f64(ty, value)),
        _ => (value as i64 as f64 == value).then(|| Scalar::from_bits(ty, value as i64 as u64)),
    }
}

impl From<Variable> for Pattern {
    fn from(variable: Variable) -> Pattern {
        Pattern::Variable(variable)
    }
}

impl From<f64> for Pattern {
    fn from(value: f64) -> Pattern {
        Pattern::Literal(value)
    }
}

impl From<i32> for Pattern {
    fn from(value: i32) -> Pattern {
        Pattern::Literal(value.into())
    }
}

macro_rules! functions {
    ($($name:ident($($source:ident),*) = $kind:expr;)*) => {$(
        #[doc = concat!("A node of the kind `", stringify!($kind), "`.")]
        #[inline(never)]
        pub fn $name($($source: impl Into<Pattern>),*) -> Pattern {
            use Kind::*;
            Pattern::Node($kind, vec![$($source.into()),*])
        }
    )*};
}

functions! {
    cast(source) = Map(Op::Cvt);
    bitcast(source) = Map(Op::Bitcast);
    min(first, second) = Map(Op::Min);
    max(first, second) = Map(Op::Max);
    abs(source) = Map(Op::Abs);
    fma(first, second, addend) = Map(Op::Fma);
    sqrt(source) = Map(Op::Sqrt);
    copysign(magnitude, sign) = Map(Op::Copysign);
    eq(first, second) = Map(Op::Eq);
    ne(first, second) = Map(Op::Ne);
    lt(first, second) = Map(Op::Lt);
    le(first, second) = Map(Op::Le);
    select(condition, then, otherwise) = Map(Op::Sel);
    exp(source) = Map(Op::Exp);
    log(source) = Map(Op::Log);
    pow(base, exponent) = Map(Op::Pow);
    integer_power(base, exponent) = IntegerPower;
    require(source, condition) = Require;
    view(source) = View;
    reshape(source) = Reshape;
}

/// Any instruction, over all its sources.
#[inline(never)]
pub fn map<const N: usize>(op: Op, sources: [impl Into<Pattern>; N]) -> Pattern {
    Pattern::Node(Kind::Map(op), sources.map(Into::into).into())
}

/// A reduction along any axes.
#[inline(never)]
pub fn reduce(op: RedOp, source: impl Into<Pattern>) -> Pattern {
    Pattern::Node(Kind::Reduce(op), vec![source.into()])
}

macro_rules! operators {
    (@unary $this:ty: $($trait:ident $method:ident),*) => {$(
        impl std::ops::$trait for $this {
            type Output = Pattern;

            fn $method(self) -> Pattern {
                map(Op::$trait, [self])
            }
        }
    )*};
    (@each $($this:ty),*) => {$(
        operators!($this: Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, Rem rem Rem,
            BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor, Shl shl Shl, Shr shr Shr);
    )*};
    ($this:ty: $($trait:ident $method:ident $op:ident),*) => {
        operators!(@unary $this: Neg neg, Not not);
        $(impl<P: Into<Pattern>> std::ops::$trait<P> for $this {
            type Output = Pattern;

            fn $method(self, other: P) -> Pattern {
                map(Op::$op, [Pattern::from(self), other.into()])
            }
        }

        impl std::ops::$trait<$this> for i32 {
            type Output = Pattern;

            fn $method(self, other: $this) -> Pattern {
                Pattern::from(self).$method(other)
            }
        })*
    };
}

operators!(@each Variable, Pattern);
