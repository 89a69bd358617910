//! Counts heap use, on all threads, while a closure runs.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64};

/// Off while anything is timed, when an allocation costs only one more load.
static COUNTING: AtomicBool = AtomicBool::new(false);
static CALLS: AtomicU64 = AtomicU64::new(0);
static BYTES: AtomicU64 = AtomicU64::new(0);
static LIVE: AtomicI64 = AtomicI64::new(0);
static PEAK: AtomicI64 = AtomicI64::new(0);

#[derive(Clone, Copy, Debug)]
pub struct HeapUse {
    pub allocations: u64,
    pub bytes: u64,
    /// The most that was held at once, beyond what was held at the start.
    pub peak_bytes: u64,
}

/// The result of `work` and its heap use, which is unknown if the counting allocator is not installed.
pub fn count<T>(work: impl FnOnce() -> T) -> (T, Option<HeapUse>) {
    [&CALLS, &BYTES].iter().for_each(|counter| counter.store(0, Relaxed));
    [&LIVE, &PEAK].iter().for_each(|counter| counter.store(0, Relaxed));
    COUNTING.store(true, Relaxed);
    let result = work();
    COUNTING.store(false, Relaxed);
    let (allocations, bytes, peak_bytes) = (CALLS.load(Relaxed), BYTES.load(Relaxed), PEAK.load(Relaxed) as u64);
    (result, cfg!(feature = "count-allocations").then_some(HeapUse { allocations, bytes, peak_bytes }))
}

#[cfg(feature = "count-allocations")]
mod installed {
    use super::*;
    use std::alloc::{GlobalAlloc, Layout, System};

    struct Counting;

    #[global_allocator]
    static ALLOCATOR: Counting = Counting;

    #[inline]
    fn record(taken: usize, freed: usize) {
        if COUNTING.load(Relaxed) {
            let change = taken as i64 - freed as i64;
            CALLS.fetch_add(u64::from(taken > 0), Relaxed);
            BYTES.fetch_add(taken as u64, Relaxed);
            PEAK.fetch_max(LIVE.fetch_add(change, Relaxed).wrapping_add(change), Relaxed);
        }
    }

    // SAFETY: every call goes to the system's allocator unchanged.
    unsafe impl GlobalAlloc for Counting {
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            record(layout.size(), 0);
            // SAFETY: the caller's promise is passed on.
            unsafe { System.alloc(layout) }
        }

        unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
            record(layout.size(), 0);
            // SAFETY: the caller's promise is passed on.
            unsafe { System.alloc_zeroed(layout) }
        }

        unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
            record(size, layout.size());
            // SAFETY: the caller's promise is passed on.
            unsafe { System.realloc(block, layout, size) }
        }

        unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
            record(0, layout.size());
            // SAFETY: the caller's promise is passed on.
            unsafe { System.dealloc(block, layout) }
        }
    }
}
