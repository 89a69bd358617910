//! What Python asks of the builder during a trace.

use super::convert::Purpose;
use super::outline::Outline;
use super::session::{Handle, Session, foreign};
use crate::operand::{Operand, Wanted, dtype_of};
use crate::results::descr_of;
use lanevm::Role;
use lanevm::trace::{self, Content, Operation, Stop, Value};
use numpy::PyArrayDescr;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

type Object<'py> = Bound<'py, PyAny>;

/// The builder of the thread's trace. Any of its functions raises `Stopped` once the traced code must not go on.
#[pyclass(frozen, module = "lanevm._native")]
pub struct Tracer;

fn operation<'o>(kind: &str, name: &'o str) -> Operation<'o> {
    match kind {
        "operator" => Operation::Operator(name),
        "update" => Operation::Update(name),
        "attribute" => Operation::Attribute(name),
        "method" => Operation::Method(name),
        "strided" => Operation::Strided,
        "windows" => Operation::Windows,
        "copy for view" => Operation::CopyForView,
        "variable" => Operation::Variable,
        "gradients" => Operation::Gradients,
        _ => Operation::Function(name),
    }
}

/// The object for the value that `work` builds at `place`.
fn built<'py>(
    py: Python<'py>,
    session: &Session,
    place: u32,
    work: impl FnOnce(&mut trace::Tracer) -> Result<Value, Stop>,
) -> PyResult<Object<'py>> {
    let value = session.build(py, |tracer| {
        tracer.at(place);
        work(tracer)
    })?;
    session.to_python(py, value)
}

fn held(handle: &Bound<Handle>) -> PyResult<Value> {
    Session::current(handle.py(), |session| session.value_of(handle))
}

#[pymethods]
impl Tracer {
    #[staticmethod]
    fn knows(path: &str) -> bool {
        trace::Tracer::knows(path)
    }

    /// Whether this thread is tracing.
    #[staticmethod]
    fn is_active(py: Python) -> bool {
        Session::current(py, |_| Ok(())).is_ok()
    }

    /// The result of an operation. Where that is one of its operands, it is the same object.
    #[staticmethod]
    #[pyo3(signature = (place, kind, name, operands, keywords = None))]
    fn apply<'py>(
        place: u32,
        kind: &str,
        name: &str,
        operands: &Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Object<'py>> {
        let py = operands.py();
        Session::current(py, |session| {
            let (names, named): (Vec<Object>, Vec<Object>) = keywords.into_iter().flatten().unzip();
            let names = names.iter().map(|name| name.extract()).collect::<PyResult<Vec<String>>>()?;
            let all = operands.iter().chain(named).map(|operand| session.to_value(&operand, Purpose::Operand));
            let (values, names) = (all.collect::<PyResult<_>>()?, Vec::from_iter(names.iter().map(String::as_str)));
            let result = built(py, session, place, |tracer| tracer.apply(operation(kind, name), values, &names))?;
            let first = operands.get_item(0).ok().and_then(|first| first.cast_into::<Handle>().ok());
            match (first, result.cast::<Handle>()) {
                (Some(first), Ok(own)) if Tracer::identical(&first, own)? == Some(true) => Ok(first.into_any()),
                _ => Ok(result),
            }
        })
    }

    /// Declares the next argument.
    #[staticmethod]
    fn argument<'py>(place: u32, name: &str, value: &Object<'py>) -> PyResult<Object<'py>> {
        let operand = Operand::new(value, Wanted { name, role: Role::In, dtype: None })?;
        Session::current(value.py(), |session| {
            built(value.py(), session, place, |tracer| trace::declare(tracer, &operand.named()))
        })
    }

    /// The stand-in for a new array, or for one of NumPy's numbers, of a real type.
    #[staticmethod]
    fn table<'py>(dtype: &Bound<'py, PyArrayDescr>, shape: Vec<usize>, bytes: &[u8]) -> PyResult<Object<'py>> {
        let (py, dtype) =
            (dtype.py(), dtype_of(dtype).ok_or_else(|| PyValueError::new_err("the dtype is not supported"))?);
        Session::current(py, |session| {
            session.stand_in(py, session.build(py, |tracer| tracer.table(dtype, &shape, bytes))?)
        })
    }

    /// The complex value with these parts.
    #[staticmethod]
    fn pair<'py>(real: &Bound<'py, Handle>, imaginary: &Bound<'py, Handle>) -> PyResult<Object<'py>> {
        let parts = Content::Complex([held(real)?, held(imaginary)?]);
        Session::current(real.py(), |session| built(real.py(), session, 0, |_| Value::new(parts)))
    }

    /// What the function `outline` returns. Its pieces are run by `activation`.
    #[staticmethod]
    fn call<'py>(
        place: u32,
        outline: &Outline,
        activation: &Object<'py>,
        values: Vec<Object<'py>>,
    ) -> PyResult<Object<'py>> {
        Session::current(activation.py(), |session| {
            let stored =
                values.into_iter().map(|value| session.to_value(&value, Purpose::Variable)).collect::<PyResult<_>>()?;
            built(activation.py(), session, place, |tracer| tracer.call(&outline.0, foreign(activation, false), stored))
        })
    }

    /// `arm(bool(condition))`.
    #[staticmethod]
    fn either<'py>(place: u32, condition: &Bound<'py, Handle>, arm: &Object<'py>) -> PyResult<Object<'py>> {
        let condition = held(condition)?;
        Session::current(arm.py(), |session| {
            built(arm.py(), session, place, |tracer| {
                tracer.either(condition, |tracer, holds| {
                    session.lend(tracer, |_| session.to_value(&arm.call1((holds,))?, Purpose::Variable))
                })
            })
        })
    }

    /// `bool(first and second())`, or the same with `or`.
    #[staticmethod]
    fn short_circuit<'py>(
        place: u32,
        is_and: bool,
        first: &Bound<'py, Handle>,
        second: &Object<'py>,
    ) -> PyResult<Object<'py>> {
        let first = held(first)?;
        Session::current(second.py(), |session| {
            built(second.py(), session, place, |tracer| {
                tracer.short_circuit(is_and, first, |tracer| {
                    session.lend(tracer, |_| session.to_value(&second.call0()?, Purpose::Variable))
                })
            })
        })
    }

    /// Ends the trace. If it `is_late` and depends on data whether this is reached, only the launches that get here fail.
    #[staticmethod]
    fn refuse(py: Python, place: u32, message: &str, is_late: bool) -> PyResult<()> {
        let stop = if is_late { Stop::failure(message, place, None) } else { Stop::refusal(message, place, None) };
        Session::current(py, |session| Err(session.stopped(py, stop)))
    }

    #[staticmethod]
    fn region(py: Python) -> PyResult<usize> {
        Session::current(py, |session| session.build(py, |tracer| Ok(tracer.region())))
    }

    #[staticmethod]
    fn innermost_loop(py: Python) -> PyResult<Option<u32>> {
        Session::current(py, |session| session.build(py, |tracer| Ok(tracer.innermost_loop())))
    }

    /// Asks for `value` to be known next time. Gives whether it can be, and the place of a loop to unroll for that.
    #[staticmethod]
    fn want(value: &Bound<Handle>) -> PyResult<(bool, Option<u32>)> {
        let (py, value) = (value.py(), held(value)?);
        let outcome = Session::current(py, |session| session.build(py, |tracer| Ok(tracer.want(&value))))?;
        Ok((outcome.is_ok(), outcome.unwrap_or_default()))
    }

    /// Comes before the class of `value` is used. If that depends on data, the function is traced again with one for each way.
    #[staticmethod]
    fn show_class(value: &Bound<Handle>) -> PyResult<()> {
        let (py, value) = (value.py(), held(value)?);
        Session::current(py, |session| {
            session.build(py, |tracer| {
                tracer.show_class(&value);
                Ok(())
            })
        })
    }

    /// The rank, the dtype and whether it is a number of Python's, each of the last two `None` if it depends on data.
    #[staticmethod]
    #[allow(clippy::type_complexity)]
    fn describe<'py>(
        value: &Bound<'py, Handle>,
    ) -> PyResult<Option<(usize, Option<Bound<'py, PyArrayDescr>>, Option<bool>)>> {
        let Some(own) = held(value)?.description() else { return Ok(None) };
        Ok(Some((own.rank, own.dtype.map(|dtype| descr_of(value.py(), dtype)).transpose()?, own.is_python)))
    }

    #[staticmethod]
    fn is_writable(value: &Bound<Handle>) -> PyResult<bool> {
        Ok(held(value)?.is_writable())
    }

    /// The start, the stop and the step, if it is a range.
    #[staticmethod]
    fn range<'py>(value: &Bound<'py, Handle>) -> PyResult<Option<Object<'py>>> {
        let (py, Some(parts)) = (value.py(), held(value)?.range()) else { return Ok(None) };
        Session::current(py, |session| built(py, session, 0, |_| Value::new(Content::Tuple(parts)))).map(Some)
    }

    /// `one is other`, if that can be told.
    #[staticmethod]
    fn identical(one: &Bound<Handle>, other: &Bound<Handle>) -> PyResult<Option<bool>> {
        Ok(held(one)?.is(&held(other)?))
    }
}
