//! The files that arguments name. Each is opened once, so a table is split once and a pipe may be named twice.

use crate::progress;
use anyhow::{Result, ensure};
use lanevm::files::{Options, Reader};
use lanevm::{Array, DType};
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::{Path, PathBuf};

/// The name under which a sound holds its frames in a second.
pub const SAMPLE_RATE: &str = "sample_rate";

/// What a program or a model declares of an argument.
#[derive(Clone, Copy)]
pub struct Declared {
    pub dtype: DType,
    pub rank: Option<usize>,
    /// Whether a file of another type is converted.
    pub cast: bool,
}

pub struct Files {
    options: Options,
    readers: BTreeMap<PathBuf, Reader>,
}

impl Files {
    pub fn new(options: Options) -> Files {
        Files { options, readers: BTreeMap::new() }
    }

    pub fn open(&mut self, path: &Path) -> Result<&mut Reader> {
        Ok(match self.readers.entry(path.into()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(progress::during(title(path), || self.options.open(path))?),
        })
    }

    /// Whether a file that has been opened knows `name`.
    pub fn contains(&self, path: &Path, name: &str) -> bool {
        self.readers.get(path).is_some_and(|reader| reader.contains(name))
    }

    /// How a file that has been opened spells `name`.
    pub fn own_name(&self, path: &Path, name: &str) -> Option<&str> {
        self.readers.get(path)?.own_name(name)
    }

    /// The array `key` of a file, or the whole file, for the argument `name`.
    pub fn read(&mut self, name: &str, path: &Path, key: Option<&str>, declared: Option<Declared>) -> Result<Array> {
        let reader = self.open(path)?;
        let is_table = reader.is_table();
        let dtype = declared.filter(|declared| is_table || declared.cast).map(|declared| declared.dtype);
        let array = progress::during(title(path), || match (key, dtype) {
            (Some(key), Some(dtype)) => reader.read_as(key, dtype),
            (Some(key), None) => reader.read(key),
            (None, Some(dtype)) => reader.read_whole_as(dtype),
            (None, None) => reader.read_whole(),
        })?;
        let Some(Declared { dtype, rank, .. }) = declared else { return Ok(array) };
        let (file, found) = (path.display(), array.dtype());
        ensure!(found == dtype, "`{name}` must be {dtype}, but {file} holds {found}; --cast converts it");
        // A table has no way to say that it is a vector or a number.
        let shape = match (rank, array.shape()) {
            (Some(1), [_, 1] | [1, _]) if is_table => vec![array.len()],
            (Some(0), [1] | [1, 1]) if is_table => Vec::new(),
            _ => return Ok(array),
        };
        Ok(Array::from_bytes(dtype, shape, array.as_bytes())?)
    }

    /// The different sample rates among the files that have been opened.
    pub fn sample_rates(&mut self) -> Vec<i64> {
        let sounds = self.readers.values_mut().filter(|reader| !reader.is_table() && reader.contains(SAMPLE_RATE));
        let rate = |reader: &mut Reader| match *reader.read_as(SAMPLE_RATE, DType::I64).ok()?.as_slice().ok()? {
            [rate] => Some(rate),
            _ => None,
        };
        let mut rates: Vec<i64> = sounds.filter_map(rate).collect();
        rates.sort_unstable();
        rates.dedup();
        rates
    }
}

fn title(path: &Path) -> String {
    format!("reading {}", path.display())
}
