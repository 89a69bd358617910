//! Writes to standard output, or to the file of `-o`.

use anyhow::{Context, Result};
use lanevm::{Array, files};
use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::path::Path;

/// Prints `text` and ends the line. A reader that has left, as `head` does, has had all that it wants.
pub fn print(text: impl Display) -> Result<()> {
    let mut output = BufWriter::new(io::stdout().lock());
    match writeln!(output, "{text}").and_then(|()| output.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

/// Saves the results, or prints them: a lone one bare, several with their names.
pub fn deliver(results: &[(&str, &Array)], path: Option<&Path>) -> Result<()> {
    match (results, path) {
        (_, Some(path)) => Ok(files::save(path, results)?),
        ([(_, array)], None) => print(array),
        (_, None) => results.iter().try_for_each(|(name, array)| {
            let text = array.to_string();
            print(format_args!("{name} ={}{text}", if text.contains('\n') { '\n' } else { ' ' }))
        }),
    }
}
