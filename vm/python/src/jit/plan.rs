//! Makes what a traced function returns from the outputs of a launch.

use super::convert::to_python;
use super::guards::Values;
use crate::results::{to_numpy, to_scalar};
use lanevm::trace::{Home, Returned};
use lanevm::{DType, Outputs};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use pyo3::{IntoPyObjectExt, intern};
use smallvec::SmallVec;

/// Stands in a result for the value at this position among those that the guards read.
#[pyclass(frozen, module = "lanevm._native")]
pub struct Read(usize);

#[pymethods]
impl Read {
    #[new]
    fn new(position: usize) -> Read {
        Read(position)
    }
}

pub enum Plan {
    Constant(Py<PyAny>),
    Read(usize),
    Array(usize),
    /// An output, and whether it is one of Python's own numbers.
    Number(usize, Box<Plan>),
    Tuple(Vec<Plan>),
    /// A function, and its arguments.
    Call(Vec<Plan>),
}

/// What a call has to make its result from.
pub struct Launch<'a, 'py> {
    pub values: &'a Values<'py>,
    pub outputs: Outputs,
    /// The name of each output.
    pub names: &'a [String],
    /// The outputs that have become arrays.
    pub arrays: SmallVec<[(usize, Bound<'py, PyAny>); 4]>,
}

impl Plan {
    /// `position` finds an argument among the values that the guards read.
    pub fn new(py: Python, returned: Returned, position: &dyn Fn(&str) -> usize) -> PyResult<Plan> {
        let all = |members: Vec<Returned>| {
            members.into_iter().map(|own| Plan::new(py, own, position)).collect::<PyResult<Vec<Plan>>>()
        };
        let whole = |home| match home {
            Home::Argument(name) => Plan::Read(position(&name)),
            Home::Output(output) => Plan::Array(output),
        };
        Ok(match returned {
            Returned::Constant(value) => {
                let object = to_python(py, value, &|_| unreachable!("a constant needs no stand-in"))?;
                object
                    .cast::<Read>()
                    .map_or_else(|_| Plan::Constant(object.clone().unbind()), |read| Plan::Read(read.get().0))
            }
            Returned::Sequence(members, true) => Plan::Tuple(all(members)?),
            Returned::Sequence(members, false) => Plan::Call(all(members)?),
            Returned::Number(output, is_python) => Plan::Number(output, Plan::new(py, *is_python, position)?.into()),
            Returned::Array(home) => whole(home),
            Returned::View { home, is_flat, is_complex, is_writable, shape, places } => {
                let maker = py.import("lanevm._tracing.memory")?.getattr("returned_view")?.unbind();
                let flags = (is_flat, is_complex, is_writable).into_py_any(py)?;
                let places = places.into_iter().map(|own| all(own).map(Plan::Tuple)).collect::<PyResult<_>>()?;
                let arguments = [whole(home), Plan::Constant(flags), Plan::Tuple(all(shape)?), Plan::Tuple(places)];
                Plan::Call([Plan::Constant(maker)].into_iter().chain(arguments).collect())
            }
        })
    }

    /// What `visit` first fails with, among the objects that it holds.
    pub fn visit<E>(&self, visit: &mut impl FnMut(&Py<PyAny>) -> Result<(), E>) -> Result<(), E> {
        match self {
            Plan::Constant(object) => visit(object),
            Plan::Tuple(parts) | Plan::Call(parts) => parts.iter().try_for_each(|part| part.visit(visit)),
            _ => Ok(()),
        }
    }

    pub fn make<'py>(&self, py: Python<'py>, launch: &mut Launch<'_, 'py>) -> PyResult<Bound<'py, PyAny>> {
        let mut tuple = |parts: &[Plan]| {
            PyTuple::new(py, parts.iter().map(|part| part.make(py, launch)).collect::<PyResult<SmallVec<[_; 8]>>>()?)
        };
        match *self {
            Plan::Constant(ref object) => Ok(object.bind(py).clone()),
            Plan::Tuple(ref members) => tuple(members).map(Bound::into_any),
            Plan::Call(ref parts) => {
                tuple(&parts[1..]).and_then(|arguments| parts[0].make(py, launch)?.call1(arguments))
            }
            Plan::Read(position) => Ok(launch.values[position].clone()),
            Plan::Array(output) => match launch.outputs.take(&launch.names[output]) {
                Some(array) => to_numpy(py, array).inspect(|array| launch.arrays.push((output, array.clone()))),
                None => Ok(launch.arrays.iter().find(|own| own.0 == output).expect("it has been taken").1.clone()),
            },
            Plan::Number(output, ref is_python) => {
                let is_python = is_python.make(py, launch)?.is_truthy()?;
                let number = &launch.outputs[&launch.names[output][..]];
                match (is_python, number.dtype(), number.as_bytes().first_chunk()) {
                    (true, DType::F64, Some(&bytes)) => f64::from_le_bytes(bytes).into_bound_py_any(py),
                    (true, DType::I64, Some(&bytes)) => i64::from_le_bytes(bytes).into_bound_py_any(py),
                    (true, ..) => to_scalar(py, number.dtype(), number.as_bytes())?.call_method0(intern!(py, "item")),
                    _ => to_scalar(py, number.dtype(), number.as_bytes()),
                }
            }
        }
    }
}
