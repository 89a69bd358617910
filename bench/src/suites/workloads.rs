//! The workloads that more than one suite uses, and the spelling of sizes.

use crate::data::{Fill, Kind};
use crate::workload::Workload;

pub const K: usize = 1 << 10;
pub const M: usize = 1 << 20;

pub const CHAIN: &str = "2*a + 3*b*c - sqrt(abs(a))";

/// The text of a sample program.
macro_rules! sample {
    ($name:literal) => {
        include_str!(concat!("../../programs/samples/", $name, ".lasm"))
    };
}
pub(super) use sample;

/// A workload for a one-off binary operation: each call looks its program up in the cache and checks its arguments.
macro_rules! one_off {
    ($name:literal, $operation:ident, $n:expr) => {{
        let calls = $crate::workload::Source::Calls(|vm, views| {
            let (a, b, out) = (views.input::<f32>(0), views.input::<f32>(1), views.into_output::<f32>());
            $crate::case::repeat(move || vm.$operation(a, b, std::hint::black_box(&mut *out)))
        });
        let workload = $crate::workload::Workload::new($name, &size($n), calls);
        workload.floats("a b", &[$n], 0.5, 2.0).output(&[$n])
    }};
}
pub(super) use one_off;

/// A count as it stands in a benchmark's name. `K` and `M` are powers of two.
pub fn size(n: usize) -> String {
    match n {
        M.. if n.is_multiple_of(M) => format!("{}M", n / M),
        0x8000.. if n.is_multiple_of(K) => format!("{}K", n / K),
        _ => n.to_string(),
    }
}

pub fn square(n: usize) -> String {
    format!("{n}x{n}")
}

/// An element-wise expression of `inputs`, whose names spaces part.
pub fn elementwise(kernel: &'static str, text: &str, inputs: &str, n: usize) -> Workload {
    Workload::expression(kernel, &size(n), text).floats(inputs, &[n], -4.0, 4.0).output(&[n])
}

/// A reduction of `inputs` to one number.
pub fn total(kernel: &'static str, text: &str, inputs: &str, n: usize) -> Workload {
    Workload::expression(kernel, &size(n), text).floats(inputs, &[n], 0.0, 1.0).output(&[])
}

/// An expression of the 1024x1024 matrix `x`.
pub fn of_matrix(kernel: &'static str, text: &str) -> Workload {
    Workload::expression(kernel, &square(K), text).floats("x", &[K, K], -4.0, 4.0)
}

pub fn add(n: usize) -> Workload {
    elementwise("add", "a + b", "a b", n)
}

pub fn sum(n: usize) -> Workload {
    total("sum", "sum(x)", "x", n)
}

pub fn chain(n: usize) -> Workload {
    elementwise("chain", CHAIN, "a b c", n)
}

pub fn gelu_tanh(n: usize) -> Workload {
    elementwise("gelu_tanh", "gelu(x, approximate='tanh')", "x", n)
}

pub fn softmax(n: usize) -> Workload {
    Workload::expression("softmax", &square(n), "softmax(x)").floats("x", &[n, n], -4.0, 4.0).output(&[n, n])
}

pub fn black_scholes(n: usize) -> Workload {
    Workload::assembly("black_scholes", &size(n), sample!("black_scholes"))
        .scalar("rate", Kind::Float32, 0.02)
        .scalar("vol", Kind::Float32, 0.3)
        .floats("spot strike", &[n], 50.0, 150.0)
        .floats("years", &[n], 0.25, 5.0)
        .output(&[n])
}

pub fn mandelbrot(n: usize) -> Workload {
    Workload::assembly("mandelbrot", &square(n), sample!("mandelbrot"))
        .scalar("size", Kind::Int64, n as f64)
        .scalar("limit", Kind::Int64, 256.0)
        .output_of(Kind::Int32, &[n, n])
        .peer_outliers(0.005)
}

pub fn matmul(n: usize) -> Workload {
    let workload = Workload::assembly("matmul", &square(n), sample!("matmul"));
    workload.floats("a b", &[n, n], -1.0, 1.0).output(&[n, n]).flops(2 * n * n * n)
}

/// Filters `n` samples with `taps` taps.
pub fn fir(n: usize, taps: usize) -> Workload {
    Workload::assembly("fir", &format!("{}x{taps}", size(n)), include_str!("../../programs/fir.lasm"))
        .floats("signal", &[n], -1.0, 1.0)
        .floats("taps", &[taps], -0.5, 0.5)
        .output(&[n - taps + 1])
        .flops(2 * taps * (n - taps + 1))
}

pub const BYTES: Fill = Fill::Uniform(0.0, 256.0);
