//! A single typed value.

use crate::{Op, Type, meaning};
use serde::{Deserialize, Serialize};

/// A value of any [`Type`], held as its bits: zero-extended to 64, and 0 or 1 for `bool`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Scalar {
    ty: Type,
    bits: u64,
}

impl Scalar {
    /// The value whose low bytes are `bytes`, of which there are at most 8.
    #[inline]
    pub fn from_le_bytes(ty: Type, bytes: &[u8]) -> Scalar {
        let bits = match *bytes {
            [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
            [a, b, c, d, e, f, g, h] => u64::from_le_bytes([a, b, c, d, e, f, g, h]),
            _ => bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte)),
        };
        Scalar::from_bits(ty, bits)
    }

    /// Writes its little-endian bytes over and over, until `bytes` is full.
    pub fn fill(self, bytes: &mut [u8]) {
        let pattern = (self.bits * (u64::MAX / (u64::MAX >> (64 - 8 * self.ty.bytes())))).to_le_bytes();
        let (words, rest) = bytes.as_chunks_mut();
        words.fill(pattern);
        rest.iter_mut().zip(pattern).for_each(|(own, byte)| *own = byte);
    }

    /// The value whose bits are the low bits of `bits`. Any nonzero byte is `true`.
    #[inline]
    pub const fn from_bits(ty: Type, bits: u64) -> Scalar {
        let bits = bits & ty.mask();
        Scalar { ty, bits: if matches!(ty, Type::Bool) { (bits != 0) as u64 } else { bits } }
    }

    /// `value` converted to `ty` as `CVT` does.
    pub fn from_i64(ty: Type, value: i64) -> Scalar {
        Scalar::from_bits(Type::I64, value as u64).convert(ty)
    }

    /// `value` converted to `ty` as `CVT` does.
    pub fn from_f64(ty: Type, value: f64) -> Scalar {
        Scalar::from_bits(Type::F64, value.to_bits()).convert(ty)
    }

    /// This value converted to `to` as `CVT` does.
    pub fn convert(self, to: Type) -> Scalar {
        meaning::evaluate(Op::Cvt, to, &[self])
    }

    /// The value's type.
    #[inline]
    pub const fn ty(self) -> Type {
        self.ty
    }

    /// The value's bits, zero-extended.
    #[inline]
    pub const fn bits(self) -> u64 {
        self.bits
    }

    /// The exact value of an integer or `bool`. Of a float, its bits.
    #[inline]
    pub const fn to_i128(self) -> i128 {
        let unused = 64 - self.ty.bits();
        if self.ty.is_signed() { ((self.bits << unused) as i64 >> unused) as i128 } else { self.bits as i128 }
    }

    /// The value as `CVT.f64` gives it.
    pub fn to_f64(self) -> f64 {
        f64::from_bits(self.convert(Type::F64).bits)
    }
}
