//! Loads and stores. Lanes that are not neighbours go one by one, which is as quick as the gather instructions of most CPUs.

use super::integer::AND;
use super::masks::{MASKED_LOAD, MASKED_STORE};
use super::{Parts, Selector, args, by_width, is_general};
use crate::ir::{Address, Spread, Ty, Value};
use crate::wide::machine::{Arg, Effect, GENERAL, Memory, VECTOR};
use crate::wide::{XMM, ZMM};
use iced_x86::Code::*;
use regalloc2::VReg;
use smallvec::{SmallVec, smallvec};

/// The lanes of an access that is not contiguous, to be visited in order.
pub(super) enum Walk {
    /// A constant distance apart.
    Fixed(Memory, i32),
    /// The next lane's place, and the distance.
    Stepping(Memory, VReg),
    /// The base, where the offsets are staged, their type, and their scale as a shift.
    Indexed(Memory, Memory, Ty, u8),
}

impl Selector<'_> {
    pub(super) fn address(&mut self, address: &Address) -> Memory {
        let index = address.index.map(|(index, shift)| (self.reg(index, 0), shift));
        let memory = Memory { base: Some(self.reg(address.base, 0)), index, displacement: address.displacement };
        let Some((index, shift @ 4..)) = index else { return memory };
        Memory { index: Some((self.update(Shl_rm64_imm8, index, args![i32::from(shift)]), 0)), ..memory }
    }

    /// The same place, with the index free for another use.
    fn without_index(&mut self, memory: Memory) -> Memory {
        if memory.index.is_none() {
            return memory;
        }
        Memory {
            base: Some(self.general(Lea_r64_m, args![Memory { displacement: 0, ..memory }])),
            index: None,
            ..memory
        }
    }

    /// Puts `values` in the staging area, from which scalar loads take their lanes quicker than extraction would.
    fn stage(&mut self, values: &[Value]) -> SmallVec<[Memory; 2]> {
        let mut end = 0;
        let places = values.iter().map(|&value| {
            let (place, length) =
                (Memory { base: None, index: None, displacement: end }, self.length_of(self.function.ty(value)));
            for (position, part) in self.parts(value).into_iter().enumerate() {
                self.store_bytes(place.plus((position * length) as i32), part, length, 0);
            }
            end += self.function.ty(value).bytes().next_multiple_of(ZMM) as i32;
            place
        });
        let places = places.collect();
        self.body.staging_bytes = self.body.staging_bytes.max(end as usize);
        places
    }

    pub(super) fn walk(&mut self, address: &Address) -> Walk {
        let start = self.address(address);
        match address.spread {
            Spread::Strided(stride)
                if let Some(bytes) = self.as_integer(stride).and_then(|b| i16::try_from(b).ok()) =>
            {
                Walk::Fixed(start, bytes.into())
            }
            Spread::Strided(stride) => Walk::Stepping(self.without_index(start), self.reg(stride, 0)),
            Spread::Indexed { offsets, scale, .. } => Walk::Indexed(
                self.without_index(start),
                self.stage(&[offsets])[0],
                self.function.ty(offsets),
                scale.ilog2() as u8,
            ),
            Spread::Contiguous => unreachable!("contiguous lanes move as whole vectors"),
        }
    }

    pub(super) fn step(&mut self, walk: &mut Walk, lane: usize) -> Memory {
        match walk {
            Walk::Fixed(start, bytes) => start.plus(lane as i32 * *bytes),
            // The pointer moves on once for three lanes, which the addressing modes reach.
            Walk::Stepping(start, stride) => {
                if lane > 1 && lane % 2 == 1 {
                    *start = self.without_index(Memory { index: Some((*stride, 1)), ..*start });
                }
                Memory { index: (lane > 0).then_some((*stride, lane.is_multiple_of(2).into())), ..*start }
            }
            Walk::Indexed(start, staged, ty, shift) => {
                let offset = self.load_scalar(staged.plus(lane as i32 * i32::from(ty.width)), ty.with_lanes(1));
                Memory { index: Some((offset, *shift)), ..*start }
            }
        }
    }

    pub(super) fn load_scalar(&mut self, from: Memory, ty: Ty) -> VReg {
        if is_general(ty) { self.extend(from.into(), ty) } else { self.load_bytes(from, ty.bytes()) }
    }

    /// Loads a power of two of bytes into the start of a vector register, and clears the rest.
    pub(super) fn load_bytes(&mut self, from: Memory, bytes: usize) -> VReg {
        let code = match bytes {
            ..=2 => {
                let bits = self.general(if bytes == 1 { Movzx_r32_rm8 } else { Movzx_r32_rm16 }, args![from]);
                return self.vector(VEX_Vmovd_xmm_rm32, args![bits]);
            }
            4 => VEX_Vmovss_xmm_m32,
            8 => VEX_Vmovsd_xmm_m64,
            _ => VEX_Vmovups_ymm_ymmm256,
        };
        self.at(bytes, |this| this.vector(code, args![from]))
    }

    /// A vector from what `make` gives for each lane, in order: a place in memory, or a scalar's register.
    fn assemble(&mut self, ty: Ty, mut make: impl FnMut(&mut Self, usize) -> Arg) -> Parts {
        let per_half = (XMM / usize::from(ty.width)).min(ty.lanes.into());
        let inserts = [
            VEX_Vpinsrb_xmm_xmm_r32m8_imm8,
            VEX_Vpinsrw_xmm_xmm_r32m16_imm8,
            VEX_Vpinsrd_xmm_xmm_rm32_imm8,
            VEX_Vpinsrq_xmm_xmm_rm64_imm8,
        ];
        let mut half = |this: &mut Self, first: usize| {
            let start = match make(this, first) {
                Arg::Memory(from) => this.load_bytes(from, ty.width.into()),
                Arg::Use(reg) if reg.class() == VECTOR => reg,
                scalar => this.vector(VEX_Vmovq_xmm_rm64, &[scalar]),
            };
            (1..per_half as i32).fold(start, |half, lane| match make(this, first + lane as usize) {
                Arg::Use(reg) if reg.class() == VECTOR && ty.width == 8 => {
                    this.vector(VEX_Vunpcklpd_xmm_xmm_xmmm128, args![half, reg])
                }
                Arg::Use(reg) if reg.class() == VECTOR => {
                    this.vector(VEX_Vinsertps_xmm_xmm_xmmm32_imm8, args![half, reg, lane << 4])
                }
                source => this.vector(by_width(ty, inserts), args![half, source, lane]),
            })
        };
        let firsts: SmallVec<[usize; 32]> = (0..ty.lanes.into()).step_by(per_half).collect();
        let parts = firsts.chunks(self.length_of(ty) / XMM).map(|firsts| {
            let pieces = firsts.iter().map(|&first| half(self, first)).collect();
            self.join(pieces, XMM, Ty { lanes: self.lanes_per_part(ty) as u8, ..ty })[0]
        });
        parts.collect()
    }

    /// Applies a scalar operation to each lane of `sources`.
    pub(super) fn by_lane(&mut self, to: Ty, sources: &[Value], apply: impl Fn(&mut Self, &[VReg]) -> VReg) -> Parts {
        let staged = self.stage(sources);
        self.assemble(to, |this, lane| {
            let scalars = staged.iter().zip(sources).map(|(place, &source)| {
                let ty = this.function.ty(source);
                this.load_scalar(place.plus(lane as i32 * i32::from(ty.width)), ty.with_lanes(1))
            });
            let scalars: Parts = scalars.collect();
            apply(this, &scalars).into()
        })
    }

    /// The parts of a mask, with no lane set beyond the value's own.
    fn exact_mask(&mut self, mask: Value) -> Parts {
        let (ty, parts) = (self.function.ty(mask), self.parts(mask));
        let bytes = ty.bytes();
        if bytes >= self.length {
            return parts;
        } else if self.target.avx512 {
            return smallvec![self.cut_mask(parts[0], ty.lanes.into())];
        }
        let own = self.lanes(1, |byte| if byte < bytes { 0xff } else { 0 });
        smallvec![self.vector(AND, args![parts[0], own])]
    }

    pub(super) fn load(&mut self, value: Value, from: &Address, mask: Option<Value>) -> Parts {
        let ty = self.function.ty(value);
        if let Some(parts) = self.load_from_table(from, ty) {
            return parts;
        } else if from.spread != Spread::Contiguous {
            let mut walk = self.walk(from);
            let shuffled = match walk {
                Walk::Fixed(start, stride) => self.load_strided(value, from, start, stride),
                _ => None,
            };
            return shuffled.unwrap_or_else(|| self.assemble(ty, |this, lane| this.step(&mut walk, lane).into()));
        }
        let (start, bytes) = (self.address(from), self.length.min(ty.bytes()));
        let places = (0..self.part_count(ty)).map(|part| start.plus((part * bytes) as i32));
        if let Some(mask) = mask {
            let masked = self.exact_mask(mask).into_iter().zip(places).map(|(mask, from)| match self.target.avx512 {
                true => self.vector(by_width(ty, MASKED_LOAD), args![from, Arg::Zeroing(mask)]),
                false => self.vector(VEX_Vmaskmovps_ymm_ymm_m256, args![mask, from]),
            });
            return masked.collect();
        }
        let known = &mut self.known[value.0 as usize];
        known.source = (known.uses_left == 1).then_some((start, self.epoch));
        places
            .map(|from| if ty.lanes == 1 { self.load_scalar(from, ty) } else { self.load_bytes(from, bytes) })
            .collect()
    }

    /// Stores `bytes` of a vector register, from this many times that far into its first 16.
    fn store_bytes(&mut self, to: Memory, reg: VReg, bytes: usize, position: i32) {
        let (code, positioned) = match (bytes, position) {
            (1, _) => (VEX_Vpextrb_r32m8_xmm_imm8, true),
            (2, _) => (VEX_Vpextrw_r32m16_xmm_imm8, true),
            (4, 0) => (VEX_Vmovss_m32_xmm, false),
            (4, _) => (VEX_Vextractps_rm32_xmm_imm8, true),
            (8, 0) => (VEX_Vmovsd_m64_xmm, false),
            (8, _) => (VEX_Vmovhps_m64_xmm, false),
            _ => (VEX_Vmovups_ymmm256_ymm, false),
        };
        self.at(bytes, |this| this.emit(code, Effect::Kept, &args![to, reg, position][..2 + usize::from(positioned)]));
    }

    pub(super) fn stream(&mut self, to: &Address, value: Value) {
        let start = self.address(to);
        self.length = self.length_of(self.function.ty(value));
        for (position, part) in self.parts(value).into_iter().enumerate() {
            self.emit(VEX_Vmovntps_m256_ymm, Effect::Kept, args![start.plus((position * self.length) as i32), part]);
        }
        self.body.streams = true;
    }

    pub(super) fn store(&mut self, to: &Address, value: Value, mask: Option<Value>) {
        let (ty, parts) = (self.function.ty(value), self.parts(value));
        self.length = self.length_of(ty);
        if to.spread != Spread::Contiguous {
            let (mut walk, per_half) = (self.walk(to), (XMM / usize::from(ty.width)).min(ty.lanes.into()));
            for first in (0..ty.lanes.into()).step_by(per_half) {
                let half = self.bytes_from(&parts, ty, first * usize::from(ty.width), XMM);
                for lane in 0..per_half {
                    let place = self.step(&mut walk, first + lane);
                    self.store_bytes(place, half, ty.width.into(), lane as i32);
                }
            }
            return;
        }
        let (start, masks) = (self.address(to), mask.map_or_else(Parts::new, |mask| self.exact_mask(mask)));
        for (position, &part) in parts.iter().enumerate() {
            let place = start.plus((position * self.length) as i32);
            match mask {
                Some(_) if self.target.avx512 => {
                    self.emit(
                        by_width(ty, MASKED_STORE),
                        Effect::Kept,
                        args![place, part, Arg::Merging(masks[position])],
                    );
                }
                Some(_) => self.emit(VEX_Vmaskmovps_m256_ymm_ymm, Effect::Kept, args![place, masks[position], part]),
                None if part.class() != GENERAL => self.store_bytes(place, part, self.length.min(ty.bytes()), 0),
                None => self.emit(
                    by_width(ty, [Mov_rm8_r8, Mov_rm16_r16, Mov_rm32_r32, Mov_rm64_r64]),
                    Effect::Kept,
                    args![place, part],
                ),
            }
        }
    }
}
