//! Each layer and function gives what PyTorch's does.

use crate::{CONFIGS, assert_close, input, numbers, run};
use lanevm::nn::*;
use lanevm::{Arg, Array, Result, Tensor};
use std::sync::LazyLock;

static FIXTURE: LazyLock<Weights> = LazyLock::new(|| {
    Weights::load(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/nn/fixtures/layers.safetensors")).unwrap()
});

/// Compares what `model` makes of a case's weights and inputs with the case's results.
#[track_caller]
fn check(case: &str, model: impl FnOnce(&Weights, &[Tensor]) -> Result<Vec<Tensor>>) {
    let weights = FIXTURE.scope(case);
    let numbered = |prefix: char| -> Vec<(String, Array)> {
        let names = (0..).map(|position| format!("{prefix}{position}"));
        names.map_while(|name| weights.array(&name).ok().map(|array| (name, array))).collect()
    };
    let (arguments, wanted) = (numbered('x'), numbered('y'));
    let inputs: Vec<Tensor> = arguments.iter().map(|(name, array)| input(name, array, &[])).collect();
    let arguments: Vec<_> = arguments.iter().map(|(name, array)| (name.as_str(), array)).collect();
    let found = run(case, &model(&weights, &inputs).unwrap(), &arguments);
    assert_eq!(found.len(), wanted.len(), "{case}");
    for (found, (name, wanted)) in found.iter().zip(&wanted) {
        assert_eq!(found.dtype(), wanted.dtype(), "{case}");
        assert_close(&format!("{case}.{name}"), found, wanted.shape(), &numbers(wanted));
    }
}

/// Checks layers of one input and one result, each built from the scope `$w`.
macro_rules! check_layers {
    ($w:ident; $($case:literal => $layer:expr;)*) => {$(check($case, |$w, x| Ok(vec![$layer?.forward(&x[0])]));)*};
}

#[test]
fn matrices() {
    check_layers! {
        w;
        "linear" => Linear::new(w, 7, 5);
        "linear_f16" => Linear::builder(7, 5).bias(false).build(w);
        "linear_bf16" => Linear::new(w, 7, 9);
        "embedding" => Embedding::new(w, 6, 3);
    }
}

#[test]
fn convolutions() {
    check_layers! {
        w;
        "conv1d" => Conv1d::builder(4, 6, 3).stride(2).padding(2).dilation(2).groups(2).build(w);
        "conv2d" => Conv2d::builder(3, 4, [3, 2]).stride([2, 1]).padding([1, 0]).build(w);
        "depthwise" => Conv2d::builder(3, 6, 3).padding(1).groups(3).bias(false).build(w);
        "transposed" =>
            ConvTranspose2d::builder(4, 6, 3).stride(2).padding(1).output_padding([1, 0]).groups(2).dilation([1, 2]).build(w);
    }
}

#[test]
fn pools() {
    check_layers! {
        w;
        "max_pool1d" => MaxPool1d::builder(2).dilation(2).build(w);
        "max_pool2d" => MaxPool2d::builder(3).stride(2).padding(1).ceil_mode(true).build(w);
        "avg_pool1d" => AvgPool1d::builder(3).stride(2).padding(1).count_include_pad(false).build(w);
        "avg_pool2d" => AvgPool2d::builder([3, 2]).stride(2).padding(1).ceil_mode(true).build(w);
        "adaptive_max" => AdaptiveMaxPool2d::new(w, [3, 2]);
        "adaptive_avg" => AdaptiveAvgPool2d::new(w, [3, 4]);
    }
}

#[test]
fn norms() {
    check_layers! {
        w;
        "batch_norm" => BatchNorm::builder(3).eps(0.1).build(w);
        "batch_norm_plain" => BatchNorm::builder(3).affine(false).build(w);
        "layer_norm" => LayerNorm::builder([3, 4]).build(w);
        "rms_norm" => RmsNorm::new(w, 5);
    }
    check("conv_norm", |w, x| {
        let (conv, norm) = (Conv2d::builder(2, 3, 3).build(&w.scope(0))?, BatchNorm::new(&w.scope(1), 3)?);
        Ok(vec![norm.forward(&conv.forward(&x[0])).relu()])
    });
}

#[test]
fn attention_layers() {
    check("self_attention", |w, x| {
        Ok(vec![MultiheadAttention::builder(8, 2).build(w)?.forward(&x[0], &Mask::causal().key_padding(&x[1]))])
    });
    check("cross_attention", |w, x| {
        let layer = MultiheadAttention::builder(8, 4).batch_first(true).build(w)?;
        Ok(vec![layer.forward_cross(&x[0], &x[1], &x[2], &Mask::none().and(&x[3]).key_padding(&x[4]))])
    });
    let block = || TransformerBlock::builder(8, 2).feedforward(12);
    check("post_norm", |w, x| Ok(vec![block().build(w)?.forward(&x[0], &Mask::none())]));
    check("pre_norm", |w, x| {
        let block = block().activation(Tensor::gelu).batch_first(true).norm_first(true).bias(false);
        Ok(vec![block.build(w)?.forward(&x[0], &Mask::causal())])
    });
}

#[test]
fn recurrent_layers() {
    let all = |(output, [hidden, cell]): (Tensor, [Tensor; 2])| Ok(vec![output, hidden, cell]);
    check("lstm", |w, x| all(Lstm::builder(3, 4).build(w)?.forward(&x[0], None)));
    check("lstm_deep", |w, x| {
        let lstm = Lstm::builder(3, 2).layers(2).batch_first(true).bidirectional(true).build(w)?;
        all(lstm.forward(&x[0], Some([&x[1], &x[2]])))
    });
    let both = |(output, hidden)| Ok(vec![output, hidden]);
    check("gru", |w, x| both(Gru::builder(3, 4).bias(false).build(w)?.forward(&x[0], None)));
    check("gru_deep", |w, x| {
        both(Gru::builder(3, 2).layers(2).bidirectional(true).build(w)?.forward(&x[0], Some(&x[1])))
    });
}

#[test]
fn recurrent_layers_take_any_length_and_batch() {
    let w = FIXTURE.scope("gru_deep");
    let (x, state, wanted) = (w.array("x0").unwrap(), w.array("x1").unwrap(), w.array("y0").unwrap());
    let gru = Gru::builder(3, 2).layers(2).bidirectional(true).build(&w).unwrap();
    let first = Tensor::input("state", state.dtype(), lanevm::dims![4, "x_1", 2]);
    let (output, _) = gru.forward(&input("x", &x, &[0, 1]), Some(&first));
    let found = run("open sizes", &[output], &[("x", &x), ("state", &state)]);
    assert_close("open sizes", &found[0], wanted.shape(), &numbers(&wanted));
}

#[test]
fn functions_in_expressions() {
    let (values, results) = (FIXTURE.scope("values"), FIXTURE.scope("expression"));
    let arguments: Vec<_> = values.names().into_iter().map(|name| (values.array(&name).unwrap(), name)).collect();
    assert!(!results.names().is_empty());
    for text in results.names() {
        let arguments: Vec<Arg<'_>> = arguments.iter().map(|(array, name)| Arg::named(name, array)).collect();
        let outputs = CONFIGS.last().unwrap().vm.eval(&text, arguments).unwrap_or_else(|error| panic!("{error}"));
        let wanted = results.array(&text).unwrap();
        assert_eq!(outputs["out"].dtype(), wanted.dtype(), "{text}");
        assert_close(&text, &outputs["out"], wanted.shape(), &numbers(&wanted));
    }
}
