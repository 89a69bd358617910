//! What `--baseline` compares with: earlier results, or a build of another revision.

use crate::machine::output;
use crate::options::Options;
use crate::results::Run;
use crate::worker::Worker;
use anyhow::{Context, Result, bail, ensure};
use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub enum Baseline {
    File(Box<Run>),
    Build(Box<Worker>),
}

/// `current` need not have any benchmarks yet.
pub fn open(name: &str, current: &Run, options: &Options) -> Result<Baseline> {
    let path = Path::new(name);
    if path.is_file() || path.extension().is_some_and(|extension| extension == "json") {
        let earlier = Run::read(path).context("cannot use the baseline")?;
        comparable(&earlier, current).with_context(|| format!("cannot compare with {name}"))?;
        return Ok(Baseline::File(Box::new(earlier)));
    }
    let commit = git(&["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{name}^{{commit}}")]);
    let Ok(commit) = commit else { bail!("the baseline `{name}` is neither a file nor a git revision") };
    ensure!(options.load.is_none(), "results from --load can be compared with a file, but not with a revision");
    let start = |executable: PathBuf| Worker::spawn(Worker::command(&executable, None, options))?.greet();
    let worker = build(&commit).and_then(start).with_context(|| format!("cannot run the benchmarks of `{name}`"))?;
    Ok(Baseline::Build(Box::new(worker)))
}

/// Whether a difference between the two runs could be put down to the code.
pub fn comparable(earlier: &Run, current: &Run) -> Result<()> {
    let cpu = |run: &Run| format!("{}, {}", run.platform.cpu, run.platform.arch);
    let build = |run: &Run| if run.settings.debug_build { "a debug" } else { "an optimised" };
    let (threads, advice) = (earlier.settings.threads, "measure the baseline on this machine, or give a git revision");
    ensure!(
        cpu(earlier) == cpu(current),
        "it is from another CPU ({}; this is {}): {advice}",
        cpu(earlier),
        cpu(current)
    );
    ensure!(
        threads == current.settings.threads,
        "it was measured with --threads {threads}, not {}",
        current.settings.threads
    );
    ensure!(
        build(earlier) == build(current),
        "it is from {} build, and this is {} one",
        build(earlier),
        build(current)
    );
    Ok(())
}

pub fn git(args: &[&str]) -> Result<String> {
    output(Command::new("git").args(args))
}

/// Makes `folder/tree` hold the files of `commit`, touching only those that differ. With an index of its own, it is a
/// work tree of which the repository keeps no record.
fn check_out(commit: &str, folder: &Path) -> Result<PathBuf> {
    let tree = folder.join("tree");
    std::fs::create_dir_all(&tree)?;
    let mut command = Command::new("git");
    command.args(["--git-dir", &git(&["rev-parse", "--absolute-git-dir"])?, "--work-tree", "."]).current_dir(&tree);
    output(command.args(["read-tree", "--reset", "-u", commit]).env("GIT_INDEX_FILE", folder.join("index")))?;
    Ok(tree)
}

/// Builds the same Cargo target as the running executable from `commit`, and gives the new executable.
///
/// It has a target folder of its own, which later comparisons reuse, so that they build only what has changed.
fn build(commit: &str) -> Result<PathBuf> {
    let metadata: serde_json::Value =
        serde_json::from_str(&output(cargo().args(["metadata", "--no-deps", "--format-version=1"]))?)?;
    let folder =
        Path::new(metadata["target_directory"].as_str().context("cargo names no target folder")?).join("baseline");
    let target = Target::running(&metadata)?;

    std::fs::create_dir_all(&folder)?;
    let lock = std::fs::File::create(folder.join("lock"))?;
    lock.lock()?;
    let tree = check_out(commit, &folder)?;

    eprintln!("Building the baseline, {commit}.");
    let mut command = cargo();
    command.current_dir(tree.join(git(&["rev-parse", "--show-prefix"])?));
    command.args(["build", "--package", &target.package]);
    command.args([&format!("--{}", target.kind), &target.name, "--profile", target.profile()]);
    built(command.arg("--target-dir").arg(folder.join("target")), &target.name)
}

pub fn cargo() -> Command {
    Command::new(env::var_os("CARGO").unwrap_or("cargo".into()))
}

/// Runs a `cargo build`, and gives the executable of the target `name`.
pub fn built(command: &mut Command, name: &str) -> Result<PathBuf> {
    let messages = output(command.arg("--message-format=json-render-diagnostics").stderr(Stdio::inherit()))?;
    let executable = |line: &str| {
        let message: serde_json::Value = serde_json::from_str(line).ok()?;
        message["executable"].as_str().filter(|_| message["target"]["name"] == *name).map(PathBuf::from)
    };
    messages.lines().rev().find_map(executable).context("cargo built no executable")
}

struct Target {
    package: String,
    /// `bin`, `bench` or `example`.
    kind: &'static str,
    name: String,
}

impl Target {
    /// Cargo puts each kind of target in a folder of its own, and adds a hash to the name of a benchmark.
    fn running(metadata: &serde_json::Value) -> Result<Target> {
        let executable = env::current_exe()?;
        let stem = executable.file_stem().unwrap_or_default().to_string_lossy();
        let (kind, stem) = match executable.parent().and_then(Path::file_name).and_then(|name| name.to_str()) {
            Some("deps") => ("bench", stem.rsplit_once('-').map_or(&*stem, |(name, _hash)| name)),
            Some("examples") => ("example", &*stem),
            _ => ("bin", &*stem),
        };
        let list = |value: &serde_json::Value| value.as_array().cloned().unwrap_or_default();
        let text = |value: &serde_json::Value| value.as_str().unwrap_or_default().to_string();
        let mut found: Vec<Target> = Vec::new();
        for package in list(&metadata["packages"]) {
            let same = |target: &serde_json::Value| {
                target["kind"][0] == kind && text(&target["name"]).replace('-', "_") == stem.replace('-', "_")
            };
            let targets = list(&package["targets"]).into_iter().filter(same);
            found.extend(targets.map(|target| Target {
                package: text(&package["name"]),
                kind,
                name: text(&target["name"]),
            }));
        }
        // Where several packages have a target of this name, the one that cargo is running goes last.
        found.sort_by_key(|target| env::var("CARGO_PKG_NAME").is_ok_and(|name| name == target.package));
        found.pop().with_context(|| format!("the Cargo workspace of the current folder has no {kind} named {stem}"))
    }

    fn profile(&self) -> &'static str {
        match self.kind {
            _ if cfg!(debug_assertions) => "dev",
            "bench" => "bench",
            _ => "release",
        }
    }
}
