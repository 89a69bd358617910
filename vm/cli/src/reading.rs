//! The options that say how files are read, and how large they may be.

use crate::{hints, progress};
use clap::Args;
use lanevm::files::{BlankLines, Options};
use lanevm::{Limit, Limits};

#[derive(Args, Default)]
pub struct LimitOptions {
    /// Set a limit: nesting, statements, expression-depth, rank, memory or file-size
    #[arg(long = "limit", value_name = "NAME=N", value_parser = limit)]
    limits: Vec<(Limit, usize)>,
}

#[derive(Args, Default)]
pub struct Reading {
    #[command(flatten)]
    limits: LimitOptions,
    /// The character between a table's cells, or `tab` [default: told from the content]
    #[arg(long, value_name = "CHAR", value_parser = delimiter, help_heading = "Tables")]
    delimiter: Option<char>,
    /// The decimal mark in a table [default: told from the content]
    #[arg(long, value_name = "MARK", value_parser = [".", ","], help_heading = "Tables")]
    decimal_mark: Option<String>,
    /// The line that names a table's columns, or 0 for none [default: told from the content]
    #[arg(long, value_name = "LINE", help_heading = "Tables")]
    header_line: Option<usize>,
    /// The first line of a table's data, to leave out units or further rows of names
    #[arg(long, value_name = "LINE", help_heading = "Tables")]
    first_line: Option<usize>,
    /// The last line of a table to read, to leave out totals or notes
    #[arg(long, value_name = "LINE", help_heading = "Tables")]
    last_line: Option<usize>,
    /// Whether a table's empty rows are skipped, or are missing values [default: skip, but ask in a single column]
    #[arg(long, value_name = "MEANING", value_parser = ["skip", "missing"], help_heading = "Tables")]
    blank_lines: Option<String>,
}

impl Reading {
    pub fn limits(&self) -> Limits {
        self.limits.limits.iter().fold(Limits::new(), |limits, &(limit, value)| limits.with(limit, value))
    }

    pub fn files(&self) -> Options {
        let options = Options::new().limits(self.limits()).on_progress(progress::report);
        let options = options.on_warning(|message| progress::warn(&hints::with_flags(message)));
        let options = self.delimiter.into_iter().fold(options, Options::delimiter);
        let options = self.decimal_mark.iter().flat_map(|mark| mark.chars()).fold(options, Options::decimal_mark);
        let options = self.header_line.into_iter().fold(options, Options::header_line);
        let options = self.first_line.into_iter().fold(options, Options::first_line);
        let meaning = |word: &String| if word == "skip" { BlankLines::Skip } else { BlankLines::Missing };
        let options = self.blank_lines.iter().map(meaning).fold(options, Options::blank_lines);
        self.last_line.into_iter().fold(options, Options::last_line)
    }
}

impl From<LimitOptions> for Reading {
    fn from(limits: LimitOptions) -> Reading {
        Reading { limits, ..Reading::default() }
    }
}

fn delimiter(text: &str) -> Result<char, &'static str> {
    if matches!(text, "tab" | "\\t") { Ok('\t') } else { text.parse().or(Err("expected one character, or `tab`")) }
}

fn limit(text: &str) -> Result<(Limit, usize), String> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=N, such as statements=5M or file-size=2GiB")?;
    let (limit, value) = (name.parse::<Limit>().map_err(|error| error.to_string())?, size(value)?);
    let most = Limits::new().with(limit, value).get(limit);
    if most < value { Err(format!("{limit} can be at most {most}")) } else { Ok((limit, value)) }
}

pub fn size(text: &str) -> Result<usize, &'static str> {
    let size = parse_size::parse_size(text).ok().and_then(|size| size.try_into().ok());
    size.ok_or("expected a number, with or without a unit, such as 500MB or 2GiB")
}
