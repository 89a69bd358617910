//! Models in the ONNX format. Every build exports these functions, so that one header serves all.

use crate::arg::with_args;
use crate::outputs::deliver;
use crate::pointer::{self, borrow, create, free, list, store_list};
use crate::signature::Signature;
use crate::status::{Result, guard};
use crate::{lanevm_arg, lanevm_kernel, lanevm_outputs, lanevm_parameter, lanevm_status, lanevm_vm};
use lanevm::{Arg, Kernel, Vm};
use std::ffi::{CString, c_char};
use std::path::PathBuf;

/// An ONNX model, with its weights. It belongs to no VM.
pub struct lanevm_model {
    #[cfg(feature = "onnx")]
    model: lanevm::onnx::Model,
    #[cfg(not(feature = "onnx"))]
    model: std::convert::Infallible,
    inputs: Signature,
    metadata: Vec<lanevm_property>,
    /// What `metadata` points to.
    _texts: Vec<[CString; 2]>,
}

/// One entry of a model's metadata.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct lanevm_property {
    /// Its name, in UTF-8.
    pub key: *const c_char,
    /// Its text, in UTF-8.
    pub value: *const c_char,
}

#[cfg_attr(not(feature = "onnx"), expect(dead_code, reason = "nothing is read"))]
enum Origin<'a> {
    File(PathBuf),
    Bytes(&'a [u8]),
}

#[cfg(feature = "onnx")]
impl lanevm_model {
    fn read(vm: &Vm, origin: Origin) -> Result<lanevm_model> {
        let model = vm.stoppable(|| match origin {
            Origin::File(path) => lanevm::onnx::Model::open_within(path, vm.limits()),
            Origin::Bytes(bytes) => lanevm::onnx::Model::from_bytes_within(bytes, vm.limits()),
        })?;
        let mut inputs = Signature::default();
        for input in model.inputs() {
            inputs.add(input.name(), crate::LANEVM_ROLE_IN, input.dtype(), input.shape(), false);
        }
        let texts: Vec<_> = model
            .metadata()
            .iter()
            .map(|(key, value)| [key, value].map(|text| crate::status::c_string(text)))
            .collect();
        let metadata =
            texts.iter().map(|[key, value]| lanevm_property { key: key.as_ptr(), value: value.as_ptr() }).collect();
        Ok(lanevm_model { model, inputs, metadata, _texts: texts })
    }

    fn compile(&self, vm: &Vm, args: &mut [Arg]) -> lanevm::Result<Kernel> {
        if args.is_empty() && !self.model.inputs().is_empty() {
            return vm.compile_model(&self.model);
        }
        vm.compile_model_for(&self.model, args)
    }

    fn run(&self, vm: &Vm, args: &mut [Arg]) -> lanevm::Result<lanevm::Outputs> {
        vm.run_model(&self.model, args)
    }
}

#[cfg(not(feature = "onnx"))]
impl lanevm_model {
    fn read(_: &Vm, _: Origin) -> Result<lanevm_model> {
        crate::status::fail(crate::LANEVM_ERROR_UNSUPPORTED, "this build was made without the `onnx` feature")
    }

    fn compile(&self, _: &Vm, _: &mut [Arg]) -> lanevm::Result<Kernel> {
        match self.model {}
    }

    fn run(&self, _: &Vm, _: &mut [Arg]) -> lanevm::Result<lanevm::Outputs> {
        match self.model {}
    }
}

/// Reads an .onnx file within the limits of `vm`. Weights that it keeps in other files must be in its folder, or
/// below it, or else be linked from there as in a Hugging Face cache.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanevm_model_open(
    vm: *const lanevm_vm,
    path: *const c_char,
    model: *mut *mut lanevm_model,
) -> lanevm_status {
    // SAFETY: the contract.
    unsafe {
        create(model, "model", || lanevm_model::read(&borrow(vm, "vm")?.0, Origin::File(pointer::path(path, "path")?)))
    }
}

/// Decodes the content of an .onnx file that has no external data, within the limits of `vm`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanevm_model_from_bytes(
    vm: *const lanevm_vm,
    bytes: *const u8,
    count: usize,
    model: *mut *mut lanevm_model,
) -> lanevm_status {
    // SAFETY: the contract.
    unsafe {
        create(model, "model", || lanevm_model::read(&borrow(vm, "vm")?.0, Origin::Bytes(list(bytes, count, "bytes")?)))
    }
}

/// Frees the handle, and the inputs and the metadata that were read from it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanevm_model_free(model: *mut lanevm_model) {
    // SAFETY: the contract.
    unsafe { free(model) }
}

/// Gives the inputs that must be given, as they are declared, in order. An open length without a name is "?". An input
/// that the file has a default for is not listed, and may be given by name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanevm_model_inputs(
    model: *const lanevm_model,
    inputs: *mut *const lanevm_parameter,
    count: *mut usize,
) -> lanevm_status {
    // SAFETY: the contract.
    guard(|| unsafe { store_list(inputs, "inputs", count, &borrow(model, "model")?.inputs.parameters) })
}

/// Gives the file's `metadata_props`, in the order of their keys.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanevm_model_metadata(
    model: *const lanevm_model,
    entries: *mut *const lanevm_property,
    count: *mut usize,
) -> lanevm_status {
    // SAFETY: the contract.
    guard(|| unsafe { store_list(entries, "entries", count, &borrow(model, "model")?.metadata) })
}

/// Compiles a model for arguments like `args`, or with none for all the sizes that it declares.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanevm_kernel_from_model(
    vm: *const lanevm_vm,
    model: *const lanevm_model,
    args: *const lanevm_arg,
    count: usize,
    kernel: *mut *mut lanevm_kernel,
) -> lanevm_status {
    // SAFETY: the contract.
    unsafe {
        create(kernel, "kernel", || {
            let (vm, model) = (borrow(vm, "vm")?, borrow(model, "model")?);
            with_args(args, count, |args| Ok(lanevm_kernel::new(model.compile(&vm.0, args)?)))
        })
    }
}

/// Compiles a model for `args`, unless an earlier kernel serves them, and runs it as `lanevm_kernel_run` does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanevm_model_run(
    vm: *const lanevm_vm,
    model: *const lanevm_model,
    args: *const lanevm_arg,
    count: usize,
    outputs: *mut *mut lanevm_outputs,
) -> lanevm_status {
    // SAFETY: the contract.
    unsafe {
        deliver(args, count, outputs, || {
            let (vm, model) = (borrow(vm, "vm")?, borrow(model, "model")?);
            Ok(|args: &mut [Arg]| model.run(&vm.0, args))
        })
    }
}
