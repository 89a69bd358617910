//! An error with its place in an expression.

use crate::GraphError;
use std::ops::Range;

/// An error at some bytes of the source.
pub(super) struct Fault {
    pub span: Range<usize>,
    pub error: GraphError,
}

impl Fault {
    pub fn new(span: Range<usize>, message: impl Into<String>) -> Fault {
        Fault { span, error: GraphError::spelling(message) }
    }
}

/// "; did you mean ...?" with the candidate nearest to `name`, or nothing if none is near.
pub(super) fn suggestion<'a>(name: &str, candidates: impl Iterator<Item = &'a str>) -> String {
    let (length, lower) = (name.chars().count(), name.to_lowercase());
    let similar = candidates.filter(|candidate| candidate.len().abs_diff(name.len()) <= 3 && length <= 64);
    let nearest = similar.map(|candidate| (strsim::osa_distance(&lower, &candidate.to_lowercase()), candidate)).min();
    let near = nearest.filter(|&(distance, _)| distance <= length.div_ceil(3) && distance < length);
    near.map(|(_, candidate)| format!("; did you mean `{candidate}`?")).unwrap_or_default()
}
