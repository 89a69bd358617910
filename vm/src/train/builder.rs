//! Describes a step of training as one graph: the loss, its gradients, and every update.

use super::optimizer::{Stepping, check_option};
use super::{LOSS, OWN, Optimizer, RATE, STEP, Trainer};
use crate::data::Array;
use crate::error::{Result, fail};
use crate::nn::{SEED, STATE, Weight, Weights};
use crate::tensor::{error_of, lower};
use crate::vm::Vm;
use lanevm_graph::Tensor;
use lanevm_graph::grad::{gradients, inputs, running_averages};
use lanevm_isa::DType;
use std::collections::BTreeMap;

/// What PyTorch adds to the norm that it divides by.
const NORM_EPS: f64 = 1e-6;

/// The options of a [`Trainer`].
#[derive(Clone, Debug)]
#[must_use]
pub struct TrainerBuilder {
    optimizer: Optimizer,
    clip_norm: Option<f64>,
    clip_value: Option<f64>,
    decay_if: fn(&str) -> bool,
    seed: u64,
    results: Vec<Tensor>,
    gradients: BTreeMap<String, Tensor>,
}

impl Trainer {
    /// Starts a trainer that updates weights by `optimizer`.
    pub fn builder(optimizer: impl Into<Optimizer>) -> TrainerBuilder {
        let (results, gradients) = Default::default();
        let optimizer = optimizer.into();
        TrainerBuilder { optimizer, clip_norm: None, clip_value: None, decay_if: |_| true, seed: 0, results, gradients }
    }
}

/// A weight that is trained.
struct Trained<'a> {
    name: &'a str,
    weight: &'a Weight,
    gradient: Tensor,
}

impl TrainerBuilder {
    crate::nn::options! {
        /// Scales all gradients down, where needed, so that their norm as one vector is at most this.
        clip_norm: f64;
        /// Keeps each element of a gradient between this and its negative. It comes before `clip_norm`.
        clip_value: f64;
        /// Which weights have weight decay, by their full names. By default all do.
        decay_if: fn(&str) -> bool;
        /// What dropout and [`Weights::random_seed`] follow from, along with the number of the step. The default is 0.
        seed: u64;
    }

    /// A further result of each step, for [`Trainer::outputs`]. It sees the weights as they are before the update.
    pub fn result(mut self, result: &Tensor) -> Self {
        self.results.push(result.clone());
        self
    }

    /// Updates the weight of this full name by `gradient`, in place of that of the loss.
    pub fn gradient(mut self, name: &str, gradient: &Tensor) -> Self {
        self.gradients.insert(name.into(), gradient.clone());
        self
    }

    /// Compiles a step that lowers the scalar `loss`.
    ///
    /// It trains those of the [trainable](Weights::trainable) `weights` that the loss changes with. If they are a scope,
    /// the step only reads the others of their store, as each half of a GAN does with those of the other half.
    ///
    /// # Errors
    /// If the loss carries an error, is no float scalar or has no weight to train; or if an option is out of range.
    pub fn build(&self, vm: &Vm, weights: &Weights, loss: &Tensor) -> Result<Trainer> {
        vm.stoppable(|| self.compile(vm, weights, loss))
    }

    fn compile(&self, vm: &Vm, weights: &Weights, loss: &Tensor) -> Result<Trainer> {
        self.optimizer.check()?;
        for (option, bound) in [("clip_norm", self.clip_norm), ("clip_value", self.clip_value)] {
            check_option("Trainer", option, bound.unwrap_or(0.0), f64::INFINITY)?;
        }
        if !weights.is_trainable() {
            fail!(Argument, "Trainer: the weights are constants; build the model from `weights.trainable()`");
        }
        let store = weights.lock();
        let mut results = [&[loss.astype(DType::F64).sum(..).named(LOSS)], &self.results[..]].concat();
        let forward: Vec<Tensor> = results.iter().chain(self.gradients.values()).cloned().collect();
        check_inputs(&forward, &store)?;
        let mut trained = self.trained(weights, &store, loss)?;
        self.clip(&mut trained);

        let [rate, number] = [RATE, STEP].map(|name| Tensor::scalar_input(name, DType::F64));
        let mut states = BTreeMap::new();
        for Trained { name, weight: Weight { dtype, shape, tensor, .. }, gradient } in trained {
            let prefix = format!("{STATE}{name}");
            let mut step = Stepping { rate: &rate, number: &number, dtype: *dtype, shape, prefix, states: Vec::new() };
            results.push(self.optimizer.apply(tensor, gradient, (self.decay_if)(name), &mut step).updates(tensor));
            for (name, update) in step.states {
                states.insert(name, Array::zeros(*dtype, shape)?);
                results.push(update);
            }
        }
        results.extend(running_averages(&forward));
        drop(store);
        let kernel = vm.load(&lower("step", results, vm.lowering())?)?;
        Ok(Trainer::new(kernel, weights.clone(), states, &self.optimizer, self.seed))
    }

    /// In the order of the backward pass, so that each update can follow its gradient at once.
    fn trained<'a>(
        &self,
        scope: &Weights,
        store: &'a BTreeMap<String, Weight>,
        loss: &Tensor,
    ) -> Result<Vec<Trained<'a>>> {
        let can_train = |weight: &Weight| matches!(weight.dtype, DType::F32 | DType::F64);
        let is_free = |(name, weight): &(&String, &Weight)| {
            scope.holds(name) && can_train(weight) && !self.gradients.contains_key(*name)
        };
        let free: Vec<(&String, &Weight)> = store.iter().filter(is_free).collect();
        let by: Vec<Tensor> = free.iter().map(|(_, weight)| weight.tensor.clone()).collect();
        let found = gradients(loss, &by).map_err(|failed| error_of(&failed))?.into_iter();
        let mut trained: Vec<_> =
            found.map(|(at, gradient)| Trained { name: free[at].0, weight: free[at].1, gradient }).collect();
        for (name, gradient) in &self.gradients {
            let Some((name, weight)) = store.get_key_value(name).filter(|(_, weight)| can_train(weight)) else {
                fail!(Argument, "Trainer: a gradient is given for `{name}`, but no weight of floats has that name");
            };
            if let Some(shape) = gradient.shape().filter(|&shape| Some(shape) != weight.tensor.shape()) {
                fail!(Shape, "Trainer: the gradient of `{name}` has the shape {shape:?}, not {:?}", weight.shape);
            }
            trained.push(Trained { name, weight, gradient: gradient.astype(weight.dtype) });
        }
        if trained.is_empty() {
            fail!(Argument, "Trainer: the loss changes with none of these weights");
        }
        Ok(trained)
    }

    fn clip(&self, trained: &mut [Trained]) {
        if let Some(bound) = self.clip_value {
            trained.iter_mut().for_each(|own| own.gradient = own.gradient.clip(-bound, bound));
        }
        if let Some(bound) = self.clip_norm {
            let squares = trained.iter().map(|own| own.gradient.square().sum(..).astype(DType::F64));
            let scale =
                (bound / (squares.fold(Tensor::from(0.0), |sum, own| sum + own).sqrt() + NORM_EPS)).minimum(1.0);
            trained.iter_mut().for_each(|own| own.gradient = &own.gradient * scale.astype(own.weight.dtype));
        }
    }
}

/// Inputs with one name are one argument, so none of the user's may have a name that the trainer binds.
fn check_inputs(results: &[Tensor], store: &BTreeMap<String, Weight>) -> Result<()> {
    let is_reserved = |name: &str| name.starts_with(OWN) || name.starts_with(STATE);
    if let Some(name) = store.keys().find(|name| is_reserved(name)) {
        fail!(Argument, "Trainer: the weight `{name}` has a name that starts as those of the trainer's own state do");
    }
    for input in inputs(results) {
        let name = &*input.0;
        match store.get(name) {
            Some(weight) if inputs(std::slice::from_ref(&weight.tensor)) != [input.clone()] => {
                fail!(
                    Argument,
                    "Trainer: `{name}` is the name of one of these weights, and of another input of the loss"
                )
            }
            None if is_reserved(name) && name != SEED => {
                fail!(Argument, "Trainer: the input `{name}` has a name that starts as those of the trainer's own do")
            }
            _ => {}
        }
    }
    Ok(())
}
