//! What a launch gives back.

use crate::arg::{code_of, with_args};
use crate::pointer::{borrow, free, store, store_list, text};
use crate::status::{LANEVM_ERROR_ARGUMENT, Result, c_string, fail, guard};
use crate::{LANEVM_READ, lanevm_arg, lanevm_status};
use lanevm::{Arg, Array, Outputs};
use std::ffi::{CString, c_char};

/// The arrays that a launch has allocated, and the shapes of all its outputs.
pub struct lanevm_outputs {
    outputs: Outputs,
    arrays: Vec<lanevm_arg>,
    names: Vec<CString>,
}

impl lanevm_outputs {
    #[inline(never)]
    fn new(outputs: Outputs) -> Box<lanevm_outputs> {
        let names: Vec<CString> = outputs.iter().map(|(name, _)| c_string(name)).collect();
        let describe = |((_, array), name): ((&str, &Array), &CString)| lanevm_arg {
            name: name.as_ptr(),
            data: array.as_bytes().as_ptr().cast(),
            dtype: code_of(array.dtype()),
            access: LANEVM_READ,
            rank: array.shape().len(),
            shape: array.shape().as_ptr(),
        };
        Box::new(lanevm_outputs { arrays: outputs.iter().zip(&names).map(describe).collect(), names, outputs })
    }
}

/// Runs what `prepare` gives on the checked `args`, and stores its result in `place`, unless that is null. The crate's
/// contract must hold for both pointers.
#[inline(always)]
pub(crate) unsafe fn deliver<L: FnOnce(&mut [Arg]) -> lanevm::Result<Outputs>>(
    args: *const lanevm_arg,
    count: usize,
    place: *mut *mut lanevm_outputs,
    prepare: impl FnOnce() -> Result<L>,
) -> lanevm_status {
    // SAFETY: the contract.
    guard(|| unsafe {
        if !place.is_null() {
            store(place, "outputs", std::ptr::null_mut())?;
        }
        let launch = prepare()?;
        with_args(args, count, |args| match launch(args) {
            // Left unbound, they are dropped without being moved.
            Ok(_) if place.is_null() => Ok(()),
            outputs => store(place, "outputs", Box::into_raw(lanevm_outputs::new(outputs?))),
        })
    })
}

/// Gives the allocated arrays, in the order of the signature. Each can be an argument of another launch.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanevm_outputs_list(
    outputs: *const lanevm_outputs,
    arrays: *mut *const lanevm_arg,
    count: *mut usize,
) -> lanevm_status {
    // SAFETY: the contract.
    guard(|| unsafe { store_list(arrays, "arrays", count, &borrow(outputs, "outputs")?.arrays) })
}

/// Describes the allocated array of this name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanevm_outputs_get(
    outputs: *const lanevm_outputs,
    name: *const c_char,
    array: *mut lanevm_arg,
) -> lanevm_status {
    // SAFETY: the contract.
    guard(|| unsafe {
        let (own, name) = (borrow(outputs, "outputs")?, text(name, "name")?);
        match own.names.iter().position(|known| known.as_bytes() == name.as_bytes()) {
            Some(position) => store(array, "array", own.arrays[position]),
            None => fail(LANEVM_ERROR_ARGUMENT, format_args!("no allocated output is named `{name}`")),
        }
    })
}

/// Gives the shape of an output, supplied or allocated, after any `TRIM`. `count` is its rank.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanevm_outputs_shape(
    outputs: *const lanevm_outputs,
    name: *const c_char,
    shape: *mut *const usize,
    count: *mut usize,
) -> lanevm_status {
    // SAFETY: the contract.
    guard(|| unsafe {
        let (own, name) = (borrow(outputs, "outputs")?, text(name, "name")?);
        match own.outputs.shape(name) {
            Some(lengths) => store_list(shape, "shape", count, lengths),
            None => fail(LANEVM_ERROR_ARGUMENT, format_args!("no output is named `{name}`")),
        }
    })
}

/// Frees the handle, with its arrays and shapes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanevm_outputs_free(outputs: *mut lanevm_outputs) {
    // SAFETY: the contract.
    unsafe { free(outputs) }
}
