//! Lays a constant matrix out in the panels that a product's tiles read.

use lanevm_isa::{Data, Type};

/// Terms that are copied together, so that a transposed source is read in whole cache lines.
const TERMS_AT_ONCE: usize = 16;

/// The row-major positions `start + index * step + ...` along axes that each have a length and a step.
pub(crate) fn offsets(start: i64, axes: impl IntoIterator<Item = (usize, i64)>) -> Vec<usize> {
    axes.into_iter().fold(vec![start as usize], |outer, (length, step)| {
        let inner = |start: usize| (0..length).map(move |index| start.wrapping_add(index.wrapping_mul(step as usize)));
        outer.into_iter().flat_map(inner).collect()
    })
}

/// The matrices whose elements are at the wrapping sums of these offsets in `data`, as `[matrix, panel, term, lane]`.
pub(crate) fn panels(data: &Data, ty: Type, width: usize, offsets: &[Vec<usize>; 3]) -> Data {
    let [matrices, terms, columns] = offsets.each_ref().map(Vec::len);
    Data::build(matrices * columns.next_multiple_of(width) * terms * ty.bytes(), |to| match ty.bytes() {
        1 => copy::<1>(data.bytes(), to, width, offsets),
        2 => copy::<2>(data.bytes(), to, width, offsets),
        4 => copy::<4>(data.bytes(), to, width, offsets),
        _ => copy::<8>(data.bytes(), to, width, offsets),
    })
}

fn copy<const BYTES: usize>(from: &[u8], to: &mut [u8], width: usize, [matrices, terms, columns]: &[Vec<usize>; 3]) {
    let (from, to) = (from.as_chunks::<BYTES>().0, to.as_chunks_mut::<BYTES>().0);
    let sources = matrices.iter().flat_map(|&matrix| columns.chunks(width).map(move |columns| (matrix, columns)));
    for (panel, (matrix, columns)) in to.chunks_mut((terms.len() * width).max(1)).zip(sources) {
        if columns.is_sorted_by(|a, b| a.wrapping_add(1) == *b) {
            for (row, &term) in panel.chunks_exact_mut(width).zip(terms) {
                let start = matrix.wrapping_add(term).wrapping_add(columns[0]);
                row[..columns.len()].copy_from_slice(&from[start..][..columns.len()]);
            }
            continue;
        }
        for (rows, terms) in panel.chunks_mut(TERMS_AT_ONCE * width).zip(terms.chunks(TERMS_AT_ONCE)) {
            for (lane, &column) in columns.iter().enumerate() {
                let start = matrix.wrapping_add(column);
                for (row, &term) in terms.iter().enumerate() {
                    rows[row * width + lane] = from[start.wrapping_add(term)];
                }
            }
        }
    }
}
