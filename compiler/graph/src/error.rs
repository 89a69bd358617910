//! The error of a tensor or an expression that has no meaning.

use std::fmt::Write;
use std::ops::Range;

/// The most characters of a line that are shown on each side of an error's start.
const CONTEXT: usize = 48;

/// The class of a [`GraphError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// Syntax, names, or the arguments of a call.
    Spelling,
    /// An operation is not defined for these types or numbers.
    Type,
    /// Shapes or axes do not agree.
    Shape,
}

/// A syntax, type or shape error. For an expression, the message ends with the line at fault and a caret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct GraphError {
    /// The class of the error.
    pub cause: Cause,
    /// The line at fault, if it is one of a file.
    pub line: Option<u32>,
    pub(crate) message: String,
}

/// How a message names a line of `file`, whose name may be empty.
pub fn place(file: &str, line: u32) -> String {
    format!("{file}{}line {line}", if file.is_empty() { "" } else { ", " })
}

/// Fails if the compilation has been told to [stop](lanevm_isa::stop).
pub(crate) fn check_stop() -> Result<(), GraphError> {
    lanevm_isa::stop::check().map_err(GraphError::spelling)
}

impl GraphError {
    pub(crate) fn spelling(message: impl Into<String>) -> GraphError {
        GraphError { cause: Cause::Spelling, line: None, message: message.into() }
    }

    pub(crate) fn types(message: impl Into<String>) -> GraphError {
        GraphError { cause: Cause::Type, line: None, message: message.into() }
    }

    pub(crate) fn shapes(message: impl Into<String>) -> GraphError {
        GraphError { cause: Cause::Shape, line: None, message: message.into() }
    }

    /// This error, placed at the bytes `span` of `source`.
    pub(crate) fn at(self, source: &str, span: Range<usize>) -> GraphError {
        let line = source[..span.start].matches('\n').count() + 1;
        let place = if source.trim_end().contains('\n') { format!(" (line {line})") } else { String::new() };
        GraphError { message: self.message + &place, ..self }.shown(source, span)
    }

    /// The same for the source of `file`.
    pub(crate) fn in_file(self, file: &str, source: &str, span: Range<usize>) -> GraphError {
        let line = source[..span.start].matches('\n').count() as u32 + 1;
        let message = format!("{}: {self}", place(file, line));
        GraphError { message, line: Some(line), ..self }.shown(source, span)
    }

    /// With the line of `source` that has `span`, and a caret under that.
    fn shown(self, source: &str, span: Range<usize>) -> GraphError {
        let (mut message, (before, after)) = (self.message, source.split_at(span.start));
        let before = before.rsplit('\n').next().unwrap_or_default();
        let after = after.split(['\r', '\n']).next().unwrap_or_default();

        let hidden = before.chars().count().saturating_sub(CONTEXT);
        let visible = |c: char| if c.is_control() { ' ' } else { c };
        let mut line = String::from(if hidden > 0 { "..." } else { "" });
        line.extend(before.chars().skip(hidden).map(visible));
        let indent = line.chars().count();
        line.extend(after.chars().take(CONTEXT).map(visible));
        let width = source[span].chars().count().min(line.chars().count() - indent).max(1);
        if after.chars().nth(CONTEXT).is_some() {
            line.push_str("...");
        }
        let _ = write!(message, "\n  {line}\n  {:indent$}{}", "", "^".repeat(width));
        GraphError { message, ..self }
    }
}
