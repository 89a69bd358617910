//! The operators of `ai.onnx.ml`, which scikit-learn, XGBoost and LightGBM are exported to.
//!
//! Their specification leaves much open. Exporters are tested against ONNX Runtime, so that settles what it does not say.

mod features;
mod linear;
mod lookup;
mod ngrams;
mod scores;
mod svm;
mod trees;

pub(super) use features::OPERATORS as FEATURES;
pub(super) use linear::OPERATORS as LINEAR;
pub(super) use ngrams::OPERATORS as TEXT;
pub(super) use svm::OPERATORS as SUPPORT_VECTORS;
pub(super) use trees::OPERATORS as TREES;

use super::{Call, shape_of};
use crate::error::{Result, ensure, fail};
use crate::file::proto::Kind;
use lanevm_graph::{Tensor, nn};
use lanevm_isa::{DType, Data, Scalar};

/// The list of integers `name`, which is empty if the node lacks it. A forest's lists are too long to copy.
fn integers<'a>(c: &Call<'a>, name: &str) -> Result<&'a [i64]> {
    Ok(c.attribute(name, Kind::Ints)?.map_or(&[], |found| &found.ints))
}

/// The same for floats.
fn floats<'a>(c: &Call<'a>, name: &str) -> Result<&'a [f32]> {
    Ok(c.attribute(name, Kind::Floats)?.map_or(&[], |found| &found.floats))
}

/// The type and the elements of the tensor `name`, if the node has it.
fn stored<'a>(c: &Call<'a>, name: &str) -> Result<Option<(DType, impl Iterator<Item = Scalar> + use<'a>)>> {
    let Some(tensor) = c.attribute(name, Kind::Tensor)?.and_then(|found| found.tensor.as_deref()) else {
        return Ok(None);
    };
    let (dtype, bytes) = (tensor.dtype()?, tensor.raw.as_ref().map_or(&[][..], Data::bytes));
    Ok(Some((dtype, bytes.chunks_exact(dtype.size()).map(move |own| Scalar::from_le_bytes(dtype.into(), own)))))
}

/// The constant of this shape whose elements have `bits`.
fn from_bits(dtype: DType, shape: &[usize], bits: impl IntoIterator<Item = u64>) -> Tensor {
    let width = dtype.size();
    let fill = |bytes: &mut [u8]| {
        let elements = bytes.chunks_exact_mut(width).zip(bits);
        elements.for_each(|(element, bits)| element.copy_from_slice(&bits.to_le_bytes()[..width]));
    };
    nn::constant(dtype, shape, Data::build(shape.iter().product::<usize>() * width, fill))
}

fn float_vector(values: &[f32]) -> Tensor {
    from_bits(DType::F32, &[values.len()], values.iter().map(|value| value.to_bits().into()))
}

fn integer_vector(values: &[i64]) -> Tensor {
    from_bits(DType::I64, &[values.len()], values.iter().map(|value| value.cast_unsigned()))
}

/// `x` as a matrix with a row for each sample. A vector is one sample.
fn samples(x: &Tensor) -> Result<Tensor> {
    match shape_of(x)?.len() {
        1 => Ok(x.expand_dims(0)),
        2 => Ok(x.clone()),
        _ => fail!(Shape, "a vector of features or a matrix of samples is needed, not {x:?}"),
    }
}

/// The first input as such a matrix of `f32`, and the list `name` as one with a column for each of its `count` vectors.
fn samples_and_vectors(c: &Call, name: &str, count: usize) -> Result<[Tensor; 2]> {
    let (x, values) = (samples(&c[0])?.astype(DType::F32), floats(c, name)?);
    let features = c.size(&shape_of(&x)?[1])?;
    ensure!(
        Some(values.len()) == count.checked_mul(features),
        Shape,
        "`{name}` has {} elements, which are not {count} times the input's {features} features",
        values.len()
    );
    let turned = (0..values.len()).map(|at| values[at % count * features + at / count].to_bits().into());
    Ok([x, from_bits(DType::F32, &[features, count], turned)])
}
