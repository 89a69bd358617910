//! RNN, GRU and LSTM. The inputs of all steps are projected at once, and a loop does the rest.

use super::elementwise::hard_sigmoid;
use super::index::reversed;
use super::quantised::dynamic_product;
use super::{Call, Operator, along, dtype_of, lengths, several, typed_as};
use crate::error::{Result, ensure, fail};
use crate::file::proto::Kind;
use lanevm_graph::{Dim, Tensor, dims, import, nn};

macro_rules! attributes {
    ($own:literal) => {
        concat!("activation_alpha activation_beta activations clip direction hidden_size layout ", $own)
    };
}

pub(super) const OPERATORS: &[Operator] = &[
    several("RNN", 3..=6, attributes!(""), |c| run(c, Cell::Plain)),
    several("GRU", 3..=6, attributes!("linear_before_reset"), |c| {
        run(c, Cell::Gated { resets_last: c.flag("linear_before_reset", false)? })
    }),
    several("LSTM", 3..=8, attributes!("input_forget"), |c| {
        run(c, Cell::Long { coupled: c.flag("input_forget", false)? })
    }),
];

/// An LSTM whose weights are bytes, `[direction, inputs, gates * hidden]`. Their scales and zero points follow the usual inputs.
pub(super) const QUANTISED: &[Operator] = &[several("DynamicQuantizeLSTM", 3..=12, attributes!("input_forget"), |c| {
    (8..12).try_for_each(|position| c.needed(position).map(drop))?;
    run(c, Cell::Long { coupled: c.flag("input_forget", false)? })
})];

/// `[inputs, gates * hidden]`
enum Matrix {
    Floats(Tensor),
    /// With a scale and a zero point. What it multiplies is rounded to bytes.
    Bytes([Tensor; 3]),
}

impl Matrix {
    /// The product of `x` with the columns that `choose` takes. Of bytes, all are needed.
    fn times(&self, x: &Tensor, choose: impl Fn(&Tensor) -> Tensor) -> Tensor {
        match self {
            Matrix::Floats(weights) => x.matmul(choose(weights)),
            Matrix::Bytes([weights, scale, zero_point]) => dynamic_product(x, weights, scale, Some(zero_point))
                .unwrap_or_else(|error| import::provided(x, &false.into(), &error.message)),
        }
    }
}

#[derive(Clone, Copy)]
enum Cell {
    Plain,
    Gated { resets_last: bool },
    Long { coupled: bool },
}

type Activation = Box<dyn Fn(&Tensor) -> Tensor>;

/// The activations of all directions. Each that has parameters takes the next from the lists of them.
fn activations(c: &Call, defaults: &[&str], directions: usize) -> Result<Vec<Activation>> {
    let names: Vec<String> = match c.attribute("activations", Kind::Strings)? {
        Some(given) => given.texts.iter().map(|name| String::from_utf8_lossy(name).to_lowercase()).collect(),
        None => defaults.repeat(directions).into_iter().map(String::from).collect(),
    };
    ensure!(names.len() >= defaults.len() * directions, Invalid, "it has too few activations");
    let mut alphas = c.floats("activation_alpha")?.unwrap_or_default().into_iter();
    let mut betas = c.floats("activation_beta")?.unwrap_or_default().into_iter();
    let activation = |name: &String| -> Result<Activation> {
        let (alpha, beta, function): (_, _, fn(&Tensor, f64, f64) -> Tensor) = match &**name {
            "relu" => (None, None, |x, _, _| x.relu()),
            "tanh" => (None, None, |x, _, _| x.tanh()),
            "sigmoid" => (None, None, |x, _, _| x.sigmoid()),
            "softsign" => (None, None, |x, _, _| x / (x.abs() + 1.0)),
            "softplus" => (None, None, |x, _, _| x.softplus()),
            "leakyrelu" => (Some(0.01), None, |x, alpha, _| x.leaky_relu(alpha)),
            "thresholdedrelu" => (Some(1.0), None, |x, alpha, _| x.greater(alpha).select(x, 0)),
            "elu" => (Some(1.0), None, |x, alpha, _| x.elu(alpha)),
            "affine" => (Some(1.0), Some(0.0), |x, alpha, beta| x * alpha + beta),
            "scaledtanh" => (Some(1.0), Some(1.0), |x, alpha, beta| (x * beta).tanh() * alpha),
            "hardsigmoid" => (Some(0.2), Some(0.5), hard_sigmoid),
            _ => fail!(Unsupported, "the activation `{name}` is not supported"),
        };
        let alpha = alpha.map_or(0.0, |default| alphas.next().unwrap_or(default));
        let beta = beta.map_or(0.0, |default| betas.next().unwrap_or(default));
        Ok(Box::new(move |x| function(x, alpha, beta)))
    };
    names.iter().map(activation).collect()
}

/// One direction of a layer.
struct Direction<'a> {
    cell: Cell,
    hidden: &'a Dim,
    recurrence: Matrix,
    recurrence_bias: Option<Tensor>,
    peepholes: Option<Tensor>,
    activations: &'a [Activation],
    clip: Option<f64>,
}

impl Direction<'_> {
    /// The part of `x` that belongs to `gates`.
    fn of(&self, x: &Tensor, gates: std::ops::Range<usize>) -> Tensor {
        x.index(lanevm_graph::ix![..., self.hidden * gates.start..self.hidden * gates.end])
    }

    fn gate(&self, activation: usize, x: Tensor) -> Tensor {
        self.activations[activation](&self.clip.map_or(x.clone(), |limit| x.clip(-limit, limit)))
    }

    fn recalled(&self, h: &Tensor, gates: std::ops::Range<usize>) -> Tensor {
        let product = self.recurrence.times(h, |all| self.of(all, gates.clone()));
        self.recurrence_bias.as_ref().map_or(product.clone(), |bias| product + self.of(bias, gates))
    }

    /// The next states, from the projected input `x`.
    fn step(&self, x: &Tensor, states: &[Tensor]) -> Vec<Tensor> {
        let h = &states[0];
        match self.cell {
            Cell::Plain => vec![self.gate(0, x + self.recalled(h, 0..1))],
            Cell::Gated { resets_last } => {
                let recalled = self.recalled(h, 0..2 + usize::from(resets_last));
                let [update, reset] =
                    [0, 1].map(|at| self.gate(0, self.of(x, at..at + 1) + self.of(&recalled, at..at + 1)));
                let old =
                    if resets_last { reset * self.of(&recalled, 2..3) } else { self.recalled(&(reset * h), 2..3) };
                vec![(1.0 - &update) * self.gate(1, self.of(x, 2..3) + old) + update * h]
            }
            Cell::Long { coupled } => {
                let all = x + self.recalled(h, 0..4);
                let peeping = |at: usize, memory: &Tensor| {
                    let own = self.of(&all, at..at + 1);
                    self.gate(
                        0,
                        self.peepholes.as_ref().map_or(own.clone(), |by| own + self.of(by, at..at + 1) * memory),
                    )
                };
                let input = peeping(0, &states[1]);
                let forget = if coupled { 1.0 - &input } else { peeping(2, &states[1]) };
                let memory = forget * &states[1] + input * self.gate(1, self.of(&all, 3..4));
                vec![peeping(1, &memory) * self.activations[2](&memory), memory]
            }
        }
    }
}

fn run(c: &Call, cell: Cell) -> Result<Vec<Tensor>> {
    let (gates, carried, defaults): (usize, usize, &[&str]) = match cell {
        Cell::Plain => (1, 1, &["tanh"]),
        Cell::Gated { .. } => (3, 1, &["sigmoid", "tanh"]),
        Cell::Long { .. } => (4, 2, &["sigmoid", "tanh", "tanh"]),
    };
    let backward: &[bool] = match c.word("direction", &["forward", "reverse", "bidirectional"])? {
        "forward" => &[false],
        "reverse" => &[true],
        _ => &[false, true],
    };
    let batch_first = c.flag("layout", false)?;
    let laid_out = |x: &Tensor| if batch_first { x.swapaxes(0, 1) } else { x.clone() };
    let (x, activations) = (laid_out(&c[0]), activations(c, defaults, backward.len())?);
    let ([steps, batch, width], has_bytes) = (lengths(&x)?, c.inputs.len() > 8);
    let hidden = &lengths::<3>(&c[2])?[2 - usize::from(has_bytes)];
    let (rows, counts) = (hidden * gates, c.input(4).map(|counts| counts.expand_dims(1)));
    let part = |input: usize, direction: usize, shape: &[Dim]| {
        c.input(input).map(|all| all.reshape([&Dim::from(backward.len())].into_iter().chain(shape)).index([direction]))
    };
    let x = match &counts {
        Some(counts) => {
            c.provided(&x, &(counts.greater_equal(0) & counts.less_equal(steps)), "a sequence's length is out of range")
        }
        None => x.clone(),
    };
    let mut results = vec![Vec::new(); 1 + carried];
    for (at, &backward) in backward.iter().enumerate() {
        let turned = |x: &Tensor| match &counts {
            _ if !backward => x.clone(),
            Some(counts) => reversed(x, 0, &counts.expand_dims(0)),
            None => x.flip(0),
        };
        let weights = |input: usize, inputs: &Dim| -> Result<Matrix> {
            let shape = if has_bytes { dims![inputs, &rows] } else { dims![&rows, inputs] };
            let weights = Call::required("a weight", part(input, at, &shape))?;
            let parameter = |offset: usize| along(&c[6 + 2 * input + offset], 0, at);
            Ok(match has_bytes {
                true => Matrix::Bytes([weights, parameter(0), parameter(1)]),
                false => Matrix::Floats(weights.transpose(..)),
            })
        };
        let (bias, projected) = (part(3, at, &dims![2, &rows]), weights(1, width)?.times(&x, Tensor::clone));
        let projected = turned(&bias.as_ref().map_or(projected.clone(), |bias| projected + bias.index([0])));
        let direction = Direction {
            cell,
            hidden,
            recurrence: weights(2, hidden)?,
            recurrence_bias: bias.map(|bias| bias.index([1])),
            peepholes: part(7, at, &[hidden * 3]),
            activations: &activations[at * defaults.len()..],
            clip: c.maybe_float("clip")?,
        };
        let zeros = Tensor::zeros(dtype_of(&x)?, [batch, hidden]);
        let initial = |input| c.input(input).map_or(zeros.clone(), |all| along(&laid_out(all), 0, at));
        let (last, outputs) = nn::recur(steps, &(5..5 + carried).map(initial).collect::<Vec<_>>(), |t, states| {
            let next = direction.step(&projected.index([t]), states);
            let Some(running) = counts.as_ref().map(|counts| t.less(counts)) else {
                return (next.clone(), next[..1].into());
            };
            (
                next.iter().zip(states).map(|(next, old)| running.select(next, old)).collect(),
                vec![running.select(&next[0], 0)],
            )
        });
        results.iter_mut().zip([turned(&outputs[0])].into_iter().chain(last)).for_each(|(all, own)| all.push(own));
    }
    let joined = |(output, parts): (usize, Vec<Tensor>)| match output {
        0 if batch_first => Tensor::stack(parts, 2).swapaxes(0, 1),
        0 => Tensor::stack(parts, 1),
        _ => laid_out(&Tensor::stack(parts, 0)),
    };
    Ok(results.into_iter().enumerate().map(joined).map(|result| typed_as(&result, &c[0])).collect())
}
