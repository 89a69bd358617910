//! Writes to standard output, or to the file of `-o`.

use crate::options::RunOptions;
use crate::progress;
use crate::source::has_extension;
use crate::stored::SAMPLE_RATE;
use anyhow::{Context, Result, bail};
use lanevm::{Array, files};
use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

/// Prints `text` and ends the line. A reader that has left, as `head` does, has had all that it wants.
pub fn print(text: impl Display) -> Result<()> {
    let mut output = BufWriter::new(io::stdout().lock());
    match writeln!(output, "{text}").and_then(|()| output.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

/// Refuses to put statistics or a listing in the place of a file that the command reads or saves its results in.
pub fn check_targets(mut read: Vec<PathBuf>, options: &RunOptions) -> Result<()> {
    let (flag, target) = match (&options.stats, options.emit) {
        (Some(stats), _) => {
            read.extend(options.output.clone());
            ("--stats", Some(stats))
        }
        (None, stage) => ("--emit", stage.and(options.output.as_ref())),
    };
    let resolve = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
    match target.filter(|target| target.is_file() || !target.exists()) {
        Some(target) if read.iter().any(|path| resolve(path) == resolve(target)) => {
            bail!("{flag} would replace {}, which the command also uses; name another file", target.display())
        }
        _ => Ok(()),
    }
}

/// Saves or prints what `--emit` asks for.
pub fn listing(text: &str, options: &RunOptions) -> Result<()> {
    match &options.output {
        Some(path) => Ok(files::replace(path, text.as_bytes())?),
        None => print(text.trim_end()),
    }
}

/// The rate of the sound that the results go to, if any, unless one of them is to be its rate. `heard` has those of the inputs.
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
            let kept = results.iter().copied().filter(|(name, _)| rate.is_none() || *name != SAMPLE_RATE);
            let arrays: Vec<_> = kept.chain(rate.iter().map(|rate| (SAMPLE_RATE, rate))).collect();
            Ok(progress::during(format!("writing {}", path.display()), || options.files().save(path, &arrays))?)
        }
        ([(_, array)], None) => print(array),
        (_, None) => results.iter().try_for_each(|(name, array)| {
            let text = array.to_string();
            print(format_args!("{name} ={}{text}", if text.contains('\n') { '\n' } else { ' ' }))
        }),
    }
}
