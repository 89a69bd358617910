//! What the harness and a worker say to each other over the worker's standard input and output.
//!
//! Each message is a line of JSON, and arrays follow it as raw bytes. A worker speaks first, and then answers each
//! request. `--baseline` runs old builds as workers, so the messages for LaneVM's own benchmarks never change.

use crate::data::Slot;
use serde::{Deserialize, Serialize};

pub const VERSION: u32 = 1;

/// Starts the line of a reply, to tell it from whatever a benchmark prints.
pub const MARKER: &str = "@lanevm-bench ";

/// The name under which a worker serves LaneVM's own benchmarks.
pub const OURSELVES: &str = "lanevm";

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "do", rename_all = "lowercase")]
pub enum Request {
    /// Set up and check one of LaneVM's benchmarks.
    Open {
        id: String,
    },
    /// Set up a peer's kernel. The bytes of each slot follow. The reply has `variants`.
    Load {
        kernel: String,
        slots: Vec<Slot>,
    },
    /// Run a variant for the first time. The reply has `bytes`, and that many follow.
    Result {
        variant: usize,
    },
    /// The reply has `times_ns`, one for each batch.
    Time {
        variant: usize,
        operations: u64,
        batches: usize,
    },
    Close {},
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Reply {
    pub error: Option<String>,
    /// Why LaneVM's Python package has declined to compile the kernel.
    pub refusal: Option<String>,
    pub protocol: u32,
    pub version: String,
    /// The kernels, or the full names of the benchmarks, that the worker has.
    pub names: Vec<String>,
    pub variants: usize,
    /// The time of the kernel's first call, if that compiled it.
    pub compile_ns: Option<u64>,
    pub bytes: usize,
    pub times_ns: Vec<f64>,
}
