//! Measures LaneVM kernels, writes reports, and catches regressions.
//!
//! A program that hands its own [`Suite`]s to [`run`] gets every flag and report of `lanevm-bench`. Make it a `[[bench]]`
//! target with `harness = false`, or any binary:
//!
//! ```no_run
#![doc = include_str!("../examples/custom.rs")]
//! ```
//!
//! The default feature `count-allocations` installs a global allocator, which counts only outside timed runs. A program
//! with an allocator of its own turns the feature off, and its reports then have no allocation figures.

mod allocator;
mod app;
mod ballast;
mod baseline;
mod benchmark;
mod case;
mod data;
mod fresh;
mod machine;
mod measure;
mod network;
mod options;
mod peers;
mod profile;
mod report;
mod results;
mod select;
mod session;
mod stats;
mod suites;
mod sweep;
mod training;
mod twin;
mod verdict;
mod worker;
mod workload;

pub use app::run;
pub use benchmark::{Benchmark, Result, Suite};
pub use suites::suites;

#[cfg(doctest)]
#[doc = include_str!("../../docs/benchmarks.md")]
struct Manual;
