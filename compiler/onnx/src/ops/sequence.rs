//! Sequences and optionals, which exist only while a model is read.

use super::shape::{concatenate, parts};
use super::{ANY, Call, Operator, position, shape_of, values};
use crate::error::{Result, ensure};
use crate::read::Value;
use lanevm_graph::{Dim, Tensor};
use lanevm_isa::DType;

/// The most tensors that one is split into.
const MAX_ITEMS: usize = 10_000;

pub(super) const OPERATORS: &[Operator] = &[
    values("Identity", 1..=1, "", |c| Ok(c.inputs.clone())),
    values("SequenceEmpty", 0..=0, "dtype", |_| sequence(Vec::new())),
    values("SequenceConstruct", 1..=ANY, "", |c| sequence(c.alike(0)?.into_iter().cloned().collect())),
    values("SequenceLength", 1..=1, "", |c| tensor(Tensor::full(DType::I64, [0; 0], items(c)?.len()))),
    values("SequenceAt", 2..=2, "", |c| tensor(items(c)?[place(c, 1)?].clone())),
    values("SequenceErase", 1..=2, "", |c| {
        let (items, place) = (items(c)?, place(c, 1)?);
        sequence([&items[..place], &items[place + 1..]].concat())
    }),
    values("SequenceInsert", 2..=3, "", |c| {
        let items = items(c)?;
        let at_end =
            c.input(2).map(|place| c.integer(place)).transpose()?.is_none_or(|place| place == items.len() as i64);
        let (before, after) = items.split_at(if at_end { items.len() } else { place(c, 2)? });
        sequence([before, &[c.needed(1)?.clone()], after].concat())
    }),
    values("SplitToSequence", 1..=2, "axis keepdims", split),
    values("ConcatFromSequence", 1..=1, "axis new_axis", |c| {
        let (items, axis) = (items(c)?, Call::required("axis", c.maybe_int("axis")?)?);
        match items.first().filter(|_| c.int("new_axis", 0).is_ok_and(|new| new == 0)) {
            Some(first) => {
                tensor(concatenate(&items.iter().collect::<Vec<_>>(), position(axis, shape_of(first)?.len())?)?)
            }
            None => tensor(Tensor::stack(items, axis as isize)),
        }
    }),
    values("Optional", 0..=1, "type", |c| Ok(vec![c.inputs.first().cloned().unwrap_or(Value::Absent)])),
    values("OptionalHasElement", 0..=1, "", |c| {
        tensor(Tensor::full(DType::Bool, [0; 0], !matches!(c.inputs.first(), None | Some(Value::Absent))))
    }),
    values("OptionalGetElement", 1..=1, "", |c| {
        ensure!(!matches!(c.inputs[0], Value::Absent), Invalid, "the optional is empty");
        Ok(c.inputs.clone())
    }),
];

fn tensor(x: Tensor) -> Result<Vec<Value>> {
    Ok(vec![x.into()])
}

fn sequence(items: Vec<Tensor>) -> Result<Vec<Value>> {
    lanevm_graph::Effort::add_parts(items.len());
    items.iter().try_for_each(|item| super::shape_of(item).map(drop))?;
    Ok(vec![Value::Sequence(items.into())])
}

fn items<'a>(c: &'a Call) -> Result<&'a [Tensor]> {
    c.inputs[0].sequence()
}

/// The item that this input names, by default the last.
fn place(c: &Call, input: usize) -> Result<usize> {
    let (place, count) = (c.input(input).map_or(Ok(-1), |place| c.integer(place))?, items(c)?.len());
    position(place, count).map_err(|_| crate::error::error!(Shape, "a sequence of {count} has no position {place}"))
}

fn split(c: &Call) -> Result<Vec<Value>> {
    let x = c.needed(0)?;
    let axis = c.axis(0)?;
    if let Some(sizes) = c.input(1).filter(|sizes| sizes.shape() != Some(&[])) {
        return sequence(parts(x, axis, &c.dims(sizes)?)?);
    }
    let (length, each) = (c.size(&c.shape()[axis])?, c.input(1).map_or(Ok(1), |each| c.size(&c.dim(each)?))?);
    ensure!(each > 0 && length / each <= MAX_ITEMS, Shape, "parts of {each} do not make 1 to {MAX_ITEMS} items");
    let sizes: Vec<Dim> = (0..length).step_by(each).map(|start| each.min(length - start).into()).collect();
    let keeps = c.input(1).is_some() || c.flag("keepdims", true)?;
    sequence(
        parts(x, axis, &sizes)?
            .into_iter()
            .map(|part| if keeps { part } else { part.squeeze(axis as isize) })
            .collect(),
    )
}
