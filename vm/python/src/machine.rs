//! The VMs behind one choice of settings, and expressions on them.

use crate::errors::{convert, raise};
use crate::interrupt::TOKEN;
use crate::operand::{List, Operand, Wanted, separate};
use crate::recent::{Call, Recent};
use crate::results::to_numpy;
use crate::threads::{Caller, compiling, long_compile, long_launch};
use lanevm::{Arg, Engine, Kernel, Limit, Limits, Role, Vm};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// A thread count, unless it is the default, an engine, the limits, and any cache folder.
type Choice = (Option<usize>, Engine, Limits, Option<PathBuf>);

/// More choices than a program uses in turn. An older VM, with its cache and threads, lasts only as long as its users.
const KEPT_VMS: usize = 32;

/// The latest VMs of the process, so that equal settings share their code and threads. It is locked only with the GIL held.
fn vms() -> MutexGuard<'static, Vec<(Choice, Vm)>> {
    static VMS: Mutex<Vec<(Choice, Vm)>> = Mutex::new(Vec::new());
    VMS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn shared_vm(choice: Choice) -> lanevm::Result<Vm> {
    let mut vms = vms();
    if let Some((_, vm)) = vms.iter().find(|(known, _)| *known == choice) {
        return Ok(vm.clone());
    }
    let (threads, engine, limits, cache) = choice.clone();
    let builder =
        Vm::builder().engine(engine).limits(limits).wrap_long_launches(long_launch).wrap_compiling(long_compile);
    let builder = cache.into_iter().fold(builder, |builder, folder| builder.cache_dir(folder));
    let vm = threads.into_iter().fold(builder, |builder, threads| builder.threads(threads)).build()?;
    if vms.len() == KEPT_VMS {
        vms.remove(0);
    }
    Ok(vms.push_mut((choice, vm)).1.clone())
}

/// How many programs those VMs have compiled.
#[pyfunction]
pub fn compilations() -> u64 {
    vms().iter().map(|(_, vm)| vm.cache_stats().misses).sum()
}

/// The names that an expression may take from its arguments.
#[pyfunction]
pub fn input_names(py: Python, expression: &str) -> PyResult<Vec<String>> {
    lanevm::input_names(expression).map_err(|error| convert(py, error))
}

/// The defaults, with `values` for the first of [`Limit::ALL`].
fn with_values(values: &[usize]) -> Limits {
    Limit::ALL.iter().zip(values).fold(Limits::new(), |limits, (&limit, &value)| limits.with(limit, value))
}

/// Each limit's name, its default, and the most that it can be.
#[pyfunction]
pub fn limits() -> Vec<(String, usize, usize)> {
    let (defaults, widest) = (Limits::new(), with_values(&[usize::MAX; Limit::ALL.len()]));
    Limit::ALL.iter().map(|&limit| (limit.to_string(), defaults.get(limit), widest.get(limit))).collect()
}

#[pyclass(frozen, module = "lanevm._native")]
pub struct Machine {
    /// By [`Caller::index`].
    vms: [Vm; Caller::ALL],
    recent: Recent,
}

#[pymethods]
impl Machine {
    #[new]
    fn new(
        py: Python,
        threads: Option<usize>,
        in_task: usize,
        engine: &str,
        timeout: Option<f64>,
        limits: Vec<usize>,
        cache: Option<PathBuf>,
    ) -> PyResult<Self> {
        let limits = with_values(&limits);
        let engines = [Engine::Auto, Engine::Interpreter, Engine::Cranelift, Engine::Wide];
        let Some(&engine) = engines.iter().find(|known| known.to_string() == engine) else {
            let names = engines.map(|known| format!("'{known}'")).join(", ");
            raise!(py, ArgumentError, "there is no engine '{engine}'; there are {names}");
        };
        let [usual, task] = [threads, Some(in_task)].map(|threads| shared_vm((threads, engine, limits, cache.clone())));
        let (usual, task) = (usual.map_err(|error| convert(py, error))?, task.map_err(|error| convert(py, error))?);
        let timeout = timeout.map(|seconds| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX));
        let vms = std::array::from_fn(|index| {
            let Caller { is_main, is_task } = Caller::from_index(index);
            let vm = if is_task { &task } else { &usual };
            let vm = timeout.map_or_else(|| vm.clone(), |timeout| vm.with_timeout(timeout));
            if is_main { vm.with_cancel(&TOKEN) } else { vm }
        });
        Ok(Machine { vms, recent: Recent::default() })
    }

    /// The most threads that a launch from this thread uses.
    fn threads(&self, py: Python) -> PyResult<usize> {
        Ok(self.vm(Caller::current(py)?).threads())
    }

    /// The results of an expression by their names, or else a lone one that is named "out" or goes to `out`.
    fn evaluate<'py>(
        &self,
        source: &str,
        values: &Bound<'py, PyDict>,
        out: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, entries) = (values.py(), entries(values)?);
        // The name of the output will be borrowed from it.
        let kernel;
        let mut operands = inputs(source, &entries)?;
        kernel = self.kernel(py, source, &operands, out.is_none())?;
        let signature = kernel.program().signature();
        let takes = |name: &str| signature.iter().any(|own| own.role() != Role::Out && own.name() == name);
        operands.retain(|operand| takes(operand.wanted.name));
        if let Some(out) = out {
            let mut outputs = signature.iter().filter(|own| own.role() == Role::Out);
            let (Some(only), None) = (outputs.next(), outputs.next()) else {
                raise!(py, ArgumentError, "`out` takes one result, but the expression has several");
            };
            operands.push(Operand::new(out, Wanted { name: only.name(), role: Role::Out, dtype: None })?);
            separate(py, &mut operands)?;
        }
        let mut outputs = Caller::current(py)?.attend(py, true, || kernel.run(&mut named(&operands)[..]))?;
        if let Some(out) = operands.last().filter(|last| last.wanted.is_written()) {
            return out.finish(outputs.shape(out.wanted.name));
        }
        if outputs.iter().map(|output| output.0).eq(["out"])
            && let Some(only) = outputs.take("out")
        {
            return to_numpy(py, only);
        }
        let results = PyDict::new(py);
        for (name, array) in outputs {
            if let Some(order) = name.strip_prefix('_').filter(|order| order.starts_with(char::is_numeric)) {
                let axes: Vec<usize> = ('0'..).map_while(|axis| order.find(axis)).collect();
                return to_numpy(py, array)?.call_method1(intern!(py, "transpose"), (axes,));
            }
            results.set_item(name, to_numpy(py, array)?)?;
        }
        Ok(results.into_any())
    }
}

impl Machine {
    #[inline]
    pub fn vm(&self, caller: Caller) -> &Vm {
        &self.vms[caller.index()]
    }

    pub fn limits(&self) -> &Limits {
        self.vms[0].limits()
    }

    fn kernel(&self, py: Python, source: &str, inputs: &[Operand], any_order: bool) -> PyResult<Kernel> {
        let caller = Caller::current(py)?;
        let call = Call::new(caller, any_order, source, inputs);
        if let Some(kernel) = self.recent.find(&call) {
            return Ok(kernel);
        }
        let kernel = caller.attend(py, true, || {
            let mut args = named(inputs);
            compiling(py, || match any_order {
                true => self.vm(caller).compile_expression_in_any_order(source, &mut args[..]),
                false => self.vm(caller).compile_expression(source, &mut args[..]),
            })
        })?;
        self.recent.add(call, &kernel);
        Ok(kernel)
    }
}

pub fn named<'a>(operands: &'a [Operand]) -> List<Arg<'a>> {
    operands.iter().map(Operand::named).collect()
}

type Entry<'py> = (Bound<'py, PyString>, Bound<'py, PyAny>);

fn entries<'py>(values: &Bound<'py, PyDict>) -> PyResult<List<Entry<'py>>> {
    values.iter().map(|(name, value)| Ok((name.cast_into()?, value))).collect()
}

/// Whether `word` stands in `source` with no letter, digit or `_` beside it.
fn has_word(source: &str, word: &str) -> bool {
    let (is_inner, first) = (|c: char| c.is_alphanumeric() || c == '_', word.as_bytes().first());
    source.bytes().enumerate().filter(|(_, byte)| Some(byte) == first).any(|(at, _)| {
        let (before, rest) = source.split_at(at);
        !before.ends_with(is_inner) && rest.strip_prefix(word).is_some_and(|after| !after.starts_with(is_inner))
    }) && word.chars().all(is_inner)
}

/// A value that `source` does not mention may be anything.
fn inputs<'a, 'py>(source: &str, entries: &'a [Entry<'py>]) -> PyResult<List<Operand<'a, 'py>>> {
    // An expression that cannot be read fails when it is compiled.
    let quoted = if source.contains('`') { lanevm::input_names(source).unwrap_or_default() } else { Vec::new() };
    let operand = |(name, value): &'a Entry<'py>| {
        let wanted = Wanted { name: name.to_str()?, role: Role::In, dtype: None };
        let is_mentioned = has_word(source, wanted.name) || quoted.iter().any(|word| word == wanted.name);
        if is_mentioned { Operand::new(value, wanted) } else { Ok(Operand::unused(wanted)) }
    };
    entries.iter().map(operand).collect()
}
