//! Lays quantised weights out in panels, where each column has a word of 32 bits in each row.

use super::{Packer, Panel, meets_each_once};
use lanevm_graph::nn::Weights;
use lanevm_isa::{Data, Original, Type};

/// The most codes in a word.
const MOST_PER_WORD: usize = 16;

/// The form of a table of codes, and of its panels.
#[derive(Clone, Copy)]
struct Form {
    terms: usize,
    columns: usize,
    bits: usize,
    /// In codes, from one term to the next and from one column to the next. One of them is 1.
    steps: [usize; 2],
    /// The bits of a word that are inverted.
    inverted: u32,
    width: usize,
    /// Of a panel.
    rows: usize,
}

impl Packer {
    /// The unsigned codes of `weights` in panels of `width` columns.
    pub fn words(&mut self, weights: &Weights, width: usize) -> Data {
        let &Weights { terms, columns, bits, block, ref codes, steps, inverts, .. } = weights;
        let padded = terms.next_multiple_of(block);
        let rows = padded * bits / 32;
        if steps == [1, padded] && !inverts && codes.size() * 8 >= padded * columns * bits {
            let axes = [vec![], vec![(rows, 1)], vec![(columns, rows as i64)]];
            return self.panels(codes, Type::U32, Panel::plain(width), 0, axes);
        }
        let inverted = (u32::MAX / ((1 << bits) - 1) * u32::from(inverts)) << (bits - 1);
        let form = Form { terms, columns, bits, steps, inverted, width, rows };
        let pack = |original: Original, to: &mut [u8]| {
            let Original::Bytes(from) = original else { return codes.read(|from| self.pack(form, from, to)) };
            self.pack(form, from, to);
        };
        let size = columns.next_multiple_of(width) * rows * 4;
        if !meets_each_once(vec![(terms, steps[0] as i64), (columns, steps[1] as i64)], codes.size() * 8 / bits) {
            return codes.arranged(size, pack);
        }
        let order = [terms, columns, bits, block, steps[0], steps[1], inverts.into(), width].map(|own| -(own as i64));
        codes.rearranged(order.into(), size, false, pack, move |from, to| form.restore(from, to))
    }

    fn pack(&mut self, form: Form, from: &[u8], to: &mut [u8]) {
        let fill = match form.bits {
            2 => Form::fill::<2>,
            4 => Form::fill::<4>,
            _ => Form::fill::<8>,
        };
        let size = form.rows * form.width * 4;
        self.share(to, size, true, &|panels, first, _| {
            panels.chunks_mut(size).zip(first..).for_each(|(own, number)| fill(form, from, number * form.width, own));
        });
    }
}

impl Form {
    /// A word of the codes that lie side by side from that of `term` and `column` on, with zeros after so many.
    #[inline]
    fn word(self, from: &[u8], [term, column]: [usize; 2], count: usize) -> u32 {
        let bit = (term * self.steps[0] + column * self.steps[1]) * self.bits;
        let rest = &from[bit / 8..];
        let bytes = rest.first_chunk().copied();
        let bytes = bytes.unwrap_or_else(|| std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0)));
        let kept = (1_u64 << (count * self.bits).min(32)) - 1;
        (((u64::from_le_bytes(bytes) >> (bit % 8)) ^ u64::from(self.inverted)) & kept) as u32
    }

    /// Writes the panel that starts with the column `first`, over zeros.
    fn fill<const BITS: usize>(self, from: &[u8], first: usize, panel: &mut [u8]) {
        let (per_word, columns) = (32 / BITS, self.width.min(self.columns - first));
        for (row, term) in panel.as_chunks_mut().0.chunks_mut(self.width).zip((0..self.terms).step_by(per_word)) {
            let (row, terms) = (&mut row[..columns], per_word.min(self.terms - term));
            if self.steps[0] == 1 {
                let words = (first..).map(|column| self.word(from, [term, column], terms));
                row.iter_mut().zip(words).for_each(|(own, word)| *own = word.to_le_bytes());
                continue;
            }
            for (cells, column) in row.chunks_mut(per_word).zip((first..).step_by(per_word)) {
                let mut square = [0; MOST_PER_WORD];
                (0..terms).for_each(|own| square[own] = self.word(from, [term + own, column], per_word));
                transpose::<BITS>(&mut square);
                cells.iter_mut().zip(square).for_each(|(own, word)| *own = word.to_le_bytes());
            }
        }
    }

    /// Makes the table again from its `panels`, over zeros.
    fn restore(self, panels: &[u8], to: &mut [u8]) {
        let (words, per_word, mask) = (panels.as_chunks().0, 32 / self.bits, u8::MAX >> (8 - self.bits));
        for column in 0..self.columns {
            let first = column / self.width * self.rows * self.width + column % self.width;
            for term in 0..self.terms {
                let word = u32::from_le_bytes(words[first + term / per_word * self.width]) ^ self.inverted;
                let bit = (term * self.steps[0] + column * self.steps[1]) * self.bits;
                to[bit / 8] |= ((word >> (term % per_word * self.bits)) as u8 & mask) << (bit % 8);
            }
        }
    }
}

/// Transposes the square of codes that has a row in each of the first words, by swapping ever smaller blocks.
#[inline]
fn transpose<const BITS: usize>(square: &mut [u32; MOST_PER_WORD]) {
    for (shift, mask) in [(16, 0xffff), (8, 0x00ff_00ff), (4, 0x0f0f_0f0f), (2, 0x3333_3333)] {
        let distance = shift / BITS;
        for upper in 0..32 / BITS {
            if distance > 0 && upper & distance == 0 {
                let differing = ((square[upper] >> shift) ^ square[upper + distance]) & mask;
                square[upper] ^= differing << shift;
                square[upper + distance] ^= differing;
            }
        }
    }
}
