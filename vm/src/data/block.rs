//! An owned piece of heap memory.

use super::spare::{Allocation, Spares};
use crate::error::{Result, fail};
use std::alloc::{self, Layout};
use std::mem::ManuallyDrop;
use std::ptr::NonNull;

/// Aligned for any element type, as an empty block must still be.
const DANGLING: NonNull<u8> = NonNull::<u64>::dangling().cast();

pub(crate) struct Block {
    data: NonNull<u8>,
    len: usize,
    /// What to free. `data` may lie a little way into it.
    allocation: Option<Allocation>,
    /// Where its memory goes, if it is a result whose memory may serve the next.
    spares: Option<&'static Spares>,
}

// SAFETY: a block owns its memory, as a `Vec<u8>` does.
unsafe impl Send for Block {}
// SAFETY: as above; writing through `as_ptr` is the writer's responsibility.
unsafe impl Sync for Block {}

impl Default for Block {
    fn default() -> Block {
        Block { data: DANGLING, len: 0, allocation: None, spares: None }
    }
}

impl Block {
    /// A cache line: vectors then never straddle two, and workers never share one.
    pub const ALIGN: usize = 64;

    /// `len` zero bytes, aligned to [`ALIGN`](Self::ALIGN) unless there are none.
    pub fn zeroed(len: usize) -> Result<Block> {
        Block::allocated(len, true, 1)
    }

    /// As [`zeroed`](Self::zeroed), but without a pass over the memory. Each byte must be written before it is read.
    /// It is one of so many `results` of a launch.
    pub unsafe fn unwritten(len: usize, results: usize) -> Result<Block> {
        let block = Block::allocated(len, false, results)?;
        if cfg!(debug_assertions) {
            // SAFETY: the block has this length. Fresh pages are zero, which would hide a missed element from the tests.
            unsafe { block.as_ptr().write_bytes(0xa5, len.min(1 << 24)) };
        }
        Ok(block)
    }

    fn allocated(len: usize, is_zeroed: bool, results: usize) -> Result<Block> {
        if len == 0 {
            return Ok(Block::default());
        }
        // Aligning by hand lets the allocator hand out fresh pages without clearing them, as it does only for small
        // alignments.
        let (spares, room) = Spares::for_block(len, results);
        let layout = Layout::from_size_align(room.saturating_add(Block::ALIGN), 1).ok();
        let allocate = |layout| {
            // SAFETY: the layout's size is not zero.
            let base = unsafe { if is_zeroed { alloc::alloc_zeroed(layout) } else { alloc::alloc(layout) } };
            Some(Allocation { base: NonNull::new(base)?, layout })
        };
        let kept = spares.zip(layout).and_then(|(spares, layout)| spares.take(layout, !is_zeroed));
        let Some(allocation) = kept.or_else(|| allocate(layout?)) else {
            fail!(Memory, "the system cannot allocate {len} bytes")
        };
        // SAFETY: the offset is below `ALIGN`, for which the allocation has room.
        let data = unsafe { allocation.base.add(allocation.base.addr().get().wrapping_neg() % Block::ALIGN) };
        // Filling fresh memory costs more in page faults than in copying, unless the pages are huge.
        #[cfg(target_os = "linux")]
        advise(data, len, libc::MADV_HUGEPAGE);
        Ok(Block { data, len, allocation: Some(allocation), spares: spares.filter(|_| !is_zeroed) })
    }

    pub fn from_vec<T: bytemuck::NoUninit>(elements: Vec<T>) -> Block {
        let mut elements = ManuallyDrop::new(elements);
        let layout = Layout::array::<T>(elements.capacity()).ok().filter(|layout| layout.size() > 0);
        let base = NonNull::new(elements.as_mut_ptr().cast());
        let allocation = base.zip(layout).map(|(base, layout)| Allocation { base, layout });
        let data = allocation.as_ref().map_or(DANGLING, |allocation| allocation.base);
        Block { data, len: size_of_val(&elements[..]), allocation, spares: None }
    }

    /// Makes the block at least `len` bytes long. Its content is then unspecified.
    #[inline]
    pub fn reserve(&mut self, len: usize) -> Result<()> {
        if len > self.len {
            *self = Block::default();
            *self = Block::zeroed(len)?;
        }
        Ok(())
    }

    /// Gives the system back the pages of a large block, which stays usable. Its content is then unspecified.
    pub fn discard(&mut self) {
        #[cfg(unix)]
        advise(self.data, self.len, if cfg!(target_os = "linux") { libc::MADV_DONTNEED } else { libc::MADV_FREE });
    }

    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    #[inline]
    pub fn as_ptr(&self) -> *mut u8 {
        self.data.as_ptr()
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the block owns `len` bytes at `data`. One from `unwritten` is filled before it gets here.
        unsafe { std::slice::from_raw_parts(self.as_ptr(), self.len) }
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `bytes`, and the borrow is exclusive.
        unsafe { std::slice::from_raw_parts_mut(self.as_ptr(), self.len) }
    }
}

/// Gives `advice` on the whole huge pages of a block that nothing else is using.
#[cfg(unix)]
fn advise(data: NonNull<u8>, len: usize, advice: libc::c_int) {
    const HUGE_PAGE: usize = 2 << 20;
    if len >= 2 * HUGE_PAGE {
        let skipped = data.addr().get().wrapping_neg() % HUGE_PAGE;
        let whole_pages = (len - skipped) / HUGE_PAGE * HUGE_PAGE;
        // SAFETY: the pages are the block's own, and stay readable and writable. A refusal is harmless.
        unsafe { libc::madvise(data.as_ptr().wrapping_add(skipped).cast(), whole_pages, advice) };
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if let Some(spares) = self.spares
            && let Some(allocation) = self.allocation.take()
        {
            #[cfg(target_os = "linux")]
            advise(self.data, allocation.layout.size() - Block::ALIGN, libc::MADV_FREE);
            spares.offer(allocation);
        }
    }
}
