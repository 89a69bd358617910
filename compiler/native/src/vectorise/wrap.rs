//! `INDEX`: counts a negative index from the end, and checks the result.

use super::Vectoriser;
use super::check::Bounded;
use super::value::Val;
use crate::ir::{Scope, Value};
use lanevm_isa::{Op, Operand, RegisterKind, StmtId, Type};

impl Vectoriser<'_> {
    pub(super) fn wrap(&mut self, stmt: StmtId, sources: [Operand; 2]) -> Val {
        let ([index, size], zero) = (sources.map(|source| self.operand(source)), self.literal(0));
        // Nothing is below a negative size, which an unsigned comparison would take for a large one.
        let is_dimension = matches!(sources[1], Operand::Reg(reg) if self.code[reg].kind == RegisterKind::Dimension);
        let limit = if is_dimension { size } else { self.on_words(Op::Max, size, zero) };
        if let (Val::Uniform(index), Val::Uniform(limit), None) = (index, limit, self.lanes.mask) {
            let sources = [index, self.scalar(size)];
            return Val::Uniform(self.b.wrapped(sources).unwrap_or_else(|| {
                let result = self.wrap_scalar(stmt, sources, limit);
                if self.lanes.predicate.is_none() {
                    self.b.note_wrapped(sources, result);
                }
                result
            }));
        }
        // Negative indices from data are rare, so the usual path only compares.
        if let (Val::Varying(vector), Val::Uniform(bound)) = (index, limit) {
            let suspect = self.suspect(Bounded { axis: 0, subscript: index, size: bound });
            let narrow = self.narrow_source(vector).filter(|_| self.plan.has_short_axis(stmt));
            let usual = narrow.map_or(vector, |narrow| self.b.convert(narrow, Type::I32));
            let open = self.b.begin_if(suspect, Scope::Cold, &[usual]);
            let wrapped = self.wrap_lanes(stmt, [index, size], limit);
            let wrapped = self.spread(wrapped);
            let wrapped = self.b.convert(wrapped, self.b.ty(usual).elem);
            let either = self.b.end_if(open, &[wrapped])[0];
            return Val::Varying(self.b.convert(either, Type::I64));
        }
        self.wrap_lanes(stmt, [index, size], limit)
    }

    fn wrap_lanes(&mut self, stmt: StmtId, [index, size]: [Val; 2], limit: Val) -> Val {
        let zero = self.literal(0);
        let (negative, from_end) =
            (self.apply(Op::Lt, Type::Bool, &[index, zero]), self.on_words(Op::Add, index, limit));
        let wrapped = self.apply(Op::Sel, Type::I64, &[negative, from_end, index]);
        if let (Val::Uniform(wrapped), Val::Uniform(limit)) = (wrapped, limit) {
            // The result passes through the check, so that no load which rests on it is hoisted above that.
            let outside = self.outside(wrapped, limit);
            let open = self.b.begin_if(outside, Scope::Cold, &[wrapped]);
            let failed = self.running();
            self.fail_lanes(failed, stmt, 0, [index, size]);
            return Val::Uniform(self.b.end_if(open, &[self.scalar(zero)])[0]);
        }
        let [vector, limits] = [wrapped, limit].map(|value| self.spread(value));
        let inside = self.b.below(vector, limits);
        let outside = self.b.not(inside);
        let failing = self.lanes.mask.map_or(outside, |mask| self.b.and(outside, mask));
        let (any, clamps) = (self.b.any(failing), self.plan.clamps(stmt));
        let open = self.b.begin_if(any, Scope::Cold, &[vector][..clamps.into()]);
        let failed = self.b.bits(failing);
        self.fail_lanes(failed, stmt, 0, [index, size]);
        let zeros = self.spread(zero);
        let clamped = self.b.select(inside, vector, zeros);
        self.b.end_if(open, &[clamped][..clamps.into()]).first().map_or(wrapped, |&vector| self.classify(vector))
    }

    /// The result is made after the check, so that no load which rests on it is hoisted above that.
    fn wrap_scalar(&mut self, stmt: StmtId, given @ [index, _]: [Value; 2], limit: Value) -> Value {
        let from_end = |this: &mut Self, is_cold: bool| {
            let wrapped = if is_cold || this.b.as_word(limit).is_some() {
                this.b.add(limit, index)
            } else {
                this.b.add_here(limit, index)
            };
            let failed = this.outside(wrapped, limit);
            this.fail_if(failed, stmt, 0, given);
            wrapped
        };
        if self.b.as_word(index).is_some_and(|index| index < 0) {
            return from_end(self, false);
        }
        let outside = self.outside(index, limit);
        if self.b.as_word(outside) == Some(0) {
            return index;
        }
        let open = self.b.begin_if(outside, Scope::Cold, &[index]);
        let wrapped = from_end(self, true);
        self.b.end_if(open, &[wrapped])[0]
    }
}
