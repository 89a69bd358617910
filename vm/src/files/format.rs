//! Tells which format a file has, or is to have.

use super::{Fault, listed, npy};
use crate::DType;
use rustc_hash::FxHashSet;
use std::path::Path;

/// Extensions that get a more exact refusal than an unknown one.
const UNSUPPORTED: [&str; 5] = ["csv", "tsv", "safetensors", "png", "wav"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Npy,
    Npz,
}

impl Format {
    /// Enough of a file's start to tell its format.
    pub const MAGIC_LEN: usize = npy::MAGIC.len();

    /// The content decides, so that a pipe or a misnamed file is read too.
    pub fn of_content(path: &Path, start: &[u8]) -> Result<Format, Fault> {
        if start.starts_with(npy::MAGIC) {
            return Ok(Format::Npy);
        } else if start.starts_with(b"PK\x03\x04") || start.starts_with(b"PK\x05\x06") {
            return Ok(Format::Npz);
        }
        Format::of_name(path)?;
        Err(Fault::new(match start.len() {
            0 => "it is empty",
            _ if npy::MAGIC.starts_with(start) => "it is cut short",
            _ => "it is neither an .npy nor an .npz file",
        }))
    }

    fn of_name(path: &Path) -> Result<Option<Format>, Fault> {
        match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
            "npy" => Ok(Some(Format::Npy)),
            "npz" => Ok(Some(Format::Npz)),
            other if UNSUPPORTED.contains(&other) => {
                Err(Fault::unsupported(format!(".{other} files are not supported; use .npy or .npz")))
            }
            _ => Ok(None),
        }
    }

    /// The format that `path` names, if it can hold these arrays.
    pub fn to_hold(path: &Path, arrays: &[(&str, DType)]) -> Result<Format, Fault> {
        let format = Format::of_name(path)?.ok_or_else(|| Fault::unsupported("its name must end in .npy or .npz"))?;
        if format == Format::Npy && arrays.len() != 1 {
            let names = listed(&arrays.iter().map(|array| array.0).collect::<Vec<_>>());
            return Err(Fault::new(format!("an .npy file holds one array; use .npz for {names}")));
        }
        let mut seen = FxHashSet::default();
        for &(name, dtype) in arrays {
            if npy::type_code(dtype).is_none() {
                return Err(Fault::unsupported(format!("`{name}` is {dtype}, which NumPy lacks; convert it to f32")));
            } else if !seen.insert(name) {
                return Err(Fault::new(format!("two arrays are named `{name}`")));
            }
        }
        Ok(format)
    }
}
