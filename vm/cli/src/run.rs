//! `lanevm run`: gives each argument the type that the program declares.

use crate::inputs::{Inputs, Value, listed, suggest};
use crate::options::RunOptions;
use crate::{launch, output, source};
use anyhow::{Context, Result, bail};
use lanevm::{Array, Parameter, Program, Role};
use std::ffi::OsString;
use std::path::Path;
use std::time::Instant;

pub fn run(file: &Path, arguments: &[OsString], options: &RunOptions) -> Result<()> {
    let vm = options.settings().build()?;
    let program = source::read(file)?;
    let start = Instant::now();
    let kernel = vm.load(&program)?;
    let compile_time = start.elapsed();
    if let Some(stage) = options.emit {
        return output::print(kernel.listing(stage.into())?.trim_end());
    }
    let arrays = bind(&program, Inputs::parse(arguments)?, options.cast)?;
    launch::launch(&vm, &kernel, arrays, compile_time, options)
}

fn bind(program: &Program, mut inputs: Inputs, cast: bool) -> Result<Vec<(String, Array)>> {
    let taken = || program.signature().iter().filter(|parameter| parameter.role() != Role::Out);
    if let Some(name) = inputs.names().find(|&name| taken().all(|parameter| parameter.name() != name)) {
        if program.signature().iter().any(|parameter| parameter.name() == name) {
            bail!("`{name}` is a result of `{}`, so it takes no value; -o FILE saves it", program.name());
        }
        let names = || taken().map(Parameter::name);
        let hint = suggest(name, names()).unwrap_or_else(|| format!("; it takes {}", listed(names())));
        bail!("`{}` has no argument named `{name}`{hint}", program.name());
    }
    let mut arrays = Vec::new();
    for parameter in taken() {
        let (name, dtype) = (parameter.name(), parameter.dtype());
        let array = match inputs.read(name)? {
            Some(Value::Text(text)) => Array::parse(&text, dtype).with_context(|| format!("`{name}`"))?,
            Some(Value::Stored { array, .. }) if array.dtype() == dtype => array,
            Some(Value::Stored { array, .. }) if cast => array.cast(dtype)?,
            Some(Value::Stored { array, file }) => {
                bail!("`{name}` must be {dtype}, but {} holds {}; --cast converts it", file.display(), array.dtype())
            }
            None if parameter.default().is_some() => continue,
            None => {
                let offered = inputs.offered().next().map(|_| format!("; the files hold {}", listed(inputs.offered())));
                bail!("missing argument: give {name}=VALUE for `{parameter}`{}", offered.unwrap_or_default())
            }
        };
        arrays.push((name.to_owned(), array));
    }
    Ok(arrays)
}
