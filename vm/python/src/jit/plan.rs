//! Makes what a traced function returns from the outputs of a launch.

use super::convert::to_python;
use super::guards::Values;
use super::outputs::Output;
use crate::results::to_scalar;
use lanevm::DType;
use lanevm::trace::{Home, Returned};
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
    /// An output, and for a number whether it is one of Python's own.
    Output(usize, Option<Box<Plan>>),
    Tuple(Vec<Plan>),
    /// A function, and its arguments.
    Call(Vec<Plan>),
}

impl Plan {
    /// `position` finds an argument among the values that the guards read.
    pub fn new(py: Python, returned: Returned, position: &dyn Fn(&str) -> usize) -> PyResult<Plan> {
        let all = |members: Vec<Returned>| {
            members.into_iter().map(|own| Plan::new(py, own, position)).collect::<PyResult<Vec<Plan>>>()
        };
        let whole = |home| match home {
            Home::Argument(name) => Plan::Read(position(&name)),
            Home::Output(output) => Plan::Output(output, None),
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
            Returned::Number(output, is_python) => {
                Plan::Output(output, Some(Plan::new(py, *is_python, position)?.into()))
            }
            Returned::Array(home) => whole(home),
            Returned::Reshaped(method, original, shape) => {
                let shape = (method == "reshape").then(|| all(shape).map(Plan::Tuple)).transpose()?;
                let method = Plan::Constant(py.import("numpy")?.getattr(method)?.unbind());
                Plan::Call([method, Plan::new(py, *original, position)?].into_iter().chain(shape).collect())
            }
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

    /// `values` are those that the guards have read.
    pub fn make<'py>(&self, values: &Values<'_, 'py>, outputs: &[Output<'py>]) -> PyResult<Bound<'py, PyAny>> {
        let py = values.py;
        let tuple = |parts: &[Plan]| {
            PyTuple::new(
                py,
                parts.iter().map(|part| part.make(values, outputs)).collect::<PyResult<SmallVec<[_; 8]>>>()?,
            )
        };
        match *self {
            Plan::Constant(ref object) => Ok(object.bind(py).clone()),
            Plan::Tuple(ref members) => tuple(members).map(Bound::into_any),
            Plan::Call(ref parts) => parts[0].make(values, outputs)?.call1(tuple(&parts[1..])?),
            Plan::Read(position) => Ok(values.get(position).to_owned()),
            Plan::Output(output, ref is_python) => match outputs[output] {
                Output::Array(ref array, _) => Ok(array.clone()),
                Output::Number(dtype, bits) => {
                    let is_python = is_python.as_ref().map(|own| own.make(values, outputs)?.is_truthy()).transpose()?;
                    match (is_python, dtype) {
                        (Some(true), DType::F64) => f64::from_bits(bits as u64).into_bound_py_any(py),
                        (Some(true), DType::I64) => (bits as i64).into_bound_py_any(py),
                        (Some(true), _) => to_scalar(py, dtype, bits)?.call_method0(intern!(py, "item")),
                        _ => to_scalar(py, dtype, bits),
                    }
                }
            },
        }
    }
}
