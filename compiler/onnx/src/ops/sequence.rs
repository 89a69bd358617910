//! Sequences and optionals. A sequence is a list of tensors while the model is read, or else it is [packed](super::packed).

use super::packed::Packed;
use super::shape::{concatenate, number, parts};
use super::{ANY, Call, Operator, position, shape_of, values};
use crate::Cause;
use crate::error::{Result, ensure, error, fail};
use crate::read::Value;
use lanevm_graph::{Dim, Tensor, import};
use lanevm_isa::DType;

/// The most tensors that one is split into.
const MAX_ITEMS: usize = 10_000;

const EMPTY_OPTIONAL: &str = "the optional is empty";

pub(super) const OPERATORS: &[Operator] = &[
    values("Identity", 1..=1, "", |c| Ok(c.inputs.clone())),
    values("SequenceEmpty", 0..=0, "dtype", |_| sequence(Vec::new())),
    values("SequenceConstruct", 1..=ANY, "", |c| sequence(c.alike(0)?.into_iter().cloned().collect())),
    values("SequenceLength", 1..=1, "", |c| match &c.inputs[0] {
        Value::Packed(packed) => tensor(number(&packed.count())),
        _ => tensor(number(&items(c)?.len().into())),
    }),
    values("SequenceAt", 2..=2, "", |c| match place(c, 1, false)? {
        Place::Known(items, place) => tensor(items[place].clone()),
        Place::Computed(packed, place) => tensor(packed.item(c, &place)?),
    }),
    values("SequenceErase", 1..=2, "", |c| match place(c, 1, false)? {
        Place::Known(items, place) => sequence([&items[..place], &items[place + 1..]].concat()),
        Place::Computed(packed, place) => {
            let place = c.scope.facts.length(&place)?;
            Ok(vec![Value::Packed(packed.spliced(c, Some([place.clone(), place + 1]), &[])?)])
        }
    }),
    values("SequenceInsert", 2..=3, "", insert),
    values("SplitToSequence", 1..=2, "axis keepdims", split),
    values("ConcatFromSequence", 1..=1, "axis new_axis", join),
    values("Optional", 0..=1, "type", |c| Ok(vec![c.inputs.first().cloned().unwrap_or(Value::Absent)])),
    values("OptionalHasElement", 0..=1, "", |c| match c.inputs.first() {
        Some(Value::Packed(packed)) if packed.form.is_optional => tensor(number(&packed.count()).greater(0)),
        other => tensor(Tensor::full(DType::Bool, [0; 0], !matches!(other, None | Some(Value::Absent)))),
    }),
    values("OptionalGetElement", 1..=1, "", |c| match &c.inputs[0] {
        Value::Absent => fail!(Invalid, "{EMPTY_OPTIONAL}"),
        Value::Packed(packed) if packed.form.is_optional => {
            let (first, message) = (number(&0.into()), format!("{}: {EMPTY_OPTIONAL}", c.title()));
            tensor(packed.item(c, &import::required(&first, &first.less(number(&packed.count())), &message))?)
        }
        _ => Ok(c.inputs.clone()),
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

/// A sequence, and a position that is in range.
enum Place<'a> {
    Known(&'a [Tensor], usize),
    Computed(Packed, Tensor),
}

/// The position that this input names, by default the last. It `may_follow` the last item.
fn place<'a>(c: &'a Call, input: usize, may_follow: bool) -> Result<Place<'a>> {
    if let Value::Sequence(items) = &c.inputs[0] {
        match c.input(input).map_or(Ok(-1), |place| c.integer(place)) {
            Ok(place) if may_follow && place == items.len() as i64 => return Ok(Place::Known(items, items.len())),
            Ok(place) => {
                let missing = |_| error!(Shape, "a sequence of {} has no position {place}", items.len());
                return Ok(Place::Known(items, position(place, items.len()).map_err(missing)?));
            }
            Err(error) if error.cause != Cause::Unknown => return Err(error),
            Err(_) => {}
        }
    }
    let (packed, place) = (Packed::of(&c.inputs[0])?, c.scalar(input)?.unwrap_or(number(&(-1).into())));
    let (place, count) = (place.astype(DType::I64), packed.count());
    let place = match may_follow {
        true => {
            let place = place.less(0).select(&place + number(&count), &place);
            let is_inside = place.greater_equal(0) & place.less_equal(number(&count));
            import::required(&place, &is_inside, &format!("{}: the position is outside the sequence", c.title()))
        }
        false => import::bounded(&place, &count, &c.title()),
    };
    Ok(Place::Computed(packed, place))
}

/// `items` with one more at the end.
pub(super) fn pushed(c: &Call, items: &Value, item: &Tensor) -> Result<Value> {
    let item = std::slice::from_ref(item);
    match items {
        Value::Packed(packed) => packed.spliced(c, None, item).map(Value::Packed),
        _ => Ok(sequence([items.sequence()?, item].concat())?.remove(0)),
    }
}

fn insert(c: &Call) -> Result<Vec<Value>> {
    let item = c.needed(1)?;
    if c.input(2).is_none() {
        return Ok(vec![pushed(c, &c.inputs[0], item)?]);
    } else if items(c).is_ok_and(<[_]>::is_empty)
        && c.integer(c.needed(2)?).is_err_and(|own| own.cause == Cause::Unknown)
    {
        return sequence(vec![c.provided(item, &c.needed(2)?.equal(0), "the position is outside the sequence")]);
    }
    match place(c, 2, true)? {
        Place::Known(items, place) => sequence([&items[..place], std::slice::from_ref(item), &items[place..]].concat()),
        Place::Computed(packed, place) => {
            let place = c.scope.facts.length(&place)?;
            Ok(vec![Value::Packed(packed.spliced(c, Some([place.clone(), place]), std::slice::from_ref(item))?)])
        }
    }
}

fn join(c: &Call) -> Result<Vec<Value>> {
    let (axis, is_new) = (Call::required("axis", c.maybe_int("axis")?)?, c.flag("new_axis", false)?);
    tensor(match &c.inputs[0] {
        Value::Packed(packed) if is_new => packed.stack(c)?.moveaxis(0, position(axis, packed.rank() + 1)? as isize),
        Value::Packed(packed) => packed.concatenate(c, position(axis, packed.rank())?)?,
        _ => match items(c)? {
            items @ [first, ..] if !is_new => {
                concatenate(&items.iter().collect::<Vec<_>>(), position(axis, shape_of(first)?.len())?)?
            }
            items => Tensor::stack(items, axis as isize),
        },
    })
}

fn split(c: &Call) -> Result<Vec<Value>> {
    let x = c.needed(0)?;
    let axis = c.axis(0)?;
    if let Some(sizes) = c.input(1).filter(|sizes| sizes.shape() != Some(&[])) {
        return sequence(parts(x, axis, &c.dims(sizes)?)?);
    }
    let each = c.input(1).map_or(Ok(1), |each| c.size(&c.dim(each)?))?;
    let keeps = c.input(1).is_some() || c.flag("keepdims", true)?;
    if each == 1 && c.shape()[axis].size().is_none_or(|length| length > MAX_ITEMS) && !c.scope.facts.wants_sizes_known()
    {
        let stack = x.moveaxis(axis as isize, 0);
        c.scope.facts.defer();
        return Ok(vec![Value::Packed(Packed::of_stack(if keeps {
            stack.expand_dims(axis as isize + 1)
        } else {
            stack
        })?)]);
    }
    let length = c.size(&c.shape()[axis])?;
    ensure!(each > 0 && length / each <= MAX_ITEMS, Shape, "parts of {each} do not make 1 to {MAX_ITEMS} items");
    let sizes: Vec<Dim> = (0..length).step_by(each).map(|start| each.min(length - start).into()).collect();
    sequence(
        parts(x, axis, &sizes)?
            .into_iter()
            .map(|part| if keeps { part } else { part.squeeze(axis as isize) })
            .collect(),
    )
}
