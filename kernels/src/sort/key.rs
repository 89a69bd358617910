//! Turns elements into signed integers that have their order, and back.

use super::Order;
use crate::code::Code;
use lanevm_isa::{Builder, Op, Operand, Reg, Scalar, Type};

/// The greatest value of the signed integer type `ty`.
pub(super) fn greatest(ty: Type) -> i64 {
    (ty.mask() >> 1) as i64
}

impl Order {
    /// As wide as an element. Signed, since vector units compare those.
    pub(super) fn key_type(self) -> Type {
        [Type::I8, Type::I16, Type::I32, Type::I64][self.ty.bytes().ilog2() as usize]
    }

    pub(super) fn is_real(self) -> bool {
        self.ty.is_float() || self.ty.is_half()
    }

    pub(super) fn encode(self, b: &mut Builder, value: Operand) -> Reg {
        let ty = self.key_type();
        let bits = b.convert("bits", if self.is_real() { Op::Bitcast } else { Op::Cvt }, ty, value);
        let mut key = self.mirror(b, bits);
        if self.is_real() {
            if self.positions {
                // Negative numbers move up by one, so that -0 meets +0.
                let sign = self.sign(b, bits);
                key = b.binary("key", Op::Sub, key, sign);
            }
            let magnitude = b.binary("magnitude", Op::And, bits, greatest(ty));
            let nan = b.binary("nan", Op::Gt, magnitude, Scalar::from_f64(self.ty, f64::INFINITY).bits() as i64);
            key = b.select("key", nan, greatest(ty), key);
        }
        self.direct(b, key)
    }

    pub(super) fn decode(self, b: &mut Builder, key: Reg) -> Reg {
        let key = self.direct(b, key);
        let bits = self.mirror(b, key);
        if self.is_real() { b.convert("value", Op::Bitcast, self.ty, bits) } else { b.cast(self.ty, bits) }
    }

    /// For real elements, an `f32` or `f64` that rises with the key and is spread as the elements are.
    pub(super) fn as_float(self, b: &mut Builder, key: Reg) -> Reg {
        let value = Order { descending: false, ..self }.decode(b, key);
        if self.ty.is_half() { b.cast(Type::F32, value) } else { value }
    }

    /// Goes from an element's bits to its rising key, or back.
    fn mirror(self, b: &mut Builder, bits: Reg) -> Reg {
        if self.is_real() {
            let sign = self.sign(b, bits);
            let flipped = b.binary("flipped", Op::And, sign, greatest(self.key_type()));
            b.binary("t", Op::Xor, bits, flipped)
        } else if self.ty.is_unsigned() {
            b.binary("t", Op::Xor, bits, !greatest(self.key_type()))
        } else {
            bits
        }
    }

    /// -1 if the top bit is set, and otherwise 0.
    fn sign(self, b: &mut Builder, bits: Reg) -> Reg {
        b.binary("sign", Op::Shr, bits, i64::from(self.ty.bits()) - 1)
    }

    fn direct(self, b: &mut Builder, key: Reg) -> Reg {
        if self.descending { b.compute("key", Op::Not, &[key.into()]) } else { key }
    }
}
