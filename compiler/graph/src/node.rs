//! The primitives that every tensor operation is made of.

use crate::{Dim, Shape};
use lanevm_isa::{MAX_RANK, Op, RedOp, Scalar, Type};
use smallvec::SmallVec;
use std::sync::Arc;

/// What a node computes. Nothing here promotes or converts: sources have the types that the instruction set asks for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Primitive {
    /// An argument of the kernel.
    Input {
        /// The argument's name.
        name: Arc<str>,
        /// Orders inputs by their creation.
        serial: u64,
        /// Whether it is a number passed by value, and not an array.
        by_value: bool,
    },
    /// A number, of rank 0.
    Constant(Scalar),
    /// The length of a named dimension, as an `i64` of rank 0.
    Length(Dim),
    /// An instruction applied to each element. Each source has the node's shape, or rank 0.
    Map(Op),
    /// The first source to the power of the second, which is not negative, in wrapping integers. Shapes as for `Map`.
    IntegerPower,
    /// The source's elements under other subscripts: for each axis of the source, the axis of this node that indexes
    /// it, or `None` where it has length 1. The source repeats along the axes that are not listed.
    View(SmallVec<[Option<u8>; MAX_RANK]>),
    /// The source folded along these axes, which leave the shape. None of them has the fixed length 1.
    Reduce(RedOp, AxisSet),
    /// The first source. The launch fails with this message unless the second, a `bool` of rank 0, is true.
    Check(Arc<str>),
}

/// A primitive applied to sources, which are pointers while a tensor is built and positions in a [`crate::Graph`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Node<Source> {
    pub primitive: Primitive,
    pub sources: SmallVec<[Source; 3]>,
    pub ty: Type,
    pub shape: Shape,
}

/// A set of axes, each below [`MAX_RANK`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct AxisSet(u8);

impl AxisSet {
    /// Whether `axis` is a member.
    pub fn contains(self, axis: usize) -> bool {
        (self.0 >> axis) & 1 != 0
    }

    /// The members, in rising order.
    pub fn iter(self) -> impl DoubleEndedIterator<Item = usize> + Clone {
        (0..MAX_RANK).filter(move |&axis| self.contains(axis))
    }
}

impl FromIterator<usize> for AxisSet {
    fn from_iter<I: IntoIterator<Item = usize>>(axes: I) -> AxisSet {
        AxisSet(axes.into_iter().fold(0, |bits, axis| bits | (1 << axis)))
    }
}
