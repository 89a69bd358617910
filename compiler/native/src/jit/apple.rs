//! Executable pages on Apple's systems.
//!
//! Under the hardened runtime, ordinary pages can be made executable, and the process is killed when it first runs them.
//! Pages with `MAP_JIT` are safe to run, and a process without the entitlement `allow-jit` is refused them at once.

use libc::{MAP_ANON, MAP_FAILED, MAP_JIT, MAP_PRIVATE, PROT_EXEC, PROT_READ, PROT_WRITE, c_void};
use std::io;

pub(super) struct Pages {
    start: *mut c_void,
    len: usize,
}

// SAFETY: it owns the mapping, which nothing writes after `new`.
unsafe impl Send for Pages {}
// SAFETY: as above.
unsafe impl Sync for Pages {}

impl Pages {
    /// A copy of `code` that any thread may run. It starts on a page, so a loop's alignment is the same in every run.
    pub fn new(code: &[u8]) -> io::Result<Pages> {
        if cfg!(not(target_os = "macos")) {
            return Err(io::Error::other("it runs only signed code"));
        }
        // On Arm such pages cannot change their protection. Each thread sees them as either writable or executable.
        let protection = PROT_READ | PROT_WRITE | if cfg!(target_arch = "aarch64") { PROT_EXEC } else { 0 };
        let (len, flags) = (code.len(), MAP_PRIVATE | MAP_ANON | MAP_JIT);
        // SAFETY: a new mapping replaces no other.
        let start = unsafe { libc::mmap(std::ptr::null_mut(), len, protection, flags, -1, 0) };
        if start == MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        let pages = Pages { start, len };
        // SAFETY: the mapping has this length and no other user. This thread runs no generated code while it may write.
        unsafe {
            #[cfg(all(target_os = "macos", target_arch = "aarch64"))]
            {
                unsafe extern "C" {
                    fn sys_icache_invalidate(start: *mut c_void, len: usize);
                }
                libc::pthread_jit_write_protect_np(0);
                start.cast::<u8>().copy_from_nonoverlapping(code.as_ptr(), len);
                libc::pthread_jit_write_protect_np(1);
                sys_icache_invalidate(start, len);
            }
            #[cfg(not(target_arch = "aarch64"))]
            {
                start.cast::<u8>().copy_from_nonoverlapping(code.as_ptr(), len);
                if libc::mprotect(start, len, PROT_READ | PROT_EXEC) != 0 {
                    return Err(io::Error::last_os_error());
                }
            }
        }
        Ok(pages)
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the mapping is readable, and has this length.
        unsafe { std::slice::from_raw_parts(self.start.cast(), self.len) }
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: it owns the mapping, which nothing borrows any more.
        unsafe { libc::munmap(self.start, self.len) };
    }
}
