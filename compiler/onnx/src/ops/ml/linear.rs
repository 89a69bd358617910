//! Linear and logistic models.

use super::scores::{best_label, both_classes, label_by_sign, labels, transform_of, transformed};
use super::{float_vector, floats, samples_and_vectors};
use crate::error::{Result, ensure};
use crate::ops::{Call, Operator, one, several};
use lanevm_graph::Tensor;

pub(in crate::ops) const OPERATORS: &[Operator] = &[
    several("LinearClassifier", 1..=1, "classlabels_ints coefficients intercepts multi_class post_transform", classify),
    one("LinearRegressor", 1..=1, "coefficients intercepts post_transform targets", |c| {
        Ok(transformed(&scores(c, c.count("targets", Some(1))?)?, transform_of(c)?))
    }),
];

fn scores(c: &Call, count: usize) -> Result<Tensor> {
    let ([x, coefficients], intercepts) = (samples_and_vectors(c, "coefficients", count)?, floats(c, "intercepts")?);
    ensure!([0, count].contains(&intercepts.len()), Shape, "it has {} intercepts for {count} scores", intercepts.len());
    let product = x.matmul(coefficients);
    Ok(if intercepts.is_empty() { product } else { product + float_vector(intercepts) })
}

fn classify(c: &Call) -> Result<Vec<Tensor>> {
    let (labels, transform) = (labels(c, "classlabels_ints")?, transform_of(c)?);
    if labels.len() == 2 && floats(c, "intercepts")?.len() == 1 {
        let score = scores(c, 1)?;
        return Ok(vec![label_by_sign(&score, 0.0, labels), both_classes(&score, true, transform)]);
    }
    let scores = scores(c, labels.len())?;
    Ok(vec![best_label(&scores, labels), transformed(&scores, transform)])
}
