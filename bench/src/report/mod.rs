//! The reports, each of which is a function of a run's results.

pub mod console;
mod csv;
mod html;
mod markdown;
mod summary;
mod table;
mod units;

use crate::options::Options;
use crate::results::Run;
use anyhow::{Context, Result, ensure};
use std::io::{ErrorKind, Write};
use std::path::Path;
pub(crate) use summary::geometric_mean;
use summary::{conditions, peer_names, problems, roster, standing, standings};

fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Fails if a report could not be written.
pub fn check_paths(options: &Options) -> Result<()> {
    for file in [&options.json, &options.csv, &options.html, &options.markdown].into_iter().flatten() {
        ensure!(!file.is_dir(), "cannot write {}: it is a folder", file.display());
        ensure!(folder_of(file).is_dir(), "cannot write {}: its folder does not exist", file.display());
    }
    Ok(())
}

/// The runs that `--history` names. A folder may hold other JSON too, which is passed over with a warning.
pub fn history(options: &Options) -> Result<Vec<Run>> {
    let mut runs = Vec::new();
    for path in &options.history {
        let Ok(entries) = path.read_dir() else {
            runs.push(Run::read(path)?);
            continue;
        };
        let files = entries.flatten().map(|entry| entry.path());
        for file in files.filter(|file| file.extension().is_some_and(|extension| extension == "json")) {
            runs.extend(Run::read(&file).inspect_err(|error| eprintln!("warning: {error:#}")));
        }
    }
    Ok(runs)
}

pub fn write_files(run: &Run, history: Vec<Run>, options: &Options) -> Result<()> {
    write(&options.json, |_| Ok(serde_json::to_string_pretty(run)? + "\n"))?;
    write(&options.csv, |_| csv::render(run))?;
    write(&options.html, |_| Ok(html::render(run, history)))?;
    write(&options.markdown, |file| match std::fs::read_to_string(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(markdown::update("", run)),
        page => Ok(markdown::update(&page?, run)),
    })
}

fn write(file: &Option<impl AsRef<Path>>, render: impl FnOnce(&Path) -> Result<String>) -> Result<()> {
    let Some(file) = file.as_ref().map(AsRef::as_ref) else { return Ok(()) };
    let written = render(file).and_then(|text| Ok(std::fs::File::create(file)?.write_all(text.as_bytes())?));
    written.with_context(|| format!("cannot write {}", file.display()))
}
