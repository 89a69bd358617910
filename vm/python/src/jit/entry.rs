//! The kernels of a function under `jit`, and the warm call that finds and runs one without any Python code.

use super::guards::{Guards, Values};
use super::plan::{Launch, Plan};
use super::session::Session;
use crate::machine::Machine;
use crate::operand::{List, Operand, Wanted};
use crate::threads::{Caller, compiling};
use lanevm::trace::{Cause, Served, Stop, Trace};
use lanevm::{Arg, Kernel, Program, Role};
use pyo3::gc::{PyTraverseError, PyVisit};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};
use std::sync::OnceLock;

struct Argument {
    name: String,
    /// Among the values that the guards read.
    position: usize,
    /// `None` for a number whose value is compiled in.
    role: Option<Role>,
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
    outputs: Vec<String>,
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
        let Trace { routine, assumptions, ways } = traced.map_err(|stop| failed(trace, &stop))?;
        let (declared, explain): (Vec<(String, usize, Bound<PyAny>)>, _) =
            (trace.getattr("arguments")?.extract()?, trace.getattr("explain")?);
        let operand = |(_, _, value): &(_, _, _)| Operand::new(value, Wanted { name: "", role: Role::In, dtype: None });
        let operands = declared.iter().map(operand).collect::<PyResult<Vec<Operand>>>()?;
        let (args, mut parts) = (Vec::from_iter(operands.iter().map(Operand::arg)), Some((routine, assumptions)));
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
            outputs: signature.iter().filter(|own| own.role() == Role::Out).map(|own| own.name().into()).collect(),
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
        Ok(self.matched(args, keywords, false, |_, _, _| Ok(()))?.is_some())
    }

    /// A tuple of what the function returns, unless this does not serve the call.
    fn call<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Option<(Bound<'py, PyAny>,)>> {
        Ok(self
            .matched(args, keywords, true, |values, operands, args| self.launch(values, operands, args))?
            .map(|result| (result,)))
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

    /// What `then` gives for the values that the guards read and for all the arguments, if this serves the call. An argument
    /// that cannot be used is an error only if this `is_last` to be tried.
    #[inline]
    fn matched<'py, T>(
        &self,
        args: &Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
        is_last: bool,
        then: impl FnOnce(&Values<'py>, &[Operand<'_, 'py>], &mut List<Arg>) -> PyResult<T>,
    ) -> PyResult<Option<T>> {
        let (py, mut values, mut operands) = (args.py(), Values::new(), List::new());
        values.push(args.as_any().clone());
        values.push(
            keywords.filter(|own| !own.is_empty()).map_or_else(|| py.None().into_bound(py), |own| own.as_any().clone()),
        );
        if !self.guards.hold(py, &mut values) {
            return Ok(None);
        }
        for Argument { name, position, role } in &self.arguments {
            let role = if *role == Some(Role::InOut) { Role::InOut } else { Role::In };
            match Operand::new(&values[*position], Wanted { name, role, dtype: None }) {
                Ok(operand) => operands.push(operand),
                Err(error) => return if is_last { Err(error) } else { Ok(None) },
            }
        }
        for (position, target) in operands.iter().enumerate().filter(|own| own.1.wanted.is_written()) {
            for (_, other) in operands.iter().enumerate().filter(|own| own.0 != position) {
                if target.overlaps(other)? {
                    return Ok(None);
                }
            }
        }
        let mut all = List::<Arg>::new();
        operands.iter().for_each(|operand| all.push(operand.arg()));
        if self.served.contains(&all) { then(&values, &operands, &mut all).map(Some) } else { Ok(None) }
    }

    #[inline]
    fn launch<'py>(
        &self,
        values: &Values<'py>,
        operands: &[Operand<'_, 'py>],
        launched: &mut List<Arg>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = values[0].py();
        for (position, _) in self.arguments.iter().enumerate().rev().filter(|own| own.1.role.is_none()) {
            launched.remove(position);
        }
        let caller = Caller::current(py)?;
        let kernel = self.kernel(py, caller)?;
        let outputs = caller.attend(py, !self.is_writing, || kernel.run(&mut launched[..]));
        let outputs = outputs.map_err(|error| explained(self.explain.bind(py), error))?;
        operands.iter().filter(|own| own.wanted.is_written()).try_for_each(|own| own.finish(None).map(drop))?;
        let way = match self.ways.len() {
            1 => 0,
            _ => outputs[&self.outputs[0][..]].as_slice::<i64>().map_or(0, |way| way[0] as usize),
        };
        self.ways[way].make(py, &mut Launch { values, outputs, names: &self.outputs, arrays: Default::default() })
    }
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
            match own.matched(args, keywords, false, |values, operands, args| own.launch(values, operands, args)) {
                Ok(Some(result)) => return Ok(result),
                Ok(None) => {}
                Err(error) => return this.call_method1("_recover", (error.into_value(args.py()), entry, args, keywords)),
            }
        }
        this.call_method1("_compile", (args, keywords))
    }

    fn __traverse__(&self, visit: PyVisit) -> Result<(), PyTraverseError> {
        visit.call(&self.entries)
    }
}
