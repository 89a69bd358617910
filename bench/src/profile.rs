//! Flame graphs, from Linux's `perf` attached to a worker while it runs one benchmark.

use crate::case::Timed;
use crate::machine::output;
use crate::measure::estimate;
use crate::options::Options;
use crate::worker::{Turn, Worker};
use anyhow::{Context, Result, ensure};
use inferno::collapse::Collapse;
use inferno::{collapse, flamegraph};
use std::fs::{self, File};
use std::io::{BufWriter, Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};

/// A graph of less than a second has too few samples to read.
const SHORTEST_NS: f64 = 1e9;

/// Fails early if there is no `perf` to use.
pub fn prepare(folder: &Path) -> Result<()> {
    output(Command::new("perf").arg("--version")).context("--profile needs Linux's perf")?;
    fs::create_dir_all(folder).with_context(|| format!("cannot make the folder {}", folder.display()))
}

/// Writes `ID.svg` and the stacks behind it, `ID.folded`, with `-` for each odd character of the benchmark's name.
pub fn write(id: &str, folder: &Path, options: &Options) -> Result<()> {
    // Each benchmark gets a process of its own, so that no address has had two names.
    let mut command = Worker::command(&std::env::current_exe()?, None, options);
    command.env("LANEVM_PERF_MAP", "1");
    let mut worker = Worker::spawn(command)?.greet()?;
    let script = record(&mut worker, id, (options.time as f64 * 1e6).max(SHORTEST_NS));
    // There is none if the benchmark made no native code.
    let _ = fs::remove_file(format!("/tmp/perf-{}.map", worker.pid()));

    let mut stacks = Vec::new();
    collapse::perf::Folder::default().collapse(script?.as_bytes(), &mut stacks)?;
    let stacks = String::from_utf8_lossy(&stacks).replace(";[unknown]", "");
    ensure!(!stacks.is_empty(), "perf took no samples");
    let stem = id.replace(|c: char| !c.is_alphanumeric() && c != '_', "-");
    fs::write(folder.join(format!("{stem}.folded")), &stacks)?;
    let mut style = flamegraph::Options::default();
    (style.title, style.count_name, style.deterministic) = (id.into(), "ns".into(), true);
    let graph = BufWriter::new(File::create(folder.join(format!("{stem}.svg")))?);
    Ok(flamegraph::from_lines(&mut style, stacks.lines(), graph)?)
}

/// The samples of a warm benchmark, as `perf script` prints them.
fn record(worker: &mut Worker, id: &str, duration_ns: f64) -> Result<String> {
    worker.open(id)?;
    let operations = (duration_ns / estimate(&mut Turn(worker, 0), duration_ns, true)?).ceil() as u64;
    let scratch = tempfile::tempdir()?;
    let data = scratch.path().join("perf.data");

    // `perf` records for as long as `cat` runs: its echo shows that recording has begun, and closing its input ends it.
    let mut perf = Command::new("perf");
    perf.args(["record", "--event=cpu-clock", "--freq=997", "--call-graph=dwarf,8192", "--no-buildid-cache"]);
    perf.arg(format!("--pid={}", worker.pid())).arg("--output").arg(&data).args(["--", "cat"]);
    let mut perf = perf.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let (input, echo) = perf.stdin.as_mut().zip(perf.stdout.as_mut()).context("perf has no pipes")?;
    let begun = input.write_all(b"\n").and_then(|()| echo.read_exact(&mut [0])).is_ok();
    let ran = begun.then(|| Turn(worker, 0).time(operations, 1));
    let ended = perf.wait_with_output()?;
    ran.with_context(|| format!("perf cannot record: {}", String::from_utf8_lossy(&ended.stderr).trim()))??;
    worker.close()?;
    output(Command::new("perf").args(["script", "--no-inline", "--input"]).arg(&data))
}
