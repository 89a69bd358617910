//! What each instruction computes, on one element. Constant folding and the interpreter both run this code.

mod convert;
mod element;

pub use element::{Bool, Element, float_remainder};

use crate::{Op, Scalar, Type, math};
use convert::Convert;
use element::{Float, Integer, Number};
use half::{bf16, f16};

/// Receives the meaning of an instruction as a function over plain Rust types, which the compiler can inline.
pub trait Visitor {
    /// What the visitor makes of the function.
    type Output;

    /// An instruction with one source.
    fn unary<A: Element, R: Element>(self, f: impl Fn(A) -> R + Copy + Send + Sync + 'static) -> Self::Output;

    /// An instruction with two sources.
    fn binary<A: Element, R: Element>(self, f: impl Fn(A, A) -> R + Copy + Send + Sync + 'static) -> Self::Output;

    /// `FMA` or `SEL`.
    fn ternary<P: Element, A: Element>(self, f: impl Fn(P, A, A) -> A + Copy + Send + Sync + 'static) -> Self::Output;
}

/// Runs `$body` with `$T` naming the Rust type of `$ty`, for the types listed.
macro_rules! with_type {
    ($ty:expr, $T:ident in [$($name:ident $rust:ty),*] => $body:expr) => {
        match $ty {
            $(Type::$name => {
                type $T = $rust;
                $body
            })*
            #[allow(unreachable_patterns)]
            other => unreachable!("the verifier admits no {other} here"),
        }
    };
    ($ty:expr, $T:ident: bits => $body:expr) => {
        with_type!($ty.unsigned(), $T in [U8 u8, U16 u16, U32 u32, U64 u64] => $body)
    };
    ($ty:expr, $T:ident: integer $(| $name:ident $rust:ty)* => $body:expr) => {
        with_type!($ty, $T in [I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64 $(, $name $rust)*] => $body)
    };
    ($ty:expr, $T:ident: any => $body:expr) => {
        with_type!($ty, $T: integer | F32 f32 | F64 f64 | F16 f16 | BF16 bf16 | Bool Bool => $body)
    };
}

/// Hands `visitor` the meaning of the basic instruction `op` on operand type `ty`. Only `CVT` uses `result`.
///
/// # Panics
/// If `op` is a math instruction, or does not take `ty`.
pub fn visit<V: Visitor>(op: Op, ty: Type, result: Type, visitor: V) -> V::Output {
    macro_rules! number {
        ($method:ident, $f:expr) => {
            with_type!(ty, T: integer | F32 f32 | F64 f64 => visitor.$method::<T, T>($f))
        };
    }
    macro_rules! float {
        ($method:ident, $f:expr) => {
            with_type!(ty, T in [F32 f32, F64 f64] => visitor.$method::<T, T>($f))
        };
    }
    macro_rules! compare {
        ($operator:tt) => {
            with_type!(if ty == Type::Bool { Type::U8 } else { ty }, T: integer | F32 f32 | F64 f64 => {
                visitor.binary(|a: T, b: T| Bool::from(a $operator b))
            })
        };
    }
    macro_rules! fits {
        ($method:ident) => {
            with_type!(ty, T: integer => visitor.binary(|a: T, b: T| Bool::from(a.$method(b).is_some())))
        };
    }
    match op {
        Op::Mov | Op::Bitcast => with_type!(ty, T: bits => visitor.unary(|a: T| a)),
        Op::Cvt => with_type!(ty, A: any => with_type!(result, R: any => visitor.unary(|a: A| R::narrow(a.widen())))),
        Op::Add => number!(binary, Number::add),
        Op::Sub => number!(binary, Number::sub),
        Op::Mul => number!(binary, Number::mul),
        Op::Div => number!(binary, Number::div),
        Op::Rem => number!(binary, Number::rem),
        Op::Min => number!(binary, Number::min),
        Op::Max => number!(binary, Number::max),
        Op::Neg => number!(unary, Number::neg),
        Op::Abs => number!(unary, Number::abs),
        Op::Fma => number!(ternary, Number::fma),
        Op::Sqrt => float!(unary, Float::sqrt),
        Op::Floor => float!(unary, Float::floor),
        Op::Ceil => float!(unary, Float::ceil),
        Op::Round => float!(unary, Float::round),
        Op::Trunc => float!(unary, Float::trunc),
        Op::Copysign => float!(binary, Float::copysign),
        Op::And => with_type!(ty, T: bits => visitor.binary(|a: T, b: T| a & b)),
        Op::Or => with_type!(ty, T: bits => visitor.binary(|a: T, b: T| a | b)),
        Op::Xor => with_type!(ty, T: bits => visitor.binary(|a: T, b: T| a ^ b)),
        Op::Not if ty == Type::Bool => visitor.unary(|a: Bool| Bool::from(!a.get())),
        Op::Not => with_type!(ty, T: bits => visitor.unary(|a: T| !a)),
        Op::Shl => with_type!(ty, T: bits => visitor.binary(<T as Integer>::shl)),
        Op::Shr => with_type!(ty, T: integer => visitor.binary(<T as Integer>::shr)),
        Op::Mulhi => with_type!(ty, T: integer => visitor.binary(<T as Integer>::mulhi)),
        Op::Popcnt => with_type!(ty, T: bits => visitor.unary(|a: T| a.count_ones() as T)),
        Op::Clz => with_type!(ty, T: bits => visitor.unary(|a: T| a.leading_zeros() as T)),
        Op::Eq => compare!(==),
        Op::Ne => compare!(!=),
        Op::Lt => compare!(<),
        Op::Le => compare!(<=),
        Op::Gt => compare!(>),
        Op::Ge => compare!(>=),
        Op::FitsAdd => fits!(checked_add),
        Op::FitsSub => fits!(checked_sub),
        Op::FitsMul => fits!(checked_mul),
        Op::Sel => with_type!(ty, T: bits => visitor.ternary(|p: Bool, a: T, b: T| if p.get() { a } else { b })),
        _ => unreachable!("{op:?} is defined by a recipe"),
    }
}

/// The value of any instruction on well-typed `sources`. `result` is the type of the destination.
///
/// # Panics
/// If the sources do not [type-check](Op::result_type).
pub fn evaluate(op: Op, result: Type, sources: &[Scalar]) -> Scalar {
    let ty = sources[sources.len() - 1].ty();
    if op.is_math() {
        return math::recipe(op, ty).evaluate(sources);
    }
    Scalar::from_bits(result, visit(op, ty, result, Apply(sources)))
}

struct Apply<'a>(&'a [Scalar]);

impl Apply<'_> {
    fn source<T: Element>(&self, position: usize) -> T {
        T::from_word(self.0[position].bits())
    }
}

impl Visitor for Apply<'_> {
    type Output = u64;

    fn unary<A: Element, R: Element>(self, f: impl Fn(A) -> R) -> u64 {
        f(self.source(0)).to_word()
    }

    fn binary<A: Element, R: Element>(self, f: impl Fn(A, A) -> R) -> u64 {
        f(self.source(0), self.source(1)).to_word()
    }

    fn ternary<P: Element, A: Element>(self, f: impl Fn(P, A, A) -> A) -> u64 {
        f(self.source(0), self.source(1), self.source(2)).to_word()
    }
}
