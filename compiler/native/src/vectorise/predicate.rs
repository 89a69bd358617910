//! An `IF` of scalar code without a branch. Both sides run, and an access that should not happen goes to scratch.

use super::Vectoriser;
use super::address::Place;
use super::value::Var;
use crate::ir::{Address, Value, Values};
use lanevm_isa::{Op, Stmt};

impl<'a> Vectoriser<'a> {
    /// Runs the first of `sides` if the scalar `condition` is true, else the second. They change only `vars`.
    pub(super) fn predicated(&mut self, condition: Value, sides: [&'a [Stmt]; 2], vars: &[Var]) {
        let (outer, before) = (self.lanes.predicate, self.gather(vars));
        let [first, second]: [Values; 2] =
            [(sides[0], condition), (sides[1], self.b.not(condition))].map(|(block, taken)| {
                self.scatter(vars, &before);
                self.lanes.predicate = Some(outer.map_or(taken, |outer| self.b.and(outer, taken)));
                self.block(block);
                self.gather(vars)
            });
        self.lanes.predicate = outer;
        for ((&var, first), second) in vars.iter().zip(first).zip(second) {
            let merged = self.b.select(condition, first, second);
            self.write(var, merged);
        }
    }

    /// `place`, or a word of scratch wherever the statement being emitted does not count.
    pub(super) fn redirected(&mut self, place: Place) -> Place {
        let Some(predicate) = self.lanes.predicate else { return place };
        let [wanted, spare] =
            [place.address, self.with_scratch(&[8], |_, places| places[0])].map(|own| self.pointer(own));
        Place { address: Address::at(self.b.select(predicate, wanted, spare), 0), ..place }
    }

    /// The address of the first lane, as one word.
    pub(super) fn pointer(&mut self, address: Address) -> Value {
        let start = self.b.with(Op::Add, address.base, address.displacement.into());
        let offset = address.index.map(|(index, shift)| self.b.with(Op::Shl, index, shift.into()));
        offset.map_or(start, |offset| self.b.add(start, offset))
    }
}
