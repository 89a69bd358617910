//! `Loop` and `Scan`.
//!
//! A loop becomes a `LOOP` if its steps are counted and alike. Otherwise it is unrolled, if its steps are few and are known
//! before the launch, and else it is [open-ended](super::open_ended).

use super::branch::branch;
use super::open_ended::open_ended;
use super::shape::number;
use super::{ANY, Call, Operator, position, shape_of, values};
use crate::Cause;
use crate::error::{Result, ensure, error, fail};
use crate::file::dtype;
use crate::file::proto::{Graph, ValueInfo};
use crate::read::Value;
use lanevm_graph::import::{self, Known, Leave};
use lanevm_graph::{Dim, Tensor, nn};
use lanevm_isa::DType;

/// The most steps of a loop that is unrolled.
const MAX_UNROLLED: usize = 1024;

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

impl Step {
    pub fn always_proceeds(&self) -> bool {
        let known = import::evaluate(&self.proceeds, Leave::None);
        matches!(known.as_deref(), Some([Known::Number(truth)]) if truth.bits() != 0)
    }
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
        ensure!(step.always_proceeds(), Unknown, "the number of steps must be known");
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

/// The last states and the stacked outputs, after at most `count` steps.
fn iterate(c: &Call, graph: &Graph, count: Option<Dim>, states: Vec<Value>, body: &Body<'_>) -> Result<Vec<Value>> {
    let facts = c.scope.facts;
    if let Some(results) = count.as_ref().and_then(|count| facts.tentatively(|| rolled(c, count, &states, body)).ok()) {
        return Ok(results.into_iter().map(Value::from).collect());
    }
    match facts.tentatively(|| unrolled(c, graph, count.clone(), states.clone(), body)) {
        Err(error) if error.cause == Cause::Unknown => open_ended(c, count, &always(), &states, body),
        outcome => outcome,
    }
}

/// The same with a copy of the body for each step.
fn unrolled(
    c: &Call,
    graph: &Graph,
    count: Option<Dim>,
    mut states: Vec<Value>,
    body: &Body<'_>,
) -> Result<Vec<Value>> {
    let count = count.map_or(Ok(i64::MAX), |count| c.scope.facts.pinned(&count))?;
    let mut outputs: Vec<Vec<Tensor>> = Vec::new();
    for number in 0..count {
        ensure!(outputs.len() < MAX_UNROLLED, Unknown, "it has too many steps to unroll");
        let step = body(&Tensor::full(DType::I64, [0; 0], number), states)?;
        outputs.push(tensors(&step.outputs)?);
        states = step.states;
        if number + 1 < count && !c.scope.facts.truth(&step.proceeds)? {
            break;
        }
    }
    let declared = &graph.outputs[graph.outputs.len().saturating_sub(c.outputs().saturating_sub(states.len()))..];
    let stacks = match outputs.first() {
        None => declared.iter().map(no_steps).collect::<Result<Vec<Tensor>>>()?,
        Some(first) => (0..first.len()).map(|at| Tensor::stack(outputs.iter().map(|step| &step[at]), 0)).collect(),
    };
    Ok(states.into_iter().chain(stacks.into_iter().map(Value::from)).collect())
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
        let mut outputs =
            c.scope.apply(graph, [number.clone().into(), always().into()].into_iter().chain(states).collect())?;
        let condition = first(&mut outputs, 1)?[0].tensor()?.clone();
        let proceeds = if c.input(1).is_some() { condition } else { always() };
        Ok(Step { proceeds, states: first(&mut outputs, carried)?, outputs })
    };
    match c.input(1).map_or(Ok(true), |starts| c.scope.facts.truth(starts)) {
        Ok(starts) => iterate(c, graph, if starts { count } else { Some(0.into()) }, states.to_vec(), &body),
        Err(error) if error.cause == Cause::Unknown => open_ended(c, count, c.needed(1)?, states, &body),
        Err(error) => Err(error),
    }
}

fn scan(c: &Call) -> Result<Vec<Value>> {
    if c.since(9) {
        return scan_once(c, tensors(&c.inputs)?, "scan_input_directions");
    }
    // In opset 8 everything has a batch axis in front.
    ensure!(c.input(0).is_none(), Unsupported, "sequences of different lengths are not supported");
    let batches = tensors(&c.inputs[1..])?;
    let Some(batch) = batches.first().and_then(|first| first.shape()?.first()) else { fail!(Shape, "it has no batch") };
    let outputs = rolled(c, batch, &[], &|sample, states| {
        let outputs = scan_once(c, batches.iter().map(|all| all.index([sample])).collect(), "directions")?;
        Ok(Step { proceeds: always(), states, outputs })
    })?;
    Ok(outputs.into_iter().map(Value::from).collect())
}

fn scan_once(c: &Call, mut inputs: Vec<Tensor>, directions: &str) -> Result<Vec<Value>> {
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
    let mut results =
        iterate(c, graph, Some(count), inputs.into_iter().map(Value::from).collect(), &|number, states| {
            let elements = sequences.iter().map(|sequence| sequence.index([number]).into());
            let mut outputs = c.scope.apply(graph, states.into_iter().chain(elements).collect())?;
            Ok(Step { proceeds: always(), states: first(&mut outputs, carried)?, outputs })
        })?;
    for (at, result) in results.iter_mut().skip(carried).enumerate() {
        let stacked = turned(result.tensor()?.clone(), "scan_output_directions", at)?;
        *result = stacked.moveaxis(0, axis(&stacked, "scan_output_axes", at)?).into();
    }
    Ok(results)
}
