//! Decides whether a benchmark has become slower than its baseline.

use crate::results::{Comparison, Verdict};
use crate::stats::{holm, median, rank_test};

/// The chance of any false alarm in one comparison of all benchmarks.
const SIGNIFICANCE: f64 = 0.05;

/// A suspect is measured this many times in all, and is cleared as soon as once it is not slow.
pub const ATTEMPTS: usize = 3;

/// One measurement of a benchmark against its baseline. Each time is the fastest sample of a round, since whatever
/// else the machine does can only add time.
#[derive(Clone, Debug)]
pub struct Trial {
    pub baseline: Vec<f64>,
    pub current: Vec<f64>,
    /// The calibration loop's time now over its time in the baseline; 1 if the two ran in turns.
    pub drift: f64,
}

impl Trial {
    /// Current time over baseline time, less as much of the change as the machine's drift can explain.
    pub fn ratio(&self) -> f64 {
        let raw = median(&self.current) / median(&self.baseline);
        raw / self.drift.clamp(raw.min(1.0), raw.max(1.0))
    }
}

/// Whether every trial so far is slower by more than `threshold`.
pub fn is_suspect(trials: &[Trial], threshold: f64) -> bool {
    trials.iter().all(|trial| trial.ratio() > 1.0 + threshold)
}

/// The p-values of being slower, and of being faster, by more than `threshold`.
fn evidence(trials: &[Trial], threshold: f64) -> [f64; 2] {
    let mut baselines: Vec<&[f64]> = trials.iter().map(|trial| &trial.baseline[..]).collect();
    // A baseline from a file is the same in each trial, and must count only once.
    baselines.dedup();
    let baseline = baselines.concat();
    let current = |divisor: &dyn Fn(f64) -> f64| -> Vec<f64> {
        trials.iter().flat_map(|trial| trial.current.iter().map(|time| time / divisor(trial.drift))).collect()
    };
    [
        rank_test(&baseline, &current(&|drift| drift.max(1.0) * (1.0 + threshold))),
        rank_test(&current(&|drift| drift.min(1.0) / (1.0 + threshold)), &baseline),
    ]
}

/// Judges each benchmark by its trials, of which it has at least one.
pub fn judge(benchmarks: &[&[Trial]], threshold: f64) -> Vec<Comparison> {
    let evidence: Vec<[f64; 2]> = benchmarks.iter().map(|trials| evidence(trials, threshold)).collect();
    let [slower, faster] = [0, 1].map(|side| holm(&evidence.iter().map(|p| p[side]).collect::<Vec<_>>()));
    let conclude = |(index, trials): (usize, &&[Trial])| {
        let ratios = || trials.iter().map(Trial::ratio);
        let ratio = ratios().min_by(|a, b| a.ln().abs().total_cmp(&b.ln().abs())).unwrap_or(1.0);
        let p_value = if ratio > 1.0 { slower[index] } else { faster[index] };
        let verdict = match (is_suspect(trials, threshold), p_value < SIGNIFICANCE) {
            (true, true) => Verdict::Regressed,
            (true, false) => Verdict::Unclear,
            (false, true) if ratios().all(|ratio| ratio < 1.0 / (1.0 + threshold)) => Verdict::Improved,
            _ => Verdict::Unchanged,
        };
        Comparison { verdict, ratio, p_value, attempts: trials.len() }
    };
    benchmarks.iter().enumerate().map(conclude).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Fifteen rounds of 100 ns times `factor`, which scatter by up to `noise` and of which two were disturbed.
    fn rounds(seed: u64, factor: f64, noise: f64) -> Vec<f64> {
        let mut random = fastrand::Rng::with_seed(seed);
        let disturbance = |round| if round % 7 == 6 { 2.0 } else { 1.0 };
        (0..15).map(|round| 100.0 * factor * (1.0 + noise * random.f64()) * disturbance(round)).collect()
    }

    fn trials(factors: &[f64], noise: f64, drift: f64) -> Vec<Trial> {
        let trial =
            |(seed, &factor)| Trial { baseline: rounds(0, 1.0, noise), current: rounds(seed, factor, noise), drift };
        (1..).zip(factors).map(trial).collect()
    }

    fn verdict(factors: &[f64], noise: f64, drift: f64) -> Verdict {
        judge(&[&trials(factors, noise, drift)], 0.05)[0].verdict
    }

    #[test]
    fn a_regression_is_large_significant_and_repeated() {
        assert_eq!(verdict(&[1.2, 1.2, 1.2], 0.04, 1.0), Verdict::Regressed);
        assert_eq!(verdict(&[1.03], 0.001, 1.0), Verdict::Unchanged);
        assert_eq!(verdict(&[1.0], 0.04, 1.0), Verdict::Unchanged);
        assert_eq!(verdict(&[1.5, 1.0], 0.04, 1.0), Verdict::Unchanged);
        assert_eq!(verdict(&[0.8], 0.04, 1.0), Verdict::Improved);
    }

    #[test]
    fn too_few_rounds_prove_nothing() {
        let trial = Trial { baseline: vec![100.0, 101.0], current: vec![150.0, 151.0], drift: 1.0 };
        assert_eq!(judge(&[&[trial]], 0.05)[0].verdict, Verdict::Unclear);
    }

    #[test]
    fn drift_excuses_a_change_but_never_makes_one() {
        assert_eq!(verdict(&[1.2, 1.2, 1.2], 0.04, 1.2), Verdict::Unchanged);
        assert_eq!(verdict(&[1.5, 1.5, 1.5], 0.04, 1.2), Verdict::Regressed);
        assert_eq!(verdict(&[1.0], 0.04, 0.8), Verdict::Unchanged);
        assert_eq!(verdict(&[1.0], 0.04, 1.3), Verdict::Unchanged);
        assert_eq!(verdict(&[0.8], 0.04, 0.8), Verdict::Unchanged);
    }

    #[test]
    fn one_slowdown_stands_out_among_hundreds_of_noisy_benchmarks() {
        let same =
            |seed| vec![Trial { baseline: rounds(seed, 1.0, 0.5), current: rounds(!seed, 1.0, 0.5), drift: 1.0 }];
        let mut all: Vec<Vec<Trial>> = (0..200).map(same).collect();
        all.push(trials(&[1.2, 1.2, 1.2], 0.04, 1.0));
        let comparisons = judge(&all.iter().map(Vec::as_slice).collect::<Vec<_>>(), 0.05);
        let regressed: Vec<usize> = (0..all.len()).filter(|&i| comparisons[i].verdict == Verdict::Regressed).collect();
        assert_eq!(regressed, [200]);
        assert!((comparisons[200].ratio - 1.2).abs() < 0.02);
    }
}
