//! Tells titles, names and data apart in a table's first rows.

use super::SAMPLE_ROWS;
use super::cell::{has_letter, is_error, is_number, is_stamp, is_text, is_whole, is_word, rough_value, truth};
use super::delimiter::usual_width;
use super::grid::{Grid, Row};
use std::cmp::Reverse;
use std::ops::RangeInclusive;

/// Numbers that are likelier to name columns than to be data.
const YEARS: RangeInclusive<f64> = 1900.0..=2100.0;

/// A number is unlike those below it if it lies this many times their spread away from them.
const FAR: f64 = 10.0;

/// Whether it is a row such as `[m], (kg/m^3)`. Accountants put negative numbers in brackets, so a digit must be a power.
pub(super) fn is_units(row: Row) -> bool {
    let is_bracketed = |cell: &str| matches!(cell.as_bytes(), [b'(', .., b')'] | [b'[', .., b']']);
    let is_power = |before: &str| before.trim_end_matches(['^', '-']).ends_with(char::is_alphabetic);
    let is_unit = |cell: &str| cell.match_indices(|c: char| c.is_ascii_digit()).all(|(at, _)| is_power(&cell[..at]));
    row.extent() > 0 && row.filled().all(|cell| is_bracketed(cell) && is_unit(cell))
}

fn is_year(cell: &str) -> bool {
    is_whole(cell) && rough_value(cell).is_some_and(|value| YEARS.contains(&value))
}

/// The values of a row's numbers, and the difference between neighbours if that is the same throughout.
fn series(row: Row) -> (Vec<f64>, Option<f64>) {
    let values: Vec<f64> = row.cells().filter_map(rough_value).collect();
    let mut steps = values.windows(2).map(|pair| pair[1] - pair[0]);
    let step = steps.next().filter(|&first| steps.all(|step| step == first));
    (values, step)
}

/// What the first rows say of the columns.
pub(super) struct Sample<'a> {
    grid: &'a Grid,
    rows: usize,
    /// The cells in a usual row, and how many of them are ever filled, counting to the last.
    pub width: usize,
    pub extent: usize,
    /// The columns that hold mostly numbers, and those that hold mostly dates or times.
    numeric: Vec<usize>,
    dated: Vec<usize>,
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

    /// How many of the row's cells in the columns of numbers pass the test.
    fn count(&self, row: Row, is: fn(&str) -> bool) -> usize {
        self.numeric.iter().take_while(|&&column| column < row.len()).filter(|&&column| is(row.cell(column))).count()
    }

    pub fn below(&self, position: usize) -> impl Iterator<Item = Row<'a>> + Clone {
        self.grid.rows(position + 1..self.rows)
    }

    fn is_lone(&self, row: Row) -> bool {
        self.extent > 1 && row.extent() == 1
    }

    /// Whether it has more in it than export details such as `Rows, 120` or the names of groups of columns have.
    fn is_full(&self, row: Row) -> bool {
        row.filled().count() >= self.extent.min(3).max(self.extent / 2 + 1)
    }

    fn is_dated(&self, row: Row) -> bool {
        self.dated.iter().take_while(|&&column| column < row.len()).any(|&column| is_stamp(row.cell(column)))
    }

    fn is_data(&self, row: Row) -> bool {
        self.count(row, is_number) > 0 && self.count(row, is_text) == 0
    }

    pub fn is_title(&self, position: usize) -> bool {
        let (row, is_above_gap) = (self.grid.row(position), self.below(position).take(1).any(|next| next.gap > 0));
        let is_foreign = [&self.numeric, &self.dated].iter().any(|own| own.first() == Some(&0)) && is_word(row.cell(0));
        let stands_out = row.len() < self.width || is_above_gap || is_foreign;
        row.cell(0).starts_with("# ") || (self.is_lone(row) && is_text(row.cell(0)) && stands_out)
    }

    /// How many columns of numbers the row could name, or how many of any kind if there are none.
    fn names(&self, position: usize) -> usize {
        let row = self.grid.row(position);
        let fits = row.extent() <= self.width && row.len() >= self.extent && !self.is_lone(row);
        match self.count(row, is_text) {
            _ if !fits || self.is_dated(row) || is_units(row) || row.cells().any(is_error) => 0,
            _ if self.numeric.is_empty() => row.cells().filter(|cell| has_letter(cell)).count(),
            _ if self.is_numbered(position) => self.numeric.len(),
            texts => texts + usize::from(texts > 0 && self.numeric[0] == 0 && self.has_index(position)),
        }
    }

    /// The header is the row above the data that names the most columns of numbers. Of several such rows it is the
    /// first, unless a later one has words or follows an empty row. It comes with whether it is surely no row of data.
    pub fn header(&self, end: usize) -> Option<(usize, bool)> {
        let (end, mut is_below_names) = (end.min(self.rows), false);
        let data = (0..end).find(|&position| {
            let row = self.grid.row(position);
            is_below_names |= self.is_full(row) && !self.is_data(row) && self.names(position) > 0;
            self.is_data(row) && (is_below_names || self.is_full(row))
        });
        let rank = |&position: &usize| {
            let row = self.grid.row(position);
            let is_new = self.count(row, is_number) == 0 && (row.gap > 0 || self.count(row, is_word) > 0);
            (self.names(position), is_new.then_some(position), Reverse(position))
        };
        let mut top = 0..data.map_or(end, |data| data + 1);
        let best = top.clone().max_by_key(rank).filter(|&best| self.names(best) > 0);
        // What lies above a gap is a title, if numbers that may be names follow.
        let numbered = top.find(|&at| (best.is_none() || self.grid.row(at).gap > 0) && self.stands_apart(at));
        let Some(best) = best.filter(|&best| numbered.is_none_or(|numbered| numbered < best)) else {
            return numbered.map(|position| (position, self.is_numbered(position)));
        };
        let row = self.grid.row(best);
        let has_values = self.count(row, |cell| is_number(cell) && !is_year(cell) && truth(cell).is_none()) > 0;
        let has_word = self.is_full(row) && self.count(row, has_letter) > 0;
        let has_names = self.names(best) > 1 || row.cell(0).is_empty() || has_word;
        Some((best, self.is_numbered(best) || self.numeric.is_empty() || (has_names && !has_values)))
    }

    /// Whether the row's first cell alone is empty, as above the index that pandas writes.
    fn has_index(&self, position: usize) -> bool {
        let (row, mut below) = (self.grid.row(position), self.below(position).peekable());
        let is_gapped = row.cell(0).is_empty() && row.filled().count() + 1 == self.width;
        is_gapped && below.peek().is_some() && below.all(|row| !row.cell(0).is_empty())
    }

    /// Whether its numbers are surely names: years in a row beside a label, or numbers beside an index of pandas'.
    fn is_numbered(&self, position: usize) -> bool {
        let (row, mut below) = (self.grid.row(position), self.below(position));
        let (values, step) = series(row);
        let counts_up = |first: fn(&f64) -> bool| values.first().is_some_and(first) && step == Some(1.0);
        let counts_rows = below.clone().zip(0..).all(|(row, count)| row.cell(0).parse() == Ok(count));
        let counts = (counts_rows && position + 2 < self.rows) || values == [0.0] || counts_up(|&first| first == 0.0);
        let has_years = !is_number(row.cell(0)) && counts_up(|first| YEARS.contains(first));
        (counts && self.has_index(position))
            || (has_years && below.next().is_some_and(|next| !next.cells().any(is_year)))
    }

    /// Whether a row of numbers may be names: they rise or fall, and are of another kind than those below them.
    fn stands_apart(&self, position: usize) -> bool {
        let (row, below) = (self.grid.row(position), self.below(position));
        let ((values, step), is_labelled) = (series(row), is_word(row.cell(0)));
        let (size, is_deep) = (values.len() + usize::from(is_labelled), below.clone().nth(1).is_some());
        let cells = |column: usize| below.clone().map(move |row| row.cell(column)).filter(|cell| is_number(cell));
        let is_first = |column: usize, is: fn(&str) -> bool| {
            is(row.cell(column)) && cells(column).next().is_some() && !cells(column).any(is)
        };
        let is_far = |column: usize| {
            let others = || cells(column).filter_map(rough_value);
            let (least, most) = (others().fold(f64::MAX, f64::min), others().fold(f64::MIN, f64::max));
            let distance = rough_value(row.cell(column)).map_or(0.0, |own| (least - own).max(own - most));
            least < most && distance > FAR * (most - least)
        };
        let mut columns = (0..row.len()).filter(|&column| is_number(row.cell(column)));
        let counts_up = values.first() == Some(&0.0) && (step == Some(1.0) || row.len() == 1);
        let is_even = step.is_some() && values.len() > 2 && below.clone().all(|row| series(row).1.is_none());
        let is_usual = counts_up || (row.len() == 1 && is_year(row.cell(0)));
        let is_unlike = (size > 1 && columns.clone().all(|column| is_first(column, is_year)))
            || (size > 2 && is_deep && columns.clone().all(|column| is_first(column, is_whole) || is_far(column)))
            || (is_even && is_deep && (size > 3 || counts_up))
            || (is_usual && columns.any(|column| is_first(column, is_whole)));
        let is_ordered = values.is_sorted_by(|a, b| a < b) || values.is_sorted_by(|a, b| a > b);
        let fits = self.is_data(row) && row.len() == self.width && !self.is_dated(row);
        fits && (self.has_index(position) || (is_ordered && is_unlike))
    }

    /// A row above `header` that may as well be the header or the first data, so that `header` would be data with words.
    pub fn rival(&self, header: usize) -> Option<usize> {
        let (names, has_labels) = (self.grid.row(header), self.numeric.len() < self.extent);
        let is_double_spaced = self.below(header).all(|row| row.gap > 0);
        (0..header).rfind(|&position| {
            let (row, is_next) = (self.grid.row(position), position + 1 == header && names.gap == 0);
            let is_prose = row.is_spaced && !names.is_spaced;
            let is_wordy = has_labels && !is_prose && row.filled().all(is_word);
            let is_comment = row.cell(0).starts_with('#') && (is_prose || self.width == 1);
            let covers = self.names(position) > 0 && self.count(row, |cell| !cell.is_empty()) >= self.names(header);
            let is_short = row.len() + 1 == self.width && (row.len() > 1 || self.grid.delimiter == b' ');
            (covers && !is_comment && (is_next || is_wordy || is_double_spaced))
                || (is_short && is_next && is_wordy)
                || (self.is_data(row) && row.extent() > 1 && !row.cell(0).is_empty() && !is_word(row.cell(0)))
        })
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
}
