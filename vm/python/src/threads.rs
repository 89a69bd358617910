//! Living among Python's threads: what each one is, releasing the GIL, and `fork`.

use crate::errors::convert;
use crate::interrupt::{self, TOKEN};
use lanevm::ErrorKind;
use pyo3::prelude::*;
use std::cell::Cell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

/// What a thread's launches depend on.
#[derive(Clone, Copy)]
pub struct Caller {
    /// Ctrl-C stops them.
    pub is_main: bool,
    /// A scheduler runs other tasks on the other cores.
    pub is_task: bool,
}

thread_local! {
    static CALLER: Cell<Option<Caller>> = const { Cell::new(None) };
    static RELEASED: Cell<bool> = const { Cell::new(false) };
}

/// The threads that are compiling without the GIL, and so may hold locks.
static COMPILING: AtomicUsize = AtomicUsize::new(0);

impl Caller {
    pub const ALL: usize = 4;

    #[inline]
    pub fn current(py: Python) -> PyResult<Caller> {
        CALLER.get().map_or_else(|| Caller::ask(py), Ok)
    }

    #[cold]
    fn ask(py: Python) -> PyResult<Caller> {
        let (is_main, is_task) = py.import("lanevm._settings")?.call_method0("describe_thread")?.extract()?;
        CALLER.set(Some(Caller { is_main, is_task }));
        Ok(Caller { is_main, is_task })
    }

    #[inline]
    pub fn index(self) -> usize {
        usize::from(self.is_main) + 2 * usize::from(self.is_task)
    }

    pub fn from_index(index: usize) -> Caller {
        Caller { is_main: index & 1 != 0, is_task: index & 2 != 0 }
    }

    /// Runs `attempt`, and Python's signal handlers if Ctrl-C has stopped it. If they raise nothing, it is tried again
    /// where that is `repeatable`.
    #[inline]
    pub fn attend<T>(
        self,
        py: Python,
        repeatable: bool,
        mut attempt: impl FnMut() -> lanevm::Result<T>,
    ) -> PyResult<T> {
        loop {
            py.check_signals()?;
            let outcome = attempt();
            if self.is_main && TOKEN.is_cancelled() {
                TOKEN.reset();
                py.check_signals()?;
            }
            match outcome {
                Err(error) if repeatable && error.kind() == ErrorKind::Cancelled => {}
                outcome => return outcome.map_err(|error| convert(py, error)),
            }
        }
    }
}

/// `work` must touch no Python object. The memory of arrays that the caller holds is none.
fn released<T>(py: Python, work: impl FnOnce() -> T) -> T {
    struct Staying<T>(T);
    // SAFETY: `detach` stays on this thread, and asks for `Send` only to keep Python objects out.
    unsafe impl<T> Send for Staying<T> {}
    struct Flag;
    impl Drop for Flag {
        fn drop(&mut self) {
            RELEASED.set(false);
        }
    }

    let (work, _flag) = (Staying(work), Flag);
    RELEASED.set(true);
    py.detach(|| Staying({ work }.0())).0
}

/// What every VM wraps its long launches in. A short one keeps the GIL, which it might wait milliseconds to get back.
pub fn long_launch(launch: &mut dyn FnMut()) {
    let mut watched = || match CALLER.get() {
        Some(Caller { is_main: true, .. }) => interrupt::watching(launch),
        _ => launch(),
    };
    // SAFETY: VMs are used only in calls from Python, which hold the GIL except in `released`.
    if RELEASED.get() { watched() } else { released(unsafe { Python::assume_attached() }, watched) }
}

/// What every VM wraps its compiling in. If a launch turns out to need some, the GIL is still held.
pub fn long_compile(compile: &mut dyn FnMut()) {
    let mut watched = || long_launch(compile);
    // SAFETY: as in `long_launch`.
    if RELEASED.get() { watched() } else { compiling(unsafe { Python::assume_attached() }, watched) }
}

/// Runs `work`, which touches no Python object, without the GIL. A `fork` waits for it.
pub fn compiling<T>(py: Python, work: impl FnOnce() -> T) -> T {
    struct Counted;
    impl Drop for Counted {
        fn drop(&mut self) {
            COMPILING.fetch_sub(1, SeqCst);
        }
    }

    // The thread that forks holds the GIL, so the count rises with it and falls without.
    COMPILING.fetch_add(1, SeqCst);
    released(py, || {
        let _counted = Counted;
        work()
    })
}

pub fn watch_forks() {
    #[cfg(unix)]
    {
        extern "C" fn before() {
            while COMPILING.load(SeqCst) > 0 {
                std::thread::sleep(std::time::Duration::from_micros(100));
            }
        }
        extern "C" fn in_child() {
            COMPILING.store(0, SeqCst);
            CALLER.set(None);
        }
        // SAFETY: the handlers only sleep, and touch an atomic and a thread-local that has no destructor.
        unsafe { libc::pthread_atfork(Some(before), None, Some(in_child)) };
    }
}
