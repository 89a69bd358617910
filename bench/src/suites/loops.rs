//! The `loops` suite: everyday kernels, as written, with plain loops only and in Python, beside their twins in C.

use crate::Suite;
use crate::benchmark::{Medians, fastest_peer};
use crate::case::Case;
use crate::data::Fill;
use crate::data::Fill::{Made, Uniform};
use crate::report::geometric_mean;
use crate::twin::{Form, Twin};
use fastrand::Rng;
use std::rc::Rc;

/// The kernel `programs/loops/NAME.lasm` and its twins `NAME.py` and `NAME.c`, with each input's name, shape and values. A `.param`
/// has the shape `[]`. The types and the outputs follow from the kernel's signature.
macro_rules! twin {
    ($name:literal $(, $input:ident $shape:tt = $fill:expr)*) => {
        Twin {
            name: $name,
            assembly: include_str!(concat!("../../programs/loops/", $name, ".lasm")),
            python: include_str!(concat!("../../programs/loops/", $name, ".py")),
            c: include_str!(concat!("../../programs/loops/", $name, ".c")),
            inputs: &[$((stringify!($input), &$shape, $fill)),*],
        }
    };
}

#[rustfmt::skip]
pub const TWINS: &[Twin] = &[
    twin!("argmax", x[256, 1000] = Uniform(0.0, 1e9)),
    twin!("biquad", k[5] = LOW_PASS, x[8, 24_000] = NORMAL),
    twin!("blend", top[200_000, 4] = BYTES, bottom[200_000, 3] = BYTES),
    twin!("butterflies", passes[] = just(13.0), wr[8192] = TWIDDLES, wi[8192] = TWIDDLES, re[8192] = NORMAL, im[8192] = NORMAL),
    twin!("cholesky", a[250, 250] = Made(positive_definite)),
    twin!("compact", limit[] = just(0.0), x[200_000] = NORMAL),
    twin!("crc32", table[256] = Uniform(0.0, 4_294_967_296.0), x[200_000] = BYTES),
    twin!("dot_i8", w[512, 1024] = Uniform(-128.0, 128.0), x[1024] = BYTES),
    twin!("dtw", a[400] = NORMAL, b[500] = NORMAL),
    twin!("floyd", d[200, 200] = Made(distances)),
    twin!("forest", feature[20, 255] = Uniform(0.0, 16.0), threshold[20, 255] = NORMAL, x[2000, 16] = NORMAL),
    twin!("gemm", a[200, 240] = NORMAL, b[240, 220] = NORMAL),
    twin!("groupby", groups[] = just(1000.0), key[200_000] = Uniform(0.0, 1000.0), x[200_000] = NORMAL),
    twin!("heat3d", steps[] = just(10.0), u[2, 40, 50, 60] = NORMAL),
    twin!("integral", x[480, 640] = BYTES),
    twin!("median3", x[720, 1280] = BYTES),
    twin!("mix_i16", a[200_000] = Uniform(-3e4, 3e4), b[200_000] = Uniform(-3e4, 3e4)),
    twin!("motion", block[16, 16] = BYTES, window[96, 128] = BYTES),
    twin!("nearest", point[5000, 8] = NORMAL, centre[20, 8] = NORMAL),
    twin!("particles", dt[] = just(0.01), g[3] = GRAVITY, pos[50_000, 3] = Made(magnitudes), vel[50_000, 3] = NORMAL),
    twin!("search", table[10_000] = Made(sorted), x[50_000] = NORMAL),
    twin!("seidel", sweeps[] = just(4.0), u[200, 300] = NORMAL),
    twin!("sobel", x[720, 1280] = BYTES),
    twin!("syrk", alpha[] = just(1.5), beta[] = just(1.2), a[200, 180] = NORMAL, c[200, 200] = NORMAL),
];

/// The textbook product at a size where it needs tiles. C takes seconds for it, so its rival is our own `a @ b`.
const LARGE_GEMM: Twin = twin!("gemm", a[1024, 1024] = NORMAL, b[1024, 1024] = NORMAL);

const NORMAL: Fill = Made(normal);
const BYTES: Fill = Uniform(0.0, 256.0);
const TWIDDLES: Fill = Uniform(-0.7, 0.7);
const LOW_PASS: Fill = Fill::Indexed(|tap| [0.2, 0.4, 0.2, -0.3, 0.1][tap]);
const GRAVITY: Fill = Fill::Indexed(|axis| [0.0, -9.8, 0.0][axis]);

const fn just(value: f64) -> Fill {
    Uniform(value, value)
}

/// Standard normal values, by the Box-Muller transform.
fn normal(random: &mut Rng, shape: &[usize]) -> Vec<f64> {
    let draw = |_| (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos();
    (0..shape.iter().product()).map(draw).collect()
}

fn magnitudes(random: &mut Rng, shape: &[usize]) -> Vec<f64> {
    normal(random, shape).into_iter().map(f64::abs).collect()
}

fn sorted(random: &mut Rng, shape: &[usize]) -> Vec<f64> {
    let mut values = normal(random, shape);
    values.sort_by(f64::total_cmp);
    values
}

/// `a @ a.T + n * eye(n)` for a normal `a`.
fn positive_definite(random: &mut Rng, shape: &[usize]) -> Vec<f64> {
    let (a, n) = (normal(random, shape), shape[0]);
    let dot = |i: usize, j: usize| (0..n).map(|k| a[i * n + k] * a[j * n + k]).sum::<f64>();
    (0..n * n).map(|at| dot(at / n, at % n) + if at / n == at % n { n as f64 } else { 0.0 }).collect()
}

/// The lengths of a complete graph's edges, with 0 on the diagonal.
fn distances(random: &mut Rng, shape: &[usize]) -> Vec<f64> {
    let n = shape[0];
    (0..n * n).map(|at| if at / n == at % n { 0.0 } else { random.u32(1..1000).into() }).collect()
}

pub fn suites() -> Vec<Suite> {
    const FORMS: [(&str, Form); 3] = [("written", Form::Written), ("plain", Form::Plain), ("python", Form::Python)];
    let mut suite = Suite::new("core", "loops");
    for twin in TWINS {
        let problem = Rc::new(twin.problem());
        suite = suite.cases(FORMS.map(|(name, form)| problem.race(format!("{}/{name}", twin.name), form, true)));
        suite = suite.cases(FORMS.map(|(name, form)| problem.compile(format!("{}/compile_{name}", twin.name), form)));
    }
    let problem = Rc::new(LARGE_GEMM.problem());
    let large = |(name, form)| Case { on_request: true, ..problem.race(format!("gemm/1024_{name}"), form, false) };
    suite = suite.cases(FORMS.into_iter().chain([("matmul", Form::Expression("c = a @ b"))]).map(large));

    let greatest = |values: Vec<f64>| values.into_iter().reduce(f64::max);
    for (form, _) in FORMS {
        let ratios = move |time: Medians| -> Option<Vec<f64>> {
            let ratio = |name: String| Some(time(&name)? / time(&fastest_peer(&name))?);
            TWINS.iter().map(|twin| ratio(format!("{}/{form}", twin.name))).collect()
        };
        let compile_times = move |time: Medians| -> Option<Vec<f64>> {
            TWINS.iter().map(|twin| Some(time(&format!("{}/compile_{form}", twin.name))? / 1e6)).collect()
        };
        suite = suite
            .derive(format!("{form} loops over C, geometric mean"), "times the time", move |time| {
                Some(geometric_mean(&ratios(time)?))
            })
            .derive(format!("{form} loops over C, at worst"), "times the time", move |time| greatest(ratios(time)?))
            .derive(format!("{form} gemm at 1024 over a @ b"), "times the time", move |time| {
                Some(time(&format!("gemm/1024_{form}"))? / time("gemm/1024_matmul")?)
            })
            .derive(format!("compiling {form} loops, at worst"), "ms", move |time| greatest(compile_times(time)?));
    }
    let over_assembly = |time: Medians| -> Option<Vec<f64>> {
        // The two rows are timed at different moments. The peers, which take turns with each, take out the drift.
        let steady = |row: String| Some(time(&row)? / time(&fastest_peer(&row)).unwrap_or(1.0));
        let ratio = |name| Some(steady(format!("{name}/python"))? / steady(format!("{name}/written"))?);
        TWINS.iter().map(|twin| ratio(twin.name)).collect()
    };
    let suite = suite
        .derive("python loops over written ones, geometric mean", "times the time", move |time| {
            Some(geometric_mean(&over_assembly(time)?))
        })
        .derive("python loops over written ones, at worst", "times the time", move |time| {
            greatest(over_assembly(time)?)
        });
    vec![suite]
}
