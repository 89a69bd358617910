//! `CVT` and `BITCAST` between any two types, in terms of the conversions that machines have.

use super::{Builder, Prim, Ty, Value};
use lanevm_isa::{Op, Scalar, Type};

const F32_INFINITY: i64 = 0x7f80_0000;
const F32_MAGNITUDE: i64 = 0x7fff_ffff;
const HALF_MAGNITUDE: i64 = 0x7fff;
const F16_INFINITY: i64 = 0x7c00;
/// The fraction bits that `f32` has beyond `f16`'s.
const F16_SHIFT: i64 = 13;
/// The difference between the exponent biases of `f32` and `f16`, in an `f32`'s exponent field.
const F16_REBIAS: i64 = (127 - 15) << 23;

impl Builder {
    pub fn bitcast(&mut self, value: Value, to: Type) -> Value {
        let value = self.sources_of(Op::Bitcast, value).map_or(value, |sources| sources[0]);
        let ty = self.ty(value).of(to);
        match self.as_constant(value) {
            _ if self.ty(value) == ty => value,
            Some(constant) => self.constant(ty, constant.bits()),
            None if to.is_integer() && self.ty(value).elem.is_integer() => {
                let cast = self.prim(Prim::Isa(Op::Bitcast), ty, &[value]);
                self.bound(cast, self.range(value))
            }
            None => self.prim(Prim::Isa(Op::Bitcast), ty, &[value]),
        }
    }

    /// Gives a mask the width of `to`. Any other value already has it.
    pub fn resize(&mut self, mask: Value, to: Ty) -> Value {
        if self.ty(mask) == to {
            mask
        } else if let Some(scalar) = self.unsplat(mask) {
            self.splat(scalar, to)
        } else if let Some(sources) = self.sources_of(Op::Cvt, mask) {
            self.resize(sources[0], to)
        } else {
            self.prim(Prim::Isa(Op::Cvt), to, &[mask])
        }
    }

    pub fn convert(&mut self, value: Value, to: Type) -> Value {
        let (from, ty) = (self.ty(value).elem, self.ty(value).of(to));
        if from == to {
            return value;
        } else if let Some(constant) = self.as_constant(value) {
            return self.constant(ty, constant.convert(to).bits());
        }
        let step = match (from, to) {
            (Type::Bool, _) if ty.lanes == 1 && to.is_integer() => {
                self.prim(Prim::Isa(Op::Bitcast), ty.of(Type::U8), &[value])
            }
            (Type::Bool, _) => {
                let [one, zero] = [1, 0].map(|number| self.constant(ty, Scalar::from_i64(to, number).bits()));
                self.compute(Op::Sel, &[value, one, zero])
            }
            (Type::F16, _) | (Type::F32, Type::F16) if self.target.half_conversions && ty.lanes > 1 => {
                self.prim(Prim::Isa(Op::Cvt), ty.of(if from == Type::F16 { Type::F32 } else { to }), &[value])
            }
            (Type::F16, _) => self.widen_f16(value),
            (Type::BF16, _) => {
                let bits = self.half_bits(value);
                let bits = self.with(Op::Shl, bits, 16);
                self.bitcast(bits, Type::F32)
            }
            (_, Type::Bool) => self.with(Op::Ne, value, 0),
            (Type::F32, Type::F16) => self.narrow_to_f16(value),
            (Type::F32, Type::BF16) => self.narrow_to_bf16(value),
            (Type::F64, _) if to.is_half() => self.round_to_odd_f32(value),
            (Type::I64 | Type::U64, _) if to.is_half() => self.round_to_odd_f64(value),
            _ if to.is_half() => self.convert(value, if from.bits() < 32 { Type::F32 } else { Type::F64 }),
            _ if from.is_integer() && to.is_integer() => self.convert_integer(value, to),
            _ if to.is_float() && from != Type::I32 && from.is_integer() && self.fits(value, Type::I32) => {
                self.convert(value, Type::I32)
            }
            _ if from.is_float() && to.bits() < 32 => self.float_to_narrow(value, to),
            _ if from.is_integer() && to.is_float() => self.integer_to_float(value, to),
            _ if from.is_float() && to.is_integer() => self.float_to_integer(value, to),
            _ => self.prim(Prim::Isa(Op::Cvt), ty, &[value]),
        };
        self.convert(step, to)
    }

    fn half_bits(&mut self, half: Value) -> Value {
        let bits = self.bitcast(half, Type::U16);
        self.convert(bits, Type::I32)
    }

    /// Applies each `(op, literal)` in turn.
    pub(super) fn chain(&mut self, value: Value, steps: &[(Op, i64)]) -> Value {
        steps.iter().fold(value, |value, &(op, literal)| self.with(op, value, literal))
    }

    /// Applies a float instruction to the bits of an `f32` and a literal.
    fn as_f32(&mut self, op: Op, bits: Value, literal: f32) -> Value {
        let float = self.bitcast(bits, Type::F32);
        let result = self.with(op, float, literal.to_bits().into());
        self.bitcast(result, Type::I32)
    }

    fn widen_f16(&mut self, value: Value) -> Value {
        let bits = self.half_bits(value);
        let magnitude = self.with(Op::And, bits, HALF_MAGNITUDE);
        let normal = self.chain(magnitude, &[(Op::Shl, F16_SHIFT), (Op::Add, F16_REBIAS)]);
        let special = self.with(Op::Or, normal, F32_INFINITY);
        // A subnormal is read as if it had the least normal exponent, and then loses the leading 1 that this adds.
        let raised = self.with(Op::Add, normal, 1 << 23);
        let subnormal = self.as_f32(Op::Sub, raised, 1.0 / 16384.0);
        let (is_finite, is_subnormal) =
            (self.with(Op::Lt, magnitude, F16_INFINITY), self.with(Op::Lt, magnitude, 0x400));
        let large = self.select(is_finite, normal, special);
        let unsigned = self.select(is_subnormal, subnormal, large);
        let sign = self.chain(bits, &[(Op::And, 0x8000), (Op::Shl, 16)]);
        let joined = self.or(unsigned, sign);
        self.bitcast(joined, Type::F32)
    }

    /// `bits >> shift`, rounded to nearest with ties to even.
    fn shift_rounding(&mut self, bits: Value, shift: i64) -> Value {
        let bias = self.chain(bits, &[(Op::Shr, shift), (Op::And, 1), (Op::Add, (1 << (shift - 1)) - 1)]);
        let biased = self.add(bits, bias);
        self.with(Op::Shr, biased, shift)
    }

    /// The half-precision value with the sign of the `f32` in `bits`, and with `magnitude` unless that `f32` is NaN.
    fn assemble_half(&mut self, bits: Value, magnitude: Value, to: Type) -> Value {
        let is_nan = self.chain(bits, &[(Op::And, F32_MAGNITUDE), (Op::Gt, F32_INFINITY)]);
        let nan = self.constant(self.ty(bits), Scalar::from_f64(to, f64::NAN).bits());
        let magnitude = self.select(is_nan, nan, magnitude);
        let sign = self.chain(bits, &[(Op::Shr, 16), (Op::And, 0x8000)]);
        let joined = self.or(magnitude, sign);
        let narrow = self.convert(joined, Type::U16);
        self.bitcast(narrow, to)
    }

    fn narrow_to_bf16(&mut self, value: Value) -> Value {
        let bits = self.bitcast(value, Type::I32);
        let magnitude = self.with(Op::And, bits, F32_MAGNITUDE);
        let rounded = self.shift_rounding(magnitude, 16);
        self.assemble_half(bits, rounded, Type::BF16)
    }

    fn narrow_to_f16(&mut self, value: Value) -> Value {
        let bits = self.bitcast(value, Type::I32);
        let magnitude = self.with(Op::And, bits, F32_MAGNITUDE);
        let rebiased = self.with(Op::Sub, magnitude, F16_REBIAS);
        let normal = self.shift_rounding(rebiased, F16_SHIFT);
        let normal = self.with(Op::Min, normal, F16_INFINITY);
        // Next to 0.5, an `f32` has the spacing of a subnormal `f16`, so the addition does the rounding.
        let shifted = self.as_f32(Op::Add, magnitude, 0.5);
        let subnormal = self.with(Op::Sub, shifted, 0.5_f32.to_bits().into());
        let is_subnormal = self.with(Op::Lt, rebiased, 1 << 23);
        let rounded = self.select(is_subnormal, subnormal, normal);
        self.assemble_half(bits, rounded, Type::F16)
    }

    /// Rounds toward zero, and sets the last bit if anything was lost. Rounding that again, to a type at least two bits
    /// shorter, is as good as rounding once.
    fn round_to_odd_f32(&mut self, value: Value) -> Value {
        let nearest = self.convert(value, Type::F32);
        let back = self.convert(nearest, Type::F64);
        let [wanted, got] = [value, back].map(|value| self.compute(Op::Abs, &[value]));
        let (overshot, inexact) = (self.lt(wanted, got), self.ne(wanted, got));
        let [overshot, inexact] = [overshot, inexact].map(|truth| self.convert(truth, Type::I32));
        let bits = self.bitcast(nearest, Type::I32);
        let truncated = self.sub(bits, overshot);
        let odd = self.or(truncated, inexact);
        self.bitcast(odd, Type::F32)
    }

    /// A 64-bit integer as an `f64`, with any bits that do not fit gathered in one that does.
    fn round_to_odd_f64(&mut self, value: Value) -> Value {
        let sticky = self.chain(value, &[(Op::And, 0x7ff), (Op::Add, 0x7ff)]);
        let odd = self.or(value, sticky);
        let odd = self.with(Op::And, odd, !0x7ff);
        let magnitude = self.compute(Op::Abs, &[value]);
        let exact_limit = self.constant(self.ty(value), 1 << 53);
        let fits = self.below(magnitude, exact_limit);
        let chosen = self.select(fits, value, odd);
        self.convert(chosen, Type::F64)
    }
}
