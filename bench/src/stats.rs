//! Statistics that assume nothing about the distribution of times, which is never normal.

const RESAMPLES: usize = 1000;

/// Up to this many pairs, the rank test is exact.
const EXACT_PAIRS: usize = 2500;

/// The value below which `share` of `values` lie, interpolated. `values` must not be empty.
pub fn quantile(values: &[f64], share: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_unstable_by(f64::total_cmp);
    let position = share * (sorted.len() - 1) as f64;
    let (below, above) = (sorted[position.floor() as usize], sorted[position.ceil() as usize]);
    below + (above - below) * position.fract()
}

pub fn median(values: &[f64]) -> f64 {
    quantile(values, 0.5)
}

pub fn minimum(values: &[f64]) -> f64 {
    values.iter().copied().fold(f64::INFINITY, f64::min)
}

pub fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

pub fn standard_deviation(values: &[f64]) -> f64 {
    let mean = mean(values);
    (values.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / (values.len().max(2) - 1) as f64).sqrt()
}

/// A 95% bootstrap interval for the median of all samples. Whole rounds are redrawn, since the samples of one round
/// share the machine's state at that moment.
pub fn median_interval(rounds: &[Vec<f64>]) -> [f64; 2] {
    let mut random = fastrand::Rng::with_seed(0);
    let redraw = |_| {
        let samples: Vec<f64> = rounds.iter().flat_map(|_| &rounds[random.usize(..rounds.len())]).copied().collect();
        median(&samples)
    };
    let medians: Vec<f64> = (0..RESAMPLES).map(redraw).collect();
    [quantile(&medians, 0.025), quantile(&medians, 0.975)]
}

/// Mann and Whitney's one-sided test: the chance that `high` would lie this far above `low` if both came from one
/// distribution. Ties count against significance.
pub fn rank_test(low: &[f64], high: &[f64]) -> f64 {
    let inversions: usize = low.iter().map(|low| high.iter().filter(|&high| high <= low).count()).sum();
    let (m, n) = (low.len(), high.len());
    if m * n > EXACT_PAIRS {
        let deviation = ((m * n) as f64 * (m + n + 1) as f64 / 12.0).sqrt();
        return 0.5
            * libm::erfc(((m * n) as f64 / 2.0 - inversions as f64 - 0.5) / deviation / std::f64::consts::SQRT_2);
    }
    // `within[j][u]` is the chance of at most `u` inversions among `i` lows and `j` highs. The largest of those values
    // is a low, which lies above every high, with the chance i / (i + j).
    let mut within = vec![vec![1.0; inversions + 1]; n + 1];
    for i in 1..=m {
        for j in 1..=n {
            let low_is_largest = i as f64 / (i + j) as f64;
            for u in (0..=inversions).rev() {
                let given_low = u.checked_sub(j).map_or(0.0, |rest| within[j][rest]);
                within[j][u] = low_is_largest * given_low + (1.0 - low_is_largest) * within[j - 1][u];
            }
        }
    }
    within[n][inversions]
}

/// The chance that at least `heads` of `tosses` of a fair coin come up heads.
pub fn sign_test(heads: usize, tosses: usize) -> f64 {
    let ln_factorial = |n: usize| libm::lgamma(n as f64 + 1.0);
    let ln_ways = |k: usize| ln_factorial(tosses) - ln_factorial(k) - ln_factorial(tosses - k);
    (heads..=tosses).map(|k| (ln_ways(k) - tosses as f64 * std::f64::consts::LN_2).exp()).sum()
}

/// Holm's correction: p-values that can each be held against the error rate of the whole family.
pub fn holm(p_values: &[f64]) -> Vec<f64> {
    let mut order: Vec<usize> = (0..p_values.len()).collect();
    order.sort_by(|&a, &b| p_values[a].total_cmp(&p_values[b]));
    let (mut adjusted, mut highest) = (vec![1.0; order.len()], 0.0_f64);
    for (rank, &index) in order.iter().enumerate() {
        highest = highest.max(p_values[index] * (order.len() - rank) as f64);
        adjusted[index] = highest.min(1.0);
    }
    adjusted
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_close(actual: f64, expected: f64) {
        assert!((actual - expected).abs() <= 1e-6 * expected.abs(), "{actual} is not {expected}");
    }

    #[test]
    fn the_sign_test_sums_the_binomial_tail() {
        assert_close(sign_test(10, 10), 1.0 / 1024.0);
        assert_close(sign_test(8, 10), 56.0 / 1024.0);
        assert_close(sign_test(0, 45), 1.0);
    }

    #[test]
    fn summaries() {
        let values = [9.0, 2.0, 4.0, 4.0, 5.0, 4.0, 5.0, 7.0];
        assert_eq!([median(&values), mean(&values), minimum(&values)], [4.5, 5.0, 2.0]);
        assert_eq!([quantile(&values, 0.25), quantile(&values, 0.75)], [4.0, 5.5]);
        assert_close(standard_deviation(&values), (32.0_f64 / 7.0).sqrt());
        assert_eq!([median(&[3.0]), standard_deviation(&[3.0])], [3.0, 0.0]);
    }

    #[test]
    fn the_interval_follows_rounds_and_not_their_samples() {
        // The median of 11 draws from 1 to 11 is at most 2 with a chance of 0.7%, and at most 3 with one of 5.1%.
        let rounds = |samples| (1..=11).map(|level| vec![f64::from(level); samples]).collect::<Vec<_>>();
        assert_eq!(median_interval(&rounds(1)), [3.0, 9.0]);
        assert_eq!(median_interval(&rounds(20)), [3.0, 9.0]);
        assert_eq!(median_interval(&[vec![5.0, 6.0, 7.0]]), [6.0, 6.0]);
    }

    #[test]
    fn the_rank_test_counts_orderings() {
        // Of the 20 ways to order three values among three others, 1, 2 and 4 have at most 0, 1 and 2 inversions.
        assert_close(rank_test(&[1.0, 2.0, 3.0], &[4.0, 5.0, 6.0]), 1.0 / 20.0);
        assert_close(rank_test(&[1.0, 2.0, 4.5], &[4.0, 5.0, 6.0]), 2.0 / 20.0);
        assert_close(rank_test(&[1.0, 2.0, 5.5], &[4.0, 5.0, 6.0]), 4.0 / 20.0);
        assert_close(rank_test(&[4.0, 5.0, 6.0], &[1.0, 2.0, 3.0]), 1.0);
        assert_close(rank_test(&[1.0; 5], &[1.0; 5]), 1.0);
    }

    /// The expected values are those of `scipy.stats.mannwhitneyu(high, low, alternative="greater")`.
    #[test]
    fn the_rank_test_agrees_with_scipy() {
        let ramp = |count, start: f64| (0..count).map(|i| start + f64::from(i)).collect::<Vec<_>>();
        assert_close(rank_test(&ramp(15, 0.0), &ramp(20, 3.5)), 0.00217600729);
        assert_close(rank_test(&ramp(60, 0.0), &ramp(70, 5.5)), 0.00205363236);
    }

    #[test]
    fn holm_steps_down() {
        let adjusted = holm(&[0.04, 0.001, 0.03, 0.9]);
        adjusted.iter().zip([0.09, 0.004, 0.09, 0.9]).for_each(|(&actual, expected)| assert_close(actual, expected));
    }
}
