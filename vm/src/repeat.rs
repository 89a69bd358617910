//! What a workspace keeps of a one-off operation, so that the next call on slices of the same length is a few stores and
//! a jump.

use crate::compiled::{Compiled, is_traced};
use crate::data::{Arg, Source};
use crate::engine::LoneCall;
use crate::float_mode;
use crate::runtime::{Brakes, NEVER_CANCELLED, Ticket, Workspace};
use lanevm_isa::DType;
use std::sync::Arc;

/// What the checks of an operation depend on, beyond its key, if its arrays are plain slices of one length.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Flat {
    len: usize,
    /// That of the output, which may be written.
    dtype: DType,
}

impl Flat {
    /// `None` unless all of `args` but the weak numbers are plain slices of one length, and the last may be written.
    #[inline(always)]
    pub fn of<const N: usize>(args: &[Arg; N]) -> Option<Flat> {
        let out = &args[N - 1];
        let suits = |arg: &Arg| arg.is_weak() || (arg.is_flat() && arg.len == out.len);
        (matches!(out.source, Source::Exclusive(_)) && args.iter().all(suits))
            .then_some(Flat { len: out.len, dtype: out.dtype })
    }
}

pub(crate) struct OneOff {
    pub compiled: Arc<Compiled>,
    /// The last launch in this workspace, if that was flat and one call.
    last: Option<(Flat, Ticket, LoneCall)>,
}

impl OneOff {
    pub fn new(compiled: Arc<Compiled>) -> OneOff {
        OneOff { compiled, last: None }
    }

    /// Records the launch that has just succeeded in `workspace`.
    pub fn remember(&mut self, workspace: &Workspace, flat: Flat) {
        let (ticket, choice, arguments) = workspace.describe(self.compiled.id);
        let call = |calls| self.compiled.variant(choice).code.lone_call(calls, arguments);
        self.last = workspace.bare_calls(self.compiled.id).and_then(call).map(|call| (flat, ticket, call));
    }

    /// Whether a launch on this thread may be [repeated](Self::repeat).
    #[inline(always)]
    pub fn may_repeat(brakes: &Brakes) -> bool {
        float_mode::is_standard() && brakes.timeout.is_none() && brakes.cancel.is_none() && !is_traced()
    }

    /// Runs the operation, if the last launch was like this one, and says whether it has. `words` must be the
    /// [words](Arg::word) of arguments that have this operation's key and are `flat`. `workspace` must be the one that keeps this.
    #[inline(always)]
    pub unsafe fn repeat<const N: usize>(&self, workspace: &mut Workspace, flat: Flat, words: [u64; N]) -> bool {
        if let Some((seen, ticket, call)) = &self.last
            && *seen == flat
            && let Some(contexts) = workspace.contexts(*ticket)
        {
            // SAFETY: the caller's promise; arguments like these have passed every check.
            return unsafe { call.run(contexts, words, &NEVER_CANCELLED) };
        }
        false
    }
}
