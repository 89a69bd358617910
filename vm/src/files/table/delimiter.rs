//! Tells which character parts a table's cells.

use super::super::{Fault, Options};
use super::SAMPLE_ROWS;
use super::cell::Kind;
use super::grid::{Grid, NO_DELIMITER, Row};
use rustc_hash::FxHashMap;

/// The later wins a tie: numbers and text hold commas far more often than the others.
const CANDIDATES: [u8; 4] = [b',', b'|', b';', b'\t'];

/// The delimiter, which for a table of one column is [`NO_DELIMITER`].
pub(super) fn find(text: &str, is_tsv: bool, options: &Options) -> Result<u8, Fault> {
    // Excel's way to name it.
    let declared = text.strip_prefix("sep=").and_then(|rest| rest.chars().next());
    if let Some(given) = options.delimiter.or(declared) {
        let is_usable = given.is_ascii() && !given.is_alphanumeric() && !"\"\r\n".contains(given);
        return is_usable.then_some(given as u8).ok_or_else(|| Fault::new(format!("{given:?} cannot part cells")));
    }
    let fit = |delimiter: u8| {
        let grid = Grid::sample(text, delimiter, SAMPLE_ROWS, options);
        let rows = || grid.rows(0..grid.len());
        let width = usual_width(rows().filter(|row| row.len() > 1))?;
        let numbers = rows().flat_map(Row::cells).filter(|cell| Kind::of(cell).is_number());
        Some((rows().filter(|row| row.len() == width).count(), numbers.map(str::len).sum::<usize>()))
    };
    let fits = CANDIDATES.into_iter().filter_map(|delimiter| Some((fit(delimiter)?, delimiter)));
    Ok(match fits.max_by_key(|&(fit, _)| fit) {
        Some(((agreeing, _), delimiter)) if agreeing >= rows_of_one_column(text, is_tsv, options) => delimiter,
        _ => NO_DELIMITER,
    })
}

/// The number of cells in the rows that hold most of them.
pub(super) fn usual_width<'a>(rows: impl Iterator<Item = Row<'a>>) -> Option<usize> {
    let mut cells: FxHashMap<usize, usize> = FxHashMap::default();
    rows.for_each(|row| *cells.entry(row.len()).or_default() += row.len());
    cells.into_iter().max_by_key(|&(width, cells)| (cells, width)).map(|(width, _)| width)
}

/// The rows that speak for one column: its numbers and its name. Commas in those numbers are decimal only below a name
/// that has none, or where the file's own name or its options rule them out as delimiters.
fn rows_of_one_column(text: &str, is_tsv: bool, options: &Options) -> usize {
    let grid = Grid::sample(text, NO_DELIMITER, SAMPLE_ROWS, options);
    let is_number = |row: &Row| Kind::of(row.cell(0)).is_number();
    let Some(first) = grid.rows(0..grid.len()).position(|row| is_number(&row)) else { return 0 };
    let numbers = grid.rows(first..grid.len()).filter(is_number);
    let above = first.checked_sub(1).map(|above| grid.row(above).cell(0));
    let is_plain = |name: &str| !name.starts_with('#') && !name.bytes().any(|byte| CANDIDATES.contains(&byte));
    let has_commas = numbers.clone().any(|row| row.cell(0).contains(','));
    let is_settled = is_tsv || options.decimal_mark == Some(',');
    match above {
        Some(name) if is_plain(name) && (is_settled || !has_commas || !grid.follows_gap(first)) => numbers.count() + 1,
        None if is_settled => numbers.count() + 1,
        _ => 0,
    }
}
