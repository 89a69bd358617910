//! `CVT` between floats and integers.
//!
//! Only AVX-512 has a vector form for 64 bits, and such values are nearly always small. So elsewhere a vector goes through `i32`, and
//! lane by lane only if some lane does not fit.

use super::{Builder, Prim, Scope, Value};
use lanevm_isa::analysis::Interval;
use lanevm_isa::{Op, Scalar, Type};

/// No zero point of one or two bytes is greater in magnitude.
const MAX_OFFSET: i128 = 1 << 16;

impl Builder {
    fn with_float(&mut self, op: Op, a: Value, literal: f64) -> Value {
        self.with(op, a, Scalar::from_f64(self.ty(a).elem, literal).bits() as i64)
    }

    /// `usual`, unless any lane of the mask `unfit` is true; then what `general` gives.
    pub(super) fn unless_any(
        &mut self,
        unfit: Value,
        usual: Value,
        general: impl FnOnce(&mut Builder) -> Value,
    ) -> Value {
        let any = self.any(unfit);
        let open = self.begin_if(any, Scope::Cold, &[usual]);
        let result = general(self);
        self.end_if(open, &[result])[0]
    }

    pub(super) fn integer_to_float(&mut self, value: Value, to: Type) -> Value {
        let ty = self.ty(value);
        if ty.lanes == 1 || ty.width < 8 || self.target.avx512 {
            return self.any_integer_to_float(value, to);
        }
        let narrow = self.convert(value, Type::I32);
        let usual = self.convert(narrow, to);
        let shifted = self.with(Op::Add, value, if ty.elem.is_signed() { 1 << 31 } else { 0 });
        let unfit = self
            .chain(shifted, &[(Op::And, if ty.elem.is_signed() { !0xffff_ffff } else { !0x7fff_ffff }), (Op::Ne, 0)]);
        self.unless_any(unfit, usual, |this| this.any_integer_to_float(value, to))
    }

    fn any_integer_to_float(&mut self, value: Value, to: Type) -> Value {
        let (ty, result) = (self.ty(value), self.ty(value).of(to));
        if self.target.full_conversions || ty.elem.is_signed() || (self.target.avx512 && ty.lanes > 1) {
            self.prim(Prim::Isa(Op::Cvt), result, &[value])
        } else if ty.elem == Type::U32 {
            // Each half is exact, and `FMA` rounds their sum once.
            let [high, low] = [(Op::Shr, 16), (Op::And, 0xffff)].map(|(op, literal)| {
                let half = self.with(op, value, literal);
                let half = self.bitcast(half, Type::I32);
                self.convert(half, to)
            });
            let scale = self.constant(result, Scalar::from_i64(to, 1 << 16).bits());
            self.compute(Op::Fma, &[high, scale, low])
        } else {
            // Halving with the lost bit kept does not change how it rounds.
            let (half, lost) = (self.with(Op::Shr, value, 1), self.with(Op::And, value, 1));
            let (half, signed) = (self.or(half, lost), self.bitcast(value, Type::I64));
            let (half, huge) = (self.bitcast(half, Type::I64), self.with(Op::Lt, signed, 0));
            let chosen = self.select(huge, half, signed);
            let converted = self.any_integer_to_float(chosen, to);
            let doubled = self.add(converted, converted);
            self.select(huge, doubled, converted)
        }
    }

    /// A float as an `i32` within the limits of `to`, which is narrower than that.
    pub(super) fn float_to_narrow(&mut self, value: Value, to: Type) -> Value {
        let (ty, (least, greatest)) = (self.ty(value), to.limits().unwrap_or_default());
        if self.target.full_conversions {
            let whole = self.convert(value, Type::I32);
            return self.chain(whole, &[(Op::Max, least as i64), (Op::Min, greatest as i64)]);
        }
        if let Some((unrounded, offset)) = self.rounded_with_offset(value) {
            return self.quantised(unrounded, offset, to);
        }
        let [low, high, zero] =
            [least, greatest, 0].map(|limit| self.constant(ty, Scalar::from_f64(ty.elem, limit as f64).bits()));
        // This makes NaN the least value, which is right for an unsigned type.
        let raised = self.prim(Prim::Greater, ty, &[value, low]);
        let mut clamped = self.prim(Prim::Lesser, ty, &[raised, high]);
        if to.is_signed() {
            let is_number = self.compute(Op::Eq, &[value, value]);
            clamped = self.select(is_number, clamped, zero);
        }
        let whole = self.prim(Prim::Truncate, ty.of(Type::I32), &[clamped]);
        self.bound(whole, Interval::new(least, greatest))
    }

    /// If the vector `value` is `ROUND` of an `f32` plus a small integer: that float, and the integer as an `i32`.
    fn rounded_with_offset(&mut self, value: Value) -> Option<(Value, Value)> {
        let ty = Some(self.ty(value)).filter(|ty| ty.lanes > 1 && ty.elem == Type::F32)?;
        let Some(sides) = self.sources_of(Op::Add, value) else {
            return Some((self.sources_of(Op::Round, value)?[0], self.constant(ty.of(Type::I32), 0)));
        };
        let (unrounded, scalar) = (self.sources_of(Op::Round, sides[0])?[0], self.unsplat(sides[1])?);
        let offset = match self.as_constant(scalar).map(Scalar::to_f64) {
            Some(number) => (number.fract() == 0.0).then(|| self.word(number as i64))?,
            None => Some(self.sources_of(Op::Cvt, scalar)?[0]).filter(|&source| self.ty(source).elem.is_integer())?,
        };
        self.range(offset).within(Interval::new(-MAX_OFFSET, MAX_OFFSET)).then_some(())?;
        let offset = self.convert(offset, Type::I32);
        Some((unrounded, self.splat(offset, ty.of(Type::I32))))
    }

    /// `ROUND(unrounded) + offset` within the limits of `to`. The sum and the limits are taken on integers, where a later
    /// narrowing does the limits' work.
    fn quantised(&mut self, unrounded: Value, offset: Value, to: Type) -> Value {
        let (ty, (least, greatest), far) = (self.ty(unrounded), to.limits().unwrap_or_default(), 4 * MAX_OFFSET);
        let [low, high] = [-far, far].map(|limit| self.constant(ty, Scalar::from_i64(ty.elem, limit as i64).bits()));
        // NaN passes, and like all that is far below it gives the least `i32`, to which only a positive offset may be added.
        let mut within = self.prim(Prim::Lesser, ty, &[high, unrounded]);
        if self.range(offset).lo < 0 {
            within = self.prim(Prim::Greater, ty, &[within, low]);
        }
        let whole = self.prim(Prim::Nearest, ty.of(Type::I32), &[within]);
        let mut sum = self.add(whole, offset);
        if to.is_signed() {
            let (is_number, zero) = (self.compute(Op::Eq, &[unrounded, unrounded]), self.constant(self.ty(sum), 0));
            sum = self.select(is_number, sum, zero);
        }
        self.chain(sum, &[(Op::Max, least as i64), (Op::Min, greatest as i64)])
    }

    pub(super) fn float_to_integer(&mut self, value: Value, to: Type) -> Value {
        let ty = self.ty(value);
        if ty.lanes == 1 || to.bits() < 64 || self.target.avx512 {
            return self.float_to_any_integer(value, to);
        }
        let narrow = self.float_to_any_integer(value, Type::I32);
        let narrow = if to.is_signed() { narrow } else { self.with(Op::Max, narrow, 0) };
        let (usual, magnitude) = (self.convert(narrow, to), self.compute(Op::Abs, &[value]));
        let unfit = self.with_float(Op::Ge, magnitude, 2_f64.powi(31));
        self.unless_any(unfit, usual, |this| this.float_to_any_integer(value, to))
    }

    fn float_to_any_integer(&mut self, value: Value, to: Type) -> Value {
        let result = self.ty(value).of(to);
        if self.target.full_conversions {
            return self.prim(Prim::Isa(Op::Cvt), result, &[value]);
        }
        let half_range = 2_f64.powi(to.bits() as i32 - 1);
        let large = self.with_float(Op::Ge, value, half_range);
        if to.is_signed() {
            let (truncated, is_number) =
                (self.prim(Prim::Truncate, result, &[value]), self.compute(Op::Eq, &[value, value]));
            let [greatest, zero] = [to.mask() >> 1, 0].map(|bits| self.constant(result, bits));
            let saturated = self.select(large, greatest, truncated);
            return self.select(is_number, saturated, zero);
        }
        let lowered = self.with_float(Op::Sub, value, half_range);
        let chosen = self.select(large, lowered, value);
        let signed = self.float_to_any_integer(chosen, to.signed());
        let low = self.with(Op::Max, signed, 0);
        let high = self.with(Op::Or, low, 1 << (to.bits() - 1));
        let joined = self.select(large, high, low);
        self.bitcast(joined, to)
    }
}
