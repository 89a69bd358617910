//! Operations that change a value's width or its number of lanes, and so move data between registers.

use super::{Emitter, Parts, REGISTER, integer, lane_type, part_count, part_type, vector_of};
use crate::ir::{self, Ty};
use cranelift_codegen::ir::{InstBuilder, Value, types};
use lanevm_isa::Type;
use smallvec::smallvec;

impl Emitter<'_> {
    pub(super) fn convert_scalar(&mut self, value: Value, from: Ty, to: Ty) -> Value {
        let (ins, ty) = (self.b.ins(), lane_type(to));
        match (from.elem.is_float(), to.elem.is_float()) {
            (true, true) if to.width > from.width => ins.fpromote(ty, value),
            (true, true) => ins.fdemote(ty, value),
            (true, false) if to.elem.is_signed() => ins.fcvt_to_sint_sat(ty, value),
            (true, false) => ins.fcvt_to_uint_sat(ty, value),
            (false, true) if from.elem.is_signed() => ins.fcvt_from_sint(ty, value),
            (false, true) => ins.fcvt_from_uint(ty, value),
            (false, false) if to.width == from.width => value,
            (false, false) if to.width < from.width => ins.ireduce(ty, value),
            (false, false) if from.elem.is_signed() => ins.sextend(ty, value),
            (false, false) => ins.uextend(ty, value),
        }
    }

    /// Byte `n` of the result is byte `pick(n)` of `a` and `b` end to end.
    fn shuffle(&mut self, a: Value, b: Value, pick: impl Fn(usize) -> usize) -> Value {
        let (ty, picks): (_, [u8; REGISTER]) = (self.type_of(a), std::array::from_fn(|at| pick(at) as u8));
        let picks = self.b.func.dfg.immediates.push(picks[..].into());
        let [a, b] = [a, b].map(|value| self.cast(value, types::I8X16));
        let shuffled = self.b.ins().shuffle(a, b, picks);
        self.cast(shuffled, ty)
    }

    /// The second run of `bytes` bytes in `value`, moved to the start. The rest of the result holds anything.
    fn upper_bytes(&mut self, value: Value, bytes: usize) -> Value {
        if bytes >= 4 {
            return self.shuffle(value, value, |at| (at + bytes) % REGISTER);
        }
        // Before SSSE3, x86 has no shuffle of single bytes, and Cranelift would call a library function for it.
        let (ty, words) = (self.type_of(value), self.cast(value, types::I32X4));
        let shifted = self.b.ins().ushr_imm_u(words, 8 * bytes as i64);
        self.cast(shifted, ty)
    }

    /// The parts of a value twice as wide. `widen` takes a part, and whether its upper half is wanted.
    fn widened(&mut self, parts: &[Value], to: Ty, widen: impl Fn(&mut Self, Value, bool) -> Value) -> Parts {
        (0..part_count(to)).map(|part| widen(self, parts[part / 2], part % 2 == 1)).collect()
    }

    /// The parts of a value half as wide. `narrow` takes two parts, which are the same one if there is no other.
    fn narrowed(&mut self, parts: &[Value], narrow: impl Fn(&mut Self, Value, Value) -> Value) -> Parts {
        parts.chunks(2).map(|pair| narrow(self, pair[0], pair[pair.len() - 1])).collect()
    }

    pub(super) fn widen_integers(&mut self, part: Value, upper: bool, signed: bool) -> Value {
        match (signed, upper) {
            (true, false) => self.b.ins().swiden_low(part),
            (true, true) => self.b.ins().swiden_high(part),
            (false, false) => self.b.ins().uwiden_low(part),
            (false, true) => self.b.ins().uwiden_high(part),
        }
    }

    /// Integers or a mask at another width: extended, or cut to their low bytes.
    fn resize(&mut self, parts: &[Value], mut ty: Ty, width: u8) -> Parts {
        let mut parts = Parts::from_slice(parts);
        while ty.width < width {
            ty.width *= 2;
            parts =
                self.widened(&parts, ty, |this, part, upper| this.widen_integers(part, upper, !ty.elem.is_unsigned()));
        }
        while ty.width > width {
            let wide = Ty { lanes: REGISTER as u8 / ty.width, ..ty };
            ty.width /= 2;
            parts = self.narrowed(&parts, |this, a, b| {
                if ty.width == 4 {
                    let low_words = this.shuffle(a, b, |at| at / 4 * 8 + at % 4);
                    this.cast(low_words, types::I32X4)
                } else if ty.elem == Type::Bool {
                    this.b.ins().snarrow(a, b)
                } else {
                    let low = this.vector_constant(wide, |_| (1 << (8 * ty.width)) - 1)[0];
                    let [a, b] = [a, b].map(|part| this.b.ins().band(part, low));
                    this.b.ins().unarrow(a, b)
                }
            });
        }
        parts
    }

    /// `None` where some back end has no vector form.
    pub(super) fn convert_vector(&mut self, parts: &[Value], from: Ty, to: Ty) -> Option<Parts> {
        let ty = part_type(to);
        let from_integer = |this: &mut Self, part| match from.elem.is_signed() {
            true => this.b.ins().fcvt_from_sint(ty, part),
            false => this.b.ins().fcvt_from_uint(ty, part),
        };
        Some(match (from.elem, to.elem) {
            (Type::F32, Type::F64) => self.widened(parts, to, |this, part, upper| {
                let part = if upper { this.upper_bytes(part, 8) } else { part };
                this.b.ins().fvpromote_low(part)
            }),
            (Type::F64, Type::F32) => self.narrowed(parts, |this, a, b| {
                let [a, b] = [a, b].map(|part| this.b.ins().fvdemote(part));
                this.shuffle(a, b, |at| at / 8 * REGISTER + at % 8)
            }),
            (Type::I32 | Type::U32, Type::F64) => self.widened(parts, to, |this, part, upper| {
                let part = if upper { this.upper_bytes(part, 8) } else { part };
                let wide = this.widen_integers(part, false, from.elem.is_signed());
                from_integer(this, wide)
            }),
            (Type::I32 | Type::U32, Type::F32) | (Type::I64 | Type::U64, Type::F64) => {
                parts.iter().map(|&part| from_integer(self, part)).collect()
            }
            (Type::F32, Type::I32) => parts.iter().map(|&part| self.b.ins().fcvt_to_sint_sat(ty, part)).collect(),
            (Type::F32, Type::U32) => parts.iter().map(|&part| self.b.ins().fcvt_to_uint_sat(ty, part)).collect(),
            // x86 lowers a conversion of `f64` lanes only as part of this very pattern.
            (Type::F64, Type::I32) => self.narrowed(parts, |this, a, b| {
                let zeros = this.vector_constant(Ty::new(Type::I64, 2), |_| 0)[0];
                let [a, b] = [a, b].map(|part| {
                    let wide = this.b.ins().fcvt_to_sint_sat(types::I64X2, part);
                    this.b.ins().snarrow(wide, zeros)
                });
                this.shuffle(a, b, |at| at / 8 * REGISTER + at % 8)
            }),
            _ if from.elem.is_float() || to.elem.is_float() => return None,
            _ => self.resize(parts, from, to.width),
        })
    }

    pub(super) fn half(&mut self, of: ir::Value, upper: bool) -> Parts {
        let (ty, parts) = (self.function.ty(of), self.get(of));
        if parts.len() > 1 {
            Parts::from_slice(parts.chunks(parts.len() / 2).nth(upper.into()).unwrap_or_default())
        } else if ty.lanes > 2 {
            smallvec![if upper { self.upper_bytes(parts[0], ty.bytes() / 2) } else { parts[0] }]
        } else if ty.elem == Type::Bool {
            let bytes = self.cast(parts[0], types::I8X16);
            let byte = self.b.ins().extractlane(bytes, u8::from(upper) * ty.width);
            smallvec![self.b.ins().band_imm_u(byte, 1)]
        } else {
            smallvec![self.lane(&parts, ty, upper.into())]
        }
    }

    /// The set of a mask's true lanes.
    pub(super) fn bits(&mut self, mask: ir::Value) -> Value {
        let (mut ty, parts) = (self.function.ty(mask), self.get(mask));
        // Packing first is quicker than merging the parts' bits, and x86 takes no bits from 16-bit lanes.
        let width = (REGISTER as u8 / ty.lanes).clamp(1, ty.width);
        let width = if width == 2 { 1 } else { width };
        let parts = self.resize(&parts, ty, width);
        ty.width = width;
        let mut set = None;
        for (position, part) in parts.into_iter().enumerate() {
            debug_assert_eq!(self.type_of(part), vector_of(integer(width.into())));
            let bits = self.b.ins().vhigh_bits(types::I32, part);
            let bits = self.b.ins().uextend(types::I64, bits);
            set = Some(set.map_or(bits, |lower| {
                let shifted = self.b.ins().ishl_imm_u(bits, (position * REGISTER) as i64);
                self.b.ins().bor(lower, shifted)
            }));
        }
        let set = set.expect("a mask has a part");
        if ty.bytes() < REGISTER { self.b.ins().band_imm_u(set, ty.all_lanes()) } else { set }
    }
}
