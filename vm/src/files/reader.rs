//! An open file of arrays.

use super::format::Format;
use super::{Fault, listed, npy, npz};
use crate::{Array, Result};
use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::io::{BufReader, Cursor, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

pub(super) trait Input: Read + Seek + Send + Sync {}

impl<T: Read + Seek + Send + Sync> Input for T {}

/// An open file, from which arrays are read one at a time. Those that are not asked for cost nothing, and may be of
/// types that LaneVM lacks.
pub struct Reader {
    path: PathBuf,
    names: Vec<String>,
    content: Content,
}

enum Content {
    Npy {
        input: Box<dyn Input>,
        len: u64,
    },
    Npz(npz::Archive),
    #[cfg(feature = "safetensors")]
    Safetensors(super::safetensors::Archive),
}

impl Reader {
    /// Opens a file, whose format is told from its content.
    ///
    /// # Errors
    /// If the system refuses, or the file is damaged or in no supported format.
    pub fn open(path: impl AsRef<Path>) -> Result<Reader> {
        let path = path.as_ref();
        let content = open(path).map_err(|fault| fault.during("read", path))?;
        let names = match &content {
            Content::Npy { .. } => vec![path.file_stem().unwrap_or_default().to_string_lossy().into_owned()],
            Content::Npz(archive) => archive.names(),
            #[cfg(feature = "safetensors")]
            Content::Safetensors(archive) => archive.names(),
        };
        Ok(Reader { path: path.to_owned(), names, content })
    }

    /// The names of the arrays, in the file's order.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The texts that a `.safetensors` file holds beside its arrays, by key. Other formats have none.
    pub fn metadata(&self) -> BTreeMap<String, String> {
        match &self.content {
            #[cfg(feature = "safetensors")]
            Content::Safetensors(archive) => archive.metadata(),
            _ => BTreeMap::new(),
        }
    }

    /// Reads one array, into row-major order and this machine's byte order.
    ///
    /// # Errors
    /// If there is none of this name, it is damaged or too large for memory, or its elements are not of a
    /// [`DType`](crate::DType).
    pub fn read(&mut self, name: &str) -> Result<Array> {
        let in_array = |Fault(kind, cause)| Fault(kind, format!("array `{name}`: {cause}"));
        let array = match (self.names.iter().position(|own| own == name), &mut self.content) {
            (None, _) => Err(Fault::new(format!("it has no array named `{name}`; it holds {}", listed(&self.names)))),
            (Some(_), Content::Npy { input, len }) => {
                input.rewind().map_err(Fault::from).and_then(|()| npy::read(input, *len))
            }
            (Some(position), Content::Npz(archive)) => archive.read(position).map_err(in_array),
            #[cfg(feature = "safetensors")]
            (Some(position), Content::Safetensors(archive)) => archive.read(position).map_err(in_array),
        };
        array.map_err(|fault| fault.during("read", &self.path))
    }
}

fn open(path: &Path) -> Result<Content, Fault> {
    if path.is_dir() {
        return Err(Fault::new("it is a directory"));
    }
    let (mut file, mut start) = (File::open(path)?, Vec::new());
    (&mut file).take(Format::MAGIC_LEN as u64).read_to_end(&mut start)?;
    let format = Format::of_content(path, &start)?;
    let mut input: Box<dyn Input> = if file.metadata()?.is_file() {
        Box::new(BufReader::new(file))
    } else {
        // A pipe has no length to hold a header's claims against, and cannot seek.
        file.read_to_end(&mut start)?;
        Box::new(Cursor::new(start))
    };
    let len = input.seek(SeekFrom::End(0))?;
    Ok(match format {
        Format::Npy => Content::Npy { input, len },
        Format::Npz => Content::Npz(npz::Archive::open(input, len)?),
        #[cfg(feature = "safetensors")]
        Format::Safetensors => Content::Safetensors(super::safetensors::Archive::open(input, len)?),
    })
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").field("path", &self.path).field("names", &self.names).finish()
    }
}
