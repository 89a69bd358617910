//! `lanevm run`. An argument of a program or a model gets the type that is declared for it.

use crate::hints::{listed, suggest};
use crate::inputs::{Inputs, Value};
use crate::options::{RunOptions, StageName};
use crate::source::{self, Source};
use crate::stored::Declared;
use crate::{launch, output, progress};
use anyhow::{Context, Result, bail, ensure};
use lanevm::files::Options;
use lanevm::onnx::Model;
use lanevm::{Arg, Array, DType, Kernel, Program, Role, Vm};
use std::collections::HashSet;
use std::ffi::OsString;
use std::path::Path;
use std::time::{Duration, Instant};

/// An argument that a program or a model takes.
struct Taken<'a> {
    name: &'a str,
    dtype: DType,
    rank: Option<usize>,
    declaration: String,
    has_default: bool,
}

pub fn run(file: &Path, function: Option<&str>, arguments: &[OsString], options: &RunOptions) -> Result<()> {
    let vm = options.settings().build()?;
    let source = source::read(file, function, vm.limits())?;
    if let Some(stage) = options.emit {
        let is_general = stage == StageName::Asm && matches!(source, Source::Program(_));
        let (kernel, mut arrays) =
            compile(&vm, &source, if is_general { &[] } else { arguments }, options.files(), options.cast)?;
        let listing = match &mut arrays {
            Some(arrays) if stage != StageName::Asm => kernel.listing_for(stage.into(), taken_by(&kernel, arrays)),
            _ => kernel.listing(stage.into()),
        };
        return output::listing(&listing?, options);
    }
    let mut inputs = Inputs::parse(arguments, options.files())?;
    let (kernel, arrays, compile_time) = compile_for(&vm, &source, &mut inputs, options.cast)?;
    let sample_rates = inputs.into_sample_rates();
    // A model's own copy of the weights has served its purpose.
    drop(source);
    launch::launch(&vm, &kernel, arrays, compile_time, &sample_rates, options)
}

pub type Arrays = Vec<(String, Array)>;

/// A kernel that is not to be run, so that `arguments` may be left out. Also gives their values, if they are not.
pub fn compile(
    vm: &Vm,
    source: &Source,
    arguments: &[OsString],
    files: Options,
    cast: bool,
) -> Result<(Kernel, Option<Arrays>)> {
    Ok(match source {
        Source::Model(model) if arguments.is_empty() => {
            (progress::during("compiling", || vm.compile_model(model))?, None)
        }
        Source::Program(program) if arguments.is_empty() => (progress::during("compiling", || vm.load(program))?, None),
        _ => compile_for(vm, source, &mut Inputs::parse(arguments, files)?, cast)
            .map(|(kernel, arrays, _)| (kernel, Some(arrays)))?,
    })
}

/// Those of `arrays` that are arguments of `kernel`.
pub fn taken_by<'a>(kernel: &Kernel, arrays: &'a mut Arrays) -> Vec<Arg<'a>> {
    let is_taken =
        |name: &str| kernel.program().signature().iter().any(|own| own.name() == name && own.role() != Role::Out);
    arrays.iter_mut().filter(|(name, _)| is_taken(name)).map(|(name, array)| Arg::named(name, array)).collect()
}

/// The kernel for `inputs`, the arrays that it is given, and the time that compiling took.
fn compile_for(vm: &Vm, source: &Source, inputs: &mut Inputs, cast: bool) -> Result<(Kernel, Arrays, Duration)> {
    let timed = |arrays: Arrays, compile: &dyn Fn(&Arrays) -> lanevm::Result<Kernel>| {
        let start = Instant::now();
        Ok((progress::during("compiling", || compile(&arrays))?, arrays, start.elapsed()))
    };
    match source {
        Source::Script(script) => script.compile(vm, inputs),
        Source::Program(program) => timed(bind(of_program(program), inputs, cast)?, &|_| vm.load(program)),
        Source::Model(model) => timed(bind(of_model(model), inputs, cast)?, &|arrays| {
            vm.compile_model_for(model, arrays.iter().map(|(name, array)| Arg::named(name, array)).collect::<Vec<_>>())
        }),
    }
}

/// How messages call a program or a model, what it takes, and the names of its results.
type Signature<'a> = (String, Vec<Taken<'a>>, Vec<&'a str>);

fn of_program(program: &Program) -> Signature<'_> {
    let (results, taken): (Vec<_>, Vec<_>) = program.signature().iter().partition(|own| own.role() == Role::Out);
    let taken = taken.into_iter().map(|own| Taken {
        name: own.name(),
        dtype: own.dtype(),
        rank: Some(own.shape().len()),
        declaration: own.to_string(),
        has_default: own.default().is_some() || own.is_random(),
    });
    (format!("`{}`", program.name()), taken.collect(), results.into_iter().map(|own| own.name()).collect())
}

fn of_model(model: &Model) -> Signature<'_> {
    let taken = model.inputs().iter().chain(model.optional_inputs()).enumerate().map(|(position, own)| Taken {
        name: own.name(),
        dtype: own.dtype(),
        rank: own.shape().map(<[String]>::len),
        declaration: own.to_string(),
        has_default: position >= model.inputs().len(),
    });
    let seed = model.seed_name().map(|name| Taken {
        name,
        dtype: DType::U64,
        rank: Some(0),
        declaration: format!("{name} u64"),
        has_default: true,
    });
    ("the model".into(), taken.chain(seed).collect(), model.output_names().collect())
}

fn bind((title, taken, results): Signature, inputs: &mut Inputs, cast: bool) -> Result<Arrays> {
    let names = || taken.iter().map(|own| own.name);
    let known: HashSet<&str> = names().collect();
    if let Some(name) = inputs.names().find(|name| !known.contains(name)) {
        ensure!(!results.contains(&name), "`{name}` is a result of {title}, so it takes no value; -o FILE saves it");
        let hint = suggest(name, names()).unwrap_or_else(|| format!("; it takes {}", listed(names())));
        bail!("{title} has no argument named `{name}`{hint}");
    }
    let mut arrays = Vec::new();
    for Taken { name, dtype, rank, declaration, has_default } in taken {
        let array = match inputs.read(name, Some(Declared { dtype, rank, cast }))? {
            Some(Value::Text(text)) => Array::parse(&text, dtype).with_context(|| format!("`{name}`"))?,
            Some(Value::Stored(array)) => array,
            None if has_default => continue,
            None => {
                let offered = inputs.offered().next().map(|_| format!("; the files hold {}", listed(inputs.offered())));
                let offered = inputs.lack_in_table(name).map(|lack| format!("; {lack}")).or(offered);
                bail!("missing argument: give {name}=VALUE for `{declaration}`{}", offered.unwrap_or_default())
            }
        };
        arrays.push((name.to_owned(), array));
    }
    Ok(arrays)
}
