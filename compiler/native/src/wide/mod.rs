//! The emitter for x86-64 with AVX2 or AVX-512: `select` instructions, `allocate` registers with `regalloc2`, `encode` with
//! `iced-x86`.

mod allocate;
mod encode;
mod forms;
mod isolate;
mod machine;
mod select;

pub(crate) use allocate::Allocator;

use crate::CompileError;
use crate::emitter::{Object, Scratch};
use crate::ir::Function;
use lanevm_target::Target;

/// Bytes in each kind of vector register.
const XMM: usize = 16;
const YMM: usize = 32;
const ZMM: usize = 64;

/// This machine, if it can run the code, which follows the System V calling convention. It counts as lacking
/// the features that `LANEVM_DISABLE_CPU_FEATURES` names.
pub(crate) fn detect() -> Result<Target, CompileError> {
    #[cfg(all(target_arch = "x86_64", not(windows)))]
    {
        use std::arch::is_x86_feature_detected as has;
        if has!("avx2")
            && has!("fma")
            && has!("f16c")
            && has!("bmi1")
            && has!("bmi2")
            && has!("lzcnt")
            && has!("popcnt")
        {
            let disabled = std::env::var("LANEVM_DISABLE_CPU_FEATURES").unwrap_or_default();
            let allows = |feature| !disabled.split(',').any(|name| name == feature);
            let avx512 =
                has!("avx512f") && has!("avx512cd") && has!("avx512vl") && has!("avx512dq") && has!("avx512bw");
            let byte_permutes = has!("avx512vbmi") && has!("avx512vbmi2") && allows("avx512vbmi");
            // AVX-VNNI is left unused until its code has been run against the evaluator.
            let byte_products = has!("avx512vnni") && allows("avx512vnni");
            // The CPUs that lower their clock much are those from before VBMI.
            let widest = Target { byte_products, byte_permutes, throttles: !byte_permutes, ..Target::AVX512 };
            return Ok(if avx512 && allows("avx512f") { widest } else { Target::AVX2 });
        }
    }
    Err(CompileError::Target("the wide engine needs x86-64 with AVX2, FMA, F16C and BMI2, and not Windows".into()))
}

/// Compiles `function`, and appends its assembly to `listing`.
pub(crate) fn compile(
    function: &Function,
    target: &Target,
    scratch: &mut Scratch,
    listing: Option<&mut String>,
) -> Result<Object, CompileError> {
    let mut body = select::select(function, target);
    body.remove_dead_code();
    body.isolate_loops();
    // `regalloc2` numbers registers in 21 bits.
    if body.registers >= regalloc2::VReg::MAX {
        return Err(CompileError::TooLarge);
    }
    body.renumber();
    let allocation = allocate::allocate(&body, target.registers, &mut scratch.allocator)?;
    encode::encode(&body, &allocation, listing)
}
