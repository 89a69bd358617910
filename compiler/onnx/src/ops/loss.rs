//! The losses of classifiers.

use super::index::within;
use super::{Call, Operator, one, ranked, several, typed_as};
use crate::error::Result;
use lanevm_graph::Tensor;

pub(super) const OPERATORS: &[Operator] = &[
    one("NegativeLogLikelihoodLoss", 2..=3, "ignore_index reduction", |c| loss(c, &c[0])),
    several("SoftmaxCrossEntropyLoss", 2..=3, "ignore_index reduction", |c| {
        let logs = c[0].log_softmax(1);
        Ok(vec![loss(c, &logs)?, typed_as(&logs, &c[0])])
    }),
];

fn loss(c: &Call, logs: &Tensor) -> Result<Tensor> {
    ranked(logs, 2)?;
    let counts = c.maybe_int("ignore_index")?.map_or(c[1].equal(&c[1]), |ignored| c[1].not_equal(ignored));
    let classes = within(c, &counts.select(&c[1], 0), logs, 1)?;
    let weights =
        typed_as(&c.input(2).map_or(counts.clone(), |weights| counts.select(weights.take(&classes, 0), 0)), logs);
    let losses = counts.select(-logs.take_along_axis(classes.expand_dims(1), 1).squeeze(1) * &weights, 0);
    let reduced = match c.word("reduction", &["mean", "sum", "none"])? {
        "mean" => losses.sum(..) / weights.sum(..),
        "sum" => losses.sum(..),
        _ => losses,
    };
    Ok(typed_as(&reduced, &c[0]))
}
