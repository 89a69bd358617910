//! The text form: the assembler and the printer. `docs/isa.md` is its reference.

mod error;
mod lexer;
mod literal;
mod lower;
mod parse;
mod print;
mod syntax;

pub use error::AssembleError;
pub use literal::{parse_literal, print_literal};
pub use print::{print, print_access, print_index, print_size, print_statement};

use crate::Program;

/// Assembles and verifies a program.
///
/// # Errors
/// A mistake in the text, and where it stands.
pub fn assemble(source: &str) -> Result<Program, AssembleError> {
    assemble_within(source, crate::DEFAULT_STATEMENTS)
}

/// As [`assemble`], but stops once the text, or what its calls add, has more than `most` statements.
///
/// # Errors
/// As [`assemble`].
pub fn assemble_within(source: &str, most: usize) -> Result<Program, AssembleError> {
    let source = source.strip_prefix('\u{feff}').unwrap_or(source);
    lower::lower(source, most).map_err(|fault| AssembleError::new(source, *fault))
}
