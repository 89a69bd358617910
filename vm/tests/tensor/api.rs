//! `Vm::compile`, `Vm::compile_expression` and `Vm::eval`.

use super::vms;
use lanevm::{Arg, Array, DType, ErrorKind, Program, Tensor, Vm, f16};

fn noise(len: usize, around: f32) -> Vec<f32> {
    let mut rng = fastrand::Rng::with_seed(len as u64);
    (0..len).map(|_| around + rng.f32() * 8.0 - 4.0).collect()
}

fn assert_close(got: &Array, expected: impl IntoIterator<Item = f64>, tolerance: f64) {
    let (got, expected): (&[f32], Vec<f64>) = (got.as_slice().unwrap(), expected.into_iter().collect());
    assert_eq!(got.len(), expected.len());
    for (&got, expected) in got.iter().zip(expected) {
        assert!((f64::from(got) - expected).abs() <= tolerance * expected.abs().max(1e-3), "{got} is not {expected}");
    }
}

#[test]
fn one_kernel_serves_every_shape() {
    let x = Tensor::input("x", DType::F32, ["rows", "cols"]);
    for vm in vms() {
        let kernel = vm.compile(&[(&x * 2.0 + 1.0).softmax(-1)]).unwrap();
        for shape @ [rows, cols] in [[1, 1], [0, 4], [4, 0], [3, 70], [300, 517]] {
            let x = noise(rows * cols, 0.0);
            let expected = x.chunks(cols.max(1)).flat_map(|row| {
                let exp = |&value: &f32| f64::from(value * 2.0 + 1.0).exp();
                let total: f64 = row.iter().map(exp).sum();
                row.iter().map(move |value| exp(value) / total)
            });
            assert_close(&kernel.run([Arg::shaped(&x, shape)]).unwrap()["out"], expected, 2e-6);
        }
    }
}

#[test]
fn activations_match_their_definitions() {
    let x = noise(100, 0.0);
    type Definition = fn(f64) -> f64;
    let definitions: [(&str, Definition); 4] = [
        ("gelu(x)", |x| x * (1.0 + libm::erf(x / 2_f64.sqrt())) / 2.0),
        ("gelu(x, approximate='tanh')", |x| {
            x * (1.0 + ((2.0 / std::f64::consts::PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh()) / 2.0
        }),
        ("silu(x)", |x| x / (1.0 + (-x).exp())),
        ("rsqrt(abs(x))", |x| 1.0 / x.abs().sqrt()),
    ];
    for vm in vms() {
        for (source, definition) in definitions {
            let expected = x.iter().map(|&x| definition(x.into()));
            assert_close(&vm.eval(source, (("x", &x),)).unwrap()["out"], expected, 2e-6);
        }
    }
}

/// The error grows with `x * x`, as that of any formula does which rounds a multiple of `x` first.
#[test]
fn gelu_keeps_its_relative_accuracy_in_the_tail() {
    let x: Vec<f32> = (-130_000..=130_000).map(|step| step as f32 * 1e-4).chain([1e-30, 20.0, 3e38]).collect();
    for vm in vms() {
        let outputs = vm.eval("gelu(x)", (("x", &x),)).unwrap();
        for (&x, &y) in x.iter().zip(outputs["out"].as_slice::<f32>().unwrap()) {
            let x = f64::from(x);
            let exact = x * libm::erfc(-x / 2_f64.sqrt()) / 2.0;
            let bound = (5.0 + x.min(0.0).powi(2) / 2.0) * f64::from(f32::EPSILON);
            assert!((f64::from(y) - exact).abs() <= bound * exact.abs(), "gelu({x}) is {exact}, not {y}");
        }
        let outputs = vm.eval("gelu(x)", (("x", &[-3e38, -0.0, f32::INFINITY, f32::NAN]),)).unwrap();
        assert_eq!(format!("{:?}", outputs["out"].as_slice::<f32>().unwrap()), "[-0.0, -0.0, inf, NaN]");
    }
}

#[test]
fn long_reductions_are_accurate_along_any_axis() {
    for (shape, axes) in [([600, 500, 3], "(0, 1)"), ([100_000, 1, 9], "0"), ([1, 1_000_000, 1], "None")] {
        let (x, channels) = (noise(shape.iter().product(), 1000.0), shape[2]);
        let channel = |c: usize| x[c..].iter().step_by(channels).map(|&value| f64::from(value));
        let count = (x.len() / channels) as f64;
        let means: Vec<f64> = (0..channels).map(|c| channel(c).sum::<f64>() / count).collect();
        let variance = |c: usize| channel(c).map(|value| (value - means[c]).powi(2)).sum::<f64>() / count;
        for vm in vms() {
            let source = format!("m = mean(x, {axes}); v = var(x, {axes})");
            let outputs = vm.eval(&source, (("x", Arg::shaped(&x, shape)),)).unwrap();
            assert_close(&outputs["m"], means.iter().copied(), 3e-7);
            assert_close(&outputs["v"], (0..channels).map(variance), 1e-6);
        }
    }
}

#[test]
fn half_floats_accumulate_in_f32() {
    for vm in vms() {
        let outputs = vm.eval("s = sum(x); m = mean(x * 100)", (("x", &vec![f16::ONE; 8192]),)).unwrap();
        assert_eq!(outputs["s"].as_slice::<f16>().unwrap(), [f16::from_f32(8192.0)]);
        assert_eq!(outputs["m"].as_slice::<f16>().unwrap(), [f16::from_f32(100.0)]);
    }
}

#[test]
fn new_lengths_and_scalars_compile_nothing() {
    let (vm, x) = (Vm::new(), noise(1002, 0.0));
    for len in 2..x.len() {
        let outputs = vm.eval("a * x + x", (("a", len as f64), ("x", &x[..len]), ("other", &[0_u8; 3]))).unwrap();
        assert_eq!(outputs["out"].as_slice::<f32>().unwrap()[len - 1], len as f32 * x[len - 1] + x[len - 1]);
    }
    assert_eq!(vm.cache_stats().misses, 1);
    assert_eq!(vm.compile_expression("a + b", (("a", &x), ("b", &x))).unwrap().program().instruction_count(), 5);
}

#[test]
fn signatures_keep_short_last_axes_and_drop_unused_arguments() {
    let [x, w, b] = [&[7, 9, 3][..], &[3], &[9, 1]].map(|shape| Array::zeros(DType::F32, shape).unwrap());
    let args = (("w", &w), ("unused", &b), ("x", &x), ("b", &b), ("k", 2));
    let kernel = Vm::new().compile_expression("y = x * w + b * k", args).unwrap();
    let signature: Vec<String> = kernel.program().signature().iter().map(ToString::to_string).collect();
    let expected =
        [".in w f32[3]", ".in x f32[n0, n1, 3]", ".in b f32[n1, 1]", ".param k i32", ".out y f32[n0, n1, 3]"];
    assert_eq!(signature, expected);
    assert_eq!(Program::parse(&kernel.program().to_string()).unwrap().to_bytes(), kernel.program().to_bytes());
}

#[test]
fn results_may_be_supplied_or_named_as_inputs() {
    let (vm, x, mut y) = (Vm::new(), [1, 2], [0; 2]);
    let outputs = vm.eval("x = x + 1; y = x * 2; z = y", (("x", &x), ("y", &mut y), ("z", &x))).unwrap();
    let allocated: Vec<_> = outputs.iter().map(|(name, array)| (name, array.as_slice::<i32>().unwrap())).collect();
    assert_eq!((allocated, y), (vec![("x", &[2, 3][..]), ("z", &[4, 6])], [4, 6]));
}

#[test]
fn rust_scalars_are_weak_and_arrays_of_rank_0_are_not() {
    for vm in vms() {
        let eval = |source: &str, k: Arg| vm.eval(source, (("x", &[1_u8, 250]), ("k", k)))?.into_single();
        assert_eq!(eval("x + k * 2", 5.into()).unwrap().as_slice::<u8>().unwrap(), [11, 4]);
        assert_eq!(eval("x + k", Arg::shaped(10, [])).unwrap().as_slice::<i32>().unwrap(), [11, 260]);
        assert_eq!(eval("x > k", (-6).into()).unwrap().as_slice::<bool>().unwrap(), [true, true]);
        assert_eq!(eval("clip(x, -k, k)", 256.into()).unwrap().as_slice::<u8>().unwrap(), [1, 250]);
        let error = eval("x + k", 256.into()).unwrap_err().to_string();
        assert!(error.contains("the integer `k` is out of range for u8"), "{error}");
    }
}

#[test]
fn errors_have_a_kind_and_real_sizes() {
    let cases = [
        ("x + y", ErrorKind::Shape, "add: the shapes [2, 5] and [6] do not broadcast together\n  x + y\n    ^"),
        ("emty + 1", ErrorKind::Program, "did you mean `empty`?"),
        ("~(x / 2)", ErrorKind::Type, "invert: needs integers or bool"),
        ("max(empty)", ErrorKind::Shape, "axis 0 is empty, so it has no maximum"),
        ("x[:, 1:] @ y", ErrorKind::Shape, "matmul: the shapes [2, 4] and [6] do not fit"),
        ("x[y + 1]", ErrorKind::OutOfRange, "index 2 is out of range for axis 0 of `x`, whose size is 2"),
        ("y ** -y", ErrorKind::Assertion, "an integer cannot be raised to a negative integer power"),
    ];
    for vm in vms() {
        for (source, kind, message) in cases {
            let args = (("x", Arg::shaped(&[1; 10], [2, 5])), ("y", &[1; 6]), ("empty", &[0.0; 0]));
            let error = vm.eval(source, args).unwrap_err();
            assert!(error.kind() == kind && error.to_string().contains(message), "{source}: {error:?}");
        }
        assert_eq!(vm.eval("1", (2,)).unwrap_err().to_string(), "argument 1 has no name");
    }
}

#[test]
fn broadcasting_makes_no_temporary_of_its_size() {
    let (a, b) = (noise(400, 0.0), noise(500, 0.0));
    let args = (("a", Arg::shaped(&a, [400, 1])), ("b", &b));
    let outputs = Vm::new().eval("_k = exp(-(a - b) ** 2); sum(_k / sum(_k, axis=0), axis=1)", args).unwrap();
    assert!(outputs.workspace_bytes() < 400 * 500 / 4, "{}", outputs.workspace_bytes());
    let total: f32 = outputs["out"].as_slice::<f32>().unwrap().iter().sum();
    assert!((total - 500.0).abs() < 1e-2, "{total}");
}

#[test]
fn two_hundred_inputs() {
    let names: Vec<String> = (0..200).map(|number| format!("x{number}")).collect();
    let arrays: Vec<[i32; 40]> = (0..200).map(|number| [number; 40]).collect();
    for vm in vms() {
        let args: Vec<Arg> = names.iter().zip(&arrays).map(|(name, array)| Arg::named(name, array)).collect();
        assert_eq!(vm.eval(&names.join("+"), args).unwrap()["out"].as_slice::<i32>().unwrap(), [19_900; 40]);
    }
}

#[test]
fn fast_math_is_an_option_of_one_vm() {
    let results = [false, true, false].map(|allowed| {
        let (vm, data) = (Vm::builder().fast_math(allowed).build().unwrap(), [f32::INFINITY]);
        let kernel = vm.compile(&[Tensor::input("x", DType::F32, ["n"]) * 0.0]).unwrap();
        let outputs = [vm.eval("x * 0", (("x", &data),)).unwrap(), kernel.run((&data,)).unwrap()];
        outputs.map(|outputs| outputs["out"].as_slice::<f32>().unwrap()[0].to_string())
    });
    assert_eq!(results, [["NaN"; 2], ["0"; 2], ["NaN"; 2]]);
}
