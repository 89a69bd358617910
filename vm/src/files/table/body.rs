//! The rows below a table's header, which must all be rows of data.

use super::super::{BlankLines, Fault, Options};
use super::cell::{is_error, is_text, is_word};
use super::grid::{Grid, Row};
use super::header::Top;

/// Each row of data, with the number of empty rows just above it.
fn with_gaps<'a>(grid: &'a Grid, top: &Top, options: &Options) -> impl Iterator<Item = (Row<'a>, usize)> {
    let start = options.first_line.unwrap_or(0);
    grid.rows(top.first_data..grid.len()).map(move |row| (row, row.gap.min(row.line - start)))
}

/// The rows of data. An empty one counts only if the options say that its values are missing.
pub(super) fn rows<'a>(grid: &'a Grid, top: &Top, options: &Options) -> impl Iterator<Item = Row<'a>> {
    let counts = usize::from(options.blank_lines == Some(BlankLines::Missing));
    let empty = move |first: usize, count: usize| (first..first + count * counts).map(Row::empty);
    let rows = with_gaps(grid, top, options).flat_map(move |(row, gap)| empty(row.line - gap, gap).chain([row]));
    rows.chain(empty(grid.row(grid.len() - 1).line + 1, grid.tail))
}

/// Refuses comments, ragged rows, and blank lines that may be missing values.
pub(super) fn check(grid: &Grid, top: &Top, width: usize, options: &Options) -> Result<(), Fault> {
    let rows = grid.rows(top.first_data..grid.len());
    let Some(first) = rows.clone().next() else { return Ok(()) };
    let model = top.header.map_or(first, |header| grid.row(header));

    // Among rows that start with a number or a date, one that starts with `#` may be data, or commented out.
    let is_marked = |row: &Row| row.cell(0).starts_with('#');
    let has_words = rows.clone().find(|row| !is_marked(row)).is_none_or(|row| is_word(row.cell(0)));
    let is_comment = |row: &Row| !has_words && is_marked(row) && is_text(row.cell(0)) && !is_error(row.cell(0));
    if let Some(Row { line, .. }) = rows.clone().find(is_comment) {
        return Err(Fault::new(format!("line {line} seems to be a comment among the data; remove it, or its `#`")));
    }

    // Rows may end in an empty cell that the header lacks, or the reverse, if all of them do.
    let is_padded = |row: &Row| row.len() == first.len() && row.len() >= model.extent() && row.extent() <= width;
    if let Some(ragged) = rows.clone().find(|row| row.len() != width && !is_padded(row)) {
        let (line, count, model) = (ragged.line, ragged.len(), model.line);
        let title = if top.header.is_some() { "the header on line" } else { "line" };
        let hint = if count > width { "; a cell that holds the delimiter needs quotes" } else { "" };
        return Err(Fault::new(format!("line {line} has {count} cell(s), but {title} {model} has {width}{hint}")));
    }

    // That is how Polars writes a missing value of a single column, and pandas a row of them.
    let is_unclear = options.blank_lines.is_none() && (width == 1 || (grid.has_empty_cells && !has_words));
    let mut gaps = with_gaps(grid, top, options).skip(usize::from(top.header.is_none()));
    let advice = "which may stand for missing values; set blank lines to `missing` or `skip`";
    let blank = gaps.find(|&(_, gap)| gap > 0 && is_unclear).map(|(row, gap)| row.line - gap);
    blank.map_or(Ok(()), |line| Err(Fault::new(format!("line {line} is blank, {advice}"))))
}
