//! Sorts a product by its sizes, for the choice of its loops.

use crate::dim::Questions;
use crate::{Dim, Hints};
use lanevm_isa::Type;
use std::cell::RefCell;

/// A cache line.
const NARROW_BYTES: usize = 64;

/// Up to this many rows, a copy of the right matrix would take a tenth of the time or more.
const FEW_ROWS: usize = 48;

/// Prefetchers follow about this many rows side by side.
const FEW_TERMS: usize = 16;

/// A right matrix of this size stays in the first-level cache, and one of the next in the second.
const SMALL_BYTES: usize = 32 << 10;
const CACHED_BYTES: usize = 512 << 10;

/// From this many terms, computing an element takes well over twice as long as mirroring it.
const MANY_TERMS: usize = 64;

impl Hints {
    /// For a product with sums of four bytes, whose right operand is always read from panels.
    pub(crate) fn for_panels(rows: &Dim, columns: &Dim) -> Hints {
        let narrow = columns.is_likely_at_most(NARROW_BYTES / 4) == Some(true);
        Hints { several_rows: rows.is_likely_at_most(1) == Some(false), narrow, thin_left: true, ..Hints::default() }
    }

    /// Each question may cost a compilation when the sizes change, so none is asked whose answer would not matter.
    /// There are `count` products in the stack. Their right matrix `is_packed` if it is a constant.
    pub(super) fn for_sizes(ty: Type, [count, rows, terms, columns]: [&Dim; 4], is_packed: bool) -> Hints {
        let questions = RefCell::new(Questions::default());
        let at_most = |dim: &Dim, most: usize| questions.borrow_mut().at_most(dim, most) == Some(true);
        let above = |dim: &Dim, least: usize| questions.borrow_mut().at_most(dim, least) == Some(false);
        let right_fits = |bytes: usize| at_most(&(terms * columns), bytes / ty.bytes());
        let (narrow, few_terms) = (at_most(columns, NARROW_BYTES / ty.bytes()), at_most(terms, FEW_TERMS));
        let thin_left = few_terms
            || if is_packed {
                Questions::default().at_most(rows, FEW_ROWS) == Some(true)
            } else {
                at_most(rows, FEW_ROWS)
            };
        let hints = Hints {
            several_rows: above(rows, 1),
            narrow,
            thin_left,
            thin_right: narrow || few_terms || right_fits(if thin_left { CACHED_BYTES } else { SMALL_BYTES }),
            large_square: !thin_left && rows == columns && above(terms, MANY_TERMS - 1),
            last_diagonal: None,
        };
        questions.into_inner().record(&Dim::product([count, rows, terms, columns]));
        hints
    }
}
