//! AVX-512's permutes, which take any lanes from two registers. They serve strided loads, small tables and interleaved
//! stores. Its compression serves loops that append.

use super::integer::Widths;
use super::interleave::Channels;
use super::masks::{BLEND, MASKED_LOAD, TEST};
use super::shuffle::Strided;
use super::{Parts, Selector, args, by_width};
use crate::ir::{Address, Prim, Spread, Ty, Value};
use crate::wide::XMM;
use crate::wide::machine::{Arg, Effect, MASK};
use iced_x86::Code::*;
use regalloc2::VReg;
use smallvec::{SmallVec, smallvec};

const PERMUTE: Widths = [
    EVEX_Vpermi2b_zmm_k1z_zmm_zmmm512,
    EVEX_Vpermi2w_zmm_k1z_zmm_zmmm512,
    EVEX_Vpermi2d_zmm_k1z_zmm_zmmm512b32,
    EVEX_Vpermi2q_zmm_k1z_zmm_zmmm512b64,
];

const COMPRESS: Widths = [
    EVEX_Vpcompressb_zmmm512_k1z_zmm,
    EVEX_Vpcompressw_zmmm512_k1z_zmm,
    EVEX_Vpcompressd_zmmm512_k1z_zmm,
    EVEX_Vpcompressq_zmmm512_k1z_zmm,
];

/// A register of loaded elements must hold this many of the lanes, or single loads are as quick.
const MIN_LANES_PER_WINDOW: i32 = 2;

impl Selector<'_> {
    pub(super) fn can_permute(&self, ty: Ty) -> bool {
        self.target.avx512 && (ty.width > 1 || self.target.byte_permutes)
    }

    /// [`Prim::Compress`] or [`Prim::Permute`].
    pub(super) fn move_lanes(&mut self, prim: Prim, ty: Ty, sources: &[Value]) -> VReg {
        let [control, lanes] = [0, 1].map(|position| self.reg(sources[position], 0));
        match prim {
            // The form that clears the other lanes waits for its destination on Zen 4, and the one that stores is slow there.
            Prim::Compress => self.update(by_width(ty, COMPRESS), lanes, args![lanes, Arg::Merging(control)]),
            _ => self.update(by_width(ty, PERMUTE), control, args![lanes, lanes]),
        }
    }

    /// A register whose lanes are these lanes of these registers. Each permute brings in one more register.
    fn permute(&mut self, ty: Ty, picks: &[(VReg, usize)]) -> VReg {
        let mut sources = Parts::new();
        picks.iter().for_each(|pick| sources.extend((!sources.contains(&pick.0)).then_some(pick.0)));
        let (per_register, first) = (self.length / usize::from(ty.width), sources[0]);
        sources[usize::from(sources.len() > 1)..].iter().fold(first, |so_far, &source| {
            let indices = self.lanes(ty.width, |lane| match picks.get(lane) {
                Some(&(own, from)) if own == source => (per_register + from) as u64,
                Some(&(own, from)) if own == so_far => from as u64,
                _ => lane as u64,
            });
            let indices = self.loaded(indices);
            self.update(by_width(ty, PERMUTE), indices, args![so_far, source])
        })
    }

    /// Loads whole registers from around the lanes, and picks the lanes out, if that pays.
    pub(super) fn load_permuted(&mut self, strided: Strided, ty: Ty) -> Option<Parts> {
        let Strided { start, stride, width, origin, readable: [least, end] } = strided;
        let lengths = [self.function.vector_bytes, self.function.vector_bytes / 2, XMM].map(|bytes| bytes as i32);
        let length = lengths.into_iter().find(|&bytes| bytes <= end - least && bytes >= self.length as i32)?;
        let in_step = [least, end, origin].iter().all(|bytes| bytes % width == 0);
        if !self.can_permute(ty) || !in_step || stride.abs() * MIN_LANES_PER_WINDOW > length {
            return None;
        }
        let per_part = self.lanes_per_part(ty) as i32;
        let part = |this: &mut Self, first: i32| {
            let anchor = origin + (first * stride).min((first + per_part - 1) * stride);
            let picks = (first..first + per_part).map(|lane| {
                // Windows on a grid are the same for the channels of a pixel, which then share their loads.
                let offset = lane * stride;
                let window = (offset - (offset - anchor) % length).clamp(least, end - length);
                (this.window(smallvec![start.plus(window)], length as usize), ((offset - window) / width) as usize)
            });
            let picks: SmallVec<[_; 64]> = picks.collect();
            this.permute(ty, &picks)
        };
        let firsts = (0..ty.lanes.into()).step_by(per_part as usize);
        Some(firsts.map(|first| self.at(length as usize, |this| part(this, first))).collect())
    }

    /// Loads the whole table of a gather, and picks the lanes out, if it has one and that pays. A permute picks from two
    /// registers, and each higher bit of an offset then chooses between two such results.
    pub(super) fn load_from_table(&mut self, from: &Address, ty: Ty) -> Option<Parts> {
        let Spread::Indexed { offsets, table: table @ 1.., .. } = from.spread else { return None };
        let (length, table) = (self.length_of(ty), usize::from(table));
        let per_register = length / usize::from(ty.width);
        if table.div_ceil(per_register) * MIN_LANES_PER_WINDOW as usize > self.lanes_per_part(ty) {
            return None;
        }
        let start = self.address(from);
        Some(self.at(length, |this| {
            let register = |first: usize| {
                let (place, count) = (start.plus((first * usize::from(ty.width)) as i32), table - first);
                if count >= per_register {
                    return this.load_bytes(place, length);
                }
                let mask = this.constant_mask((1 << count) - 1);
                this.vector(by_width(ty, MASKED_LOAD), args![place, Arg::Zeroing(mask)])
            };
            let registers: Parts = (0..table).step_by(per_register).map(register).collect();
            this.parts(offsets).into_iter().map(|offsets| this.pick(ty, &registers, offsets)).collect()
        }))
    }

    /// The lanes of `registers` at `offsets`, of which only the bits that tell those lanes apart count.
    fn pick(&mut self, ty: Ty, registers: &[VReg], offsets: VReg) -> VReg {
        if registers.len() <= 2 {
            return self.update(by_width(ty, PERMUTE), offsets, args![registers[0], registers[registers.len() - 1]]);
        }
        let half = registers.len().next_power_of_two() / 2;
        let [lower, upper] = [&registers[..half], &registers[half..]].map(|own| self.pick(ty, own, offsets));
        let first_upper = (half * self.length / usize::from(ty.width)) as u64;
        let bit = self.lanes(ty.width, |_| first_upper);
        let is_upper = self.define(MASK, by_width(ty, TEST[1]), args![offsets, bit]);
        self.vector(by_width(ty, BLEND), args![lower, upper, Arg::Merging(is_upper)])
    }

    /// Stores the channels, which are vectors of the type `ty`, a register of whole and part pixels at a time.
    pub(super) fn store_permuted(&mut self, channels: &Channels, ty: Ty) {
        let (start, count, per_part) = (self.address(&channels[0].0), channels.len(), self.lanes_per_part(ty));
        let sources: SmallVec<[Parts; 4]> = channels.iter().map(|channel| self.parts(channel.1)).collect();
        for first in (0..count * usize::from(ty.lanes)).step_by(per_part) {
            let pick =
                |element: usize| (sources[element % count][element / count / per_part], element / count % per_part);
            let picked = self.permute(ty, &(first..first + per_part).map(pick).collect::<SmallVec<[_; 64]>>());
            let place = start.plus((first * usize::from(ty.width)) as i32);
            self.emit(VEX_Vmovups_ymmm256_ymm, Effect::Kept, args![place, picked]);
        }
    }
}
