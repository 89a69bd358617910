//! What the value of a `bool` register says about integers.

use super::{Atoms, Condition, Interval, Poly};
use crate::{Op, Type};

/// What holds if a value is false, and what holds if it is true.
pub(super) type Truth = [Condition; 2];

/// Of a value about which nothing is known.
pub(super) const UNKNOWN: Truth = [Condition::True, Condition::True];

/// Of `AND` or `OR`.
pub(super) fn join(op: Op, [a_false, a_true]: Truth, [b_false, b_true]: Truth) -> Truth {
    match op {
        Op::And => [Condition::any([a_false, b_false]), Condition::all([a_true, b_true])],
        _ => [Condition::all([a_false, b_false]), Condition::any([a_true, b_true])],
    }
}

impl Atoms {
    /// Of a `SET` or a `FITS` on the signed type `ty`, whose sources are congruent to `a` and `b`.
    pub(super) fn comparison(&self, op: Op, ty: Type, [a, b]: &[Poly; 2]) -> Truth {
        let exceeds = |a: &Poly, b: &Poly, least: i128| Condition::NotNegative(a.clone() - b + -least);
        let equal = || Condition::All(vec![exceeds(a, b, 0), exceeds(b, a, 0)]);
        let unequal = || Condition::Any(vec![exceeds(a, b, 1), exceeds(b, a, 1)]);
        let exact = match op {
            Op::Lt => [exceeds(a, b, 0), exceeds(b, a, 1)],
            Op::Le => [exceeds(a, b, 1), exceeds(b, a, 0)],
            Op::Gt => [exceeds(b, a, 0), exceeds(a, b, 1)],
            Op::Ge => [exceeds(b, a, 1), exceeds(a, b, 0)],
            Op::Eq => [unequal(), equal()],
            Op::Ne => [equal(), unequal()],
            Op::FitsAdd => [self.wraps(&(a.clone() + b), ty), Condition::True],
            Op::FitsSub => [self.wraps(&(a.clone() - b), ty), Condition::True],
            Op::FitsMul => [self.wraps(&(a.clone() * b), ty), Condition::True],
            _ => return UNKNOWN,
        };
        if (a.clone() - b).is_unknown() {
            return UNKNOWN;
        }
        let wrapped = [a, b].map(|side| self.wraps(side, ty));
        exact.map(|holds| Condition::any([holds].into_iter().chain(wrapped.clone())))
    }

    /// What holds if `value` is outside `ty`.
    fn wraps(&self, value: &Poly, ty: Type) -> Condition {
        if value.is_unknown() {
            return Condition::True;
        }
        let (range, Interval { lo, hi }) = (self.range(value), Interval::of(ty));
        let above = (range.hi > hi).then(|| value.clone() + -(hi + 1));
        let below = (range.lo < lo).then(|| value.clone() * -1 + (lo - 1));
        Condition::any(above.into_iter().chain(below).map(Condition::NotNegative))
    }
}
