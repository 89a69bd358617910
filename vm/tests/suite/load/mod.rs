//! A VM under load, and what it does to its process. The full sizes take minutes and 9 GB, and are ignored by default.

mod crowd;
mod huge;
#[cfg(target_os = "linux")]
mod memory;
#[cfg(target_os = "linux")]
mod process;
