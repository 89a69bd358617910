//! What an engine sees of a launch.

use super::binding::Binding;
use super::copies::Copies;
use super::plan::LaunchPlan;
use super::workspace::Workspace;
use super::{Pool, Stop};
use crate::data::Block;
use lanevm_isa::{Buf, Reg};
use lanevm_schedule::Plan;
use std::sync::atomic::{AtomicBool, Ordering};

/// The memory that is filled or merged between two polls: a millisecond's worth, if its pages are fresh.
const PIECE_BYTES: usize = 4 << 20;

/// What an engine's code asks of the runtime.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Needs {
    /// Bytes of [scratch](Frame::scratch) for one worker.
    pub scratch_bytes: usize,
    /// Bytes of [contexts](Frame::contexts).
    pub context_bytes: usize,
    /// The most lanes that run at once in a loop with `.local` buffers of its own. Each such buffer gets room for
    /// this many copies.
    pub private_lanes: usize,
    /// Roughly the time of one unit of [work](lanevm_schedule::Work).
    pub instruction_ns: f32,
    /// A lane loop is best shared out in multiples of this many iterations. A power of two, at least 16.
    pub lane_granule: u64,
}

impl Needs {
    #[inline]
    pub(super) fn scratch_stride(&self) -> usize {
        self.scratch_bytes.next_multiple_of(Block::ALIGN)
    }
}

/// A launch whose arguments are checked and whose memory is in place.
///
/// Every size has been checked, every buffer is aligned and as long as its layout says, no two root buffers overlap
/// unless both are read-only, and the outputs that need it are zero. Workers are numbered from 0, which is the caller.
#[derive(Clone, Copy)]
pub(crate) struct Frame<'a> {
    pub plan: &'a Plan,
    pub(super) needs: &'a Needs,
    pub(super) workspace: &'a Workspace,
    pub(super) pool: &'a Pool,
    pub(super) binding: &'a Binding,
    /// Set inside a threaded loop whose helpers have copies of some buffers.
    pub(super) copies: Option<&'a Copies<'a>>,
    /// Whether the binding says where every buffer is: none has a region or a copy.
    pub(super) is_fixed: bool,
    cancel: &'a AtomicBool,
}

// SAFETY: workers write through the frame's pointers only to memory of their own, or to elements that the dependence
// analysis has shown no other worker to touch. Only the caller touches `workspace.copies`, and only outside a job.
unsafe impl Sync for Frame<'_> {}

impl<'a> Frame<'a> {
    #[inline]
    pub(super) fn new(
        launch: &'a LaunchPlan,
        workspace: &'a Workspace,
        binding: &'a Binding,
        pool: &'a Pool,
        cancel: &'a AtomicBool,
    ) -> Frame<'a> {
        let (plan, needs, is_fixed) = (&launch.plan, &launch.needs, !launch.grows);
        Frame { plan, needs, workspace, pool, binding, copies: None, is_fixed, cancel }
    }

    /// The [bits](lanevm_isa::Scalar::bits) of a register. Those fixed at launch are set. The engine keeps any other here
    /// that a threaded loop reads or reduces into, and the length of each trimmed buffer.
    #[inline]
    pub fn word(&self, reg: Reg) -> u64 {
        self.binding.words.get(reg)
    }

    /// Sets a register. Not for use inside a threaded loop, where workers would share it.
    #[inline]
    pub fn set_word(&self, reg: Reg, bits: u64) {
        self.binding.words.set(reg, bits);
    }

    /// Where [`word`](Self::word) is, for native code.
    #[cfg(feature = "jit")]
    #[inline]
    pub fn word_address(&self, reg: Reg) -> *mut u64 {
        self.binding.words.0[reg.0 as usize].as_ptr()
    }

    /// If the launch is a few calls on this thread and nothing else, which ones, as the engine has numbered them.
    #[cfg(feature = "jit")]
    #[inline]
    pub fn direct_calls(&self) -> Option<u8> {
        self.binding.direct_calls
    }

    /// The engine's memory for those calls, aligned to 64 bytes. It keeps its content while the arguments stay alike.
    #[cfg(feature = "jit")]
    #[inline]
    pub fn contexts(&self) -> *mut u8 {
        self.binding.contexts.as_ptr()
    }

    /// The start of a buffer in the signature, outside threaded loops, in a plan without regions.
    #[cfg(feature = "jit")]
    #[inline]
    pub fn argument(&self, root: Buf) -> *mut u8 {
        self.binding.places[root.0 as usize].base
    }

    /// The second of the [`stop_flags`](Self::stop_flags), which belongs to the launch.
    #[inline]
    pub fn cancel_flag(&self) -> &AtomicBool {
        self.cancel
    }

    /// The value of a subscript or bound whose registers are in the frame.
    #[cfg(feature = "jit")]
    #[inline]
    pub fn index(&self, index: &lanevm_isa::Index) -> i64 {
        index.evaluate(|reg| self.integer(reg))
    }

    /// An integer register that is in the frame, widened.
    #[inline]
    pub(super) fn integer(&self, reg: Reg) -> i64 {
        self.binding.words.integer(&self.plan.code, reg) as i64
    }

    #[cfg(feature = "jit")]
    #[inline]
    pub fn extent(&self, extent: lanevm_schedule::Extent) -> usize {
        self.binding.words.extent(extent)
    }

    /// The start of a root buffer as `worker` sees it. A `.local` is aligned to 64 bytes, and padded to a multiple.
    #[inline]
    pub fn base(&self, root: Buf, worker: usize) -> *mut u8 {
        if !self.is_fixed
            && let Some(base) = self.moved_base(root, worker)
        {
            return base;
        }
        let place = &self.binding.places[root.0 as usize];
        place.base.wrapping_add(worker * place.worker_stride)
    }

    #[inline(never)]
    fn moved_base(&self, root: Buf, worker: usize) -> Option<*mut u8> {
        let copy = self.copies.filter(|_| worker > 0).and_then(|copies| copies.find(self, root, worker));
        // SAFETY: the region is this worker's own, or no thread changes it while a threaded loop runs.
        copy.or_else(|| self.plan.layout(root).dynamic.then(|| unsafe { (*self.region(root, worker)).base }))
    }

    /// The number of elements in a root buffer, or in one lane's copy of it. A dynamic one must be shared by the workers.
    #[inline]
    pub fn len(&self, root: Buf) -> usize {
        if !self.is_fixed && self.plan.layout(root).dynamic {
            // SAFETY: no thread changes a shared region while a threaded loop runs.
            return unsafe { (*self.region(root, 0)).len };
        }
        self.binding.places[root.0 as usize].len
    }

    /// The engine's own memory, aligned to 64 bytes and of unspecified content: for a worker inside a threaded loop, or
    /// with `None` for the code outside.
    #[inline]
    pub fn scratch(&self, worker: Option<usize>) -> *mut u8 {
        let share = worker.map_or(0, |worker| worker + 1);
        self.workspace.scratch.as_ptr().wrapping_add(share * self.needs.scratch_stride())
    }

    /// The flags that tell `worker` to stop, if either is set.
    #[inline]
    pub fn stop_flags(&self, worker: usize) -> [&AtomicBool; 2] {
        [&self.workspace.signals.workers[worker].stop, self.cancel_flag()]
    }

    /// Zeroes `len` bytes at `start`, which must be `worker`'s to write, unless it is told to stop meanwhile.
    #[inline(always)]
    pub unsafe fn clear(&self, worker: usize, start: *mut u8, len: usize) -> Result<(), Stop> {
        // SAFETY: the caller's promise.
        let clear = |offset: usize, len: usize| unsafe { start.add(offset).write_bytes(0, len) };
        if len > PIECE_BYTES {
            return self.in_pieces(worker, len, &clear);
        }
        clear(0, len);
        Ok(())
    }

    /// Calls `work` with the offset and the length of each piece of `len` bytes, and polls after each.
    #[inline(never)]
    pub(super) fn in_pieces(&self, worker: usize, len: usize, work: &dyn Fn(usize, usize)) -> Result<(), Stop> {
        (0..len).step_by(PIECE_BYTES).try_for_each(|offset| {
            work(offset, PIECE_BYTES.min(len - offset));
            self.poll(worker)
        })
    }

    /// Long loops call this now and then.
    #[inline]
    pub fn poll(&self, worker: usize) -> Result<(), Stop> {
        if self.stop_flags(worker).iter().any(|flag| flag.load(Ordering::Relaxed)) {
            Err(Stop::Interrupted)
        } else {
            Ok(())
        }
    }
}
