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
    /// Why the header may be a title or a row of data. To ask for a column by its name settles that.
    pub doubt: Option<String>,
    /// The row in which pandas names its index, if the columns have several levels of names.
    pub index_names: Option<usize>,
    /// Whether each row starts with a name that has no cell in the header, as R writes them.
    pub has_row_names: bool,
}

pub(super) fn find(grid: &Grid, options: &Options) -> Result<Top, Fault> {
    let (sample, line) = (Sample::new(grid), |position: usize| grid.row(position).line);
    let index_names = (2..grid.len().min(MAX_LEVELS + 1)).find(|&position| names_index(grid, position));
    let first_data = options.first_line.map(|line| grid.rows(0..grid.len()).take_while(|row| row.line < line).count());
    let end = first_data.unwrap_or(grid.len());
    let short = short_header(grid, &sample);
    let found = match options.header_line {
        None => {
            let levels = index_names.map(|below| (best_level(grid, below), true));
            // A sure guess goes before a doubtful one, and otherwise the later in this list.
            let guesses = [sample.header(end), short, levels].into_iter().flatten().filter(|guess| guess.0 < end);
            guesses.max_by_key(|&(_, is_sure)| is_sure)
        }
        Some(0) => None,
        Some(line) if options.first_line.is_some_and(|first| first <= line) => {
            return Err(Fault::new("the first line must lie below the header line"));
        }
        Some(line) => match grid.rows(0..grid.len()).position(|row| row.line == line) {
            Some(position) => Some((position, true)),
            None => return Err(Fault::new(format!("the header cannot be line {line}, where no row starts"))),
        },
    };
    let Some((header, is_sure)) = found else {
        let first_data = first_data.or_else(|| (0..grid.len()).find(|&row| !sample.is_title(row)));
        return Ok(Top { first_data: first_data.unwrap_or(0), ..Top::default() });
    };
    let (index_names, at) = (index_names.filter(|&below| header < below), line(header));
    let is_guessed = options.header_line.is_none() && first_data.is_none() && index_names.is_none();
    if let Some(stray) = sample.data_above(header).filter(|_| is_guessed).map(line) {
        return Err(Fault::new(format!(
            "line {stray} seems to hold data, but line {at} the names of the columns; set the header line, or 0 for none"
        )));
    }
    let doubt = match sample.rival(header).map(line) {
        Some(rival) => Some(format!("line {rival} or line {at} may name the columns; set the header line")),
        None => (!is_sure).then(|| {
            format!("line {at} may be data, or the names of the columns; set the header line to {at}, or to 0 for none")
        }),
    };
    let has_units = header + 1 < grid.len() && is_units(grid.row(header + 1));
    let first_data = first_data.unwrap_or(index_names.unwrap_or(header + usize::from(has_units)) + 1);
    let has_row_names = short.is_some_and(|(short, _)| short == header);
    Ok(Top { header: Some(header), first_data, doubt: doubt.filter(|_| is_guessed), index_names, has_row_names })
}

/// A header that is one cell short, above rows whose first cells all differ. With whether it is surely no title.
fn short_header(grid: &Grid, sample: &Sample) -> Option<(usize, bool)> {
    let header = grid.rows(0..grid.len()).position(|row| row.len() == sample.width)?.checked_sub(1)?;
    let (names, first, mut seen) = (grid.row(header), grid.row(header + 1), FxHashSet::default());
    let is_quoted = names.is_quoted && first.is_quoted;
    // Without quotes, a comma in a number or in a sentence makes the rows longer too.
    let is_cut = |row: Row| (1..row.len()).any(|at| is_number(&[row.cell(at - 1), row.cell(at)].join(",")));
    let may_be_cut = grid.delimiter == b',' && (first.is_spaced || sample.below(header).all(is_cut));
    let is_prose = names.is_spaced || (names.len() == 1 && names.cell(0).contains(' '));
    let is_header = is_quoted || (names.cells().any(is_word) && !is_prose && !may_be_cut);
    let fits = names.extent() + 1 == sample.extent && names.len() + 1 == sample.width && first.gap == 0;
    let has_labels = sample.below(header).all(|row| !row.cell(0).is_empty() && seen.insert(row.cell(0)));
    let is_sure = (is_quoted || (names.len() > 1 && grid.delimiter != b' ')) && first.cells().any(is_number);
    (is_header && fits && has_labels && !names.cell(0).starts_with('#')).then_some((header, is_sure))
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
