//! Brings elements into this machine's byte order, and into row-major order.

use crate::data::Array;
use crate::error::Result;

/// The side of the squares that are transposed at once: both sides of one then stay in the first-level cache.
const TILE: usize = 32;

pub(in crate::files) fn swap_bytes(bytes: &mut [u8], size: usize) {
    fn swap<const N: usize>(bytes: &mut [u8]) {
        bytes.as_chunks_mut::<N>().0.iter_mut().for_each(|element| element.reverse());
    }
    [swap::<1>, swap::<2>, swap::<4>, swap::<8>][size.ilog2() as usize](bytes);
}

/// The array whose elements `stored` holds with the first axis changing fastest.
pub(super) fn from_column_major(stored: Array) -> Result<Array> {
    let shape: Vec<usize> = stored.shape().iter().copied().filter(|&size| size != 1).collect();
    if shape.len() < 2 || stored.is_empty() {
        return Ok(stored);
    }
    let reorder = [reorder::<1>, reorder::<2>, reorder::<4>, reorder::<8>][stored.dtype().size().ilog2() as usize];
    let mut array = Array::zeros(stored.dtype(), stored.shape())?;
    array.edit_bytes(|to| reorder(stored.as_bytes(), to, &shape));
    Ok(array)
}

/// Transposes the first axis with the last, once for each index of the axes between them.
fn reorder<const N: usize>(from: &[u8], to: &mut [u8], shape: &[usize]) {
    let (from, to) = (from.as_chunks::<N>().0, to.as_chunks_mut::<N>().0);
    let [rows, ref between @ .., columns] = *shape else { return };
    let planes: usize = between.iter().product();
    for plane in 0..planes {
        let (stored, _) =
            between.iter().rev().fold((0, plane), |(at, rest), size| (at * size + rest % size, rest / size));
        for first_row in (0..rows).step_by(TILE) {
            for first_column in (0..columns).step_by(TILE) {
                for row in first_row..rows.min(first_row + TILE) {
                    for column in first_column..columns.min(first_column + TILE) {
                        to[(row * planes + plane) * columns + column] = from[(column * planes + stored) * rows + row];
                    }
                }
            }
        }
    }
}
