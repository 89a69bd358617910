//! The table of formats, and which of them a file has or is to have.

use super::reader::Content;
use super::stream::Input;
use super::{Fault, Options, npy, npz};
use crate::data::Array;
use lanevm_isa::DType;
use rustc_hash::FxHashSet;
use std::fs::File;
use std::path::Path;

pub(super) type Opened = Result<Box<dyn Content>, Fault>;
pub(super) type Named<'a> = [(&'a str, &'a Array)];
type Typed<'a> = [(&'a str, DType)];

pub(super) struct Format {
    pub extension: &'static str,
    /// Whether a file's first bytes are its mark.
    pub is_marked: fn(&[u8]) -> bool,
    /// The text is the file's stem, which names an array that has no other name.
    pub open: fn(Input, &str, &Options) -> Opened,
    /// Whether it can hold arrays of these names and types.
    pub check: fn(&Typed) -> Result<(), Fault>,
    pub write: fn(&mut File, &Named, &Options) -> Result<(), Fault>,
    pub holds_complex: bool,
    pub holds_metadata: bool,
}

const FORMATS: &[Format] = &[
    npy::FORMAT,
    npz::FORMAT,
    #[cfg(feature = "safetensors")]
    super::safetensors::FORMAT,
    #[cfg(feature = "csv")]
    super::table::CSV,
    #[cfg(feature = "csv")]
    super::table::TSV,
    #[cfg(feature = "png")]
    super::png::FORMAT,
    #[cfg(feature = "wav")]
    super::wav::FORMAT,
];

/// The extensions that need a Cargo feature, each with that.
const FEATURES: [(&str, &str); 5] =
    [("safetensors", "safetensors"), ("csv", "csv"), ("tsv", "csv"), ("png", "png"), ("wav", "wav")];

/// The marks of formats that people may hope to read, each with its refusal.
const FOREIGN: [(&[u8], &str); 10] = [
    (b"\x1f\x8b", "it is compressed with gzip; unpack it first"),
    (b"\xff\xd8\xff", "it is a JPEG picture; save it as PNG"),
    (b"GIF8", "it is a GIF picture; save it as PNG"),
    (b"ID3", "it is an MP3 sound; save it as WAV"),
    (b"fLaC", "it is a FLAC sound; save it as WAV"),
    (b"OggS", "it is an Ogg sound; save it as WAV"),
    (b"\xd0\xcf\x11\xe0", "it is a spreadsheet or another Office document; save it as CSV"),
    (b"PAR1", "it is a Parquet table; save it as CSV or .npz"),
    (b"\x89HDF", "it is an HDF5 file; save its arrays as .npz"),
    (b"version https://", "it is a Git LFS pointer, not the data; run `git lfs pull`"),
];

/// Names under which text is taken for a table. A pipe has none.
const TABLE_ALIASES: [&str; 5] = ["", "txt", "dat", "tab", "log"];

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

fn named(extension: &str) -> Result<Option<&'static Format>, Fault> {
    let found = FORMATS.iter().find(|format| format.extension == extension);
    match FEATURES.iter().find(|row| row.0 == extension && found.is_none()) {
        Some((_, feature)) => Err(Fault::unsupported(format!("this build lacks the `{feature}` feature"))),
        None => Ok(found),
    }
}

fn supported() -> String {
    let names: Vec<String> = FORMATS.iter().map(|format| format!(".{}", format.extension)).collect();
    format!("{} or {}", names[..names.len() - 1].join(", "), names[names.len() - 1])
}

pub(super) fn of_content(start: &[u8]) -> Option<&'static Format> {
    FORMATS.iter().find(|format| (format.is_marked)(start))
}

/// The content decides first, so that a pipe or a misnamed file is read too.
pub(super) fn of_file(path: &Path, start: &[u8], options: &Options) -> Result<&'static Format, Fault> {
    if let Some(format) = of_content(start) {
        return Ok(format);
    }
    let (extension, is_text) = (extension(path), super::text::is_text(start));
    // A table's header may start with a mark that is all letters.
    let foreign =
        FOREIGN.iter().find(|(mark, _)| start.starts_with(mark) && !(is_text && mark.is_ascii() && mark.len() < 8));
    match (foreign, named(&extension)?) {
        (Some((_, refusal)), _) => Err(Fault::unsupported(*refusal)),
        _ if npy::MAGIC.starts_with(start) => Err(Fault::new("it is cut short")),
        (_, Some(format)) => Ok(format),
        _ => {
            let is_table = is_text && (TABLE_ALIASES.contains(&&*extension) || options.delimiter.is_some());
            let table = named("csv").ok().flatten().filter(|_| is_table);
            table.ok_or_else(|| Fault::new(format!("it is not an {} file", supported())))
        }
    }
}

/// The format that `path` names, if it can hold these arrays.
pub(super) fn to_hold(path: &Path, arrays: &[(&str, DType)]) -> Result<&'static Format, Fault> {
    let format =
        named(&extension(path))?.ok_or_else(|| Fault::unsupported(format!("its name must end in {}", supported())))?;
    let mut seen = FxHashSet::default();
    if let Some((name, _)) = arrays.iter().find(|(name, _)| !seen.insert(name)) {
        return Err(Fault::new(format!("two arrays are named `{name}`")));
    } else if let Some((name, dtype)) = arrays.iter().find(|array| array.1.is_complex() && !format.holds_complex) {
        return Err(Fault::unsupported(format!(
            "`{name}` is {dtype}, but complex numbers are saved only as .npy or .npz"
        )));
    }
    (format.check)(arrays).map(|()| format)
}

/// For a format that holds one array. `holder` is how the message calls it.
pub(super) fn only_one(holder: &str, arrays: &[(&str, DType)]) -> Result<(), Fault> {
    if arrays.len() != 1 {
        let names = super::listed(&arrays.iter().map(|array| array.0).collect::<Vec<_>>());
        return Err(Fault::new(format!("{holder} holds one array; use .npz for {names}")));
    }
    Ok(())
}
