//! Loops whose number of steps only a launch can tell.
//!
//! Such a loop is a `LOOP` with a `BREAK`. Its stacked outputs need their memory beforehand, so a loop that has any runs
//! twice: first only to count its steps. A state whose shape changes lies at the start of a vector, beside its lengths. A
//! loop that finds those vectors too short starts again with longer ones.

use super::branch::one_truth;
use super::control::{Body, always, may_change, tensors};
use super::shape::number;
use super::{Call, dtype_of, shape_of};
use crate::error::{Result, ensure, error};
use crate::read::Value;
use lanevm_graph::{Dim, Tensor, import, nn};

/// The vectors have room for this many times what the states have been found to need.
const GROWTH: i64 = 4;

/// The least that they have room for.
const LEAST_CAPACITY: i64 = 1024;

struct Loop<'a> {
    c: &'a Call<'a>,
    body: &'a Body<'a>,
    /// Whether it has a greatest number of steps.
    is_limited: bool,
    first: Vec<Tensor>,
    /// For each state, the axes whose lengths change.
    changing: Vec<Vec<usize>>,
    /// The lengths of each output, but for those that a step computes.
    outputs: Vec<Vec<Option<Dim>>>,
}

/// What one step gives.
struct Step {
    proceeds: Tensor,
    states: Vec<Tensor>,
    outputs: Vec<Tensor>,
    /// The counts from this serial number on are its own.
    first_count: u64,
}

/// The last states after `most` steps, or before the first at which the first state is false.
fn repeat_while(
    most: &Dim,
    states: &[Tensor],
    step: impl FnOnce(&Tensor, &[Tensor]) -> Result<Vec<Tensor>>,
) -> Result<Vec<Tensor>> {
    let mut failure = None;
    let last = nn::recur_while(most, states, |number, states| {
        step(number, states).map_err(|error| failure = Some(error)).unwrap_or_default()
    });
    failure.map_or_else(|| last.iter().try_for_each(|state| shape_of(state).map(drop)), Err).map(|()| last)
}

impl Loop<'_> {
    /// `states` in a form whose shapes do not change. One that has more than `capacity` elements is cut short.
    fn pack(&self, states: &[Tensor], capacity: &Dim) -> Result<Vec<Tensor>> {
        let mut packed = Vec::new();
        for (state, axes) in states.iter().zip(&self.changing) {
            let shape = shape_of(state)?;
            let padded = Tensor::concatenate([state.ravel(), Tensor::zeros(dtype_of(state)?, [capacity])], 0);
            packed.push(if axes.is_empty() { state.clone() } else { nn::leading(&padded, 0, capacity) });
            packed.extend(axes.iter().map(|&axis| number(&shape[axis])));
        }
        Ok(packed)
    }

    fn unpack(&self, mut packed: &[Tensor]) -> Result<Vec<Tensor>> {
        let state = |(first, axes): (&Tensor, &Vec<usize>)| {
            let (own, mut shape) = (&packed[..=axes.len()], shape_of(first)?.to_vec());
            packed = &packed[own.len()..];
            for (&axis, length) in axes.iter().zip(&own[1..]) {
                shape[axis] = self.c.scope.facts.length(length)?;
            }
            Ok(if axes.is_empty() {
                own[0].clone()
            } else {
                nn::leading(&own[0], 0, &import::product(&shape)).reshape(shape)
            })
        };
        self.first.iter().zip(&self.changing).map(state).collect()
    }

    /// The capacity that `states` need.
    fn needed(&self, states: &[Tensor]) -> Tensor {
        let changing = states.iter().zip(&self.changing).filter(|(_, axes)| !axes.is_empty());
        let sizes = changing.map(|(state, _)| number(&import::product(state.shape().unwrap_or_default())));
        sizes.fold(number(&0.into()), |most, size| most.maximum(size))
    }

    /// The states that `packed` holds, and what the step `number` makes of them.
    fn step(&self, number: &Tensor, packed: &[Tensor]) -> Result<(Vec<Tensor>, Step)> {
        self.c.scope.facts.counts.apart(|first_count| {
            let before = self.unpack(packed)?;
            let step = (self.body)(number, before.iter().cloned().map(Value::from).collect())?;
            ensure!(self.is_limited || !step.always_proceeds(), Invalid, "it never ends");
            let (states, outputs) = (tensors(&step.states)?, tensors(&step.outputs)?);
            for (before, after) in before.iter().zip(&states) {
                let keeps_rank = shape_of(before)?.len() == shape_of(after)?.len();
                ensure!(
                    keeps_rank,
                    Unknown,
                    "a step turns {before:?} into {after:?}, so the number of steps must be known"
                );
            }
            Ok((before, Step { proceeds: one_truth(&step.proceeds)?, states, outputs, first_count }))
        })
    }

    /// Reads the body in order to learn which lengths change. Says whether it found any that were not known to.
    fn survey(&mut self) -> Result<bool> {
        let capacity = self.c.scope.facts.length(&self.needed(&self.first))?;
        let (states, mut found) = ([vec![always()], self.pack(&self.first, &capacity)?].concat(), None);
        repeat_while(&0.into(), &states, |number, states| {
            found = Some(self.step(number, &states[1..])?);
            Ok(states.to_vec())
        })?;
        let (before, step) = found.expect("the body has been read");
        let fixed = |length: &Dim| {
            length.as_ref().counts().iter().all(|count| count.serial < step.first_count).then(|| length.clone())
        };
        self.outputs =
            step.outputs.iter().map(|x| Ok(shape_of(x)?.iter().map(fixed).collect())).collect::<Result<_>>()?;
        let known = self.changing.concat().len();
        for ((before, after), axes) in before.iter().zip(&step.states).zip(&mut self.changing) {
            let (before, after) = (shape_of(before)?, shape_of(after)?);
            *axes = (0..before.len())
                .filter(|axis| axes.contains(axis) || may_change(&before[*axis], &after[*axis]))
                .collect();
        }
        Ok(self.changing.concat().len() > known)
    }

    /// The number of lengths of outputs that a step computes.
    fn computed_lengths(&self) -> usize {
        self.outputs.iter().flatten().filter(|length| length.is_none()).count()
    }

    /// Runs the loop without its outputs, until it ends or its states outgrow `capacity`. Gives the capacity that they need
    /// then, the number of steps, the computed lengths of the last outputs, and the packed states.
    fn attempt(&self, most: &Dim, starts: &Tensor, capacity: &Dim) -> Result<Vec<Tensor>> {
        let carried =
            |proceeds: &Tensor, steps: Tensor, lengths: Vec<Tensor>, states: &[Tensor]| -> Result<Vec<Tensor>> {
                let needed = self.needed(states);
                let proceeds = proceeds & needed.less_equal(number(capacity));
                Ok([vec![proceeds, needed, steps], lengths, self.pack(states, capacity)?].concat())
            };
        let zero = number(&0.into());
        let first = carried(starts, zero.clone(), vec![zero; self.computed_lengths()], &self.first)?;
        let mut last = repeat_while(most, &first, |position, states| {
            let (_, step) = self.step(position, &states[3 + self.computed_lengths()..])?;
            let lengths = step.outputs.iter().flat_map(|x| x.shape().unwrap_or_default());
            let computed = lengths.zip(self.outputs.iter().flatten()).filter(|(_, fixed)| fixed.is_none());
            carried(&step.proceeds, position + 1, computed.map(|(length, _)| number(length)).collect(), &step.states)
        })?;
        Ok(last.split_off(1))
    }

    /// Makes attempts until the capacity suffices. Gives that, the number of steps and the computed lengths.
    fn search(&self, most: &Dim, starts: &Tensor) -> Result<Vec<Tensor>> {
        let (facts, found) = (self.c.scope.facts, 1 + self.computed_lengths());
        let capacity = (self.needed(&self.first) * GROWTH).maximum(LEAST_CAPACITY);
        let first = [vec![always(), capacity], vec![number(&0.into()); found]].concat();
        let mut last = repeat_while(&i64::MAX.into(), &first, |_, states| {
            let attempt = facts.counts.apart(|_| self.attempt(most, starts, &facts.length(&states[1])?))?;
            let (needed, is_short) = (&attempt[0], attempt[0].greater(&states[1]));
            let capacity = is_short.select(needed.minimum(i64::MAX / GROWTH) * GROWTH, &states[1]);
            Ok([&[is_short, capacity], &attempt[1..=found]].concat())
        })?;
        Ok(last.split_off(1))
    }

    /// The last states and the stacked outputs, given what a [search](Self::search) finds.
    fn finish(&self, found: &[Tensor]) -> Result<Vec<Tensor>> {
        let found = found.iter().map(|length| self.c.scope.facts.length(length)).collect::<Result<Vec<Dim>>>()?;
        let (capacity, steps, mut computed) = (&found[0], &found[1], found[2..].iter());
        let mut length = |fixed: &Option<Dim>| fixed.as_ref().or_else(|| computed.next()).cloned();
        let shapes: Vec<Vec<Dim>> =
            self.outputs.iter().map(|own| own.iter().filter_map(&mut length).collect()).collect();
        let step = |number: &Tensor, packed: &[Tensor]| -> Result<_> {
            let (_, step) = self.step(number, packed)?;
            let outputs = step.outputs.iter().zip(&shapes).map(|(x, shape)| import::fit(x, shape));
            Ok((self.pack(&step.states, capacity)?, outputs.collect()))
        };
        let mut failure = None;
        let (packed, stacks) = nn::recur(steps, &self.pack(&self.first, capacity)?, |number, packed| {
            step(number, packed).map_err(|error| failure = Some(error)).unwrap_or_default()
        });
        failure.map_or_else(|| Ok([self.unpack(&packed)?, stacks].concat()), Err)
    }
}

/// The last states and the stacked outputs, after at most `most` steps, or after none unless it `starts`.
pub(super) fn open_ended(
    c: &Call,
    most: Option<Dim>,
    starts: &Tensor,
    states: &[Value],
    body: &Body<'_>,
) -> Result<Vec<Value>> {
    let first =
        tensors(states).map_err(|_| error!(Unknown, "it carries a sequence, so its number of steps must be known"))?;
    let changing = vec![Vec::new(); first.len()];
    let mut looped = Loop { c, body, is_limited: most.is_some(), first, changing, outputs: Vec::new() };
    let (surveyed, captured) = c.scope.capturing(|| -> Result<()> {
        while looped.survey()? {}
        Ok(())
    });
    // A loop of one step is a branch, whose own checks must be told from those of what it captures.
    let starts = surveyed
        .and(one_truth(starts))
        .map(|starts| captured.iter().fold(starts, |x, outer| import::keeping(&x, outer)))?;
    let most = most.unwrap_or(i64::MAX.into());
    let results = if looped.changing.iter().any(|axes| !axes.is_empty()) {
        looped.finish(&looped.search(&most, &starts)?)?
    } else {
        let mut found = looped.attempt(&most, &starts, &0.into())?;
        let states = found.split_off(2 + looped.computed_lengths());
        if looped.outputs.is_empty() { states } else { looped.finish(&found)? }
    };
    Ok(results.into_iter().map(Value::from).collect())
}
