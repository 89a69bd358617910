//! The element types of registers and buffers.

use serde::{Deserialize, Serialize};
use std::fmt;

/// An element type. The discriminant is its code in the binary form, so the order is fixed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Type {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    BF16,
    F32,
    F64,
}

use Type::*;

impl Type {
    /// Every type, by code.
    pub const ALL: [Type; 13] = [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64];

    /// The spelling in assembly text.
    pub const fn name(self) -> &'static str {
        ["bool", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f16", "bf16", "f32", "f64"][self as usize]
    }

    /// The type spelled `name`, in either letter case.
    pub fn from_name(name: &str) -> Option<Type> {
        Type::ALL.into_iter().find(|ty| ty.name().eq_ignore_ascii_case(name))
    }

    /// Bytes per element.
    #[inline]
    pub const fn bytes(self) -> usize {
        match self {
            Bool | I8 | U8 => 1,
            I16 | U16 | F16 | BF16 => 2,
            I32 | U32 | F32 => 4,
            I64 | U64 | F64 => 8,
        }
    }

    /// Bits per element.
    #[inline]
    pub const fn bits(self) -> u32 {
        self.bytes() as u32 * 8
    }

    /// A word with the low [`bits`](Self::bits) set.
    #[inline]
    pub const fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    /// Whether this is one of `i8` to `i64`.
    #[inline]
    pub const fn is_signed(self) -> bool {
        matches!(self, I8 | I16 | I32 | I64)
    }

    /// Whether this is one of `u8` to `u64`.
    pub const fn is_unsigned(self) -> bool {
        matches!(self, U8 | U16 | U32 | U64)
    }

    /// Whether this is a signed or unsigned integer; `bool` is not.
    #[inline]
    pub const fn is_integer(self) -> bool {
        self.is_signed() || self.is_unsigned()
    }

    /// Whether this is a float with arithmetic: `f32` or `f64`.
    #[inline]
    pub const fn is_float(self) -> bool {
        matches!(self, F32 | F64)
    }

    /// Whether this is a storage-only float: `f16` or `bf16`.
    pub const fn is_half(self) -> bool {
        matches!(self, F16 | BF16)
    }

    /// The signed integer of the same width.
    pub const fn signed(self) -> Type {
        [I8, I16, I32, I64][self.bytes().ilog2() as usize]
    }

    /// The unsigned integer of the same width.
    pub const fn unsigned(self) -> Type {
        [U8, U16, U32, U64][self.bytes().ilog2() as usize]
    }

    /// The least and greatest value of an integer type or `bool`.
    pub const fn limits(self) -> Option<(i128, i128)> {
        match self {
            Bool => Some((0, 1)),
            I8 | I16 | I32 | I64 => Some((-(1 << (self.bits() - 1)), (1 << (self.bits() - 1)) - 1)),
            U8 | U16 | U32 | U64 => Some((0, self.mask() as i128)),
            F16 | BF16 | F32 | F64 => None,
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
