//! How much memory the system allows this process.

use std::sync::OnceLock;

/// Where the system does not say.
const ASSUMED_BYTES: usize = 8 << 30;

/// The machine's memory, or the share of the process's control group.
pub(crate) fn memory() -> usize {
    static BYTES: OnceLock<usize> = OnceLock::new();
    *BYTES.get_or_init(|| {
        let quotas = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"].into_iter();
        let quotas = quotas.filter_map(|path| std::fs::read_to_string(path).ok()?.trim().parse().ok());
        quotas.fold(physical_memory().unwrap_or(ASSUMED_BYTES), usize::min)
    })
}

#[cfg(unix)]
fn physical_memory() -> Option<usize> {
    // SAFETY: `sysconf` only reads a setting.
    let [pages, size] = [libc::_SC_PHYS_PAGES, libc::_SC_PAGESIZE].map(|name| unsafe { libc::sysconf(name) });
    usize::try_from(pages).ok()?.checked_mul(usize::try_from(size).ok()?)
}

#[cfg(not(unix))]
fn physical_memory() -> Option<usize> {
    None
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
