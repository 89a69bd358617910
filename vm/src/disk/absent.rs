//! In place of the cache where there is no native code to keep, or no way to tell who may write a folder.

use super::Settings;
use crate::error::Result;

#[derive(Default)]
pub(crate) struct DiskCache {}

impl DiskCache {
    pub fn open(settings: &Settings) -> Result<DiskCache> {
        settings.resolve().map(|_| DiskCache {})
    }

    pub fn counts(&self) -> [u64; 3] {
        [0; 3]
    }

    #[cfg(feature = "jit")]
    pub fn get<T>(&self, _: &lanevm_native::Compiler, _: &super::Request, compile: impl FnOnce() -> T) -> T {
        compile()
    }
}
