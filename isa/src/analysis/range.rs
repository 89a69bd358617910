//! Range analysis: when a subscript lies inside its buffer, and how an access moves with a loop.

use super::symbolic::{Condition, Poly, Symbols};
use crate::{Access, StmtId};

impl Symbols {
    /// A launch-time condition under which a subscript of the access in `stmt` is in range, whenever the enclosing loops'
    /// indices are within their bounds. That holds whatever `IF` or `BREAK` would have skipped the access.
    ///
    /// An access that some iterations skip gets only a proof: at an image's edge it leaves the buffer in a correct
    /// program, so a test of its whole range would fail. The exception is a test that the launch makes in any case.
    pub fn in_range(&self, stmt: StmtId, access: &Access, axis: usize) -> Condition {
        self.in_range_at(stmt, stmt, access, axis)
    }

    /// The same, if the access were moved out to the statement `place`, from where its subscripts do not change.
    pub fn in_range_at(&self, place: StmtId, stmt: StmtId, access: &Access, axis: usize) -> Condition {
        let last = self.shapes[access.buf.0 as usize][axis].clone() + -1;
        match self.atoms.between(&self.subscripts[&stmt][axis], 0, &last) {
            settled @ (Condition::True | Condition::False) => settled,
            inside => {
                let inside = self.or_never_runs(place, inside);
                let is_tested = || inside.clone().given(&self.tested, &self.atoms) == Condition::True;
                if self.is_unconditional(place) || is_tested() { inside } else { Condition::False }
            }
        }
    }

    /// `condition`, or else that the launch gives some loop around `stmt` no iteration.
    pub fn or_never_runs(&self, stmt: StmtId, condition: Condition) -> Condition {
        let spans = self.loops_around(stmt).map(|id| &self.loops[&id].span);
        let empty = spans.filter(|span| self.atoms.at_launch(span)).map(|span| span.clone() * -1);
        Condition::any([condition].into_iter().chain(empty.map(Condition::NotNegative)))
    }

    /// What each iteration of the loop `id` adds to `value`, if that is the same throughout the loop.
    pub fn slope(&self, value: &Poly, id: StmtId) -> Option<Poly> {
        let (slope, rest) = value.split(self.loops[&id].iteration);
        (self.is_invariant(&slope, id) && self.is_invariant(&rest, id)).then_some(slope)
    }

    /// Whether `value` stays the same while the loop `id` runs.
    pub fn is_invariant(&self, value: &Poly, id: StmtId) -> bool {
        !value.is_unknown() && self.atoms.level(value) < self.atoms[self.loops[&id].iteration].level
    }
}
