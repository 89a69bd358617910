//! The helper threads, which work beside a launch's caller.
//!
//! Each thread of a `rayon` pool runs one long task that watches a board. Posting a job there allocates nothing and
//! takes no lock, as `spawn` would, and the caller never waits for a helper that has not joined.

use super::float_mode;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};
use std::sync::{Arc, OnceLock, mpsc};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// How long an idle helper stays awake. Waking one takes 50 us or more, which a launch with several loops, or a host
/// that launches in a loop, should not pay each time.
const STAY_AWAKE: Duration = Duration::from_micros(250);

/// Spins between offers to give up the core, which matter when there are more threads than cores.
const SPINS_PER_YIELD: u32 = 256;

/// The low bits of the board's state count the helpers inside the job.
const JOINED: u64 = 0xffff;
/// Helpers may join.
const OPEN: u64 = 1 << 16;
/// A caller holds the board.
const TAKEN: u64 = 1 << 17;
/// The high bits count jobs, so that a helper joins each once.
const NEXT_JOB: u64 = 1 << 18;

/// What each worker runs, given its number.
type Job<'a> = &'a (dyn Fn(usize) + Sync);

#[derive(Default)]
#[repr(align(64))]
struct Board {
    state: AtomicU64,
    /// Points to a [`Job`] while the board is open or any helper is inside.
    job: AtomicPtr<()>,
    closing: AtomicBool,
}

struct Helpers {
    board: Arc<Board>,
    threads: Vec<Thread>,
    _pool: rayon::ThreadPool,
}

pub(crate) struct Pool {
    size: usize,
    /// `None` inside if the system refused the threads; launches then run on their callers alone.
    helpers: OnceLock<Option<Helpers>>,
}

impl Pool {
    pub fn new(size: usize) -> Pool {
        Pool { size, helpers: OnceLock::new() }
    }

    /// Runs `job(0)` here, and `job(n)` on each helper `n` that is free before that returns. At least `wanted` helpers
    /// are woken. If another launch has the helpers, there are none.
    pub(super) fn run(&self, wanted: usize, job: Job) {
        let helpers = self.helpers.get_or_init(|| Helpers::start(self.size)).as_ref();
        let Some(helpers) = helpers.filter(|helpers| helpers.board.state.fetch_or(TAKEN, Acquire) & TAKEN == 0) else {
            return job(0);
        };
        let board = &*helpers.board;
        board.job.store((&raw const job).cast_mut().cast(), Relaxed);
        board.state.fetch_add(NEXT_JOB + OPEN, SeqCst);
        let _posted = Posted(board);
        helpers.threads.iter().take(wanted).for_each(Thread::unpark);
        job(0);
    }
}

/// Closes the job when dropped, and waits for those who joined it, since they borrow the caller's stack.
struct Posted<'a>(&'a Board);

impl Drop for Posted<'_> {
    fn drop(&mut self) {
        self.0.state.fetch_sub(OPEN, Relaxed);
        let mut spins = 0;
        while self.0.state.load(Acquire) & JOINED != 0 {
            pause(&mut spins);
        }
        self.0.state.fetch_sub(TAKEN, Release);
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
    fn start(size: usize) -> Option<Helpers> {
        let builder = rayon::ThreadPoolBuilder::new().num_threads(size);
        let pool = builder.thread_name(|index| format!("lanevm-{}", index + 1)).build().ok()?;
        let (board, (sender, started)) = (Arc::new(Board::default()), mpsc::channel());
        let shared = board.clone();
        pool.spawn_broadcast(move |context| {
            let _mode = float_mode::Standard::enter();
            // The receiver outlives every send.
            let _ = sender.send((context.index(), thread::current()));
            shared.serve(context.index() + 1);
        });
        let mut threads: Vec<(usize, Thread)> = started.iter().take(pool.current_num_threads()).collect();
        threads.sort_by_key(|entry| entry.0);
        Some(Helpers { board, threads: threads.into_iter().map(|entry| entry.1).collect(), _pool: pool })
    }
}

impl Drop for Helpers {
    fn drop(&mut self) {
        self.board.closing.store(true, SeqCst);
        self.threads.iter().for_each(Thread::unpark);
    }
}

impl Board {
    fn serve(&self, worker: usize) {
        let (mut done, mut idle_since, mut spins) = (0, Instant::now(), 0);
        while !self.closing.load(Relaxed) {
            let state = self.state.load(Relaxed);
            if state & OPEN != 0 && state / NEXT_JOB != done {
                if self.state.compare_exchange_weak(state, state + 1, Acquire, Relaxed).is_ok() {
                    // SAFETY: the board was open, so the caller keeps the job alive until this helper leaves.
                    unsafe { (*self.job.load(Relaxed).cast::<Job>())(worker) };
                    self.state.fetch_sub(1, Release);
                    (done, idle_since) = (state / NEXT_JOB, Instant::now());
                }
            } else if pause(&mut spins) && idle_since.elapsed() > STAY_AWAKE {
                thread::park();
                idle_since = Instant::now();
            }
        }
    }
}
