//! A benchmark as the harness sees it, whoever defined it.

use crate::data::{Data, Tolerance};
use anyhow::Result;
use lanevm::VmBuilder;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::time::{Duration, Instant};

/// Runs a given number of operations. The loop is inside, so that no indirect call is added to each.
pub type Runner<'a> = Box<dyn FnMut(u64) -> Result<()> + 'a>;

pub fn repeat<'a, T, E>(mut operation: impl FnMut() -> Result<T, E> + 'a) -> Runner<'a>
where
    anyhow::Error: From<E>,
{
    Box::new(move |count| {
        for _ in 0..count {
            std::hint::black_box(&operation()?);
        }
        Ok(())
    })
}

/// Something that can be timed, here or in another process.
pub trait Timed {
    /// The nanoseconds that each of `batches` runs of `operations` operations took.
    fn time(&mut self, operations: u64, batches: usize) -> Result<Vec<f64>>;
}

impl Timed for Runner<'_> {
    fn time(&mut self, operations: u64, batches: usize) -> Result<Vec<f64>> {
        let batch = |_| {
            let start = Instant::now();
            self(operations)?;
            Ok(start.elapsed().as_nanos() as f64)
        };
        (0..batches).map(batch).collect()
    }
}

/// A benchmark that has been set up.
pub trait Subject {
    fn runner(&mut self) -> Runner<'_>;

    /// What times it, if it runs in another process or has work between its operations that is not to be timed.
    fn timer(&mut self) -> Option<Box<dyn Timed + '_>> {
        None
    }

    /// Judges the result of the first operation.
    fn check(&mut self) -> Result<()>;

    /// The cold compile time and the engine, if the harness did the compiling.
    fn compiled(&self) -> Option<(Duration, String)> {
        None
    }

    /// The same work for a peer, with the arrays as they were at the start.
    fn task(&mut self) -> Result<Option<Task<'_>>> {
        Ok(None)
    }

    fn teardown(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}

/// What a peer must compute.
pub struct Task<'a> {
    /// The name under which each peer knows the computation.
    pub kernel: &'a str,
    pub data: &'a mut Data,
    pub expected: &'a [u8],
    pub tolerance: Tolerance,
}

/// The error of a function that LaneVM has declined to compile, as it may. That is reported, but fails no run.
#[derive(Debug)]
pub struct Refusal(pub String);

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Refusal {}

/// What one operation does, from which rates follow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Work {
    pub elements: Option<u64>,
    /// Read and written, counting each array once.
    pub bytes: Option<u64>,
    pub flops: Option<u64>,
}

pub type Setup = Box<dyn Fn(VmBuilder) -> Result<Box<dyn Subject>>>;

pub struct Case {
    pub name: String,
    pub work: Work,
    /// Overrides `--threads`.
    pub threads: Option<usize>,
    /// The part of `--time` that it gets.
    pub time_share: f64,
    /// Whether it takes so long that it runs only when a filter names it.
    pub on_request: bool,
    /// Whether it runs only beside the Python peers, in their environment.
    pub needs_python: bool,
    pub setup: Setup,
}

/// A benchmark that has been set up, has run once, and has passed its check.
pub struct Ready {
    pub subject: Box<dyn Subject>,
    pub first: Duration,
}

impl Case {
    pub fn new(name: impl Into<String>, setup: impl Fn(VmBuilder) -> Result<Box<dyn Subject>> + 'static) -> Case {
        Case {
            name: name.into(),
            work: Work::default(),
            threads: None,
            time_share: 1.0,
            on_request: false,
            needs_python: false,
            setup: Box::new(setup),
        }
    }

    pub fn prepare(&self, settings: &VmBuilder) -> Result<Ready> {
        let settings = self.threads.map_or_else(|| settings.clone(), |threads| settings.clone().threads(threads));
        let mut subject = (self.setup)(settings)?;
        let start = Instant::now();
        let ran = subject.runner()(1);
        let first = start.elapsed();
        match ran.and_then(|()| subject.check()) {
            Ok(()) => Ok(Ready { subject, first }),
            Err(error) => {
                // The first failure is the one to report.
                let _ = subject.teardown();
                Err(error)
            }
        }
    }
}
