//! Shapes and the rule of broadcasting.

use crate::Dim;
use crate::expr::Expr;
use lanevm_isa::Op;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

/// The dimensions of a tensor, shared between the nodes that have them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Shape(Arc<[Dim]>);

impl Dim {
    /// The one length that two axes must have, unless they differ. If only a launch can tell, formulas are given the
    /// benefit of the doubt, and plain names and numbers are not: whoever declared them could have made them equal.
    pub(crate) fn join(&self, other: &Dim) -> Option<Dim> {
        let plain = Dim::is_declared;
        let simpler = if other.size().is_some() || (plain(other) && !plain(self)) { other } else { self };
        (self == other || self.equals(other).unwrap_or(!plain(self) || !plain(other))).then(|| simpler.clone())
    }

    fn broadcast(&self, other: &Dim) -> Option<Dim> {
        let stretched = |is_one: fn(&Dim) -> bool| {
            if is_one(self) { Some(other.clone()) } else { is_one(other).then(|| self.clone()) }
        };
        let is_one = |dim: &Dim| dim.equals(1) == Some(true);
        if self != other && (self.may_broadcast() || other.may_broadcast()) && self.equals(other) != Some(true) {
            return stretched(is_one).or_else(|| Some(self.broadcast_at_launch(other)));
        }
        stretched(Dim::is_one).or_else(|| self.join(other)).or_else(|| stretched(is_one))
    }

    /// The common length of two axes, of which at least one broadcasts if a launch finds it to be 1.
    fn broadcast_at_launch(&self, other: &Dim) -> Dim {
        match [self, other].map(Dim::may_broadcast) {
            [false, _] => self.clone(),
            [_, false] => other.clone(),
            _ => {
                let own = Expr::length(self);
                let bound = self.as_ref().capacity().zip(other.as_ref().capacity()).map(|(a, b)| a.greatest(&b));
                let common = own.binary(Op::Eq, 1.0).select(&Expr::length(other), &own);
                Dim::derived(&[self, other], &common, bound)
            }
        }
    }
}

impl Shape {
    /// The shape that both broadcast to, if there may be one. `Expr::broadcast` checks what is left to a launch.
    pub(crate) fn broadcast(&self, other: &Shape) -> Option<Shape> {
        let (long, short) = if self.len() >= other.len() { (self, other) } else { (other, self) };
        if short.is_empty() || long == short {
            return Some(long.clone());
        }
        let (own, shared) = long.split_at(long.len() - short.len());
        let shared = shared.iter().zip(short.iter()).map(|(a, b)| a.broadcast(b));
        own.iter().cloned().map(Some).chain(shared).collect()
    }

    /// This shape with another length along `axis`.
    pub(crate) fn with(&self, axis: usize, length: &Dim) -> Shape {
        self.iter().enumerate().map(|(own, dim)| if own == axis { length } else { dim }.clone()).collect()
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
