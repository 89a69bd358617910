//! The floating-point mode of the host's thread changes no result, and a launch leaves it as it was.

use super::THREADED;
use crate::configs::configs;
use lanevm::{Array, DType, Vm, files};

#[cfg(target_arch = "x86_64")]
mod mode {
    /// Flush to zero, read subnormals as zero, and round toward zero.
    pub const UNUSUAL: u32 = 0xffc0;

    /// Sets the mode, and returns the last one without its sticky exception flags.
    pub fn replace(new: u32) -> u32 {
        let mut old = 0_u32;
        // SAFETY: this swaps MXCSR with two locals, and the test does no arithmetic of its own under the unusual mode.
        unsafe { std::arch::asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &raw mut old, in(reg) &raw const new) };
        old & 0xffc0
    }
}

#[cfg(target_arch = "aarch64")]
mod mode {
    /// Flush to zero, and round toward zero.
    pub const UNUSUAL: u64 = 0x1c0_0000;

    /// Sets the mode, and returns the last one.
    pub fn replace(new: u64) -> u64 {
        let old;
        // SAFETY: this swaps FPCR, and the test does no arithmetic of its own under the unusual mode.
        unsafe { std::arch::asm!("mrs {}, fpcr", "msr fpcr, {}", out(reg) old, in(reg) new) };
        old
    }
}

/// Each output needs subnormals or rounding to nearest: at a launch, in constant folding, or in the assembler.
const DELICATE: &str = "
    .program delicate
    .param fine bool
    .in  x f32[n]
    .out y f32[n]
    .out z f32[4]
    ASSERT fine, \"asked to fail\"
    LOOP.PAR i, n
      LDG v, x[i]
      MUL v, v, 0.5
      STG y[i], v
    END
    MUL.f32 folded, 4e-45, 0.5
    STG z[0], folded
    DIV.f32 third, 1, 3
    STG z[1], third
    STG z[2], 0.1
    EXP.f32 small, -100
    STG z[3], small";

#[test]
fn the_hosts_mode_changes_nothing_and_is_restored() {
    let x = vec![f32::from_bits(3); THREADED];
    for config in configs() {
        // The helper threads start under the unusual mode too, and inherit it.
        let usual = mode::replace(mode::UNUSUAL);
        let kernel = config.load(DELICATE);
        let launches = [true, false].map(|fine| (kernel.run((fine, &x)), mode::replace(mode::UNUSUAL)));
        let text = kernel.program().to_string();
        mode::replace(usual);
        assert_eq!(text, kernel.program().to_string());
        let [(Ok(outputs), after_success), (Err(_), after_failure)] = launches else { panic!("{launches:?}") };
        assert_eq!([after_success, after_failure], [mode::UNUSUAL; 2], "{}", config.name);
        let bits = |name| outputs[name].as_slice::<f32>().unwrap().iter().map(|v| v.to_bits()).collect::<Vec<_>>();
        assert!(bits("y").iter().all(|&bits| bits == 2), "{}", config.name);
        assert_eq!(bits("z"), [2, 0x3eaa_aaab, 0x3dcc_cccd, 27], "{}", config.name);
    }
}

#[test]
fn expressions_conversions_and_files_ignore_the_hosts_mode() {
    let folder = tempfile::tempdir().unwrap();
    let all = || -> lanevm::Result<_> {
        let tiny = Array::parse("[1e-40, 0.1, 1e-310]", DType::F64)?;
        let narrow = tiny.cast(DType::F32)?;
        let halved = Vm::new().eval("x * 0.5 + float32(1e-40) / 3", (("x", &narrow),))?.into_single()?;
        files::save(folder.path().join("t.csv"), &[("halved", &halved), ("tiny", &tiny)])?;
        let again = files::load(folder.path().join("t.csv"))?;
        Ok([tiny, narrow, halved, again].map(|array| (array.as_bytes().to_vec(), array.to_string())))
    };
    let usual = mode::replace(mode::UNUSUAL);
    let (unusual, after) = (all(), mode::replace(usual));
    assert_eq!((unusual.unwrap(), after), (all().unwrap(), mode::UNUSUAL));
}
