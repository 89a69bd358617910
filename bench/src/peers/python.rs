//! Finds or makes the Python environments in which peers run.

use super::{Home, Peer};
use crate::machine::output;
use anyhow::{Context, Result, anyhow};
use std::env;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

macro_rules! embedded {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../python/", $name)))),*] };
}

/// Embedded, so that an installed harness needs no source tree.
pub const SOURCES: [(&str, &str); 30] = embedded!(
    "worker.py",
    "fresh.py",
    "variants.py",
    "expressions.py",
    "networks.py",
    "onnx_layers.py",
    "torch_layers.py",
    "training.py",
    "jax_training.py",
    "torch_training.py",
    "corpus/__init__.py",
    "corpus/case.py",
    "corpus/trial.py",
    "corpus/twin.py",
    "corpus/installed.py",
    "corpus/polybench_slices.py",
    "corpus/polybench_loops.py",
    "corpus/stencils.py",
    "corpus/physics.py",
    "corpus/sparse.py",
    "corpus/dynamic.py",
    "jit_kernels.py",
    "peer_lanevm.py",
    "peer_numpy.py",
    "peer_numexpr.py",
    "peer_numba.py",
    "peer_jax.py",
    "peer_onnxruntime.py",
    "peer_torch.py",
    "peer_tinygrad.py"
);
const REQUIREMENTS: &str = include_str!("../../python/requirements.txt");

const THREAD_VARIABLES: [&str; 7] = [
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "NUMEXPR_MAX_THREADS",
    "NPROC",
];

/// Each would hold a peer to other code than it picks for this CPU.
const OVERRIDES: [&str; 2] = ["OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"];

#[derive(Default)]
pub struct Launcher {
    /// The virtual environment's interpreter, or why there is none, once it has been asked for.
    interpreter: Option<Result<PathBuf, String>>,
}

impl Launcher {
    pub fn command(&mut self, peer: &Peer, threads: usize) -> Result<Command> {
        let mut command = self.script("worker.py", peer.home, threads)?;
        command.arg(peer.name);
        Ok(command)
    }

    /// Runs one of the [`SOURCES`].
    pub fn script(&mut self, name: &str, python: Home, threads: usize) -> Result<Command> {
        let home = home()?;
        let interpreter = match python {
            Home::Torch => with_torch(&home)?,
            _ => {
                let made = self.interpreter.get_or_insert_with(|| install(&home).map_err(|error| format!("{error:#}")));
                made.clone().map_err(|reason| anyhow!(reason))?
            }
        };
        let mut command = Command::new(interpreter);
        command.arg(unpack(&home)?.join(name)).env("JAX_PLATFORMS", "cpu");
        command.envs(THREAD_VARIABLES.map(|name| (name, threads.to_string())));
        for name in OVERRIDES {
            command.env_remove(name);
        }
        Ok(command)
    }
}

/// The folder of the virtual environment.
fn home() -> Result<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let cache =
        variable("XDG_CACHE_HOME").or(variable("LOCALAPPDATA")).or(env::home_dir().map(|home| home.join(".cache")));
    let home = variable("LANEVM_BENCH_VENV").or(cache.map(|cache| cache.join("lanevm-bench").join("venv")));
    Ok(std::path::absolute(home.context("there is no cache folder; set LANEVM_BENCH_VENV")?)?)
}

fn interpreter_in(home: &Path) -> PathBuf {
    home.join(if cfg!(windows) { "Scripts/python.exe" } else { "bin/python" })
}

/// Keeps other runs of the harness out of `home` until it is dropped.
fn lock(home: &Path) -> Result<File> {
    let made = fs::create_dir_all(home).and_then(|()| File::create(home.join("lanevm-bench.lock")));
    made.and_then(|file| file.lock().map(|()| file)).with_context(|| format!("cannot write in {}", home.display()))
}

fn install(home: &Path) -> Result<PathBuf> {
    let _lock = lock(home)?;
    let (python, installed) = (interpreter_in(home), home.join("lanevm-bench-requirements.txt"));
    if python.exists() && fs::read_to_string(&installed).is_ok_and(|text| text == REQUIREMENTS) {
        return Ok(python);
    }
    eprintln!("Installing the Python peers into {}, once.", home.display());
    if output(Command::new(&python).args(["-m", "pip", "--version"])).is_err() {
        let base =
            env::var_os("LANEVM_BENCH_PYTHON").unwrap_or(if cfg!(windows) { "python" } else { "python3" }.into());
        output(Command::new(base).args(["-m", "venv"]).arg(home)).context("cannot make a virtual environment")?;
    }
    let pip = || {
        let mut command = Command::new(&python);
        command.args(["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--only-binary=:all:"]);
        command
    };
    match output(pip().args(REQUIREMENTS.lines())) {
        Ok(_) => fs::write(installed, REQUIREMENTS)?,
        // A package without a wheel for this Python must not take the others with it. The next run tries again.
        Err(_) => {
            for requirement in REQUIREMENTS.lines() {
                if let Err(error) = output(pip().arg(requirement)) {
                    eprintln!("warning: cannot install {requirement}: {error}");
                }
            }
        }
    }
    Ok(python)
}

/// A folder that holds LaneVM's Python package. Unless one is named, each run builds it from the source tree.
pub fn package() -> Result<PathBuf> {
    static BUILT: OnceLock<Result<PathBuf, String>> = OnceLock::new();
    let build = || -> Result<PathBuf> {
        let (home, source) = (home()?, Path::new(env!("CARGO_MANIFEST_DIR")).join("../vm/python"));
        let (python, folder) = (install(&home)?, home.join("lanevm-bench").join("package"));
        eprintln!("Building LaneVM's Python package.");
        let mut pip = Command::new(python);
        pip.args(["-m", "pip", "install", "--quiet", "--no-deps", "--upgrade", "--target"]).args([&folder, &source]);
        output(&mut pip).context("cannot build the Python package; LANEVM_BENCH_PACKAGE may name a built one")?;
        Ok(folder)
    };
    match env::var_os("LANEVM_BENCH_PACKAGE") {
        Some(named) => Ok(std::path::absolute(named)?),
        None => BUILT.get_or_init(|| build().map_err(|error| format!("{error:#}"))).clone().map_err(anyhow::Error::msg),
    }
}

fn with_torch(home: &Path) -> Result<PathBuf> {
    if let Some(named) = env::var_os("LANEVM_BENCH_TORCH_PYTHON") {
        return Ok(named.into());
    }
    let probe = "import importlib.util, sys; sys.exit(importlib.util.find_spec('torch') is None)";
    let mut candidates = [interpreter_in(home), "python3".into(), "python".into()].into_iter();
    candidates
        .find(|python| output(Command::new(python).args(["-c", probe])).is_ok())
        .context("no Python on the PATH has it; name one in LANEVM_BENCH_TORCH_PYTHON")
}

/// Writes the sources into a folder named after their content, where Numba's cache of them stays valid.
fn unpack(home: &Path) -> Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    SOURCES.hash(&mut hasher);
    let (_lock, folder) = (lock(home)?, home.join("lanevm-bench").join(format!("{:016x}", hasher.finish())));
    fs::create_dir_all(folder.join("corpus"))?;
    for (name, text) in SOURCES {
        if !fs::read_to_string(folder.join(name)).is_ok_and(|found| found == text) {
            fs::write(folder.join(name), text)?;
        }
    }
    Ok(folder)
}
