//! Loads, stores and `RED`s into buffers.

use super::Vectoriser;
use super::address::Place;
use super::check::Bounded;
use super::value::Val;
use crate::ir::{Address, Inst, Scope, Spread, Ty, Value};
use lanevm_isa::{Access, Op, Operand, RedOp, Stmt, StmtId, Type};
use lanevm_schedule::Extent;

/// The most elements of a row that is gathered from by permutes: eight of AVX-512's registers.
const MAX_TABLE: u8 = 128;

/// A `bool` is a byte in memory.
pub(super) fn stored_type(ty: Type) -> Type {
    if ty == Type::Bool { Type::U8 } else { ty }
}

impl Vectoriser<'_> {
    /// Checks an access, and gives its place. Also gives the set of lanes that may touch memory, unless all may.
    fn reach(&mut self, stmt: StmtId, access: &Access) -> (Place, Option<Value>) {
        let subscripts: Vec<Val> = access.subscripts.iter().map(|subscript| self.index(subscript)).collect();
        let (checked, shape) = (self.checked(stmt), &self.plan.layout(access.buf).shape);
        let bounded = (0..subscripts.len()).filter(|axis| checked >> axis & 1 == 1).map(|axis| Bounded {
            axis: axis as u8,
            subscript: subscripts[axis],
            size: self.extent(shape[axis]),
        });
        let bounded: Vec<Bounded> = bounded.collect();
        let passed = self.check(stmt, &bounded);
        let place = self.place(access.buf, &subscripts);
        // A proof holds for lanes that a mask has turned off, but not for lanes beyond a loop's bounds.
        let overhangs = self.lanes.vector.is_some_and(|vector| vector.overhang) && !place.uniform;
        (place, passed.or_else(|| overhangs.then(|| self.running())))
    }

    /// Whether an access is in range, and reads memory that the function never writes.
    pub(super) fn is_steady(&self, stmt: StmtId, access: &Access) -> bool {
        self.checked(stmt) == 0 && !self.traffic.written.contains(&self.plan.layout(access.buf).root)
    }

    /// Whether `stmt` is a [transposed](lanevm_schedule::AccessPlan::transposed) load, and can be one here.
    pub(super) fn loads_tile(&self, stmt: &Stmt) -> bool {
        let whole_vectors = self.lanes.vector.is_some_and(|vector| !vector.overhang && vector.mask.lanes >= 4);
        let is_planned = |_| self.plan.of_access(stmt.id).transposed && self.checked(stmt.id) == 0;
        self.b.target.transposed_loads && whole_vectors && stmt.access().is_some_and(is_planned)
    }

    /// `place`, with its table if it gathers from one short row that the function never writes.
    fn within_row(&mut self, access: &Access, mut place: Place) -> Place {
        let (layout, elem) = (self.plan.layout(access.buf), self.code[access.buf].ty);
        if let Spread::Indexed { offsets, scale, .. } = place.address.spread
            && let Some((&Extent::Constant(length), outer)) = layout.shape.split_last()
            && let Ok(table @ 1..=MAX_TABLE) = u8::try_from(length)
            && self.b.target.avx512
            && elem.bytes() >= 4
            && place.gathers_from_start
            && layout.strides.is_none()
            && !self.traffic.written.contains(&layout.root)
            && access.subscripts[..outer.len()].iter().all(|own| matches!(self.index(own), Val::Uniform(_)))
        {
            let offsets = self.b.convert(offsets, if elem.bytes() == 4 { Type::U32 } else { Type::U64 });
            place.address.spread = Spread::Indexed { offsets, scale, table };
        }
        place
    }

    pub(super) fn load(&mut self, stmt: &Stmt, access: &Access) -> Val {
        let (place, lanes) = self.reach(stmt.id, access);
        if let Some(known) = self.known_element(access.buf, place) {
            return Val::Uniform(known);
        }
        let place = self.within_row(access, place);
        let place @ Place { address, uniform, .. } =
            if self.checked(stmt.id) == 0 { place } else { self.redirected(place) };
        if !uniform {
            self.prefetch(access.buf, address);
        }
        let elem = self.code[access.buf].ty;
        let ty = Ty::new(stored_type(elem), if uniform { 1 } else { self.lanes.count() });
        let steady = self.is_steady(stmt.id, access);
        let in_tile = self.nest.in_tile.filter(|(body, _)| body.as_ptr_range().contains(&std::ptr::from_ref(stmt)));
        if let Some((_, position)) =
            in_tile.filter(|_| matches!(address.spread, Spread::Strided(_)) && self.loads_tile(stmt))
        {
            let column = position % (16 / ty.width);
            let rows = Address { displacement: address.displacement - i32::from(column * ty.width), ..address };
            return Val::Varying(self.b.effect(Inst::Column { rows, column }, ty));
        }
        let stored = match lanes {
            None if steady => self.b.steady_load(address, ty),
            Some(lanes) if uniform => {
                let (any, zero) = (self.b.with(Op::Ne, lanes, 0), self.b.constant(ty, 0));
                let open = self.b.begin_if(any, Scope::Branch, &[zero]);
                let loaded = self.b.load(address, ty);
                self.b.end_if(open, &[loaded])[0]
            }
            lanes => self.load_lanes(place, lanes, ty),
        };
        let value = self.b.convert(stored, elem);
        if lanes.is_none() && !uniform && self.is_table_of_shorts(access.buf) {
            self.b.note_fits(value, Type::I16);
        }
        self.classify(value)
    }

    /// `STG`, or with an operator `RED`.
    pub(super) fn store(&mut self, stmt: StmtId, access: &Access, reduction: Option<RedOp>, value: Operand) {
        let (place, lanes) = self.reach(stmt, access);
        let place = self.redirected(place);
        let (value, elem) = (self.operand(value), self.code[access.buf].ty);
        let value = self.spread(value);
        let value = self.b.convert(value, stored_type(elem));
        let combine = |this: &mut Self, place: Place, lanes: Option<Value>, value: Value| {
            let Some(op) = reduction else { return value };
            let before = this.load_lanes(place, lanes, this.b.ty(value));
            let before = this.b.convert(before, elem);
            let before = this.b.convert(before, stored_type(elem));
            this.b.compute(op.op(), &[before, value])
        };
        let to = place.address;
        if self.lanes.count() > 1 && (place.uniform || self.plan.of_access(stmt).shared) {
            let lanes = lanes.unwrap_or_else(|| self.running());
            self.for_each_element(place, lanes, value, |this, element, staged| {
                let value = this.b.load(staged, Ty::scalar(stored_type(elem)));
                let value = combine(this, Place { address: element, uniform: true, ..place }, None, value);
                this.b.store(element, value);
            });
        } else if let (Some(mask), None, Spread::Contiguous) = (self.lanes.mask, lanes, to.spread) {
            // Lanes are independent whatever their conditions, so a lane that is off may write back what is there.
            let (value, before) = (combine(self, place, None, value), self.b.load(to, self.b.ty(value)));
            let blended = self.b.select(mask, value, before);
            self.b.store(to, blended);
        } else {
            let lanes = lanes.or_else(|| self.lanes.mask.map(|mask| self.b.bits(mask)));
            let value = combine(self, place, lanes, value);
            match lanes {
                Some(lanes) => self.store_lanes(place, lanes, value),
                None if self.traffic.streaming == Some(stmt) && to.spread == Spread::Contiguous => {
                    self.b.effect(Inst::Stream { to, value }, Ty::WORD);
                }
                None => self.b.store(to, value),
            }
        }
    }
}
