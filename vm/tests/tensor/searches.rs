//! `argmax`, `any` and their like, with the deciding element at the edges of their stretches and blocks.

use super::vms;
use lanevm::{Arg, Array, DType, Tensor};

const LENGTHS: [usize; 12] = [2, 16, 64, 65, 129, 257, 577, 1024, 1025, 4673, 16_385, 140_001];

/// Places in a line of `n` elements at which something begins or ends.
fn places(n: usize) -> impl Iterator<Item = usize> {
    [0, 63, 64, 511, 512, 575, 576, 4671, 4672, 8192, n / 2, n - 1].into_iter().filter(move |&at| at < n)
}

fn typed(values: Vec<f64>, shape: &[usize], dtype: DType) -> Array {
    Array::from_vec(values, shape).unwrap().cast(dtype).unwrap()
}

#[test]
fn the_first_extreme_is_found_wherever_it_lies() {
    let types = [DType::Bool, DType::U8, DType::I16, DType::F16, DType::F32, DType::I64, DType::F64];
    for (vm, dtype) in vms().iter().flat_map(|vm| types.map(|dtype| (vm, dtype))) {
        let x = Tensor::input("x", dtype, ["n"]);
        let halves = Tensor::concatenate([x.full_like(false), x.clone()], 0);
        let kernel = vm.compile(&[x.argmax(..), x.argmin(..), halves.argmax(..)]).unwrap();
        for (n, at) in LENGTHS.into_iter().flat_map(|n| places(n).map(move |at| (n, at))) {
            // Later elements tie with the first extreme.
            let values = (0..n).map(|own| f64::from(own >= at && (own - at) % 700 == 0)).collect();
            let found = kernel.run((&typed(values, &[n], dtype),)).unwrap();
            let found: Vec<i64> = found.iter().map(|(_, own)| own.as_slice().unwrap()[0]).collect();
            assert_eq!(found, [at, usize::from(at == 0), n + at].map(|own| own as i64), "{dtype} {n} {at}");
        }
    }
}

#[test]
fn a_nan_comes_first_and_zeros_tie_along_rows_and_down_columns() {
    for (vm, n) in vms().iter().flat_map(|vm| LENGTHS[..10].iter().map(move |&n| (vm, n))) {
        let at: Vec<usize> = places(n).collect();
        let cases = [[f64::INFINITY, f64::NAN, f64::NAN], [-1.0, -0.0, 0.0], [f64::NEG_INFINITY, 1.0, 1.0]];
        let line = |case: [f64; 3], at: usize| (0..n).map(move |own| case[(own.cmp(&at) as i8 + 1) as usize]);
        let values = cases.iter().flat_map(|&case| at.iter().flat_map(move |&at| line(case, at))).collect();
        let (rows, expected) = (3 * at.len(), at.repeat(3).iter().map(|&at| at as i64).collect::<Vec<_>>());
        let x = typed(values, &[rows, n], DType::F32);
        let turned = vm.eval("x.T", (("x", &x),)).unwrap().into_single().unwrap();
        for (text, x) in
            [("x.argmax(1)", &x), ("(-x).argmin(1)", &x), ("x.argmax(0)", &turned), ("x.T.argmax(1)", &turned)]
        {
            assert_eq!(vm.eval(text, (("x", x),)).unwrap()["out"].as_slice::<i64>().unwrap(), expected, "{text} {n}");
        }
        // The whole of a transposed matrix is searched by two loops.
        let whole = vm.eval("x.T[::-1].argmax()", (("x", &turned),)).unwrap();
        assert_eq!(whole["out"].as_slice::<i64>().unwrap(), [((rows - at.len()) * n + n - 1) as i64]);
    }
}

#[test]
fn a_fold_that_may_stop_meets_the_one_element_that_decides_it() {
    let x = Tensor::input("x", DType::F32, ["rows", "n"]);
    let (above, below) = (x.greater(0), x.less(1));
    for vm in vms() {
        let results = [above.any(1), below.all(1), above.any(..), x.less(0).any(..), above.any(1).all(..)];
        let kernels = results.map(|result| vm.compile(&[result]).unwrap());
        let both = vm.compile(&[x.equal(0).any(..), above.any(..)]).unwrap();
        for (n, at) in LENGTHS.into_iter().flat_map(|n| places(n).map(move |at| (n, at))) {
            let x = typed((0..2 * n).map(|own| f64::from(own == n + at)).collect(), &[2, n], DType::F32);
            let outputs = kernels.iter().chain([&both]).map(|kernel| kernel.run((&x,)).unwrap());
            let found: Vec<u8> = outputs
                .flat_map(|own| own.iter().flat_map(|own| own.1.as_bytes().to_vec()).collect::<Vec<_>>())
                .collect();
            assert_eq!(found, [0, 1, 1, 0, 1, 0, 0, 1, 1], "{n} {at}");
        }
    }
}

#[test]
fn a_decided_fold_still_checks_every_index() {
    let mut places = vec![0_i64; 10_000];
    places[9_999] = 2;
    for vm in vms() {
        let error = vm.eval("x[k].any()", (("x", Arg::from(&[true, false])), ("k", &places[..]))).unwrap_err();
        assert!(error.to_string().contains("index 2 is out of range"), "{error}");
    }
}
