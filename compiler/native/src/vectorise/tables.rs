//! What a function takes from the contents of constant tables.

use super::Vectoriser;
use super::address::Place;
use crate::Port;
use crate::ir::{Address, Ty, Value};
use lanevm_isa::{Buf, Draft, Scalar, Type};
use lanevm_schedule::Repeat;
use std::ops::Range;

/// Something about a constant root buffer on which a function's code rests.
#[derive(PartialEq)]
pub enum Premise {
    /// It has these bytes.
    Bytes(Buf, Range<usize>),
    /// Its `i32` elements all fit an `i16`.
    Shorts(Buf),
}

impl Premise {
    /// Whether it also holds for the constants of `repeat`.
    pub fn holds_for(&self, code: &Draft, repeat: &Repeat) -> bool {
        match self {
            Premise::Bytes(root, range) => {
                let bytes = |root: Buf| code[root].inspectable().map(|table| &table[range.clone()]);
                bytes(*root) == bytes(repeat.buffer(*root))
            }
            Premise::Shorts(root) => code[repeat.buffer(*root)].inspectable().is_some_and(has_only_shorts),
        }
    }
}

fn has_only_shorts(table: &[u8]) -> bool {
    let is_short = |bytes: &[u8; 4]| i16::try_from(i32::from_le_bytes(*bytes)).is_ok();
    table.as_chunks().0.iter().all(is_short)
}

impl<'a> Vectoriser<'a> {
    fn table(&self, root: Buf) -> Option<&'a [u8]> {
        self.code[self.repeat.map_or(root, |repeat| repeat.buffer(root))].inspectable()
    }

    /// The element at `place`, if that is a known one of a constant table of integers.
    pub(super) fn known_element(&mut self, buf: Buf, place: Place) -> Option<Value> {
        let (root, ty) = (self.plan.layout(buf).root, self.code[buf].ty);
        let (table, Address { base, index, displacement, .. }) = (self.table(root)?, place.address);
        let is_known = place.uniform && index.is_none() && base == self.port(Port::Base(root), Ty::WORD);
        let start = usize::try_from(displacement).ok().filter(|_| is_known)?;
        let bytes = table.get(start..start + ty.bytes())?;
        self.interface.premises.push(Premise::Bytes(root, start..start + ty.bytes()));
        Some(self.b.constant(Ty::scalar(ty), Scalar::from_le_bytes(ty, bytes).bits()))
    }

    /// Whether `buf` is a small constant table of `i32` that all fit an `i16`, as the weights of a quantised filter do.
    pub(super) fn is_table_of_shorts(&mut self, buf: Buf) -> bool {
        let root = self.plan.layout(buf).root;
        if self.code[buf].ty != Type::I32 {
            return false;
        } else if self.interface.premises.last() == Some(&Premise::Shorts(root)) {
            return true;
        }
        let holds = self.table(root).is_some_and(has_only_shorts);
        self.interface.premises.extend(holds.then_some(Premise::Shorts(root)));
        holds
    }
}
