//! The flags through which a running launch is told to stop.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

/// One worker's flags, on a cache line of their own since the worker polls them.
#[derive(Default)]
#[repr(align(64))]
pub(super) struct WorkerSignals {
    pub stop: AtomicBool,
    /// The chunk that it is running, or 0.
    pub chunk: AtomicU64,
    /// The first chunk of its share that nobody has claimed.
    pub next: AtomicU64,
    /// Whether it has filled its [copies](super::copies) in this loop.
    pub copied: AtomicBool,
}

/// One workspace's flags. Between launches no worker's `stop` is set.
pub(super) struct Signals {
    pub workers: Box<[WorkerSignals]>,
    /// Belongs to the watchdog.
    pub alarm: AtomicU64,
    /// The [generation](super::process::generation) of the process whose watchdog knows of this workspace, or 0.
    pub watched_in: AtomicU64,
}

impl Signals {
    pub fn new(workers: usize) -> Signals {
        let workers = (0..workers).map(|_| WorkerSignals::default()).collect();
        Signals { workers, alarm: AtomicU64::new(0), watched_in: AtomicU64::new(0) }
    }

    pub fn stop_all(&self) {
        self.workers.iter().for_each(|worker| worker.stop.store(true, Ordering::Relaxed));
    }

    pub fn reset(&self) {
        self.workers.iter().for_each(|worker| worker.stop.store(false, Ordering::Relaxed));
    }
}
