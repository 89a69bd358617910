//! Dimensions, shapes and the rule of broadcasting.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

/// The length of one axis: a number, or a name whose value is bound each time the kernel runs.
///
/// Axes with the same name have the same length. A named axis is never broadcast, even when it turns out to be 1.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Dim(Extent);

#[derive(Clone, PartialEq, Eq, Hash)]
enum Extent {
    Fixed(usize),
    Named(Arc<str>),
}

impl Dim {
    /// The length, if it is a number.
    pub fn size(&self) -> Option<usize> {
        if let Extent::Fixed(size) = self.0 { Some(size) } else { None }
    }

    /// The name, if it has one.
    pub fn name(&self) -> Option<&str> {
        if let Extent::Named(name) = &self.0 { Some(name) } else { None }
    }

    pub(crate) fn is_one(&self) -> bool {
        self.size() == Some(1)
    }
}

impl From<usize> for Dim {
    fn from(size: usize) -> Dim {
        Dim(Extent::Fixed(size))
    }
}

impl From<&str> for Dim {
    fn from(name: &str) -> Dim {
        Dim(Extent::Named(name.into()))
    }
}

impl From<String> for Dim {
    fn from(name: String) -> Dim {
        Dim(Extent::Named(name.into()))
    }
}

impl From<&usize> for Dim {
    fn from(size: &usize) -> Dim {
        Dim::from(*size)
    }
}

impl From<&Dim> for Dim {
    fn from(dim: &Dim) -> Dim {
        dim.clone()
    }
}

impl fmt::Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Extent::Fixed(size) => size.fmt(f),
            Extent::Named(name) => name.fmt(f),
        }
    }
}

impl fmt::Debug for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The dimensions of a tensor, shared between the nodes that have them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Shape(Arc<[Dim]>);

impl Shape {
    /// The shape that both broadcast to, if there is one.
    pub(crate) fn broadcast(&self, other: &Shape) -> Option<Shape> {
        let (long, short) = if self.len() >= other.len() { (self, other) } else { (other, self) };
        if short.is_empty() || long == short {
            return Some(long.clone());
        }
        let (own, shared) = long.split_at(long.len() - short.len());
        let shared = shared.iter().zip(short.iter()).map(|(a, b)| match (a.is_one(), b.is_one()) {
            (true, _) => Some(b.clone()),
            (_, one) => (one || a == b).then(|| a.clone()),
        });
        own.iter().cloned().map(Some).chain(shared).collect()
    }
}

impl Deref for Shape {
    type Target = [Dim];

    fn deref(&self) -> &[Dim] {
        &self.0
    }
}

impl FromIterator<Dim> for Shape {
    fn from_iter<I: IntoIterator<Item = Dim>>(dims: I) -> Shape {
        Shape(dims.into_iter().collect())
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", &self[..])
    }
}
