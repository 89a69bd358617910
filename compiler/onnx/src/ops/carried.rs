//! Values that a loop carries or a branch gives, as lists of tensors.

use super::packed::{Form, Packed};
use crate::error::{Result, ensure, fail};
use crate::read::Value;
use lanevm_graph::{Dim, Tensor};

/// Whether `length` has a count from this serial number on.
pub(super) fn is_counted_since(length: &Dim, first_count: u64) -> bool {
    length.as_ref().counts().iter().any(|count| count.serial >= first_count)
}

/// The sequence of one item or none that `value` is, if it may be an optional tensor.
fn optional_items(value: &Value) -> Option<Value> {
    match value {
        Value::Absent => Some(Value::Sequence([].into())),
        Value::Tensor(x) | Value::Half { rounded: x, .. } | Value::Narrow { bytes: x, .. } => {
            Some(Value::Sequence([x.clone()].into()))
        }
        Value::Packed(packed) if packed.form.is_optional => Some(value.clone()),
        Value::Sequence(_) | Value::Packed(_) => None,
    }
}

/// The form in which two sequences or optionals are to be packed, so that the same tensors can hold either. `None` for values that need
/// only the right lengths for that. No length that is counted from `first_count` on is shared by the items.
pub(super) fn common_form(pair: [&Value; 2], first_count: u64, what: &str) -> Result<Option<Form>> {
    let kind = |x: &Tensor| (x.dtype(), x.shape().map(<[_]>::len));
    let packed = |pair: [&Value; 2], is_optional: bool| {
        let mut form = Form::common(pair)?.map(|form| form.without(|length| is_counted_since(length, first_count)));
        form.iter_mut().for_each(|form| form.is_optional = is_optional);
        Ok(form)
    };
    match (pair, pair.map(optional_items)) {
        ([Value::Sequence(a), Value::Sequence(b)], _) if a.iter().map(kind).eq(b.iter().map(kind)) => Ok(None),
        ([a, b], _) if let (Ok(a), Ok(b)) = (a.tensor(), b.tensor()) => {
            ensure!(kind(a) == kind(b), Unknown, "{what}");
            Ok(None)
        }
        (_, [None, None]) => packed(pair, false),
        (_, [Some(a), Some(b)]) => packed([&a, &b], true),
        _ => fail!(Unknown, "{what}"),
    }
}

/// `value`, packed if there is a `form`.
pub(super) fn in_form(value: &Value, form: Option<&Form>) -> Result<Value> {
    form.map_or_else(
        || Ok(value.clone()),
        |form| form.pack(optional_items(value).as_ref().unwrap_or(value)).map(Value::Packed),
    )
}

/// All the tensors of `values`, with half floats rounded.
pub(super) fn contents(values: &[Value]) -> Vec<Tensor> {
    let own = |value: &Value| match value {
        Value::Tensor(x) | Value::Half { rounded: x, .. } | Value::Narrow { bytes: x, .. } => vec![x.clone()],
        Value::Sequence(items) => items.to_vec(),
        Value::Packed(packed) => packed.arrays.clone(),
        Value::Absent => Vec::new(),
    };
    values.iter().flat_map(own).collect()
}

/// `values` with other [`contents`].
pub(super) fn refilled(values: &[Value], tensors: Vec<Tensor>) -> Vec<Value> {
    const ENOUGH: &str = "there is a tensor for each of the contents";
    let mut tensors = tensors.into_iter();
    let refill = |value: &Value| match value {
        Value::Tensor(_) | Value::Half { .. } => tensors.next().expect(ENOUGH).into(),
        Value::Narrow { ty, .. } => Value::Narrow { bytes: tensors.next().expect(ENOUGH), ty: *ty, packed: None },
        Value::Sequence(items) => Value::Sequence(tensors.by_ref().take(items.len()).collect()),
        Value::Packed(Packed { form, arrays }) => {
            Value::Packed(Packed { form: form.clone(), arrays: tensors.by_ref().take(arrays.len()).collect() })
        }
        Value::Absent => Value::Absent,
    };
    values.iter().map(refill).collect()
}
