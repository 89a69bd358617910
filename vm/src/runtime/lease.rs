//! A VM's workspaces, and how a launch comes to have one to itself.

use super::retention::{self, IDLE, Verdict};
use super::watchdog::now;
use super::{Workspace, process};
use crate::error::Result;
use std::ptr::{NonNull, dangling_mut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicU64};
use std::sync::{Arc, Weak};
use std::thread;

/// Workspaces kept for concurrent launches, one for each bit of a word. Any beyond this are freed after use.
const KEPT: usize = u64::BITS as usize;

/// The shortcuts in a workspace, as a power of two.
const SHORTCUT_BITS: u32 = 4;

/// Stands for the time of a real-time launch, which reads no clock.
const UNTIMED: u64 = u64::MAX;

/// Stands in a slot whose workspace is in use. No allocation has this address.
const fn lent<T>() -> *mut Kept<T> {
    dangling_mut()
}

/// What the cache gave for a one-off operation. It spares the next call the cache's lock and the reference count.
struct Shortcut<T> {
    key: u64,
    /// It holds while the cache's generation is this.
    generation: u64,
    found: T,
}

/// What a [`Lease`] gives.
struct Kept<T> {
    shortcuts: [Option<Shortcut<T>>; 1 << SHORTCUT_BITS],
    workspace: Workspace,
}

impl<T> Kept<T> {
    /// The pointer is from a box.
    #[cold]
    #[inline(never)]
    fn new(workers: usize) -> NonNull<Kept<T>> {
        Box::leak(Box::new(Kept { shortcuts: [const { None }; _], workspace: Workspace::new(workers) })).into()
    }

    /// `kept` must be from [`new`](Self::new), and have no other owner.
    #[cold]
    #[inline(never)]
    unsafe fn free(kept: NonNull<Kept<T>>) {
        // SAFETY: the caller's promise.
        drop(unsafe { Box::from_raw(kept.as_ptr()) });
    }
}

struct Slot<T> {
    /// Null, [`lent`], or from a box.
    kept: AtomicPtr<Kept<T>>,
    /// The uses of its shortcuts. Only the holder of the workspace writes to this, or to the next.
    hits: AtomicU64,
    /// When a launch last needed its large blocks.
    needed_at: AtomicU64,
    /// Its bit in [`Workspaces::large`].
    bit: u64,
}

impl<T> Slot<T> {
    /// What the slot holds, unless it is lent. It is lent from then on.
    #[inline(always)]
    fn take(&self) -> Option<*mut Kept<T>> {
        (self.kept.load(Relaxed) != lent()).then(|| self.kept.swap(lent(), Acquire)).filter(|&held| held != lent())
    }

    fn is_idle(&self) -> bool {
        now().saturating_sub(self.needed_at.load(Relaxed)) >= IDLE.as_nanos() as u64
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

/// A VM's workspaces. Taking one is an atomic swap, and returning it a plain store. `T` is what a shortcut leads to.
pub(crate) struct Workspaces<T> {
    slots: [Slot<T>; KEPT],
    /// The slots whose workspaces have large blocks.
    large: AtomicU64,
    /// The [generation](process::generation) of the process in which a thread watches those, or 0.
    watched_in: AtomicU64,
    workers: usize,
}

impl<T: Send + Sync + 'static> Workspaces<T> {
    pub fn new(workers: usize) -> Arc<Workspaces<T>> {
        let slot = |position: usize| Slot {
            kept: AtomicPtr::default(),
            hits: 0.into(),
            needed_at: 0.into(),
            bit: 1 << position,
        };
        Arc::new(Workspaces { slots: std::array::from_fn(slot), large: 0.into(), watched_in: 0.into(), workers })
    }

    #[inline(always)]
    pub fn take(self: &Arc<Self>) -> Lease<'_, T> {
        match self.slots[0].take() {
            Some(held) => self.lend(&self.slots[0], held),
            None => self.take_another(),
        }
    }

    #[inline(never)]
    fn take_another(self: &Arc<Self>) -> Lease<'_, T> {
        let found = self.slots[1..].iter().find_map(|slot| Some(self.lend(slot, slot.take()?)));
        found.unwrap_or_else(|| Lease { owner: self, slot: None, kept: Kept::new(self.workers) })
    }

    /// `held` has just been taken from `slot`.
    #[inline(always)]
    fn lend<'a>(self: &'a Arc<Self>, slot: &'a Slot<T>, held: *mut Kept<T>) -> Lease<'a, T> {
        Lease { owner: self, slot: Some(slot), kept: NonNull::new(held).unwrap_or_else(|| Kept::new(self.workers)) }
    }

    /// How many look-ups the shortcuts have answered for the cache.
    pub fn hits(&self) -> u64 {
        self.slots.iter().map(|slot| slot.hits.load(Relaxed)).sum()
    }

    /// Applies the rules of [`retention`] once a launch has ended in `workspace`, which is lent from `slot`.
    #[cold]
    fn after_launch(self: &Arc<Self>, slot: &Slot<T>, workspace: &mut Workspace) {
        let (real_time, timer) = (workspace.bindings[workspace.last_seat].grant.real_time, self.workers > 1);
        match retention::after_launch(workspace, timer) {
            Verdict::Needed => {
                slot.needed_at.store(if real_time { UNTIMED } else { now() }, Relaxed);
                self.large.fetch_or(slot.bit, SeqCst);
            }
            Verdict::Unneeded if !real_time => self.free_if_idle(slot, workspace),
            Verdict::Unneeded | Verdict::Small => {}
            Verdict::Freed => _ = self.large.fetch_and(!slot.bit, SeqCst),
        }
        if timer {
            self.watch();
        } else if !real_time {
            self.free_idle();
        }
    }

    /// `workspace` must be lent from `slot`.
    fn free_if_idle(&self, slot: &Slot<T>, workspace: &mut Workspace) {
        if slot.needed_at.load(Relaxed) == UNTIMED {
            slot.needed_at.store(now(), Relaxed);
        } else if slot.is_idle() {
            retention::after_idling(workspace);
            self.large.fetch_and(!slot.bit, SeqCst);
        }
    }

    /// Frees the large blocks that are neither in use nor lately needed. Other workspaces are not taken even briefly, since
    /// a launch that missed its own would make another.
    fn free_idle(&self) {
        let large = self.large.load(SeqCst);
        for slot in self.slots.iter().filter(|slot| large & slot.bit != 0) {
            if (slot.is_idle() || slot.needed_at.load(Relaxed) == UNTIMED)
                && let Some(held) = slot.take()
            {
                // SAFETY: a slot that has had large blocks holds a box, which is now lent to this thread.
                self.free_if_idle(slot, unsafe { &mut (*held).workspace });
                slot.kept.store(held, Release);
            }
        }
    }

    /// Whether there are large blocks that no thread watches. If so, the caller has to.
    fn claim_watch(&self) -> bool {
        self.large.load(SeqCst) != 0
            && self.watched_in.load(SeqCst) != process::generation()
            && self.watched_in.swap(process::generation(), SeqCst) != process::generation()
    }

    /// Has a thread free idle blocks for as long as there are large ones. If the system refuses it, launches still free theirs.
    fn watch(self: &Arc<Self>) {
        let step = |workspaces: Arc<Self>| {
            workspaces.free_idle();
            workspaces.large.load(SeqCst) != 0 || {
                // A launch may have made a large block just now, and seen that this thread was still watching.
                workspaces.watched_in.store(0, SeqCst);
                workspaces.claim_watch()
            }
        };
        if self.claim_watch() {
            process::count_forks();
            let workspaces: Weak<Self> = Arc::downgrade(self);
            _ = thread::Builder::new().name("lanevm-memory".into()).spawn(move || {
                thread::sleep(IDLE);
                while workspaces.upgrade().is_some_and(step) {
                    thread::sleep(IDLE / 4);
                }
            });
        }
    }
}

/// A workspace that one launch has to itself. The addresses of arguments that it is left with are replaced before they
/// are used again, so it may change threads.
pub(crate) struct Lease<'a, T: Send + Sync + 'static> {
    owner: &'a Arc<Workspaces<T>>,
    slot: Option<&'a Slot<T>>,
    kept: NonNull<Kept<T>>,
}

impl<T: Send + Sync> Lease<'_, T> {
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
        look_up: impl FnOnce() -> Result<T>,
    ) -> Result<(&mut Workspace, &mut T)> {
        if self.shortcut(key, generation).is_some() {
            self.count_hit();
        } else {
            self.kept().shortcuts[position(key)] = Some(Shortcut { key, generation, found: look_up()? });
        }
        let Kept { shortcuts, workspace } = self.kept();
        Ok((workspace, &mut shortcuts[position(key)].as_mut().expect("it was found or filled").found))
    }

    /// The same if there is a shortcut already. The caller [counts](Self::count_hit) it, if it serves.
    #[inline(always)]
    pub fn shortcut(&mut self, key: u64, generation: u64) -> Option<(&mut Workspace, &T)> {
        let Kept { shortcuts, workspace } = self.kept();
        let known =
            shortcuts[position(key)].as_ref().filter(|known| known.key == key && known.generation == generation)?;
        Some((workspace, &known.found))
    }

    #[inline(always)]
    pub fn count_hit(&self) {
        if let Some(Slot { hits, .. }) = self.slot {
            hits.store(hits.load(Relaxed) + 1, Relaxed);
        }
    }
}

/// Where the shortcut for `key` is, by Fibonacci hashing: the multiplier is 2^64 over the golden ratio.
#[inline(always)]
fn position(key: u64) -> usize {
    (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - SHORTCUT_BITS)) as usize
}

impl<T: Send + Sync> Drop for Lease<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        let (owner, Some(slot)) = (self.owner, self.slot) else {
            // SAFETY: the workspace was boxed for this lease, and no slot takes it.
            return unsafe { Kept::free(self.kept) };
        };
        if owner.large.load(Relaxed) | self.workspace().large_need.get() as u64 != 0 {
            owner.after_launch(slot, self.workspace());
        }
        slot.kept.store(self.kept.as_ptr(), Release);
    }
}
