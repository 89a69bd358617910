//! Keeps the memory of the last few large results for the next ones of their size.
//!
//! An allocator maps a block this large afresh each time, and touching its pages takes several times as long as a light
//! kernel does. The system may take a kept block's pages whenever it is short of memory.

use std::alloc::{self, Layout};
use std::ptr::NonNull;
use std::sync::Mutex;

/// Below this, glibc reuses freed memory by itself.
pub(super) const LEAST_BYTES: usize = 30 << 20;

/// The most blocks that are kept, and their most bytes together.
const BLOCKS: usize = 4;
const BYTES: usize = 512 << 20;

/// Memory from the global allocator, which is freed when this is dropped.
pub(super) struct Allocation {
    pub base: NonNull<u8>,
    pub layout: Layout,
}

// SAFETY: it owns its memory, as a `Vec<u8>` does.
unsafe impl Send for Allocation {}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: the global allocator gave `base` for this layout, directly or through a `Vec`.
        unsafe { alloc::dealloc(self.base.as_ptr(), self.layout) }
    }
}

/// Nothing ever waits for its lock, which a thread that a `fork` has left behind may hold.
pub(super) struct Spares(Mutex<[Option<Allocation>; BLOCKS]>);

pub(super) static SPARES: Spares = Spares(Mutex::new([const { None }; BLOCKS]));

impl Spares {
    /// A block of this `layout`, if one is kept. If not, or without a `layout`, all are freed to make room for a new one.
    pub fn take(&self, layout: Option<Layout>) -> Option<Allocation> {
        let mut kept = self.0.try_lock().ok()?;
        let found = kept.iter_mut().find_map(|place| place.take_if(|spare| Some(spare.layout) == layout));
        if found.is_none() {
            kept.fill_with(|| None);
        }
        found
    }

    /// Keeps `block` if there is room, and else frees it.
    pub fn offer(&self, block: Allocation) {
        let Ok(mut kept) = self.0.try_lock() else { return };
        let bytes = kept.iter().flatten().chain([&block]).map(|spare| spare.layout.size()).sum::<usize>();
        if let Some(place) = kept.iter_mut().find(|place| place.is_none()).filter(|_| bytes <= BYTES) {
            *place = Some(block);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_serves_its_own_size_once_and_any_other_size_frees_it() {
        let (spares, bytes) = (Spares(Mutex::default()), |size| Layout::from_size_align(size, 1).unwrap());
        let offer = |size| {
            // SAFETY: the size is not zero.
            let base = NonNull::new(unsafe { alloc::alloc(bytes(size)) }).unwrap();
            spares.offer(Allocation { base, layout: bytes(size) });
            base
        };
        let take = |size| spares.take(Some(bytes(size))).map(|spare| spare.base);
        let offered = [10, 20, 30, 40, 50].map(offer);
        assert_eq!([20, 10, 50, 30].map(take), [Some(offered[1]), Some(offered[0]), None, None]);
        offer(BYTES + 1);
        assert_eq!(take(BYTES + 1), None);
    }
}
