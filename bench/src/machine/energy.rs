//! The energy counters of the CPU packages, which Linux offers to root on most machines that are not virtual.

use std::path::{Path, PathBuf};

pub struct Meter {
    /// Each package's counter, and the value at which it wraps, in microjoules.
    counters: Vec<(PathBuf, u64)>,
}

fn number(file: &Path) -> Option<u64> {
    std::fs::read_to_string(file).ok()?.trim().parse().ok()
}

impl Meter {
    pub fn new() -> Meter {
        Meter::under(Path::new("/sys/class/powercap"))
    }

    fn under(root: &Path) -> Meter {
        // The other zones are parts of a package, or a second view of one.
        let zones = (0..).map(|index| root.join(format!("intel-rapl:{index}"))).take_while(|zone| zone.exists());
        let packages =
            zones.filter(|zone| std::fs::read(zone.join("name")).is_ok_and(|name| name.starts_with(b"package")));
        let counter = |zone: PathBuf| Some((zone.join("energy_uj"), number(&zone.join("max_energy_range_uj"))?));
        Meter { counters: packages.filter_map(counter).collect() }
    }

    /// The result of `work`, and the joules that all packages used meanwhile, if that can be read.
    pub fn joules<T>(&self, work: impl FnOnce() -> T) -> (T, Option<f64>) {
        let before: Vec<Option<u64>> = self.counters.iter().map(|(file, _)| number(file)).collect();
        let result = work();
        let used = |((file, range), before): (&(PathBuf, u64), Option<u64>)| {
            let (before, after) = (before?, number(file)?);
            Some(if after >= before { after - before } else { (after + range).saturating_sub(before) })
        };
        let total: Option<u64> = self.counters.iter().zip(before).map(used).sum();
        (result, total.filter(|_| !self.counters.is_empty()).map(|micro| micro as f64 / 1e6))
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn packages_add_up_across_a_wrap() {
        let root = tempfile::tempdir().unwrap();
        assert_eq!(Meter::under(root.path()).joules(|| ()).1, None);
        let set = |zone: usize, name: &str, energy: u64| {
            let zone = root.path().join(format!("intel-rapl:{zone}"));
            std::fs::create_dir_all(&zone).unwrap();
            for (file, text) in
                [("name", name), ("energy_uj", &energy.to_string()), ("max_energy_range_uj", "9000000\n")]
            {
                std::fs::write(zone.join(file), text).unwrap();
            }
        };
        let set_all = |[a, b, c]: [u64; 3]| [set(0, "package-0", a), set(1, "package-1", b), set(2, "psys", c)];
        set_all([1_000_000, 8_500_000, 0]);
        assert_eq!(Meter::under(root.path()).joules(|| set_all([3_000_000, 1_000_000, 7_000_000])).1, Some(3.5));
    }
}
