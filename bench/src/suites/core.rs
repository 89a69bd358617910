//! The `core` category: kernels that users run, each beside every peer that can express it.

use super::workloads::*;
use crate::Suite;
use crate::data::{Fill, Kind};
use crate::workload::{Source, Workload};

const LAYER_NORM: &str = "(x - mean(x, axis=1, keepdims=True)) * rsqrt(var(x, axis=1, keepdims=True) + 1e-5) * g + b";

/// The mean number of entries in a row of the sparse matrix.
const ROW_ENTRIES: usize = 16;

pub fn suites() -> Vec<Suite> {
    let suite = |name, workloads: Vec<Workload>| Suite::new("core", name).cases(workloads);
    vec![
        suite("elementwise", arithmetic()),
        suite("activations", activations()),
        suite("broadcasting", broadcasting()),
        suite("reductions", reductions()),
        suite("fused", fused()),
        suite("samples", samples()),
        suite("kernels", kernels()),
    ]
}

fn arithmetic() -> Vec<Workload> {
    macro_rules! at_each_size {
        ($($name:literal = $operation:ident),*) => {
            [$([256, 1024, 4096, 16384, M, 16 * M].map(|n| one_off!($name, $operation, n))),*].concat()
        };
    }
    at_each_size!("add" = add, "sub" = sub, "mul" = mul, "div" = div, "min" = minimum, "max" = maximum)
}

fn activations() -> Vec<Workload> {
    let names = ["relu", "sigmoid", "silu", "tanh", "exp", "gelu"];
    let plain = names.map(|name| elementwise(name, &format!("{name}(x)"), "x", 64 * K));
    plain.into_iter().chain([gelu_tanh(64 * K)]).collect()
}

fn broadcasting() -> Vec<Workload> {
    vec![
        of_matrix("add_row", "x + b").floats("b", &[K], -1.0, 1.0).output(&[K, K]),
        of_matrix("scale_rows", "x * s").floats("s", &[K, 1], -1.0, 1.0).output(&[K, K]),
        Workload::expression("outer", &square(K), "a * b")
            .floats("a", &[K, 1], -1.0, 1.0)
            .floats("b", &[K], -1.0, 1.0)
            .output(&[K, K]),
        Workload::expression("channels", "256Kx3", "x * s + b")
            .floats("x", &[256 * K, 3], 0.0, 1.0)
            .floats("s b", &[3], 0.5, 2.0)
            .output(&[256 * K, 3]),
    ]
}

fn reductions() -> Vec<Workload> {
    vec![
        sum(64 * K),
        sum(16 * M),
        total("amax", "max(x)", "x", 64 * K),
        total("dot", "sum(a * b)", "a b", 64 * K).flops(2 * 64 * K),
        of_matrix("row_sum", "sum(x, axis=1)").output(&[K]),
        of_matrix("column_sum", "sum(x, axis=0)").output(&[K]),
    ]
}

fn fused() -> Vec<Workload> {
    vec![
        chain(64 * K),
        chain(16 * M),
        elementwise("polynomial", "(((0.5*x - 1.5)*x + 2)*x - 0.25)*x + 1", "x", 64 * K),
        softmax(K),
        of_matrix("layer_norm", LAYER_NORM).floats("g b", &[K], 0.5, 1.5).output(&[K, K]),
    ]
}

fn samples() -> Vec<Workload> {
    vec![
        Workload::assembly("saxpy", "64K", sample!("saxpy"))
            .scalar("a", Kind::Float32, 0.5)
            .floats("x y", &[64 * K], -1.0, 1.0)
            .flops(2 * 64 * K),
        softmax(K).source(Source::Assembly(sample!("softmax").into())),
        black_scholes(M),
        Workload::assembly("blur", &square(2 * K), sample!("blur"))
            .array("image", Kind::Uint8, &[2 * K, 2 * K], BYTES)
            .output_of(Kind::Uint8, &[2 * K - 2, 2 * K - 2]),
        Workload::assembly("histogram", "1M", sample!("histogram"))
            .scalar("bins", Kind::Int64, 256.0)
            .scalar("lo", Kind::Float32, 0.0)
            .scalar("hi", Kind::Float32, 1.0)
            .floats("x", &[M], -0.01, 1.01)
            .output_of(Kind::Int64, &[256]),
        mandelbrot(K),
        matmul(256),
        matmul(K),
        matmul(K).source(Source::Assembly(sample!("matmul_packed").into())).named("matmul_packed/1024x1024"),
    ]
}

fn kernels() -> Vec<Workload> {
    let (side, bodies, rows) = (2 * K, 2 * K, 64 * K);
    vec![
        Workload::assembly("transpose", &square(side), include_str!("../../programs/transpose.lasm"))
            .floats("x", &[side, side], -1.0, 1.0)
            .output(&[side, side]),
        Workload::assembly("stencil", &square(side), include_str!("../../programs/stencil.lasm"))
            .floats("u", &[side, side], -1.0, 1.0)
            .output(&[side - 2, side - 2])
            .flops(5 * (side - 2) * (side - 2)),
        fir(256 * K, 64),
        Workload::assembly("grey", "1080x1920", include_str!("../../programs/grey.lasm"))
            .array("image", Kind::Uint8, &[1080, 1920, 3], BYTES)
            .output_of(Kind::Uint8, &[1080, 1920]),
        Workload::assembly("nbody", &size(bodies), include_str!("../../programs/nbody.lasm"))
            .floats("position", &[bodies, 3], -1.0, 1.0)
            .floats("mass", &[bodies], 0.5, 1.5)
            .output(&[bodies, 3])
            .flops(18 * bodies * bodies),
        Workload::assembly("csr", "64Kx16", include_str!("../../programs/csr.lasm"))
            .array("starts", Kind::Int32, &[rows + 1], Fill::Indexed(row_start))
            .array("columns", Kind::Int32, &[rows * ROW_ENTRIES], Fill::Uniform(0.0, rows as f64))
            .floats("values", &[rows * ROW_ENTRIES], -1.0, 1.0)
            .floats("x", &[rows], -1.0, 1.0)
            .output(&[rows])
            .flops(2 * rows * ROW_ENTRIES),
        Workload::assembly("murmur", "256Kx4", include_str!("../../programs/murmur.lasm"))
            .array("keys", Kind::Uint32, &[256 * K, 4], Fill::Uniform(0.0, u32::MAX.into()))
            .output_of(Kind::Uint32, &[256 * K]),
    ]
}

/// Each row starts up to 15 entries early, which makes rows of 1 to 31 entries in no order that a CPU can predict.
fn row_start(row: usize) -> f64 {
    (row * ROW_ENTRIES).saturating_sub(fastrand::Rng::with_seed(row as u64).usize(..ROW_ENTRIES)) as f64
}
