//! Checks that the rows below a table's header are all rows of data.

use super::super::Fault;
use super::cell::{is_error, is_text, is_word};
use super::grid::{Grid, Row};
use super::header::Top;

/// The number of columns. Rows may end in an empty cell that the header lacks, or the reverse, if all of them do.
pub(super) fn width(grid: &Grid, top: &Top) -> Result<usize, Fault> {
    let mut rows = grid.rows(top.first_data..grid.len());
    let Some(model) = top.header.map(|header| grid.row(header)).or(rows.clone().next()) else { return Ok(0) };
    let (usual, least) = (rows.clone().next().map_or(0, Row::len), model.extent());
    let suits =
        |row: &Row| row.len() == model.len() || (row.len() == usual && usual >= least && row.extent() <= model.len());
    let Some(ragged) = rows.find(|row| !suits(row)) else { return Ok(model.len()) };
    let (line, count, model_line) = (ragged.line, ragged.len(), model.line);
    let hint = match count {
        _ if count <= model.len() => "",
        _ if count == model.len() + 1 && line == grid.row(top.first_data + usize::from(top.header.is_none())).line => {
            "; a first column of row names needs a cell in the header, and a cell that holds the delimiter needs quotes"
        }
        _ => "; a cell that holds the delimiter needs quotes",
    };
    let title = if top.header.is_some() { "the header on line" } else { "line" };
    Err(Fault::new(format!("line {line} has {count} cell(s), but {title} {model_line} has {}{hint}", model.len())))
}

/// Refuses a row that starts with `#` among rows that start with a number or a date. It may be data, or commented out.
pub(super) fn check_comments(grid: &Grid, top: &Top) -> Result<(), Fault> {
    let mut rows = grid.rows(top.first_data..grid.len());
    let is_marked = |row: &Row| row.cell(0).starts_with('#');
    let has_words = rows.clone().find(|row| !is_marked(row)).is_none_or(|row| is_word(row.cell(0)));
    let is_comment = |row: &Row| is_marked(row) && is_text(row.cell(0)) && !is_error(row.cell(0));
    match rows.find(|row| !has_words && is_comment(row)) {
        Some(Row { line, .. }) => {
            Err(Fault::new(format!("line {line} seems to be a comment among the data; remove it, or its `#`")))
        }
        None => Ok(()),
    }
}
