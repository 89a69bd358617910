//! Ensembles of decision trees. `attributes` reads either form of them as a `forest`, whose every test is one comparison.
//! `tables` lays that out as data, which the loops of `walk.py` follow.

mod attributes;
mod forest;
mod tables;

use super::scores::{TRANSFORMS, best_label, both_classes, label_by_sign, labels, transform_of, transformed};
use super::{from_bits, integers, samples};
use crate::error::{Result, ensure, error};
use crate::ops::{Call, Operator, dtype_of, one, several};
use attributes::reals;
use forest::Forest;
use lanevm_graph::{Tensor, ix};
use lanevm_isa::{DType, Scalar};

/// The attributes of both older operators, and then `own`.
macro_rules! with_nodes {
    ($own:literal) => {
        concat!(
            "base_values base_values_as_tensor nodes_falsenodeids nodes_featureids nodes_hitrates nodes_hitrates_as_tensor \
            nodes_missing_value_tracks_true nodes_modes nodes_nodeids nodes_treeids nodes_truenodeids nodes_values \
            nodes_values_as_tensor post_transform ",
            $own
        )
    };
}

pub(in crate::ops) const OPERATORS: &[Operator] = &[
    one(
        "TreeEnsemble",
        1..=1,
        "aggregate_function leaf_targetids leaf_weights membership_values n_targets nodes_falseleafs nodes_falsenodeids \
        nodes_featureids nodes_hitrates nodes_missing_value_tracks_true nodes_modes nodes_splits nodes_trueleafs \
        nodes_truenodeids post_transform tree_roots",
        ensemble,
    ),
    several(
        "TreeEnsembleClassifier",
        1..=1,
        with_nodes!("class_ids class_nodeids class_treeids class_weights class_weights_as_tensor classlabels_int64s"),
        classify,
    ),
    one(
        "TreeEnsembleRegressor",
        1..=1,
        with_nodes!(
            "aggregate_function n_targets target_ids target_nodeids target_treeids target_weights target_weights_as_tensor"
        ),
        regress,
    ),
];

/// The first input as a matrix of the floats that the trees compare and add.
fn features(c: &Call) -> Result<(Tensor, DType)> {
    let dtype = if dtype_of(&c[0])? == DType::F64 { DType::F64 } else { DType::F32 };
    Ok((samples(&c[0])?.astype(dtype), dtype))
}

fn aggregated(c: &Call, x: &Tensor, forest: &Forest, targets: usize, aggregate: &str) -> Result<Tensor> {
    let folded = tables::fold(c, x, forest, targets, aggregate)?;
    Ok(match aggregate {
        "SUM" => folded + 0.0,
        "AVERAGE" => folded / forest.roots.len().max(1) as f64 + 0.0,
        _ => folded.isnan().select(0.0, folded),
    })
}

/// `scores` plus `base`, which has one element or one for each column, unless it is empty.
fn with_base(scores: Tensor, base: &[f64]) -> Result<Tensor> {
    let (dtype, columns) = (dtype_of(&scores)?, &crate::ops::shape_of(&scores)?[1]);
    ensure!(
        base.len() <= 1 || columns.size() == Some(base.len()),
        Shape,
        "it has {} base values for {columns} scores",
        base.len()
    );
    let bits = base.iter().map(|&value| Scalar::from_f64(dtype.into(), value).bits());
    Ok(if base.is_empty() { scores } else { scores + from_bits(dtype, &[base.len()], bits) })
}

fn ensemble(c: &Call) -> Result<Tensor> {
    let coded = |name: &str, default: i64, words: &[&'static str]| {
        let code = c.int(name, default)?;
        words.get(code as usize).copied().ok_or_else(|| error!(Invalid, "`{name}` cannot be {code}"))
    };
    let ((x, dtype), targets) = (features(c)?, c.count("n_targets", None)?);
    let aggregate = coded("aggregate_function", 1, &["AVERAGE", "SUM", "MIN", "MAX"])?;
    let scores = aggregated(c, &x, &attributes::by_position(c, dtype)?, targets, aggregate)?;
    Ok(transformed(&scores, coded("post_transform", 0, &TRANSFORMS)?))
}

fn regress(c: &Call) -> Result<Tensor> {
    let ((x, dtype), targets) = (features(c)?, c.count("n_targets", None)?);
    let aggregate = c.word("aggregate_function", &["SUM", "AVERAGE", "MIN", "MAX"])?;
    let mut forest = attributes::by_id(c, "target", dtype)?;
    if targets == 1 {
        forest.keep_first_weights();
    }
    let scores = aggregated(c, &x, &forest, targets, aggregate)?;
    Ok(transformed(&with_base(scores, &reals(c, "base_values")?)?, transform_of(c)?).astype(DType::F32))
}

fn classify(c: &Call) -> Result<Vec<Tensor>> {
    let ((x, dtype), labels, transform) = (features(c)?, labels(c, "classlabels_int64s")?, transform_of(c)?);
    let (forest, base) = (attributes::by_id(c, "class", dtype)?, reals(c, "base_values")?);
    let (label, scores) = if labels.len() > 2 {
        let sums = tables::fold(c, &x, &forest, labels.len(), "SUM")?;
        // A class that no leaf on the way has a weight for cannot win, unless it has a base value.
        let is_absent = sums.equal(0) & sums.signbit() & base.is_empty();
        let scores = with_base(sums + 0.0, &base)?;
        (best_label(&is_absent.select(f64::NEG_INFINITY, &scores), labels), transformed(&scores, transform))
    } else {
        classify_two(c, &x, &forest, labels, &base)?
    };
    Ok(vec![label, scores.astype(DType::F32)])
}

/// Exporters write the score of the second of two classes as that of the first, and give the second no weights. The other
/// cases are those of ONNX Runtime.
fn classify_two(c: &Call, x: &Tensor, forest: &Forest, labels: &[i64], base: &[f64]) -> Result<(Tensor, Tensor)> {
    ensure!(base.len() <= 2, Shape, "it has {} base values for {} classes", base.len(), labels.len());
    let (transform, ids) = (transform_of(c)?, integers(c, "class_ids")?);
    let [has_first, has_second] = [0, 1].map(|class| ids.contains(&class));
    let sums = aggregated(c, x, forest, if has_second { labels.len() } else { 1 }, "SUM")?;
    let is_probability = forest.weights.iter().all(|weight| weight.1 >= 0.0);
    let is_one_score = labels.len() == 2 && has_first != has_second;
    let label = |score: &Tensor| match is_one_score {
        true => label_by_sign(score, if is_probability { 0.5 } else { 0.0 }, labels),
        false => label_by_sign(score, 0.0, &[0, 1]),
    };
    let first = sums.index(ix![.., ..1]);
    if !has_second {
        let score = with_base(first, &base[..base.len().min(1)])?;
        let scores = match (labels.len(), base.len()) {
            (1, _) => transformed(&score, transform),
            (_, 2) => transformed(&Tensor::concatenate([&score, &score.full_like(0)], 1), transform),
            _ => both_classes(&score, is_probability, transform),
        };
        return Ok((label(&score), scores));
    }
    let (first, second) = match base {
        [_, own] => with_base(first, &[*own]).map(|second| (-&second, second))?,
        _ => (with_base(first, base)?, sums.index(ix![.., 1..])),
    };
    let first = if has_first { first } else { first.full_like(0) };
    Ok((label(&second), transformed(&Tensor::concatenate([first, second], 1), transform)))
}
