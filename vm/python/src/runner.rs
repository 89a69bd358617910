//! Programs and models as callables: the base class of `lanevm.Kernel`.

use crate::errors::raise;
use crate::machine::{Machine, named};
use crate::operand::{List, Operand, Wanted, separate};
use crate::results::to_numpy;
use crate::threads::{Caller, compiling};
use lanevm::onnx::Model;
use lanevm::{Arg, DType, Kernel, Outputs, Parameter, Program, Role};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Mutex, Once, OnceLock};

enum Loaded {
    Program(Program),
    /// With whether a first launch has compiled it.
    Model(Model, Once),
}

struct Slot {
    name: String,
    /// The name, interned as keywords are.
    key: Py<PyString>,
    role: Role,
    dtype: Option<DType>,
}

/// A parameter's name, directive, type, shape and default.
type Row<'py> = (String, &'static str, &'static str, Option<Vec<String>>, Option<Bound<'py, PyAny>>);

#[pyclass(frozen, subclass, module = "lanevm._native")]
pub struct Runner {
    machine: Py<Machine>,
    source: Loaded,
    slots: Vec<Slot>,
    /// Whether a launch that was stopped has lost nothing.
    repeatable: bool,
    /// By [`Caller::index`]. A model's is for all sizes.
    kernels: [OnceLock<Kernel>; Caller::ALL],
    /// Keeps two threads from compiling the same.
    turn: Mutex<()>,
}

#[pymethods]
impl Runner {
    /// `path` is where `content` was read. A model's external data is looked for there.
    #[new]
    fn new(py: Python, machine: Py<Machine>, form: &str, content: &[u8], path: Option<PathBuf>) -> PyResult<Runner> {
        let limits = machine.get().limits();
        let read = || match (form, &path) {
            ("onnx", None) => Model::from_bytes_within(content, limits).map(|model| Loaded::Model(model, Once::new())),
            ("onnx", Some(path)) => Model::open_within(path, limits).map(|model| Loaded::Model(model, Once::new())),
            ("bytecode", _) => Program::from_bytes_within(content, limits).map(Loaded::Program),
            (_, path) => {
                let name = path.as_ref().map_or("<source>".into(), |path| path.display().to_string());
                Program::parse_within(&name, &String::from_utf8_lossy(content), limits).map(Loaded::Program)
            }
        };
        let caller = Caller::current(py)?;
        let source = caller.attend(py, true, || compiling(py, || machine.get().vm(caller).stoppable(read)))?;
        let slot =
            |name: &str, role, dtype| Slot { name: name.into(), key: PyString::intern(py, name).unbind(), role, dtype };
        let slots: Vec<Slot> = match &source {
            Loaded::Program(program) => {
                program.signature().iter().map(|own| slot(own.name(), own.role(), Some(own.dtype()))).collect()
            }
            Loaded::Model(model, _) => {
                let inputs = model.inputs().iter().chain(model.optional_inputs());
                let inputs = inputs.map(|own| slot(own.name(), Role::In, Some(own.dtype())));
                let seed = model.seed_name().map(|name| slot(name, Role::Param, Some(DType::U64)));
                inputs.chain(model.output_names().map(|name| slot(name, Role::Out, None))).chain(seed).collect()
            }
        };
        let repeatable = slots.iter().all(|slot| slot.role != Role::InOut);
        Ok(Runner { machine, source, slots, repeatable, kernels: Default::default(), turn: Mutex::new(()) })
    }

    #[pyo3(signature = (*args, **keywords))]
    fn __call__<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let (py, mut operands) = (args.py(), List::new());
        let caller = Caller::current(py)?;
        let given = self.assign(args, keywords)?;
        for (slot, value) in self.slots.iter().zip(&given) {
            if let Some(value) = value {
                operands.push(Operand::new(value, Wanted { name: &slot.name, role: slot.role, dtype: slot.dtype })?);
            }
        }
        separate(py, &mut operands)?;

        // Arguments are found sooner by position.
        let leading = given.iter().take_while(|value| value.is_some()).count();
        let mut args = List::<Arg>::new();
        for (position, operand) in operands.iter().enumerate() {
            args.push(if position < leading { operand.arg() } else { operand.named() });
        }
        let for_these;
        let kernel = match &self.source {
            Loaded::Program(_) => self.kernel(py, caller)?,
            Loaded::Model(model, first) => {
                for_these = self.specialise(py, caller, model, first, &operands)?;
                &for_these
            }
        };
        let mut outputs = caller.attend(py, self.repeatable, || kernel.run(&mut args[..]))?;
        self.results(py, &given, &operands, &mut outputs)
    }

    fn _signature<'py>(&self, py: Python<'py>) -> PyResult<Vec<Row<'py>>> {
        let row = |own: &Parameter| {
            let (role, default) = (own.role().name(), own.default());
            let default = default.map(|default| to_numpy(py, default)).transpose()?;
            Ok((own.name().into(), role, own.dtype().name(), Some(own.shape().to_vec()), default))
        };
        match &self.source {
            Loaded::Program(program) => program.signature().iter().map(row).collect(),
            Loaded::Model(..) => self.kernel(py, Caller::current(py)?)?.program().signature().iter().map(row).collect(),
        }
    }

    /// A model's inputs as it declares them, and the names of its outputs.
    fn _declared(&self) -> (Vec<Row<'_>>, Vec<&str>) {
        let Loaded::Model(model, _) = &self.source else { return Default::default() };
        let row =
            |own: &lanevm::onnx::Input| (own.name().into(), "in", own.dtype().name(), own.shape().map(Vec::from), None);
        (model.inputs().iter().map(row).collect(), model.output_names().collect())
    }

    /// The name of the argument that seeds a model's random operators.
    fn _seed(&self) -> Option<&str> {
        if let Loaded::Model(model, _) = &self.source { model.seed_name() } else { None }
    }

    /// A model's `metadata_props`.
    fn _metadata(&self) -> BTreeMap<String, String> {
        if let Loaded::Model(model, _) = &self.source { model.metadata().clone() } else { BTreeMap::new() }
    }

    /// A program's bytecode, or a model as one file.
    fn _encoded(&self, py: Python) -> Vec<u8> {
        compiling(py, || match &self.source {
            Loaded::Program(program) => program.to_bytes(),
            Loaded::Model(model, _) => model.to_bytes(),
        })
    }

    fn _assembly(&self, py: Python) -> PyResult<String> {
        let kernel = self.kernel(py, Caller::current(py)?)?;
        Ok(compiling(py, || kernel.program().to_string()))
    }

    fn _report(&self, py: Python) -> PyResult<String> {
        let kernel = self.kernel(py, Caller::current(py)?)?;
        Ok(compiling(py, || kernel.report().to_string()))
    }
}

impl Runner {
    /// The value for each slot.
    #[inline]
    fn assign<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<List<Option<Bound<'py, PyAny>>>> {
        let (py, slots, mut given) = (args.py(), &self.slots[..], List::new());
        if args.len() > slots.len() {
            raise!(py, ArgumentError, "it takes at most {} arguments, but {} are given", slots.len(), args.len());
        }
        given.extend(args.iter().map(Some));
        given.resize(slots.len(), None);
        for (key, value) in keywords.into_iter().flatten() {
            let by_text = || slots.iter().position(|slot| key.eq(&slot.key).unwrap_or(false));
            let Some(position) = slots.iter().position(|slot| key.is(&slot.key)).or_else(by_text) else {
                let names: Vec<String> = slots.iter().map(|slot| format!("`{}`", slot.name)).collect();
                raise!(py, ArgumentError, "there is no argument named `{key}`; there are {}", names.join(", "));
            };
            if given[position].replace(value).is_some() {
                raise!(py, ArgumentError, "the argument `{key}` is given twice");
            }
        }
        Ok(given)
    }

    #[inline]
    fn kernel(&self, py: Python, caller: Caller) -> PyResult<&Kernel> {
        let (cell, vm) = (&self.kernels[caller.index()], self.machine.get().vm(caller));
        if let Some(kernel) = cell.get() {
            return Ok(kernel);
        }
        let compile = || {
            let _turn = self.turn.lock();
            match &self.source {
                Loaded::Program(program) => vm.load(program),
                Loaded::Model(model, _) => vm.compile_model(model),
            }
        };
        let kernel = caller.attend(py, true, || compiling(py, compile))?;
        Ok(cell.get_or_init(|| kernel))
    }

    fn specialise(
        &self,
        py: Python,
        caller: Caller,
        model: &Model,
        first: &Once,
        given: &[Operand],
    ) -> PyResult<Kernel> {
        caller.attend(py, true, || {
            let (vm, mut args, mut made) = (self.machine.get().vm(caller), named(given), None);
            compiling(py, || {
                // Threads that come together wait for one of them, and then find its kernel in the cache.
                first.call_once_force(|_| made = Some(vm.compile_model_for(model, &mut args[..])));
                made.unwrap_or_else(|| vm.compile_model_for(model, &mut args[..]))
            })
        })
    }

    /// Each array that was written or allocated, under its name.
    #[inline]
    fn results<'py>(
        &self,
        py: Python<'py>,
        given: &[Option<Bound<'py, PyAny>>],
        operands: &[Operand<'_, 'py>],
        outputs: &mut Outputs,
    ) -> PyResult<Bound<'py, PyDict>> {
        let (results, mut operands) = (PyDict::new(py), operands.iter());
        for (slot, value) in self.slots.iter().zip(given) {
            let array = match (value.as_ref().and_then(|_| operands.next()), slot.role) {
                (Some(operand), Role::InOut) => Some(operand.finish(None)?),
                (Some(operand), Role::Out) => Some(operand.finish(outputs.shape(&slot.name))?),
                (None, Role::Out) => outputs.take(&slot.name).map(|array| to_numpy(py, array)).transpose()?,
                _ => None,
            };
            array.map(|array| results.set_item(&slot.key, array)).transpose()?;
        }
        Ok(results)
    }
}
