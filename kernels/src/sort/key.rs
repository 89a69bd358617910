//! Turns elements into signed integers that have their order, and back.

use super::Order;
use crate::code::Code;
use lanevm_isa::{Builder, Op, Operand, Reg, Scalar, Type};

impl Order {
    /// Signed, since vector units compare those.
    pub(super) fn key_type(self) -> Type {
        if self.ty.bits() == 64 { Type::I64 } else { Type::I32 }
    }

    pub(super) fn greatest_key(self) -> i64 {
        (self.key_type().mask() >> 1) as i64
    }

    pub(super) fn encode(self, b: &mut Builder, value: Operand) -> Reg {
        let ty = self.key_type();
        let key = if self.ty.is_float() {
            let zero = Scalar::from_f64(self.ty, 0.0).into();
            let value = if self.positions { b.compute("t", Op::Add, &[value, zero]).into() } else { value };
            let bits = b.convert("bits", Op::Bitcast, ty, value);
            let (number, nan) = (self.mirror(b, bits), b.compute("nan", Op::Ne, &[value, value]));
            b.compute("key", Op::Sel, &[nan.into(), Scalar::from_i64(ty, self.greatest_key()).into(), number.into()])
        } else {
            let bits = b.convert("key", Op::Cvt, ty, value);
            self.mirror(b, bits)
        };
        self.direct(b, key)
    }

    pub(super) fn decode(self, b: &mut Builder, key: Reg) -> Reg {
        let key = self.direct(b, key);
        let bits = self.mirror(b, key);
        if self.ty.is_float() { b.convert("value", Op::Bitcast, self.ty, bits) } else { b.cast(self.ty, bits) }
    }

    /// Goes from an element's bits to its rising key, or back.
    fn mirror(self, b: &mut Builder, bits: Reg) -> Reg {
        if self.ty.is_float() {
            let sign = b.binary("sign", Op::Shr, bits, i64::from(self.ty.bits()) - 1);
            let magnitude = b.binary("magnitude", Op::And, sign, self.greatest_key());
            b.binary("t", Op::Xor, bits, magnitude)
        } else if self.ty == self.key_type().unsigned() {
            b.binary("t", Op::Xor, bits, !self.greatest_key())
        } else {
            bits
        }
    }

    fn direct(self, b: &mut Builder, key: Reg) -> Reg {
        if self.descending { b.compute("key", Op::Not, &[key.into()]) } else { key }
    }
}
