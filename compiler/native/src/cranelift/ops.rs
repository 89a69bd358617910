//! Lane-wise operations. Only those that every back end lowers are emitted on vectors; the rest go lane by lane.

use super::{Emitter, Parts, REGISTER, lane_type, part_count, part_type};
use crate::ir::{self, Inst, Prim, Ty};
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{InstBuilder, Value, types};
use lanevm_isa::{Op, Type};
use smallvec::SmallVec;

impl Emitter<'_> {
    pub(super) fn apply(&mut self, prim: Prim, ty: Ty, sources: &[ir::Value]) -> Parts {
        let types: SmallVec<[Ty; 3]> = sources.iter().map(|&source| self.function.ty(source)).collect();
        let from = if prim == Prim::Isa(Op::Sel) { ty } else { types[0] };
        let zero = |source: &ir::Value| *self.function.inst(*source) == Inst::Const(0);
        let zero_side = sources.iter().position(zero).filter(|_| prim == Prim::Isa(Op::Sel) && ty.lanes > 1);
        let parts: SmallVec<[Parts; 3]> = sources.iter().map(|&source| self.get(source)).collect();
        let by_lane = ty.lanes > 1
            && match prim {
                Prim::Isa(Op::Cvt) => match self.convert_vector(&parts[0], from, ty) {
                    Some(converted) => return converted,
                    None => true,
                },
                Prim::ShiftLeft | Prim::ShiftRight => types[1].lanes > 1,
                Prim::Isa(Op::Mulhi) => ty.width > 2,
                Prim::Quotient => true,
                _ => false,
            };
        if by_lane {
            return self.assemble(ty, |this, lane| {
                let scalars: Parts = parts.iter().zip(&types).map(|(parts, &ty)| this.lane(parts, ty, lane)).collect();
                this.operation(prim, from.with_lanes(1), ty.with_lanes(1), &scalars)
            });
        }
        let results = (0..part_count(ty)).map(|part| {
            let sources: Parts = parts.iter().map(|parts| parts[part.min(parts.len() - 1)]).collect();
            match zero_side {
                Some(side @ (1 | 2)) => self.keep_where(sources[0], side == 2, sources[3 - side]),
                _ => self.operation(prim, from, ty, &sources),
            }
        });
        results.collect()
    }

    pub(super) fn lane(&mut self, parts: &[Value], ty: Ty, lane: usize) -> Value {
        let per_part = REGISTER / usize::from(ty.width);
        self.b.ins().extractlane(parts[lane / per_part], (lane % per_part) as u8)
    }

    /// A vector from the scalar that `make` gives for each lane, in order.
    pub(super) fn assemble(&mut self, ty: Ty, mut make: impl FnMut(&mut Self, usize) -> Value) -> Parts {
        let per_part = (REGISTER / usize::from(ty.width)).min(ty.lanes.into());
        let parts = (0..part_count(ty)).map(|part| {
            let first = make(self, part * per_part);
            // A whole register is written first, so that the lanes do not wait on its earlier content.
            let start = if ty.width < 4 {
                self.b.ins().splat(part_type(ty), first)
            } else {
                self.b.ins().scalar_to_vector(part_type(ty), first)
            };
            (1..per_part).fold(start, |vector, lane| {
                let scalar = make(self, part * per_part + lane);
                self.b.ins().insertlane(vector, scalar, lane as u8)
            })
        });
        parts.collect()
    }

    /// `value` where `mask` is `truth`, and zero bits elsewhere.
    fn keep_where(&mut self, mask: Value, truth: bool, value: Value) -> Value {
        let (ty, bits) = (self.type_of(value), self.cast(value, self.type_of(mask)));
        let kept = if truth { self.b.ins().band(bits, mask) } else { self.b.ins().band_not(bits, mask) };
        self.cast(kept, ty)
    }

    fn select(&mut self, condition: Value, a: Value, b: Value) -> Value {
        let ty = self.type_of(a);
        if !ty.is_vector() {
            self.b.ins().select(condition, a, b)
        } else if self.has_blend {
            let [condition, a, b] = [condition, a, b].map(|value| self.cast(value, types::I8X16));
            let blended = self.b.ins().blendv(condition, a, b);
            self.cast(blended, ty)
        } else {
            let condition = self.cast(condition, ty);
            self.b.ins().bitselect(condition, a, b)
        }
    }

    /// `if less < greater { a } else { b }`, in the form that becomes one minimum or maximum instruction.
    fn one_sided(&mut self, [less, greater]: [Value; 2], a: Value, b: Value) -> Value {
        let (condition, ty) = (self.b.ins().fcmp(FloatCC::LessThan, less, greater), self.type_of(a));
        if !ty.is_vector() {
            return self.b.ins().select(condition, a, b);
        }
        let condition = self.cast(condition, ty);
        self.b.ins().bitselect(condition, a, b)
    }

    /// The same vector, by way of casts that cost nothing and keep its load from being merged into its use. Cranelift
    /// overlooks that `cmpps` and `cmppd` need an aligned address.
    fn in_register(&mut self, value: Value) -> Value {
        let (ty, bytes) = (self.type_of(value), self.cast(value, types::I8X16));
        self.cast(bytes, ty)
    }

    /// No back end multiplies bytes on x86, so even and odd ones are multiplied as 16-bit lanes.
    fn multiply_bytes(&mut self, a: Value, b: Value) -> Value {
        let [a, b] = [a, b].map(|value| self.cast(value, types::I16X8));
        let low_bytes = self.vector_constant(Ty::new(Type::U16, 8), |_| 0xff)[0];
        let (even, high_a, high_b) =
            (self.b.ins().imul(a, b), self.b.ins().ushr_imm_u(a, 8), self.b.ins().band_not(b, low_bytes));
        let (even, odd) = (self.b.ins().band(even, low_bytes), self.b.ins().imul(high_a, high_b));
        let both = self.b.ins().bor(even, odd);
        self.cast(both, types::I8X16)
    }

    /// `MULHI` on 16-bit lanes.
    fn multiply_high(&mut self, a: Value, b: Value, signed: bool) -> Value {
        let [low, high] = [false, true].map(|upper| {
            let [a, b] = [a, b].map(|value| self.widen_integers(value, upper, signed));
            let product = self.b.ins().imul(a, b);
            self.b.ins().sshr_imm_u(product, 16)
        });
        self.b.ins().snarrow(low, high)
    }

    /// One register's worth of `prim`, from sources of type `from`.
    fn operation(&mut self, prim: Prim, from: Ty, to: Ty, sources: &[Value]) -> Value {
        let (a, b) = (sources[0], sources[sources.len().min(2) - 1]);
        let (float, signed) = (from.elem.is_float(), from.elem.is_signed());
        let op = match prim {
            Prim::Isa(Op::Sel) => return self.select(a, b, sources[2]),
            Prim::Isa(Op::Bitcast) => return self.cast(a, part_type(to)),
            Prim::Isa(Op::Cvt) => return self.convert_scalar(a, from, to),
            Prim::Isa(Op::Mul) if to.lanes > 1 && lane_type(to) == types::I8 => return self.multiply_bytes(a, b),
            Prim::Isa(Op::Mulhi) if to.lanes > 1 => return self.multiply_high(a, b, signed),
            Prim::Lesser => return self.one_sided([a, b], a, b),
            Prim::Greater => return self.one_sided([b, a], a, b),
            Prim::Below => return self.b.ins().icmp(IntCC::UnsignedLessThan, a, b),
            Prim::Quotient if signed => return self.b.ins().sdiv(a, b),
            Prim::Quotient => return self.b.ins().udiv(a, b),
            Prim::ShiftLeft => return self.b.ins().ishl(a, b),
            Prim::ShiftRight if signed => return self.b.ins().sshr(a, b),
            Prim::ShiftRight => return self.b.ins().ushr(a, b),
            Prim::TrailingZeros => return self.b.ins().ctz(a),
            Prim::Isa(op) => op,
            _ => unreachable!("this emitter's target has no {prim:?}"),
        };
        // x86 has no 64-bit lane minimum, and Cranelift's substitute needs SSE4.2.
        if matches!(op, Op::Min | Op::Max) && to.lanes > 1 && to.width == 8 {
            let sides = if op == Op::Min { [a, b] } else { [b, a] };
            let first_wins = self.operation(Prim::Isa(Op::Lt), from, from.mask(), &sides);
            return self.select(first_wins, a, b);
        }
        let is_comparison = float && to.lanes > 1 && matches!(op, Op::Eq | Op::Ne | Op::Lt | Op::Le);
        let b = if is_comparison && self.needs_alignment { self.in_register(b) } else { b };
        let ins = self.b.ins();
        match (op, float) {
            (Op::Add, true) => ins.fadd(a, b),
            (Op::Sub, true) => ins.fsub(a, b),
            (Op::Mul, true) => ins.fmul(a, b),
            (Op::Div, true) => ins.fdiv(a, b),
            (Op::Fma, true) => ins.fma(a, b, sources[2]),
            (Op::Neg, true) => ins.fneg(a),
            (Op::Abs, true) => ins.fabs(a),
            (Op::Sqrt, true) => ins.sqrt(a),
            (Op::Floor, true) => ins.floor(a),
            (Op::Ceil, true) => ins.ceil(a),
            (Op::Round, true) => ins.nearest(a),
            (Op::Trunc, true) => ins.trunc(a),
            (Op::Eq, true) => ins.fcmp(FloatCC::Equal, a, b),
            (Op::Ne, true) => ins.fcmp(FloatCC::NotEqual, a, b),
            (Op::Lt, true) => ins.fcmp(FloatCC::LessThan, a, b),
            (Op::Le, true) => ins.fcmp(FloatCC::LessThanOrEqual, a, b),
            (Op::Add, false) => ins.iadd(a, b),
            (Op::Sub, false) => ins.isub(a, b),
            (Op::Mul, false) => ins.imul(a, b),
            (Op::Neg, false) => ins.ineg(a),
            (Op::Abs, false) => ins.iabs(a),
            (Op::And, false) => ins.band(a, b),
            (Op::Or, _) => ins.bor(a, b),
            (Op::Xor, false) => ins.bxor(a, b),
            (Op::Not, false) if to == Ty::scalar(Type::Bool) => ins.bxor_imm_u(a, 1),
            (Op::Not, false) => ins.bnot(a),
            (Op::Popcnt, false) => ins.popcnt(a),
            (Op::Clz, false) => ins.clz(a),
            (Op::Eq, false) => ins.icmp(IntCC::Equal, a, b),
            (Op::Ne, false) => ins.icmp(IntCC::NotEqual, a, b),
            (Op::Lt, false) => ins.icmp(if signed { IntCC::SignedLessThan } else { IntCC::UnsignedLessThan }, a, b),
            (Op::Le, false) if signed => ins.icmp(IntCC::SignedLessThanOrEqual, a, b),
            (Op::Le, false) => ins.icmp(IntCC::UnsignedLessThanOrEqual, a, b),
            (Op::Min, false) if signed => ins.smin(a, b),
            (Op::Min, false) => ins.umin(a, b),
            (Op::Max, false) if signed => ins.smax(a, b),
            (Op::Max, false) => ins.umax(a, b),
            (Op::Mulhi, false) if signed => ins.smulhi(a, b),
            (Op::Mulhi, false) => ins.umulhi(a, b),
            _ => unreachable!("the IR builder leaves no {op:?} on {}", from.elem),
        }
    }
}
