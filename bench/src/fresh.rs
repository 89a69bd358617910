//! Operations that are each a process of their own.

use crate::case::{Runner, Timed, repeat};
use crate::machine::output;
use anyhow::{Context, Result};
use std::process::Command;
use std::time::Instant;

pub enum Fresh {
    /// The process is timed from its start to its end.
    Whole(Command),
    /// The process times a part of itself, and prints the nanoseconds.
    Part(Command),
}

impl Fresh {
    fn once(&mut self) -> Result<f64> {
        let start = Instant::now();
        match self {
            Fresh::Whole(command) => output(command).map(|_| start.elapsed().as_nanos() as f64),
            Fresh::Part(command) => output(command)?.parse().context("the process printed no time"),
        }
    }

    pub fn runner(&mut self) -> Runner<'_> {
        repeat(|| self.once())
    }
}

impl Timed for &mut Fresh {
    fn time(&mut self, operations: u64, batches: usize) -> Result<Vec<f64>> {
        (0..batches).map(|_| (0..operations).map(|_| self.once()).sum()).collect()
    }
}
