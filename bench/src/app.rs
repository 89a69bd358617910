//! One run of the harness, from the command line to the exit status.

use crate::baseline::{self, Baseline};
use crate::case::Case;
use crate::options::Options;
use crate::report::{self, console::Console};
use crate::results::{FORMAT_VERSION, Figure, Measurement, Run, Settings, SuiteResult};
use crate::session::{Record, Session};
use crate::verdict::{self, Side, Trial};
use crate::{Suite, machine, peers, profile, worker};
use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

/// Each benchmark is set up and timed this many times, spread over the run, so that neither one placement in memory
/// nor one busy moment decides its result. Beside peers, whose set-up is slow and who share those moments, it is once.
const PASSES: usize = 3;

/// A busy spell lasts seconds, so suspects are measured again only after this many times `--time`.
const PAUSE_FACTOR: u64 = 20;
const LONGEST_PAUSE: Duration = Duration::from_secs(4);

/// Does what the process's command line asks with `suites`, and gives the status for `main` to return: 0, or 1 after a
/// regression, a wrong result or any other error. Bad usage ends the process with status 2.
///
/// Call it early in `main`: `--profile` and `--baseline` run the executable again, and expect to arrive here.
pub fn run(suites: impl IntoIterator<Item = Suite>) -> ExitCode {
    let options = Options::parse();
    match execute(suites.into_iter().collect(), &options) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// Whether all is well.
fn execute(mut suites: Vec<Suite>, options: &Options) -> Result<bool> {
    if let Some(name) = &options.serve {
        return worker::serve(name, &suites, options).map(|()| true);
    }
    // `cargo bench` moves to the package's folder, but paths are meant from where it was typed.
    if let Some(folder) = std::env::var_os("PWD").filter(|_| options.bench) {
        let _ = std::env::set_current_dir(folder);
    }
    let console = Console::new();
    let mut run = match &options.load {
        Some(path) => Run::read(path)?,
        None => begin(options),
    };
    let ids = match options.load {
        Some(_) => select_results(&mut run, options)?,
        None => select(&mut suites, options)?,
    };
    if options.list {
        ids.iter().for_each(|id| console.print(id));
        return Ok(true);
    } else if options.check {
        return check(&suites, options, &console, run);
    }

    // Whatever can be refused is refused before the minutes of measuring.
    report::check_paths(options)?;
    let mut history = report::history(options)?;
    options.profile.as_deref().map(profile::prepare).transpose()?;
    let (saved, build) = match options.baseline.as_ref().map(|name| baseline::open(name, &run, options)).transpose()? {
        Some(Baseline::File(saved)) => (Some(*saved), None),
        Some(Baseline::Build(worker)) => (None, Some(*worker)),
        None => (None, None),
    };
    if let Some(name) = &options.baseline {
        let known =
            |id: &String| saved.iter().any(|run| run.find(id).is_some()) || build.iter().any(|build| build.has(id));
        ensure!(ids.iter().any(known), "the baseline `{name}` has none of the selected benchmarks");
        (run.settings.baseline, run.settings.threshold) = (Some(name.clone()), Some(options.threshold));
    }

    let trials = if options.load.is_some() {
        let trial = |(id, now): (String, &Measurement)| {
            let trial = Trial::Apart { baseline: Side::saved(saved.as_ref()?.find(&id)?), current: Side::saved(now) };
            Some((id, vec![trial]))
        };
        run.benchmarks().filter_map(trial).collect()
    } else {
        let mut session = start(options, &mut run)?;
        session.baseline = build;
        measure(&suites, &mut session, saved.as_ref(), options, &console, &mut run)?
    };
    if options.baseline.is_some() {
        judge(&mut run, &trials, options.threshold);
    }
    console.results(&run);
    history.extend(saved);
    report::write_files(&run, history, options)?;

    if let Some(folder) = &options.profile {
        console.begin(run.benchmarks().count());
        for (id, _) in run.benchmarks() {
            console.step(&format!("profiling {id}"));
            profile::write(&id, folder, options).with_context(|| format!("cannot profile {id}"))?;
        }
    }
    let regressed = options.baseline.is_some() && run.regressions().next().is_some();
    Ok(run.failures.is_empty() && !regressed)
}

/// A run with no results yet.
fn begin(options: &Options) -> Run {
    let settings = Settings {
        threads: options.threads(),
        engine: options.engine.to_string(),
        time_ms: options.time,
        debug_build: cfg!(debug_assertions),
        version: env!("CARGO_PKG_VERSION").into(),
        revision: baseline::git(&["describe", "--always", "--dirty"]).ok(),
        ..Settings::default()
    };
    let timestamp = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    Run { format_version: FORMAT_VERSION, timestamp, platform: machine::platform(), settings, ..Run::default() }
}

/// Drops the benchmarks that the command line does not ask for, and gives the full names of the rest.
fn select(suites: &mut Vec<Suite>, options: &Options) -> Result<Vec<String>> {
    if options.patterns.is_empty() && options.filter.is_empty() {
        suites.iter_mut().for_each(|suite| suite.cases.retain(|case| !case.on_request));
    }
    let in_python = |name: &String| name == "numpy" || name == "numexpr";
    if !options.peers.as_ref().is_some_and(|names| names.is_empty() || names.iter().any(in_python)) {
        suites.iter_mut().for_each(|suite| suite.cases.retain(|case| !case.needs_python));
    }
    let all = suites.iter().flat_map(|suite| suite.cases.iter().map(|case| (suite.category.clone(), suite.id(case))));
    let ids = choose(all.collect(), options)?;
    for suite in suites.iter_mut() {
        let cases = std::mem::take(&mut suite.cases);
        suite.cases = cases.into_iter().filter(|case| ids.contains(&suite.id(case))).collect();
    }
    suites.retain(|suite| !suite.cases.is_empty());
    Ok(ids)
}

fn select_results(run: &mut Run, options: &Options) -> Result<Vec<String>> {
    let all =
        run.suites.iter().flat_map(|suite| suite.benchmarks.iter().map(|one| (suite.category.clone(), suite.id(one))));
    let ids = choose(all.collect(), options)?;
    for suite in &mut run.suites {
        let benchmarks = std::mem::take(&mut suite.benchmarks);
        suite.benchmarks = benchmarks.into_iter().filter(|one| ids.contains(&suite.id(one))).collect();
    }
    run.suites.retain(|suite| !suite.benchmarks.is_empty());
    Ok(ids)
}

/// The selected full names, of `all` with their categories.
fn choose(all: Vec<(String, String)>, options: &Options) -> Result<Vec<String>> {
    ensure!(!all.is_empty(), "there are no benchmarks");
    let mut seen = BTreeSet::new();
    if let Some((_, id)) = all.iter().find(|(_, id)| !seen.insert(id)) {
        bail!("two benchmarks are named {id}");
    }
    let categories: BTreeSet<&str> = all.iter().map(|(category, _)| category.as_str()).collect();
    if let Some(name) = options.category.iter().find(|name| !categories.contains(name.as_str())) {
        bail!("no benchmark is in the category `{name}`; there are {}", Vec::from_iter(categories).join(", "));
    }
    let ids: Vec<String> =
        all.into_iter().filter(|(category, id)| options.selects(category, id)).map(|(_, id)| id).collect();
    if ids.is_empty() {
        let patterns: Vec<&str> =
            options.patterns.iter().chain(&options.filter).map(|pattern| pattern.as_str()).collect();
        let within =
            if options.category.is_empty() { String::new() } else { format!(" in {}", options.category.join(", ")) };
        bail!("no benchmark{within} matches `{}`; --list prints their names", patterns.join("` or `"));
    }
    Ok(ids)
}

fn start<'a>(options: &'a Options, run: &mut Run) -> Result<Session<'a>> {
    let mut session = Session::new(options)?;
    for (name, worker) in peers::start(options) {
        match worker {
            Ok(worker) => {
                run.peer_versions.insert(name.into(), worker.version.clone());
                session.peers.push((name, worker));
            }
            Err(reason) => drop(run.absent_peers.insert(name.into(), format!("{reason:#}"))),
        }
    }
    Ok(session)
}

fn cases(suites: &[Suite]) -> impl Iterator<Item = (String, &Case)> {
    suites.iter().flat_map(|suite| suite.cases.iter().map(|case| (suite.id(case), case)))
}

fn check(suites: &[Suite], options: &Options, console: &Console, mut run: Run) -> Result<bool> {
    let (mut session, count) = (start(options, &mut run)?, cases(suites).count());
    console.begin(count);
    for (id, case) in cases(suites) {
        console.step(&id);
        let mut record = Record::default();
        run.failures.extend(session.check(case, &mut record).err().map(|error| (id.clone(), format!("{error:#}"))));
        run.failures.extend(record.peer_errors.into_iter().map(|(peer, error)| (format!("{id} in {peer}"), error)));
    }
    console.checked(&run, count);
    Ok(run.failures.is_empty())
}

/// Fills `run` with results, and gives the trials of each benchmark that the baseline has too.
fn measure(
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
        let median = |name: &str| benchmarks.iter().find(|one| one.name == name).map(|one| one.median_ns);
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
            && let Err(error) = session.pass(id, case, passes, records.entry(id.clone()).or_default())
        {
            run.failures.insert(id.clone(), format!("{error:#}"));
            records.remove(id);
        }
    }
    records
}

fn judge(run: &mut Run, trials: &BTreeMap<String, Vec<Trial>>, threshold: f64) {
    let comparisons = verdict::judge(&trials.values().map(Vec::as_slice).collect::<Vec<_>>(), threshold);
    let mut comparisons: BTreeMap<&String, _> = trials.keys().zip(comparisons).collect();
    for suite in &mut run.suites {
        let ids: Vec<String> = suite.benchmarks.iter().map(|benchmark| suite.id(benchmark)).collect();
        for (benchmark, id) in suite.benchmarks.iter_mut().zip(ids) {
            benchmark.comparison = comparisons.remove(&id);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Benchmark;
    use std::cell::RefCell;
    use std::rc::Rc;

    /// Runs benchmarks that count their iterations and whose checks expect `counts`. Gives what happened to each.
    fn run_counters(counts: &[(&'static str, u64)], file: &std::path::Path) -> (Result<bool>, Vec<String>) {
        let events = Rc::new(RefCell::new(Vec::new()));
        let suite = counts.iter().fold(Suite::new("mine", "counters"), |suite, &(name, expected)| {
            let (at_setup, at_teardown) = (events.clone(), events.clone());
            let setup = move |vm: &lanevm::Vm| {
                at_setup.borrow_mut().push(format!("set {name} up on {}", vm.threads()));
                Ok(0_u64)
            };
            let iteration = |count: &mut u64| Ok(std::mem::replace(count, *count + 1));
            let check = move |&count: &u64| if count == expected { Ok(()) } else { Err(format!("{count}").into()) };
            let teardown = move |count| {
                at_teardown.borrow_mut().push(format!("{name} {}", if count > 1 { "timed" } else { "not timed" }));
                Ok(())
            };
            suite.with(Benchmark::new(name, setup, iteration).check(check).teardown(teardown).elements(7))
        });
        let options = Options::parse_from(["bench", "--time=1", "--threads=3", "--json", file.to_str().unwrap()]);
        (execute(vec![suite], &options), events.take())
    }

    #[test]
    fn a_users_benchmark_is_timed_only_if_it_passes_its_check_and_is_always_torn_down() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let (well, events) = run_counters(&[("wrong", 2), ("right", 1)], file.path());
        assert!(!well.unwrap());
        assert_eq!(events[..2], ["set wrong up on 3", "wrong not timed"]);
        assert_eq!(events[2..], ["set right up on 3", "right timed"].repeat(PASSES));
        let run = Run::read(file.path()).unwrap();
        assert_eq!(run.failures, BTreeMap::from([("mine/counters/wrong".into(), "1".into())]));
        assert_eq!(run.find("mine/counters/right").unwrap().work.elements, Some(7));
    }

    #[test]
    fn a_name_may_be_used_once() {
        let (well, events) = run_counters(&[("twin", 1), ("twin", 1)], "unused".as_ref());
        assert_eq!(
            (well.unwrap_err().to_string(), events),
            ("two benchmarks are named mine/counters/twin".into(), vec![])
        );
    }
}
