//! Random elements: of inputs, constants and literals.

use super::Generator;
use crate::values::{Values, awkward};
use lanevm_isa::{Scalar, Type};

pub(super) use lanevm_isa::text::print_literal as literal;

impl Generator {
    /// A value that keeps a computation finite, so that a wrong order or a wrong lane shows in the result.
    pub(super) fn tame(&mut self, ty: Type) -> Scalar {
        match ty.limits() {
            None => Scalar::from_f64(ty, self.rng.f64() * 8.0 - 3.0),
            Some((_, 1)) => Scalar::from_bits(ty, self.rng.bool().into()),
            Some((least, _)) => Scalar::from_i64(ty, self.rng.i64(least.max(-9) as i64..40)),
        }
    }

    pub(super) fn scalar(&mut self, ty: Type) -> Scalar {
        let percent_awkward = if ty.is_integer() { 40 } else { 15 };
        if self.chance(percent_awkward) { self.pick(&awkward(ty)) } else { self.tame(ty) }
    }

    pub(super) fn literal(&mut self, ty: Type) -> String {
        literal(self.scalar(ty))
    }

    pub(super) fn elements(&mut self, ty: Type, shape: &[usize]) -> Values {
        let (awkward, flavour, len) = (awkward(ty), self.rng.u32(0..10), shape.iter().product());
        let mut last = self.tame(ty);
        let element = |_| {
            last = match flavour {
                0 => self.pick(&awkward),
                1 | 2 if self.chance(10) => self.pick(&awkward),
                3 | 4 if ty.is_integer() || (flavour == 3 && ty != Type::Bool) => {
                    Scalar::from_bits(ty, self.rng.u64(..))
                }
                // Long runs make whole vectors take one side of a branch.
                5 if self.chance(97) => last,
                _ => self.tame(ty),
            };
            last
        };
        Values::new(ty, shape, (0..len).map(element))
    }

    /// Subscripts below `size`, but for about `strays` of them.
    pub(super) fn subscripts(&mut self, ty: Type, shape: &[usize], size: i64, strays: usize) -> Values {
        let (len, awkward) = (shape.iter().product(), awkward(ty));
        let end = i128::from(size).clamp(1, ty.limits().unwrap().1 + 1) as i64;
        let element = |_| match self.rng.usize(..len) < strays {
            false => Scalar::from_i64(ty, self.rng.i64(0..end)),
            true if self.chance(50) => self.pick(&awkward),
            true => Scalar::from_i64(ty, self.pick(&[-1, size, size + 1, size + 1000])),
        };
        Values::new(ty, shape, (0..len).map(element))
    }
}
