//! Arrays and programs in files.
//!
//! | Feature | Formats | The names in a file |
//! |---|---|---|
//! | `npy` | NumPy's `.npy` and `.npz` | The file's stem; the archive's own |
//! | `safetensors` | `.safetensors` | Its own |
//! | `csv` | `.csv` and `.tsv` | The headers of the columns |
//! | `png` | `.png` | The file's stem |
//! | `wav` | `.wav` | The file's stem, and `sample_rate` |
//!
//! ```
//! use lanevm::{Array, files};
//!
//! # let folder = tempfile::tempdir().unwrap();
//! # let path = folder.path().join("points.npz");
//! let (x, y) = (Array::from(vec![1.0_f32, 2.0]), Array::from(vec![3_u8, 4]));
//! files::save(&path, &[("x", &x), ("y", &y)])?;
//!
//! let mut points = files::Reader::open(&path)?;
//! assert_eq!(points.names(), ["x", "y"]);
//! assert_eq!(points.read("y")?.as_slice::<u8>()?, [3, 4]);
//! # Ok::<(), lanevm::Error>(())
//! ```

mod atomic;
mod fault;
mod format;
mod npy;
mod npz;
mod options;
#[cfg(feature = "png")]
mod png;
mod program;
mod reader;
#[cfg(feature = "safetensors")]
mod safetensors;
mod stream;
#[cfg(feature = "csv")]
mod table;
mod text;
#[cfg(feature = "wav")]
mod wav;

pub use options::{BlankLines, Options};
pub use reader::Reader;

use crate::data::{Array, MAX_AXES};
use crate::error::Result;
use fault::{Fault, listed};
use lanevm_isa::DType;
use std::io::Write;
use std::path::Path;

/// The most that deflate can shrink data by: 258 bytes for 2 bits.
const MAX_DEFLATE_RATIO: u64 = 1032;

/// Reads a file as [one array](Reader::read_whole).
///
/// # Errors
/// As [`Reader::open`] and [`Reader::read_whole`].
pub fn load(path: impl AsRef<Path>) -> Result<Array> {
    Reader::open(path)?.read_whole()
}

/// Writes named arrays in the format that the path's extension names. The file is [replaced](replace) atomically.
///
/// # Errors
/// If [`check_save`] fails, the format cannot hold their shapes, or the system refuses.
pub fn save(path: impl AsRef<Path>, arrays: &[(&str, &Array)]) -> Result<()> {
    Options::new().save(path, arrays)
}

/// Says, before arrays with these names and types are computed, whether [`save`] would take them. It writes nothing.
///
/// # Errors
/// If the extension names no supported format, the format cannot hold the arrays, or the path is no place for a file.
pub fn check_save(path: impl AsRef<Path>, arrays: &[(&str, DType)]) -> Result<()> {
    let path = path.as_ref();
    let checked = format::to_hold(path, arrays).and_then(|_| atomic::check(path));
    checked.map_err(|fault| fault.during("write", path))
}

/// Gives a file new content, such as [bytecode](crate::Program::to_bytes). Whatever happens meanwhile, the file is
/// either wholly old or wholly new. It keeps its permissions, and a symbolic link is followed. A pipe or a device is
/// written to instead, and a reader that leaves early is no error.
///
/// # Errors
/// If the system refuses.
pub fn replace(path: impl AsRef<Path>, content: &[u8]) -> Result<()> {
    let path = path.as_ref();
    atomic::replace(path, |file| Ok(file.write_all(content)?)).map_err(|fault| fault.during("write", path))
}

fn check_rank(shape: &[usize]) -> Result<(), Fault> {
    if shape.len() > MAX_AXES { Err(Fault::new(format!("the array has more than {MAX_AXES} axes"))) } else { Ok(()) }
}
