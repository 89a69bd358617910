//! Bounds on the values of integer nodes, which tell rules that nothing wraps.

use crate::{Node, NodeId, Primitive};
use lanevm_isa::{Op, Type};
use smallvec::SmallVec;

/// The least and the greatest value that an integer or a `bool` may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Range {
    pub least: i128,
    pub greatest: i128,
}

impl Range {
    /// Every value of `ty`. That of a float lies within no integer type's.
    pub fn full(ty: Type) -> Range {
        let (least, greatest) = ty.limits().unwrap_or((i128::MIN, i128::MAX));
        Range { least, greatest }
    }

    /// From `least` to `greatest`, both included.
    pub fn new(least: i128, greatest: i128) -> Range {
        Range { least, greatest }
    }

    /// Whether `other` has each of these values.
    pub fn within(self, other: Range) -> bool {
        other.least <= self.least && self.greatest <= other.greatest
    }

    /// The range of `node`, given those of the nodes before it. Where it may wrap, that is its type's full range.
    pub(super) fn of(node: &Node<NodeId>, earlier: &[Range]) -> Range {
        let full = Range::full(node.ty);
        if !node.ty.is_integer() {
            return full;
        }
        let mut sources = node.sources.iter().map(|source| earlier[source.index()]);
        let longest = i64::MAX.into();
        let exact = match &node.primitive {
            Primitive::Constant(value) => Some(Range::new(value.to_i128(), value.to_i128())),
            Primitive::Length(dim) if dim.as_ref().is_never_negative() => Some(Range::new(0, longest)),
            Primitive::Bounded(_, length) => {
                Some(Range::new(0, length.size().map_or(longest, |size| size.max(1) as i128) - 1))
            }
            Primitive::Iota => {
                Some(Range::new(0, node.shape[0].size().map_or(longest, |size| size.max(1) as i128) - 1))
            }
            Primitive::View(_) | Primitive::Reshape | Primitive::Gather | Primitive::Require(_) => sources.next(),
            Primitive::Map(op) => Range::unbounded(*op, &sources.collect::<SmallVec<[Range; 3]>>()),
            _ => None,
        };
        exact.filter(|range| range.within(full)).unwrap_or(full)
    }

    /// The range of an instruction in integers that do not wrap.
    pub(crate) fn unbounded(op: Op, sources: &[Range]) -> Option<Range> {
        // Each of these is monotonic in one source while the other stays, so it is extreme at the corners.
        let corners = |x: Range, y: Range, f: fn(i128, i128) -> Option<i128>| {
            let all =
                [f(x.least, y.least)?, f(x.least, y.greatest)?, f(x.greatest, y.least)?, f(x.greatest, y.greatest)?];
            Some(Range::new(all.into_iter().min()?, all.into_iter().max()?))
        };
        match (op, sources) {
            (Op::Cvt | Op::Bitcast, &[x]) => Some(x),
            (Op::Neg, &[x]) => Some(Range::new(-x.greatest, -x.least)),
            (Op::Abs, &[x]) => Some(Range::new(0, x.greatest.max(-x.least))),
            (Op::Add, &[x, y]) => corners(x, y, i128::checked_add),
            (Op::Sub, &[x, y]) => corners(x, y, i128::checked_sub),
            (Op::Mul, &[x, y]) => corners(x, y, i128::checked_mul),
            (Op::Min, &[x, y]) => corners(x, y, |x, y| Some(x.min(y))),
            (Op::Max, &[x, y]) => corners(x, y, |x, y| Some(x.max(y))),
            (Op::Div, &[x, y]) if y.least > 0 => corners(x, y, i128::checked_div_euclid),
            (Op::Div, &[x, y]) if y.least == 0 => Some(Range::new(x.least.min(0), x.greatest.max(0))),
            (Op::Rem, &[_, y]) if y.least >= 0 => Some(Range::new(0, (y.greatest - 1).max(0))),
            (Op::Shr, &[x, y]) if y.least >= 0 => corners(x, y, |x, count| Some(x >> count.min(64))),
            (Op::And, &[x, y]) => [x, y]
                .iter()
                .filter(|mask| mask.least >= 0)
                .map(|mask| mask.greatest)
                .min()
                .map(|mask| Range::new(0, mask)),
            (Op::Sel, &[_, x, y]) => Some(Range::new(x.least.min(y.least), x.greatest.max(y.greatest))),
            _ => None,
        }
    }
}
