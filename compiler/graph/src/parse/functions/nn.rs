//! The functions of neural networks, with the names and arguments of `torch.nn.functional`, and gradients.

use super::{rank, table};
use crate::nn::{self, Attending, Reduction, Sliding};
use crate::parse::arguments::{Call, Read};
use crate::parse::fault::Fault;
use crate::parse::object::{Item, Object};
use crate::{Dim, Tensor};
use lanevm_isa::DType;

/// One number for all spatial axes, or one for each.
type Sizes = Vec<usize>;

type Loss = fn(&Tensor, &Tensor, Reduction) -> Tensor;

table! {
    ALL, call;
    "linear"(input: Tensor, weight: Tensor, bias: Option<Tensor> = None) => {
        let product = input.matmul(weight.transpose(..));
        bias.map_or_else(|| product.clone(), |bias| &product + bias)
    };
    "conv1d conv2d"(
        input: Tensor, weight: Tensor, bias: Option<Tensor> = None, stride: Sizes = vec![1],
        padding: Option<Item> = None, dilation: Sizes = vec![1], groups: usize = 1
    ) => {
        let windows = windows(call, [&kernel(call, &weight)?, &stride, &[0], &dilation], false)?;
        let windows = padded(call, windows, padding)?;
        batched(call, &input, |x| nn::conv(x, &weight, bias.as_ref(), &windows, groups))?
    };
    "conv_transpose1d conv_transpose2d"(
        input: Tensor, weight: Tensor, bias: Option<Tensor> = None, stride: Sizes = vec![1], padding: Sizes = vec![0],
        output_padding: Sizes = vec![0], groups: usize = 1, dilation: Sizes = vec![1]
    ) => {
        let windows = windows(call, [&kernel(call, &weight)?, &stride, &padding, &dilation], false)?;
        let extra = per_axis(call, &output_padding)?;
        batched(call, &input, |x| nn::conv_transpose(x, &weight, bias.as_ref(), &windows, &extra, groups))?
    };
    "max_pool1d max_pool2d"(
        input: Tensor, kernel_size: Sizes, stride: Option<Sizes> = None, padding: Sizes = vec![0],
        dilation: Sizes = vec![1], ceil_mode: bool = false
    ) => {
        let stride = stride.as_ref().unwrap_or(&kernel_size);
        let windows = windows(call, [&kernel_size, stride, &padding, &dilation], ceil_mode)?;
        batched(call, &input, |x| nn::max_pool(x, &windows))?
    };
    "avg_pool1d avg_pool2d"(
        input: Tensor, kernel_size: Sizes, stride: Option<Sizes> = None, padding: Sizes = vec![0],
        ceil_mode: bool = false, count_include_pad: bool = true
    ) => {
        let stride = stride.as_ref().unwrap_or(&kernel_size);
        let windows = windows(call, [&kernel_size, stride, &padding, &[1]], ceil_mode)?;
        batched(call, &input, |x| nn::average_pool(x, &windows, count_include_pad))?
    };
    "adaptive_avg_pool2d"(input: Tensor, output_size: Sizes) => {
        let size = per_axis(call, &output_size)?;
        batched(call, &input, |x| nn::adaptive_average_pool(x, &size))?
    };
    "adaptive_max_pool2d"(input: Tensor, output_size: Sizes) => {
        let size = per_axis(call, &output_size)?;
        batched(call, &input, |x| nn::adaptive_max_pool(x, &size))?
    };
    "layer_norm"(
        input: Tensor, normalized_shape: Sizes, weight: Option<Tensor> = None, bias: Option<Tensor> = None,
        eps: f64 = 1e-5
    ) => nn::layer_norm(&input, last_axes(call, &input, &normalized_shape)?, weight.as_ref(), bias.as_ref(), eps);
    "rms_norm"(input: Tensor, normalized_shape: Sizes, weight: Option<Tensor> = None, eps: Option<f64> = None) => {
        let eps = eps.unwrap_or(if input.dtype() == Some(DType::F64) { f64::EPSILON } else { f32::EPSILON.into() });
        nn::rms_norm(&input, last_axes(call, &input, &normalized_shape)?, weight.as_ref(), eps)
    };
    "batch_norm"(
        input: Tensor, running_mean: Tensor, running_var: Tensor, weight: Option<Tensor> = None,
        bias: Option<Tensor> = None; eps: f64 = 1e-5
    ) => nn::batch_norm(&input, &running_mean, &running_var, weight.as_ref(), bias.as_ref(), eps);
    "scaled_dot_product_attention"(
        query: Tensor, key: Tensor, value: Tensor, attn_mask: Option<Tensor> = None;
        is_causal: bool = false, scale: Option<f64> = None
    ) => {
        let attending = Attending { mask: attn_mask.as_ref(), causal: is_causal.then(|| 0.into()), scale, dropout: None };
        nn::attention(&query, &key, &value, attending)
    };
    "mse_loss cross_entropy binary_cross_entropy binary_cross_entropy_with_logits"(
        input: Tensor, target: Tensor; reduction: Option<Item> = None
    ) => {
        let losses: [(_, Loss); 4] = [
            ("mse_loss", nn::mse_loss),
            ("cross_entropy", nn::cross_entropy),
            ("binary_cross_entropy", nn::binary_cross_entropy),
            ("binary_cross_entropy_with_logits", nn::binary_cross_entropy_with_logits),
        ];
        let reductions = [("mean", Reduction::Mean), ("sum", Reduction::Sum), ("none", Reduction::None)];
        let reduction = match &reduction {
            None => Reduction::Mean,
            Some(Item { object: Object::Text(word), .. }) => call.choose(word, reductions)?,
            Some(other) => return Err(other.expected("\"mean\", \"sum\" or \"none\"")),
        };
        call.choose(call.name, losses)?(&input, &target, reduction)
    };
    "grad"(scalar: Tensor, name: Item) => match &name.object {
        Object::Sequence(names) => {
            let by = names.items.iter().map(Item::tensor).collect::<Result<Vec<Tensor>, Fault>>()?;
            Item::tuple(scalar.grads(&by), call.span.clone())?
        }
        _ => Item::checked(scalar.grad(&name.tensor()?), call.span.clone())?,
    };
    "stop_gradient"(x: Tensor) => x.stop_gradient();
}

/// The number of spatial axes, with which the function's name ends.
fn axes(call: &Call<'_>) -> usize {
    if call.name.ends_with("1d") { 1 } else { 2 }
}

fn per_axis(call: &Call<'_>, sizes: &[usize]) -> Result<Sizes, Fault> {
    match *sizes {
        [size] => Ok(vec![size; axes(call)]),
        _ if sizes.len() == axes(call) => Ok(sizes.to_vec()),
        _ => call.fail(&format!("expected one number, or one for each spatial axis, not {sizes:?}")),
    }
}

/// The values of lengths, which are compiled in.
fn fixed(call: &Call<'_>, lengths: &[Dim]) -> Result<Sizes, Fault> {
    lengths.iter().map(|length| call.read(length)).collect()
}

fn kernel(call: &Call<'_>, weight: &Tensor) -> Result<Sizes, Fault> {
    match weight.shape().unwrap_or_default() {
        [_, _, kernel @ ..] if kernel.len() == axes(call) => fixed(call, kernel),
        shape => call.fail(&format!("the weight has the shape {shape:?}, but it needs {} axes", axes(call) + 2)),
    }
}

/// The windows with these sizes, strides, paddings and dilations.
fn windows(call: &Call<'_>, numbers: [&[usize]; 4], ceil: bool) -> Result<Vec<Sliding>, Fault> {
    let [size, stride, padding, dilation] = numbers.map(|numbers| per_axis(call, numbers));
    let (size, stride, padding, dilation) = (size?, stride?, padding?, dilation?);
    let window = |axis: usize| Sliding {
        size: size[axis],
        stride: stride[axis],
        dilation: dilation[axis],
        padding: [padding[axis].into(), padding[axis].into()],
        ceil,
    };
    Ok((0..axes(call)).map(window).collect())
}

/// `windows` with a convolution's padding: numbers, `"valid"` or `"same"`.
fn padded(call: &Call<'_>, mut windows: Vec<Sliding>, padding: Option<Item>) -> Result<Vec<Sliding>, Fault> {
    let Some(padding) = padding else { return Ok(windows) };
    let Object::Text(word) = &padding.object else {
        let widths = per_axis(call, &Sizes::read(&padding, call.context)?)?;
        windows.iter_mut().zip(widths).for_each(|(window, width)| window.padding = [width.into(), width.into()]);
        return Ok(windows);
    };
    if call.choose(word, [("valid", false), ("same", true)])? {
        for window in &mut windows {
            if window.stride != 1 {
                return call.fail("the padding \"same\" needs a stride of 1");
            }
            let total = window.size.saturating_sub(1).saturating_mul(window.dilation);
            window.padding = [(total / 2).into(), total.div_ceil(2).into()];
        }
    }
    Ok(windows)
}

/// `body` of `x` with a batch axis, which the result has only if `x` does.
fn batched(call: &Call<'_>, x: &Tensor, body: impl FnOnce(&Tensor) -> Tensor) -> Result<Tensor, Fault> {
    match rank(x).checked_sub(axes(call)) {
        Some(1) => Ok(body(&x.expand_dims(0)).squeeze(0)),
        Some(2) => Ok(body(x)),
        _ => {
            let (shape, least) = (x.shape().unwrap_or_default(), axes(call) + 1);
            call.fail(&format!("the input has the shape {shape:?}, but it needs {least} or {} axes", least + 1))
        }
    }
}

/// How many axes `last` has, if the shape of `x` ends with it.
fn last_axes(call: &Call<'_>, x: &Tensor, last: &[usize]) -> Result<usize, Fault> {
    let shape = x.shape().unwrap_or_default();
    if fixed(call, &shape[shape.len().saturating_sub(last.len())..])? != last {
        return call.fail(&format!("the shape {shape:?} does not end with {last:?}"));
    }
    Ok(last.len())
}
