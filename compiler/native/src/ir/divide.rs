//! Integer `DIV` and `REM`: rounding down, 0 for a zero divisor, and never a trap.

use super::{Builder, Prim, Value};
use lanevm_isa::analysis::Interval;
use lanevm_isa::{Op, Scalar, Type};

/// From here, the rounding errors of a quotient in `f32` could show.
const MAX_FLOAT_DIVIDEND: i128 = 1 << 21;

impl Builder {
    pub(super) fn divide(&mut self, a: Value, b: Value) -> Value {
        let ty = self.ty(a);
        let quotient = match self.as_constant(b).map(Scalar::to_i128) {
            Some(0) => return b,
            Some(divisor @ 1..) => return self.divide_by_constant(a, divisor as u64),
            _ if ty.lanes > 1 && ty.width <= 4 => self.divide_as_floats(a, b),
            _ if ty.lanes > 1 && self.target.avx512 => self.divide_words(a, b),
            _ => self.divide_in_hardware(a, b),
        };
        self.zero_where_zero(b, quotient)
    }

    pub(super) fn remainder(&mut self, a: Value, b: Value) -> Value {
        if let Some(divisor) = self.as_constant(b).filter(|b| b.to_i128() > 0 && b.bits().is_power_of_two()) {
            return self.with(Op::And, a, (divisor.bits() - 1) as i64);
        }
        let quotient = self.divide(a, b);
        let whole = self.mul(quotient, b);
        let rest = self.sub(a, whole);
        self.zero_where_zero(b, rest)
    }

    fn zero_where_zero(&mut self, divisor: Value, result: Value) -> Value {
        let (is_zero, zero) = (self.with(Op::Eq, divisor, 0), self.constant(self.ty(result), 0));
        self.select(is_zero, zero, result)
    }

    fn divide_by_constant(&mut self, a: Value, divisor: u64) -> Value {
        let elem = self.ty(a).elem;
        if divisor.is_power_of_two() {
            return self.with(Op::Shr, a, divisor.ilog2().into());
        } else if elem.bytes() == 1 {
            let wide = self.convert(a, if elem.is_signed() { Type::I16 } else { Type::U16 });
            let quotient = self.divide_by_constant(wide, divisor);
            return self.convert(quotient, elem);
        } else if let Some(quotient) = self.divide_small(a, divisor) {
            return quotient;
        } else if elem.is_signed() {
            // Complementing a negative dividend, and then the quotient, rounds down.
            let sign = self.with(Op::Shr, a, i64::from(elem.bits()) - 1);
            let folded = self.xor(a, sign);
            let range = self.range(a);
            self.bound(folded, Interval::new(0, range.hi.max(-1 - range.lo)));
            let folded = self.bitcast(folded, elem.unsigned());
            let quotient = self.divide_by_constant(folded, divisor);
            let quotient = self.bitcast(quotient, elem);
            return self.xor(quotient, sign);
        }
        // Multiply by 2^(width + shift) / divisor, rounded up. That has one bit too many, which the averaging supplies.
        let shift = divisor.ilog2() + 1;
        let magic = (((1 << shift) - u128::from(divisor)) << elem.bits()) / u128::from(divisor) + 1;
        let high = self.with(Op::Mulhi, a, magic as i64);
        let gap = self.sub(a, high);
        let half = self.with(Op::Shr, gap, 1);
        let mean = self.add(high, half);
        self.with(Op::Shr, mean, i64::from(shift) - 1)
    }

    /// Multiplies by 2^shift / divisor, rounded up, if the dividend is so small that the rounding cannot show.
    fn divide_small(&mut self, a: Value, divisor: u64) -> Option<Value> {
        let (elem, range, divisor) = (self.ty(a).elem, self.range(a), i128::from(divisor));
        let bits = Some(elem.bits()).filter(|&bits| range.lo >= 0 && (16..=32).contains(&bits))?;
        let magic = |shift: u32| ((1 << shift) - 1) / divisor + 1;
        let is_exact = |&shift: &u32| (magic(shift) * divisor - (1 << shift)) * range.hi < 1 << shift;
        let low = (1..bits).find(is_exact).filter(|&shift| magic(shift) * range.hi < 1 << bits);
        let high = (bits..2 * bits).find(is_exact).filter(|&shift| magic(shift) < 1 << bits);
        if low.is_none()
            && bits == 32
            && self.ty(a).lanes > 1
            && self.target.integer_idioms
            && range.hi < MAX_FLOAT_DIVIDEND
        {
            return Some(self.divide_by_reciprocal(a, divisor));
        }
        let (op, shift, dropped) =
            low.map(|shift| (Op::Mul, shift, 0)).or(high.map(|shift| (Op::Mulhi, shift, bits)))?;
        let unsigned = self.bitcast(a, elem.unsigned());
        let quotient = self.chain(unsigned, &[(op, magic(shift) as i64), (Op::Shr, (shift - dropped).into())]);
        Some(self.bitcast(quotient, elem))
    }

    /// Vectors have no high multiplication of 32 bits. `(a + 0.5) / divisor` is at least `0.5 / divisor` away from a whole
    /// number, which is more than two roundings can move it.
    fn divide_by_reciprocal(&mut self, a: Value, divisor: i128) -> Value {
        let (ty, signed) = (self.ty(a), self.bitcast(a, Type::I32));
        let [half, reciprocal] = [0.5, 1.0 / divisor as f64]
            .map(|value| self.constant(ty.of(Type::F32), Scalar::from_f64(Type::F32, value).bits()));
        let float = self.convert(signed, Type::F32);
        let centred = self.add(float, half);
        let quotient = self.mul(centred, reciprocal);
        let whole = self.prim(Prim::Truncate, ty.of(Type::I32), &[quotient]);
        self.bound(whole, Interval::new(0, self.range(a).hi / divisor));
        self.bitcast(whole, ty.elem)
    }

    /// A float with more than the integers' digits never rounds their quotient across a whole number.
    fn divide_as_floats(&mut self, a: Value, b: Value) -> Value {
        let ty = self.ty(a);
        let (float, digits) = if ty.width == 4 { (Type::F64, 52) } else { (Type::F32, 23) };
        let sides = [a, b].map(|value| self.convert(value, float));
        let quotient = self.compute(Op::Div, &sides);
        let floor = self.compute(Op::Floor, &[quotient]);
        // Adding this leaves the integer in the low bits, wrapped as the ISA wants of the least one divided by -1.
        let shifter = self.constant(ty.of(float), Scalar::from_i64(float, 3 << (digits - 1)).bits());
        let shifted = self.add(floor, shifter);
        let bits = self.bitcast(shifted, float.signed());
        self.convert(bits, ty.elem)
    }

    /// 64-bit lanes are nearly always small enough to be divided as floats.
    fn divide_words(&mut self, a: Value, b: Value) -> Value {
        let ty = self.ty(a);
        let sides = [a, b].map(|value| self.convert(value, Type::F64));
        let quotient = self.compute(Op::Div, &sides);
        let floor = self.compute(Op::Floor, &[quotient]);
        let whole = self.prim(Prim::Truncate, ty.of(Type::I64), &[floor]);
        let (usual, size) = (self.bitcast(whole, ty.elem), self.compute(Op::Abs, &[a]));
        // A divisor that does not convert exactly is larger than the dividend, and stays so.
        let limit = self.constant(ty, 1 << (f64::MANTISSA_DIGITS - 1));
        let unfit = self.below(limit, size);
        self.unless_any(unfit, usual, |this| this.divide_in_hardware(a, b))
    }

    fn divide_in_hardware(&mut self, a: Value, b: Value) -> Value {
        let ty = self.ty(a);
        let one = self.constant(ty, 1);
        if ty.elem.is_unsigned() {
            let safe = self.compute(Op::Max, &[b, one]);
            return self.prim(Prim::Quotient, ty, &[a, safe]);
        }
        let (is_zero, negates) = (self.with(Op::Eq, b, 0), self.with(Op::Eq, b, -1));
        let would_trap = self.or(is_zero, negates);
        let safe = self.select(would_trap, one, b);
        let truncated = self.prim(Prim::Quotient, ty, &[a, safe]);
        let whole = self.mul(truncated, safe);
        let signs = self.xor(a, safe);
        let (inexact, negative) = (self.ne(whole, a), self.with(Op::Lt, signs, 0));
        let rounded_up = self.and(inexact, negative);
        let (lower, negated) = (self.sub(truncated, one), self.compute(Op::Neg, &[a]));
        let floor = self.select(rounded_up, lower, truncated);
        self.select(negates, negated, floor)
    }
}
