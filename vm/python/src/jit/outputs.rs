//! The outputs of a traced function's launch. Small ones are made before it, if the call is like the one before.

use crate::results::{empty, to_numpy};
use lanevm::{Arg, DType, Outputs};
use pyo3::prelude::*;
use smallvec::SmallVec;

/// NumPy keeps freed blocks of up to this size, and so allocates them sooner than the kernel does.
const SMALL_BYTES: usize = 1024;

/// The type and the shape of each output.
pub struct Shapes(Vec<(DType, Vec<usize>)>);

impl Shapes {
    /// Those of `outputs`, if all are small.
    pub fn of(outputs: &Outputs) -> Option<Shapes> {
        let shape = |(_, array): (_, &lanevm::Array)| {
            (1..=SMALL_BYTES).contains(&array.as_bytes().len()).then(|| (array.dtype(), array.shape().into()))
        };
        outputs.iter().map(shape).collect::<Option<_>>().map(Shapes)
    }
}

pub enum Output<'py> {
    /// With its elements, while a launch has yet to write them.
    Array(Bound<'py, PyAny>, *mut u8),
    /// The bytes of one element.
    Number(DType, u128),
}

pub type List<'py> = SmallVec<[Output<'py>; 4]>;

/// Adds outputs of these `shapes` to `outputs`, and their memory to `args`.
///
/// # Safety
/// `outputs` must neither move, change nor be read for as long as `args` is used.
#[inline]
pub unsafe fn provide<'py>(
    py: Python<'py>,
    shapes: &Shapes,
    outputs: &mut List<'py>,
    args: &mut crate::operand::List<Arg>,
) -> PyResult<()> {
    for &(dtype, ref shape) in &shapes.0 {
        outputs.push(match shape.len() {
            0 => Output::Number(dtype, 0),
            _ => empty(py, dtype, shape).map(|(array, data)| Output::Array(array, data))?,
        });
    }
    for (output, (dtype, shape)) in outputs.iter_mut().zip(&shapes.0) {
        let data = match output {
            Output::Array(_, data) => *data,
            Output::Number(_, bytes) => std::ptr::from_mut(bytes).cast(),
        };
        let len: usize = shape.iter().product();
        // SAFETY: the memory is new, aligned, and has room for these elements. Zeros are valid for every type.
        args.push(unsafe {
            data.write_bytes(0, len * dtype.size());
            Arg::from_raw_parts_mut(*dtype, data, len)
        });
    }
    Ok(())
}

/// Adds the outputs that a launch has allocated to `outputs`.
pub fn adopt<'py>(py: Python<'py>, allocated: Outputs, outputs: &mut List<'py>) -> PyResult<()> {
    for (_, array) in allocated {
        outputs.push(match array.shape() {
            [] => Output::Number(
                array.dtype(),
                array.as_bytes().iter().rev().fold(0, |all, &byte| all << 8 | u128::from(byte)),
            ),
            _ => Output::Array(to_numpy(py, array)?, std::ptr::null_mut()),
        });
    }
    Ok(())
}
