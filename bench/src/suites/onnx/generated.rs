//! A model with one output, on generated inputs. Peers judge the values.

use super::{TOLERANCE, folder};
use crate::case::{Case, Runner, Subject, Task, repeat};
use crate::data::{Data, Fill, Kind, Slot};
use anyhow::{Context, Result, ensure};
use lanevm::onnx::{Input, Model};
use lanevm::{Arg, Array, DType, Kernel, VmBuilder};
use std::time::{Duration, Instant};

/// Every vocabulary has at least this many tokens.
const TOKENS: f64 = 1000.0;

/// An open first axis has the length 1, and any other `length`.
pub fn case(name: &str, model: &'static str, length: usize) -> Case {
    let setup = move |settings| Ok(Box::new(Instance::new(model, length, settings)?) as Box<dyn Subject>);
    Case { on_request: true, ..Case::new(name, setup) }
}

fn slot(input: &Input, length: usize) -> Result<Slot> {
    let sizes = input.shape().with_context(|| format!("`{input}` has no rank"))?.iter().enumerate();
    let shape: Vec<usize> =
        sizes.map(|(axis, size)| size.parse().unwrap_or([length, 1][usize::from(axis == 0)])).collect();
    let (kind, fill) = match (input.dtype(), input.name()) {
        (DType::F32, _) => (Kind::Float32, Fill::Uniform(0.0, 1.0)),
        (_, "attention_mask") => (Kind::Int64, Fill::Indexed(|_| 1.0)),
        (_, "token_type_ids") => (Kind::Int64, Fill::Indexed(|_| 0.0)),
        _ => (Kind::Int64, Fill::Uniform(0.0, TOKENS)),
    };
    Ok(Slot::new(input.name(), kind, &shape, fill))
}

struct Instance {
    kernel: Kernel,
    compile_time: Duration,
    /// The path for the peer to open, the inputs, and the output.
    data: Data,
    expected: Array,
}

/// The arguments of the model, and then its output.
fn arguments(data: &mut Data) -> Vec<Arg<'_>> {
    data.views().into_args().into_iter().skip(1).collect()
}

impl Instance {
    fn new(name: &str, length: usize, settings: VmBuilder) -> Result<Instance> {
        let path = folder(name)?.join("model.onnx");
        let (vm, model, text) = (settings.build()?, Model::open(&path)?, path.as_os_str().as_encoded_bytes());
        let mut slots = vec![Slot::new("path", Kind::Uint8, &[text.len()], Fill::Unwritten)];
        slots.extend(model.inputs().iter().map(|input| slot(input, length)).collect::<Result<Vec<Slot>>>()?);

        let (mut inputs, start) = (Data::generate(&slots)?, Instant::now());
        let kernel = vm.compile_model_for(&model, arguments(&mut inputs))?;
        let compile_time = start.elapsed();
        let expected = kernel.run(arguments(&mut inputs))?.into_single()?;
        slots.push(Slot::new("out", Kind::Float32, expected.shape(), Fill::Unwritten));
        let mut data = Data::generate(&slots)?;
        data.arrays()[0].copy_from_slice(text);
        Ok(Instance { kernel, compile_time, data, expected })
    }
}

impl Subject for Instance {
    fn runner(&mut self) -> Runner<'_> {
        let (kernel, mut args) = (&self.kernel, arguments(&mut self.data));
        repeat(move || kernel.run(&mut args))
    }

    /// Peers judge the values.
    fn check(&mut self) -> Result<()> {
        ensure!(
            self.expected.as_slice::<f32>()?.iter().all(|value| value.is_finite()),
            "wrong result: it is not finite"
        );
        Ok(())
    }

    fn compiled(&self) -> Option<(Duration, String)> {
        Some((self.compile_time, self.kernel.engine().to_string()))
    }

    fn task(&mut self) -> Result<Option<Task<'_>>> {
        self.data.reset_output();
        Ok(Some(Task {
            kernel: "run_file",
            data: &mut self.data,
            expected: self.expected.as_bytes(),
            tolerance: TOLERANCE,
        }))
    }
}
