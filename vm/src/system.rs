//! How much memory the system allows this process, and how the process gives some back.

#[cfg(unix)]
use std::path::Path;
use std::sync::OnceLock;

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

#[cfg(unix)]
fn ask_memory() -> Option<u64> {
    // SAFETY: `sysconf` takes no pointer.
    let [pages, size] = [libc::_SC_PHYS_PAGES, libc::_SC_PAGESIZE].map(|name| unsafe { libc::sysconf(name) });
    let machine = u64::try_from(pages).ok()?.saturating_mul(size.try_into().ok()?);
    let group = || group_limit(&read(Path::new("/proc/self/cgroup"))?, &read(Path::new("/proc/self/mountinfo"))?);
    Some(group().map_or(machine, |limit| limit.min(machine)))
}

#[cfg(not(unix))]
fn ask_memory() -> Option<u64> {
    let ram = sysinfo::MemoryRefreshKind::nothing().with_ram();
    Some(sysinfo::System::new_with_specifics(sysinfo::RefreshKind::nothing().with_memory(ram)).ok()?.total_memory())
}

#[cfg(unix)]
fn read(path: &Path) -> Option<String> {
    Some(String::from_utf8_lossy(&std::fs::read(path).ok()?).into_owned())
}

/// The least memory limit of a process's control group and those above it, from its files `cgroup` and `mountinfo`.
#[cfg(unix)]
fn group_limit(groups: &str, mounts: &str) -> Option<u64> {
    let lists = |list: &str, wanted: &str| list.split(',').any(|item| item == wanted);
    let limit_under = |mount: &str| {
        let (place, kind) = mount.split_once(" - ")?;
        let (controller, file) = match kind.split(' ').collect::<Vec<_>>()[..] {
            ["cgroup2", ..] => ("", "memory.max"),
            ["cgroup", _, options] if lists(options, "memory") => ("memory", "memory.limit_in_bytes"),
            _ => return None,
        };
        let [_, _, _, root, point, ..] = place.split(' ').collect::<Vec<_>>()[..] else { return None };
        let [root, point] = [root, point].map(|path| path.replace("\\040", " ").replace("\\134", "\\"));
        let mut named = groups.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
        let (_, group) = named.find(|(controllers, _)| lists(controllers, controller))?;
        // A container may see only the part of the tree that starts at its own group.
        let below = Path::new(group).strip_prefix(root).unwrap_or(Path::new(""));
        below.ancestors().filter_map(|group| read(&Path::new(&point).join(group).join(file))?.trim().parse().ok()).min()
    };
    mounts.lines().filter_map(limit_under).min()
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

#[cfg(test)]
#[cfg(unix)]
mod tests {
    use super::*;

    #[test]
    fn the_least_limit_above_the_group_counts_in_either_version() {
        let folder = tempfile::tempdir().unwrap();
        let point = folder.path().join("all groups");
        std::fs::create_dir_all(point.join("pod/job")).unwrap();
        let limits = [("pod/job/memory.max", "max\n"), ("pod/memory.max", "700\n"), ("memory.max", "900\n")];
        for (file, limit) in limits.into_iter().chain([("pod/memory.limit_in_bytes", "500\n")]) {
            std::fs::write(point.join(file), limit).unwrap();
        }
        let point = point.to_str().unwrap().replace(' ', "\\040");
        let limit =
            |groups, root, kind| group_limit(groups, &format!("\n30 1 0:26 {root} {point} rw shared:4 - {kind}"));
        assert_eq!(limit("0::/pod/job", "/", "cgroup2 none rw"), Some(700));
        assert_eq!(limit("0::/box/pod/job", "/box", "cgroup2 none rw"), Some(700));
        assert_eq!(limit("0::/elsewhere", "/box", "cgroup2 none rw"), Some(900));
        assert_eq!(limit("4:cpu:/\n3:memory:/pod/job\n0::/", "/", "cgroup none rw,memory"), Some(500));
        assert_eq!(limit("4:cpu:/pod\n0::/", "/", "cgroup none rw,cpu"), None);
    }
}
