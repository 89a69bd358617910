//! Converts an array to another element type.

use super::Array;
use crate::error::{Result, fail};
use crate::float_mode;
use lanevm_isa::meaning::{self, Element, Visitor};
use lanevm_isa::{DType, Op};

impl Array {
    /// A copy with each element converted as `CVT` does: integers wrap, floats round to nearest, a float becomes an
    /// integer by truncating and saturating (NaN gives 0), and anything but zero is `true`. A real number becomes a
    /// complex one whose imaginary part is 0.
    ///
    /// ```
    /// use lanevm::{Array, DType};
    ///
    /// let bytes = Array::from(vec![-1.5, 7.9, 300.0]).cast(DType::U8)?;
    /// assert_eq!(bytes.as_slice::<u8>()?, [0, 7, 255]);
    /// # Ok::<(), lanevm::Error>(())
    /// ```
    ///
    /// # Errors
    /// If only the array is complex, or the system cannot allocate the copy.
    pub fn cast(&self, dtype: DType) -> Result<Array> {
        if dtype == self.dtype() {
            return Array::from_bytes(dtype, self.shape(), self.as_bytes());
        } else if self.dtype().is_complex() && !dtype.is_complex() {
            fail!(Type, "converting {} to {dtype} would lose the imaginary parts", self.dtype());
        }
        let spacing = if self.dtype().is_complex() { dtype.real().size() } else { dtype.size() };
        let _mode = float_mode::Standard::enter();
        let mut result = Array::zeros(dtype, self.shape())?;
        result.edit_bytes(|to| {
            meaning::visit(Op::Cvt, self.dtype().into(), dtype.into(), Convert { from: self.as_bytes(), to, spacing });
        });
        Ok(result)
    }
}

struct Convert<'a> {
    from: &'a [u8],
    to: &'a mut [u8],
    /// The bytes from one result to the next.
    spacing: usize,
}

impl Visitor for Convert<'_> {
    type Output = ();

    fn unary<A: Element, R: Element>(self, convert: impl Fn(A) -> R) {
        for (from, to) in self.from.chunks_exact(size_of::<A>()).zip(self.to.chunks_exact_mut(self.spacing)) {
            let mut word = [0; 8];
            word[..from.len()].copy_from_slice(from);
            let converted = convert(A::from_word(u64::from_ne_bytes(word))).to_word();
            to[..size_of::<R>()].copy_from_slice(&converted.to_ne_bytes()[..size_of::<R>()]);
        }
    }

    fn binary<A: Element, R: Element>(self, _: impl Fn(A, A) -> R) {
        unreachable!("CVT has one source")
    }

    fn ternary<P: Element, A: Element>(self, _: impl Fn(P, A, A) -> A) {
        unreachable!("CVT has one source")
    }
}
