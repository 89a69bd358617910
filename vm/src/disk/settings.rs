//! The folder and its bound, as the host or the environment names them.

use crate::error::{Result, fail};
use std::ffi::OsString;
use std::path::PathBuf;

const FOLDER_VARIABLE: &str = "LANEVM_CACHE_DIR";
const BYTES_VARIABLE: &str = "LANEVM_CACHE_DIR_BYTES";

/// Room for some hundred large models.
const DEFAULT_BYTES: u64 = 512 << 20;

/// What the host has set. The environment gives the rest.
#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    pub folder: Option<PathBuf>,
    pub bytes: Option<u64>,
}

/// An empty variable is not set. A set-user-ID process reads none, since its caller chooses them.
fn variable(name: &str) -> Option<OsString> {
    #[cfg(unix)]
    // SAFETY: these calls take nothing, and cannot fail.
    if unsafe { libc::getuid() != libc::geteuid() || libc::getgid() != libc::getegid() } {
        return None;
    }
    std::env::var_os(name).filter(|value| !value.is_empty())
}

impl Settings {
    /// The folder's absolute path and its bound, if one is named.
    pub fn resolve(&self) -> Result<Option<(PathBuf, u64)>> {
        let named = self.folder.clone().or_else(|| variable(FOLDER_VARIABLE).map(PathBuf::from));
        let Some(mut path) = named.filter(|path| !path.as_os_str().is_empty()) else { return Ok(None) };
        // No shell expands it in `--cache=~/x`, in a file of settings, or in a program's text.
        if let Ok(rest) = path.strip_prefix("~") {
            let Some(home) = std::env::home_dir() else { return Ok(None) };
            path = home.join(rest);
        }
        let bytes = match (self.bytes, variable(BYTES_VARIABLE)) {
            (None, Some(text)) => match text.to_str().and_then(|text| text.trim().parse().ok()) {
                Some(bytes) => bytes,
                None => fail!(Argument, "{BYTES_VARIABLE} must be a number of bytes, not `{}`", text.display()),
            },
            (bytes, _) => bytes.unwrap_or(DEFAULT_BYTES),
        };
        // This fails only if the working directory is gone, where no folder can be made.
        Ok(std::path::absolute(path).ok().map(|path| (path, bytes)))
    }

    /// What a message adds to the folder's path, for a user who may not know where that came from.
    #[cfg(all(feature = "jit", unix))]
    pub fn origin(&self) -> String {
        if self.folder.is_some() { String::new() } else { format!(", which {FOLDER_VARIABLE} names,") }
    }
}
