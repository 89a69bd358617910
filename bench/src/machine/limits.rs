//! Measures the machine's peak arithmetic rate and its bandwidth, which bound what any kernel can do.

use crate::case::Work;
use crate::data::{Data, Fill, Kind, Slot};
use crate::results::Limit;
use anyhow::Result;
use pulp::{Arch, Simd, WithSimd};
use std::hint::black_box;
use std::sync::Barrier;
use std::time::Instant;

/// Independent chains of fused multiply-adds: more than latency times ports on any CPU so far, and within 16 registers.
const CHAINS: usize = 12;

/// A limit is the best of this many trials, each of about a millisecond unless one sweep of memory takes longer.
const TRIALS: usize = 7;
const FMA_STEPS: usize = 400_000;
const TRIAL_BYTES: usize = 64 << 20;

/// Below this, a sweep would measure its own loop and not the cache.
const SMALLEST_SWEEP: usize = 12 << 10;

/// Gives the floating-point operations that it did.
struct Fma(usize);

impl WithSimd for Fma {
    type Output = usize;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> usize {
        let (factor, term) = (simd.splat_f32s(black_box(0.5)), simd.splat_f32s(black_box(1e-3)));
        let mut chains = black_box([term; CHAINS]);
        for _ in 0..self.0 {
            for chain in &mut chains {
                *chain = simd.mul_add_e_f32s(factor, term, *chain);
            }
        }
        black_box(chains);
        2 * CHAINS * self.0 * size_of::<S::f32s>() / size_of::<f32>()
    }
}

/// Passes over memory, reading all of it, or reading two thirds and writing the rest. Gives the bytes that it moved.
struct Sweep<'a> {
    memory: &'a mut [u32],
    passes: usize,
    writes: bool,
}

impl WithSimd for Sweep<'_> {
    type Output = usize;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> usize {
        let vectors = S::as_mut_simd_u32s(self.memory).0;
        let (third, mut sums) = (vectors.len() / 3, [simd.splat_u32s(0); 3]);
        for _ in 0..self.passes {
            let (a, rest) = black_box(&mut *vectors).split_at_mut(third);
            let (b, c) = rest.split_at_mut(third);
            let triples = a.iter().zip(&*b).zip(c);
            if self.writes {
                for ((a, b), c) in triples {
                    *c = simd.add_u32s(*a, *b);
                }
            } else {
                for ((a, b), c) in triples {
                    sums = [simd.add_u32s(sums[0], *a), simd.add_u32s(sums[1], *b), simd.add_u32s(sums[2], *c)];
                }
            }
        }
        black_box(sums);
        self.passes * 3 * third * size_of::<S::u32s>()
    }
}

/// The best rate at which threads, one for each state, together do the units that `work` counts.
fn best_rate<T: Send>(states: Vec<T>, work: impl Fn(&mut T) -> usize + Sync) -> f64 {
    let barrier = Barrier::new(states.len());
    let trials = |mut state: T| {
        [(); TRIALS].map(|()| {
            barrier.wait();
            (Instant::now(), work(&mut state), Instant::now())
        })
    };
    let logs: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> = states.into_iter().map(|state| scope.spawn(|| trials(state))).collect();
        threads.into_iter().filter_map(|thread| thread.join().ok()).collect()
    });
    let rate = |trial: usize| {
        let entries = || logs.iter().map(|log| log[trial]);
        let span = entries().map(|entry| entry.2).max()? - entries().map(|entry| entry.0).min()?;
        Some(entries().map(|entry| entry.1).sum::<usize>() as f64 / span.as_secs_f64())
    };
    (0..TRIALS).filter_map(rate).fold(0.0, f64::max)
}

fn bandwidth(working_set: usize, threads: usize) -> Result<f64> {
    let share = (working_set / threads).max(SMALLEST_SWEEP) / size_of::<u32>();
    let slot = Slot::new("memory", Kind::Uint32, &[share], Fill::Unwritten);
    let (mut data, passes) = (Data::generate(&vec![slot.clone(); threads])?, TRIAL_BYTES.div_ceil(slot.bytes()));
    let rates = [false, true].map(|writes| {
        best_rate(data.arrays(), |bytes| {
            Arch::new().dispatch(Sweep { memory: bytemuck::cast_slice_mut(bytes), passes, writes })
        })
    });
    Ok(rates[0].max(rates[1]))
}

fn measure(threads: usize, working_set_bytes: Option<u64>) -> Result<f64> {
    match working_set_bytes {
        None => Ok(best_rate(vec![(); threads], |()| Arch::new().dispatch(Fma(FMA_STEPS)))),
        Some(bytes) => bandwidth(bytes as usize, threads),
    }
}

/// The limits that have been needed so far.
#[derive(Default)]
pub struct Limits(pub Vec<Limit>);

impl Limits {
    fn rate(&mut self, threads: usize, working_set_bytes: Option<u64>) -> Result<f64> {
        let key = (threads, working_set_bytes);
        if let Some(known) = self.0.iter().find(|limit| (limit.threads, limit.working_set_bytes) == key) {
            return Ok(known.per_sec);
        }
        let per_sec = measure(threads, working_set_bytes)?;
        self.0.push(Limit { threads, working_set_bytes, per_sec });
        self.0.sort_by_key(|limit| (limit.threads, limit.working_set_bytes));
        Ok(per_sec)
    }

    /// Measures each limit once more and keeps the higher figure, since the machine may have been busy before.
    pub fn confirm(&mut self) -> Result<()> {
        for limit in &mut self.0 {
            limit.per_sec = limit.per_sec.max(measure(limit.threads, limit.working_set_bytes)?);
        }
        Ok(())
    }

    /// The least nanoseconds in which `work` could be done, and the limit that decides it.
    pub fn floor(&mut self, work: Work, threads: usize) -> Result<Option<(f64, &'static str)>> {
        let threads = threads.min(super::cores());
        let (mut floors, peak) = (Vec::new(), self.rate(threads, None)?);
        if let Some(flops) = work.flops.filter(|&flops| flops > 0) {
            floors.push((flops as f64 * 1e9 / peak, "compute"));
        }
        if let Some(bytes) = work.bytes.filter(|&bytes| bytes > 0) {
            // Rounding well down takes the faster level of memory at the edge of a cache, which keeps this a floor.
            let working_set = 1 << (bytes - bytes / 4).ilog2().clamp(14, 28);
            floors.push((bytes as f64 * 1e9 / self.rate(threads, Some(working_set))?, "bandwidth"));
        }
        Ok(floors.into_iter().max_by(|a, b| a.0.total_cmp(&b.0)))
    }
}
