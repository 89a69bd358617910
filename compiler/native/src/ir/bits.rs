//! Shifts, `MULHI` and bit counts, in terms of what vector units have.

use super::{Builder, Prim, Value};
use lanevm_isa::{Op, Type};

/// The integer that is twice as wide, with the same signedness.
fn doubled(ty: Type) -> Option<Type> {
    let wider =
        |other: &Type| other.is_integer() && other.bits() == 2 * ty.bits() && other.is_signed() == ty.is_signed();
    Type::ALL.into_iter().find(wider)
}

impl Builder {
    pub(super) fn shift(&mut self, op: Op, a: Value, count: Value) -> Value {
        let ty = self.ty(a);
        let prim = if op == Op::Shl { Prim::ShiftLeft } else { Prim::ShiftRight };
        let count = self.unsplat(count).unwrap_or(count);
        let least_width = if self.target.avx512 { 2 } else { 4 };
        if let Some(wider) = doubled(ty.elem).filter(|_| self.ty(count).lanes > 1 && ty.width < least_width) {
            let [a, count] = [a, count].map(|value| self.convert(value, wider));
            let shifted = self.shift(op, a, count);
            return self.convert(shifted, ty.elem);
        }
        let [width, last] = [0, 1].map(|less| self.constant(self.ty(count), u64::from(ty.elem.bits()) - less));
        let inside = self.below(count, width);
        let count = self.select(inside, count, last);
        let shifted = if self.as_word(count) == Some(0) { a } else { self.prim(prim, ty, &[a, count]) };
        if op == Op::Shr && ty.elem.is_signed() {
            return shifted;
        }
        let inside = if self.ty(inside).lanes == ty.lanes { inside } else { self.splat(inside, ty.mask()) };
        let zero = self.constant(ty, 0);
        self.select(inside, shifted, zero)
    }

    pub(super) fn multiply_high(&mut self, a: Value, b: Value) -> Value {
        let ty = self.ty(a);
        if ty.lanes > 1 && ty.width == 8 && self.target.avx512 {
            return self.multiply_high_by_halves(a, b);
        }
        let Some(double) = doubled(ty.elem).filter(|_| ty.lanes == 1 || ty.width != 2) else {
            return self.prim(Prim::Isa(Op::Mulhi), ty, &[a, b]);
        };
        let [a, b] = [a, b].map(|value| self.convert(value, double));
        let product = self.mul(a, b);
        let product = self.bitcast(product, double.unsigned());
        let high = self.with(Op::Shr, product, ty.elem.bits().into());
        self.convert(high, ty.elem)
    }

    /// Long multiplication of 64-bit lanes, in digits of 32 bits.
    fn multiply_high_by_halves(&mut self, a: Value, b: Value) -> Value {
        const DIGIT: i64 = 0xffff_ffff;
        let (elem, sides) = (self.ty(a).elem, [a, b].map(|side| self.bitcast(side, Type::U64)));
        let [[a_low, a_high], [b_low, b_high]] =
            sides.map(|side| [self.with(Op::And, side, DIGIT), self.with(Op::Shr, side, 32)]);
        let lowest = self.mul(a_low, b_low);
        let carry = self.with(Op::Shr, lowest, 32);
        let first = self.compute(Op::Fma, &[a_high, b_low, carry]);
        let (kept, carry) = (self.with(Op::And, first, DIGIT), self.with(Op::Shr, first, 32));
        let second = self.compute(Op::Fma, &[a_low, b_high, kept]);
        let (highest, carry) = (self.compute(Op::Fma, &[a_high, b_high, carry]), self.with(Op::Shr, second, 32));
        let sum = self.add(highest, carry);
        let mut high = self.bitcast(sum, elem);
        // Taken as unsigned, a negative factor is 2^64 too large.
        for [negative, other] in [[a, b], [b, a]].into_iter().filter(|_| elem.is_signed()) {
            let sign = self.with(Op::Shr, negative, 63);
            let excess = self.and(sign, other);
            high = self.sub(high, excess);
        }
        high
    }

    /// Adds neighbouring fields of 1, 2 and 4 bits, and then the bytes.
    pub(super) fn count_ones(&mut self, a: Value) -> Value {
        let elem = self.ty(a).elem;
        let mut sums = self.bitcast(a, elem.unsigned());
        for (field, even) in [(1, 0x5555_5555_5555_5555), (2, 0x3333_3333_3333_3333), (4, 0x0f0f_0f0f_0f0f_0f0f)] {
            let (low, high) = (self.with(Op::And, sums, even), self.chain(sums, &[(Op::Shr, field), (Op::And, even)]));
            sums = self.add(low, high);
        }
        for field in [8, 16, 32].into_iter().filter(|&field| field < elem.bits()) {
            let high = self.with(Op::Shr, sums, field.into());
            sums = self.add(sums, high);
        }
        let count = self.with(Op::And, sums, 0xff);
        self.bitcast(count, elem)
    }

    /// Copies the highest set bit into all below it, and counts the bits that stay clear.
    pub(super) fn count_leading_zeros(&mut self, a: Value) -> Value {
        let elem = self.ty(a).elem;
        let mut smeared = self.bitcast(a, elem.unsigned());
        for step in 0..elem.bits().ilog2() {
            let lower = self.with(Op::Shr, smeared, 1 << step);
            smeared = self.or(smeared, lower);
        }
        let clear = self.not(smeared);
        let count = self.count_ones(clear);
        self.bitcast(count, elem)
    }
}
