//! The emitter for x86-64 with AVX2: `select` instructions, `allocate` registers with `regalloc2`, `encode` with `iced-x86`.
//! With AVX-512, it first picks the values to `promote` to registers of twice the size.

mod allocate;
mod encode;
mod isolate;
mod machine;
mod operands;
mod promote;
mod select;

use crate::CompileError;
use crate::emitter::Object;
use crate::ir::Function;
use lanevm_target::Target;

/// Bytes in a vector register.
const REGISTER: usize = 32;
const ZMM_BYTES: usize = 2 * REGISTER;

/// This machine, if it can run the code, which follows the System V calling convention.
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
            let has_zmm = has!("avx512f") && has!("avx512dq") && has!("avx512vl");
            let with_zmm = Target { byte_products: has!("avx512vnni"), ..Target::AVX512 };
            return Ok(if has_zmm { with_zmm } else { Target::AVX2 });
        }
    }
    Err(CompileError::Target("the wide engine needs x86-64 with AVX2, FMA, F16C and BMI2, and not Windows".into()))
}

/// Compiles `function`, and appends its assembly to `listing`. Only with `zmm` may it use AVX-512.
pub(crate) fn compile(function: &Function, zmm: bool, listing: Option<&mut String>) -> Result<Object, CompileError> {
    let promoted = if zmm { promote::promoted(function) } else { vec![false; function.values.len()] };
    let mut body = select::select(function, promoted, zmm);
    body.remove_dead_code();
    body.isolate_loops();
    let allocation = allocate::allocate(&body)?;
    encode::encode(&body, &allocation, listing)
}
