//! Runs a threaded loop: inline if it is small, otherwise as chunks that the caller and the helpers claim in order.

use super::chunks::{Level, MAX_CHUNKS, Split};
use super::fold::{PARTIAL_BYTES, Partials};
use super::{Chunk, Frame, Stop};
use lanevm_isa::analysis::{MAX_SPLIT_LEVELS, Plan, Threading};
use lanevm_isa::{RedOp, Reg, Scalar, StmtId};
use parking_lot::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

/// Less work than this runs inline: sharing it costs 1 to 2 us, and moves its data between caches.
const MIN_SHARED_NS: f32 = 16_000.0;

/// The least work in a chunk, against which claiming one (about 50 ns) is small.
const MIN_CHUNK_NS: f32 = 4_000.0;

/// The most work in a chunk, if the count allows: short innermost loops poll only between chunks.
const MAX_CHUNK_NS: f32 = 2_000_000.0;

/// Enough that uneven iterations, as in an escape-time fractal, still even out to a few percent.
const CHUNKS_PER_WORKER: f32 = 32.0;

/// Runs a chunk as the given worker. It writes one partial result for each of the loop's reductions, in their order and
/// [`PARTIAL_BYTES`] apart, to the pointer. It leaves the reduced registers in the frame alone.
pub(crate) trait Body: Fn(usize, &Chunk, *mut u8) -> Result<(), Stop> + Sync {}

impl<F: Fn(usize, &Chunk, *mut u8) -> Result<(), Stop> + Sync> Body for F {}

/// What the runtime needs to know of a loop that the plan threads.
pub(crate) struct ThreadedLoop {
    threading: Threading,
    reductions: Vec<(Reg, RedOp)>,
    ordered: bool,
    /// Which level has the lanes, if any.
    lane_level: Option<usize>,
}

impl ThreadedLoop {
    /// `None` unless the plan threads the loop `id`.
    pub fn new(plan: &Plan, id: StmtId) -> Option<ThreadedLoop> {
        let looped = plan.find_loop(id)?;
        let threading = looped.threading.clone()?;
        let mut levels = [id].into_iter().chain(threading.inner.iter().map(|level| level.0));
        Some(ThreadedLoop {
            lane_level: levels.position(|id| plan.of_loop(id).lanes.is_some()),
            ordered: looped.reductions.iter().any(|&(reg, op)| op.is_ordered(plan.code[reg].ty)),
            reductions: looped.reductions.clone(),
            threading,
        })
    }

    #[inline]
    fn iteration_ns(&self, frame: &Frame) -> f32 {
        self.threading.work.evaluate(&frame.workspace.values) * frame.needs.instruction_ns
    }

    /// With fewer iterations than this, [`run`](Self::run) makes one chunk, so an engine may run the loop in place.
    pub fn least_split_trips(&self, frame: &Frame) -> u64 {
        (if frame.workers > 1 { MIN_SHARED_NS } else { MAX_CHUNK_NS } / self.iteration_ns(frame)) as u64
    }

    /// Runs all `trips` iterations, and folds their reductions into the frame's registers.
    #[inline]
    pub fn run(&self, frame: &Frame, trips: u64, body: impl Body) -> Result<(), Stop> {
        if trips == 0 {
            return Ok(());
        }
        let mut levels = [Level { trips, granule: 1 }; MAX_SPLIT_LEVELS];
        for (level, (_, inner)) in levels[1..].iter_mut().zip(&self.threading.inner) {
            level.trips = inner.evaluate(&frame.workspace.values).expect("the distance between two i64 bounds fits");
        }
        let levels = &mut levels[..=self.threading.inner.len()];
        let (count, piece) = if trips < self.least_split_trips(frame) {
            body(0, &Chunk::whole(levels), frame.workspace.partials.as_ptr())?;
            (1, u64::MAX)
        } else {
            let split = self.split(frame, levels);
            self.share(frame, &split, &body)?;
            (split.count as usize, split.piece)
        };
        let stride = self.reductions.len() * PARTIAL_BYTES;
        for (position, &(reg, op)) in self.reductions.iter().enumerate() {
            // SAFETY: the workspace has room for `MAX_CHUNKS` of these, and every worker has finished with it.
            let all = unsafe { std::slice::from_raw_parts_mut(frame.workspace.partials.as_ptr(), count * stride) };
            let partials = Partials { bytes: &mut all[position * PARTIAL_BYTES..], stride, count, piece };
            frame.set_word(
                reg,
                partials.fold_into(op, Scalar::from_bits(frame.plan.code[reg].ty, frame.word(reg))).bits(),
            );
        }
        Ok(())
    }

    fn split(&self, frame: &Frame, levels: &mut [Level]) -> Split {
        if let Some(level) = self.lane_level {
            levels[level].granule = frame.needs.lane_granule;
        }
        let total = levels[0].trips as f32 * self.iteration_ns(frame);
        let shared = if frame.workers > 1 { frame.workers as f32 * CHUNKS_PER_WORKER } else { 1.0 };
        let wanted = shared.min(total / MIN_CHUNK_NS).max(total / MAX_CHUNK_NS);
        Split::new(levels, (wanted as u64).clamp(1, MAX_CHUNKS as u64), self.ordered)
    }

    /// Fails as the lowest chunk that fails does. Chunks after a failed one are skipped or stopped, since the in-order
    /// run would never have reached them.
    fn share(&self, frame: &Frame, split: &Split, body: &dyn Body) -> Result<(), Stop> {
        let stride = self.reductions.len() * PARTIAL_BYTES;
        assert!(stride == 0 || split.count <= MAX_CHUNKS as u64, "every chunk has room for its partial results");
        let (next, end, failure) = (AtomicU64::new(0), AtomicU64::new(split.count), Mutex::new(None));
        let signals = &frame.workspace.signals.workers[..frame.workers];
        let work = |worker: usize| {
            let Some(own) = signals.get(worker) else { return };
            loop {
                let number = next.fetch_add(1, Relaxed);
                own.chunk.store(number, SeqCst);
                if number >= end.load(SeqCst) {
                    break;
                }
                let partials = frame.workspace.partials.as_ptr().wrapping_add(number as usize * stride);
                if let Err(stop) = frame.poll(worker).and_then(|()| body(worker, &split.chunk(number), partials)) {
                    let mut first = failure.lock();
                    if end.fetch_min(number, SeqCst) > number {
                        *first = Some(stop);
                    }
                    let later = signals.iter().filter(|other| other.chunk.load(SeqCst) > number);
                    later.for_each(|other| other.stop.store(true, Relaxed));
                }
            }
            own.chunk.store(0, Relaxed);
        };
        match frame.workers.min(split.count as usize) {
            1 => work(0),
            workers => frame.pool.run(workers - 1, &work),
        }
        failure.into_inner().map_or(Ok(()), Err)
    }
}
