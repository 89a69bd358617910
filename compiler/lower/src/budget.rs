//! Counts the work of lowering against the limit on statements, and polls for a request to stop.

use lanevm_graph::Effort;
use lanevm_isa::{VerifyError, stop, too_large};
use std::cell::Cell;

/// The steps that may be planned for each statement that is allowed. A view is a step that becomes no statement, and a
/// stage is planned again when its loops are cut, split or reordered, and when a temporary turns out too large.
const STEPS_PER_STATEMENT: usize = 8;

/// Once it is used up it stays so. A pass may then cut its work short in any way, since its caller calls
/// [`check`](Self::check) before anything reads the outcome.
pub(crate) struct Budget {
    statements: usize,
    /// The most that may pack constants at once.
    pub threads: usize,
    steps: Cell<usize>,
    /// Has the arithmetic on long formulas.
    effort: Effort,
}

impl Budget {
    pub fn new(statements: usize) -> Budget {
        Budget { statements, threads: 1, steps: Cell::new(0), effort: Effort::start() }
    }

    pub fn with_threads(self, threads: usize) -> Budget {
        Budget { threads, ..self }
    }

    /// Counts `steps`, and says whether the work may go on.
    pub fn spend(&self, steps: usize) -> bool {
        self.steps.set(self.steps.get().saturating_add(steps));
        (self.steps.get() / STEPS_PER_STATEMENT).saturating_add(self.effort.spent()) <= self.statements
            && stop::check().is_ok()
    }

    /// Whether the work may go on, now that the program has at least this many statements.
    pub fn admits(&self, statements: usize) -> bool {
        self.spend(if statements > self.statements { usize::MAX } else { 0 })
    }

    pub fn check(&self) -> Result<(), VerifyError> {
        stop::check()?;
        if self.spend(0) { Ok(()) } else { Err(VerifyError { line: 0, message: too_large(self.statements) }) }
    }
}
