//! Random operators. Each element is a function of its position and of a key, which the node takes from its scope.

use super::control::always;
use super::half::widened;
use super::shape::number;
use super::{Call, Operator, along, dtype_of, is_real, lengths, one, several};
use crate::Cause;
use crate::error::{Result, ensure};
use crate::file::proto::Node;
use lanevm_graph::{Axes, Dim, Tensor, nn};
use lanevm_isa::DType;

pub(super) const OPERATORS: &[Operator] = &[
    one("RandomNormal", 0..=0, "dtype mean scale seed shape", |c| normal(c, DType::F32, &shape(c)?)),
    one("RandomNormalLike", 1..=1, "dtype mean scale seed", |c| normal(c, dtype_of(&c[0])?, c.shape())),
    one("RandomUniform", 0..=0, "dtype high low seed shape", |c| uniform(c, DType::F32, &shape(c)?)),
    one("RandomUniformLike", 1..=1, "dtype high low seed", |c| uniform(c, dtype_of(&c[0])?, c.shape())),
    one("Bernoulli", 1..=1, "dtype seed", |c| {
        let chance = widened(floats(&c[0])?);
        let hits = Tensor::uniform(dtype_of(&chance)?, c.shape(), key(c)?).less(chance);
        Ok(hits.astype(c.dtype("dtype")?.unwrap_or(dtype_of(&c[0])?)))
    }),
    one("Multinomial", 1..=1, "dtype sample_size seed", multinomial),
    several("Dropout", 1..=3, "ratio seed", dropout),
];

/// Whether the standard operator `node` may draw numbers.
pub(crate) fn is_random(node: &Node) -> bool {
    OPERATORS.iter().any(|own| own.name == node.operator) && (node.operator != "Dropout" || node.inputs.len() > 2)
}

fn key(c: &Call) -> Result<Tensor> {
    Ok(c.scope.random_key(c.maybe_float("seed")?.map(f64::to_bits)))
}

fn floats(x: &Tensor) -> Result<&Tensor> {
    ensure!(is_real(dtype_of(x)?), Type, "floats are needed, not {x:?}");
    Ok(x)
}

fn shape(c: &Call) -> Result<Vec<Dim>> {
    Ok(Call::required("shape", c.ints("shape")?)?.into_iter().map(Dim::from).collect())
}

fn float_type(c: &Call, default: DType) -> Result<DType> {
    let dtype = c.dtype("dtype")?.unwrap_or(default);
    ensure!(is_real(dtype), Type, "it makes floats, not {dtype}");
    Ok(dtype)
}

fn normal(c: &Call, default: DType, shape: &[Dim]) -> Result<Tensor> {
    let dtype = float_type(c, default)?;
    let standard = Tensor::normal(if dtype == DType::F64 { dtype } else { DType::F32 }, shape, key(c)?);
    Ok((standard * c.float("scale", 1.0)? + c.float("mean", 0.0)?).astype(dtype))
}

fn uniform(c: &Call, default: DType, shape: &[Dim]) -> Result<Tensor> {
    let (dtype, low, high) = (float_type(c, default)?, c.float("low", 0.0)?, c.float("high", 1.0)?);
    let fraction = Tensor::uniform(if dtype == DType::F64 { dtype } else { DType::F32 }, shape, key(c)?);
    // The width of the range may be more than an `f32` holds.
    let half = fraction * ((high - low) / 2.0);
    let drawn = (&half + low + &half).astype(dtype);
    // Rounding must not reach the end of the range.
    let [low, high] = [low, high].map(|bound| Tensor::full(dtype, [0; 0], bound));
    Ok((drawn.greater_equal(&high) & low.less(&high)).select(low, drawn))
}

/// Each sample is the first class at which the running sum of the chances passes a uniform number, found by bisection.
fn multinomial(c: &Call) -> Result<Tensor> {
    let ([batch, classes], dtype) = (lengths(floats(&c[0])?)?, c.dtype("dtype")?.unwrap_or(DType::I32));
    ensure!(matches!(dtype, DType::I32 | DType::I64), Type, "it makes i32 or i64, not {dtype}");
    let shape = [batch.clone(), c.count("sample_size", Some(1))?.into()];
    let sums = (&c[0] - c[0].max(Axes::keep(1))).exp().astype(DType::F64).cumsum(1);
    let total = along(&sums, 1, -1).expand_dims(1);
    let target = Tensor::uniform(DType::F64, &shape, key(c)?) * &total;
    let target = c.provided(&target, &total.greater(0), "a row has a NaN, or its greatest element is infinite");
    let first = [always(), number(classes), Tensor::zeros(DType::I64, &shape)];
    let last = nn::recur_while(&64.into(), &first, |_, states| {
        let (half, start) = (states[1].floor_divide(2), &states[2]);
        let (left, middle) = (&states[1] - &half, start + &half);
        let is_later = sums.take_along_axis(&middle - 1, 1).less_equal(&target);
        vec![left.greater(1), left, is_later.select(middle, start)]
    });
    Ok(last[2].astype(dtype))
}

fn dropout(c: &Call) -> Result<Vec<Tensor>> {
    let dtype = dtype_of(&c[0])?;
    let training = match c.input(2).map_or(Ok(false), |training| c.scope.facts.truth(training)) {
        Ok(false) => {
            return Ok(vec![c[0].clone(), Tensor::ones(if c.since(10) { DType::Bool } else { dtype }, c.shape())]);
        }
        Ok(true) => always(),
        Err(error) if error.cause == Cause::Unknown => super::branch::one_truth(&c[2])?,
        Err(error) => return Err(error),
    };
    let ratio = training.select(c.scalar(1)?.unwrap_or(0.5.into()).astype(dtype_of(floats(&c[0])?)?), 0);
    let ratio = c.provided(&ratio, &(ratio.greater_equal(0) & ratio.less(1)), "the ratio must be from 0 to below 1");
    let key = c.scope.random_key(c.maybe_int("seed")?.map(i64::cast_unsigned));
    let kept = Tensor::uniform(dtype, c.shape(), key).greater_equal(&ratio);
    Ok(vec![&c[0] * kept.astype(dtype) * (1.0 / (1.0 - ratio)), kept])
}
