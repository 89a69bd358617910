//! Ctrl-C. Python only notes a signal for later, so during compiling and long launches a handler of ours stands in
//! front of Python's.

use lanevm::CancelToken;
use std::sync::LazyLock;

/// Stops the compiling and the launches of the main thread, which alone is interrupted in Python.
pub static TOKEN: LazyLock<CancelToken> = LazyLock::new(CancelToken::new);

#[cfg(not(unix))]
pub fn watching(launch: &mut dyn FnMut()) {
    launch();
}

#[cfg(unix)]
pub use unix::watching;

#[cfg(unix)]
mod unix {
    use libc::{SA_SIGINFO, SIG_DFL, SIG_IGN, SIGINT, c_int, c_void, sigaction, siginfo_t};
    use std::mem::{transmute, zeroed};
    use std::ptr::{null, null_mut};
    use std::sync::atomic::Ordering::SeqCst;
    use std::sync::atomic::{AtomicBool, AtomicUsize};

    type Plain = extern "C" fn(c_int);
    type Informed = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

    /// The handler that ours has replaced, and whether it is [`Informed`].
    static BEHIND: (AtomicUsize, AtomicBool) = (AtomicUsize::new(0), AtomicBool::new(false));

    extern "C" fn handle(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
        let address = BEHIND.0.load(SeqCst);
        // SAFETY: it was installed as a handler of this kind.
        unsafe {
            match BEHIND.1.load(SeqCst) {
                true => transmute::<usize, Informed>(address)(signal, info, context),
                false => transmute::<usize, Plain>(address)(signal),
            }
        }
        // This comes second, so that Python knows of the signal by the time that the launch has stopped.
        super::TOKEN.cancel();
    }

    /// Puts a handler back when dropped.
    struct Replaced(sigaction);

    impl Drop for Replaced {
        fn drop(&mut self) {
            // SAFETY: it was installed before.
            unsafe { sigaction(SIGINT, &self.0, null_mut()) };
        }
    }

    /// Runs `launch`, during which SIGINT also cancels the token, unless it is ignored or ends the process.
    pub fn watching(launch: &mut dyn FnMut()) {
        let ours = handle as Informed as usize;
        // SAFETY: zeros are a valid `sigaction`, and `handle` does only what is safe in a handler, as
        // `Machine::new` has initialised the token.
        let _replaced = unsafe {
            let mut found: sigaction = zeroed();
            sigaction(SIGINT, null(), &mut found);
            // A child that was forked during a launch has ours already.
            (![SIG_DFL, SIG_IGN, ours].contains(&found.sa_sigaction)).then(|| {
                BEHIND.0.store(found.sa_sigaction, SeqCst);
                BEHIND.1.store(found.sa_flags & SA_SIGINFO != 0, SeqCst);
                let mut wanted = found;
                (wanted.sa_sigaction, wanted.sa_flags) = (ours, found.sa_flags | SA_SIGINFO);
                sigaction(SIGINT, &wanted, null_mut());
                Replaced(found)
            })
        };
        launch();
    }
}
