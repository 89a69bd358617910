//! `If`. A branch that is known to be taken is compiled in. Otherwise the program has both, and runs one.

use super::carried::{common_form, contents, in_form, is_counted_since, refilled};
use super::half::{is_half, unrounded};
use super::shape::number;
use super::{Call, dtype_of, shape_of};
use crate::Cause;
use crate::error::{Result, ensure};
use crate::read::Value;
use lanevm_graph::{Dim, Formula, Tensor, import, nn};
use lanevm_isa::DType;

/// One branch, as it has been read.
struct Side {
    values: Vec<Value>,
    /// What it takes from the graphs around it.
    captured: Vec<Tensor>,
    /// The counts from this serial number on are its own.
    first_count: u64,
    looping: nn::Looping,
}

fn apply(c: &Call, taken: bool) -> Result<Vec<Value>> {
    c.scope.apply(c.graph(if taken { "then_branch" } else { "else_branch" })?, &[], Vec::new())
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
            let looping = nn::Looping::new();
            let (values, captured) = c.scope.capturing(|| apply(c, taken));
            Ok(Side { values: values?, captured, first_count, looping })
        })
    }

    /// The contents of its values, with half floats unrounded.
    fn tensors(&self) -> Vec<Tensor> {
        contents(
            &self.values.iter().map(|value| unrounded(value).map_or(value.clone(), Value::from)).collect::<Vec<_>>(),
        )
    }

    /// Its values with other `tensors`, which are as [`Side::tensors`] gives them.
    fn refilled(&self, tensors: Vec<Tensor>) -> Result<Vec<Value>> {
        let rounded = |(value, own): (Value, &Value)| match (value, own.tensor()) {
            (Value::Tensor(wide), Ok(x)) if is_half(x) => Ok(Value::Half { rounded: wide.astype(dtype_of(x)?), wide }),
            (value, _) => Ok(value),
        };
        refilled(&self.values, tensors).into_iter().zip(&self.values).map(rounded).collect()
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
    side.refilled(side.tensors().iter().map(|x| c.provided(x, taken, message)).collect())
}

/// Each branch is a loop of one step or none, which replaces the results so far. What only it needs is computed only then.
fn either(c: &Call, taken: &[Tensor; 2], mut sides: [Side; 2]) -> Result<Vec<Value>> {
    let (facts, first_count) = (c.scope.facts, sides[0].first_count);
    let what = "its branches differ in the rank or type of a result, so the condition must be known";
    let [then, otherwise] = sides.each_mut().map(|side| &mut side.values);
    ensure!(then.len() == otherwise.len(), Unknown, "{what}");
    for (one, other) in then.iter_mut().zip(otherwise) {
        let form = common_form([one, other], first_count, what)?;
        (*one, *other) = (in_form(one, form.as_ref())?, in_form(other, form.as_ref())?);
    }
    let results = sides.each_ref().map(Side::tensors);
    let mut pairs: Vec<Vec<[&Dim; 2]>> = Vec::new();
    for (one, other) in results[0].iter().zip(&results[1]) {
        pairs.push(shape_of(one)?.iter().zip(shape_of(other)?).map(Into::into).collect());
    }
    // A length that a branch computes is one more of its results, and the arrays that have it get their memory inside.
    let is_computed = |pair: &[&Dim; 2]| pair.iter().any(|length| is_counted_since(length, first_count));
    let mut computed: Vec<[&Dim; 2]> = pairs.iter().flatten().copied().filter(is_computed).collect();
    computed.sort_by_key(|pair| pair.map(AsRef::<Formula>::as_ref));
    computed.dedup();
    let (resized, plain): (Vec<usize>, Vec<usize>) =
        (0..pairs.len()).partition(|&at| pairs[at].iter().any(is_computed));
    let shape = |position: usize, lengths: &[Dim]| -> Vec<Dim> {
        let length = |pair @ [one, other]: &[&Dim; 2]| match computed.iter().position(|own| own == pair) {
            Some(at) => lengths[at].clone(),
            None if one == other => (*one).clone(),
            None => counted(c, &taken[0].select(number(one), number(other))),
        };
        pairs[position].iter().map(length).collect()
    };
    let shapes = |states: &[Tensor]| {
        let lengths: Vec<Dim> = states[1..=computed.len()].iter().map(|length| counted(c, length)).collect();
        resized.iter().map(|&at| shape(at, &lengths)).collect()
    };
    let (order, none) = (|| plain.iter().chain(&resized).copied(), vec![Dim::from(0); computed.len()]);
    let blank = order().map(|at| Ok(Tensor::zeros(dtype_of(&results[0][at])?, shape(at, &none))));
    let mut states = none.iter().map(|length| Ok(number(length))).chain(blank).collect::<Result<Vec<Tensor>>>()?;
    for (position, side) in sides.iter().enumerate() {
        let condition = side.captured.iter().fold(taken[position].clone(), |x, outer| import::keeping(&x, outer));
        let lengths = computed.iter().map(|pair| number(pair[position]));
        let fitted = |at: usize| {
            let own: Vec<Dim> = computed.iter().map(|pair| pair[position].clone()).collect();
            import::fit(&results[position][at], &shape(at, &own))
        };
        states.insert(0, condition);
        let last = nn::recur_resizing(
            &side.looping,
            &1.into(),
            states.split_at(states.len() - resized.len()).into(),
            shapes,
            |_, states| [states[0].clone()].into_iter().chain(lengths).chain(order().map(fitted)).collect(),
        );
        states = last.map_err(|error| crate::Error::from(&error))?.split_off(1);
    }
    let mut chosen: Vec<(usize, Tensor)> = order().zip(states.split_off(computed.len())).collect();
    chosen.sort_by_key(|own| own.0);
    facts.count_node()?;
    sides[0].refilled(chosen.into_iter().map(|own| own.1).collect())
}

fn counted(c: &Call, length: &Tensor) -> Dim {
    c.scope.facts.length(length).expect("a length is an i64 of rank 0")
}
