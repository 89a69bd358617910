//! Sizes that come from data. Each expression is judged by its twin, which is given those sizes as arguments.

use super::{content, vms};
use lanevm::{Arg, Array, ErrorKind, Vm};

/// Small whole numbers, so that no order of a sum rounds.
fn numbers(shape: &[usize]) -> Array {
    Array::from_vec((0..shape.iter().product()).map(|at: usize| (at * 7 % 11) as f64 - 3.0).collect(), shape).unwrap()
}

fn eval(vm: &Vm, source: &str, args: Vec<Arg>) -> Result<Array, String> {
    vm.eval(source, args).and_then(|outputs| outputs.into_single()).map_err(|error| error.to_string())
}

#[test]
fn a_hundred_counts_compile_once() {
    let (vm, x) = (Vm::new(), Array::from_vec((0..200).collect::<Vec<i32>>(), [2, 100]).unwrap());
    for count in 0..100 {
        let mask: Vec<bool> = (0..100).map(|at| at < count).collect();
        let got = vm.eval("x[:, mask]", (("x", &x), ("mask", &mask))).unwrap().into_single().unwrap();
        assert_eq!(got.shape(), [2, count as usize]);
        assert_eq!(got.as_slice::<i32>().unwrap(), (0..count).chain(100..100 + count).collect::<Vec<i32>>());
    }
    assert_eq!(vm.cache_stats().misses, 1);
}

/// `M` is a mask in the expression, and the list of its true positions in the twin.
#[test]
fn a_count_may_stand_on_any_axis() {
    let sources = [
        "x[M][:, M].ravel()[1::2]",
        "x[:, M].reshape(2, 12, -1).sum((1, 2))",
        "relu(x[M] @ x + 1)",
        "x[:, M] @ x[M]",
        "x.T @ x[:, M] - x[0, M]",
        "x[M].sum(0) + x[:, M].max(1, initial=0)",
        "sort(x[:, M], 1) + argsort(x[:, M], 0) + cumsum(x[:, M], 1)",
        "_y = x[:, M]; _y[_y > 2]",
        "_y = x[:, M] * 3; _z = exp2(_y - _y.max(0)); concatenate([_z, _y[:, ::-1], _z[:, 1:]], 1)",
        "outer(x[0, M], x[1, M]).ravel()[::-1].cumsum()",
        "pad(x[:2, M], 1).T",
        "_y = cumsum(x[M][:, 2:, None] * x[0, 2:], 1); _y.reshape(-1, 22) @ x[2:]",
    ];
    let (x, twins) = (numbers(&[24, 24]), Vm::builder().engine(lanevm::Engine::Interpreter).build().unwrap());
    for vm in vms() {
        for source in sources {
            let before = vm.cache_stats().misses;
            for step in [1, 2, 5, 30, 0] {
                let mask: Vec<bool> = (0..24).map(|at| step > 0 && at % step == 0).collect();
                let listed: Vec<i64> = (0..24).filter(|&at| mask[at as usize]).collect();
                let got = eval(&vm, source, vec![Arg::named("x", &x), Arg::named("M", &mask)]);
                let expected = eval(&twins, source, vec![Arg::named("x", &x), Arg::named("M", &listed)]);
                assert_eq!(
                    got.as_ref().map(content),
                    Ok(content(&expected.unwrap())),
                    "{source} with a step of {step}"
                );
            }
            assert_eq!(vm.cache_stats().misses, before + 1, "{source}");
        }
    }
}

/// `K` is computed from an array in the expression, and is a number in the twin.
#[test]
fn any_integer_of_rank_0_may_be_a_length() {
    let sources = [
        "zeros(K)",
        "ones((K, 2, K))",
        "x[:K] + x[:K, :1]",
        "x[K:, K::-2]",
        "x[1:K][:K].T",
        "arange(K)",
        "arange(10, -9, K)",
        "arange(0.5, K * 1.5)",
        "linspace(0, 8, K)",
        "x.reshape(K, -1)[:, 0]",
        "_a = arange(K * K); sort(-_a[_a % 3 != 1])",
        "_a = arange(K); _a[_a != 1]",
        "ones((7, K)) @ (arange(K)[:, None] * x[0])",
        "roll(x, K, 1) + tril(x, K) + triu(x, K) + eye(6, k=K)",
        "pad(tile(x[0], K), K).repeat(K)",
        "topk(x, K)[0]",
        "bincount([1, 3, 1], minlength=K)",
    ];
    let (x, twins) = (numbers(&[6, 6]), Vm::builder().engine(lanevm::Engine::Interpreter).build().unwrap());
    for vm in vms() {
        for source in sources {
            let before = vm.cache_stats().misses;
            for k in [3_i64, 0, 1, 4, 9, -2, -9] {
                let got =
                    eval(&vm, &source.replace('K', "k.sum()"), vec![Arg::named("x", &x), Arg::named("k", &[k, 0])]);
                let expected = eval(&twins, source, vec![Arg::named("x", &x), Arg::named("K", k)]);
                assert_eq!(
                    got.as_ref().ok().map(content),
                    expected.as_ref().ok().map(content),
                    "{source} for {k}: {got:?}"
                );
            }
            assert_eq!(vm.cache_stats().misses, before + 1, "{source}");
        }
    }
}

#[test]
fn a_result_may_go_to_an_array_of_its_size_or_of_its_masks() {
    let (vm, x, mut exact, mut roomy) = (Vm::new(), [5, 1, 7, 1], [0; 2], [0; 4]);
    vm.eval("x[:x[1] + 1]", (("x", &x), ("out", &mut exact))).unwrap();
    assert_eq!(exact, [5, 1]);
    vm.eval("_z = zeros((x > 1).sum(), int32); x[x > 1] + _z", (("x", &x), ("out", &mut exact))).unwrap();
    vm.eval("x[x > 1]", (("x", &x), ("out", &mut roomy))).unwrap();
    assert_eq!([&exact[..], &roomy[..2]], [[5, 7]; 2]);
}

#[test]
fn bincount_compiles_once() {
    let vm = Vm::new();
    let counts = |x: &[i32]| eval(&vm, "bincount(x)", vec![Arg::named("x", x)]).map(|counts| counts.to_string());
    assert_eq!([counts(&[2, 0, 2]), counts(&[0, 0]), counts(&[])].map(Result::unwrap), ["[1 0 2]", "[2]", "[]"]);
    assert!(counts(&[1, -7]).unwrap_err().ends_with("bincount: an element is negative"));
    assert_eq!(vm.cache_stats().misses, 1);
}

#[test]
fn a_count_of_1_broadcasts() {
    for vm in vms() {
        let sum = |source, [a, b]: [i32; 2]| {
            let args =
                vec![Arg::named("x", &[1, 2, 3]), Arg::named("y", &[10, 20]), Arg::named("a", a), Arg::named("b", b)];
            eval(&vm, source, args)
                .map_or_else(|error| error.contains("do not broadcast").to_string(), |sum| sum.to_string())
        };
        assert_eq!([1, 2, 0, 3].map(|a| sum("x[x > a] + y", [a, 0])), ["[12 23]", "[13 23]", "true", "true"]);
        let both = [[1, 1], [2, 0], [0, 2], [2, 3], [3, 2], [0, 1]].map(|limits| sum("x[x > a] + x[x > b]", limits));
        assert_eq!(both, ["[4 6]", "[4 5 6]", "[4 5 6]", "[]", "[]", "true"]);
        assert_eq!(vm.cache_stats().misses, 2);
        assert_eq!(sum("_z = x * 1; _z[:] = y[:1][y[:1] > a]; _z", [0, 0]), "[10 10 10]");
        assert_eq!(sum("_z = x * 1; _z[0] = y[y > a]; _z", [10, 0]), "[20  2  3]");
    }
}

#[test]
fn equal_masks_have_one_count() {
    let args = (("x", &[1, 2, 3]), ("y", &[4, 5, 6]));
    let kernel = Vm::new().compile_expression("x[x > 1] * y[x > 1] + flatnonzero(x > 1)", args).unwrap();
    assert!(!kernel.program().to_string().contains("ASSERT"), "{}", kernel.program());
    assert_eq!(kernel.run(args).unwrap()["out"].as_slice::<i64>().unwrap(), [11, 20]);
}

#[test]
fn a_length_that_cannot_be_is_an_error() {
    let cases = [
        ("zeros(k[0])", -1, "a length is negative"),
        ("ones((k[0], k[0])).ravel().sum()", 1 << 32, "overflows"),
        ("zeros(k[0])", 1 << 60, "`out"),
        ("zeros(uint64(k[0]))", -1, "does not fit i64"),
        ("arange(k[0] / 0.0)", 1, "cannot be counted"),
        ("k[k > 0].squeeze()", 1, "name the axes"),
        ("k.sum(axis=k[0])", 0, "pass it as an argument"),
    ];
    for vm in vms() {
        for (source, k, message) in cases {
            let error = eval(&vm, source, vec![Arg::named("k", &[k, 0_i64])]).unwrap_err();
            assert!(error.contains(message), "{source}: {error}");
        }
    }
}

#[test]
fn an_index_from_data_is_named_in_its_error() {
    for vm in vms() {
        for (source, index) in [("x[:, k]", -4), ("x[:, k] = 0", 3), ("x.take(uint64(k), 1)", -1)] {
            let error = vm.eval(source, (("x", Arg::shaped(&[0; 6], [2, 3])), ("k", &[0_i64, index]))).unwrap_err();
            let named = index == -1 || error.to_string().contains(&format!("index {index} "));
            let told = error.to_string().contains("is out of range for axis 1 of `x`, whose size is 3");
            assert!(error.kind() == ErrorKind::OutOfRange && named && told, "{error}");
        }
    }
}
