//! Options and inputs that have no meaning.

use crate::{CONFIGS, assert_fails};
use lanevm::nn::*;
use lanevm::{Array, DType, ErrorKind, Result, Tensor};

#[test]
fn bad_options_name_the_layer() {
    let w = &Weights::seeded(0).scope("it");
    assert_fails(Conv2d::builder(4, 6, 3).groups(4).build(w), "Conv2d `it`: 4 groups do not divide");
    assert_fails(Conv1d::builder(4, 6, 3).groups(0).build(w), "0 groups");
    assert_fails(Conv2d::builder(4, 6, 3).stride([1, 0]).build(w), "the stride [1, 0] must be positive");
    assert_fails(ConvTranspose2d::builder(1, 1, 3).output_padding(1).build(w), "the output padding [1, 1]");
    assert_fails(MaxPool2d::builder(3).padding(2).build(w), "more than half");
    assert_fails(AvgPool1d::builder(0).build(w), "the kernel size [0]");
    assert_fails(AdaptiveAvgPool2d::new(w, 0), "AdaptiveAvgPool2d `it`");
    assert_fails(Dropout::new(w, f64::NAN), "the probability NaN");
    assert_fails(LayerNorm::builder([2]).eps(-1.0).build(w), "eps is -1");
    assert_fails(TransformerBlock::builder(10, 3).build(w), "`it.self_attn`: 3 heads do not divide the width 10");
    assert_fails(Gru::builder(2, 2).layers(0).build(w), "must be positive");
}

#[test]
fn bad_inputs_name_the_layer() -> Result<()> {
    let w = || Weights::seeded(0).scope("it");
    let x = |shape: &[usize]| Tensor::input("x", DType::F32, shape);
    let compile = |y: Tensor| CONFIGS[0].vm.compile(&[y]);
    let linear = Linear::new(&w(), 4, 2)?;
    assert_fails(compile(linear.forward(&x(&[2, 3]))), "Linear `it`: the input has the shape [2, 3], but axis 1 must");
    assert_fails(compile(linear.forward(&x(&[4]).astype(DType::I32))), "holds i32, but floats are needed");
    assert_fails(compile(LayerNorm::new(&w(), 4)?.forward(&x(&[2, 1]))), "must have the length 4");
    assert_fails(compile(BatchNorm::new(&w(), 4)?.forward(&x(&[4]))), "at least 2 axes");
    assert_fails(compile(Embedding::new(&w(), 4, 2)?.forward(&x(&[4]))), "integers are needed");
    let conv = Conv2d::builder(3, 4, 3).build(&w())?;
    assert_fails(compile(conv.forward(&x(&[1, 8, 8, 3]))), "axis 1 must have the length 3");
    assert_eq!(compile(conv.forward(&x(&[1, 3, 1, 8]))).unwrap_err().kind(), ErrorKind::Shape);
    let heads = MultiheadAttention::builder(4, 2).build(&w())?;
    assert_fails(compile(heads.forward(&x(&[1, 1, 1, 4]), &Mask::none())), "at most 3 axes");
    let (output, _) = Gru::builder(4, 2).build(&w())?.forward(&x(&[5, 4]), Some(&Tensor::zeros(DType::F32, [2])));
    assert_fails(compile(output), "a state has the shape [2], but [1, 2] is needed");
    Ok(())
}

#[test]
fn an_index_outside_an_embedding_fails_the_launch() -> Result<()> {
    let rows = Embedding::new(&Weights::seeded(0), 4, 2)?.forward(&Tensor::input("k", DType::I32, [1]));
    let kernel = CONFIGS[0].vm.compile(&[rows])?;
    assert_eq!([-1, 0, 3, 4].map(|index| kernel.run((&[index],)).is_ok()), [false, true, true, false]);
    Ok(())
}

#[test]
fn bad_calls_in_expressions_are_errors() -> Result<()> {
    let x = Array::zeros(DType::F32, [2, 2, 5, 5])?;
    let eval = |text: &str| CONFIGS[0].vm.eval(text, (("x", &x),));
    assert_fails(eval("conv1d(x, x)"), "the weight has the shape [2, 2, 5, 5], but it needs 3 axes");
    assert_fails(eval("conv2d(x, x, stride=2, padding='same')"), "needs a stride of 1");
    assert_fails(eval("max_pool2d(x, (1, 2, 3))"), "one for each spatial axis");
    assert_fails(eval("avg_pool1d(x, 2)"), "it needs 2 or 3 axes");
    assert_fails(eval("layer_norm(x, 4)"), "does not end with [4]");
    let huge = "9223372036854775807";
    for text in [
        "conv2d(x, x, stride=0)",
        "conv2d(x, x, groups=0)",
        "conv2d(x, x[:, :1])",
        "conv2d(x, x, x)",
        "conv_transpose2d(x, x, stride=0)",
        "max_pool2d(x, 0)",
        "max_pool2d(x, 7)",
        "batch_norm(x, x, x)",
        "scaled_dot_product_attention(x, x[..., :2], x)",
        &format!("conv2d(x, x, dilation={huge})"),
        &format!("conv2d(x, x, padding={huge})"),
        &format!("conv_transpose2d(x, x, stride={huge})"),
        &format!("adaptive_avg_pool2d(x, {huge})"),
    ] {
        assert!(eval(text).is_err(), "{text}");
    }
    Ok(())
}
