//! Why a file cannot be read or written.

use crate::error::{Error, ErrorKind};
use std::collections::TryReserveError;
use std::io;
use std::path::Path;

/// An error without the file's name, which the public functions add.
#[derive(Debug)]
pub(super) struct Fault {
    kind: ErrorKind,
    cause: String,
    /// Whether it is only that a pipe's reader has left.
    pub is_closed_pipe: bool,
}

impl Fault {
    pub fn new(cause: impl Into<String>) -> Fault {
        Fault { kind: ErrorKind::File, cause: cause.into(), is_closed_pipe: false }
    }

    pub fn unsupported(cause: impl Into<String>) -> Fault {
        Fault { kind: ErrorKind::Unsupported, ..Fault::new(cause) }
    }

    pub fn memory(cause: impl Into<String>) -> Fault {
        Fault { kind: ErrorKind::Memory, ..Fault::new(cause) }
    }

    pub fn in_array(self, name: &str) -> Fault {
        Fault { cause: format!("array `{name}`: {}", self.cause), ..self }
    }

    pub fn during(self, verb: &str, path: &Path) -> Error {
        Error::new(self.kind, format!("cannot {verb} {}: {}", path.display(), self.cause))
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Fault {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => Fault::new("it is cut short"),
            io::ErrorKind::OutOfMemory => Fault::memory(NO_MEMORY),
            kind => Fault { is_closed_pipe: kind == io::ErrorKind::BrokenPipe, ..Fault::new(error.to_string()) },
        }
    }
}

const NO_MEMORY: &str = "the system cannot allocate the memory that it takes";

impl From<TryReserveError> for Fault {
    fn from(_: TryReserveError) -> Fault {
        Fault::memory(NO_MEMORY)
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Fault {
        Fault { kind: error.kind(), ..Fault::new(error.to_string()) }
    }
}

/// Names for a message, which stays short however many there are.
pub(super) fn listed(names: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 12;
    let shown: Vec<String> =
        names.iter().take(SHOWN).map(|name| format!("`{}`", name.as_ref().escape_debug())).collect();
    match names.len() {
        0 => "nothing".into(),
        1..=SHOWN => shown.join(", "),
        count => format!("{} and {} more", shown.join(", "), count - SHOWN),
    }
}
