//! `If`. A branch that is known to be taken is compiled in. Otherwise the program has both, and runs one.

use super::half::{is_half, unrounded};
use super::shape::number;
use super::{Call, dtype_of, shape_of};
use crate::Cause;
use crate::error::{Result, ensure, error};
use crate::read::Value;
use lanevm_graph::{Dim, Tensor, import, nn};
use lanevm_isa::DType;

/// One branch, as it has been read.
struct Side {
    values: Vec<Value>,
    /// What it takes from the graphs around it.
    captured: Vec<Tensor>,
    /// The counts from this serial number on are its own.
    first_count: u64,
}

fn apply(c: &Call, taken: bool) -> Result<Vec<Value>> {
    c.scope.apply(c.graph(if taken { "then_branch" } else { "else_branch" })?, Vec::new())
}

/// `condition` as a `bool` of rank 0.
pub(super) fn one_truth(condition: &Tensor) -> Result<Tensor> {
    let truth = condition.reshape([0; 0]);
    ensure!(truth.dtype() == Some(DType::Bool), Type, "a condition must be one bool, not {condition:?}");
    Ok(truth)
}

impl Side {
    fn read(c: &Call, taken: bool) -> Result<Side> {
        c.scope.facts.counts.apart(|first_count| {
            let (values, captured) = c.scope.capturing(|| apply(c, taken));
            Ok(Side { values: values?, captured, first_count })
        })
    }

    /// The tensors among its values, with half floats unrounded.
    fn tensors(&self) -> Vec<Tensor> {
        let own = |value: &Value| value.sequence().map_or_else(|_| Vec::from_iter(unrounded(value)), <[_]>::to_vec);
        self.values.iter().flat_map(own).collect()
    }

    /// Whether `length` is known only once this branch has run.
    fn computes(&self, length: &Dim) -> bool {
        length.as_ref().counts().iter().any(|count| count.serial >= self.first_count)
    }

    /// `new` if `taken` holds, and else `old`. What only `new` needs is computed only then.
    fn replace(&self, taken: &Tensor, old: Vec<Tensor>, new: Vec<Tensor>) -> Vec<Tensor> {
        let condition = self.captured.iter().fold(taken.clone(), |condition, outer| import::keeping(&condition, outer));
        let states = [vec![condition], old].concat();
        nn::recur_while(&1.into(), &states, |_, states| [vec![states[0].clone()], new].concat()).split_off(1)
    }
}

/// `values` with other `tensors`, which are as [`Side::tensors`] gives them.
fn refilled(values: &[Value], tensors: Vec<Tensor>) -> Result<Vec<Value>> {
    let mut tensors = tensors.into_iter();
    let mut next = || tensors.next().expect("there is a tensor for each that the values have");
    let refill = |value: &Value| {
        Ok(match value {
            Value::Absent => Value::Absent,
            Value::Sequence(items) => Value::Sequence(items.iter().map(|_| next()).collect()),
            Value::Tensor(x) | Value::Half { rounded: x, .. } if is_half(x) => {
                let wide = next();
                Value::Half { rounded: wide.astype(dtype_of(x)?), wide }
            }
            _ => next().into(),
        })
    };
    values.iter().map(refill).collect()
}

/// Whether one array can hold either value, once it has the right lengths.
fn are_alike((a, b): (&Value, &Value)) -> bool {
    let form = |x: &Tensor| (x.dtype(), x.shape().map(<[_]>::len));
    match (a, b) {
        (Value::Absent, Value::Absent) => true,
        (Value::Sequence(a), Value::Sequence(b)) => a.iter().map(form).eq(b.iter().map(form)),
        _ => a.tensor().is_ok_and(|a| b.tensor().is_ok_and(|b| form(a) == form(b))),
    }
}

pub(super) fn branch(c: &Call) -> Result<Vec<Value>> {
    let (facts, condition) = (c.scope.facts, c.needed(0)?);
    match facts.truth(condition) {
        Ok(taken) => return apply(c, taken),
        Err(error) if error.cause != Cause::Unknown => return Err(error),
        Err(_) => {}
    }
    let holds = one_truth(condition)?;
    let taken = [holds.clone(), !holds];
    let sides = [true, false].map(|taken| Side::read(c, taken));
    facts.count_node()?;
    match sides {
        [Ok(then), Ok(otherwise)] => either(c, &taken, [then, otherwise]),
        [Err(error), _] | [_, Err(error)] if error.cause == Cause::Unknown && !facts.knows_most() => Err(error),
        [Ok(side), Err(error)] => only(c, &side, &taken[0], &error.to_string()),
        [Err(error), Ok(side)] => only(c, &side, &taken[1], &error.to_string()),
        [Err(error), Err(_)] => Err(error),
    }
}

/// The values of `side`, provided that it is `taken`. The other has no meaning, and says why in `message`.
fn only(c: &Call, side: &Side, taken: &Tensor, message: &str) -> Result<Vec<Value>> {
    refilled(&side.values, side.tensors().iter().map(|x| c.provided(x, taken, message)).collect())
}

fn either(c: &Call, taken: &[Tensor; 2], mut sides: [Side; 2]) -> Result<Vec<Value>> {
    let [then, otherwise] = [0, 1].map(|side| &sides[side].values);
    if then.len() != otherwise.len() || !then.iter().zip(otherwise).all(are_alike) {
        return Err(error!(
            Unknown,
            "its branches differ in the rank or type of a result, so the condition must be known"
        ));
    }
    // The lengths of all results, one after another.
    let lengths = sides.each_ref().map(|side| -> Vec<Dim> {
        side.tensors().iter().flat_map(|x| x.shape().unwrap_or_default().to_vec()).collect()
    });
    let differing: Vec<usize> = (0..lengths[0].len()).filter(|&at| lengths[0][at] != lengths[1][at]).collect();
    let mut chosen: Vec<Tensor> = differing.iter().map(|_| number(&0.into())).collect();
    for (position, side) in sides.iter_mut().enumerate() {
        let own: Vec<Tensor> = differing.iter().map(|&at| number(&lengths[position][at])).collect();
        if differing.iter().any(|&at| side.computes(&lengths[position][at])) {
            // The results need their memory before the branch runs, so it runs once more, as far as their lengths.
            chosen = side.replace(&taken[position], chosen, own);
            *side = Side::read(c, position == 0)?;
        } else {
            chosen = own.iter().zip(&chosen).map(|(own, other)| taken[position].select(own, other)).collect();
        }
    }
    let [mut lengths, _] = lengths;
    for (&at, length) in differing.iter().zip(&chosen) {
        lengths[at] = c.scope.facts.length(length)?;
    }
    let mut lengths = lengths.into_iter();
    let blank = |x: &Tensor| Ok(Tensor::zeros(dtype_of(x)?, lengths.by_ref().take(shape_of(x)?.len())));
    let blank = sides[0].tensors().iter().map(blank).collect::<Result<Vec<Tensor>>>()?;
    let results = sides.iter().zip(taken).fold(blank, |old, (side, taken)| side.replace(taken, old, side.tensors()));
    refilled(&sides[0].values, results)
}
