//! The range of values that each integer may hold, in every lane.

use super::{Builder, Inst, Prim, Value};
use lanevm_isa::analysis::Interval;
use lanevm_isa::{Op, Type};

/// The values of an integer type.
pub(super) fn limits(ty: Type) -> Interval {
    ty.limits().map_or(Interval::ANY, |(lo, hi)| Interval::new(lo, hi))
}

impl Builder {
    pub(super) fn range(&self, value: Value) -> Interval {
        match *self.inst(value) {
            Inst::Const(_) => {
                self.as_constant(value).map_or(Interval::ANY, |own| Interval::new(own.to_i128(), own.to_i128()))
            }
            Inst::Splat(scalar) => self.range(scalar),
            _ => self.ranges.get(&value).copied().unwrap_or_else(|| limits(self.ty(value).elem)),
        }
    }

    /// Whether `ty` holds every value that `value` may have.
    pub(super) fn fits(&self, value: Value, ty: Type) -> bool {
        self.range(value).within(limits(ty))
    }

    /// Records that `value` lies in `range`, if that is within its type, so that it has not wrapped.
    pub(super) fn bound(&mut self, value: Value, range: Interval) -> Value {
        let known = self.range(value);
        if range.within(limits(self.ty(value).elem)) && !known.within(range) {
            self.ranges.insert(value, known.meet(range));
        }
        value
    }

    /// Records that `ty` holds every value that `value` may have.
    pub fn note_fits(&mut self, value: Value, ty: Type) -> Value {
        self.bound(value, limits(ty))
    }

    /// The results of `op` on these integers, if it did not wrap.
    pub(super) fn exact_range(&self, op: Op, sources: &[Value]) -> Interval {
        let last = sources[sources.len() - 1];
        let (a, b, ty) = (self.range(sources[0]), self.range(last), self.ty(last).elem);
        let negated = Interval::new(-b.hi, -b.lo);
        let count = Some(b.lo).filter(|&count| count == b.hi && (0..ty.bits().into()).contains(&count));
        match (op, count) {
            (Op::Add, _) => a.plus(b).meet(self.weighted_sum(sources[0], last).unwrap_or(Interval::ANY)),
            (Op::Sub, _) => a.plus(negated),
            (Op::Mul, _) => a.times(b),
            (Op::Neg, _) => negated,
            (Op::Abs, _) => Interval::new(0, a.hi.max(-a.lo)),
            (Op::Shl, Some(count)) => a.times(Interval::new(1 << count, 1 << count)),
            (Op::Shr, Some(count)) => Interval::new(a.lo >> count, a.hi >> count),
            (Op::Sel, _) => Interval::new(self.range(sources[1]).lo.min(b.lo), self.range(sources[1]).hi.max(b.hi)),
            // The prover takes a `u64` with its top bit set for a negative number.
            _ if ty == Type::U64 && a.hi.max(b.hi) > i64::MAX.into() => Interval::ANY,
            (Op::And | Op::Or | Op::Xor | Op::Min | Op::Max | Op::Div | Op::Rem, _) => {
                let found = Interval::of_result(op, ty, &[a, b]);
                if found == Interval::of(ty) { Interval::ANY } else { found }
            }
            _ => Interval::ANY,
        }
    }

    /// The sources of `value`, if it is `op` and has not wrapped.
    pub(super) fn exact(&self, op: Op, value: Value) -> Option<[Value; 2]> {
        let value = self.unextended(value);
        let sources = self.sources_of(op, value)?;
        self.exact_range(op, &sources).within(limits(self.ty(value).elem)).then(|| [sources[0], sources[1]])
    }

    /// The range of `a + b`, if that is `x * weight + y * (whole - weight)`, as in a blend or an interpolation. It is
    /// half of what the ranges of the two products would give.
    fn weighted_sum(&self, a: Value, b: Value) -> Option<Interval> {
        let orders = |[x, y]: [Value; 2]| [[x, y], [y, x]];
        let products = [self.exact(Op::Mul, a)?, self.exact(Op::Mul, b)?];
        let each = [products, [products[1], products[0]]].into_iter();
        let mut factors = each.flat_map(|[a, b]| orders(a).into_iter().flat_map(move |a| orders(b).map(|b| (a, b))));
        factors.find_map(|([x, weight], [y, rest])| {
            let [whole, taken] = self.exact(Op::Sub, rest)?;
            let are_weights = self.unextended(taken) == self.unextended(weight)
                && self.range(weight).lo.min(self.range(rest).lo) >= 0;
            let (x, y) = (self.range(x), self.range(y));
            are_weights.then(|| Interval::new(x.lo.min(y.lo), x.hi.max(y.hi)).times(self.range(whole)))
        })
    }

    /// The integer that `value` was converted from without any change, or else `value` itself.
    pub(super) fn unextended(&self, value: Value) -> Value {
        match self.inst(value) {
            Inst::Apply(Prim::Isa(Op::Cvt | Op::Bitcast), sources)
                if self.ty(value).elem.is_integer()
                    && self.ty(sources[0]).elem.is_integer()
                    && self.ty(sources[0]).width <= self.ty(value).width
                    && self.fits(sources[0], self.ty(value).elem) =>
            {
                self.unextended(sources[0])
            }
            _ => value,
        }
    }
}
