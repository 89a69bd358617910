//! The quantised operators. Products are exact, in 32-bit integers.

use super::half::widened;
use super::window::{CONVOLVING, convolve};
use super::{Call, Operator, dtype_of, one, oriented, position, several, shape_of, typed_as};
use crate::error::{Result, error};
use lanevm_graph::{Tensor, import, nn};
use lanevm_isa::{DType, RedOp, Type};

pub(super) const OPERATORS: &[Operator] = &[
    one("QuantizeLinear", 2..=3, "axis block_size output_dtype precision saturate", |c| {
        let dtype = c.input(2).and_then(Tensor::dtype).or(c.dtype("output_dtype")?).unwrap_or(DType::U8);
        let precision = c.dtype("precision")?.unwrap_or(dtype_of(&c[1])?);
        let scaled = c[0].astype(precision) / spread(c, &c[1])?.astype(precision);
        quantised(&scaled, c.input(2).map(|zero| spread(c, zero)).transpose()?.as_ref(), dtype)
    }),
    one("DequantizeLinear", 2..=3, "axis block_size output_dtype", |c| {
        let (scale, zero) = (widened(&spread(c, &c[1])?), c.input(2).map(|zero| spread(c, zero)).transpose()?);
        let real = typed_as(&centred(&c[0], zero.as_ref()), &scale) * scale;
        Ok(real.astype(c.dtype("output_dtype")?.unwrap_or(dtype_of(&c[1])?)))
    }),
    several("DynamicQuantizeLinear", 1..=1, "", dynamic),
    one("MatMulInteger", 2..=4, "", |c| {
        Ok(centred(&c[0], c.input(2).map(by_row).as_ref()).matmul(centred(&c[1], c.input(3))))
    }),
    one("QLinearMatMul", 8..=8, "", |c| {
        let product = centred(&c[0], Some(&by_row(&c[2]))).matmul(centred(&c[3], Some(&c[5])));
        let scale = by_row(&c[1]) * &c[4] / by_row(&c[6]);
        quantised(&(typed_as(&product, &scale) * scale), Some(&by_row(&c[7])), dtype_of(&c[7])?)
    }),
    one("ConvInteger", 2..=4, CONVOLVING, |c| {
        let zero = c.input(3).map(|zero| by_axis(zero, 0, c.rank()));
        convolve(c, &centred(&c[0], c.scalar(2)?.as_ref()), &centred(&c[1], zero.as_ref()), None)
    }),
    one("QLinearConv", 8..=9, CONVOLVING, |c| {
        let weight = centred(&c[3], Some(&by_axis(&c[5], 0, c.rank())));
        let sums = convolve(c, &centred(&c[0], c.scalar(2)?.as_ref()), &weight, c.input(8))?;
        let scale = by_axis(&(&c[1] * &c[4] / &c[6]), 1, c.rank());
        quantised(&(typed_as(&sums, &scale) * scale), c.scalar(7)?.as_ref(), dtype_of(&c[7])?)
    }),
];

fn is_single(x: &Tensor) -> bool {
    x.shape().is_some_and(|shape| import::product(shape).size() == Some(1))
}

/// A parameter that is one number, or a vector along `axis`.
fn by_axis(parameter: &Tensor, axis: usize, rank: usize) -> Tensor {
    if is_single(parameter) { parameter.reshape([0; 0]) } else { oriented(parameter, axis, rank) }
}

/// A parameter of the left factor of a product. A vector has one for each row.
fn by_row(parameter: &Tensor) -> Tensor {
    if parameter.shape().is_some_and(|shape| shape.len() == 1) { by_axis(parameter, 0, 2) } else { parameter.clone() }
}

/// A parameter for the whole of the first input, for each slice along its axis, or for each block.
fn spread(c: &Call, parameter: &Tensor) -> Result<Tensor> {
    if is_single(parameter) {
        return Ok(parameter.reshape([0; 0]));
    }
    let axis = position(c.int("axis", 1)?, c.rank())?;
    if c.int("block_size", 0)? == 0 {
        return Ok(oriented(parameter, axis, c.rank()));
    }
    Ok(nn::leading(&parameter.repeat(c.count("block_size", None)?, axis as isize), axis as isize, &c.shape()[axis]))
}

fn centred(x: &Tensor, zero: Option<&Tensor>) -> Tensor {
    zero.map_or(x.astype(DType::I32), |zero| x.astype(DType::I32) - zero.astype(DType::I32))
}

fn quantised(scaled: &Tensor, zero: Option<&Tensor>, dtype: DType) -> Result<Tensor> {
    let limits = Type::from(dtype).limits().ok_or_else(|| error!(Type, "{dtype} is no type to quantise to"))?;
    let whole = widened(scaled).rint();
    let shifted = zero.map_or(whole.clone(), |zero| &whole + typed_as(zero, &whole));
    Ok(shifted.clip(limits.0, limits.1).astype(dtype))
}

fn dynamic(c: &Call) -> Result<Vec<Tensor>> {
    let all: Vec<usize> = (0..shape_of(&c[0])?.len()).collect();
    let [least, greatest] = [RedOp::Min, RedOp::Max].map(|op| import::extreme(&c[0], op, &all).reshape([0; 0]));
    let (least, greatest) = (least.minimum(0.0), greatest.maximum(0.0));
    let scale = greatest.equal(&least).select(1.0, (&greatest - &least) / 255.0);
    let zero = quantised(&(-least / &scale), None, DType::U8)?;
    Ok(vec![quantised(&(&c[0] / &scale), Some(&zero), DType::U8)?, scale, zero])
}
