//! Checks or measures every case, and measures again those that look slower than their baseline.

use crate::app::start;
use crate::benchmark::{compiling, fastest_peer, in_peer};
use crate::case::Case;
use crate::options::Options;
use crate::report::console::Console;
use crate::results::{Figure, Measurement, Run, SuiteResult};
use crate::session::{Record, Session};
use crate::verdict::{self, Side, Trial};
use crate::{Suite, machine};
use anyhow::Result;
use std::collections::BTreeMap;
use std::time::Duration;

/// Each benchmark is set up and timed this many times, spread over the run, so that neither one placement in memory
/// nor one busy moment decides its result. Beside peers, whose set-up is slow and who share those moments, it is once.
pub(super) const PASSES: usize = 3;

/// A busy spell lasts seconds, so suspects are measured again only after this many times `--time`.
const PAUSE_FACTOR: u64 = 20;
const LONGEST_PAUSE: Duration = Duration::from_secs(4);

pub(super) fn cases(suites: &[Suite]) -> impl Iterator<Item = (String, &Case)> {
    suites.iter().flat_map(|suite| suite.cases.iter().map(|case| (suite.id(case), case)))
}

pub(super) fn check(suites: &[Suite], options: &Options, console: &Console, mut run: Run) -> Result<bool> {
    let (mut session, count) = (start(options, &mut run)?, cases(suites).count());
    console.begin(count);
    for (id, case) in cases(suites) {
        console.step(&id);
        let mut record = Record::default();
        if let Err(error) = session.check(case, &mut record) {
            run.note(&id, &error);
        }
        run.failures.extend(record.peer_errors.into_iter().map(|(peer, error)| (format!("{id} in {peer}"), error)));
    }
    console.checked(&run, count);
    Ok(run.failures.is_empty())
}

/// Fills `run` with results, and gives the trials of each benchmark that the baseline has too.
pub(super) fn measure(
    suites: &[Suite],
    session: &mut Session,
    saved: Option<&Run>,
    options: &Options,
    console: &Console,
    run: &mut Run,
) -> Result<BTreeMap<String, Vec<Trial>>> {
    let trial = |id: &str, record: &Record| match saved {
        Some(saved) => {
            Some(Trial::Apart { baseline: Side::saved(saved.find(id)?), current: Side::quiet(&record.ours) })
        }
        None => (!record.pairs.is_empty()).then(|| Trial::InTurns(record.pairs.clone())),
    };
    let records = sweep(cases(suites).collect(), session, console, run);
    session.peers.clear();
    session.limits.confirm()?;
    for suite in suites {
        let measured =
            suite.cases.iter().filter_map(|case| Some(session.summarise(case, records.get(&suite.id(case))?)));
        let benchmarks: Vec<Measurement> = measured.collect::<Result<_>>()?;
        let times: BTreeMap<String, f64> = benchmarks.iter().flat_map(named_times).collect();
        let median = |name: &str| times.get(name).copied();
        let figures = suite.derivations.iter().filter_map(|derivation| {
            Some(Figure {
                name: derivation.name.clone(),
                value: (derivation.value)(&median)?,
                unit: derivation.unit.into(),
            })
        });
        let (name, category, figures) = (suite.name.clone(), suite.category.clone(), figures.collect());
        run.suites.extend((!benchmarks.is_empty()).then_some(SuiteResult { name, category, benchmarks, figures }));
    }
    (run.limits, run.peak_resident_bytes) = (session.limits.0.clone(), machine::peak_resident_bytes());

    let (mut trials, mut records) = (BTreeMap::<String, Vec<Trial>>::new(), records);
    while !records.is_empty() {
        for (id, record) in &records {
            trial(id, record).into_iter().for_each(|trial| trials.entry(id.clone()).or_default().push(trial));
        }
        let unsettled = verdict::unsettled(&trials, options.threshold);
        if !unsettled.is_empty() {
            std::thread::sleep(Duration::from_millis(PAUSE_FACTOR * options.time).min(LONGEST_PAUSE));
        }
        let again = cases(suites).filter(|(id, _)| unsettled.contains(&id));
        records = sweep(again.collect(), session, console, run);
    }
    Ok(trials)
}

/// The times of a benchmark, under the names by which derivations ask for them.
fn named_times(one: &Measurement) -> Vec<(String, f64)> {
    let mut times = vec![(one.name.clone(), one.median_ns)];
    times.extend(one.fastest_peer().map(|(_, time)| (fastest_peer(&one.name), time)));
    times.extend(one.peers.iter().map(|(peer, &time)| (in_peer(&one.name, peer), time)));
    times.extend(one.compile_ns.map(|time| (compiling(&one.name), time)));
    times.extend(one.peer_compile_ns.iter().map(|(peer, &time)| (in_peer(&compiling(&one.name), peer), time)));
    times
}

/// Measures `cases` in every pass. One that fails is noted in `run`, and has no record.
fn sweep(
    cases: Vec<(String, &Case)>,
    session: &mut Session,
    console: &Console,
    run: &mut Run,
) -> BTreeMap<String, Record> {
    let passes = if session.peers.is_empty() { PASSES } else { 1 };
    let mut records = BTreeMap::<String, Record>::new();
    console.begin(passes * cases.len());
    for (id, case) in (0..passes).flat_map(|_| &cases) {
        console.step(id);
        if !run.failures.contains_key(id)
            && !run.refusals.contains_key(id)
            && let Err(error) = session.pass(id, case, passes, records.entry(id.clone()).or_default())
        {
            run.note(id, &error);
            records.remove(id);
        }
    }
    records
}

pub(super) fn judge(run: &mut Run, trials: &BTreeMap<String, Vec<Trial>>, threshold: f64) {
    let comparisons = verdict::judge(&trials.values().map(Vec::as_slice).collect::<Vec<_>>(), threshold);
    let mut comparisons: BTreeMap<&String, _> = trials.keys().zip(comparisons).collect();
    for suite in &mut run.suites {
        let ids: Vec<String> = suite.benchmarks.iter().map(|benchmark| suite.id(benchmark)).collect();
        for (benchmark, id) in suite.benchmarks.iter_mut().zip(ids) {
            benchmark.comparison = comparisons.remove(&id);
        }
    }
}
