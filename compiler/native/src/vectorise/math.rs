//! Instructions that are more than a few of the IR's: recipes, and the rare cases that call out of the kernel.

use super::Vectoriser;
use crate::abi::{Port, SlowPath};
use crate::ir::{Address, Inst, Prim, Scope, Ty, Value, Values};
use lanevm_isa::math::{self, Scaling, Step, StepKind};
use lanevm_isa::{Op, Scalar, Type};

impl Vectoriser<'_> {
    /// Any instruction of the ISA, on sources with equal lanes.
    pub(super) fn instruction(&mut self, op: Op, to: Type, sources: &[Value]) -> Value {
        match op {
            Op::Cvt => self.b.convert(sources[0], to),
            Op::Bitcast => self.b.bitcast(sources[0], to),
            Op::Rem if to.is_float() => self.float_remainder(sources[0], sources[1]),
            _ if op.is_math() => self.recipe(op, to, sources),
            _ => self.b.compute(op, sources),
        }
    }

    /// `a - floor(a / b) * b` is exact in one `FMA`, but for a quotient that rounded up to a whole number, and so is one
    /// too great. Only a quotient too large to have a fraction, or an infinite `b`, needs the long division.
    fn float_remainder(&mut self, a: Value, b: Value) -> Value {
        let ty = self.b.ty(a);
        let [zero, huge, infinity] =
            [0.0, if ty.elem == Type::F32 { 2_f64.powi(23) } else { 2_f64.powi(52) }, f64::INFINITY]
                .map(|value| self.b.constant(ty, Scalar::from_f64(ty.elem, value).bits()));
        let quotient = self.b.compute(Op::Div, &[a, b]);
        let (whole, negated) = (self.b.compute(Op::Floor, &[quotient]), self.b.compute(Op::Neg, &[b]));
        let rest = self.b.compute(Op::Fma, &[whole, negated, a]);
        let sign = self.b.constant(ty, Scalar::from_f64(ty.elem, 1.0).bits());
        let sign = self.b.compute(Op::Copysign, &[sign, b]);
        let toward_divisor = self.b.mul(rest, sign);
        let (crossed, mended) = (self.b.lt(toward_divisor, zero), self.b.add(rest, b));
        let rest = self.b.select(crossed, mended, rest);
        let usual = self.b.compute(Op::Copysign, &[rest, b]);
        let [is_huge, is_infinite] = [(quotient, huge), (b, infinity)].map(|(value, limit)| {
            let size = self.b.compute(Op::Abs, &[value]);
            self.b.compute(Op::Ge, &[size, limit])
        });
        // A zero divisor has given NaN already.
        let is_nonzero = self.b.ne(b, zero);
        let is_huge = self.b.and(is_huge, is_nonzero);
        let is_rare = self.b.or(is_huge, is_infinite);
        self.call_where(is_rare, SlowPath::Remainder, &[a, b], usual)
    }

    fn recipe(&mut self, op: Op, ty: Type, sources: &[Value]) -> Value {
        let like = self.b.ty(sources[0]);
        let has_scaling = self.b.target.avx512 && like.lanes > 1;
        let mut values: Vec<Value> = Vec::new();
        let slow_path = |position| SlowPath::Step(op, ty, position);
        for (position, Step { ty, kind, scaling }) in (0..).zip(math::recipe(op, ty).steps()) {
            values.push(match *kind {
                _ if let Some(Scaling { value, exponent, factor }) = scaling.filter(|_| has_scaling) => {
                    let by = (1..factor).fold(values[exponent], |sum, _| self.b.add(sum, values[exponent]));
                    self.b.prim(Prim::Scale, like.of(*ty), &[values[value], by])
                }
                StepKind::Source(position) => sources[position],
                StepKind::Literal(value) => self.b.constant(like.of(*ty), value.bits()),
                StepKind::Compute(op, ref steps) => {
                    let sources: Values = steps.iter().map(|&step| values[step]).collect();
                    self.instruction(op, *ty, &sources)
                }
                StepKind::Rare { when, argument, usual, .. } => {
                    self.call_where(values[when], slow_path(position), &[values[argument]], values[usual])
                }
            });
        }
        values[values.len() - 1]
    }

    /// `usual`, but in each lane of `mask` the result of `function`, which takes and gives `f64`.
    fn call_where(&mut self, mask: Value, function: SlowPath, arguments: &[Value], usual: Value) -> Value {
        let (ty, any) = (self.b.ty(usual), self.b.any(mask));
        if self.b.as_word(any) == Some(0) {
            return usual;
        }
        let open = self.b.begin_if(any, Scope::Cold, &[usual]);
        let vectors = super::prepend(usual, arguments);
        let sizes: Vec<usize> = vectors.iter().map(|&vector| self.b.ty(vector).bytes()).collect();
        let result = self.with_scratch(&sizes, |this, places| {
            places.iter().zip(&vectors).for_each(|(&place, &vector)| this.b.store(place, vector));
            let lanes = this.b.bits(mask);
            this.for_each_lane(lanes, |this, lane| {
                // A load that may move would be hoisted, and take a register from the usual case.
                let port = this.port_address(Port::SlowPath(function));
                let mut call = Values::from_slice(&[this.b.load(port, Ty::WORD)]);
                for (&place, &argument) in places[1..].iter().zip(arguments) {
                    let scalar = this.load_lane(place, this.b.ty(argument), lane);
                    call.push(this.b.convert(scalar, Type::F64));
                }
                let result = this.b.effect(Inst::Call(call), Ty::scalar(Type::F64));
                let result = this.b.convert(result, ty.elem);
                this.b.store(lane_of(places[0], ty, lane), result);
            });
            this.b.load(places[0], ty)
        });
        self.b.end_if(open, &[result])[0]
    }

    /// One lane of a vector of type `ty` that has been stored at `place`.
    pub(super) fn load_lane(&mut self, place: Address, ty: Ty, lane: Value) -> Value {
        self.b.load(lane_of(place, ty, lane), ty.with_lanes(1))
    }
}

pub(super) fn lane_of(place: Address, ty: Ty, lane: Value) -> Address {
    Address { index: Some((lane, ty.width.ilog2() as u8)), ..place }
}
