//! A built-in benchmark: arrays, LaneVM's way to compute one from the others, and the name that peers know it by.

use crate::case::{Case, Runner, Subject, Task, Work, repeat};
use crate::data::{Data, Fill, Kind, Slot, Tolerance, Views, compare};
use crate::peers::loops;
use anyhow::{Context, Result};
use lanevm::{Arg, Engine, Kernel, Program, Vm, VmBuilder};
use std::time::{Duration, Instant};

/// Wide enough for another order of summation or another approximation of `exp`.
const RELATIVE_ERROR: f64 = 1e-4;

/// How LaneVM computes a workload.
#[derive(Clone)]
pub enum Source {
    /// A tensor expression over the inputs in their order, compiled once.
    Expression(String),
    /// A program whose signature is the slots in their order, compiled once.
    Assembly(String),
    /// Calls of the API, all of which are timed.
    Calls(for<'a> fn(&'a Vm, Views<'a>) -> Runner<'a>),
    /// An expression that each operation compiles in a new VM, and runs once.
    ColdExpression(String),
    /// A program that each operation assembles, compiles in a new VM, and runs once.
    ColdAssembly(String),
}

#[derive(Clone)]
pub struct Workload {
    name: String,
    kernel: &'static str,
    source: Source,
    slots: Vec<Slot>,
    peer_kernel: Option<&'static str>,
    flops: Option<u64>,
    peer_outliers: f64,
    engine: Option<Engine>,
    vector_bits: Option<u32>,
    threads: Option<usize>,
}

impl Workload {
    /// `kernel` names the Rust loop that gives the right answer, and each peer's version of it.
    pub fn new(kernel: &'static str, size: &str, source: Source) -> Workload {
        Workload {
            name: format!("{kernel}/{size}"),
            kernel,
            source,
            slots: Vec::new(),
            peer_kernel: Some(kernel),
            flops: None,
            peer_outliers: 0.0,
            engine: None,
            vector_bits: None,
            threads: None,
        }
    }

    pub fn expression(kernel: &'static str, size: &str, text: &str) -> Workload {
        Workload::new(kernel, size, Source::Expression(text.into()))
    }

    pub fn assembly(kernel: &'static str, size: &str, text: &str) -> Workload {
        Workload::new(kernel, size, Source::Assembly(text.into()))
    }

    /// Adds an array. The last one added is the one that is written.
    pub fn array(mut self, name: &str, dtype: Kind, shape: &[usize], fill: Fill) -> Workload {
        self.slots.push(Slot::new(name, dtype, shape, fill));
        self
    }

    /// Adds `f32` arrays of one shape, with values from `low` up to `high`. Spaces part the names.
    pub fn floats(self, names: &str, shape: &[usize], low: f64, high: f64) -> Workload {
        names.split(' ').fold(self, |this, name| this.array(name, Kind::Float32, shape, Fill::Uniform(low, high)))
    }

    pub fn scalar(self, name: &str, dtype: Kind, value: f64) -> Workload {
        self.array(name, dtype, &[], Fill::Uniform(value, value))
    }

    pub fn output_of(self, dtype: Kind, shape: &[usize]) -> Workload {
        self.array("out", dtype, shape, Fill::Unwritten)
    }

    pub fn output(self, shape: &[usize]) -> Workload {
        self.output_of(Kind::Float32, shape)
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn named(self, name: impl Into<String>) -> Workload {
        Workload { name: name.into(), ..self }
    }

    pub fn source(self, source: Source) -> Workload {
        Workload { source, ..self }
    }

    pub fn flops(self, flops: usize) -> Workload {
        Workload { flops: Some(flops as u64), ..self }
    }

    /// Lets this share of a peer's elements differ, where rounding sends a chaotic iteration another way.
    pub fn peer_outliers(self, peer_outliers: f64) -> Workload {
        Workload { peer_outliers, ..self }
    }

    /// The kernel that peers run instead, or none.
    pub fn peers(self, peer_kernel: Option<&'static str>) -> Workload {
        Workload { peer_kernel, ..self }
    }

    pub fn engine(self, engine: Engine) -> Workload {
        Workload { engine: Some(engine), ..self }
    }

    pub fn vector_bits(self, bits: u32) -> Workload {
        Workload { vector_bits: Some(bits), ..self }
    }

    /// Fixes the thread count. Peers have that of the command line, so they take no part.
    pub fn threads(self, threads: usize) -> Workload {
        Workload { threads: Some(threads), peer_kernel: None, ..self }
    }

    /// The same work, with the compiling timed too.
    pub fn cold(self) -> Workload {
        let source = match self.source {
            Source::Expression(text) => Source::ColdExpression(text),
            Source::Assembly(text) => Source::ColdAssembly(text),
            other => other,
        };
        Workload { source, peer_kernel: None, ..self }
    }

    fn work(&self) -> Work {
        if matches!(self.source, Source::ColdExpression(_) | Source::ColdAssembly(_)) {
            return Work::default();
        }
        let updated = self.slots.last().filter(|slot| !matches!(slot.fill, Fill::Unwritten));
        Work {
            elements: self.slots.iter().map(|slot| slot.elements() as u64).max(),
            bytes: Some(self.slots.iter().chain(updated).map(|slot| slot.bytes() as u64).sum()),
            flops: self.flops,
        }
    }

    /// `None` if the source compiles for itself.
    fn compile(&self, vm: &Vm, data: &mut Data) -> Result<Option<Kernel>> {
        Ok(match &self.source {
            Source::Expression(text) | Source::ColdExpression(text) => {
                let named = self.slots.iter().zip(data.views().into_args());
                let mut args: Vec<Arg> = named.map(|(slot, arg)| Arg::named(&slot.name, arg)).collect();
                args.pop();
                Some(vm.compile_expression(text, args)?)
            }
            Source::Assembly(text) | Source::ColdAssembly(text) => Some(vm.load(&Program::parse(text)?)?),
            Source::Calls(_) => None,
        })
    }

    fn instantiate(&self, mut settings: VmBuilder) -> Result<Box<dyn Subject>> {
        if let Some(engine) = self.engine {
            settings = settings.engine(engine);
        }
        if let Some(bits) = self.vector_bits {
            settings = settings.max_vector_bits(bits);
        }
        let mut data = Data::generate(&self.slots)?;
        let reference = loops::find(self.kernel).with_context(|| format!("no Rust loop is named {}", self.kernel))?;
        reference(data.views(), loops::Crew::new(1))(1)?;
        let expected = data.output().to_vec();
        data.reset_output();

        let vm = settings.clone().build()?;
        let start = Instant::now();
        let kernel = self.compile(&vm, &mut data)?.map(|kernel| (kernel, start.elapsed()));
        Ok(Box::new(Instance { workload: self.clone(), settings, vm, kernel, data, expected }))
    }
}

impl From<Workload> for Case {
    fn from(workload: Workload) -> Case {
        let (name, work, threads) = (workload.name.clone(), workload.work(), workload.threads);
        Case { work, threads, ..Case::new(name, move |settings| workload.instantiate(settings)) }
    }
}

struct Instance {
    workload: Workload,
    settings: VmBuilder,
    vm: Vm,
    /// With the time that it took to compile.
    kernel: Option<(Kernel, Duration)>,
    data: Data,
    expected: Vec<u8>,
}

impl Subject for Instance {
    fn runner(&mut self) -> Runner<'_> {
        match (&self.workload.source, &self.kernel) {
            (Source::Calls(bind), _) => bind(&self.vm, self.data.views()),
            (Source::Expression(_) | Source::Assembly(_), Some((kernel, _))) => {
                let mut args = self.data.views().into_args();
                repeat(move || kernel.run(&mut args))
            }
            _ => repeat(|| -> Result<_> {
                let kernel = self.workload.compile(&self.settings.clone().build()?, &mut self.data)?;
                Ok(kernel.map(|kernel| kernel.run(self.data.views().into_args())).transpose()?)
            }),
        }
    }

    fn check(&mut self) -> Result<()> {
        let dtype = self.workload.slots[self.workload.slots.len() - 1].dtype;
        compare(dtype, self.data.output(), &self.expected, Tolerance { relative: RELATIVE_ERROR, outliers: 0.0 })
    }

    fn compiled(&self) -> Option<(Duration, String)> {
        self.kernel.as_ref().map(|(kernel, took)| (*took, kernel.engine().to_string()))
    }

    fn task(&mut self) -> Result<Option<Task<'_>>> {
        let Some(kernel) = self.workload.peer_kernel else { return Ok(None) };
        self.data.reset_output();
        let tolerance = Tolerance { relative: RELATIVE_ERROR, outliers: self.workload.peer_outliers };
        Ok(Some(Task { kernel, data: &mut self.data, expected: &self.expected, tolerance }))
    }
}
