//! `Loop` and `Scan`.
//!
//! A loop becomes a plain `LOOP` if its steps are counted and alike, and otherwise an [open-ended](super::open_ended) one.
//! Only if that cannot hold its states, as when their rank changes, is it unrolled.

use super::branch::branch;
use super::open_ended::open_ended;
use super::packed::Packed;
use super::sequence::pushed;
use super::shape::number;
use super::{ANY, Call, Operator, position, shape_of, values};
use crate::Cause;
use crate::error::{Result, ensure, error, fail};
use crate::file::dtype;
use crate::file::proto::ValueInfo;
use crate::read::Value;
use lanevm_graph::import::{self, Known, Leave};
use lanevm_graph::{Dim, Tensor, nn};
use lanevm_isa::DType;

/// The most steps of a loop that is unrolled only in order to know the sizes of its results.
const MOST_FOR_SIZES: usize = 1024;

pub(super) const OPERATORS: &[Operator] = &[
    values("If", 1..=1, "then_branch else_branch", branch),
    values("Loop", 0..=ANY, "body", repeat),
    values(
        "Scan",
        1..=ANY,
        "body directions num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions",
        scan,
    ),
];

/// What one step gives.
pub(super) struct Step {
    /// Whether there is another.
    pub proceeds: Tensor,
    pub states: Vec<Value>,
    pub outputs: Vec<Value>,
}

/// Whether `condition` is true in every launch.
pub(super) fn is_true(condition: &Tensor) -> bool {
    let known = import::evaluate(condition, Leave::None);
    matches!(known.as_deref(), Some([Known::Number(truth)]) if truth.bits() != 0)
}

/// Whether a state's length may be `before` in one step and `after` in the next.
pub(super) fn may_change(before: &Dim, after: &Dim) -> bool {
    let from_data = || before.as_ref().depends_on_data() || after.as_ref().depends_on_data();
    import::equal(before, after).map_or_else(from_data, |equal| !equal)
}

/// Makes a step from its number and the states.
pub(super) type Body<'a> = dyn Fn(&Tensor, Vec<Value>) -> Result<Step> + 'a;

pub(super) fn tensors(values: &[Value]) -> Result<Vec<Tensor>> {
    values.iter().map(|value| value.tensor().cloned()).collect()
}

pub(super) fn always() -> Tensor {
    Tensor::ones(DType::Bool, [0; 0])
}

/// The last states and the stacked outputs, by a `LOOP`.
fn rolled(c: &Call, count: &Dim, states: &[Value], body: &Body<'_>) -> Result<Vec<Tensor>> {
    let mut failure = None;
    let step = |number: &Tensor, states: &[Tensor]| -> Result<_> {
        let step = c.scope.facts.counts.apart(|_| body(number, states.iter().cloned().map(Value::from).collect()))?;
        ensure!(is_true(&step.proceeds), Unknown, "the number of steps must be known");
        let next = tensors(&step.states)?;
        for (state, next) in states.iter().zip(&next) {
            let changes = shape_of(state)?.iter().zip(shape_of(next)?).any(|(before, after)| may_change(before, after));
            ensure!(!changes, Shape, "a step turns {state:?} into {next:?}");
        }
        Ok((next, tensors(&step.outputs)?))
    };
    let results = tensors(states).map(|states| {
        nn::recur(count, &states, |number, states| {
            step(number, states).map_err(|error| failure = Some(error)).unwrap_or_default()
        })
    });
    let results = failure.map_or(results, Err).map(|(last, outputs)| [last, outputs].concat())?;
    results.iter().try_for_each(|result| shape_of(result).map(drop))?;
    Ok(results)
}

/// The stack of no outputs, whose type and lengths only a declaration can tell.
fn no_steps(info: &ValueInfo) -> Result<Tensor> {
    let declared = info.ty.as_ref().and_then(|ty| ty.tensor.as_ref());
    let declared =
        declared.ok_or_else(|| error!(Invalid, "there is no step, and `{}` has no declared type", info.name))?;
    let lengths = declared.shape.iter().flat_map(|shape| &shape.dims).map(|dim| dim.size.unwrap_or(0));
    Ok(Tensor::zeros(dtype(declared.element)?, [0].into_iter().chain(lengths)))
}

struct Loop<'a> {
    c: &'a Call<'a>,
    /// The most steps.
    count: Option<Dim>,
    first: &'a [Value],
    /// The outputs of a step.
    declared: &'a [ValueInfo],
    body: &'a Body<'a>,
}

/// Each method gives the last states and the stacked outputs.
impl Loop<'_> {
    fn run(&self) -> Result<Vec<Value>> {
        let Loop { c, count, first, body, .. } = self;
        let facts = c.scope.facts;
        if let Some(results) = count.as_ref().and_then(|count| facts.tentatively(|| rolled(c, count, first, body)).ok())
        {
            return Ok(results.into_iter().map(Value::from).collect());
        } else if count.as_ref().is_some_and(|count| count.size() == Some(0)) {
            return self.unrolled(0);
        } else if facts.wants_sizes_known()
            && let Ok(results) = facts.tentatively(|| self.unrolled(MOST_FOR_SIZES))
        {
            return Ok(results);
        } else if first.iter().any(|state| matches!(state, Value::Absent))
            && let Ok(results) = facts.tentatively(|| self.peeled())
        {
            return Ok(results);
        }
        self.open_ended(&always()).or_else(|error| {
            if error.cause == Cause::Invalid {
                return Err(error);
            }
            let others =
                facts.tentatively(|| self.peeled()).or_else(|_| facts.tentatively(|| self.unrolled(usize::MAX)));
            others.map_err(|later| if later.cause == Cause::Unknown { error } else { later })
        })
    }

    /// With no step unless it `starts`.
    fn open_ended(&self, starts: &Tensor) -> Result<Vec<Value>> {
        let none = self.declared.iter().map(|_| Value::Sequence([].into()));
        self.resumed(0, starts, &self.first.iter().cloned().chain(none).collect::<Vec<Value>>())
    }

    /// With the first step apart, which may give a state its rank or an optional its value.
    fn peeled(&self) -> Result<Vec<Value>> {
        let has_step = self.count.as_ref().is_none_or(|count| import::at_most(1, count) == Some(true));
        ensure!(has_step, Unknown, "it may have no step");
        let Step { proceeds, mut states, outputs } = (self.body)(&number(&0.into()), self.first.to_vec())?;
        states.extend(tensors(&outputs)?.into_iter().map(|output| Value::Sequence([output].into())));
        self.resumed(1, &proceeds, &states)
    }

    /// From the step `done` on. The `states` end with a sequence for each output so far.
    fn resumed(&self, done: usize, starts: &Tensor, states: &[Value]) -> Result<Vec<Value>> {
        let (c, carried) = (self.c, self.first.len());
        let mut last =
            open_ended(c, self.count.as_ref().map(|count| count - done), starts, states, &|number, mut states| {
                let earlier = states.split_off(carried);
                let mut step = (self.body)(&(number + done), states)?;
                for (earlier, output) in earlier.iter().zip(std::mem::take(&mut step.outputs)) {
                    step.states.push(pushed(c, earlier, output.tensor()?)?);
                }
                Ok(step)
            })?;
        for outputs in &mut last[carried..] {
            *outputs = Packed::of(outputs)?.stack(c)?.into();
        }
        Ok(last)
    }

    /// With a copy of the body for each step, of which there may be `most`.
    fn unrolled(&self, most: usize) -> Result<Vec<Value>> {
        let (facts, mut states) = (self.c.scope.facts, self.first.to_vec());
        let count = self.count.as_ref().map_or(Ok(i64::MAX), |count| facts.pinned(count))?;
        let mut outputs: Vec<Vec<Tensor>> = Vec::new();
        for done in 0..count {
            ensure!(outputs.len() < most, Unknown, "it has too many steps to unroll");
            let step = (self.body)(&number(&done.into()), states)?;
            outputs.push(tensors(&step.outputs)?);
            states = step.states;
            if done + 1 < count && !facts.truth(&step.proceeds)? {
                break;
            }
        }
        let stacks = match outputs.first() {
            None => self.declared.iter().map(no_steps).collect::<Result<Vec<Tensor>>>()?,
            Some(first) => (0..first.len()).map(|at| Tensor::stack(outputs.iter().map(|step| &step[at]), 0)).collect(),
        };
        Ok(states.into_iter().chain(stacks.into_iter().map(Value::from)).collect())
    }
}

/// Takes the first `count` of `results` out.
fn first(results: &mut Vec<Value>, count: usize) -> Result<Vec<Value>> {
    ensure!(results.len() >= count, Invalid, "its body has too few outputs");
    Ok(results.drain(..count).collect())
}

fn repeat(c: &Call) -> Result<Vec<Value>> {
    let (graph, states) = (c.graph("body")?, c.inputs.get(2..).unwrap_or_default());
    let count = c.input(0).map(|count| c.dim(count).map(|count| import::greater(&count, 0))).transpose()?;
    let body = |number: &Tensor, states: Vec<Value>| {
        let carried = states.len();
        let inputs = [number.clone().into(), always().into()].into_iter().chain(states).collect();
        let mut outputs = c.scope.apply(graph, std::slice::from_ref(number), inputs)?;
        let condition = first(&mut outputs, 1)?[0].tensor()?.clone();
        // A `for` loop ignores its body's condition. Without a count, nothing else could end the loop.
        let proceeds = if c.input(1).is_none() && c.input(0).is_some() { always() } else { condition };
        Ok(Step { proceeds, states: first(&mut outputs, carried)?, outputs })
    };
    let looped = Loop {
        c,
        count,
        first: states,
        declared: graph.outputs.get(1 + states.len()..).unwrap_or_default(),
        body: &body,
    };
    match c.input(1).map_or(Ok(true), |starts| c.scope.facts.truth(starts)) {
        Ok(true) => looped.run(),
        Ok(false) => Loop { count: Some(0.into()), ..looped }.run(),
        Err(error) if error.cause == Cause::Unknown => looped.open_ended(c.needed(1)?),
        Err(error) => Err(error),
    }
}

fn scan(c: &Call) -> Result<Vec<Value>> {
    if c.since(9) {
        return scan_once(c, None, tensors(&c.inputs)?, "scan_input_directions");
    }
    // In opset 8 everything has a batch axis in front.
    ensure!(c.input(0).is_none(), Unsupported, "sequences of different lengths are not supported");
    let batches = tensors(&c.inputs[1..])?;
    let Some(batch) = batches.first().and_then(|first| first.shape()?.first()) else { fail!(Shape, "it has no batch") };
    let outputs = rolled(c, batch, &[], &|sample, states| {
        let outputs =
            scan_once(c, Some(sample), batches.iter().map(|all| all.index([sample])).collect(), "directions")?;
        Ok(Step { proceeds: always(), states, outputs })
    })?;
    Ok(outputs.into_iter().map(Value::from).collect())
}

/// `sample` is the position in the batch, if there is one.
fn scan_once(c: &Call, sample: Option<&Tensor>, mut inputs: Vec<Tensor>, directions: &str) -> Result<Vec<Value>> {
    let (graph, scanned) = (c.graph("body")?, c.count("num_scan_inputs", None)?);
    let Some(carried) = inputs.len().checked_sub(scanned) else { fail!(Invalid, "it has too few inputs") };
    let setting = |name: &str, at: usize| c.ints(name).map(|all| all.and_then(|all| all.get(at).copied()).unwrap_or(0));
    let turned =
        |x: Tensor, name: &str, at| -> Result<Tensor> { Ok(if setting(name, at)? == 0 { x } else { x.flip(0) }) };
    let axis = |x: &Tensor, name: &str, at| position(setting(name, at)?, shape_of(x)?.len()).map(usize::cast_signed);
    let sequence = |(at, x): (usize, Tensor)| turned(x.moveaxis(axis(&x, "scan_input_axes", at)?, 0), directions, at);
    let sequences = inputs.split_off(carried).into_iter().enumerate().map(sequence).collect::<Result<Vec<Tensor>>>()?;
    let count = shape_of(&sequences[0])?[0].clone();
    let fitted = |sequence: Tensor| {
        let length = &shape_of(&sequence)?[0];
        match import::equal(length, &count) {
            Some(true) => Ok(sequence.clone()),
            None if (length - &count).as_ref().depends_on_data() => {
                Ok(c.provided(&sequence, &number(length).equal(number(&count)), "its sequences differ in length"))
            }
            _ => fail!(Shape, "its sequences differ in length"),
        }
    };
    let sequences = sequences.into_iter().map(fitted).collect::<Result<Vec<Tensor>>>()?;
    let body = |number: &Tensor, states: Vec<Value>| {
        let steps: Vec<Tensor> = sample.into_iter().chain([number]).cloned().collect();
        let elements = sequences.iter().map(|sequence| sequence.index([number]).into());
        let mut outputs = c.scope.apply(graph, &steps, states.into_iter().chain(elements).collect())?;
        Ok(Step { proceeds: always(), states: first(&mut outputs, carried)?, outputs })
    };
    let (states, declared): (Vec<Value>, _) =
        (inputs.into_iter().map(Value::from).collect(), graph.outputs.get(carried..));
    let mut results =
        Loop { c, count: Some(count), first: &states, declared: declared.unwrap_or_default(), body: &body }.run()?;
    for (at, result) in results.iter_mut().skip(carried).enumerate() {
        let stacked = turned(result.tensor()?.clone(), "scan_output_directions", at)?;
        *result = stacked.moveaxis(0, axis(&stacked, "scan_output_axes", at)?).into();
    }
    Ok(results)
}
