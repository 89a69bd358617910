//! Replaces a file all at once, by writing beside it and renaming.

use super::Fault;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// The file that `path` leads to, which need not exist, and its folder.
fn destination(path: &Path) -> Result<(PathBuf, PathBuf), Fault> {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new(".")).to_owned();
        match fs::read_link(&path) {
            _ if lists_descriptors(&folder) => return Ok((path, folder)),
            Ok(target) => path = folder.join(target),
            Err(_) if path.is_dir() => return Err(Fault::new("it is a directory")),
            Err(_) if !folder.is_dir() => {
                return Err(Fault::new(format!("there is no directory {}", folder.display())));
            }
            Err(_) => return Ok((path, folder)),
        }
    }
    Err(Fault::new("its symbolic links form a loop"))
}

/// Whether the entries of `folder` stand for files that a process has open, as the one behind `/dev/stdout` does.
fn lists_descriptors(folder: &Path) -> bool {
    folder.canonicalize().is_ok_and(|folder| folder.starts_with("/proc") || folder == Path::new("/dev/fd"))
}

/// Whether there is a place for a file at `path`.
pub(super) fn check(path: &Path) -> Result<(), Fault> {
    destination(path).map(drop)
}

pub(super) fn replace(path: &Path, write: impl FnOnce(&mut File) -> Result<(), Fault>) -> Result<(), Fault> {
    let (path, folder) = destination(path)?;
    let old = fs::metadata(&path).ok();
    if lists_descriptors(&folder) || old.as_ref().is_some_and(|old| !old.is_file()) {
        // A pipe, a device or an open stream is added to. A rename would cut off whoever else holds it.
        return write(&mut File::options().append(true).open(path)?);
    }
    if old.as_ref().is_some_and(|old| old.permissions().readonly()) {
        return Err(Fault::new("it is read-only"));
    }
    // `File::create_new` gives the permissions of any new file, where a temporary file's own would be private.
    let mut new = tempfile::Builder::new().prefix(".lanevm-").make_in(folder, |path| File::create_new(path))?;
    if let Some(old) = &old {
        new.as_file().set_permissions(old.permissions())?;
    }
    write(new.as_file_mut())?;
    if old.is_some() {
        // Some file systems report a full disk only now.
        new.as_file().sync_data()?;
    }
    new.persist(path).map(drop).map_err(|error| error.error.into())
}
