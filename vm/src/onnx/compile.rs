//! Compiles a model, for all sizes or for actual arguments, and remembers which arguments each program serves.

use super::{Model, from_onnx};
use crate::cache::Capacity;
use crate::compiled::Compiled;
use crate::data::{Arg, Args, Array, Source, element_count};
use crate::error::{Result, fail};
use crate::float_mode;
use crate::kernel::Kernel;
use crate::limits::Limit;
use crate::outputs::Outputs;
use crate::program::Program;
use crate::specialisations::Specialisations;
use crate::tensor::{Layouts, Lowering, lower_adjusted};
use crate::vm::Vm;
use lanevm_graph::{Labels, Tensor};
use lanevm_isa::Decl;
use lanevm_onnx::{Assumptions, Given, Reading, SMALL_INPUT};
use lanevm_schedule::Threads;

/// The most programs of one model that are remembered.
const MAX_PROGRAMS: usize = 32;

/// A model of this many nodes takes so long to compile that a walk over the heap afterwards does not show.
const MANY_NODES: usize = 100;

/// A smaller program is quick to compile again, and its launches are quickest with the threads on its outer loops.
const MANY_STATEMENTS: usize = 2000;

/// The programs that have been made from one model.
pub(super) struct Programs(Specialisations<Served, Program>);

/// What one of them serves.
struct Served {
    lowering: Lowering,
    layouts: Layouts,
    assumptions: Assumptions,
}

impl Default for Programs {
    fn default() -> Programs {
        Programs(Specialisations::new(Capacity { entries: 1, bytes: 0 }, MAX_PROGRAMS))
    }
}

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

    fn program(&self, results: Vec<Tensor>, labels: Labels, layouts: Layouts, lowering: Lowering) -> Result<Program> {
        let name = self.0.source.name();
        lower_adjusted(
            if name.is_empty() || name.contains(char::is_control) { "model" } else { name },
            results,
            labels,
            layouts,
            lowering,
            |graph| graph.seed = self.seed_name().map(Into::into),
        )
    }
}

/// `gathered` is a row-major copy of a small argument that has strides.
fn given<'a>(input: usize, arg: &'a Arg, gathered: Option<&'a Array>) -> Given<'a> {
    let bytes = match (gathered, arg.strides()) {
        (Some(gathered), _) => gathered.as_bytes(),
        (None, Some(_)) => &[],
        // SAFETY: a row-major argument borrows `len` initialised elements. The slice ends before the model's launch.
        (None, None) => unsafe { std::slice::from_raw_parts(arg.as_ptr(), arg.len * arg.dtype.size()) },
    };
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
        self.stoppable(|| self.load(&model.program(results, labels, Layouts::default(), self.lowering())?))
    }

    /// Compiles a model for arguments like `args`, or finds it in the cache.
    ///
    /// The kernel also runs on other sizes and values, as long as the model means the same for them. A launch for which
    /// it does not is an error. What is compiled in is only what has to be: a length of 1 that broadcasts, or a small input
    /// that gives a list of axes or a `bool` condition. Sizes and branches that depend on data are left to the launch.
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
        let gather = |(_, arg): &(usize, &Arg)| if arg.len <= SMALL_INPUT { arg.gathered() } else { Ok(None) };
        let gathered = args.iter().map(gather).collect::<Result<Vec<_>>>()?;
        let given: Vec<Given> =
            args.iter().zip(&gathered).map(|(&(input, arg), own)| given(input, arg, own.as_ref())).collect();
        let layout = |(input, arg): &(usize, &Arg)| Some((model.0.inputs[*input].name().into(), arg.layout()?));
        let layouts: Layouts = args.iter().filter_map(layout).collect();
        let serves =
            |known: &Served| known.lowering == lowering && known.layouts == layouts && known.assumptions.hold(&given);
        let mut is_new = false;
        let program = model.0.programs.0.choose("", serves, || {
            is_new = true;
            let _mode = float_mode::Standard::enter();
            let read = || model.0.source.read_for(&given, self.limits().get(Limit::Statements)).map_err(from_onnx);
            let Reading { results, labels, assumptions } = self.stoppable(read)?;
            let program = self.stoppable(|| model.program(results, labels, layouts.clone(), lowering))?;
            Ok((Served { lowering, layouts: layouts.clone(), assumptions }, program))
        })?;
        let threads = || self.threads_for(model, &program, &args);
        let compile = |own| self.stoppable(|| Compiled::with_threads(&self.0.backend, own, threads()));
        let kernel = Kernel::new(self, self.0.cache.get_program(&program, compile)?);
        // Compiling a deep model leaves tens of megabytes free, in pieces too small for the arrays of a launch.
        if is_new && model.0.source.size() >= MANY_NODES {
            crate::system::release_free_memory();
        }
        Ok(kernel)
    }

    /// The threads that a launch on `args` is likely to want, so that a batch of 1 does not compile a deep model twice.
    fn threads_for(&self, model: &Model, program: &Program, args: &[(usize, &Arg)]) -> Threads {
        let (code, mut single) = (program.code(), Vec::new());
        for &(input, arg) in args {
            let parameter = program.signature().iter().find(|own| own.name() == model.0.inputs[input].name());
            let Some(Decl::Buf(buf)) = parameter.map(|own| own.decl) else { continue };
            for (size, length) in code[buf].shape.iter().zip(arg.shape()) {
                if (1..=self.machinery().0.few_iterations()).contains(length) {
                    size.for_each_reg(&mut |reg| single.push(reg));
                }
            }
        }
        if single.is_empty() || code.size() < MANY_STATEMENTS { Threads::Outer } else { Threads::InnerIfSingle(single) }
    }
}
