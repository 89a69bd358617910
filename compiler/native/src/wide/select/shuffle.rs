//! Loads that whole vectors and shuffles serve better than single lanes: small strides, and transposed tiles.

use super::integer::OR;
use super::{Parts, Selector, args, part_count};
use crate::ir::{Address, Ty};
use crate::wide::REGISTER;
use crate::wide::machine::Memory;
use iced_x86::Code::*;
use regalloc2::VReg;
use smallvec::SmallVec;

const HALF: usize = REGISTER / 2;

/// Beyond this many elements apart, a 16-byte load holds too few of the lanes to pay.
const MAX_SHUFFLED_STRIDE: i32 = 4;

/// In a byte shuffle's control: make this byte zero.
const CLEAR: u8 = 0x80;

impl Selector<'_> {
    /// Sixteen bytes from each of one or two places, as one register.
    fn load_halves(&mut self, places: &[Memory]) -> VReg {
        let low = self.load_bytes(places[0], HALF);
        places.get(1).map_or(low, |&high| self.vector(VEX_Vinsertf128_ymm_ymm_xmmm128_imm8, args![low, high, 1]))
    }

    /// Lanes `stride` bytes apart. It reads what lies between them too, but nothing before the first or past the last.
    pub(super) fn load_shuffled(&mut self, start: Memory, stride: i32, ty: Ty) -> Option<Parts> {
        let (width, lanes) = (i32::from(ty.width), i32::from(ty.lanes));
        let ends = [0, (lanes - 1) * stride];
        let (least, latest) = (ends[0].min(ends[1]), ends[0].max(ends[1]) + width - HALF as i32);
        let per_half = (HALF as i32 / width).min(lanes);
        if stride.abs() > width * MAX_SHUFFLED_STRIDE.min(per_half - 1).max(1) || latest < least {
            return None;
        }
        let grid = if stride.abs() > width { HALF as i32 } else { 1 };
        let parts = (0..part_count(ty) as i32).map(|part| {
            // For each half of the register, the offsets of the lanes that no load has brought yet.
            let mut wanted: SmallVec<[Vec<(i32, i32)>; 2]> = (2 * part * per_half..lanes)
                .step_by(per_half as usize)
                .take(2)
                .map(|first| (0..per_half).map(|lane| (lane, (first + lane) * stride)).collect())
                .collect();
            let mut merged: Option<VReg> = None;
            while wanted.iter().any(|lanes| !lanes.is_empty()) {
                // Windows on a grid are the same for the channels of a pixel, which then share their loads.
                let lowest = wanted.iter().map(|lanes| lanes.iter().map(|lane| lane.1).min().unwrap_or(least));
                let mut windows: SmallVec<[i32; 2]> =
                    lowest.map(|at| at - (start.displacement + at).rem_euclid(grid)).collect();
                let key = |windows: &[i32]| (windows.iter().map(|&window| start.plus(window)).collect(), self.epoch);
                if !self.windows.contains_key(&key(&windows)) {
                    windows.iter_mut().for_each(|window| *window = (*window).clamp(least, latest));
                }
                let key = key(&windows);
                let loaded = self.windows.get(&key).copied().unwrap_or_else(|| self.load_halves(&key.0));
                self.windows.insert(key, loaded);
                let mut control = [CLEAR; REGISTER];
                for ((lanes, control), window) in wanted.iter_mut().zip(control.chunks_mut(HALF)).zip(windows) {
                    for (lane, offset) in lanes.extract_if(.., |lane| lane.1 + width <= window + HALF as i32) {
                        (0..width)
                            .for_each(|byte| control[(lane * width + byte) as usize] = (offset - window + byte) as u8);
                    }
                }
                let control = self.pooled(control);
                let picked = self.vector(VEX_Vpshufb_ymm_ymm_ymmm256, args![loaded, control]);
                merged = Some(merged.map_or(picked, |merged| self.vector(OR, args![merged, picked])));
            }
            merged
        });
        parts.collect()
    }

    /// One row of the transpose of a tile that is 16 bytes wide. The other rows are kept for the rest of the block.
    pub(super) fn column(&mut self, rows: &Address, column: u8, ty: Ty) -> Parts {
        if !self.tiles.contains_key(rows) {
            let (mut walk, per_half) = (self.walk(rows), HALF / usize::from(ty.width));
            let mut columns = vec![Parts::new(); per_half];
            for part in 0..part_count(ty) {
                let lanes = 2 * part * per_half..(2 * (part + 1) * per_half).min(ty.lanes.into());
                let places: SmallVec<[Memory; 8]> = lanes.map(|lane| self.step(&mut walk, lane)).collect();
                // Rows `n` and `n + per_half` share a register, so no shuffle has to cross its halves.
                let pairs =
                    (0..per_half).map(|row| places[row..].iter().step_by(per_half).copied().collect::<Vec<_>>());
                let loaded: Parts = pairs.map(|pair| self.load_halves(&pair)).collect();
                columns.iter_mut().zip(self.transpose_halves(&loaded)).for_each(|(column, reg)| column.push(reg));
            }
            self.tiles.insert(*rows, columns);
        }
        self.tiles[rows][usize::from(column)].clone()
    }

    /// Transposes the square in each half of two or four registers.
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
