//! Each kernel as a plain Rust loop, compiled for the CPU's widest vectors: the reference answer, and the `rust` peer.

use crate::case::{Runner, repeat};
use crate::data::Views;
use rayon::prelude::*;
use std::array::from_fn;
use std::convert::Infallible;
use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_PI};
use std::hint::black_box;
use std::ops::Range;

/// Independent sums in a reduction, which the compiler may not reorder: enough to hide an addition's latency.
const LANES: usize = 64;

/// Pieces for each thread, so that rows of uneven cost balance.
const PIECES_PER_THREAD: usize = 8;

const TRANSPOSE_TILE: usize = 32;

/// Binds a loop to its arrays.
pub type Bind = for<'a> fn(Views<'a>, Crew) -> Runner<'a>;

/// The vector instructions and the threads that a loop runs with.
#[derive(Clone, Copy)]
pub struct Crew {
    arch: pulp::Arch,
    pub threads: usize,
}

/// `$body` for each piece of `$out`, which holds whole rows of `$width` elements and starts at element `$start`.
///
/// The closures must be inlined into the function that has the vector features.
macro_rules! pieces {
    ($crew:ident, $out:ident, $width:expr, |$start:pat_param, $piece:pat_param| $body:expr) => {
        forever(move || {
            $crew.split(
                $out,
                $width,
                #[inline(always)]
                move |$start, $piece| $body,
            )
        })
    };
}

impl Crew {
    pub fn new(threads: usize) -> Crew {
        Crew { arch: pulp::Arch::new(), threads }
    }

    #[inline(always)]
    fn split<T: Send>(self, out: &mut [T], width: usize, body: impl Fn(usize, &mut [T]) + Sync) {
        let run = |start, piece: &mut [T]| {
            self.arch.dispatch(
                #[inline(always)]
                || body(start, piece),
            )
        };
        if self.threads == 1 {
            return run(0, black_box(out));
        }
        let length = out.len().div_ceil(self.threads * PIECES_PER_THREAD).next_multiple_of(width);
        out.par_chunks_mut(length).enumerate().for_each(|(index, piece)| run(index * length, piece));
    }

    /// One result of `part` for each thread's share of `0..count`, merged.
    #[inline(always)]
    fn fold<T: Send>(
        self,
        count: usize,
        part: impl Fn(Range<usize>) -> T + Sync,
        merge: impl Fn(T, T) -> T + Send + Sync,
    ) -> T {
        let run = |range| {
            self.arch.dispatch(
                #[inline(always)]
                || part(black_box(range)),
            )
        };
        if self.threads == 1 {
            return run(0..count);
        }
        let shares =
            (0..self.threads).into_par_iter().map(|t| count * t / self.threads..count * (t + 1) / self.threads);
        shares.map(run).reduce_with(merge).expect("there is a share for each thread")
    }
}

fn forever<'a>(mut operation: impl FnMut() + 'a) -> Runner<'a> {
    repeat(move || {
        operation();
        Ok::<_, Infallible>(())
    })
}

pub const KERNELS: &[(&str, Bind)] = &[
    ("add", |v, crew| map(v, crew, |[a, b]| a + b)),
    ("sub", |v, crew| map(v, crew, |[a, b]| a - b)),
    ("mul", |v, crew| map(v, crew, |[a, b]| a * b)),
    ("div", |v, crew| map(v, crew, |[a, b]| a / b)),
    ("min", |v, crew| map(v, crew, |[a, b]| if a < b { a } else { b })),
    ("max", |v, crew| map(v, crew, |[a, b]| larger(a, b))),
    ("copy", |v, crew| map(v, crew, |[x]| x)),
    ("double", |v, crew| map(v, crew, |[x]| x + x)),
    ("triad", |v, crew| map(v, crew, |[a, b]| a + 3.0 * b)),
    ("relu", |v, crew| map(v, crew, |[x]| larger(x, 0.0))),
    ("exp", |v, crew| map(v, crew, |[x]| x.exp())),
    ("tanh", |v, crew| map(v, crew, |[x]| x.tanh())),
    ("sigmoid", |v, crew| map(v, crew, |[x]| 1.0 / (1.0 + (-x).exp()))),
    ("silu", |v, crew| map(v, crew, |[x]| x / (1.0 + (-x).exp()))),
    ("gelu", |v, crew| map(v, crew, |[x]| x * normal_cdf(x))),
    ("gelu_tanh", |v, crew| map(v, crew, |[x]| gelu_tanh(x))),
    ("chain", |v, crew| map(v, crew, |[a, b, c]| 2.0 * a + 3.0 * b * c - a.abs().sqrt())),
    ("polynomial", |v, crew| map(v, crew, |[x]| (((0.5 * x - 1.5) * x + 2.0) * x - 0.25) * x + 1.0)),
    ("sum", |v, crew| total(v, crew, 0.0, |[x]| x, |a, b| a + b)),
    ("dot", |v, crew| total(v, crew, 0.0, |[a, b]| a * b, |a, b| a + b)),
    ("amax", |v, crew| total(v, crew, f32::NEG_INFINITY, |[x]| x, larger)),
    ("add_row", add_row),
    ("scale_rows", scale_rows),
    ("outer", outer),
    ("channels", channels),
    ("row_sum", row_sum),
    ("column_sum", column_sum),
    ("softmax", softmax),
    ("layer_norm", layer_norm),
    ("saxpy", saxpy),
    ("black_scholes", black_scholes),
    ("blur", blur),
    ("histogram", histogram),
    ("mandelbrot", mandelbrot),
    ("matmul", matmul),
    ("transpose", transpose),
    ("stencil", stencil),
    ("fir", fir),
    ("grey", grey),
    ("nbody", nbody),
    ("csr", csr),
    ("murmur", murmur),
    ("linspace", operations::linspace),
    ("eye", operations::eye),
    ("uniform", operations::uniform),
    ("add_transposed", operations::add_transposed),
    ("subsample", operations::subsample),
    ("pad", operations::pad),
    ("concatenate", operations::concatenate),
    ("take_rows", operations::take_rows),
    ("batch_product", operations::batch_product),
    ("product_chain", operations::product_chain),
    ("row_norm", operations::row_norm),
    ("logsumexp", operations::logsumexp),
    ("cumsum", operations::cumsum),
    ("column_cumsum", operations::column_cumsum),
    ("sort", operations::sort),
    ("row_argsort", operations::row_argsort),
    ("row_top", operations::row_top),
];

pub fn find(kernel: &str) -> Option<Bind> {
    KERNELS.iter().find(|known| known.0 == kernel).map(|known| known.1)
}

#[inline(always)]
fn larger(a: f32, b: f32) -> f32 {
    if a > b { a } else { b }
}

#[inline(always)]
fn normal_cdf(x: f32) -> f32 {
    0.5 + 0.5 * libm::erff(x * FRAC_1_SQRT_2)
}

#[inline(always)]
fn gelu_tanh(x: f32) -> f32 {
    x / (1.0 + (-2.0 * FRAC_2_PI.sqrt() * (x + 0.044715 * x * x * x)).exp())
}

fn map<'a, const N: usize>(v: Views<'a>, crew: Crew, f: impl Fn([f32; N]) -> f32 + Copy + Sync + 'a) -> Runner<'a> {
    map_from(0, v, crew, f)
}

/// An element-wise function of the `N` inputs from slot `first` on.
fn map_from<'a, const N: usize>(
    first: usize,
    v: Views<'a>,
    crew: Crew,
    f: impl Fn([f32; N]) -> f32 + Copy + Sync + 'a,
) -> Runner<'a> {
    let (inputs, out) = (from_fn::<&[f32], N, _>(|slot| v.input(first + slot)), v.into_output::<f32>());
    pieces!(crew, out, LANES, |start, piece| map_piece(inputs, start, piece, f))
}

#[inline(always)]
fn map_piece<const N: usize>(inputs: [&[f32]; N], start: usize, out: &mut [f32], f: impl Fn([f32; N]) -> f32) {
    // Iterators, unlike subscripts, leave no bounds check to cut the vector loop short.
    let [a, b, c] = [0, 1, 2].map(|slot| &inputs[slot % N][start..]);
    for (((y, &a), &b), &c) in out.iter_mut().zip(a).zip(b).zip(c) {
        *y = f(from_fn(|slot| [a, b, c][slot]));
    }
}

#[inline(always)]
fn reduce<const N: usize>(
    inputs: [&[f32]; N],
    identity: f32,
    term: impl Fn([f32; N]) -> f32,
    merge: impl Fn(f32, f32) -> f32,
) -> f32 {
    let ((a, rest_a), (b, rest_b)) = (inputs[0].as_chunks::<LANES>(), inputs[N - 1].as_chunks::<LANES>());
    let mut lanes = [identity; LANES];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..LANES {
            lanes[lane] = merge(lanes[lane], term(from_fn(|slot| [a, b][slot][lane])));
        }
    }
    // If it sees the final fold, the compiler arranges the loop above around it, with shuffles.
    let mut lanes = black_box(lanes);
    for half in [2, 4, 8, 16, 32, 64].map(|parts| LANES / parts) {
        for lane in 0..half {
            lanes[lane] = merge(lanes[lane], lanes[lane + half]);
        }
    }
    rest_a.iter().zip(rest_b).fold(lanes[0], |total, (&a, &b)| merge(total, term(from_fn(|slot| [a, b][slot]))))
}

#[inline(always)]
fn sum(x: &[f32]) -> f32 {
    reduce([x], 0.0, |[x]| x, |a, b| a + b)
}

fn total<'a, const N: usize>(
    v: Views<'a>,
    crew: Crew,
    identity: f32,
    term: impl Fn([f32; N]) -> f32 + Copy + Sync + 'a,
    merge: impl Fn(f32, f32) -> f32 + Copy + Send + Sync + 'a,
) -> Runner<'a> {
    let (inputs, out) = (from_fn::<&[f32], N, _>(|slot| v.input(slot)), v.into_output::<f32>());
    forever(move || {
        out[0] = crew.fold(
            inputs[0].len(),
            #[inline(always)]
            |range| reduce(inputs.map(|input| &input[range.clone()]), identity, term, merge),
            merge,
        );
    })
}

/// Calls `body` with the number of each row of the output, and that row.
fn rows<'a, T: bytemuck::Pod + Send>(
    v: Views<'a>,
    crew: Crew,
    width: usize,
    body: impl Fn(usize, &mut [T]) + Copy + Sync + 'a,
) -> Runner<'a> {
    let out = v.into_output::<T>();
    pieces!(crew, out, width, |start, piece| {
        for (row, out) in (start / width..).zip(piece.chunks_exact_mut(width)) {
            body(row, out);
        }
    })
}

/// [`rows`], with its closure inlined.
macro_rules! each_row {
    ($v:ident, $crew:ident, $width:expr, |$row:ident, $out:ident: $T:ty| $body:expr) => {
        rows::<$T>(
            $v,
            $crew,
            $width,
            #[inline(always)]
            move |$row, $out| $body,
        )
    };
}

// After the macros that it uses.
mod operations;

fn add_row(v: Views, crew: Crew) -> Runner {
    let (x, bias) = (v.input::<f32>(0), v.input::<f32>(1));
    each_row!(v, crew, bias.len(), |r, out: f32| map_piece([&x[r * bias.len()..], bias], 0, out, |[x, b]| x + b))
}

fn scale_rows(v: Views, crew: Crew) -> Runner {
    let (x, scale, width) = (v.input::<f32>(0), v.input::<f32>(1), v.shape(0)[1]);
    each_row!(v, crew, width, |r, out: f32| {
        let scale = scale[r];
        map_piece([x], r * width, out, |[x]| x * scale);
    })
}

fn outer(v: Views, crew: Crew) -> Runner {
    let (column, row) = (v.input::<f32>(0), v.input::<f32>(1));
    each_row!(v, crew, row.len(), |r, out: f32| {
        let factor = column[r];
        map_piece([row], 0, out, |[x]| factor * x);
    })
}

fn channels(v: Views, crew: Crew) -> Runner {
    let (x, scale, shift) = (v.input::<[f32; 3]>(0), v.input::<[f32; 3]>(1)[0], v.input::<[f32; 3]>(2)[0]);
    let out = v.into_output::<[f32; 3]>();
    pieces!(crew, out, LANES, |start, piece| {
        for (y, x) in piece.iter_mut().zip(&x[start..]) {
            *y = from_fn(|c| x[c] * scale[c] + shift[c]);
        }
    })
}

fn row_sum(v: Views, crew: Crew) -> Runner {
    let (x, width) = (v.input::<f32>(0), v.shape(0)[1]);
    each_row!(v, crew, 1, |r, out: f32| out[0] = sum(&x[r * width..][..width]))
}

fn column_sum(v: Views, crew: Crew) -> Runner {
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

fn softmax(v: Views, crew: Crew) -> Runner {
    let (x, width) = (v.input::<f32>(0), v.shape(0)[1]);
    each_row!(v, crew, width, |r, out: f32| {
        let x = &x[r * width..][..width];
        let peak = reduce([x], f32::NEG_INFINITY, |[x]| x, larger);
        map_piece([x], 0, out, |[x]| (x - peak).exp());
        let scale = 1.0 / sum(out);
        out.iter_mut().for_each(|y| *y *= scale);
    })
}

fn layer_norm(v: Views, crew: Crew) -> Runner {
    let (x, gain, bias) = (v.input::<f32>(0), v.input::<f32>(1), v.input::<f32>(2));
    each_row!(v, crew, gain.len(), |r, out: f32| {
        let x = &x[r * gain.len()..][..gain.len()];
        let mean = sum(x) / x.len() as f32;
        let variance = reduce([x], 0.0, |[x]| (x - mean) * (x - mean), |a, b| a + b) / x.len() as f32;
        let scale = 1.0 / (variance + 1e-5).sqrt();
        map_piece([x, gain, bias], 0, out, |[x, gain, bias]| (x - mean) * scale * gain + bias);
    })
}

fn saxpy(v: Views, crew: Crew) -> Runner {
    let (a, x, y) = (v.input::<f32>(0)[0], v.input::<f32>(1), v.into_output::<f32>());
    pieces!(crew, y, LANES, |start, piece| piece.iter_mut().zip(&x[start..]).for_each(|(y, x)| *y += a * x))
}

fn black_scholes(v: Views, crew: Crew) -> Runner {
    let (rate, vol) = (v.input::<f32>(0)[0], v.input::<f32>(1)[0]);
    map_from(2, v, crew, move |[spot, strike, years]| {
        let spread = vol * years.sqrt();
        let d1 = ((spot / strike).ln() + (rate + 0.5 * vol * vol) * years) / spread;
        spot * normal_cdf(d1) - strike * (-rate * years).exp() * normal_cdf(d1 - spread)
    })
}

fn blur(v: Views, crew: Crew) -> Runner {
    let (image, width) = (v.input::<u8>(0), v.shape(0)[1]);
    each_row!(v, crew, width - 2, |y, out: u8| {
        let [above, level, below] = [0, 1, 2].map(|dy| image[(y + dy) * width..][..width].windows(3));
        let three = |pixels: &[u8]| u16::from(pixels[0]) + u16::from(pixels[1]) + u16::from(pixels[2]);
        for (((out, a), b), c) in out.iter_mut().zip(above).zip(level).zip(below) {
            *out = ((4 + three(a) + three(b) + three(c)) / 9) as u8;
        }
    })
}

fn histogram(v: Views, crew: Crew) -> Runner {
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

fn mandelbrot(v: Views, crew: Crew) -> Runner {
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

fn matmul(v: Views, crew: Crew) -> Runner {
    let (a, b, k, n) = (v.input::<f32>(0), v.input::<f32>(1), v.shape(1)[0], v.shape(1)[1]);
    each_row!(v, crew, n, |i, out: f32| {
        out.fill(0.0);
        for (&a, b) in a[i * k..].iter().zip(b.chunks_exact(n)) {
            out.iter_mut().zip(b).for_each(|(c, b)| *c += a * b);
        }
    })
}

fn transpose(v: Views, crew: Crew) -> Runner {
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

fn stencil(v: Views, crew: Crew) -> Runner {
    let (u, width) = (v.input::<f32>(0), v.shape(0)[1]);
    each_row!(v, crew, width - 2, |y, out: f32| {
        let (above, level, below) = (&u[y * width + 1..], u[(y + 1) * width..].windows(3), &u[(y + 2) * width + 1..]);
        for (((out, above), level), below) in out.iter_mut().zip(above).zip(level).zip(below) {
            *out = 0.2 * (level[1] + above + below + level[0] + level[2]);
        }
    })
}

fn fir(v: Views, crew: Crew) -> Runner {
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

fn grey(v: Views, crew: Crew) -> Runner {
    let (image, out) = (v.input::<[u8; 3]>(0), v.into_output::<u8>());
    pieces!(crew, out, LANES, |start, piece| {
        for (y, &[r, g, b]) in piece.iter_mut().zip(&image[start..]) {
            *y = ((77 * u16::from(r) + 150 * u16::from(g) + 29 * u16::from(b) + 128) >> 8) as u8;
        }
    })
}

fn nbody(v: Views, crew: Crew) -> Runner {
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

fn csr(v: Views, crew: Crew) -> Runner {
    let (starts, columns, values, x) = (v.input::<i32>(0), v.input::<i32>(1), v.input::<f32>(2), v.input::<f32>(3));
    each_row!(v, crew, 1, |r, out: f32| {
        let entries = starts[r] as usize..starts[r + 1] as usize;
        out[0] = columns[entries.clone()].iter().zip(&values[entries]).map(|(&c, value)| value * x[c as usize]).sum();
    })
}

fn murmur(v: Views, crew: Crew) -> Runner {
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
