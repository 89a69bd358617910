//! What differences cannot show of gradients: kinks, extreme inputs, other types, memory and refusals.

use crate::{CONFIGS, assert_close, assert_fails, input, numbers, random, run};
use fastrand::Rng;
use lanevm::nn::*;
use lanevm::{Arg, Array, DType, Result, Tensor, ix};

/// The gradient of the sum of `source` by `x`.
fn gradient(source: &str, x: &[f32]) -> Vec<f64> {
    let outputs = CONFIGS[0].vm.eval(&format!("grad(sum({source}), x)"), (("x", x),));
    numbers(&outputs.unwrap_or_else(|error| panic!("{source}: {error}"))["out"])
}

#[test]
fn kinks_and_ties_follow_pytorch() {
    let cases: [(&str, [f32; 4], [f64; 4]); 16] = [
        ("relu(x)", [-1.0, 0.0, -0.0, 2.0], [0.0, 0.0, 0.0, 1.0]),
        ("leaky_relu(x, 0.25)", [-1.0, 0.0, -0.0, 2.0], [0.25, 0.25, 0.25, 1.0]),
        ("abs(x)", [-1.0, 0.0, -0.0, 2.0], [-1.0, 0.0, 0.0, 1.0]),
        ("maximum(x, 1)", [0.0, 1.0, 2.0, 1.0], [0.0, 0.5, 1.0, 0.5]),
        ("max(x)", [3.0, 1.0, 3.0, 2.0], [0.5, 0.0, 0.5, 0.0]),
        ("max_pool1d(x[None], 2)", [3.0, 3.0, 1.0, 2.0], [1.0, 0.0, 0.0, 1.0]),
        ("prod(x)", [2.0, 0.0, 3.0, 4.0], [0.0, 24.0, 0.0, 0.0]),
        ("cumprod(x)", [2.0, 0.0, 3.0, 4.0], [1.0, 32.0, 0.0, 0.0]),
        ("sinh(x) + arcsinh(x) + arctanh(x) + fmod(x, 2)", [0.0; 4], [4.0; 4]),
        ("cosh(x) + hypot(x, x) + linalg.norm(x) + std(x)", [0.0; 4], [0.0; 4]),
        ("softplus(x) + logaddexp(x, 0)", [0.0; 4], [1.0; 4]),
        ("x ** array([0, 1, 2, 2.5])", [0.0; 4], [0.0, 1.0, 0.0, 0.0]),
        ("0 ** x", [0.5, 1.0, 2.0, 3.0], [0.0; 4]),
        ("x * stop_gradient(x)", [1.0, 2.0, 3.0, 4.0], [1.0, 2.0, 3.0, 4.0]),
        ("x * int32(x)", [1.5, 2.5, 3.5, 4.5], [1.0, 2.0, 3.0, 4.0]),
        ("float16(x) * float64(x)", [1.0, 2.0, 3.0, 4.0], [2.0, 4.0, 6.0, 8.0]),
    ];
    for (source, x, wanted) in cases {
        assert_eq!(gradient(source, &x), wanted, "{source}");
    }
}

#[test]
fn large_inputs_give_the_limits() {
    for large in [100.0, 1e4, 1e18, f32::MAX] {
        let cases = [
            ("sigmoid(x) + tanh(x)", [0.0; 4]),
            ("softplus(x)", [1.0, 0.0, 1.0, 0.0]),
            ("elu(x)", [1.0, 0.0, 1.0, 0.0]),
            ("silu(x)", [1.0, 0.0, 1.0, 0.0]),
            ("gelu(x)", [1.0, 0.0, 1.0, 0.0]),
            ("logsumexp(x)", [0.5, 0.0, 0.5, 0.0]),
            ("softmax(x)[0]", [0.25, 0.0, -0.25, 0.0]),
            ("log_softmax(x)[1]", [-0.5, 1.0, -0.5, 0.0]),
            ("cross_entropy(x, 1)", [0.5, -1.0, 0.5, 0.0]),
            ("binary_cross_entropy_with_logits(x, float32([1, 1, 0, 0]), reduction='sum')", [0.0, -1.0, 1.0, 0.0]),
            ("grad(sum(softplus(x) + sigmoid(x)), x)", [0.0; 4]),
        ];
        for (source, wanted) in cases {
            let found = Array::from(gradient(source, &[large, -large, large, -large]));
            assert_close(&format!("{source} at {large}"), &found, &[4], &wanted);
        }
    }
}

#[test]
fn gelu_in_f32_has_the_gradient_of_f64() {
    let x: Vec<f32> = (-40..40).map(|step| step as f32 / 7.0).collect();
    let found = Array::from(gradient("gelu(x)", &x)).cast(DType::F32).unwrap();
    assert_close("gelu", &found, &[x.len()], &gradient("gelu(float64(x))", &x));
}

#[test]
fn expressions_differentiate_by_numbers_and_by_assigned_names() -> Result<()> {
    let vm = &CONFIGS[0].vm;
    assert_eq!(numbers(&vm.eval("grad(grad(x ** 3, x), x)", (("x", 2.0),))?["out"]), [12.0]);
    let outputs = vm.eval("_t = x[::-1]; a, b = grad(_t[0] * _t[1] + x[0], (_t, x))", (("x", &[2.0, 3.0, 5.0]),))?;
    assert_eq!([numbers(&outputs["a"]), numbers(&outputs["b"])], [[3.0, 5.0, 0.0], [1.0, 5.0, 3.0]]);
    let outputs = vm.eval("grad(sum(x), y)", (("x", &[2.0]), ("y", &[3.0, 4.0])))?;
    assert_eq!(numbers(&outputs["out"]), [0.0, 0.0]);
    Ok(())
}

#[test]
fn any_tensor_can_be_a_point_and_a_gradient_has_its_type() {
    let array = Array::from(vec![1.0_f32, 2.0, 3.0]).cast(DType::F16).unwrap();
    let (x, twin) = (input("x", &array, &[0]), input("x", &array, &[0]));
    let (value, [by_view, by_constant]) = Tensor::value_and_grad([&x.index(ix![1..]), &2.0.into()], |[view, two]| {
        (view.index(ix![..;-1]) * two + &x.index(ix![0])).sum(..)
    });
    let found = run("points", &[value, by_view, by_constant, (&x * &twin).sum(..).grad(&x)], &[("x", &array)]);
    assert_eq!(
        found.iter().map(numbers).collect::<Vec<_>>(),
        [vec![12.0], vec![2.0; 2], vec![5.0], vec![2.0, 4.0, 6.0]]
    );
    assert_eq!([found[1].dtype(), found[3].dtype()], [DType::F16; 2]);
}

#[test]
fn a_gradient_that_has_no_meaning_is_an_error() {
    let vm = &CONFIGS[0].vm;
    let (x, k) = (Tensor::input("x", DType::F32, [2, 3]), Tensor::input("k", DType::I32, [3]));
    let fails = |gradient: Tensor, cause| assert_fails(vm.compile(&[gradient]), cause);
    fails(x.grad(&x), "grad: needs a scalar, not the shape [2, 3]");
    fails((&x * &k).sum(..).grad(&k), "grad: a gradient is taken by floats, but `k` holds i32");
    fails(k.sum(..).grad(&x), "grad: needs a float, not i64");
    fails(x.sum(..).grad(&x.transpose(..)), "by an argument of `value_and_grad`");
    fails(x.matmul(&x).sum(..).grad(&x), "matmul: the shapes");
    assert_fails(vm.eval("grad(x * x, y)", (("x", 1.0),)), "unknown name `y`");
    assert_fails(vm.eval("grad(x * 1.5, x)", (("x", 1),)), "`x` holds i32");
}

#[test]
fn a_long_chain_needs_no_deep_stack() {
    let x = Tensor::scalar_input("x", DType::F64);
    let y = (0..50_000).fold(x.clone(), |y, _| y.sin());
    assert_eq!(x.checkpoint(|_| y).grad(&x).dtype(), Some(DType::F64));
}

#[test]
fn checkpoints_halve_the_workspace_and_change_no_bit() -> Result<()> {
    let tokens = random(&mut Rng::with_seed(0), DType::F32, &[2, 24, 16]);
    let [plain, recomputed] = [false, true].map(|recompute| {
        let (weights, x) = (Weights::seeded(0).trainable()?, input("x", &tokens, &[]));
        let y = (0..12).try_fold(x, |x, layer| -> Result<Tensor> {
            let block =
                TransformerBlock::builder(16, 2).feedforward(64).batch_first(true).build(&weights.scope(layer))?;
            let forward = |x: &Tensor| block.forward(x, &Mask::causal());
            Ok(if recompute { x.checkpoint(forward) } else { forward(&x) })
        })?;
        let options = lanevm::train::Trainer::builder(lanevm::train::Adam::default());
        let mut trainer = options.build(&CONFIGS[0].vm, &weights, &y.sin().mean(..))?;
        trainer.step([Arg::from(&tokens)])?;
        Ok::<_, lanevm::Error>((trainer.outputs().unwrap().workspace_bytes(), weights.array("0.linear1.weight")?))
    });
    let (plain, recomputed) = (plain?, recomputed?);
    assert!(2 * recomputed.0 <= plain.0, "{} bytes against {}", recomputed.0, plain.0);
    assert_eq!(plain.1.as_bytes(), recomputed.1.as_bytes());
    Ok(())
}
