//! Strided stores that together fill a stretch of memory, as a pixel's channels do, are shuffled into whole vectors.

use super::integer::OR;
use super::shuffle::CLEAR;
use super::{Parts, Selector, args};
use crate::ir::{Address, Block, Inst, Spread, Value};
use crate::wide::machine::Effect;
use crate::wide::{XMM, YMM};
use iced_x86::Code::*;
use smallvec::SmallVec;

/// The shuffles grow with the square of the channels.
const CHANNELS: std::ops::RangeInclusive<usize> = 2..=4;

/// Where each channel goes, and its values.
pub(super) type Channels = SmallVec<[(Address, Value); 4]>;

impl Selector<'_> {
    /// Finds such stores, if nothing between them could touch their memory. The last does the work of all.
    pub(super) fn survey_strided_stores(&mut self, block: &Block) {
        self.interleaved.clear();
        let (mut stores, mut run) = (SmallVec::<[Value; 4]>::new(), Channels::new());
        for &store in &block.body {
            match *self.function.inst(store) {
                Inst::Store { to, value, mask: None } if let Some(count) = self.channel_count(to, value) => {
                    let pixel = |to: Address, value| (Address { displacement: 0, ..to }, self.function.ty(value));
                    let continues = |&(first, own): &(Address, Value)| pixel(first, own) == pixel(to, value);
                    if run.len() == count || !run.first().is_some_and(continues) {
                        (stores, run) = Default::default();
                    }
                    stores.push(store);
                    run.push((to, value));
                    run.sort_by_key(|channel| channel.0.displacement);
                    let width = i64::from(self.function.ty(value).width);
                    let gap = |pair: &[(Address, Value)]| {
                        i64::from(pair[1].0.displacement) - i64::from(pair[0].0.displacement)
                    };
                    if run.len() == count && run.windows(2).all(|pair| gap(pair) == width) {
                        self.interleaved.extend(stores.iter().map(|&earlier| (earlier, Channels::new())));
                        self.interleaved.insert(store, run.clone());
                    }
                }
                Inst::Load { .. } if self.function.steady.binary_search(&store).is_ok() => {}
                Inst::Load { .. } | Inst::Store { .. } | Inst::Stream { .. } | Inst::Call(_) => run.clear(),
                _ => {}
            }
        }
    }

    /// The elements from one lane to the next, if shuffles could serve the store.
    fn channel_count(&self, to: Address, value: Value) -> Option<usize> {
        let (Spread::Strided(stride), ty) = (to.spread, self.function.ty(value)) else { return None };
        let (stride, width) = (usize::try_from(self.as_integer(stride)?).ok()?, usize::from(ty.width));
        (stride % width == 0 && CHANNELS.contains(&(stride / width)) && ty.bytes() >= XMM).then_some(stride / width)
    }

    /// Each half of a register holds some pixels, which come out as one piece of 16 bytes for each channel.
    pub(super) fn store_interleaved(&mut self, channels: &Channels) {
        let Some(&(to, first)) = channels.first() else { return };
        let ty = self.function.ty(first);
        if self.can_permute(ty) {
            return self.at(self.length_of(ty), |this| this.store_permuted(channels, ty));
        }
        let (count, start) = (channels.len(), self.address(&to));
        self.length = YMM;
        let (width, halves) = (usize::from(ty.width), ty.bytes() / XMM);
        let sources: SmallVec<[Parts; 4]> = channels.iter().map(|channel| self.pieces(channel.1, YMM)).collect();
        for (part, low) in (0..halves).step_by(2).enumerate() {
            let pieces = (0..count).map(|piece| {
                let element = |byte: usize| (piece * XMM + byte % XMM) / width;
                let present = (0..count).filter(|&channel| (0..XMM).any(|byte| element(byte) % count == channel));
                let picks = present.map(|channel| {
                    let control = self.pooled(&[std::array::from_fn(|byte| match element(byte) % count == channel {
                        true => (element(byte) / count * width + byte % width) as u8,
                        false => CLEAR,
                    })]);
                    self.vector(VEX_Vpshufb_ymm_ymm_ymmm256, args![sources[channel][part], control])
                });
                let picks: Parts = picks.collect();
                picks[1..].iter().fold(picks[0], |merged, &picked| self.vector(OR, args![merged, picked]))
            });
            let pieces: Parts = pieces.collect();
            for half in low..halves.min(low + 2) {
                for (piece, &reg) in pieces.iter().enumerate() {
                    let place = start.plus(((half * count + piece) * XMM) as i32);
                    if half == low {
                        self.emit(VEX_Vmovups_xmmm128_xmm, Effect::Kept, args![place, reg]);
                    } else {
                        self.emit(VEX_Vextracti128_xmmm128_ymm_imm8, Effect::Kept, args![place, reg, 1]);
                    }
                }
            }
        }
    }
}
