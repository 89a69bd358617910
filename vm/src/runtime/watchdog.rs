//! The one thread that stops launches at their timeouts, so that running code polls a flag and never a clock.
//!
//! A workspace's alarm is a deadline in nanoseconds, with a state in its two low bits. A finished launch leaves its
//! deadline there, and the watchdog still sleeps until then. So a run of short launches need not wake it.

use super::process::{self, PerProcess};
use super::signals::Signals;
use crate::error::{Result, fail};
use parking_lot::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock, Weak};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

const STATE: u64 = 3;
const IDLE: u64 = 1;
const ARMED: u64 = 2;
/// The watchdog is setting the stop flags.
const FIRING: u64 = 3;

struct Watchdog {
    watched: Mutex<Vec<Weak<Signals>>>,
    next_wake: AtomicU64,
    thread: OnceLock<Thread>,
}

static WATCHDOG: PerProcess<Watchdog> = PerProcess::new();

/// Nanoseconds since the first call.
pub(super) fn now() -> u64 {
    static EPOCH: OnceLock<Instant> = OnceLock::new();
    EPOCH.get_or_init(Instant::now).elapsed().as_nanos() as u64
}

/// Disarms the alarm when dropped.
pub(super) struct Armed<'a> {
    signals: &'a Signals,
    deadline: u64,
}

pub(super) fn arm(signals: &Arc<Signals>, timeout: Duration) -> Result<Armed<'_>> {
    let watchdog = WATCHDOG.get_or_init(|| Watchdog {
        watched: Mutex::default(),
        next_wake: AtomicU64::new(u64::MAX),
        thread: OnceLock::new(),
    });
    if signals.watched_in.load(SeqCst) != process::generation() {
        register(watchdog, signals)?;
    }
    let deadline = now().saturating_add(timeout.as_nanos().try_into().unwrap_or(u64::MAX)) & !STATE;
    signals.alarm.store(deadline | ARMED, SeqCst);
    if deadline < watchdog.next_wake.load(SeqCst) {
        watchdog.thread.get().into_iter().for_each(Thread::unpark);
    }
    Ok(Armed { signals, deadline })
}

impl Armed<'_> {
    /// Says whether the alarm has gone off.
    pub fn disarm(self) -> bool {
        std::mem::ManuallyDrop::new(self).settle()
    }

    fn settle(&self) -> bool {
        let alarm = &self.signals.alarm;
        let fired = alarm.compare_exchange(self.deadline | ARMED, self.deadline | IDLE, SeqCst, SeqCst).is_err();
        if fired {
            // The flags must not be set after they are reset, or they would stop the next launch.
            while alarm.load(SeqCst) & STATE == FIRING {
                thread::yield_now();
            }
            self.signals.reset();
        }
        fired
    }
}

impl Drop for Armed<'_> {
    fn drop(&mut self) {
        self.settle();
    }
}

#[cold]
fn register(watchdog: &'static Watchdog, signals: &Arc<Signals>) -> Result<()> {
    let mut watched = watchdog.watched.lock();
    if watchdog.thread.get().is_none() {
        match thread::Builder::new().name("lanevm-watchdog".into()).spawn(|| watch(watchdog)) {
            Ok(handle) => drop(watchdog.thread.set(handle.thread().clone())),
            Err(error) => fail!(Unsupported, "a timeout needs a thread, and the system refuses one: {error}"),
        }
    }
    watched.retain(|signals| signals.strong_count() > 0);
    watched.push(Arc::downgrade(signals));
    signals.watched_in.store(process::generation(), SeqCst);
    Ok(())
}

fn watch(watchdog: &Watchdog) {
    loop {
        // While this is at its greatest, any launch that arms an alarm wakes the thread again.
        watchdog.next_wake.store(u64::MAX, SeqCst);
        let (now, mut next) = (now(), u64::MAX);
        for signals in watchdog.watched.lock().iter().filter_map(Weak::upgrade) {
            let deadline = signals.alarm.load(SeqCst) & !STATE;
            if deadline > now {
                next = next.min(deadline);
            } else if signals.alarm.compare_exchange(deadline | ARMED, deadline | FIRING, SeqCst, SeqCst).is_ok() {
                signals.stop_all();
                signals.alarm.store(deadline | IDLE, SeqCst);
            }
        }
        watchdog.next_wake.store(next, SeqCst);
        thread::park_timeout(Duration::from_nanos(next - now));
    }
}
