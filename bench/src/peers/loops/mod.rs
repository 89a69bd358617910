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
    ("add_row", kernels::add_row),
    ("scale_rows", kernels::scale_rows),
    ("outer", kernels::outer),
    ("channels", kernels::channels),
    ("row_sum", kernels::row_sum),
    ("column_sum", kernels::column_sum),
    ("softmax", kernels::softmax),
    ("layer_norm", kernels::layer_norm),
    ("saxpy", kernels::saxpy),
    ("black_scholes", kernels::black_scholes),
    ("blur", kernels::blur),
    ("histogram", kernels::histogram),
    ("mandelbrot", kernels::mandelbrot),
    ("matmul", kernels::matmul),
    ("transpose", kernels::transpose),
    ("stencil", kernels::stencil),
    ("fir", kernels::fir),
    ("grey", kernels::grey),
    ("nbody", kernels::nbody),
    ("csr", kernels::csr),
    ("murmur", kernels::murmur),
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

// After the macros that they use.
mod kernels;
mod operations;
