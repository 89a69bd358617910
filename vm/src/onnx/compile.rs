//! Compiles a model, for all sizes or for actual arguments, and remembers which arguments each program serves.

use super::{Model, from_onnx};
use crate::data::{Arg, Args, Array, Source, element_count};
use crate::error::{Error, Result, fail};
use crate::float_mode;
use crate::kernel::Kernel;
use crate::limits::Limit;
use crate::outputs::Outputs;
use crate::program::Program;
use crate::tensor::{Lowering, lower_laid_out};
use crate::vm::Vm;
use lanevm_graph::{Labels, Tensor};
use lanevm_isa::Scalar;
use lanevm_onnx::{Assumptions, Given, Reading};
use parking_lot::Mutex;
use std::cell::OnceCell;
use std::sync::Arc;

/// The most programs of one model that are remembered. A look-up tries each.
const MAX_PROGRAMS: usize = 32;

struct Specialised {
    assumptions: Assumptions,
    lowering: Lowering,
    /// Tells whether shapes and branches that depend on data are as they were.
    probe: Option<Program>,
    program: Program,
}

/// The latest first. The list is replaced and never changed, so that a look-up holds no lock while it probes.
#[derive(Default)]
pub(super) struct Programs(Mutex<Arc<[Arc<Specialised>]>>);

impl Model {
    /// The position of each input that is given, with its argument. The other arguments are left to the kernel, which may
    /// take them for its outputs.
    fn arguments<'a, 'b>(&self, args: &'b [Arg<'a>]) -> Result<Vec<(usize, &'b Arg<'a>)>> {
        let mut found = Vec::new();
        for (position, input) in self.0.inputs.iter().enumerate() {
            let (name, is_optional) = (input.name(), position >= self.inputs().len());
            let by_position = args.get(position).filter(|arg| arg.name.is_none());
            if is_optional && by_position.is_some_and(|arg| matches!(arg.source, Source::Exclusive(_))) {
                fail!(
                    Argument,
                    "argument {} is writable, but stands in the place of the optional input `{name}`; give it a name",
                    position + 1
                );
            }
            match by_position.or_else(|| args.iter().find(|arg| arg.name == Some(name))) {
                None if is_optional => {}
                None => fail!(Argument, "the model's input `{input}` is missing"),
                Some(arg) if element_count(arg.shape()) == Some(arg.len) => found.push((position, arg)),
                Some(arg) => {
                    fail!(Shape, "`{name}` has {} elements, which do not fill the shape {:?}", arg.len, arg.shape())
                }
            }
        }
        Ok(found)
    }

    fn program(&self, results: &[Tensor], labels: &Labels, lowering: Lowering) -> Result<Program> {
        let name = self.0.source.name();
        lower_laid_out(
            if name.is_empty() || name.contains(char::is_control) { "model" } else { name },
            results,
            labels,
            Default::default(),
            lowering,
        )
    }
}

/// `gathered` is what the argument's method of that name gives.
fn given<'a>(input: usize, arg: &'a Arg, gathered: Option<&'a Array>) -> Given<'a> {
    // SAFETY: a row-major argument borrows `len` initialised elements. Probes take every input as `.in`, so none writes them, and
    // the slice ends before the model's own launch.
    let bytes = gathered.map_or_else(
        || unsafe { std::slice::from_raw_parts(arg.as_ptr(), arg.len * arg.dtype.size()) },
        Array::as_bytes,
    );
    Given { input, dtype: arg.dtype, shape: arg.shape(), bytes }
}

impl Vm {
    /// Compiles a model for all the sizes that its inputs are declared with.
    ///
    /// The kernel takes the model's inputs and then its outputs, which may be left out to be allocated. Its
    /// [program](Kernel::program) holds the weights. Axes with one name must have one length, and none that is open
    /// broadcasts. [Optional inputs](Model::optional_inputs) keep their defaults, and are no arguments of the kernel.
    ///
    /// ```
    /// use lanevm::{Arg, Vm, onnx::Model};
    ///
    /// let model = Model::open("examples/models/classifier.onnx")?;
    /// assert_eq!(model.inputs()[0].shape().unwrap(), ["batch", "2"]);
    /// assert!(model.output_names().eq(["scores", "label"]));
    ///
    /// let outputs = Vm::new().compile_model(&model)?.run([Arg::shaped(&[5.0_f32, 5.0], [1, 2])])?;
    /// assert_eq!(outputs["label"].as_slice::<i64>()?, [2]);
    /// # Ok::<(), lanevm::Error>(())
    /// ```
    ///
    /// # Errors
    /// The first node that has no meaning. [`ErrorKind::Argument`](crate::ErrorKind::Argument) if one needs to know a
    /// size or the value of an input, which [`compile_model_for`](Self::compile_model_for) can tell it.
    pub fn compile_model(&self, model: &Model) -> Result<Kernel> {
        let _mode = float_mode::Standard::enter();
        let read = || model.0.source.read(self.limits().get(Limit::Statements)).map_err(from_onnx);
        let Reading { results, labels, .. } = self.stoppable(read)?;
        self.stoppable(|| self.load(&model.program(&results, &labels, self.lowering())?))
    }

    /// Compiles a model for arguments like `args`, or finds it in the cache.
    ///
    /// The kernel also runs on other sizes and values, as long as the model means the same for them. A launch for which
    /// it does not is an error. What is compiled in is only what has to be: a length of 1 that broadcasts, an input that
    /// is a shape or a list of axes, a branch, or a size that depends on data.
    ///
    /// # Errors
    /// If an input is missing or is not as declared, or else the first node that has no meaning for these arguments.
    pub fn compile_model_for<'a>(&self, model: &Model, args: impl Args<'a>) -> Result<Kernel> {
        args.lend(|args| self.model_kernel(model, args))
    }

    /// Compiles a model as [`compile_model_for`](Self::compile_model_for) does, and runs it.
    ///
    /// # Errors
    /// Those of compiling and of [running](Kernel::run).
    pub fn run_model<'a>(&self, model: &Model, args: impl Args<'a>) -> Result<Outputs> {
        args.lend(|args| self.model_kernel(model, args)?.run(args.iter().map(Arg::reborrow).collect::<Vec<_>>()))
    }

    fn model_kernel(&self, model: &Model, args: &[Arg]) -> Result<Kernel> {
        let (args, lowering) = (model.arguments(args)?, self.lowering());
        let gathered = args.iter().map(|(_, arg)| arg.gathered()).collect::<Result<Vec<_>>>()?;
        let given: Vec<Given> =
            args.iter().zip(&gathered).map(|(&(input, arg), own)| given(input, arg, own.as_ref())).collect();
        let compute = |program: &Program| {
            self.load(program)?.run(args.iter().map(|(_, arg)| arg.reborrow()).collect::<Vec<_>>())?.into_single()
        };
        let serves = |known: &&Arc<Specialised>| {
            // A probe may fail on other data, just as it may say no.
            let agrees = |probe: &Program| compute(probe).is_ok_and(|same| same.as_bytes() == [1]);
            known.lowering == lowering && known.assumptions.hold(&given) && known.probe.as_ref().is_none_or(agrees)
        };
        let known = model.0.programs.0.lock().clone();
        if let Some(found) = known.iter().find(serves) {
            return self.load(&found.program);
        }

        let _mode = float_mode::Standard::enter();
        let asking =
            |value: &Tensor| model.program(&[value.named("a value to compile in")], &Labels::default(), lowering);
        let failure = OnceCell::<Error>::new();
        let measure = |value: &Tensor| {
            let array = asking(value).and_then(|program| compute(&program)).map_err(|error| failure.set(error)).ok()?;
            let scalar = |bytes: &[u8]| Scalar::from_le_bytes(array.dtype().into(), bytes);
            Some(array.as_bytes().chunks(array.dtype().size()).map(scalar).collect())
        };
        let read = || model.0.source.read_for(&given, &measure, self.limits().get(Limit::Statements));
        let Reading { results, labels, assumptions, probe } =
            self.stoppable(|| read().map_err(|error| failure.get().cloned().unwrap_or(from_onnx(error))))?;
        let program = self.stoppable(|| model.program(&results, &labels, lowering))?;
        let probe = self.stoppable(|| probe.as_ref().map(asking).transpose())?;
        probe.iter().try_for_each(|probe| self.load(probe).map(drop))?;
        let kernel = self.load(&program)?;

        let mut programs = model.0.programs.0.lock();
        let latest = Arc::new(Specialised { assumptions, lowering, probe, program });
        *programs = [latest].into_iter().chain(programs.iter().cloned()).take(MAX_PROGRAMS).collect();
        Ok(kernel)
    }
}
