//! Finds saturating, averaging, rotating and summing instructions in plain integer arithmetic.

use super::range::limits;
use super::{Builder, Inst, Prim, Ty, Value, Values};
use lanevm_isa::analysis::Interval;
use lanevm_isa::{Op, Type};

const SMALL: [Type; 4] = [Type::U8, Type::I8, Type::U16, Type::I16];

impl Builder {
    /// `op` on integers, whose result lies in `range`, if the target has one instruction for it and its sources.
    pub(super) fn idiom(&mut self, op: Op, sources: &[Value], range: Interval) -> Option<Value> {
        let ty = self.ty(sources[sources.len() - 1]);
        let result = match (op, sources) {
            (Op::Abs, &[a]) if ty.lanes > 1 => self.absolute_difference(a)?,
            _ if !self.target.integer_idioms => return None,
            (Op::Or | Op::Xor | Op::Add, &[a, b]) => self.rotation(a, b).or_else(|| self.rotation(b, a))?,
            (Op::Min | Op::Max, &[a, b]) if ty.lanes > 1 => self.saturating(op, a, b, range)?,
            (Op::Shr, &[a, count]) if ty.lanes > 1 && self.as_word(count) == Some(1) => self.average(a)?,
            (Op::Div, &[a, by]) if ty.lanes > 1 && self.as_word(by) == Some(2) => self.average(a)?,
            _ => return None,
        };
        Some(self.convert(result, ty.elem))
    }

    /// Whether the values can be had as `ty` without packing, and unchanged.
    fn are(&self, values: &[Value], ty: Type) -> bool {
        values.iter().all(|&value| self.is_within(value, ty.bytes()) && self.fits(value, ty))
    }

    fn absolute_difference(&mut self, difference: Value) -> Option<Value> {
        let (sides, width) = (self.exact(Op::Sub, difference)?, self.ty(self.unextended(difference)).width);
        let narrow = SMALL.into_iter().find(|&ty| ty.bytes() < width.into() && self.are(&sides, ty))?;
        let sides = sides.map(|side| self.convert(side, narrow));
        let [greater, lesser] = [Op::Max, Op::Min].map(|op| self.prim(Prim::Isa(op), self.ty(sides[0]), &sides));
        let distance = self.prim(Prim::Isa(Op::Sub), self.ty(greater), &[greater, lesser]);
        Some(self.bitcast(distance, narrow.unsigned()))
    }

    fn rotation(&mut self, left: Value, right: Value) -> Option<Value> {
        let shifted = |value, prim| match self.inst(value) {
            Inst::Apply(own, sources) if *own == prim => Some((sources[0], self.as_word(sources[1])?)),
            _ => None,
        };
        let ((value, up), (other, down)) = (shifted(left, Prim::ShiftLeft)?, shifted(right, Prim::ShiftRight)?);
        let ty = self.ty(value);
        let has_instruction =
            if ty.lanes == 1 { ty.width >= 4 } else { up % 8 == 0 || (self.target.avx512 && ty.width >= 4) };
        (value == other && ty.elem.is_unsigned() && up + down == ty.elem.bits().into() && has_instruction).then(|| {
            let count = self.word(up);
            self.prim(Prim::RotateLeft, ty, &[value, count])
        })
    }

    /// `value` without the `MIN`s and `MAX`es with constants around it.
    fn unclamped(&self, value: Value) -> Value {
        let clamp = [Op::Min, Op::Max].into_iter().find_map(|op| self.sources_of(op, self.unextended(value)));
        clamp
            .filter(|sources| self.as_constant(sources[1]).is_some())
            .map_or(value, |sources| self.unclamped(sources[0]))
    }

    /// Clamps `value`, which is clamped to its type, to the narrower `range`.
    fn clamped(&mut self, value: Value, range: Interval) -> Value {
        let raised = self.with(Op::Max, value, range.lo as i64);
        self.with(Op::Min, raised, range.hi as i64)
    }

    /// A sum or a difference of small integers that is clamped to their type.
    fn saturating(&mut self, op: Op, a: Value, b: Value, range: Interval) -> Option<Value> {
        let (a, b) = if self.as_constant(a).is_some() { (b, a) } else { (a, b) };
        let (inner, _) = (self.unclamped(a), self.as_constant(b).filter(|_| matches!(op, Op::Min | Op::Max))?);
        let (prim, sides) = [(Prim::SaturatingAdd, Op::Add), (Prim::SaturatingSub, Op::Sub)]
            .into_iter()
            .find_map(|(prim, op)| Some((prim, self.exact(op, inner)?)))?;
        let width = self.ty(self.unextended(inner)).width.into();
        let narrow =
            SMALL.into_iter().find(|&ty| ty.bytes() < width && range.within(limits(ty)) && self.are(&sides, ty))?;
        let sides = sides.map(|side| self.convert(side, narrow));
        let result = self.prim(prim, self.ty(sides[0]), &sides);
        Some(self.clamped(result, range))
    }

    /// A vector whose values all fit the narrower `to`, packed by an instruction that also does the clamping.
    pub(super) fn saturated(&mut self, value: Value, to: Type) -> Option<Value> {
        let (range, inner) = (self.range(value), self.unextended(self.unclamped(value)));
        let from = self.ty(inner);
        if !self.target.integer_idioms
            || !(to.bytes() + 1..=4).contains(&from.width.into())
            || !range.within(limits(to))
        {
            return None;
        }
        let signed = Some(from.elem.signed()).filter(|&signed| self.fits(inner, signed))?;
        let (source, unclamped) = (self.bitcast(inner, signed), self.range(inner));
        let packed = self.prim(Prim::Saturate, from.of(to), &[source]);
        self.bound(packed, unclamped);
        Some(self.clamped(packed, range))
    }

    /// Half of `sum`, if that is two small unsigned integers and 1.
    fn average(&mut self, sum: Value) -> Option<Value> {
        let [a, b] = self.exact(Op::Add, sum)?;
        let mut terms = [(a, b), (b, a)]
            .into_iter()
            .find_map(|(pair, single)| self.exact(Op::Add, pair).map(|[a, b]| Values::from_slice(&[a, b, single])))?;
        terms.remove(terms.iter().position(|&term| self.as_word(term) == Some(1))?);
        let narrow = [Type::U8, Type::U16].into_iter().find(|&ty| self.are(&terms, ty))?;
        let sides = [terms[0], terms[1]].map(|term| self.convert(term, narrow));
        Some(self.prim(Prim::Average, self.ty(sides[0]), &sides))
    }

    /// Adds all lanes of `value` to the lanes of `total`, which may be up to four times fewer, in any order.
    pub fn accumulate(&mut self, total: Value, value: Value) -> Value {
        let ty = self.ty(total);
        if let Some(sum) = self.with_byte_products(total, value) {
            return sum;
        }
        let mut terms = self.summed_neighbours(value, ty).map_or(value, |sums| self.convert(sums, ty.elem));
        while self.ty(terms).lanes > ty.lanes {
            let halves = self.halves(terms);
            terms = self.prim(Prim::Isa(Op::Add), self.ty(halves[0]), &halves);
        }
        self.add(total, terms)
    }

    /// The same, if `value` is a product of bytes. The instruction wants one factor signed and one not, so a factor of
    /// the wrong kind is shifted by 128, and the shift's own products are taken off again.
    fn with_byte_products(&mut self, total: Value, value: Value) -> Option<Value> {
        let (ty, lanes) = (self.ty(total), self.ty(value).lanes);
        let factors = self.exact(Op::Mul, value).filter(|_| self.target.byte_products && lanes == 4 * ty.lanes)?;
        let kinds = factors.map(|factor| [Type::U8, Type::I8].into_iter().find(|&byte| self.are(&[factor], byte)));
        let kinds = [kinds[0]?, kinds[1]?];
        let mut sides = [0, 1].map(|side| self.convert(factors[side], kinds[side]));
        if kinds[0] == Type::I8 {
            sides.reverse();
        }
        let zeros = self.constant(ty.of(Type::I32), 0);
        let add = |this: &mut Self, to: Value, [a, b]: [Value; 2]| {
            let sources = [to, this.bitcast(a, Type::U8), this.bitcast(b, Type::I8)];
            this.prim(Prim::AddByteProducts, ty.of(Type::I32), &sources)
        };
        if kinds[0] != kinds[1] && ty.width == 4 {
            let start = self.bitcast(total, Type::I32);
            let sum = add(self, start, sides);
            return Some(self.bitcast(sum, ty.elem));
        }
        let mut excess = zeros;
        if kinds[0] == kinds[1] {
            let (wrong, mut shifts) = (usize::from(kinds[0] == Type::U8), sides);
            shifts[wrong] = self.constant(self.ty(sides[wrong]), 0x80);
            sides[wrong] = self.xor(sides[wrong], shifts[wrong]);
            excess = add(self, zeros, shifts);
        }
        let products = add(self, zeros, sides);
        let terms = self.sub(products, excess);
        let terms = self.convert(terms, ty.elem);
        Some(self.add(total, terms))
    }

    /// Fewer lanes of `i32` with the same sum as those of `value`, but no fewer than `total` has.
    fn summed_neighbours(&mut self, value: Value, total: Ty) -> Option<Value> {
        let (narrow, lanes) = (self.unextended(value), self.ty(value).lanes);
        let range = self.range(value);
        let may_wrap = total.width <= 4 || range.plus(range).within(limits(Type::I32));
        if !self.target.integer_idioms || lanes < 2 * total.lanes || !may_wrap {
            return None;
        }
        let factors = self.exact(Op::Mul, narrow).filter(|factors| self.are(factors, Type::I16));
        if factors.is_none() && self.are(&[value], Type::U8) && lanes >= 4 * total.lanes {
            let bytes = self.convert(narrow, Type::U8);
            let sides = self.difference_of(bytes).unwrap_or([bytes, self.constant(self.ty(bytes), 0)]);
            return Some(self.prim(Prim::SumOfDifferences, Ty::new(Type::I32, lanes / 4), &sides));
        }
        let one = self.constant(self.ty(value), 1);
        let factors = factors.or(self.are(&[value], Type::I16).then_some([value, one]))?;
        let factors = factors.map(|factor| self.convert(factor, Type::I16));
        Some(self.prim(Prim::SumOfProducts, Ty::new(Type::I32, lanes / 2), &factors))
    }

    /// The two vectors of `u8` whose absolute difference is `bytes`.
    fn difference_of(&self, bytes: Value) -> Option<[Value; 2]> {
        let ends = self.sources_of(Op::Sub, bytes)?;
        let (greater, lesser) = (self.sources_of(Op::Max, ends[0])?, self.sources_of(Op::Min, ends[1])?);
        (greater == lesser).then(|| [greater[0], greater[1]])
    }
}
