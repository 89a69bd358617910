//! The peers, and how each is started.

pub mod c;
mod gemm;
pub mod loops;
mod python;

use crate::machine::Confinement;
use crate::options::Options;
use crate::worker::Worker;
use anyhow::Result;
use loops::Bind;
pub use python::SOURCES as PYTHON_SOURCES;
use std::process::Command;

#[derive(Clone, Copy)]
pub enum Home {
    /// In the harness's own executable.
    Rust { version: &'static str, kernels: &'static [(&'static str, Bind)] },
    /// In that executable too, which loads what the C compiler of the peer's name has made.
    C,
    /// In the virtual environment that the harness makes.
    Environment,
    /// In whichever Python has PyTorch, whose wheel is too large to fetch unasked.
    Torch,
}

#[derive(Clone, Copy)]
pub struct Peer {
    pub name: &'static str,
    pub home: Home,
}

/// In the order of the reports' columns.
pub const PEERS: [Peer; 11] = [
    Peer { name: "rust", home: Home::Rust { version: "loop", kernels: loops::KERNELS } },
    Peer { name: "gemm", home: Home::Rust { version: "crate", kernels: gemm::KERNELS } },
    Peer { name: "numpy", home: Home::Environment },
    Peer { name: "numexpr", home: Home::Environment },
    Peer { name: "numba", home: Home::Environment },
    Peer { name: "jax", home: Home::Environment },
    Peer { name: "onnxruntime", home: Home::Environment },
    Peer { name: "torch", home: Home::Torch },
    Peer { name: "tinygrad", home: Home::Environment },
    Peer { name: c::COMPILERS[0], home: Home::C },
    Peer { name: c::COMPILERS[1], home: Home::C },
];

/// Runs one of the harness's scripts, which can import LaneVM's own Python package.
pub fn python_script(name: &str, threads: usize) -> Result<Command> {
    let mut command = python::Launcher::default().script(name, Home::Environment, threads)?;
    command.env("PYTHONPATH", python::package()?).env_remove("LANEVM_NUM_THREADS").env_remove("LANEVM_CACHE_DIR");
    // An installed package has its bytecode, so no timed process is to compile the sources again.
    command.env_remove("PYTHONDONTWRITEBYTECODE");
    Ok(command)
}

/// Starts that package as a peer is started.
pub fn python_host(threads: usize) -> Result<Worker> {
    let mut command = python_script("worker.py", threads)?;
    command.arg("lanevm");
    Worker::spawn(command)?.greet()
}

/// Starts the peers that the command line asks for. An error is the reason why that one is absent.
pub fn start(options: &Options) -> Vec<(&'static str, Result<Worker>)> {
    let Some(names) = &options.peers else { return Vec::new() };
    let wanted = PEERS.iter().filter(|peer| names.is_empty() || names.iter().any(|name| name == peer.name));
    let mut python = python::Launcher::default();
    let ourselves = |peer: &Peer| Ok(Worker::command(&std::env::current_exe()?, Some(peer.name), options));
    let mut command = |peer: &Peer| match peer.home {
        Home::Rust { .. } => ourselves(peer),
        Home::C => c::Compiled::version(peer.name).and_then(|_| ourselves(peer)),
        Home::Environment | Home::Torch => python.command(peer, options.threads()),
    };
    let commands: Vec<_> = wanted.map(|peer| (peer.name, command(peer))).collect();
    // Some libraries size their pools by the cores that they see, whatever they are told.
    let _confined = Confinement::to(options.threads());
    let spawned: Vec<_> = commands.into_iter().map(|(name, command)| (name, command.and_then(Worker::spawn))).collect();
    spawned.into_iter().map(|(name, worker)| (name, worker.and_then(Worker::greet))).collect()
}
