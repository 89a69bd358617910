//! The `lanevm` command. `docs/cli.md` is its reference.

#![forbid(unsafe_code)]

mod eval;
mod inputs;
mod launch;
mod options;
mod output;
mod profile;
mod run;
mod source;

use anyhow::{Result, ensure};
use lanevm::{Program, Vm};
use options::Command;
use source::Source;
use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

fn main() -> ExitCode {
    match execute(options::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // If standard error is closed, the status is all that can be reported.
            _ = writeln!(std::io::stderr(), "error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn execute(command: Command) -> Result<()> {
    match command {
        Command::Eval { expression, inputs, fast_math, options } => {
            eval::eval(&expression, &inputs, fast_math, &options)
        }
        Command::Run { file, inputs, options } => run::run(&file, &inputs, &options),
        Command::Check { file, inputs, json, engine } => {
            let vm = Vm::builder().engine(engine.engine()).build()?;
            let report = run::compile(&vm, &source::read(&file)?, &inputs, false)?.report();
            if json { output::print(serde_json::to_string_pretty(&report)?) } else { output::print(report) }
        }
        Command::Asm { file, inputs, output } => {
            let is_text = source::has_extension(&output, "lasm");
            ensure!(!is_text, "{} is a name for assembly text; name the bytecode .lbc", output.display());
            Ok(lanevm::files::replace(output, &program(&file, &inputs)?.to_bytes())?)
        }
        Command::Disasm { file } => output::print(program(&file, &[])?.to_string().trim_end()),
    }
}

fn program(file: &Path, inputs: &[OsString]) -> Result<Program> {
    match source::read(file)? {
        Source::Program(program) if inputs.is_empty() => Ok(program),
        source => Ok(run::compile(&Vm::new(), &source, inputs, false)?.program().clone()),
    }
}
