//! Brings elements into this machine's byte order, and into row-major order.

use crate::data::Array;
use crate::data::strided::{self, Strided};
use crate::error::Result;

pub(in crate::files) fn swap_bytes(bytes: &mut [u8], size: usize) {
    fn swap<const N: usize>(bytes: &mut [u8]) {
        bytes.as_chunks_mut::<N>().0.iter_mut().for_each(|element| element.reverse());
    }
    [swap::<1>, swap::<2>, swap::<4>, swap::<8>][size.ilog2() as usize](bytes);
}

/// The array whose elements `stored` holds with the first axis changing fastest.
pub(super) fn from_column_major(stored: Array) -> Result<Array> {
    let reversed: Vec<usize> = stored.shape().iter().rev().copied().collect();
    let (mut columns, rows) = (Strided::dense(&reversed, None), Strided::dense(stored.shape(), None));
    columns.shape.reverse();
    columns.strides.reverse();
    if columns.is_row_major() {
        return Ok(stored);
    }
    let array = Array::zeros(stored.dtype(), stored.shape())?;
    // SAFETY: each layout is dense, so it has exactly the elements of its own array.
    unsafe { strided::copy(stored.dtype().size(), (stored.as_ptr(), &columns), (array.as_ptr(), &rows)) };
    Ok(array)
}
