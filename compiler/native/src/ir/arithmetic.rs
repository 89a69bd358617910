//! The ISA's basic instructions in terms of the IR's, simplified where that is exact.

use super::{Builder, Inst, Prim, Ty, Value};
use lanevm_isa::{Form, Op, Scalar, Type, meaning};
use smallvec::SmallVec;

/// Writes a shorthand for each of these instructions.
macro_rules! shorthands {
    ($($name:ident $op:ident),*) => {$(
        pub fn $name(&mut self, a: Value, b: Value) -> Value {
            self.compute(Op::$op, &[a, b])
        }
    )*};
}

impl Builder {
    shorthands!(add Add, sub Sub, mul Mul, and And, or Or, xor Xor, ne Ne, lt Lt);

    pub fn not(&mut self, a: Value) -> Value {
        self.compute(Op::Not, &[a])
    }

    /// `op` with a literal second source, cut to the width of the first.
    pub fn with(&mut self, op: Op, a: Value, literal: i64) -> Value {
        let b = self.constant(self.ty(a), literal as u64);
        self.compute(op, &[a, b])
    }

    pub fn prim(&mut self, prim: Prim, ty: Ty, sources: &[Value]) -> Value {
        self.pure(Inst::Apply(prim, SmallVec::from_slice(sources)), ty)
    }

    /// The sources of `value`, if it is `op`.
    pub fn sources_of(&self, op: Op, value: Value) -> Option<SmallVec<[Value; 3]>> {
        match self.inst(value) {
            Inst::Apply(prim, sources) if *prim == Prim::Isa(op) => Some(SmallVec::from_slice(sources)),
            _ => None,
        }
    }

    /// `a < b`, with both taken as unsigned.
    pub fn below(&mut self, a: Value, b: Value) -> Value {
        let mask = self.ty(a).mask();
        match (self.as_constant(a), self.as_constant(b)) {
            (Some(a), Some(b)) => self.constant(mask, (a.bits() < b.bits()).into()),
            _ if a == b => self.constant(mask, 0),
            _ => self.prim(Prim::Below, mask, &[a, b]),
        }
    }

    /// The scalar `value` in every lane of `ty`.
    pub fn splat(&mut self, value: Value, ty: Ty) -> Value {
        match self.as_constant(value) {
            Some(constant) => self.constant(ty, constant.bits()),
            None if ty.lanes == 1 => value,
            None => self.pure(Inst::Splat(value), ty),
        }
    }

    /// The scalar that all lanes of `value` hold, if that is known.
    pub(super) fn unsplat(&mut self, value: Value) -> Option<Value> {
        match *self.inst(value) {
            Inst::Splat(scalar) => Some(scalar),
            Inst::Const(bits) => Some(self.constant(self.ty(value).with_lanes(1), bits)),
            _ => None,
        }
    }

    /// The set of a mask's true lanes.
    pub fn bits(&mut self, mask: Value) -> Value {
        match self.as_word(mask) {
            Some(truth) => self.word(truth * self.ty(mask).all_lanes()),
            None if self.ty(mask).lanes == 1 => self.convert(mask, Type::I64),
            None => self.pure(Inst::Bits(mask), Ty::WORD),
        }
    }

    pub fn any(&mut self, mask: Value) -> Value {
        let scalar = if self.ty(mask).lanes == 1 { Some(mask) } else { self.unsplat(mask) };
        scalar.unwrap_or_else(|| self.pure(Inst::Any(mask), Ty::scalar(Type::Bool)))
    }

    /// The lower and the upper half of the lanes.
    pub fn halves(&mut self, value: Value) -> [Value; 2] {
        let half = self.ty(value).with_lanes(self.ty(value).lanes / 2);
        [false, true].map(|upper| self.pure(Inst::Half { of: value, upper }, half))
    }

    /// Folds all lanes into one by halves: each with the one half the lanes on, and so on down.
    pub fn fold_lanes(&mut self, op: Op, mut value: Value) -> Value {
        if self.ty(value).elem == Type::Bool && op == Op::Or {
            return self.any(value);
        } else if self.ty(value).elem == Type::Bool && op == Op::And {
            let set = self.bits(value);
            return self.with(Op::Eq, set, self.ty(value).all_lanes());
        }
        while self.ty(value).lanes > 1 {
            let halves = self.halves(value);
            value = self.compute(op, &halves);
        }
        value
    }

    /// Any basic instruction but a conversion or a float `REM`. The sources have equal lanes.
    pub fn compute(&mut self, op: Op, sources: &[Value]) -> Value {
        let (a, b) = (sources[0], sources[sources.len() - 1]);
        let ty = self.ty(b);
        if let Some(result) = (ty == Ty::WORD).then(|| self.address_arithmetic(op, a, b)).flatten() {
            return result;
        } else if sources.iter().all(|&source| matches!(self.inst(source), Inst::Const(_))) {
            let constants: SmallVec<[_; 3]> = sources.iter().filter_map(|&source| self.as_constant(source)).collect();
            let result = if op.info().form == Form::Compare { ty.mask() } else { ty };
            return self.constant(result, meaning::evaluate(op, result.elem, &constants).bits());
        }
        if let Some(exact) =
            [(Op::FitsAdd, Op::Add), (Op::FitsSub, Op::Sub), (Op::FitsMul, Op::Mul)].iter().find(|pair| pair.0 == op)
        {
            return self.does_not_wrap(exact.1, a, b);
        }
        // Addresses and counters are most of a function, and gain nothing from a range.
        if !ty.elem.is_integer() || ty == Ty::WORD || matches!(op, Op::Mov | Op::Fma) {
            return self.plain(op, sources);
        }
        let range = self.exact_range(op, sources);
        if let Some(winner) = self.sure_winner(op, a, b) {
            return winner;
        }
        let special =
            self.idiom(op, sources, range).or_else(|| (ty.lanes > 1).then(|| self.narrowed(op, sources, range))?);
        let fused = |this: &mut Self| this.add_short_product(a, b).or_else(|| this.add_short_product(b, a));
        let special = special.or_else(|| (op == Op::Add).then(|| fused(self))?);
        let result = special.unwrap_or_else(|| self.plain(op, sources));
        if op.info().form == Form::Compare { result } else { self.bound(result, range) }
    }

    /// A short way to a sum or a product of words, which are most of what a function computes.
    #[inline]
    fn address_arithmetic(&mut self, op: Op, a: Value, b: Value) -> Option<Value> {
        let neutral = [Op::Add, Op::Mul].iter().position(|&own| own == op)? as i64;
        Some(match (self.as_word(a), self.as_word(b)) {
            (_, Some(b)) if b == neutral => a,
            (Some(a), _) if a == neutral => b,
            (Some(a), Some(b)) => self.word(if op == Op::Add { a.wrapping_add(b) } else { a.wrapping_mul(b) }),
            (None, None) => self.prim(Prim::Isa(op), Ty::WORD, &[a, b]),
            _ => self.commutative(op, a, b),
        })
    }

    /// The result of an integer `MIN` or `MAX`, if the ranges of its sources settle it.
    fn sure_winner(&self, op: Op, a: Value, b: Value) -> Option<Value> {
        let is_below = |&[low, high]: &[Value; 2]| self.range(low).hi <= self.range(high).lo;
        let side = [Op::Min, Op::Max].iter().position(|&own| own == op)?;
        [[a, b], [b, a]].into_iter().find(is_below).map(|sorted| sorted[side])
    }

    fn plain(&mut self, op: Op, sources: &[Value]) -> Value {
        let (a, b) = (sources[0], sources[sources.len() - 1]);
        let ty = self.ty(b);
        let (float, compares) = (ty.elem.is_float(), op.info().form == Form::Compare);
        match op {
            Op::Neg if let Some(inner) = self.sources_of(Op::Neg, a) => inner[0],
            Op::Mov => a,
            Op::Sel => self.select(a, sources[1], b),
            Op::Add | Op::Mul | Op::And | Op::Or | Op::Xor | Op::Min | Op::Max => self.commutative(op, a, b),
            Op::Sub if self.as_constant(b).is_some_and(|b| b.bits() == 0) => a,
            Op::Not if let Some(inner) = self.sources_of(Op::Not, a) => inner[0],
            Op::Abs if ty.elem.is_unsigned() => a,
            Op::Fma if !float => {
                let product = self.mul(a, sources[1]);
                self.add(product, b)
            }
            Op::Div if !float => self.divide(a, b),
            Op::Rem => self.remainder(a, b),
            Op::Shl | Op::Shr => self.shift(op, a, b),
            Op::Popcnt if ty.lanes > 1 => self.count_ones(a),
            Op::Clz if ty.lanes > 1 && !(self.target.avx512 && ty.width >= 4) => self.count_leading_zeros(a),
            Op::Mulhi => self.multiply_high(a, b),
            Op::Copysign => {
                let sign = ty.elem.signed().limits().map_or(0, |limits| limits.0 as i64);
                let [a, b] = [a, b].map(|value| self.bitcast(value, ty.elem.signed()));
                let (magnitude, sign) = (self.with(Op::And, a, !sign), self.with(Op::And, b, sign));
                let joined = self.or(magnitude, sign);
                self.bitcast(joined, ty.elem)
            }
            _ if compares && !float && a == b => {
                self.constant(ty.mask(), matches!(op, Op::Eq | Op::Le | Op::Ge).into())
            }
            _ if compares && ty.elem == Type::Bool => {
                let bytes = [a, b].map(|value| self.convert(value, Type::U8));
                self.compute(op, &bytes)
            }
            Op::Gt => self.compute(Op::Lt, &[b, a]),
            Op::Ge => self.compute(Op::Le, &[b, a]),
            _ => self.prim(Prim::Isa(op), if compares { ty.mask() } else { ty }, sources),
        }
    }

    fn commutative(&mut self, op: Op, a: Value, b: Value) -> Value {
        let (a, b) = if self.as_constant(a).is_some() { (b, a) } else { (a, b) };
        let ty = self.ty(a);
        let b = self.resize(b, ty);
        let constant = self.as_constant(b);
        let identity = lanevm_isa::RedOp::ALL.iter().find(|red| red.op() == op).map(|red| red.identity(ty.elem));
        let power = constant.filter(|c| ty.elem.is_integer() && c.bits().is_power_of_two()).map(|c| c.bits().ilog2());
        match op {
            _ if constant == identity => a,
            Op::And | Op::Or | Op::Min | Op::Max if a == b => a,
            Op::And | Op::Mul if !ty.elem.is_float() && constant.is_some_and(|c| c.bits() == 0) => b,
            Op::Mul if let Some(power) = power => self.with(Op::Shl, a, power.into()),
            Op::Min | Op::Max if ty.elem.is_float() => self.extreme(op, a, b, constant),
            _ => self.prim(Prim::Isa(op), ty, &[a, b]),
        }
    }

    /// Float `MIN` or `MAX`. `constant` is the value of `b`, if that is known.
    fn extreme(&mut self, op: Op, a: Value, b: Value, constant: Option<Scalar>) -> Value {
        let ty = self.ty(a);
        let one_sided = if op == Op::Min { Prim::Lesser } else { Prim::Greater };
        if let Some(constant) = constant.map(Scalar::to_f64).filter(|constant| !constant.is_nan()) {
            // On a tie the one-sided form gives `a`, which is wrong only if `b` is the zero that should win.
            if constant != 0.0 || constant.is_sign_negative() != (op == Op::Min) {
                return self.prim(one_sided, ty, &[b, a]);
            }
            let b_wins = self.compute(if op == Op::Min { Op::Ge } else { Op::Le }, &[a, b]);
            return self.select(b_wins, b, a);
        }
        // The two one-sided results agree unless the sources are zeros or one is NaN.
        if ty.lanes == 1 && op == Op::Min {
            let results = [[a, b], [b, a]].map(|sources| self.prim(one_sided, ty, &sources));
            return self.prim(Prim::Isa(Op::Or), ty, &results);
        } else if ty.lanes == 1 {
            let negated = [a, b].map(|source| self.compute(Op::Neg, &[source]));
            let least = self.compute(Op::Min, &negated);
            return self.compute(Op::Neg, &[least]);
        }
        let [left, right] = [[a, b], [b, a]].map(|sources| {
            let result = self.prim(one_sided, ty, &sources);
            self.bitcast(result, ty.elem.signed())
        });
        let mut merged = self.or(left, right);
        if op == Op::Max {
            let differing = self.xor(left, right);
            let sign = self.with(Op::And, differing, 1 << (ty.elem.bits() - 1));
            merged = self.xor(merged, sign);
        }
        self.bitcast(merged, ty.elem)
    }

    pub fn select(&mut self, condition: Value, a: Value, b: Value) -> Value {
        let ty = self.ty(a);
        let b = self.resize(b, ty);
        if let Some(truth) = self.as_word(condition).or((a == b).then_some(1)) {
            return if truth == 1 { a } else { b };
        } else if let Some(inner) = self.sources_of(Op::Not, condition) {
            return self.select(inner[0], b, a);
        }
        let counts = |sources: &[Value]| sources[0] == b && self.as_word(sources[1]) == Some(1);
        if ty.lanes == 1 && ty.elem.is_integer() && self.sources_of(Op::Add, a).is_some_and(|sources| counts(&sources))
        {
            let increment = self.convert(condition, ty.elem);
            return self.add(b, increment);
        }
        match self.sources_of(Op::Lt, condition).filter(|_| ty.elem.is_float()).as_deref() {
            Some(compared) if compared == [a, b] => self.prim(Prim::Lesser, ty, &[a, b]),
            Some(compared) if compared == [b, a] => self.prim(Prim::Greater, ty, &[a, b]),
            _ => {
                let condition = self.resize(condition, ty.mask());
                self.prim(Prim::Isa(Op::Sel), ty, &[condition, a, b])
            }
        }
    }
}
