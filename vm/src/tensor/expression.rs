//! Compiles an expression for the types and shapes of actual arguments.

use super::{SHORT_AXIS, from_graph, lower};
use crate::cache::Key;
use crate::data::Source;
use crate::error::fail;
use crate::{Arg, Args, DType, Dim, Kernel, Outputs, Program, Result, Role, Tensor, Vm};
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::Arc;

/// All that an expression's program depends on.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct ExpressionKey {
    source: String,
    inputs: Vec<Input>,
}

#[derive(PartialEq, Eq, Hash)]
struct Input {
    name: String,
    dtype: DType,
    /// `None` for a weak number.
    shape: Option<Vec<Dim>>,
}

impl Input {
    fn new(name: &str, arg: &Arg, dim: impl FnMut(&usize) -> Dim) -> Input {
        let shape = (!arg.is_weak()).then(|| arg.shape().iter().map(dim).collect());
        Input { name: name.into(), dtype: arg.ty.into(), shape }
    }

    fn tensor(&self) -> Tensor {
        match &self.shape {
            Some(shape) => Tensor::input(&self.name, self.dtype, shape),
            None => lanevm_graph::weak_input(&self.name, self.dtype),
        }
    }
}

fn parse(source: &str, inputs: &[Input]) -> Result<Vec<Tensor>> {
    lanevm_graph::parse(source, inputs.iter().map(|input| (input.name.as_str(), input.tensor()))).map_err(from_graph)
}

/// The arguments that `source` mentions, with one named dimension for each length that is not compiled in.
fn symbolic_inputs(source: &str, args: &[(&str, &Arg)]) -> Vec<Input> {
    let words: FxHashSet<&str> = source.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
    let mentioned = || args.iter().filter(|(name, _)| words.contains(name));
    let last_axes = mentioned().filter_map(|(_, arg)| arg.shape().get(1..)?.last().copied());
    let mut dims: FxHashMap<usize, Dim> =
        last_axes.filter(|size| SHORT_AXIS.contains(size)).chain([1]).map(|size| (size, size.into())).collect();
    let fixed = dims.len();
    let mut dim = |&size: &usize| {
        let number = dims.len() - fixed;
        dims.entry(size).or_insert_with(|| format!("n{number}").into()).clone()
    };
    mentioned().map(|(name, arg)| Input::new(name, arg, &mut dim)).collect()
}

impl Vm {
    /// Compiles an expression for arguments like `args`, or finds it in the cache. Each argument needs a name.
    ///
    /// The kernel also runs on other lengths, as long as axes that are equal here stay equal. Lengths of 1 are compiled
    /// in, and so are those up to 4 that end an array of rank 2 or more. A Rust scalar is weak, as a Python number is,
    /// and its value is not compiled in. The kernel's signature has only the arguments that the results depend on.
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
        args.lend(|args| {
            let kernel = self.expression_kernel(source, args)?;
            let roles: FxHashMap<&str, Role> =
                kernel.program().signature().iter().map(|parameter| (parameter.name(), parameter.role())).collect();
            let used = |arg: &&Arg| match arg.name.and_then(|name| roles.get(name)) {
                Some(Role::Out) => matches!(arg.source, Source::Exclusive(_)),
                role => role.is_some(),
            };
            kernel.run(args.iter().filter(used).map(Arg::reborrow).collect::<Vec<_>>())
        })
    }

    fn expression_kernel(&self, source: &str, args: &[Arg]) -> Result<Kernel> {
        let (mut named, mut names) = (Vec::with_capacity(args.len()), FxHashSet::default());
        for (position, arg) in args.iter().enumerate() {
            match arg.name {
                None => fail!(Argument, "argument {} of the expression has no name", position + 1),
                Some(name) if !names.insert(name) => fail!(Argument, "the argument `{name}` is given twice"),
                Some(name) => named.push((name, arg)),
            }
        }
        let key = Arc::new(ExpressionKey { source: source.into(), inputs: symbolic_inputs(source, &named) });
        let make = || -> Result<Program> {
            // An error is found again with every argument and its real sizes, which make the better message.
            let results = parse(source, &key.inputs).map_err(|error| {
                let actual: Vec<Input> = named.iter().map(|(name, arg)| Input::new(name, arg, |n| n.into())).collect();
                parse(source, &actual).err().unwrap_or(error)
            })?;
            lower("expression", &results, self.0.settings.fast_math)
        };
        Ok(Kernel::new(self, self.cached(&Key::Expression(key.clone()), make)?))
    }
}
