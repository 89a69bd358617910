//! Steps as values, and the reasons for which one is refused.

use crate::reason::{self, Reason};
use lanevm_isa::StmtId;
use serde::{Deserialize, Serialize};
use std::fmt;

/// A change to one loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    /// The loop, by its number in the program as it then stands.
    pub at: StmtId,
    /// What is done to it.
    pub change: Change,
}

/// What a step does. The module of that name in `steps` has its legality test and its rewrite.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Change {
    /// Makes constants of the small sizes that the loop depends on, if a test at launch finds them so.
    Specialise,
    /// Computes the registers that the loop counts up from its index instead.
    Induction,
    /// Turns a plain loop into a `LOOP.PAR`.
    Parallelise,
    /// Adds a `LOOP.PAR` that runs instead if a test where the loop is entered finds no conflict.
    Version,
    /// Keeps the elements that every iteration updates in registers.
    KeepInRegister,
    /// Hands an element that one iteration stores, and the next loads, on in a register.
    CarryInRegister,
    /// Finds the best value and its place by two reductions.
    ArgReduce,
    /// Turns a best value that a comparison keeps into reductions.
    Extremum,
    /// Adds a copy without some checks, which runs instead if a test before the loop finds that they will pass.
    Pretest,
    /// Runs the iterations in the opposite order.
    Reverse,
    /// Runs the iterations near the ends in loops of their own, so that those between need not test their index.
    Peel,
    /// Merges the loop with the one inside it.
    Collapse,
    /// Exchanges the loop with the one inside it.
    Interchange,
    /// Tiles the loop inside this one, and copies the operands that all iterations of this one read into panels.
    Tile,
    /// Runs several iterations side by side, in one copy of the loops inside.
    UnrollAndJam {
        /// The number of iterations.
        factor: u8,
        /// By how many iterations of the inner loop each lags behind the one before.
        skew: u8,
    },
    /// Replaces a short loop by its iterations, statement by statement.
    Unroll,
    /// Cuts the loop in two, before the statement at this position in its body.
    Split(usize),
    /// Moves the work that does not depend on earlier iterations into a `LOOP.PAR`, a block at a time.
    Distribute,
    /// Joins the loop with the next one.
    Fuse,
}

impl Change {
    /// The name in a report.
    pub fn name(self) -> &'static str {
        match self {
            Change::Specialise => "specialise",
            Change::Induction => "substitute induction variables",
            Change::Parallelise => "parallelise",
            Change::Version => "version",
            Change::KeepInRegister => "keep in a register",
            Change::CarryInRegister => "carry in a register",
            Change::ArgReduce => "arg-reduce",
            Change::Extremum => "reduce a running extremum",
            Change::Pretest => "test before the loop",
            Change::Reverse => "reverse",
            Change::Peel => "peel",
            Change::Collapse => "collapse",
            Change::Interchange => "interchange",
            Change::Tile => "tile",
            Change::UnrollAndJam { skew: 0, .. } => "unroll and jam",
            Change::UnrollAndJam { .. } => "skew",
            Change::Unroll => "unroll",
            Change::Split(_) => "split",
            Change::Distribute => "distribute",
            Change::Fuse => "fuse",
        }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Change::UnrollAndJam { factor, skew: 0 } => write!(f, "{} by {factor}", self.name()),
            Change::UnrollAndJam { factor, skew } => write!(f, "skew by {skew}, with {factor} iterations side by side"),
            _ => f.write_str(self.name()),
        }
    }
}

/// Why a step is not legal.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum Refusal {
    /// The register of this name is a recurrence.
    #[error("each iteration needs the `{0}` of the one before")]
    Carries(String),
    /// The loop writes the register of this name, and never reads it.
    #[error("the last iteration that writes `{0}` decides its value")]
    LastValue(String),
    /// The register of this name holds a float sum or product.
    #[error("the order of the float reduction into `{0}` would change")]
    Reorders(String),
    /// The accesses on these two lines depend on each other.
    #[error("line {0} may write an element that line {1} uses in another iteration")]
    Conflict(u32, u32),
    /// The statement on this line may fail.
    #[error("line {0} may fail, and the first error must stay the first")]
    MayFail(u32),
    /// The loop does not have the form that the step needs.
    #[error("{0}")]
    Form(#[serde(deserialize_with = "reason::deserialize")] Reason),
}

/// A step that the cost model asked for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Decision {
    /// The loop of the source that it concerns.
    pub at: StmtId,
    /// What was asked for.
    pub change: Change,
    /// Why that was not done, if it was not.
    pub refusal: Option<Refusal>,
}
