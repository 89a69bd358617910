//! The loops for creation, views, Einstein sums, norms, scans and sorts.

use super::{Crew, LANES, forever, larger, map_piece, reduce, rows};
use crate::case::Runner;
use crate::data::Views;

/// The length of the last axis of the array in `slot`.
fn width(v: &Views, slot: usize) -> usize {
    v.shape(slot)[v.shape(slot).len() - 1]
}

/// Each element as a function of its position.
fn generate<'a>(v: Views<'a>, crew: Crew, f: impl Fn(u32) -> f32 + Copy + Sync + 'a) -> Runner<'a> {
    let out = v.into_output::<f32>();
    pieces!(crew, out, LANES, |start, piece| {
        piece.iter_mut().enumerate().for_each(|(offset, y)| *y = f((start + offset) as u32))
    })
}

pub fn linspace(v: Views, crew: Crew) -> Runner {
    let step = 2.0 / (width(&v, 1) - 1) as f64;
    generate(v, crew, move |position| (f64::from(position as i32) * step - 1.0) as f32)
}

pub fn eye(v: Views, crew: Crew) -> Runner {
    let side = width(&v, 1);
    each_row!(v, crew, side, |r, out: f32| {
        out.fill(0.0);
        out[r] = 1.0;
    })
}

/// Threefry-2x32 of the position, under the seed.
pub fn uniform(v: Views, crew: Crew) -> Runner {
    let seed = v.input::<u64>(1)[0];
    let (high, low) = ((seed >> 32) as u32, seed as u32);
    let keys = [high, low, high ^ low ^ 0x1bd1_1bda];
    generate(
        v,
        crew,
        #[inline(always)]
        move |position| {
            let (mut a, mut b) = (high, position.wrapping_add(low));
            for group in 1..=5 {
                for rotation in [[17, 29, 16, 24], [13, 15, 26, 6]][group % 2] {
                    a = a.wrapping_add(b);
                    b = b.rotate_left(rotation) ^ a;
                }
                (a, b) =
                    (a.wrapping_add(keys[group % 3]), b.wrapping_add(keys[(group + 1) % 3]).wrapping_add(group as u32));
            }
            f32::from_bits((a ^ b) >> 9 | 1_f32.to_bits()) - 1.0
        },
    )
}

pub fn add_transposed(v: Views, crew: Crew) -> Runner {
    let (x, side) = (v.input::<f32>(0), width(&v, 0));
    each_row!(v, crew, side, |r, out: f32| {
        let pairs = x[r * side..].iter().zip(x[r..].iter().step_by(side));
        out.iter_mut().zip(pairs).for_each(|(y, (a, b))| *y = a + b);
    })
}

pub fn subsample(v: Views, crew: Crew) -> Runner {
    let (pairs, height, half) = (v.input::<[f32; 2]>(0), v.shape(0)[0], width(&v, 1));
    each_row!(v, crew, half, |r, out: f32| {
        out.iter_mut().zip(&pairs[(height - 1 - 2 * r) * half..]).for_each(|(y, pair)| *y = pair[0]);
    })
}

pub fn pad(v: Views, crew: Crew) -> Runner {
    let (x, inner) = (v.input::<f32>(0), width(&v, 0));
    each_row!(v, crew, inner + 2, |r, out: f32| {
        match r.checked_sub(1).and_then(|r| x.chunks_exact(inner).nth(r)) {
            Some(row) => out[1..=inner].copy_from_slice(row),
            None => out.fill(0.0),
        }
        (out[0], out[inner + 1]) = (0.0, 0.0);
    })
}

pub fn concatenate(v: Views, crew: Crew) -> Runner {
    let (a, b, half) = (v.input::<f32>(0), v.input::<f32>(1), width(&v, 0));
    each_row!(v, crew, half, |r, out: f32| out.copy_from_slice(&[a, b][r % 2][r / 2 * half..][..half]))
}

pub fn take_rows(v: Views, crew: Crew) -> Runner {
    let (table, wanted, width) = (v.input::<f32>(0), v.input::<i64>(1), width(&v, 0));
    each_row!(v, crew, width, |r, out: f32| out.copy_from_slice(&table[wanted[r] as usize * width..][..width]))
}

pub fn batch_product(v: Views, crew: Crew) -> Runner {
    let (a, b, side) = (v.input::<f32>(0), v.input::<f32>(1), width(&v, 0));
    each_row!(v, crew, side, |r, out: f32| {
        out.fill(0.0);
        for (&a, b) in a[r * side..][..side].iter().zip(b[r / side * side * side..].chunks_exact(side)) {
            out.iter_mut().zip(b).for_each(|(y, &b)| *y += a * b);
        }
    })
}

#[inline(always)]
fn dot(a: &[f32], b: &[f32]) -> f32 {
    reduce([a, b], 0.0, |[a, b]| a * b, |a, b| a + b)
}

pub fn product_chain(v: Views, crew: Crew) -> Runner {
    let ([a, b, x], side) = ([0, 1, 2].map(|slot| v.input::<f32>(slot)), width(&v, 0));
    let (mut between, out) = (vec![0.0; side], v.into_output::<f32>());
    let multiply = move |matrix: &[f32], x: &[f32], out: &mut [f32]| {
        crew.split(
            out,
            1,
            #[inline(always)]
            |start, piece| {
                for (y, row) in piece.iter_mut().zip(matrix[start * side..].chunks_exact(side)) {
                    *y = dot(row, x);
                }
            },
        )
    };
    forever(move || {
        multiply(b, x, &mut between);
        multiply(a, &between, out);
    })
}

pub fn row_norm(v: Views, crew: Crew) -> Runner {
    let (x, width) = (v.input::<f32>(0), width(&v, 0));
    each_row!(v, crew, 1, |r, out: f32| out[0] = dot(&x[r * width..][..width], &x[r * width..][..width]).sqrt())
}

pub fn logsumexp(v: Views, crew: Crew) -> Runner {
    let (x, width) = (v.input::<f32>(0), width(&v, 0));
    each_row!(v, crew, 1, |r, out: f32| {
        let x = &x[r * width..][..width];
        let peak = reduce([x], f32::NEG_INFINITY, |[x]| x, larger);
        out[0] = peak + reduce([x], 0.0, |[x]| (x - peak).exp(), |a, b| a + b).ln();
    })
}

pub fn cumsum(v: Views, crew: Crew) -> Runner {
    let x = v.input::<f32>(0);
    each_row!(v, crew, x.len(), |_r, out: f32| {
        let mut total = 0.0;
        for (y, x) in out.iter_mut().zip(x) {
            total += x;
            *y = total;
        }
    })
}

pub fn column_cumsum(v: Views, crew: Crew) -> Runner {
    let (x, width) = (v.input::<f32>(0), width(&v, 0));
    each_row!(v, crew, x.len(), |_r, out: f32| {
        out[..width].copy_from_slice(&x[..width]);
        for start in (width..x.len()).step_by(width) {
            let (above, row) = out[start - width..start + width].split_at_mut(width);
            map_piece([above, &x[start..]], 0, row, |[above, x]| above + x);
        }
    })
}

pub fn sort(v: Views, crew: Crew) -> Runner {
    let x = v.input::<f32>(0);
    each_row!(v, crew, x.len(), |_r, out: f32| {
        out.copy_from_slice(x);
        out.sort_unstable_by(f32::total_cmp);
    })
}

pub fn row_argsort(v: Views, crew: Crew) -> Runner {
    let (x, width) = (v.input::<f32>(0), width(&v, 0));
    each_row!(v, crew, width, |r, out: i64| {
        let x = &x[r * width..][..width];
        out.iter_mut().zip(0..).for_each(|(y, position)| *y = position);
        out.sort_by(|&a, &b| x[a as usize].total_cmp(&x[b as usize]));
    })
}

pub fn row_top(v: Views, crew: Crew) -> Runner {
    let (x, width, count) = (v.input::<f32>(0), width(&v, 0), width(&v, 1));
    each_row!(v, crew, count, |r, out: f32| {
        out.fill(f32::NEG_INFINITY);
        for &x in &x[r * width..][..width] {
            if x > out[count - 1] {
                let place = out.partition_point(|&kept| kept >= x);
                out.copy_within(place..count - 1, place + 1);
                out[place] = x;
            }
        }
    })
}
