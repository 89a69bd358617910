//! The operators that prepare features: scaling, imputing, encoding and selecting.

use super::lookup::look_up;
use super::{float_vector, floats, integer_vector, integers, samples, stored};
use crate::error::{Result, ensure, fail};
use crate::ops::index::within;
use crate::ops::shape::resized;
use crate::ops::{ANY, Call, Operator, dtype_of, is_real, one, ranked, shape_of};
use lanevm_graph::{Pad, Tensor, dims, import};
use lanevm_isa::{DType, RedOp, Scalar, Type};

pub(in crate::ops) const OPERATORS: &[Operator] = &[
    one("ArrayFeatureExtractor", 2..=2, "", |c| {
        let x = if c.rank() == 1 { c[0].expand_dims(0) } else { c[0].clone() };
        Ok(x.take(within(c, &c[1].ravel(), &x, ranked(&x, 2)?.len() - 1)?, -1))
    }),
    one("Binarizer", 1..=1, "threshold", |c| Ok(c[0].greater(c.float("threshold", 0.0)?).astype(dtype_of(&c[0])?))),
    one("FeatureVectorizer", 1..=ANY, "inputdimensions", vectorise),
    one(
        "Imputer",
        1..=1,
        "imputed_value_floats imputed_value_int64s replaced_value_float replaced_value_int64",
        impute,
    ),
    one(
        "LabelEncoder",
        1..=1,
        "default_float default_int64 default_string default_tensor keys_floats keys_int64s keys_tensor values_floats \
        values_int64s values_tensor",
        encode_labels,
    ),
    one("Normalizer", 1..=1, "norm", normalise),
    one("OneHotEncoder", 1..=1, "cats_int64s zeros", one_hot),
    one("Scaler", 1..=1, "offset scale", |c| {
        let list = |name: &str| for_each_feature(c, name, float_vector(floats(c, name)?));
        let x = if dtype_of(&c[0])? == DType::F64 { c[0].clone() } else { c[0].astype(DType::F32) };
        Ok(((x - list("offset")?) * list("scale")?).astype(DType::F32))
    }),
    one("ZipMap", 1..=1, "classlabels_int64s", |c| {
        let (scores, classes) = (samples(&c[0])?, integers(c, "classlabels_int64s")?.len());
        ensure!(c.size(&shape_of(&scores)?[1])? == classes, Shape, "it has {classes} labels for {scores:?}");
        Ok(scores)
    }),
];

/// The vector `values` of the attribute `name`, provided that it has one element or one for each feature.
fn for_each_feature(c: &Call, name: &str, values: Tensor) -> Result<Tensor> {
    let (count, features) = (c.size(&shape_of(&values)?[0])?, &ranked(&c[0], 1)?[c.rank() - 1]);
    ensure!(count == 1 || count == c.size(features)?, Shape, "`{name}` has {count} elements for {features} features");
    Ok(values)
}

fn impute(c: &Call) -> Result<Tensor> {
    let (x, dtype) = (&c[0], dtype_of(&c[0])?);
    let (name, values, is_missing) = if is_real(dtype) {
        let (name, marker) = ("imputed_value_floats", c.float("replaced_value_float", 0.0)?);
        (name, float_vector(floats(c, name)?), if marker.is_nan() { x.isnan() } else { x.equal(marker) })
    } else {
        let (name, marker) = ("imputed_value_int64s", c.int("replaced_value_int64", 0)?);
        (name, integer_vector(integers(c, name)?), x.astype(DType::I64).equal(marker))
    };
    Ok(is_missing.select(for_each_feature(c, name, values)?.astype(dtype), x))
}

/// A row whose norm is 0 stays as it is. `MAX` is the greatest element, and not the greatest magnitude.
fn normalise(c: &Call) -> Result<Tensor> {
    let x = samples(&c[0])?.astype(DType::F32);
    let norm = match c.word("norm", &["MAX", "L1", "L2"])? {
        "MAX" => import::extreme(&x.isnan().select(f64::NEG_INFINITY, &x), RedOp::Max, &[1]),
        "L1" => x.abs().sum(1).expand_dims(1),
        _ => x.square().sum(1).sqrt().expand_dims(1),
    };
    Ok((x / norm.equal(0).select(1.0, &norm)).reshape(c.shape()))
}

fn one_hot(c: &Call) -> Result<Tensor> {
    let categories = integers(c, "cats_int64s")?;
    ensure!(!categories.is_empty(), Invalid, "`cats_int64s` is missing");
    let matches = c[0].astype(DType::I64).expand_dims(-1).equal(integer_vector(categories));
    let matches = if is_real(dtype_of(&c[0])?) { matches & !c[0].isnan().expand_dims(-1) } else { matches };
    let encoded = matches.astype(DType::F32);
    let message = "a value is none of its categories";
    Ok(if c.flag("zeros", true)? { encoded } else { c.provided(&encoded, &matches.any(-1), message) })
}

/// Each input is cut, or padded with zeros, to its number of columns.
fn vectorise(c: &Call) -> Result<Tensor> {
    let part = |(input, columns): (usize, usize)| {
        let x = c.needed(input)?.astype(DType::F32);
        let shape = ranked(&x, 1)?;
        let (rows, own) =
            if let [own] = shape { (1.into(), own.clone()) } else { (shape[0].clone(), import::product(&shape[1..])) };
        let widths = [dims![0, 0], dims![0, lanevm_graph::Dim::from(columns) - &own]];
        resized(&x.reshape([rows, own]), &widths, Pad::Constant(0.into()))
    };
    let parts = c.counts("inputdimensions", c.inputs.len(), 0)?.into_iter().enumerate().map(part);
    Ok(Tensor::concatenate(parts.collect::<Result<Vec<Tensor>>>()?, 1))
}

/// The type and the elements of whichever of `PREFIX_tensor`, `PREFIX_int64s` and `PREFIX_floats` the node has.
fn typed_list(c: &Call, prefix: &str) -> Result<(DType, Vec<Scalar>)> {
    if let Some((dtype, elements)) = stored(c, &format!("{prefix}_tensor"))? {
        return Ok((dtype, elements.collect()));
    }
    match (c.ints(&format!("{prefix}_int64s"))?, c.floats(&format!("{prefix}_floats"))?) {
        (Some(list), _) => Ok((DType::I64, list.into_iter().map(|own| Scalar::from_i64(Type::I64, own)).collect())),
        (_, Some(list)) => Ok((DType::F32, list.into_iter().map(|own| Scalar::from_f64(Type::F32, own)).collect())),
        _ => fail!(Invalid, "it has no {prefix}"),
    }
}

fn encode_labels(c: &Call) -> Result<Tensor> {
    let ((key_type, keys), (dtype, values)) = (typed_list(c, "keys")?, typed_list(c, "values")?);
    ensure!(keys.len() == values.len(), Invalid, "it has {} keys, but {} values", keys.len(), values.len());
    ensure!(dtype_of(&c[0])? == key_type, Type, "its keys are {key_type}, but its input is {:?}", c[0]);
    let default = match stored(c, "default_tensor")?.and_then(|mut found| found.1.next()) {
        Some(default) => default,
        None if is_real(dtype) => Scalar::from_f64(Type::F64, c.float("default_float", -0.0)?),
        None => Scalar::from_i64(Type::I64, c.int("default_int64", -1)?),
    };
    Ok(look_up(&c[0], keys.into_iter().zip(values).collect(), default.convert(dtype.into())))
}
