//! The types from which a user makes benchmarks.

use crate::case::{Case, Runner, Subject, Work};
use crate::report::geometric_mean;
use anyhow::anyhow;
use lanevm::{Vm, VmBuilder};
use std::fmt;
use std::rc::Rc;

/// What a benchmark's closures return. Any error, or a string, converts with `?` or `.into()`.
pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

type Setup<S> = Box<dyn Fn(&Vm) -> Result<S>>;
type Iterations<S> = Box<dyn Fn(&mut S, u64) -> Result>;
type Check<S> = Box<dyn Fn(&S) -> Result>;

struct Steps<S> {
    setup: Setup<S>,
    run: Iterations<S>,
    check: Option<Check<S>>,
    teardown: Option<Box<dyn Fn(S) -> Result>>,
}

/// One operation to time, on a state of type `S`.
#[must_use]
pub struct Benchmark<S> {
    name: String,
    work: Work,
    steps: Steps<S>,
}

impl<S: 'static> Benchmark<S> {
    /// A benchmark that times `iteration`, which runs many times on the state that `setup` made.
    ///
    /// `setup` is not timed. It gets a new VM with the threads and engine of the command line, and may run more than
    /// once. The value of `iteration` is kept from the optimiser and dropped within the timing.
    pub fn new<T>(
        name: impl Into<String>,
        setup: impl Fn(&Vm) -> Result<S> + 'static,
        iteration: impl Fn(&mut S) -> Result<T> + 'static,
    ) -> Benchmark<S> {
        let run = move |state: &mut S, count| {
            (0..count).try_for_each(|_| iteration(std::hint::black_box(state)).map(|x| drop(std::hint::black_box(x))))
        };
        let steps = Steps { setup: Box::new(setup), run: Box::new(run), check: None, teardown: None };
        Benchmark { name: name.into(), work: Work::default(), steps }
    }

    /// Judges the state after exactly one iteration. A benchmark that fails here is not timed, and fails the run.
    pub fn check(mut self, check: impl Fn(&S) -> Result + 'static) -> Benchmark<S> {
        self.steps.check = Some(Box::new(check));
        self
    }

    /// Disposes of the state, in place of dropping it. It runs once for each `setup`, and is not timed.
    pub fn teardown(mut self, teardown: impl Fn(S) -> Result + 'static) -> Benchmark<S> {
        self.steps.teardown = Some(Box::new(teardown));
        self
    }

    /// The elements that one iteration handles. Benchmarks named `NAME/SIZE` are charted against it.
    pub fn elements(mut self, elements: u64) -> Benchmark<S> {
        self.work.elements = Some(elements);
        self
    }

    /// The bytes that one iteration reads and writes, for GB/s and the share of the machine's bandwidth.
    pub fn bytes(mut self, bytes: u64) -> Benchmark<S> {
        self.work.bytes = Some(bytes);
        self
    }

    /// The floating-point operations of one iteration, for GFLOP/s and the share of the machine's `f32` peak.
    pub fn flops(mut self, flops: u64) -> Benchmark<S> {
        self.work.flops = Some(flops);
        self
    }
}

impl<S> fmt::Debug for Benchmark<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Benchmark").field("name", &self.name).finish_non_exhaustive()
    }
}

struct Instance<S> {
    state: S,
    steps: Rc<Steps<S>>,
}

impl<S> Subject for Instance<S> {
    fn runner(&mut self) -> Runner<'_> {
        Box::new(|count| (self.steps.run)(&mut self.state, count).map_err(|error| anyhow!(error)))
    }

    fn check(&mut self) -> anyhow::Result<()> {
        self.steps.check.as_ref().map_or(Ok(()), |check| check(&self.state)).map_err(|error| anyhow!(error))
    }

    fn teardown(self: Box<Self>) -> anyhow::Result<()> {
        let Instance { state, steps } = *self;
        steps.teardown.as_ref().map_or(Ok(()), |teardown| teardown(state)).map_err(|error| anyhow!(error))
    }
}

/// Gives the median nanoseconds of a benchmark of the same suite, if it ran.
pub(crate) type Medians<'a> = &'a dyn Fn(&str) -> Option<f64>;

/// The name under which [`Medians`] gives the time of the fastest peer in the benchmark `name`.
pub(crate) fn fastest_peer(name: &str) -> String {
    format!("{name} in the fastest peer")
}

/// The name under which [`Medians`] gives one peer's time for `name`.
pub(crate) fn in_peer(name: &str, peer: &str) -> String {
    format!("{name} in {peer}")
}

/// LaneVM's time over the peer's, for each of the `rows` that both ran.
fn ratios(time: Medians, rows: &[String], peer: &str) -> impl Iterator<Item = f64> {
    rows.iter().filter_map(move |row| Some(time(row)? / time(&in_peer(row, peer))?))
}

/// The name under which [`Medians`] gives the compile time of the benchmark `name`.
pub(crate) fn compiling(name: &str) -> String {
    format!("compiling {name}")
}

/// A number that follows from several benchmarks.
pub(crate) struct Derivation {
    pub name: String,
    pub unit: &'static str,
    pub value: Box<dyn Fn(Medians) -> Option<f64>>,
}

/// A named group of benchmarks, which the reports show together.
#[must_use]
pub struct Suite {
    pub(crate) category: String,
    pub(crate) name: String,
    pub(crate) cases: Vec<Case>,
    pub(crate) derivations: Vec<Derivation>,
}

impl Suite {
    /// An empty suite. `--category` selects by `category`, which may be any word.
    pub fn new(category: impl Into<String>, name: impl Into<String>) -> Suite {
        Suite { category: category.into(), name: name.into(), cases: Vec::new(), derivations: Vec::new() }
    }

    /// Adds a benchmark, whose name must be unique in the suite.
    pub fn with<S: 'static>(self, benchmark: Benchmark<S>) -> Suite {
        let steps = Rc::new(benchmark.steps);
        let setup = move |settings: VmBuilder| -> anyhow::Result<Box<dyn Subject>> {
            let state = (steps.setup)(&settings.build()?).map_err(|error| anyhow!(error))?;
            Ok(Box::new(Instance { state, steps: steps.clone() }))
        };
        self.cases([Case { work: benchmark.work, ..Case::new(benchmark.name, setup) }])
    }

    pub(crate) fn cases(mut self, cases: impl IntoIterator<Item = impl Into<Case>>) -> Suite {
        self.cases.extend(cases.into_iter().map(Into::into));
        self
    }

    pub(crate) fn derive(
        mut self,
        name: impl Into<String>,
        unit: &'static str,
        value: impl Fn(Medians) -> Option<f64> + 'static,
    ) -> Suite {
        self.derivations.push(Derivation { name: name.into(), unit, value: Box::new(value) });
        self
    }

    /// Reports how many times as fast as `slow` the benchmark `fast` is.
    pub(crate) fn speedup(self, fast: impl Into<String>, slow: impl Into<String>) -> Suite {
        let (fast, slow) = (fast.into(), slow.into());
        self.derive(format!("{fast} against {slow}"), "times as fast", move |time| Some(time(&slow)? / time(&fast)?))
    }

    /// Reports the geometric mean of LaneVM's times over the peer's, among the `rows` that both ran.
    pub(crate) fn mean_over_peer(self, title: &str, rows: Vec<String>, peer: &'static str) -> Suite {
        self.derive(format!("{title}, geometric mean"), "times the time", move |time| {
            let ratios: Vec<f64> = ratios(time, &rows, peer).collect();
            (!ratios.is_empty()).then(|| geometric_mean(&ratios))
        })
    }

    /// Reports the greatest of those ratios.
    pub(crate) fn greatest_over_peer(self, title: &str, rows: Vec<String>, peer: &'static str) -> Suite {
        let greatest = move |time: Medians| ratios(time, &rows, peer).reduce(f64::max);
        self.derive(format!("{title}, greatest"), "times the time", greatest)
    }

    /// The full name of a benchmark, which `--filter` searches.
    pub(crate) fn id(&self, case: &Case) -> String {
        format!("{}/{}/{}", self.category, self.name, case.name)
    }
}

impl fmt::Debug for Suite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Suite").field("category", &self.category).field("name", &self.name).finish_non_exhaustive()
    }
}
