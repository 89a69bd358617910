//! Names compiled functions for Linux's `perf`, if the environment variable `LANEVM_PERF_MAP` is set.

use std::fs::{File, OpenOptions};
use std::io::Write;
use std::sync::OnceLock;

/// Adds a line to the map file in which `perf` looks for this process's generated code.
pub(crate) fn record(code: &[u8], name: impl FnOnce() -> String) {
    static MAP: OnceLock<Option<File>> = OnceLock::new();
    let open =
        |_| OpenOptions::new().create(true).append(true).open(format!("/tmp/perf-{}.map", std::process::id())).ok();
    if let Some(mut map) = MAP.get_or_init(|| std::env::var_os("LANEVM_PERF_MAP").and_then(open)).as_ref() {
        // A profile without names is no reason to fail a compilation.
        let _ = map.write_all(format!("{:x} {:x} {}\n", code.as_ptr().addr(), code.len(), name()).as_bytes());
    }
}
