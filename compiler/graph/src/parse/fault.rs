//! An error with its place in the source.

use crate::GraphError;
use std::any::Any;
use std::ops::Range;
use std::rc::Rc;

pub(super) type Outcome<T = ()> = Result<T, Fault>;

/// An error at some bytes of the source.
#[derive(Clone)]
pub(super) struct Fault {
    pub span: Range<usize>,
    pub error: GraphError,
    /// Whether it is no error, but says that the code written last has jumped or failed, so that nothing can follow it.
    pub is_end: bool,
    /// The exception, if a host has raised it.
    pub exception: Option<Rc<dyn Any>>,
}

impl Fault {
    pub fn new(span: Range<usize>, message: impl Into<String>) -> Fault {
        Fault::of(span, GraphError::spelling(message))
    }

    pub fn of(span: Range<usize>, error: GraphError) -> Fault {
        Fault { span, error, is_end: false, exception: None }
    }

    pub fn end() -> Fault {
        Fault { is_end: true, ..Fault::new(0..0, "this is never reached") }
    }
}

impl From<GraphError> for Fault {
    fn from(error: GraphError) -> Fault {
        Fault::of(0..0, error)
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
