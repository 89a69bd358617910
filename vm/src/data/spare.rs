//! Keeps the memory of the last results for the next ones of their size.
//!
//! An allocator maps a large block afresh each time, and touching its pages takes several times as long as a light kernel
//! does. It also gives the system back many smaller blocks that are freed together, such as a decoder's cache.

use std::alloc::{self, Layout};
use std::ptr::NonNull;
use std::sync::Mutex;

/// Below this, glibc reuses a freed block by itself.
const LARGE_BYTES: usize = 30 << 20;

/// It does so too if a launch has fewer results than this, or if they are smaller than the next.
const MANY_RESULTS: usize = 4;
const MEDIUM_BYTES: usize = 16 << 10;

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
pub(super) struct Spares {
    /// The oldest first.
    kept: Mutex<Vec<Allocation>>,
    most_blocks: usize,
    most_bytes: usize,
}

/// The system may take the pages of these whenever it is short of memory.
static LARGE: Spares = Spares::new(4, 512 << 20);
static MEDIUM: Spares = Spares::new(256, 256 << 20);

impl Spares {
    const fn new(most_blocks: usize, most_bytes: usize) -> Spares {
        Spares { kept: Mutex::new(Vec::new()), most_blocks, most_bytes }
    }

    /// Where a block of `bytes` is kept that is one of so many `results`, and the bytes to allocate for it. Medium ones
    /// get room to grow, which takes no memory until it is touched.
    pub fn for_block(bytes: usize, results: usize) -> (Option<&'static Spares>, usize) {
        match bytes {
            _ if !cfg!(target_os = "linux") => (None, bytes),
            LARGE_BYTES.. => (Some(&LARGE), bytes),
            MEDIUM_BYTES.. if results >= MANY_RESULTS => (Some(&MEDIUM), bytes.next_power_of_two()),
            _ => (None, bytes),
        }
    }

    /// The latest block of this `layout`, if one is kept and `may_serve`. Otherwise the oldest are freed to make room.
    pub fn take(&self, layout: Layout, may_serve: bool) -> Option<Allocation> {
        let mut kept = self.kept.try_lock().ok()?;
        if let Some(found) = kept.iter().rposition(|spare| may_serve && spare.layout == layout) {
            return Some(kept.remove(found));
        }
        let mut wanted = if layout.size() < LARGE_BYTES { layout.size() } else { usize::MAX };
        kept.retain(|spare| {
            let stays = wanted == 0;
            wanted = wanted.saturating_sub(spare.layout.size());
            stays
        });
        None
    }

    /// Keeps `block` if there is room, and else frees it.
    pub fn offer(&self, block: Allocation) {
        let Ok(mut kept) = self.kept.try_lock() else { return };
        let bytes = kept.iter().chain([&block]).map(|spare| spare.layout.size()).sum::<usize>();
        if kept.len() < self.most_blocks && bytes <= self.most_bytes {
            kept.push(block);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_serves_its_own_size_once_and_any_other_size_frees_the_oldest() {
        let (spares, bytes) = (Spares::new(4, 1000), |size| Layout::from_size_align(size, 1).unwrap());
        let offer = |size| {
            // SAFETY: the size is not zero.
            let base = NonNull::new(unsafe { alloc::alloc(bytes(size)) }).unwrap();
            spares.offer(Allocation { base, layout: bytes(size) });
            base
        };
        let take = |size| spares.take(bytes(size), true).map(|spare| spare.base);
        let offered = [10, 20, 30, 40, 50].map(offer);
        assert_eq!([20, 15, 40, 10].map(take), [Some(offered[1]), None, Some(offered[3]), None]);
        offer(1001);
        assert_eq!(take(1001), None);
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_cache_that_grows_keeps_its_blocks() {
        let [now, next] = [129, 130].map(|tokens| Spares::for_block(tokens * 768, 61));
        assert!(now.0.is_some() && now.1 == next.1 && Spares::for_block(129 * 768, 1).0.is_none());
    }
}
