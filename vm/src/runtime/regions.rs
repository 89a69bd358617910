//! The memory of buffers that get their sizes while the program runs.
//!
//! Each such root buffer has a region, which it shares with others that are never live at the same time. A region counts
//! against the memory limit with the most that it has been asked for in the present launch. Its block stays in the
//! workspace, so that a warm launch allocates nothing.

use super::fault::{Cause, Refusal};
use super::{Fault, Frame, Stop};
use crate::data::Block;
use lanevm_isa::analysis::MAX_EXTENT;
use lanevm_isa::{Buf, BufferKind, StmtId};
use lanevm_schedule::{Extent, Plan};
use std::cell::UnsafeCell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// Native code knows the first three fields. Each region has a cache line, since workers write to theirs.
#[repr(C, align(64))]
pub(crate) struct Region {
    pub base: *mut u8,
    /// In elements.
    pub len: usize,
    /// The bytes that count against the limit: whole cache lines.
    pub granted: usize,
    /// From this many bytes on, the block is known to be zero.
    used: usize,
    block: Block,
}

impl Region {
    fn new(block: Block) -> Region {
        Region { base: block.as_ptr(), len: 0, granted: 0, used: 0, block }
    }

    /// The first `bytes` as a block for the host. A region gives away its own, unless that is far too large.
    pub(super) fn take(&mut self, bytes: usize) -> crate::error::Result<Block> {
        if self.block.bytes().len() / 2 > self.granted {
            let mut copy = Block::zeroed(bytes)?;
            copy.bytes_mut().copy_from_slice(&self.block.bytes()[..bytes]);
            return Ok(copy);
        }
        let mut block = std::mem::replace(self, Region::new(Block::default())).block;
        block.truncate(bytes);
        Ok(block)
    }
}

/// A workspace's regions: those that workers share, and then those of each worker in turn.
#[derive(Default)]
pub(super) struct Regions {
    all: Vec<UnsafeCell<Region>>,
    /// What is left of the memory limit.
    left: AtomicUsize,
}

impl Regions {
    /// Starts a launch in which every region is empty.
    pub fn begin(&mut self, plan: &Plan, workers: usize, spare_bytes: usize) {
        let count = plan.slots.regions[0] + workers * plan.slots.regions[1];
        if self.all.len() < count {
            self.all.resize_with(count, || Region::new(Block::default()).into());
        }
        self.all.iter_mut().map(UnsafeCell::get_mut).for_each(|region| (region.len, region.granted) = (0, 0));
        *self.left.get_mut() = spare_bytes;
    }

    #[inline]
    pub fn left(&self) -> usize {
        self.left.load(Relaxed)
    }

    /// The bytes of all blocks.
    pub fn held(&mut self) -> usize {
        self.all.iter_mut().map(|region| region.get_mut().block.bytes().len()).sum()
    }

    /// The region of a dynamic root buffer.
    #[inline]
    pub fn of(&self, plan: &Plan, root: Buf, worker: usize) -> *mut Region {
        let home = plan.layout(root).home.expect("a dynamic root has a region");
        self.all[home.slot + if home.per_worker { worker * plan.slots.regions[1] } else { 0 }].get()
    }
}

impl Frame<'_> {
    /// The region of a dynamic root buffer, as `worker` sees it.
    #[inline]
    pub fn region(&self, root: Buf, worker: usize) -> *mut Region {
        self.workspace.regions.of(self.plan, root, worker)
    }

    /// Runs the declaration `stmt` of the dynamic buffer `buf`, but does not clear a local. `words` are its sizes, and
    /// for a view of a buffer that is not open, then its offset and the elements of that buffer.
    ///
    /// `worker` must be the calling thread, and have reached the statement. So no other is using the region that changes.
    pub unsafe fn declare(&self, worker: usize, (stmt, buf): (StmtId, Buf), words: &[i64]) -> Result<(), Stop> {
        let refuse = |refusal| Stop::Fault(Fault { stmt, cause: Cause::Declaration(buf, refusal) });
        let (layout, width) = (self.plan.layout(buf), self.plan.code[buf].ty.bytes());
        let (sizes, window) = words.split_at(layout.shape.len());
        if let Some(axis) = sizes.iter().position(|&size| size < 0) {
            return Err(refuse(Refusal::Negative { axis: axis as u8, size: sizes[axis] }));
        } else if sizes.iter().fold(1_i64, |count, &size| count.saturating_mul(size.max(1))) > MAX_EXTENT {
            return Err(refuse(Refusal::TooLarge));
        }
        let len = sizes.iter().product::<i64>();
        if let &[offset, room] = window {
            let fits = (0..=room - len).contains(&offset);
            return if fits { Ok(()) } else { Err(refuse(Refusal::Misfit { len, offset, room })) };
        }

        // SAFETY: the caller's promise.
        let region = unsafe { &mut *self.region(layout.root, worker) };
        let bytes =
            usize::try_from(len).ok().and_then(|len| len.checked_mul(width)).filter(|&own| own <= isize::MAX as usize);
        let bytes = bytes.ok_or(refuse(Refusal::TooLarge))?;
        let kept = if layout.root == buf { 0 } else { bytes.min(region.len * width) };
        let wanted = bytes.next_multiple_of(Block::ALIGN);
        if let more @ 1.. = wanted.saturating_sub(region.granted) {
            let left = self.workspace.regions.left.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(more));
            let left = left.map_err(|left| refuse(Refusal::Limit { bytes, left: left + region.granted }))? - more;
            if wanted > region.block.bytes().len() {
                let ample = (2 * region.block.bytes().len()).clamp(wanted, wanted.saturating_add(left));
                if kept == 0 {
                    *region = Region::new(Block::default());
                }
                let block = Block::zeroed(ample).or_else(|_| Block::zeroed(wanted));
                let block = block.map_err(|_| refuse(Refusal::System { bytes }))?;
                self.in_pieces(worker, kept, &|offset, len| {
                    // SAFETY: both blocks have `kept` bytes, and the new one is nobody else's.
                    unsafe { block.as_ptr().add(offset).copy_from_nonoverlapping(region.base.add(offset), len) };
                })?;
                *region = Region { used: kept, ..Region::new(block) };
            }
            region.granted = wanted;
        }
        let used = region.used;
        (region.len, region.used) = (len as usize, used.max(wanted));
        if layout.root == buf {
            return Ok(());
        }
        if self.plan.code[layout.root].kind == BufferKind::OpenOut {
            for (extent, &size) in self.plan.layout(layout.root).shape.iter().zip(sizes) {
                let Extent::Reg(reg) = *extent else { unreachable!("the sizes of an open output are registers") };
                self.set_word(reg, size as u64);
            }
        }
        // SAFETY: the block has `bytes` bytes.
        unsafe { self.clear(worker, region.base.add(kept), bytes.min(used).saturating_sub(kept)) }?;
        self.poll(worker)
    }
}
