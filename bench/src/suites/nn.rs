//! The `nn` category: matrix products, each layer, and what a forward pass allocates.

use crate::case::Case;
use crate::network::Network;
use crate::workload::Workload;
use crate::{Benchmark, Suite};
use lanevm::nn::*;
use lanevm::{DType, Tensor};

/// A product with more operations than this runs on request: its check is a plain loop.
const LARGE_PRODUCT: usize = 1 << 32;

/// The activations of four sequences in BERT-base.
const STATES: [usize; 3] = [4, 128, 768];

pub fn suites() -> Vec<Suite> {
    let shapes = [[32, 512, 256], [128; 3], [1, 768, 3072], [512; 3], [1024; 3]];
    let mut random = fastrand::Rng::with_seed(0);
    let random_shapes = [(); 20].map(|()| [(); 3].map(|()| 4096_f64.powf(random.f64()).round() as usize));
    vec![
        Suite::new("nn", "matmul").cases(shapes.map(product)),
        Suite::new("nn", "random_matmul").cases(random_shapes.map(product)),
        Suite::new("nn", "layers").cases([dense(), convolutions(), pools(), norms(), sequences()].concat()),
        memory(),
    ]
}

pub fn size(shape: &[usize]) -> String {
    shape.iter().map(usize::to_string).collect::<Vec<_>>().join("x")
}

fn product([m, k, n]: [usize; 3]) -> Case {
    let workload = Workload::expression("matmul", "", "a @ b").named(size(&[m, k, n])).flops(2 * m * k * n);
    let workload = workload.floats("a", &[m, k], -1.0, 1.0).floats("b", &[k, n], -1.0, 1.0).output(&[m, n]);
    Case { on_request: 2 * m * k * n > LARGE_PRODUCT, ..workload.into() }
}

/// A layer of one input, which peers find in the scope `layer`.
fn layer(
    kernel: &'static str,
    shape: &[usize],
    forward: impl Fn(&Weights, &Tensor) -> lanevm::Result<Tensor> + 'static,
) -> Network {
    Network::new(kernel, &size(shape), move |weights, x| forward(&weights.scope("layer"), &x[0])).floats("x", shape)
}

fn dense() -> Vec<Network> {
    let linear = |[m, k, n]: [usize; 3]| {
        let forward = move |w: &Weights, x: &[Tensor]| Ok(Linear::new(&w.scope("layer"), k, n)?.forward(&x[0]));
        Network::new("linear", &size(&[m, k, n]), forward).floats("x", &[m, k]).flops(2 * m * k * n)
    };
    let rows =
        Network::new("embedding", "4x128x768", |w, x| Ok(Embedding::new(&w.scope("layer"), 1000, 768)?.forward(&x[0])));
    vec![linear([32, 512, 256]), linear([1, 768, 3072]), linear([128, 768, 3072]), rows.indices("x", &[4, 128], 1000)]
}

fn convolutions() -> Vec<Network> {
    let conv2d = |name, [inputs, side]: [usize; 2], outputs: usize, kernel: usize, stride: usize, groups: usize| {
        let options = Conv2d::builder(inputs, outputs, kernel).stride(stride).padding(kernel / 2).groups(groups);
        layer(name, &[1, inputs, side, side], move |w, x| Ok(options.build(w)?.forward(x)))
            .flops(2 * outputs * inputs / groups * (kernel * side / stride).pow(2))
    };
    let transposed = ConvTranspose2d::builder(128, 64, 4).stride(2).padding(1);
    vec![
        layer("conv1d", &[1, 64, 1024], |w, x| Ok(Conv1d::builder(64, 128, 5).padding(2).build(w)?.forward(x)))
            .flops(2 * 64 * 128 * 5 * 1024),
        conv2d("conv7x7_stride2", [3, 224], 64, 7, 2, 1),
        conv2d("conv3x3", [64, 56], 64, 3, 1, 1),
        conv2d("conv3x3", [512, 7], 512, 3, 1, 1),
        conv2d("conv1x1", [256, 56], 64, 1, 1, 1),
        conv2d("depthwise3x3", [144, 56], 144, 3, 1, 144),
        layer("conv_transpose4x4", &[1, 128, 16, 16], move |w, x| Ok(transposed.build(w)?.forward(x)))
            .flops(2 * 128 * 64 * 16 * 16 * 16),
    ]
}

fn pools() -> Vec<Network> {
    vec![
        layer("max_pool3x3", &[1, 64, 112, 112], |w, x| {
            Ok(MaxPool2d::builder(3).stride(2).padding(1).build(w)?.forward(x))
        }),
        layer("avg_pool2x2", &[1, 128, 56, 56], |w, x| Ok(AvgPool2d::builder(2).build(w)?.forward(x))),
        layer("global_pool", &[1, 2048, 7, 7], |w, x| Ok(AdaptiveAvgPool2d::new(w, 1)?.forward(x))),
    ]
}

fn norms() -> Vec<Network> {
    vec![
        layer("batch_norm", &[1, 64, 56, 56], |w, x| Ok(BatchNorm::new(w, 64)?.forward(x))),
        layer("layernorm", &STATES, |w, x| Ok(LayerNorm::new(w, 768)?.forward(x))),
        layer("rms_norm", &STATES, |w, x| Ok(RmsNorm::builder([768]).eps(1e-5).build(w)?.forward(x))),
    ]
}

fn sequences() -> Vec<Network> {
    let attend = |kernel, mask: Mask, shape: [usize; 4]| {
        let network = Network::new(kernel, &size(&shape), move |_, x| Ok(attention(&x[0], &x[1], &x[2], &mask, None)));
        ["x", "k", "v"].iter().fold(network, |network, name| network.floats(name, &shape))
    };
    let heads = MultiheadAttention::builder(256, 4).batch_first(true);
    let block = TransformerBlock::builder(256, 4).feedforward(1024).activation(Tensor::gelu).batch_first(true);
    vec![
        attend("attention", Mask::none(), [1, 12, 128, 64]).flops(4 * 12 * 128 * 128 * 64),
        attend("causal_attention", Mask::causal(), [1, 4, 1024, 64]).flops(2 * 4 * 1024 * 1024 * 64),
        layer("multihead_attention", &[1, 128, 256], move |w, x| Ok(heads.build(w)?.forward(x, &Mask::none()))),
        layer("transformer_block", &[1, 128, 256], move |w, x| Ok(block.build(w)?.forward(x, &Mask::none()))),
        layer("lstm", &[8, 64, 128], |w, x| Ok(Lstm::builder(128, 256).batch_first(true).build(w)?.forward(x, None).0)),
        layer("gru", &[8, 64, 128], |w, x| Ok(Gru::builder(128, 256).batch_first(true).build(w)?.forward(x, None).0)),
    ]
}

/// These are read for their bytes per operation.
fn memory() -> Suite {
    let dropout = Benchmark::new(
        "dropout/4x128x768",
        |_| Ok((Dropout::new(&Weights::seeded(0), 0.1)?, Tensor::input("x", DType::F32, STATES))),
        |(dropout, x)| Ok(dropout.forward(x)),
    );
    let norm = |w: &Weights, x: &Tensor| Ok(LayerNorm::new(w, 768)?.forward(x));
    // Each layer's temporaries take the place of those of the layer before.
    let chain = |w: &Weights, x: &Tensor| {
        (0..8).try_fold(x.clone(), |x, layer| Ok(Linear::new(&w.scope(layer), 128, 128)?.forward(&x).tanh()))
    };
    let whole = Network::new("forward_pass", "4x32", |w, x| lanevm_models::small_transformer(w, &x[0]));
    let networks = [
        layer("norm_alone", &STATES, norm),
        layer("norm_with_dropout", &STATES, move |w, x| Ok(Dropout::new(w, 0.1)?.forward(&norm(w, x)?))),
        layer("workspace_reuse", &[512, 128], chain),
        whole.indices("x", &[4, 32], 1000),
    ];
    Suite::new("nn", "memory").with(dropout).cases(networks.map(Network::without_peers))
}
