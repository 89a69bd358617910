//! State that owns threads, and that a child of `fork` must therefore make anew.

use std::marker::PhantomData;
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicU64};

static GENERATION: AtomicU64 = AtomicU64::new(1);

/// Never 0, and greater in a child than in its parent once [`count_forks`] has been called, as any [`PerProcess`] does.
#[inline]
pub(super) fn generation() -> u64 {
    GENERATION.load(Relaxed)
}

pub(super) fn count_forks() {
    #[cfg(unix)]
    {
        static COUNTING: std::sync::Once = std::sync::Once::new();
        extern "C" fn in_child() {
            GENERATION.fetch_add(1, Relaxed);
        }
        // SAFETY: the handler only adds to an atomic, which is safe in the child of a threaded process.
        COUNTING.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
    }
}

struct Entry<T> {
    generation: u64,
    value: OnceLock<T>,
}

/// A value that each process makes on first use. A parent's is never touched in the child, not even dropped: its
/// threads are gone, and may have held its locks.
pub(super) struct PerProcess<T> {
    /// Null, or from a box that is freed only when this is dropped.
    entry: AtomicPtr<Entry<T>>,
    owned: PhantomData<OnceLock<T>>,
}

impl<T> PerProcess<T> {
    pub const fn new() -> PerProcess<T> {
        PerProcess { entry: AtomicPtr::new(null_mut()), owned: PhantomData }
    }

    #[inline]
    pub fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
        loop {
            let held = self.entry.load(Acquire);
            // SAFETY: an entry lives as long as `self`.
            match unsafe { held.as_ref() } {
                Some(entry) if entry.generation == generation() => return entry.value.get_or_init(make),
                _ => self.replace(held),
            }
        }
    }

    #[cold]
    fn replace(&self, stale: *mut Entry<T>) {
        count_forks();
        let fresh = Box::into_raw(Box::new(Entry { generation: generation(), value: OnceLock::new() }));
        if self.entry.compare_exchange(stale, fresh, AcqRel, Acquire).is_err() {
            // SAFETY: another thread was first, so none has seen this box.
            drop(unsafe { Box::from_raw(fresh) });
        }
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        let held = *self.entry.get_mut();
        // SAFETY: it is null or from a box, which nothing borrows any more.
        unsafe {
            if held.as_ref().is_some_and(|entry| entry.generation == generation()) {
                drop(Box::from_raw(held));
            }
        }
    }
}
