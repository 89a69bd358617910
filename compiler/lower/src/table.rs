//! Lays a constant matrix out in the panels that a product's tiles read.

use lanevm_isa::{Data, Type, stop};
use std::sync::Arc;

/// Terms that are copied together, so that a transposed source is read in whole cache lines.
const TERMS_AT_ONCE: usize = 16;

/// The row-major positions `start + index * step + ...` along axes that each have a length and a step.
pub(crate) fn offsets(start: i64, axes: impl IntoIterator<Item = (usize, i64)>) -> Vec<usize> {
    axes.into_iter().fold(vec![start as usize], |outer, (length, step)| {
        let inner = |start: usize| (0..length).map(move |index| start.wrapping_add(index.wrapping_mul(step as usize)));
        outer.into_iter().flat_map(inner).collect()
    })
}

/// The matrices of a view of `data`, as `[matrix, panel, term, lane]`. The view begins at `start`, and has these axes along
/// its stack, its terms and its columns.
pub(crate) fn panels(data: &Data, ty: Type, width: usize, start: i64, axes: [Vec<(usize, i64)>; 3]) -> Data {
    let ([stack, terms, columns], bytes) = (axes.clone(), ty.bytes());
    let offsets = Arc::new([offsets(start, stack), offsets(0, terms), offsets(0, columns)]);
    let [matrices, terms, columns] = [0, 1, 2].map(|side| offsets[side].len());
    let pack = |from: &[u8]| {
        Data::build(matrices * columns.next_multiple_of(width) * terms * bytes, |to| match bytes {
            1 => copy::<1>(from, to, width, &offsets),
            2 => copy::<2>(from, to, width, &offsets),
            4 => copy::<4>(from, to, width, &offsets),
            _ => copy::<8>(from, to, width, &offsets),
        })
    };
    if start != 0 || !meets_each_once(axes.concat(), data.size() / bytes) {
        return data.read(pack);
    }
    let sides = axes.iter().flat_map(|side| side.iter().flat_map(|axis| [axis.0 as i64, axis.1]).chain([0, 0]));
    let (order, kept) = (sides.chain([width as i64, bytes as i64]).collect(), offsets.clone());
    data.rearranged(order, pack, move |from, to| unpack(from, to, bytes, width, &kept))
}

/// Whether `axes` reach all the positions below `count`, and no other.
fn meets_each_once(mut axes: Vec<(usize, i64)>, count: usize) -> bool {
    axes.retain(|axis| axis.0 != 1);
    axes.sort_unstable_by_key(|axis| axis.1);
    axes.iter().try_fold(1, |stride, &(length, step)| (step == stride as i64).then(|| stride * length)) == Some(count)
}

/// Undoes [`copy`].
fn unpack(from: &[u8], to: &mut [u8], bytes: usize, width: usize, [matrices, terms, columns]: &[Vec<usize>; 3]) {
    let panels = matrices.iter().flat_map(|matrix| columns.chunks(width).map(move |columns| (matrix, columns)));
    let rows = panels.flat_map(|(matrix, columns)| terms.iter().map(move |term| (matrix + term, columns)));
    for (row, (start, columns)) in from.chunks_exact(width * bytes).zip(rows) {
        for (element, column) in row.chunks_exact(bytes).zip(columns) {
            to[(start + column) * bytes..][..bytes].copy_from_slice(element);
        }
    }
}

fn copy<const BYTES: usize>(from: &[u8], to: &mut [u8], width: usize, [matrices, terms, columns]: &[Vec<usize>; 3]) {
    let (from, to) = (from.as_chunks::<BYTES>().0, to.as_chunks_mut::<BYTES>().0);
    let sources = matrices.iter().flat_map(|&matrix| columns.chunks(width).map(move |columns| (matrix, columns)));
    for (panel, (matrix, columns)) in to.chunks_mut((terms.len() * width).max(1)).zip(sources) {
        if stop::check().is_err() {
            return;
        }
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
