//! Kernels: making them, asking about them, and running them.

use crate::arg::with_args;
use crate::outputs::deliver;
use crate::pointer::{borrow, create, free, list, store, store_list, text};
use crate::signature::Signature;
use crate::source::Source;
use crate::status::{c_string, guard};
use crate::{lanevm_arg, lanevm_cancel_token, lanevm_outputs, lanevm_parameter, lanevm_status, lanevm_vm};
use lanevm::{Arg, Kernel, Program};
use std::ffi::{CString, c_char};
use std::sync::OnceLock;

/// A compiled program. Any number of threads may run it at once.
pub struct lanevm_kernel {
    kernel: Kernel,
    signature: Signature,
    bytecode: OnceLock<Vec<u8>>,
    assembly: OnceLock<CString>,
}

impl lanevm_kernel {
    pub(crate) fn new(kernel: Kernel) -> lanevm_kernel {
        let signature = Signature::of(kernel.program().signature());
        lanevm_kernel { kernel, signature, bytecode: OnceLock::new(), assembly: OnceLock::new() }
    }
}

/// Assembles, verifies and compiles a program's text.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanevm_kernel_from_assembly(
    vm: *const lanevm_vm,
    source: *const c_char,
    kernel: *mut *mut lanevm_kernel,
) -> lanevm_status {
    // SAFETY: the contract.
    unsafe {
        create(kernel, "kernel", || {
            let vm = &borrow(vm, "vm")?.0;
            let source = text(source, "source")?;
            Ok(lanevm_kernel::new(vm.stoppable(|| vm.load(&Program::parse_within("<source>", source, vm.limits())?))?))
        })
    }
}

/// Verifies and compiles bytecode, the content of an .lbc file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanevm_kernel_from_bytecode(
    vm: *const lanevm_vm,
    bytes: *const u8,
    count: usize,
    kernel: *mut *mut lanevm_kernel,
) -> lanevm_status {
    // SAFETY: the contract.
    unsafe {
        create(kernel, "kernel", || {
            let vm = &borrow(vm, "vm")?.0;
            let bytes = list(bytes, count, "bytes")?;
            Ok(lanevm_kernel::new(vm.stoppable(|| vm.load(&Program::from_bytes_within(bytes, vm.limits())?))?))
        })
    }
}

/// Compiles an expression for arguments like `args`, each of which needs a name. The kernel takes those that the
/// expression uses and then its results, and also runs on other lengths for which the expression means the same.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanevm_kernel_from_expression(
    vm: *const lanevm_vm,
    expression: *const c_char,
    args: *const lanevm_arg,
    count: usize,
    kernel: *mut *mut lanevm_kernel,
) -> lanevm_status {
    // SAFETY: the contract.
    unsafe {
        create(kernel, "kernel", || {
            let (vm, expression) = (borrow(vm, "vm")?, Source::expression(text(expression, "expression")?)?);
            with_args(args, count, |args| Ok(lanevm_kernel::new(expression.compile(&vm.0, args)?)))
        })
    }
}

/// Makes another handle to the same kernel, whose launches `token` stops.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanevm_kernel_with_cancel(
    kernel: *const lanevm_kernel,
    token: *const lanevm_cancel_token,
    stoppable: *mut *mut lanevm_kernel,
) -> lanevm_status {
    // SAFETY: the contract.
    unsafe {
        create(stoppable, "stoppable", || {
            Ok(lanevm_kernel::new(borrow(kernel, "kernel")?.kernel.with_cancel(&borrow(token, "token")?.0)))
        })
    }
}

/// Frees the handle, and the signature, bytecode and assembly that were read from it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanevm_kernel_free(kernel: *mut lanevm_kernel) {
    // SAFETY: the contract.
    unsafe { free(kernel) }
}

/// Gives the parameters, in the order in which arguments are passed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanevm_kernel_signature(
    kernel: *const lanevm_kernel,
    parameters: *mut *const lanevm_parameter,
    count: *mut usize,
) -> lanevm_status {
    // SAFETY: the contract.
    guard(|| unsafe { store_list(parameters, "parameters", count, &borrow(kernel, "kernel")?.signature.parameters) })
}

/// Gives self-contained bytecode, which every later release can read.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanevm_kernel_bytecode(
    kernel: *const lanevm_kernel,
    bytes: *mut *const u8,
    count: *mut usize,
) -> lanevm_status {
    // SAFETY: the contract.
    guard(|| unsafe {
        let own = borrow(kernel, "kernel")?;
        store_list(bytes, "bytes", count, own.bytecode.get_or_init(|| own.kernel.program().to_bytes()))
    })
}

/// Gives text that assembles to the same program.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanevm_kernel_assembly(
    kernel: *const lanevm_kernel,
    source: *mut *const c_char,
) -> lanevm_status {
    // SAFETY: the contract.
    guard(|| unsafe {
        let own = borrow(kernel, "kernel")?;
        store(source, "source", own.assembly.get_or_init(|| c_string(&own.kernel.program().to_string())).as_ptr())
    })
}

/// Runs the kernel. An `.out` buffer that is not among `args` is allocated and goes to `outputs`, which may be null if
/// nothing of it is wanted. If the program itself fails or is stopped, what it may write holds unspecified values.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanevm_kernel_run(
    kernel: *const lanevm_kernel,
    args: *const lanevm_arg,
    count: usize,
    outputs: *mut *mut lanevm_outputs,
) -> lanevm_status {
    // SAFETY: the contract.
    unsafe {
        deliver(args, count, outputs, || {
            let own = borrow(kernel, "kernel")?;
            Ok(|args: &mut [Arg]| own.kernel.run(args))
        })
    }
}
