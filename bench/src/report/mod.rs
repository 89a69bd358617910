//! The reports, each of which is a function of a run's results.

pub mod console;
mod csv;
mod html;
mod markdown;
mod table;
mod units;

use crate::options::Options;
use crate::peers::PEERS;
use crate::results::Run;
use anyhow::{Context, Result, ensure};
use std::io::{ErrorKind, Write};
use std::path::Path;

fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Fails if a report could not be written.
pub fn check_paths(options: &Options) -> Result<()> {
    for file in [&options.json, &options.csv, &options.html, &options.markdown].into_iter().flatten() {
        ensure!(!file.is_dir(), "cannot write {}: it is a folder", file.display());
        ensure!(folder_of(file).is_dir(), "cannot write {}: its folder does not exist", file.display());
    }
    Ok(())
}

/// The runs that `--history` names. A folder may hold other JSON too, which is passed over with a warning.
pub fn history(options: &Options) -> Result<Vec<Run>> {
    let mut runs = Vec::new();
    for path in &options.history {
        let Ok(entries) = path.read_dir() else {
            runs.push(Run::read(path)?);
            continue;
        };
        let files = entries.flatten().map(|entry| entry.path());
        for file in files.filter(|file| file.extension().is_some_and(|extension| extension == "json")) {
            runs.extend(Run::read(&file).inspect_err(|error| eprintln!("warning: {error:#}")));
        }
    }
    Ok(runs)
}

pub fn write_files(run: &Run, history: Vec<Run>, options: &Options) -> Result<()> {
    write(&options.json, |_| Ok(serde_json::to_string_pretty(run)? + "\n"))?;
    write(&options.csv, |_| csv::render(run))?;
    write(&options.html, |_| Ok(html::render(run, history)))?;
    write(&options.markdown, |file| match std::fs::read_to_string(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(markdown::update("", run)),
        page => Ok(markdown::update(&page?, run)),
    })
}

fn write(file: &Option<impl AsRef<Path>>, render: impl FnOnce(&Path) -> Result<String>) -> Result<()> {
    let Some(file) = file.as_ref().map(AsRef::as_ref) else { return Ok(()) };
    let written = render(file).and_then(|text| Ok(std::fs::File::create(file)?.write_all(text.as_bytes())?));
    written.with_context(|| format!("cannot write {}", file.display()))
}

/// Every peer that the run asked for, present or not, in the order of the columns.
fn peer_names(run: &Run) -> Vec<&str> {
    let mut names: Vec<&str> = run.peer_versions.keys().chain(run.absent_peers.keys()).map(String::as_str).collect();
    names.sort_by_key(|name| PEERS.iter().position(|peer| peer.name == *name).unwrap_or(usize::MAX));
    names
}

/// The machine and the settings, in a sentence.
fn conditions(run: &Run) -> String {
    let Run { platform, settings, .. } = run;
    let revision = settings.revision.as_ref().map(|revision| format!(" ({revision})")).unwrap_or_default();
    format!(
        "LaneVM {}{revision}, engine {}, {} on {}, {}, {}, {}{}",
        settings.version,
        settings.engine,
        units::count(settings.threads, "thread"),
        platform.cpu,
        units::count(platform.cores, "core"),
        platform.os,
        run.timestamp,
        if settings.debug_build { ". This is a debug build, whose times mean little" } else { "" },
    )
}

/// Each peer with its version, or with why it is absent.
fn roster(run: &Run) -> Vec<String> {
    let entry = |name: &str| match run.absent_peers.get(name) {
        Some(reason) => format!("{name} is absent: {reason}"),
        None => format!("{name} {}", run.peer_versions[name]),
    };
    peer_names(run).into_iter().map(entry).collect()
}

/// Each wrong result or error: LaneVM's, then the peers'.
fn problems(run: &Run) -> Vec<String> {
    let ours = run.failures.iter().map(|(id, error)| format!("{id} failed: {error}"));
    let theirs = run.benchmarks().flat_map(|(id, benchmark)| {
        benchmark.peer_errors.iter().map(move |(peer, error)| format!("{peer} has no time for {id}: {error}"))
    });
    ours.chain(theirs).collect()
}

/// LaneVM's time over the fastest peer's, for each benchmark that has a peer.
fn standings(run: &Run) -> Vec<f64> {
    run.benchmarks().filter_map(|(_, benchmark)| Some(benchmark.median_ns / benchmark.fastest_peer()?.1)).collect()
}

fn geometric_mean(ratios: &[f64]) -> f64 {
    (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp()
}

/// How LaneVM stands against its peers, in a sentence, if any ran.
fn standing(run: &Run) -> Option<String> {
    let ratios = standings(run);
    let (won, all, mean) =
        (ratios.iter().filter(|&&ratio| ratio <= 1.0).count(), ratios.len(), geometric_mean(&ratios));
    (all > 0).then(|| {
        format!("LaneVM is the fastest in {won} of {all}; the geometric mean of its time over the fastest peer's is {mean:.2}")
    })
}
