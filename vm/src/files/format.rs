//! Tells which format a file has, or is to have.

use super::{Fault, listed, npy};
use crate::DType;
use rustc_hash::FxHashSet;
use std::path::Path;

/// Extensions that get a more exact refusal than an unknown one.
const UNSUPPORTED: [&str; 4] = ["csv", "tsv", "png", "wav"];

const SUPPORTED: &str = if cfg!(feature = "safetensors") { ".npy, .npz or .safetensors" } else { ".npy or .npz" };

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Npy,
    Npz,
    #[cfg(feature = "safetensors")]
    Safetensors,
}

impl Format {
    /// Enough of a file's start to tell its format: safetensors has 8 bytes of length, and then opens a JSON object.
    pub const MAGIC_LEN: usize = 9;

    /// The content decides, so that a pipe or a misnamed file is read too.
    pub fn of_content(path: &Path, start: &[u8]) -> Result<Format, Fault> {
        if start.starts_with(npy::MAGIC) {
            return Ok(Format::Npy);
        } else if start.starts_with(b"PK\x03\x04") || start.starts_with(b"PK\x05\x06") {
            return Ok(Format::Npz);
        }
        match (Format::of_name(path)?, start) {
            (_, []) => Err(Fault::new("it is empty")),
            #[cfg(feature = "safetensors")]
            (Some(Format::Safetensors), _) | (_, [_, _, _, _, 0, 0, 0, 0, b'{']) => Ok(Format::Safetensors),
            _ if npy::MAGIC.starts_with(start) => Err(Fault::new("it is cut short")),
            _ => Err(Fault::new(format!("it is not an {SUPPORTED} file"))),
        }
    }

    fn of_name(path: &Path) -> Result<Option<Format>, Fault> {
        match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
            "npy" => Ok(Some(Format::Npy)),
            "npz" => Ok(Some(Format::Npz)),
            #[cfg(feature = "safetensors")]
            "safetensors" => Ok(Some(Format::Safetensors)),
            #[cfg(not(feature = "safetensors"))]
            "safetensors" => Err(Fault::unsupported("this build lacks the `safetensors` feature")),
            other if UNSUPPORTED.contains(&other) => {
                Err(Fault::unsupported(format!(".{other} files are not supported; use {SUPPORTED}")))
            }
            _ => Ok(None),
        }
    }

    /// The format that `path` names, if it can hold these arrays.
    pub fn to_hold(path: &Path, arrays: &[(&str, DType)]) -> Result<Format, Fault> {
        let format =
            Format::of_name(path)?.ok_or_else(|| Fault::unsupported(format!("its name must end in {SUPPORTED}")))?;
        if format == Format::Npy && arrays.len() != 1 {
            let names = listed(&arrays.iter().map(|array| array.0).collect::<Vec<_>>());
            return Err(Fault::new(format!("an .npy file holds one array; use .npz for {names}")));
        }
        let mut seen = FxHashSet::default();
        for &(name, dtype) in arrays {
            #[cfg(feature = "safetensors")]
            if format == Format::Safetensors && name == super::safetensors::METADATA {
                return Err(Fault::new(format!("the format keeps the name `{name}` for itself")));
            }
            if matches!(format, Format::Npy | Format::Npz) && npy::type_code(dtype).is_none() {
                return Err(Fault::unsupported(format!("`{name}` is {dtype}, which NumPy lacks; convert it to f32")));
            } else if !seen.insert(name) {
                return Err(Fault::new(format!("two arrays are named `{name}`")));
            }
        }
        Ok(format)
    }
}
