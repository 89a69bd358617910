//! Finds rows of totals, and notes at a table's end, which would silently count as data.

use super::super::{Fault, Options};
use super::cell::{Mark, has_letter, is_word, value};
use super::grid::{Grid, Row};
use super::marks::Finding;
use super::quote;
use rustc_hash::{FxHashMap, FxHashSet};
use std::{cell::OnceCell, iter::once, ops::Range, sync::LazyLock};

/// The words by which spreadsheets in some languages call a row of totals. A label starts or ends with one.
const TOTALS: &str = "total totals subtotal subtotals sum summe zwischensumme gesamt gesamtergebnis gesamtsumme insgesamt \
    ergebnis totaal subtotaal eindtotaal totale subtotale totalt somme suma summa soma razem итог итого всего \
    合计 总计 小计 合計 総計 小計";

/// Whole labels of rows that may hold means as well as sums.
const SUMMARIES: [&str; 7] = ["grand total", "общий итог", "all", "overall", "average", "mean", "mittelwert"];

/// The most by which rounding is taken to make a total differ from the sum of its parts, as a share of it.
const MAX_ROUNDING: f64 = 0.05;

/// A smaller number is the sum of others too often by chance.
const LARGE: f64 = 10.0;

/// The most columns that are added up, and the most rows at the end that may be notes.
const MAX_COLUMNS: usize = 64;
const MAX_NOTES: usize = 16;

/// Refuses a row whose label and arithmetic both say that it holds totals, and last rows that are plainly no data.
pub(super) fn check(grid: &Grid, first_data: usize, marks: &[Finding], options: &Options) -> Result<(), Fault> {
    let totals = find(grid, first_data, marks);
    let called = |row: Row| label(row).map_or("totals".into(), |(_, label)| format!("totals ({})", quote(label)));
    let mut footer = None;
    for position in (first_data + 1..grid.len()).rev().take(MAX_NOTES) {
        let (row, model, first) = (grid.row(position), grid.row(first_data), grid.row(position).cell(0));
        // A firm may be called Total, but then its row is like the others.
        let stands_out = |(column, label): (usize, &str)| {
            let is_odd = row.gap > 0 || label.ends_with(':') || row.filled().count() < model.filled().count();
            (is_odd || is_summary(label) || !is_word(model.cell(column)))
                && grid.rows(first_data..position).all(|above| above.cell(column) != label)
        };
        let is_prose = first.contains(':') || first.starts_with(['*', '(', '©', '#']) || !is_word(model.cell(0));
        if totals.contains(&position) || label(row).is_some_and(stands_out) {
            footer = Some((row.line, called(row)));
        } else if model.len() == 1 || row.extent() != 1 || !is_word(first) {
            break;
        } else if row.len() == 1 || is_prose || row.gap > 0 {
            // Any other lone word is a name whose values are missing, or a note's later line.
            footer = Some((row.line, format!("a note ({})", quote(first))));
        }
    }
    let inner = totals.first().map(|&position| grid.row(position));
    Err(Fault::new(match (inner.filter(|row| footer.as_ref().is_none_or(|footer| row.line < footer.0)), footer) {
        (Some(row), _) => format!("line {} holds {} of other rows; remove it, or rename it", row.line, called(row)),
        (None, Some((line, what))) if options.last_line.is_none() => {
            let (before, last) = (line - 1, grid.row(grid.len() - 1).line);
            format!("line {line} seems to hold {what}; set the last line to {before} to leave it out, or to {last}")
        }
        _ => return Ok(()),
    }))
}

fn is_summary(label: &str) -> bool {
    SUMMARIES.contains(&&*label.trim_end_matches(':').to_lowercase())
}

/// The first cell that calls its row a total, with its column.
fn label(row: Row<'_>) -> Option<(usize, &str)> {
    static WORDS: LazyLock<FxHashSet<&str>> = LazyLock::new(|| TOTALS.split(' ').collect());
    row.cells().enumerate().filter(|(_, cell)| has_letter(cell)).find(|(_, cell)| {
        let mut words =
            cell.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_lowercase);
        is_summary(cell) || [words.next(), words.next_back()].iter().flatten().any(|word| WORDS.contains(&**word))
    })
}

/// The positions of the rows that are called totals and add up. The last row needs no such label if it leaves no doubt.
fn find(grid: &Grid, first_data: usize, marks: &[Finding]) -> Vec<usize> {
    let (rows, mark) = (grid.rows(first_data..grid.len()), |column: usize| marks[column].unwrap_or(Mark::Point));
    let running = |column: usize| {
        let values = rows.clone().map(|row| value(row.cell(column), mark(column)).filter(|x| x.is_finite()));
        once(None).chain(values).scan(0.0, |sum, x| Some((*sum += x.unwrap_or(0.0), *sum).1)).collect::<Vec<f64>>()
    };
    let sums = vec![OnceCell::new(); marks.len()];
    // For each number of a row from the column `from` on: itself, and whether it is the total of the other rows in `span`.
    let tally = |row, from: usize, span: Range<usize>, label: &str| {
        let is_last = row + 1 == grid.len() && !label.is_empty();
        let (row, sums, may_be_mean): (Row, _, _) = (grid.row(row), &sums, is_summary(label));
        (from..marks.len().min(MAX_COLUMNS)).filter_map(move |column| {
            let total = value(row.cell(column), mark(column)).filter(|&total| total != 0.0)?;
            let (sums, parts) = (sums[column].get_or_init(|| running(column)), (span.len() - 1) as f64);
            let sum = sums[span.end - first_data] - sums[span.start - first_data] - total;
            let decimals = row.cell(column).split_once(mark(column).symbol()).map_or(0, |(_, digits)| digits.len());
            let slack = ((parts + 1.0).sqrt() / 10_f64.powi(decimals as i32)).min(MAX_ROUNDING * total.abs());
            let is_near = |x: f64| (x - total).abs() <= slack.max(1e-9 * total.abs());
            // A last total counts the values that its table withholds.
            let lacks = |above: Row| value(above.cell(column), mark(column)).is_none_or(f64::is_nan);
            let may_hide = is_last && total > sum && sum > 0.0 && grid.rows(span.clone()).any(lacks);
            Some((total.abs(), is_near(sum) || (may_be_mean && is_near(sum / parts)) || may_hide))
        })
    };

    let labelled: Vec<_> = rows.clone().zip(first_data..).filter_map(|(row, at)| Some((at, label(row)?))).collect();
    let (mut found, mut votes) = (Vec::new(), FxHashMap::<&str, i64>::default());
    for (index, &(at, (column, label))) in labelled.iter().enumerate() {
        let start = index.checked_sub(1).map_or(first_data, |above| labelled[above].0 + 1);
        let end = labelled.get(index + 1).map_or(grid.len(), |below| below.0);
        // Numbers before the label are ranks or keys, unless nothing follows it.
        let from = if column + 1 < grid.row(at).extent() { column } else { 0 };
        let adds_up = |span: Range<usize>| {
            let (hits, misses): (Vec<_>, Vec<_>) = tally(at, from, span.clone(), label).partition(|number| number.1);
            let is_telling =
                hits.len() >= misses.len() || (!is_summary(label) && hits.iter().any(|hit| hit.0 >= LARGE));
            !hits.is_empty() && (misses.is_empty() || (span.len() > 2 && is_telling))
        };
        // It may total the rows up to the next such label on either side, all those above, or all others.
        let is_total = [start..at + 1, at..end, first_data..at + 1, first_data..grid.len()].into_iter().any(adds_up);
        *votes.entry(label).or_default() += if is_total { 1 } else { -1 };
        found.extend(is_total.then_some((at, label)));
    }
    // Among many rows of a firm called Total, a few add up by chance.
    found.retain(|&(at, label)| votes[label] >= 0 || at + 1 == grid.len());

    let (at, last) = (grid.len() - 1, grid.row(grid.len() - 1));
    let is_bare = last.cell(0).is_empty() && rows.clone().rev().skip(1).all(|row| !row.cell(0).is_empty());
    let numbers = || tally(at, 0, first_data..grid.len(), "");
    let is_suspect = (is_bare && at > first_data + 1) || (is_word(last.cell(0)) && at > first_data + 2);
    let adds_up = is_suspect && numbers().all(|number| number.1) && numbers().count() > usize::from(!is_bare);
    found.extend((adds_up && (is_bare || numbers().any(|number| number.0 >= LARGE))).then_some((at, "")));
    found.into_iter().map(|(at, _)| at).collect()
}
