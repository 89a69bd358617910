//! Compiles a function of a Python file for the arguments of a command.

use crate::hints::suggest;
use crate::inputs::Inputs;
use crate::operands::{self, Operand};
use crate::progress;
use crate::run::Arrays;
use anyhow::{Result, anyhow, bail};
use lanevm::{Function, Kernel, Role, Vm};
use std::time::{Duration, Instant};

/// The text of a file, and which of its functions is meant.
pub struct Script {
    pub file: String,
    pub text: String,
    pub function: Option<String>,
}

impl Script {
    /// The kernel, the arrays that it takes in its order, and the time that compiling took.
    pub fn compile(&self, vm: &Vm, inputs: &mut Inputs) -> Result<(Kernel, Arrays, Duration)> {
        let function =
            self.function.iter().fold(Function::new(&self.text).in_file(&self.file), |last, name| last.named(name));
        let parameters = function.parameters()?;
        if let (None, Some(stray)) =
            (&self.function, inputs.names().find(|name| !parameters.iter().any(|own| own == name)))
        {
            let hint = suggest(stray, parameters.iter().map(String::as_str));
            let hint = hint.unwrap_or_else(|| "; --function NAME chooses another".into());
            bail!("the last function of {} has no parameter `{stray}`{hint}", self.file);
        }
        let mut operands = operands::read(&parameters, inputs)?;
        operands.retain(|operand| operand.named || parameters.contains(&operand.name));
        let (args, start) = (operands.iter().map(Operand::arg).collect::<Result<Vec<_>>>()?, Instant::now());
        let kernel = progress::during("compiling", || vm.compile_function(function, args));
        let compile_time = start.elapsed();
        let kernel = kernel.map_err(|error| {
            let missing =
                parameters.iter().find(|name| error.to_string().contains(&format!("needs the argument `{name}`")));
            match missing.filter(|&name| !operands.iter().any(|operand| operand.name == *name)) {
                Some(name) => anyhow!(
                    "{error}\n{}",
                    inputs.lack_in_table(name).map_or(format!("give {name}=VALUE"), |lack| lack.to_string())
                ),
                None => error.into(),
            }
        })?;
        let taken = kernel.program().signature().iter().filter(|parameter| parameter.role() != Role::Out);
        let arrays = taken.filter_map(|own| {
            operands.iter().position(|operand| operand.name == own.name()).map(|at| operands.swap_remove(at))
        });
        let arrays = arrays.map(|operand| (operand.name, operand.array)).collect();
        if let Some(stray) = operands.iter().find(|operand| !parameters.contains(&operand.name)) {
            return Err(anyhow!(
                "`{}` is a result of the function, so it takes no value; -o FILE saves it",
                stray.name
            ));
        }
        Ok((kernel, arrays, compile_time))
    }
}
