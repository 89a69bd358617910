//! LaneVM's errors as the exceptions of `lanevm._errors`.

use lanevm::ErrorKind;
use pyo3::prelude::*;

/// An exception of the class named `class`.
#[cold]
pub fn exception(py: Python, class: &str, message: impl ToString, line: Option<u32>) -> PyErr {
    let make = || {
        let exception = py.import("lanevm._errors")?.getattr(class)?.call1((message.to_string(),))?;
        exception.setattr("line", line).map(|()| PyErr::from_value(exception))
    };
    make().unwrap_or_else(|error| error)
}

#[cold]
pub fn convert(py: Python, error: lanevm::Error) -> PyErr {
    let class = match error.kind() {
        ErrorKind::Program => "ProgramError",
        ErrorKind::Argument => "ArgumentError",
        ErrorKind::Type => "DTypeError",
        ErrorKind::Shape => "ShapeError",
        ErrorKind::OutOfRange => "OutOfRangeError",
        ErrorKind::Assertion => "AssertError",
        ErrorKind::Memory => "OutOfMemoryError",
        ErrorKind::Timeout => "TimedOutError",
        ErrorKind::Cancelled => "CancelledError",
        ErrorKind::Unsupported => "UnsupportedError",
        ErrorKind::File => "FileError",
        _ => "Error",
    };
    exception(py, class, &error, error.line())
}

/// Returns an exception of the given class with a formatted message.
macro_rules! raise {
    ($py:expr, $class:ident, $($message:tt)*) => {
        return Err($crate::errors::exception($py, stringify!($class), format_args!($($message)*), None))
    };
}

pub(crate) use raise;
