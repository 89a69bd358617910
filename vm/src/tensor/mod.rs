//! Tensors, expressions, Python functions and one-off operations as kernels.

mod expression;
mod function;
mod one_off;
mod source;
pub mod trace;

pub use expression::input_names;
pub use function::Function;

use crate::data::Array;
use crate::error::{Error, ErrorKind, Result};
use crate::float_mode;
use crate::kernel::Kernel;
use crate::limits::{Limit, Limits};
use crate::program::Program;
use crate::vm::Vm;
use lanevm_graph::rewrite::{Terms, rules};
use lanevm_graph::routine::Routine;
use lanevm_graph::{Cause, Graph, GraphError, Labels, Layout, SHORT_AXIS, Tensor};
use lanevm_isa::Data;
use lanevm_target::Target;
use rustc_hash::FxHashMap;
use std::borrow::Borrow;
use std::sync::Arc;

impl Vm {
    /// Compiles `results` into one fused kernel, or finds it in the cache.
    ///
    /// The kernel takes the inputs that the results depend on, in the order in which they were made, and then the
    /// results, which may be left out to be allocated.
    ///
    /// ```
    /// use lanevm::{Arg, DType, Tensor, Vm};
    ///
    /// let x = Tensor::input("x", DType::F32, ["rows", "cols"]);
    /// let kernel = Vm::new().compile(&[(&x * 2.0 + 1.0).softmax(-1), x.max(..).named("peak")])?;
    ///
    /// let outputs = kernel.run([Arg::shaped(&[3.0_f32, 3.0, 7.0, 7.0], [2, 2])])?;
    /// assert_eq!(outputs["out0"].as_slice::<f32>()?, [0.5; 4]);
    /// assert_eq!(outputs["peak"].as_slice::<f32>()?, [7.0]);
    /// # Ok::<(), lanevm::Error>(())
    /// ```
    ///
    /// # Errors
    /// The first type or shape error that a result carries, or a name with two meanings.
    pub fn compile(&self, results: &[Tensor]) -> Result<Kernel> {
        self.stoppable(|| self.load(&lower("graph", results, self.lowering())?))
    }

    pub(crate) fn lowering(&self) -> Lowering {
        let settings = &self.0.settings;
        Lowering {
            fast_math: settings.fast_math,
            keep_graphs: settings.keep_graphs,
            target: *self.0.backend.target(),
            limits: *self.limits(),
            threads: settings.workers(),
        }
    }
}

/// The layout of each input that is not row-major, by its name.
pub(crate) type Layouts = FxHashMap<Arc<str>, Layout>;

/// What a graph's program depends on, besides the graph.
#[derive(Clone, Copy)]
pub(crate) struct Lowering {
    fast_math: bool,
    keep_graphs: bool,
    target: Target,
    limits: Limits,
    /// Those that may pack its constants, on which the program does not depend.
    threads: usize,
}

impl PartialEq for Lowering {
    fn eq(&self, other: &Lowering) -> bool {
        let parts = |own: &Lowering| (own.fast_math, own.keep_graphs, own.target, own.limits);
        parts(self) == parts(other)
    }
}

impl Lowering {
    fn terms(self) -> Terms {
        Terms::new(if self.fast_math { &rules::FAST_MATH } else { &rules::EXACT })
    }
}

impl Default for Lowering {
    fn default() -> Lowering {
        Lowering { fast_math: false, keep_graphs: false, target: Target::AVX2, limits: Limits::default(), threads: 1 }
    }
}

/// A constant: a copy of the array becomes part of each kernel that uses it.
impl From<&Array> for Tensor {
    fn from(array: &Array) -> Tensor {
        lanevm_graph::nn::constant(array.dtype(), array.shape(), Data::from_bytes(array.as_bytes()))
    }
}

pub(crate) fn lower(name: &str, results: impl AsRef<[Tensor]>, lowering: Lowering) -> Result<Program> {
    lower_laid_out(name, results, &Labels::default(), Layouts::default(), lowering)
}

pub(crate) fn lower_laid_out(
    name: &str,
    results: impl AsRef<[Tensor]>,
    labels: &Labels,
    layouts: Layouts,
    lowering: Lowering,
) -> Result<Program> {
    lower_adjusted(name, results, labels, layouts, lowering, |_| {})
}

/// The same, after `adjust` has changed the graph.
pub(crate) fn lower_adjusted(
    name: &str,
    results: impl AsRef<[Tensor]>,
    labels: impl Borrow<Labels>,
    layouts: Layouts,
    lowering: Lowering,
    adjust: impl FnOnce(&mut Graph),
) -> Result<Program> {
    let _span = tracing::debug_span!("lower", program = name).entered();
    let _mode = float_mode::Standard::enter();
    let mut graph =
        Graph { layouts, ..Graph::labelled(lowering.terms(), results.as_ref(), labels.borrow()).map_err(from_graph)? };
    // If they are owned, their memory serves the stages that follow.
    drop((results, labels));
    adjust(&mut graph);
    lowering.limits.check_count(graph.nodes.len())?;
    let Lowering { target, limits, threads, .. } = lowering;
    let (code, nests) = lanevm_lower::lower_labelled(&graph, name, &target, limits.get(Limit::Statements), threads)
        .map_err(|error| Error::new(ErrorKind::Program, error.message))?;
    lowering.limits.check_lowered(&code)?;
    let text = lowering.keep_graphs.then(|| graph.to_string());
    Ok(Program::labelled(code, graph.results.iter().map(|(name, _)| &**name), nests, text))
}

fn lower_routine(mut routine: Routine, lowering: Lowering) -> Result<Program> {
    let _span = tracing::debug_span!("lower", program = routine.draft.name).entered();
    let (labels, file) = (std::mem::take(&mut routine.labels), routine.draft.source.clone());
    let mut text = lowering.keep_graphs.then(String::new);
    let mut keep = |line: u32, graph: &Graph| {
        let place = if line > 0 { format!(" for line {line}") } else { String::new() };
        text.iter_mut().for_each(|text| *text += &format!("; A run of array operations{place}\n{graph}\n"));
    };
    let (target, statements) = (&lowering.target, lowering.limits.get(Limit::Statements));
    let code =
        lanevm_lower::lower_routine(routine, &|| lowering.terms(), &mut keep, target, statements).map_err(|error| {
            match file.filter(|_| error.line > 0) {
                Some(file) => {
                    Error::new(ErrorKind::Program, format!("{}: {error}", lanevm_graph::place(&file, error.line)))
                        .at_line(error.line)
                }
                None => Error::new(ErrorKind::Program, error.message),
            }
        })?;
    lowering.limits.check_lowered(&code)?;
    let text = text
        .map(|text| if text.is_empty() { "; There are no array operations, only statements\n".into() } else { text });
    Ok(Program::labelled(code, labels.iter().map(String::as_str), Vec::new(), text))
}

/// The error that `failed` carries.
pub(crate) fn error_of(failed: &Tensor) -> Error {
    from_graph(Graph::new(std::slice::from_ref(failed)).expect_err("the tensor carries an error"))
}

fn from_graph(error: GraphError) -> Error {
    let kind = match error.cause {
        Cause::Spelling => ErrorKind::Program,
        Cause::Type => ErrorKind::Type,
        Cause::Shape => ErrorKind::Shape,
    };
    error.line.into_iter().fold(Error::new(kind, error.to_string()), Error::at_line)
}
