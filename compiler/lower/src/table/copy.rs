//! Moves the elements of a view of a constant into panels, and back.

use super::{Axes, Panel, offsets};
use std::ops::Range;

/// The columns that are read side by side, where each is contiguous. More would crowd a set of the first-level cache.
const LANES: usize = 8;

/// The rows of a panel that are written together, so that they stay in that cache until all their lanes are done.
const ROWS_AT_ONCE: usize = 64;

/// The panels that are written together where a matrix's rows are contiguous, so that each row is read in a long piece.
const PANELS_AT_ONCE: usize = 8;

/// Where each element of the panels comes from. Its position is the sum of those of its matrix, its term and its column.
pub(super) struct Copier {
    bytes: usize,
    width: usize,
    group: usize,
    matrices: Vec<usize>,
    /// The least is 0. The last is repeated until the groups are whole.
    terms: Vec<usize>,
    columns: Vec<usize>,
    /// The terms without those repeats.
    depth: usize,
    /// Above every term.
    span: usize,
    /// The rows of a panel, in the order in which their terms lie.
    rows: Vec<usize>,
    /// The bits that are inverted in each 8 bytes.
    inverted: u64,
}

impl Copier {
    /// The view is not empty, and its elements have so many `bytes`.
    pub fn new(mut bytes: usize, panel: Panel, mut start: i64, mut axes: Axes) -> Copier {
        let Panel { width, mut group, inverts } = panel;
        let inverted = (1..=8 / bytes).fold(0, |bits, element| bits | u64::from(inverts) << (8 * bytes * element - 1));
        axes.iter_mut().for_each(|side| side.retain(|axis| axis.0 != 1));
        // Groups that lie side by side already move as one element each.
        let unit = group as i64;
        if axes[1].last().is_some_and(|&(length, step)| step == 1 && length % group == 0)
            && start % unit == 0
            && axes.iter().flatten().filter(|axis| axis.1 % unit != 0).count() <= 1
        {
            axes[1].last_mut().into_iter().for_each(|last| *last = (last.0 / group, unit));
            axes.iter_mut().flatten().for_each(|axis| axis.1 /= unit);
            (bytes, start, group) = (bytes * group, start / unit, 1);
        }
        let [stack, terms, columns] = axes;
        let least: i64 = terms.iter().map(|&(length, step)| (length as i64 - 1) * step.min(0)).sum();
        let (matrices, mut terms, columns) =
            (offsets(start + least, stack), offsets(-least, terms), offsets(0, columns));
        let (depth, span) = (terms.len(), terms.iter().max().map_or(0, |last| last + 1));
        terms.resize(depth.next_multiple_of(group), terms[depth - 1]);
        let mut rows: Vec<usize> = (0..terms.len() / group).collect();
        rows.sort_by_key(|row| terms[row * group]);
        Copier { bytes, width, group, matrices, terms, columns, depth, span, rows, inverted }
    }

    pub fn panel_bytes(&self) -> usize {
        self.terms.len() * self.width * self.bytes
    }

    pub fn panels(&self) -> usize {
        self.matrices.len() * self.columns.len().div_ceil(self.width)
    }

    /// Where the matrix of the panel `number` starts, and the panel's columns.
    fn source(&self, number: usize) -> (usize, &[usize]) {
        let across = self.columns.len().div_ceil(self.width);
        let columns = &self.columns[number % across * self.width..];
        (self.matrices[number / across], &columns[..columns.len().min(self.width)])
    }

    /// Whether each panel is made of just the bytes that it would overwrite, as those of a transposed matrix are.
    pub fn are_panels_apart(&self) -> bool {
        let size = self.terms.len() * self.width;
        (0..self.panels()).all(|number| {
            let (matrix, columns) = self.source(number);
            let mut starts = columns.iter().map(|column| matrix.wrapping_add(*column));
            starts.all(|start| start >= number * size && start + self.span <= (number + 1) * size)
        })
    }

    /// Fills `to` with the panels from the number `first` on. `from` is the table without its first `skipped` bytes.
    pub fn copy(&self, from: &[u8], skipped: usize, to: &mut [u8], first: usize) {
        let gather = match (self.bytes, self.group) {
            (1, 1) => Self::gather::<1, 1>,
            (1, 2) => Self::gather::<1, 2>,
            (1, 4) => Self::gather::<1, 4>,
            (2, 1) => Self::gather::<2, 1>,
            (2, 2) => Self::gather::<2, 2>,
            (4, 1) => Self::gather::<4, 1>,
            (8, 1) => Self::gather::<8, 1>,
            _ => unreachable!("a group has four bytes at most"),
        };
        let together = if are_adjacent(self.source(first).1) { PANELS_AT_ONCE } else { 1 };
        for (band, first) in to.chunks_mut(together * self.panel_bytes()).zip((first..).step_by(together)) {
            for rows in self.rows.chunks(ROWS_AT_ONCE) {
                for (own, number) in band.chunks_mut(self.panel_bytes()).zip(first..) {
                    let (matrix, columns) = self.source(number);
                    gather(self, from, matrix.wrapping_sub(skipped / self.bytes), columns, rows, own);
                }
            }
            self.finish(band, first);
        }
    }

    /// Writes some `rows` of one panel. What is past its last term or column gets any value.
    fn gather<const BYTES: usize, const GROUP: usize>(
        &self,
        from: &[u8],
        matrix: usize,
        columns: &[usize],
        rows: &[usize],
        to: &mut [u8],
    ) {
        let (from, groups) = (from.as_chunks::<BYTES>().0, self.terms.as_chunks::<GROUP>().0);
        let (to, width) = (to.as_chunks_mut::<BYTES>().0.as_chunks_mut::<GROUP>().0, self.width);
        if are_adjacent(columns) {
            let from = &from[matrix.wrapping_add(columns[0])..];
            for &row in rows {
                let lines: [_; GROUP] = std::array::from_fn(|term| &from[groups[row][term]..][..columns.len()]);
                for (lane, cell) in to[row * width..][..columns.len()].iter_mut().enumerate() {
                    *cell = std::array::from_fn(|term| lines[term][lane]);
                }
            }
            return;
        }
        for (columns, first) in columns.chunks(LANES).zip((0..).step_by(LANES)) {
            let start = |lane: usize| matrix.wrapping_add(columns[lane.min(columns.len() - 1)]);
            let lines: [_; LANES] = std::array::from_fn(|lane| &from[start(lane)..][..self.span]);
            for &row in rows {
                let cells = &mut to[row * width + first..][..LANES];
                for (position, &term) in groups[row].iter().enumerate() {
                    cells.iter_mut().zip(&lines).for_each(|(cell, line)| cell[position] = line[term]);
                }
            }
        }
    }

    /// Inverts what is stored so in the panels from the number `first` on, and clears what is past their terms and columns.
    pub fn finish(&self, to: &mut [u8], first: usize) {
        let cell = self.group * self.bytes;
        for (own, number) in to.chunks_mut(self.panel_bytes()).zip(first..) {
            self.invert(own);
            let mut clear = |start: usize, stride: usize, part: Range<usize>| {
                if !part.is_empty() {
                    own[start..].chunks_mut(stride).for_each(|each| each[part.clone()].fill(0));
                }
            };
            let row = self.width * cell;
            clear(0, row, self.source(number).1.len() * cell..row);
            clear(self.panel_bytes() - row, cell, cell - (self.terms.len() - self.depth) * self.bytes..cell);
        }
    }

    fn invert(&self, panel: &mut [u8]) {
        if self.inverted != 0 {
            let words = panel.as_chunks_mut().0.iter_mut();
            words.for_each(|word| *word = (u64::from_le_bytes(*word) ^ self.inverted).to_le_bytes());
        }
    }

    /// Undoes [`copy`](Self::copy) for all panels.
    pub fn restore(&self, from: &[u8], to: &mut [u8]) {
        let scatter = match self.bytes {
            1 => Self::scatter::<1>,
            2 => Self::scatter::<2>,
            4 => Self::scatter::<4>,
            _ => Self::scatter::<8>,
        };
        let mut panel = vec![0; self.panel_bytes()];
        for (number, own) in from.chunks(panel.len()).enumerate() {
            panel.copy_from_slice(own);
            self.invert(&mut panel);
            scatter(self, &panel, number, to);
        }
    }

    fn scatter<const BYTES: usize>(&self, panel: &[u8], number: usize, to: &mut [u8]) {
        let (panel, to) = (panel.as_chunks::<BYTES>().0, to.as_chunks_mut::<BYTES>().0);
        let (matrix, columns) = self.source(number);
        for (terms, row) in self.terms[..self.depth].chunks(self.group).zip(panel.chunks(self.width * self.group)) {
            for (position, term) in terms.iter().enumerate() {
                let elements = row[position..].iter().step_by(self.group);
                elements.zip(columns).for_each(|(&element, column)| to[matrix + term + column] = element);
            }
        }
    }
}

fn are_adjacent(columns: &[usize]) -> bool {
    columns.is_sorted_by(|a, b| a.wrapping_add(1) == *b)
}
