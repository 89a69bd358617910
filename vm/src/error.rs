//! The one error type of the API.

/// The result of any fallible call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The class of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Assembly text, bytecode or an expression is not a valid program.
    Program,
    /// An argument is missing, unknown, repeated, or read-only where the program writes.
    Argument,
    /// A value has the wrong element type.
    Type,
    /// Shapes do not agree, or a size is negative or cannot be computed.
    Shape,
    /// A subscript, or the length of a `TRIM`, is out of range.
    OutOfRange,
    /// An `ASSERT` failed.
    Assertion,
    /// More memory is needed than the limit or the system allows.
    Memory,
    /// The launch ran past its timeout.
    Timeout,
    /// The launch was stopped through its [`CancelToken`](crate::CancelToken).
    Cancelled,
    /// This build or this machine cannot do what was asked.
    Unsupported,
    /// A file cannot be read or written, or is not in its format.
    File,
}

/// What went wrong, in a message that names the cause. The VM and its kernels stay usable after any error.
///
/// ```
/// use lanevm::{ErrorKind, Program};
///
/// let error = Program::parse(".program p\nADD x, y, 1").unwrap_err();
/// assert_eq!((error.kind(), error.line()), (ErrorKind::Program, Some(2)));
/// assert!(error.to_string().contains("`y`"));
/// ```
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", .0.message)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    line: Option<u32>,
    message: String,
}

impl Error {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Error {
        Error(Box::new(Details { kind, line: None, message: message.into() }))
    }

    pub(crate) fn at_line(mut self, line: u32) -> Error {
        self.0.line = Some(line);
        self
    }

    /// The class of the error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The line at fault, from 1. For a program that was not assembled from text, it is a line of the disassembly.
    pub fn line(&self) -> Option<u32> {
        self.0.line
    }
}

/// Returns an [`Error`] of the given kind with a formatted message.
macro_rules! fail {
    ($kind:ident, $($message:tt)*) => {
        return Err($crate::error::Error::new($crate::error::ErrorKind::$kind, format!($($message)*)))
    };
}

pub(crate) use fail;
