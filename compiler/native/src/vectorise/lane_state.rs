//! Which lanes the code being emitted runs, and how they hold the registers that they reduce into.

use crate::ir::{Ty, Value};
use lanevm_isa::Reg;
use lanevm_isa::analysis::Lanes;

/// The lanes of the loop being emitted.
#[derive(Clone, Copy)]
pub(super) struct Vector<'a> {
    pub analysis: &'a Lanes,
    /// The type of the masks that are carried across branches. Its lanes may be 1, in a scalar tail.
    pub mask: Ty,
    /// Whether some lane may be outside the bounds of an enclosing loop, so that proofs of range do not hold for it.
    pub overhang: bool,
    /// Whether anything in the lane loop can fail.
    pub can_fail: bool,
}

#[derive(Default)]
pub(super) struct LaneState<'a> {
    /// `None` outside a lane loop.
    pub vector: Option<Vector<'a>>,
    /// The lanes that are running; `None` for all. It may be empty.
    pub mask: Option<Value>,
    /// In a predicated `IF` of scalar code: whether the statement being emitted counts.
    pub predicate: Option<Value>,
    /// In a lane loop's tail: the mask of its iterations, and how many are left.
    pub tail: Option<[Value; 2]>,
    /// The registers that hold the negative of their maximum so far, since without AVX-512 a float minimum takes half the instructions.
    pub negated: Vec<Reg>,
    /// The integer sums that are held in a quarter of the lanes, since neighbours are added first.
    pub summed: Vec<Reg>,
}

impl<'a> LaneState<'a> {
    pub fn count(&self) -> u8 {
        self.vector.map_or(1, |vector| vector.mask.lanes)
    }

    /// The lane analysis, unless the code is scalar.
    pub fn analysis(&self) -> Option<&'a Lanes> {
        self.vector.filter(|vector| vector.mask.lanes > 1).map(|vector| vector.analysis)
    }
}
