//! Constant bounds on an integer.

use crate::{Op, Type};

/// Stands for no bound.
const INFINITE: i128 = i128::MAX;

/// The values from `lo` to `hi`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interval {
    /// The least.
    pub lo: i128,
    /// The greatest.
    pub hi: i128,
}

impl Interval {
    /// Every integer.
    pub const ANY: Interval = Interval { lo: -INFINITE, hi: INFINITE };

    /// The values from `lo` to `hi`.
    pub fn new(lo: i128, hi: i128) -> Interval {
        Interval { lo, hi }
    }

    /// What a register of an integer type may hold, once widened to `i64`.
    pub fn of(ty: Type) -> Interval {
        let (lo, hi) = if ty == Type::U64 { Type::I64 } else { ty }.limits().unwrap_or((-INFINITE, INFINITE));
        Interval { lo, hi }
    }

    /// Whether all its values are in `outer`.
    pub fn within(self, outer: Interval) -> bool {
        self.lo >= outer.lo && self.hi <= outer.hi
    }

    /// The values that are in both.
    pub fn meet(self, other: Interval) -> Interval {
        // Where the two do not overlap, the value never exists, so any answer is right.
        let lo = self.lo.max(other.lo);
        Interval { lo, hi: self.hi.min(other.hi).max(lo) }
    }

    /// The sums of a value of each.
    pub fn plus(self, other: Interval) -> Interval {
        let sum =
            |a: i128, b: i128, open| if a == open || b == open { open } else { a.saturating_add(b).max(-INFINITE) };
        Interval { lo: sum(self.lo, other.lo, -INFINITE), hi: sum(self.hi, other.hi, INFINITE) }
    }

    /// The products of a value of each.
    pub fn times(self, other: Interval) -> Interval {
        let [a, b, c, d] = [(self.lo, other.lo), (self.lo, other.hi), (self.hi, other.lo), (self.hi, other.hi)]
            .map(|(a, b)| super::poly::times(a, b).max(-INFINITE));
        Interval { lo: a.min(b).min(c).min(d), hi: a.max(b).max(c).max(d) }
    }

    /// The results of `op` on `ty`, where the sources hold these values once widened to `i64`.
    pub fn of_result(op: Op, ty: Type, sources: &[Interval]) -> Interval {
        let full = Interval::of(ty);
        // A negative `u64` here is a huge one.
        let ordered = ty != Type::U64 || sources.iter().all(|source| source.lo >= 0);
        let found = match (op, sources) {
            (Op::And, [a, b]) if a.lo >= 0 || b.lo >= 0 => {
                let cap = |side: &Interval| if side.lo >= 0 { side.hi } else { INFINITE };
                Interval::new(0, cap(a).min(cap(b)))
            }
            (Op::Or | Op::Xor, [a, b]) if a.lo >= 0 && b.lo >= 0 => {
                Interval::new(0, (a.hi.max(b.hi) as u128 + 1).next_power_of_two() as i128 - 1)
            }
            (Op::Rem, [_, b]) if b.lo >= 0 => Interval::new(0, (b.hi - 1).max(0)),
            (Op::Shr, [_, b]) if ty == Type::U64 && b.lo > 0 => Interval::new(0, i128::from(u64::MAX) >> b.lo.min(64)),
            (Op::Popcnt | Op::Clz, _) => Interval::new(0, ty.bits().into()),
            _ if !ordered => full,
            (Op::Min, [a, b]) => Interval::new(a.lo.min(b.lo), a.hi.min(b.hi)),
            (Op::Max, [a, b]) => Interval::new(a.lo.max(b.lo), a.hi.max(b.hi)),
            (Op::Div, [a, b]) if b.lo == b.hi && b.lo > 0 => {
                Interval::new(a.lo.div_euclid(b.lo), a.hi.div_euclid(b.lo))
            }
            (Op::Div, [a, b]) if a.lo >= 0 && b.lo >= 0 => Interval::new(0, a.hi),
            (Op::Shl, [a, b]) if a.lo >= 0 && b.lo >= 0 && b.hi < 64 && a.hi <= full.hi >> b.hi => {
                Interval::new(a.lo << b.lo, a.hi << b.hi)
            }
            (Op::Shr, [a, _]) if a.lo >= 0 => Interval::new(0, a.hi),
            (Op::Abs, [a]) if a.lo > full.lo => Interval::new(0, a.hi.max(-a.lo)),
            _ => full,
        };
        found.meet(full)
    }
}
