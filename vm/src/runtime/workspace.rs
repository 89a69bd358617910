//! The memory that a launch works in, kept for the next one.

use super::signals::Signals;
use crate::data::Block;
use lanevm_isa::analysis::{Extent, Plan};
use lanevm_isa::{Draft, Reg, Scalar};
use smallvec::SmallVec;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering};

/// Workspaces kept for concurrent launches. Any beyond this are freed after use.
const KEPT: usize = 64;

/// Where a root buffer is.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub base: *mut u8,
    /// Bytes from one worker's copy to the next; 0 if workers share the buffer.
    pub worker_stride: usize,
    /// The number of elements, which views have too.
    pub len: usize,
}

/// The registers outside threaded loops, as [bits](Scalar::bits). They are atomic so that workers can read them.
#[derive(Default)]
pub(super) struct Words(pub Vec<AtomicU64>);

impl Words {
    #[inline]
    pub fn get(&self, reg: Reg) -> u64 {
        self.0[reg.0 as usize].load(Ordering::Relaxed)
    }

    #[inline]
    pub fn set(&self, reg: Reg, bits: u64) {
        self.0[reg.0 as usize].store(bits, Ordering::Relaxed);
    }

    /// The exact value of an integer register.
    #[inline]
    pub fn integer(&self, code: &Draft, reg: Reg) -> i128 {
        Scalar::from_bits(code[reg].ty, self.get(reg)).to_i128()
    }

    #[inline]
    pub fn extent(&self, extent: Extent) -> usize {
        match extent {
            Extent::Constant(value) => value as usize,
            Extent::Reg(reg) => self.get(reg) as usize,
        }
    }
}

pub(crate) struct Workspace {
    /// For each entry of the signature, its position among the arguments.
    pub(super) slots: SmallVec<[Option<u32>; 16]>,
    pub(super) words: Words,
    /// What the plan computes at launch.
    pub(super) values: Vec<i64>,
    /// By buffer.
    pub(super) places: Vec<Place>,
    /// By slot of the plan: its size, then its offset in `locals`.
    pub(super) homes: Vec<[usize; 2]>,
    pub(super) locals: Block,
    /// The engine's own memory: one share for each worker, and one for code outside threaded loops.
    pub(super) scratch: Block,
    pub(super) partials: Block,
    pub(super) signals: Arc<Signals>,
}

impl Workspace {
    /// Makes room for the registers and buffers of `code`.
    #[inline]
    pub(super) fn fit(&mut self, code: &Draft) {
        if self.words.0.len() < code.registers.len() {
            self.words.0.resize_with(code.registers.len(), AtomicU64::default);
        }
        if self.places.len() < code.buffers.len() {
            self.places.resize(code.buffers.len(), Place { base: null_mut(), worker_stride: 0, len: 0 });
        }
    }

    /// Whether `plan` is right for the bound arguments.
    #[inline]
    pub(super) fn test(&mut self, plan: &Plan) -> bool {
        if self.values.len() < plan.launch_values() {
            self.values.resize(plan.launch_values(), 0);
        }
        plan.holds(|reg| self.words.integer(&plan.code, reg) as i64, &mut self.values)
    }
}

/// A VM's idle workspaces. Taking and returning one needs no lock.
pub(crate) struct Workspaces {
    idle: [AtomicPtr<Workspace>; KEPT],
    threads: usize,
}

impl Workspaces {
    pub fn new(threads: usize) -> Workspaces {
        Workspaces { idle: [const { AtomicPtr::new(null_mut()) }; KEPT], threads }
    }

    fn take_idle(&self) -> Option<Box<Workspace>> {
        let filled = self.idle.iter().filter(|slot| !slot.load(Ordering::Relaxed).is_null());
        let taken = filled.map(|slot| slot.swap(null_mut(), Ordering::Acquire)).find(|taken| !taken.is_null())?;
        // SAFETY: a slot holds a pointer from `Box::into_raw`, and the swap made this its only owner. The pointers that
        // an idle workspace still holds are never used again, so it may change threads.
        Some(unsafe { Box::from_raw(taken) })
    }

    #[inline]
    pub(super) fn take(&self) -> Lease<'_> {
        let workspace = self.take_idle().unwrap_or_else(|| {
            Box::new(Workspace {
                slots: SmallVec::new(),
                words: Words::default(),
                values: Vec::new(),
                places: Vec::new(),
                homes: Vec::new(),
                locals: Block::default(),
                scratch: Block::default(),
                partials: Block::default(),
                signals: Arc::new(Signals::new(self.threads)),
            })
        });
        Lease { home: self, workspace: ManuallyDrop::new(workspace) }
    }
}

impl Drop for Workspaces {
    fn drop(&mut self) {
        while self.take_idle().is_some() {}
    }
}

/// A workspace that one launch has to itself.
pub(super) struct Lease<'a> {
    home: &'a Workspaces,
    workspace: ManuallyDrop<Box<Workspace>>,
}

impl Deref for Lease<'_> {
    type Target = Workspace;

    fn deref(&self) -> &Workspace {
        &self.workspace
    }
}

impl DerefMut for Lease<'_> {
    fn deref_mut(&mut self) -> &mut Workspace {
        &mut self.workspace
    }
}

impl Drop for Lease<'_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let workspace = Box::into_raw(unsafe { ManuallyDrop::take(&mut self.workspace) });
        let fill =
            |slot: &AtomicPtr<_>| slot.compare_exchange(null_mut(), workspace, Ordering::Release, Ordering::Relaxed);
        if !self.home.idle.iter().any(|slot| fill(slot).is_ok()) {
            // SAFETY: no slot took the pointer, so it is still ours.
            drop(unsafe { Box::from_raw(workspace) });
        }
    }
}
