//! The files of the cache: who may have written them, how they are replaced, and which of them go.
//!
//! A file has [`MAGIC`], the length of its content, a checksum, and then the content. Processes take no locks.

use super::entry::Key;
use rustix::fs::{self, AtFlags, Dir, FileType, Mode, OFlags, Stat};
use std::ffi::{CStr, CString};
use std::fs::{DirBuilder, File, FileTimes};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

const MAGIC: &[u8; 8] = b"\x89LVMCODE";
const HEADER_BYTES: usize = MAGIC.len() + size_of::<u64>() + blake3::OUT_LEN;

/// Each of our files is named by 64 hexadecimal digits and one of these.
const ENTRY: &str = ".lanevm-code";
const TEMPORARY: &str = ".lanevm-part";

/// A temporary file of this age was left by a process that was killed.
const STALE_SECONDS: u64 = 600;

/// The least that a file counts for, which bounds the number of files that a sweep looks at.
const LEAST_BYTES: u64 = 32 << 10;

/// How often the folder is swept, on average, while entries are written that add up to its bound. A sweep leaves an
/// eighth of the bound free, and the chance that this fills before the next sweep is e^-16.
const SWEEPS_PER_BOUND: u64 = 128;

/// Why someone else could have put code into a file or folder. Root can change any program, and so is trusted.
fn distrust(stat: &Stat) -> Option<String> {
    // SAFETY: the call takes nothing, and cannot fail.
    if stat.st_uid != unsafe { libc::geteuid() } && stat.st_uid != 0 {
        Some(format!("another user ({}) owns it, and could put code there; name a folder of your own", stat.st_uid))
    } else if stat.st_mode & 0o022 != 0 {
        let mode = stat.st_mode & 0o7777;
        Some(format!(
            "others can write to it (mode {mode:o}), and could put code there; name a private folder, or use `chmod go-w`"
        ))
    } else {
        None
    }
}

fn is(kind: FileType, stat: &Stat) -> bool {
    FileType::from_raw_mode(stat.st_mode) == kind
}

/// Why the folder that `path` leads to is not to be trusted, if there is one and it is not.
pub(super) fn refusal(path: &Path) -> Option<String> {
    fs::stat(path).ok().filter(|stat| is(FileType::Directory, stat)).and_then(|stat| distrust(&stat))
}

/// An open folder that can be trusted. Files are reached through its descriptor, so a change to its path does no harm.
pub(super) struct Folder(OwnedFd);

impl Folder {
    pub fn open(path: &Path) -> io::Result<Folder> {
        let folder = fs::open(path, OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
        distrust(&fs::fstat(&folder)?).map_or(Ok(Folder(folder)), |cause| Err(io::Error::other(cause)))
    }

    /// Opens it, once it and its parents exist. Those that are made are private.
    pub fn create(path: &Path) -> io::Result<Folder> {
        Folder::open(path)
            .or_else(|_| DirBuilder::new().recursive(true).mode(0o700).create(path).and_then(|()| Folder::open(path)))
    }

    /// Fills `content` with that of a sound entry, and marks the entry as used.
    pub fn read(&self, key: &Key, content: &mut Vec<u8>) -> io::Result<()> {
        let require = |holds: bool| if holds { Ok(()) } else { Err(io::Error::from(ErrorKind::InvalidData)) };
        // Opening a FIFO would wait for a writer.
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let mut file = File::from(fs::openat(&self.0, name(key, ENTRY), flags, Mode::empty())?);
        let stat = fs::fstat(&file)?;
        require(is(FileType::RegularFile, &stat) && distrust(&stat).is_none())?;

        let (mut header, length) = ([0; HEADER_BYTES], (stat.st_size as u64).saturating_sub(HEADER_BYTES as u64));
        file.read_exact(&mut header)?;
        let (start, checksum) = header.split_at(HEADER_BYTES - blake3::OUT_LEN);
        require(start == [*MAGIC, length.to_le_bytes()].as_flattened())?;
        content.clear();
        content.try_reserve_exact(length as usize)?;
        (&file).take(length).read_to_end(content)?;
        require(checksum == key.checksum(content))?;
        // Many file systems do not note a read by themselves. A read-only one refuses this.
        _ = file.set_times(FileTimes::new().set_accessed(SystemTime::now()));
        Ok(())
    }

    /// Adds or replaces an entry, all at once. It is not synchronised to the disk: the checksum shows what a crash has cut.
    pub fn write(&self, key: &Key, content: &[u8], bound: u64) -> io::Result<()> {
        let (size, kept) = ((HEADER_BYTES + content.len()) as u64, bound - bound / 8);
        if size.max(LEAST_BYTES) > kept || size as libc::rlim_t > file_size_limit() {
            return Err(ErrorKind::FileTooLarge.into());
        }
        // Sweeping by chance needs no count that processes would have to share, and costs little for each entry.
        let random = RandomState::new().hash_one((std::process::id(), SystemTime::now()));
        if random % bound < size.max(LEAST_BYTES).saturating_mul(SWEEPS_PER_BOUND) {
            self.sweep(kept - size.max(LEAST_BYTES))?;
        }

        let temporary = name(&Key(key.checksum(&random.to_le_bytes()).into()), TEMPORARY);
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut file = File::from(fs::openat(&self.0, &temporary, flags, Mode::RUSR | Mode::WUSR)?);
        let header = [&MAGIC[..], &(content.len() as u64).to_le_bytes(), &key.checksum(content)].concat();
        let written = file.write_all(&header).and_then(|()| file.write_all(content)).and_then(|()| {
            // The same clock as for a read, which may be finer than the file system's own.
            _ = file.set_times(FileTimes::new().set_accessed(SystemTime::now()));
            Ok(fs::renameat(&self.0, &temporary, &self.0, name(key, ENTRY))?)
        });
        written.inspect_err(|_| _ = fs::unlinkat(&self.0, &temporary, AtFlags::empty()))
    }

    /// Removes stale temporary files, and the least recently used entries until the rest take at most `room` bytes.
    fn sweep(&self, room: u64) -> io::Result<()> {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_secs() as i64);
        // Another process may have been quicker.
        let remove = |name: &CStr| _ = fs::unlinkat(&self.0, name, AtFlags::empty());
        let mut entries = Vec::new();
        for found in Dir::read_from(&self.0)? {
            let found = found?;
            let name = found.file_name();
            let (is_entry, is_temporary) = (is_named(name, ENTRY), is_named(name, TEMPORARY));
            let stat = (is_entry || is_temporary).then(|| fs::statat(&self.0, name, AtFlags::SYMLINK_NOFOLLOW).ok());
            let Some(stat) = stat.flatten().filter(|stat| is(FileType::RegularFile, stat)) else { continue };
            if is_entry {
                let bytes = (stat.st_size as u64).max(LEAST_BYTES);
                entries.push(((stat.st_atime, stat.st_atime_nsec), bytes, CString::from(name)));
            } else if now.abs_diff(stat.st_mtime) > STALE_SECONDS {
                remove(name);
            }
        }
        entries.sort_unstable_by_key(|entry| entry.0);
        let mut total = 0_u64;
        for (_, bytes, name) in entries.iter().rev() {
            total = total.saturating_add(*bytes);
            if total > room {
                remove(name);
            }
        }
        Ok(())
    }
}

fn name(key: &Key, suffix: &str) -> String {
    format!("{}{suffix}", key.0)
}

fn is_named(name: &CStr, suffix: &str) -> bool {
    name.to_bytes().strip_suffix(suffix.as_bytes()).is_some_and(|stem| blake3::Hash::from_hex(stem).is_ok())
}

/// That of `ulimit -f`. A write beyond it would raise a signal that ends the host.
fn file_size_limit() -> libc::rlim_t {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the call writes only to `limit`.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    limit.rlim_cur
}
