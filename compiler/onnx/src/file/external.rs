//! Reads the data that a model keeps in other files, and decides which files it may reach.

use super::Room;
use super::proto::Header;
use crate::error::{Result, ensure, error, fail};
use lanevm_isa::Data;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Component, Path};

/// The file by which the Hugging Face client marks the blobs that all its repositories share.
const SHARED_BLOBS_MARK: &str = ".huggingface-shared-blobs";

/// The `bytes` bytes that `header` places in a file beside the one at `model`.
pub(super) fn read(header: &Header, bytes: usize, model: Option<&Path>, room: &mut Room) -> Result<Data> {
    let entry = |key: &str| header.external.iter().find(|entry| entry.key == key).map(|entry| entry.value.as_str());
    let number = |key: &str, default: u64| {
        entry(key).map_or(Ok(default), |text| text.parse().map_err(|_| error!(File, "its {key} `{text}` is no number")))
    };
    let location = entry("location").ok_or_else(|| error!(File, "its data is external, but has no location"))?;
    let Some(model) = model else {
        fail!(File, "its data is in `{location}`, so the model must be opened by its path")
    };
    let failed = |error: io::Error| error!(File, "cannot read its data from `{location}`: {error}");

    let descends =
        Path::new(location).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
    ensure!(descends, File, "its data is in `{location}`, which is outside the model's folder");
    let folder = model.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    let [path, folder, model] = [&folder.join(location), folder, model].map(|path| path.canonicalize().map_err(failed));
    let path = path?;
    ensure!(
        belongs(&path, location, &folder?, &model?),
        File,
        "its data is in `{location}`, a link that leads outside the model's folder; copy the file there"
    );
    ensure!(path.is_file(), File, "its data is in `{location}`, which is not a plain file");

    let (offset, length) = (number("offset", 0)?, number("length", bytes as u64)?);
    ensure!(length == bytes as u64, File, "its data has the length {length}, but its shape takes {bytes} bytes");
    let mut file = File::open(path).map_err(failed)?;
    let size = file.metadata().map_err(failed)?.len();
    ensure!(offset.saturating_add(length) <= size, File, "`{location}` is cut short: it has {size} bytes");
    room.take(bytes)?;
    file.seek(SeekFrom::Start(offset)).map_err(failed)?;
    let mut outcome = Ok(());
    let data = Data::build(bytes, |bytes| outcome = file.read_exact(bytes));
    outcome.map(|()| data).map_err(failed)
}

/// Whether `data` is the model's own. It is where `location` leads from `folder`, and no path here has a link in it.
///
/// Beyond its folder, a model that is itself a link reaches the file of that name beside its target, or in a Hugging
/// Face cache the blobs.
fn belongs(data: &Path, location: &str, folder: &Path, model: &Path) -> bool {
    let is_cached = |repository: &Path| is_blob(model, repository) && is_blob(data, repository);
    data.starts_with(folder)
        || data == model.with_file_name(location)
        || folder.ancestors().filter(|above| above.ends_with("snapshots")).filter_map(Path::parent).any(is_cached)
}

/// Whether `file` is in the folder `blobs` of a cached repository, or in that of the whole cache.
fn is_blob(file: &Path, repository: &Path) -> bool {
    let shared = repository.with_file_name("blobs");
    file.parent() == Some(&repository.join("blobs"))
        || (file.starts_with(&shared) && shared.join(SHARED_BLOBS_MARK).is_file())
}
