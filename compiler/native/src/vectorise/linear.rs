//! Instructions on values that are linear in the lane number, which seldom need a vector of `i64`.

use super::Vectoriser;
use super::lane_loop::width_type;
use super::value::Val;
use crate::ir::{Inst, Prim, Scope, Ty, Value};
use lanevm_isa::{Op, Type};

impl Vectoriser<'_> {
    /// `base + lane * stride`, wrapped to the integer type `elem`.
    pub(super) fn linear_vector(&mut self, base: Value, stride: Value, elem: Type) -> Value {
        let ty = self.vector_type(elem);
        let [first, step] = [base, stride].map(|scalar| {
            let narrow = self.b.convert(scalar, elem);
            self.b.splat(narrow, ty)
        });
        let offsets = match self.b.as_word(stride) {
            Some(stride) => self.b.pure(Inst::Ramp(stride), ty),
            None => {
                let numbers = self.b.pure(Inst::Ramp(1), ty);
                self.b.mul(numbers, step)
            }
        };
        self.b.add(first, offsets)
    }

    /// Converts a linear value with a small stride to floats: through `i32`, which has a vector form, wherever it fits.
    fn linear_floats(&mut self, base: Value, stride: Value, to: Type) -> Option<Value> {
        let is_direct = self.b.target.avx512 && to == Type::F64;
        self.b.as_word(stride).filter(|stride| stride.unsigned_abs() < 1 << 24 && !is_direct)?;
        let narrow = self.linear_vector(base, stride, Type::I32);
        let usual = self.b.convert(narrow, to);
        let (shifted, limit) = (self.b.with(Op::Add, base, 1 << 30), self.b.word((1 << 31) - 1));
        let too_large = self.b.below(limit, shifted);
        let open = self.b.begin_if(too_large, Scope::Cold, &[usual]);
        let wide = self.linear_vector(base, stride, Type::I64);
        let exact = self.b.prim(Prim::Isa(Op::Cvt), self.vector_type(to), &[wide]);
        Some(self.b.end_if(open, &[exact])[0])
    }

    /// The instructions that keep a value linear, or that need no vector of `i64` to use one.
    pub(super) fn apply_linear(&mut self, op: Op, to: Type, sources: &[Val]) -> Option<Val> {
        let linear = |source: &Val| matches!(source, Val::Linear { .. });
        if !sources.iter().any(linear) || sources.iter().any(|source| matches!(source, Val::Varying(_))) {
            return None;
        }
        let zero = self.b.word(0);
        let parts = |source: Val| match source {
            Val::Linear { base, stride } => [base, stride],
            Val::Uniform(base) | Val::Varying(base) => [base, zero],
        };
        let [base, stride] = match (op, sources) {
            (Op::Mov | Op::Cvt | Op::Bitcast, &[a]) if to == Type::I64 => parts(a),
            (Op::Cvt, &[Val::Linear { base, stride }]) if to.is_integer() => {
                return Some(Val::Varying(self.linear_vector(base, stride, to)));
            }
            (Op::Cvt, &[Val::Linear { base, stride }]) if to.is_float() => {
                return self.linear_floats(base, stride, to).map(Val::Varying);
            }
            (
                _,
                &[Val::Linear { base, stride }, Val::Uniform(other)]
                | &[Val::Uniform(other), Val::Linear { base, stride }],
            ) if matches!(op, Op::Eq | Op::Ne | Op::Lt | Op::Le | Op::Gt | Op::Ge)
                && self.b.as_word(stride) == Some(1) =>
            {
                let op = if linear(&sources[0]) { op } else { mirrored(op) };
                return self.compare_counter(op, base, other).map(Val::Varying);
            }
            (Op::Neg, &[a]) => parts(a).map(|part| self.b.compute(op, &[part])),
            (Op::Add | Op::Sub, &[a, b]) => [0, 1].map(|part| self.b.compute(op, &[parts(a)[part], parts(b)[part]])),
            (Op::Mul, &[a, Val::Uniform(b)] | &[Val::Uniform(b), a]) | (Op::Shl, &[a, Val::Uniform(b)]) => {
                parts(a).map(|part| self.b.compute(op, &[part, b]))
            }
            (Op::Fma, &[a, b, c]) => {
                let product = self.apply(Op::Mul, to, &[a, b]);
                return Some(self.apply(Op::Add, to, &[product, c]));
            }
            _ => return None,
        };
        Some(Val::Linear { base, stride })
    }

    /// Compares `base + lane` with the scalar `other`, as lane numbers of the width of the masks.
    fn compare_counter(&mut self, op: Op, base: Value, other: Value) -> Option<Value> {
        let mask = self.vector_type(Type::Bool);
        if mask.width == 8 || mask.lanes == 1 {
            return None;
        }
        let ty = Ty::new(width_type(mask), mask.lanes);
        let (numbers, count, none) = (self.b.pure(Inst::Ramp(1), ty), self.b.word(mask.lanes.into()), self.b.word(-1));
        let distance = self.b.sub(other, base);
        let is_near = self.b.below(distance, count);
        let mut place = self.b.select(is_near, distance, count);
        let is_equality = matches!(op, Op::Eq | Op::Ne);
        if !is_equality {
            let is_before = self.b.lt(other, base);
            place = self.b.select(is_before, none, place);
        }
        let place = self.b.convert(place, ty.elem);
        let places = self.b.splat(place, ty);
        let usual = self.b.compute(op, &[numbers, places]);
        let wraps = self.b.with(Op::Gt, base, i64::MAX - i64::from(mask.lanes));
        if is_equality || self.b.as_word(wraps) == Some(0) {
            return Some(usual);
        }
        let (open, stride) = (self.b.begin_if(wraps, Scope::Cold, &[usual]), self.b.word(1));
        let sides = [Val::Linear { base, stride }, Val::Uniform(other)].map(|side| self.spread(side));
        let exact = self.b.compute(op, &sides);
        let exact = self.b.resize(exact, mask);
        Some(self.b.end_if(open, &[exact])[0])
    }
}

/// The comparison that gives the same truth with its sides swapped.
fn mirrored(op: Op) -> Op {
    match op {
        Op::Lt => Op::Gt,
        Op::Le => Op::Ge,
        Op::Gt => Op::Lt,
        Op::Ge => Op::Le,
        same => same,
    }
}
