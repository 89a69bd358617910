//! The quantised operators. Their products are exact, in 32-bit integers.

mod affine;
mod contributed;
mod parameters;
mod products;
mod qdq;
mod weights;

pub(super) use contributed::OPERATORS as CONTRIBUTED;
pub(super) use parameters::check_parameters;
pub(super) use products::dynamic_product;
pub(super) use qdq::{convolution, gathered, matrix_product};

use super::window::CONVOLVING;
use super::{Operator, dtype_of, one, several};
use affine::{Quantised, by_row, dynamic};
use products::{integer_convolution, integer_product, linear_convolution, product};

pub(super) const OPERATORS: &[Operator] = &[
    one("QuantizeLinear", 2..=3, "axis block_size output_dtype precision saturate", qdq::quantise),
    one("DequantizeLinear", 2..=3, "axis block_size output_dtype", qdq::dequantise),
    several("DynamicQuantizeLinear", 1..=1, "", |c| {
        let Quantised { codes, scale, zero_point } = dynamic(&c[0])?;
        Ok([codes, scale].into_iter().chain(zero_point).collect())
    }),
    one("MatMulInteger", 2..=4, "", |c| integer_product([&c[0], &c[1]], [c.input(2).map(by_row).as_ref(), c.input(3)])),
    one("QLinearMatMul", 8..=8, "", |c| {
        let left = Quantised::new(&c[0], &by_row(&c[1]), Some(&by_row(&c[2])));
        let sums = product(&left, &Quantised::new(&c[3], &c[4], Some(&c[5])))?;
        sums.requantised(&by_row(&c[6]), Some(&by_row(&c[7])), dtype_of(&c[7])?)
    }),
    one("ConvInteger", 2..=4, CONVOLVING, |c| {
        integer_convolution(c, [&c[0], &c[1]], [c.scalar(2)?.as_ref(), c.input(3)], None)
    }),
    one("QLinearConv", 8..=9, CONVOLVING, |c| linear_convolution(c, &c[0])),
];
