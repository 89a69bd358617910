//! What can be proved of a program: the ranges of its subscripts, the dependences between its accesses, which values
//! differ between lanes, and which buffers are written before they are read. Nothing here knows a cost or a machine.
//!
//! The analyses take a program in the schedule's normal form: each loop is a `LOOP` with a positive literal step, and the
//! only jump is a `BREAK` of one loop.

mod coverage;
mod dependence;
mod lanes;
mod range;
mod regions;
mod symbolic;

pub use coverage::Uses;
pub use dependence::{Conflict, Dependence, Independence, Touch, resizing, touches};
pub use lanes::{Lanes, Pattern};
pub use symbolic::{Atom, AtomId, AtomKind, Atoms, Condition, Interval, Launch, LoopSymbols, Poly, Symbols, Tape};

use crate::{Reg, Stmt, StmtKind};

/// The launch refuses any buffer with an extent, or a product of nonzero extents, above this. Proofs rely on it.
pub const MAX_EXTENT: i64 = 1 << 48;

/// A float `RED` folds iterations in blocks of this many.
pub const FOLD_BLOCK: u64 = 512;

/// A float `RED` folds a block's iterations into this many slots.
pub const FOLD_SLOTS: usize = 16;

/// The distances at which the slots fold into each other, in order.
pub const FOLD_HALVES: [usize; 4] = [FOLD_SLOTS / 2, FOLD_SLOTS / 4, FOLD_SLOTS / 8, FOLD_SLOTS / 16];

/// Whether a loop with this body has a `BREAK` of its own.
pub fn breaks(body: &[Stmt]) -> bool {
    body.iter().any(|stmt| match &stmt.kind {
        StmtKind::If { then, otherwise, .. } => breaks(then) || breaks(otherwise),
        kind => matches!(kind, StmtKind::Break { .. }),
    })
}

/// The registers that are declared before `stmt` and written inside it, in order.
pub fn outer_writes(stmt: &Stmt) -> Vec<Reg> {
    let mut written = Vec::new();
    stmt.walk(&mut |inner| written.extend(inner.written().filter(|&reg| reg < stmt.first_new)));
    crate::sort::ascending(&mut written);
    written.dedup();
    written
}
