//! The one thread that stops launches at their timeouts, so that running code polls a flag and never a clock.
//!
//! A workspace's alarm is a deadline in nanoseconds, with a state in its two low bits. A finished launch leaves its
//! deadline there, and the watchdog still sleeps until then. So a run of short launches need not wake it.

use super::signals::Signals;
use crate::Result;
use crate::error::fail;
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

static WATCHED: Mutex<Vec<Weak<Signals>>> = Mutex::new(Vec::new());
static NEXT_WAKE: AtomicU64 = AtomicU64::new(u64::MAX);
static THREAD: OnceLock<Thread> = OnceLock::new();

fn now() -> u64 {
    static EPOCH: OnceLock<Instant> = OnceLock::new();
    EPOCH.get_or_init(Instant::now).elapsed().as_nanos() as u64
}

/// Disarms the alarm when dropped.
pub(super) struct Armed<'a> {
    signals: &'a Signals,
    deadline: u64,
}

pub(super) fn arm(signals: &Arc<Signals>, timeout: Duration) -> Result<Armed<'_>> {
    if signals.alarm.load(SeqCst) == 0 {
        register(signals)?;
    }
    let deadline = now().saturating_add(timeout.as_nanos().try_into().unwrap_or(u64::MAX)) & !STATE;
    signals.alarm.store(deadline | ARMED, SeqCst);
    if deadline < NEXT_WAKE.load(SeqCst) {
        THREAD.get().into_iter().for_each(Thread::unpark);
    }
    Ok(Armed { signals, deadline })
}

impl Drop for Armed<'_> {
    fn drop(&mut self) {
        let alarm = &self.signals.alarm;
        if alarm.compare_exchange(self.deadline | ARMED, self.deadline | IDLE, SeqCst, SeqCst).is_err() {
            // The flags must not be set after they are reset, or they would stop the next launch.
            while alarm.load(SeqCst) & STATE == FIRING {
                thread::yield_now();
            }
            self.signals.reset();
        }
    }
}

#[cold]
fn register(signals: &Arc<Signals>) -> Result<()> {
    let mut watched = WATCHED.lock();
    if THREAD.get().is_none() {
        match thread::Builder::new().name("lanevm-watchdog".into()).spawn(watch) {
            Ok(handle) => drop(THREAD.set(handle.thread().clone())),
            Err(error) => fail!(Unsupported, "a timeout needs a thread, and the system refuses one: {error}"),
        }
    }
    watched.retain(|signals| signals.strong_count() > 0);
    watched.push(Arc::downgrade(signals));
    Ok(())
}

fn watch() {
    loop {
        // While this is at its greatest, any launch that arms an alarm wakes the thread again.
        NEXT_WAKE.store(u64::MAX, SeqCst);
        let (now, mut next) = (now(), u64::MAX);
        for signals in WATCHED.lock().iter().filter_map(Weak::upgrade) {
            let deadline = signals.alarm.load(SeqCst) & !STATE;
            if deadline > now {
                next = next.min(deadline);
            } else if signals.alarm.compare_exchange(deadline | ARMED, deadline | FIRING, SeqCst, SeqCst).is_ok() {
                signals.stop_all();
                signals.alarm.store(deadline | IDLE, SeqCst);
            }
        }
        NEXT_WAKE.store(next, SeqCst);
        thread::park_timeout(Duration::from_nanos(next - now));
    }
}
