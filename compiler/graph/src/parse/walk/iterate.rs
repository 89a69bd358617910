//! What a `for` runs over. Everything has a length, and a member at each position, so every loop counts.

use super::Walker;
use crate::Dim;
use crate::ops::{Binary, Unary};
use crate::parse::fault::Outcome;
use crate::parse::object::{Item, Iteration, Object};
use lanevm_isa::Op;

/// The most members of an array or a range that are unpacked.
const MAX_UNPACKED: usize = 1024;

impl Walker<'_> {
    /// Python's `len`, of iterators too.
    pub(super) fn length(&mut self, item: &Item) -> Outcome<Item> {
        match &item.object {
            Object::Sequence(sequence) => Ok(self.b.constant(sequence.items.len())),
            Object::Text(text) => Ok(self.b.constant(text.chars().count())),
            Object::Complex(parts) => self.length(&parts[0]),
            Object::Array(array) if item.rank() > 0 => self.b.shape(array).map(|shape| self.b.length(&shape[0])),
            Object::Iterable(Iteration::Range | Iteration::ParallelRange, parts) => {
                let span = self.binary(Binary::Subtract, parts[0].clone(), parts[1].clone())?;
                let steps = self.binary(Binary::FloorDivide, span, parts[2].clone())?;
                let count = self.unary(Unary::Negative, steps)?;
                self.extreme(Op::Max, vec![count, self.b.constant(0)])
            }
            Object::Iterable(Iteration::Enumerate | Iteration::Reversed, parts) => self.length(&parts[0]),
            Object::Iterable(Iteration::Zip, parts) if !parts.is_empty() => {
                let lengths = parts.iter().map(|part| self.length(part)).collect::<Outcome<Vec<Item>>>()?;
                let dims = lengths.iter().map(|length| self.b.dim(length)).collect::<Outcome<Vec<Dim>>>()?;
                let least = dims[1..].iter().fold(dims[0].clone(), |least, dim| self.b.least(&least, dim));
                Ok(self.b.length(&least))
            }
            Object::Iterable(Iteration::Zip, _) => Ok(self.b.constant(0)),
            Object::Iterable(..) => {
                let shape = self.index_shape(item)?.unwrap_or_default();
                shape.into_iter().try_fold(self.b.constant(1), |all, length| self.binary(Binary::Multiply, all, length))
            }
            _ => Err(self.b.raise(format!("TypeError: {} has no length, and no loop can run over it", item.noun()))),
        }
    }

    /// The lengths that `np.ndindex` or `np.ndenumerate` counts over, unless there are none.
    pub(super) fn index_shape(&mut self, item: &Item) -> Outcome<Option<Vec<Item>>> {
        let shape = match &item.object {
            Object::Iterable(Iteration::IndexedElements, parts) => self.attribute(parts[0].clone(), "shape")?,
            _ => item.clone(),
        };
        Ok(shape.parts().filter(|lengths| !lengths.is_empty()).map(<[Item]>::to_vec))
    }

    /// What one of those gives at `indices`.
    pub(super) fn indexed(&mut self, item: &Item, indices: Vec<Item>) -> Outcome<Item> {
        let indices = self.tuple(indices)?;
        let Object::Iterable(Iteration::IndexedElements, parts) = &item.object else { return Ok(indices) };
        let element = self.subscript(parts[0].clone(), indices.clone())?;
        self.tuple(vec![indices, element])
    }

    /// The member of `item` at `position`, which is below its length.
    pub(super) fn element(&mut self, item: &Item, position: &Item) -> Outcome<Item> {
        match &item.object {
            Object::Sequence(sequence) => {
                let position = self.b.dim(position)?;
                let member = self.b.pick(&sequence.items, &position)?;
                if position.size().is_some() { Ok(member) } else { self.resolved([member], |_, [member]| Ok(member)) }
            }
            Object::Iterable(Iteration::Range | Iteration::ParallelRange, parts) => {
                let distance = self.binary(Binary::Multiply, position.clone(), parts[2].clone())?;
                self.binary(Binary::Add, parts[0].clone(), distance)
            }
            Object::Iterable(Iteration::Enumerate, parts) => {
                let pair = vec![
                    self.binary(Binary::Add, position.clone(), parts[1].clone())?,
                    self.element(&parts[0], position)?,
                ];
                self.tuple(pair)
            }
            Object::Iterable(Iteration::Zip, parts) => {
                let members = parts.iter().map(|part| self.element(part, position)).collect::<Outcome<_>>()?;
                self.tuple(members)
            }
            Object::Iterable(Iteration::Reversed, parts) => {
                let length = self.length(&parts[0])?;
                let from_end = self.b.dim(&length)? - 1 - self.b.dim(position)?;
                let from_end = self.b.length(&from_end);
                self.element(&parts[0], &from_end)
            }
            Object::Iterable(..) => {
                let (mut rest, mut indices) = (position.clone(), Vec::new());
                for length in self.index_shape(item)?.unwrap_or_default().into_iter().rev() {
                    indices.insert(0, self.binary(Binary::Remainder, rest.clone(), length.clone())?);
                    rest = self.binary(Binary::FloorDivide, rest, length)?;
                }
                self.indexed(item, indices)
            }
            _ => self.subscript(item.clone(), position.clone()),
        }
    }

    /// All that a loop over `item` would give. There must be `expected` of them, or else a number that is known.
    pub(super) fn members(&mut self, item: &Item, expected: Option<usize>) -> Outcome<Vec<Item>> {
        match &item.object {
            Object::Complex(parts) if !self.in_function() => {
                let [real, imaginary] = [parts[0].members(self.context)?, parts[1].members(self.context)?];
                return real
                    .into_iter()
                    .zip(imaginary)
                    .map(|(real, imaginary)| item.with_parts(vec![real, imaginary]))
                    .collect();
            }
            _ if item.items().is_some() || !self.in_function() => return item.members(self.context),
            _ => {}
        }
        let length = self.length(item)?;
        let count = match (self.b.dim(&length)?.size(), expected) {
            (Some(count), _) => count,
            (None, Some(count)) => {
                let equal = self.binary(Binary::Compare(Op::Eq), length, self.b.constant(count))?;
                let equal = self.b.truth(&equal)?;
                self.b.require(equal, &format!("ValueError: expected {count} values to unpack")).map(|()| count)?
            }
            (None, None) => crate::parse::arguments::Read::read(&Self::as_tensors(&length)?, self.context)?,
        };
        if count > MAX_UNPACKED {
            return Err(self
                .b
                .refuse(format!("at most {MAX_UNPACKED} members can be unpacked; keep them in an array")));
        }
        (0..count).map(|position| self.element(item, &self.b.constant(position))).collect()
    }
}
