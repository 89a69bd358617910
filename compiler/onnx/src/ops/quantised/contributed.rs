//! The quantised operators of `com.microsoft`, which ONNX Runtime's quantiser and optimiser write.

use super::affine::{Quantised, by_row, nearest};
use super::products::{dynamic_product, integer_product, linear_convolution, product};
use super::{qdq, weights};
use crate::error::{Result, ensure, fail};
use crate::ops::fused::embed;
use crate::ops::fused_attention::attend_projected;
use crate::ops::{ANY, Call, Operator, axes, dtype_of, lengths, one, position, ranked, several, shape_of};
use lanevm_graph::{Tensor, import};
use lanevm_isa::DType;

pub(in crate::ops) const OPERATORS: &[Operator] = &[
    one("QuantizeLinear", 2..=3, "axis", qdq::quantise),
    one("DequantizeLinear", 2..=3, "axis", qdq::dequantise),
    one("MatMulNBits", 3..=6, "K N accuracy_level bits block_size weight_prepacked", weights::blocked_product),
    one("MatMulInteger16", 2..=2, "", |c| {
        let are_unsigned = [&c[0], &c[1]].iter().all(|own| own.dtype() == Some(DType::U16));
        Ok(integer_product([&c[0], &c[1]], [None; 2])?.astype(if are_unsigned { DType::U32 } else { DType::I32 }))
    }),
    one("DynamicQuantizeMatMul", 3..=5, "", |c| {
        Ok(biased(dynamic_product(&c[0], &c[1], &c[2], c.input(3))?, c.input(4)))
    }),
    one("MatMulIntegerToFloat", 4..=7, "", |c| {
        let left = Quantised::new(&c[0], &by_row(&c[2]), c.input(4).map(by_row).as_ref());
        Ok(biased(product(&left, &Quantised::new(&c[1], &c[3], c.input(5)))?.real(), c.input(6)))
    }),
    several(
        "QAttention",
        5..=9,
        "do_rotary mask_filter_value num_heads past_present_share_buffer scale unidirectional",
        |c| {
            let (x, weights) = (Quantised::new(&c[0], &c[3], c.input(6)), Quantised::new(&c[1], &c[4], c.input(7)));
            attend_projected(c, &(product(&x, &weights)?.real() + &c[2]), c.input(5), c.input(8), None)
        },
    ),
    several("QEmbedLayerNormalization", 7..=18, "epsilon", |c| {
        embed(c, None, |input, codes| {
            let scale = scale_at(c, input + 6)?;
            Ok(Quantised::new(&codes, &scale, c.scalar(input + 11)?.as_ref()).real())
        })
    })
    .leaving_out(&[1, 4]),
    one("QGemm", 6..=9, "alpha transA transB", gemm),
    one("QLinearConv", 8..=9, "auto_pad channels_last dilations group kernel_shape pads strides", |c| {
        with_channels_first(c, c.flag("channels_last", false)?, |x| linear_convolution(c, x))
    }),
    one("QLinearAdd", 2..=8, "", |c| {
        let sum = operand(c, 0)?.plus(&operand(c, 3)?, &scale_at(c, 6)?, c.scalar(7)?.as_ref())?;
        nearest(&sum, None, dtype_of(&c[0])?)
    }),
    one("QLinearMul", 2..=8, "", |c| result(c, &(operand(c, 0)?.real() * operand(c, 3)?.real()), 6)),
    one("QLinearSigmoid", 2..=5, "", |c| result(c, &operand(c, 0)?.real().sigmoid(), 3)),
    one("QLinearLeakyRelu", 2..=5, "alpha", |c| {
        result(c, &operand(c, 0)?.real().leaky_relu(c.float("alpha", 0.01)?), 3)
    }),
    one("QLinearSoftmax", 2..=5, "axis opset", |c| {
        let (x, axis) = (operand(c, 0)?.real(), c.axis(-1)?);
        let lines = c.shape()[..axis].iter().cloned().chain([import::product(&c.shape()[axis..])]);
        let y = if c.int("opset", 13)? < 13 {
            x.reshape(lines).softmax(-1).reshape(c.shape())
        } else {
            x.softmax(axis as isize)
        };
        result(c, &y, 3)
    }),
    one("QLinearGlobalAveragePool", 2..=5, "channels_last", |c| pooled(c, "GlobalAveragePool")),
    one(
        "QLinearAveragePool",
        2..=5,
        "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides",
        |c| pooled(c, "AveragePool"),
    ),
    one("NhwcMaxPool", 1..=1, "auto_pad ceil_mode dilations kernel_shape pads strides", |c| {
        with_channels_first(c, true, |x| c.as_standard("MaxPool", x))
    }),
    one("QLinearReduceMean", 2..=5, "axes keepdims", |c| {
        result(c, &c.as_standard("ReduceMean", &operand(c, 0)?.real())?, 3)
    }),
    one("QLinearWhere", 9..=9, "", |c| {
        let [then, otherwise] = [1, 4].map(|first| requantised(c, first, 7));
        Ok(c[0].select(then?, otherwise?))
    }),
    one("QLinearConcat", 5..=ANY, "axis", |c| {
        ensure!(c.inputs.len() % 3 == 2, Invalid, "each of its parts needs a scale and a zero point");
        let parts = (2..c.inputs.len()).step_by(3).map(|first| requantised(c, first, 0));
        let axis = position(Call::required("axis", c.maybe_int("axis")?)?, shape_of(&c[2])?.len())?;
        Ok(Tensor::concatenate(parts.collect::<Result<Vec<Tensor>>>()?, axis as isize))
    }),
];

fn biased(x: Tensor, bias: Option<&Tensor>) -> Tensor {
    bias.map_or(x.clone(), |bias| x + bias)
}

fn scale_at(c: &Call, position: usize) -> Result<Tensor> {
    Ok(c.needed(position)?.reshape([0; 0]))
}

/// The inputs from `first` on: codes, their one scale, and optionally their one zero point.
fn operand(c: &Call, first: usize) -> Result<Quantised> {
    let scale = scale_at(c, first + 1)?;
    Ok(Quantised::new(c.needed(first)?, &scale, c.scalar(first + 2)?.as_ref()))
}

/// The codes of `x` as a `dtype`, under the scale at the position `scale` and the zero point after that.
fn codes(c: &Call, x: &Tensor, scale: usize, dtype: DType) -> Result<Tensor> {
    nearest(&(x / scale_at(c, scale)?), c.scalar(scale + 1)?.as_ref(), dtype)
}

/// The same in the type of the first input.
fn result(c: &Call, x: &Tensor, scale: usize) -> Result<Tensor> {
    codes(c, x, scale, dtype_of(&c[0])?)
}

/// The [`operand`] at `first`, under the scale and the zero point at `scale`.
fn requantised(c: &Call, first: usize, scale: usize) -> Result<Tensor> {
    let own = operand(c, first)?;
    if own.has(&scale_at(c, scale)?, c.input(scale + 1)) {
        return Ok(own.codes);
    }
    codes(c, &own.real(), scale, dtype_of(&own.codes)?)
}

/// What `apply` makes of the first input. If its channels `are_last`, so are those of the result.
fn with_channels_first(c: &Call, are_last: bool, apply: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    if !are_last {
        return apply(&c[0]);
    }
    let last = ranked(&c[0], 3)?.len() - 1;
    let result = apply(&c[0].transpose(axes([0, last].into_iter().chain(1..last))))?;
    Ok(result.transpose(axes([0].into_iter().chain(2..=last).chain([1]))))
}

fn pooled(c: &Call, operator: &str) -> Result<Tensor> {
    with_channels_first(c, c.flag("channels_last", false)?, |x| {
        let real = Quantised { codes: x.clone(), ..operand(c, 0)? }.real();
        result(c, &c.as_standard(operator, &real)?, 3)
    })
}

fn gemm(c: &Call) -> Result<Tensor> {
    let factor = |first: usize, flag: &str| -> Result<Quantised> {
        lengths::<2>(&c[first])?;
        let codes = if c.flag(flag, false)? { c[first].transpose(..) } else { c[first].clone() };
        Ok(Quantised::new(&codes, &c[first + 1], Some(&c[first + 2])))
    };
    let (mut left, right) = (factor(0, "transA")?, factor(3, "transB")?);
    left.scale = &left.scale * c.float("alpha", 1.0)?;
    let mut sums = product(&left, &right)?;
    if let Some(bias) = c.input(6) {
        sums.codes = &sums.codes + bias.astype(DType::I32).broadcast_to(shape_of(&sums.codes)?);
    }
    match (c.scalar(7)?, c.scalar(8)?) {
        (Some(scale), Some(zero_point)) => sums.requantised(&scale, Some(&zero_point), dtype_of(&zero_point)?),
        (None, None) => Ok(sums.real()),
        _ => fail!(Invalid, "its result needs both a scale and a zero point, or neither"),
    }
}
