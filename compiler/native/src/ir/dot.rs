//! Adds the products of groups of narrow integers to lanes of `i32`, exactly, with the instructions that the target has.

use super::range::limits;
use super::{Builder, Prim, Ty, Value};
use lanevm_isa::{Op, Type};

impl Builder {
    /// The bytes of the integer vector `value`, as a `ty`.
    pub fn regroup(&mut self, value: Value, ty: Ty) -> Value {
        self.prim(Prim::Regroup, ty, &[value])
    }

    /// Adds to each lane of `total` the products of its one, two or four lanes of `factors`.
    pub fn add_group_products(&mut self, total: Value, factors: [Value; 2]) -> Value {
        let ty = self.ty(total);
        match self.ty(factors[0]).lanes / ty.lanes {
            1 => self.compute(Op::Fma, &[factors[0], factors[1], total]),
            2 => {
                let factors = factors.map(|factor| self.convert(factor, Type::I16));
                self.add_pairs(total, factors)
            }
            _ => self.add_quads(total, factors),
        }
    }

    fn add_pairs(&mut self, total: Value, [a, b]: [Value; 2]) -> Value {
        self.prim(Prim::AddProducts, self.ty(total), &[total, a, b])
    }

    fn add_quads(&mut self, total: Value, [a, b]: [Value; 2]) -> Value {
        let (ty, halves) = (self.ty(total), Ty::new(Type::I16, 2 * self.ty(total).lanes));
        let mixed = [[a, b], [b, a]].into_iter().find(|&[a, b]| self.fits(a, Type::U8) && self.fits(b, Type::I8));
        if let Some([unsigned, signed]) = mixed {
            let products = self.range(unsigned).times(self.range(signed));
            if self.target.byte_products || products.plus(products).within(limits(Type::I16)) {
                let sources = [total, self.bitcast(unsigned, Type::U8), self.bitcast(signed, Type::I8)];
                return self.prim(Prim::AddByteProducts, ty, &sources);
            }
        }
        // The bytes at even positions, and then those at odd ones.
        [8, 0].into_iter().fold(total, |total, raise| {
            let factors = [a, b].map(|bytes| {
                let elem = if self.ty(bytes).elem.is_signed() { Type::I16 } else { Type::U16 };
                let pairs = self.prim(Prim::Regroup, halves.of(elem), &[bytes]);
                let own = self.chain(pairs, &[(Op::Shl, raise), (Op::Shr, 8)]);
                self.bitcast(own, Type::I16)
            });
            self.add_pairs(total, factors)
        })
    }
}
