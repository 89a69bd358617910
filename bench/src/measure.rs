//! Times several contenders in turns, so that the machine's drift falls on all alike.

use crate::case::Timed;
use crate::stats::minimum;
use anyhow::Result;

const SAMPLES_PER_TURN: usize = 6;

/// Reading the clock takes about 25 ns, which is then about a thousandth of a sample.
const SHORTEST_SAMPLE_NS: f64 = 20e3;

/// Of a contender's time, the share spent on warming up before its first round.
const WARM_UP_SHARE: f64 = 0.15;

/// An operation this long warms the caches and wakes the threads in a negligible part of itself.
const SELF_WARMING_NS: f64 = 30e6;

/// Keeps a count of operations finite when the optimiser has removed the operation.
const FASTEST_OPERATION_NS: f64 = 0.01;

/// How one contender's time is divided.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pace {
    pub rounds: usize,
    /// The samples of one turn.
    samples: usize,
    /// The operations of one sample.
    pub operations: u64,
    /// Whether each turn starts with one more sample, which is thrown away.
    rewarm: bool,
}

impl Pace {
    /// Divides `budget_ns` into `rounds`, or into as few as `fewest` if operations of `estimate_ns` do not fit.
    pub fn new(estimate_ns: f64, budget_ns: f64, rounds: usize, fewest: usize, warm: bool) -> Pace {
        let rounds = ((budget_ns / estimate_ns) as usize).clamp(fewest.min(rounds), rounds);
        let turn_ns = budget_ns / rounds as f64;
        let samples = ((turn_ns / estimate_ns) as usize).clamp(1, SAMPLES_PER_TURN);
        let operations = ((turn_ns / samples as f64).max(SHORTEST_SAMPLE_NS) / estimate_ns).max(1.0) as u64;
        Pace { rounds, samples, operations, rewarm: warm && estimate_ns < SELF_WARMING_NS }
    }

    /// Whether the contender has a turn in `round` of `rounds`. Its turns are spread evenly.
    pub fn plays(&self, round: usize, rounds: usize) -> bool {
        (round + 1) * self.rounds / rounds > round * self.rounds / rounds
    }

    /// All the operations of one turn.
    pub fn turn_operations(&self) -> u64 {
        self.operations * (self.samples as u64 + u64::from(self.rewarm))
    }

    /// The samples of one turn, in nanoseconds for an operation.
    pub fn turn(&self, timed: &mut dyn Timed) -> Result<Vec<f64>> {
        let skipped = usize::from(self.rewarm);
        let times = timed.time(self.operations, self.samples + skipped)?;
        Ok(times[skipped..].iter().map(|time| per_operation(*time, self.operations)).collect())
    }
}

fn per_operation(time: f64, operations: u64) -> f64 {
    (time / operations as f64).max(FASTEST_OPERATION_NS)
}

/// Runs ever longer batches, for a share of `budget_ns` if `warm`, and estimates the nanoseconds of an operation.
pub fn estimate(timed: &mut dyn Timed, budget_ns: f64, warm: bool) -> Result<f64> {
    let wanted = if warm { WARM_UP_SHARE * budget_ns } else { 0.0 }.max(2.0 * SHORTEST_SAMPLE_NS);
    let (mut operations, mut spent, mut best) = (1, 0.0, f64::INFINITY);
    for step in 0.. {
        let batches = if step == 0 { 1 } else { 2 };
        let times = timed.time(operations, batches)?;
        spent += times.iter().sum::<f64>().max(operations as f64 * FASTEST_OPERATION_NS);
        best = best.min(per_operation(minimum(&times), operations));
        // The very first operation may be cold, so it settles the matter only if it is too long to repeat.
        if spent >= wanted && (step > 0 || spent > SELF_WARMING_NS) {
            break;
        }
        operations = ((wanted - spent) / 2.0 / best).ceil().clamp(1.0, 8.0 * operations as f64) as u64;
    }
    Ok(best)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A clock on which the first operation takes 1 ms more than the others.
    struct Model {
        operation_ns: f64,
        elapsed_ns: f64,
    }

    impl Timed for Model {
        fn time(&mut self, operations: u64, batches: usize) -> Result<Vec<f64>> {
            let batch = |_| {
                let time = operations as f64 * self.operation_ns + if self.elapsed_ns == 0.0 { 1e6 } else { 0.0 };
                self.elapsed_ns += time;
                time
            };
            Ok((0..batches).map(batch).collect())
        }
    }

    #[test]
    fn the_budget_is_kept_and_the_cold_start_is_left_out() {
        for operation_ns in [0.0, 3.0, 800.0, 2e5, 9e6] {
            let mut model = Model { operation_ns, elapsed_ns: 0.0 };
            let pace = Pace::new(estimate(&mut model, 400e6, true).unwrap(), 400e6, 15, 3, true);
            let samples: Vec<f64> = (0..pace.rounds).flat_map(|_| pace.turn(&mut model).unwrap()).collect();
            assert!(samples.len() >= 15 && samples.iter().all(|&time| time == operation_ns.max(FASTEST_OPERATION_NS)));
            assert!(operation_ns == 0.0 || (350e6..600e6).contains(&model.elapsed_ns), "{}", model.elapsed_ns);
        }
    }

    #[test]
    fn a_slow_operation_gets_the_fewest_rounds_evenly_spread() {
        let pace = Pace::new(2e9, 400e6, 15, 3, true);
        assert_eq!(pace, Pace { rounds: 3, samples: 1, operations: 1, rewarm: false });
        assert_eq!((0..15).filter(|&round| pace.plays(round, 15)).collect::<Vec<_>>(), [4, 9, 14]);
    }
}
