//! The functions that a host has given its VM.

use super::binding::Binding;
use super::plan::LaunchPlan;
use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

/// A launch that is sure to take less is not worth a host's notice: releasing an interpreter's lock and watching for a
/// signal cost about 1 us.
const LONG_NS: f32 = 20_000.0;

/// The time to clear a byte of memory, which no instruction accounts for.
const CLEAR_BYTE_NS: f32 = 0.05;

pub(crate) type Spawner = Hook<dyn Fn(Box<dyn FnOnce() + Send>) + Send + Sync>;
pub(crate) type Wrapper = Hook<dyn Fn(&mut dyn FnMut()) + Send + Sync>;

#[derive(Clone, Debug, Default)]
pub(crate) struct Hooks {
    pub spawner: Option<Spawner>,
    pub long_launch: Option<Wrapper>,
    pub compiling: Option<Wrapper>,
}

pub(crate) struct Hook<F: ?Sized>(AssertUnwindSafe<Arc<F>>);

impl<F: ?Sized> Hook<F> {
    pub fn new(function: Arc<F>) -> Hook<F> {
        Hook(AssertUnwindSafe(function))
    }
}

impl<F: ?Sized> Clone for Hook<F> {
    fn clone(&self) -> Hook<F> {
        Hook::new(Arc::clone(&self.0))
    }
}

impl<F: ?Sized> fmt::Debug for Hook<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

impl Spawner {
    /// A host's function that panics counts as one that has dropped the task: a launch cannot unwind through native code,
    /// or past helpers whose copies it has yet to merge.
    pub(super) fn spawn(&self, task: impl FnOnce() + Send + 'static) {
        _ = std::panic::catch_unwind(AssertUnwindSafe(|| (self.0.0)(Box::new(task))));
    }
}

impl Wrapper {
    /// Calls `run` through the host's function: at most once, whatever that does.
    #[inline(never)]
    pub(super) fn wrap<T>(&self, run: impl FnOnce() -> T) -> Option<T> {
        let (mut run, mut outcome) = (Some(run), None);
        (self.0.0)(&mut || run.take().into_iter().for_each(|run| outcome = Some(run())));
        outcome
    }
}

/// Whether a launch so bound is not sure to be short.
pub(super) fn may_be_long(launch: &LaunchPlan, binding: &Binding) -> bool {
    let outputs = launch.cleared.iter().map(|&(_, buf)| binding.bytes(&launch.plan.code, buf) as f32).sum::<f32>();
    let clearing_ns = (outputs + binding.grant.local_bytes as f32) * CLEAR_BYTE_NS;
    let work = launch.plan.work.most(&binding.values).filter(|_| !launch.grows);
    work.is_none_or(|work| work * launch.needs.instruction_ns + clearing_ns >= LONG_NS)
}
