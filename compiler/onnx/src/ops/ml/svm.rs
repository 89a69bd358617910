//! Support vector machines, as libsvm has them.

use super::scores::{best_label, both_classes, labels, transform_of, transformed};
use super::{float_vector, floats, integer_vector, integers, samples_and_vectors};
use crate::error::{Result, ensure, error, fail};
use crate::ops::{Call, Operator, one, several, shape_of};
use lanevm_graph::{Callee, Tensor, dims};
use lanevm_isa::DType;

pub(in crate::ops) const OPERATORS: &[Operator] = &[
    several(
        "SVMClassifier",
        1..=1,
        "classlabels_ints coefficients kernel_params kernel_type post_transform prob_a prob_b rho support_vectors \
        vectors_per_class",
        classify,
    ),
    one(
        "SVMRegressor",
        1..=1,
        "coefficients kernel_params kernel_type n_supports one_class post_transform rho support_vectors",
        regress,
    ),
];

const SOURCE: &str = include_str!("svm.py");

/// The probability that one class wins over another is kept this far from 0 and 1.
const LEAST_PROBABILITY: f64 = 1e-7;

/// The list `name`, of which `count` elements are needed.
fn first(c: &Call, name: &str, count: usize) -> Result<Tensor> {
    let all = floats(c, name)?;
    let needed = all.get(..count).ok_or_else(|| error!(Shape, "`{name}` has {} elements, not {count}", all.len()));
    needed.map(float_vector)
}

/// The kernel of each sample with each of `count` support vectors.
fn kernels(c: &Call, count: usize) -> Result<Tensor> {
    let [x, vectors] = samples_and_vectors(c, "support_vectors", count)?;
    let [gamma, offset, degree] = match *floats(c, "kernel_params")? {
        [] => [0.0; 3],
        [gamma, offset, degree, ..] => [gamma, offset, degree].map(f64::from),
        _ => fail!(Invalid, "`kernel_params` must have three elements"),
    };
    Ok(match c.word("kernel_type", &["LINEAR", "POLY", "RBF", "SIGMOID"])? {
        // Expanding the square into products would cancel digits wherever the features are not centred.
        "RBF" => ((x.expand_dims(2) - vectors).square().sum(1) * -gamma).exp(),
        "POLY" => (x.matmul(vectors) * gamma + offset).pow(degree),
        "SIGMOID" => (x.matmul(vectors) * gamma + offset).tanh(),
        _ => x.matmul(vectors),
    })
}

/// The scores of a model that has coefficients for the features themselves, and no support vectors.
fn linear_scores(c: &Call, count: usize) -> Result<Tensor> {
    let [x, coefficients] = samples_and_vectors(c, "coefficients", count)?;
    Ok(x.matmul(coefficients) + first(c, "rho", 1)?)
}

fn regress(c: &Call) -> Result<Tensor> {
    let score = if c.int("n_supports", 0)? == 0 {
        linear_scores(c, 1)?
    } else {
        let count = c.count("n_supports", None)?;
        kernels(c, count)?.matmul(first(c, "coefficients", count)?).expand_dims(1) + first(c, "rho", 1)?
    };
    Ok(if c.flag("one_class", false)? { score.greater(0).select(1.0, -1.0).astype(DType::F32) } else { score })
}

/// Each pair of classes has a score, whose sign is a vote for one of them.
fn classify(c: &Call) -> Result<Vec<Tensor>> {
    let (labels, transform, counts) =
        (labels(c, "classlabels_ints")?, transform_of(c)?, integers(c, "vectors_per_class")?);
    let (classes, pairs) = (labels.len(), labels.len() * (labels.len() - 1) / 2);
    if counts.iter().all(|&count| count == 0) {
        let scores = linear_scores(c, classes)?;
        return Ok(vec![best_label(&scores, labels), transformed(&scores, transform)]);
    }
    let is_count = |count: &i64| (0..=i32::MAX.into()).contains(count);
    ensure!(
        classes > 1 && counts.len() == classes && counts.iter().all(is_count),
        Invalid,
        "`vectors_per_class` must have a count for each of two or more classes"
    );
    let ends = counts.iter().scan(0, |end, count| Some(std::mem::replace(end, *end + count) + count));
    let starts: Vec<i64> = [0].into_iter().chain(ends).collect();
    let vectors = starts[classes] as usize;
    let (kernels, offsets) = (kernels(c, vectors)?, first(c, "rho", pairs)?);
    let coefficients = first(c, "coefficients", vectors.saturating_mul(classes - 1))?.reshape([classes - 1, vectors]);
    let rows = &shape_of(&kernels)?[0];
    let call = |name, arguments: &[&Tensor], columns: usize| {
        Callee { source: SOURCE, name }.call(arguments, DType::F32, &dims![rows, columns])
    };
    let scores = call("score_pairs", &[&kernels, &coefficients, &integer_vector(&starts), &offsets], pairs);
    let label = best_label(&call("count_votes", &[&scores], classes), labels);
    if floats(c, "prob_a")?.is_empty() {
        let scores = if pairs == 1 {
            both_classes(&scores, transform != "NONE", transform)
        } else {
            transformed(&scores, transform)
        };
        return Ok(vec![label, scores]);
    }
    let odds = -(scores * first(c, "prob_a", pairs)? + first(c, "prob_b", pairs)?);
    let wins = odds.sigmoid().clip(LEAST_PROBABILITY, 1.0 - LEAST_PROBABILITY);
    Ok(vec![label, transformed(&call("couple", &[&wins], classes), transform)])
}
