//! A benchmark of training: a model's loss, its derivatives or a whole step, over seeded weights that peers get by name.

use crate::case::{Case, Runner, Subject, Task, repeat};
use crate::data::{Data, Fill, Kind, Slot, Tolerance};
use crate::network::{arrays, input, share};
use anyhow::{Context, Result, ensure};
use lanevm::nn::{Init, Weights};
use lanevm::train::{Optimizer, Trainer};
use lanevm::{Arg, Array, DType, Dim, Kernel, Tensor, VmBuilder};
use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

/// Peers are judged by how far so many steps move so many elements of each weight.
const JUDGED_STEPS: u64 = 3;
const JUDGED_ELEMENTS: usize = 16;

/// Adam turns a gradient that is all rounding error into a whole step, so a few elements may go any way.
const TOLERANCE: Tolerance = Tolerance { relative: 2e-2, outliers: 0.05 };

/// A weight of this name takes the first input for its gradient, so that a step is the optimizer's alone.
pub const FED: &str = "fed";

/// The losses, from the inputs in their order. Each has the scope that it trains, or none for all weights.
pub type Losses = fn(&Weights, &[Tensor]) -> lanevm::Result<Vec<(Option<&'static str>, Tensor)>>;

/// What one operation computes.
#[derive(Clone)]
pub enum Goal {
    /// The loss, and so many derivatives: its gradient by each weight, and then that of the gradient's squared norm.
    Derivative(usize),
    /// A step for each loss.
    Step(Optimizer),
}

#[derive(Clone)]
pub struct Training {
    pub name: String,
    pub peer_kernel: Option<String>,
    pub losses: Losses,
    pub inputs: Vec<Slot>,
    pub goal: Goal,
    /// Gets the bytes of workspace that an operation takes.
    pub workspace: Rc<Cell<usize>>,
}

enum Machine {
    /// With its other arguments.
    Kernel(Kernel, Vec<(String, Array)>),
    Trainers(Vec<Trainer>),
}

impl Training {
    fn instantiate(&self, settings: VmBuilder) -> Result<Box<dyn Subject>> {
        let (vm, weights) = (settings.build()?, Weights::seeded(0).trainable()?);
        let inputs: Vec<Tensor> = self.inputs.iter().map(input).collect();
        let losses = (self.losses)(&weights, &inputs)?;
        let (first, start) = (arrays(&weights)?, Instant::now());
        let machine = match &self.goal {
            Goal::Derivative(order) => {
                let variable = |(name, array): &(String, Array)| weights.get(name, array.shape(), Init::Constant(0.0));
                let by = first.iter().map(variable).collect::<lanevm::Result<Vec<Tensor>>>()?;
                let (mut scalar, mut results) = (losses[0].1.clone(), Vec::new());
                for _ in 0..*order {
                    results = scalar.grads(&by);
                    scalar = results.iter().fold(0.0.into(), |sum, gradient| sum + gradient.square().sum(..));
                }
                results.insert(0, losses[0].1.clone());
                let mut others = first.clone();
                for (position, result) in results.iter_mut().enumerate() {
                    let shape: Option<Vec<usize>> =
                        result.shape().and_then(|shape| shape.iter().map(Dim::size).collect());
                    others.push((
                        format!("out{position}"),
                        Array::zeros(DType::F32, shape.context("a result has no shape")?)?,
                    ));
                    *result = result.named(&others[others.len() - 1].0);
                }
                Machine::Kernel(vm.compile(&results)?, others)
            }
            Goal::Step(optimizer) => {
                let mut options = Trainer::builder(optimizer.clone());
                if first.iter().any(|own| own.0 == FED) {
                    options = options.gradient(FED, &inputs[0]);
                }
                let scope = |name: Option<&str>| name.map_or_else(|| weights.clone(), |name| weights.scope(name));
                let trainers = losses.iter().map(|(name, loss)| options.build(&vm, &scope(*name), loss));
                Machine::Trainers(trainers.collect::<lanevm::Result<_>>()?)
            }
        };
        let (compile_time, judged) = (start.elapsed(), first.iter().map(|own| own.1.len().min(JUDGED_ELEMENTS)).sum());
        let data = Data::generate(
            &[&self.inputs[..], &[Slot::new("out", Kind::Float32, &[judged], Fill::Unwritten)]].concat(),
        )?;
        let (training, (moves, shared)) = (self.clone(), Default::default());
        Ok(Box::new(Instance { training, machine, compile_time, weights, first, data, moves, shared }))
    }
}

impl From<Training> for Case {
    fn from(training: Training) -> Case {
        Case::new(training.name.clone(), move |settings| training.instantiate(settings))
    }
}

struct Instance {
    training: Training,
    machine: Machine,
    compile_time: Duration,
    weights: Weights,
    first: Vec<(String, Array)>,
    data: Data,
    /// What peers are judged by.
    moves: Vec<f32>,
    shared: Option<Data>,
}

/// Those of the inputs that `kernel` takes. Each half of a GAN has its own.
fn arguments<'a>(kernel: &Kernel, slots: &'a [Slot], arrays: &[&'a [u8]]) -> Vec<Arg<'a>> {
    let takes = |slot: &Slot| kernel.program().signature().iter().any(|parameter| parameter.name() == slot.name);
    let argument = |(slot, bytes): (&'a Slot, &&'a [u8])| {
        let elements: Arg = match slot.dtype {
            Kind::Int64 => bytemuck::cast_slice::<u8, i64>(bytes).into(),
            _ => bytemuck::cast_slice::<u8, f32>(bytes).into(),
        };
        Arg::named(&slot.name, Arg::shaped(elements, &slot.shape))
    };
    slots.iter().zip(arrays).filter(|own| takes(own.0)).map(argument).collect()
}

impl Subject for Instance {
    fn runner(&mut self) -> Runner<'_> {
        let arrays: Vec<&[u8]> = self.data.arrays().into_iter().map(|bytes| &*bytes).collect();
        let Training { inputs, workspace, .. } = &self.training;
        match &mut self.machine {
            Machine::Kernel(kernel, others) => {
                let mut args = arguments(kernel, inputs, &arrays);
                args.extend(others.iter_mut().map(|(name, array)| Arg::named(name, array)));
                repeat(move || kernel.run(&mut args).map(|outputs| workspace.set(outputs.workspace_bytes())))
            }
            Machine::Trainers(trainers) => {
                let mut args: Vec<_> =
                    trainers.iter().map(|trainer| arguments(trainer.kernel(), inputs, &arrays)).collect();
                repeat(move || {
                    trainers.iter_mut().zip(&mut args).try_for_each(|(trainer, args)| {
                        trainer
                            .step(args)
                            .map(|_| workspace.set(trainer.outputs().map_or(0, |own| own.workspace_bytes())))
                    })
                })
            }
        }
    }

    /// No Rust loop knows the answer: that is for the peers to judge.
    fn check(&mut self) -> Result<()> {
        if let Machine::Kernel(_, others) = &self.machine {
            for (_, result) in &others[self.first.len()..] {
                self.moves.extend(result.as_slice::<f32>()?);
            }
        } else {
            self.runner()(JUDGED_STEPS - 1)?;
            for ((_, before), (_, after)) in self.first.iter().zip(arrays(&self.weights)?) {
                let pairs = before.as_slice::<f32>()?.iter().zip(after.as_slice::<f32>()?);
                self.moves.extend(pairs.take(JUDGED_ELEMENTS).map(|(before, after)| after - before));
            }
        }
        ensure!(self.moves.iter().all(|value| value.is_finite()), "wrong result: an element is not finite");
        ensure!(self.moves.iter().any(|&value| value != 0.0), "wrong result: every element is 0");
        Ok(())
    }

    fn compiled(&self) -> Option<(Duration, String)> {
        let kernel = match &self.machine {
            Machine::Kernel(kernel, _) => kernel,
            Machine::Trainers(trainers) => trainers[0].kernel(),
        };
        Some((self.compile_time, kernel.engine().to_string()))
    }

    fn task(&mut self) -> Result<Option<Task<'_>>> {
        let Some(kernel) = &self.training.peer_kernel else { return Ok(None) };
        let data = self.shared.insert(share(&mut self.data, &self.first)?);
        Ok(Some(Task { kernel, data, expected: bytemuck::cast_slice(&self.moves), tolerance: TOLERANCE }))
    }
}
