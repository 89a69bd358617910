//! Finds the row that names a table's columns, below any title, and the first row of data.

use super::super::{Fault, Options};
use super::cell::{is_number, is_text, is_word};
use super::grid::{Grid, Row};
use super::sample::{Sample, is_units};
use rustc_hash::FxHashSet;

/// The most levels of names that are looked for above a row that names a pandas index.
const MAX_LEVELS: usize = 8;

/// The top of a table, in positions of rows.
#[derive(Default)]
pub(super) struct Top {
    pub header: Option<usize>,
    pub first_data: usize,
    /// A row above the header that may as well be the header, which would make that a row of bad data.
    pub rival: Option<usize>,
    /// The row in which pandas names its index, if the columns have several levels of names.
    pub index_names: Option<usize>,
}

pub(super) fn find(grid: &Grid, options: &Options) -> Result<Top, Fault> {
    let sample = Sample::new(grid);
    let index_names = (2..grid.len().min(MAX_LEVELS + 1)).find(|&position| names_index(grid, position));
    let first_data = options.first_line.map(|line| grid.rows(0..grid.len()).take_while(|row| row.line < line).count());
    let header = match options.header_line {
        None => (index_names.map(|below| best_level(grid, below)).or_else(|| sample.header()))
            .filter(|&header| first_data.is_none_or(|first| header < first)),
        Some(0) => None,
        Some(line) if options.first_line.is_some_and(|first| first <= line) => {
            return Err(Fault::new("the first line must lie below the header line"));
        }
        Some(line) => {
            let found = grid.rows(0..grid.len()).position(|row| row.line == line);
            Some(found.ok_or_else(|| Fault::new(format!("the header cannot be line {line}, where no row starts")))?)
        }
    };
    let is_guessed = options.header_line.is_none() && first_data.is_none();
    let line = |position: usize| grid.row(position).line;

    let Some(header) = header else {
        let first_data = first_data.or_else(|| (0..grid.len()).find(|&row| !sample.is_title(row))).unwrap_or(0);
        if is_guessed && sample.may_be_names(first_data) {
            let line = line(first_data);
            return Err(Fault::new(format!(
                "line {line} may be data, or the names of the columns; set the header line to {line}, or to 0 for none"
            )));
        }
        return Ok(Top { first_data, ..Top::default() });
    };
    if let Some(below) = index_names.filter(|&below| header < below) {
        return Ok(Top { header: Some(header), first_data: first_data.unwrap_or(below + 1), rival: None, index_names });
    }
    if let Some(stray) = sample.data_above(header).filter(|_| is_guessed) {
        let (stray, header) = (line(stray), line(header));
        return Err(Fault::new(format!(
            "line {stray} seems to hold data, but line {header} the names of the columns; set the header line, or 0 for none"
        )));
    }
    let has_units = header + 1 < grid.len() && is_units(grid.row(header + 1));
    let first_data = first_data.unwrap_or(header + 1 + usize::from(has_units));
    let rival = sample.rival(header).filter(|_| options.header_line.is_none());
    Ok(Top { header: Some(header), first_data, rival, index_names: None })
}

/// Whether the cells from `start` on all differ.
fn is_distinct(row: Row, start: usize) -> bool {
    let mut seen = FxHashSet::default();
    row.cells().skip(start).all(|cell| seen.insert(cell))
}

/// Whether this row has names in its first cells alone, and the rows above it are levels of names for the other columns.
fn names_index(grid: &Grid, position: usize) -> bool {
    let (row, top, mut levels) = (grid.row(position), grid.row(0), grid.rows(0..position));
    let index = row.extent();
    let is_level = |level: Row| level.len() == row.len() && level.cells().skip(index).all(|cell| !cell.is_empty());
    let has_numbers = levels.clone().any(|level| level.cells().any(is_number));
    let is_above_dates = position + 1 < grid.len() && !is_word(grid.row(position + 1).cell(0));
    (1..row.len()).contains(&index)
        && row.filled().all(is_word)
        && levels.all(is_level)
        && top.cells().skip(index).all(is_text)
        && (!has_numbers || !is_distinct(top, index))
        && (top.cell(0).is_empty() || is_above_dates)
}

/// The last level above `index_names` that tells the columns apart, or else the last of all.
fn best_level(grid: &Grid, index_names: usize) -> usize {
    let index = grid.row(index_names).extent();
    (0..index_names).rfind(|&level| is_distinct(grid.row(level), index)).unwrap_or(index_names - 1)
}
