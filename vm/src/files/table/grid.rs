//! Splits text into rows of cells.

use super::super::{Fault, Options};
use std::ops::Range;

/// A byte that no text holds, so that each line is one cell.
pub(super) const NO_DELIMITER: u8 = 0xff;

/// The rows between two reports of progress.
pub(super) const REPORT_ROWS: usize = 1 << 14;

struct Span {
    line: usize,
    /// Where its cells start in [`Grid::text`], and in [`Grid::ends`].
    text: usize,
    ends: usize,
    gap: u32,
    is_spaced: bool,
    is_quoted: bool,
}

/// The rows that are not empty, with their cells trimmed and unquoted.
#[derive(Default)]
pub(super) struct Grid {
    pub delimiter: u8,
    /// The empty rows after the last of these.
    pub tail: usize,
    /// Whether some empty row above the last of these has delimiters.
    pub has_empty_cells: bool,
    text: String,
    /// Where each cell ends, from its row's start.
    ends: Vec<u32>,
    rows: Vec<Span>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Row<'a> {
    /// The line on which it starts, from 1.
    pub line: usize,
    /// The empty rows just above it.
    pub gap: usize,
    /// Whether a space follows one of its delimiters, as in prose.
    pub is_spaced: bool,
    /// Whether its first cell is in quotes.
    pub is_quoted: bool,
    text: &'a str,
    ends: &'a [u32],
}

impl<'a> Row<'a> {
    pub fn empty(line: usize) -> Row<'a> {
        Row { line, ..Row::default() }
    }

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
    /// At most `rows` rows, as far as they can be read, and why the next cannot.
    pub fn split(text: &str, delimiter: u8, rows: usize, options: &Options) -> (Grid, Result<(), Fault>) {
        let mut grid = Grid { delimiter, ..Grid::default() };
        let outcome = grid.fill(text, rows, options);
        (grid, outcome)
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn row(&self, position: usize) -> Row<'_> {
        let Span { line, text, ends, gap, is_spaced, is_quoted } = self.rows[position];
        let ends = &self.ends[ends..self.rows.get(position + 1).map_or(self.ends.len(), |next| next.ends)];
        Row { line, gap: gap as usize, is_spaced, is_quoted, text: &self.text[text..], ends }
    }

    pub fn rows(&self, positions: Range<usize>) -> impl DoubleEndedIterator<Item = Row<'_>> + Clone {
        positions.map(|position| self.row(position))
    }

    fn fill(&mut self, text: &str, most: usize, options: &Options) -> Result<(), Fault> {
        let mut builder = csv::ReaderBuilder::new();
        let mut reader =
            builder.delimiter(self.delimiter).has_headers(false).flexible(true).from_reader(text.as_bytes());
        let (mut record, last_line) = (csv::StringRecord::new(), options.last_line.unwrap_or(usize::MAX));
        // `line` is that of the byte `counted`, and `free` the first line below the rows so far, which end at `filled`.
        let (mut line, mut free, mut counted, mut filled, mut end) = (1, 1, 0, 0, 0);
        while self.len() < most && reader.read_record(&mut record)? {
            let raw = text[end..reader.position().byte() as usize].trim_start_matches(['\r', '\n']);
            end = reader.position().byte() as usize;
            let (start, raw) = (end - raw.len(), raw.trim_end_matches(['\r', '\n']));
            let first = line + line_ends(&text.as_bytes()[counted..start]);
            (line, counted) = (first + line_ends(raw.as_bytes()), start + raw.len());
            if first > last_line {
                break;
            } else if raw.contains('"') && has_stray_quote(raw, &record) {
                return Err(Fault::new(format!("line {first}: a quote opens a cell, and none closes it at its end")));
            }
            // A lone `""` is how a table of one column spells an empty cell.
            let is_empty = record.iter().all(|cell| cell.trim().is_empty());
            if (!is_empty || (record.len() == 1 && raw.contains('"'))) && !(first == 1 && raw.starts_with("sep=")) {
                self.has_empty_cells |= self.len() > 0 && text[filled..start].contains(char::from(self.delimiter));
                self.push(&record, raw, first, first - free)?;
                (free, filled) = (line + 1, end);
                if self.len().is_multiple_of(REPORT_ROWS) {
                    options.report(end, text.len());
                }
            }
        }
        let rest = if self.len() < most { line_ends(&text.as_bytes()[counted..]) } else { 0 };
        self.tail = (line + rest).min(last_line.saturating_add(1)).saturating_sub(free);
        Ok(())
    }

    fn push(&mut self, record: &csv::StringRecord, raw: &str, line: usize, gap: usize) -> Result<(), Fault> {
        let (Ok(_), Ok(gap)) = (u32::try_from(raw.len()), u32::try_from(gap)) else {
            return Err(Fault::new(format!("line {line}, or the gap above it, is longer than 4 GiB")));
        };
        self.rows.try_reserve(1)?;
        self.ends.try_reserve(record.len())?;
        self.text.try_reserve(record.as_slice().len())?;
        let (start, is_quoted) = (self.text.len(), raw.starts_with('"'));
        let is_spaced = record.iter().skip(1).any(|cell| cell.starts_with(' '));
        self.rows.push(Span { line, text: start, ends: self.ends.len(), gap, is_spaced, is_quoted });
        // Spaces may align the columns, so a run of them is one delimiter, and a comment's mark is no cell of its own.
        let is_aligned = self.delimiter == b' ' && !raw.contains("\"\"");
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

/// LF, CRLF and a bare CR count once each. So does CRCRLF, which a CRLF that is written in text mode becomes on Windows.
fn line_ends(bytes: &[u8]) -> usize {
    let ends_line = |rest: &[u8]| !matches!(rest, [b'\r', b'\n', ..] | [b'\r', b'\r', b'\n', ..]);
    (0..bytes.len()).filter(|&at| matches!(bytes[at], b'\r' | b'\n') && ends_line(&bytes[at..])).count()
}

/// Whether a cell's quote is never closed, or one that runs over lines goes on past its closing quote. The reader takes
/// both without a word, and the rows in between would be lost. Such a cell does not stand in `raw` as a writer would put it.
fn has_stray_quote(raw: &str, record: &csv::StringRecord) -> bool {
    let last = record.iter().next_back().filter(|cell| !cell.is_empty() && !raw.ends_with('"'));
    let mut long = record.iter().filter(|cell| cell.contains(['\r', '\n']));
    let rest = long.try_fold(raw, |rest, cell| {
        let (_, after) = rest.split_once(&format!("\"{}", cell.trim_end_matches(' ').replace('"', "\"\"")))?;
        after.trim_start_matches(' ').strip_prefix('"')
    });
    rest.is_none() || last.and_then(|cell| raw.strip_suffix(cell)).is_some_and(|before| before.ends_with('"'))
}
