//! Private copies of the buffers that a threaded loop's iterations share through integer `RED`s.
//!
//! The caller folds into the buffer itself. Each helper folds into a copy that starts as the operator's identity, and
//! the caller folds the copies in afterwards. Integer operators give the same bits in any order.

use super::{Frame, Stop};
use crate::data::Block;
use lanevm_isa::{Buf, RedOp, Type};
use lanevm_schedule::Plan;
use std::ops::{BitAnd, BitOr, BitXor};

/// A root buffer that iterations share.
pub(super) struct Shared {
    root: Buf,
    identity: u64,
    /// Folds this many elements at the second address into those at the first. The two must not overlap.
    merge: unsafe fn(*mut u8, *const u8, usize),
}

impl Shared {
    pub fn new(plan: &Plan, root: Buf, op: RedOp) -> Shared {
        macro_rules! merge {
            ($rust:ty, $fold:expr) => {
                // SAFETY: as the field requires.
                |into, from, len| unsafe { merge::<$rust>(into, from, len, $fold) }
            };
            ($($name:ident $rust:ty),*) => {
                match (plan.code[root].ty, op) {
                    (Type::Bool, RedOp::And) => merge!(u8, |a, b| u8::from(a != 0) & b),
                    (Type::Bool, RedOp::Or) => merge!(u8, |a, b| u8::from(a != 0) | b),
                    (Type::Bool, RedOp::Xor) => merge!(u8, |a, b| u8::from(a != 0) ^ b),
                    $(
                        (Type::$name, RedOp::Add) => merge!($rust, <$rust>::wrapping_add),
                        (Type::$name, RedOp::Mul) => merge!($rust, <$rust>::wrapping_mul),
                        (Type::$name, RedOp::Min) => merge!($rust, Ord::min),
                        (Type::$name, RedOp::Max) => merge!($rust, Ord::max),
                        (Type::$name, RedOp::And) => merge!($rust, BitAnd::bitand),
                        (Type::$name, RedOp::Or) => merge!($rust, BitOr::bitor),
                        (Type::$name, RedOp::Xor) => merge!($rust, BitXor::bitxor),
                    )*
                    (ty, _) => unreachable!("iterations share no {ty} through {op:?}"),
                }
            };
        }
        let ty = plan.code[root].ty;
        // The identity, repeated to fill a word.
        let identity = op.identity(ty).bits() * (u64::MAX / (u64::MAX >> (64 - 8 * ty.bytes())));
        Shared { root, identity, merge: merge!(I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64) }
    }

    /// The room for one copy: whole cache lines, so that helpers share none.
    pub fn bytes(&self, frame: &Frame) -> usize {
        (frame.len(self.root) * frame.plan.code[self.root].ty.bytes()).next_multiple_of(Block::ALIGN)
    }
}

/// Both addresses must be aligned and valid for `len` elements, and must not overlap.
unsafe fn merge<T: Copy>(into: *mut u8, from: *const u8, len: usize, fold: impl Fn(T, T) -> T) {
    // SAFETY: the caller's promise.
    let (into, from) =
        unsafe { (std::slice::from_raw_parts_mut(into.cast(), len), std::slice::from_raw_parts(from.cast(), len)) };
    into.iter_mut().zip(from).for_each(|(into, &from)| *into = fold(*into, from));
}

/// Where the helpers' copies are: for each helper in turn, one of each buffer.
#[derive(Clone, Copy)]
pub(super) struct Copies<'a> {
    pub buffers: &'a [Shared],
    /// Has room for `stride` bytes for each helper that takes part.
    pub start: *mut u8,
    pub stride: usize,
}

impl Copies<'_> {
    fn of(&self, frame: &Frame, helper: usize) -> impl Iterator<Item = (&Shared, *mut u8)> {
        let mut next = self.start.wrapping_add((helper - 1) * self.stride);
        self.buffers.iter().map(move |buffer| {
            let copy = next;
            next = next.wrapping_add(buffer.bytes(frame));
            (buffer, copy)
        })
    }

    /// The copy of `root` that `helper` has, if that is one of the buffers.
    #[inline(never)]
    pub fn find(&self, frame: &Frame, root: Buf, helper: usize) -> Option<*mut u8> {
        self.of(frame, helper).find(|(buffer, _)| buffer.root == root).map(|(_, copy)| copy)
    }

    /// `helper` must take part, and be the thread that calls this.
    pub unsafe fn fill(&self, frame: &Frame, helper: usize) -> Result<(), Stop> {
        self.of(frame, helper).try_for_each(|(buffer, copy)| {
            frame.in_pieces(helper, buffer.bytes(frame), &|offset, len| {
                // SAFETY: the copy is this helper's alone, aligned, and a whole number of cache lines.
                unsafe { std::slice::from_raw_parts_mut(copy.add(offset).cast(), len / 8) }.fill(buffer.identity);
            })
        })
    }

    /// `helper` must have filled its copies, and every worker must have finished.
    pub unsafe fn merge(&self, frame: &Frame, helper: usize) -> Result<(), Stop> {
        self.of(frame, helper).try_for_each(|(buffer, copy)| {
            let (base, width) = (frame.base(buffer.root, 0), frame.plan.code[buffer.root].ty.bytes());
            frame.in_pieces(0, frame.len(buffer.root) * width, &|offset, len| {
                // SAFETY: the program writes to the buffer, so it is exclusive, and the copy is as long.
                unsafe { (buffer.merge)(base.add(offset), copy.add(offset), len / width) };
            })
        })
    }
}
