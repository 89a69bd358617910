//! Runs steps of training on the weights where they lie.

use super::optimizer::check_option;
use super::{LOSS, OWN, Optimizer, RATE, STEP};
use crate::data::{Arg, Args, Array};
use crate::error::{Result, fail};
use crate::kernel::Kernel;
use crate::nn::{SEED, Values, Weights, split_mix};
use crate::outputs::Outputs;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

/// The size and alignment of an [`Arg`], without its lifetime.
type Room = [u64; size_of::<Arg>() / size_of::<u64>()];

/// A compiled step of training, with its optimizer's state: the forward pass, the backward pass and the update of every
/// weight are one kernel. A run gives the same bits on every engine and thread count.
pub struct Trainer {
    kernel: Kernel,
    pub(super) weights: Weights,
    /// The optimizer's arrays, by the names of their arguments.
    pub(super) states: BTreeMap<String, Array>,
    pub(super) optimizer: &'static str,
    pub(super) learning_rate: f64,
    pub(super) seed: u64,
    pub(super) steps: u64,
    /// The arguments that the caller gives, in order.
    given: Vec<String>,
    /// Those of the weights and of the trainer's own numbers that the kernel takes.
    taken: BTreeSet<String>,
    /// Empty. It keeps the memory for a step's arguments.
    room: Vec<Room>,
    outputs: Option<Outputs>,
}

/// The memory of `list`, for elements of another type of that size.
fn emptied<Old, New>(list: Vec<Old>) -> Vec<New> {
    list.into_iter().filter_map(|_| None).collect()
}

impl Trainer {
    pub(super) fn new(
        kernel: Kernel,
        weights: Weights,
        states: BTreeMap<String, Array>,
        optimizer: &Optimizer,
        seed: u64,
    ) -> Trainer {
        let store = weights.lock();
        let names = kernel.program().signature().iter().map(|parameter| parameter.name().to_owned());
        let (taken, given): (Vec<String>, _) = names
            .filter(|name| !states.contains_key(name))
            .partition(|name| store.contains_key(name) || name.starts_with(OWN));
        drop(store);
        Trainer {
            kernel,
            weights,
            states,
            optimizer: optimizer.name(),
            learning_rate: optimizer.learning_rate,
            seed,
            steps: 0,
            given,
            taken: taken.into_iter().collect(),
            room: Vec::new(),
            outputs: None,
        }
    }

    /// Takes one step, and gives the loss from before its update.
    ///
    /// `args` are as for [`Kernel::run`]: the inputs of the loss that are no weights, in the order in which they were made,
    /// and then any further [results](super::TrainerBuilder::result). If none of those is left to be allocated, a warm step
    /// allocates nothing.
    ///
    /// # Errors
    /// As [`Kernel::run`]. Nothing has changed if an argument does not fit, or if the forward pass fails, as it does on a
    /// class that is out of range. A step that is stopped may have updated some of the weights.
    pub fn step<'a>(&mut self, args: impl Args<'a>) -> Result<f64> {
        args.lend(|args| self.launch(args))
    }

    fn launch(&mut self, given: &[Arg]) -> Result<f64> {
        let (mut store, mut loss) = (self.weights.lock(), [0.0_f64]);
        let mut args: Vec<Arg> = emptied(std::mem::take(&mut self.room));
        for (position, arg) in given.iter().enumerate() {
            let known = |wanted| self.given.iter().find(|name| *name == wanted);
            let Some(name) = arg.name.map_or(self.given.get(position), known) else {
                let wrong = arg.name.map_or_else(|| format!("{} arguments", given.len()), |name| format!("`{name}`"));
                fail!(Argument, "a step takes the arguments {:?}, not {wrong}", self.given);
            };
            args.push(Arg::named(name, arg.reborrow()));
        }
        let number = self.steps.saturating_add(1);
        let own = [
            (RATE, self.learning_rate.into()),
            (STEP, (number as f64).into()),
            (SEED, split_mix(self.seed, number).into()),
        ];
        let own = own.map(|(name, value): (_, Arg)| self.taken.contains(name).then(|| Arg::named(name, value)));
        args.extend(own.into_iter().flatten().chain([Arg::named(LOSS, &mut loss)]));
        args.extend(self.states.iter_mut().map(|(name, array)| Arg::named(name, array)));
        for (name, weight) in store.iter_mut().filter(|(name, _)| self.taken.contains(*name)) {
            if let Values::Variable(array) = &mut weight.values {
                args.push(Arg::named(name, array));
            }
        }
        let outputs = self.kernel.run(&mut args);
        self.room = emptied(args);
        (self.outputs, self.steps) = (Some(outputs?), number);
        Ok(loss[0])
    }

    /// The further [results](super::TrainerBuilder::result) of the last step, if one has run.
    pub fn outputs(&self) -> Option<&Outputs> {
        self.outputs.as_ref()
    }

    /// The number of steps so far, with those of a restored checkpoint.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// The learning rate of the next step.
    pub fn learning_rate(&self) -> f64 {
        self.learning_rate
    }

    /// Changes the learning rate. Nothing is compiled again, so a schedule may do this before every step.
    ///
    /// # Errors
    /// If it is negative or not finite.
    pub fn set_learning_rate(&mut self, rate: f64) -> Result<()> {
        check_option(self.optimizer, "the learning rate", rate, f64::INFINITY)?;
        self.learning_rate = rate;
        Ok(())
    }

    /// The kernel of a step, which has the weights and the optimizer's state among its arguments.
    pub fn kernel(&self) -> &Kernel {
        &self.kernel
    }
}

impl fmt::Debug for Trainer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Trainer")
            .field("optimizer", &self.optimizer)
            .field("steps", &self.steps)
            .finish_non_exhaustive()
    }
}
