//! Combines the partial results of a threaded loop's chunks, in the order that `RED` specifies.

use lanevm_isa::analysis::{FOLD_BLOCK, FOLD_HALVES, FOLD_SLOTS};
use lanevm_isa::{RedOp, Scalar, Type, meaning};
use std::ops::{Add, Mul};

/// The room for one chunk's result for one register, aligned to 64 bytes.
///
/// A float sum or product is there as [`FOLD_SLOTS`] elements of its type: the chunk's blocks, combined slot by slot,
/// with the identity in any slot that got no iteration. Any other result is one element.
pub(crate) const PARTIAL_BYTES: usize = FOLD_SLOTS * 8;

/// The partial results of one register, one for each chunk.
pub(super) struct Partials<'a> {
    pub bytes: &'a mut [u8],
    /// From one chunk's result to the next.
    pub stride: usize,
    pub count: usize,
    /// The iterations in a chunk.
    pub piece: u64,
}

impl Partials<'_> {
    /// `target` with every chunk folded in.
    pub fn fold_into(mut self, op: RedOp, target: Scalar) -> Scalar {
        let ty = target.ty();
        let fold = |target, bits| meaning::evaluate(op.op(), ty, &[target, Scalar::from_bits(ty, bits)]);
        match (op, ty) {
            (RedOp::Add, Type::F32) => fold(target, self.ordered(f32::add).to_bits().into()),
            (RedOp::Mul, Type::F32) => fold(target, self.ordered(f32::mul).to_bits().into()),
            (RedOp::Add, Type::F64) => fold(target, self.ordered(f64::add).to_bits()),
            (RedOp::Mul, Type::F64) => fold(target, self.ordered(f64::mul).to_bits()),
            _ => (0..self.count).fold(target, |target, chunk| fold(target, self.read(chunk))),
        }
    }

    fn read<T: bytemuck::Pod>(&self, chunk: usize) -> T {
        bytemuck::pod_read_unaligned(&self.bytes[chunk * self.stride..][..size_of::<T>()])
    }

    fn merge<T: bytemuck::Pod>(&mut self, into: usize, from: usize, op: &impl Fn(T, T) -> T) {
        let [left, right]: [[T; FOLD_SLOTS]; 2] = [self.read(into), self.read(from)];
        let merged: [T; FOLD_SLOTS] = std::array::from_fn(|slot| op(left[slot], right[slot]));
        self.bytes[into * self.stride..][..size_of_val(&merged)].copy_from_slice(bytemuck::bytes_of(&merged));
    }

    fn ordered<T: bytemuck::Pod>(&mut self, op: impl Fn(T, T) -> T) -> T {
        // Chunks smaller than a block have at most one iteration in a slot, so they fold one after another.
        let mut width = (FOLD_BLOCK / self.piece).max(1) as usize;
        for chunk in (0..self.count).filter(|chunk| chunk % width != 0) {
            self.merge(chunk - chunk % width, chunk, &op);
        }
        // Pairing neighbours level by level builds the tree that splits at the largest power of two.
        while width < self.count {
            for left in (0..self.count - width).step_by(2 * width) {
                self.merge(left, left + width, &op);
            }
            width *= 2;
        }
        let mut slots: [T; FOLD_SLOTS] = self.read(0);
        for half in FOLD_HALVES {
            for slot in 0..half {
                slots[slot] = op(slots[slot], slots[slot + half]);
            }
        }
        slots[0]
    }
}
