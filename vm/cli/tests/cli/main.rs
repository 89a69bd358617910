//! Tests that run the `lanevm` binary.

#[cfg(all(feature = "jit", unix))]
mod cache;
mod files;
mod pages;
mod process;
mod transcript;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use tempfile::TempDir;

/// What `--engine auto` takes.
fn default_engine() -> String {
    let empty = lanevm::Program::parse(".program empty").unwrap();
    lanevm::Vm::new().load(&empty).unwrap().engine().to_string()
}

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// The files directly in `folder`, in the order of their names.
fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> = entries.filter(|path| path.is_file()).collect();
    paths.sort();
    paths
}

/// A folder to run commands in. It has the examples at their usual paths, and NumPy's files under `numpy/`.
struct Scratch(TempDir);

impl Scratch {
    fn new() -> Scratch {
        let scratch = Scratch(tempfile::tempdir().unwrap());
        let examples = ["vm/examples/programs", "vm/examples/models"].map(|folder| (folder, folder));
        for (from, to) in examples.into_iter().chain([("vm/tests/arrays/fixtures", "numpy")]) {
            fs::create_dir_all(scratch.path(to)).unwrap();
            for file in files_in(&repository().join(from)) {
                fs::copy(&file, scratch.path(to).join(file.file_name().unwrap())).unwrap();
            }
        }
        scratch
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    /// `lanevm` with arguments that are quoted as for a shell.
    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_lanevm"));
        command.args(shlex::split(arguments).expect("quotes are closed")).current_dir(&self.0);
        // Plans and programs are shown as they are for AVX2.
        command.env("LANEVM_DISABLE_CPU_FEATURES", "avx512f").env_remove("LANEVM_CACHE_DIR");
        command
    }

    /// The standard output of a command that must succeed in silence otherwise.
    #[track_caller]
    fn run(&self, arguments: &str) -> String {
        let Output { status, stdout, stderr } = self.command(arguments).output().unwrap();
        assert!(status.success() && stderr.is_empty(), "{arguments}: {}", String::from_utf8_lossy(&stderr));
        String::from_utf8(stdout).unwrap()
    }

    /// Runs a command that must end with status 1, and a message that holds `cause`.
    #[track_caller]
    fn fails(&self, arguments: &str, cause: &str) {
        let Output { status, stdout, stderr } = self.command(arguments).output().unwrap();
        let message = String::from_utf8_lossy(&stderr);
        assert!(status.code() == Some(1) && stdout.is_empty() && message.contains(cause), "{arguments}: {message}");
    }
}
