//! Tiled products of matrices and folds down columns, at the edges of their tiles, stretches and blocks.

use super::vms;
use fastrand::Rng;
use lanevm::{Arg, Array, DType, Engine, Outputs, Tensor, Vm};

fn array(shape: &[usize], mut draw: impl FnMut() -> f64) -> Array {
    Array::from_vec((0..shape.iter().product()).map(|_| draw()).collect(), shape).unwrap()
}

fn transposed(x: &Array) -> Array {
    let (&[rows, columns], values) = (x.shape(), x.as_slice::<f64>().unwrap()) else { unreachable!() };
    let mut positions = (0..columns).flat_map(|j| (0..rows).map(move |i| i * columns + j));
    array(&[columns, rows], || values[positions.next().unwrap()])
}

/// Stretches of 256 terms by `FMA` in order, added in order.
fn reference(a: &Array, b: &Array) -> Vec<f32> {
    let ([m, k, n], [a, b]) =
        ([a.shape()[0], a.shape()[1], b.shape()[1]], [a, b].map(|x| x.as_slice::<f64>().unwrap()));
    let sum = |i: usize, j: usize| {
        let term = |sum: f32, p: usize| (a[i * k + p] as f32).mul_add(b[p * n + j] as f32, sum);
        (0..k).step_by(256).map(|from| (from..k.min(from + 256)).fold(0.0, term)).fold(0.0, |all, part| all + part)
    };
    (0..m * n).map(|at| sum(at / n, at % n)).collect()
}

#[test]
fn every_size_and_layout_gives_the_bits_of_one_order_from_one_kernel() {
    let mut rng = Rng::with_seed(0);
    let shapes = [
        [1, 1, 1],
        [0, 9, 9],
        [9, 0, 9],
        [9, 9, 0],
        [5, 7, 15],
        [6, 256, 16],
        [7, 257, 17],
        [13, 600, 129],
        [265, 20, 70],
        [200, 300, 33],
        [20, 9, 513],
        [530, 5, 270],
        [3, 11, 1100],
    ];
    let input = |name: &str, flipped: bool, [rows, columns]: [&str; 2]| match flipped {
        true => Tensor::input(name, DType::F64, [columns, rows]).transpose(..).astype(DType::F32),
        false => Tensor::input(name, DType::F64, [rows, columns]).astype(DType::F32),
    };
    let engines = [(Engine::Interpreter, 2), (Engine::Cranelift, 1), (Engine::Auto, 5)];
    let vms =
        engines.iter().filter_map(|&(engine, threads)| Vm::builder().engine(engine).threads(threads).build().ok());
    let cases = shapes.map(|[m, k, n]| [[m, k], [k, n]].map(|shape| array(&shape, || rng.f64() - 0.5)));
    let cases = cases.map(|[a, b]| (reference(&a, &b), [[a.clone(), transposed(&a)], [b.clone(), transposed(&b)]]));
    for (vm, flips) in vms.flat_map(|vm| [[0, 0], [0, 1], [1, 0], [1, 1]].map(|flips| (vm.clone(), flips))) {
        let product = input("a", flips[0] == 1, ["m", "k"]).matmul(input("b", flips[1] == 1, ["k", "n"]));
        let kernel = vm.compile(&[product]).unwrap();
        for (expected, [a, b]) in &cases {
            let found = kernel.run((&a[flips[0]], &b[flips[1]])).unwrap().into_single().unwrap();
            assert!(found.as_slice::<f32>().unwrap() == expected, "{kernel:?}, {flips:?}, {:?}", found.shape());
        }
    }
}

/// Small whole numbers add up exactly in any order, so integers, which are never tiled, are the judge.
#[test]
fn operands_and_results_fuse_as_those_of_any_reduction() {
    let sources = [
        "x @ w",
        "relu(x @ w + w[0]) @ w.T - x",
        "(x * 2)[:, ::-2] @ abs(w)[:, 1:]",
        "x @ x.mT @ x",
        "einsum('btd,bsd->sbt', x, x + 1)",
        "einsum('btd,btc->dc', x, x @ w)",
        "x.transpose(1, 0, 2).reshape(-1, x.shape[2]) @ w",
        "x.mT.reshape(len(x), -1) @ x.reshape(len(x), -1).T",
        "concatenate([w, -w], 1).T @ pad(w, ((0, 0), (2, 3)))",
        "w[[3, 1, 1, 0, 2]] @ tril(w.T)",
        "(x @ x.mT - (x @ x.mT).max(-1, keepdims=True)) @ x",
        "x[x[:, 0, 0] > 0] @ w",
        "x[:0] @ w",
        "w.sum(0) * ones((7, 1), w.dtype) @ w.T",
    ];
    let mut rng = Rng::with_seed(1);
    let [x, w] = [&[3, 19, 37][..], &[37, 21]].map(|shape| array(shape, || f64::from(rng.i8(-3..4))));
    for vm in vms() {
        let eval = |source: &str, args: &[(&str, &Array)]| {
            let args: Vec<Arg> = args.iter().map(|&(name, array)| Arg::named(name, array)).collect();
            vm.eval(source, args).and_then(Outputs::into_single).unwrap_or_else(|error| panic!("{source}: {error}"))
        };
        for source in sources {
            let [whole, single, double] = ["int64", "float32", "float64"].map(|dtype| {
                let [x, w] = [&x, &w].map(|array| eval(&format!("{dtype}(a)"), &[("a", array)]));
                eval("int64(a)", &[("a", &eval(source, &[("x", &x), ("w", &w)]))])
            });
            for found in [single, double] {
                assert_eq!((found.shape(), found.as_bytes()), (whole.shape(), whole.as_bytes()), "{source}");
            }
        }
    }
}

#[test]
fn folds_down_columns_meet_every_element_once() {
    let x = Tensor::input("x", DType::F64, ["stack", "rows", "columns"]);
    let mut rng = Rng::with_seed(2);
    for vm in vms() {
        let kernel = vm.compile(&[x.sum(1), (x.astype(DType::I32) - 2000).max(1), x.sum([0, 1])]).unwrap();
        for shape @ [stack, rows, columns] in
            [[1, 1, 1], [2, 7, 5], [0, 9, 9], [3, 255, 33], [1, 257, 9], [2, 530, 1030]]
        {
            let data = array(&shape, || f64::from(rng.i16(-999..1000)));
            let (values, found) = (data.as_slice::<f64>().unwrap(), kernel.run((&data,)).unwrap());
            let column =
                |at: usize| (0..rows).map(move |row| values[(at / columns * rows + row) * columns + at % columns]);
            let sums: Vec<f64> = (0..stack * columns).map(|at| column(at).sum()).collect();
            let peaks: Vec<i32> =
                (0..stack * columns).map(|at| column(at).map(|x| x as i32 - 2000).max().unwrap()).collect();
            let totals: Vec<f64> = (0..columns).map(|at| sums.iter().skip(at).step_by(columns).sum()).collect();
            assert_eq!(found["out0"].as_slice::<f64>().unwrap(), sums, "{shape:?}");
            assert_eq!(found["out1"].as_slice::<i32>().unwrap(), peaks, "{shape:?}");
            assert_eq!(found["out2"].as_slice::<f64>().unwrap(), totals, "{shape:?}");
        }
    }
}
