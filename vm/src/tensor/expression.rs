//! Compiles an expression for the types and shapes of actual arguments.

use super::source::{bounds, given, layouts, run_on};
use super::{from_graph, lower_adjusted, lower_routine};
use crate::data::{Arg, Args};
use crate::error::Result;
use crate::kernel::Kernel;
use crate::outputs::Outputs;
use crate::vm::Vm;
use lanevm_graph::{Assumptions, Given, Graph, Labels, Translation};
use std::borrow::Cow;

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
    /// An array of rank 0 may stand for an axis too. Sizes that depend on data, as in `x[:, mask]`, are never compiled in.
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
        args.lend(|args| self.expression_kernel(source, args, false))
    }

    /// The same, for a host whose arrays have strides. The result `out` may come with its axes in the order in which those of
    /// its operands lie. It is then named `_` and the number of each of those axes, as in `_10` for a transposed matrix.
    #[doc(hidden)]
    pub fn compile_expression_in_any_order<'a>(&self, source: &str, args: impl Args<'a>) -> Result<Kernel> {
        args.lend(|args| self.expression_kernel(source, args, true))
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
        args.lend(|args| run_on(&self.expression_kernel(source, args, false)?, args))
    }

    /// Parses `source` for the arguments that it mentions.
    fn specialise(&self, source: &str, mentioned: &[Given], args: &[Arg]) -> Result<(Translation, Assumptions)> {
        let bounds = bounds(self.limits());
        lanevm_graph::specialise(source, mentioned, bounds).map_err(|error| {
            // With every argument at hand, the message can propose one for a misspelt name.
            let all: Vec<Given> = args.iter().map(given).collect();
            from_graph(lanevm_graph::specialise(source, &all, bounds).err().unwrap_or(error))
        })
    }

    fn expression_kernel(&self, source: &str, args: &[Arg], any_order: bool) -> Result<Kernel> {
        let any_order = any_order && args.iter().any(|arg| arg.shape().len() > 1);
        let keep_order = |graph: &mut Graph| {
            if any_order
                && graph.results.first().is_some_and(|result| &*result.0 == "out")
                && let Some(order) = graph.keep_order()
            {
                graph.results[0].0 = order.iter().fold("_".to_owned(), |name, axis| format!("{name}{axis}")).into();
            }
        };
        // No expression starts with a NUL, so the two kinds of kernel are cached apart.
        let key = if any_order { Cow::Owned(format!("\0{source}")) } else { Cow::Borrowed(source) };
        self.source_kernel(
            &key,
            None,
            args,
            || mentioned(source),
            |mentioned| {
                let (translation, assumptions) = self.specialise(source, mentioned, args)?;
                let program = match translation {
                    Translation::Graph(results) => lower_adjusted(
                        "expression",
                        results,
                        Labels::default(),
                        layouts(mentioned),
                        self.lowering(),
                        keep_order,
                    ),
                    Translation::Routine(routine) => lower_routine(*routine, self.lowering()),
                }?;
                Ok((program, assumptions))
            },
        )
    }
}

/// The names by which `source` may refer to an argument.
fn mentioned(source: &str) -> Result<Vec<String>> {
    let words = source.split(|c: char| !c.is_alphanumeric() && c != '_').map(String::from);
    let quoted = if source.contains('`') { input_names(source)? } else { Vec::new() };
    Ok(words.chain(quoted).collect())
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
