//! How a checkpoint is told from a plain file of weights, and which of its arrays are weights.

use super::STATE;
use crate::error::{Error, ErrorKind, Result, fail};
use crate::files::Reader;
use std::path::Path;
use std::str::FromStr;

/// The key of the format's version, by which a checkpoint is known.
pub(crate) const FORMAT: &str = "lanevm.checkpoint";
pub(crate) const VERSION: u32 = 1;

pub(crate) fn refusal(path: &Path, cause: String) -> Error {
    Error::new(ErrorKind::File, format!("cannot restore {}: {cause}", path.display()))
}

pub(crate) fn field<T: FromStr>(reader: &Reader, path: &Path, key: &str) -> Result<T> {
    let value = reader.metadata().get(key).and_then(|text| text.parse().ok());
    value.ok_or_else(|| refusal(path, format!("its `{key}` is missing or damaged")))
}

/// Whether the file is a checkpoint. One of a later version is an error.
pub(crate) fn is_checkpoint(reader: &Reader, path: &Path) -> Result<bool> {
    if !reader.metadata().contains_key(FORMAT) {
        return Ok(false);
    }
    match field::<u32>(reader, path, FORMAT)? {
        VERSION => Ok(true),
        version => {
            let path = path.display();
            fail!(Unsupported, "{path} is a checkpoint of version {version}, but this LaneVM reads version {VERSION}")
        }
    }
}

/// The names of a file's arrays, but for those of an optimizer.
pub(super) fn weight_names(reader: &Reader, path: &Path) -> Result<Vec<String>> {
    let is_checkpoint = is_checkpoint(reader, path)?;
    Ok(reader.names().iter().filter(|name| !(is_checkpoint && name.starts_with(STATE))).cloned().collect())
}
