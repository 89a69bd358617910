//! Loads and stores. Cranelift has no gathers, so those go lane by lane.

use super::{Emitter, Parts, REGISTER, integer, lane_type, part_count, part_type, vector_of};
use crate::ir::{self, Address, Inst, Spread, Ty};
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Value, types};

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
            Spread::Indexed { offsets: vector, scale, .. } => {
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

    pub(super) fn load(&mut self, from: &Address, ty: Ty) -> Parts {
        if from.spread == Spread::Contiguous {
            let start = self.start(from);
            return self.load_contiguous(start, ty);
        }
        let mut place = self.walker(from);
        self.assemble(ty, |this, lane| {
            let (base, displacement) = place(this, lane);
            this.b.ins().load(lane_type(ty), FLAGS, base, displacement)
        })
    }

    pub(super) fn store(&mut self, to: &Address, value: ir::Value) {
        let (ty, parts) = (self.function.ty(value), self.get(value));
        if to.spread == Spread::Contiguous {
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
}
