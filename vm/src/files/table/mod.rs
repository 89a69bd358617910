//! CSV and TSV tables. `docs/files.md` says which forms are read, and which are refused as ambiguous.

mod body;
mod cell;
mod delimiter;
mod footer;
mod grid;
mod header;
mod marks;
mod sample;
mod write;

use super::format::{Format, Opened};
use super::reader::Content;
use super::stream::Input;
use super::{Fault, Options, text};
use crate::data::Array;
use cell::{Mark, Parser};
use grid::{Grid, NO_DELIMITER, REPORT_ROWS, Row};
use header::Top;
use lanevm_isa::DType;
use rustc_hash::FxHashMap;

pub(super) const CSV: Format = Format {
    extension: "csv",
    is_marked: |_| false,
    open: |input, stem, options| Table::open(input, stem, false, options),
    check: |arrays| if arrays.is_empty() { Err(Fault::new("a table needs a column")) } else { Ok(()) },
    write: |file, arrays, options| write::write(file, arrays, b',', options),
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
    /// The columns of each [`loose`] name.
    by_loose_name: FxHashMap<String, Vec<usize>>,
    /// Whether its one column has decimal commas that, but for the header, might part two columns.
    may_be_two: bool,
}

impl Table {
    fn open(mut input: Input, stem: &str, is_tsv: bool, options: &Options) -> Opened {
        if !text::may_start(input.stream.fill_buf()?.chunks(16).next().unwrap_or_default()) {
            return Err(Fault::new("it is not text"));
        }
        let text = text::decode(input.into_bytes(options)?)?;
        let delimiter = delimiter::find(&text, is_tsv, options)?;
        let grid = Grid::split(&text, delimiter, options)?;
        drop(text);
        if grid.len() == 0 {
            return Err(Fault::new("it has no rows"));
        }
        let top = header::find(&grid, options)?;
        if options.last_line.is_none() {
            footer::check(&grid, top.first_data)?;
        }
        body::check_comments(&grid, &top)?;
        let width = body::width(&grid, &top)?;
        let marks = match options.decimal_mark.map(|given| Mark::BOTH.into_iter().find(|mark| mark.symbol() == given)) {
            Some(mark) => vec![Ok(mark.ok_or_else(|| Fault::new("the decimal mark must be `.` or `,`"))?); width],
            None => marks::find(&grid, top.first_data, width, delimiter, options),
        };
        let is_open = delimiter == NO_DELIMITER && !is_tsv && options.decimal_mark.is_none();
        let may_be_two = is_open && grid.rows(top.first_data..grid.len()).all(|row| row.cell(0).contains(','));

        let (named, by_loose_name) = Default::default();
        let named_index = top.index_names.map_or(0, |row| grid.row(row).extent());
        let mut table = Table { grid, top, marks, named, named_index, stem: stem.into(), by_loose_name, may_be_two };
        table.named = (0..width).filter(|&column| !table.name(column).is_empty()).collect();
        for &column in &table.named {
            table.by_loose_name.entry(loose(table.name(column))).or_default().push(column);
        }
        Ok(Box::new(table))
    }

    /// Empty if it has none. `numpy.savetxt` writes `# ` before the first.
    fn name(&self, column: usize) -> &str {
        let row = self.top.index_names.filter(|_| column < self.named_index).or(self.top.header);
        let name = row.map_or("", |row| self.grid.row(row).cell(column));
        name.strip_prefix("# ").filter(|_| column == 0).unwrap_or(name)
    }

    fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.grid.rows(self.top.first_data..self.grid.len())
    }

    /// Refuses to go by positions where the number of columns is in doubt.
    fn check_count(&self) -> Result<(), Fault> {
        let Some(header) = self.top.header.filter(|_| self.may_be_two && self.rows().next().is_some()) else {
            return Ok(());
        };
        let line = self.grid.row(header).line;
        let doubt = format!("below line {line} may be one column with decimal commas, or two columns");
        Err(Fault::new(format!("{doubt}; set the decimal mark or the delimiter")))
    }

    /// The columns of the whole table: all but empty ones without a name, and the index that pandas writes first.
    fn matrix_columns(&self) -> Result<Vec<usize>, Fault> {
        let line = |position: usize| self.grid.row(position).line;
        if let Some((header, rival)) = self.top.header.map(line).zip(self.top.rival.map(line)) {
            return Err(Fault::new(format!("line {rival} or line {header} may name the columns; set the header line")));
        }
        self.check_count()?;
        let is_used =
            |&column: &usize| !self.name(column).is_empty() || self.rows().any(|row| !row.cell(column).is_empty());
        let mut columns: Vec<usize> = (self.named_index..self.marks.len()).filter(is_used).collect();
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

    fn parse(
        &self,
        columns: &[usize],
        shape: &[usize],
        (dtype, by_spelling): (DType, bool),
        options: &Options,
    ) -> Result<Array, Fault> {
        let mark = |&column: &usize| {
            self.marks[column]
                .map_err(|row| self.grid.row(row))
                .map_err(|row| self.at(row, column, &marks::doubt(row.cell(column))))
        };
        let marks = columns.iter().map(mark).collect::<Result<Vec<Mark>, Fault>>()?;
        let (mut array, mut parser) = (options.zeros(dtype, shape)?, Parser::new(dtype, by_spelling));
        array.edit_bytes(|bytes| {
            let mut elements = bytes.chunks_exact_mut(dtype.size());
            for (position, row) in self.rows().enumerate() {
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
        let rows = self.grid.len() - self.top.first_data;
        let column = part.and_then(|part| self.named.get(part).copied().or(part.checked_sub(self.named.len() + 1)));
        let columns = column.map_or_else(|| self.matrix_columns(), |column| Ok(vec![column]))?;
        let shape = &[rows, columns.len()][..if column.is_some() { 1 } else { 2 }];
        let spelled = [DType::Bool, DType::I64, DType::U64].into_iter().filter(|_| dtype.is_none() && rows > 0);
        let mut exact = spelled.filter_map(|dtype| self.parse(&columns, shape, (dtype, true), options).ok());
        exact.next().map_or_else(|| self.parse(&columns, shape, (dtype.unwrap_or(DType::F64), false), options), Ok)
    }

    fn has_whole(&self) -> bool {
        true
    }

    fn is_table(&self) -> bool {
        true
    }

    fn find_loosely(&self, name: &str) -> Option<Result<Option<usize>, Fault>> {
        let by_position = |column: usize| Ok(Some(self.named.len() + 1 + column));
        match self
            .by_loose_name
            .get(&loose(name))
            .filter(|_| name.starts_with(char::is_alphanumeric))
            .map(Vec::as_slice)
        {
            Some(&[column]) => Some(by_position(column)),
            Some(&[one, other, ..]) => Some(Err(Fault::new(format!(
                "`{name}` may be column {one} ({}) or column {other} ({}); choose one by that number",
                quote(self.name(one)),
                quote(self.name(other))
            )))),
            _ => {
                let column = name.parse().ok().filter(|&column| column < self.marks.len())?;
                Some(self.check_count().and_then(|()| by_position(column)))
            }
        }
    }

    fn hint(&self, name: &str) -> Option<String> {
        let Some(header) = self.top.header else {
            return Some(format!("; it has no header, so its columns are 0 to {}", self.marks.len().saturating_sub(1)));
        };
        let (rows, wanted) = (self.grid.len().min(header + SAMPLE_ROWS), loose(name));
        let other = self.grid.rows(0..rows).find(|row| row.cells().any(|cell| loose(cell) == wanted))?.line;
        let header = self.grid.row(header).line;
        let settings = if other < header { "the header line and the first line" } else { "the header line" };
        Some(format!("; line {other} has that name, but line {header} is taken for the header; set {settings}"))
    }
}
