//! Tells the decimal mark of each column.

use super::cell::{Kind, Mark, is_text};
use super::grid::{Grid, REPORT_ROWS};
use super::quote;
use crate::files::Options;

/// What a column's cells show, up to the first that is text or leaves no doubt.
#[derive(Clone, Copy, Default)]
struct Evidence {
    certain: Option<Mark>,
    /// With the first row that shows it.
    doubtful: Option<(Mark, usize)>,
    has_plain: bool,
    has_text: bool,
}

/// A column's mark, or the row of a cell that leaves it open.
pub(super) type Finding = Result<Mark, usize>;

/// A column's own cells decide first, then those of the other columns, and then the delimiter.
pub(super) fn find(grid: &Grid, first_data: usize, width: usize, options: &Options) -> Vec<Finding> {
    let (mut columns, delimiter) = (vec![Evidence::default(); width], grid.delimiter);
    for position in first_data..grid.len() {
        let row = grid.row(position);
        for (cell, column) in row.cells().zip(&mut columns).filter(|(_, own)| own.certain.is_none() && !own.has_text) {
            match Kind::of(cell) {
                Kind::Only(mark) => column.certain = Some(mark),
                Kind::Either(mark) => column.doubtful = column.doubtful.or(Some((mark, position))),
                Kind::Plain => column.has_plain = true,
                Kind::Text => column.has_text = true,
                Kind::Missing => {}
            }
        }
        if (position + 1) % REPORT_ROWS == 0 {
            options.report(position, grid.len());
        }
    }
    // Lists, outline numbers and times may look like numbers with a mark, and say nothing of the other columns.
    let is_witness = |at: usize| {
        let mut cells = grid.rows(first_data..grid.len()).map(|row| row.cell(at)).filter(|cell| !cell.is_empty());
        !(cells.clone().any(is_text) || (delimiter == b';' && cells.all(may_be_time)))
    };
    let is_needed = columns.iter().any(|column| column.certain.is_none() && column.doubtful.is_some());
    let shown =
        Mark::BOTH.map(|mark| is_needed && (0..width).any(|at| columns[at].certain == Some(mark) && is_witness(at)));
    let finding = |column: &Evidence| match (column.certain, column.doubtful, shown) {
        (Some(mark), ..) => Ok(mark),
        (_, None, _) => Ok(Mark::Point),
        (_, _, [false, true]) => Ok(Mark::Comma),
        // Where commas are decimal, semicolons part the cells. So beside them, a comma is no sure sign of thousands, and
        // neither is `1.250` sure to be a fraction where other cells have none.
        (_, Some((mark, row)), _) if delimiter == b';' && (mark == Mark::Comma || column.has_plain) => Err(row),
        (_, _, [true, false]) => Ok(Mark::Point),
        (_, Some((Mark::Point, _)), [false, false]) if delimiter != b';' => Ok(Mark::Point),
        (_, Some((_, row)), _) => Err(row),
    };
    columns.iter().map(finding).collect()
}

/// Whether it may be an hour and its minutes, or a day and its month, such as `8.30`.
fn may_be_time(cell: &str) -> bool {
    let is_below = |digits: &str, bound: u8| digits.parse().is_ok_and(|value: u8| value < bound);
    cell.split_once('.').is_some_and(|(first, second)| is_below(first, 32) && second.len() == 2 && is_below(second, 60))
}

/// Why `cell` cannot be read.
pub(super) fn doubt(cell: &str) -> String {
    let (fraction, whole) = (cell.replace(',', "."), cell.replace([',', '.'], ""));
    format!("{} may be {fraction} or {whole}; set the decimal mark", quote(cell))
}
