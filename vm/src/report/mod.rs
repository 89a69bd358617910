//! Tells how a kernel's loops and accesses will run, and why.

#![cfg_attr(not(feature = "serde"), allow(dead_code, reason = "some facts are only serialised"))]

mod gather;
mod text;

use crate::kernel::Kernel;

/// The version of the serialised form. New fields do not change it.
const FORMAT_VERSION: u32 = 1;

/// A kernel's signature, and how each of its loops and accesses will run, and why.
///
/// `Display` gives the text of `lanevm check`, which is for people and may change. With the `serde` feature it
/// serialises to the stable form of `lanevm check --json`.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Report {
    version: u32,
    program: String,
    engine: String,
    signature: Vec<Argument>,
    statements: Vec<Row>,
}

impl Kernel {
    /// How this kernel will run on its engine.
    ///
    /// ```
    /// use lanevm::{Program, Vm};
    ///
    /// let running_sum = Vm::new().load(&Program::parse(
    ///     ".program running_sum
    ///      .inout x i32[n]
    ///      LOOP.PAR i, 1, n
    ///        LDG before, x[i-1]
    ///        RED.ADD x[i], before
    ///      END",
    /// )?)?;
    /// assert!(running_sum.report().to_string().contains("in order"));
    /// # Ok::<(), lanevm::Error>(())
    /// ```
    pub fn report(&self) -> Report {
        let (program, plan) = (self.program(), &self.compiled.hopeful.launch.plan);
        Report {
            version: FORMAT_VERSION,
            program: program.name().into(),
            engine: self.engine().to_string(),
            signature: gather::signature(program, plan),
            statements: gather::statements(program.code(), plan, self.compiled.hopeful.code.widths()),
        }
    }
}

#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
struct Argument {
    name: String,
    role: &'static str,
    dtype: &'static str,
    shape: Vec<String>,
    default: Option<String>,
    /// For an `.out` buffer.
    cleared: Option<bool>,
    text: String,
}

/// A statement of the source program.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
struct Place {
    line: u32,
    text: String,
}

#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
struct Row {
    #[cfg_attr(feature = "serde", serde(flatten))]
    place: Place,
    /// The number of blocks around it.
    depth: usize,
    #[cfg_attr(feature = "serde", serde(flatten))]
    facts: Facts,
    /// The facts in words, with their reasons.
    notes: Vec<String>,
}

#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize), serde(tag = "kind", rename_all = "lowercase"))]
enum Facts {
    Loop {
        parallel: bool,
        threaded: bool,
        lanes: bool,
        /// For a loop that has the lanes, on a native engine.
        vector_bits: Option<u32>,
        masked: bool,
        /// The line of the loop that this one has become part of. The other facts are then that loop's.
        collapsed_into: Option<u32>,
        conflict: Option<Conflict>,
        /// Whether its independence rests on a test at launch.
        launch_test: bool,
        /// The buffers that its iterations share through integer `RED`s.
        shared: Vec<String>,
    },
    If {
        masked: bool,
    },
    Access {
        buffer: String,
        pattern: &'static str,
        range: &'static str,
    },
    Local {
        cleared: bool,
    },
}

#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
struct Conflict {
    write: Place,
    other: Place,
}
