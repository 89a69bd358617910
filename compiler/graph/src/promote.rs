//! NumPy 2's type promotion.

use crate::GraphError;
use crate::tensor::Value;
use lanevm_isa::Type;

/// Whether `ty` is any float, the storage-only ones included.
pub(crate) fn is_real(ty: Type) -> bool {
    ty.is_float() || ty.is_half()
}

/// The least float that holds every value of `ty`, or `f64` if none does.
pub(crate) fn least_float(ty: Type) -> Type {
    match ty.bytes() {
        _ if is_real(ty) => ty,
        1 => Type::F16,
        2 => Type::F32,
        _ => Type::F64,
    }
}

/// The least type that holds the values of both.
fn promote(a: Type, b: Type) -> Type {
    let (narrow, wide) = if (a.bytes(), is_real(a)) <= (b.bytes(), is_real(b)) { (a, b) } else { (b, a) };
    match (narrow, wide) {
        _ if a == b => a,
        (Type::Bool, other) | (other, Type::Bool) => other,
        _ if is_real(wide) && narrow.bytes() < wide.bytes() => wide,
        _ if narrow.is_half() && wide.is_half() => Type::F32,
        _ if is_real(a) || is_real(b) => promote(least_float(a), least_float(b)),
        _ if a.is_signed() == b.is_signed() || (wide.is_signed() && narrow.bytes() < wide.bytes()) => wide,
        _ => [Type::I16, Type::I32, Type::I64, Type::F64][wide.bytes().ilog2() as usize],
    }
}

/// The type that operands share. A weak one counts only if it is of a higher kind than every array.
pub(crate) fn common_type(values: &[&Value]) -> Type {
    let kind = |ty: Type| u8::from(ty != Type::Bool) + u8::from(is_real(ty));
    let types = values.iter().filter(|value| !value.is_weak()).map(|value| value.ty());
    // Floats first: `f32` holds both `i16` and `u16`, but not the `i32` that those two would make.
    let arrays = types.clone().filter(|&ty| is_real(ty)).chain(types).fold(Type::Bool, promote);
    match values.iter().filter(|value| value.is_weak()).map(|value| kind(value.ty())).max() {
        Some(weak) if weak > kind(arrays) => [Type::Bool, Type::I64, Type::F64][usize::from(weak)],
        _ => arrays,
    }
}

/// Whether NumPy stores `from` in an array of `to` without being told to: within a kind, or into a higher one.
pub(crate) fn keeps_kind(from: Type, to: Type) -> bool {
    let kind = |ty: Type| (is_real(ty), ty.is_signed(), ty != Type::Bool);
    kind(from) <= kind(to)
}

/// How an element-wise operation chooses the type that it computes in.
#[derive(Clone, Copy)]
pub(crate) enum Rule {
    /// The common type.
    Common,
    /// The common type, which must not be `bool`; the text says what to write instead.
    NotBool(&'static str),
    /// The common type, with `bool` as `i8`.
    Number,
    /// The least float that holds each operand.
    Float,
    /// The common type if that is a float, else `f64`.
    Quotient,
    /// The common type, which must not be a float.
    Bits,
    /// As `Bits`, with `bool` as `i8`.
    Integer,
    /// `bool`.
    Truth,
}

impl Rule {
    pub fn apply(self, values: &[&Value]) -> Result<Type, GraphError> {
        let common = common_type(values);
        Ok(match self {
            Rule::NotBool(advice) if common == Type::Bool => {
                return Err(GraphError::types(format!("not defined for bool; {advice}")));
            }
            Rule::Bits | Rule::Integer if is_real(common) => {
                let types: Vec<&str> = values.iter().map(|value| value.ty().name()).collect();
                return Err(GraphError::types(format!(
                    "needs integers or bool of a common type, not {}",
                    types.join(" and ")
                )));
            }
            Rule::Number | Rule::Integer if common == Type::Bool => Type::I8,
            Rule::Float if !is_real(common) => {
                let own = |value: &&Value| least_float(if value.is_weak() { common } else { value.ty() });
                values.iter().map(own).fold(Type::F16, promote)
            }
            Rule::Quotient if !is_real(common) => Type::F64,
            Rule::Truth => Type::Bool,
            _ => common,
        })
    }
}
