//! Interval arithmetic on the values of integer and `bool` registers.

use lanevm_isa::{Op, Type};

/// The values from `lo` to `hi`, both included.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Interval {
    pub lo: i128,
    pub hi: i128,
}

impl Interval {
    /// What is known of a float.
    pub const ANY: Interval = Interval { lo: i128::MIN, hi: i128::MAX };

    /// The lengths that an axis may have.
    pub const LENGTHS: Interval = Interval { lo: 0, hi: 1 << 48 };

    pub fn point(value: i128) -> Interval {
        Interval { lo: value, hi: value }
    }

    pub fn of(ty: Type) -> Interval {
        ty.limits().map_or(Interval::ANY, |(lo, hi)| Interval { lo, hi })
    }

    pub fn as_point(self) -> Option<i128> {
        (self.lo == self.hi).then_some(self.lo)
    }

    pub fn fits(self, ty: Type) -> bool {
        self.meet(Interval::of(ty)) == Some(self)
    }

    /// These values once they are wrapped into `ty`.
    pub fn wrapped(self, ty: Type) -> Interval {
        if ty.limits().is_some() && self.fits(ty) { self } else { Interval::of(ty) }
    }

    pub fn hull(self, other: Interval) -> Interval {
        Interval { lo: self.lo.min(other.lo), hi: self.hi.max(other.hi) }
    }

    pub fn meet(self, other: Interval) -> Option<Interval> {
        Some(Interval { lo: self.lo.max(other.lo), hi: self.hi.min(other.hi) }).filter(|both| both.lo <= both.hi)
    }

    pub fn plus(self, other: Interval) -> Interval {
        Interval { lo: self.lo.saturating_add(other.lo), hi: self.hi.saturating_add(other.hi) }
    }

    pub fn negated(self) -> Interval {
        self.times(Interval::point(-1))
    }

    pub fn times(self, other: Interval) -> Interval {
        self.corners(other, i128::saturating_mul)
    }

    /// The results of a `function` that is monotonic in each argument.
    fn corners(self, other: Interval, function: impl Fn(i128, i128) -> i128) -> Interval {
        let along = |a| Interval::point(function(a, other.lo)).hull(Interval::point(function(a, other.hi)));
        along(self.lo).hull(along(self.hi))
    }

    fn truth(always: bool, never: bool) -> Interval {
        Interval { lo: always.into(), hi: (!never).into() }
    }

    /// The results of `op`, before they wrap, for `sources` of the integer or `bool` type `ty`.
    pub fn apply(op: Op, ty: Type, sources: &[Interval]) -> Interval {
        let (a, b) = (sources[0], sources[sources.len().min(2) - 1]);
        let (are_natural, is_shift) = (a.lo >= 0 && b.lo >= 0, b.lo >= 0 && b.hi < 63);
        let fits = |op| Interval::truth(Interval::apply(op, ty, sources).fits(ty), false);
        match op {
            Op::Mov | Op::Cvt => a,
            Op::Add => a.plus(b),
            Op::Sub => a.plus(b.negated()),
            Op::Mul => a.times(b),
            Op::Fma => a.times(b).plus(sources[2]),
            Op::Neg => a.negated(),
            Op::Abs => Interval { lo: a.lo.max(-a.hi).max(0), hi: a.hi.max(-a.lo) },
            Op::Min => a.corners(b, i128::min),
            Op::Max => a.corners(b, i128::max),
            Op::Div if b.lo > 0 => a.corners(b, i128::div_euclid),
            Op::Rem if b.lo > 0 => Interval { lo: 0, hi: b.hi - 1 },
            Op::Shl if is_shift => a.corners(b, |a, b| a.saturating_mul(1 << b)),
            Op::Shr if is_shift => a.corners(b, |a, b| a >> b),
            Op::Shr => a.hull(Interval::point(if a.lo < 0 { -1 } else { 0 })),
            Op::Not if ty == Type::Bool => Interval::point(1).plus(a.negated()),
            Op::And if ty == Type::Bool => a.corners(b, i128::min),
            Op::Or if ty == Type::Bool => a.corners(b, i128::max),
            Op::And if let Some(hi) = [a, b].iter().filter(|own| own.lo >= 0).map(|own| own.hi).min() => {
                Interval { lo: 0, hi }
            }
            Op::Or | Op::Xor if are_natural => {
                Interval { lo: 0, hi: ((a.hi.max(b.hi) + 1) as u128).next_power_of_two() as i128 - 1 }
            }
            Op::Lt => Interval::truth(a.hi < b.lo, a.lo >= b.hi),
            Op::Le => Interval::truth(a.hi <= b.lo, a.lo > b.hi),
            Op::Gt => Interval::apply(Op::Lt, ty, &[b, a]),
            Op::Ge => Interval::apply(Op::Le, ty, &[b, a]),
            Op::Eq => Interval::truth(a.hull(b).as_point().is_some(), a.meet(b).is_none()),
            Op::Ne => Interval::truth(a.meet(b).is_none(), a.hull(b).as_point().is_some()),
            Op::Sel => a.as_point().map_or(b.hull(sources[2]), |truth| sources[2 - truth as usize]),
            Op::FitsAdd => fits(Op::Add),
            Op::FitsSub => fits(Op::Sub),
            Op::FitsMul => fits(Op::Mul),
            _ => Interval::ANY,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use lanevm_isa::Scalar;

    #[test]
    fn an_interval_holds_every_result() {
        let ends = [-128, -127, -9, -1, 0, 1, 2, 7, 8, 63, 127];
        let intervals: Vec<Interval> =
            ends.iter().flat_map(|&lo| ends.map(|hi| Interval { lo, hi })).filter(|own| own.lo <= own.hi).collect();
        let arithmetic =
            [Op::Add, Op::Sub, Op::Mul, Op::Min, Op::Max, Op::Div, Op::Rem, Op::Shl, Op::Shr, Op::And, Op::Or, Op::Xor];
        let tests = [Op::Lt, Op::Le, Op::Gt, Op::Ge, Op::Eq, Op::Ne, Op::FitsAdd, Op::FitsSub, Op::FitsMul];
        let members = |own: Interval| ends.into_iter().filter(move |end| (own.lo..=own.hi).contains(end));
        for (op, ty) in arithmetic.map(|op| (op, Type::I8)).into_iter().chain(tests.map(|op| (op, Type::Bool))) {
            for (a, b) in intervals.iter().flat_map(|&a| intervals.iter().map(move |&b| (a, b))) {
                let results = Interval::apply(op, Type::I8, &[a, b]).wrapped(ty);
                for pair in members(a).flat_map(|x| members(b).map(move |y| [x, y])) {
                    let result =
                        lanevm_isa::meaning::evaluate(op, ty, &pair.map(|own| Scalar::from_i64(Type::I8, own as i64)))
                            .to_i128();
                    assert!((results.lo..=results.hi).contains(&result), "{op:?} of {pair:?} is outside {results:?}");
                }
            }
        }
    }
}
