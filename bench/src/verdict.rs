//! Decides whether a benchmark has become slower than its baseline.

use crate::results::{Comparison, Measurement, Verdict};
use crate::stats::{holm, median, minimum, rank_test, sign_test};
use std::collections::BTreeMap;

/// The chance of any false alarm in one comparison of all benchmarks.
const SIGNIFICANCE: f64 = 0.05;

/// A suspect must be slow in this many trials.
const CONFIRMATIONS: usize = 3;

/// A trial that the machine's drift spoils is repeated too, up to this many trials in all.
const MOST_TRIALS: usize = 8;

/// The most benchmarks that are repeated for drift alone, which on a slower machine would be all of them.
const MOST_EXCUSED: usize = 16;

/// On a shared core, kernels have slowed by this power of the calibration loop's slowdown, though never by much more
/// than twice as much.
const SENSITIVITY: i32 = 3;

/// A round is quiet if its calibration is within this factor of the best.
const QUIET: f64 = 1.15;

/// The fewest rounds that the test can make much of.
pub const FEWEST_ROUNDS: usize = 6;

/// What a round gives the test: its fastest sample, since whatever else the machine does can only add time, and the
/// time of the calibration loop around it.
#[derive(Clone, Copy, Debug)]
pub struct Round {
    pub fastest_ns: f64,
    pub calibration_ns: f64,
}

/// One side of a comparison.
#[derive(Clone, Debug, PartialEq)]
pub struct Side {
    pub times: Vec<f64>,
    pub calibration_ns: Option<f64>,
}

impl Side {
    /// Those of `rounds`, which is not empty, in which the machine was quietest.
    pub fn quiet(rounds: &[Round]) -> Side {
        let mut rounds = rounds.to_vec();
        rounds.sort_by(|a, b| a.calibration_ns.total_cmp(&b.calibration_ns));
        let quiet = rounds.partition_point(|round| round.calibration_ns <= QUIET * rounds[0].calibration_ns);
        rounds.truncate(quiet.max(FEWEST_ROUNDS));
        let (times, calibrations): (_, Vec<f64>) =
            rounds.iter().map(|one| (one.fastest_ns, one.calibration_ns)).unzip();
        Side { times, calibration_ns: Some(median(&calibrations)) }
    }

    pub fn saved(benchmark: &Measurement) -> Side {
        let times = if benchmark.rounds_ns.is_empty() { &benchmark.samples_ns } else { &benchmark.rounds_ns };
        Side { times: times.clone(), calibration_ns: benchmark.calibration_ns }
    }
}

/// One measurement of a benchmark against its baseline.
#[derive(Clone, Debug)]
pub enum Trial {
    /// The two were measured at different times, and so met different noise.
    Apart { baseline: Side, current: Side },
    /// For each round, the current time over the baseline's. Most noise cancels in such a pair.
    InTurns(Vec<f64>),
}

impl Trial {
    /// How much slower the machine itself was than for the baseline.
    fn drift(&self) -> f64 {
        let Trial::Apart { baseline, current } = self else { return 1.0 };
        current.calibration_ns.zip(baseline.calibration_ns).map_or(1.0, |(now, then)| now / then)
    }

    fn raw_ratio(&self) -> f64 {
        match self {
            Trial::Apart { baseline, current } => median(&current.times) / median(&baseline.times),
            Trial::InTurns(ratios) => median(ratios),
        }
    }

    /// Current time over baseline time, less as much of the change as drift can explain.
    fn ratio(&self) -> f64 {
        let raw = self.raw_ratio();
        raw / self.drift().clamp(raw.min(1.0), raw.max(1.0))
    }

    /// Whether it was as fast as the baseline, within `threshold`, either as a rule or, if measured apart, at its best.
    fn clears(&self, threshold: f64) -> bool {
        let best = match self {
            Trial::Apart { baseline, current } => minimum(&current.times) / minimum(&baseline.times),
            Trial::InTurns(_) => f64::INFINITY,
        };
        self.raw_ratio().min(best) <= 1.0 + threshold
    }

    /// Whether it is slower than drift could have made even the most sensitive kernel.
    fn confirms(&self, threshold: f64) -> bool {
        let drift = self.drift().max(1.0);
        self.raw_ratio() / drift.powi(SENSITIVITY).min(2.0 * drift) > 1.0 + threshold
    }
}

/// The trials that confirm a slowdown, or `None` if any clears the benchmark.
fn slow_trials(trials: &[Trial], threshold: f64) -> Option<Vec<&Trial>> {
    let cleared = trials.iter().any(|trial| trial.clears(threshold));
    (!cleared).then(|| trials.iter().filter(|trial| trial.confirms(threshold)).collect())
}

/// The benchmarks to measure once more.
pub fn unsettled<K>(benchmarks: &BTreeMap<K, Vec<Trial>>, threshold: f64) -> Vec<&K> {
    let mut open: Vec<(&K, usize, f64)> = (benchmarks.iter())
        .filter(|(_, trials)| trials.len() < MOST_TRIALS)
        .filter_map(|(key, trials)| {
            let slow = slow_trials(trials, threshold)?.len();
            (slow < CONFIRMATIONS).then(|| (key, slow, trials[0].raw_ratio() / trials[0].drift()))
        })
        .collect();
    open.sort_by(|a, b| b.1.cmp(&a.1).then(b.2.total_cmp(&a.2)));
    open.truncate(open.partition_point(|entry| entry.1 > 0) + MOST_EXCUSED);
    open.into_iter().map(|entry| entry.0).collect()
}

/// The p-values of being slower, and of being faster, by more than `threshold`.
fn evidence(trials: &[&Trial], threshold: f64) -> [f64; 2] {
    let (mut ratios, mut baselines, mut high, mut low) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for trial in trials {
        match trial {
            Trial::InTurns(own) => ratios.extend(own),
            Trial::Apart { baseline, current } => {
                baselines.push(&baseline.times[..]);
                high.extend(current.times.iter().map(|time| time / trial.drift().max(1.0) / (1.0 + threshold)));
                low.extend(current.times.iter().map(|time| time / trial.drift().min(1.0) * (1.0 + threshold)));
            }
        }
    }
    if baselines.is_empty() {
        let beyond = |sign: i32| ratios.iter().filter(|ratio: &&f64| ratio.powi(sign) > 1.0 + threshold).count();
        return [1, -1].map(|sign| sign_test(beyond(sign), ratios.len()));
    }
    // A baseline from a file is the same in each trial, and must count only once.
    baselines.dedup();
    [rank_test(&baselines.concat(), &high), rank_test(&low, &baselines.concat())]
}

/// Judges each benchmark by its trials, of which it has at least one.
pub fn judge(benchmarks: &[&[Trial]], threshold: f64) -> Vec<Comparison> {
    let suspects: Vec<Option<Vec<&Trial>>> =
        benchmarks.iter().map(|trials| slow_trials(trials, threshold).filter(|slow| !slow.is_empty())).collect();
    let telling = |index: usize| suspects[index].clone().unwrap_or_else(|| benchmarks[index].iter().collect());
    let evidence: Vec<[f64; 2]> = (0..benchmarks.len()).map(|index| evidence(&telling(index), threshold)).collect();
    let [slower, faster] = [0, 1].map(|side| holm(&evidence.iter().map(|p| p[side]).collect::<Vec<_>>()));
    let excused = |trials: &[Trial]| trials.iter().all(|one| !one.clears(threshold) && one.ratio() > 1.0 + threshold);
    let conclude = |(index, trials): (usize, &&[Trial])| {
        let ratios: Vec<f64> = telling(index).iter().map(|trial| trial.ratio()).collect();
        let ratio = ratios.iter().copied().min_by(|a, b| a.ln().abs().total_cmp(&b.ln().abs())).unwrap_or(1.0);
        let p_value = if ratio > 1.0 { slower[index] } else { faster[index] };
        let verdict = match (&suspects[index], p_value < SIGNIFICANCE) {
            (Some(slow), true) if slow.len() >= CONFIRMATIONS.min(trials.len()) => Verdict::Regressed,
            (Some(_), _) => Verdict::Unclear,
            (None, _) if excused(trials) => Verdict::Unclear,
            (None, true) if ratios.iter().all(|ratio| *ratio < 1.0 / (1.0 + threshold)) => Verdict::Improved,
            (None, _) => Verdict::Unchanged,
        };
        Comparison { verdict, ratio, p_value, attempts: trials.len() }
    };
    benchmarks.iter().enumerate().map(conclude).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Fifteen rounds of 100 ns times `factor`, which scatter by up to `noise` and of which two were disturbed.
    fn side(seed: u64, factor: f64, noise: f64, calibration_ns: f64) -> Side {
        let mut random = fastrand::Rng::with_seed(seed);
        let disturbance = |round| if round % 7 == 6 { 2.0 } else { 1.0 };
        let times = (0..15).map(|round| 100.0 * factor * (1.0 + noise * random.f64()) * disturbance(round)).collect();
        Side { times, calibration_ns: Some(calibration_ns) }
    }

    /// A trial for each pair of the benchmark's slowdown and the machine's.
    fn trials(slowdowns: &[(f64, f64)]) -> Vec<Trial> {
        let trial = |(seed, &(factor, drift))| Trial::Apart {
            baseline: side(0, 1.0, 0.04, 1.0),
            current: side(seed, factor, 0.04, drift),
        };
        (1..).zip(slowdowns).map(trial).collect()
    }

    fn verdict(slowdowns: &[(f64, f64)]) -> Verdict {
        judge(&[&trials(slowdowns)], 0.05)[0].verdict
    }

    #[test]
    fn a_regression_is_large_and_repeated() {
        assert_eq!(verdict(&[(1.2, 1.0); 3]), Verdict::Regressed);
        assert_eq!(verdict(&[(1.03, 1.0)]), Verdict::Unchanged);
        assert_eq!(verdict(&[(1.5, 1.0), (1.5, 1.0), (1.0, 1.0)]), Verdict::Unchanged);
        assert_eq!(verdict(&[(0.8, 1.0)]), Verdict::Improved);
    }

    #[test]
    fn one_round_at_the_old_speed_clears_a_suspect() {
        let mut trials = trials(&[(1.2, 1.0); 3]);
        let Trial::Apart { current, .. } = &mut trials[2] else { unreachable!() };
        current.times[0] = 101.0;
        assert_eq!(judge(&[&trials], 0.05)[0].verdict, Verdict::Unchanged);
    }

    #[test]
    fn rounds_in_turns_outvote_a_few_that_were_disturbed() {
        let noise = [1.0, 0.7, 1.02, 0.99, 1.5, 1.01, 0.98, 1.0, 0.8, 1.03, 0.97, 1.3, 1.0, 1.01, 0.99];
        let verdict = |factors: &[f64]| {
            let trial = |factor| Trial::InTurns(noise.map(|noise| noise * factor).to_vec());
            judge(&[&factors.iter().map(trial).collect::<Vec<Trial>>()], 0.05)[0].verdict
        };
        assert_eq!(verdict(&[1.2; 3]), Verdict::Regressed);
        assert_eq!(verdict(&[1.2, 1.2, 1.0]), Verdict::Unchanged);
        assert_eq!(verdict(&[1.0]), Verdict::Unchanged);
        assert_eq!(verdict(&[0.8]), Verdict::Improved);
    }

    #[test]
    fn too_few_rounds_prove_nothing() {
        let [baseline, current] =
            [100.0, 150.0].map(|time| Side { times: vec![time, time + 1.0], calibration_ns: None });
        assert_eq!(judge(&[&[Trial::Apart { baseline, current }]], 0.05)[0].verdict, Verdict::Unclear);
    }

    #[test]
    fn drift_excuses_a_change_but_never_makes_one() {
        assert_eq!(verdict(&[(1.2, 1.2); 6]), Verdict::Unchanged);
        assert_eq!(verdict(&[(1.5, 1.2); 3]), Verdict::Unclear);
        assert_eq!(verdict(&[(2.0, 1.2); 3]), Verdict::Regressed);
        assert_eq!(verdict(&[(1.0, 0.8)]), Verdict::Unchanged);
        assert_eq!(verdict(&[(1.0, 1.3)]), Verdict::Unchanged);
        assert_eq!(verdict(&[(0.8, 0.8)]), Verdict::Unchanged);
    }

    #[test]
    fn a_busy_moment_neither_clears_a_suspect_nor_confirms_it() {
        let (slow, busy) = ((1.2, 1.0), (1.6, 2.0));
        assert_eq!(verdict(&[busy, slow, busy, slow, slow]), Verdict::Regressed);
        assert_eq!(verdict(&[busy, slow, busy, slow, busy, busy]), Verdict::Unclear);
        let histories: [&[(f64, f64)]; 6] =
            [&[slow], &[busy], &[slow; 3], &[busy; MOST_TRIALS], &[slow, (1.0, 1.0)], &[slow, busy, slow]];
        assert_eq!(unsettled(&(0..).zip(histories.map(trials)).collect(), 0.05), [&5, &0, &1]);
        assert_eq!(unsettled(&(0..100).map(|key| (key, trials(&[busy]))).collect(), 0.05).len(), MOST_EXCUSED);
    }

    #[test]
    fn only_quiet_rounds_count_while_there_are_enough() {
        let rounds = |quiet: usize| -> Vec<Round> {
            let round = |slowdown: f64| Round { fastest_ns: 100.0 * slowdown, calibration_ns: 10.0 * slowdown };
            (0..15).rev().map(|index| round(if index < quiet { 1.0 } else { 2.0 })).collect()
        };
        assert_eq!(Side::quiet(&rounds(7)), Side { times: vec![100.0; 7], calibration_ns: Some(10.0) });
        assert_eq!(Side::quiet(&rounds(4)).times, [100.0, 100.0, 100.0, 100.0, 200.0, 200.0]);
    }

    #[test]
    fn one_slowdown_stands_out_among_hundreds_of_noisy_benchmarks() {
        let same =
            |seed| vec![Trial::Apart { baseline: side(seed, 1.0, 0.5, 1.0), current: side(!seed, 1.0, 0.5, 1.0) }];
        let mut all: Vec<Vec<Trial>> = (0..200).map(same).collect();
        all.push(trials(&[(1.2, 1.0); 3]));
        let comparisons = judge(&all.iter().map(Vec::as_slice).collect::<Vec<_>>(), 0.05);
        let regressed: Vec<usize> = (0..all.len()).filter(|&i| comparisons[i].verdict == Verdict::Regressed).collect();
        assert_eq!(regressed, [200]);
        assert!((comparisons[200].ratio - 1.2).abs() < 0.02);
    }
}
