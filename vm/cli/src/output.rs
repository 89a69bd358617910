//! Writes to standard output, or to the file of `-o`.

use crate::options::RunOptions;
use crate::progress;
use crate::source::has_extension;
use crate::stored::SAMPLE_RATE;
use anyhow::{Context, Result, bail};
use lanevm::{Array, files};
use std::fmt::Display;
use std::io::{self, BufWriter, Write};

/// Prints `text` and ends the line. A reader that has left, as `head` does, has had all that it wants.
pub fn print(text: impl Display) -> Result<()> {
    let mut output = BufWriter::new(io::stdout().lock());
    match writeln!(output, "{text}").and_then(|()| output.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

/// Saves or prints what `--emit` asks for.
pub fn listing(text: &str, options: &RunOptions) -> Result<()> {
    match &options.output {
        Some(path) => Ok(files::replace(path, text.as_bytes())?),
        None => print(text.trim_end()),
    }
}

/// The rate to add to the results, if they go to a sound and none of them is its rate. `heard` has those of the inputs.
pub fn sample_rate(
    mut results: impl Iterator<Item = impl AsRef<str>>,
    heard: &[i64],
    options: &RunOptions,
) -> Result<Option<i64>> {
    let is_sound = options.output.as_ref().is_some_and(|path| has_extension(path, "wav"));
    match (options.sample_rate, heard) {
        _ if !is_sound => Ok(None),
        (Some(given), _) => Ok(Some(given.into())),
        _ if results.any(|name| name.as_ref() == SAMPLE_RATE) => Ok(None),
        (None, [one, other, ..]) => {
            bail!("the inputs have sample rates of {one} and {other}; choose one with --sample-rate")
        }
        (None, _) => Ok(heard.first().copied()),
    }
}

/// Saves the results, or prints them: a lone one bare, several with their names.
pub fn deliver(results: &[(&str, &Array)], sample_rate: Option<i64>, options: &RunOptions) -> Result<()> {
    match (results, &options.output) {
        (_, Some(path)) => {
            let rate = sample_rate.map(|rate| Array::from(vec![rate]));
            let arrays: Vec<_> = results.iter().copied().chain(rate.iter().map(|rate| (SAMPLE_RATE, rate))).collect();
            Ok(progress::during(format!("writing {}", path.display()), || options.files().save(path, &arrays))?)
        }
        ([(_, array)], None) => print(array),
        (_, None) => results.iter().try_for_each(|(name, array)| {
            let text = array.to_string();
            print(format_args!("{name} ={}{text}", if text.contains('\n') { '\n' } else { ' ' }))
        }),
    }
}
