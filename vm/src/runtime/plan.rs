//! What the runtime reads from a plan once, so that no launch has to.

use super::Needs;
use crate::signature;
use lanevm_isa::{Buf, BufferKind, Decl, Reg, walk};
use lanevm_schedule::{Extent, Plan};
use std::sync::atomic::AtomicUsize;

/// An output that some `TRIM` names.
pub(crate) struct Trim {
    /// Its position in the signature.
    pub slot: usize,
    /// The position of its first extent in [`LaunchPlan::extents`].
    pub extent: usize,
    pub length: Reg,
}

/// A plan, with all that its launches need on the engine that it was made for.
pub(crate) struct LaunchPlan {
    pub plan: Plan,
    pub needs: Needs,
    /// The `.local` buffers that are used, and whose sizes the launch knows.
    pub locals: Vec<Buf>,
    /// Whether any buffer has a [region](super::regions).
    pub grows: bool,
    /// The open outputs, each after its position in the signature.
    pub open: Vec<(usize, Buf)>,
    /// The `.out` buffers that must start as zeros, each after its position in the signature.
    pub cleared: Vec<(usize, Buf)>,
    /// The declared shapes of all outputs, end to end.
    pub extents: Vec<Extent>,
    pub trims: Vec<Trim>,
    /// Whether any loop is threaded.
    pub threaded: bool,
    /// The most registers that one threaded loop reduces into.
    pub reductions: usize,
    /// The least workspace that a [real-time](super::binding::Grant::real_time) launch has needed so far.
    pub least_workspace_bytes: AtomicUsize,
}

impl LaunchPlan {
    pub fn new(plan: Plan, needs: Needs) -> LaunchPlan {
        let buffers = (0..plan.layouts.len() as u32).map(Buf);
        let locals = buffers.filter(|&buf| plan.layout(buf).home.is_some() && !plan.layout(buf).dynamic).collect();
        let (mut cleared, mut extents, mut trims, mut open) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (slot, decl) in signature::declarations(&plan.code).enumerate() {
            if let Decl::Buf(buf) = decl
                && matches!(plan.code[buf].kind, BufferKind::Out | BufferKind::OpenOut)
            {
                let layout = plan.layout(buf);
                cleared.extend(layout.clear.then_some((slot, buf)));
                open.extend(layout.dynamic.then_some((slot, buf)));
                trims.extend(layout.trimmed.map(|length| Trim { slot, extent: extents.len(), length }));
                extents.extend(&layout.shape[..plan.code[buf].host_rank()]);
            }
        }
        let mut reductions = None;
        walk(&plan.code.body, &mut |stmt| {
            let looped = plan.find_loop(stmt.id).filter(|looped| looped.threading.is_some());
            reductions = reductions.max(looped.map(|looped| looped.reductions.len()));
        });
        let (threaded, reductions) = (reductions.is_some(), reductions.unwrap_or(0));
        LaunchPlan {
            grows: plan.slots.regions != [0, 0],
            plan,
            needs,
            locals,
            open,
            cleared,
            extents,
            trims,
            threaded,
            reductions,
            least_workspace_bytes: usize::MAX.into(),
        }
    }
}

/// Which plan a launch runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Choice {
    /// The plan for a typical launch.
    #[default]
    General,
    /// The same, but with the threads on the other loops. The inner ones get them if the outer ones have few and long
    /// iterations, as in the softmax of one row.
    OtherThreads,
    /// One of those made for launches that have short loops, or that fail the general plan's tests.
    Specialised(u8),
    /// No other plan's tests pass. Most such launches end in an error.
    Checked,
}
