//! Lays a constant matrix out in the panels that a product's tiles read.

use lanevm_graph::nn::Weights;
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

/// The form of a panel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Panel {
    /// Its columns.
    pub width: usize,
    /// The terms that each column has side by side in a row.
    pub group: usize,
    /// Whether the top bit of each element is inverted.
    pub inverts: bool,
}

impl Panel {
    pub fn plain(width: usize) -> Panel {
        Panel { width, group: 1, inverts: false }
    }

    /// The panels of a matrix, their rows, and the elements of a row.
    pub fn shape(self, terms: usize, columns: usize) -> [usize; 3] {
        [columns.div_ceil(self.width), terms.div_ceil(self.group), self.width * self.group]
    }

    /// Where the first column has its element of `term`. The next column's is one group on.
    fn start(self, term: usize) -> usize {
        term / self.group * self.group * self.width + term % self.group
    }

    fn stored<const BYTES: usize>(self, mut element: [u8; BYTES]) -> [u8; BYTES] {
        element[BYTES - 1] ^= u8::from(self.inverts) << 7;
        element
    }
}

/// The positions at which a view's matrices start, and from there its terms and its columns.
type Offsets = [Vec<usize>; 3];

/// The matrices of a view of `data` in panels, with zeros after the last term and the last column. The view begins at
/// `start`, and has these axes along its stack, its terms and its columns.
pub(crate) fn panels(data: &Data, ty: Type, panel: Panel, start: i64, axes: [Vec<(usize, i64)>; 3]) -> Data {
    let ([stack, terms, columns], bytes) = (axes.clone(), ty.bytes());
    let offsets = Arc::new([offsets(start, stack), offsets(0, terms), offsets(0, columns)]);
    let [matrices, terms, columns] = [0, 1, 2].map(|side| offsets[side].len());
    type Mover = fn(&[u8], &mut [u8], Panel, &Offsets);
    let (copy, unpack): (Mover, Mover) = match bytes {
        1 => (copy::<1>, unpack::<1>),
        2 => (copy::<2>, unpack::<2>),
        4 => (copy::<4>, unpack::<4>),
        _ => (copy::<8>, unpack::<8>),
    };
    let size = matrices * panel.shape(terms, columns).iter().product::<usize>() * bytes;
    let pack = |from: &[u8]| Data::build(size, |to| copy(from, to, panel, &offsets));
    if start != 0 || !meets_each_once(axes.concat(), data.size() / bytes) {
        return data.read(pack);
    }
    let sides = axes.iter().flat_map(|side| side.iter().flat_map(|axis| [axis.0 as i64, axis.1]).chain([0, 0]));
    let form = [panel.width, panel.group, panel.inverts.into(), bytes].map(|number| number as i64);
    let kept = offsets.clone();
    data.rearranged(sides.chain(form).collect(), pack, move |from, to| unpack(from, to, panel, &kept))
}

/// Whether `axes` reach all the positions below `count`, and no other.
fn meets_each_once(mut axes: Vec<(usize, i64)>, count: usize) -> bool {
    axes.retain(|axis| axis.0 != 1);
    axes.sort_unstable_by_key(|axis| axis.1);
    axes.iter().try_fold(1, |stride, &(length, step)| (step == stride as i64).then(|| stride * length)) == Some(count)
}

/// For each panel, where its matrix starts, and its columns.
fn sources(panel: Panel, [matrices, _, columns]: &Offsets) -> impl Iterator<Item = (usize, &[usize])> {
    matrices.iter().flat_map(move |&matrix| columns.chunks(panel.width).map(move |columns| (matrix, columns)))
}

/// Undoes [`copy`].
fn unpack<const BYTES: usize>(from: &[u8], to: &mut [u8], panel: Panel, offsets: &Offsets) {
    let (from, to, terms) = (from.as_chunks::<BYTES>().0, to.as_chunks_mut::<BYTES>().0, &offsets[1]);
    let size = terms.len().next_multiple_of(panel.group) * panel.width;
    for (own, (matrix, columns)) in from.chunks(size.max(1)).zip(sources(panel, offsets)) {
        for (number, term) in terms.iter().enumerate() {
            for (&element, column) in own[panel.start(number)..].iter().step_by(panel.group).zip(columns) {
                to[matrix + term + column] = panel.stored(element);
            }
        }
    }
}

fn copy<const BYTES: usize>(from: &[u8], to: &mut [u8], panel: Panel, offsets: &Offsets) {
    let (from, to, terms) = (from.as_chunks::<BYTES>().0, to.as_chunks_mut::<BYTES>().0, &offsets[1]);
    let (Panel { width, group, .. }, starts) = (panel, Vec::from_iter((0..terms.len()).map(|term| panel.start(term))));
    let size = terms.len().next_multiple_of(group) * width;
    for (own, (matrix, columns)) in to.chunks_mut(size.max(1)).zip(sources(panel, offsets)) {
        if stop::check().is_err() {
            return;
        }
        if columns.is_sorted_by(|a, b| a.wrapping_add(1) == *b) {
            for (&start, &term) in starts.iter().zip(terms) {
                let row = &from[matrix.wrapping_add(term).wrapping_add(columns[0])..][..columns.len()];
                if panel == Panel::plain(width) {
                    own[start..][..row.len()].copy_from_slice(row);
                } else {
                    own[start..].iter_mut().step_by(group).zip(row).for_each(|(to, &from)| *to = panel.stored(from));
                }
            }
            continue;
        }
        for (starts, terms) in starts.chunks(TERMS_AT_ONCE).zip(terms.chunks(TERMS_AT_ONCE)) {
            for (lane, &column) in columns.iter().enumerate() {
                let first = matrix.wrapping_add(column);
                for (&start, &term) in starts.iter().zip(terms) {
                    own[start + lane * group] = panel.stored(from[first.wrapping_add(term)]);
                }
            }
        }
    }
}

/// The `i32` sum of each column of `panels`, which have so many `rows` of integers.
pub(crate) fn column_sums(panels: &Data, ty: Type, panel: Panel, rows: usize) -> Data {
    fn sums<const BYTES: usize>(from: &[u8], panel: Panel, rows: usize, value: impl Fn([u8; BYTES]) -> i32) -> Vec<u8> {
        let (mut all, length) = (Vec::new(), panel.width * panel.group);
        for own in from.as_chunks::<BYTES>().0.chunks(rows * length) {
            let mut sums = vec![0_i32; length];
            for row in own.chunks(length) {
                sums.iter_mut().zip(row).for_each(|(sum, &element)| *sum = sum.wrapping_add(value(element)));
            }
            let columns = sums.chunks(panel.group).map(|group| group.iter().fold(0, |a: i32, &b| a.wrapping_add(b)));
            all.extend(columns.flat_map(i32::to_le_bytes));
        }
        all
    }
    Data::from_bytes(&panels.read(|from| match ty {
        Type::U8 => sums(from, panel, rows, |[byte]| byte.into()),
        Type::I8 => sums(from, panel, rows, |bytes| i8::from_le_bytes(bytes).into()),
        _ => sums(from, panel, rows, |bytes| i16::from_le_bytes(bytes).into()),
    }))
}

/// The unsigned codes of `weights` in panels, where each column has a word of 32 bits in each row.
pub(crate) fn words(weights: &Weights, width: usize) -> Data {
    let &Weights { terms, columns, bits, block, ref codes, steps, inverts, .. } = weights;
    let (per_word, padded) = (32 / bits, terms.next_multiple_of(block));
    let words = padded / per_word;
    if steps == [1, padded] && !inverts && codes.size() * 8 >= padded * columns * bits {
        let axes = [vec![], vec![(words, 1)], vec![(columns, words as i64)]];
        return panels(codes, Type::U32, Panel::plain(width), 0, axes);
    }
    // For each term of each panel, `visit` gets the bit where it starts in the table and in the panels, and its columns.
    let each_code = move |visit: &mut dyn FnMut(usize, usize, usize)| {
        for (first, term) in (0..columns).step_by(width).flat_map(|first| (0..terms).map(move |term| (first, term))) {
            let packed = (first * words + term / per_word * width) * 32 + term % per_word * bits;
            visit((term * steps[0] + first * steps[1]) * bits, packed, width.min(columns - first));
        }
    };
    let (mask, top) = (u8::MAX >> (8 - bits), u8::from(inverts) << (bits - 1));
    let moved = move |from: &[u8], source: usize, to: &mut [u8], target: usize| {
        to[target / 8] |= (((from[source / 8] >> (source % 8)) & mask) ^ top) << (target % 8);
    };
    let pack = |from: &[u8]| {
        Data::build(columns.next_multiple_of(width) * words * 4, |to| {
            each_code(&mut |own, packed, count| {
                (0..count).for_each(|lane| moved(from, own + lane * steps[1] * bits, to, packed + lane * 32));
            });
        })
    };
    let axes = vec![(terms, steps[0] as i64), (columns, steps[1] as i64)];
    if !meets_each_once(axes, codes.size() * 8 / bits) {
        return codes.read(pack);
    }
    let order = [terms, columns, bits, block, steps[0], steps[1], inverts.into(), width].map(|own| -(own as i64));
    codes.rearranged(order.into(), pack, move |from, to| {
        each_code(&mut |own, packed, count| {
            (0..count).for_each(|lane| moved(from, packed + lane * 32, to, own + lane * steps[1] * bits));
        });
    })
}
