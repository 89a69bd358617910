//! Recurrent layers, each of which is one loop over time.

use super::input::check;
use super::linear::affine;
use super::{Dropout, Init, Weights};
use crate::error::{Result, fail};
use lanevm_graph::nn::recur;
use lanevm_graph::{Cause, Dim, Tensor, ix, refusal};
use lanevm_isa::DType;
use std::marker::PhantomData;
use std::sync::Arc;

/// Long short-term memory, with `weight_ih_l0`, `weight_hh_l0`, `bias_ih_l0`, `bias_hh_l0` and so on for each layer,
/// and the same with `_reverse` for a second direction.
///
/// The input is `[length, batch, inputs]`, or `[batch, length, inputs]` with
/// [`batch_first`](RecurrentBuilder::batch_first). The output is laid out likewise, with `directions * hidden`
/// features. A state is `[layers * directions, batch, hidden]`. All may be without their batch axis.
///
/// ```
/// use lanevm::nn::{Lstm, Weights};
/// use lanevm::{DType, Tensor, dims};
///
/// let lstm = Lstm::builder(10, 20).layers(2).bidirectional(true).build(&Weights::seeded(0))?;
/// let (output, [hidden, _cell]) = lstm.forward(&Tensor::input("x", DType::F32, dims!["length", 3, 10]), None);
/// assert_eq!(output.shape().unwrap(), dims!["length", 3, 40]);
/// assert_eq!(hidden.shape().unwrap(), dims![4, 3, 20]);
/// # Ok::<(), lanevm::Error>(())
/// ```
#[derive(Clone, Debug)]
#[doc(alias = "LSTM")]
pub struct Lstm(Stack);

/// Gated recurrent units, with the names and layouts of [`Lstm`].
#[derive(Clone, Debug)]
#[doc(alias = "GRU")]
pub struct Gru(Stack);

impl Lstm {
    /// Starts a layer from `inputs` features to a state of `hidden`.
    pub fn builder(inputs: usize, hidden: usize) -> RecurrentBuilder<Lstm> {
        RecurrentBuilder::new(inputs, hidden)
    }

    /// The last layer's output at each step, and the last hidden and cell states. The first are zeros unless given.
    pub fn forward(&self, x: &Tensor, states: Option<[&Tensor; 2]>) -> (Tensor, [Tensor; 2]) {
        self.0.run(x, states, |from_input, from_hidden, [_, cell]| {
            let [input, forget, candidate, output] = (from_input + from_hidden).split(-1);
            let cell = forget.sigmoid() * cell + input.sigmoid() * candidate.tanh();
            [output.sigmoid() * cell.tanh(), cell]
        })
    }
}

impl Gru {
    /// Starts a layer from `inputs` features to a state of `hidden`.
    pub fn builder(inputs: usize, hidden: usize) -> RecurrentBuilder<Gru> {
        RecurrentBuilder::new(inputs, hidden)
    }

    /// The last layer's output at each step, and the last state. The first is zeros unless given.
    pub fn forward(&self, x: &Tensor, state: Option<&Tensor>) -> (Tensor, Tensor) {
        let (output, [state]) = self.0.run(x, state.map(|state| [state]), |from_input, from_hidden, [hidden]| {
            let ([reset, update, new], [own_reset, own_update, own_new]) =
                (from_input.split(-1), from_hidden.split(-1));
            let candidate = (new + (reset + own_reset).sigmoid() * own_new).tanh();
            [(hidden - &candidate) * (update + own_update).sigmoid() + candidate]
        });
        (output, state)
    }
}

/// The options of an [`Lstm`] or a [`Gru`].
#[derive(Clone, Debug)]
#[must_use]
pub struct RecurrentBuilder<Layer> {
    inputs: usize,
    hidden: usize,
    layers: usize,
    dropout: f64,
    bias: bool,
    batch_first: bool,
    bidirectional: bool,
    layer: PhantomData<Layer>,
}

impl<Layer> RecurrentBuilder<Layer> {
    fn new(inputs: usize, hidden: usize) -> Self {
        Self {
            inputs,
            hidden,
            layers: 1,
            dropout: 0.0,
            bias: true,
            batch_first: false,
            bidirectional: false,
            layer: PhantomData,
        }
    }

    options! {
        /// How many layers there are, each of which reads the output of the one before. The default is 1.
        layers: usize;
        /// The probability with which training drops each element between two layers. The default is 0.
        dropout: f64;
        /// Whether there are biases, as by default.
        bias: bool;
        /// Whether the batch is the first axis of the input and the output. By default it is the second.
        batch_first: bool;
        /// Whether each layer also runs backwards in time. By default it does not.
        bidirectional: bool;
    }

    fn stack(&self, weights: &Weights, kind: &str, gates: usize) -> Result<Stack> {
        let (label, &RecurrentBuilder { inputs, hidden, layers, bias, batch_first, .. }) = (weights.label(kind), self);
        if hidden == 0 || layers == 0 {
            fail!(Argument, "{label}: the hidden size {hidden} and the number of layers {layers} must be positive");
        }
        weights.forbid(&format!("weight_ih_l{layers}"))?;
        if !self.bidirectional {
            weights.forbid("weight_ih_l0_reverse")?;
        }
        let suffixes = &["", "_reverse"][..1 + usize::from(self.bidirectional)];
        let (rows, init) = (hidden.saturating_mul(gates), Init::for_sum_of(hidden));
        let projection = |name: String, columns: usize| -> Result<Projection> {
            let weight = weights.get(&format!("weight_{name}"), [rows, columns], init)?;
            Ok(Projection { weight, bias: weights.get_if(bias, &format!("bias_{name}"), &[rows], init)? })
        };
        let layer = |layer: usize| {
            let columns = if layer == 0 { inputs } else { hidden * suffixes.len() };
            let direction = |suffix| {
                Ok([
                    projection(format!("ih_l{layer}{suffix}"), columns)?,
                    projection(format!("hh_l{layer}{suffix}"), hidden)?,
                ])
            };
            suffixes.iter().map(direction).collect()
        };
        let (layers, dropout) = ((0..layers).map(layer).collect::<Result<_>>()?, Dropout::new(weights, self.dropout)?);
        Ok(Stack { label, inputs, hidden, batch_first, layers, dropout })
    }
}

impl RecurrentBuilder<Lstm> {
    /// The layer, over the weights of this scope.
    ///
    /// # Errors
    /// As [`Weights::get`], or if the hidden size or the number of layers is 0.
    pub fn build(&self, weights: &Weights) -> Result<Lstm> {
        self.stack(weights, "Lstm", 4).map(Lstm)
    }
}

impl RecurrentBuilder<Gru> {
    /// The layer, over the weights of this scope.
    ///
    /// # Errors
    /// As [`Weights::get`], or if the hidden size or the number of layers is 0.
    pub fn build(&self, weights: &Weights) -> Result<Gru> {
        self.stack(weights, "Gru", 3).map(Gru)
    }
}

#[derive(Clone, Debug)]
struct Projection {
    weight: Tensor,
    bias: Option<Tensor>,
}

impl Projection {
    fn of(&self, x: &Tensor) -> Tensor {
        affine(x, &self.weight, self.bias.as_ref())
    }
}

/// One step: the next `N` states, from the projections of the input and of the hidden state, which is the first.
type Cell<const N: usize> = fn(&Tensor, &Tensor, [&Tensor; N]) -> [Tensor; N];

#[derive(Clone, Debug)]
struct Stack {
    label: Arc<str>,
    inputs: usize,
    hidden: usize,
    batch_first: bool,
    /// For each layer and direction, the projections of the input and of the hidden state.
    layers: Vec<Vec<[Projection; 2]>>,
    dropout: Dropout,
}

impl Stack {
    fn run<const N: usize>(&self, x: &Tensor, first: Option<[&Tensor; N]>, cell: Cell<N>) -> (Tensor, [Tensor; N]) {
        let (mut x, length, batch) = match check(&self.label, x, 2..=3, Some((-1, self.inputs))) {
            Ok([batch, length, _]) if self.batch_first => (x.swapaxes(0, 1), length, Some(batch)),
            Ok(shape) => (x.clone(), &shape[0], shape.get(1).filter(|_| shape.len() == 3)),
            Err(error) => return (error.clone(), std::array::from_fn(|_| error.clone())),
        };
        let count = self.layers.iter().map(Vec::len).sum::<usize>();
        let shape: Vec<Dim> =
            [Some(count.into()), batch.cloned(), Some(self.hidden.into())].into_iter().flatten().collect();
        let dtype = x.dtype().unwrap_or(DType::F32);
        let first: [Tensor; N] = std::array::from_fn(|which| match first.map(|states| states[which]) {
            None => Tensor::zeros(dtype, &shape),
            Some(state) if let Some(own) = state.shape().filter(|&own| own != shape) => {
                refusal(&self.label, Cause::Shape, format!("a state has the shape {own:?}, but {shape:?} is needed"))
            }
            Some(state) => state.astype(dtype),
        });

        let mut last: Vec<Vec<Tensor>> = Vec::new();
        for directions in &self.layers {
            if !last.is_empty() {
                x = self.dropout.forward(&x);
            }
            let mut outputs = Vec::new();
            for ([of_input, of_hidden], backwards) in directions.iter().zip([false, true]) {
                // One large product for all steps is much faster than a small one in each.
                let inputs = of_input.of(&x);
                let states = first.each_ref().map(|state| state.index(ix![last.len()]));
                let (states, steps) = recur(length, &states, |step, states| {
                    let time = if backwards { Tensor::from(length - 1) - step } else { step.clone() };
                    let next =
                        cell(&inputs.index([&time]), &of_hidden.of(&states[0]), std::array::from_fn(|i| &states[i]));
                    (next.to_vec(), vec![next[0].clone()])
                });
                outputs.push(if backwards { steps[0].flip(0) } else { steps[0].clone() });
                last.push(states);
            }
            x = Tensor::concatenate(outputs, -1);
        }
        let output = if self.batch_first && batch.is_some() { x.swapaxes(0, 1) } else { x };
        (output, std::array::from_fn(|which| Tensor::stack(last.iter().map(|states| &states[which]), 0)))
    }
}
