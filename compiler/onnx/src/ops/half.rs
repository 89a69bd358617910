//! Computes half floats in `f32` from one node to the next, so that a chain neither overflows nor rounds on its way.
//!
//! An operator gets its `f16` and `bf16` inputs as `f32`, and its results keep that form beside the declared one. The
//! rounded form is what a model's output, a loop's state and a sequence's item hold.

use super::{Call, Operator, index, is_real, shape};
use crate::read::Value;
use lanevm_graph::Tensor;
use lanevm_isa::{DType, Type};

/// The operators whose meaning depends on the declared type, or on the rounded values.
const TAKE_ROUNDED: &[&str] = &[
    "Bernoulli",
    "BitCast",
    "DequantizeLinear",
    "EyeLike",
    "GatherBlockQuantized",
    "IsInf",
    "OneHot",
    "QuantizeLinear",
    "RandomNormalLike",
    "RandomUniformLike",
    "Range",
    "Unique",
];

/// Whether the elements of `x` are `f16` or `bf16`.
pub(super) fn is_half(x: &Tensor) -> bool {
    x.dtype().is_some_and(|dtype| Type::from(dtype).is_half())
}

/// `x` in `f32` if it is of half floats.
pub(super) fn widened(x: &Tensor) -> Tensor {
    if is_half(x) { x.astype(DType::F32) } else { x.clone() }
}

/// The tensor `value`, in `f32` and unrounded if it is of half floats.
pub(super) fn unrounded(value: &Value) -> Option<Tensor> {
    match value {
        Value::Half { wide, .. } => Some(wide.clone()),
        other => other.tensor().ok().map(widened),
    }
}

/// Gives `c` its half floats as `f32`, if `operator` takes them so.
pub(super) fn widen_inputs(operator: &Operator, c: &mut Call) {
    if !c.inputs.iter().any(|input| input.tensor().is_ok_and(is_half)) || TAKE_ROUNDED.contains(&operator.name) {
        return;
    }
    // Moving elements rounds nothing, and weights that stay narrow take half the memory.
    let only_moves = shape::OPERATORS.iter().chain(index::OPERATORS).any(|own| own.name == operator.name)
        && c.word("reduction", &["none"]).is_ok();
    if only_moves && !c.inputs.iter().any(|input| matches!(input, Value::Half { .. })) {
        return;
    }
    c.inputs = c.inputs.iter().map(|input| unrounded(input).map_or(Value::Absent, Value::from)).collect();
}

/// `x`, which `operator` has computed as its result number `output`, in the type that ONNX gives that result.
pub(super) fn result(operator: &Operator, c: &Call, output: usize, x: Tensor) -> Value {
    let first_real = || c.declared.iter().flatten().copied().find(|&dtype| is_real(dtype));
    let declared = match (operator.name, output) {
        (name, _) if TAKE_ROUNDED.contains(&name) => None,
        ("LayerNormalization", 1..) | ("MelWeightMatrix" | "DynamicQuantizeLinear", _) => None,
        ("SimplifiedLayerNormalization", 1)
        | ("SkipLayerNormalization" | "SkipSimplifiedLayerNormalization", 1 | 2) => None,
        ("RMSNormalization" | "SimplifiedLayerNormalization", _) => c.declared[1],
        ("Attention", 2) => c.declared[2],
        ("BatchNormalization" | "LinearAttention", 1..) => c.declared.get(3).copied().flatten().or_else(first_real),
        _ => first_real(),
    };
    match declared.filter(|&dtype| Type::from(dtype).is_half() && x.dtype() == Some(DType::F32)) {
        Some(dtype) => Value::Half { rounded: x.astype(dtype), wide: x },
        None => x.into(),
    }
}
