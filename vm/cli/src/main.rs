//! The `lanevm` command. `docs/cli.md` is its reference.

#![forbid(unsafe_code)]

mod eval;
mod function;
mod hints;
mod inputs;
mod launch;
mod operands;
mod options;
mod output;
mod profile;
mod progress;
mod reading;
mod run;
mod source;
mod stored;

use anyhow::{Result, ensure};
use lanevm::{Program, Vm};
use options::Command;
use reading::Reading;
use source::Source;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

fn main() -> ExitCode {
    match execute(options::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // If standard error is closed, the status is all that can be reported.
            _ = writeln!(std::io::stderr(), "error: {}", hints::with_flags(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}

/// What `check --json` prints.
#[derive(serde::Serialize)]
struct Checked<'a> {
    #[serde(flatten)]
    report: lanevm::Report,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    metadata: &'a BTreeMap<String, String>,
}

fn execute(command: Command) -> Result<()> {
    match command {
        Command::Eval { expression, inputs, fast_math, options } => {
            output::check_targets(inputs::paths(&inputs).collect(), &options)?;
            eval::eval(&expression, &inputs, fast_math, &options)
        }
        Command::Run { file, function, inputs, options } => {
            output::check_targets(inputs::paths(&inputs).chain([file.clone()]).collect(), &options)?;
            run::run(&file, function.as_deref(), &inputs, &options)
        }
        Command::Check { file, function, inputs, json, engine, cache, reading } => {
            let vm = cache.settings().engine(engine.engine()).limits(reading.limits()).build()?;
            let source = source::read(&file, function.as_deref(), vm.limits())?;
            let report = match run::compile(&vm, &source, &inputs, reading.files(), false)? {
                (kernel, Some(mut arrays)) => kernel.report_for(run::taken_by(&kernel, &mut arrays))?,
                (kernel, None) => kernel.report(),
            };
            let metadata = if let Source::Model(model) = &source { model.metadata() } else { &BTreeMap::new() };
            if json {
                return output::print(serde_json::to_string_pretty(&Checked { report, metadata })?);
            }
            metadata.iter().try_for_each(|(key, value)| output::print(format!("metadata {key:?} = {value:?}")))?;
            output::print(report)
        }
        Command::Asm { file, function, inputs, output, reading } => {
            let is_text = source::has_extension(&output, "lasm");
            ensure!(!is_text, "{} is a name for assembly text; name the bytecode .lbc", output.display());
            Ok(lanevm::files::replace(output, &program(&file, function.as_deref(), &inputs, &reading)?.to_bytes())?)
        }
        Command::Disasm { file, limits } => {
            output::print(program(&file, None, &[], &limits.into())?.to_string().trim_end())
        }
    }
}

fn program(file: &Path, function: Option<&str>, inputs: &[OsString], reading: &Reading) -> Result<Program> {
    let vm = Vm::builder().limits(reading.limits()).build()?;
    match source::read(file, function, vm.limits())? {
        Source::Program(program) => {
            ensure!(
                inputs.is_empty(),
                "`{}` is a program, and only a model or a function is compiled for inputs",
                program.name()
            );
            Ok(program)
        }
        source => Ok(run::compile(&vm, &source, inputs, reading.files(), false)?.0.program().clone()),
    }
}
