//! The kernels of a function under `jit`, and the warm call that finds and runs one without any Python code.

use super::guards::{Guards, Values};
use super::outputs::{self, Output, Shapes};
use super::plan::Plan;
use super::session::Session;
use crate::machine::{Machine, named};
use crate::operand::{List, Operand, Wanted};
use crate::threads::{Caller, compiling};
use lanevm::trace::{Cause, Served, Stop, Trace};
use lanevm::{Arg, Kernel, Program, Role};
use pyo3::gc::{PyTraverseError, PyVisit};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

struct Argument {
    name: String,
    /// Among the values that the guards read.
    position: usize,
    /// `None` for a number whose value is compiled in.
    role: Option<Role>,
}

/// The latest call that was served, so that the next one like it needs no look at the kernel's assumptions.
struct Latest {
    /// What [`Operand::describe`] gives for its arguments.
    words: Vec<usize>,
    shapes: Option<Shapes>,
}

/// A kernel, and the calls that it serves.
#[pyclass(frozen, module = "lanevm._native")]
pub struct Entry {
    machine: Py<Machine>,
    guards: Guards,
    arguments: Vec<Argument>,
    served: Served,
    program: Program,
    /// By [`Caller::index`].
    kernels: [OnceLock<Kernel>; Caller::ALL],
    is_writing: bool,
    has_fixed_outputs: bool,
    latest: Mutex<Option<Arc<Latest>>>,
    ways: Vec<Plan>,
    /// Gives the exception for one of a launch.
    explain: Py<PyAny>,
}

fn failed(trace: &Bound<PyAny>, stop: &Stop) -> PyErr {
    let (py, (cause, message, place)) = (trace.py(), stop.error());
    let exception =
        stop.exception().and_then(|own| own.downcast_ref::<PyErr>()).map(|own| own.clone_ref(py).into_value(py));
    let class = match cause {
        Cause::Spelling => "TraceError",
        Cause::Type => "DTypeError",
        Cause::Shape => "ShapeError",
    };
    trace.call_method1("failed", (class, message, place, exception)).map_or_else(|error| error, PyErr::from_value)
}

#[pymethods]
impl Entry {
    /// Runs `trace`, a `lanevm._tracing.trace.Trace`, and lowers what it has built.
    #[new]
    fn new(machine: Py<Machine>, name: &str, trace: &Bound<PyAny>) -> PyResult<Entry> {
        let (py, caller) = (trace.py(), Caller::current(trace.py())?);
        let vm = machine.get().vm(caller);
        let traced = Session::run(trace, |session| vm.trace(name, session))?;
        let traced = traced.map_err(|stop| failed(trace, &stop))?;
        let (has_fixed_outputs, Trace { routine, assumptions, ways }) = (traced.has_fixed_outputs(), traced);
        let (declared, explain): (Vec<(String, usize, Bound<PyAny>)>, _) =
            (trace.getattr("arguments")?.extract()?, trace.getattr("explain")?);
        let operands =
            declared.iter().map(|(name, _, value)| Operand::new(value, Wanted { name, role: Role::In, dtype: None }));
        let operands = operands.collect::<PyResult<Vec<Operand>>>()?;
        let (args, mut parts) = (named(&operands), Some((routine, assumptions)));
        let lowered = caller.attend(py, false, || {
            let (routine, assumptions) = parts.take().expect("it is tried once");
            compiling(py, || vm.lower_trace(routine, assumptions, &args))
        });
        let (program, served) = lowered.map_err(|error| explained(&explain, error))?;
        let signature = program.signature();
        let argument = |&(ref name, position, _): &(String, usize, _)| Argument {
            name: name.clone(),
            position,
            role: signature.iter().find(|own| own.name() == name).map(|own| own.role()),
        };
        let arguments: Vec<Argument> = declared.iter().map(argument).collect();
        let position =
            |name: &str| arguments.iter().find(|own| own.name == name).expect("it has been declared").position;
        Ok(Entry {
            guards: Guards::new(&trace.getattr("guards")?)?,
            ways: ways.into_iter().map(|way| Plan::new(py, way, &position)).collect::<PyResult<_>>()?,
            has_fixed_outputs,
            latest: Mutex::default(),
            is_writing: arguments.iter().any(|own| own.role == Some(Role::InOut)),
            kernels: Default::default(),
            explain: explain.unbind(),
            machine,
            arguments,
            served,
            program,
        })
    }

    /// The names of the arguments that it changes.
    #[getter]
    fn written(&self) -> Vec<&str> {
        self.arguments.iter().filter(|own| own.role == Some(Role::InOut)).map(|own| &own.name[..]).collect()
    }

    #[getter]
    fn asm(&self) -> String {
        self.program.to_string()
    }

    /// The text of `lanevm check`.
    fn check(&self, py: Python) -> PyResult<String> {
        let kernel = self.kernel(py, Caller::current(py)?)?;
        Ok(compiling(py, || kernel.report().to_string()))
    }

    /// Compiles it for this thread.
    fn prepare(&self, py: Python) -> PyResult<()> {
        self.kernel(py, Caller::current(py)?).map(drop)
    }

    fn serves(&self, args: &Bound<PyTuple>, keywords: Option<&Bound<PyDict>>) -> PyResult<bool> {
        Ok(self.attempt(args, keywords, Purpose::Ask)?.is_some())
    }

    /// A tuple of what the function returns, unless this does not serve the call.
    fn call<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Option<(Bound<'py, PyAny>,)>> {
        Ok(self.attempt(args, keywords, Purpose::Last)?.map(|result| (result,)))
    }

    fn __traverse__(&self, visit: PyVisit) -> Result<(), PyTraverseError> {
        self.guards.objects().chain([&self.explain]).try_for_each(|object| visit.call(object))?;
        self.ways.iter().try_for_each(|way| way.visit(&mut |object| visit.call(object)))
    }
}

#[cold]
fn explained(explain: &Bound<PyAny>, error: PyErr) -> PyErr {
    explain.call1((error.into_value(explain.py()),)).map_or_else(|error| error, PyErr::from_value)
}

impl Entry {
    #[inline]
    fn kernel(&self, py: Python, caller: Caller) -> PyResult<&Kernel> {
        let cell = &self.kernels[caller.index()];
        if let Some(kernel) = cell.get() {
            return Ok(kernel);
        }
        let vm = self.machine.get().vm(caller);
        let kernel = caller.attend(py, true, || compiling(py, || vm.load(&self.program)))?;
        Ok(cell.get_or_init(|| kernel))
    }

    /// What the function returns, if this serves the call.
    #[inline]
    fn attempt<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
        purpose: Purpose,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let (py, mut values, mut operands) = (args.py(), Values::new(args.py()), List::new());
        if !self.guards.hold(args, keywords, &mut values) {
            return Ok(None);
        }
        for Argument { name, position, role } in &self.arguments {
            let role = if *role == Some(Role::InOut) { Role::InOut } else { Role::In };
            match Operand::new(&values.get(*position), Wanted { name, role, dtype: None }) {
                Ok(operand) => operands.push(operand),
                Err(error) => return if purpose == Purpose::Last { Err(error) } else { Ok(None) },
            }
        }
        if self.is_writing && overlap(&operands)? {
            return Ok(None);
        }
        let latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner).clone().filter(|latest| {
            let (mut known, mut is_same) = (latest.words.iter(), true);
            self.describe(&operands, |word| is_same &= known.next() == Some(&word));
            is_same
        });
        if latest.is_none() && !self.served.contains(&named(&operands)) {
            return Ok(None);
        } else if purpose == Purpose::Ask {
            return Ok(Some(args.as_any().clone()));
        }
        let mut outputs = outputs::List::new();
        self.launch(py, &operands, latest.as_deref(), &mut outputs)?;
        let way = if let (2.., Some(&Output::Number(_, way))) = (self.ways.len(), outputs.first()) {
            way as usize
        } else {
            0
        };
        self.ways[way].make(&values, &outputs).map(Some)
    }

    #[inline(always)]
    fn describe(&self, operands: &[Operand], mut words: impl FnMut(usize)) {
        operands.iter().for_each(|operand| operand.describe(self.served.fixes_a_float, &mut words));
    }

    #[inline]
    fn launch<'py>(
        &self,
        py: Python<'py>,
        operands: &[Operand],
        latest: Option<&Latest>,
        outputs: &mut outputs::List<'py>,
    ) -> PyResult<()> {
        let (caller, mut args) = (Caller::current(py)?, List::<Arg>::new());
        for (operand, _) in operands.iter().zip(&self.arguments).filter(|own| own.1.role.is_some()) {
            args.push(operand.arg());
        }
        let (kernel, shapes) = (self.kernel(py, caller)?, latest.and_then(|own| own.shapes.as_ref()));
        if let Some(shapes) = shapes {
            // SAFETY: nothing touches `outputs` before the launch has ended.
            unsafe { outputs::provide(py, shapes, outputs, &mut args) }?;
        }
        let allocated = caller.attend(py, !self.is_writing, || kernel.run(&mut args[..]));
        let allocated = allocated.map_err(|error| explained(self.explain.bind(py), error))?;
        if self.is_writing {
            operands.iter().filter(|own| own.wanted.is_written()).try_for_each(|own| own.finish(None).map(drop))?;
        }
        if latest.is_none() {
            let mut words = Vec::new();
            self.describe(operands, |word| words.push(word));
            let shapes = Shapes::of(&allocated).filter(|_| self.has_fixed_outputs);
            *self.latest.lock().unwrap_or_else(PoisonError::into_inner) = Some(Latest { words, shapes }.into());
        }
        if shapes.is_none() { outputs::adopt(py, allocated, outputs) } else { Ok(()) }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Call,
    /// A call for which no other entry is tried, so that an argument which cannot be used is an error.
    Last,
    /// Nothing is launched.
    Ask,
}

/// Whether an array that is written has an element in common with another.
fn overlap(operands: &[Operand]) -> PyResult<bool> {
    for (position, target) in operands.iter().enumerate().filter(|own| own.1.wanted.is_written()) {
        for (_, other) in operands.iter().enumerate().filter(|own| own.0 != position) {
            if target.overlaps(other)? {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// The base class of a function under `jit`. It has the methods `_compile`, for the calls that no entry serves, and `_recover`,
/// for those that fail.
#[pyclass(frozen, subclass, module = "lanevm._native")]
pub struct Dispatcher {
    #[pyo3(get, name = "_entries")]
    entries: Py<PyList>,
}

#[pymethods]
impl Dispatcher {
    #[new]
    #[pyo3(signature = (*_args))]
    fn new(_args: &Bound<PyTuple>) -> Dispatcher {
        Dispatcher { entries: PyList::empty(_args.py()).unbind() }
    }

    #[pyo3(signature = (*args, **keywords))]
    fn __call__<'py>(
        this: &Bound<'py, Dispatcher>,
        args: &Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        for entry in this.get().entries.bind(args.py()) {
            let own = entry.cast_exact::<Entry>()?.get();
            match own.attempt(args, keywords, Purpose::Call) {
                Ok(Some(result)) => return Ok(result),
                Ok(None) => {}
                Err(error) => {
                    return this.call_method1("_recover", (error.into_value(args.py()), entry, args, keywords));
                }
            }
        }
        this.call_method1("_compile", (args, keywords))
    }

    fn __traverse__(&self, visit: PyVisit) -> Result<(), PyTraverseError> {
        visit.call(&self.entries)
    }
}
