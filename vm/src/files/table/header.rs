//! Finds the row that names a table's columns, below any title.

use super::super::Fault;
use super::SAMPLE_ROWS;
use super::cell::{Kind, Mark, Number, rough_value};
use super::delimiter::usual_width;
use super::grid::{Grid, Row};
use std::ops::RangeInclusive;

/// Numbers that are likelier to name columns than to be data, if they rise by one.
const YEARS: RangeInclusive<f64> = 1900.0..=2100.0;

/// The most rows of export details, such as `Rows, 120`, that are told from data.
const MAX_DETAILS: usize = 16;

/// The top of a table, in positions of rows.
pub(super) struct Top {
    pub header: Option<usize>,
    pub first_data: usize,
    /// A row above the header that may as well be the header, which would make that a row of bad data.
    pub rival: Option<usize>,
}

/// `line` is the header's if that has been set, with 0 for none.
pub(super) fn find(grid: &Grid, line: Option<usize>) -> Result<Top, Fault> {
    let sample = Sample::new(grid);
    let header = match line {
        None => sample.header(),
        Some(0) => None,
        Some(line) => {
            let found = grid.rows(0..grid.len()).position(|row| row.line == line);
            Some(found.ok_or_else(|| Fault::new(format!("the header cannot be line {line}, where no row starts")))?)
        }
    };
    if let Some(header) = header {
        let has_units = header + 1 < grid.len() && is_units(grid.row(header + 1));
        let rivals = |&above: &usize| line.is_none() && !grid.follows_gap(header) && sample.is_peer(above, header);
        let rival = header.checked_sub(1).filter(rivals).filter(|&above| !sample.is_title(grid.row(above)));
        return Ok(Top { header: Some(header), first_data: header + 1 + usize::from(has_units), rival });
    }
    let first_data = (0..grid.len()).find(|&row| !sample.is_title(grid.row(row))).unwrap_or(0);
    if line.is_none() && first_data < sample.rows && sample.may_be_names(first_data) {
        let line = grid.row(first_data).line;
        return Err(Fault::new(format!(
            "line {line} may be data, or the names of the columns; set the header line to {line}, or to 0 for none"
        )));
    }
    Ok(Top { header: None, first_data, rival: None })
}

/// Whether it is a row such as `[m], [kg]`.
fn is_units(row: Row) -> bool {
    let is_unit = |cell: &str| {
        let inside =
            [('(', ')'), ('[', ']')].iter().find_map(|&(open, close)| cell.strip_prefix(open)?.strip_suffix(close));
        // Accountants put negative numbers in brackets.
        inside.is_some_and(|inside| !inside.starts_with(|first: char| first.is_ascii_digit() || first == '.'))
    };
    row.extent() > 0 && row.filled().all(is_unit)
}

fn is_text(cell: &str) -> bool {
    Kind::of(cell) == Kind::Text
}

fn is_number(cell: &str) -> bool {
    Kind::of(cell).is_number()
}

/// What the first rows say of the columns.
struct Sample<'a> {
    grid: &'a Grid,
    rows: usize,
    /// The cells in a usual row, and how many of them are ever filled, counting to the last.
    width: usize,
    extent: usize,
    /// The columns that hold mostly numbers.
    numeric: Vec<usize>,
}

impl<'a> Sample<'a> {
    fn new(grid: &'a Grid) -> Sample<'a> {
        let rows = grid.len().min(SAMPLE_ROWS);
        let width = usual_width(grid.rows(0..rows).filter(|row| !row.cell(0).starts_with('#'))).unwrap_or(1);
        let usual = || grid.rows(0..rows).filter(|row| row.len() == width);
        let data: Vec<Row> = usual().filter(|row| row.cells().any(is_number)).collect();
        let count = |column: usize, is: fn(&str) -> bool| data.iter().filter(|row| is(row.cell(column))).count();
        let numeric = (0..width).filter(|&column| count(column, is_number) >= count(column, is_text).max(1)).collect();
        Sample { grid, rows, width, extent: usual().map(Row::extent).max().unwrap_or(0), numeric }
    }

    fn in_numeric(&self, row: Row, is: fn(&str) -> bool) -> bool {
        self.numeric.iter().take_while(|&&column| column < row.len()).any(|&column| is(row.cell(column)))
    }

    fn is_data(&self, row: Row) -> bool {
        self.in_numeric(row, is_number) && !self.in_numeric(row, is_text)
    }

    fn is_title(&self, row: Row) -> bool {
        let is_lone = self.extent > 1 && row.extent() == 1 && is_text(row.cell(0));
        row.cell(0).starts_with("# ") || (is_lone && (row.len() < self.width || self.in_numeric(row, is_text)))
    }

    /// Whether it could name the columns.
    fn is_heading(&self, position: usize) -> bool {
        let row = self.grid.row(position);
        let fits = row.extent() <= self.width && row.len() >= self.extent && (row.extent() > 1 || self.extent <= 1);
        let (texts, numbers) = (row.cells().filter(|cell| is_text(cell)), row.cells().filter(|cell| is_number(cell)));
        let has_names = texts.count() > numbers.count() && (self.numeric.is_empty() || self.in_numeric(row, is_text));
        let is_error = |cell: &str| cell.starts_with('#') && cell.ends_with(['!', '?']);
        let is_labelled_count = !is_number(row.cell(0)) && self.counts_up(position);
        fits && (has_names || is_labelled_count) && !is_units(row) && !row.cells().any(is_error)
    }

    /// Whether its numbers are years in a row, or 0, 1, 2 as pandas names columns, and the next row's are not alike.
    fn counts_up(&self, position: usize) -> bool {
        let is_whole = |cell: &str| Number::parse(cell, Mark::Point).is_some_and(|number| number.is_spelled_whole());
        let numbers = |position| self.grid.row(position).cells().filter(|cell| is_number(cell));
        let values = |position| numbers(position).map(|cell| rough_value(cell).filter(|_| is_whole(cell)));
        let (row, next) = (self.grid.row(position), (position + 1 < self.rows).then_some(position + 1));
        let (Some(Some(first)), Some(next)) = (values(position).next(), next) else { return false };
        let rises = values(position).zip(0..).all(|(value, step)| value == Some(first + f64::from(step)));
        let has_index = row.cell(0).is_empty() && !self.grid.row(next).cell(0).is_empty();
        let differs = if first == 0.0 {
            has_index || !(next..self.rows).flat_map(numbers).any(is_whole)
        } else {
            YEARS.contains(&first) && !values(next).any(|value| value.is_some_and(|value| YEARS.contains(&value)))
        };
        rises && differs && (has_index || numbers(position).nth(1).is_some())
    }

    /// Whether the first row of a table in which no header was found is not clearly data.
    fn may_be_names(&self, position: usize) -> bool {
        let row = self.grid.row(position);
        row.len() == self.width
            && ((self.in_numeric(row, is_text) && row.cells().any(is_number)) || self.counts_up(position))
    }

    fn fill(&self, position: usize) -> usize {
        self.grid.row(position).filled().count()
    }

    fn is_peer(&self, other: usize, heading: usize) -> bool {
        other < self.rows && self.fill(other) == self.fill(heading) && self.is_heading(other)
    }

    /// The fullest heading above the data, or the last of several like it in a row.
    fn header(&self) -> Option<usize> {
        let starts_with_text = |&row: &usize| is_text(self.grid.row(row).cell(0));
        let details = (0..self.rows.min(MAX_DETAILS)).take_while(starts_with_text).count();
        let stands_out =
            |row: usize| self.grid.follows_gap(row) || (0..row).all(|above| self.fill(above) < self.fill(row));
        let restart =
            (1..self.rows.min(details + 1)).rfind(|&row| stands_out(row) && self.is_heading(row)).unwrap_or(0);
        let data = (restart..self.rows).find(|&row| self.is_data(self.grid.row(row)) && !self.is_heading(row));
        // Above the restart there are details, unless they look like a table of their own.
        let start = if (0..restart).any(|row| self.is_data(self.grid.row(row))) { 0 } else { restart };
        let headings = (start..data.unwrap_or(self.rows)).filter(|&row| self.is_heading(row));
        let mut header = headings.rev().max_by_key(|&row| self.fill(row))?;
        // Where nothing is a number, every row looks like a heading; and so does a row such as `12%, 5 kg`.
        let is_word = |cell: &str| cell.chars().find(|c| c.is_alphanumeric()).is_some_and(char::is_alphabetic);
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
