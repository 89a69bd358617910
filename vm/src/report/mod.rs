//! Tells how a kernel's loops and accesses will run, and why.

#![cfg_attr(not(feature = "serde"), allow(dead_code, reason = "some facts are only serialised"))]

mod gather;
mod text;

use crate::compiled::Variant;
use crate::data::Args;
use crate::error::Result;
use crate::kernel::Kernel;
use crate::program::Program;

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
    steps: Vec<Step>,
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
        Report::of(self.program(), &self.compiled.general)
    }

    /// How a launch on `args` would run. That differs from [`report`](Self::report) if their sizes make some loop short,
    /// or fail a test that the general schedule rests on.
    ///
    /// # Errors
    /// If the arguments do not suit the signature.
    pub fn report_for<'a>(&self, args: impl Args<'a>) -> Result<Report> {
        Ok(Report::of(self.program(), args.lend(|args| self.variant_for(args))?))
    }
}

impl Report {
    fn of(program: &Program, Variant { launch, code, .. }: &Variant) -> Report {
        let source = gather::Statements::of(program.code());
        Report {
            version: FORMAT_VERSION,
            program: program.name().into(),
            engine: code.engine().to_string(),
            signature: gather::signature(program, &launch.plan),
            steps: gather::steps(&source, &launch.plan),
            statements: gather::statements(&source, &launch.plan),
        }
    }
}

/// A change to a loop that the optimiser wanted.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
struct Step {
    line: u32,
    step: &'static str,
    /// The name with its figures.
    text: String,
    applied: bool,
    /// Why it was not legal.
    reason: Option<String>,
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
    Index {
        /// `checked`; `loop`, if the loop's main copy has no check; or `settled`, by a proof or at launch.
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
