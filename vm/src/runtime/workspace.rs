//! The memory that a launch works in, kept for the next one.

use super::Choice;
use super::binding::Binding;
use super::signals::Signals;
use crate::data::{Arg, Block};
use crate::error::Result;
use crate::program::Program;
use std::cell::Cell;
use std::ptr::{NonNull, dangling_mut};
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering};

/// Workspaces kept for concurrent launches. Any beyond this are freed after use.
const KEPT: usize = 64;

/// The bindings in a workspace, so that kernels which take turns each find their own.
const BINDINGS: usize = 16;

/// Stands in a slot whose workspace is in use. No allocation has this address.
const fn lent<T>() -> *mut Kept<T> {
    dangling_mut()
}

/// The shortcuts in a workspace, as a power of two.
const SHORTCUT_BITS: u32 = 4;

/// What the cache gave for a one-off operation. It spares the next call the cache's lock and the reference count.
struct Shortcut<T> {
    key: u64,
    /// It holds while the cache's generation is this.
    generation: u64,
    compiled: Arc<T>,
}

/// What a [`Lease`] gives.
struct Kept<T> {
    shortcuts: [Option<Shortcut<T>>; 1 << SHORTCUT_BITS],
    workspace: Workspace,
}

pub(crate) struct Workspace {
    pub(super) bindings: [Binding; BINDINGS],
    /// By slot of the plan: its size, then its offset in `locals`.
    pub(super) homes: Vec<[usize; 2]>,
    pub(super) locals: Block,
    /// The engine's own memory: one share for each worker, and one for code outside threaded loops.
    pub(super) scratch: Block,
    pub(super) partials: Block,
    /// The helpers' [copies](super::copies) of shared buffers. Only a launch's caller touches the cell.
    pub(super) copies: Cell<Block>,
    pub(super) signals: Arc<Signals>,
}

impl Workspace {
    /// The position in `bindings` that a kernel uses.
    #[inline]
    pub(super) fn seat(kernel: u64) -> usize {
        kernel as usize % BINDINGS
    }

    /// Binds `args` and gives the plan to run, if they are like those of the kernel's last launch here.
    #[inline(always)]
    pub fn recall(&mut self, kernel: u64, program: &Program, args: &[Arg]) -> Option<Choice> {
        let binding = &mut self.bindings[Workspace::seat(kernel)];
        binding.recall(kernel, program, args).then_some(binding.choice)
    }
}

impl<T> Kept<T> {
    #[cold]
    fn new(workers: usize) -> Box<Kept<T>> {
        let workspace = Workspace {
            bindings: Default::default(),
            homes: Vec::new(),
            locals: Block::default(),
            scratch: Block::default(),
            partials: Block::default(),
            copies: Cell::default(),
            signals: Arc::new(Signals::new(workers)),
        };
        Box::new(Kept { shortcuts: Default::default(), workspace })
    }
}

struct Slot<T> {
    /// Null, [`lent`], or from a box.
    kept: AtomicPtr<Kept<T>>,
    /// The uses of its shortcuts. Only the holder of the workspace writes to this.
    hits: AtomicU64,
}

/// A VM's workspaces. Taking one is an atomic swap, and returning it a plain store. `T` is a compiled program.
pub(crate) struct Workspaces<T> {
    slots: [Slot<T>; KEPT],
    workers: usize,
}

impl<T> Workspaces<T> {
    pub fn new(workers: usize) -> Workspaces<T> {
        Workspaces {
            slots: std::array::from_fn(|_| Slot { kept: AtomicPtr::default(), hits: AtomicU64::new(0) }),
            workers,
        }
    }

    #[inline]
    pub fn take(&self) -> Lease<'_, T> {
        let fresh = || Box::leak(Kept::new(self.workers)).into();
        for slot in &self.slots {
            if slot.kept.load(Ordering::Relaxed) != lent()
                && let held = slot.kept.swap(lent(), Ordering::Acquire)
                && held != lent()
            {
                return Lease { slot: Some(slot), kept: NonNull::new(held).unwrap_or_else(fresh) };
            }
        }
        Lease { slot: None, kept: fresh() }
    }

    /// How many look-ups the shortcuts have answered for the cache.
    pub fn hits(&self) -> u64 {
        self.slots.iter().map(|slot| slot.hits.load(Ordering::Relaxed)).sum()
    }
}

impl<T> Drop for Slot<T> {
    fn drop(&mut self) {
        let held = *self.kept.get_mut();
        if !held.is_null() && held != lent() {
            // SAFETY: the slot owns the box.
            drop(unsafe { Box::from_raw(held) });
        }
    }
}

/// A workspace that one launch has to itself. The addresses of arguments that it is left with are replaced before they
/// are used again, so it may change threads.
pub(crate) struct Lease<'a, T> {
    slot: Option<&'a Slot<T>>,
    kept: NonNull<Kept<T>>,
}

impl<T> Lease<'_, T> {
    #[inline]
    fn kept(&mut self) -> &mut Kept<T> {
        // SAFETY: the lease owns it.
        unsafe { self.kept.as_mut() }
    }

    #[inline]
    pub fn workspace(&mut self) -> &mut Workspace {
        &mut self.kept().workspace
    }

    /// The workspace, and what `look_up` gives or last gave for `key` in this `generation` of the cache.
    #[inline(always)]
    pub fn with_shortcut(
        &mut self,
        key: u64,
        generation: u64,
        look_up: impl FnOnce() -> Result<Arc<T>>,
    ) -> Result<(&mut Workspace, &T)> {
        let (slot, Kept { shortcuts, workspace }) = (self.slot, self.kept());
        // Fibonacci hashing: the multiplier is 2^64 over the golden ratio.
        let place = &mut shortcuts[(key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - SHORTCUT_BITS)) as usize];
        match (&*place, slot) {
            (Some(known), Some(Slot { hits, .. })) if known.key == key && known.generation == generation => {
                hits.store(hits.load(Ordering::Relaxed) + 1, Ordering::Relaxed);
            }
            _ => *place = Some(Shortcut { key, generation, compiled: look_up()? }),
        }
        Ok((workspace, &place.as_ref().expect("it was found or filled").compiled))
    }
}

impl<T> Drop for Lease<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        match self.slot {
            Some(slot) => slot.kept.store(self.kept.as_ptr(), Ordering::Release),
            // SAFETY: the workspace was boxed for this lease, and no slot takes it.
            None => drop(unsafe { Box::from_raw(self.kept.as_ptr()) }),
        }
    }
}
