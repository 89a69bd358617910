//! CSV and TSV tables. `docs/files.md` says which forms are read, and which are refused as ambiguous.

mod body;
mod cell;
mod delimiter;
mod grid;
mod header;
mod marks;
mod sample;
mod totals;
mod write;

use super::format::{Format, Opened};
use super::reader::Content;
use super::stream::Input;
use super::{Fault, Options, text};
use crate::data::Array;
use cell::{Mark, Parser, is_text};
use grid::{Grid, NO_DELIMITER, REPORT_ROWS, Row};
use header::Top;
use lanevm_isa::DType;

pub(super) const CSV: Format = Format {
    extension: "csv",
    is_marked: |_| false,
    open: |input, stem, options| Table::open(input, stem, false, options),
    check: |arrays| if arrays.is_empty() { Err(Fault::new("a table needs a column")) } else { Ok(()) },
    write: |file, arrays, options| write::write(file, arrays, b',', options),
    holds_complex: false,
    holds_metadata: false,
};

pub(super) const TSV: Format = Format {
    extension: "tsv",
    open: |input, stem, options| Table::open(input, stem, true, options),
    write: |file, arrays, options| write::write(file, arrays, b'\t', options),
    ..CSV
};

/// The rows from which the delimiter and the header are told. Every later row is held against what they showed.
const SAMPLE_ROWS: usize = 200;

/// The most characters of a cell that a message repeats.
const LONGEST_QUOTE: usize = 40;

/// What pandas calls its index once it has read and written it again.
const OLD_INDEX: &str = "Unnamed: 0";

fn quote(cell: &str) -> String {
    let visible = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
    let shown: String = cell.chars().take(LONGEST_QUOTE).map(visible).collect();
    format!("`{shown}{}`", if cell.chars().nth(LONGEST_QUOTE).is_some() { "..." } else { "" })
}

/// A header as an expression would spell it: its words in lower case, joined by `_`.
fn loose(name: &str) -> String {
    let words = name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_").to_lowercase()
}

struct Table {
    grid: Grid,
    top: Top,
    marks: Vec<marks::Finding>,
    /// The columns that have a name. Without a header, the file's stem names the whole table instead.
    named: Vec<usize>,
    /// How many of the first columns [`Top::index_names`] names.
    named_index: usize,
    stem: String,
}

impl Table {
    fn open(mut input: Input, stem: &str, is_tsv: bool, options: &Options) -> Opened {
        if !text::is_text(input.stream.fill_buf()?.chunks(16).next().unwrap_or_default()) {
            return Err(Fault::new(format!("it is not text{}", text::ADVICE)));
        }
        let bytes = input.into_bytes(options)?;
        let text = text::decode(&bytes);
        let (grid, outcome) = Grid::split(&text, delimiter::find(&text, is_tsv, options)?, usize::MAX, options);
        outcome?;
        if grid.len() == 0 {
            return Err(Fault::new("it has no rows"));
        }
        let mut top = header::find(&grid, options)?;
        let model = top.header.or((top.first_data < grid.len()).then_some(top.first_data));
        let width = model.map_or(0, |model| grid.row(model).len() + usize::from(top.has_row_names));
        let marks = match options.decimal_mark.map(|given| Mark::BOTH.into_iter().find(|mark| mark.symbol() == given)) {
            Some(mark) => vec![Ok(mark.ok_or_else(|| Fault::new("the decimal mark must be `.` or `,`"))?); width],
            None => marks::find(&grid, top.first_data, width, options),
        };
        totals::check(&grid, top.first_data, &marks, options)?;
        body::check(&grid, &top, width, options)?;
        let is_open = grid.delimiter == NO_DELIMITER && !is_tsv && options.decimal_mark.is_none();
        let has_commas = || grid.rows(top.first_data..grid.len()).all(|row| row.cell(0).contains(','));
        if let Some(header) = top.header.filter(|_| is_open && top.first_data < grid.len() && has_commas()) {
            let doubt = format!("below line {} may be one column with decimal commas", grid.row(header).line);
            top.doubt = Some(format!("{doubt}, or two columns; set the decimal mark or the delimiter"));
        }
        let named_index = top.index_names.map_or(0, |row| grid.row(row).extent());
        let mut table = Table { grid, top, marks, named: Vec::new(), named_index, stem: stem.into() };
        table.named = (0..width).filter(|&column| !table.name(column).is_empty()).collect();
        Ok(Box::new(table))
    }

    /// Empty if it has none. `numpy.savetxt` writes `# ` before the first.
    fn name(&self, column: usize) -> &str {
        let row = self.top.index_names.filter(|_| column < self.named_index).or(self.top.header);
        let cell = column.checked_sub(usize::from(self.top.has_row_names));
        let name = row.zip(cell).map_or("", |(row, cell)| self.grid.row(row).cell(cell));
        name.strip_prefix("# ").filter(|_| column == 0).unwrap_or(name)
    }

    fn position(&self, name: &str) -> Option<usize> {
        name.parse().ok().filter(|&column| column < self.marks.len())
    }

    /// Refuses to go by positions where the header or the number of columns is in doubt.
    fn check_positions(&self) -> Result<(), Fault> {
        self.top.doubt.as_ref().map_or(Ok(()), |doubt| Err(Fault::new(doubt)))
    }

    /// The columns of the whole table: all but an index, row names, and empty ones that are margins or have no name.
    fn matrix_columns(&self) -> Result<Vec<usize>, Fault> {
        self.check_positions()?;
        let rows = self.grid.rows(self.top.first_data..self.grid.len());
        let is_used =
            |&column: &usize| !self.name(column).is_empty() || rows.clone().any(|row| !row.cell(column).is_empty());
        let mut columns: Vec<usize> = (self.named_index..self.marks.len()).filter(is_used).collect();
        if let (None, Some(&first), Some(&last)) = (self.top.header, columns.first(), columns.last()) {
            return Ok((first..=last).collect());
        }
        let index = columns.iter().take_while(|&&column| ["", OLD_INDEX].contains(&self.name(column))).count();
        let is_named = |&column: &usize| !self.name(column).is_empty();
        if index < columns.len() && columns[index..].iter().all(is_named) {
            columns.drain(..index);
        }
        Ok(columns)
    }

    fn at(&self, row: Row, column: usize, cause: &str) -> Fault {
        let name = if self.name(column).is_empty() { column.to_string() } else { quote(self.name(column)) };
        Fault::new(format!("line {}, column {name}: {cause}", row.line))
    }

    /// Reads `columns` as an array of `shape`, in the parser's type.
    fn parse(&self, columns: &[usize], shape: &[usize], mut parser: Parser, options: &Options) -> Result<Array, Fault> {
        let doubt = |row: Row, column: usize| self.at(row, column, &marks::doubt(row.cell(column)));
        let mark = |&column: &usize| self.marks[column].map_err(|row| doubt(self.grid.row(row), column));
        let marks = columns.iter().map(mark).collect::<Result<Vec<Mark>, Fault>>()?;
        let (mut array, dtype) = (options.zeros(parser.dtype, shape)?, parser.dtype);
        array.edit_bytes(|bytes| {
            let mut elements = bytes.chunks_exact_mut(dtype.size());
            for (position, row) in body::rows(&self.grid, &self.top, options).enumerate() {
                for ((&column, &mark), element) in columns.iter().zip(&marks).zip(&mut elements) {
                    let bits = parser.bits(row.cell(column), mark).map_err(|cause| self.at(row, column, &cause))?;
                    element.copy_from_slice(&bits.to_le_bytes()[..element.len()]);
                }
                if (position + 1) % REPORT_ROWS == 0 {
                    options.report(position, shape[0]);
                }
            }
            Ok::<(), Fault>(())
        })?;
        Ok(array)
    }
}

/// A part below the number of names is that name's. The columns by their positions come after those.
impl Content for Table {
    fn names(&self) -> Vec<String> {
        match self.top.header {
            Some(_) => self.named.iter().map(|&column| self.name(column).into()).collect(),
            None => vec![self.stem.clone()],
        }
    }

    fn read(&mut self, part: Option<usize>, dtype: Option<DType>, options: &Options) -> Result<Array, Fault> {
        let rows = body::rows(&self.grid, &self.top, options).count();
        let column = part.and_then(|part| self.named.get(part).copied().or(part.checked_sub(self.named.len() + 1)));
        // A name that is a position too settles no doubt.
        if column.is_some_and(|column| self.position(self.name(column)).is_some()) {
            self.check_positions()?;
        }
        let columns = column.map_or_else(|| self.matrix_columns(), |column| Ok(vec![column]))?;
        let shape = &[rows, columns.len()][..if column.is_some() { 1 } else { 2 }];
        let parse = |guess| self.parse(&columns, shape, Parser::new(dtype.unwrap_or(guess), dtype.is_none()), options);
        let mut whole = [DType::Bool, DType::I64, DType::U64].into_iter().filter(|_| dtype.is_none() && rows > 0);
        whole.find_map(|guess| parse(guess).ok()).map_or_else(|| parse(DType::F64), Ok)
    }

    fn has_whole(&self) -> bool {
        true
    }

    fn is_table(&self) -> bool {
        true
    }

    fn find_loosely(&self, name: &str) -> Option<Result<Option<usize>, Fault>> {
        let part = |column: usize| Some(self.named.binary_search(&column).unwrap_or(self.named.len() + 1 + column));
        if let Some(column) = self.position(name) {
            return Some(self.check_positions().map(|()| part(column)));
        }
        // Marks that are spelled out must agree, since `price ($)` is not `price (€)`, nor `1` the name `-1`.
        let (wanted, is_plain) = (loose(name), name.split(['_', ' ']).flat_map(str::chars).all(char::is_alphanumeric));
        let is_loose = is_plain && !name.starts_with('_') && name.parse::<u64>().is_err();
        let agrees = |own: &str| own.to_lowercase() == name.to_lowercase() || (is_loose && loose(own) == wanted);
        let mut columns = self.named.iter().filter(|&&column| agrees(self.name(column)));
        Some(match (*columns.next()?, columns.next()) {
            (column, None) => Ok(part(column)),
            (one, Some(&other)) => Err(Fault::new(format!(
                "`{name}` may be column {one} ({}) or column {other} ({}); choose one by that number",
                quote(self.name(one)),
                quote(self.name(other))
            ))),
        })
    }

    fn hint(&self, name: &str) -> Option<String> {
        let Some(header) = self.top.header.map(|header| self.grid.row(header).line) else {
            return Some(format!("; it has no header, so its columns are 0 to {}", self.marks.len().saturating_sub(1)));
        };
        let (mut rows, wanted) = (self.grid.rows(0..self.grid.len().min(SAMPLE_ROWS)), loose(name));
        let is_wanted = |cell: &str| is_text(cell) && loose(cell) == wanted;
        let other = rows.find(|row| row.line != header && row.cells().any(is_wanted));
        let Some(Row { line, .. }) = other else { return self.top.doubt.as_ref().map(|doubt| format!("; {doubt}")) };
        let settings = if line < header { "the header line and the first line" } else { "the header line" };
        Some(format!("; line {line} has that name, but line {header} is taken for the header; set {settings}"))
    }
}
