//! VMs, their settings, and the tokens that stop their launches.

use crate::outputs::deliver;
use crate::pointer::{borrow, create, free, list, text};
use crate::status::{LANEVM_ERROR_ARGUMENT, Result, fail, guard};
use crate::{lanevm_arg, lanevm_outputs, lanevm_status};
use lanevm::{Arg, CancelToken, Engine, Vm, VmBuilder};
use std::ffi::c_char;
use std::time::Duration;

/// Compiles and caches programs, and owns their threads. What is made from it may outlive it.
pub struct lanevm_vm(pub(crate) Vm);

/// Stops launches from another thread, or from a signal handler.
pub struct lanevm_token(pub(crate) CancelToken);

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

/// The fastest that this build and machine have, and the default.
pub const LANEVM_ENGINE_AUTO: u32 = 0;
/// It needs no executable memory.
pub const LANEVM_ENGINE_INTERPRETER: u32 = 1;
/// Native code with 128-bit vectors.
pub const LANEVM_ENGINE_CRANELIFT: u32 = 2;
/// Native code with 256-bit vectors.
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

fn apply(builder: VmBuilder, &lanevm_setting { key, value }: &lanevm_setting) -> Result<VmBuilder> {
    let count = usize::try_from(value).unwrap_or(usize::MAX);
    Ok(match key {
        LANEVM_SET_THREADS => builder.threads(count),
        LANEVM_SET_ENGINE => match [Engine::Auto, Engine::Interpreter, Engine::Cranelift, Engine::Wide].get(count) {
            Some(&engine) => builder.engine(engine),
            None => return fail(LANEVM_ERROR_ARGUMENT, format_args!("there is no engine {value}")),
        },
        LANEVM_SET_MEMORY_LIMIT => builder.memory_limit(count),
        LANEVM_SET_TIMEOUT_US => builder.timeout(Duration::from_micros(value)),
        LANEVM_SET_CACHE_CAPACITY => builder.cache_capacity(count),
        LANEVM_SET_FAST_MATH => builder.fast_math(value != 0),
        _ => return fail(LANEVM_ERROR_ARGUMENT, format_args!("there is no setting {key}")),
    })
}

/// Makes a VM. What `settings` leaves out has its default.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanevm_vm_new(
    settings: *const lanevm_setting,
    count: usize,
    vm: *mut *mut lanevm_vm,
) -> lanevm_status {
    // SAFETY: the contract.
    unsafe {
        create(vm, "vm", || {
            Ok(lanevm_vm(list(settings, count, "settings")?.iter().try_fold(Vm::builder(), apply)?.build()?))
        })
    }
}

/// Makes another handle to the same VM. `token` stops its launches, and those of the kernels that are made from it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanevm_vm_with_token(
    vm: *const lanevm_vm,
    token: *const lanevm_token,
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
            let (vm, expression) = (borrow(vm, "vm")?, text(expression, "expression")?);
            Ok(|args: &mut [Arg]| vm.0.eval(expression, args))
        })
    }
}

/// Makes a token that is not cancelled.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanevm_token_new(token: *mut *mut lanevm_token) -> lanevm_status {
    // SAFETY: the contract.
    unsafe { create(token, "token", || Ok(lanevm_token(CancelToken::new()))) }
}

/// Stops the token's running launches promptly, and refuses later ones. It is safe in a signal handler.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanevm_token_cancel(token: *const lanevm_token) -> lanevm_status {
    // SAFETY: the contract.
    guard(|| unsafe { borrow(token, "token") }.map(|token| token.0.cancel()))
}

/// Lets the token's launches run again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanevm_token_reset(token: *const lanevm_token) -> lanevm_status {
    // SAFETY: the contract.
    guard(|| unsafe { borrow(token, "token") }.map(|token| token.0.reset()))
}

/// Frees the handle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanevm_token_free(token: *mut lanevm_token) {
    // SAFETY: the contract.
    unsafe { free(token) }
}
