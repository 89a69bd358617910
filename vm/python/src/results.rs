//! Allocated outputs as NumPy arrays, without a copy.

use lanevm::{Array, DType};
use numpy::npyffi::{self, NPY_ARRAY_WRITEABLE, NpyTypes, PY_ARRAY_API};
use numpy::{PyArrayDescr, PyArrayDescrMethods};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use std::ptr::null_mut;

/// The base of an array, which owns its elements.
#[pyclass(frozen, module = "lanevm._native")]
struct Memory {
    _array: Array,
}

/// Room for each variant of [`DType`], and for those to come.
const DTYPES: usize = 32;

pub fn descr_of(py: Python, dtype: DType) -> PyResult<Bound<PyArrayDescr>> {
    static KNOWN: [PyOnceLock<Py<PyArrayDescr>>; DTYPES] = [const { PyOnceLock::new() }; _];
    let ask = || {
        PyResult::Ok(py.import("lanevm._arrays")?.call_method1("dtype_named", (dtype.name(),))?.cast_into()?.unbind())
    };
    Ok(KNOWN[dtype as usize].get_or_try_init(py, ask)?.bind(py).clone())
}

pub fn to_numpy(py: Python, mut array: Array) -> PyResult<Bound<PyAny>> {
    let (descr, data, shape) = (descr_of(py, array.dtype())?, array.as_mut_ptr(), array.shape());
    let (rank, lengths) = (shape.len() as i32, shape.as_ptr().cast_mut().cast());
    let owner = Bound::new(py, Memory { _array: array })?;
    // SAFETY: `data` and `lengths` point into the owner, which becomes the base, and NumPy only copies the lengths.
    // Each call takes over the reference that it is given.
    unsafe {
        let (class, descr) = (npyffi::get_type_object(py, NpyTypes::PyArray_Type), descr.into_dtype_ptr());
        let (strides, data, flags) = (null_mut(), data.cast(), NPY_ARRAY_WRITEABLE);
        let made = PY_ARRAY_API.PyArray_NewFromDescr(py, class, descr, rank, lengths, strides, data, flags, null_mut());
        let made = Bound::from_owned_ptr_or_err(py, made)?;
        match PY_ARRAY_API.PyArray_SetBaseObject(py, made.as_ptr().cast(), owner.into_ptr()) {
            0 => Ok(made),
            _ => Err(PyErr::fetch(py)),
        }
    }
}

/// NumPy's number of this type, whose bytes are the low ones of `bits`.
pub fn to_scalar(py: Python, dtype: DType, bits: u128) -> PyResult<Bound<PyAny>> {
    let (descr, mut aligned) = (descr_of(py, dtype)?, [bits]);
    // SAFETY: NumPy copies one element from `aligned`, which is as large as any, and keeps no reference to `descr`.
    unsafe {
        let made = PY_ARRAY_API.PyArray_Scalar(py, aligned.as_mut_ptr().cast(), descr.as_dtype_ptr(), null_mut());
        Bound::from_owned_ptr_or_err(py, made)
    }
}

/// A new array of NumPy's own, and its elements, which are not initialised.
#[inline]
pub fn empty<'py>(py: Python<'py>, dtype: DType, shape: &[usize]) -> PyResult<(Bound<'py, PyAny>, *mut u8)> {
    let (descr, rank, lengths) =
        (descr_of(py, dtype)?.into_dtype_ptr(), shape.len() as i32, shape.as_ptr().cast_mut().cast());
    // SAFETY: NumPy takes over the reference to `descr`, and copies the lengths. What it gives is an array.
    unsafe {
        let class = npyffi::get_type_object(py, NpyTypes::PyArray_Type);
        let made =
            PY_ARRAY_API.PyArray_NewFromDescr(py, class, descr, rank, lengths, null_mut(), null_mut(), 0, null_mut());
        let made = Bound::from_owned_ptr_or_err(py, made)?;
        let data = (*made.as_ptr().cast::<npyffi::PyArrayObject>()).fields.data.cast();
        Ok((made, data))
    }
}
