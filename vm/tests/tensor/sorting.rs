//! Sorts, their positions and medians agree with the standard library's sort, at each change of method.

use super::vms;
use fastrand::Rng;
use lanevm::{Array, DType, Vm};

/// The element at a position of a line.
type Draw = fn(&mut Rng, usize) -> f64;

const DRAWS: [Draw; 10] = [
    |rng, _| (rng.f64() - 0.5) * 60_000.0,
    |rng, _| f64::from_bits(rng.u64(..)),
    |rng, _| *rng.choice(&[f64::NAN, -f64::NAN, f64::INFINITY, -f64::INFINITY, -0.0, 0.0, -1.0, 1e30]).unwrap(),
    // Keys that differ only in their last bits, beside one that does not.
    |rng, at| if at == 0 { -1e30 } else { 1.0 + f64::from(rng.u16(..)) * f64::from(f32::EPSILON) },
    // Each cut by value would leave nearly all in one bucket.
    |rng, _| (rng.f64() * 80.0 - 40.0).exp(),
    |rng, _| if rng.bool() { f64::from(rng.u8(..3)) } else { f64::from(rng.i16(..)) },
    |rng, _| f64::from(rng.i8(..)) * f64::from_bits(1),
    |_, at| at as f64,
    |_, at| -(at as f64),
    |_, at| 100.0 - (at / 3) as f64,
];

/// The numbers of lines and their lengths: ranked, side by side, and cut into runs.
const SHAPES: [[usize; 2]; 15] = [
    [1, 5],
    [1, 96],
    [1, 97],
    [1, 3000],
    [3, 70],
    [3, 130],
    [37, 2],
    [37, 8],
    [33, 9],
    [17, 50],
    [9, 128],
    [9, 129],
    [8, 512],
    [8, 513],
    [0, 7],
];

fn floats(array: &Array) -> Vec<f64> {
    array.cast(DType::F64).unwrap().as_slice().unwrap().to_vec()
}

fn bits(values: &[f64]) -> Vec<u64> {
    values.iter().map(|value| if value.is_nan() { u64::MAX } else { value.to_bits() }).collect()
}

/// Checks each row of `x`, which is sorted as a row, or else as a column of its transpose.
fn check(vm: &Vm, x: &Array, as_columns: bool) {
    let (length, label) = (x.shape()[1], format!("{:?} {:?}", x.dtype(), x.shape()));
    let source = match as_columns {
        true => "_x = x.T; v = sort(_x, 0).T; i = argsort(_x, 0).T; top = topk(_x, k, 0)[1].T; m = median(_x, 0)",
        false => "v = sort(x); i = argsort(x); top = topk(x, k)[1]; m = median(x, 1)",
    };
    let k = length.min(5);
    let found = vm.eval(source, (("x", x), ("k", k as i64))).unwrap();
    let [values, positions, top, medians] = ["v", "i", "top", "m"].map(|name| floats(&found[name]));
    for (row, line) in floats(x).chunks(length).enumerate() {
        let plain = |value: f64| if value.is_nan() { f64::NAN } else { value };
        let key = |at: &f64| plain(line[*at as usize] + 0.0);
        let [mut rising, mut falling] = [0, 1].map(|_| (0..length).map(|at| at as f64).collect::<Vec<f64>>());
        rising.sort_by(|a, b| key(a).total_cmp(&key(b)));
        falling.sort_by(|a, b| key(b).total_cmp(&key(a)));
        let mut sorted: Vec<f64> = line.iter().copied().map(plain).collect();
        sorted.sort_by(f64::total_cmp);
        assert_eq!(bits(&values[row * length..][..length]), bits(&sorted), "{label}");
        assert_eq!(positions[row * length..][..length], rising, "{label}");
        assert_eq!(top[row * k..][..k], falling[..k], "{label}");
        let [low, high, last] = [(length - 1) / 2, length / 2, length - 1].map(|at| sorted[at]);
        let is_between = (low..=high).contains(&medians[row]) || (low + high).is_nan() || (low + high).abs() > 3e38;
        assert!(if last.is_nan() { medians[row].is_nan() } else { is_between }, "{label}");
    }
}

fn drawn(rng: &mut Rng, dtype: DType, [lines, length]: [usize; 2], draw: Draw) -> Array {
    let values: Vec<f64> = (0..lines * length).map(|at| draw(rng, at % length)).collect();
    let bytes: Vec<u8> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
    Array::from_bytes(DType::F64, [lines, length], &bytes).unwrap().cast(dtype).unwrap()
}

#[test]
fn rows_of_each_type() {
    use DType::*;
    let (mut rng, vms) = (Rng::with_seed(3), vms());
    for dtype in [Bool, I8, U8, I16, U16, F16, BF16, I32, U32, F32, I64, U64, F64] {
        for (shape, draw) in SHAPES.into_iter().flat_map(|shape| DRAWS.map(|draw| (shape, draw))) {
            // A third of the cases are enough for types that share their code with others.
            if matches!(dtype, F32 | F64) || rng.u8(..3) == 0 {
                let x = drawn(&mut rng, dtype, shape, draw);
                vms.iter().for_each(|vm| check(vm, &x, false));
            }
        }
    }
}

#[test]
fn columns() {
    let (mut rng, vms) = (Rng::with_seed(4), vms());
    for (shape, dtype) in SHAPES.into_iter().flat_map(|shape| [DType::I16, DType::F32].map(|dtype| (shape, dtype))) {
        let x = drawn(&mut rng, dtype, shape, DRAWS[5]);
        vms.iter().for_each(|vm| check(vm, &x, true));
    }
}

#[test]
fn a_line_that_outgrows_the_cache() {
    let (mut rng, vm) = (Rng::with_seed(5), vms().pop().unwrap());
    for (dtype, draw) in [(DType::F32, 0), (DType::F64, 1), (DType::F64, 4), (DType::I16, 0), (DType::I64, 5)] {
        check(&vm, &drawn(&mut rng, dtype, [1, 140_000], DRAWS[draw]), false);
    }
}
