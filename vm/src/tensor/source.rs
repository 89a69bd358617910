//! Finds the kernel that the text of an expression or a function has for actual arguments.

use crate::cache::Key;
use crate::data::{Arg, Source};
use crate::error::{Result, fail};
use crate::float_mode;
use crate::kernel::Kernel;
use crate::limits::{Limit, Limits};
use crate::outputs::Outputs;
use crate::program::Program;
use crate::signature::Role;
use crate::specialisations::{Use, may_be_ignored};
use crate::vm::Vm;
use lanevm_graph::Assumptions;
use lanevm_graph::{Bounds, Form, Given, Layout};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// Up to this many arguments are searched one by one, and are held without an allocation.
const FEW_ARGUMENTS: usize = 8;

pub(super) fn given<'a>(arg: &'a Arg) -> Given<'a> {
    let form = match arg.shape() {
        _ if arg.is_weak() => Form::Number(arg.scalar()),
        _ if arg.is_number() && arg.dtype.is_complex() => Form::Complex,
        [] if arg.len == 1 && !arg.dtype.is_complex() => Form::Element(arg.scalar()),
        shape => Form::Array(shape),
    };
    Given { name: arg.name.unwrap_or_default(), dtype: arg.dtype, form, layout: arg.layout() }
}

/// The layout of each of `arguments` that has one, by its name.
pub(super) fn layouts(arguments: &[Given]) -> FxHashMap<Arc<str>, Layout> {
    arguments.iter().filter_map(|given| Some((given.name.into(), given.layout.clone()?))).collect()
}

pub(super) fn bounds(limits: &Limits) -> Bounds {
    Bounds { depth: limits.get(Limit::ExpressionDepth), nodes: limits.get(Limit::Statements) }
}

/// Runs `kernel` on those of `args` that it takes.
pub(super) fn run_on(kernel: &Kernel, args: &[Arg]) -> Result<Outputs> {
    let signature = kernel.program().signature();
    let roles: Option<FxHashMap<&str, Role>> = (args.len() > FEW_ARGUMENTS)
        .then(|| signature.iter().map(|parameter| (parameter.name(), parameter.role())).collect());
    let role = |name: &str| match &roles {
        Some(roles) => roles.get(name).copied(),
        None => signature.iter().find(|parameter| parameter.name() == name).map(|parameter| parameter.role()),
    };
    let used = |arg: &&Arg| match arg.name.and_then(role) {
        Some(Role::Out) => matches!(arg.source, Source::Exclusive(_)),
        role => role.is_some(),
    };
    let mut taken: SmallVec<[Arg; FEW_ARGUMENTS]> = args.iter().filter(used).map(Arg::reborrow).collect();
    kernel.run(&mut taken[..])
}

fn check_names(args: &[Arg]) -> Result<()> {
    let mut names = FxHashSet::default();
    for (position, arg) in args.iter().enumerate() {
        let Some(name) = arg.name else { fail!(Argument, "argument {} has no name", position + 1) };
        let is_repeated = match args.len() > FEW_ARGUMENTS {
            true => !names.insert(name),
            false => args[..position].iter().any(|earlier| earlier.name == arg.name),
        };
        if is_repeated {
            fail!(Argument, "the argument `{name}` is given twice");
        }
    }
    Ok(())
}

impl Vm {
    /// The kernel of `source`, or of its `function`, for `args`, which all have names.
    ///
    /// If there is none yet, `compile` makes its program from the arguments, without those that it ignores. None of
    /// the `names` is ignored.
    pub(super) fn source_kernel(
        &self,
        source: &str,
        function: Option<[&str; 2]>,
        args: &[Arg],
        names: impl Fn() -> Result<Vec<String>>,
        compile: impl Fn(&[Given]) -> Result<(Program, Assumptions)>,
    ) -> Result<Kernel> {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        check_names(args)?;
        let all: SmallVec<[Given; FEW_ARGUMENTS]> = args.iter().map(given).collect();
        let specialise = || {
            let _mode = float_mode::Standard::enter();
            let names = FxHashSet::from_iter(names()?);
            let mut used = all.clone();
            used.retain(|given| names.contains(given.name) || !may_be_ignored(function, given));
            let (program, assumptions) = self.stoppable(|| compile(&used))?;
            Ok((program, Use::new(function, names, &used, assumptions)))
        };
        let mut made = None;
        let serial = self.0.specialisations.choose(
            source,
            |known| known.serves(function, &all),
            || {
                let (program, served) = specialise()?;
                made = Some(program);
                Ok((served, SERIAL.fetch_add(1, Ordering::Relaxed)))
            },
        )?;
        // A specialisation may be remembered for longer than its kernel.
        let make = || made.map_or_else(|| specialise().map(|(program, _)| program), Ok);
        Ok(Kernel::new(self, self.cached(&Key::Expression(serial), make)?))
    }
}
