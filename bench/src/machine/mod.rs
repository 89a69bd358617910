//! What this machine is, and what it can do.

mod affinity;
mod energy;
mod limits;

pub use affinity::{Confinement, share_cores};
pub use energy::Meter;
pub use limits::Limits;

use crate::results::Platform;
use std::hint::black_box;
use std::process::Command;
use std::time::Instant;

/// The cores that affinity and quota allow.
pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// The nanoseconds of a fixed loop, which saved results are compared by: it must never change.
///
/// It keeps every integer unit busy, so it slows as much as any kernel when the clock drops or another hyperthread
/// shares the core. On a virtual Zen 3 that is by up to a factor of 2, which a loop of FMAs hardly notices.
pub fn calibrate() -> f64 {
    let once = || {
        let start = Instant::now();
        let [mut a, mut b, mut c, mut d, mut e, mut f, mut g, mut h] = black_box([1_u64; 8]);
        for i in 0..black_box(10_000) {
            (a, b, c) = (a.rotate_left(5) ^ i, b.rotate_left(7).wrapping_add(i), c.swap_bytes() ^ i);
            (d, e) = (d.rotate_left(11).wrapping_sub(i), e.rotate_left(13) ^ i);
            (f, g, h) = (f.wrapping_mul(3) ^ i, g.wrapping_mul(5) ^ i, (h >> 1) ^ i);
        }
        black_box(a ^ b ^ c ^ d ^ e ^ f ^ g ^ h);
        start.elapsed().as_nanos().max(1) as f64
    };
    (0..5).map(|_| once()).fold(f64::INFINITY, f64::min)
}

pub fn platform() -> Platform {
    let (os, arch) = (std::env::consts::OS.into(), std::env::consts::ARCH.into());
    Platform { os, arch, cpu: cpu().unwrap_or_else(|| "unknown".into()), cores: cores(), features: features() }
}

/// The value in the first `key: value` line of a file that has this key.
fn field(file: &str, key: &str) -> Option<String> {
    let text = std::fs::read_to_string(file).ok()?;
    text.lines()
        .filter_map(|line| line.split_once(':'))
        .find(|line| line.0.trim() == key)
        .map(|line| line.1.trim().into())
}

/// A virtual machine often hides the model's name, so its numbers are given too.
fn cpu() -> Option<String> {
    let info = |key| field("/proc/cpuinfo", key);
    let x86 = || Some(format!("{} (family {}, model {})", info("model name")?, info("cpu family")?, info("model")?));
    let arm = || Some(format!("implementer {}, part {}", info("CPU implementer")?, info("CPU part")?));
    x86()
        .or_else(arm)
        .or_else(|| std::env::var("PROCESSOR_IDENTIFIER").ok())
        .or_else(|| output(Command::new("sysctl").args(["-n", "machdep.cpu.brand_string"])).ok())
}

fn features() -> Vec<String> {
    #[cfg(target_arch = "x86_64")]
    macro_rules! detected {
        ($($name:tt),*) => { [$(($name, is_x86_feature_detected!($name))),*] };
    }
    #[cfg(target_arch = "x86_64")]
    let known = detected!("sse4.1", "avx", "avx2", "fma", "f16c", "avx512f");
    #[cfg(not(target_arch = "x86_64"))]
    let known = [("neon", cfg!(target_feature = "neon"))];
    known.iter().filter(|feature| feature.1).map(|feature| feature.0.into()).collect()
}

pub fn peak_resident_bytes() -> Option<u64> {
    Some(field("/proc/self/status", "VmHWM")?.strip_suffix(" kB")?.parse::<u64>().ok()? * 1024)
}

/// What a command prints, trimmed. If it fails, the error has what it said.
pub fn output(command: &mut Command) -> anyhow::Result<String> {
    let program = command.get_program().to_string_lossy().into_owned();
    let result = command.output().map_err(|error| anyhow::anyhow!("cannot run {program}: {error}"))?;
    let said = String::from_utf8_lossy(&result.stderr);
    anyhow::ensure!(result.status.success(), "{}", format!("{program} failed ({}). {said}", result.status).trim_end());
    Ok(String::from_utf8_lossy(&result.stdout).trim().into())
}
