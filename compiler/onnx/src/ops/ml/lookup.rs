//! Maps the elements of a tensor through a constant dictionary.

use super::from_bits;
use lanevm_graph::Tensor;
use lanevm_isa::{DType, Scalar, Type};
use std::cmp::Ordering;

/// Up to this many keys are compared one after another, which is quicker than a look-up in memory.
const FEW_KEYS: usize = 8;

/// Whole keys get a table with an entry for each number in their range, if that is at most this many for each key.
const MAX_SPARSITY: f64 = 16.0;

/// All whole numbers up to this size are exact in `f32`.
const MAX_WHOLE: f64 = (1 << 24) as f64;

fn order(a: Scalar, b: Scalar) -> Ordering {
    match a.ty().is_integer() {
        true => a.to_i128().cmp(&b.to_i128()),
        false => a.to_f64().partial_cmp(&b.to_f64()).unwrap_or(Ordering::Equal),
    }
}

fn vector(ty: Type, count: usize, elements: impl Iterator<Item = Scalar>) -> Tensor {
    from_bits(ty.into(), &[count], elements.map(Scalar::bits))
}

fn number(value: Scalar) -> Tensor {
    from_bits(value.ty().into(), &[], [value.bits()])
}

/// For each element of `x`, the value of the first of `entries` that has it as its key, or else `default`. The keys have
/// the type of `x`, and the values that of `default`. A NaN matches a NaN.
pub(super) fn look_up(x: &Tensor, mut entries: Vec<(Scalar, Scalar)>, default: Scalar) -> Tensor {
    let of_nan = entries.iter().find(|entry| entry.0.to_f64().is_nan()).map(|entry| entry.1);
    entries.retain(|entry| !entry.0.to_f64().is_nan());
    entries.sort_by(|a, b| order(a.0, b.0));
    entries.dedup_by(|a, b| order(a.0, b.0).is_eq());
    let absent = number(default).broadcast_to(x.shape().unwrap_or_default());
    let absent = of_nan.map_or(absent.clone(), |value| x.isnan().select(number(value), absent));
    if entries.len() <= FEW_KEYS {
        return entries.iter().fold(absent, |rest, &(key, value)| x.equal(number(key)).select(number(value), rest));
    }
    let (count, key_type) = (entries.len(), entries[0].0.ty());
    let [least, most] = [0, count - 1].map(|at| entries[at].0.to_f64());
    let is_dense = most - least < MAX_SPARSITY * count as f64 && least.abs().max(most.abs()) <= MAX_WHOLE;
    if is_dense && entries.iter().all(|entry| entry.0.to_f64().fract() == 0.0) {
        let mut table = vec![default; (most - least) as usize + 1];
        entries.iter().for_each(|(key, value)| table[(key.to_f64() - least) as usize] = *value);
        let whole = x.clip(least as i64, most as i64).astype(DType::I32).clip(least as i64, most as i64);
        let found = vector(default.ty(), table.len(), table.into_iter()).take(&whole - least as i64, 0);
        return whole.astype(key_type.into()).equal(x).select(found, absent);
    }
    // A binary search for the last key that is not above the element.
    let keys = vector(key_type, count, entries.iter().map(|entry| entry.0));
    let (mut at, mut left) = (x.full_like(0).astype(DType::I32), count);
    while left > 1 {
        let middle = &at + (left / 2) as i64;
        at = keys.take(&middle, 0).less_equal(x).select(middle, at);
        left -= left / 2;
    }
    let found = vector(default.ty(), count, entries.iter().map(|entry| entry.1)).take(&at, 0);
    keys.take(at, 0).equal(x).select(found, absent)
}
