//! Arrays in files: NumPy's `.npy` and `.npz` with the `npy` feature, and `.safetensors` with the feature of that name.
//!
//! A file is a set of named arrays. The one array of an `.npy` file has the file's stem as its name.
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
mod format;
mod npy;
mod npz;
mod reader;
#[cfg(feature = "safetensors")]
mod safetensors;

pub use reader::Reader;

use crate::{Array, DType, Error, ErrorKind, Result};
use format::Format;
use std::io::{self, Write};
use std::path::Path;

/// Why a file cannot be read or written. The public functions add the file's name.
#[derive(Debug)]
struct Fault(ErrorKind, String);

impl Fault {
    fn new(cause: impl Into<String>) -> Fault {
        Fault(ErrorKind::File, cause.into())
    }

    fn unsupported(cause: impl Into<String>) -> Fault {
        Fault(ErrorKind::Unsupported, cause.into())
    }

    fn during(self, verb: &str, path: &Path) -> Error {
        Error::new(self.0, format!("cannot {verb} {}: {}", path.display(), self.1))
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Fault {
        Fault::new(if error.kind() == io::ErrorKind::UnexpectedEof {
            "it is cut short".into()
        } else {
            error.to_string()
        })
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Fault {
        Fault(error.kind(), error.to_string())
    }
}

/// Reads the only array of a file.
///
/// # Errors
/// As [`Reader::open`] and [`Reader::read`], or if the file holds no array or several.
pub fn load(path: impl AsRef<Path>) -> Result<Array> {
    let mut reader = Reader::open(&path)?;
    match reader.names() {
        [name] => reader.read(&name.clone()),
        names => Err(Fault::new(format!("it holds {}, not one array", listed(names))).during("read", path.as_ref())),
    }
}

/// Writes named arrays in the format that the path's extension names. The file is [replaced](replace) atomically.
///
/// # Errors
/// If [`check_save`] fails, or the system refuses.
pub fn save(path: impl AsRef<Path>, arrays: &[(&str, &Array)]) -> Result<()> {
    save_with_metadata(path, arrays, &[])
}

/// As [`save`], with pairs of a key and a text for [`Reader::metadata`]. Only a `.safetensors` file can hold any.
///
/// # Errors
/// As [`save`], or if the format has no place for metadata.
pub fn save_with_metadata(path: impl AsRef<Path>, arrays: &[(&str, &Array)], metadata: &[(&str, &str)]) -> Result<()> {
    let path = path.as_ref();
    let types: Vec<_> = arrays.iter().map(|(name, array)| (*name, array.dtype())).collect();
    let saved = Format::to_hold(path, &types).and_then(|format| {
        atomic::replace(path, |file| match format {
            #[cfg(feature = "safetensors")]
            Format::Safetensors => safetensors::write(file, arrays, metadata),
            _ if !metadata.is_empty() => Err(Fault::unsupported("only a .safetensors file holds metadata")),
            Format::Npy => npy::write(file, arrays[0].1),
            Format::Npz => npz::write(file, arrays),
        })
    });
    saved.map_err(|fault| fault.during("write", path))
}

/// Says, before arrays with these names and types are computed, whether [`save`] would take them. It writes nothing.
///
/// # Errors
/// If the extension names no supported format, the format cannot hold the arrays, or the path is no place for a file.
pub fn check_save(path: impl AsRef<Path>, arrays: &[(&str, DType)]) -> Result<()> {
    let path = path.as_ref();
    let checked = Format::to_hold(path, arrays).and_then(|_| atomic::check(path));
    checked.map_err(|fault| fault.during("write", path))
}

/// Gives a file new content, such as [bytecode](crate::Program::to_bytes). Whatever happens meanwhile, the file is
/// either wholly old or wholly new. It keeps its permissions, and a symbolic link is followed.
///
/// # Errors
/// If the system refuses.
pub fn replace(path: impl AsRef<Path>, content: &[u8]) -> Result<()> {
    let path = path.as_ref();
    atomic::replace(path, |file| Ok(file.write_all(content)?)).map_err(|fault| fault.during("write", path))
}

/// Names for a message, which stays short however many there are.
fn listed(names: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 12;
    let shown: Vec<String> =
        names.iter().take(SHOWN).map(|name| format!("`{}`", name.as_ref().escape_debug())).collect();
    match names.len() {
        0 => "nothing".into(),
        1..=SHOWN => shown.join(", "),
        count => format!("{} and {} more", shown.join(", "), count - SHOWN),
    }
}
