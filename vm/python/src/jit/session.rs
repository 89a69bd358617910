//! One trace: the values behind Python's stand-ins, and the way from the builder back into Python.

use super::convert::Purpose;
use crate::errors::raise;
use lanevm::trace::{Foreign, Host, Stop, Tracer, Value};
use pyo3::exceptions::PyBaseException;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyList;
use std::cell::{Cell, RefCell};
use std::ptr::{NonNull, null};
use std::rc::Rc;
use std::sync::{Arc, Mutex, PoisonError};

pyo3::create_exception!(
    lanevm._native,
    Stopped,
    PyBaseException,
    "Unwinds the traced code to the builder, which knows why."
);

/// The slots of the handles that have been dropped. Any thread may drop one.
type Dropped = Arc<Mutex<Vec<usize>>>;

thread_local! {
    static CURRENT: Cell<*const Session> = const { Cell::new(null()) };
}

/// The base class of stand-ins.
#[pyclass(frozen, subclass, module = "lanevm._native")]
pub struct Handle {
    slot: usize,
    owner: Dropped,
}

#[pymethods]
impl Handle {
    /// The same value as `other`, or else the one that has just been made.
    #[new]
    #[pyo3(signature = (other = None))]
    fn new(py: Python, other: Option<&Bound<Handle>>) -> PyResult<Handle> {
        Session::current(py, |session| {
            let value = other.map(|other| session.value_of(other)).transpose()?.or_else(|| session.made.take());
            let (mut values, owner) = (session.values.borrow_mut(), session.dropped.borrow().clone());
            values.push(value);
            Ok(Handle { slot: values.len() - 1, owner })
        })
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.owner.lock().unwrap_or_else(PoisonError::into_inner).push(self.slot);
    }
}

pub struct Session {
    /// The `lanevm._tracing.trace.Trace`, and the class of its stand-ins.
    pub trace: Py<PyAny>,
    pub stand_in: Py<PyAny>,
    /// The tracer that the builder has lent, while Python runs.
    lent: Cell<Option<NonNull<()>>>,
    /// By the handles' slots.
    values: RefCell<Vec<Option<Value>>>,
    dropped: RefCell<Dropped>,
    /// The value for the next handle.
    pub made: Cell<Option<Value>>,
    /// Why the Python code that is running must not go on. It stays until that code has returned to the builder, so that no
    /// `except` can swallow it.
    stop: RefCell<Option<Stop>>,
    /// What has ended the trace for good, as Ctrl-C does.
    interruption: RefCell<Option<Stop>>,
}

fn escaped<T>(py: Python) -> PyResult<T> {
    raise!(py, TraceError, "a traced value is used outside the call, or the thread, that traces it")
}

pub fn object_of<'py>(py: Python<'py>, foreign: &Foreign) -> Bound<'py, PyAny> {
    foreign.object.downcast_ref::<Py<PyAny>>().expect("every foreign object is Python's").bind(py).clone()
}

pub fn foreign(object: &Bound<PyAny>, is_scoped: bool) -> Foreign {
    Foreign { identity: object.as_ptr().addr(), is_scoped, object: Rc::new(object.clone().unbind()) }
}

impl Session {
    /// Runs `work` with a new session as the thread's.
    pub fn run<T>(trace: &Bound<PyAny>, work: impl FnOnce(&Session) -> T) -> PyResult<T> {
        struct Restore(*const Session);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0);
            }
        }

        let (stand_in, trace) = (trace.getattr("stand_in")?.unbind(), trace.clone().unbind());
        let (lent, values, dropped, made, stop, interruption) = Default::default();
        let session = Session { trace, stand_in, lent, values, dropped, made, stop, interruption };
        let _restore = Restore(CURRENT.replace(&session));
        Ok(work(&session))
    }

    pub fn current<T>(py: Python, work: impl FnOnce(&Session) -> PyResult<T>) -> PyResult<T> {
        // SAFETY: `run` keeps the session alive for as long as it is the thread's.
        unsafe { CURRENT.get().as_ref() }.map_or_else(|| escaped(py), work)
    }

    pub fn value_of(&self, handle: &Bound<Handle>) -> PyResult<Value> {
        let own = Some(handle.get()).filter(|own| Arc::ptr_eq(&own.owner, &self.dropped.borrow()));
        own.and_then(|own| self.values.borrow()[own.slot].clone()).map_or_else(|| escaped(handle.py()), Ok)
    }

    /// Lets go of the values that Python has, since the builder computes whatever is still held.
    fn release(&self) {
        let dropped = std::mem::take(&mut *self.dropped.borrow().lock().unwrap_or_else(PoisonError::into_inner));
        for slot in dropped {
            let value = self.values.borrow_mut()[slot].take();
            drop(value);
        }
    }

    /// Runs `work` on the builder, for Python.
    pub fn build<T>(&self, py: Python, work: impl FnOnce(&mut Tracer) -> Result<T, Stop>) -> PyResult<T> {
        if self.stop.borrow().is_some() {
            return Err(Stopped::new_err(()));
        }
        self.release();
        let Some(lent) = self.lent.take() else { return escaped(py) };
        // SAFETY: `lend` has given up its borrow until the Python code that got here returns, and the cell is now empty.
        let outcome = work(unsafe { lent.cast::<Tracer>().as_mut() });
        self.lent.set(Some(lent));
        outcome.map_err(|stop| self.stopped(py, stop))
    }

    /// The exception that `stop` is in Python.
    pub fn stopped(&self, py: Python, stop: Stop) -> PyErr {
        let exception = stop.exception().and_then(|own| own.downcast_ref::<PyErr>());
        if let Some(exception) = exception.filter(|_| self.interruption.borrow().is_none()) {
            return exception.clone_ref(py);
        }
        self.stop.borrow_mut().get_or_insert(stop);
        Stopped::new_err(())
    }

    /// Runs the Python code `work`, for the builder.
    pub fn lend<T>(&self, tracer: &mut Tracer, work: impl FnOnce(Python) -> PyResult<T>) -> Result<T, Stop> {
        Python::attach(|py| {
            let outer = self.lent.replace(Some(NonNull::from(tracer).cast()));
            let outcome = work(py);
            self.lent.set(outer);
            let outcome = match (self.stop.take(), outcome) {
                (_, Err(error)) if !error.is_instance_of::<Stopped>(py) && !self.is_ordinary(py, &error) => {
                    Err(self.interruption.borrow_mut().insert(Stop::refusal("", 0, Some(Rc::new(error)))).clone())
                }
                (Some(stop), _) => Err(stop),
                (None, outcome) => outcome.map_err(|error| self.blamed(py, error)),
            };
            self.release();
            outcome
        })
    }

    fn is_ordinary(&self, py: Python, error: &PyErr) -> bool {
        error.is_instance_of::<pyo3::exceptions::PyException>(py)
    }

    /// An exception of the traced code, as the failure of whichever launch gets there.
    fn blamed(&self, py: Python, error: PyErr) -> Stop {
        let blame = self.trace.call_method1(py, intern!(py, "blame"), (error.clone_ref(py).into_value(py),));
        match blame.and_then(|blame| blame.extract::<(String, u32)>(py)) {
            Ok((message, place)) => Stop::failure(&message, place, Some(Rc::new(error))),
            Err(_) => Stop::refusal("this nests too deep", 0, None),
        }
    }

    /// With the trace's `unbound` for each that has no value.
    fn variables<'py>(&self, py: Python<'py>, variables: Vec<Option<Value>>) -> PyResult<Bound<'py, PyList>> {
        let unbound = self.trace.bind(py).getattr(intern!(py, "unbound"))?;
        let object = |value: Option<Value>| value.map_or_else(|| Ok(unbound.clone()), |own| self.to_python(py, own));
        PyList::new(py, variables.into_iter().map(object).collect::<PyResult<Vec<_>>>()?)
    }

    fn variable(&self, object: &Bound<PyAny>) -> PyResult<Option<Value>> {
        let unbound = self.trace.bind(object.py()).getattr(intern!(object.py(), "unbound"))?;
        (!object.is(unbound)).then(|| self.to_value(object, Purpose::Variable)).transpose()
    }
}

impl Host for Session {
    fn call(&self, tracer: &mut Tracer) -> Result<Value, Stop> {
        self.interruption.borrow().clone().map_or(Ok(()), Err)?;
        let returned = self
            .lend(tracer, |py| self.to_value(&self.trace.bind(py).call_method0(intern!(py, "call"))?, Purpose::Result));
        self.dropped.take();
        drop(self.values.take());
        returned
    }

    fn run(
        &self,
        tracer: &mut Tracer,
        activation: &Foreign,
        piece: u32,
        variables: Vec<Option<Value>>,
    ) -> Result<Vec<Option<Value>>, Stop> {
        self.lend(tracer, |py| {
            let written =
                object_of(py, activation).call_method1(intern!(py, "run"), (piece, self.variables(py, variables)?))?;
            written.try_iter()?.map(|object| self.variable(&object?)).collect()
        })
    }

    fn message(&self, activation: &Foreign, piece: u32, variables: Vec<Option<Value>>) -> String {
        Python::attach(|py| {
            let message = object_of(py, activation).call_method1("message", (piece, self.variables(py, variables)?))?;
            message.extract::<String>()
        })
        .unwrap_or_else(|_| "Exception".into())
    }

    fn next(&self, tracer: &mut Tracer, iterator: &Foreign) -> Result<Option<Value>, Stop> {
        self.lend(tracer, |py| self.variable(&self.trace.bind(py).call_method1("advance", (object_of(py, iterator),))?))
    }
}
