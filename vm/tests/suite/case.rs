//! A program with its inputs, and the comparison of an engine's answer with the oracle's.

use crate::configs::Config;
use crate::oracle::{self, Verdict};
use crate::placement::Placement;
use crate::values::Values;
use lanevm::{Arg, Array, Program, Role, Vm};
use lanevm_isa::text;
use std::panic::{AssertUnwindSafe, catch_unwind};

#[derive(Clone)]
pub struct Case {
    pub name: String,
    pub text: String,
    pub inputs: Vec<(String, Values)>,
}

/// Who provides the memory of the `.out` buffers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outputs {
    /// The caller, filled with garbage.
    Supplied,
    Allocated,
}

/// A configuration on which a case goes wrong, and how.
pub struct Mismatch<'a> {
    pub config: &'a Config,
    pub outputs: Outputs,
    pub how: String,
}

impl Case {
    pub fn code(&self) -> lanevm_isa::Program {
        text::assemble(&self.text).unwrap_or_else(|error| panic!("{}\n{}", error.render(&self.name), self.listing()))
    }

    pub fn verdict(&self) -> Verdict {
        oracle::judge(&self.code(), &self.inputs).unwrap_or_else(|| panic!("{} runs for too long", self.name))
    }

    /// The text with line numbers, and the inputs' shapes or, if they are few, their elements.
    pub fn listing(&self) -> String {
        let lines = self.text.lines().zip(1..).map(|(line, number)| format!("{number:4} | {line}\n"));
        let inputs = self.inputs.iter().map(|(name, Values { ty, shape, bits })| {
            let literal = |&bits| text::print_literal(lanevm_isa::Scalar::from_bits(*ty, bits));
            let first: Vec<String> = bits.iter().take(8).map(literal).collect();
            format!("{name}: {ty}{shape:?} = {}{}\n", first.join(" "), if bits.len() > 8 { " ..." } else { "" })
        });
        lines.chain(inputs).collect()
    }

    /// Panics unless every configuration agrees with the oracle, and the program survives both of its forms.
    pub fn check(&self, configs: &[Config]) -> Verdict {
        self.check_round_trips();
        let verdict = self.verdict();
        if let Some(Mismatch { config, outputs, how }) = self.mismatch(configs, &verdict) {
            panic!("{}, {}, outputs {outputs:?}: {how}\n{}", self.name, config.name, self.listing());
        }
        verdict
    }

    pub fn check_round_trips(&self) {
        let program = Program::parse(&self.text).unwrap_or_else(|error| panic!("{error}\n{}", self.listing()));
        let (bytes, text) = (program.to_bytes(), program.to_string());
        assert!(Program::parse(&text).unwrap().to_bytes() == bytes, "{} changes through text", self.name);
        assert_eq!(Program::from_bytes(&bytes).unwrap().to_string(), text, "{} changes through bytes", self.name);
    }

    pub fn mismatch<'a>(&self, configs: &'a [Config], verdict: &Verdict) -> Option<Mismatch<'a>> {
        let program = Program::parse(&self.text).unwrap();
        configs.iter().find_map(|config| {
            let outputs = if config.vm.threads() == 5 { Outputs::Allocated } else { Outputs::Supplied };
            Some(Mismatch { config, outputs, how: self.compare(&program, &config.vm, outputs, verdict).err()? })
        })
    }

    pub fn compare(&self, program: &Program, vm: &Vm, outputs: Outputs, verdict: &Verdict) -> Result<(), String> {
        let launch = catch_unwind(AssertUnwindSafe(|| self.launch(program, vm, outputs, verdict)));
        match (launch.map_err(|_| "the VM panics")?, &verdict.result) {
            (Ok(got), Ok(wanted)) => wanted.iter().try_for_each(|(name, wanted)| {
                got.iter().find(|entry| entry.0 == *name).ok_or(format!("`{name}` is missing"))?.1.check(name, wanted)
            }),
            (Err(error), Err(wanted))
                if (error.kind(), error.line()) == (wanted.kind, wanted.line)
                    && error.to_string().contains(&wanted.cause) =>
            {
                Ok(())
            }
            (Err(error), Err(wanted)) => Err(format!("it fails with \"{error}\", not with {wanted:?}")),
            (Err(error), Ok(_)) => Err(format!("it fails with \"{error}\", but should succeed")),
            (Ok(_), Err(wanted)) => Err(format!("it succeeds, but should end in {wanted:?}")),
        }
    }

    fn launch(
        &self,
        program: &Program,
        vm: &Vm,
        outputs: Outputs,
        verdict: &Verdict,
    ) -> lanevm::Result<Vec<(String, Values)>> {
        let parameter = |name: &str| program.signature().iter().find(|parameter| parameter.name() == name).unwrap();
        let placement = |name: &str| {
            let given = self.inputs.iter().find(|input| input.0 == name)?;
            parameter(name).to_string().contains(" strides(").then(|| Placement::of(name, &given.1.shape))
        };
        let laid_out = |name: &str, values: &Values| {
            placement(name).map_or_else(|| values.to_array(), |own| own.spread(values).to_array())
        };
        let mut arrays: Vec<(&str, Array)> =
            self.inputs.iter().map(|(name, v)| (&name[..], laid_out(name, v))).collect();
        for (name, shape) in verdict.shapes.iter().filter(|_| outputs == Outputs::Supplied) {
            let dtype = parameter(name).dtype();
            let garbage = vec![0xa5; shape.iter().product::<usize>() * dtype.size()];
            arrays.push((name, Array::from_bytes(dtype, shape, &garbage)?));
        }
        let args: Vec<Arg> = arrays
            .iter_mut()
            .map(|(name, array)| match placement(name) {
                Some(own) => Arg::named(name, Arg::strided(array, own.start, own.shape, own.strides).unwrap()),
                None => Arg::named(name, array),
            })
            .collect();
        let launched = vm.load(program)?.run(args)?;
        let written = arrays.iter().filter(|(name, _)| matches!(parameter(name).role(), Role::InOut | Role::Out));
        let results = written.map(|(name, array)| {
            let memory = Values::from_array(array);
            let mut values = placement(name).map_or_else(|| memory.clone(), |own| own.gather(&memory));
            values.shape = launched.shape(name).map_or(values.shape, <[usize]>::to_vec);
            values.bits.truncate(values.shape.iter().product());
            (name.to_string(), values)
        });
        Ok(results.chain(launched.iter().map(|(name, array)| (name.into(), Values::from_array(array)))).collect())
    }
}
