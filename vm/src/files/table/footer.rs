//! Finds totals and notes at a table's end, which would silently count as data.

use super::super::Fault;
use super::cell::{is_word, rough_value};
use super::grid::{Grid, Row};
use super::quote;

/// The first words by which spreadsheets in some languages call a row of totals, in lower case.
const TOTALS: [&str; 24] = [
    "total",
    "totals",
    "subtotal",
    "sum",
    "summe",
    "gesamt",
    "gesamtergebnis",
    "gesamtsumme",
    "insgesamt",
    "totaal",
    "eindtotaal",
    "totale",
    "totalt",
    "somme",
    "suma",
    "summa",
    "soma",
    "razem",
    "итого",
    "всего",
    "合计",
    "总计",
    "合計",
    "総計",
];

/// Labels that mean as much only if they are the whole cell.
const SUMMARIES: [&str; 7] = ["grand total", "общий итог", "all", "overall", "average", "mean", "mittelwert"];

/// Sums that differ by less than this share are taken for equal.
const SUM_TOLERANCE: f64 = 1e-9;

/// The most rows at the end that are examined.
const MAX_ROWS: usize = 16;

/// Refuses a table that ends in such rows, and names the first of them.
pub(super) fn check(grid: &Grid, first_data: usize) -> Result<(), Fault> {
    let mut found = None;
    for position in (first_data + 1..grid.len()).rev().take(MAX_ROWS) {
        let (row, above, model) = (grid.row(position), grid.rows(first_data..position), grid.row(first_data));
        let first = row.cell(0);
        let is_new = |&(column, cell): &(usize, &str)| above.clone().all(|other| other.cell(column) != cell);
        if let Some((_, label)) = row.cells().enumerate().filter(|(_, cell)| is_label(cell)).take(MAX_ROWS).find(is_new)
        {
            found = Some((row.line, format!("totals ({})", quote(label))));
        } else if model.len() > 1 && row.extent() == 1 && is_word(first) {
            // Otherwise it is a name whose values are missing, or a note's later line.
            let is_prose = first.contains(':') || first.starts_with(['*', '(', '©', '#']) || !is_word(model.cell(0));
            if row.len() == 1 || is_prose || grid.follows_gap(position) {
                found = Some((row.line, format!("a note ({})", quote(first))));
            }
        } else if position > first_data + 1 && holds_bare_sums(row, above) {
            found = Some((row.line, "totals".into()));
        } else {
            break;
        }
    }
    let Some((line, what)) = found else { return Ok(()) };
    let (before, last) = (line - 1, grid.row(grid.len() - 1).line);
    Err(Fault::new(format!(
        "line {line} seems to hold {what}; set the last line to {before} to leave it out, or to {last}"
    )))
}

fn is_label(cell: &str) -> bool {
    let label = cell.trim_end_matches(':').to_lowercase();
    SUMMARIES.contains(&&*label) || TOTALS.contains(&label.split(' ').next().unwrap_or_default())
}

/// Whether `row` alone has nothing in its first cell, and each of its numbers is the sum of those above.
fn holds_bare_sums<'a>(row: Row, above: impl Iterator<Item = Row<'a>> + Clone) -> bool {
    let mut totals = row.cells().enumerate().filter_map(|(column, cell)| Some((column, rough_value(cell)?)));
    let is_sum = |(column, total): (usize, f64)| {
        let sum: f64 = above.clone().filter_map(|other| rough_value(other.cell(column))).sum();
        (sum - total).abs() <= SUM_TOLERANCE * total.abs()
    };
    row.cell(0).is_empty()
        && above.clone().all(|other| !other.cell(0).is_empty())
        && totals.clone().any(|(_, total)| total != 0.0)
        && totals.all(is_sum)
}
