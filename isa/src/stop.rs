//! Stops a compilation from another thread, or from a signal handler.
//!
//! Whoever starts a compilation runs it inside [`Watch::run`], and each stage calls [`check`] in its long loops. A stage
//! that is told to stop may return any error, or any answer that later stages can bear, because `run` throws the outcome
//! away. Such an answer must not be stored where a later compilation would find it.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

thread_local! {
    static FLAG: RefCell<Option<Arc<AtomicBool>>> = const { RefCell::new(None) };
    /// Whether a check has seen the flag. It outlasts the flag, which its owner may lower at any time.
    static SEEN: Cell<bool> = const { Cell::new(false) };
}

/// The compilation was told to stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("compiling was cancelled")]
pub struct Stopped;

impl From<Stopped> for String {
    fn from(stopped: Stopped) -> String {
        stopped.to_string()
    }
}

/// Fails once the flag that this thread watches has been raised, and from then until the end of [`Watch::run`].
///
/// It reads two thread-locals and an atomic, so it may be called for each statement or node.
///
/// # Errors
/// If the work is to stop.
#[inline]
pub fn check() -> Result<(), Stopped> {
    if SEEN.get() || FLAG.with_borrow(|flag| flag.as_ref().is_some_and(|flag| flag.load(Ordering::Relaxed))) {
        SEEN.set(true);
        return Err(Stopped);
    }
    Ok(())
}

/// The flag that stops some work, if there is one.
#[derive(Clone, Debug, Default)]
pub struct Watch(pub Option<Arc<AtomicBool>>);

impl Watch {
    /// What this thread watches, for the threads that help it.
    pub fn current() -> Watch {
        Watch(FLAG.with_borrow(Clone::clone))
    }

    /// Does `work`, during which [`check`] looks at this flag on this thread. Calls may nest.
    ///
    /// # Errors
    /// If the flag was raised beforehand, or a check inside `work` has failed.
    pub fn run<T>(&self, work: impl FnOnce() -> T) -> Result<T, Stopped> {
        /// Puts the outer watch back, even if `work` panics.
        struct Outer(Option<Arc<AtomicBool>>);
        impl Drop for Outer {
            fn drop(&mut self) {
                let inner = FLAG.replace(self.0.take());
                let address = |flag: &Option<Arc<AtomicBool>>| flag.as_ref().map(Arc::as_ptr);
                SEEN.set(SEEN.get() && FLAG.with_borrow(address) == address(&inner));
            }
        }

        check()?;
        let _outer = Outer(FLAG.replace(self.0.clone()));
        check()?;
        let outcome = work();
        if SEEN.get() { Err(Stopped) } else { Ok(outcome) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stop_lasts_until_the_outermost_run_ends() {
        let flag = Arc::new(AtomicBool::new(false));
        let watch = Watch(Some(flag.clone()));
        let outcome = watch.run(|| {
            assert_eq!(check(), Ok(()));
            let inner = Watch::current().run(|| {
                flag.store(true, Ordering::Relaxed);
                assert_eq!(check(), Err(Stopped));
                flag.store(false, Ordering::Relaxed);
            });
            assert_eq!((inner, check()), (Err(Stopped), Err(Stopped)));
        });
        assert_eq!(outcome, Err(Stopped));
        assert_eq!((check(), watch.run(|| 7)), (Ok(()), Ok(7)));
    }

    #[test]
    fn a_raised_flag_refuses_the_work() {
        let watch = Watch(Some(Arc::new(AtomicBool::new(true))));
        assert_eq!(watch.run(|| unreachable!()), Err::<(), _>(Stopped));
        assert_eq!(check(), Ok(()));
    }
}
