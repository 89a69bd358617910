//! Loops that are no instruction's meaning: they make and test subscripts, and fold floats.

use lanevm_isa::analysis::FOLD_SLOTS;
use lanevm_isa::meaning::Element;
use std::mem::MaybeUninit;

/// Fills `lanes` with `first + lane * stride`, wrapping.
#[inline(never)]
pub fn ramp(lanes: &mut [MaybeUninit<u64>], first: u64, stride: u64) {
    let mut value = first;
    for lane in lanes {
        lane.write(value);
        value = value.wrapping_add(stride);
    }
}

/// Whether all `values` are in `0..extent`, which must fit an `i64`.
#[inline(never)]
pub fn are_below(values: &[u64], extent: u64) -> bool {
    // Sign bits vectorise on every target; 64-bit comparisons do not.
    let last = extent.wrapping_sub(1);
    values.iter().fold(0, |signs, &value| signs | value | last.wrapping_sub(value)) >> 63 == 0
}

/// Folds each row in turn into the slots of a `RED`.
pub type FoldRows<T> = fn(&mut [T; FOLD_SLOTS], &[[T; FOLD_SLOTS]]);

/// A float, whose sums and products have a fixed order.
pub trait Summand: Element {
    /// The [`FoldRows`] of a sum.
    fn add_rows(slots: &mut [Self; FOLD_SLOTS], rows: &[[Self; FOLD_SLOTS]]);

    /// The [`FoldRows`] of a product.
    fn multiply_rows(slots: &mut [Self; FOLD_SLOTS], rows: &[[Self; FOLD_SLOTS]]);
}

#[inline(always)]
fn fold_rows<T: Copy>(slots: &mut [T; FOLD_SLOTS], rows: &[[T; FOLD_SLOTS]], op: impl Fn(T, T) -> T) {
    let mut held = *slots;
    for row in rows {
        held.iter_mut().zip(row).for_each(|(slot, &value)| *slot = op(*slot, value));
    }
    *slots = held;
}

macro_rules! summands {
    ($($float:ty),*) => {$(
        impl Summand for $float {
            #[inline(never)]
            fn add_rows(slots: &mut [Self; FOLD_SLOTS], rows: &[[Self; FOLD_SLOTS]]) {
                fold_rows(slots, rows, |a, b| a + b);
            }

            #[inline(never)]
            fn multiply_rows(slots: &mut [Self; FOLD_SLOTS], rows: &[[Self; FOLD_SLOTS]]) {
                fold_rows(slots, rows, |a, b| a * b);
            }
        }
    )*};
}

summands!(f32, f64);
