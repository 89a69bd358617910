//! Compiles a function of a Python file for the types and shapes of actual arguments.

use super::source::{bounds, run_on};
use super::{from_graph, lower_routine};
use crate::data::{Arg, Args};
use crate::error::Result;
use crate::kernel::Kernel;
use crate::limits::Limits;
use crate::outputs::Outputs;
use crate::vm::Vm;

/// One `def` in the text of a Python file. A `&str` converts to the last one in that text.
///
/// The text is never run, and needs no Python. `docs/functions.md` describes what it may hold.
#[derive(Clone, Copy, Debug)]
pub struct Function<'a> {
    source: &'a str,
    name: Option<&'a str>,
    file: &'a str,
}

impl<'a> From<&'a str> for Function<'a> {
    fn from(source: &'a str) -> Function<'a> {
        Function::new(source)
    }
}

impl<'a> From<&'a String> for Function<'a> {
    fn from(source: &'a String) -> Function<'a> {
        Function::new(source)
    }
}

impl<'a> Function<'a> {
    /// The last function that `source` defines.
    pub fn new(source: &'a str) -> Function<'a> {
        Function { source, name: None, file: "" }
    }

    /// The function of the same text that has this name.
    #[must_use]
    pub fn named(self, name: &'a str) -> Function<'a> {
        Function { name: Some(name), ..self }
    }

    /// The same function, whose errors call its text by this name.
    #[must_use]
    pub fn in_file(self, file: &'a str) -> Function<'a> {
        Function { file, ..self }
    }

    /// The names of its parameters, in order, so that a caller need load no other arrays.
    ///
    /// # Errors
    /// If the text is not Python, or lacks the function.
    pub fn parameters(self) -> Result<Vec<String>> {
        lanevm_graph::parameters(self.file, &self.text(), self.name, bounds(&Limits::default())).map_err(from_graph)
    }

    /// The text as Python reads it: without a byte-order mark, and with one kind of line ending.
    fn text(self) -> String {
        self.source.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")
    }
}

impl Vm {
    /// Compiles a Python function for `args`, or finds it in the cache, and runs it. Each argument needs a name.
    ///
    /// What it returns is the result `out`, or `out0`, `out1` and so on for a tuple. An array that it changes must be
    /// borrowed mutably. A Rust scalar is one of Python's own numbers.
    ///
    /// ```
    /// let source = "
    /// def running_peak(x, floor=0.0):
    ///     peak = floor
    ///     for i in range(len(x)):
    ///         peak = max(peak, x[i])
    ///         x[i] = peak
    ///     return peak
    /// ";
    /// let mut x = [1.0, 3.0, 2.0, 5.0, 4.0];
    /// let outputs = lanevm::Vm::new().call(source, (("x", &mut x), ("floor", 2.0)))?;
    /// assert_eq!((outputs["out"].as_slice::<f64>()?, x), (&[5.0][..], [2.0, 3.0, 3.0, 5.0, 5.0]));
    /// # Ok::<(), lanevm::Error>(())
    /// ```
    ///
    /// # Errors
    /// Whatever Python would raise, and whatever is not supported, with its [line](crate::Error::line).
    pub fn call<'a, 's>(&self, function: impl Into<Function<'s>>, args: impl Args<'a>) -> Result<Outputs> {
        args.lend(|args| run_on(&self.function_kernel(function.into(), args)?, args))
    }

    /// The kernel that [`call`](Self::call) runs for arguments like `args`, to keep, list or run many times.
    ///
    /// It takes the arguments in the order of the function's parameters, and then the results. It also runs on other
    /// lengths and numbers, within the same limits as [that of an expression](Self::compile_expression).
    ///
    /// # Errors
    /// The first thing in the function that is wrong or not supported, with its [line](crate::Error::line).
    pub fn compile_function<'a, 's>(&self, function: impl Into<Function<'s>>, args: impl Args<'a>) -> Result<Kernel> {
        args.lend(|args| self.function_kernel(function.into(), args))
    }

    fn function_kernel(&self, function: Function, args: &[Arg]) -> Result<Kernel> {
        let (Function { source, name, file }, bounds) = (function, bounds(self.limits()));
        let parameters = || lanevm_graph::parameters(file, &function.text(), name, bounds).map_err(from_graph);
        self.source_kernel(source, Some([file, name.unwrap_or_default()]), args, parameters, |arguments| {
            let specialised = lanevm_graph::specialise_function(file, &function.text(), name, arguments, bounds);
            let (routine, assumptions) = specialised.map_err(from_graph)?;
            Ok((lower_routine(routine, self.lowering())?, assumptions))
        })
    }
}
