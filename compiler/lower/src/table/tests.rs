//! Compares panels with their definition, element by element, and tables with what they were before they were packed.

use super::*;
use lanevm_graph::nn::{PerBlock, Weights, ZeroPoints};
use lanevm_isa::Scalar;

fn noise(len: usize) -> Vec<u8> {
    (0..len as u64).map(|at| ((at + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 37) as u8).collect()
}

fn defined(table: &[u8], bytes: usize, panel: Panel, start: i64, axes: Axes) -> Vec<u8> {
    let [matrices, terms, columns] = axes.map(|side| offsets(0, side));
    let [across, rows, row] = panel.shape(terms.len(), columns.len());
    let mut all = vec![0; matrices.len() * across * rows * row * bytes];
    for (at, own) in all.chunks_mut(bytes).enumerate() {
        let (number, lane) = (at / (rows * row), at % row / panel.group);
        let term = terms.get(at / row % rows * panel.group + at % panel.group);
        if let Some((term, column)) = term.zip(columns.get(number % across * panel.width + lane)) {
            let position =
                [matrices[number / across], *term, *column].into_iter().fold(start as usize, usize::wrapping_add);
            own.copy_from_slice(&table[position * bytes..][..bytes]);
            own[bytes - 1] ^= u8::from(panel.inverts) << 7;
        }
    }
    all
}

#[test]
fn panels_have_the_elements_of_any_view() {
    let views: [(usize, i64, Axes); 9] = [
        (64 * 36, 0, [vec![], vec![(36, 1)], vec![(64, 36)]]),
        (67 * 35, 0, [vec![], vec![(35, 1)], vec![(67, 35)]]),
        (70 * 300, 0, [vec![], vec![(70, 300)], vec![(300, 1)]]),
        (2 * 48 * 45, 0, [vec![(2, 48 * 45)], vec![(3, 3), (3, 1), (5, 9)], vec![(48, 45)]]),
        (3 * 20 * 8, 0, [vec![(3, 160)], vec![(8, 1)], vec![(20, 8)]]),
        (40 * 40, 39, [vec![], vec![(40, -1)], vec![(19, 80)]]),
        (40 * 40, 1599, [vec![(2, -1)], vec![(9, -40)], vec![(17, -2)]]),
        (100, 3, [vec![], vec![(8, 1)], vec![(10, 1)]]),
        (1000 * 600, 0, [vec![], vec![(600, 1)], vec![(1000, 600)]]),
    ];
    let forms = [(Type::F32, 1, false), (Type::F16, 1, false), (Type::F64, 1, false), (Type::U8, 1, false)];
    let groups = [(Type::U8, 4, true), (Type::I8, 4, false), (Type::U8, 2, false), (Type::U16, 2, true)];
    let mut packer = Packer::new(3);
    for (count, start, axes) in views {
        for (ty, group, inverts) in forms.into_iter().chain(groups).take(if count > 100_000 { 1 } else { 8 }) {
            let (panel, bytes) = (Panel { width: 16, group, inverts }, noise(count * ty.bytes()));
            let borrowed = Data::from_bytes(&bytes);
            borrowed.bytes();
            let repeated = Data::repeated(Scalar::from_le_bytes(ty, &bytes[..ty.bytes()]), bytes.len());
            for table in [Data::from_bytes(&bytes), borrowed, repeated] {
                let before = table.read(<[u8]>::to_vec);
                let packed = packer.panels(&table, ty, panel, start, axes.clone());
                assert!(packed.bytes() == defined(&before, ty.bytes(), panel, start, axes.clone()), "{ty} {axes:?}");
                assert!(table.bytes() == before, "{ty} {axes:?}");
            }
        }
    }
}

#[test]
fn words_have_the_codes_of_either_layout() {
    let (block, width) = (16, 16);
    for (terms, columns, bits) in [(32_usize, 40_usize, 4_usize), (37, 19, 4), (21, 35, 2), (48, 16, 2), (18, 17, 8)] {
        for (steps, inverts) in [([1, terms], false), ([1, terms], true), ([columns, 1], false), ([columns, 1], true)] {
            let bytes = noise((terms * columns * bits).div_ceil(8));
            let (codes, zero_points) = (Data::from_bytes(&bytes), ZeroPoints::One(0));
            let scales = PerBlock { data: Data::from_bytes(&[0; 4]), ty: Type::F32, steps: [0, 0] };
            let weights =
                Weights { terms, columns, bits, block, codes, steps, inverts, scales, zero_points, rounds_left: false };
            let rows = terms.next_multiple_of(block) * bits / 32;
            let mut wanted = vec![0; columns.next_multiple_of(width) * rows * 4];
            for (term, column) in (0..terms * columns).map(|at| (at / columns, at % columns)) {
                let from = (term * steps[0] + column * steps[1]) * bits;
                let code =
                    ((bytes[from / 8] >> (from % 8)) & (u8::MAX >> (8 - bits))) ^ (u8::from(inverts) << (bits - 1));
                let to = ((column / width * rows + term * bits / 32) * width + column % width) * 32 + term * bits % 32;
                wanted[to / 8] |= code << (to % 8);
            }
            assert!(Packer::new(1).words(&weights, width).bytes() == wanted, "{terms}x{columns} {bits} {steps:?}");
            assert!(weights.codes.bytes() == bytes, "{terms}x{columns} {bits} {steps:?}");
        }
    }
}
