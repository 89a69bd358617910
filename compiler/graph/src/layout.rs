//! How an array that is not row-major lies in memory.

use lanevm_isa::MAX_RANK;
use smallvec::SmallVec;

/// What a program assumes about an array's strides, whose values are bound at launch.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    /// The axes, from that of the widest stride to that of the narrowest.
    pub order: SmallVec<[u8; MAX_RANK]>,
    /// Whether the narrowest stride is 1.
    pub is_unit: bool,
}
