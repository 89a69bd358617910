//! The helper threads, which work beside a launch's caller.
//!
//! Each helper watches a board. Posting a job there allocates nothing and takes no lock, as a task queue would, and the
//! caller never waits for a helper that has not joined.
//!
//! In a host's own pool, a helper is a task that is spawned where it would be woken, and ends where it would sleep.

use super::Spawner;
use super::process::PerProcess;
use crate::float_mode;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// How long an idle helper stays awake. Waking one takes 50 us or more, which a launch with several loops, or a host
/// that launches in a loop, should not pay each time.
const STAY_AWAKE: Duration = Duration::from_micros(250);

/// How long a helper may hold a thread of the host's pool before it lets the host's own tasks have a turn.
const LONGEST_VISIT: Duration = Duration::from_millis(10);

/// The least work that repays waking a helper, which can cost a caller with cold caches 40 us in a virtual machine. It
/// may be one loop's, or that of a run of loops with less than [`STAY_AWAKE`] between them.
const WAKE_NS: f32 = 250_000.0;

/// Beyond that, the work for each helper that is woken. The caller wakes them one after another.
const WAKE_EACH_NS: f32 = 50_000.0;

/// Spins (about 20 us of them) between offers to give up the core. If another process takes the offer, the core is lost
/// for milliseconds, so the short waits within a run of launches must not make one.
const SPINS_PER_YIELD: u32 = 1024;

/// The low bits of the board's state count the helpers inside the job.
const JOINED: u64 = 0xffff;
/// Helpers may join.
const OPEN: u64 = 1 << 16;
/// The high bits count jobs, so that a helper joins each once.
const NEXT_JOB: u64 = 1 << 17;

/// What each worker runs, given its number.
type Job<'a> = &'a (dyn Fn(usize) + Sync);

#[derive(Default)]
#[repr(align(64))]
struct Board {
    state: AtomicU64,
    /// Points to a [`Job`] while the board is open or any helper is inside.
    job: AtomicPtr<()>,
    /// The job is for the helpers up to this number.
    wanted: AtomicUsize,
    closing: AtomicBool,
}

#[derive(Default)]
struct Bed {
    /// Set by the helper, and cleared by whoever wakes it.
    asleep: AtomicBool,
    /// Set before `asleep` ever is.
    thread: OnceLock<Thread>,
    /// The last job that the helper had joined when it stopped serving.
    done: AtomicU64,
}

/// The current run of loops that lacked helpers. Concurrent launches may lose an update, which only delays a wake-up.
struct Streak {
    epoch: Instant,
    /// When the last of them ended, in nanoseconds from the epoch.
    ended: AtomicU64,
    /// The nanoseconds that they took.
    took: AtomicU64,
}

struct Helpers {
    board: Arc<Board>,
    /// A caller holds the board. It is not on the board's cache line, which helpers keep pulling away.
    taken: AtomicBool,
    beds: Arc<[Bed]>,
    streak: Streak,
    /// The host's pool. Without one, each helper has a thread to itself.
    spawner: Option<Spawner>,
}

pub(crate) struct Pool {
    size: usize,
    spawner: Option<Spawner>,
    /// `None` inside if the system refused the threads; launches then run on their callers alone.
    helpers: PerProcess<Option<Helpers>>,
}

/// The helpers that one loop can count on.
pub(super) struct Crew<'a> {
    /// They are numbered from 1 to this.
    pub helpers: usize,
    all: Option<&'a Helpers>,
    /// If more were wanted: when the loop started, and what the streak took before it.
    streak: Option<(u64, u64)>,
}

impl Pool {
    pub fn new(size: usize, spawner: Option<Spawner>) -> Pool {
        Pool { size, spawner, helpers: PerProcess::new() }
    }

    fn helpers(&self) -> Option<&Helpers> {
        self.helpers.get_or_init(|| Helpers::start(self.size, self.spawner.clone())).as_ref()
    }

    /// Up to `wanted` helpers for about `work_ns` of work: those who are awake, and those whom it pays to wake.
    pub(super) fn muster(&self, wanted: usize, work_ns: f32) -> Crew<'_> {
        let all = if wanted == 0 { None } else { self.helpers() };
        let Some(Helpers { beds, streak, .. }) = all else { return Crew { helpers: 0, all, streak: None } };
        let awake = beds[..wanted].iter().take_while(|bed| !bed.asleep.load(Relaxed)).count();
        if awake == wanted {
            return Crew { helpers: wanted, all, streak: None };
        }
        let now = streak.now();
        let unbroken = now.saturating_sub(streak.ended.load(Relaxed)) < STAY_AWAKE.as_nanos() as u64;
        let took = if unbroken { streak.took.load(Relaxed) } else { 0 };
        let earned = took as f32 + work_ns;
        let woken = if earned < WAKE_NS { 0 } else { ((earned / WAKE_EACH_NS) as usize).min(wanted - awake) };
        Crew { helpers: awake + woken, all, streak: Some((now, if woken > 0 { 0 } else { took })) }
    }
}

impl Crew<'_> {
    /// Runs `job(0)` here, and `job(n)` on each helper `n` that is free before that returns. If another launch has the
    /// helpers, none is.
    pub fn run(&self, job: Job) {
        let Some(all) = self.all else { return job(0) };
        let board = &*all.board;
        if self.helpers > 0 && !all.taken.swap(true, Acquire) {
            board.job.store((&raw const job).cast_mut().cast(), Relaxed);
            board.wanted.store(self.helpers, Relaxed);
            board.state.fetch_add(NEXT_JOB + OPEN, SeqCst);
            let _posted = Posted(all);
            (1..=self.helpers).for_each(|worker| all.wake(worker));
            job(0);
        } else {
            job(0);
        }
        if let Some((started, took)) = self.streak {
            let now = all.streak.now();
            all.streak.ended.store(now, Relaxed);
            all.streak.took.store(took + now.saturating_sub(started), Relaxed);
        }
    }
}

impl Streak {
    fn now(&self) -> u64 {
        self.epoch.elapsed().as_nanos() as u64
    }
}

impl Bed {
    /// Sleeps until woken, unless `needed`. That is asked once the flag is up, so that no news is missed.
    fn sleep(&self, needed: impl FnOnce() -> bool) {
        self.thread.get_or_init(thread::current);
        self.asleep.store(true, SeqCst);
        if needed() {
            self.asleep.store(false, Relaxed);
        }
        while self.asleep.load(Acquire) {
            thread::park();
        }
    }
}

/// Closes the job when dropped, and waits for those who joined it, since they borrow the caller's stack.
struct Posted<'a>(&'a Helpers);

impl Drop for Posted<'_> {
    fn drop(&mut self) {
        let Helpers { board, taken, .. } = self.0;
        let (mut state, mut spins) = (board.state.fetch_sub(OPEN, Acquire), 0);
        while state & JOINED != 0 {
            pause(&mut spins);
            state = board.state.load(Acquire);
        }
        taken.store(false, Release);
    }
}

/// Waits a moment, and says whether it was one of the longer ones.
fn pause(spins: &mut u32) -> bool {
    *spins = (*spins + 1) % SPINS_PER_YIELD;
    if *spins == 0 {
        thread::yield_now()
    } else {
        std::hint::spin_loop()
    }
    *spins == 0
}

impl Helpers {
    #[cold]
    fn start(size: usize, spawner: Option<Spawner>) -> Option<Helpers> {
        let bed = |_| Bed { asleep: AtomicBool::new(spawner.is_some()), ..Bed::default() };
        let (board, beds) = (Arc::new(Board::default()), (0..size).map(bed).collect::<Arc<[Bed]>>());
        let streak = Streak { epoch: Instant::now(), ended: AtomicU64::new(0), took: AtomicU64::new(0) };
        let helpers = Helpers { board, taken: AtomicBool::new(false), beds, streak, spawner };
        for worker in (1..=size).filter(|_| helpers.spawner.is_none()) {
            let (board, beds) = (helpers.board.clone(), helpers.beds.clone());
            let named = thread::Builder::new().name(format!("lanevm-{worker}"));
            named.spawn(move || board.live(worker, &beds[worker - 1])).ok()?;
        }
        Some(helpers)
    }

    fn wake(&self, worker: usize) {
        let bed = &self.beds[worker - 1];
        if bed.asleep.load(SeqCst) && bed.asleep.swap(false, SeqCst) {
            match &self.spawner {
                None => bed.thread.get().into_iter().for_each(Thread::unpark),
                Some(spawner) => {
                    let visit = Visit { board: self.board.clone(), beds: self.beds.clone(), worker };
                    spawner.spawn(move || visit.pay());
                }
            }
        }
    }
}

/// A helper's task in the host's pool. The helper counts as awake until this is dropped, whether or not it has run.
struct Visit {
    board: Arc<Board>,
    beds: Arc<[Bed]>,
    worker: usize,
}

impl Visit {
    fn pay(self) {
        self.board.serve(self.worker, &self.beds[self.worker - 1], LONGEST_VISIT);
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        self.beds[self.worker - 1].asleep.store(true, SeqCst);
    }
}

impl Drop for Helpers {
    fn drop(&mut self) {
        self.board.closing.store(true, SeqCst);
        if self.spawner.is_none() {
            (1..=self.beds.len()).for_each(|worker| self.wake(worker));
        }
    }
}

impl Board {
    fn offers(&self, state: u64, worker: usize, done: u64) -> bool {
        state & OPEN != 0 && state / NEXT_JOB != done && worker <= self.wanted.load(Relaxed)
    }

    /// The whole life of a helper that has a thread to itself.
    fn live(&self, worker: usize, bed: &Bed) {
        while !self.closing.load(Relaxed) {
            self.serve(worker, bed, Duration::MAX);
            bed.sleep(|| {
                self.offers(self.state.load(SeqCst), worker, bed.done.load(Relaxed)) || self.closing.load(SeqCst)
            });
        }
    }

    /// Joins jobs until none has come for a while, or one ends after `longest`.
    fn serve(&self, worker: usize, bed: &Bed, longest: Duration) {
        let _mode = float_mode::Standard::enter();
        let started = Instant::now();
        let (mut done, mut idle_since, mut spins) = (bed.done.load(Relaxed), started, 0);
        while !self.closing.load(Relaxed) {
            let state = self.state.load(Acquire);
            if self.offers(state, worker, done) {
                if self.state.compare_exchange_weak(state, state + 1, Acquire, Relaxed).is_ok() {
                    // SAFETY: the exchange joined an open job, and acquired the pointer that was stored before it opened.
                    // `Posted` waits for this helper, even in unwinding, and a job is `Sync`.
                    let job = unsafe { *self.job.load(Relaxed).cast::<Job>() };
                    // A host's pool might catch a panic, and the lost chunk would leave the caller waiting for good.
                    if std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| job(worker))).is_err() {
                        std::process::abort();
                    }
                    self.state.fetch_sub(1, Release);
                    (done, idle_since, spins) = (state / NEXT_JOB, Instant::now(), 0);
                    if idle_since - started > longest {
                        break;
                    }
                }
            } else if pause(&mut spins) && idle_since.elapsed() > STAY_AWAKE {
                break;
            }
        }
        bed.done.store(done, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::Barrier;

    fn wait_until_asleep(pool: &Pool) {
        while !pool.helpers().unwrap().beds.iter().all(|bed| bed.asleep.load(SeqCst)) {
            thread::sleep(STAY_AWAKE);
        }
    }

    #[test]
    fn idle_helpers_sleep_and_only_work_that_repays_it_wakes_them() {
        let pool = Pool::new(7, None);
        pool.muster(7, 0.0);
        for (work_ns, helpers) in [(0.9 * WAKE_NS, 0), (5.5 * WAKE_EACH_NS, 5), (1e9, 7), (6.5 * WAKE_EACH_NS, 6)] {
            wait_until_asleep(&pool);
            thread::sleep(2 * STAY_AWAKE);
            let (crew, everyone) = (pool.muster(7, work_ns), Barrier::new(helpers + 1));
            assert_eq!(crew.helpers, helpers);
            crew.run(&|_| _ = everyone.wait());
        }
    }

    #[test]
    fn a_run_of_small_loops_wakes_a_helper() {
        let pool = Pool::new(1, None);
        pool.muster(1, 0.0);
        wait_until_asleep(&pool);
        let woken = (0..10_000).any(|_| {
            let crew = pool.muster(1, 0.0);
            crew.run(&|_| thread::sleep(Duration::from_micros(10)));
            crew.helpers == 1
        });
        assert!(woken);
    }
}
