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
    let source = source.strip_prefix('\u{feff}').unwrap_or(source);
    lower::lower(source).map_err(|fault| AssembleError::new(source, *fault))
}
