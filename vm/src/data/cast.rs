//! Converts an array to another element type.

use super::Array;
use crate::error::Result;
use crate::float_mode;
use lanevm_isa::meaning::{self, Element, Visitor};
use lanevm_isa::{DType, Op};

impl Array {
    /// A copy with each element converted as `CVT` does: integers wrap, floats round to nearest, a float becomes an
    /// integer by truncating and saturating (NaN gives 0), and anything but zero is `true`.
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
    /// If the system cannot allocate the copy.
    pub fn cast(&self, dtype: DType) -> Result<Array> {
        if dtype == self.dtype() {
            return Array::from_bytes(dtype, self.shape(), self.as_bytes());
        }
        let _mode = float_mode::Standard::enter();
        let mut result = Array::zeros(dtype, self.shape())?;
        result.edit_bytes(|to| {
            meaning::visit(Op::Cvt, self.dtype().into(), dtype.into(), Convert { from: self.as_bytes(), to });
        });
        Ok(result)
    }
}

struct Convert<'a> {
    from: &'a [u8],
    to: &'a mut [u8],
}

impl Visitor for Convert<'_> {
    type Output = ();

    fn unary<A: Element, R: Element>(self, convert: impl Fn(A) -> R) {
        for (from, to) in self.from.chunks_exact(size_of::<A>()).zip(self.to.chunks_exact_mut(size_of::<R>())) {
            let mut word = [0; 8];
            word[..from.len()].copy_from_slice(from);
            let converted = convert(A::from_word(u64::from_ne_bytes(word))).to_word();
            to.copy_from_slice(&converted.to_ne_bytes()[..to.len()]);
        }
    }

    fn binary<A: Element, R: Element>(self, _: impl Fn(A, A) -> R) {
        unreachable!("CVT has one source")
    }

    fn ternary<P: Element, A: Element>(self, _: impl Fn(P, A, A) -> A) {
        unreachable!("CVT has one source")
    }
}
