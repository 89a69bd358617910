//! Adds the products of groups of narrow integers to lanes of `i32`, exactly, with the instructions that the target has.

use super::range::limits;
use super::{Builder, Inst, Prim, Ty, Value};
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

    /// `total + product` for vectors of `i32`, if one factor of the product fits 15 bits and the other an `i16`. The upper
    /// halves of their lanes then multiply to 0. A sum that a loop carries would wait longer for this instruction.
    pub(super) fn add_short_product(&mut self, total: Value, product: Value) -> Option<Value> {
        let ty = Some(self.ty(total)).filter(|ty| ty.elem == Type::I32 && (4..=64).contains(&ty.lanes))?;
        let sides = self.sources_of(Op::Mul, product).filter(|_| self.target.integer_idioms)?;
        let are_short = sides.iter().all(|&side| self.fits(side, Type::I16))
            && sides.iter().any(|&side| self.range(side).lo >= 0)
            && sides.iter().all(|&side| self.as_constant(side).is_none());
        (are_short && *self.inst(total) != Inst::Param).then(|| {
            let pairs = [sides[0], sides[1]].map(|side| self.regroup(side, Ty::new(Type::I16, 2 * ty.lanes)));
            self.add_pairs(total, pairs)
        })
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
