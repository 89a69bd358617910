//! Layers, their kernels and their training, judged by PyTorch (see the scripts in `fixtures`), by naive loops and by
//! finite differences.

mod attention;
mod cache;
mod checkpoint;
#[allow(dead_code, reason = "the suite uses the rest")]
#[path = "../suite/configs.rs"]
mod configs;
mod conv;
mod differences;
mod gradients;
mod pool;
mod pytorch;
mod refusals;
mod training;
mod waste;
mod weights;

use configs::Config;
use fastrand::Rng;
use lanevm::{Arg, Array, DType, Dim, Tensor};
use std::sync::LazyLock;

/// Each engine once, on one, two or five threads, and the last, which is the fastest, on all three.
static CONFIGS: LazyLock<Vec<Config>> = LazyLock::new(|| {
    let all = configs::configs();
    let last = all.len() / 3 - 1;
    let kept =
        |(place, config): (usize, Config)| (place / 3 == last || place % 3 == (place / 3 + 1) % 3).then_some(config);
    all.into_iter().enumerate().filter_map(kept).collect()
});

/// An array of `f32` or `f64` between -1 and 1.
fn random(rng: &mut Rng, dtype: DType, shape: &[usize]) -> Array {
    let values = (0..shape.iter().product()).map(|_| rng.f32() * 2.0 - 1.0).collect();
    Array::from_vec(values, shape).unwrap().cast(dtype).unwrap()
}

fn numbers(array: &Array) -> Vec<f64> {
    array.cast(DType::F64).unwrap().as_slice().unwrap().to_vec()
}

/// An input for `array`, whose `open` axes have named lengths.
fn input(name: &str, array: &Array, open: &[usize]) -> Tensor {
    let dim = |(axis, size): (usize, &usize)| {
        if open.contains(&axis) { format!("{name}_{axis}").into() } else { Dim::from(size) }
    };
    Tensor::input(name, array.dtype(), array.shape().iter().enumerate().map(dim))
}

/// `x` with a number in place of each NaN, whose sign and payload are not promised.
fn with_one_nan(x: &Tensor) -> Tensor {
    x.isnan().select(12345.0, x)
}

/// The values of `results`, which must have the same bits on every engine and thread count.
#[track_caller]
fn run(case: &str, results: &[Tensor], arguments: &[(&str, &Array)]) -> Vec<Array> {
    let mut first: Option<Vec<Array>> = None;
    for Config { name, vm } in &*CONFIGS {
        let arguments: Vec<Arg<'_>> = arguments.iter().map(|&(name, array)| Arg::named(name, array)).collect();
        let outputs = vm.compile(results).and_then(|kernel| kernel.run(arguments));
        let outputs = outputs.unwrap_or_else(|error| panic!("{case}, {name}: {error}"));
        let found: Vec<Array> = outputs.iter().map(|(_, array)| array.clone()).collect();
        let first = first.get_or_insert_with(|| found.clone());
        assert!(first.iter().map(Array::as_bytes).eq(found.iter().map(Array::as_bytes)), "{case}: {name} differs");
    }
    first.unwrap()
}

#[track_caller]
fn assert_close(case: &str, found: &Array, shape: &[usize], wanted: &[f64]) {
    assert_eq!(found.shape(), shape, "{case}");
    let scale = wanted.iter().fold(1.0_f64, |scale, value| scale.max(value.abs()));
    let tolerance = scale * if found.dtype() == DType::F64 { 1e-12 } else { 1e-5 };
    for (place, (found, wanted)) in numbers(found).iter().zip(wanted).enumerate() {
        assert!((found - wanted).abs() <= tolerance, "{case}: element {place} is {found}, not {wanted}");
    }
}

/// All subscripts of a shape, in row-major order.
fn places<const N: usize>(shape: [usize; N]) -> impl Iterator<Item = [usize; N]> {
    (0..shape.iter().product()).map(move |mut rest: usize| {
        let mut place = [0; N];
        for axis in (0..N).rev() {
            (place[axis], rest) = (rest % shape[axis], rest / shape[axis]);
        }
        place
    })
}

fn offset<const N: usize>(shape: [usize; N], place: [usize; N]) -> usize {
    shape.iter().zip(place).fold(0, |offset, (size, index)| offset * size + index)
}

/// The seeds of a random test: the first `count`, or as many as `LANEVM_NN_CASES` says.
fn seeds(count: u64) -> std::ops::Range<u64> {
    0..std::env::var("LANEVM_NN_CASES").map_or(count, |cases| cases.parse().unwrap())
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: lanevm::Result<T>, cause: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(cause), "`{cause}` is not in: {message}");
}
