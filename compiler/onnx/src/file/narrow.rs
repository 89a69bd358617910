//! The integer types of under 8 bits, whose elements fill each byte from its low bits up.

use lanevm_graph::{Tensor, import};
use lanevm_isa::DType;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Narrow {
    /// 2 or 4.
    pub bits: usize,
    pub signed: bool,
}

impl Narrow {
    /// The type that has this code, if it is a narrow one.
    pub fn of(code: impl Into<i64>) -> Option<Narrow> {
        match code.into() {
            code @ (21 | 22) => Some(Narrow { bits: 4, signed: code == 22 }),
            code @ (25 | 26) => Some(Narrow { bits: 2, signed: code == 26 }),
            _ => None,
        }
    }

    /// The type of an element that has a byte to itself.
    pub fn dtype(self) -> DType {
        if self.signed { DType::I8 } else { DType::U8 }
    }

    pub fn per_byte(self) -> usize {
        8 / self.bits
    }

    /// The low bits of `bytes`, as numbers of this type.
    pub fn wrapped(self, bytes: &Tensor) -> Tensor {
        (import::bitcast(bytes, self.dtype()) << (8 - self.bits)) >> (8 - self.bits)
    }

    /// The nearest numbers of this type.
    pub fn saturated(self, bytes: &Tensor) -> Tensor {
        let least = if self.signed { -(1 << (self.bits - 1)) } else { 0 };
        bytes.clip(least, least + (1 << self.bits) - 1)
    }

    /// The elements that `packed`, which is of `u8`, holds along its last axis.
    pub fn unpacked(self, packed: &Tensor) -> Tensor {
        let Some((last, others)) = packed.shape().and_then(<[_]>::split_last) else { return packed.clone() };
        let shifts = Tensor::arange(0, 8, self.bits as i64).astype(DType::U8);
        self.wrapped(&(packed.expand_dims(-1) >> shifts)).reshape([others, &[last * self.per_byte()]].concat())
    }
}
