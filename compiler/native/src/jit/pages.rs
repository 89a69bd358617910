//! Pages that are first written and then executable, but never both.

use memmap2::{Mmap, MmapMut};
use std::io;
use wasmtime_jit_icache_coherence::{clear_cache, pipeline_flush_mt};

pub(super) struct Pages(Mmap);

impl Pages {
    /// A copy of `code` that any thread may run. It starts on a page, so a loop's alignment is the same in every run.
    pub fn new(code: &[u8]) -> io::Result<Pages> {
        let mut writable = MmapMut::map_anon(code.len())?;
        writable.copy_from_slice(code);
        // SAFETY: the range is mapped. Some Arm cores clear only pages that are still writable.
        unsafe { clear_cache(writable.as_ptr().cast(), code.len()) }.map_err(io::Error::other)?;
        let executable = writable.make_exec()?;
        // On Arm, another core may have fetched the code that lay at this address before.
        pipeline_flush_mt().map_err(io::Error::other)?;
        Ok(Pages(executable))
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }
}
