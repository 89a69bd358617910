//! Finds compiled code in the folder, or compiles it and puts it there.

use super::entry::{self, Key};
use super::folder::{self, Folder};
use super::{Request, Settings, build};
use crate::error::{Result, fail};
use lanevm_isa::stop;
use lanevm_native::{CompileError, Compiler, Executable};
use lanevm_schedule::Plan;
use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

type Made = Result<(Plan, Executable), CompileError>;

/// It holds a path and no descriptor, since a host may close all of those, and a user may delete the folder at any time.
#[derive(Default)]
pub(crate) struct DiskCache {
    /// With its bound in bytes.
    folder: Option<(PathBuf, u64)>,
    hits: AtomicU64,
    misses: AtomicU64,
    writes: AtomicU64,
}

impl DiskCache {
    /// Refuses a folder that is not to be trusted. One that cannot be used is no error.
    pub fn open(settings: &Settings) -> Result<DiskCache> {
        let folder = settings.resolve()?;
        if let Some((path, _)) = &folder
            && let Some(cause) = folder::refusal(path)
        {
            fail!(File, "the cache folder {}{} is refused: {cause}", path.display(), settings.origin());
        }
        Ok(DiskCache { folder, ..DiskCache::default() })
    }

    /// Its hits, its misses, and the entries that it has written.
    pub fn counts(&self) -> [u64; 3] {
        [&self.hits, &self.misses, &self.writes].map(|count| count.load(Relaxed))
    }

    /// What `compile` makes of `request` with `compiler`, now or in an earlier process.
    pub fn get(&self, compiler: &Compiler, request: &Request, compile: impl FnOnce() -> Made) -> Made {
        let Some((path, bound)) = &self.folder else { return compile() };
        // The key, the entry that is read and the one that is written use this in turn, which saves fresh pages.
        let mut buffer = Vec::new();
        let Some(key) = build::identity().and_then(|build| Key::new(build, compiler, request, &mut buffer)) else {
            return compile();
        };
        let found = Folder::open(path).and_then(|folder| folder.read(&key, &mut buffer));
        // SAFETY: only this user or root can have written the file, and its checksum shows that it was for this key.
        if let Some(made) = found.ok().and_then(|()| unsafe { entry::decode(&mut buffer, request.program) }) {
            self.hits.fetch_add(1, Relaxed);
            return Ok(made);
        }
        self.misses.fetch_add(1, Relaxed);
        let (plan, executable) = compile()?;
        // A plan that was told to stop may be wrong.
        stop::check().map_err(|_| CompileError::Stopped)?;
        let write = || {
            let folder = Folder::create(path)?;
            entry::encode(&plan, &executable, &mut buffer).map_err(|cause| io::Error::other(cause.to_string()))?;
            folder.write(&key, &buffer, *bound)
        };
        match (*bound > 0).then(write) {
            None => {}
            Some(Ok(())) => _ = self.writes.fetch_add(1, Relaxed),
            Some(Err(cause)) => tracing::warn!(%cause, folder = %path.display(), "compiled code is not kept"),
        }
        Ok((plan, executable))
    }
}
