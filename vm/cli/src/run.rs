//! `lanevm run`: gives each argument the type that the program or the model declares.

use crate::hints::{listed, suggest};
use crate::inputs::{Inputs, Value};
use crate::options::{RunOptions, StageName};
use crate::source::{self, Source};
use crate::stored::Declared;
use crate::{launch, output, progress};
use anyhow::{Context, Result, bail, ensure};
use lanevm::files::Options;
use lanevm::{Arg, Array, DType, Kernel, Role, Vm};
use std::collections::HashSet;
use std::ffi::OsString;
use std::path::Path;
use std::time::Instant;

/// An argument that a program or a model takes.
struct Taken<'a> {
    name: &'a str,
    dtype: DType,
    rank: Option<usize>,
    declaration: String,
    has_default: bool,
}

pub fn run(file: &Path, arguments: &[OsString], options: &RunOptions) -> Result<()> {
    let vm = options.settings().build()?;
    let source = source::read(file, vm.limits())?;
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
    let arrays = bind(&source, &mut inputs, options.cast)?;
    let sample_rates = inputs.into_sample_rates();
    let start = Instant::now();
    let kernel = compile_for(&vm, &source, &arrays)?;
    let compile_time = start.elapsed();
    // A model's own copy of the weights has served its purpose.
    drop(source);
    launch::launch(&vm, &kernel, arrays, compile_time, &sample_rates, options)
}

type Arrays = Vec<(String, Array)>;

/// A kernel that is not to be run, so that `arguments` may be left out. Also gives their values, if they are not.
pub fn compile(
    vm: &Vm,
    source: &Source,
    arguments: &[OsString],
    files: Options,
    cast: bool,
) -> Result<(Kernel, Option<Arrays>)> {
    let arrays =
        (!arguments.is_empty()).then(|| bind(source, &mut Inputs::parse(arguments, files)?, cast)).transpose()?;
    let kernel = match (source, &arrays) {
        (Source::Model(model), None) => progress::during("compiling", || vm.compile_model(model))?,
        _ => compile_for(vm, source, arrays.as_deref().unwrap_or_default())?,
    };
    Ok((kernel, arrays))
}

/// Those of `arrays` that are arguments of `kernel`.
pub fn taken_by<'a>(kernel: &Kernel, arrays: &'a mut Arrays) -> Vec<Arg<'a>> {
    let is_taken =
        |name: &str| kernel.program().signature().iter().any(|own| own.name() == name && own.role() != Role::Out);
    arrays.iter_mut().filter(|(name, _)| is_taken(name)).map(|(name, array)| Arg::named(name, array)).collect()
}

fn compile_for(vm: &Vm, source: &Source, arrays: &[(String, Array)]) -> lanevm::Result<Kernel> {
    progress::during("compiling", || match source {
        Source::Program(program) => vm.load(program),
        Source::Model(model) => {
            vm.compile_model_for(model, arrays.iter().map(|(name, array)| Arg::named(name, array)).collect::<Vec<_>>())
        }
    })
}

/// How messages call `source`, what it takes, and the names of its results.
fn signature(source: &Source) -> (String, Vec<Taken<'_>>, Vec<&str>) {
    match source {
        Source::Program(program) => {
            let (results, taken): (Vec<_>, Vec<_>) =
                program.signature().iter().partition(|own| own.role() == Role::Out);
            let taken = taken.into_iter().map(|own| Taken {
                name: own.name(),
                dtype: own.dtype(),
                rank: Some(own.shape().len()),
                declaration: own.to_string(),
                has_default: own.default().is_some(),
            });
            (format!("`{}`", program.name()), taken.collect(), results.into_iter().map(|own| own.name()).collect())
        }
        Source::Model(model) => {
            let taken = model.inputs().iter().chain(model.optional_inputs()).enumerate().map(|(position, own)| Taken {
                name: own.name(),
                dtype: own.dtype(),
                rank: own.shape().map(<[String]>::len),
                declaration: own.to_string(),
                has_default: position >= model.inputs().len(),
            });
            ("the model".into(), taken.collect(), model.output_names().collect())
        }
    }
}

fn bind(source: &Source, inputs: &mut Inputs, cast: bool) -> Result<Vec<(String, Array)>> {
    let (title, taken, results) = signature(source);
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
