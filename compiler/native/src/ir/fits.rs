//! `FITS`: whether an integer sum, difference or product is exact.

use super::range::limits;
use super::{Builder, Value};
use lanevm_isa::Op;

impl Builder {
    /// Whether `op`, which is `ADD`, `SUB` or `MUL`, does not wrap. The test shares its result with the instruction itself.
    pub(super) fn does_not_wrap(&mut self, op: Op, a: Value, b: Value) -> Value {
        let ty = self.ty(a);
        let (a, b) = if op != Op::Sub && self.as_constant(a).is_some() { (b, a) } else { (a, b) };
        if let Some(constant) = self.as_constant(b) {
            return self.suits_constant(op, a, constant.to_i128());
        } else if self.exact_range(op, &[a, b]).within(limits(ty.elem)) {
            return self.constant(ty.mask(), 1);
        }
        let result = self.compute(op, &[a, b]);
        match (op, ty.elem.is_signed()) {
            (Op::Mul, is_signed) => {
                let high = self.compute(Op::Mulhi, &[a, b]);
                let extension = if is_signed {
                    self.with(Op::Shr, result, i64::from(ty.elem.bits()) - 1)
                } else {
                    self.constant(ty, 0)
                };
                self.compute(Op::Eq, &[high, extension])
            }
            (Op::Add, false) => self.compute(Op::Ge, &[result, a]),
            (_, false) => self.compute(Op::Ge, &[a, b]),
            // A sum wraps if its sign differs from that of both terms, and `a` is the sum of `a - b` and `b`.
            (_, true) => {
                let (sum, term) = if op == Op::Add { (result, a) } else { (a, result) };
                let signs = [term, b].map(|term| self.xor(sum, term));
                let wrapped = self.and(signs[0], signs[1]);
                self.with(Op::Ge, wrapped, 0)
            }
        }
    }

    /// With a constant `b`, the values of `a` that do not wrap are an interval, which takes one comparison.
    fn suits_constant(&mut self, op: Op, a: Value, b: i128) -> Value {
        let (ty, all) = (self.ty(a), limits(self.ty(a).elem));
        // The interval holds 0, so a quotient that rounds toward zero stays inside it.
        let (lo, hi) = match op {
            Op::Add => (all.lo - b, all.hi - b),
            Op::Sub => (all.lo + b, all.hi + b),
            _ if b > 0 => (all.lo / b, all.hi / b),
            _ if b < 0 => (all.hi / b, all.lo / b),
            _ => (all.lo, all.hi),
        };
        match (lo <= self.range(a).lo, hi >= self.range(a).hi) {
            (true, true) => self.constant(ty.mask(), 1),
            (true, false) => self.with(Op::Le, a, hi as i64),
            (false, true) => self.with(Op::Ge, a, lo as i64),
            (false, false) => {
                let (distance, count) = (self.with(Op::Sub, a, lo as i64), self.constant(ty, (hi - lo + 1) as u64));
                self.below(distance, count)
            }
        }
    }
}
