//! When a workspace gives its large blocks back to the system.
//!
//! A launch needs the blocks if it uses half of them or more. They go after some launches in a row that do not, or after
//! [`IDLE`] without one that does. Touching fresh pages can take longer than the launch itself, so each time that
//! launches have freed the blocks, it takes twice as many to do so again.
//!
//! A warm [real-time](super::binding::Grant::real_time) launch may neither free memory nor find its own gone, so it counts
//! for none of this.

use super::workspace::Workspace;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// Against this much time, touching a gigabyte of fresh pages again is small.
pub(super) const IDLE: Duration = Duration::from_secs(1);

/// More launches than usually stand between two large ones of one loop.
const FIRST_PATIENCE: u64 = 8;

#[derive(Default)]
pub(super) struct Usage {
    /// The launches since the last that needed the large blocks.
    unneeded: u64,
    /// How often launches have freed them, since time last did.
    frees: u32,
}

pub(super) enum Verdict {
    Needed,
    Unneeded,
    Freed,
    /// The workspace had no large block.
    Small,
}

/// Counts the launch that has just ended, and frees the large blocks if that is due. Without a `timer`, nothing frees them
/// if no launch follows, so they are kept only once a second launch has needed them.
pub(super) fn after_launch(workspace: &mut Workspace, timer: bool) -> Verdict {
    let (grant, held) = (workspace.bindings[workspace.last_seat].grant, workspace.large_bytes());
    let is_needed = 2 * grant.workspace_bytes.max(workspace.large_need.take()) >= held;
    let usage = &mut workspace.usage;
    usage.unneeded = if is_needed { 0 } else { usage.unneeded + u64::from(!grant.real_time) };
    let is_due =
        usage.unneeded >> usage.frees.min(u64::BITS - 1) >= FIRST_PATIENCE || (!timer && usage.frees == 0 && is_needed);
    if held == 0 {
        Verdict::Small
    } else if is_due && !grant.real_time {
        *usage = Usage { unneeded: 0, frees: usage.frees + 1 };
        workspace.free_large_blocks();
        Verdict::Freed
    } else if is_needed {
        Verdict::Needed
    } else {
        Verdict::Unneeded
    }
}

/// Frees the large blocks of a workspace that has not needed them for [`IDLE`].
pub(super) fn after_idling(workspace: &mut Workspace) {
    workspace.usage = Usage::default();
    workspace.free_large_blocks();
}

/// Gives back the pages of large locals that a real-time launch does not need, but keeps their addresses, so that the launch
/// which did need them still allocates nothing. That takes a system call, which only the first launch on its shapes may
/// make. One that needs less than the `least` of its plan's earlier launches is sure to be such.
pub(super) fn discard_if_first(workspace: &mut Workspace, least: &AtomicUsize, needed: usize) {
    if needed < least.load(Relaxed) {
        least.fetch_min(needed, Relaxed);
        if 2 * needed < workspace.large_locals.bytes().len() {
            workspace.large_locals.discard();
        }
    }
}
