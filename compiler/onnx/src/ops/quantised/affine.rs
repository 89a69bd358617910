//! Integers that stand for real numbers, by way of a scale and a zero point.

use crate::error::{Result, error};
use crate::ops::half::widened;
use crate::ops::{dtype_of, oriented, shape_of, typed_as};
use lanevm_graph::{Tensor, import};
use lanevm_isa::{DType, RedOp, Scalar, Type};

/// `(codes - zero_point) * scale`. The last two broadcast to the first, and have rank 0 if they are one number.
#[derive(Clone)]
pub(in crate::ops) struct Quantised {
    pub codes: Tensor,
    pub scale: Tensor,
    pub zero_point: Option<Tensor>,
}

pub(super) fn is_single(x: &Tensor) -> bool {
    x.shape().is_some_and(|shape| import::product(shape).size() == Some(1))
}

pub(super) fn is_scalar(x: &Tensor) -> bool {
    x.shape().is_some_and(<[_]>::is_empty)
}

/// The value of every element of `x`, if it is a constant that has only one.
pub(super) fn only_value(x: &Tensor) -> Option<Scalar> {
    let ty = Type::from(x.dtype()?);
    import::data(x)?.read(|bytes| {
        let first = bytes.get(..ty.bytes())?;
        bytes.chunks(ty.bytes()).all(|own| own == first).then(|| Scalar::from_le_bytes(ty, first))
    })
}

/// The value of `scale`, if it is a positive constant under which no code overflows or underflows.
pub(super) fn ordinary(scale: &Tensor) -> Option<f64> {
    only_value(scale).map(|value| value.to_f64()).filter(|value| (1e-30..1e30).contains(value))
}

/// `parameter`, with rank 0 if it is one number throughout.
pub(super) fn collapsed(parameter: &Tensor) -> Tensor {
    match only_value(parameter).zip(parameter.dtype()) {
        Some((value, dtype)) => import::table(dtype, &[], &[value]),
        None if is_single(parameter) => parameter.reshape([0; 0]),
        None => parameter.clone(),
    }
}

/// A parameter that is one number, or a vector along `axis`.
pub(super) fn by_axis(parameter: &Tensor, axis: usize, rank: usize) -> Tensor {
    if is_single(parameter) { parameter.reshape([0; 0]) } else { oriented(parameter, axis, rank) }
}

/// A parameter of the left factor of a product. A vector has one for each row.
pub(super) fn by_row(parameter: &Tensor) -> Tensor {
    if parameter.shape().is_some_and(|shape| shape.len() == 1) { by_axis(parameter, 0, 2) } else { parameter.clone() }
}

fn may_shift(zero_point: &&Tensor) -> bool {
    !is_scalar(zero_point) || only_value(zero_point).is_none_or(|value| value.bits() != 0)
}

/// `codes - zero_point`, as an `i32`.
pub(super) fn centred(codes: &Tensor, zero_point: Option<&Tensor>) -> Tensor {
    zero_point
        .filter(may_shift)
        .map_or(codes.astype(DType::I32), |own| codes.astype(DType::I32) - own.astype(DType::I32))
}

/// The codes nearest to `scaled + zero_point`. The first is rounded before the second is added, and NaN gives 0.
pub(super) fn nearest(scaled: &Tensor, zero_point: Option<&Tensor>, dtype: DType) -> Result<Tensor> {
    Type::from(dtype).limits().ok_or_else(|| error!(Type, "{dtype} is no type to quantise to"))?;
    let whole = widened(scaled).rint();
    Ok(zero_point.filter(may_shift).map_or(whole.clone(), |own| &whole + typed_as(own, &whole)).astype(dtype))
}

/// `x` in bytes, whose range is that of its elements and 0.
pub(super) fn dynamic(x: &Tensor) -> Result<Quantised> {
    let all: Vec<usize> = (0..shape_of(x)?.len()).collect();
    let [least, greatest] = [RedOp::Min, RedOp::Max].map(|op| import::extreme(x, op, &all).reshape([0; 0]));
    let (least, greatest) = (least.minimum(0.0), greatest.maximum(0.0));
    let scale = greatest.equal(&least).select(1.0, (&greatest - &least) / 255.0);
    let zero_point = Some(nearest(&(-least / &scale), None, DType::U8)?);
    Ok(Quantised { codes: nearest(&(x / &scale), zero_point.as_ref(), DType::U8)?, scale, zero_point })
}

impl Quantised {
    pub fn new(codes: &Tensor, scale: &Tensor, zero_point: Option<&Tensor>) -> Quantised {
        let single = |own: &Tensor| if is_single(own) { own.reshape([0; 0]) } else { own.clone() };
        Quantised { codes: codes.clone(), scale: widened(&single(scale)), zero_point: zero_point.map(single) }
    }

    /// Whether one scale and one zero point serve all elements.
    pub(super) fn is_per_tensor(&self) -> bool {
        [&self.scale].into_iter().chain(&self.zero_point).all(is_scalar)
    }

    /// Whether its numbers are known to get the same codes again, under this scale and zero point.
    pub(super) fn has(&self, scale: &Tensor, zero_point: Option<&Tensor>) -> bool {
        let number = |own: Option<&Tensor>| own.map_or(Some(0), |own| only_value(own).map(|value| value.to_i128()));
        self.codes.dtype().is_some_and(|dtype| dtype.size() <= 2)
            && ordinary(scale).is_some_and(|own| Some(own) == ordinary(&self.scale))
            && number(zero_point).is_some_and(|own| Some(own) == number(self.zero_point.as_ref()))
    }

    /// The numbers that it stands for.
    pub fn real(&self) -> Tensor {
        typed_as(&centred(&self.codes, self.zero_point.as_ref()), &self.scale) * &self.scale
    }

    /// The same in units of `scale`. One multiplication takes the place of a multiplication and a division.
    pub(super) fn over(&self, scale: &Tensor) -> Tensor {
        Quantised { scale: &self.scale / widened(scale), ..self.clone() }.real()
    }

    /// The codes of the same numbers under another scale and zero point.
    pub(super) fn requantised(&self, scale: &Tensor, zero_point: Option<&Tensor>, dtype: DType) -> Result<Tensor> {
        nearest(&self.over(scale), zero_point, dtype)
    }

    /// `(self + other) / scale + offset`, in two fused multiplications.
    pub(super) fn plus(&self, other: &Quantised, scale: &Tensor, offset: Option<&Tensor>) -> Result<Tensor> {
        let dtype = dtype_of(&self.scale)?;
        let [a, b] = [self, other].map(|own| &own.scale / widened(scale));
        let real = |own: Option<&Tensor>| own.map_or(Tensor::from(0), Tensor::clone).astype(dtype);
        let shifts = import::fma(&a, &real(self.zero_point.as_ref()), &(&b * real(other.zero_point.as_ref())));
        let second = import::fma(&other.codes.astype(dtype), &b, &(real(offset) - shifts));
        Ok(import::fma(&self.codes.astype(dtype), &a, &second))
    }
}
