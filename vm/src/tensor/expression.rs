//! Compiles an expression for the types and shapes of actual arguments.

use super::{from_graph, lower};
use crate::cache::Key;
use crate::data::{Arg, Args, Source};
use crate::error::{Error, Result, fail};
use crate::float_mode;
use crate::kernel::Kernel;
use crate::limits::Limit;
use crate::outputs::Outputs;
use crate::signature::Role;
use crate::specialisations::Use;
use crate::vm::Vm;
use lanevm_graph::{Assumptions, Bounds, Effort, Form, Given, Need, Tensor};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::OnceCell;

fn given<'a>(arg: &'a Arg) -> Given<'a> {
    Given {
        name: arg.name.unwrap_or_default(),
        dtype: arg.ty.into(),
        form: if arg.is_weak() { Form::Number(arg.scalar()) } else { Form::Array(arg.shape()) },
    }
}

/// Runs `kernel` on those of `args` that it takes.
fn run_on(kernel: &Kernel, args: &[Arg]) -> Result<Outputs> {
    let roles: FxHashMap<&str, Role> =
        kernel.program().signature().iter().map(|parameter| (parameter.name(), parameter.role())).collect();
    let used = |arg: &&Arg| match arg.name.and_then(|name| roles.get(name)) {
        Some(Role::Out) => matches!(arg.source, Source::Exclusive(_)),
        role => role.is_some(),
    };
    kernel.run(args.iter().filter(used).map(Arg::reborrow).collect::<Vec<_>>())
}

impl Vm {
    /// Compiles an expression for arguments like `args`, or finds it in the cache. Each argument needs a name.
    ///
    /// The kernel also runs on other lengths, as long as the expression means the same for them: a slice that was cut
    /// short at an array's end still is, say. A launch for which it does not is an error. Lengths of 1 are compiled in,
    /// and so are those up to 4 that end an array of rank 2 or more.
    ///
    /// A Rust scalar is weak, as a Python number is. Its value is compiled in only where it has to be, as for an axis,
    /// and then the kernel does not take it. Nor does it take an argument that the expression does not use.
    ///
    /// Where a size that depends on data has to be known, as in `x[:, mask]`, it is computed now and compiled in.
    ///
    /// ```
    /// let kernel = lanevm::Vm::new().compile_expression("k * x", (("k", 1.0), ("x", &[0.0_f32; 8])))?;
    /// let mut y = [0.0_f32; 3];
    /// kernel.run((("k", 0.5), ("x", &[2.0_f32, 4.0, 6.0]), ("out", &mut y)))?;
    /// assert_eq!(y, [1.0, 2.0, 3.0]);
    /// # Ok::<(), lanevm::Error>(())
    /// ```
    ///
    /// # Errors
    /// The first syntax, name, type or shape error, with a caret under its place in `source`.
    pub fn compile_expression<'a>(&self, source: &str, args: impl Args<'a>) -> Result<Kernel> {
        args.lend(|args| self.expression_kernel(source, args))
    }

    /// Compiles an expression as [`compile_expression`](Self::compile_expression) does, and runs it.
    ///
    /// ```
    /// use lanevm::{Arg, Vm};
    ///
    /// let x = Arg::shaped(&[1.0_f32, 2.0, 3.0, 4.0], [2, 2]);
    /// let outputs = Vm::new().eval("y = a * x; total = sum(y, axis=0)", (("a", 0.5), ("x", x)))?;
    /// assert_eq!(outputs["total"].as_slice::<f32>()?, [2.0, 3.0]);
    /// # Ok::<(), lanevm::Error>(())
    /// ```
    ///
    /// A mutable borrow that has a result's name, and is not an input, receives that result. Any other argument that
    /// the expression does not use is ignored.
    ///
    /// # Errors
    /// Those of compiling and of [running](Kernel::run).
    pub fn eval<'a>(&self, source: &str, args: impl Args<'a>) -> Result<Outputs> {
        args.lend(|args| run_on(&self.expression_kernel(source, args)?, args))
    }

    /// Parses `source` for the arguments that it mentions. Sizes that depend on data are computed if they have to be.
    fn specialise(
        &self,
        source: &str,
        mentioned: &[Given],
        args: &[Arg],
    ) -> Result<(Vec<Tensor>, Option<Assumptions>)> {
        let _mode = float_mode::Standard::enter();
        let failure = OnceCell::new();
        let measure = |number: &Tensor, need| {
            // No expression can mention this name, so no argument is taken for the result.
            let kernel = self.compile(&[number.named("a size")]);
            // Each of these kernels repeats all that leads to its size, so together they count against the limit.
            let kernel = kernel.inspect(|kernel| Effort::add_nodes(kernel.program().instruction_count()));
            let value = kernel.and_then(|kernel| run_on(&kernel, args)?.into_single());
            let note = |error| (need == Need::Required).then(|| failure.set(error));
            value.map(|value| Arg::from(&value).scalar()).map_err(note).ok()
        };
        let limits = self.limits();
        let bounds = Bounds { depth: limits.get(Limit::ExpressionDepth), nodes: limits.get(Limit::Statements) };
        let outcome = lanevm_graph::specialise(source, mentioned, &measure, bounds);
        if let Some(error) = failure.get() {
            return Err(Error::clone(error));
        }
        outcome.map_err(|error| {
            // With every argument at hand, the message can propose one for a misspelt name.
            let all: Vec<Given> = args.iter().map(given).collect();
            let again = lanevm_graph::specialise(source, &all, &measure, bounds).err();
            from_graph(again.unwrap_or(error))
        })
    }

    fn expression_kernel(&self, source: &str, args: &[Arg]) -> Result<Kernel> {
        let mut names = FxHashSet::default();
        for (position, arg) in args.iter().enumerate() {
            match arg.name {
                None => fail!(Argument, "argument {} of the expression has no name", position + 1),
                Some(name) if !names.insert(name) => fail!(Argument, "the argument `{name}` is given twice"),
                Some(_) => {}
            }
        }
        let words: FxHashSet<&str> = source.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
        let quoted = if source.contains('`') { input_names(source)? } else { Vec::new() };
        let is_mentioned = |name: &str| words.contains(name) || quoted.iter().any(|own| own == name);
        let mentioned: Vec<Given> = args.iter().map(given).filter(|given| is_mentioned(given.name)).collect();
        let rank = |form: &Form| if let Form::Array(shape) = form { Some(shape.len()) } else { None };
        let arguments = mentioned.iter().map(|given| (given.name.into(), given.dtype, rank(&given.form))).collect();
        let key = Use { source: source.into(), arguments };

        let specialise = || self.stoppable(|| self.specialise(source, &mentioned, args));
        let program = |results: Vec<Tensor>| lower("expression", results, self.lowering());
        let (serial, results) = match self.0.specialisations.find(&key, &mentioned) {
            Some(serial) => (serial, None),
            None => match specialise()? {
                (results, Some(assumptions)) => (self.0.specialisations.insert(key, assumptions), Some(results)),
                (results, None) => return self.stoppable(|| self.load(&program(results)?)),
            },
        };
        // A specialisation may be remembered for longer than its kernel.
        let make = || program(results.map_or_else(|| specialise().map(|(results, _)| results), Ok)?);
        Ok(Kernel::new(self, self.cached(&Key::Expression(serial), make)?))
    }
}

/// The names that an expression may take from its arguments, in order, so that a caller need load no others.
///
/// ```
/// let names = lanevm::input_names("net = `unit price` * count; net.sum(axis=0) / pi")?;
/// assert_eq!(names, ["unit price", "count", "pi"]);
/// # Ok::<(), lanevm::Error>(())
/// ```
///
/// # Errors
/// If the expression has a character, a number, a string or a name in backticks that cannot be read.
pub fn input_names(expression: &str) -> Result<Vec<String>> {
    lanevm_graph::input_names(expression).map_err(from_graph)
}
