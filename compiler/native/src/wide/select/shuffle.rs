//! Loads that whole vectors and shuffles serve better than single lanes: small strides, and transposed tiles.

use super::integer::OR;
use super::{Parts, Selector, args};
use crate::ir::{Address, Block, Inst, Spread, Ty, Value};
use crate::wide::machine::Memory;
use crate::wide::{XMM, YMM};
use iced_x86::Code::*;
use regalloc2::VReg;
use smallvec::SmallVec;

/// Beyond this many elements apart, a 16-byte load holds too few of the lanes to pay.
const MAX_SHUFFLED_STRIDE: i32 = 4;

/// In a byte shuffle's control: make this byte zero.
pub(super) const CLEAR: u8 = 0x80;

/// Lanes that lie a few elements apart. Its other figures are bytes from `start`.
#[derive(Clone, Copy)]
pub(super) struct Strided {
    pub start: Memory,
    pub stride: i32,
    /// The bytes in a lane.
    pub width: i32,
    /// Where the group of channels that holds the first lane begins.
    pub origin: i32,
    /// Where the stretch that may be read begins and ends.
    pub readable: [i32; 2],
}

/// The key under which loads of neighbouring channels meet.
fn channels(address: &Address, ty: Ty) -> (Address, u8) {
    (Address { displacement: 0, ..*address }, ty.lanes)
}

impl Selector<'_> {
    pub(super) fn survey_strided_loads(&mut self, block: &Block) {
        self.reaches.clear();
        for &value in &block.body {
            if let Inst::Load { from: from @ Address { spread: Spread::Strided(_), .. }, .. } =
                self.function.inst(value)
            {
                let ty = self.function.ty(value);
                let own = [from.displacement, from.displacement + i32::from(ty.width)];
                let reach = self.reaches.entry(channels(from, ty)).or_insert(own);
                *reach = [reach[0].min(own[0]), reach[1].max(own[1])];
            }
        }
    }

    /// Lanes `stride` bytes apart, if shuffles serve them. It reads what lies between them too, but nothing outside
    /// the stretch of the buffer that this block's loads of the same pixels span.
    pub(super) fn load_strided(&mut self, value: Value, from: &Address, start: Memory, stride: i32) -> Option<Parts> {
        let ty = self.function.ty(value);
        let (width, span) = (i32::from(ty.width), (i32::from(ty.lanes) - 1) * stride);
        let [least, end] = self.reaches.get(&channels(from, ty))?.map(|at| at - from.displacement);
        let readable = [least + span.min(0), end + span.max(0)];
        let strided = Strided { start, stride, width, origin: least % stride.abs().max(1), readable };
        if let Some(parts) = self.load_permuted(strided, ty) {
            return Some(parts);
        }
        let per_half = (XMM as i32 / width).min(ty.lanes.into());
        if stride.abs() > width * MAX_SHUFFLED_STRIDE.min(per_half - 1).max(1) || readable[1] - readable[0] < XMM as i32
        {
            return None;
        }
        self.known[value.0 as usize].shuffled = Some((strided, self.epoch));
        Some(self.load_shuffled(strided, ty))
    }

    /// A strided load of unsigned lanes, shuffled straight into the wider lanes of `to`.
    pub(super) fn load_extended(&mut self, value: Value, to: Ty) -> Option<Parts> {
        let (from, (strided, epoch)) = (self.function.ty(value), self.known[value.0 as usize].shuffled?);
        (epoch == self.epoch && from.elem.is_unsigned() && to.width > from.width)
            .then(|| self.load_shuffled(strided, to))
    }

    /// Sixteen bytes from each of up to four places, as one register.
    fn load_pieces(&mut self, places: &[Memory]) -> VReg {
        let first = self.load_bytes(places[0], XMM);
        (1..).zip(&places[1..]).fold(first, |lower, (position, &place)| {
            let length = XMM * (position as usize + 1).next_power_of_two();
            self.at(length, |this| this.vector(VEX_Vinserti128_ymm_ymm_xmmm128_imm8, args![lower, place, position]))
        })
    }

    /// A register with `bytes` from one place, or 16 from each of several, which is loaded only once.
    pub(super) fn window(&mut self, places: SmallVec<[Memory; 2]>, bytes: usize) -> VReg {
        let key = (places, bytes, self.epoch);
        let loaded = match self.windows.get(&key) {
            Some(&known) => known,
            None if bytes == XMM => self.load_pieces(&key.0),
            None => self.load_bytes(key.0[0], bytes),
        };
        *self.windows.entry(key).or_insert(loaded)
    }

    fn load_shuffled(&mut self, Strided { start, stride, width, origin, readable }: Strided, ty: Ty) -> Parts {
        let (lane_bytes, lanes) = (i32::from(ty.width), i32::from(ty.lanes));
        let per_half = (XMM as i32 / lane_bytes).min(lanes);
        let before = std::mem::replace(&mut self.length, YMM);
        let pieces = (0..ty.bytes().div_ceil(YMM) as i32).map(|part| {
            // For each half of the register, its first window, and the offsets of the lanes that no load has brought yet.
            let halves = (2 * part * per_half..lanes).step_by(per_half as usize).take(2).map(|first| {
                let wanted: Vec<(i32, i32)> = (0..per_half).map(|lane| (lane, (first + lane) * stride)).collect();
                (origin + wanted[0].1.min(wanted[wanted.len() - 1].1), wanted)
            });
            let mut halves: SmallVec<[_; 2]> = halves.collect();
            let mut picks = Parts::new();
            while halves.iter().any(|half| !half.1.is_empty()) {
                let (mut places, mut control) = (SmallVec::new(), [CLEAR; YMM]);
                for ((anchor, wanted), control) in halves.iter_mut().zip(control.chunks_mut(XMM)) {
                    // Windows on a grid are the same for the channels of a pixel, which then share their loads.
                    let lowest = wanted.iter().map(|lane| lane.1).min().unwrap_or(*anchor);
                    let window =
                        (lowest - (lowest - *anchor) % XMM as i32).clamp(readable[0], readable[1] - XMM as i32);
                    places.push(start.plus(window));
                    for (lane, offset) in wanted.extract_if(.., |lane| lane.1 + width <= window + XMM as i32) {
                        let bytes = &mut control[(lane * lane_bytes) as usize..][..width as usize];
                        (offset - window..).zip(bytes).for_each(|(source, byte)| *byte = source as u8);
                    }
                }
                let (loaded, control) = (self.window(places, XMM), self.pooled(&[control]));
                picks.push(self.vector(VEX_Vpshufb_ymm_ymm_ymmm256, args![loaded, control]));
            }
            picks[1..].iter().fold(picks[0], |merged, &picked| self.vector(OR, args![merged, picked]))
        });
        let pieces = pieces.collect();
        self.length = before;
        self.join(pieces, YMM, ty)
    }

    /// One row of the transpose of a tile that is 16 bytes wide. The other rows are kept for the rest of the block.
    pub(super) fn column(&mut self, rows: &Address, column: u8, ty: Ty) -> Parts {
        if !self.tiles.contains_key(rows) {
            let (mut walk, per_half) = (self.walk(rows), XMM / usize::from(ty.width));
            let mut columns = vec![Parts::new(); per_half];
            for first in (0..ty.lanes.into()).step_by(self.lanes_per_part(ty)) {
                let lanes = first..first + self.lanes_per_part(ty);
                let places: SmallVec<[Memory; 16]> = lanes.map(|lane| self.step(&mut walk, lane)).collect();
                // Rows that are `per_half` apart share a register, so no shuffle has to leave its 16 bytes.
                let pairs =
                    (0..per_half).map(|row| places[row..].iter().step_by(per_half).copied().collect::<Vec<_>>());
                let loaded: Parts = pairs.map(|pair| self.load_pieces(&pair)).collect();
                columns.iter_mut().zip(self.transpose_halves(&loaded)).for_each(|(column, reg)| column.push(reg));
            }
            self.tiles.insert(*rows, columns);
        }
        self.tiles[rows][usize::from(column)].clone()
    }

    /// Transposes the square in each 16 bytes of two or four registers.
    fn transpose_halves(&mut self, rows: &[VReg]) -> Parts {
        let doubles = [VEX_Vunpcklpd_ymm_ymm_ymmm256, VEX_Vunpckhpd_ymm_ymm_ymmm256];
        let &[a, b, c, d] = rows else {
            return doubles.iter().map(|&code| self.vector(code, args![rows[0], rows[1]])).collect();
        };
        let mut columns = Parts::new();
        for singles in [VEX_Vunpcklps_ymm_ymm_ymmm256, VEX_Vunpckhps_ymm_ymm_ymmm256] {
            let (upper, lower) = (self.vector(singles, args![a, b]), self.vector(singles, args![c, d]));
            columns.extend(doubles.map(|code| self.vector(code, args![upper, lower])));
        }
        columns
    }
}
