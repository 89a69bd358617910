//! Accesses by some of the lanes. Where all lanes turn out to take part, as they mostly do, the access is a plain one.

use super::Vectoriser;
use super::address::Place;
use super::math::lane_of;
use super::value::Val;
use crate::ir::{Address, Inst, Prim, Scope, Spread, Ty, Value};
use lanevm_isa::{Op, Type};

impl Vectoriser<'_> {
    fn has_masked_form(&self, place: Place, ty: Ty) -> bool {
        self.b.target.has_masked_access(ty.width.into()) && place.address.spread == Spread::Contiguous
    }

    /// The set `lanes` as a mask for values of `ty`, whose lanes have 4 bytes or more unless there are mask registers.
    fn mask_of(&mut self, lanes: Value, ty: Ty) -> Value {
        if let Inst::Bits(mask) = *self.b.inst(lanes) {
            return self.b.resize(mask, ty.mask());
        } else if self.b.target.avx512 {
            return self.b.pure(Inst::Mask(lanes), ty.mask());
        }
        let words = ty.of(ty.elem.signed());
        let (narrow, own) = (self.b.convert(lanes, words.elem), self.b.pure(Inst::LaneBit, words));
        let all = self.b.splat(narrow, words);
        let found = self.b.and(all, own);
        self.b.compute(Op::Eq, &[found, own])
    }

    /// Loads without a branch for each lane. Those that are not in the set `lanes` read the element at the offset `spare`,
    /// which must exist if any lane's does.
    fn gather_some(
        &mut self,
        from: Address,
        (offsets, scale): (Value, u8),
        lanes: Value,
        spare: Value,
        ty: Ty,
    ) -> Value {
        let offsets = if self.b.ty(offsets).width < 4 { self.b.convert(offsets, Type::I32) } else { offsets };
        let spare = self.b.convert(spare, self.b.ty(offsets).elem);
        let (mask, spare) = (self.mask_of(lanes, self.b.ty(offsets)), self.b.splat(spare, self.b.ty(offsets)));
        let spread = Spread::Indexed { offsets: self.b.select(mask, offsets, spare), scale, table: 0 };
        let (any, none) = (self.b.with(Op::Ne, lanes, 0), self.b.constant(ty, 0));
        let open = self.b.begin_if(any, Scope::Branch, &[none]);
        let loaded = self.b.load(Address { spread, ..from }, ty);
        self.b.end_if(open, &[loaded])[0]
    }

    /// Loads the lanes in a set, or all. The others give any value.
    pub(super) fn load_lanes(&mut self, place: Place, lanes: Option<Value>, ty: Ty) -> Value {
        let Some(lanes) = lanes else { return self.b.load(place.address, ty) };
        let is_masked = self.lanes.mask.is_some();
        let partial = |this: &mut Self| {
            if let Spread::Indexed { offsets, scale, .. } = place.address.spread
                && place.gathers_from_start
                && is_masked
            {
                // Where lanes take different paths, as down a tree, some are mostly off.
                let start = this.b.word(0);
                return this.gather_some(place.address, (offsets, scale), lanes, start, ty);
            } else if let (Spread::Strided(stride), true) = (place.address.spread, is_masked) {
                let (start, lowest) = (this.b.word(0), this.b.prim(Prim::TrailingZeros, Ty::WORD, &[lanes]));
                let (offsets, spare) = (this.spread(Val::Linear { base: start, stride }), this.b.mul(lowest, stride));
                return this.gather_some(place.address, (offsets, 1), lanes, spare, ty);
            } else if this.has_masked_form(place, ty) {
                let mask = Some(this.mask_of(lanes, ty));
                return this.b.effect(Inst::Load { from: place.address, mask }, ty);
            }
            let zeros = this.b.constant(ty, 0);
            this.for_each_element(place, lanes, zeros, |this, element, staged| {
                let value = this.b.load(element, ty.with_lanes(1));
                this.b.store(staged, value);
            })
        };
        if self.has_masked_form(place, ty) && (self.b.target.avx512 || matches!(self.b.inst(lanes), Inst::Bits(_))) {
            return partial(self);
        }
        let (all, like) = (self.b.with(Op::Eq, lanes, ty.all_lanes()), self.b.constant(ty, 0));
        let first = self.b.begin_either(all, &[like]);
        let whole = self.b.load(place.address, ty);
        let second = self.b.begin_otherwise(first, Scope::Cold, &[whole]);
        let some = partial(self);
        self.b.end_if(second, &[some])[0]
    }

    /// Stores the lanes in a set. A masked store takes a dozen times as long as a plain one on some CPUs.
    pub(super) fn store_lanes(&mut self, place: Place, lanes: Value, value: Value) {
        let (to, ty) = (place.address, self.b.ty(value));
        let tail = self.lanes.tail.filter(|&[running, _]| *self.b.inst(lanes) == Inst::Bits(running));
        // With AVX-512 a masked store costs little more than a plain one, and less than a branch on data.
        if self.b.target.avx512 && self.has_masked_form(place, ty) {
            let mask = Some(self.mask_of(lanes, ty));
            self.b.effect(Inst::Store { to, value, mask }, Ty::WORD);
            return;
        }
        let all = self.b.with(Op::Eq, lanes, ty.all_lanes());
        let first = self.b.begin_either(all, &[]);
        self.b.store(to, value);
        let second = self.b.begin_otherwise(first, Scope::Cold, &[]);
        if let Some([_, count]) = tail.filter(|_| self.has_masked_form(place, ty) && !self.nest.enclosing.is_empty()) {
            self.store_first(to, count, value);
        } else if self.has_masked_form(place, ty) {
            let mask = Some(self.mask_of(lanes, ty));
            self.b.effect(Inst::Store { to, value, mask }, Ty::WORD);
        } else {
            self.for_each_element(place, lanes, value, |this, element, staged| {
                let value = this.b.load(staged, ty.with_lanes(1));
                this.b.store(element, value);
            });
        }
        self.b.end_if(second, &[]);
    }

    /// Stores the first `count` lanes, which are not all, in a piece for each bit of that number. It takes a third of
    /// the time of a masked store, and more code, so it is for the ends of rows, and not of a lone loop.
    fn store_first(&mut self, to: Address, count: Value, value: Value) {
        let ty = self.b.ty(value);
        self.with_scratch(&[ty.bytes()], |this, staged| {
            this.b.store(staged[0], value);
            let scaled = to.index.map(|(index, shift)| this.b.with(Op::Shl, index, shift.into()));
            let to = Address { base: scaled.map_or(to.base, |scaled| this.b.add(to.base, scaled)), ..to };
            for lanes in (0..ty.lanes.ilog2()).rev().map(|bit| 1_u8 << bit) {
                let bit = this.b.with(Op::And, count, lanes.into());
                let wanted = this.b.with(Op::Ne, bit, 0);
                this.only_if(wanted, &[], |this| {
                    let done = this.b.with(Op::And, count, -2 * i64::from(lanes));
                    let piece = this.b.load(lane_of(staged[0], ty, done), ty.with_lanes(lanes));
                    this.b.store(lane_of(to, ty, done), piece);
                });
            }
        });
    }

    /// Stages `vector` in scratch. Runs `body` for each lane in the set `lanes`, from the lowest, on the addresses of its
    /// element and of its staged copy. Gives the staged vector as it is afterwards.
    pub(super) fn for_each_element(
        &mut self,
        place: Place,
        lanes: Value,
        vector: Value,
        body: impl FnOnce(&mut Self, Address, Address),
    ) -> Value {
        let ty = self.b.ty(vector);
        self.with_scratch(&[ty.bytes(), ty.of(Type::I64).bytes()], |this, staged| {
            let Address { base, index, spread, .. } = place.address;
            this.b.store(staged[0], vector);
            if let Spread::Indexed { offsets, .. } = spread {
                this.b.store(staged[1], offsets);
            }
            let scaled = index.map(|(index, shift)| this.b.with(Op::Shl, index, shift.into()));
            let base = scaled.map_or(base, |scaled| this.b.add(base, scaled));
            this.for_each_lane(lanes, |this, lane| {
                let index = match spread {
                    Spread::Contiguous => (!place.uniform).then_some((lane, ty.width.ilog2() as u8)),
                    Spread::Strided(stride) => Some((this.b.mul(lane, stride), 0)),
                    Spread::Indexed { offsets, scale, .. } => {
                        let offset = this.load_lane(staged[1], this.b.ty(offsets), lane);
                        Some((this.b.convert(offset, Type::I64), scale.ilog2() as u8))
                    }
                };
                let element = Address { base, index, spread: Spread::Contiguous, ..place.address };
                body(this, element, lane_of(staged[0], ty, lane));
            });
            this.b.load(staged[0], ty)
        })
    }
}
