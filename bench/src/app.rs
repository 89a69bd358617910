//! One run of the harness, from the command line to the exit status.

use crate::baseline::{self, Baseline};
use crate::options::Options;
use crate::report::{self, console::Console};
use crate::results::{FORMAT_VERSION, Measurement, Run, Settings};
use crate::select::{select, select_results};
use crate::session::Session;
use crate::sweep::{check, judge, measure};
use crate::verdict::{Side, Trial};
use crate::{Suite, machine, peers, profile, worker};
use anyhow::{Context, Result, ensure};
use clap::Parser;
use std::process::ExitCode;
use std::time::SystemTime;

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

pub(super) fn start<'a>(options: &'a Options, run: &mut Run) -> Result<Session<'a>> {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Benchmark;
    use crate::sweep::PASSES;
    use std::cell::RefCell;
    use std::collections::BTreeMap;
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
