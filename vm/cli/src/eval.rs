//! `lanevm eval`: compiles an expression for the types and shapes that its arguments have.

use crate::inputs::Inputs;
use crate::operands::{self, Operand};
use crate::options::{RunOptions, StageName};
use crate::{launch, output, progress};
use anyhow::{Context, Result, anyhow, bail};
use lanevm::{Program, Role};
use std::collections::HashSet;
use std::ffi::OsString;
use std::time::Instant;

/// The constants of an expression, which a column of another spelling may or may not be meant to hide.
const CONSTANTS: [&str; 4] = ["e", "pi", "inf", "nan"];

pub fn eval(expression: &str, arguments: &[OsString], fast_math: bool, options: &RunOptions) -> Result<()> {
    let vm = options.settings().fast_math(fast_math).build()?;
    let mut inputs = Inputs::parse(arguments, options.files())?;
    let variables = lanevm::input_names(expression)?;
    check_constants(&variables, &inputs)?;
    let operands = operands::read(&variables, &mut inputs)?;
    let args = operands.iter().map(Operand::arg).collect::<Result<Vec<_>>>()?;
    let start = Instant::now();
    let kernel = progress::during("compiling", || vm.compile_expression(expression, args));
    let compile_time = start.elapsed();
    let kernel = kernel.map_err(|error| explain(error, &variables, &mut inputs))?;
    let sample_rates = inputs.into_sample_rates();

    let taken = kernel.program().signature().iter().filter(|parameter| parameter.role() != Role::Out);
    let taken: HashSet<&str> = taken.map(|parameter| parameter.name()).collect();
    let (used, unused): (Vec<_>, Vec<_>) = operands.into_iter().partition(|operand| taken.contains(&*operand.name));
    match options.emit {
        Some(StageName::Asm) => {
            let program = unused.iter().filter(|operand| operand.named).try_fold(kernel.program().clone(), declare)?;
            output::listing(&program.to_string(), options)
        }
        Some(stage) => {
            let mut arrays = used.into_iter().map(|operand| (operand.name, operand.array)).collect();
            output::listing(&kernel.listing_for(stage.into(), crate::run::taken_by(&kernel, &mut arrays))?, options)
        }
        None => {
            let arrays = used.into_iter().map(|operand| (operand.name, operand.array)).collect();
            launch::launch(&vm, &kernel, arrays, compile_time, &sample_rates, options)
        }
    }
}

/// Refuses a name among `variables` that may mean a constant or a column.
fn check_constants(variables: &[String], inputs: &Inputs) -> Result<()> {
    for constant in variables
        .iter()
        .map(String::as_str)
        .filter(|word| CONSTANTS.contains(word) && !inputs.names().any(|own| own == *word))
    {
        if let Some(column) = inputs.own_name(constant).filter(|column| *column != constant) {
            bail!("`{constant}` may be the constant or the column `{column}`; write np.{constant}, or `{column}`");
        }
    }
    Ok(())
}

/// Adds to the error for an unknown name what a table has in its place.
fn explain(error: lanevm::Error, variables: &[String], inputs: &mut Inputs) -> anyhow::Error {
    let message = error.to_string();
    let unknown = variables.iter().find(|word| message.starts_with(&format!("unknown name `{word}`")));
    match unknown.and_then(|name| inputs.lack_in_table(name)) {
        Some(lack) => anyhow!("{message}\n{lack}"),
        None => error.into(),
    }
}

/// `program` with an argument that it does not use, so that `lanevm run` takes the arguments that `eval` took.
fn declare(program: Program, Operand { name, array, .. }: &Operand) -> Result<Program> {
    let (parts, mark): (&[usize], _) = if array.dtype().is_complex() { (&[2], " complex") } else { (&[], "") };
    let (ty, shape) = (array.dtype().real(), [array.shape(), parts].concat());
    let declaration = format!("\n.in `{}` {ty}{shape:?}{mark}\n\n", name.replace('`', "``"));
    let declared = Program::parse(&program.to_string().replacen("\n\n", &declaration, 1)).ok();
    declared.with_context(|| {
        format!("the expression does not use `{name}`, and its assembly cannot declare it; leave it out")
    })
}
