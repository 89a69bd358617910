//! Stopping a launch or a compilation from another thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// Stops the launches that were given it by [`Kernel::with_cancel`](crate::Kernel::with_cancel) or
/// [`Vm::with_cancel`](crate::Vm::with_cancel), and whatever such a VM is compiling. Clones share one state.
///
/// ```
/// use lanevm::{CancelToken, ErrorKind, Vm};
///
/// let token = CancelToken::new();
/// let vm = Vm::new().with_cancel(&token);
/// token.cancel();
/// assert_eq!(vm.eval("arange(10).sum()", ()).unwrap_err().kind(), ErrorKind::Cancelled);
/// token.reset();
/// assert_eq!(vm.eval("arange(10).sum()", ())?["out"].as_slice::<i64>()?, [45]);
/// # Ok::<(), lanevm::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct CancelToken(pub(crate) Arc<AtomicBool>);

impl CancelToken {
    /// A token that is not cancelled.
    pub fn new() -> CancelToken {
        CancelToken::default()
    }

    /// Stops running launches and compilations promptly, and refuses later ones. It is safe to call from a signal handler.
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Lets launches run again. One that has not yet noticed the cancellation may run on.
    pub fn reset(&self) {
        self.0.store(false, Ordering::Relaxed);
    }

    /// Whether [`cancel`](Self::cancel) has been called, since any [`reset`](Self::reset).
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}
