//! VMs and their settings.

use crate::outputs::deliver;
use crate::pointer::{borrow, create, free, list, path, text};
use crate::source::Source;
use crate::status::{LANEVM_ERROR_ARGUMENT, Result, fail};
use crate::{lanevm_arg, lanevm_cancel_token, lanevm_outputs, lanevm_status};
use lanevm::{Arg, Engine, Limit, Limits, Vm, VmBuilder};
use std::ffi::c_char;
use std::time::Duration;

/// Compiles and caches programs, and owns their threads. What is made from it may outlive it.
pub struct lanevm_vm(pub(crate) Vm);

/// The most threads that a launch uses, from 1 to 1024. The default is the cores that the process may use.
pub const LANEVM_SET_THREADS: u32 = 1;
/// One of the `LANEVM_ENGINE_` values.
pub const LANEVM_SET_ENGINE: u32 = 2;
/// The most bytes that a launch may allocate. The default is half of the memory.
pub const LANEVM_SET_MEMORY_LIMIT: u32 = 3;
/// Stops each launch that has run for so many microseconds. By default none is stopped.
pub const LANEVM_SET_TIMEOUT_US: u32 = 4;
/// How many compiled programs are cached. The default is 256.
pub const LANEVM_SET_CACHE_CAPACITY: u32 = 5;
/// Unless it is 0, expressions and models may be rewritten by rules that hold only for real numbers.
pub const LANEVM_SET_FAST_MATH: u32 = 6;
/// The deepest nesting of blocks in assembly or bytecode. The default, and the most, is 64.
pub const LANEVM_SET_NESTING_LIMIT: u32 = 7;
/// The most statements of a program once calls are inlined, or operations of an expression or a model. The default is
/// 1,000,000.
pub const LANEVM_SET_STATEMENTS_LIMIT: u32 = 8;
/// The deepest nesting of an expression. The default, and the most, is 200.
pub const LANEVM_SET_EXPRESSION_DEPTH_LIMIT: u32 = 9;
/// The most axes of an argument or a result. The default, and the most, is 8.
pub const LANEVM_SET_RANK_LIMIT: u32 = 10;
/// The most bytes of a model, with its external data. The default is all of the memory.
pub const LANEVM_SET_FILE_SIZE_LIMIT: u32 = 11;
/// Roughly how many bytes the cached programs may take. The default is 128 MB.
pub const LANEVM_SET_CACHE_BYTES: u32 = 12;
/// The most bytes of the entries in the cache on disk. The default is `LANEVM_CACHE_DIR_BYTES`, or else 512 MB.
pub const LANEVM_SET_CACHE_DIR_BYTES: u32 = 13;

const LIMITS: [(u32, Limit); 6] = [
    (LANEVM_SET_MEMORY_LIMIT, Limit::Memory),
    (LANEVM_SET_NESTING_LIMIT, Limit::Nesting),
    (LANEVM_SET_STATEMENTS_LIMIT, Limit::Statements),
    (LANEVM_SET_EXPRESSION_DEPTH_LIMIT, Limit::ExpressionDepth),
    (LANEVM_SET_RANK_LIMIT, Limit::Rank),
    (LANEVM_SET_FILE_SIZE_LIMIT, Limit::FileSize),
];

/// The fastest that this build and machine have, and the default.
pub const LANEVM_ENGINE_AUTO: u32 = 0;
/// It needs no executable memory.
pub const LANEVM_ENGINE_INTERPRETER: u32 = 1;
/// Native code with 128-bit vectors.
pub const LANEVM_ENGINE_CRANELIFT: u32 = 2;
/// Native code with 256-bit vectors, and 512-bit ones for heavy arithmetic. It needs x86-64 with AVX2.
pub const LANEVM_ENGINE_WIDE: u32 = 3;

/// One setting of a VM.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct lanevm_setting {
    /// One of the `LANEVM_SET_` values.
    pub key: u32,
    /// What it is set to.
    pub value: u64,
}

fn apply(
    (builder, limits): (VmBuilder, Limits),
    &lanevm_setting { key, value }: &lanevm_setting,
) -> Result<(VmBuilder, Limits)> {
    let count = usize::try_from(value).unwrap_or(usize::MAX);
    if let Some(&(_, limit)) = LIMITS.iter().find(|row| row.0 == key) {
        return Ok((builder, limits.with(limit, count)));
    }
    let builder = match key {
        LANEVM_SET_THREADS => builder.threads(count),
        LANEVM_SET_ENGINE => match [Engine::Auto, Engine::Interpreter, Engine::Cranelift, Engine::Wide].get(count) {
            Some(&engine) => builder.engine(engine),
            None => return fail(LANEVM_ERROR_ARGUMENT, format_args!("there is no engine {value}")),
        },
        LANEVM_SET_TIMEOUT_US => builder.timeout(Duration::from_micros(value)),
        LANEVM_SET_CACHE_CAPACITY => builder.cache_capacity(count),
        LANEVM_SET_CACHE_BYTES => builder.cache_bytes(count),
        LANEVM_SET_CACHE_DIR_BYTES => builder.cache_dir_bytes(value),
        LANEVM_SET_FAST_MATH => builder.fast_math(value != 0),
        _ => return fail(LANEVM_ERROR_ARGUMENT, format_args!("there is no setting {key}")),
    };
    Ok((builder, limits))
}

fn build(builder: VmBuilder, settings: &[lanevm_setting]) -> Result<lanevm_vm> {
    let (builder, limits) = settings.iter().try_fold((builder, Limits::new()), apply)?;
    Ok(lanevm_vm(builder.limits(limits).build()?))
}

/// Makes a VM. What `settings` leaves out has its default.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanevm_vm_new(
    settings: *const lanevm_setting,
    count: usize,
    vm: *mut *mut lanevm_vm,
) -> lanevm_status {
    // SAFETY: the contract.
    unsafe { create(vm, "vm", || build(Vm::builder(), list(settings, count, "settings")?)) }
}

/// The same, for a VM that keeps machine code in `folder` for later processes. It takes the place of `LANEVM_CACHE_DIR`,
/// and "" turns that cache off. A folder that others can write gives `LANEVM_ERROR_FILE`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanevm_vm_new_with_cache(
    settings: *const lanevm_setting,
    count: usize,
    folder: *const c_char,
    vm: *mut *mut lanevm_vm,
) -> lanevm_status {
    // SAFETY: the contract.
    unsafe {
        create(vm, "vm", || build(Vm::builder().cache_dir(path(folder, "folder")?), list(settings, count, "settings")?))
    }
}

/// Makes another handle to the same VM. `token` stops its compiling and launches, and those of the kernels made from it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanevm_vm_with_cancel(
    vm: *const lanevm_vm,
    token: *const lanevm_cancel_token,
    stoppable: *mut *mut lanevm_vm,
) -> lanevm_status {
    // SAFETY: the contract.
    unsafe {
        create(stoppable, "stoppable", || Ok(lanevm_vm(borrow(vm, "vm")?.0.with_cancel(&borrow(token, "token")?.0))))
    }
}

/// Frees the handle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanevm_vm_free(vm: *mut lanevm_vm) {
    // SAFETY: the contract.
    unsafe { free(vm) }
}

/// Compiles an expression, or finds it in the cache, and runs it. Each argument needs a name. One that may be written and
/// has a result's name receives that result; a lone result is named "out". `outputs` is as for `lanevm_kernel_run`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanevm_eval(
    vm: *const lanevm_vm,
    expression: *const c_char,
    args: *const lanevm_arg,
    count: usize,
    outputs: *mut *mut lanevm_outputs,
) -> lanevm_status {
    // SAFETY: the contract.
    unsafe {
        deliver(args, count, outputs, || {
            let (vm, expression) = (borrow(vm, "vm")?, Source::expression(text(expression, "expression")?)?);
            Ok(|args: &mut [Arg]| expression.run(&vm.0, args))
        })
    }
}
