//! The loops for broadcasts, row operations and the kernels in assembly.

use super::*;

pub(super) fn add_row(v: Views, crew: Crew) -> Runner {
    let (x, bias) = (v.input::<f32>(0), v.input::<f32>(1));
    each_row!(v, crew, bias.len(), |r, out: f32| map_piece([&x[r * bias.len()..], bias], 0, out, |[x, b]| x + b))
}

pub(super) fn scale_rows(v: Views, crew: Crew) -> Runner {
    let (x, scale, width) = (v.input::<f32>(0), v.input::<f32>(1), v.shape(0)[1]);
    each_row!(v, crew, width, |r, out: f32| {
        let scale = scale[r];
        map_piece([x], r * width, out, |[x]| x * scale);
    })
}

pub(super) fn outer(v: Views, crew: Crew) -> Runner {
    let (column, row) = (v.input::<f32>(0), v.input::<f32>(1));
    each_row!(v, crew, row.len(), |r, out: f32| {
        let factor = column[r];
        map_piece([row], 0, out, |[x]| factor * x);
    })
}

pub(super) fn channels(v: Views, crew: Crew) -> Runner {
    let (x, scale, shift) = (v.input::<[f32; 3]>(0), v.input::<[f32; 3]>(1)[0], v.input::<[f32; 3]>(2)[0]);
    let out = v.into_output::<[f32; 3]>();
    pieces!(crew, out, LANES, |start, piece| {
        for (y, x) in piece.iter_mut().zip(&x[start..]) {
            *y = from_fn(|c| x[c] * scale[c] + shift[c]);
        }
    })
}

pub(super) fn row_sum(v: Views, crew: Crew) -> Runner {
    let (x, width) = (v.input::<f32>(0), v.shape(0)[1]);
    each_row!(v, crew, 1, |r, out: f32| out[0] = sum(&x[r * width..][..width]))
}

pub(super) fn column_sum(v: Views, crew: Crew) -> Runner {
    let (x, height, width) = (v.input::<f32>(0), v.shape(0)[0], v.shape(0)[1]);
    let out = v.into_output::<f32>();
    forever(move || {
        out.copy_from_slice(&crew.fold(
            height,
            #[inline(always)]
            |rows| {
                let mut sums = vec![0.0; width];
                for r in rows {
                    sums.iter_mut().zip(&x[r * width..]).for_each(|(sum, x)| *sum += x);
                }
                sums
            },
            add_up,
        ));
    })
}

fn add_up<T: Copy + std::ops::AddAssign>(mut sums: Vec<T>, more: Vec<T>) -> Vec<T> {
    sums.iter_mut().zip(more).for_each(|(sum, x)| *sum += x);
    sums
}

pub(super) fn softmax(v: Views, crew: Crew) -> Runner {
    let (x, width) = (v.input::<f32>(0), v.shape(0)[1]);
    each_row!(v, crew, width, |r, out: f32| {
        let x = &x[r * width..][..width];
        let peak = reduce([x], f32::NEG_INFINITY, |[x]| x, larger);
        map_piece([x], 0, out, |[x]| (x - peak).exp());
        let scale = 1.0 / sum(out);
        out.iter_mut().for_each(|y| *y *= scale);
    })
}

pub(super) fn layer_norm(v: Views, crew: Crew) -> Runner {
    let (x, gain, bias) = (v.input::<f32>(0), v.input::<f32>(1), v.input::<f32>(2));
    each_row!(v, crew, gain.len(), |r, out: f32| {
        let x = &x[r * gain.len()..][..gain.len()];
        let mean = sum(x) / x.len() as f32;
        let variance = reduce([x], 0.0, |[x]| (x - mean) * (x - mean), |a, b| a + b) / x.len() as f32;
        let scale = 1.0 / (variance + 1e-5).sqrt();
        map_piece([x, gain, bias], 0, out, |[x, gain, bias]| (x - mean) * scale * gain + bias);
    })
}

pub(super) fn saxpy(v: Views, crew: Crew) -> Runner {
    let (a, x, y) = (v.input::<f32>(0)[0], v.input::<f32>(1), v.into_output::<f32>());
    pieces!(crew, y, LANES, |start, piece| piece.iter_mut().zip(&x[start..]).for_each(|(y, x)| *y += a * x))
}

pub(super) fn black_scholes(v: Views, crew: Crew) -> Runner {
    let (rate, vol) = (v.input::<f32>(0)[0], v.input::<f32>(1)[0]);
    map_from(2, v, crew, move |[spot, strike, years]| {
        let spread = vol * years.sqrt();
        let d1 = ((spot / strike).ln() + (rate + 0.5 * vol * vol) * years) / spread;
        spot * normal_cdf(d1) - strike * (-rate * years).exp() * normal_cdf(d1 - spread)
    })
}

pub(super) fn blur(v: Views, crew: Crew) -> Runner {
    let (image, width) = (v.input::<u8>(0), v.shape(0)[1]);
    each_row!(v, crew, width - 2, |y, out: u8| {
        let [above, level, below] = [0, 1, 2].map(|dy| image[(y + dy) * width..][..width].windows(3));
        let three = |pixels: &[u8]| u16::from(pixels[0]) + u16::from(pixels[1]) + u16::from(pixels[2]);
        for (((out, a), b), c) in out.iter_mut().zip(above).zip(level).zip(below) {
            *out = ((4 + three(a) + three(b) + three(c)) / 9) as u8;
        }
    })
}

pub(super) fn histogram(v: Views, crew: Crew) -> Runner {
    let (low, high, x, out) = (v.input::<f32>(1)[0], v.input::<f32>(2)[0], v.input::<f32>(3), v.into_output::<i64>());
    let (bins, scale) = (out.len(), out.len() as f32 / (high - low));
    forever(move || {
        out.copy_from_slice(&crew.fold(
            x.len(),
            #[inline(always)]
            |range| {
                let mut counts = vec![0; bins];
                for x in x[range].iter().filter(|&x| (low..high).contains(x)) {
                    counts[(((x - low) * scale) as u32 as usize).min(bins - 1)] += 1;
                }
                counts
            },
            add_up,
        ));
    })
}

pub(super) fn mandelbrot(v: Views, crew: Crew) -> Runner {
    let (size, limit) = (v.input::<i64>(0)[0] as usize, v.input::<i64>(1)[0] as i32);
    let pitch = 3.0 / size as f32;
    each_row!(v, crew, size, |y, out: i32| {
        let ci = (y as f32).mul_add(pitch, -1.5);
        for (x, count) in out.iter_mut().enumerate() {
            let (cr, mut zr, mut zi, mut steps) = ((x as f32).mul_add(pitch, -2.0), 0.0_f32, 0.0_f32, 0);
            while steps < limit && zr * zr + zi * zi <= 4.0 {
                (zr, zi, steps) = (zr * zr - zi * zi + cr, (zr + zr).mul_add(zi, ci), steps + 1);
            }
            *count = steps;
        }
    })
}

pub(super) fn matmul(v: Views, crew: Crew) -> Runner {
    let (a, b, k, n) = (v.input::<f32>(0), v.input::<f32>(1), v.shape(1)[0], v.shape(1)[1]);
    each_row!(v, crew, n, |i, out: f32| {
        out.fill(0.0);
        for (&a, b) in a[i * k..].iter().zip(b.chunks_exact(n)) {
            out.iter_mut().zip(b).for_each(|(c, b)| *c += a * b);
        }
    })
}

pub(super) fn transpose(v: Views, crew: Crew) -> Runner {
    let (x, height, width) = (v.input::<f32>(0), v.shape(0)[0], v.shape(0)[1]);
    let out = v.into_output::<f32>();
    pieces!(crew, out, height * TRANSPOSE_TILE, |start, piece| {
        for (band, out) in piece.chunks_mut(height * TRANSPOSE_TILE).enumerate() {
            for top in (0..height).step_by(TRANSPOSE_TILE) {
                for (column, out) in (start / height + band * TRANSPOSE_TILE..).zip(out.chunks_exact_mut(height)) {
                    for r in top..height.min(top + TRANSPOSE_TILE) {
                        out[r] = x[r * width + column];
                    }
                }
            }
        }
    })
}

pub(super) fn stencil(v: Views, crew: Crew) -> Runner {
    let (u, width) = (v.input::<f32>(0), v.shape(0)[1]);
    each_row!(v, crew, width - 2, |y, out: f32| {
        let (above, level, below) = (&u[y * width + 1..], u[(y + 1) * width..].windows(3), &u[(y + 2) * width + 1..]);
        for (((out, above), level), below) in out.iter_mut().zip(above).zip(level).zip(below) {
            *out = 0.2 * (level[1] + above + below + level[0] + level[2]);
        }
    })
}

pub(super) fn fir(v: Views, crew: Crew) -> Runner {
    let (signal, taps, out) = (v.input::<f32>(0), v.input::<f32>(1), v.into_output::<f32>());
    pieces!(crew, out, LANES, |start, piece| {
        let (blocks, rest) = piece.as_chunks_mut::<LANES>();
        for (at, block) in (start..).step_by(LANES).zip(blocks.iter_mut()) {
            let mut sums = [0.0; LANES];
            for (tap, window) in taps.iter().zip(signal[at..].array_windows::<LANES>()) {
                for lane in 0..LANES {
                    sums[lane] = tap.mul_add(window[lane], sums[lane]);
                }
            }
            *block = sums;
        }
        for (at, y) in (start + blocks.len() * LANES..).zip(rest) {
            *y = taps.iter().zip(&signal[at..]).map(|(tap, x)| tap * x).sum();
        }
    })
}

pub(super) fn grey(v: Views, crew: Crew) -> Runner {
    let (image, out) = (v.input::<[u8; 3]>(0), v.into_output::<u8>());
    pieces!(crew, out, LANES, |start, piece| {
        for (y, &[r, g, b]) in piece.iter_mut().zip(&image[start..]) {
            *y = ((77 * u16::from(r) + 150 * u16::from(g) + 29 * u16::from(b) + 128) >> 8) as u8;
        }
    })
}

pub(super) fn nbody(v: Views, crew: Crew) -> Runner {
    let (positions, masses) = (v.input::<[f32; 3]>(0), v.input::<f32>(1));
    each_row!(v, crew, 3, |i, out: f32| {
        let mut pull = [0.0; 3];
        for (other, mass) in positions.iter().zip(masses) {
            let d: [f32; 3] = from_fn(|axis| other[axis] - positions[i][axis]);
            let squared = d[0] * d[0] + d[1] * d[1] + d[2] * d[2] + 0.01;
            let strength = mass / (squared * squared.sqrt());
            pull = from_fn(|axis| pull[axis] + strength * d[axis]);
        }
        out.copy_from_slice(&pull);
    })
}

pub(super) fn csr(v: Views, crew: Crew) -> Runner {
    let (starts, columns, values, x) = (v.input::<i32>(0), v.input::<i32>(1), v.input::<f32>(2), v.input::<f32>(3));
    each_row!(v, crew, 1, |r, out: f32| {
        let entries = starts[r] as usize..starts[r + 1] as usize;
        out[0] = columns[entries.clone()].iter().zip(&values[entries]).map(|(&c, value)| value * x[c as usize]).sum();
    })
}

pub(super) fn murmur(v: Views, crew: Crew) -> Runner {
    let (keys, out) = (v.input::<[u32; 4]>(0), v.into_output::<u32>());
    pieces!(crew, out, LANES, |start, piece| {
        for (hash, key) in piece.iter_mut().zip(&keys[start..]) {
            let mut h = 0_u32;
            for word in key {
                h ^= word.wrapping_mul(0xcc9e2d51).rotate_left(15).wrapping_mul(0x1b873593);
                h = h.rotate_left(13).wrapping_mul(5).wrapping_add(0xe6546b64);
            }
            h ^= 16;
            h = (h ^ (h >> 16)).wrapping_mul(0x85ebca6b);
            h = (h ^ (h >> 13)).wrapping_mul(0xc2b2ae35);
            *hash = h ^ (h >> 16);
        }
    })
}
