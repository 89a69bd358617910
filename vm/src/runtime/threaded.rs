//! Runs a threaded loop: inline if it is small, otherwise as chunks that the caller and the helpers claim.

use super::chunks::{Level, MAX_CHUNKS, Split};
use super::claims::Claims;
use super::copies::{Copies, Shared};
use super::fold::{PARTIAL_BYTES, Partials};
use super::plan::LaunchPlan;
use super::{Chunk, Frame, Stop};
use lanevm_isa::{RedOp, Reg, Scalar, StmtId};
use lanevm_schedule::{MAX_SPLIT_LEVELS, Plan, Threading, Work};
use std::sync::atomic::Ordering::Relaxed;

/// Less work than this runs inline: sharing it with a helper that is awake costs 1 to 2 us, and an estimate may
/// be twice the truth.
const MIN_SHARED_NS: f32 = 8_000.0;

/// The least work in a chunk, against which claiming and starting one (about 100 ns) is small.
const MIN_CHUNK_NS: f32 = 4_000.0;

/// The most work in a chunk, if the count allows: short innermost loops poll only between chunks.
const MAX_CHUNK_NS: f32 = 2_000_000.0;

/// Enough that uneven iterations even out to a few percent.
const CHUNKS_PER_WORKER: f32 = 32.0;

/// A long loop is cut finer, down to chunks of this much work: in an escape-time fractal, one of 64 is a tenth of a
/// worker's whole share.
const FINE_CHUNK_NS: f32 = 50_000.0;

/// The time to fill one byte of a helper's copy of a buffer, and then to merge it from another core's cache.
const COPY_BYTE_NS: f32 = 0.2;

/// The least work in one iteration of an outer loop for which the loops inside it, each of which ends with a wait for
/// the helpers, are worth sharing instead.
const MIN_YIELDED_NS: f32 = 32_000.0;

/// Whether a plan would do better with its threads on the other loops. Inner threads pay if the loops that can yield theirs
/// would each leave half of the workers idle, and one is long.
pub(super) fn gains_other_threads(LaunchPlan { plan, needs, .. }: &LaunchPlan, values: &[i64], workers: usize) -> bool {
    let is_few = |trips: u64| (1..=workers as u64 / 2).contains(&trips);
    let are_few = plan.yielding.iter().all(|(trips, _)| trips.evaluate(values).is_some_and(is_few));
    let is_long = |(_, work): &(_, Work)| work.evaluate(values) * needs.instruction_ns >= MIN_YIELDED_NS;
    if plan.has_inner_threads { !are_few } else { are_few && plan.yielding.iter().any(is_long) }
}

/// Runs a chunk as the given worker, in the given frame. It writes one partial result for each of the loop's reductions,
/// in their order and [`PARTIAL_BYTES`] apart, to the pointer. It leaves the reduced registers in the frame alone.
pub(crate) trait Body: Fn(&Frame, usize, &Chunk, *mut u8) -> Result<(), Stop> + Sync {}

impl<F: Fn(&Frame, usize, &Chunk, *mut u8) -> Result<(), Stop> + Sync> Body for F {}

/// What the runtime needs to know of a loop that the plan threads.
pub(crate) struct ThreadedLoop {
    threading: Threading,
    reductions: Vec<(Reg, RedOp)>,
    ordered: bool,
    shared: Vec<Shared>,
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
            shared: looped.shared.iter().map(|&(root, op)| Shared::new(plan, root, op)).collect(),
            threading,
        })
    }

    #[inline]
    fn least_split_ns(frame: &Frame) -> f32 {
        if frame.binding.grant.workers > 1 { MIN_SHARED_NS } else { MAX_CHUNK_NS }
    }

    /// With fewer iterations than this, [`run`](Self::run) makes one chunk, so an engine may run the loop in place. That
    /// holds if no inner loop is longer than [was guessed](lanevm_schedule::Work::guesses).
    #[cfg(feature = "jit")]
    pub fn least_split_trips(&self, frame: &Frame) -> u64 {
        let iteration_ns = self.threading.work.evaluate(&frame.binding.values) * frame.needs.instruction_ns;
        (Self::least_split_ns(frame) / iteration_ns) as u64
    }

    /// All `trips` iterations, and the time that they are expected to take.
    #[inline(always)]
    fn whole(&self, frame: &Frame, trips: u64) -> (Chunk, f32) {
        let mut whole = Chunk { ranges: [[0; 2]; MAX_SPLIT_LEVELS] };
        whole.ranges[0][1] = trips;
        let (values, value_of) = (&frame.binding.values, |reg| frame.integer(reg));
        for ([_, end], (_, inner)) in whole.ranges[1..].iter_mut().zip(&self.threading.inner) {
            *end = inner.at_entry(values, &value_of).expect("the distance between two i64 bounds fits");
        }
        (whole, trips as f32 * self.threading.work.at_entry(values, &value_of) * frame.needs.instruction_ns)
    }

    /// The chunk, if [`run`](Self::run) would do no more than call the body on one.
    #[cfg(feature = "jit")]
    pub fn as_one_call(&self, frame: &Frame, trips: u64) -> Option<Chunk> {
        let (whole, total_ns) = self.whole(frame, trips);
        (self.reductions.is_empty() && total_ns < Self::least_split_ns(frame)).then_some(whole)
    }

    /// Runs all `trips` iterations, and folds their reductions into the frame's registers. The frame must have every
    /// register that the loop reads.
    #[inline(always)]
    pub fn run(&self, frame: &Frame, trips: u64, body: impl Body) -> Result<(), Stop> {
        if trips == 0 {
            return Ok(());
        }
        let (whole, total_ns) = self.whole(frame, trips);
        if total_ns >= Self::least_split_ns(frame) {
            return self.run_in_chunks(frame, &whole, total_ns, &body);
        }
        body(frame, 0, &whole, frame.workspace.partials.as_ptr())?;
        if !self.reductions.is_empty() {
            self.fold(frame, 1, u64::MAX);
        }
        Ok(())
    }

    #[inline(never)]
    fn run_in_chunks(&self, frame: &Frame, whole: &Chunk, total_ns: f32, body: &dyn Body) -> Result<(), Stop> {
        let mut workers = frame.binding.grant.workers.min((total_ns / MIN_CHUNK_NS) as usize).max(1);
        let copies = self.make_copies(frame, total_ns, &mut workers);
        let mut inside = *frame;
        inside.copies = copies.as_ref();
        inside.is_fixed &= copies.is_none();
        let split = self.split(frame, whole, total_ns, workers);
        let stride = self.reductions.len() * PARTIAL_BYTES;
        assert!(stride == 0 || split.count <= MAX_CHUNKS as u64, "every chunk has room for its partial results");

        let crew = frame.pool.muster(workers.min(split.count as usize) - 1, total_ns);
        let signals = &frame.workspace.signals.workers[..=crew.helpers];
        let claims = Claims::new(signals, split.count);
        crew.run(&|worker| {
            claims.work(worker, |number| {
                if let Some(copies) =
                    inside.copies.filter(|_| worker > 0 && !signals[worker].copied.swap(true, Relaxed))
                {
                    // SAFETY: this is that helper, and there are copies for all of the crew.
                    unsafe { copies.fill(&inside, worker) }?;
                }
                let partials = inside.workspace.partials.as_ptr().wrapping_add(number as usize * stride);
                inside.poll(worker).and_then(|()| body(&inside, worker, &split.chunk(number), partials))
            })
        });
        claims.outcome()?;
        if let Some(copies) = copies {
            for helper in (1..signals.len()).filter(|&helper| signals[helper].copied.load(Relaxed)) {
                // SAFETY: `Claims::new` cleared the flag, so it filled them in this loop, and the crew has succeeded.
                unsafe { copies.merge(frame, helper) }?;
            }
        }
        self.fold(frame, split.count as usize, split.piece);
        Ok(())
    }

    /// Finds room for the helpers' copies of shared buffers, and keeps only as many `workers` as repay theirs and fit.
    fn make_copies(&self, frame: &Frame, total_ns: f32, workers: &mut usize) -> Option<Copies<'_>> {
        let stride = self.shared.iter().map(|buffer| buffer.bytes(frame)).sum::<usize>();
        let spare_bytes = if frame.is_fixed { frame.binding.grant.spare_bytes } else { frame.workspace.regions.left() };
        let fitting = spare_bytes.checked_div(stride)?;
        // The caller merges each copy, so with `w` workers the loop takes `total / w + w * copy`: least at this root.
        let repaid = (total_ns / (stride as f32 * COPY_BYTE_NS)).sqrt() as usize;
        let helpers = (*workers).min(repaid).saturating_sub(1).min(fitting);
        let mut block = frame.workspace.copies.take();
        *workers = block.reserve(helpers * stride).map_or(1, |()| helpers + 1);
        let start = block.as_ptr();
        frame.workspace.copies.set(block);
        frame.workspace.note_need(helpers * stride);
        Some(Copies { buffers: &self.shared, start, stride })
    }

    fn split(&self, frame: &Frame, whole: &Chunk, total_ns: f32, workers: usize) -> Split {
        let mut levels = whole.ranges.map(|[_, trips]| Level { trips, granule: 1 });
        if let Some(level) = self.lane_level {
            levels[level].granule = frame.needs.lane_granule;
        }
        let each = if workers > 1 { (total_ns / MIN_CHUNK_NS / workers as f32).min(CHUNKS_PER_WORKER) } else { 1.0 };
        let longest_ns = if workers > 1 { FINE_CHUNK_NS } else { MAX_CHUNK_NS };
        let wanted = (each as u64 * workers as u64).max((total_ns / longest_ns) as u64);
        Split::new(&levels[..=self.threading.inner.len()], wanted.clamp(1, MAX_CHUNKS as u64), self.ordered)
    }

    /// Folds the partial results of `count` chunks, of `piece` iterations each, into the frame's registers.
    fn fold(&self, frame: &Frame, count: usize, piece: u64) {
        let stride = self.reductions.len() * PARTIAL_BYTES;
        for (position, &(reg, op)) in self.reductions.iter().enumerate() {
            // SAFETY: the workspace has room for `MAX_CHUNKS` of these, and every worker has finished with it.
            let all = unsafe { std::slice::from_raw_parts_mut(frame.workspace.partials.as_ptr(), count * stride) };
            let partials = Partials { bytes: &mut all[position * PARTIAL_BYTES..], stride, count, piece };
            let target = Scalar::from_bits(frame.plan.code[reg].ty, frame.word(reg));
            frame.set_word(reg, partials.fold_into(op, target).bits());
        }
    }
}
