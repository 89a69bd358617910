//! Tells titles, names and data apart in a table's first rows.

use super::SAMPLE_ROWS;
use super::cell::{has_letter, is_error, is_number, is_stamp, is_text, is_whole, is_word, rough_value, truth};
use super::delimiter::usual_width;
use super::grid::{Grid, Row};
use std::ops::RangeInclusive;

/// Numbers that are likelier to name columns than to be data, if they rise by one.
const YEARS: RangeInclusive<f64> = 1900.0..=2100.0;

/// The most rows of export details, such as `Rows, 120`, that are told from data.
const MAX_DETAILS: usize = 16;

/// Whether it is a row such as `[m], (kg/m^3)`. Accountants put negative numbers in brackets, so a digit must be a power.
pub(super) fn is_units(row: Row) -> bool {
    let is_unit = |cell: &str| {
        let inside =
            [('(', ')'), ('[', ']')].iter().find_map(|&(open, close)| cell.strip_prefix(open)?.strip_suffix(close));
        let is_power = |before: &str| before.trim_end_matches(['^', '-']).ends_with(char::is_alphabetic);
        inside.is_some_and(|inside| {
            inside.match_indices(|c: char| c.is_ascii_digit()).all(|(at, _)| is_power(&inside[..at]))
        })
    };
    row.extent() > 0 && row.filled().all(is_unit)
}

/// What the first rows say of the columns.
pub(super) struct Sample<'a> {
    grid: &'a Grid,
    rows: usize,
    /// The cells in a usual row, and how many of them are ever filled, counting to the last.
    width: usize,
    extent: usize,
    /// The columns that hold mostly numbers, and those that hold mostly dates or times.
    numeric: Vec<usize>,
    dated: Vec<usize>,
}

/// Whether a cell of `row` in one of the ascending `columns` passes the test.
fn any_in(columns: &[usize], row: Row, is: fn(&str) -> bool) -> bool {
    columns.iter().take_while(|&&column| column < row.len()).any(|&column| is(row.cell(column)))
}

impl<'a> Sample<'a> {
    pub fn new(grid: &'a Grid) -> Sample<'a> {
        let rows = grid.len().min(SAMPLE_ROWS);
        let width = usual_width(grid.rows(0..rows).filter(|row| !row.cell(0).starts_with('#'))).unwrap_or(1);
        let usual = || grid.rows(0..rows).filter(|row| row.len() == width);
        let data: Vec<Row> = usual().filter(|row| row.cells().any(is_number)).collect();
        let count = |column: usize, is: fn(&str) -> bool| data.iter().filter(|row| is(row.cell(column))).count();
        let numeric = (0..width).filter(|&column| count(column, is_number) >= count(column, is_text).max(1)).collect();
        let dated = (0..width).filter(|&column| 2 * count(column, is_stamp) > data.len()).collect();
        Sample { grid, rows, width, extent: usual().map(Row::extent).max().unwrap_or(0), numeric, dated }
    }

    fn in_numeric(&self, row: Row, is: fn(&str) -> bool) -> bool {
        any_in(&self.numeric, row, is)
    }

    fn below(&self, position: usize) -> impl Iterator<Item = Row<'a>> + Clone {
        self.grid.rows(position + 1..self.rows)
    }

    fn is_data(&self, row: Row) -> bool {
        self.in_numeric(row, is_number) && !self.in_numeric(row, is_text)
    }

    fn is_lone(&self, row: Row) -> bool {
        self.extent > 1 && row.extent() == 1
    }

    pub fn is_title(&self, position: usize) -> bool {
        let row = self.grid.row(position);
        let stands_out = row.len() < self.width || (self.in_numeric(row, is_text) && has_letter(row.cell(0)));
        row.cell(0).starts_with("# ") || (self.is_lone(row) && is_text(row.cell(0)) && stands_out)
    }

    /// How many cells read as names. `true` does above a column that holds something else.
    fn names(&self, position: usize) -> usize {
        let (row, next) = (self.grid.row(position), self.below(position).next());
        let is_other = |cell: &str| is_number(cell) && truth(cell).is_none();
        let is_name = |&(column, cell): &(usize, &str)| {
            is_text(cell) || (truth(cell).is_some() && next.is_some_and(|next| is_other(next.cell(column))))
        };
        if self.is_labelled_count(position) {
            self.fill(position)
        } else {
            row.cells().enumerate().filter(is_name).count()
        }
    }

    /// Whether it could name the columns.
    fn is_heading(&self, position: usize) -> bool {
        let row = self.grid.row(position);
        let fits = row.extent() <= self.width && row.len() >= self.extent && !self.is_lone(row);
        let (names, values) = (self.names(position), row.cells().filter(|cell| is_text(cell) || is_number(cell)));
        let has_names = 2 * names > values.count()
            && (self.numeric.is_empty() || self.in_numeric(row, is_text))
            && (row.cells().any(has_letter) || row.cell(0).is_empty());
        let is_like_data = row.cells().any(is_error) || any_in(&self.dated, row, is_stamp);
        fits && (has_names || self.is_labelled_count(position)) && !is_units(row) && !is_like_data
    }

    /// Whether its numbers name columns, beside a first column that has a word or nothing for a name.
    fn is_labelled_count(&self, position: usize) -> bool {
        let counts_rows = |(row, count): (Row, usize)| row.cell(0).parse() == Ok(count);
        let is_above_index = self.has_index(position) && self.below(position).zip(0..).all(counts_rows);
        !is_number(self.grid.row(position).cell(0))
            && (self.counts_up(position) || (is_above_index && self.below(position).nth(1).is_some()))
    }

    /// Whether its first cell alone is empty, and none below that is.
    fn has_index(&self, position: usize) -> bool {
        let row = self.grid.row(position);
        row.cell(0).is_empty()
            && self.fill(position) + 1 == self.width
            && position + 1 < self.rows
            && self.below(position).all(|row| !row.cell(0).is_empty())
    }

    /// The values of its numbers, if all of them are spelled whole.
    fn whole_numbers(&self, position: usize) -> Option<Vec<f64>> {
        let numbers = self.grid.row(position).cells().filter(|cell| is_number(cell));
        numbers.map(|cell| rough_value(cell).filter(|_| is_whole(cell))).collect()
    }

    /// Whether `column` has numbers below this row, and none that is spelled whole.
    fn has_fractions_below(&self, position: usize, column: usize) -> bool {
        let mut cells = self.below(position).map(|row| row.cell(column));
        cells.clone().any(is_number) && !cells.any(is_whole)
    }

    /// Whether its numbers are years in a row, or 0, 1, 2 as pandas names columns, and those below are not alike.
    fn counts_up(&self, position: usize) -> bool {
        let (Some(values), Some(next)) = (self.whole_numbers(position), self.below(position).next()) else {
            return false;
        };
        let (row, has_index) = (self.grid.row(position), self.has_index(position));
        let is_year = |cell: &str| is_whole(cell) && rough_value(cell).is_some_and(|value| YEARS.contains(&value));
        let differs = |column: usize| is_whole(row.cell(column)) && self.has_fractions_below(position, column);
        values.is_sorted_by(|one, next| one + 1.0 == *next)
            && (has_index || values.len() > 1 || row.len() == 1)
            && match values.first() {
                Some(0.0) => has_index || (0..row.len()).any(differs),
                Some(first) => row.len() > 1 && YEARS.contains(first) && !next.cells().any(is_year),
                None => false,
            }
    }

    /// Whether it has rising whole numbers, such as wavelengths or months, above rows that have none.
    fn rises_above_fractions(&self, position: usize) -> bool {
        let row = self.grid.row(position);
        let least = if is_word(row.cell(0)) { 2 } else { 3 };
        let rises = |values: Vec<f64>| values.len() >= least && values.is_sorted_by(|one, next| one < next);
        self.whole_numbers(position).is_some_and(rises)
            && self.below(position).nth(1).is_some()
            && (0..row.len()).all(|column| !is_whole(row.cell(column)) || self.has_fractions_below(position, column))
    }

    /// Whether the first row of a table in which no header was found is not clearly data.
    pub fn may_be_names(&self, position: usize) -> bool {
        let Some(row) = self.grid.rows(position..self.rows).next() else { return false };
        row.len() == self.width
            && !any_in(&self.dated, row, is_stamp)
            && (self.in_numeric(row, is_text)
                || self.has_index(position)
                || self.counts_up(position)
                || self.rises_above_fractions(position))
    }

    fn fill(&self, position: usize) -> usize {
        self.grid.row(position).filled().count()
    }

    fn is_peer(&self, other: usize, heading: usize) -> bool {
        other < self.rows && self.fill(other) == self.fill(heading) && self.is_heading(other)
    }

    /// The row just above `header`, if that may as well be the header.
    pub fn rival(&self, header: usize) -> Option<usize> {
        let rivals = |&above: &usize| self.is_peer(above, header) && !self.is_title(above);
        header.checked_sub(1).filter(|_| !self.grid.follows_gap(header)).filter(rivals)
    }

    /// A row with numbers above `header` that is laid out as the one below it, or that follows a header like it.
    pub fn data_above(&self, header: usize) -> Option<usize> {
        let (names, model) = (self.grid.row(header), self.below(header).next()?);
        let layout = |cell: &str| (is_number(cell), is_text(cell));
        let is_header = |row: Row| row.extent() > 1 && row.cells().zip(names.cells()).take(2).all(|(a, b)| a == b);
        (0..header).find(|&position| {
            let row = self.grid.row(position);
            let is_alike = row.cells().map(layout).eq(model.cells().map(layout));
            (is_alike || position.checked_sub(1).is_some_and(|above| is_header(self.grid.row(above))))
                && row.cells().any(is_number)
                && !row.cell(0).starts_with('#')
        })
    }

    /// The fullest heading above the data, or the last of several like it in a row.
    pub fn header(&self) -> Option<usize> {
        let is_detail = |row: &Row| !is_number(row.cell(0)) || self.is_lone(*row);
        let details = self.grid.rows(0..self.rows.min(MAX_DETAILS)).take_while(is_detail).count();
        let stands_out =
            |row: usize| self.grid.follows_gap(row) || (0..row).all(|above| self.fill(above) < self.names(row));
        let restart =
            (1..self.rows.min(details + 1)).rfind(|&row| self.is_heading(row) && stands_out(row)).unwrap_or(0);
        let data = (restart..self.rows).find(|&row| self.is_data(self.grid.row(row)) && !self.is_heading(row));
        // Above the restart there are details, unless they look like a table of their own.
        let start = if (0..restart).any(|row| self.is_data(self.grid.row(row))) { 0 } else { restart };
        let headings = (start..data.unwrap_or(self.rows)).filter(|&row| self.is_heading(row));
        let mut header = headings.rev().max_by_key(|&row| self.names(row))?;
        // Where nothing is a number, every row looks like a heading; and so does a row such as `12%, 5 kg`.
        while let Some(next) = (header + 1..self.rows).find(|&next| self.fill(next) > 0)
            && let row = self.grid.row(next)
            && self.is_peer(next, header)
            && !self.in_numeric(row, is_number)
            && (self.in_numeric(row, is_word) || self.grid.follows_gap(next))
        {
            header = next;
        }
        Some(header)
    }
}
