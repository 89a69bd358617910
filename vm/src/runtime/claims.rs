//! Hands a threaded loop's chunks to its workers, and keeps the failure that the in-order run would meet.
//!
//! Each worker starts on a contiguous share that depends only on the counts, so a repeated launch finds its data in the
//! same core's cache. It then helps with the shares that follow. The caller thus claims in order, and no chunk is left
//! waiting behind a later one that never ends.

use super::Stop;
use super::signals::WorkerSignals;
use parking_lot::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

pub(super) struct Claims<'a> {
    workers: &'a [WorkerSignals],
    count: u64,
    /// The lowest chunk that has failed, or `count`.
    end: AtomicU64,
    failure: Mutex<Option<Stop>>,
}

impl<'a> Claims<'a> {
    pub fn new(workers: &'a [WorkerSignals], count: u64) -> Claims<'a> {
        let claims = Claims { workers, count, end: AtomicU64::new(count), failure: Mutex::new(None) };
        for (share, worker) in workers.iter().enumerate() {
            worker.next.store(claims.start(share), Relaxed);
            worker.copied.store(false, Relaxed);
        }
        claims
    }

    fn start(&self, share: usize) -> u64 {
        (self.count * share as u64).div_ceil(self.workers.len() as u64)
    }

    /// Runs chunks as `worker` until none is left for it. Worker 0 must call this; any other may.
    pub fn work(&self, worker: usize, mut run: impl FnMut(u64) -> Result<(), Stop>) {
        let Some(own) = self.workers.get(worker) else { return };
        for shares in [worker..self.workers.len(), 0..worker] {
            let finished = shares.into_iter().all(|share| self.drain(own, share, &mut run));
            // A stop that is meant for a late chunk must not end an early one, so a helper turns back only if nothing
            // has failed by the time that it has withdrawn its number.
            own.chunk.store(0, SeqCst);
            if !finished || self.end.load(SeqCst) < self.count {
                break;
            }
        }
    }

    /// Returns whether the worker may go on to a later share.
    fn drain(&self, own: &WorkerSignals, share: usize, run: &mut impl FnMut(u64) -> Result<(), Stop>) -> bool {
        let (next, last) = (&self.workers[share].next, self.start(share + 1));
        while next.load(Relaxed) < last
            && let number = next.fetch_add(1, Relaxed)
            && number < last
        {
            own.chunk.store(number, SeqCst);
            if number >= self.end.load(SeqCst) || run(number).map_err(|stop| self.fail(number, stop)).is_err() {
                return false;
            }
        }
        true
    }

    /// Chunks after a failed one are skipped or stopped, since the in-order run would never have reached them.
    #[cold]
    fn fail(&self, number: u64, stop: Stop) {
        let mut first = self.failure.lock();
        if self.end.fetch_min(number, SeqCst) > number {
            *first = Some(stop);
        }
        let later = self.workers.iter().filter(|other| other.chunk.load(SeqCst) > number);
        later.for_each(|other| other.stop.store(true, Relaxed));
    }

    /// Fails as the lowest chunk that failed did.
    pub fn outcome(self) -> Result<(), Stop> {
        self.failure.into_inner().map_or(Ok(()), Err)
    }
}

#[cfg(test)]
mod tests {
    use super::super::Fault;
    use super::super::signals::Signals;
    use super::*;
    use lanevm_isa::StmtId;
    use std::thread;

    const COUNT: u64 = 43;

    fn fault(number: u64) -> Stop {
        Stop::Fault(Fault::check(StmtId(0), 0, [number as i64, 0]))
    }

    #[test]
    fn a_worker_starts_on_its_own_share_and_then_takes_the_rest() {
        for (worker, first) in [(0, 0), (1, 15), (2, 29)] {
            let (signals, mut taken) = (Signals::new(3), Vec::new());
            Claims::new(&signals.workers, COUNT).work(worker, |number| {
                taken.push(number);
                Ok(())
            });
            assert_eq!(taken, (first..COUNT).chain(0..first).collect::<Vec<_>>());
        }
    }

    /// Chunks after the bad one fail too, or never end unless they are stopped. Worker 3 never comes.
    #[test]
    fn the_first_failure_is_kept_and_all_before_it_runs_once() {
        for bad in (0..=COUNT).cycle().take(3 * COUNT as usize) {
            let (signals, done) = (Signals::new(5), Mutex::new(Vec::new()));
            let claims = Claims::new(&signals.workers, COUNT);
            let run = |worker: usize, number: u64| loop {
                thread::yield_now();
                if signals.workers[worker].stop.load(Relaxed) {
                    return Err(Stop::Interrupted);
                } else if number < bad {
                    done.lock().push(number);
                    return Ok(());
                } else if (number - bad).is_multiple_of(3) {
                    return Err(fault(number));
                }
            };
            thread::scope(|scope| {
                for worker in [4, 2, 1, 0] {
                    let (claims, run) = (&claims, &run);
                    scope.spawn(move || claims.work(worker, |number| run(worker, number)));
                }
            });
            assert_eq!(claims.outcome(), if bad < COUNT { Err(fault(bad)) } else { Ok(()) });
            let mut done = done.into_inner();
            done.sort_unstable();
            assert_eq!(done, (0..bad).collect::<Vec<_>>());
        }
    }
}
