//! From a model's raw scores to probabilities and class labels.

use super::{integer_vector, integers};
use crate::error::{Result, ensure};
use crate::ops::Call;
use lanevm_graph::{Tensor, import};
use std::f64::consts::{PI, SQRT_2};

/// The values of `post_transform`, in the order of their codes.
pub(super) const TRANSFORMS: [&str; 5] = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"];

/// `SOFTMAX_ZERO` takes a score up to this size for no score.
const NEGLIGIBLE: f64 = 1e-7;

/// The constant of Winitzki's approximation of the inverse error function, which ONNX's reference uses for `PROBIT`.
const WINITZKI: f64 = 0.147;

pub(super) fn transform_of(c: &Call) -> Result<&'static str> {
    c.word("post_transform", &TRANSFORMS)
}

/// `scores`, which has a row for each sample, after `transform`. Only `PROBIT` changes a single column.
pub(super) fn transformed(scores: &Tensor, transform: &str) -> Tensor {
    let is_single = scores.shape().is_some_and(|shape| shape[1].size() == Some(1));
    match transform {
        "PROBIT" => {
            let centred = scores * 2.0 - 1.0;
            let log = ((1.0 - &centred) * (&centred + 1.0)).log();
            let shifted = &log * 0.5 + 2.0 / (PI * WINITZKI);
            ((shifted.square() - log / WINITZKI).sqrt() - shifted).relu().sqrt().copysign(centred) * SQRT_2
        }
        _ if is_single => scores.clone(),
        "LOGISTIC" => scores.sigmoid(),
        "SOFTMAX" => scores.softmax(1),
        "SOFTMAX_ZERO" => {
            let powers = scores.abs().greater(NEGLIGIBLE).select((scores - scores.max(1).expand_dims(1)).exp(), 0);
            &powers / powers.sum(1).expand_dims(1)
        }
        _ => scores.clone(),
    }
}

/// The scores of two classes, from the column `score` of the second. That is a probability, or else a signed margin.
pub(super) fn both_classes(score: &Tensor, is_probability: bool, transform: &str) -> Tensor {
    let first = if is_probability && transform != "LOGISTIC" { 1.0 - score } else { -score };
    let pair = Tensor::concatenate([&first, score], 1);
    if matches!(transform, "LOGISTIC" | "PROBIT") { transformed(&pair, transform) } else { pair }
}

/// The class labels in the attribute `name`.
pub(super) fn labels<'a>(c: &Call<'a>, name: &str) -> Result<&'a [i64]> {
    let labels = integers(c, name)?;
    ensure!(!labels.is_empty(), Invalid, "`{name}` is missing");
    Ok(labels)
}

/// For each row, the label of the first greatest of `scores`.
pub(super) fn best_label(scores: &Tensor, labels: &[i64]) -> Tensor {
    let best = import::position_of_greatest(scores, 1).squeeze(1);
    let are_positions = labels.iter().copied().eq(0..labels.len() as i64);
    if are_positions { best } else { integer_vector(labels).take(best.clip(0, labels.len() - 1), 0) }
}

/// For each row, the second of two labels if the column `score` is above `limit`, and else the first.
pub(super) fn label_by_sign(score: &Tensor, limit: f64, labels: &[i64]) -> Tensor {
    score.squeeze(1).greater(limit).select(labels[1], labels[0]).astype(lanevm_isa::DType::I64)
}
