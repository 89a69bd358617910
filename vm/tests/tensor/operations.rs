//! The Rust spelling of each family of operations, on named lengths. `tests/differential` holds the values to NumPy's.

use super::vms;
use lanevm::{Arg, Array, DType, Dim, ErrorKind, Pad, Tensor, Vm, dims, ix};

const DATA: [i64; 12] = [5, -1, 7, 0, 2, 2, -3, 9, 4, 8, 1, 6];

/// Runs `result` on `DATA` under `shape`, as the input `x`.
fn run(vm: &Vm, result: &Tensor, shape: [usize; 2]) -> lanevm::Result<Array> {
    let kernel = vm.compile(std::slice::from_ref(result))?;
    let takes_x = kernel.program().signature().iter().any(|parameter| parameter.name() == "x");
    let x = takes_x.then(|| Arg::shaped(&DATA[..shape[0] * shape[1]], shape));
    kernel.run(Vec::from_iter(x))?.into_single()
}

fn input() -> Tensor {
    Tensor::input("x", DType::I64, ["rows", "cols"])
}

/// A graph knows no sizes, and an expression knows them all, so the two take different roads to one answer.
#[test]
fn tensors_of_named_lengths_agree_with_expressions() {
    let (x, rows, cols) = (input(), Dim::from("rows"), Dim::from("cols"));
    let (picks, flat) = (Tensor::array([0, -1, 0]), x.ravel());
    let cases = [
        ("x[1:, ::-2]", x.index(ix![1.., ..;-2])),
        ("x[None, ..., 1:-1]", x.index(ix![None, ..., 1..-1])),
        ("x[-1, 5:0:-1]", x.index(ix![-1, 5..0;-1])),
        ("x[:len(x) - 1, :3]", x.index(ix![..&rows - 1, ..3])),
        ("x[:, [0, -1, 0]]", x.index(ix![.., &picks])),
        ("x[x > 1]", x.index([x.greater(1)])),
        ("x[x.sum(1) > 8].max(1)", x.index([x.sum(1).greater(8)]).max(1)),
        ("take_along_axis(x, argsort(x))", x.take_along_axis(x.argsort(-1), -1)),
        ("x[0, 1:] = 3", x.scatter(ix![0, 1..], 3)),
        ("add.at(x, [0, -1, 0], x[0])", x.scatter_add([&picks], x.index([0]))),
        ("x.T.reshape(-1, 2, 1)", x.transpose(..).reshape([-1, 2, 1])),
        ("x.reshape(x.shape[1], 1, -1)", x.reshape(dims![&cols, 1, -1])),
        ("moveaxis(stack([x, -x]), 0, -1)", Tensor::stack([&x, &-&x], 0).moveaxis(0, -1)),
        ("concatenate([x, flip(x)], 1)", Tensor::concatenate([x.clone(), x.flip(..)], 1)),
        ("split(ravel(x), 2)[1]", flat.split::<2>(0)[1].clone()),
        ("pad(x, (1, 4), 'reflect')", x.pad([[1, 4]], Pad::Reflect)),
        ("pad(x, [(0, 1), (2, 0)], constant_values=9)", x.pad([[0, 1], [2, 0]], Pad::Constant(9.into()))),
        ("tile(repeat(x, 2, 0), (2, 1, 3))", x.repeat(2, 0).tile([2, 1, 3])),
        ("roll(x, -5, 1)", x.roll(-5, 1)),
        ("triu(x, 1) + tril(x, -1) * diagonal(x, 1).sum()", x.triu(1) + x.tril(-1) * x.diagonal(1, 0, 1).sum(..)),
        ("diff(cumsum(sort(x, 0), 1))", x.sort(0).cumsum(1).diff(-1)),
        ("topk(ravel(x), 2)[1] + argmin(x)", &flat.topk(2, 0)[1] + x.argmin(..)),
        ("median(x, 1) + norm(x, 1, 1)", x.median(1) + x.norm(1, 1)),
        ("x @ x.T + eye(len(x), dtype=int)", x.matmul(x.swapaxes(0, 1)) + Tensor::eye(DType::I64, &rows, &rows, 0)),
        ("einsum('ab,cb,cd->d', x, x, x)", Tensor::einsum("ab,cb,cd->d", [&x, &x, &x])),
        ("x * arange(1, x.shape[1] + 1)", &x * Tensor::arange(1, &cols + 1, 1)),
        ("outer(linspace(0, 1, 3), full_like(x, 2))", Tensor::linspace(0, 1, 3).outer(x.full_like(2))),
    ];
    for vm in vms() {
        for (source, tensor) in &cases {
            for shape in [[3, 4], [2, 6], [6, 1], [1, 2]] {
                let args = [Arg::named("x", Arg::shaped(&DATA[..shape[0] * shape[1]], shape))];
                let expected = vm.eval(source, args).unwrap().into_single().unwrap();
                let found = run(&vm, tensor, shape).unwrap_or_else(|error| panic!("{source}, {shape:?}: {error}"));
                let [found, expected] =
                    [&found, &expected].map(|array| (array.dtype(), array.shape(), array.as_bytes()));
                assert_eq!(found, expected, "{source}, {shape:?}");
            }
        }
    }
}

#[test]
fn what_names_leave_open_is_checked_at_launch() {
    let x = input();
    let cases = [
        (x.index([3]), "an index is out of range for axis 0"),
        (x.reshape([5, -1]), "reshape: the shapes differ in their number of elements"),
        (x.split::<2>(0)[0].clone(), "split: axis 0 does not divide into 2 equal parts"),
        (x.index(ix![1..]) + x.index(ix![..;2, ..]).index(ix![1..]).tile([3, 1]), "must have one length"),
        (x.squeeze(0), "squeeze: axis 0 does not have length 1"),
        (x.topk(5, 1)[0].clone(), "topk: axis 1 has fewer than k elements"),
        (x.index([x.greater(100)]).argmax(0), "axis 0 is empty"),
    ];
    for vm in vms() {
        for (tensor, message) in &cases {
            let error = run(&vm, tensor, [3, 4]).unwrap_err();
            assert!(error.kind() == ErrorKind::Assertion && error.to_string().contains(message), "{error:?}");
        }
    }
}

#[test]
fn random_numbers_have_their_distributions() {
    const COUNT: usize = 40_000;
    let seed = Tensor::scalar_input("seed", DType::U64);
    for dtype in [DType::F16, DType::F32, DType::F64] {
        let samples = [Tensor::uniform(dtype, [COUNT / 8, 8], &seed), Tensor::normal(dtype, [COUNT], &seed)];
        let draws = |vm: &Vm, seed: u64| {
            let outputs = vm.compile(&samples.each_ref().map(|x| x.astype(DType::F64))).unwrap().run((seed,)).unwrap();
            ["out0", "out1"].map(|name| outputs[name].as_slice::<f64>().unwrap().to_vec())
        };
        let vms = vms();
        let [uniform, normal] = draws(&vms[0], 7);
        assert!(vms.iter().all(|vm| draws(vm, 7) == [&uniform[..], &normal[..]] && draws(vm, 8)[0] != uniform));
        assert!(uniform.iter().all(|sample| (0.0..1.0).contains(sample)));

        let cumulative = normal.iter().map(|sample| libm::erfc(-sample / 2_f64.sqrt()) / 2.0).collect();
        for mut fractions in [uniform, cumulative] {
            let neighbours = fractions.windows(2).map(|pair| (pair[0] - 0.5) * (pair[1] - 0.5)).sum::<f64>();
            assert!((12.0 * neighbours).abs() < 4.0 * (COUNT as f64).sqrt(), "{dtype}: neighbours are correlated");
            // Kolmogorov's statistic, which passes 2 for one seed in 1,500.
            fractions.sort_by(f64::total_cmp);
            let gaps =
                fractions.iter().zip(0..).map(|(fraction, rank)| (fraction - f64::from(rank) / COUNT as f64).abs());
            assert!(gaps.fold(0.0, f64::max) * (COUNT as f64).sqrt() < 2.0, "{dtype}");
        }
    }
}
