//! The primitives that every tensor operation is made of.

use crate::grad::Mark;
use crate::{Callee, Dim, Shape};
use lanevm_isa::{Data, MAX_RANK, Op, RedOp, Scalar, Type};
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
    /// Elements that are stored in the program, in row-major order.
    Array(Data),
    /// The value of a formula over lengths, as an `i64` of rank 0.
    Length(Dim),
    /// 0, 1, 2 and so on, as an `i64` of rank 1.
    Iota,
    /// An instruction applied to each element. Each source has the node's shape, or rank 0.
    Map(Op),
    /// The first source to the power of the second, which is not negative, in wrapping integers. Shapes as for `Map`.
    IntegerPower,
    /// The first source. Computing an element fails with this message unless the second, a `bool`, is true there. An
    /// element that no result needs may go untested. Shapes as for `Map`.
    Require(Arc<str>),
    /// The source, an `i64` subscript of an axis of this length, as `INDEX` gives it: a negative one counts from the end.
    /// It is tested as `Require` is. The error tells the subscript and the length, and calls the axis by this text.
    Bounded(Arc<str>, Dim),
    /// The source's elements under other subscripts: one for each axis of the source, and always in range. The source
    /// repeats along the axes that no subscript follows.
    View(Arc<[Affine]>),
    /// The source's elements in row-major order, of which it has as many as this node.
    Reshape,
    /// The sources, end to end along this axis. Along the others they have the node's lengths.
    Concatenate(u8),
    /// `source[index0[p], index1[p], ...]` at each place `p`. The sources are the array, then an `i64` index for each
    /// of its axes, which is in range and has the node's shape or rank 0.
    Gather,
    /// A copy of the first source, in which `copy[index0[p], index1[p], ...]` is set to `update[p]`, or folded with it,
    /// for each place `p` of the second source in row-major order. The indices follow, as for `Gather`.
    Scatter(Option<RedOp>),
    /// The source folded along these axes, which leave the shape. None of them has the fixed length 1.
    Reduce(RedOp, AxisSet),
    /// The `i64` position along this axis of the source's first least or greatest element, for `Min` or `Max`, or of its
    /// first NaN. The axis leaves the shape, and is neither empty nor of the fixed length 1. A `bool` has only `Max`.
    Position(RedOp, u8),
    /// The products of two stacks of matrices, which have one shape but for their last two axes. The node has the
    /// stack's axes, and then any that hold each product's elements in row-major order. Only the left
    /// matrices may have a side of the fixed length 1: their rows.
    ///
    /// They are floats of the node's type, or else integers of one or two bytes whose sums wrap in `i32`. Integers have two
    /// more sources, each an `i32` of rank 0: the *zero points*, which are subtracted from the left elements and the right.
    Product(Hints),
    /// An `f32` matrix that is stored in a few bits an element. It is only ever the right operand of a `Product`.
    Weights(Arc<crate::nn::Weights>),
    /// The source, which is best stored in this order of its axes, as is what is computed from it. If it is a view, it
    /// is copied.
    Dense,
    /// What changes from one step of the [`Primitive::Recurrence`] of this serial number to the next.
    Carried {
        /// An inner loop has a higher one.
        serial: u64,
        /// The state whose present value it is, or `None` for the step's `i64` number.
        state: Option<u32>,
    },
    /// A loop, with no value of its own. The sources are each state's first value, then each one's next value, then the
    /// outputs of a step.
    Recurrence {
        /// Tells loops apart.
        serial: u64,
        /// The number of steps.
        count: Dim,
        /// The number of states.
        states: u32,
        /// How many of them, from the last, may have another shape in each step. Their [`Primitive::Carried`] and their
        /// [`Primitive::Outcome`] have lengths that are counted from other states. Such a loop has no outputs.
        resized: u32,
        /// Whether the loop ends before any step at which its first state, a `bool` of rank 0, is false.
        stops: bool,
    },
    /// What a function makes of the sources, which it takes whole. Only a [`Primitive::Outcome`] reads this node.
    Call(Callee),
    /// Of the source, a [`Primitive::Recurrence`]: a state's last value, or after those an output of all steps, stacked.
    /// Of a [`Primitive::Call`]: its result.
    Outcome(u32),
    /// What the second source is in each step of the first, a [`Primitive::Recurrence`] that computes it, stacked.
    History,
    /// The first source, with something to say about gradients.
    Mark(Mark),
    /// The first source. As a result, it is stored in the second, which is an input.
    Update,
    /// The running fold of the source along this axis, in order. The first element is the source's own.
    Scan(RedOp, u8),
    /// The source in order along an axis. If the node is shorter there, it has the first elements of that order.
    Sort(Sorting),
    /// The first source's elements where the second, a `bool`, is true. All three have rank 1.
    Compress,
    /// Gives the length [`Atom::Count`](crate::Atom::Count) of this serial number the value of the source, an `i64`
    /// of rank 0. The node is the `bool` true, and the condition of a `Check`, which keeps it in the graph.
    Count(u64),
    /// The first source. The launch fails with this message unless the second, a `bool` of rank 0, is true.
    Check(Arc<str>),
}

impl Primitive {
    /// The serial number, if this is a loop of one step that may not be taken. What only that step needs is computed and
    /// checked only if it is.
    pub fn as_branch(&self) -> Option<u64> {
        match self {
            Primitive::Recurrence { serial, count, stops: true, .. } if count.is_one() => Some(*serial),
            _ => None,
        }
    }

    /// Whether each element depends only on the sources' elements at its own place.
    pub fn is_elementwise(&self) -> bool {
        matches!(self, Primitive::Map(_) | Primitive::IntegerPower | Primitive::Require(_) | Primitive::Bounded(..))
    }
}

/// A subscript of a view: `start`, plus a multiple of the index along some of the view's axes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Affine {
    /// The subscript at the view's first element.
    pub start: Dim,
    /// Axes of the view, in rising order, each with its step. No step is 0, and no axis has the fixed length 1.
    pub steps: SmallVec<[(u8, i64); 1]>,
}

/// What the loops of a [`Primitive::Product`] are tuned for. They give the same bits for any other sizes. A hint about a
/// length that is neither fixed nor has an example is false.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Hints {
    /// The result has more than one row.
    pub several_rows: bool,
    /// A row of the result fits a cache line.
    pub narrow: bool,
    /// The left matrix has so few rows or terms that no layout of it repays a copy.
    pub thin_left: bool,
    /// The right matrix is so small, so thin or so seldom read that a copy of its rows would not be repaid.
    pub thin_right: bool,
    /// The result is square, and has so many rows and terms that half of it is worth skipping, if it is symmetric.
    pub large_square: bool,
    /// Unlike the others, this is a promise: nothing uses the columns after a row's number plus this. Rows are numbered
    /// on through the last axis of the stack. The node has unspecified values there.
    pub last_diagonal: Option<i64>,
}

/// The order of a [`Primitive::Sort`]. NaN is above all numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sorting {
    /// The axis along which elements move.
    pub axis: u8,
    /// Whether the greatest comes first.
    pub descending: bool,
    /// Whether the node has the elements' `i64` positions, and not their values. Equal elements, such as -0 and +0,
    /// then keep their order, in either direction. Among values, -0 is below +0.
    pub positions: bool,
    /// Whether the node has three elements of a line that is not empty: the lower median, the upper median and the last.
    pub middle: bool,
}

/// A primitive applied to sources, which are pointers while a tensor is built and positions in a [`crate::Graph`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Node<Edge> {
    pub primitive: Primitive,
    pub sources: SmallVec<[Edge; 3]>,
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
