//! Functions that make arrays.

use super::{rank, table, typed};
use crate::ops::known;
use crate::parse::arguments::{Arrays, Call, Read, Rest};
use crate::parse::context::{reads_data, reads_registers};
use crate::parse::fault::Fault;
use crate::parse::object::Item;
use crate::{Dim, Tensor};
use lanevm_isa::{DType, Op, Type};
use std::rc::Rc;

table! {
    ALL, call;
    "array asarray"(object|a: Tensor, dtype: Option<DType> = None) => typed(object, dtype);
    "zeros empty"(shape: Vec<Dim>, dtype: Option<DType> = None) => Tensor::zeros(dtype.unwrap_or(DType::F64), shape);
    "ones"(shape: Vec<Dim>, dtype: Option<DType> = None) => Tensor::ones(dtype.unwrap_or(DType::F64), shape);
    "full"(shape: Vec<Dim>, fill_value: Tensor, dtype: Option<DType> = None) =>
        Tensor::full(dtype.or(fill_value.dtype()).unwrap_or(DType::F64), shape, fill_value);
    "zeros_like empty_like"(a|x: Tensor, dtype: Option<DType> = None) => typed(a, dtype).full_like(false);
    "ones_like"(a|x: Tensor, dtype: Option<DType> = None) => typed(a, dtype).full_like(true);
    "full_like"(a|x: Tensor, fill_value: Tensor, dtype: Option<DType> = None) => typed(a, dtype).full_like(fill_value);
    "arange"(
        start: Option<Tensor> = None, stop: Option<Tensor> = None, step: Option<Tensor> = None,
        dtype: Option<DType> = None
    ) => {
        let step = step.unwrap_or(1.into());
        match (start, stop) {
            (Some(start), Some(stop)) => arange(call, [start, stop, step], dtype)?,
            (Some(stop), None) | (None, Some(stop)) => arange(call, [0.into(), stop, step], dtype)?,
            (None, None) => call.fail("needs the argument `stop`")?,
        }
    };
    "linspace"(start: Tensor, stop: Tensor, num: Dim = 50.into(), endpoint: bool = true; dtype: Option<DType> = None) => {
        let points = Tensor::linspace_of(&start, &stop, &num, endpoint);
        typed(if dtype.is_some_and(|dtype| Type::from(dtype).is_integer()) { points.floor() } else { points }, dtype)
    };
    "eye"(rows|N: Dim, columns|M: Option<Dim> = None, k: Dim = 0.into(), dtype: Option<DType> = None) =>
        Tensor::eye_of(dtype.unwrap_or(DType::F64), [&rows, columns.as_ref().unwrap_or(&rows)], &k);
    "identity"(n: Dim, dtype: Option<DType> = None) => Tensor::eye(dtype.unwrap_or(DType::F64), &n, &n, 0);
    "tri"(rows|N: Dim, columns|M: Option<Dim> = None, k: Dim = 0.into(), dtype: Option<DType> = None) =>
        Tensor::ones(dtype.unwrap_or(DType::F64), [&rows, columns.as_ref().unwrap_or(&rows)]).triangle("tri", Op::Ge, &k);
    "meshgrid"(arrays: Rest; indexing: Rc<str> = "xy".into()) =>
        meshgrid(&Arrays::read(&arrays.0, call.context)?.0, call.choose(&indexing, [("xy", true), ("ij", false)])?);
    "uniform random.uniform"(
        low: Tensor = 0.into(), high: Tensor = 1.into(), size: Option<Vec<Dim>> = None;
        seed: Tensor, dtype: DType = DType::F64
    ) => {
        let span = high - &low;
        spread(Tensor::uniform(dtype, size.unwrap_or_else(|| shape_of(&span)), seed), low, span)
    };
    "normal random.normal"(
        loc: Tensor = 0.into(), scale: Tensor = 1.into(), size: Option<Vec<Dim>> = None;
        seed: Tensor, dtype: DType = DType::F64
    ) => spread(Tensor::normal(dtype, size.unwrap_or_else(|| shape_of(&(&loc + &scale))), seed), loc, scale);
}

/// Integers stay formulas. The number of float steps depends on their roundings, so floats are compiled in
/// unless they come from data.
fn arange(call: &Call<'_>, numbers: [Tensor; 3], dtype: Option<DType>) -> Result<Tensor, Fault> {
    let whole = numbers.iter().all(|number| number.dtype().is_some_and(|own| Type::from(own).is_integer()));
    if !whole && numbers.iter().any(|number| reads_data(number) || reads_registers(number)) {
        return Ok(Tensor::arange_by_data(numbers.each_ref(), dtype, &call.context.counts));
    }
    let read = |number: &Tensor| -> Result<Tensor, Fault> {
        let item = Item::checked(number.clone(), call.span.clone())?;
        Ok(if whole { Dim::read(&item, call.context)?.into() } else { f64::read(&item, call.context)?.into() })
    };
    Ok(Tensor::arange_of([&read(&numbers[0])?, &read(&numbers[1])?, &read(&numbers[2])?], dtype))
}

fn meshgrid(arrays: &[Tensor], swapped: bool) -> Vec<Tensor> {
    let place = |own: usize| if swapped && own < 2 && arrays.len() > 1 { 1 - own } else { own };
    let length = |own: usize| Dim::product(arrays[own].shape().unwrap_or_default());
    let shape: Vec<Dim> = (0..arrays.len()).map(place).map(length).collect();
    if let Err(error) = crate::ops::check_rank(shape.len()) {
        return vec![arrays[0].transform("meshgrid", |_| Err(error))];
    }
    let line = |own: usize| (0..arrays.len()).map(move |axis| if axis == place(own) { length(own) } else { 1.into() });
    (0..arrays.len()).map(|own| arrays[own].reshape(line(own)).broadcast_to(&shape)).collect()
}

fn shape_of(x: &Tensor) -> Vec<Dim> {
    x.shape().unwrap_or_default().to_vec()
}

/// `offset + scale * samples`, in the type and shape of the samples.
fn spread(samples: Tensor, offset: Tensor, scale: Tensor) -> Tensor {
    let like = |x: Tensor| if rank(&x) == 0 { typed(x, samples.dtype()) } else { samples.full_like(x) };
    let (moved, scaled) = (known(&offset) != Some(0.0), known(&scale) != Some(1.0));
    let result = if scaled { &samples * like(scale) } else { samples.clone() };
    if moved { result + like(offset) } else { result }
}
