//! Tells which character parts a table's cells.

use super::super::{Fault, Options};
use super::SAMPLE_ROWS;
use super::cell::{is_number, is_text};
use super::grid::{Grid, NO_DELIMITER, Row};
use rustc_hash::FxHashMap;

/// The later wins a tie: numbers and text hold commas far more often than the others.
const CANDIDATES: [char; 4] = [',', '|', ';', '\t'];

/// The delimiter, which for a table of one column is [`NO_DELIMITER`].
pub(super) fn find(text: &str, is_tsv: bool, options: &Options) -> Result<u8, Fault> {
    // Excel's way to name it.
    let declared = text.strip_prefix("sep=").and_then(|rest| rest.chars().next());
    if let Some(given) = options.delimiter.or(declared) {
        let is_usable = given.is_ascii() && !given.is_alphanumeric() && !"\"\r\n".contains(given);
        return is_usable.then_some(given as u8).ok_or_else(|| Fault::new(format!("{given:?} cannot part cells")));
    }
    let sample = |delimiter: u8| Grid::split(text, delimiter, SAMPLE_ROWS, options).0;
    let lines = sample(NO_DELIMITER);
    // R puts spaces between quoted cells, in which the other delimiters are then only text.
    let mut after_quote = text.lines().take(2).filter_map(|line| line.strip_prefix('"')?.split_once('"'));
    let goes_on = |rest: &str| !rest.trim().is_empty() && !rest.trim_start_matches(' ').starts_with(CANDIDATES);
    let space = after_quote.any(|(_, rest)| rest.starts_with(' ') && goes_on(rest)).then_some(b' ');
    let candidates = CANDIDATES.map(|candidate| candidate as u8).into_iter().chain(space);
    let fits = candidates.filter_map(|delimiter| Some((fit(&sample(delimiter))?, delimiter)));
    let (votes, odd_pair) = as_one_column(&lines, is_tsv || options.decimal_mark == Some(','));
    let mut parted = lines.rows(0..lines.len()).map(|row| row.cell(0)).filter(|line| is_parted_by_spaces(line));
    let has_spaces = 2 * parted.clone().count() > lines.len() || parted.any(|line| !line.split(' ').any(is_text));
    match (fits.max_by_key(|&(fit, _)| fit).filter(|((agreeing, _), _)| *agreeing >= votes), odd_pair) {
        (Some((_, b',')), Some(line)) if options.decimal_mark.is_none() => Err(Fault::new(format!(
            "line {line} may be one number with a decimal comma, or two; set the decimal mark or the delimiter"
        ))),
        (Some((_, delimiter)), _) => Ok(delimiter),
        (None, _) => Ok(if has_spaces { b' ' } else { NO_DELIMITER }),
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

/// Whether it is numbers, with or without a label, that cannot be one with spaces between its thousands.
fn is_parted_by_spaces(line: &str) -> bool {
    let mut rest = line.split(' ').filter(|part| !part.is_empty()).skip(1).peekable();
    let is_number_alone = is_number(&line.trim_start_matches(|c: char| !c.is_alphanumeric()).replace(' ', "\u{a0}"));
    rest.peek().is_some() && rest.all(|part| !is_text(part)) && !is_number_alone
}

/// The number of cells in the rows that hold most of them.
pub(super) fn usual_width<'a>(rows: impl Iterator<Item = Row<'a>>) -> Option<usize> {
    let mut cells: FxHashMap<usize, usize> = FxHashMap::default();
    rows.for_each(|row| *cells.entry(row.len()).or_default() += row.len());
    cells.into_iter().max_by_key(|&(width, cells)| (cells, width)).map(|(width, _)| width)
}

/// Reads the lines as a single column. Gives the rows that speak for that, which are its numbers and its name, and the
/// line of a number such as `2,05` or `-0,5`, which would be an odd way to write two.
///
/// Commas in the numbers are decimal only right below one name, or if the file's name or the options have settled it.
fn as_one_column(lines: &Grid, is_settled: bool) -> (usize, Option<usize>) {
    let mut numbers = lines.rows(0..lines.len()).filter(|row| is_number(row.cell(0)));
    let Some(first) = lines.rows(0..lines.len()).position(|row| is_number(row.cell(0))) else { return (0, None) };
    let (count, has_commas) = (numbers.clone().count(), numbers.clone().any(|row| row.cell(0).contains(',')));
    let name = lines.rows(0..first).next_back();
    let is_parted = |row: Row| row.cell(0).contains(if row.is_quoted { &['"'][..] } else { &CANDIDATES });
    let has_names =
        name.is_some_and(|row| row.cell(0).starts_with('#') || (is_parted(row) && !row.cell(0).contains(", ")));
    let has_name = name.is_some_and(|row| !is_parted(row)) && !(has_commas && lines.row(first).gap > 0);
    let is_odd = |(whole, fraction): (&str, &str)| {
        whole == "-0" || fraction.strip_prefix('0').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
    };
    let odd = numbers.find(|row| row.cell(0).split_once(',').is_some_and(is_odd)).map(|row| row.line);
    let votes = if !has_names && (is_settled || has_name) { count + 1 } else { 0 };
    (votes, odd.filter(|_| !has_names && first + count == lines.len()))
}
