//! The emitter for x86-64 with AVX2: `select` instructions, `allocate` registers with `regalloc2`, `encode` with `iced-x86`.

mod allocate;
mod encode;
mod isolate;
mod machine;
mod operands;
mod select;

use crate::CompileError;
use crate::emitter::Object;
use crate::ir::{Features, Function};

/// Bytes in a vector register.
const REGISTER: usize = 32;

pub(crate) const FEATURES: Features = Features {
    register_bytes: REGISTER,
    registers: 16,
    full_conversions: false,
    half_conversions: true,
    masked_access: true,
    columns: true,
    cache_hints: true,
};

/// Whether this machine can run the code, which follows the System V calling convention.
pub(crate) fn detect() -> Result<(), CompileError> {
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
            return Ok(());
        }
    }
    Err(CompileError::Target("the wide engine needs x86-64 with AVX2, FMA, F16C and BMI2, and not Windows".into()))
}

/// Compiles `function`, and appends its assembly to `listing`.
pub(crate) fn compile(function: &Function, listing: Option<&mut String>) -> Result<Object, CompileError> {
    let mut body = select::select(function);
    body.remove_dead_code();
    body.isolate_loops();
    let allocation = allocate::allocate(&body)?;
    encode::encode(&body, &allocation, listing)
}
