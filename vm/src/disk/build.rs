//! What tells this build of LaneVM from every other.
//!
//! It is the identity of the executable or shared library that LaneVM is linked into, as that lies in memory. So it covers
//! the sources, the dependencies, the features and the compiler, and stays right if the file is replaced meanwhile.

use std::ffi::c_void;
use std::sync::OnceLock;

/// `None` if the system has no way to tell.
pub(super) fn identity() -> Option<&'static [u8]> {
    static IDENTITY: OnceLock<Option<Vec<u8>>> = OnceLock::new();
    IDENTITY.get_or_init(|| system::of_module(identity as *const c_void)).as_deref()
}

/// The number in these four bytes.
fn word(bytes: &[u8], position: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.get(position..)?.first_chunk()?) as usize)
}

#[cfg(not(target_vendor = "apple"))]
mod system {
    use super::{c_void, word};
    use std::ffi::c_int;
    use std::slice;

    /// Kinds of ELF segment, their permissions, and the kind of note that holds a build ID.
    const LOAD: u32 = 1;
    const NOTE: u32 = 4;
    const WRITABLE: u32 = 2;
    const READABLE: u32 = 4;
    const BUILD_ID: usize = 3;

    struct Search {
        address: u64,
        found: Option<Vec<u8>>,
    }

    /// The linker's build ID, or else a hash of the code and the constants, which takes some milliseconds.
    pub fn of_module(address: *const c_void) -> Option<Vec<u8>> {
        let mut search = Search { address: address.addr() as u64, found: None };
        // SAFETY: `visit` takes the pointer for what it is, and does not keep it.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
        search.found
    }

    unsafe extern "C" fn visit(module: *mut libc::dl_phdr_info, _: usize, search: *mut c_void) -> c_int {
        // SAFETY: the loader passes a module, and the pointer that it was given.
        let (module, search) = unsafe { (&*module, &mut *search.cast::<Search>()) };
        if module.dlpi_phdr.is_null() {
            return 0;
        }
        // SAFETY: the module has this many headers.
        let headers = unsafe { slice::from_raw_parts(module.dlpi_phdr, module.dlpi_phnum.into()) };
        let segments = |kind| headers.iter().filter(move |own| own.p_type == kind);
        let holder = |at: u64| segments(LOAD).find(|own| at.wrapping_sub(own.p_vaddr) < own.p_filesz);
        if holder(search.address.wrapping_sub(module.dlpi_addr)).is_none() {
            return 0;
        }
        let bytes = |at: u64, length: u64| {
            holder(at).filter(|own| own.p_flags & READABLE != 0 && at + length <= own.p_vaddr + own.p_filesz)?;
            // SAFETY: they lie in a readable segment of the module that is running this code.
            Some(unsafe { slice::from_raw_parts(module.dlpi_addr.wrapping_add(at) as *const u8, length as usize) })
        };
        let noted = segments(NOTE).find_map(|own| build_id(bytes(own.p_vaddr, own.p_filesz)?, own.p_align as usize));
        search.found = noted.map(Vec::from).or_else(|| {
            let mut hasher = blake3::Hasher::new();
            for own in segments(LOAD).filter(|own| own.p_flags & WRITABLE == 0 && own.p_filesz > 0) {
                hasher.update(bytes(own.p_vaddr, own.p_filesz)?);
            }
            (hasher.count() > 0).then(|| hasher.finalize().as_bytes().into())
        });
        1
    }

    /// A note has the lengths of its name and its content, and its kind. Then come the name and the content, each padded.
    fn build_id(mut notes: &[u8], alignment: usize) -> Option<&[u8]> {
        loop {
            let (name, length, kind) = (word(notes, 0)?, word(notes, 4)?, word(notes, 8)?);
            let start = (12 + name).next_multiple_of(alignment.max(4));
            if kind == BUILD_ID && notes.get(12..12 + name)? == b"GNU\0" {
                return notes.get(start..start + length).filter(|id| id.len() >= size_of::<u64>());
            }
            notes = notes.get((start + length).next_multiple_of(alignment.max(4))..)?;
        }
    }
}

#[cfg(target_vendor = "apple")]
mod system {
    use super::{c_void, word};
    use std::slice;

    /// Of a 64-bit Mach-O file: the size of its header, and where that holds the size of the load commands after it.
    const HEADER_BYTES: usize = 32;
    const COMMAND_BYTES_AT: usize = 20;
    const UUID_COMMAND: usize = 0x1b;

    /// The linker's UUID.
    pub fn of_module(address: *const c_void) -> Option<Vec<u8>> {
        // SAFETY: the loader gives the address of the module's header, which is mapped together with its load commands.
        let mut commands = unsafe {
            let mut module: libc::Dl_info = std::mem::zeroed();
            let header = (libc::dladdr(address, &mut module) != 0).then_some(module.dli_fbase.cast::<u8>())?;
            let length = word(slice::from_raw_parts(header, HEADER_BYTES), COMMAND_BYTES_AT)?;
            slice::from_raw_parts(header.add(HEADER_BYTES), length)
        };
        // Each command starts with its kind and its size.
        while word(commands, 0)? != UUID_COMMAND {
            commands = commands.get(word(commands, 4)?.max(8)..)?;
        }
        commands.get(8..24).map(Vec::from)
    }
}
