//! Runs `lanevm-bench` as a user does. Nothing here depends on how long anything takes.

mod baselines;
mod reports;
mod running;

use serde_json::Value;
use std::fs;
use std::process::Command;
use tempfile::TempDir;

/// Results in format version 1, which every later build must read. The file is never regenerated.
fn frozen() -> Value {
    serde_json::from_str(include_str!("frozen/version1.json")).unwrap()
}

/// An empty folder in which the harness runs.
struct Folder(TempDir);

struct Outcome {
    status: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Folder {
    fn new() -> Folder {
        Folder(tempfile::tempdir().unwrap())
    }

    fn write(&self, name: &str, content: impl ToString) {
        fs::write(self.0.path().join(name), content.to_string()).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    /// Spaces part the arguments. No Python is to be found, so nothing is ever installed.
    fn run(&self, args: &str) -> Outcome {
        let mut command = Command::new(env!("CARGO_BIN_EXE_lanevm-bench"));
        command.args(args.split(' ')).current_dir(&self.0).env("LANEVM_BENCH_VENV", "venv");
        command.envs(["LANEVM_BENCH_PYTHON", "LANEVM_BENCH_TORCH_PYTHON"].map(|name| (name, "./no-python")));
        let output = command.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Outcome { status: output.status.code(), stdout, stderr }
    }

    /// What a run that must succeed prints.
    #[track_caller]
    fn succeed(&self, args: &str) -> String {
        let outcome = self.run(args);
        assert_eq!(outcome.status, Some(0), "{}{}", outcome.stdout, outcome.stderr);
        outcome.stdout
    }

    /// The run must stop before it measures anything, and say `message`.
    #[track_caller]
    fn refuse(&self, args: &str, status: i32, message: &str) {
        let outcome = self.run(args);
        assert_eq!((outcome.status, outcome.stdout.as_str()), (Some(status), ""), "{}", outcome.stderr);
        assert_contains(&outcome.stderr, message);
    }
}

#[track_caller]
fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in:\n{text}");
}
