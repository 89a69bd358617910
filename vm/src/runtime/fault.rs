//! Why an engine stopped early, and the error that the host gets for it.

use super::{Brakes, Frame};
use crate::error::{Error, ErrorKind};
use crate::program::Program;
use lanevm_isa::{StmtId, StmtKind, text, walk};

/// A failed subscript, `TRIM` or `ASSERT`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Fault {
    pub stmt: StmtId,
    /// The first subscript that is out of range; otherwise 0.
    pub axis: u8,
    /// That subscript, or the length of the `TRIM`; otherwise 0.
    pub value: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stop {
    /// The first fault that running in order would meet, among the iterations that were asked for.
    Fault(Fault),
    /// A [stop flag](Frame::stop_flags) was set.
    Interrupted,
}

impl Stop {
    #[cold]
    pub(super) fn into_error(self, program: &Program, frame: &Frame, brakes: &Brakes, timed_out: bool) -> Error {
        let name = program.name();
        match (self, brakes.timeout) {
            (Stop::Fault(fault), _) => fault.into_error(program, frame),
            (Stop::Interrupted, Some(timeout)) if timed_out => {
                Error::new(ErrorKind::Timeout, format!("`{name}` was stopped at its timeout of {timeout:?}"))
            }
            (Stop::Interrupted, _) => cancelled(program),
        }
    }
}

fn cancelled(program: &Program) -> Error {
    Error::new(ErrorKind::Cancelled, format!("`{}` was cancelled", program.name()))
}

impl Fault {
    fn into_error(self, program: &Program, frame: &Frame) -> Error {
        let Fault { stmt: id, axis, value } = self;
        let code = program.code();
        let mut found = None;
        walk(&code.body, &mut |stmt| found = found.or((stmt.id == frame.plan.origin(id)).then_some(stmt)));
        let stmt = found.expect("engines report statements of the program");
        let size = |buf| frame.extent(frame.plan.layout(buf).shape[usize::from(axis)]);
        let (kind, cause) = match (&stmt.kind, stmt.access()) {
            (StmtKind::Assert { message, .. }, _) => (ErrorKind::Assertion, format!("assertion failed: {message}")),
            (&StmtKind::Trim { buf, .. }, _) => {
                let (name, size) = (&code[buf].name, size(buf));
                (ErrorKind::OutOfRange, format!("cannot trim `{name}` to {value}: its first axis has size {size}"))
            }
            (_, access) => {
                let buf = access.expect("only accesses, TRIM and ASSERT fail").buf;
                let (name, size, text) = (&code[buf].name, size(buf), text::print_statement(code, stmt));
                let cause = format!("index {value} is out of range for axis {axis} of `{name}`, which has size {size}");
                (ErrorKind::OutOfRange, format!("{cause}, in `{text}`"))
            }
        };
        Error::new(kind, format!("`{}`, line {}: {cause}", program.name(), stmt.line)).at_line(stmt.line)
    }
}
