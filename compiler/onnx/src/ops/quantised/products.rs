//! Matrix products and convolutions of integers with zero points.
//!
//! The graph multiplies the bytes themselves if each operand has one zero point. Those of single columns or filters are
//! taken off afterwards, by way of the other operand's sums.

use super::affine::{Quantised, by_axis, centred, collapsed, dynamic, is_scalar};
use crate::error::{Result, ensure};
use crate::ops::window::convolve;
use crate::ops::{Call, dtype_of, ranked, shape_of};
use lanevm_graph::{Dim, Tensor, import};
use lanevm_isa::{DType, RedOp, Type};

fn require_integers(operands: [&Tensor; 2]) -> Result<()> {
    for dtype in operands.map(dtype_of) {
        let dtype = dtype?;
        ensure!(Type::from(dtype).is_integer(), Type, "it multiplies integers, not {dtype}");
    }
    Ok(())
}

/// As [`centred`], for zero points that differ along an operand. Bytes less bytes still fit the tiles of 16 bits.
fn centred_narrowly(codes: &Tensor, zero_point: Option<&Tensor>) -> Tensor {
    let are_bytes = [codes].into_iter().chain(zero_point).all(|own| own.dtype().is_some_and(|ty| ty.size() == 1));
    match centred(codes, zero_point) {
        wide if are_bytes && !zero_point.is_none_or(is_scalar) => wide.astype(DType::I16).astype(DType::I32),
        wide => wide,
    }
}

/// `(left - zero_points[0]) @ (right - zero_points[1])`, as an `i32`.
pub(super) fn integer_product([left, right]: [&Tensor; 2], zero_points: [Option<&Tensor>; 2]) -> Result<Tensor> {
    require_integers([left, right])?;
    let [of_left, of_right] = zero_points.map(|own| own.map(collapsed));
    let (left, rank) = (centred_narrowly(left, of_left.as_ref()), ranked(left, 1)?.len());
    let is_by_column = |own: &&Tensor| match (own.shape().unwrap_or_default(), right.shape().unwrap_or_default()) {
        ([columns], [_, own]) => columns == own,
        ([rows, columns], [_, own]) => rank > 1 && rows.size() == Some(1) && columns == own,
        _ => false,
    };
    Ok(match of_right.as_ref().filter(is_by_column) {
        Some(zero_points) => {
            let sums = import::extreme(&left, RedOp::Add, &[rank - 1]);
            left.matmul(right.astype(DType::I32)) - sums * zero_points.astype(DType::I32)
        }
        None => left.matmul(centred_narrowly(right, of_right.as_ref())),
    })
}

/// `left @ right`. The scales are the same all along the sums.
pub(super) fn product(left: &Quantised, right: &Quantised) -> Result<Quantised> {
    let zero_points = [left, right].map(|own| own.zero_point.as_ref());
    let sums = integer_product([&left.codes, &right.codes], zero_points)?;
    Ok(Quantised::new(&sums, &(&left.scale * &right.scale), None))
}

/// The product of the floats `x`, rounded to bytes, with weights that have this scale and zero point.
pub(in crate::ops) fn dynamic_product(
    x: &Tensor,
    weights: &Tensor,
    scale: &Tensor,
    zero_point: Option<&Tensor>,
) -> Result<Tensor> {
    Ok(product(&dynamic(x)?, &Quantised::new(weights, scale, zero_point))?.real())
}

/// The convolution that the attributes of `c` describe, as an `i32`. The second zero point may be a vector, along the filters.
pub(super) fn integer_convolution(
    c: &Call,
    [x, weight]: [&Tensor; 2],
    zero_points: [Option<&Tensor>; 2],
    bias: Option<&Tensor>,
) -> Result<Tensor> {
    let (x, shape, of_weight) = (centred(x, zero_points[0]), ranked(weight, 3)?, zero_points[1].map(collapsed));
    match of_weight.as_ref().filter(|own| !is_scalar(own)) {
        Some(zero_points) if c.int("group", 1)? == 1 => {
            let ones = Tensor::ones(DType::I32, [&Dim::from(1)].into_iter().chain(&shape[1..]));
            let shifts = convolve(c, &x, &ones, None)? * by_axis(zero_points, 1, shape.len()).astype(DType::I32);
            Ok(convolve(c, &x, &weight.astype(DType::I32), bias)? - shifts)
        }
        _ => {
            let of_weight = of_weight.map(|own| by_axis(&own, 0, shape.len()));
            convolve(c, &x, &centred_narrowly(weight, of_weight.as_ref()), bias)
        }
    }
}

/// `QLinearConv` of the image `x`.
pub(super) fn linear_convolution(c: &Call, x: &Tensor) -> Result<Tensor> {
    let sums = integer_convolution(c, [x, &c[3]], [c.scalar(2)?.as_ref(), Some(&c[5])], c.input(8))?;
    let sums = Quantised::new(&sums, &by_axis(&(&c[1] * &c[4]), 1, shape_of(x)?.len()), None);
    sums.requantised(&c[6].reshape([0; 0]), c.scalar(7)?.as_ref(), dtype_of(&c[7])?)
}
