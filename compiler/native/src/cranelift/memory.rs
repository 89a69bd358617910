//! Loads and stores. Cranelift has no gathers and no masks, so those go lane by lane.

use super::{Emitter, Parts, REGISTER, integer, lane_type, part_count, part_type, vector_of};
use crate::ir::{self, Address, Inst, MAX_LANES, Spread, Ty};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{BlockArg, InstBuilder, MemFlagsData, StackSlotData, StackSlotKind, Value, types};

/// Bytes in the widest value.
const VECTOR_BYTES: i32 = MAX_LANES as i32 * 8;

/// Buffers are aligned to their elements only.
const FLAGS: MemFlagsData = MemFlagsData::new().with_notrap();

/// A pointer and a displacement.
type At = (Value, i32);

impl<'a> Emitter<'a> {
    fn start(&mut self, address: &Address) -> At {
        let base = self.scalar(address.base);
        let Some((index, shift)) = address.index else { return (base, address.displacement) };
        let index = self.scalar(index);
        (self.indexed(base, index, shift), address.displacement)
    }

    fn indexed(&mut self, base: Value, index: Value, shift: u8) -> Value {
        let scaled = if shift == 0 { index } else { self.b.ins().ishl_imm_u(index, i64::from(shift)) };
        self.b.ins().iadd(base, scaled)
    }

    fn offset_by(&mut self, base: Value, offset: Value, ty: Ty, scale: u8) -> Value {
        let offset = self.convert_scalar(offset, ty.with_lanes(1), Ty::WORD);
        self.indexed(base, offset, scale.ilog2() as u8)
    }

    /// Gives the place of each lane of an access that is not contiguous, when called for them in order.
    fn walker(&mut self, address: &Address) -> impl FnMut(&mut Self, usize) -> At + use<'a> {
        let (spread, (mut base, displacement)) = (address.spread, self.start(address));
        let offsets = if let Spread::Indexed { offsets, .. } = spread { self.get(offsets) } else { Parts::new() };
        move |this, lane| match spread {
            Spread::Indexed { offsets: vector, scale } => {
                let offset = this.lane(&offsets, this.function.ty(vector), lane);
                (this.offset_by(base, offset, this.function.ty(vector), scale), displacement)
            }
            Spread::Strided(stride) => match *this.function.inst(stride) {
                Inst::Const(bits) if let Ok(bytes) = i16::try_from(bits as i64) => {
                    (base, displacement + lane as i32 * i32::from(bytes))
                }
                _ => {
                    let (here, stride) = (base, this.scalar(stride));
                    base = this.b.ins().iadd(base, stride);
                    (here, displacement)
                }
            },
            Spread::Contiguous => unreachable!("contiguous lanes move as whole vectors"),
        }
    }

    fn load_contiguous(&mut self, (base, displacement): At, ty: Ty) -> Parts {
        if ty.lanes == 1 || ty.bytes() >= REGISTER {
            let at = |part: usize| displacement + (part * REGISTER) as i32;
            return (0..part_count(ty)).map(|part| self.b.ins().load(part_type(ty), FLAGS, base, at(part))).collect();
        }
        let bits = self.b.ins().load(integer(ty.bytes()), FLAGS, base, displacement);
        let bits = if ty.bytes() < 4 { self.b.ins().uextend(types::I32, bits) } else { bits };
        let whole = vector_of(self.type_of(bits));
        let vector = self.b.ins().scalar_to_vector(whole, bits);
        Parts::from_slice(&[self.cast(vector, part_type(ty))])
    }

    fn store_contiguous(&mut self, (base, displacement): At, ty: Ty, parts: &[Value]) {
        for (position, &(mut part)) in parts.iter().enumerate() {
            if ty.lanes > 1 && ty.bytes() < REGISTER {
                let vector = self.cast(part, vector_of(integer(ty.bytes())));
                part = self.b.ins().extractlane(vector, 0);
            }
            self.b.ins().store(FLAGS, part, base, displacement + (position * REGISTER) as i32);
        }
    }

    pub(super) fn load(&mut self, from: &Address, lanes: Option<ir::Value>, ty: Ty) -> Parts {
        if let Some(lanes) = lanes {
            return self.masked(from, lanes, ty, None);
        } else if from.spread == Spread::Contiguous {
            let start = self.start(from);
            return self.load_contiguous(start, ty);
        }
        let mut place = self.walker(from);
        self.assemble(ty, |this, lane| {
            let (base, displacement) = place(this, lane);
            this.b.ins().load(lane_type(ty), FLAGS, base, displacement)
        })
    }

    pub(super) fn store(&mut self, to: &Address, lanes: Option<ir::Value>, value: ir::Value) {
        let (ty, parts) = (self.function.ty(value), self.get(value));
        if let Some(lanes) = lanes {
            self.masked(to, lanes, ty, Some(value));
        } else if to.spread == Spread::Contiguous {
            let start = self.start(to);
            self.store_contiguous(start, ty, &parts);
        } else {
            let mut place = self.walker(to);
            for lane in 0..ty.lanes.into() {
                let ((base, displacement), scalar) = (place(self, lane), self.lane(&parts, ty, lane));
                self.b.ins().store(FLAGS, scalar, base, displacement);
            }
        }
    }

    /// Stores `stored`, or else loads: as an unmasked access if all lanes are in the set, otherwise through the stack.
    fn masked(&mut self, address: &Address, lanes: ir::Value, ty: Ty, stored: Option<ir::Value>) -> Parts {
        let [whole, partial, copying, copied, join] = [(); 5].map(|()| self.b.create_block());
        let count = if stored.is_some() { 0 } else { part_count(ty) };
        let results: Parts = (0..count).map(|_| self.b.append_block_param(join, part_type(ty))).collect();
        let finish = |this: &mut Self, parts: Parts| {
            this.b.ins().jump(join, &parts.into_iter().map(BlockArg::Value).collect::<Vec<_>>());
        };
        let lanes = self.scalar(lanes);
        let all = self.b.ins().icmp_imm_u(IntCC::Equal, lanes, ty.all_lanes());
        self.b.ins().brif(all, whole, &[], partial, &[]);

        self.enter(whole, false);
        stored.into_iter().for_each(|value| self.store(address, None, value));
        let loaded = if stored.is_some() { Parts::new() } else { self.load(address, None, ty) };
        finish(self, loaded);

        self.enter(partial, true);
        let size = 2 * VECTOR_BYTES as u32;
        let slot = self.staging.unwrap_or_else(|| {
            self.b.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, size, 4))
        });
        self.staging = Some(slot);
        let stack = self.b.ins().stack_addr(types::I64, slot, 0);
        let initial = if let Some(value) = stored { self.get(value) } else { self.vector_constant(ty, |_| 0) };
        self.store_contiguous((stack, 0), ty, &initial);
        if let Spread::Indexed { offsets, .. } = address.spread {
            let parts = self.get(offsets);
            self.store_contiguous((stack, VECTOR_BYTES), self.function.ty(offsets), &parts);
        }
        let (base, displacement) = self.start(address);
        self.b.ins().brif(lanes, copying, &[lanes.into()], copied, &[]);

        let left = self.b.append_block_param(copying, types::I64);
        self.enter(copying, true);
        let lane = self.b.ins().ctz(left);
        let element = match address.spread {
            Spread::Contiguous => self.offset_by(base, lane, Ty::WORD, ty.width),
            Spread::Strided(stride) => {
                let stride = self.scalar(stride);
                let offset = self.b.ins().imul(lane, stride);
                self.b.ins().iadd(base, offset)
            }
            Spread::Indexed { offsets, scale } => {
                let offsets = self.function.ty(offsets);
                let spilled = self.offset_by(stack, lane, Ty::WORD, offsets.width);
                let offset = self.b.ins().load(lane_type(offsets), FLAGS, spilled, VECTOR_BYTES);
                self.offset_by(base, offset, offsets, scale)
            }
        };
        let mut ends = [(element, displacement), (self.offset_by(stack, lane, Ty::WORD, ty.width), 0)];
        ends.rotate_left(stored.is_some().into());
        let bits = self.b.ins().load(integer(ty.width.into()), FLAGS, ends[0].0, ends[0].1);
        self.b.ins().store(FLAGS, bits, ends[1].0, ends[1].1);
        let less = self.b.ins().iadd_imm_s(left, -1);
        let rest = self.b.ins().band(left, less);
        self.b.ins().brif(rest, copying, &[rest.into()], copied, &[]);

        self.enter(copied, true);
        let loaded = if stored.is_some() { Parts::new() } else { self.load_contiguous((stack, 0), ty) };
        finish(self, loaded);
        self.enter(join, false);
        results
    }
}
