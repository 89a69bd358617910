//! An open file of arrays.

use super::format::Opened;
use super::stream::{Input, Peeked};
use super::{Fault, Options, format, listed};
use crate::data::Array;
use crate::error::Result;
use crate::float_mode;
use lanevm_isa::DType;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

/// What a format makes of a file. An array is known by its position among the names, and `None` is the whole file.
pub(super) trait Content: Send + Sync {
    fn names(&self) -> Vec<String>;

    /// `dtype` is for cells that have no type of their own.
    fn read(&mut self, part: Option<usize>, dtype: Option<DType>, options: &Options) -> Result<Array, Fault>;

    /// Whether the whole file is an array, however many names it has.
    fn has_whole(&self) -> bool {
        false
    }

    fn is_table(&self) -> bool {
        false
    }

    fn metadata(&self) -> BTreeMap<String, String> {
        BTreeMap::new()
    }

    /// The part that a name stands for which is not exactly one of its own, or is several. An `Err` says why none does.
    fn find_loosely(&self, _name: &str) -> Option<Result<Option<usize>, Fault>> {
        None
    }

    /// The end of the message for a name that it does not have.
    fn hint(&self, _name: &str) -> Option<String> {
        None
    }
}

/// A file of one array, which is decoded when it is asked for.
pub(super) struct Single {
    input: Input,
    name: String,
    decode: Decode,
}

type Decode = fn(&mut Input, &Options) -> Result<Array, Fault>;

impl Single {
    pub fn open(input: Input, name: &str, decode: Decode) -> Opened {
        Ok(Box::new(Single { input, name: name.into(), decode }))
    }
}

impl Content for Single {
    fn names(&self) -> Vec<String> {
        vec![self.name.clone()]
    }

    fn read(&mut self, _: Option<usize>, _: Option<DType>, options: &Options) -> Result<Array, Fault> {
        self.input.stream.rewind()?;
        (self.decode)(&mut self.input, options)
    }
}

/// An open file, from which arrays are read one at a time. Those that are not asked for may be of types that LaneVM
/// lacks, such as a table's text and dates.
pub struct Reader {
    path: PathBuf,
    names: Vec<String>,
    /// `None` for a name that stands twice.
    positions: FxHashMap<String, Option<usize>>,
    content: Box<dyn Content>,
    options: Options,
}

impl Reader {
    /// Opens a file, whose format is told from its content or else from its name.
    ///
    /// # Errors
    /// If the system refuses, or the file is damaged, too large, or in no supported format.
    pub fn open(path: impl AsRef<Path>) -> Result<Reader> {
        Options::new().open(path)
    }

    pub(super) fn new(path: &Path, options: &Options) -> Result<Reader> {
        let _mode = float_mode::Standard::enter();
        let opened = Peeked::open(path).and_then(|file| {
            let (format, stem) = (format::of_file(path, &file.start, options)?, path.file_stem().unwrap_or_default());
            (format.open)(file.into_input(options)?, &stem.to_string_lossy(), options)
        });
        let content = opened.map_err(|fault| fault.during("read", path))?;
        let (names, mut positions) = (content.names(), FxHashMap::default());
        for (position, name) in names.iter().enumerate() {
            positions.entry(name.clone()).and_modify(|twice| *twice = None).or_insert(Some(position));
        }
        Ok(Reader { path: path.to_owned(), names, positions, content, options: options.clone() })
    }

    /// The names of the arrays, or of a table's columns, in the file's order.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// Whether [`read`](Self::read) knows the name. A column also goes by its header in another letter case, or with `_`
    /// for spaces and marks, and by its position from 0.
    pub fn contains(&self, name: &str) -> bool {
        self.positions.contains_key(name) || self.content.find_loosely(name).is_some()
    }

    /// The one of [`names`](Self::names) that [`read`](Self::read) takes `name` for, if there is one.
    pub fn own_name(&self, name: &str) -> Option<&str> {
        let loosely = || self.content.find_loosely(name)?.ok()?;
        Some(self.names.get(self.positions.get(name).copied().flatten().or_else(loosely)?)?)
    }

    /// Whether it is a table, whose cells have no type of their own.
    pub fn is_table(&self) -> bool {
        self.content.is_table()
    }

    /// The texts that a `.safetensors` file holds beside its arrays, by key. Other formats have none.
    pub fn metadata(&self) -> BTreeMap<String, String> {
        self.content.metadata()
    }

    /// Reads one array, in row-major order. A column is `bool` or `i64` if all of its cells are spelled so, `u64` if its
    /// integers need that, and otherwise `f64`, with NaN for an empty cell. An integer is never rounded to that.
    ///
    /// # Errors
    /// If there is none of this name, it is damaged, ambiguous or too large, or its elements are not of a [`DType`].
    pub fn read(&mut self, name: &str) -> Result<Array> {
        self.take(Some(name), None)
    }

    /// As [`read`](Self::read), for a given type. A table's cells are parsed as that: an integer must fit exactly, and a
    /// float is rounded once. Any other array is [cast](Array::cast).
    ///
    /// # Errors
    /// As [`read`](Self::read), or if a cell does not fit.
    pub fn read_as(&mut self, name: &str, dtype: DType) -> Result<Array> {
        self.take(Some(name), Some(dtype))
    }

    /// Reads the file as one array: a table as a matrix, a sound's samples, or the only array that it has.
    ///
    /// # Errors
    /// As [`read`](Self::read), or if it holds no array or several.
    pub fn read_whole(&mut self) -> Result<Array> {
        self.take(None, None)
    }

    /// As [`read_whole`](Self::read_whole), for a given type as in [`read_as`](Self::read_as).
    ///
    /// # Errors
    /// Those of both.
    pub fn read_whole_as(&mut self, dtype: DType) -> Result<Array> {
        self.take(None, Some(dtype))
    }

    fn take(&mut self, name: Option<&str>, dtype: Option<DType>) -> Result<Array> {
        let _mode = float_mode::Standard::enter();
        let array = self.find(name).and_then(|part| self.content.read(part, dtype.map(DType::real), &self.options));
        let array = array.map_err(|fault| fault.during("read", &self.path))?;
        dtype.filter(|&dtype| dtype != array.dtype()).map(|dtype| array.cast(dtype)).unwrap_or(Ok(array))
    }

    fn find(&self, name: Option<&str>) -> Result<Option<usize>, Fault> {
        let (names, noun) = (|| listed(&self.names), if self.is_table() { "column" } else { "array" });
        let Some(name) = name else {
            return match self.names.len() {
                _ if self.content.has_whole() => Ok(None),
                1 => Ok(Some(0)),
                _ => Err(Fault::new(format!("it holds {}, not one array", names()))),
            };
        };
        match self.positions.get(name) {
            Some(&Some(position)) => Ok(Some(position)),
            known => self.content.find_loosely(name).unwrap_or_else(|| {
                let hint = self.content.hint(name).unwrap_or_default();
                Err(Fault::new(match known {
                    Some(_) => format!("it has several {noun}s named `{name}`"),
                    None => format!("it has no {noun} named `{name}`; it holds {}{hint}", names()),
                }))
            }),
        }
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").field("path", &self.path).field("names", &self.names).finish()
    }
}
