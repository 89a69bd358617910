//! Why an engine stopped early, and the error that the host gets for it.

use super::{Brakes, Frame};
use crate::error::{Error, ErrorKind};
use crate::program::Program;
use lanevm_isa::{Buf, Draft, StmtId, StmtKind, text, walk};

/// A statement that has failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Fault {
    pub stmt: StmtId,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    /// The first subscript that is out of range, the index of an `INDEX` or the length of a `TRIM`, with the size that it
    /// was held against. For an `ASSERT`, all are 0.
    Check { axis: u8, value: i64, size: i64 },
    /// A dynamic buffer cannot have its sizes.
    Declaration(Buf, Refusal),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    Negative {
        axis: u8,
        size: i64,
    },
    TooLarge,
    /// A view of `len` elements does not lie within the `room` of what it views.
    Misfit {
        len: i64,
        offset: i64,
        room: i64,
    },
    /// The memory limit has only `left` bytes for it.
    Limit {
        bytes: usize,
        left: usize,
    },
    /// The system has refused the memory.
    System {
        bytes: usize,
    },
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
    pub fn check(stmt: StmtId, axis: u8, [value, size]: [i64; 2]) -> Fault {
        Fault { stmt, cause: Cause::Check { axis, value, size } }
    }

    fn into_error(self, program: &Program, frame: &Frame) -> Error {
        let code = program.code();
        let mut found = None;
        walk(&code.body, &mut |stmt| found = found.or((stmt.id == frame.plan.origin(self.stmt)).then_some(stmt)));
        let stmt = found.expect("engines report statements of the program");
        let (kind, cause) = match (self.cause, &stmt.kind) {
            (Cause::Declaration(buf, refusal), _) => refusal.describe(frame, buf),
            (_, StmtKind::Assert { message, .. }) if code.source.is_some() => (ErrorKind::Assertion, message.clone()),
            (_, StmtKind::Assert { message, .. }) => (ErrorKind::Assertion, format!("assertion failed: {message}")),
            (Cause::Check { value, size, .. }, StmtKind::Subscript { what, .. }) => {
                (ErrorKind::OutOfRange, format!("index {value} is out of range for {what}, whose size is {size}"))
            }
            (Cause::Check { value, size, .. }, &StmtKind::Trim { buf, .. }) => {
                let name = &code[buf].name;
                (ErrorKind::OutOfRange, format!("cannot trim `{name}` to {value}: its first axis has size {size}"))
            }
            (Cause::Check { axis, value, size }, _) => {
                let name = &code[stmt.access().expect("no other statement has a check").buf].name;
                let cause = format!("index {value} is out of range for axis {axis} of `{name}`, which has size {size}");
                let quote = code.source.is_none().then(|| format!(", in `{}`", text::print_statement(code, stmt)));
                (ErrorKind::OutOfRange, cause + &quote.unwrap_or_default())
            }
        };
        Error::new(kind, format!("{}line {}: {cause}", origin(code), stmt.line)).at_line(stmt.line)
    }
}

/// What a message says before a line number.
fn origin(code: &Draft) -> String {
    match code.source.as_deref() {
        None => format!("`{}`, ", code.name),
        Some("") => String::new(),
        Some(file) => format!("{file}, "),
    }
}

impl Refusal {
    fn describe(self, frame: &Frame, buf: Buf) -> (ErrorKind, String) {
        let (code, layout) = (&frame.plan.code, frame.plan.layout(buf));
        let (name, root) = (&code[buf].name, &code[layout.root].name);
        match self {
            Refusal::Negative { axis, size } => {
                (ErrorKind::Shape, format!("the size of axis {axis} of `{name}` is negative: {size}"))
            }
            Refusal::TooLarge => (ErrorKind::Memory, format!("the sizes of `{name}` are beyond any memory limit")),
            Refusal::Misfit { len, offset, room } => {
                let of = &code[layout.within.unwrap_or(buf)].name;
                let cause =
                    format!("the view `{name}` takes {len} elements from offset {offset}, but `{of}` has {room}");
                (ErrorKind::Shape, cause)
            }
            Refusal::Limit { bytes, left } => {
                (ErrorKind::Memory, super::memory::over_limit(root, bytes, left, frame.binding.grant.limit))
            }
            Refusal::System { bytes } => {
                (ErrorKind::Memory, format!("the system cannot allocate {bytes} bytes for `{root}`"))
            }
        }
    }
}
