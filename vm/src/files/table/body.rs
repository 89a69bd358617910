//! Checks that the rows below a table's header are all rows of data.

use super::super::Fault;
use super::cell::{Kind, rough_value};
use super::grid::{Grid, Row};
use super::header::Top;
use super::quote;

/// What spreadsheets in some languages call a row of totals, in lower case.
const TOTALS: [&str; 10] =
    ["total", "totals", "grand total", "sum", "summe", "gesamt", "totaal", "totale", "somme", "suma"];

/// Sums that differ by less than this share are taken for equal.
const SUM_TOLERANCE: f64 = 1e-9;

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
        _ if count > model.len() => "; a cell that holds the delimiter needs quotes".into(),
        1 if line == grid.row(grid.len() - 1).line => format!("; if it is a note, set the last line to {}", line - 1),
        _ => String::new(),
    };
    let title = if top.header.is_some() { "the header on line" } else { "line" };
    Err(Fault::new(format!("line {line} has {count} cell(s), but {title} {model_line} has {}{hint}", model.len())))
}

/// Refuses a last row that seems to hold totals or a note, which would silently count as data.
pub(super) fn check_end(grid: &Grid, top: &Top) -> Result<(), Fault> {
    let Some(position) = grid.len().checked_sub(1).filter(|&last| last > top.first_data) else { return Ok(()) };
    let (last, above) = (grid.row(position), grid.rows(top.first_data..position));
    let column = |column: usize| above.clone().map(move |row| row.cell(column));

    let is_label = |&(at, cell): &(usize, &str)| {
        TOTALS.contains(&cell.trim_end_matches(':').to_lowercase().as_str()) && column(at).all(|other| other != cell)
    };
    let is_sum = |(at, total): (usize, f64)| {
        (column(at).filter_map(rough_value).sum::<f64>() - total).abs() <= SUM_TOLERANCE * total.abs()
    };
    let totals = || last.cells().enumerate().filter_map(|(at, cell)| Some((at, rough_value(cell)?)));
    let lacks_label = last.cell(0).is_empty() && column(0).all(|cell| Kind::of(cell) == Kind::Text);
    let is_note = last.len() > 1 && last.extent() == 1 && Kind::of(last.cell(0)) == Kind::Text;

    let what = match last.cells().enumerate().find(is_label) {
        Some((_, label)) => format!("totals ({})", quote(label)),
        None if is_note && grid.follows_gap(position) => format!("a note ({})", quote(last.cell(0))),
        None if lacks_label
            && position > top.first_data + 1
            && totals().any(|(_, total)| total != 0.0)
            && totals().all(is_sum) =>
        {
            "totals".into()
        }
        None => return Ok(()),
    };
    let line = last.line;
    Err(Fault::new(format!(
        "line {line} seems to hold {what}; set the last line to {} to leave it out, or to {line}",
        line - 1
    )))
}
