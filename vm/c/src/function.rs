//! Python functions: running one, and keeping its kernel.

use crate::arg::with_args;
use crate::outputs::deliver;
use crate::pointer::{borrow, create, text};
use crate::source::Source;
use crate::status::Result;
use crate::{lanevm_arg, lanevm_kernel, lanevm_outputs, lanevm_status, lanevm_vm};
use lanevm::Arg;
use std::ffi::c_char;

unsafe fn optional_name<'a>(name: *const c_char) -> Result<Option<&'a str>> {
    // SAFETY: the contract.
    (!name.is_null()).then(|| unsafe { text(name, "name") }).transpose()
}

/// Compiles the function `name` of the text of a Python file, or finds it in the cache, and runs it. A null `name` means
/// the last function. Each argument needs a name, and an array that the function changes must be writable. What it returns
/// is the result "out", or "out0", "out1" and so on for a tuple. `outputs` is as for `lanevm_kernel_run`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanevm_call(
    vm: *const lanevm_vm,
    source: *const c_char,
    name: *const c_char,
    args: *const lanevm_arg,
    count: usize,
    outputs: *mut *mut lanevm_outputs,
) -> lanevm_status {
    // SAFETY: the contract.
    unsafe {
        deliver(args, count, outputs, || {
            let (vm, function) = (borrow(vm, "vm")?, Source::function(text(source, "source")?, optional_name(name)?)?);
            Ok(move |args: &mut [Arg]| function.run(&vm.0, args))
        })
    }
}

/// Gives the kernel that `lanevm_call` runs for arguments like `args`. It takes those in the order of the function's
/// parameters, and then its results.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanevm_kernel_from_function(
    vm: *const lanevm_vm,
    source: *const c_char,
    name: *const c_char,
    args: *const lanevm_arg,
    count: usize,
    kernel: *mut *mut lanevm_kernel,
) -> lanevm_status {
    // SAFETY: the contract.
    unsafe {
        create(kernel, "kernel", || {
            let (vm, function) = (borrow(vm, "vm")?, Source::function(text(source, "source")?, optional_name(name)?)?);
            with_args(args, count, |args| Ok(lanevm_kernel::new(function.compile(&vm.0, args)?)))
        })
    }
}
