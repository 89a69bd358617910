//! Tells the decimal mark of each column.

use super::cell::{Kind, Mark};
use super::grid::{Grid, NO_DELIMITER, REPORT_ROWS};
use super::quote;
use crate::files::Options;

/// What a column's cells show, each with the first row that shows it.
#[derive(Clone, Copy, Default)]
struct Evidence {
    certain: Option<Mark>,
    doubtful: Option<(Mark, usize)>,
    has_text: bool,
}

/// A column's mark, or the row of a cell that leaves it open.
pub(super) type Finding = Result<Mark, usize>;

/// A column's own cells decide first, then those of the other columns, and then the delimiter.
pub(super) fn find(grid: &Grid, first_data: usize, width: usize, delimiter: u8, options: &Options) -> Vec<Finding> {
    let mut columns = vec![Evidence::default(); width];
    for position in first_data..grid.len() {
        let row = grid.row(position);
        for (at, column) in columns.iter_mut().enumerate().filter(|(_, own)| own.certain.is_none() && !own.has_text) {
            match Kind::of(row.cell(at)) {
                Kind::Only(mark) => column.certain = Some(mark),
                Kind::Either(mark) => column.doubtful = column.doubtful.or(Some((mark, position))),
                kind => column.has_text = kind == Kind::Text,
            }
        }
        if (position + 1) % REPORT_ROWS == 0 {
            options.report(position, grid.len());
        }
    }
    let shown = Mark::BOTH.map(|mark| columns.iter().any(|column| column.certain == Some(mark)));
    let finding = |column: &Evidence| match (column.certain, column.doubtful, shown) {
        (Some(mark), ..) => Ok(mark),
        (_, None, _) => Ok(Mark::Point),
        (_, _, [false, true]) => Ok(Mark::Comma),
        // Where commas are decimal, semicolons part the cells; and a comma beside them is no sure sign of thousands.
        (_, Some((Mark::Comma, row)), _) if delimiter == b';' => Err(row),
        (_, _, [true, false]) => Ok(Mark::Point),
        (_, Some((Mark::Point, _)), [false, false]) if [b',', b'\t', b'|', NO_DELIMITER].contains(&delimiter) => {
            Ok(Mark::Point)
        }
        (_, Some((_, row)), _) => Err(row),
    };
    columns.iter().map(finding).collect()
}

/// Why `cell` cannot be read.
pub(super) fn doubt(cell: &str) -> String {
    let (fraction, whole) = (cell.replace(',', "."), cell.replace([',', '.'], ""));
    format!("{} may be {fraction} or {whole}; set the decimal mark", quote(cell))
}
