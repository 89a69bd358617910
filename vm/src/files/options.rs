//! The settings with which files are read and written.

use super::{Fault, Reader, atomic, format, program};
use crate::data::Array;
use crate::error::Result;
use crate::limits::{Limit, Limits};
use crate::program::Program;
use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

/// How files are read and written. The defaults suit ordinary files, and an error says which setting settles a doubt.
///
/// ```
/// use lanevm::files::Options;
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("stock.csv");
/// std::fs::write(&path, "item;count\nnails;1.250\n").unwrap();
/// assert!(Options::new().open(&path)?.read("count").unwrap_err().to_string().contains("decimal mark"));
///
/// let counts = Options::new().decimal_mark(',').open(&path)?.read("count")?;
/// assert_eq!(counts.as_slice::<i64>()?, [1250]);
/// # Ok::<(), lanevm::Error>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Options {
    pub(super) limits: Limits,
    pub(super) delimiter: Option<char>,
    pub(super) decimal_mark: Option<char>,
    pub(super) header_line: Option<usize>,
    pub(super) first_line: Option<usize>,
    pub(super) last_line: Option<usize>,
    pub(super) blank_lines: Option<BlankLines>,
    pub(super) white: Option<f64>,
    pub(super) metadata: BTreeMap<String, String>,
    progress: Option<Arc<dyn Fn(f64) + Send + Sync>>,
    warning: Option<Arc<Listener>>,
}

type Listener = dyn Fn(&str) + Send + Sync;

/// What an empty row below a table's header stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlankLines {
    /// Nothing.
    Skip,
    /// A row whose values are all missing, as Polars writes one.
    Missing,
}

impl Options {
    /// The defaults.
    pub fn new() -> Options {
        Options::default()
    }

    /// The limits on what is read.
    pub fn limits(self, limits: Limits) -> Options {
        Options { limits, ..self }
    }

    /// The ASCII character between the cells of a table that is read. A run of spaces counts once. By default it is told
    /// from the content.
    pub fn delimiter(self, delimiter: char) -> Options {
        Options { delimiter: Some(delimiter), ..self }
    }

    /// `.` or `,`, in a table that is read. The other may then part thousands. By default it is told from the content.
    pub fn decimal_mark(self, mark: char) -> Options {
        Options { decimal_mark: Some(mark), ..self }
    }

    /// The line, from 1, that names a table's columns, or 0 if none does. By default it is told from the content.
    pub fn header_line(self, line: usize) -> Options {
        Options { header_line: Some(line), ..self }
    }

    /// The first line of a table's data, to leave out units or further rows of names.
    pub fn first_line(self, line: usize) -> Options {
        Options { first_line: Some(line), ..self }
    }

    /// The last line of a table that is read, to leave out totals or notes.
    pub fn last_line(self, line: usize) -> Options {
        Options { last_line: Some(line), ..self }
    }

    /// What the empty rows of a table stand for. By default they are skipped, but refused above a value of a single column.
    pub fn blank_lines(self, meaning: BlankLines) -> Options {
        Options { blank_lines: Some(meaning), ..self }
    }

    /// The value that is white in a PNG file that is written. The default is 255, but 1 for `bool` and 65535 for `u16`.
    pub fn white(self, value: f64) -> Options {
        Options { white: Some(value), ..self }
    }

    /// Adds a text for [`Reader::metadata`] to what is written. Only a `.safetensors` file can hold any.
    pub fn metadata(mut self, key: impl Into<String>, text: impl Into<String>) -> Options {
        self.metadata.insert(key.into(), text.into());
        self
    }

    /// Has `report` told, every few megabytes, which share from 0 to 1 of a pass over a file is done.
    pub fn on_progress(self, report: impl Fn(f64) + Send + Sync + 'static) -> Options {
        Options { progress: Some(Arc::new(report)), ..self }
    }

    /// Has `report` told when a picture or a sound that is written will not show its values well.
    pub fn on_warning(self, report: impl Fn(&str) + Send + Sync + 'static) -> Options {
        Options { warning: Some(Arc::new(report)), ..self }
    }

    /// As [`Reader::open`].
    ///
    /// # Errors
    /// As [`Reader::open`].
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Reader> {
        Reader::new(path.as_ref(), self)
    }

    /// As [`save`](super::save).
    ///
    /// # Errors
    /// As [`save`](super::save), or if the format has no place for metadata.
    pub fn save(&self, path: impl AsRef<Path>, arrays: &[(&str, &Array)]) -> Result<()> {
        let path = path.as_ref();
        let types: Vec<_> = arrays.iter().map(|(name, array)| (*name, array.dtype())).collect();
        let saved = format::to_hold(path, &types).and_then(|format| {
            if !self.metadata.is_empty() && !format.holds_metadata {
                return Err(Fault::unsupported("only a .safetensors file holds metadata"));
            }
            atomic::replace(path, |file| (format.write)(file, arrays, self))
        });
        saved.map_err(|fault| fault.during("write", path))
    }

    /// Reads bytecode, or assembly text in any common encoding. The content tells which, not the file's name.
    ///
    /// # Errors
    /// If the system refuses, or as [`Program::parse`] and [`Program::from_bytes`].
    pub fn load_program(&self, path: impl AsRef<Path>) -> Result<Program> {
        program::load(path.as_ref(), self)
    }

    /// Reads a text in any common encoding, such as the source of a [`Function`](crate::Function).
    ///
    /// # Errors
    /// If the system refuses, or the file is not text.
    pub fn load_text(&self, path: impl AsRef<Path>) -> Result<String> {
        program::load_text(path.as_ref(), self)
    }

    pub(super) fn report(&self, done: usize, total: usize) {
        self.progress.iter().for_each(|report| report((done as f64 / total.max(1) as f64).min(1.0)));
    }

    #[cfg_attr(not(any(feature = "png", feature = "wav")), expect(dead_code, reason = "no other format warns"))]
    pub(super) fn warn(&self, message: &str) {
        self.warning.iter().for_each(|report| report(message));
    }

    /// Whether `what` may take `bytes`.
    pub(super) fn allow(&self, what: impl fmt::Display, bytes: usize) -> Result<(), Fault> {
        let most = self.limits.get(Limit::FileSize);
        if bytes > most {
            return Err(Fault::memory(format!("{what} takes more than {most} bytes, the limit on file-size")));
        }
        Ok(())
    }

    /// Zeros for an array that a file describes, if the limit allows that many.
    pub(super) fn zeros(&self, dtype: lanevm_isa::DType, shape: &[usize]) -> Result<Array, Fault> {
        let count = crate::data::element_count(shape).unwrap_or(usize::MAX);
        self.allow(format_args!("{dtype}{shape:?}"), count.saturating_mul(dtype.size()))?;
        Ok(Array::zeros(dtype, shape)?)
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Options { limits, delimiter, decimal_mark, header_line, first_line, last_line, white, metadata, .. } = self;
        (f.debug_struct("Options").field("limits", limits).field("delimiter", delimiter))
            .field("decimal_mark", decimal_mark)
            .field("header_line", header_line)
            .field("first_line", first_line)
            .field("last_line", last_line)
            .field("blank_lines", &self.blank_lines)
            .field("white", white)
            .field("metadata", metadata)
            .finish_non_exhaustive()
    }
}
