//! The suites of the `core` category that make, move, contract and order arrays.

use super::workloads::*;
use crate::Suite;
use crate::data::{Fill, Kind};
use crate::workload::{Source, Workload};

pub fn suites() -> Vec<Suite> {
    let all = [
        ("creation", creation()),
        ("views", views()),
        ("einsum", einsum()),
        ("norms", norms()),
        ("scan", scans()),
        ("sort", sorts()),
    ];
    all.map(|(name, workloads)| Suite::new("core", name).cases(workloads)).into()
}

fn creation() -> Vec<Workload> {
    let of_length = |kernel, label: &str, n: usize, text| {
        Workload::expression(kernel, label, text).scalar("n", Kind::Int64, n as f64)
    };
    vec![
        of_length("linspace", "256K", 256 * K, "linspace(-1, 1, n, dtype=float32)").output(&[256 * K]),
        of_length("eye", &square(K), K, "eye(n, dtype=float32)").output(&[K, K]),
        // Each library has its own generator, so a peer's numbers cannot be compared.
        of_length("uniform", "256K", 256 * K, "uniform(size=n, seed=seed, dtype=float32)")
            .scalar("seed", Kind::Int64, 7.0)
            .output(&[256 * K])
            .peer_outliers(1.0),
    ]
}

fn views() -> Vec<Workload> {
    let (words, tokens, width) = (8 * K, 4 * K, 256);
    vec![
        of_matrix("add_transposed", "x + x.T").output(&[K, K]),
        of_matrix("subsample", "x[::-2, ::2]").output(&[K / 2, K / 2]),
        of_matrix("pad", "pad(x, 1)").output(&[K + 2, K + 2]),
        Workload::expression("concatenate", "1024x512", "concatenate((a, b), axis=1)")
            .floats("a b", &[K, K / 2], -1.0, 1.0)
            .output(&[K, K]),
        Workload::expression("take_rows", "4096x256", "table[rows]")
            .floats("table", &[words, width], -1.0, 1.0)
            .array("rows", Kind::Int64, &[tokens], Fill::Uniform(0.0, words as f64))
            .output(&[tokens, width]),
    ]
}

fn einsum() -> Vec<Workload> {
    let (batch, side) = ([32, 64, 64], 512);
    let product = |n| matmul(n).source(Source::Expression("a @ b".into()));
    vec![
        product(128),
        product(K),
        Workload::expression("batch_product", "32x64x64", "einsum('bij,bjk->bik', a, b)")
            .floats("a b", &batch, -1.0, 1.0)
            .output(&batch)
            .flops(2 * batch.iter().product::<usize>() * batch[2]),
        // From the left, this would be a product of two matrices.
        Workload::expression("product_chain", &square(side), "einsum('ij,jk,k->i', a, b, x)")
            .floats("a b", &[side, side], -1.0, 1.0)
            .floats("x", &[side], -1.0, 1.0)
            .output(&[side]),
    ]
}

fn norms() -> Vec<Workload> {
    vec![
        of_matrix("row_norm", "linalg.norm(x, axis=1)").output(&[K]),
        of_matrix("logsumexp", "logsumexp(x, axis=1)").output(&[K]),
    ]
}

fn scans() -> Vec<Workload> {
    vec![
        elementwise("cumsum", "cumsum(x)", "x", 64 * K),
        of_matrix("column_cumsum", "cumsum(x, axis=0)").output(&[K, K]),
    ]
}

fn sorts() -> Vec<Workload> {
    vec![
        elementwise("sort", "sort(x)", "x", 64 * K),
        Workload::expression("row_argsort", &square(256), "argsort(x)")
            .array("x", Kind::Float32, &[256, 256], Fill::Indexed(without_ties))
            .output_of(Kind::Int64, &[256, 256]),
        of_matrix("row_top", "topk(x, 8)[0]").output(&[K, 8]),
    ]
}

/// A random number that no other of 256 positions in a row has, so that a peer's unstable sort is right too.
fn without_ties(position: usize) -> f64 {
    (usize::from(fastrand::Rng::with_seed(position as u64).u16(..)) * 256 + position % 256) as f64
}
