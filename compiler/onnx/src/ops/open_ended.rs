//! Loops whose number of steps only a launch can tell, or whose states change in shape.
//!
//! Such a loop is a `LOOP` with a `BREAK`, and carries the lengths that change as states of their own. The body is read
//! again until a step keeps all that has been assumed of the states: which sequences keep their length, which axes
//! keep theirs, and which of the others stay a fixed distance apart.

use super::branch::one_truth;
use super::carried::{common_form, contents, in_form, is_counted_since, refilled};
use super::control::{Body, is_true, may_change};
use super::shape::number;
use super::{Call, shape_of};
use crate::error::{Result, ensure, fail};
use crate::read::Value;
use lanevm_graph::{Dim, Tensor, import, nn};
use lanevm_isa::DType;
use std::collections::BTreeMap;

/// A position among the [`contents`] of the states, and an axis of that tensor.
type Axis = (usize, usize);

/// What is assumed of a loop's states.
struct States {
    /// Their first values, in the form that they have in every step.
    first: Vec<Value>,
    /// The axes that change, in groups that stay a fixed distance apart. The shortest of each comes first.
    groups: Vec<Vec<Axis>>,
}

struct Loop<'a> {
    c: &'a Call<'a>,
    body: &'a Body<'a>,
    most: Option<Dim>,
    starts: Tensor,
    states: &'a States,
    /// The contents of the first states.
    first: Vec<Tensor>,
    /// The positions of those that keep their shapes, and then of those that do not.
    order: [Vec<usize>; 2],
}

/// What one step shows.
enum Finding {
    /// The states were assumed to change less than they do.
    Revised(States),
    /// The loop's next states, and the last length of each group where that is known before the loop runs.
    Next(Vec<Tensor>, Vec<Option<Dim>>),
}

fn length(tensors: &[Tensor], (position, axis): Axis) -> &Dim {
    &tensors[position].shape().unwrap_or_default()[axis]
}

impl Loop<'_> {
    /// What the graph's loop carries for these `contents`: the condition, the length of each group, and the contents.
    fn carried(&self, proceeds: Tensor, contents: &[Tensor]) -> Vec<Tensor> {
        let lengths = self.states.groups.iter().map(|group| number(length(contents, group[0])));
        [proceeds]
            .into_iter()
            .chain(lengths)
            .chain(self.order.iter().flatten().map(|&at| contents[at].clone()))
            .collect()
    }

    /// The contents among what it carries.
    fn contents(&self, carried: &[Tensor]) -> Vec<Tensor> {
        let mut contents = self.first.clone();
        let placed = self.order.iter().flatten().zip(&carried[1 + self.states.groups.len()..]);
        placed.for_each(|(&at, x)| contents[at] = x.clone());
        contents
    }

    /// The shapes of `contents`, with another length for each group that has one.
    fn shapes(&self, contents: &[Tensor], lengths: impl IntoIterator<Item = Option<Dim>>) -> Vec<Vec<Dim>> {
        let mut shapes: Vec<Vec<Dim>> = contents.iter().map(|x| x.shape().unwrap_or_default().to_vec()).collect();
        for (group, least) in self.states.groups.iter().zip(lengths).filter_map(|(group, own)| Some((group, own?))) {
            for &own @ (position, axis) in group {
                shapes[position][axis] = &least + length(&self.first, own) - length(&self.first, group[0]);
            }
        }
        shapes
    }

    /// The groups for a step that turns `before` into `after`. They only ever split, or take in further axes.
    fn regrouped(&self, before: &[Tensor], after: &[Tensor]) -> Vec<Vec<Axis>> {
        let known =
            self.states.groups.iter().enumerate().flat_map(|(at, group)| group.iter().map(move |&own| (own, at)));
        let (known, mut groups): (BTreeMap<Axis, usize>, BTreeMap<_, Vec<_>>) = (known.collect(), BTreeMap::new());
        let axes = before
            .iter()
            .enumerate()
            .flat_map(|(at, x)| (0..x.shape().map_or(0, <[_]>::len)).map(move |axis| (at, axis)));
        for own in axes.filter(|own| known.contains_key(own) || may_change(length(before, *own), length(after, *own))) {
            let offset = length(&self.first, own).as_ref().offset();
            let moved = [&self.first, after].map(|tensors| (length(tensors, own) - offset as i64).as_ref().clone());
            groups.entry((known.get(&own), moved)).or_default().push((offset, own));
        }
        let sorted = |mut group: Vec<(i128, Axis)>| {
            group.sort_unstable();
            group.into_iter().map(|(_, own)| own).collect()
        };
        let mut groups: Vec<Vec<Axis>> = groups.into_values().map(sorted).collect();
        groups.sort_unstable();
        groups
    }

    /// Reads the step `number`, whose own counts are those from `first_count` on.
    fn step(&self, number: &Tensor, carried: &[Tensor], first_count: u64) -> Result<Finding> {
        let before = self.contents(carried);
        let states = refilled(&self.states.first, before.clone());
        let step = (self.body)(number, states.clone())?;
        let always_proceeds = is_true(&step.proceeds);
        ensure!(self.most.is_some() || !always_proceeds, Invalid, "it never ends");

        let what = "a step changes the rank or the type of a state, so the number of steps must be known";
        let forms = states.iter().zip(&step.states).map(|pair| common_form(pair.into(), first_count, what));
        let forms = forms.collect::<Result<Vec<_>>>()?;
        let in_forms = |values: &[Value]| -> Result<Vec<Value>> {
            values.iter().zip(&forms).map(|(value, form)| in_form(value, form.as_ref())).collect()
        };
        let present = states.iter().map(|state| if let Value::Packed(own) = state { Some(&own.form) } else { None });
        if !present.eq(forms.iter().map(Option::as_ref)) {
            return Ok(Finding::Revised(States { first: in_forms(&self.states.first)?, groups: Vec::new() }));
        }
        let mut after = contents(&in_forms(&step.states)?);
        after.iter().try_for_each(|x| shape_of(x).map(drop))?;
        let groups = self.regrouped(&before, &after);
        if groups != self.states.groups {
            return Ok(Finding::Revised(States { first: self.states.first.clone(), groups }));
        }

        let next = || groups.iter().map(|group| length(&after, group[0]).clone());
        let steps = self.most.as_ref().filter(|_| always_proceeds && is_true(&self.starts));
        let last = |(group, next): (&Vec<Axis>, Dim)| {
            let growth = next - length(&before, group[0]);
            let is_steady = !is_counted_since(&growth, first_count) && growth.as_ref().is_never_negative();
            steps.filter(|_| is_steady).map(|steps| steps * growth + length(&self.first, group[0]))
        };
        let (last, shapes) = (groups.iter().zip(next()).map(last).collect(), self.shapes(&before, next().map(Some)));
        fit(&mut after, &shapes);
        // A loop of one step would be a branch, which has its own rules for what it captures.
        let is_single = self.most.as_ref().is_some_and(|most| most.size() == Some(1));
        let proceeds = if is_single { Tensor::zeros(DType::Bool, [0; 0]) } else { one_truth(&step.proceeds)? };
        Ok(Finding::Next(self.carried(proceeds, &after), last))
    }

    /// The last states. If they change more than has been assumed, it fails, and says how they do in `revised`.
    fn run(&self, revised: &mut Option<States>) -> Result<Vec<Value>> {
        let (counts, mut found) = (&self.c.scope.facts.counts, None);
        let carried = self.carried(self.starts.clone(), &self.first);
        let shapes = |carried: &[Tensor]| {
            let lengths = carried[1..=self.states.groups.len()].iter().map(|own| self.c.scope.facts.length(own).ok());
            let shapes = self.shapes(&self.first, lengths);
            self.order[1].iter().map(|&at| shapes[at].clone()).collect()
        };
        let most =
            self.most.clone().map_or(i64::MAX.into(), |most| if most.size() == Some(1) { 2.into() } else { most });
        let last = counts.apart(|first_count| {
            nn::recur_resizing(
                &nn::Looping::new(),
                &most,
                carried.split_at(carried.len() - self.order[1].len()).into(),
                shapes,
                |number, carried| match found.insert(counts.apart(|_| self.step(number, carried, first_count))) {
                    Ok(Finding::Next(next, _)) => std::mem::take(next),
                    _ => Vec::new(),
                },
            )
        });
        let known = match found.transpose()? {
            Some(Finding::Revised(states)) => {
                *revised = Some(states);
                fail!(Shape, "its states change")
            }
            Some(Finding::Next(_, known)) => known,
            None => Vec::new(),
        };
        let mut last = self.contents(&last.map_err(|error| crate::Error::from(&error))?);
        let shapes = self.shapes(&last, known);
        fit(&mut last, &shapes);
        Ok(refilled(&self.states.first, last))
    }
}

fn fit(tensors: &mut [Tensor], shapes: &[Vec<Dim>]) {
    let unlike = tensors.iter_mut().zip(shapes).filter(|(x, shape)| x.shape() != Some(shape));
    unlike.for_each(|(x, shape)| *x = import::fit(x, shape));
}

/// The last states after at most `most` steps, or after none unless it `starts`. The outputs of `body` are ignored.
pub(super) fn open_ended(
    c: &Call,
    most: Option<Dim>,
    starts: &Tensor,
    first: &[Value],
    body: &Body<'_>,
) -> Result<Vec<Value>> {
    let (starts, mut states) = (one_truth(starts)?, States { first: first.to_vec(), groups: Vec::new() });
    loop {
        let (first, mut revised) = (contents(&states.first), None);
        let changes = |position: &usize| states.groups.iter().flatten().any(|own| own.0 == *position);
        let order = (0..first.len()).partition(|position| !changes(position)).into();
        let looped = Loop { c, body, most: most.clone(), starts: starts.clone(), states: &states, first, order };
        let outcome = c.scope.facts.tentatively(|| looped.run(&mut revised));
        match revised {
            Some(revised) => states = revised,
            None => return outcome,
        }
    }
}
