//! Tiled products of matrices and folds down columns, at the edges of their tiles, stretches and blocks.

use super::vms;
use fastrand::Rng;
use lanevm::{Arg, Array, DType, Dim, Engine, Outputs, Tensor, Vm};

fn array(shape: &[usize], mut draw: impl FnMut() -> f64) -> Array {
    Array::from_vec((0..shape.iter().product()).map(|_| draw()).collect(), shape).unwrap()
}

fn transposed(x: &Array) -> Array {
    let (&[rows, columns], values) = (x.shape(), x.as_slice::<f64>().unwrap()) else { unreachable!() };
    let mut positions = (0..columns).flat_map(|j| (0..rows).map(move |i| i * columns + j));
    array(&[columns, rows], || values[positions.next().unwrap()])
}

/// Equal stretches of up to 576 terms by `FMA` in order, added in order.
fn reference(a: &Array, b: &Array) -> Vec<f32> {
    let ([m, k, n], [a, b]) =
        ([a.shape()[0], a.shape()[1], b.shape()[1]], [a, b].map(|x| x.as_slice::<f64>().unwrap()));
    let sum = |i: usize, j: usize| {
        let term = |sum: f32, p: usize| (a[i * k + p] as f32).mul_add(b[p * n + j] as f32, sum);
        let each = k.div_ceil(k.div_ceil(576).max(1)).max(1);
        (0..k).step_by(each).map(|from| (from..k.min(from + each)).fold(0.0, term)).fold(0.0, |all, part| all + part)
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
        [7, 577, 17],
        [1, 1300, 150],
        [1, 9, 2100],
        [2, 30, 24],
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

/// Strips of six rows or of seven fill these exactly, or the last one reaches past them, or short ones follow.
#[test]
fn rows_that_are_fixed_or_multiples_give_the_same_bits_however_their_strips_end() {
    let (mut rng, vm) = (Rng::with_seed(5), Vm::builder().threads(2).build().unwrap());
    for ([m, k, n], is_fixed) in [
        ([12, 9, 20], false),
        ([49, 600, 40], false),
        ([101, 600, 9], true),
        ([200, 7, 33], false),
        ([97, 5, 16], true),
    ] {
        let rows = if is_fixed { Dim::from(1) } else { Dim::from("batch") };
        let left = Tensor::input("a", DType::F64, [rows, m.into(), k.into()]).astype(DType::F32);
        let right = array(&[k, n], || rng.f64() - 0.5);
        let kernel = vm.compile(&[-left.matmul(Tensor::from(&right.cast(DType::F32).unwrap()))]).unwrap();
        let text = kernel.report().to_string();
        assert!(!text.contains("checked"), "{text}");
        assert!(text.lines().any(|line| line.starts_with(".out") && line.contains("not cleared")), "{text}");
        for batch in if is_fixed { 1..2 } else { 0..4 } {
            let a = array(&[batch * m, k], || rng.f64() - 0.5);
            let found = kernel.run([Arg::shaped(a.as_slice::<f64>().unwrap(), [batch, m, k])]).unwrap();
            let expected: Vec<f32> = reference(&a, &right).iter().map(|sum| -sum).collect();
            assert!(found.into_single().unwrap().as_slice::<f32>().unwrap() == expected, "{batch}x{m}x{k}x{n}");
        }
    }
}

/// An expression's loops are tuned for the sizes that it is compiled with.
#[test]
fn a_kernel_that_is_tuned_for_some_sizes_gives_those_bits_for_all() {
    let mut rng = Rng::with_seed(4);
    let shapes =
        [[2, 5, 5], [7, 1200, 10], [13, 20, 47], [71, 9, 33], [55, 130, 70], [1, 30, 17], [0, 9, 9], [9, 0, 9]];
    let single = |x: &Array| x.cast(DType::F32).unwrap();
    let cases = shapes.map(|[m, k, n]| [[m, k], [k, n]].map(|shape| array(&shape, || rng.f64() - 0.5)));
    let cases = cases.map(|[a, b]| (reference(&a, &b), [a, b].map(|x| [single(&x), single(&transposed(&x))])));
    for (source, [left, right]) in [("a @ b", [0, 0]), ("a.T @ b", [1, 0]), ("a @ b.T", [0, 1]), ("a @ b + 0", [0, 0])]
    {
        let vm = Vm::builder().threads(2).build().unwrap();
        for (_, [a, b]) in &cases[1..5] {
            let kernel = vm.compile_expression(source, (("a", &a[left]), ("b", &b[right]))).unwrap();
            let text = kernel.report().to_string();
            assert!(!text.contains("checked"), "{text}");
            assert!(text.lines().any(|line| line.starts_with(".out") && line.contains("not cleared")), "{text}");
            for (expected, [a, b]) in &cases {
                let found = kernel.run((("a", &a[left]), ("b", &b[right]))).unwrap().into_single().unwrap();
                assert!(found.as_slice::<f32>().unwrap() == expected, "{source}, {:?}", found.shape());
            }
        }
    }
}

#[test]
fn a_matrix_times_its_transpose_has_the_bits_of_the_whole_product() {
    let mut rng = Rng::with_seed(5);
    let matrices =
        [[70, 70], [150, 600], [290, 65], [49, 64], [9, 6], [0, 5]].map(|shape| array(&shape, || rng.f64() - 0.5));
    let single = |x: &Array| x.cast(DType::F32).unwrap();
    for vm in vms() {
        for (source, is_turned) in [("x @ x.T", false), ("x.T @ x", true), ("triu(x @ x.T, 1) + tril(x @ x.T)", false)]
        {
            let given = |x: &Array| single(&if is_turned { transposed(x) } else { x.clone() });
            let kernel = vm.compile_expression(source, (("x", &given(&matrices[1])),)).unwrap();
            assert!(kernel.program().to_string().contains(".local upper"), "{source}");
            for x in &matrices {
                let found = kernel.run((("x", &given(x)),)).unwrap().into_single().unwrap();
                assert!(found.as_slice::<f32>().unwrap() == reference(x, &transposed(x)), "{source}, {:?}", x.shape());
            }
        }
        // These only look symmetric.
        let x = single(&matrices[0]);
        for source in ["x @ y", "x[::-1] @ y.T", "x[:, 1:] @ y[:, :-1].T", "x @ (y + 1).T"] {
            let [one, two] = [source.replace('y', "x"), source.into()]
                .map(|source| vm.eval(&source, (("x", &x), ("y", &x))).unwrap().into_single().unwrap());
            assert!(one.as_bytes() == two.as_bytes(), "{source}");
        }
    }
}

/// The interpreter follows the order of `RED` slot by slot.
#[test]
fn sums_along_short_rows_keep_their_order() {
    let mut rng = Rng::with_seed(6);
    let vms = vms();
    for terms in [0, 5, 10, 15, 16, 17, 32, 47, 100, 511, 512, 513] {
        let [x, w] = [[4003, terms], [terms, 2]].map(|shape| array(&shape, || rng.f64() - 0.5));
        for dtype in [DType::F32, DType::F64] {
            let [x, w] = [&x, &w].map(|array| array.cast(dtype).unwrap());
            for source in ["x @ w", "x @ w[:, 0].copy()", "x.sum(1)", "(1 + x).prod(1)", "x.var(1)"] {
                let mut found =
                    vms.iter().map(|vm| vm.eval(source, (("x", &x), ("w", &w))).unwrap().into_single().unwrap());
                let (first, is_void) = (found.next().unwrap(), terms == 0 && source.contains("var"));
                assert!(
                    is_void || found.all(|other| other.as_bytes() == first.as_bytes()),
                    "{source}, {terms}, {dtype}"
                );
            }
        }
    }
}

/// With fixed sizes a kernel leaves out the code that they do not need, and a constant is packed beforehand.
#[test]
fn fixed_sizes_and_constants_give_those_bits_too() {
    let mut rng = Rng::with_seed(3);
    let vms = vms();
    for case in 0..40 {
        let [m, k, n] = [[1, 40], [5, 700], [5, 150]].map(|[least, most]| {
            let most = rng.usize(least..=most);
            rng.usize(least..=most.max(least))
        });
        let [m, k, n] =
            [[m, k, n], [m + 240, k % 20 + 5, n % 40 + 5], [m, k + 577, n % 40 + 5], [m, k, 16 * (n % 5 + 1)]]
                [case % 4];
        let half = |x: f64| lanevm::bf16::from_f64(x).to_f64();
        let [a, b] = [[m, k], [k, n]].map(|shape| array(&shape, || half(rng.f64() - 0.5)));
        let (stored, flipped, constant) =
            ([DType::F32, DType::BF16][case / 4 % 2], rng.bool(), m == 1 || rng.u8(..3) > 0);
        let given = if flipped { transposed(&b) } else { b.clone() }.cast(stored).unwrap();
        let right = match constant {
            true => lanevm_graph::nn::constant(stored, given.shape(), lanevm_isa::Data::from_bytes(given.as_bytes())),
            false => Tensor::input("b", stored, given.shape()),
        };
        let rows = if rng.bool() { Dim::from(m) } else { "m".into() };
        let left = Tensor::input("a", DType::F32, [rows, k.into()]);
        let product = left.matmul(if flipped { right.transpose(..) } else { right }.astype(DType::F32));
        let (expected, a) = (reference(&a, &b), a.cast(DType::F32).unwrap());
        for vm in &vms {
            let kernel = vm.compile(&[(&product * 2.0).relu()]).unwrap();
            let args: Vec<Arg> =
                [("a", &a), ("b", &given)].into_iter().take(2 - usize::from(constant)).map(Arg::from).collect();
            let found = kernel.run(args).unwrap().into_single().unwrap();
            let expected: Vec<f32> = expected.iter().map(|sum| (sum * 2.0).max(0.0)).collect();
            assert!(found.as_slice::<f32>().unwrap() == expected, "case {case}: {:?}", [m, k, n]);
            let text = kernel.report().to_string();
            assert!(
                !["checked", ".local temp", "two iterations"].iter().any(|fault| text.contains(fault))
                    && text.lines().any(|line| line.starts_with(".out") && line.contains("not cleared")),
                "{text}"
            );
        }
    }
}

/// Packing may take the place of a constant's own bytes, which other uses then need again.
#[test]
fn a_packed_constant_still_serves_every_other_use() {
    type Use = fn(&Tensor) -> Tensor;
    fn left(terms: usize) -> Tensor {
        Tensor::eye(DType::F32, 7, terms, 1) + 1
    }
    let uses: [Use; 7] = [
        |w| left(20).matmul(w),
        |w| left(19).matmul(w.transpose([0, 2, 1])),
        |w| left(40).matmul(w.reshape([40, 19])),
        |w| left(20).matmul(w.transpose([1, 0, 2]).reshape([20, 38])),
        |w| left(20).matmul(w.index([1])),
        |w| left(20).matmul(w.flip(1)),
        |w| w + 0,
    ];
    let (vm, mut next) = (lanevm::Vm::new(), 0..);
    let numbers = array(&[2, 20, 19], || f64::from(next.next().unwrap()));
    for dtype in [DType::F32, DType::F16] {
        let given = numbers.cast(dtype).unwrap();
        let input = Tensor::input("w", dtype, given.shape());
        let expected = uses.map(|used| vm.compile(&[used(&input)]).unwrap().run((&given,)).unwrap());
        for (first, second) in (0..uses.len()).flat_map(|first| (0..uses.len()).map(move |second| (first, second))) {
            let constant = Tensor::from(&given);
            for own in [first, second] {
                let found = vm.compile(&[uses[own](&constant)]).unwrap().run(Vec::<Arg>::new()).unwrap();
                assert!(found["out"].as_bytes() == expected[own]["out"].as_bytes(), "{dtype}: {first}, then {second}");
            }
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

#[test]
fn scans_down_columns_add_in_order() {
    let x = Tensor::input("x", DType::F64, ["stack", "rows", "columns"]);
    let mut rng = Rng::with_seed(3);
    for vm in vms() {
        let kernel = vm.compile(&[x.cumsum(1)]).unwrap();
        for shape @ [_, rows, columns] in [[1, 1, 1], [2, 0, 5], [2, 5, 0], [2, 130, 10], [1, 7, 256], [2, 5, 777]] {
            let data = array(&shape, || if rng.u8(..9) == 0 { -0.0 } else { rng.f64() });
            let mut totals = data.as_slice::<f64>().unwrap().to_vec();
            (0..totals.len()).filter(|at| at / columns % rows > 0).for_each(|at| totals[at] += totals[at - columns]);
            let expected = Array::from_vec(totals, shape).unwrap();
            assert_eq!(kernel.run((&data,)).unwrap()["out"].as_bytes(), expected.as_bytes(), "{shape:?}");
        }
    }
}
