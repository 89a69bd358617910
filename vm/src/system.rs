//! How much memory the system allows this process, and how the process gives some back.

use std::sync::OnceLock;
use sysinfo::{MemoryRefreshKind, Pid, Process, ProcessRefreshKind, ProcessesToUpdate, RefreshKind, System};

/// Where the system does not say.
const ASSUMED_BYTES: usize = 8 << 30;

/// The machine's memory, or the least that the process's control group and those above it allow.
pub(crate) fn memory() -> usize {
    static BYTES: OnceLock<usize> = OnceLock::new();
    *BYTES.get_or_init(|| ask_memory().filter(|&bytes| bytes > 0).map_or(ASSUMED_BYTES, |bytes| bytes as usize))
}

/// Asks the allocator to give the system the pages that it has free. glibc keeps those that lie between live blocks.
#[cfg(feature = "onnx")]
pub(crate) fn release_free_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it takes no pointer, and any thread may call it at any time.
    unsafe {
        libc::malloc_trim(0);
    }
}

fn ask_memory() -> Option<u64> {
    let ram = RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram());
    let (mut system, own) = (System::new_with_specifics(ram).ok()?, Pid::from_u32(std::process::id()));
    // Only Linux has control groups, and Windows would list every process to find this one.
    if cfg!(target_os = "linux") {
        let nothing_more = ProcessRefreshKind::nothing().without_tasks();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[own]), false, nothing_more);
    }
    let group = system.process(own).and_then(Process::cgroup_limits);
    Some(group.map_or(system.total_memory(), |group| group.total_memory))
}

/// The most that the process may map, as `ulimit -v` sets it.
pub(crate) fn address_space() -> usize {
    static BYTES: OnceLock<usize> = OnceLock::new();
    *BYTES.get_or_init(|| {
        #[cfg(unix)]
        {
            let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
            // SAFETY: `getrlimit` writes only the structure that it is given.
            if unsafe { libc::getrlimit(libc::RLIMIT_AS, &raw mut limit) } == 0 {
                return limit.rlim_cur.try_into().unwrap_or(usize::MAX);
            }
        }
        usize::MAX
    })
}
