//! Splits text into rows of cells.

use super::super::{Fault, Options};
use std::ops::Range;

/// A byte that no text holds, so that each line is one cell.
pub(super) const NO_DELIMITER: u8 = 0xff;

/// The rows between two reports of progress.
pub(super) const REPORT_ROWS: usize = 1 << 14;

struct Span {
    /// The line on which it starts, from 1.
    line: usize,
    /// Where its cells start in [`Grid::text`], and in [`Grid::ends`].
    text: usize,
    ends: usize,
    is_spaced: bool,
}

/// The rows that are not empty, with their cells trimmed and unquoted.
#[derive(Default)]
pub(super) struct Grid {
    text: String,
    /// Where each cell ends, from its row's start.
    ends: Vec<u32>,
    rows: Vec<Span>,
}

#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    pub line: usize,
    /// Whether a space follows one of its delimiters, as in prose.
    pub is_spaced: bool,
    text: &'a str,
    ends: &'a [u32],
}

impl<'a> Row<'a> {
    pub fn len(self) -> usize {
        self.ends.len()
    }

    /// Empty beyond the row's end.
    pub fn cell(self, column: usize) -> &'a str {
        let Some(&end) = self.ends.get(column) else { return "" };
        &self.text[column.checked_sub(1).map_or(0, |before| self.ends[before] as usize)..end as usize]
    }

    pub fn cells(self) -> impl Iterator<Item = &'a str> + Clone {
        (0..self.len()).map(move |column| self.cell(column))
    }

    /// The cells that are not empty.
    pub fn filled(self) -> impl Iterator<Item = &'a str> + Clone {
        self.cells().filter(|cell| !cell.is_empty())
    }

    /// The length without the empty cells at its end.
    pub fn extent(self) -> usize {
        (0..self.len()).rfind(|&column| !self.cell(column).is_empty()).map_or(0, |last| last + 1)
    }
}

impl Grid {
    /// The first rows, as far as they can be read.
    pub fn sample(text: &str, delimiter: u8, rows: usize, options: &Options) -> Grid {
        let mut grid = Grid::default();
        _ = grid.fill(text, delimiter, rows, options);
        grid
    }

    pub fn split(text: &str, delimiter: u8, options: &Options) -> Result<Grid, Fault> {
        let mut grid = Grid::default();
        grid.text.try_reserve_exact(text.len())?;
        grid.fill(text, delimiter, usize::MAX, options).map(|()| grid)
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn row(&self, position: usize) -> Row<'_> {
        let (span, next) = (&self.rows[position], self.rows.get(position + 1));
        let ends = &self.ends[span.ends..next.map_or(self.ends.len(), |next| next.ends)];
        Row { line: span.line, is_spaced: span.is_spaced, text: &self.text[span.text..], ends }
    }

    pub fn rows(&self, positions: Range<usize>) -> impl DoubleEndedIterator<Item = Row<'_>> + Clone {
        positions.map(|position| self.row(position))
    }

    /// Whether an empty row lies just above this one.
    pub fn follows_gap(&self, position: usize) -> bool {
        let Some(above) = position.checked_sub(1).map(|above| self.row(above)) else { return false };
        self.row(position).line > above.line + 1 + above.cells().map(|cell| line_ends(cell.as_bytes())).sum::<usize>()
    }

    fn fill(&mut self, text: &str, delimiter: u8, most: usize, options: &Options) -> Result<(), Fault> {
        let mut reader = csv::ReaderBuilder::new()
            .delimiter(delimiter)
            .has_headers(false)
            .flexible(true)
            .from_reader(text.as_bytes());
        let (mut record, mut line, mut counted, mut end) = (csv::StringRecord::new(), 1, 0, 0);
        while self.len() < most && reader.read_record(&mut record).map_err(|error| Fault::new(error.to_string()))? {
            let raw = text[end..reader.position().byte() as usize].trim_start_matches(['\r', '\n']);
            end = reader.position().byte() as usize;
            line += line_ends(&text.as_bytes()[counted..end - raw.len()]);
            counted = end - raw.len();
            if options.last_line.is_some_and(|last| line > last) {
                break;
            }
            if has_stray_quote(raw.trim_end_matches(['\r', '\n']).as_bytes(), delimiter) {
                return Err(Fault::new(format!(
                    "line {line}: a quote opens a cell, and none closes it at the cell's end"
                )));
            }
            // A lone `""` is how a table of one column spells an empty cell.
            let is_empty = record.iter().all(|cell| cell.trim().is_empty());
            if (!is_empty || (record.len() == 1 && raw.contains('"'))) && !(line == 1 && raw.starts_with("sep=")) {
                self.push(&record, line, delimiter)?;
                if self.len().is_multiple_of(REPORT_ROWS) {
                    options.report(end, text.len());
                }
            }
        }
        Ok(())
    }

    fn push(&mut self, record: &csv::StringRecord, line: usize, delimiter: u8) -> Result<(), Fault> {
        if u32::try_from(record.as_slice().len()).is_err() {
            return Err(Fault::new(format!("line {line} is longer than 4 GiB")));
        }
        self.rows.try_reserve(1)?;
        self.ends.try_reserve(record.len())?;
        self.text.try_reserve(record.as_slice().len())?;
        let start = self.text.len();
        let is_spaced = record.iter().skip(1).any(|cell| cell.starts_with(' '));
        self.rows.push(Span { line, text: start, ends: self.ends.len(), is_spaced });
        // Spaces may align the columns, so a run of them is one delimiter, and a comment's mark is no cell of its own.
        let is_aligned = delimiter == b' ' && record.iter().any(|cell| !cell.is_empty());
        let mut cells = record.iter().filter(|cell| !(is_aligned && cell.is_empty()));
        if is_aligned && cells.clone().next() == Some("#") && cells.clone().nth(1).is_some() {
            cells.next();
            self.text.push_str("# ");
        }
        for cell in cells {
            // After a space, a quote does not count as one for the reader.
            let (spaced, cell) = (cell.starts_with(' '), cell.trim());
            let unquoted = cell.strip_prefix('"').and_then(|cell| cell.strip_suffix('"')).filter(|_| spaced);
            self.text.push_str(unquoted.unwrap_or(cell));
            self.ends.push((self.text.len() - start) as u32);
        }
        Ok(())
    }
}

/// LF, CRLF and a bare CR count once each.
fn line_ends(bytes: &[u8]) -> usize {
    let ends_line = |at: usize| bytes[at] == b'\n' || (bytes[at] == b'\r' && bytes.get(at + 1) != Some(&b'\n'));
    (0..bytes.len()).filter(|&at| ends_line(at)).count()
}

/// Whether a quoted cell of `record` is never closed, or runs over lines and then goes on past its closing quote. The
/// reader takes both without a word, and the rows in between would be lost.
fn has_stray_quote(record: &[u8], delimiter: u8) -> bool {
    let mut rest = if record.contains(&b'"') { record } else { &[] };
    while let Some((&first, inside)) = rest.split_first() {
        if first == b'"' {
            let mut end = 0;
            while end < inside.len() && (inside[end] != b'"' || inside.get(end + 1) == Some(&b'"')) {
                end += if inside[end] == b'"' { 2 } else { 1 };
            }
            let Some(after) = inside.get(end + 1..) else { return true };
            let goes_on = after.iter().take_while(|&&byte| byte != delimiter).any(|&byte| byte != b' ');
            if goes_on && line_ends(&inside[..end]) > 0 {
                return true;
            }
            rest = after;
        }
        rest = rest.iter().position(|&byte| byte == delimiter).map_or(&[], |end| &rest[end + 1..]);
    }
    false
}
