//! The steps for one element of a matrix that a blocked kernel reads or finishes.
//!
//! The depths after those of the stack stand for the *digits* of the row, and then for those of the column. A side has
//! several if a reshape merged axes into it, as it does the batch and the positions of a convolution.

use super::segments::Region;
use super::{Body, Element, Revision, Stager};
use crate::place::{Linear, ORIGIN, Place, Subscript, Value, Variable};
use lanevm_graph::{Dim, Formula, NodeId, Primitive};

/// The lengths of the digits of a row, and of those of a column. A side of the fixed length 1 has none.
pub(crate) type Digits = [Vec<Formula>; 2];

pub(super) struct Operand {
    pub element: Element,
    pub digits: Digits,
}

/// A stack of matrices.
#[derive(Clone, Copy)]
pub(super) struct Matrices<'a> {
    pub stack: &'a [Dim],
    pub sides: [&'a Dim; 2],
}

impl Matrices<'_> {
    pub fn shape(self) -> Vec<Dim> {
        self.stack.iter().chain(self.sides).cloned().collect()
    }

    /// The axes of the stack that have a loop.
    pub fn looped(self) -> Vec<usize> {
        (0..self.stack.len()).filter(|&axis| self.stack[axis].size() != Some(1)).collect()
    }

    /// One digit for each side.
    pub fn plain_digits(self) -> Digits {
        self.sides.map(|side| (side.size() != Some(1)).then(|| side.as_ref().clone()).into_iter().collect())
    }
}

impl Stager<'_> {
    /// The place in `matrices` of the element that has these `digits`.
    pub(super) fn place_in(&mut self, matrices: Matrices, digits: &Digits) -> Place {
        let (mut place, looped) = (ORIGIN, matrices.looped());
        looped.iter().enumerate().for_each(|(depth, &axis)| place[axis] = Subscript::index(depth));
        let mut depths = looped.len()..;
        for (side, lengths) in digits.iter().enumerate() {
            let digits = lengths.iter().zip(depths.by_ref());
            let flat = digits.fold(Linear::default(), |outer, (length, depth)| {
                Linear::from(Variable::Index(depth)).plus(&outer, length)
            });
            place[matrices.stack.len() + side] = self.subscripts.intern(flat);
        }
        place
    }

    /// An element of `source` under the shape `matrices`, or with `transposed` under that of their transposes. The
    /// sides that are `divisible` may get several digits. `None` if it takes a division even so.
    pub(super) fn operand(
        &mut self,
        source: NodeId,
        matrices: Matrices,
        transposed: bool,
        divisible: [bool; 2],
    ) -> Option<Operand> {
        let (mut digits, looped, own) = (matrices.plain_digits(), matrices.looped(), &self.graph[source].shape);
        loop {
            let stack = looped.iter().map(|&axis| (matrices.stack[axis].as_ref().clone(), false));
            let sides =
                digits.iter().zip(divisible).flat_map(|(side, free)| side.iter().map(move |own| (own.clone(), free)));
            self.region = Region::new(stack.chain(sides), u32::MAX);
            let (mut shape, mut place) = (matrices.shape(), self.place_in(matrices, &digits));
            if transposed {
                shape.swap(matrices.stack.len(), matrices.stack.len() + 1);
                place.swap(matrices.stack.len(), matrices.stack.len() + 1);
            }
            let element = |stager: &mut Stager| {
                let place = if shape == own[..] { place } else { stager.reshaped(&shape, own, &place) };
                let wanted = stager.element(source, place)?;
                let (steps, results) = stager.steps(&[wanted])?;
                Ok(vec![Element { place, steps, results }])
            };
            let mut body = match self.segments(0, &element) {
                Ok(body) => body,
                Err(Revision::Factor { depth, inner }) => {
                    let side = usize::from(depth >= looped.len() + digits[0].len());
                    let at = depth - looped.len() - side * digits[0].len();
                    let outer = digits[side][at].floor_div(&inner);
                    digits[side].splice(at..=at, [outer, inner]);
                    continue;
                }
                Err(Revision::Cut { .. }) => unreachable!("each loop takes the cuts at its own depth"),
            };
            let element = loop {
                match body {
                    Body::Loop(segments) => body = segments.into_iter().next()?.body,
                    Body::Elements(mut found) => break found.pop()?,
                }
            };
            let divides = element.steps.iter().any(|step| matches!(step.value, Value::Divided(..)));
            return (!divides).then_some(Operand { element, digits });
        }
    }

    /// The node that `element` is loaded from and its place there, if it is that and no more, but for conversions.
    /// Also gives the number of those.
    pub(super) fn loaded(&self, element: &Element) -> Option<(NodeId, Place, usize)> {
        let (first, rest) = element.steps.split_first()?;
        let mut conversions = 0;
        for step in rest {
            let Value::Element(node, _) = step.value else { return None };
            match self.graph[node].primitive {
                _ if step.read => return None,
                Primitive::View(_) | Primitive::Reshape => {}
                Primitive::Map(lanevm_isa::Op::Cvt) => conversions += 1,
                _ => return None,
            }
        }
        let Value::Element(node, place) = first.value else { return None };
        (first.read || self.graph[node].primitive != Primitive::Iota).then_some((node, place, conversions))
    }

    /// `place` as one subscript of the elements of `node`, in the order in which they lie.
    pub(super) fn position(&self, node: NodeId, place: &Place) -> Linear {
        let (mut position, mut stride, mut joined) = (Linear::default(), Formula::from(1), Formula::from(1));
        for axis in self.axes_in_memory(node).rev() {
            joined = &joined * self.graph[node].shape[axis].as_ref();
            if place[axis] != Subscript::JOINED {
                position = position.plus(&self.subscripts[place[axis]], &stride);
                stride = joined.clone();
            }
        }
        position
    }

    /// The axes of `node`, from that of the widest stride to that of the narrowest.
    pub(super) fn axes_in_memory(&self, node: NodeId) -> impl DoubleEndedIterator<Item = usize> {
        let layout = self.layouts.get(&node);
        (0..self.graph[node].shape.len()).map(move |at| layout.map_or(at, |layout| layout.order[at].into()))
    }
}
