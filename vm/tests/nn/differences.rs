//! First and second derivatives agree with central differences, in `f64`.

use crate::{CONFIGS, input, numbers, seeds};
use fastrand::Rng;
use lanevm::nn::*;
use lanevm::{Arg, Array, DType, Kernel, Result, Tensor, Vm, dims, ix};
use std::f64::consts::TAU;

const STEP: f64 = 1e-6;

/// The most elements of an array that are moved one by one. A move of all at once covers the rest.
const PROBED: usize = 12;

type Arrays = Vec<(String, Array)>;

fn random(rng: &mut Rng, shape: &[usize]) -> Array {
    Array::from_vec((0..shape.iter().product()).map(|_| rng.f64() * 1.8 - 0.9).collect(), shape).unwrap()
}

fn vm() -> &'static Vm {
    &CONFIGS[CONFIGS.len() - 1].vm
}

/// `kernel` gives a scalar `f` and its gradient `f_NAME` by each array, and likewise `h`, which is made of those.
fn compare(case: &str, kernel: &Kernel, arrays: &Arrays) {
    let takes = |name: &str| kernel.program().signature().iter().any(|parameter| parameter.name() == name);
    let run = |arrays: &Arrays| {
        let args: Vec<Arg> =
            arrays.iter().filter(|own| takes(&own.0)).map(|(name, array)| Arg::named(name, array)).collect();
        kernel.run(args).unwrap_or_else(|error| panic!("{case}: {error}"))
    };
    let (exact, mut rng) = (run(arrays), Rng::with_seed(0));
    for (position, (name, array)) in arrays.iter().enumerate().filter(|(_, own)| own.1.dtype() == DType::F64) {
        let unit = |at: usize| (0..array.len()).map(|own| f64::from(own == at)).collect::<Vec<f64>>();
        let probes = rng.choose_multiple(0..array.len(), PROBED).into_iter().map(unit);
        for direction in probes.chain([numbers(&random(&mut rng, array.shape()))]) {
            let [behind, ahead] = [-STEP, STEP].map(|step| {
                let mut moved = arrays.clone();
                let values = moved[position].1.as_mut_slice::<f64>().unwrap();
                values.iter_mut().zip(&direction).for_each(|(value, slope)| *value += step * slope);
                run(&moved)
            });
            for scalar in ["f", "h"] {
                let gradient = &exact[&*format!("{scalar}_{name}")];
                assert_eq!(gradient.shape(), array.shape(), "{case}: {scalar} by {name}");
                let found: f64 = numbers(gradient).iter().zip(&direction).map(|(a, b)| a * b).sum();
                let [behind, ahead] = [&behind, &ahead].map(|outputs| numbers(&outputs[scalar])[0]);
                let wanted = (ahead - behind) / (2.0 * STEP);
                let tolerance = 1e-6 * (1.0 + wanted.abs() + 1e-2 * ahead.abs());
                assert!((found - wanted).abs() <= tolerance, "{case}: {scalar} by {name} is {found}, not {wanted}");
            }
        }
    }
}

/// Checks an expression over `x`, and over `y` and `z` if there are more shapes. Its lengths are bound at launch.
fn check_expression(source: &str, shapes: &[&[usize]]) {
    let mut rng = Rng::with_seed(1);
    let arrays: Arrays =
        ["x", "y", "z"].iter().zip(shapes).map(|(&name, shape)| (name.into(), random(&mut rng, shape))).collect();
    let names = &["x", "y", "z"][..shapes.len()];
    let mixed = |array: &str| format!("sum(sin(ravel({array}) + arange(ravel({array}).size) % {TAU}))");
    let gradients =
        |of: &str| names.iter().map(|name| format!("{of}_{name} = grad({of}, {name})\n")).collect::<String>();
    let second: Vec<String> = names.iter().map(|name| mixed(&format!("f_{name}"))).collect();
    let (statements, result) = source.rsplit_once(';').unwrap_or(("", source));
    let text = format!(
        "{statements}\n_r = {result}\nf = {}\n{}h = {}\n{}",
        mixed("_r"),
        gradients("f"),
        second.join(" + "),
        gradients("h")
    );
    let args: Vec<Arg> = arrays.iter().map(|(name, array)| Arg::named(name, array)).collect();
    let kernel = vm().compile_expression(&text, args).unwrap_or_else(|error| panic!("{source}: {error}"));
    compare(source, &kernel, &arrays);
}

/// Checks each of the expressions that `|` parts.
fn check_all(shapes: &[&[usize]], sources: &str) {
    sources.split(" | ").for_each(|source| check_expression(source.trim(), shapes));
}

#[test]
fn elementwise_functions() {
    let unary = "negative abs square sign floor ceil trunc rint exp exp2 expm1 log1p sin cos tan arcsin arccos arctan sinh \
        cosh tanh arcsinh arctanh erf erfc relu sigmoid silu softplus gelu leaky_relu elu degrees nan_to_num";
    unary.split(' ').for_each(|name| check_expression(&format!("{name}(x) / 9"), &[&[5]]));
    let positive = "sqrt rsqrt cbrt reciprocal log log2 log10 arccosh";
    positive.split(' ').for_each(|name| check_expression(&format!("{name}(x + 2)"), &[&[5]]));
    check_all(
        &[&[5]],
        "gelu(x, approximate='tanh') | x ** 3 | (x + 2) ** -1.5 | 2 ** x | clip(x, -0.3, 0.4) | cbrt(x - 2)",
    );
    check_all(
        &[&[3, 1], &[5]],
        "x + y | x - y | x * y | x / (y + 2) | (x + 2) ** y | x % (y / 4 + 0.3) | fmod(x, y / 4 + 0.3) | x // 0.3 * y | \
         minimum(x, y) | maximum(x, y) | fmin(x, y) | copysign(x, y) | arctan2(x, y) | hypot(x, y) | logaddexp(x, y) | \
         where(x > y, x * x, y) | nextafter(x, y) | x * sum(y) | leaky_relu(x, y) | elu(x, y)",
    );
}

#[test]
fn views_and_joins() {
    check_all(
        &[&[6, 5]],
        "x.T | x[1:-1, 2] | x[::2, ::-2] | x[4:1:-1, 1::3] | x[9:] | x[2, 3] | x.reshape(3, -1).T | diagonal(x, 1) | trace(x) | \
         broadcast_to(x[:, None], (6, 2, 5)) | tile(x, (2, 2)) | repeat(x, 3, 1) | roll(x, 2, 0) | flip(x) | tril(x) | \
         pad(x, 2) | pad(x, 2, 'reflect') | pad(x, 1, 'edge') | concatenate((x, x[:2] * x[3:5])) | stack((x[0], x[5]), 1) | \
         diff(x, axis=0) | diag(x[0]) | rot90(x) | _a, _b, _c = split(x, 3); _a * _c",
    );
}

#[test]
fn reductions_and_orders() {
    check_all(
        &[&[3, 5, 2]],
        "sum(x, 1) | mean(x, (0, 2), keepdims=True) | prod(x, (0, 2)) | prod(x - x[1, 1, 1], 1) | max(x, 1) | min(x) | \
         var(x, 0) | std(x, 1) | linalg.norm(x, axis=1) | linalg.vector_norm(x, axis=1, ord=3) | logsumexp(x, 1) | \
         softmax(x, 1) | log_softmax(x, 0) | cumsum(x, 1) | cumprod(x, 1) | cumprod(ravel(x - x[0, 2, 0])[:8]) | \
         maximum.accumulate(x, 1) | minimum.accumulate(x) | sort(x, 1) | topk(x, 2, 1)[0] | median(x, 1) | nanmean(x, 0)",
    );
}

#[test]
fn gathers_and_scatters() {
    check_all(
        &[&[5, 3]],
        "x[[4, 0, 4]] | x[[[1], [3]], [2, 2, 0]] | take_along_axis(x, argsort(x, 0), 0) | x[x > 0] | x[x[:, 0] > 0]",
    );
    check_all(
        &[&[5, 3], &[4, 3]],
        "scatter(x, [1, 3, 1, 0], y) | scatter_add(x, [1, 3, 1, 0], y) | _c = x; _c[1:] = y * y; _c | _c = x; _c[x > 0] = y[0, 0]; _c | \
         _c = x; multiply.at(_c, [1, 3, 1, 0], y); _c | _c = x; multiply.at(_c, [1, 3, 1, 0], y - y[0, 0]); _c | \
         _c = x; maximum.at(_c, [1, 3, 1, 0], y); _c | _c = x; minimum.at(_c, [1, 1, 1, 0], y); _c",
    );
}

#[test]
fn products() {
    check_all(
        &[&[7, 6], &[6, 9]],
        "x @ y | (y.T @ x.T) | x[0] @ y | x @ y[:, 0] | x[:, :2] @ y[:2] | outer(x[0], y[0])",
    );
    check_all(
        &[&[2, 5, 6], &[7, 6], &[7]],
        "linear(x, y, z) | einsum('bij,kj,k->ib', x, y, z) | x @ x.mT + sum(y) * z[0]",
    );
}

#[test]
fn functions_of_networks() {
    check_all(
        &[&[2, 3, 7, 6]],
        "max_pool2d(x, 2) | max_pool2d(x, 3, 2, 1, ceil_mode=True) | max_pool2d(x, 2, 1, dilation=3) | avg_pool2d(x, (3, 2), 1, 1) | \
         avg_pool1d(x.reshape(2, 3, -1), 20, 2) | adaptive_avg_pool2d(x, (3, 2)) | adaptive_max_pool2d(x, (3, 2)) | \
         adaptive_max_pool2d(x, 1)",
    );
    check_all(
        &[&[2, 5, 6], &[5, 6], &[5, 6]],
        "layer_norm(x, (5, 6), y, z) | rms_norm(x, 6, y[0]) + z | batch_norm(x, y[:, 0], y[:, 1] + 2, z[:, 0], z[:, 1])",
    );
    check_all(
        &[&[2, 7, 6], &[2, 9, 6], &[2, 9, 5]],
        "scaled_dot_product_attention(x, y, z) | scaled_dot_product_attention(x, y, z, is_causal=True) | \
         scaled_dot_product_attention(x, y, z, tri(7, 9, -1, bool)) | scaled_dot_product_attention(x, y, z, x[0, :, :1] * z[0, :, 0])",
    );
    check_expression("scaled_dot_product_attention(x, y, z) / 9", &[&[135, 5], &[6, 5], &[6, 5]]);
    check_all(
        &[&[3, 5], &[3, 5]],
        "mse_loss(x, y) | cross_entropy(x, softmax(y), reduction='none') | cross_entropy(x * y, [4, -100, 0]) | \
         binary_cross_entropy(sigmoid(x), sigmoid(y), reduction='sum') | binary_cross_entropy_with_logits(x, sigmoid(y))",
    );
}

#[test]
fn convolutions_of_random_shapes() {
    for seed in seeds(12) {
        let mut rng = Rng::with_seed(seed);
        let [groups, inputs, outputs, batch] = [3, 6, 6, 2].map(|most| rng.usize(1..=most));
        let [height, width, across, down, dilation] = [3, 4, 3, 3, 2].map(|most| rng.usize(1..=most));
        let options =
            format!("stride=({down}, {across}), padding={}, groups={groups}, dilation={dilation}", rng.usize(0..3));
        let x = [batch, groups * inputs, rng.usize(5..9), rng.usize(7..10)];
        let (name, weight) = match seed % 3 {
            0 => ("conv_transpose2d", [groups * inputs, outputs, height, width]),
            _ => ("conv2d", [groups * outputs, inputs, height, width]),
        };
        check_expression(&format!("{name}(x, y, z, {options}) / 9"), &[&x, &weight, &[groups * outputs]]);
    }
    check_expression("conv1d(x, y, padding='same')", &[&[2, 5, 9], &[7, 5, 4]]);
}

/// Checks a model by its input and by all its weights.
fn check_model(case: &str, shape: &[usize], model: impl Fn(&Weights, &Tensor) -> Result<Tensor>) -> Result<()> {
    let (mut rng, seeded) = (Rng::with_seed(2), Weights::seeded(0));
    let mut arrays: Arrays = vec![("x".into(), random(&mut rng, shape))];
    let x = input("x", &arrays[0].1, &[0]);
    let _ = model(&seeded, &x)?;
    arrays.extend(
        seeded.names().into_iter().map(|name| (name.clone(), random(&mut rng, seeded.array(&name).unwrap().shape()))),
    );
    let weights = arrays[1..].iter().cloned().collect::<Weights>().trainable()?;
    let variable = |(name, array): &(String, Array)| weights.get(name, array.shape(), Init::Constant(0.0));
    let variables = [Ok(x.clone())].into_iter().chain(arrays[1..].iter().map(variable)).collect::<Result<Vec<_>>>()?;

    let mixed = |x: &Tensor| (x + Tensor::uniform(DType::F64, x.shape().unwrap_or_default(), 0) * 6.0).sin().sum(..);
    let f = mixed(&model(&weights, &x)?);
    let first = f.grads(&variables);
    let h = first.iter().fold(Tensor::from(0.0), |sum, gradient| sum + mixed(&(gradient / 9.0)));
    let mut results = vec![f.named("f"), h.named("h")];
    for (scalar, gradients) in [("f", first), ("h", h.grads(&variables))] {
        results.extend(
            gradients.iter().zip(&arrays).map(|(gradient, own)| gradient.named(&format!("{scalar}_{}", own.0))),
        );
    }
    arrays.push(("trainer.seed".into(), Array::from_vec(vec![7_u64], [])?));
    compare(case, &vm().compile(&results)?, &arrays);
    Ok(())
}

#[test]
fn layers() -> Result<()> {
    check_model("linear", &[3, 2, 6], |w, x| Ok(Linear::new(w, 6, 5)?.forward(x)))?;
    check_model("embedding", &[3], |w, x| Ok(Embedding::new(w, 4, 3)?.forward(&Tensor::array([2, 0, 2])) * x.sum(..)))?;
    check_model("dropout", &[4, 5], |w, x| Ok(Dropout::new(w, 0.4)?.forward(x)))?;
    check_model("norms", &[4, 5], |w, x| {
        Ok(LayerNorm::new(&w.scope(0), 5)?.forward(&RmsNorm::new(&w.scope(1), 5)?.forward(x)))
    })?;
    check_model("image", &[2, 2, 6, 6], |w, x| {
        let x = Conv2d::builder(2, 4, 3).padding(1).build(&w.scope("conv"))?.forward(x);
        let x = MaxPool2d::builder(2).build(w)?.forward(&BatchNorm::new(&w.scope("norm"), 4)?.forward(&x).relu());
        let x = ConvTranspose2d::builder(4, 3, 4).stride(2).padding(1).build(&w.scope("up"))?.forward(&x);
        Ok(AvgPool2d::builder(2).build(w)?.forward(&x))
    })?;
    check_model("sequence", &[2, 3, 8], |w, x| Ok(Conv1d::builder(3, 4, 3).stride(2).build(w)?.forward(x)))
}

#[test]
fn convolutions_with_large_weights() -> Result<()> {
    check_model("convolution", &[1, 128, 3, 3], |w, x| {
        Ok(Conv2d::builder(128, 120, 3).padding(1).groups(2).build(w)?.forward(x) / 20.0)
    })?;
    check_model("transposed", &[1, 64, 2, 3], |w, x| {
        Ok(ConvTranspose2d::builder(64, 66, 4).stride(2).padding(1).output_padding(1).build(w)?.forward(x) / 20.0)
    })
}

#[test]
fn attention_layers() -> Result<()> {
    check_model("cross", &[5, 2, 6], |w, x| {
        let (layer, other) = (MultiheadAttention::builder(6, 2).build(w)?, x.flip(-1).tanh());
        Ok(layer.forward_cross(x, &other, &other, &Mask::none()))
    })?;
    check_model("block", &[2, 5, 6], |w, x| {
        let block =
            TransformerBlock::builder(6, 2).feedforward(7).activation(Tensor::gelu).batch_first(true).build(w)?;
        Ok(x.checkpoint(|x| block.forward(x, &Mask::causal())))
    })
}

#[test]
fn recurrent_layers() -> Result<()> {
    check_model("lstm", &[4, 2, 3], |w, x| {
        let first = w.get("first", [2, 2, 5], Init::Constant(0.0))?;
        let lstm = Lstm::builder(3, 5).bidirectional(true).build(w)?;
        let (output, [hidden, cell]) = lstm.forward(x, Some([&first, &first.square()]));
        Ok(Tensor::concatenate([output.ravel(), hidden.ravel(), cell.index(ix![0]).ravel()], 0))
    })?;
    check_model("gru", &[3, 4], |w, x| {
        let gru = Gru::builder(4, 5).layers(2).dropout(0.3).build(w)?;
        Ok(x.checkpoint(|x| gru.forward(x, None).1.reshape(dims![-1])))
    })
}
