//! Carries a place through views and reshapes, with no division wherever the loops allow that.

use super::{Revision, Stager};
use crate::place::{Linear, ORIGIN, Place, Subscript, Value, Variable, joins_next};
use lanevm_graph::{Affine, Dim, Formula};
use lanevm_isa::{MAX_RANK, Op};
use std::ops::Range;

fn is_unit(dim: &Dim) -> bool {
    dim.size() == Some(1)
}

fn volume(dims: &[Dim]) -> Formula {
    Formula::product(dims.iter().map(Dim::as_ref))
}

/// The runs of axes that share one subscript.
fn runs(place: &Place, rank: usize) -> impl Iterator<Item = Range<usize>> {
    let heads = (0..rank).filter(|&axis| place[axis] != Subscript::JOINED);
    heads.map(move |head| head..(head..rank).find(|&axis| !joins_next(place, axis)).map_or(rank, |last| last + 1))
}

/// The run that `axis` is in.
pub(super) fn run_of(place: &Place, rank: usize, axis: usize) -> Range<usize> {
    runs(place, rank).find(|run| run.contains(&axis)).unwrap_or(axis..axis + 1)
}

/// Makes `subscript` that of all `axes` together.
pub(super) fn share(shape: &[Dim], axes: Range<usize>, subscript: Subscript, place: &mut Place) {
    place[axes.clone()].fill(Subscript::ZERO);
    let mut long = axes.filter(|&axis| !is_unit(&shape[axis]));
    let Some(first) = long.next() else { return };
    place[first..=long.next_back().unwrap_or(first)].fill(Subscript::JOINED);
    place[first] = subscript;
}

/// The smallest groups of axes, in `new` and in `old`, that hold the same elements.
fn groups(new: &[Dim], old: &[Dim], place: &Place) -> Vec<[Range<usize>; 2]> {
    let (mut groups, mut from) = (Vec::new(), [0, 0]);
    for run in runs(place, new.len()).filter(|run| run.end < new.len()) {
        let own = volume(&new[from[0]..run.end]);
        if let Some(end) = (from[1]..=old.len()).find(|&end| volume(&old[from[1]..end]) == own) {
            groups.push([from[0]..run.end, from[1]..end]);
            from = [run.end, end];
        }
    }
    groups.push([from[0]..new.len(), from[1]..old.len()]);
    groups
}

impl Stager<'_> {
    /// The place in the shape `old` of the element that is at `place` in `new`.
    pub(super) fn reshaped(&mut self, new: &[Dim], old: &[Dim], place: &Place) -> Place {
        let mut source = ORIGIN;
        for [from, to] in groups(new, old, place) {
            let own = runs(place, new.len()).filter(|run| from.contains(&run.start));
            let flat = own.fold(Linear::default(), |outer, run| {
                self.subscripts[place[run.start]].clone().plus(&outer, &volume(&new[run]))
            });
            share(old, to, self.subscripts.intern(flat), &mut source);
        }
        source
    }

    /// The place in the shape `old` of the element that is at `place` in a view of shape `new`.
    pub(super) fn viewed(
        &mut self,
        new: &[Dim],
        old: &[Dim],
        view: &[Affine],
        mut place: Place,
    ) -> Result<Place, Revision> {
        let mut source = ORIGIN;
        for run in runs(&{ place }, new.len()).filter(|run| run.len() > 1) {
            let follows = |&axis: &usize| view[axis].steps.iter().any(|step| run.contains(&step.0.into()));
            let followers: Vec<usize> = (0..old.len()).filter(follows).collect();
            let (Some(&first), Some(&last)) = (followers.first(), followers.last()) else { continue };
            // The axes stay joined if the view leaves them as they are, or only moves along the first.
            let long = |dims: &[Dim], axes: Range<usize>| -> Vec<usize> {
                axes.filter(|&axis| !is_unit(&dims[axis])).collect()
            };
            let (own, theirs) = (long(new, run.clone()), long(old, first..last + 1));
            let whole = |(&own, &theirs): (&usize, &usize)| {
                view[theirs].steps[..] == [(own as u8, 1)]
                    && (theirs == first || (new[own] == old[theirs] && view[theirs].start.size() == Some(0)))
            };
            if own.len() == theirs.len() && theirs[0] == first && own.iter().zip(&theirs).all(whole) {
                source[first + 1..=last].fill(Subscript::JOINED);
            } else {
                self.separate(new, run, &mut place)?;
            }
        }
        for run in runs(&{ source }, old.len()).filter(|run| !is_unit(&old[run.start])) {
            let Affine { start, steps } = &view[run.start];
            source[run.start] = match steps[..] {
                [(axis, 1)] if start.size() == Some(0) => place[usize::from(axis)],
                _ => {
                    let start = Linear::from(start.as_ref() * &volume(&old[run.start + 1..run.end]));
                    let moved = steps.iter().fold(start, |sum, &(axis, step)| {
                        sum.plus(&self.subscripts[place[usize::from(axis)]], &step.into())
                    });
                    self.subscripts.intern(moved)
                }
            };
        }
        Ok(source)
    }

    /// Gives `axis` a subscript of its own.
    pub(super) fn isolate(&mut self, shape: &[Dim], axis: usize, place: &mut Place) -> Result<(), Revision> {
        self.separate(shape, run_of(place, shape.len(), axis), place)
    }

    /// Gives every axis a subscript of its own.
    pub(super) fn separate_all(&mut self, shape: &[Dim], place: &mut Place) -> Result<(), Revision> {
        runs(&{ *place }, shape.len()).try_for_each(|run| self.separate(shape, run, place))
    }

    /// Gives each axis of `run`, which share one subscript, its own.
    fn separate(&mut self, shape: &[Dim], run: Range<usize>, place: &mut Place) -> Result<(), Revision> {
        for axis in (run.start + 1..run.end).rev() {
            [place[run.start], place[axis]] = self.divide(place[run.start], shape[axis].as_ref())?;
        }
        Ok(())
    }

    /// The quotient and the remainder.
    fn divide(&mut self, dividend: Subscript, divisor: &Formula) -> Result<[Subscript; 2], Revision> {
        let Linear { offset, terms } = self.subscripts[dividend].clone();
        let (mut quotient, mut rest) = (Linear::default(), Linear::from(offset));
        for (variable, multiple) in terms {
            match multiple.exact_div(divisor) {
                Some(whole) => quotient.terms.push((variable, whole)),
                None => rest.terms.push((variable, multiple)),
            }
        }
        if let Some([least, greatest]) = self.range(&rest) {
            let numbers = least.as_constant().is_some() && divisor.as_constant().is_some_and(|divisor| divisor > 0);
            let whole = if numbers { least.floor_div(divisor) } else { least.exact_div(divisor).unwrap_or_default() };
            let base = &whole * divisor;
            if (&least - &base).is_never_negative()
                && (&(&(&base + divisor) - &greatest) - &1.into()).is_never_negative()
            {
                (quotient.offset, rest.offset) = (whole, &rest.offset - &base);
                return Ok([quotient, rest].map(|part| self.subscripts.intern(part)));
            }
        }
        if let Some(revision) =
            rest.terms.iter().find_map(|(variable, multiple)| self.factoring(*variable, multiple, divisor))
        {
            return Err(revision);
        }
        let divisor = self.subscripts.intern(divisor.clone());
        Ok([Op::Div, Op::Rem].map(|op| self.subscripts.intern(Variable::Value(Value::Divided(op, dividend, divisor)))))
    }

    /// The change after which `multiple * variable` is a multiple of `divisor`, plus less than one.
    fn factoring(&self, variable: Variable, multiple: &Formula, divisor: &Formula) -> Option<Revision> {
        let Variable::Index(depth) = variable else { return None };
        let (length, free) = &self.region.loops[depth];
        let inner = divisor.exact_div(multiple)?;
        let inner = if (-&inner).is_never_negative() { -&inner } else { inner };
        let proper =
            [&inner, &length.exact_div(&inner)?].iter().all(|part| part.as_constant().is_none_or(|part| part > 1));
        // Under a negative multiple, both loops would have a negative length.
        let positive = inner == *divisor || inner.is_never_negative();
        (*free && proper && positive && self.region.loops.len() < MAX_RANK).then_some(Revision::Factor { depth, inner })
    }

    /// The least and greatest value, if the variables' are known.
    fn range(&self, linear: &Linear) -> Option<[Formula; 2]> {
        linear.terms.iter().try_fold(
            [linear.offset.clone(), linear.offset.clone()],
            |[least, greatest], (variable, multiple)| {
                let length = match variable {
                    Variable::Index(depth) => &self.region.loops[*depth].0,
                    Variable::Value(Value::Divided(Op::Rem, _, divisor)) => &self.subscripts[*divisor].offset,
                    Variable::Value(_) => return None,
                };
                let reach = multiple * &(length - &1.into());
                if multiple.is_never_negative() {
                    Some([least, &greatest + &reach])
                } else {
                    (-multiple).is_never_negative().then(|| [&least + &reach, greatest])
                }
            },
        )
    }
}
