//! Contenders in other processes: the peers, another build of the harness, and this one under the profiler.

mod client;
mod protocol;
mod server;

pub use client::{Turn, Worker};
pub use server::serve;
