//! Measures one benchmark, in turns with its peers and its baseline.

use crate::allocator::{self, HeapUse};
use crate::ballast::Ballast;
use crate::case::{Case, Ready, Subject, Timed};
use crate::machine::{self, Confinement, Limits, Meter};
use crate::measure::{Pace, estimate};
use crate::options::Options;
use crate::results::Measurement;
use crate::stats::{self, median, minimum};
use crate::verdict::{FEWEST_ROUNDS, Round, Side};
use crate::worker::{Turn, Worker};
use anyhow::{Context, Result};
use lanevm::VmBuilder;
use std::collections::BTreeMap;
use std::time::Duration;

/// The rounds of a benchmark, over all its passes.
const ROUNDS: usize = 15;

/// Each peer's share of the time that LaneVM gets.
const PEER_SHARE: f64 = 0.5;

/// A peer this many times slower than the fastest decides nothing, and gets a third of the rounds.
const FAR_BEHIND: f64 = 4.0;

/// The operations over which heap use is averaged, at most.
const COUNTED_OPERATIONS: u64 = 1000;

/// What has been seen of one benchmark. Times are nanoseconds for an operation.
#[derive(Default)]
pub struct Record {
    rounds: Vec<Vec<f64>>,
    pub ours: Vec<Round>,
    /// For each round, our fastest sample over that of the baseline's build, which follows at once.
    pub pairs: Vec<f64>,
    peers: BTreeMap<String, Vec<f64>>,
    pub peer_errors: BTreeMap<String, String>,
    compile_times: Vec<f64>,
    peer_compile_times: BTreeMap<String, f64>,
    first_times: Vec<f64>,
    engine: Option<String>,
    heap: Option<(HeapUse, u64)>,
    /// Joules, and the operations that used them.
    energy: Option<(f64, u64)>,
}

/// The samples of a turn, and what the regression test makes of them.
fn calibrated(turn: impl FnOnce() -> Result<Vec<f64>>) -> Result<(Vec<f64>, Round)> {
    let (before, samples, after) = (machine::calibrate(), turn()?, machine::calibrate());
    let round = Round { fastest_ns: minimum(&samples), calibration_ns: before.midpoint(after) };
    Ok((samples, round))
}

/// A peer that has computed the right answer.
struct Rival<'a> {
    name: &'static str,
    turn: Turn<'a>,
    estimate_ns: f64,
}

pub struct Session<'a> {
    options: &'a Options,
    settings: VmBuilder,
    pub peers: Vec<(&'static str, Worker)>,
    /// Another build of the harness.
    pub baseline: Option<Worker>,
    pub limits: Limits,
    meter: Meter,
    ballast: Ballast,
}

impl<'a> Session<'a> {
    pub fn new(options: &'a Options) -> Result<Session<'a>> {
        let settings = options.settings();
        settings.clone().build()?;
        Ok(Session {
            options,
            settings,
            peers: Vec::new(),
            baseline: None,
            limits: Limits::default(),
            meter: Meter::new(),
            ballast: Ballast::default(),
        })
    }

    /// Runs a benchmark once, and each peer's version of it. What peers get wrong goes into `record`.
    pub fn check(&mut self, case: &Case, record: &mut Record) -> Result<()> {
        let mut subject = case.prepare(&self.settings)?.subject;
        load_peers(&mut self.peers, &mut *subject, record, None)?;
        self.close_peers();
        subject.teardown()
    }

    /// Sets a benchmark up, and measures one of its `passes`.
    pub fn pass(&mut self, id: &str, case: &Case, passes: usize, record: &mut Record) -> Result<()> {
        // Each limit is first measured here, long before it is confirmed.
        self.limits.floor(case.work, case.threads.unwrap_or(self.options.threads()))?;
        // The peers and the baseline are confined to these cores, and one core may be busier than another.
        let has_all_threads = case.threads.is_none_or(|threads| threads == self.options.threads());
        let in_company = (!self.peers.is_empty() || self.baseline.is_some()) && has_all_threads;
        let _confined = in_company.then(|| Confinement::to(self.options.threads()));
        if self.baseline.is_some() {
            self.ballast.shift();
        }
        let Ready { mut subject, first } = case.prepare(&self.settings)?;
        let nanoseconds = |time: Duration| time.as_nanos() as f64;
        record.first_times.push(nanoseconds(first));
        if let Some((took, engine)) = subject.compiled() {
            record.compile_times.push(nanoseconds(took));
            record.engine = Some(engine);
        }
        let measured = self.take_turns(id, &mut *subject, case.time_share, passes, record);
        self.close_peers();
        let closed = self.baseline.as_mut().map_or(Ok(()), Worker::close);
        measured.and(subject.teardown()).and(closed)
    }

    fn close_peers(&mut self) {
        // A peer that has died says so when it is next needed.
        self.peers.iter_mut().for_each(|(_, worker)| drop(worker.close()));
    }

    fn take_turns(
        &mut self,
        id: &str,
        subject: &mut dyn Subject,
        share: f64,
        passes: usize,
        record: &mut Record,
    ) -> Result<()> {
        let (budget, warm) = (share * self.options.time as f64 * 1e6 / passes as f64, !self.options.no_warmup);
        let (rounds, fewest) = (ROUNDS / passes, FEWEST_ROUNDS.div_ceil(passes));
        let pace_of = |timed: &mut dyn Timed| -> Result<Pace> {
            Ok(Pace::new(estimate(timed, budget, warm)?, budget, rounds, fewest, warm))
        };

        let rivals = load_peers(&mut self.peers, subject, record, Some((PEER_SHARE * budget, warm)))?;
        let fastest = minimum(&rivals.iter().map(|rival| rival.estimate_ns).collect::<Vec<_>>());
        let pace_of_rival = |rival: &Rival| {
            let part = if rival.estimate_ns > FAR_BEHIND * fastest { 3 } else { 1 };
            Pace::new(rival.estimate_ns, PEER_SHARE * budget / part as f64, rounds / part, 3 / part, warm)
        };
        let mut rivals: Vec<(Pace, Rival)> = rivals.into_iter().map(|rival| (pace_of_rival(&rival), rival)).collect();

        let mut baseline = match self.baseline.as_mut().filter(|worker| worker.has(id)) {
            Some(worker) => {
                worker.open(id).context("in the baseline")?;
                let mut turn = Turn(worker, 0);
                Some((pace_of(&mut turn)?, turn))
            }
            None => None,
        };
        let (mut here, mut timer, has_timer) = (None, None, subject.timer().is_some());
        let ours: &mut dyn Timed = match has_timer {
            false => here.insert(subject.runner()),
            true => &mut **timer.insert(subject.timer().context("the subject has lost its timer")?),
        };
        let pace = pace_of(ours)?;

        for round in 0..rounds {
            if pace.plays(round, rounds) {
                let (samples, summary) = calibrated(|| {
                    let (samples, joules) = self.meter.joules(|| pace.turn(ours));
                    let (total, operations) = record.energy.unwrap_or_default();
                    record.energy = joules.map(|joules| (total + joules, operations + pace.turn_operations()));
                    samples
                })?;
                record.rounds.push(samples);
                record.ours.push(summary);
                if let Some((pace, turn)) = &mut baseline {
                    // The calibration loop leaves its mark on the core, so both sides follow one.
                    let (_, theirs) = calibrated(|| pace.turn(turn)).context("in the baseline")?;
                    record.pairs.push(summary.fastest_ns / theirs.fastest_ns);
                }
            }
            for (pace, rival) in rivals.iter_mut().filter(|(pace, _)| pace.plays(round, rounds)) {
                match pace.turn(&mut rival.turn) {
                    Ok(samples) => record.peers.entry(rival.name.into()).or_default().extend(samples),
                    Err(error) => drop(record.peer_errors.insert(rival.name.into(), format!("{error:#}"))),
                }
            }
        }

        if let (None, Some(ours)) = (record.heap, &mut here) {
            let operations = pace.operations.min(COUNTED_OPERATIONS);
            let (result, heap) = allocator::count(|| ours(operations));
            record.heap = heap.map(|heap| (heap, operations));
            result?;
        }
        Ok(())
    }

    pub fn summarise(&mut self, case: &Case, record: &Record) -> Result<Measurement> {
        let (samples, threads) = (record.rounds.concat(), case.threads.unwrap_or(self.options.threads()));
        let (median_ns, floor) = (median(&samples), self.limits.floor(case.work, threads)?);
        let per_ns = |amount: Option<u64>| amount.map(|amount| amount as f64 / median_ns);
        let per_op =
            |count: fn(&HeapUse) -> u64| record.heap.map(|(heap, operations)| count(&heap) as f64 / operations as f64);
        let sound_peers = record.peers.iter().filter(|(name, _)| !record.peer_errors.contains_key(*name));
        let quiet = Side::quiet(&record.ours);
        Ok(Measurement {
            name: case.name.clone(),
            median_ns,
            mean_ns: stats::mean(&samples),
            min_ns: minimum(&samples),
            stddev_ns: stats::standard_deviation(&samples),
            quartiles_ns: [0.25, 0.75].map(|share| stats::quantile(&samples, share)),
            interval_ns: stats::median_interval(&record.rounds),
            ops_per_sec: 1e9 / median_ns,
            work: case.work,
            elements_per_sec: per_ns(case.work.elements).map(|rate| rate * 1e9),
            gb_per_sec: per_ns(case.work.bytes),
            gflop_per_sec: per_ns(case.work.flops),
            share_of_limit: floor.map(|(least_ns, _)| least_ns / median_ns),
            limited_by: floor.map(|(_, limit)| limit.into()),
            allocations_per_op: per_op(|heap| heap.allocations),
            allocated_bytes_per_op: per_op(|heap| heap.bytes),
            peak_heap_bytes: record.heap.map(|(heap, _)| heap.peak_bytes),
            joules_per_op: record.energy.map(|(joules, operations)| joules / operations as f64),
            compile_ns: (!record.compile_times.is_empty()).then(|| median(&record.compile_times)),
            first_op_ns: median(&record.first_times),
            engine: record.engine.clone(),
            threads,
            peers: sound_peers.map(|(name, samples)| (name.clone(), median(samples))).collect(),
            peer_compile_ns: record.peer_compile_times.clone(),
            peer_errors: record.peer_errors.clone(),
            comparison: None,
            calibration_ns: quiet.calibration_ns,
            rounds_ns: quiet.times,
            samples_ns: samples,
        })
    }
}

/// Gives the subject's task to each peer that knows its kernel. Given a budget, and whether to warm up, it also finds
/// the fastest variant of each.
fn load_peers<'a>(
    peers: &'a mut [(&'static str, Worker)],
    subject: &mut dyn Subject,
    record: &mut Record,
    timing: Option<(f64, bool)>,
) -> Result<Vec<Rival<'a>>> {
    let Some(mut task) = (!peers.is_empty()).then(|| subject.task()).transpose()?.flatten() else {
        return Ok(Vec::new());
    };
    let (kernel, mut rivals) = (task.kernel, Vec::new());
    for (name, worker) in peers.iter_mut().filter(|(_, worker)| worker.has(kernel)) {
        let chosen = worker.load(&mut task).and_then(|variants| {
            record.peer_compile_times.extend(worker.compile_ns.map(|time| (name.to_string(), time as f64)));
            timing.map(|(budget, warm)| fastest_variant(worker, variants, budget, warm)).transpose()
        });
        match chosen {
            Ok(chosen) => rivals.extend(chosen.map(|(variant, estimate_ns)| Rival {
                name,
                turn: Turn(worker, variant),
                estimate_ns,
            })),
            Err(error) => drop(record.peer_errors.insert(name.to_string(), format!("{error:#}"))),
        }
    }
    Ok(rivals)
}

/// Variants get two chances each, in turns, so that one disturbance does not hide the best.
fn fastest_variant(worker: &mut Worker, variants: usize, budget: f64, warm: bool) -> Result<(usize, f64)> {
    let mut best = (0, f64::INFINITY);
    for variant in (0..variants).chain((0..variants).filter(|_| variants > 1)) {
        let time = estimate(&mut Turn(worker, variant), budget / variants.min(2) as f64, warm)?;
        if time < best.1 {
            best = (variant, time);
        }
    }
    Ok(best)
}
