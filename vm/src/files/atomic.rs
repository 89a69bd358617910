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

/// Whether `file`, as [`replace`] has opened it, can only be added to.
pub(super) fn is_stream(file: &File) -> bool {
    #[cfg(unix)]
    if rustix::fs::fcntl_getfl(file).is_ok_and(|flags| flags.contains(rustix::fs::OFlags::APPEND)) {
        return true;
    }
    !file.metadata().is_ok_and(|metadata| metadata.is_file())
}

pub(super) fn replace(path: &Path, write: impl FnOnce(&mut File) -> Result<(), Fault>) -> Result<(), Fault> {
    let (path, folder) = destination(path)?;
    let old = fs::metadata(&path).ok();
    if lists_descriptors(&folder) || old.as_ref().is_some_and(|old| !old.is_file()) {
        // A pipe, a device or an open stream is added to. A rename would cut off whoever else holds it.
        let written = write(&mut File::options().append(true).open(path)?);
        return written.or_else(|fault| if fault.is_closed_pipe { Ok(()) } else { Err(fault) });
    }
    if old.as_ref().is_some_and(|old| old.permissions().readonly()) {
        return Err(Fault::new("it is read-only"));
    }
    let fill = |file: &mut File| {
        old.iter().try_for_each(|old| file.set_permissions(old.permissions()))?;
        write(file)?;
        // Some file systems report a full disk only now.
        Ok::<(), Fault>(old.iter().try_for_each(|_| file.sync_data())?)
    };
    let mut names = tempfile::Builder::new();
    names.prefix(".lanevm-");
    #[cfg(target_os = "linux")]
    if let Some(mut file) = unnamed::create(&folder) {
        fill(&mut file)?;
        let named = names.make_in(folder, |name| unnamed::link(&file, name))?;
        return named.persist(path).map_err(|error| error.error.into());
    }
    // `File::create_new` gives the permissions of any new file, where a temporary file's own would be private.
    let mut new = names.make_in(folder, |name| File::create_new(name))?;
    fill(new.as_file_mut())?;
    new.persist(path).map(drop).map_err(|error| error.error.into())
}

/// A file that has no name until it is whole, so that a process that is killed leaves nothing behind.
#[cfg(target_os = "linux")]
mod unnamed {
    use rustix::fs::{AtFlags, CWD, Mode, OFlags};
    use std::fs::File;
    use std::os::fd::AsRawFd;
    use std::path::{Path, PathBuf};

    fn descriptor(file: &File) -> PathBuf {
        format!("/proc/self/fd/{}", file.as_raw_fd()).into()
    }

    /// `None` if the system or the file system has no such files.
    pub fn create(folder: &Path) -> Option<File> {
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(folder, flags, Mode::from_raw_mode(0o666)).ok()?);
        descriptor(&file).exists().then_some(file)
    }

    pub fn link(file: &File, name: &Path) -> std::io::Result<()> {
        Ok(rustix::fs::linkat(CWD, descriptor(file), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
    }
}
