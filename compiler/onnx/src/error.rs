//! Why a model cannot be loaded or read.

use lanevm_graph::GraphError;

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// The class of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// A file cannot be read, or is damaged.
    File,
    /// Its files hold more than the limit.
    TooLarge,
    /// The model breaks ONNX's rules.
    Invalid,
    /// The model needs something that is not implemented.
    Unsupported,
    /// A size or a value must be known before the launch, and is not.
    Unknown,
    /// Element types do not agree.
    Type,
    /// Shapes or axes do not agree.
    Shape,
}

/// A message that names the cause, and the node if there is one.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    /// The class of the error.
    pub cause: Cause,
    pub(crate) message: String,
}

impl Error {
    /// This error, as one that arose in `place`.
    pub(crate) fn within(self, place: impl std::fmt::Display) -> Error {
        Error { message: format!("{place}: {}", self.message), ..self }
    }
}

impl From<&GraphError> for Error {
    fn from(error: &GraphError) -> Error {
        let cause = match error.cause {
            lanevm_graph::Cause::Spelling => Cause::Invalid,
            lanevm_graph::Cause::Type => Cause::Type,
            lanevm_graph::Cause::Shape => Cause::Shape,
        };
        Error { cause, message: error.to_string() }
    }
}

/// An [`Error`] of the given cause with a formatted message.
macro_rules! error {
    ($cause:ident, $($message:tt)*) => {
        $crate::Error { cause: $crate::Cause::$cause, message: format!($($message)*) }
    };
}

/// Returns such an error.
macro_rules! fail {
    ($($error:tt)*) => {
        return Err($crate::error::error!($($error)*))
    };
}

/// Returns such an error unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($error:tt)*) => {
        match $condition {
            true => {}
            false => $crate::error::fail!($($error)*),
        }
    };
}

pub(crate) use {ensure, error, fail};
