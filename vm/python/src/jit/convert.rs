//! Python's objects as the builder's values, and back.

use super::session::{Handle, Session, foreign, object_of};
use crate::operand::dtype_of;
use crate::results::{descr_of, to_scalar};
use lanevm::trace::{Content, Stop, Value};
use numpy::PyArrayDescr;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyComplex, PyFloat, PyInt, PyList, PyRange, PySlice, PyString, PyTuple};
use pyo3::{IntoPyObjectExt, intern};

/// Deeper than any sequence that the builder takes. It ends the walk over a list that holds itself.
const MAX_DEPTH: usize = 40;

/// What a value is made for. The trace's method of the same name is asked about each object that is not plain.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// An operation takes it. The method gives a plain object.
    Operand,
    /// A variable keeps it. The method gives a plain object; or a list of a function that makes the object again and of its
    /// arguments; or else whether the object, which is then kept as it is, [is scoped](lanevm::trace::Foreign::is_scoped).
    Variable,
    /// The function returns it. The method answers likewise.
    Result,
}

impl Session {
    pub fn to_value(&self, object: &Bound<PyAny>, purpose: Purpose) -> PyResult<Value> {
        self.converted(object, purpose, 0)
    }

    fn converted(&self, object: &Bound<PyAny>, purpose: Purpose, depth: usize) -> PyResult<Value> {
        let py = object.py();
        if depth > MAX_DEPTH {
            return Err(self.stopped(py, Stop::refusal("tuples, lists and dicts nest too deep here", 0, None)));
        }
        let part = |part: PyResult<Bound<PyAny>>| self.converted(&part?, purpose, depth + 1);
        let members = |all: &Bound<PyAny>| all.try_iter()?.map(part).collect::<PyResult<Vec<Value>>>();
        let bounds = || {
            PyResult::Ok([part(object.getattr("start"))?, part(object.getattr("stop"))?, part(object.getattr("step"))?])
        };
        let is_operand = purpose == Purpose::Operand;
        let content = if let Ok(handle) = object.cast::<Handle>()
            && object.get_type().is(&self.stand_in)
        {
            let value = self.value_of(handle)?;
            let Some((options, with)) = value.options().filter(|_| purpose == Purpose::Result) else {
                return Ok(value.clone());
            };
            return options.into_iter().map(|own| part(self.to_python(py, own))).collect::<PyResult<_>>().map(with);
        } else if object.is_exact_instance_of::<PyInt>()
            && let Ok(number) = object.extract()
        {
            Content::Int(number)
        } else if let Ok(number) = object.cast_exact::<PyFloat>() {
            Content::Float(number.value())
        } else if let Ok(truth) = object.cast_exact::<PyBool>() {
            Content::Bool(truth.is_true())
        } else if object.is_exact_instance_of::<PyTuple>() {
            Content::Tuple(members(object)?)
        } else if object.is_none() {
            Content::None
        } else if object.is(py.Ellipsis()) {
            Content::Ellipsis
        } else if object.is_exact_instance_of::<PySlice>() {
            Content::Slice(bounds()?)
        } else if object.is_exact_instance_of::<PyRange>() {
            Content::Range(bounds()?)
        } else if object.is_exact_instance_of::<PyComplex>() {
            Content::Complex([part(object.getattr("real"))?, part(object.getattr("imag"))?])
        } else if is_operand {
            match object.cast::<PyArrayDescr>().ok().and_then(dtype_of) {
                Some(dtype) => Content::Type(dtype),
                None if object.is_exact_instance_of::<PyList>() => Content::List(members(object)?),
                None if let Ok(text) = object.cast_exact::<PyString>() => Content::Text(text.to_cow()?.into()),
                None => return part(self.trace.bind(py).call_method1(intern!(py, "operand"), (object,))),
            }
        } else {
            let method = if purpose == Purpose::Variable { intern!(py, "variable") } else { intern!(py, "result") };
            let answer = self.trace.bind(py).call_method1(method, (object,))?;
            if let Ok(is_scoped) = answer.cast_exact::<PyBool>() {
                Content::Foreign(foreign(object, is_scoped.is_true()))
            } else if let Ok(recipe) = answer.cast_exact::<PyList>() {
                let maker = Value::new(Content::Foreign(foreign(&recipe.get_item(0)?, false)));
                let arguments = recipe.iter().skip(1).map(|own| part(Ok(own)));
                Content::List(
                    [maker.map_err(|stop| self.stopped(py, stop))]
                        .into_iter()
                        .chain(arguments)
                        .collect::<PyResult<_>>()?,
                )
            } else {
                return part(Ok(answer));
            }
        };
        Value::new(content).map_err(|stop| self.stopped(py, stop))
    }

    pub fn to_python<'py>(&self, py: Python<'py>, value: Value) -> PyResult<Bound<'py, PyAny>> {
        to_python(py, value, &|value| match value.literal() {
            Some((dtype, bits)) => to_scalar(py, dtype, bits.into()),
            None => self.stand_in(py, value),
        })
    }

    pub fn stand_in<'py>(&self, py: Python<'py>, value: Value) -> PyResult<Bound<'py, PyAny>> {
        self.made.set(Some(value));
        self.stand_in.bind(py).call0()
    }
}

/// `stand_in` gives the object for each part that is not known.
pub fn to_python<'py>(
    py: Python<'py>,
    value: Value,
    stand_in: &dyn Fn(Value) -> PyResult<Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    let tuple = |parts: Vec<Value>| {
        PyTuple::new(py, parts.into_iter().map(|part| to_python(py, part, stand_in)).collect::<PyResult<Vec<_>>>()?)
    };
    match value.content() {
        Content::Traced(value) => stand_in(value),
        Content::None => Ok(py.None().into_bound(py)),
        Content::Ellipsis => Ok(py.Ellipsis().into_bound(py)),
        Content::Bool(truth) => truth.into_bound_py_any(py),
        Content::Int(number) => number.into_bound_py_any(py),
        Content::Float(number) => number.into_bound_py_any(py),
        Content::Text(text) => (*text).into_bound_py_any(py),
        Content::Type(dtype) => descr_of(py, dtype).map(Bound::into_any),
        Content::Foreign(object) => Ok(object_of(py, &object)),
        Content::Tuple(members) => tuple(members).map(Bound::into_any),
        Content::Slice(parts) => py.get_type::<PySlice>().call1(tuple(parts.into())?),
        Content::Range(parts) => py.get_type::<PyRange>().call1(tuple(parts.into())?),
        Content::Complex(parts) => py.get_type::<PyComplex>().call1(tuple(parts.into())?),
        Content::List(mut members) => match members.first().cloned().map(Value::content) {
            Some(Content::Foreign(maker)) => object_of(py, &maker).call1(tuple(members.split_off(1))?),
            _ => Ok(tuple(members)?.to_list().into_any()),
        },
    }
}
