//! Tells which character parts a table's cells.

use super::super::{Fault, Options};
use super::SAMPLE_ROWS;
use super::cell::is_number;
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
    let sample = |delimiter: u8| Grid::sample(text, delimiter, SAMPLE_ROWS, options);
    let (lines, splits) = (sample(NO_DELIMITER), CANDIDATES.map(sample));
    let column = Column::find(&lines, &splits);
    let is_settled = is_tsv || options.decimal_mark == Some(',');
    let fits = splits.iter().zip(CANDIDATES).filter_map(|(grid, delimiter)| Some((fit(grid)?, delimiter)));
    let best = fits.max_by_key(|&(fit, _)| fit).filter(|((agreeing, _), _)| *agreeing >= column.votes(is_settled));
    match (best, column.odd_pair()) {
        (Some((_, b',')), Some(Row { line, .. })) if options.decimal_mark.is_none() => Err(Fault::new(format!(
            "line {line} may be one number with a decimal comma, or two; set the decimal mark or the delimiter"
        ))),
        (Some((_, delimiter)), _) => Ok(delimiter),
        (None, _) if lines.rows(0..lines.len()).any(|row| is_parted_by_spaces(row.cell(0))) => Ok(b' '),
        (None, _) => Ok(NO_DELIMITER),
    }
}

/// How well a split suits: the rows that agree on a width, and then the length of the numbers that it yields.
fn fit(grid: &Grid) -> Option<(usize, usize)> {
    let rows = grid.rows(0..grid.len());
    let width = usual_width(rows.clone().filter(|row| row.len() > 1))?;
    let agreeing = rows.clone().filter(|row| row.len() == width);
    // A title such as `Sales, week 1` agrees by chance.
    let titles = agreeing.clone().position(|row| !row.is_spaced).unwrap_or(0);
    Some((agreeing.count() - titles, rows.flat_map(Row::cells).filter(|cell| is_number(cell)).map(str::len).sum()))
}

/// Whether it is several numbers that cannot be one with spaces between its thousands.
fn is_parted_by_spaces(line: &str) -> bool {
    let parts = line.split(' ').filter(|part| !part.is_empty());
    parts.clone().nth(1).is_some() && parts.clone().all(is_number) && !is_number(&line.replace(' ', "\u{a0}"))
}

/// The number of cells in the rows that hold most of them.
pub(super) fn usual_width<'a>(rows: impl Iterator<Item = Row<'a>>) -> Option<usize> {
    let mut cells: FxHashMap<usize, usize> = FxHashMap::default();
    rows.for_each(|row| *cells.entry(row.len()).or_default() += row.len());
    cells.into_iter().max_by_key(|&(width, cells)| (cells, width)).map(|(width, _)| width)
}

/// What stands above a column's first number.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Above {
    Nothing,
    /// A line that no delimiter parts. `true` if an empty row follows it.
    Name(bool),
    /// A line such as `Weight, kg`.
    Prose,
    Names,
}

/// The first lines, read as a single column.
struct Column<'a> {
    numbers: Vec<Row<'a>>,
    above: Above,
    /// Whether nothing else follows the first number.
    is_pure: bool,
}

impl<'a> Column<'a> {
    fn find(lines: &'a Grid, splits: &[Grid]) -> Column<'a> {
        let first = lines.rows(0..lines.len()).take_while(|row| !is_number(row.cell(0))).count();
        let numbers: Vec<Row> = lines.rows(first..lines.len()).filter(|row| is_number(row.cell(0))).collect();
        let above = lines.rows(0..first).next_back().filter(|_| !numbers.is_empty()).map_or(Above::Nothing, |name| {
            let parted = splits.iter().filter_map(|grid| grid.rows(0..grid.len()).find(|row| row.line == name.line));
            match parted.clone().find(|row| row.len() > 1) {
                _ if name.cell(0).starts_with('#') => Above::Names,
                None => Above::Name(lines.follows_gap(first)),
                Some(row) if row.is_spaced => Above::Prose,
                Some(_) => Above::Names,
            }
        });
        Column { is_pure: first + numbers.len() == lines.len(), numbers, above }
    }

    /// The rows that speak for it: its numbers and its name. Commas in those numbers are decimal only right below a name,
    /// or where the file's own name or its options rule them out as delimiters.
    fn votes(&self, is_settled: bool) -> usize {
        let has_commas = self.numbers.iter().any(|row| row.cell(0).contains(','));
        let is_likely = match self.above {
            Above::Name(has_gap) => is_settled || !has_commas || !has_gap,
            Above::Nothing | Above::Prose => is_settled && !self.numbers.is_empty(),
            Above::Names => false,
        };
        if is_likely { self.numbers.len() + 1 } else { 0 }
    }

    /// A row such as `2,05` or `-0,5`, which is an odd way to write two numbers, where nothing names two columns.
    fn odd_pair(&self) -> Option<Row<'a>> {
        let is_odd = |(whole, fraction): (&str, &str)| {
            whole == "-0"
                || fraction.strip_prefix('0').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
        };
        let found = self.numbers.iter().copied().find(|row| row.cell(0).split_once(',').is_some_and(is_odd));
        found.filter(|_| self.is_pure && self.above != Above::Names)
    }
}
